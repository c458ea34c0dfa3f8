"""Turns Arrow arrays into the values that events hold.

Times, dates and decimals go by way of text, which is several times as quick as `to_pylist`.
"""

from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from itertools import accumulate, pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from flowkit import Event, events_of, from_json, to_text, zone
from flowkit_units.files.tables.layout import unique_names


def events_in(batch: pa.RecordBatch) -> list[Event]:
    return _objects(batch.schema.names, batch.columns, len(batch))


def _objects(names: list[str], arrays: list[pa.Array], count: int) -> list[Event]:
    if not names:
        return [{} for _ in range(count)]
    names = unique_names(names) if len(set(names)) < len(names) else names
    return events_of(names, zip(*map(_values, arrays), strict=True))


def _values(array: pa.Array) -> list[Any]:
    type, types = array.type, pa.types
    if types.is_dictionary(type):
        return _values(array.dictionary_decode())
    if isinstance(type, pa.JsonType):
        return _each(from_json, array.storage)
    if isinstance(type, pa.UuidType):
        return _each(to_text, array)
    if isinstance(type, pa.BaseExtensionType):
        return _values(array.storage)
    if types.is_timestamp(type):
        return _times(array)
    if types.is_date(type):
        return _each(date.fromisoformat, array.cast(pa.date32()).cast(pa.string()))
    if types.is_decimal(type):
        return _each(Decimal, array.cast(pa.string()))
    if types.is_time(type):  # state cannot hold a time of day
        return _each(_without_zero_fraction, array.cast(pa.string()))
    if types.is_duration(type):
        array = array.cast(pa.duration("us"))
    return _nested(array) if types.is_nested(type) else list(array.to_pylist())


def _each(convert: Callable[[Any], Any], array: pa.Array) -> list[Any]:
    if array.null_count:
        return [None if value is None else convert(value) for value in array.to_pylist()]
    return list(map(convert, array.to_pylist()))


def _times(array: pa.Array) -> list[Any]:
    """A time with nanoseconds becomes text, since a datetime would lose them."""
    unit, zone_name = array.type.unit, array.type.tz
    texts = array.view(pa.timestamp(unit)).cast(pa.string())
    if zone_name:
        texts = pc.binary_join_element_wise(texts, "Z", "")
    times = _each(_time_or_text if unit == "ns" else datetime.fromisoformat, texts)
    if zone_name in (None, "UTC", "+00:00"):
        return times
    is_offset = zone_name[0] in "+-"
    own = datetime.strptime(zone_name, "%z").tzinfo if is_offset else zone(zone_name)
    return [time.astimezone(own) if isinstance(time, datetime) else time for time in times]


def _time_or_text(text: str) -> datetime | str:
    is_exact = text.removesuffix("Z").endswith("000")
    return datetime.fromisoformat(text) if is_exact else text.replace(" ", "T")


def _without_zero_fraction(text: str) -> str:
    whole, _, fraction = text.partition(".")
    return text if fraction.strip("0") else whole


def _nested(array: pa.Array) -> list[Any]:
    type = array.type
    values: list[Any]
    if pa.types.is_struct(type):
        values = _objects(type.names, array.flatten(), len(array))
    elif pa.types.is_map(type):
        pairs = array.cast(pa.list_(pa.struct([type.key_field, type.item_field])))
        values = [{to_text(k): v for k, v in map(dict.values, x or ())} for x in _nested(pairs)]
    else:
        items, lengths = _values(array.flatten()), pc.list_value_length(array).fill_null(0)
        ends = pairwise(accumulate(lengths.to_pylist(), initial=0))
        values = [items[start:end] for start, end in ends]
    if array.null_count:
        return [
            x if ok else None for x, ok in zip(values, array.is_valid().to_pylist(), strict=True)
        ]
    return values
