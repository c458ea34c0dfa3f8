"""PostgreSQL's column types, on the way in.

Each fitter gives a value whose text the server reads as it stands, with no cast, as `COPY` does.
"""

import re
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

from flowkit_units.sql import fitters
from flowkit_units.sql.columns import AsIs, doubles, instants, only
from flowkit_units.sql.fitters import Fitter, require

_CLOCK = r"[0-9]{1,2}:[0-5][0-9](:[0-5][0-9](\.[0-9]+)?)?( ?[AaPp][Mm])?"
_OFFSET = r"(Z|[-+][0-9]{2}(:?[0-9]{2}){0,2})"
_BEYOND_PYTHON = re.compile(r"[0-9]{5,}-.*|.* BC")
_BOUND = r'\s*"?([^",()\[\]]*)"?\s*'
_RANGE = rf"([\[(]){_BOUND},{_BOUND}([\])])"
_TOKEN = re.compile(rf"({fitters.NUMBER})|[^\s\"']")


class Unverified(str):
    """Text that flowkit cannot judge. The server is asked what it would store for it."""


class Money(NamedTuple):
    """How the server's `lc_monetary` writes an amount."""

    point: str
    scale: int


class Type(NamedTuple):
    name: str
    """As in pg_type, for a built-in type. Otherwise "array", "range", "enum" or "unknown"."""
    modifier: int
    """The type's length, precision or scale, in PostgreSQL's encoding. It is -1 if not given."""
    inner: "Type | None" = None
    """The type of an array's items, or of a range's bounds."""
    delimiter: str = ","
    """What separates items of this type in an array."""


def as_is_for(type_: Type) -> AsIs:
    if type_.name in ("text", "varchar"):
        return only(str, longest=_length(type_))
    if type_.name == "float8":
        return doubles
    if type_.name == "timestamptz" and type_.modifier in (-1, 6):
        return instants
    plain = {"int2": int, "int4": int, "int8": int, "bool": bool, "bytea": bytes}
    return only(plain[type_.name]) if type_.name in plain else lambda _: False


def fitter_for(type_: Type, money: Money) -> Fitter:
    modifier = type_.modifier
    digits = 6 if modifier < 0 else modifier
    match type_.name:
        case "bool":
            return fitters.boolean
        case "int2" | "int4" | "int8":
            return fitters.integer
        case "float4":
            return partial(fitters.single, digits=9)
        case "float8":
            return fitters.double
        case "numeric":
            scale = ((modifier - 4 & 0x7FF) ^ 0x400) - 0x400  # 11 bits, with a sign
            return partial(fitters.decimal, scale=None if modifier < 0 else scale)
        case "money":
            return partial(_money, money=money)
        case "text" | "varchar" | "enum":
            return partial(fitters.text, longest=_length(type_))
        case "bpchar":
            return partial(_padded_text, length=_length(type_))
        case "char" | "name":
            return partial(_short_text, most_bytes=1 if type_.name == "char" else 63)
        case "bytea":
            return fitters.binary
        case "bit" | "varbit":
            return partial(_bits, width=max(modifier, 1) if type_.name == "bit" else 1)
        case "json" | "jsonb":
            return fitters.json
        case "date":
            return partial(_calendar, fitter=fitters.day)
        case "timestamp" | "timestamptz":
            timestamp = partial(fitters.timestamp, digits=digits, zoned=type_.name != "timestamp")
            return partial(_calendar, fitter=timestamp)
        case "time" | "timetz":
            pattern = re.compile(_CLOCK + _OFFSET * (type_.name == "timetz"))
            return partial(_time, pattern=pattern, digits=digits)
        case "interval":
            return partial(_interval, restricted=modifier >= 0)
        case "uuid" | "inet" | "pg_lsn" | "xml":
            return fitters.only_text
        case "macaddr" | "macaddr8":
            return _mac_address
        case "array" if type_.inner:
            return partial(_array, item=type_.inner, fitter=fitter_for(type_.inner, money))
        case "range" if type_.inner:
            return partial(_range, fitter=fitter_for(type_.inner, money))
    return _unverified


def is_same(sent: str, stored: str) -> bool:
    """Whether two texts differ only in quotes, in spaces outside quotes and in number formats."""

    def tokens(text: str) -> list[Any]:
        return [fitters.exact(each[0]) if each[1] else each[0] for each in _TOKEN.finditer(text)]

    if sent == stored:
        return True
    spaces_kept = all(part in stored for part in re.findall(r'"([^"]*)"', sent))
    return spaces_kept and tokens(sent) == tokens(stored)


