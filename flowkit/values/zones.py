"""Time zones, by name and by abbreviation."""

import os
import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

from flowkit.values.problems import quoted

# Some systems list these beside the real zones. They differ from one machine to the next.
_MACHINE_ZONES = {"localtime", "posixrules", "factory"}
_WELL_KNOWN = {
    "America": "New_York Chicago Denver Los_Angeles Anchorage Halifax",
    "Europe": "London Paris Athens Lisbon Moscow",
    "Asia": "Kolkata Shanghai Tokyo Seoul Hong_Kong Jakarta Karachi Jerusalem",
    "Africa": "Lagos Johannesburg Nairobi",
    "Australia": "Sydney Adelaide Perth",
    "Pacific": "Auckland Honolulu",
}
_HALF_A_YEAR = timedelta(days=182)


def zone(name: str | tzinfo | None) -> tzinfo:
    """The IANA zone of that name, in any letter case. None is FLOWKIT_TIMEZONE, else UTC."""
    if name is not None:
        return _named_zone(zone_name(name) if isinstance(name, tzinfo) else name)
    try:
        return _named_zone(os.environ.get("FLOWKIT_TIMEZONE") or "UTC")
    except ValueError as error:
        raise ValueError(f"FLOWKIT_TIMEZONE: {error}") from None


def zone_name(given: tzinfo) -> str:
    """The IANA name of a ZoneInfo, of UTC, or of a zone from pytz or pendulum."""
    name = str(getattr(given, "key", None) or given)
    if name != "UTC" and (isinstance(given, timezone) or name.lower() not in _zone_names()):
        raise ValueError(f'{given!r} has no IANA name. Give one such as ZoneInfo("Europe/Madrid").')
    return name


@lru_cache(maxsize=1024)
def _named_zone(name: str) -> tzinfo:
    key = str(name).strip().replace(" ", "_").lower()
    if key in ("utc", "z"):
        return UTC
    names = _zone_names()
    if key in names:
        return ZoneInfo(names[key])
    hint = _zone_hint(key) or ' Write an IANA name, such as "Europe/Madrid".'
    raise ValueError(f"unknown zone {quoted(str(name))}.{hint}")


def _zone_hint(key: str) -> str:
    """A wrong suggestion that is followed gives wrong times, so only a near certainty is made."""
    from difflib import get_close_matches

    if re.search(r"[+-][0-9]", key):  # the closest name, such as Etc/GMT+2, has the opposite sign
        return ""
    cities = {lower.rpartition("/")[2]: name for lower, name in reversed(_zone_names().items())}
    city = key.rpartition("/")[2]
    if city not in cities and re.fullmatch("[a-z]{2,4}", key):
        known = (
            f"{area}/{each}" for area, all_of in _WELL_KNOWN.items() for each in all_of.split()
        )
        today = datetime.now()
        users = [quoted(name) for name in known if _offset_named(key, today, ZoneInfo(name))]
        return f" Write an IANA name, such as {' or '.join(users)}." if users else ""
    closest = get_close_matches(city[:100], cities, n=1, cutoff=0.8)
    return f' Did you mean "{cities[closest[0]]}"?' if closest else ""


@cache
def _zone_names() -> dict[str, str]:
    names = sorted(available_timezones())
    return {name.lower(): name for name in names if name.lower() not in _MACHINE_ZONES}


def with_abbreviation(wall: datetime, abbreviation: str, zone: tzinfo) -> datetime:
    """The time at the offset that `zone` calls by that name. Alone, "CST" could be several."""
    if abbreviation.upper() in ("UTC", "UT", "GMT", "Z"):
        return wall.replace(tzinfo=UTC)
    if offset := _offset_named(abbreviation, wall, zone):
        return wall.replace(tzinfo=offset)
    raise ValueError(
        f'the abbreviation "{abbreviation.upper()}" is not used in the zone {zone}. '
        "Give the zone that it belongs to"
    )


def _offset_named(abbreviation: str, wall: datetime, zone: tzinfo) -> timezone | None:
    """Other seasons count too, since some machines write "EST" all year."""
    for shift in (0, 1, -1, 0.5, -0.5):
        for fold in (0, 1):
            local = (wall + _HALF_A_YEAR * shift).replace(tzinfo=zone, fold=fold)
            if local.tzname() == abbreviation.upper():
                return timezone(local.utcoffset() or timedelta())
    return None
