"""Fits values into a table's columns exactly, where a database would round, cut or guess."""

import math
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from types import NoneType
from typing import Any, Literal

from flowkit import instant, to_json, to_text

Kind = Literal[
    "any", "numeric", "real", "boolean", "integer", "float", "decimal", "text", "datetime", "date",
    "duration", "json", "binary", "other",
]  # fmt: skip
"""The first three are SQLite's: it keeps a value, makes it a number, or makes it a float."""

_INTEGERS = range(-(2**63), 2**63)
_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d{1,3})?", re.ASCII)
_NUMBER_TO_SQLITE = re.compile(r"\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\s*", re.ASCII)
_NANOSECONDS = re.compile(r"[.,]\d{6}0*[1-9]")
_KINDS: dict[type, Kind] = {
    bool: "boolean",
    int: "integer",
    float: "float",
    Decimal: "decimal",
    datetime: "datetime",
    date: "date",
    timedelta: "duration",
    dict: "json",
    list: "json",
}


class Misfit(ValueError):
    """A value that its column would change."""


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    declared: str = ""
    """The type, in the database's words."""
    size: int | None = None
    """Characters of text, bits of a float, or digits of a second."""
    scale: int | None = None
    """Digits after a number's point."""
    zoned: bool = False
    has_default: bool = False
    comment: str = ""

    def fit(self, value: Any) -> Any:
        """What to give the driver. Raises Misfit, without quoting the value."""
        try:
            return None if value is None else _FITTERS[self.kind](self, value)
        except (ValueError, TypeError, ArithmeticError):
            what = "text" if isinstance(value, str) else type(value).__name__
            declared = f" ({self.declared})" if self.declared else ""
            message = f'the column "{self.name}"{declared} cannot hold this {what} value unchanged.'
            raise Misfit(f"{message} Convert the field with a Map, or alter the column.") from None

    def takes_as_is(self, values: list[Any]) -> bool:
        """A quick way to skip `fit`, for the most common columns."""
        types = set(map(type, values))
        if NoneType in types:
            types.remove(NoneType)
            values = list(filter(None, values))
        if types <= {str} and self.kind in ("any", "text"):
            return self.size is None or max(map(len, values), default=0) <= self.size
        if not types <= {bool, int, float}:
            return False
        if self.kind not in ("any", "numeric") and (types, self.kind) != ({int}, "integer"):
            return False
        if int in types and values and not -(2**63) <= min(values) <= max(values) < 2**63:
            return False
        return float not in types or not math.isnan(sum(values))

    def all_fit(self, values: list[Any]) -> bool:
        try:
            return self.takes_as_is(values) or len(list(map(self.fit, values))) == len(values)
        except Misfit:
            return False


def kind_for(values: list[Any]) -> Kind | None:
    """The kind of column for the first value and those like it, or None if all are null."""
    first = next((value for value in values if value is not None), None)
    if first is None:
        return None
    matches: list[Kind] = [each for cls, each in _KINDS.items() if isinstance(first, cls)]
    kind: Kind = matches[0] if matches else "text"
    if kind not in ("integer", "float"):
        return kind
    numbers = [value for value in values if type(value) in (int, float, Decimal)]
    types = set(map(type, numbers))
    narrowest: Kind = "float" if float in types or kind == "float" else "integer"
    return (
        narrowest if Decimal not in types and Column("", narrowest).all_fit(numbers) else "decimal"
    )


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _exact(value: Any) -> Decimal:
    """A number, or text that is written as JSON writes numbers: not "007", nor " 7"."""
    if isinstance(value, str):
        _require(_NUMBER.fullmatch(value))
    _require(isinstance(value, int | float | Decimal | str))
    return Decimal(repr(value) if isinstance(value, float) else value)


def _any(_: Column, value: Any) -> Any:
    if isinstance(value, float):
        _require(value == value)  # SQLite stores NaN as null
        return value
    if isinstance(value, int) and value.bit_length() < 64:
        return value
    if isinstance(value, int | Decimal):
        if (
            value == value
            and -(2**63) <= value < 2**63
            and int(value) == value
            and int(value) in _INTEGERS
        ):
            return int(value)
        if isinstance(value, Decimal) and _exact(float(value)) == value:
            return float(value)
    return to_text(value)


def _numeric(column: Column, value: Any) -> Any:
    stored = _any(column, value)
    if isinstance(stored, str) and _NUMBER_TO_SQLITE.fullmatch(stored):
        stored = _any(column, _exact(stored))
        _require(not isinstance(stored, str))
    return stored


def _real(column: Column, value: Any) -> Any:
    stored = _numeric(column, value)
    return _float(column, stored) if isinstance(stored, int) else stored


def _boolean(_: Column, value: Any) -> bool:
    text = str(value).lower()
    _require(text in ("true", "false", "1", "0"))
    return text in ("true", "1")


def _integer(column: Column, value: Any) -> int:
    number = _exact(value)
    _require(number.adjusted() < 20 and number == int(number))
    _require(int(number) in _INTEGERS or "UNSIGNED" in column.declared)
    return int(number)


def _float(column: Column, value: Any) -> float:
    number = float(value)
    if not isinstance(value, float):
        _require(_exact(value) in (_exact(number), Decimal(number)))
    if column.size == 32 and math.isfinite(number):
        single = struct.unpack("f", struct.pack("f", number))[0]
        _require(number in (single, float(f"{single:.6g}")))
    if column.scale is not None:
        _decimal(column, number)
    return number


def _decimal(column: Column, value: Any) -> Decimal:
    number = _exact(value)
    _, digits, exponent = number.as_tuple()
    if column.scale is not None and isinstance(exponent, int) and -exponent > column.scale:
        _require(not any(digits[exponent + column.scale :]))
    return number


def _text(column: Column, value: Any) -> str:
    text = to_text(value)
    _require(column.size is None or len(text) <= column.size)
    return text


def _datetime(column: Column, value: Any) -> datetime:
    _require(isinstance(value, date) or not _NANOSECONDS.search(value))
    moment = instant(value).astimezone(UTC)
    _require(column.size is None or moment.microsecond % 10 ** (6 - column.size) == 0)
    return moment if column.zoned else moment.replace(tzinfo=None)


def _other(_: Column, value: Any) -> Any:
    """Arrays, UUIDs, addresses and so on, which the database reads from text."""
    return value if isinstance(value, list) else to_text(value)


_FITTERS: dict[Kind, Callable[[Column, Any], Any]] = {
    "any": _any,
    "numeric": _numeric,
    "real": _real,
    "boolean": _boolean,
    "integer": _integer,
    "float": _float,
    "decimal": _decimal,
    "text": _text,
    "datetime": _datetime,
    "date": lambda _, value: date.fromisoformat(to_text(value)),
    "duration": lambda _, value: value if isinstance(value, timedelta) else to_text(value),
    "json": lambda _, value: to_json(value).decode(),
    "binary": lambda _, value: to_text(value).encode(),
    "other": _other,
}
