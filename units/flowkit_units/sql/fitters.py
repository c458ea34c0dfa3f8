"""Fitters for the column types that several databases have.

A fitter turns a value that is not null into what the driver should send. It raises ValueError or
TypeError where the database would round, cut or guess. What the database refuses by itself, such
as a number that is too large, is left to it.
"""

import math
import re
import struct
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

from flowkit import instant, to_json, to_text, zone

Fitter = Callable[[Any], Any]

INT64 = range(-(2**63), 2**63)
NUMBER = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,3})?"
"""A number as JSON writes it: not "007", nor " 7"."""

_is_number = re.compile(NUMBER).fullmatch
_FINER_THAN = [re.compile(rf"[.,][0-9]{{{digits}}}0*[1-9]") for digits in range(7)]


def require(condition: object) -> None:
    if not condition:
        raise ValueError


def refuse(_: Any) -> None:
    raise ValueError


def only_text(value: Any) -> str:
    """For a type whose parser either keeps the value or refuses it, such as a UUID's."""
    require(isinstance(value, str))
    return str(value)


def boolean(value: Any) -> bool:
    spelling = str(value).lower()
    require(spelling in ("true", "false", "1", "0"))
    return spelling in ("true", "1")


def exact(value: Any) -> Decimal:
    """A number, or text that spells one, with all its digits."""
    require(
        _is_number(value) if isinstance(value, str) else isinstance(value, int | float | Decimal)
    )
    return Decimal(repr(value) if isinstance(value, float) else value)


def integer(value: Any, within: range = INT64) -> int:
    number = exact(value)
    require(number.adjusted() < 20 and number == int(number) and int(number) in within)
    return int(number)


def decimal(value: Any, scale: int | None = None) -> Decimal:
    """`scale` counts the digits after the point. A negative one rounds to tens, hundreds..."""
    number = exact(value)
    _, digits, exponent = number.as_tuple()
    if scale is not None and isinstance(exponent, int) and -exponent > scale:
        require(not any(digits[exponent + scale :]))
    return number


def double(value: Any, scale: int | None = None) -> float:
    number = float(value)
    if not isinstance(value, float):
        require(exact(value) in (exact(number), Decimal(number)))
    if scale is not None:
        decimal(number, scale)
    return number


def single(value: Any, digits: int, scale: int | None = None) -> float:
    """A 32-bit float, which the database prints with at most this many digits."""
    number = double(value, scale)
    if math.isfinite(number):
        stored = struct.pack("f", number)
        [widened] = struct.unpack("f", stored)
        spellings = [float(f"{widened:.{count}g}") for count in range(6, digits + 1)]
        shortest = next((each for each in spellings if struct.pack("f", each) == stored), None)
        require(number == shortest or (number == widened and shortest is not None))
    return number


def text(value: Any, longest: int | None = None) -> str:
    require(not isinstance(value, bytes))  # its Base64 would be stored in its place
    spelling = to_text(value)
    require(longest is None or len(spelling) <= longest)
    return spelling


def binary(value: Any, length: int | None = None) -> bytes:
    """Bytes, or text as UTF-8. A column with a fixed `length` would pad anything shorter."""
    data = value if isinstance(value, bytes) else to_text(value).encode()
    require(length in (None, len(data)))
    return data


def json(value: Any) -> str:
    require(not isinstance(value, bytes))
    return to_json(value).decode()


def day(value: Any) -> date:
    require(isinstance(value, str | date))
    return date.fromisoformat(to_text(value))


def timestamp(value: Any, digits: int, zoned: bool = False) -> datetime:
    """The instant in UTC, for a column that keeps `digits` digits of a second."""
    if not isinstance(value, date):
        within_precision(value, 6)
        # Eight to thirteen digits are a date or epoch time. "2" and "20260301120000" are neither.
        require(not _is_number(value) or 8 <= len(value.partition(".")[0]) <= 13)
    moment = instant(value, zone(None)).astimezone(UTC)
    require(moment.microsecond % 10 ** (6 - digits) == 0)
    return moment if zoned else moment.replace(tzinfo=None)


def within_precision(spelling: str, digits: int) -> str:
    """Text in which no fraction of a second has more than this many digits."""
    require(not _FINER_THAN[digits].search(spelling))
    return spelling


def clock_text(length: timedelta) -> str:
    """A duration as SQL writes a time, such as "-26:03:04.500000"."""
    seconds = abs(length) // timedelta(seconds=1)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{'-' * (length.days < 0)}{clock}.{abs(length).microseconds:06}"
