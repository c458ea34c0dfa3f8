"""Reads Parquet, one row group at a time."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from flowkit_units.files.parquet.values import events_in
from flowkit_units.files.reading.blocks import Blocks
from flowkit_units.files.reading.inputs import InputFile, Rewritten
from flowkit_units.files.reading.reader import Reader, Receiver
from flowkit_units.files.reading.settings import ReadsFiles

_MOST_ROWS = 4096
_BATCH_BYTES = 4 * 1024 * 1024


class ParquetReader(Reader):
    """`line` is the number of the next row."""

    def __init__(self, ctx: Receiver, name: str, origin: InputFile, settings: ReadsFiles) -> None:
        super().__init__(ctx, name, Blocks(origin.read, 0), settings)
        self._origin = origin
        with _noticing_damage():
            self._file = pq.ParquetFile(
                origin.raw, page_checksum_verification=True, arrow_extensions_enabled=True
            )
        self._metadata = self._file.metadata
        origin.raw.seek(-self._metadata.serialized_size - 8, os.SEEK_END)
        self._footer = hashlib.sha256(origin.raw.read()).digest()
        """Has each row group's place and statistics, so it tells the file from any other."""
        origin.fingerprint = origin.whole()
        self._batches = self._unread()

    @property
    def finished(self) -> bool:
        return bool(self.line > self._metadata.num_rows)

    def advance(self) -> None:
        if self.finished:
            return
        if not self._origin.fits(self._origin.fingerprint):
            raise Rewritten
        with _noticing_damage():
            batch = next(self._batches, None)
        if batch is None:
            raise ValueError(f"it has fewer than the {self._metadata.num_rows:,} rows it claims.")
        self._emit_rows(batch)

    def _emit_rows(self, batch: pa.RecordBatch) -> None:
        """A row fails alone if it has a value that Python has not, such as the year 10000."""
        try:
            events = events_in(batch)
        except (ValueError, OverflowError, pa.ArrowException) as error:
            if len(batch) > 1:
                self._emit_rows(batch[: len(batch) // 2])
                self._emit_rows(batch[len(batch) // 2 :])
                return
            self.reject(
                self.line, batch.to_string(preview_cols=1000).split("----")[-1].encode(), error
            )
        else:
            self.emit(events)
        self.line += len(batch)

    def _unread(self) -> Iterator[pa.RecordBatch]:
        to_skip = self.line - 1
        for number in range(self._metadata.num_row_groups):
            group = self._metadata.row_group(number)
            if to_skip >= group.num_rows:
                to_skip -= group.num_rows
                continue
            fitting = _BATCH_BYTES * group.num_rows // max(1, group.total_byte_size)
            size = max(1, min(fitting, _MOST_ROWS))
            for batch in self._file.iter_batches(size, [number], use_threads=False):
                if to_skip < len(batch):
                    yield batch[to_skip:]
                to_skip = max(0, to_skip - len(batch))

    def position(self) -> dict[str, Any]:
        return super().position() | {"footer": self._footer}

    def restore(self, position: dict[str, Any]) -> None:
        if position.get("footer") != self._footer:
            raise Rewritten
        super().restore(position)


@contextmanager
def _noticing_damage() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, OSError) and type(error) is not OSError:
            raise
        detail = str(error).strip().splitlines()[0]
        raise ValueError(f"it is cut short, damaged or not Parquet ({detail})") from None
