"""Turns a column of values into an Arrow array, and refuses any value that would be changed.

pyarrow alone would cut 1.5 to 1, read "ab" as a list of letters, and drop an object's unknown keys.
"""

import reprlib
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import accumulate, chain, repeat
from operator import sub
from types import NoneType
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from flowkit import Values, duration, to_text
from flowkit_units.files.parquet.type_names import DECIMAL, LIST, MOST_DIGITS
from flowkit_units.sql import fitters

_SCALE = 9
"""The same for all files, unless a value needs more. Readers round to the first file's scale."""
_INT, _FLOAT, _TEXT, _JSON = pa.int64(), pa.float64(), pa.string(), pa.json_()
_DECIMAL = pa.decimal128(MOST_DIGITS, _SCALE)
_INSTANT, _LOCAL_TIME, _DURATION = pa.timestamp("us", "UTC"), pa.timestamp("us"), pa.duration("us")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EXACT_IN_A_FLOAT = 2**53
_NUMBERS = int, float, Decimal
_SPELT_AS_TEXT = UUID, time, Enum
_ERRORS = ValueError, TypeError, ArithmeticError, pa.ArrowException

_KINDS: list[tuple[str, type, pa.DataType, Callable[[Any], Any]]] = [
    ("str", str, _TEXT, fitters.text),
    ("bool", bool, pa.bool_(), fitters.boolean),
    ("int", int, _INT, fitters.integer),
    ("float", float, _FLOAT, fitters.double),
    ("decimal", Decimal, _DECIMAL, fitters.exact),
    ("datetime", datetime, _INSTANT, lambda value: fitters.timestamp(value, 6, zoned=True)),
    ("datetime without a zone", datetime, _LOCAL_TIME, fitters.refuse),
    ("date", date, pa.date32(), fitters.day),
    ("duration", timedelta, _DURATION, duration),
    ("bytes", bytes, pa.binary(), fitters.binary),
    ("json", NoneType, _JSON, fitters.json),
]
"""A type's name, the class of its values, its Arrow type, and what converts other values to it."""
_BY_TYPE = {kind[2].id if kind[1] is Decimal else kind[2]: kind for kind in _KINDS}


class Misfit(ValueError):
    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f'"{field}" {problem}')


def type_named(name: str) -> pa.DataType:
    if items := LIST.fullmatch(name):
        return pa.list_(type_named(items[1]))
    if digits := DECIMAL.fullmatch(name):
        return pa.decimal128(int(digits[1]), int(digits[2]))
    return next(type for own, _, type, _ in _KINDS if own == name)


def name_of(type: pa.DataType) -> str:
    if pa.types.is_list(type):
        return f"list[{name_of(type.value_type)}]"
    if pa.types.is_decimal(type):
        return f"decimal({type.precision},{type.scale})"
    return _BY_TYPE[type][0] if type in _BY_TYPE else "object" if type.num_fields else str(type)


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
        if field in self._widenable and not pa.types.is_floating(array.type):
            low, high = pc.min_max(array).values()
            self._widenable[field] = max(
                self._widenable[field], -float(low.as_py()), float(high.as_py())
            )
        return array

    def _type_of(self, field: str, values: list[Any]) -> pa.DataType:
        """That of the first value. The objects of a list count together."""
        first = next((value for value in values if value is not None), None)
        if first is None:
            return pa.null()
        if isinstance(first, dict):
            objects = [value for value in values if isinstance(value, dict)]
            keys = dict.fromkeys(chain.from_iterable(objects))
            if not all(isinstance(key, str) for key in keys):
                raise Misfit(field, "holds an object with a key that is not text.")
            types = {x: self._type_of(f"{field}.{x}", [y.get(x) for y in objects]) for x in keys}
            return pa.struct(types) if keys else _JSON  # Parquet has no struct without fields
        if isinstance(first, list | tuple):
            lists = (value for value in values if isinstance(value, list | tuple))
            return pa.list_(self._type_of(f"{field}[]", list(chain.from_iterable(lists))))
        if isinstance(first, datetime) and first.utcoffset() is None:
            return _LOCAL_TIME
        found = next((type for _, cls, type, _ in _KINDS if isinstance(first, cls)), None)
        if found in (_INT, _DECIMAL):
            self._widenable[field] = 0
        if found is None and not isinstance(first, _SPELT_AS_TEXT):
            raise Misfit(field, f"holds a {first.__class__.__name__}, which Parquet cannot.")
        return _TEXT if found is None else found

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
        _, own, _, convert = _BY_TYPE[type.id if pa.types.is_decimal(type) else type]
        if classes != {own}:
            if not (self._converts or type == _JSON):
                like = _NUMBERS if own in _NUMBERS else (str, *_SPELT_AS_TEXT) if own is str else ()
                _require(field, values, classes, like or (own,), type)
            convert = to_text if own is str and not self._converts else convert
            is_kept = own in (datetime, timedelta)  # a subclass, such as pendulum's
            values = [
                x if x is None or (is_kept and isinstance(x, own)) else convert(x) for x in values
            ]
        if type == _INSTANT:
            try:
                return _instants(values, has_nulls)
            except TypeError:
                fitters.require(self._converts)
                return _instants([x and convert(x) for x in values], has_nulls)
        if type == _LOCAL_TIME:
            fitters.require(not any(x and x.tzinfo for x in values))
        return pa.array(values, type)

    def _widened(
        self, field: str, values: list[Any], classes: set[type], type: pa.DataType, has_nulls: bool
    ) -> pa.Array:
        """For numbers that do not fit: use a type that holds them and all the earlier ones."""
        largest = self._widenable.get(field)
        if largest is not None and classes <= set(_NUMBERS):
            with suppress(*_ERRORS):
                if type == _INT and Decimal not in classes and largest < _EXACT_IN_A_FLOAT:
                    with suppress(*_ERRORS):
                        array = self._scalars(field, values, classes, _FLOAT, has_nulls)
                        fitters.require(float in classes)
                        del self._widenable[field]
                        return array
                numbers = (fitters.exact(value) for value in values if value is not None)
                scale = max(getattr(type, "scale", _SCALE), *map(_places, numbers))
                fitters.require(largest < 10.0 ** (MOST_DIGITS - scale))
                wider = pa.decimal128(MOST_DIGITS, scale)
                return self._scalars(field, values, classes, wider, has_nulls)
        for value in values if len(values) > 1 else ():
            self.array(field, [value], type)
        raise _misfit(field, values[0], type)


def _require(
    field: str, values: list[Any], classes: set[type], allowed: tuple[type, ...], type: pa.DataType
) -> None:
    for cls in classes:
        is_lookalike = cls not in allowed and issubclass(cls, bool | datetime) and date in allowed
        if is_lookalike or not issubclass(cls, allowed) or (cls is bool and bool not in allowed):
            raise _misfit(field, next(x for x in values if x.__class__ is cls), type)


def _misfit(field: str, value: Any, type: pa.DataType) -> Misfit:
    shown = to_text(value) if isinstance(value, date) else reprlib.repr(value)
    return Misfit(field, f"is {shown}, which its column of type {name_of(type)} cannot hold.")


def _places(number: Decimal) -> int:
    return len(f"{number:f}".partition(".")[2].rstrip("0"))


def _instants(values: list[Any], has_nulls: bool) -> pa.Array:
    """Subtracting takes a third of pyarrow's time, and raises TypeError for a time with no zone."""
    if has_nulls:
        return pa.array([x and x - _EPOCH for x in values], _DURATION).view(_INSTANT)
    return pa.array(list(map(sub, values, repeat(_EPOCH))), _DURATION).view(_INSTANT)
