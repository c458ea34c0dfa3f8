"""Spells many values at one go, as JSON, for a server that reads most of JSON's literals alike.

A driver takes a microsecond or two for each row, and orjson a twentieth of that. Each function
returns None where the server might read something else, and the driver then does the work.
"""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import orjson


def json_array(values: Sequence[Any]) -> bytes | None:
    """The values between commas. Its only escapes are a backslash before a quote or a backslash."""
    data = _spelled(values, [values])
    return None if data is None else data[1:-1]


def json_rows(columns: Sequence[Sequence[Any]], between: bytes) -> bytes | None:
    """The same for each row, with `between` from one to the next."""
    if (data := _spelled(list(zip(*columns, strict=True)), columns)) is None:
        return None
    rows = data[2:-2].split(b"],[")
    return between.join(rows) if len(rows) == len(columns[0]) else None  # some text has "],["


def _spelled(value: Sequence[Any], columns: Iterable[Sequence[Any]]) -> bytes | None:
    try:
        data = orjson.dumps(value, _decimal_text)
    except TypeError:  # bytes, or half of a surrogate pair
        return None
    if b"\\" in data and b"\\" in data.replace(b"\\\\", b"").replace(b'\\"', b""):
        return None  # a control character
    return data if all(map(_is_finite, columns)) else None


def _decimal_text(value: Any) -> str:
    if not (isinstance(value, Decimal) and value.is_finite()):
        raise TypeError
    return f"{value:f}" if abs(value.adjusted()) < 100 else str(value)


def _is_finite(column: Sequence[Any]) -> bool:
    """JSON would have null for NaN and infinity. A fitted column with a float has only numbers."""
    first = next(filter(None, column), None)
    return not isinstance(first, int | float) or math.isfinite(sum(filter(None, column)))
