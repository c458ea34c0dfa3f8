"""The Arrow types that a Sink writes, their names, and how one becomes another."""

from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from types import NoneType
from typing import Any

import pyarrow as pa

from flowkit import duration
from flowkit_units.files.parquet.type_names import DECIMAL, LIST, MOST_DIGITS
from flowkit_units.sql import fitters

SCALE = 9
"""The same for all files, unless a value needs more. Readers round to the first file's scale."""
INT, FLOAT, TEXT, JSON = pa.int64(), pa.float64(), pa.string(), pa.json_()
DEFAULT_DECIMAL = pa.decimal128(MOST_DIGITS, SCALE)
INSTANT, LOCAL_TIME, DURATION = pa.timestamp("us", "UTC"), pa.timestamp("us"), pa.duration("us")

Kind = tuple[str, type, pa.DataType, Callable[[Any], Any]]
"""A type's name, the class of its values, its Arrow type, and what converts other values to it."""
KINDS: list[Kind] = [
    ("str", str, TEXT, fitters.text),
    ("bool", bool, pa.bool_(), fitters.boolean),
    ("int", int, INT, fitters.integer),
    ("float", float, FLOAT, fitters.double),
    ("decimal", Decimal, DEFAULT_DECIMAL, fitters.exact),
    ("datetime", datetime, INSTANT, lambda value: fitters.timestamp(value, 6, zoned=True)),
    ("datetime without a zone", datetime, LOCAL_TIME, fitters.refuse),
    ("date", date, pa.date32(), fitters.day),
    ("duration", timedelta, DURATION, duration),
    ("bytes", bytes, pa.binary(), fitters.binary),
    ("json", NoneType, JSON, fitters.json),
]
_BY_TYPE = {kind[2]: kind for kind in KINDS}


def kind_of(type: pa.DataType) -> Kind:
    """Raises KeyError for a type that only other programs write."""
    return _BY_TYPE[DEFAULT_DECIMAL if pa.types.is_decimal(type) else type]


def type_named(name: str) -> pa.DataType:
    if items := LIST.fullmatch(name):
        return pa.list_(type_named(items[1]))
    if digits := DECIMAL.fullmatch(name):
        return pa.decimal128(int(digits[1]), int(digits[2]))
    return next(type for own, _, type, _ in KINDS if own == name)


def name_of(type: pa.DataType) -> str:
    if pa.types.is_list(type):
        return f"list[{name_of(type.value_type)}]"
    if pa.types.is_decimal(type):
        return f"decimal({type.precision},{type.scale})"
    return _BY_TYPE[type][0] if type in _BY_TYPE else "object" if type.num_fields else str(type)


def widened(array: pa.Array, type: pa.DataType) -> pa.Array:
    """The array, which is no slice, in a type that its own has since been settled or widened to.

    Arrow's `cast` damages nested nulls, and refuses to give any integer more than 19 places.
    """
    if array.type == type:
        return array
    if pa.types.is_null(array.type):
        return pa.nulls(len(array), type)
    if pa.types.is_list(array.type) and pa.types.is_list(type):
        items = widened(array.values, type.value_type)
        return pa.ListArray.from_arrays(array.offsets, items, type, mask=array.is_null())
    if pa.types.is_struct(array.type) and pa.types.is_struct(type):
        own = {name: array.field(name) for name in array.type.names}
        if extra := own.keys() - type.names:
            raise ValueError(f'the column "{min(extra)}" would be lost.')
        arrays = [widened(own.get(x.name, pa.nulls(len(array))), x.type) for x in type]
        return pa.StructArray.from_arrays(arrays, fields=list(type), mask=array.is_null())
    if array.type == INT and pa.types.is_decimal(type):
        array = array.cast(pa.decimal128(MOST_DIGITS, 0))
    return array.cast(type)


def leaf_types(types: Mapping[str, pa.DataType]) -> Iterator[tuple[str, str]]:
    """The name of the type of each field that holds no others, at any depth."""
    for field, type in types.items():
        if pa.types.is_list(type):
            yield from leaf_types({f"{field}[]": type.value_type})
        elif pa.types.is_struct(type):
            yield from leaf_types({f"{field}.{each.name}": each.type for each in type})
        else:
            yield field, name_of(type)