def _unverified(value: Any) -> Unverified:
    return Unverified(fitters.text(value))


def _length(type_: Type) -> int | None:
    return None if type_.modifier < 0 else type_.modifier - 4


def _money(value: Any, money: Money) -> str:
    amount = fitters.decimal(value, money.scale)
    require(amount.is_finite() and amount.adjusted() < 20)
    return f"{amount:.{money.scale}f}".replace(".", money.point)


def _padded_text(value: Any, length: int | None) -> str:
    """A space at the end could not be told from the padding, unless it is that padding."""
    text = fitters.text(value, length)
    require(not text.endswith(" ") or len(text) == length)
    return text


def _short_text(value: Any, most_bytes: int) -> str:
    text = fitters.text(value)
    require(len(text.encode()) <= most_bytes)
    return text


def _mac_address(value: Any) -> Any:
    """The server would make up missing digits."""
    require(re.fullmatch(r"([0-9A-Fa-f]{2}[-:.]?){6,8}", value))
    return value


def _bits(value: Any, width: int) -> str:
    """Text is a string of bits. A number is written in binary."""
    if isinstance(value, str):
        require(re.fullmatch("[01]*", value))
        return value
    return f"{fitters.integer(value, range(2**64)):0{width}b}"


def _calendar(value: Any, fitter: Fitter) -> Any:
    if value in ("infinity", "-infinity"):
        return value
    if isinstance(value, str) and _BEYOND_PYTHON.fullmatch(value):
        return Unverified(value)
    return fitter(value)


def _time(value: Any, pattern: re.Pattern[str], digits: int) -> str:
    """The server would drop a date, and would drop or make up an offset."""
    text = fitters.clock_text(value) if isinstance(value, timedelta) else value
    require(pattern.fullmatch(text))
    return fitters.within_precision(text, digits)


def _interval(value: Any, restricted: bool) -> str:
    """`restricted` is true for a type such as `interval day` or `interval(0)`, which cuts."""
    if isinstance(value, timedelta):
        sign, length = "-" if value.days < 0 else "+", abs(value)
        text = f"{sign}{length.days} days {sign}{fitters.clock_text(length % timedelta(days=1))}"
    else:
        text = fitters.within_precision(value, 6)
        # The server would guess the unit of "90", and take "1M" for a minute.
        require(re.search(r"[A-Za-z:]", text) and not re.fullmatch(r"\s*[\d.]+\s*M\s*", text))
    return Unverified(text) if restricted else text


def _array(value: Any, item: Type, fitter: Fitter) -> str:
    if not isinstance(value, list):
        return _unverified(fitters.only_text(value))
    parts = []
    verified = True
    for each in value:
        if each is None:
            parts.append("NULL")
            continue
        nested = isinstance(each, list) and item.name not in ("json", "jsonb", "array")
        fitted = _array(each, item, fitter) if nested else fitter(each)
        require(not nested or each)  # the server would drop an empty list
        verified &= not isinstance(fitted, Unverified)
        parts.append(fitted if nested else _quoted(fitted))
    literal = f"{{{item.delimiter.join(parts)}}}"
    return literal if verified else Unverified(literal)


def _range(value: Any, fitter: Fitter) -> str:
    """A range such as "[1,5)", or several of them in braces. Each bound must fit."""
    bounds = []

    def fitted(found: re.Match[str]) -> str:
        low, high = (
            fitter(bound.strip()) if bound.strip() else None for bound in found.group(2, 3)
        )
        bounds.extend([low, high])
        texts = ["" if bound is None else _quoted(bound) for bound in (low, high)]
        return f"{found[1]}{','.join(texts)}{found[4]}"

    if not re.fullmatch(rf"{_RANGE}|\{{\s*({_RANGE}\s*,?\s*)*\}}", value):
        return Unverified(value)
    literal = re.sub(_RANGE, fitted, value)
    return Unverified(value) if any(isinstance(each, Unverified) for each in bounds) else literal


def _quoted(fitted: Any) -> str:
    """An item of an array, or a bound of a range."""
    text = rf"\x{fitted.hex()}" if isinstance(fitted, bytes) else str(fitted)
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
