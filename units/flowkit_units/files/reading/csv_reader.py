"""Reads CSV, whose records may span lines and so blocks."""

import codecs
import csv
from contextlib import suppress
from functools import cached_property
from itertools import compress
from operator import methodcaller
from typing import Any

from flowkit import Event
from flowkit_units.files.formats import extension
from flowkit_units.files.reading.csv_table import CsvTable, find_undecoded
from flowkit_units.files.reading.inputs import BLOCK
from flowkit_units.files.reading.reader import NOT_TEXT, Reader
from flowkit_units.files.tables.layout import Layout, Sniffer
from flowkit_units.files.tables.rows import extent, is_value, split_lines

_NO_QUOTING = 'If quotes are ordinary characters in this file, set "quote" to null.'
_STRAY_QUOTES = (
    "a quote here is closed on a later line, though each of the lines looks like a whole row. "
    f'{_NO_QUOTING} If they are one row, set it to "\\"".'
)


class CsvReader(Reader):
    ends_at_returns = True
    drops_marks = False  # `_read_rows` does, as the position depends on the length of `_held`
    _table: CsvTable | None = None
    _former: Layout | None = None
    """The layout of the file before a rotation, after which a writer may not repeat its header."""

    @cached_property
    def _held(self) -> bytearray:
        """Lines that were taken, but make no whole record yet."""
        return bytearray()

    def decode(self, block: bytes) -> None:
        quote = (self.settings.quote or "").encode()
        in_quotes = bool(self._table and self._held) and quote not in block.replace(2 * quote, b"")
        self._held.extend(block)
        if self._must_end or not in_quotes:
            self._read_held(final=self.finished)

    def skip_long_line(self) -> None:
        self._read_held(final=True)
        if self._table is None:
            raise ValueError(f"line {self.line}: the header is {self.too_long}")
        super().skip_long_line()

    @property
    def _must_end(self) -> bool:
        return self.finished or len(self._held) > self.ctx.limits.line_bytes + 2 * BLOCK

    def _read_held(self, *, final: bool) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), self.ctx.limits.line_bytes))
        try:
            text, damaged = self._held.decode(), False
        except UnicodeDecodeError:
            text, damaged = self._held.decode(errors="surrogateescape"), True
        lines = split_lines(text)
        done = 0 if self._table else self._read_header(lines, final=final)
        while self._table and done < len(lines):
            done, error = self._read_rows(self._table, lines, done, damaged=damaged)
            if error is None:
                continue
            if error == _STRAY_QUOTES:
                why = error
            elif "end of data" not in error and "field limit" not in error:
                why = f"not valid CSV: {error}. Inside quotes, a quote is written twice. "
                why += _NO_QUOTING
            elif sum(map(len, lines[done:])) > self.ctx.limits.line_bytes:
                why = f"a quote is opened and never closed, or the record is {self.too_long}"
            elif final:
                why = f"a quote is opened and never closed. {_NO_QUOTING}"
            else:
                break
            self.reject(self.line + done, _bytes(lines[done : done + 1]), why)
            done += 1
            if len(self._held) > 4 * BLOCK and not self.blocks.skipping:  # too much for one batch
                self.blocks.give_back(_bytes(lines[done:]))
                del lines[done:]
        self.line += done
        self._held[:] = _bytes(lines[done:])

    def _read_header(self, lines: list[str], *, final: bool) -> int:
        sampled = final or len(self._held) >= BLOCK // 2
        if not (sampled or self.blocks.waiting):
            return 0
        if lines and "\0" in lines[0]:
            raise ValueError(NOT_TEXT)
        settings = self.settings
        delimiter = settings.delimiter or ("\t" if extension(self.name) == ".tsv" else None)
        typed = frozenset(map(str.casefold, settings.types))
        sniffer = Sniffer(delimiter, settings.quote, settings.header_line, settings.columns, typed)
        layout = self._continued(lines) or sniffer.layout(lines, growing=not sampled)
        if layout is None:
            if not "".join(lines).strip(',;\t|" \r\n'):
                return len(lines) if sampled and not settings.header_line else 0
            if self._must_end and not settings.columns:
                raise ValueError('there is no header. Check "header_line".')
            return 0
        if find_undecoded("".join(layout.names)):
            raise ValueError(NOT_TEXT)
        self._table = CsvTable(layout, settings)
        return layout.lines

    def _continued(self, lines: list[str]) -> Layout | None:
        """The former layout, if the first line is a row of that table and no header."""
        if not (former := self._former) or not lines or lines[0].startswith("#"):
            return None
        with suppress(csv.Error):
            row = next(CsvTable(former, self.settings).records(lines))
            follows_hole = self.blocks.offset - len(self._held) > len(codecs.BOM_UTF8)
            is_data = follows_hole or any(map(is_value, row))
            is_new = {cell.strip() for cell in row}.isdisjoint(filter(None, former.names))
            if len(row) == len(former.names) and is_data and is_new and extent(row) > len(row) // 2:
                return former._replace(lines=0)
        return None

    def _read_rows(
        self, table: CsvTable, lines: list[str], start: int, *, damaged: bool
    ) -> tuple[int, str | None]:
        """Emit rows until the syntax fails or a header comes.

        Return how many of the lines are dealt with, and the syntax error that the next one has.
        """
        rest = map(lines.__getitem__, range(start, len(lines)))
        has_marks = b"\xef" in self._held and codecs.BOM_UTF8 in self._held
        if has_marks:  # each of several joined exports may start with a byte-order mark
            rest = map(methodcaller("removeprefix", "\ufeff"), rest)
        rows = table.records(rest)
        names, suspects, width = table.names, table.suspects, len(table.names)
        careful = damaged or has_marks or table.layout.commented
        events: list[Event] = []
        starts: list[int] = []  # the first line of each event
        ends: dict[int, int] = {}  # by first line, for the records that may have several
        faults: dict[int, str] = {}
        done, syntax_error, next_header = start, None, None
        try:
            for row in rows:
                first, done = done, start + rows.line_num
                if careful or len(row) != width or row[0].strip() in suspects or done - first > 1:
                    ends[first] = done
                    record = "".join(lines[first:done]).removeprefix("\ufeff")
                    if table.has_stray_quotes(row, record):
                        done, syntax_error = first, _STRAY_QUOTES
                        break
                    if table.is_header(row, record, starts_file=lines[first][:1] == "\ufeff"):
                        next_header = row
                        break
                    if table.is_filler(row, record):
                        continue
                    if fault := table.fault_in(row, record):
                        faults[first] = fault
                        continue
                events.append(dict(zip(names, row)))  # noqa: B905 - quicker
                starts.append(first)
        except csv.Error as error:
            syntax_error = str(error)
        faults |= table.convert(events, starts)
        for first, fault in sorted(faults.items()):
            self.reject(self.line + first, _bytes(lines[first : ends.get(first, first + 1)]), fault)
        self.emit(list(compress(events, (s not in faults for s in starts))) if faults else events)
        if next_header:
            self._table = table.continued_by(next_header)
        return done, syntax_error

    def position(self) -> dict[str, Any]:
        position = super().position() | {"offset": self.blocks.offset - len(self._held)}
        if self._table is None:
            return position | {"layout": None, "former": self._former}
        return position | {"layout": self._table.layout, "point": self._table.cells.trusts_point}

    def restore(self, position: dict[str, Any]) -> None:
        super().restore(position)
        if position.get("former"):
            self._former = Layout(*position["former"])
        if position["layout"]:
            self._table = CsvTable(Layout(*position["layout"]), self.settings)
            if not (position.get("point", True) or self.settings.decimal_mark):
                self._table.cells.trusts_point = False

    def succeed(self, position: dict[str, Any]) -> None:
        if layout := position.get("layout") or position.get("former"):
            self._former = Layout(*layout)


def _bytes(lines: list[str]) -> bytes:
    return "".join(lines).encode(errors="surrogateescape")
