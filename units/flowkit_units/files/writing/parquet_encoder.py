"""Parquet, which is staged as Arrow batches and written whole, since its index comes last.

Each batch is framed with its own schema. The schema of a file may still change while it is staged,
as when a column that was all null gets a value, and earlier batches are cast to it at the end.
"""

import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, groupby
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from flowkit import Event, Values, columns_of
from flowkit_units.files.parquet.arrays import ArrayMaker, Misfit
from flowkit_units.files.parquet.arrow_types import leaf_types, type_named, widened
from flowkit_units.files.parquet.marks import MARK
from flowkit_units.files.writing.encoders import Encoder, LeaveOut
from flowkit_units.files.writing.recovery import Bytes

_FRAME = struct.Struct("<QQ")
"""The sizes of the schema and of the batch that follow."""
_ROW_GROUP_BYTES = 16 * 1024 * 1024
_SMALL_BATCH_ROWS = 256
_OPTIONS = {"compression": "zstd", "write_page_checksum": True, "dictionary_pagesize_limit": 2**17}
"""Giving up early on a dictionary of values that never repeat halves the time to write."""


class ParquetEncoder(Encoder):
    format = "parquet"

    def __init__(
        self, leave_out: LeaveOut, chosen: list[str] | None, types: Mapping[str, str]
    ) -> None:
        self._leave_out, self._chosen = leave_out, chosen
        self._declared = {name: type_named(type) for name, type in types.items()}
        self._types: dict[str, pa.DataType] = {}
        """Empty until the first event, or an existing file, gives the columns."""
        self._widenable: dict[str, float] = {}

    def _columns(self, found: Iterable[str]) -> dict[str, pa.DataType]:
        names = self._chosen or dict.fromkeys(chain(found, self._declared))
        return {name: self._declared.get(name, pa.null()) for name in names}

    def encode(self, events: list[Event]) -> bytes:
        types = self._types or self._columns(events[0])
        if not types:
            raise ValueError('the event has no fields to make columns of. Set "columns".')
        columns, extra = _columns_of(events, list(types))
        if extra and not self._chosen:
            raise ValueError(
                f'the file has no column for "{min(extra)}". It has: {", ".join(types)}. '
                'Add it to "types", list the fields to write in "columns", or remove it with a Map.'
            )
        widenable, arrays = dict(self._widenable), []
        for (name, type), values in zip(types.items(), columns, strict=True):
            maker = ArrayMaker(widenable, converts=self._declared.get(name) == type)
            try:
                arrays.append(maker.array(name, values, type))
            except Misfit as misfit:
                way_out = f'Convert it with a Map, or give "{name}" a type in "types" that holds it'
                raise ValueError(f'{misfit} {way_out}, such as "str" or "json".') from None
        batch = pa.RecordBatch.from_arrays(arrays, list(types))
        self._types = {name: array.type for name, array in zip(types, arrays, strict=True)}
        self._widenable = widenable
        self._leave_out(extra)
        return _framed(batch)

    # The schema

    def layout(self) -> dict[str, Any]:
        schema = pa.schema(self._types or self._columns(()))
        return {"schema": schema.serialize().to_pybytes(), "widenable": self._widenable}

    def restore(self, layout: dict[str, Any]) -> None:
        self._take_on(pa.ipc.read_schema(pa.py_buffer(layout["schema"])))
        self._widenable = dict(layout["widenable"])

    def continue_from(self, file: BinaryIO, *, compressed: bool) -> None:
        with _as_value_errors():
            self._take_on(pq.read_schema(file))

    def _take_on(self, schema: pa.Schema) -> None:
        """The types that a file's rows have stay as they are, whatever `types` now says."""
        found = {field.name: field.type for field in schema}
        typed = {name: type for name, type in found.items() if not pa.types.is_null(type)}
        self._types = found and dict.fromkeys(found, pa.null()) | self._columns(found) | typed

    def begin_part(self) -> None:
        known = self._types
        self._types = known and {
            name: self._declared.get(name) or known.get(name, type)
            for name, type in self._columns(known).items()
        }
        self._widenable = {}

    def adopt(self, rows: bytes) -> bytes:
        own = [pa.schema(self._types)]
        with _as_value_errors():
            schemas = own + [batch.schema for batch in _batches([rows])]
            self._take_on(pa.unify_schemas(schemas, promote_options="permissive"))
        self._widenable = {}
        return rows

    def column_types(self) -> dict[str, str]:
        return dict(leaf_types(self._types))

    # Whole files

    def compacted(self, rows: Bytes) -> Bytes:
        batches = list(_batches([rows]))
        if sum(map(len, batches)) >= _SMALL_BATCH_ROWS * len(batches):
            return rows
        runs = groupby(batches, key=lambda batch: batch.schema)
        return b"".join(_framed(pa.concat_batches(list(run))) for _, run in runs)

    def rows_of(self, file: BinaryIO) -> Iterator[bytes]:
        with _as_value_errors():
            yield from map(_framed, pq.ParquetFile(file).iter_batches())

    def write_file(self, file: BinaryIO, rows: Iterable[bytes], mark: str) -> None:
        schema = pa.schema(self._types)
        with _as_value_errors(), pq.ParquetWriter(file, schema, **_OPTIONS) as writer:
            group, size = [], 0
            for batch in _batches(rows):
                group.append(_conformed(batch, schema))
                if (size := size + batch.get_total_buffer_size()) >= _ROW_GROUP_BYTES:
                    writer.write_table(pa.Table.from_batches(group))
                    group, size = [], 0
            if group:
                writer.write_table(pa.Table.from_batches(group))
            writer.add_key_value_metadata({MARK: mark})


def _columns_of(events: list[Event], names: list[str]) -> tuple[list[Values], set[str]]:
    """The values for each name, and the other fields that the events have."""
    if (found := columns_of(events)) and found.keys() >= set(names):
        return [found[name] for name in names], found.keys() - names
    columns = [Values([event.get(name) for event in events]) for name in names]
    return columns, set().union(*events).difference(names)


def _framed(batch: pa.RecordBatch) -> bytes:
    schema, data = batch.schema.serialize(), batch.serialize()
    return b"".join([_FRAME.pack(len(schema), len(data)), schema, data])


def _batches(chunks: Iterable[Bytes]) -> Iterator[pa.RecordBatch]:
    spelling, schema = b"", None
    for chunk in map(pa.py_buffer, chunks):
        start = 0
        while start < len(chunk):
            schema_size, size = _FRAME.unpack_from(chunk, start)
            middle = start + _FRAME.size + schema_size
            if (own := chunk[start + _FRAME.size : middle]) != spelling:
                spelling, schema = own, pa.ipc.read_schema(own)
            yield pa.ipc.read_record_batch(chunk[middle : (start := middle + size)], schema)


def _conformed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    if batch.schema == schema:
        return batch
    return pa.RecordBatch.from_struct_array(widened(batch.to_struct_array(), pa.struct(schema)))


@contextmanager
def _as_value_errors() -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        raise ValueError(f"it is not Parquet that these rows fit: {error}") from None
