"""Instants: reading them, and counting them from the epoch."""

from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import lru_cache

from flowkit.values.problems import quoted
from flowkit.values.spellings import read_spelling
from flowkit.values.time_formats import read_format

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_FIRST_MILLISECONDS = 100_000_000_000
# Every third character of "2026-03-04T09:30:00", from the first dash on. Seconds are optional.
_ISO_SEPARATORS = {"--", *(f"--{t}:{end}" for t in "T " for end in ("", *":Z+-"))}
_EXAMPLES = 'Write it like "2026-03-04", "2026-03-04T12:30:00Z" or as epoch time.'


@lru_cache(maxsize=1024)
def _offset_zone(offset: timedelta) -> timezone:
    return timezone(timedelta(minutes=round(offset / timedelta(minutes=1))))


def fixed(moment: datetime) -> datetime:
    """The same instant, as a plain datetime whose offset never changes.

    RFC 3339 cannot write the seconds of a historical offset, so those move into the time.
    """
    offset = moment.utcoffset()
    if offset is None:
        raise ValueError(f"{moment.isoformat()} has no offset, so it is not an instant.")
    wall = datetime.combine(moment.date(), moment.time(), _offset_zone(offset))
    if offset.seconds % 60:
        wall += (wall.utcoffset() or timedelta()) - offset
    return wall.replace(fold=0) if wall.fold else wall


def to_micros(moment: datetime) -> int:
    """Whole microseconds since the epoch, which are exact and quick to compare."""
    since = moment - _EPOCH
    return (since.days * 86_400 + since.seconds) * 1_000_000 + since.microseconds  # quicker than //


def to_datetime(micros: int) -> datetime:
    """The inverse of `to_micros`, in UTC."""
    return _EPOCH + _MICROSECOND * micros


def instant(
    value: object, zone: tzinfo = UTC, format: str | None = None, now: datetime | None = None
) -> datetime:
    """Read a time from text, a date or an epoch number. Without an offset it is in `zone`.

    A `format` with no year gives the latest such date that is not over a day after `now`.
    """
    try:
        if isinstance(value, str):
            moment = (
                _from_text(value, zone) if format is None else read_format(value, format, zone, now)
            )
        elif isinstance(value, datetime):
            moment = value
        elif isinstance(value, date):
            moment = datetime(value.year, value.month, value.day)
        elif isinstance(value, int | float | Decimal) and not isinstance(value, bool):
            if format is not None:
                return instant(str(value), zone, format, now)
            moment = _from_epoch(value, zone)
        else:
            kind = "null" if value is None else f"a value of type {type(value).__name__}"
            raise ValueError(f"{kind} is not a time. {_EXAMPLES}")
        if type(moment.tzinfo) is timezone and type(moment) is datetime:
            return moment
        return fixed(moment) if moment.tzinfo else _localize(moment, zone)
    except ArithmeticError:
        raise ValueError("the time is outside the years 1 to 9999.") from None


def _localize(wall: datetime, zone: tzinfo) -> datetime:
    moment = datetime.combine(wall.date(), wall.time(), zone)
    if type(zone) is timezone:
        return moment
    return fixed(moment.astimezone(UTC).astimezone(zone))  # a skipped time moves forward


def _from_epoch(number: float | Decimal, zone: tzinfo) -> datetime:
    if number != number:
        raise ValueError(f"NaN is not a time. {_EXAMPLES}")
    size = -number if number < 0 else number
    if size < _FIRST_MILLISECONDS:
        since = timedelta(0, float(number))
    elif size < 10**14:
        since = timedelta(0, 0, 0, float(number))
    elif size < 10**16:
        since = timedelta(0, 0, int(number))
    elif 10**17 <= size < 10**19:
        since = timedelta(0, 0, int(number) // 1000)
    else:  # such as 20260304093000123, which as microseconds would be in the year 2612
        raise ValueError(f"the number is no epoch time in any unit. {_EXAMPLES}")
    return _EPOCH + since if zone is UTC else (_EPOCH + since).astimezone(zone)


def _from_text(text: str, zone: tzinfo) -> datetime:
    # fromisoformat alone would read "2026-03-04+01:00" as 1 o'clock, and "10.30" as 10:00:00.3.
    if text[4:17:3] in _ISO_SEPARATORS:
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass
    found = read_spelling(text, zone)
    if found is None:
        raise ValueError(f"{quoted(text)} is not a time. {_EXAMPLES}")
    return found if isinstance(found, datetime) else _from_epoch(found, zone)
