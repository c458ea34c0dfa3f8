"""JSON in and out, with no value silently changed.

msgspec reads, because it keeps long integers. orjson writes, because it refuses sets and
keys that are not text, where msgspec would convert them. It cannot be made to refuse a UUID, a time
of day or an enum, so every way of writing spells those as it does.
"""

import json
import math
import re
from base64 import b64encode
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from io import BytesIO
from itertools import repeat
from typing import Any
from uuid import UUID

import msgspec
import orjson

from flowkit.values.columns import Event as Event
from flowkit.values.columns import EventList
from flowkit.values.durations import duration_text
from flowkit.values.json_numbers import floats_suffice, read_fraction

MAX_DEPTH = 128

_LONGEST_INT = 4000  # digits; converting more takes quadratic time, so they stay a Decimal
_OPTIONS = orjson.OPT_PASSTHROUGH_DATACLASS
_LINE_OPTIONS = _OPTIONS | orjson.OPT_APPEND_NEWLINE
_decode = msgspec.json.Decoder().decode
_decode_exactly = msgspec.json.Decoder(float_hook=read_fraction).decode
_to_msgpack = msgspec.msgpack.Encoder().encode
_find_non_finite = re.compile(rb"\xcb[\x7f\xff][\xf0-\xff]").search
_ESCAPE = re.compile(
    rb"""\\(?:
        ud[89ab]..(?:\\ud[c-f]..|(?:\\(?:u\w{0,3})?)?\Z)  # a pair, or as much as the data has
        | (?P<lone>ud[89a-f]\w\w)
        | .
    )""",
    re.VERBOSE | re.IGNORECASE,
)


def from_json(data: bytes | str, max_depth: int = MAX_DEPTH) -> Any:
    """Read one JSON value. A number that no int or float can hold becomes a Decimal."""
    try:
        data = data.encode() if isinstance(data, str) else data
        try:
            value = _decode(data) if floats_suffice(data) else _decode_exactly(data)
        except msgspec.ValidationError:
            value = _decode_extreme_numbers(data)
    except RecursionError:
        raise _too_deep(max_depth) from None
    except (ValueError, msgspec.DecodeError) as error:
        raise ValueError(f"not valid JSON: {_fault(data, error)}") from None
    except ArithmeticError:
        raise ValueError("a number in the JSON has too large an exponent") from None
    if len(data) > 2 * max_depth and data.count(b"[") + data.count(b"{") > max_depth:
        _check_depth(value, max_depth)
    return value


def _fault(data: bytes | str, error: Exception) -> str:
    reason = str(error).removeprefix("JSON is malformed: ")
    if isinstance(data, str):  # it could not be encoded
        return reason
    if "surrogate" in reason or "truncated" in reason:  # msgspec says the latter near the end
        lone = next((each for each in _ESCAPE.finditer(data) if each["lone"]), None)
        if lone:
            return f"{lone[0].decode()} is only half of a character (byte {lone.start()})"
    place = re.search(r"\(byte (\d+)\)", reason)
    if place and data.startswith((b"NaN", b"Infinity"), int(place[1])):
        return f"it has no NaN or Infinity {place[0]}. Write null instead."
    return reason


def _decode_extreme_numbers(data: bytes) -> Any:
    msgspec.json.decode(data, type=msgspec.Raw)  # json alone would let NaN through
    return json.loads(
        data,
        parse_int=lambda text: int(text) if len(text) <= _LONGEST_INT else Decimal(text),
        parse_float=read_fraction,
    )


def _check_depth(value: Any, max_depth: int) -> None:
    level = [value] if type(value) in (dict, list) else []
    for _ in range(max_depth):
        level = [
            item
            for parent in level
            for item in (parent.values() if type(parent) is dict else parent)
            if type(item) is dict or type(item) is list
        ]
        if not level:
            return
    if level:
        raise _too_deep(max_depth)


def _too_deep(max_depth: int) -> ValueError:
    return ValueError(f"the JSON is nested more than {max_depth} levels deep")


def to_json(value: Any) -> bytes:
    """Compact JSON. Raises ValueError for a value that JSON cannot hold."""
    try:
        data = orjson.dumps(value, _convert, _OPTIONS)
    except TypeError:
        data = _write_slowly(value)
    else:
        if _may_hide_non_finite(data, value):
            data = _write_slowly(value)
    return memoryview(data).tobytes()  # each of orjson's results holds on to at least 4 KB


def to_json_lines(events: list[Event]) -> bytes:
    """One line of JSON for each event."""
    # Each line is freed before the next is made. Joining a list of them is ten times slower.
    output = BytesIO()
    try:
        output.writelines(map(orjson.dumps, events, repeat(_convert), repeat(_LINE_OPTIONS)))
    except TypeError:
        pass
    else:
        data = output.getvalue()
        if not _may_hide_non_finite(data, events):
            return data
    return b"".join([to_json(event) + b"\n" for event in events])


def _write_slowly(value: Any) -> bytes:
    try:
        return orjson.dumps(_checked(value))
    except RecursionError:
        raise ValueError("cannot write as JSON: it is nested too deep") from None
    except TypeError as error:
        raise ValueError(f"cannot write as JSON: {error}") from None


def _may_hide_non_finite(data: bytes, value: Any) -> bool:
    """orjson writes NaN and infinity as null. MessagePack keeps their bits, to find at C speed."""
    if data.rfind(b"null") < 0:  # three times as quick as searching forwards
        return False
    if isinstance(value, EventList):
        value = value.columns or value  # the same values, without a name for each
    try:
        return _find_non_finite(_to_msgpack(value)) is not None
    except (TypeError, ValueError, OverflowError):
        return True


def _convert(value: Any) -> Any:
    if isinstance(value, timedelta):
        return duration_text(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, bytes):
        return b64encode(value).decode()
    if isinstance(value, Decimal | float):
        if not (value.is_finite() if isinstance(value, Decimal) else math.isfinite(value)):
            raise ValueError(f"cannot write {value} as JSON, which has only finite numbers")
        return orjson.Fragment(str(value)) if isinstance(value, Decimal) else float(value)
    raise ValueError(f"cannot write a value of type {type(value).__name__} as JSON")


def _checked(value: Any) -> Any:
    """The slow way: spells out long integers, and names whatever cannot be written."""
    if isinstance(value, Enum):
        return _checked(value.value)
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, int):
        return value if value.bit_length() < 64 else orjson.Fragment(str(Decimal(value)))
    if isinstance(value, dict):
        return {key: _checked(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_checked(item) for item in value]
    return _convert(value)


def to_text(value: Any) -> str:
    """A value as it reads inside text: times as RFC 3339, bytes as Base64, the rest as in JSON."""
    if type(value) is str:
        return value
    if type(value) is int and value.bit_length() < 64:
        return str(value)
    if isinstance(value, date | time | timedelta | UUID | bytes):
        return str(_convert(value))
    if isinstance(value, Enum):
        return to_text(value.value)
    return value if isinstance(value, str) else to_json(value).decode()
