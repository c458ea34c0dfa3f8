"""Datetimes that have no zone.

`datetime.now()` gives the machine's time of day, while flowkit's default zone is UTC. Read as UTC,
"in an hour" in New York is in the past. So whatever acts at a time reads it with
`stated_instant`.
"""

import os
import time
from datetime import datetime, timedelta, timezone, tzinfo

from flowkit.values.instants import instant
from flowkit.values.zones import zone

ASSUMED_UTC = timezone(timedelta(0), "UTC")
"""The zone of a datetime that entered an event with none. It equals UTC, but is not it."""


def with_default_zone(naive: datetime) -> datetime:
    if os.environ.get("FLOWKIT_TIMEZONE"):
        return instant(naive, zone(None))
    return datetime.combine(naive.date(), naive.time(), ASSUMED_UTC)


def stated_instant(value: object, zone_name: str | tzinfo | None) -> datetime:
    """`instant` in a zone, for a time to act at. Refuses a datetime whose zone would be a guess."""
    # The comparison is by `repr`, since an event that has been to a worker has a copy of the zone.
    if isinstance(value, datetime) and repr(value.tzinfo) in ("None", repr(ASSUMED_UTC)):
        value = value.replace(tzinfo=None)
        is_set = zone_name is not None or os.environ.get("FLOWKIT_TIMEZONE")
        if not is_set and (time.timezone or time.altzone):
            raise ValueError(
                f"the datetime {value} has no zone, and this machine's is not UTC. "
                'Make it with one, as in datetime.now(UTC), or set "timezone".'
            )
    return instant(value, zone(zone_name))
