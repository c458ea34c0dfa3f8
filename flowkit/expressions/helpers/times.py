"""Times. Calendar arithmetic needs a zone: an offset does not say when daylight saving starts."""

from calendar import monthrange
from datetime import date, datetime, timedelta, tzinfo
from operator import index
from typing import Any

from flowkit import values
from flowkit.expressions.helpers.formats import strftime
from flowkit.values import duration, fixed, instant, to_micros


def read_instant(
    value: Any,
    format: str | None = None,
    zone: str | None = None,
    *,
    home: tzinfo,
    now: datetime | None = None,
) -> datetime:
    return instant(value, home if zone is None else values.zone(zone), format, now)


def epoch_ms(time: Any, *, home: tzinfo) -> int:
    return to_micros(instant(time, home)) // 1000


def epoch_seconds(time: Any, *, home: tzinfo) -> int:
    return to_micros(instant(time, home)) // 1_000_000


def in_zone(time: Any, zone: str) -> datetime:
    rules = values.zone(zone)
    return fixed(instant(time, rules).astimezone(rules))


def format_time(time: Any, format: str, zone: str | None = None, *, home: tzinfo) -> str:
    if zone is None:
        return strftime(instant(time, home), format)
    return strftime(in_zone(time, zone).astimezone(values.zone(zone)), format)


def floor_time(
    time: Any, size: str | timedelta, zone: str | None = None, *, home: tzinfo
) -> datetime:
    step = duration(size)
    if not step:
        raise ValueError("floor_time() needs a size above zero.")
    if zone is None:
        moment = instant(time, home)
        return moment - timedelta(microseconds=to_micros(moment)) % step
    local = in_zone(time, zone)
    floored = local - (local.replace(tzinfo=None) - datetime(1970, 1, 1)) % step
    same_offset = in_zone(floored, zone).utcoffset() == local.utcoffset()
    return floored if same_offset else _at(floored, zone)


def start_of_day(time: Any, zone: str) -> datetime:
    return _at(in_zone(time, zone).date(), zone)


def start_of_week(time: Any, zone: str) -> datetime:
    day = in_zone(time, zone).date()
    return _at(day - timedelta(days=day.weekday()), zone)


def start_of_month(time: Any, zone: str) -> datetime:
    return _at(in_zone(time, zone).date().replace(day=1), zone)


def start_of_year(time: Any, zone: str) -> datetime:
    return _at(date(in_zone(time, zone).year, 1, 1), zone)


def add_days(time: Any, days: int, zone: str) -> datetime:
    local = in_zone(time, zone)
    return _at(local + timedelta(days=index(days)), zone) if days else local


def add_months(time: Any, months: int, zone: str) -> datetime:
    local = in_zone(time, zone)
    year, month = divmod(local.year * 12 + local.month - 1 + index(months), 12)
    day = min(local.day, monthrange(year, month + 1)[1])
    return _at(local.replace(year, month + 1, day), zone) if months else local


def _at(wall: date, zone: str) -> datetime:
    """When the zone's clocks first show that date or time."""
    if isinstance(wall, datetime):
        wall = wall.replace(tzinfo=None)
    return instant(wall, values.zone(zone))
