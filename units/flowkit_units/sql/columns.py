"""A table's column, and the kind of column that a new field needs."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from operator import attrgetter
from types import NoneType
from typing import Any, Literal

from flowkit import Values
from flowkit_units.sql import fitters
from flowkit_units.sql.fitters import INT64, Fitter

Kind = Literal[
    "boolean", "integer", "float", "decimal", "text", "datetime", "date", "duration", "json",
    "binary",
]  # fmt: skip
"""The kinds of column that flowkit creates."""

_INSTANTS = re.compile(
    r"(?a)(?:[12]\d\d\d-\d\d-\d\dT(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,6})?"
    r"(?:Z|[-+](?:0\d|1[0-4]):[0-5]\d)\n)*+"
)

AsIs = Callable[[Values], bool]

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
    bytes: "binary",
}


class Misfit(ValueError):
    """A value that its column would change or cannot take."""


@dataclass(frozen=True)
class Column:
    name: str
    declared: str
    """The type, in the database's words."""
    fitter: Fitter
    as_is: AsIs = lambda _: False
    """Whether all of these values can skip the fitter, which is much quicker."""
    has_default: bool = False
    """Whether leaving the column out differs from writing a null to it."""
    replaces_null: bool = False
    """Whether the database would store something else in place of a null."""
    generated: bool = False
    """Whether only the database may write to it."""
    comment: str = ""

    def fit(self, value: Any) -> Any:
        """What to give the driver. Raises Misfit, without quoting the value."""
        try:
            if value is not None:
                return self.fitter(value)
            fitters.require(not self.replaces_null)
            return None
        except (ValueError, TypeError, ArithmeticError):
            raise self.misfit(value) from None

    def misfit(self, value: Any) -> Misfit:
        what = (
            "text" if isinstance(value, str) else type(value).__name__.replace("NoneType", "null")
        )
        declared = f" ({self.declared})" if self.declared else ""
        message = f'the column "{self.name}"{declared} cannot hold this {what} value unchanged.'
        return Misfit(f"{message} Convert the field with a Map, or alter the column.")

    def all_fit(self, values: Values) -> bool:
        try:
            return self.as_is(values) or len(list(map(self.fit, values))) == len(values)
        except Misfit:
            return False


def only(*allowed: type, longest: int | None = None) -> AsIs:
    """An `as_is` for values of one of these types: no NaN, and no integer past 64 bits."""

    def as_is(column: Values) -> bool:
        types = column.types - {NoneType}
        if not types.issubset(allowed):
            return False
        if not types & {int, float}:
            return longest is None or max(map(len, _present(column)), default=0) <= longest
        if not types <= {bool, int, float}:
            return False
        values = _present(column) or [0]
        if int in types and not INT64.start <= min(values) <= max(values) < INT64.stop:
            return False
        return float not in types or not math.isnan(sum(values))

    return as_is


def doubles(column: Values) -> bool:
    """An `as_is` for floats, and for whole numbers that a float holds exactly."""
    if not only(int, float)(column):
        return False
    return int not in column.types or max(map(abs, _present(column)), default=0) <= 2**53


def instants(column: Values) -> bool:
    """An `as_is` for times in UTC, or for RFC 3339 text, in a column that keeps microseconds."""
    types, values = column.types - {NoneType}, _present(column)
    if types == {datetime}:
        return set(map(attrgetter("tzinfo"), values)) == {UTC}
    if types != {str} or len(values) + column.count(None) < len(column):
        return False
    lines = "\n".join(values)
    return bool(_INSTANTS.fullmatch(f"{lines}\n")) and lines.count("\n") == len(values) - 1


def _present(column: Values) -> list[Any]:
    """If there are nulls, this leaves out zeros and empty text too."""
    return list(filter(None, column)) if NoneType in column.types else column


_NUMBER_COLUMNS = {
    "integer": Column("", "", fitters.integer, only(int)),
    "float": Column("", "", fitters.double, doubles),
}


def kind_for(values: list[Any]) -> Kind | None:
    """The kind of column for the first value and those like it, or None if all are null."""
    first = next((value for value in values if value is not None), None)
    if first is None:
        return None
    matches: list[Kind] = [each for cls, each in _KINDS.items() if isinstance(first, cls)]
    kind: Kind = matches[0] if matches else "text"
    if kind not in _NUMBER_COLUMNS:
        return kind
    numbers = Values(value for value in values if type(value) in (int, float, Decimal))
    types = numbers.types
    narrowest: Kind = "float" if float in types or kind == "float" else "integer"
    fits = Decimal not in types and _NUMBER_COLUMNS[narrowest].all_fit(numbers)
    return narrowest if fits else "decimal"
