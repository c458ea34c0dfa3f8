"""Turns a column of values into an Arrow array, and refuses any value that would be changed.

pyarrow alone would cut 1.5 to 1, read "ab" as a list of letters, and drop an object's unknown keys.
"""

import reprlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Context, Decimal, Inexact, InvalidOperation
from enum import Enum
from itertools import accumulate, chain, repeat
from types import NoneType
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from flowkit import Values, to_text
from flowkit_units.files.parquet.arrow_types import (
    DEFAULT_DECIMAL,
    DURATION,
    FLOAT,
    INSTANT,
    INT,
    JSON,
    KINDS,
    LOCAL_TIME,
    SCALE,
    TEXT,
    kind_of,
    name_of,
)
from flowkit_units.files.parquet.type_names import MOST_DIGITS
from flowkit_units.sql import fitters

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EXACT_IN_A_FLOAT = 2**53
_DEEPEST = 40
"""Readers refuse a file that nests not much deeper."""
_NUMBERS = int, float, Decimal
_SPELT_AS_TEXT = UUID, time, Enum
_ALIKE: dict[type, tuple[type, ...]] = {
    str: (str, *_SPELT_AS_TEXT),
    **dict.fromkeys(_NUMBERS, _NUMBERS),
}
_ERRORS = ValueError, TypeError, LookupError, ArithmeticError, pa.ArrowException


class Misfit(ValueError):
    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f'"{field}" {problem}')


class ArrayMaker:
    """`widenable` has the numeric fields whose type may still change, with their largest size.

    It is updated as arrays are made. With `converts`, text that spells a value is accepted for it.
    """

    def __init__(self, widenable: dict[str, float], *, converts: bool) -> None:
        self._widenable, self._converts = widenable, converts

    def array(self, field: str, values: list[Any], type: pa.DataType) -> pa.Array:
        """The array's type is `type`, with any null type in it settled and any number widened."""
        found = (values if isinstance(values, Values) else Values(values)).types
        classes, has_nulls = found - {NoneType}, NoneType in found
        if not classes:
            return pa.nulls(len(values), type)
        if pa.types.is_null(type):
            type = self._type_of(field, [next(x for x in values if x is not None)])
        if pa.types.is_struct(type) or pa.types.is_list(type):
            is_list = pa.types.is_list(type)
            _require(field, values, classes, (list, tuple) if is_list else (dict,), type)
            mask = pa.array([x is None for x in values], pa.bool_()) if has_nulls else None
            return (self._lists if is_list else self._structs)(field, values, type, mask)
        try:
            array = self._scalars(field, values, classes, type, has_nulls)
        except _ERRORS:
            array = self._widened(field, values, classes, type, has_nulls)
        if field in self._widenable and array.type == FLOAT:
            del self._widenable[field]
        elif field in self._widenable:
            sizes = (abs(float(end.as_py())) for end in pc.min_max(array).values())
            self._widenable[field] = max(self._widenable[field], *sizes)
        return array

    def _type_of(self, field: str, values: list[Any]) -> pa.DataType:
        """That of the first value. The objects of a list count together."""
        first = next((value for value in values if value is not None), None)
        if first is None:
            return pa.null()
        if field.count(".") + field.count("[]") > _DEEPEST:
            raise Misfit(field, f"is nested more than {_DEEPEST} levels deep.")
        if isinstance(first, dict):
            objects = [value for value in values if isinstance(value, dict)]
            keys = dict.fromkeys(chain.from_iterable(objects))
            if not all(isinstance(key, str) for key in keys):
                raise Misfit(field, "holds an object with a key that is not text.")
            types = {x: self._type_of(f"{field}.{x}", [y.get(x) for y in objects]) for x in keys}
            return pa.struct(types) if keys else JSON  # Parquet has no struct without fields
        if isinstance(first, list | tuple):
            lists = (value for value in values if isinstance(value, list | tuple))
            return pa.list_(self._type_of(f"{field}[]", list(chain.from_iterable(lists))))
        if isinstance(first, datetime) and first.utcoffset() is None:
            return LOCAL_TIME
        found = next((type for _, cls, type, _ in KINDS if isinstance(first, cls)), None)
        if found in (INT, DEFAULT_DECIMAL):
            self._widenable[field] = 0
        if found is None and not isinstance(first, _SPELT_AS_TEXT):
            raise Misfit(field, f"holds a {first.__class__.__name__}, which Parquet cannot.")
        return TEXT if found is None else found

    def _structs(self, field: str, values: list[Any], type: pa.DataType, mask: Any) -> pa.Array:
        objects = values if mask is None else [value or {} for value in values]
        if extra := set().union(*objects).difference(type.names):
            known = ", ".join(type.names)
            raise Misfit(
                field, f'has the new key "{min(map(str, extra))}". Its column has: {known}.'
            )
        arrays = [
            self.array(f"{field}.{x.name}", [each.get(x.name) for each in objects], x.type)
            for x in type
        ]
        return pa.StructArray.from_arrays(arrays, type.names, mask=mask)

    def _lists(self, field: str, values: list[Any], type: pa.DataType, mask: Any) -> pa.Array:
        lists = values if mask is None else [value or () for value in values]
        of_items = type.value_type
        if pa.types.is_null(of_items):
            filled = (list(each) for each in lists if any(x is not None for x in each))
            of_items = self._type_of(f"{field}[]", next(filled, []))
        items = self.array(f"{field}[]", list(chain.from_iterable(lists)), of_items)
        offsets = pa.array([0, *accumulate(map(len, lists))], pa.int32())
        return pa.ListArray.from_arrays(offsets, items, mask=mask)

    def _scalars(
        self, field: str, values: list[Any], classes: set[type], type: pa.DataType, has_nulls: bool
    ) -> pa.Array:
        _, own, _, convert = kind_of(type)
        with suppress(pa.ArrowInvalid):  # Arrow does the two usual conversions, or refuses
            if type == FLOAT and classes <= {int, float}:
                return pa.array(values, type)
            if type == INSTANT and classes == {str} and self._converts:
                return pa.array(values, TEXT).cast(type)
        if classes != {own}:
            if not (self._converts or type == JSON):
                _require(field, values, classes, _ALIKE.get(own, (own,)), type)
            is_kept = own in (datetime, timedelta)  # a subclass, such as pendulum's
            values = [
                x if x is None or (is_kept and isinstance(x, own)) else convert(x) for x in values
            ]
        if type == INSTANT:
            try:
                return _instants(values, has_nulls)
            except TypeError:
                fitters.require(self._converts)
                return _instants([x and convert(x) for x in values], has_nulls)
        if type == LOCAL_TIME:
            fitters.require(not any(x and x.tzinfo for x in values))
        return pa.array(_rescaled(values, type, has_nulls) if own is Decimal else values, type)

    def _widened(
        self, field: str, values: list[Any], classes: set[type], type: pa.DataType, has_nulls: bool
    ) -> pa.Array:
        """For numbers that do not fit: use a type that holds them and all the earlier ones."""
        if field in self._widenable and classes <= set(_NUMBERS):
            for wider in _wider_types(type, values, classes, self._widenable[field]):
                with suppress(*_ERRORS):
                    return self._scalars(field, values, classes, wider, has_nulls)
        if middle := len(values) // 2:  # to name the value that is at fault
            self.array(field, values[middle:], self.array(field, values[:middle], type).type)
        raise _misfit(field, values[0], type)


