"""Spells many values at one go, as JSON, for a server that reads most of JSON's literals alike.

A driver takes a microsecond or two for each row, and orjson a twentieth of that. Each function
returns None where the server might read something else, and the driver then does the work.
"""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from io import BytesIO
from itertools import repeat
from typing import Any

import orjson


def json_array(values: Sequence[Any]) -> bytes | None:
    """The values between commas. Its only escapes are a backslash before a quote or a backslash."""
    return _lines([values], [values])


def json_rows(columns: Sequence[Sequence[Any]], between: bytes) -> bytes | None:
    """The same for each row, with `between` from one to the next."""
    if (lines := _lines(zip(*columns, strict=True), columns)) is None:
        return None
    bare = lines.replace(b"[", b"").replace(b"]", b"")  # single bytes are found far more quickly
    if len(lines) - len(bare) != 2 * (len(columns[0]) - 1):  # some text has a bracket
        bare = lines.replace(b"]\n[", b"\n")
    return bare.replace(b"\n", between)


def _lines(arrays: Iterable[Sequence[Any]], columns: Iterable[Sequence[Any]]) -> bytes | None:
    """A line for each array, without the first bracket and the last."""
    output, options = BytesIO(), repeat(orjson.OPT_APPEND_NEWLINE)
    try:
        output.writelines(map(orjson.dumps, arrays, repeat(_decimal_text), options))
    except TypeError:  # bytes, or half of a surrogate pair
        return None
    data = output.getvalue()[1:-2]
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
