"""Times as whole microseconds since the epoch, which are exact and quick to compare."""

from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

from flowkit import duration, instant, to_datetime, to_micros

SECOND = 1_000_000
DAY = 86_400 * SECOND
FIRST_MILLISECONDS = 100_000_000_000
"""Epoch numbers below this are seconds."""

_MICROSECOND = timedelta(microseconds=1)
FIRST = to_micros(datetime(1, 1, 2, tzinfo=UTC))
LAST = to_micros(datetime(9999, 12, 31, tzinfo=UTC))


def micros(time: Any, zone: tzinfo = UTC) -> int:
    """Read any instant."""
    if type(time) is int and 0 <= time < FIRST_MILLISECONDS:
        return time * SECOND
    aware = type(time) is datetime and time.tzinfo is not None
    return to_micros(time if aware else instant(time, zone))


def length(text: str | timedelta | None) -> int:
    """Read a duration. None has no length."""
    return 0 if text is None else duration(text) // _MICROSECOND


def check_writable(at: int) -> None:
    """Raise now, for the event, if some zone could not write this time later."""
    if not FIRST <= at <= LAST:
        raise ValueError("the time is too close to the year 1 or 9999.")


def moment(at: int, zone: tzinfo = UTC) -> datetime:
    check_writable(at)
    utc = to_datetime(at)
    return utc if zone is UTC else instant(utc.astimezone(zone))
