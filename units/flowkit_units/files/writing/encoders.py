"""Turns events into the bytes of each format."""

import codecs
import gzip
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from itertools import repeat
from typing import Any, BinaryIO, ClassVar

from flowkit import Event, to_json, to_json_lines, to_text
from flowkit_units.files.formats import Format
from flowkit_units.files.tables.header import DoubtfulHeader
from flowkit_units.files.tables.layout import DELIMITERS, NoHeader, Sniffer, unique_names
from flowkit_units.files.tables.rows import (
    is_header_again,
    is_totals,
    is_value,
    may_be_merged,
    split_lines,
    suspect_starts,
)
from flowkit_units.files.writing.recovery import Bytes

ARRAY_END = b"\n]\n"

_SAMPLE_BYTES = 256 * 1024
_SPELT_AS_IN_JSON = frozenset({int, float, bool, datetime, date, type(None)})
_FORMULA_STARTS = frozenset("=+-@\t\r")
_find_odd_start = re.compile(r"\0[-=+@\s]").search
_MISLEADING_NAME = re.compile(rf'[{DELIMITERS}"\r\n]|\A(#|//|\s)|:\Z|\A\Z', re.IGNORECASE)
"""Quotes around all names keep a reader from taking such a header for something else."""
_is_number = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?").fullmatch

LeaveOut = Callable[[Iterable[str]], None]
"""Called with the fields that the settings leave out of the file, so that it can warn of them."""


class Encoder:
    """JSON Lines. In every format, `encode` raises if any one of the events cannot be written."""

    format: ClassVar[Format] = "jsonl"

    def encode(self, events: list[Event]) -> bytes:
        return to_json_lines(events)

    def header(self) -> bytes:
        """What an empty file starts with."""
        return b""

    def rows_in(self, content: bytes) -> bytes:
        """What `encode` gave for a file that has this content."""
        return content.removeprefix(self.header())

    def continue_from(self, file: BinaryIO, *, compressed: bool) -> None:
        """Take on the columns of an existing file."""

    def adopt(self, rows: bytes) -> bytes:
        """Have rows that another encoder made for the same path count as this one's."""
        return rows

    # For files that are written whole

    def layout(self) -> dict[str, Any]:
        """What `restore` needs to go on with the same file, in any process."""
        return {}

    def restore(self, layout: dict[str, Any]) -> None: ...

    def begin_part(self) -> None:
        """Learn that the rows to come are for a new part, which must agree with the last."""

    def column_types(self) -> dict[str, str]:
        """In a format that has types. That of a column which has had only nulls is "null"."""
        return {}

    def compacted(self, rows: Bytes) -> Bytes:
        """The same rows, in less room if `encode` was given only a few at a time."""
        return rows

    def rows_of(self, file: BinaryIO) -> Iterator[bytes]:
        yield self.rows_in(file.read())

    def write_file(self, file: BinaryIO, rows: Iterable[bytes], mark: str) -> None:
        """`mark` identifies the file, for a format that has a place to keep that."""
        file.write(self.header())
        file.writelines(rows)


class ArrayEncoder(Encoder):
    """Items of a JSON array, each after a comma. The destination adds the brackets."""

    format = "json"

    def encode(self, events: list[Event]) -> bytes:
        return (b"\n" + to_json_lines(events))[:-1].replace(b"\n", b",\n")

    def rows_in(self, content: bytes) -> bytes:
        items = content.strip()[1:-1].rstrip()
        return items and b"," + items

    def write_file(self, file: BinaryIO, rows: Iterable[bytes], mark: str) -> None:
        items = filter(None, rows)
        file.write(b"[" + next(items, b"")[1:])
        file.writelines(items)
        file.write(ARRAY_END)


@dataclass
class LinesEncoder(Encoder):
    format = "lines"

    leave_out: LeaveOut

    def encode(self, events: list[Event]) -> bytes:
        text = "".join([to_text(event["line"]) + "\n" for event in events])
        if text.count("\n") > len(events) or "\r" in text:
            raise ValueError('the field "line" holds a line break, so it would not be one line.')
        self.leave_out(set().union(*events) - {"line"})
        return text.encode()


