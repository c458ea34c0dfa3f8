"""SQLite's column types. It has no others than these, whatever a column is declared as."""

import re
from decimal import Decimal
from typing import Any

from flowkit import to_text
from flowkit_units.sql import fitters
from flowkit_units.sql.columns import AsIs, only
from flowkit_units.sql.fitters import INT64, Fitter, require

_NUMBER_TO_SQLITE = re.compile(r"\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\s*", re.ASCII)


def fitter_for(declared: str, strict: bool) -> tuple[Fitter, AsIs]:
    """A column's `fitter` and `as_is`, by the rules of type affinity in SQLite's manual."""
    name = declared.upper()
    if "INT" not in name:
        if re.search("CHAR|CLOB|TEXT", name):
            return _text, only(str)
        if not name or "BLOB" in name or (strict and name == "ANY"):
            return untyped, only(bool, int, float, str, bytes)
        if re.search("REAL|FLOA|DOUB", name):
            return _real, only(float)
    return _numeric, only(bool, int, float)


def untyped(value: Any) -> Any:
    """The value itself if SQLite has its type, an equal number, or else its text."""
    if isinstance(value, float):
        require(value == value)  # SQLite stores NaN as null
        return value
    if isinstance(value, bytes) or (isinstance(value, int) and value.bit_length() < 64):
        return value
    if isinstance(value, int | Decimal):
        if value == value and INT64.start <= value < INT64.stop and int(value) == value:
            return int(value)
        if isinstance(value, Decimal) and fitters.exact(float(value)) == value:
            return float(value)
    return to_text(value)


def _text(value: Any) -> str | bytes:
    return value if isinstance(value, bytes) else to_text(value)


def _numeric(value: Any) -> Any:
    """Such a column turns any text that looks like a number into one."""
    stored = untyped(value)
    if isinstance(stored, str) and _NUMBER_TO_SQLITE.fullmatch(stored):
        stored = untyped(fitters.exact(stored))
        require(not isinstance(stored, str))
    return stored


def _real(value: Any) -> Any:
    stored = _numeric(value)
    return fitters.double(stored) if isinstance(stored, int) else stored