def _require(
    field: str, values: list[Any], classes: set[type], allowed: tuple[type, ...], type: pa.DataType
) -> None:
    for cls in classes:
        # To Python a bool is an int, and a datetime is a date.
        kind = next((each for each in (bool, datetime) if issubclass(cls, each)), None)
        if not (kind in allowed if kind else issubclass(cls, allowed)):
            raise _misfit(field, next(x for x in values if x.__class__ is cls), type)


def _misfit(field: str, value: Any, type: pa.DataType) -> Misfit:
    shown = to_text(value) if isinstance(value, date) else reprlib.repr(value)
    return Misfit(field, f"is {shown}, which its column of type {name_of(type)} cannot hold.")


def _wider_types(
    type: pa.DataType, values: list[Any], classes: set[type], largest: float
) -> Iterator[pa.DataType]:
    """Those that hold the earlier numbers, of which none was above `largest`, best first."""
    if type == INT and classes - {int} == {float} and largest < _EXACT_IN_A_FLOAT:
        yield FLOAT
    numbers = (fitters.exact(value) for value in values if value is not None)
    spelt = (f"{number:f}" for number in numbers if abs(number.adjusted()) <= MOST_DIGITS)
    places = (len(digits.partition(".")[2].rstrip("0")) for digits in spelt)
    scale = max([getattr(type, "scale", SCALE), *places])
    if scale <= MOST_DIGITS and largest < 10.0 ** (MOST_DIGITS - scale):
        yield pa.decimal128(MOST_DIGITS, scale)


def _rescaled(values: list[Any], type: pa.DataType, has_nulls: bool) -> list[Any]:
    """pyarrow refuses most decimals that do not fit, but makes 0 of one such as 1E-100."""
    quantize = Context(type.precision, traps=[Inexact, InvalidOperation]).quantize
    step = Decimal(1).scaleb(-type.scale)
    if has_nulls:
        return [None if x is None else quantize(x, step) for x in values]
    return list(map(quantize, values, repeat(step)))


def _instants(values: list[Any], has_nulls: bool) -> pa.Array:
    """Subtracting takes a third of pyarrow's time, and raises TypeError for a time with no zone."""
    if has_nulls:
        return pa.array([x and datetime.__sub__(x, _EPOCH) for x in values], DURATION).view(INSTANT)
    return pa.array(list(map(datetime.__sub__, values, repeat(_EPOCH))), DURATION).view(INSTANT)
