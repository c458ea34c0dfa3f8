"""Copies of the values that a user's code hands in, or is handed."""

import sys
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from flowkit.values.headers import Headers
from flowkit.values.instants import instant
from flowkit.values.models import is_model, model_fields
from flowkit.values.naive import with_default_zone

IMMUTABLE = frozenset({type(None), bool, int, float, str, bytes, date, timedelta, Decimal})


def copied(value: Any) -> Any:
    """The value as events hold it, with no dict or list shared.

    A datetime gets a fixed offset, a model becomes a dict, a UUID or a path becomes text, and an
    enum or a NumPy value becomes Python's plain one. A value of any other type stays as it is.
    """
    if isinstance(value, dict):
        copy = Headers(value) if type(value) is Headers else dict(value)
        for key, item in value.items():
            if type(item) not in IMMUTABLE:
                copy[key] = copied(item)
        return copy
    if isinstance(value, (list, tuple)):
        return [item if type(item) in IMMUTABLE else copied(item) for item in value]
    if isinstance(value, datetime):
        if type(value.tzinfo) is timezone and type(value) is datetime:
            return value
        return instant(value) if value.tzinfo else with_default_zone(value)
    return value if type(value) in IMMUTABLE else _converted(value)


def _converted(value: Any) -> Any:
    cls: Any = type(value)
    if isinstance(value, Enum):
        return copied(value.value)
    if is_model(cls):
        return copied(model_fields(value, _converted))
    if isinstance(value, UUID | PurePath):
        return str(value)
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.generic | numpy.ndarray):
        return _from_numpy(numpy, value)
    return value


def _from_numpy(numpy: Any, value: Any) -> Any:
    kind = value.dtype.kind
    if kind in "mM" and numpy.datetime_data(value.dtype)[0] in ("ns", "ps", "fs", "as"):
        value = value.astype(f"{kind}8[us]")  # or `tolist` would give a bare count of nanoseconds
    plain = value.tolist()
    return plain if isinstance(plain, numpy.generic) else copied(plain)
