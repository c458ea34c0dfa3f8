"""Copies of the values that a user's code hands in, or is handed."""

from collections.abc import Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from flowkit.values import Event, Headers, instant, zone

_IMMUTABLE = frozenset({type(None), bool, int, float, str, date, timedelta, Decimal})


def copied(value: Any) -> Any:
    """The value with no dict or list shared, and a fixed offset on each datetime."""
    if isinstance(value, dict):
        copy = Headers(value) if type(value) is Headers else dict(value)
        for key, item in value.items():
            if type(item) not in _IMMUTABLE:
                copy[key] = copied(item)
        return copy
    if isinstance(value, (list, tuple)):
        return [item if type(item) in _IMMUTABLE else copied(item) for item in value]
    if isinstance(value, datetime):
        return instant(value) if value.tzinfo else instant(value, zone(None))
    return value


def copied_event(event: object) -> Event:
    if not isinstance(event, Mapping):
        raise TypeError(f"an event is a dict, not {type(event).__name__}")
    copy: Event = copied(event if isinstance(event, dict) else dict(event))
    return copy
