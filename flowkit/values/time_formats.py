"""Reads a time by a `strptime` format, and supplies what `strptime` would get wrong."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache

from flowkit.values.problems import quoted
from flowkit.values.zones import with_abbreviation

_DAY = timedelta(days=1)
_YEARS_BETWEEN_LEAP_DAYS = 8
_MOST_WORDS = 20


def has_year(format: str) -> bool:
    return not _directives(format).isdisjoint("YyGcx")


def read_format(text: str, format: str, zone: tzinfo, now: datetime | None) -> datetime:
    """The time has no offset unless the text gives one."""
    directives = _directives(format)
    if {"H", "p"} <= directives:
        raise ValueError(f"{quoted(format)} would ignore AM and PM. Write %I in place of %H.")
    if has_year(format):
        moment = _read(text, format, zone)
    else:
        moment = _read_latest(text, format, zone, (now or datetime.now(UTC)).astimezone(zone))
    if moment is None:
        hint = "" if directives else ' A format is written like "%d/%m/%Y %H:%M".'
        raise ValueError(f"{quoted(text)} does not fit the format {quoted(format)}.{hint}")
    return moment


@lru_cache(maxsize=256)
def _directives(format: str) -> frozenset[str]:
    return frozenset(re.findall("%(.)", format))


def _read_latest(text: str, format: str, zone: tzinfo, now: datetime) -> datetime | None:
    limit = now.astimezone(UTC) + _DAY
    for part, part_format in _missing_parts(format, now):
        moment = _read(f"{part}|{text.strip()}", f"{part_format}|{format.strip()}", zone)
        if moment and moment.replace(tzinfo=moment.tzinfo or zone) <= limit:
            return moment
    return None


def _missing_parts(format: str, now: datetime) -> Iterator[tuple[str, str]]:
    """What the text may leave unsaid, with its format, the latest first."""
    directives, ahead = _directives(format), now + 2 * _DAY  # the text may have its own offset
    if not directives.isdisjoint("mbBjUW"):
        for back in range(_YEARS_BETWEEN_LEAP_DAYS + 1):
            yield f"{ahead.year - back:04}", "%Y"
    elif "d" in directives:
        for back in range(4):
            year, month = divmod(ahead.year * 12 + ahead.month - 1 - back, 12)
            yield f"{year:04}-{month + 1}", "%Y-%m"
    else:  # times of day all fall on one date, so that they can be compared and subtracted
        for day in (now, now - _DAY):
            yield day.date().isoformat(), "%Y-%m-%d"


def _read(text: str, format: str, zone: tzinfo) -> datetime | None:
    if "Z" not in _directives(format):
        return _strptime(text, format)
    # strptime knows only the abbreviations of this machine's zone, and drops the one that it reads.
    for word in re.findall("[A-Za-z]+", text)[:_MOST_WORDS]:
        literal = "%%".join(part.replace("%Z", word) for part in format.split("%%"))
        if moment := _strptime(text, literal):
            try:
                return moment if moment.tzinfo else with_abbreviation(moment, word, zone)
            except ValueError as error:
                raise ValueError(f"{error}.") from None
    return None


def _strptime(text: str, format: str) -> datetime | None:
    with suppress(ValueError, re.error):
        return datetime.strptime(text.strip(), format.strip())
    return None