@dataclass
class CsvEncoder(Encoder):
    format = "csv"

    leave_out: LeaveOut
    chosen: list[str] | None
    """The only fields to write."""
    columns: list[str] | None
    """Unless they are chosen or the file has them, the fields of the first event."""
    delimiter: str
    escape_formulas: bool
    line_end: str = "\r\n"

    def encode(self, events: list[Event]) -> bytes:
        columns = self.columns or list(events[0])
        extra = set().union(*events).difference(self.chosen or columns)
        if not columns:
            raise ValueError('the event has no fields to make columns of. Set "columns".')
        if extra and not self.chosen:
            raise ValueError(
                f'the file has no column for "{min(extra)}". It has: {", ".join(columns)}. '
                'List the fields to write in "columns", or remove this one with a Map.'
            )
        fields = [name if name not in extra else "" for name in columns]
        values = [list(map(dict.get, events, repeat(field))) for field in fields]
        data = self._rows(list(map(self._cells, values)), self._cells(columns))
        self.columns = columns
        self.leave_out(extra)
        return data

    def header(self) -> bytes:
        if not self.columns:
            return b""
        names = self._cells(self.columns)
        if any(_MISLEADING_NAME.search(name) or is_value(name) for name in names):
            names = list(map(_in_quotes, names))
        return (self.delimiter.join(names) + self.line_end).encode()

    def layout(self) -> dict[str, Any]:
        names = "columns", "delimiter", "escape_formulas", "line_end"
        return {name: getattr(self, name) for name in names}

    def restore(self, layout: dict[str, Any]) -> None:
        vars(self).update(layout)

    def continue_from(self, file: BinaryIO, *, compressed: bool) -> None:
        """Take on the columns and the punctuation of a file that has a header."""
        try:
            start = (gzip.GzipFile(fileobj=file, mode="rb") if compressed else file).read(
                _SAMPLE_BYTES
            )
            sample = codecs.getincrementaldecoder("utf-8-sig")().decode(start)
        except UnicodeDecodeError:
            raise ValueError("it is not UTF-8, and new rows would be.") from None
        except (EOFError, zlib.error) as error:
            raise ValueError(f"its gzip data is damaged: {error}") from None
        lines = split_lines(sample)
        delimiter = "\t" if self.delimiter == "\t" else None
        try:
            layout = Sniffer(delimiter).layout(lines)
        except (NoHeader, DoubtfulHeader) as doubt:  # a row is added only if it has these names
            layout = Sniffer(delimiter, header_line=doubt.first_line).layout(lines)
        if layout is None:
            if sample:
                raise ValueError("it is not empty, but has no header.")
            return
        spelt = {name.strip(): name for name in self.chosen or ()}
        names = unique_names([_unescaped(name) for name in layout.names])
        columns = [spelt.get(name, name) for name in names]
        if missing := [name for name in self.chosen or () if name not in columns]:
            raise ValueError(f'its header has no column "{missing[0]}", which "columns" lists.')
        self.columns, self.delimiter = columns, layout.delimiter
        self.line_end = "\r\n" if lines[0].endswith("\r\n") else "\n"

    def _rows(self, columns: list[list[str]], names: list[str]) -> bytes:
        """Quoting a column at a time leaves most cells alone. `csv.writer` takes twice as long."""
        quoted, spans_lines = [], False
        # With one column, no separator in the header shows which one the file uses.
        specials = f'{self.delimiter if len(columns) > 1 else DELIMITERS}"\r\n'
        for cells in columns:
            together = "".join(cells)
            if present := "".join([each for each in specials if each in together]):
                needs_quotes = re.compile(f"[{re.escape(present)}]").search
                quoted.append([_in_quotes(each) if needs_quotes(each) else each for each in cells])
                spans_lines |= self.delimiter in present and present[-1] in "\r\n"
            else:
                quoted.append(cells)
        rows = list(map(self.delimiter.join, zip(*quoted, strict=True)))
        suspects = suspect_starts(tuple(names))
        if spans_lines or not suspects.isdisjoint(map(str.strip, columns[0])):
            for number, first in enumerate(columns[0]):
                if spans_lines or first.strip() in suspects:
                    rows[number] = self._marked([c[number] for c in columns], rows[number], names)
        return (self.line_end.join(rows) + self.line_end).encode()

    def _marked(self, cells: list[str], row: str, names: list[str]) -> str:
        """Add quotes to a row that a reader would take for something else than one row of data."""
        if row.count('"') == 2 and may_be_merged(cells, self.delimiter, len(cells)):
            return self.delimiter.join(map(_in_quotes, cells))
        is_blank = not "".join(cells).strip()
        if not row.startswith('"') and (
            is_blank or is_totals(cells) or is_header_again(cells, names)
        ):
            return _in_quotes(cells[0]) + row[len(cells[0]) :]
        return row

    def _cells(self, values: list[Any]) -> list[str]:
        kinds = set(map(type, values))
        if kinds <= _SPELT_AS_IN_JSON:
            return to_json(values)[1:-1].decode().replace('"', "").replace("null", "").split(",")
        if not self.escape_formulas:
            return values if kinds == {str} else list(map(_as_text, values))
        if kinds == {str} and not _find_odd_start("\0" + "\0".join(values)):
            return values
        return list(map(_cell, values))


def _in_quotes(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'


def _as_text(value: Any) -> str:
    return "" if value is None else to_text(value)


def _cell(value: Any) -> str:
    """A value as text that no spreadsheet takes for a formula."""
    if not isinstance(value, str):
        return _as_text(value)
    is_formula = value[:1] in _FORMULA_STARTS or value.lstrip()[:1] == "="
    return f"'{value}" if is_formula and not _is_number(value) else value


def _unescaped(name: str) -> str:
    return name[1:] if _cell(name[1:]) == name else name
