"""Finds the separator and the header of CSV as people and spreadsheets save it."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count, takewhile
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from flowkit_units.files.tables.header import (
    DoubtfulHeader,
    Row,
    find_header,
    is_label,
    looks_like_data,
    names_values,
    refuse_second_header,
    usual_width,
)
from flowkit_units.files.tables.rows import is_value

if TYPE_CHECKING:
    from _csv import Reader

DELIMITERS = "\t;|,"  # the comma loses a tie, being the likeliest inside a value

_SAMPLE_ROWS = 100
_MOST_TITLES = 4
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_COMMENT_OR_BLANK = re.compile(rf"#(?![{DELIMITERS}])|// |\s*\Z")
"""A lone `#` before a separator is no comment, but the name of a column of row numbers."""
_FIELD_NAME = re.compile(r"[a-z_]+\r?\n")
"""Above `a|b`, this is as likely to name the only column, which holds lists, as to be a title."""
_TAG = re.compile(rf"#\w+[{DELIMITERS}\r\n]")


class Layout(NamedTuple):
    """A reader's stored position holds this as a list, so new fields go last, with defaults."""

    delimiter: str
    padded: bool
    """Whether a space follows each delimiter."""
    names: list[str]
    """As the header has them, up to the last column that has a name."""
    lines: int
    """How many lines precede the data."""
    quoting: str = ""
    """The `quoting_of` the header."""
    titles: dict[str, int] = {}
    """The first cell and the extent of each row above the header."""
    commented: bool = False
    """Whether comments precede the header."""


class NoHeader(ValueError):
    def __init__(self, line: int) -> None:
        super().__init__(
            f'line {line} looks like data, not like a header. Name the columns in "columns", or '
            f'set "header_line" to {line} if it is the header.'
        )
        self.first_line = line


def read_records(
    lines: Iterable[str], delimiter: str, quote: str | None, *, padded: bool, strict: bool
) -> "Reader":
    return csv.reader(
        lines,
        delimiter=delimiter,
        quotechar=quote,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        skipinitialspace=padded,
        strict=strict,
    )


def quoting_of(record: str, quote: str | None) -> str:
    """Which ends of a record's text are quoted: "", "start", "end" or "start end"."""
    ends = {"start": record[:1], "end": record.rstrip("\r\n")[-1:]}
    return " ".join(end for end, character in ends.items() if character == quote)


def unique_names(names: list[str]) -> list[str]:
    """Call a nameless column `column_N`, and repeats of a name `name_2`, `name_3` and so on."""
    taken, unique = set(names), dict[str, None]()
    numbered: dict[str, Iterator[str]] = {}
    for number, written in enumerate(names, 1):
        name = written or f"column_{number}"
        if name in unique or (not written and name in taken):
            spellings = numbered.setdefault(name, map(f"{name}_".__add__, map(str, count(2))))
            name = next(each for each in spellings if each not in taken and each not in unique)
        unique[name] = None
    return list(unique)


class Sniffer(Struct):
    """Works out what the settings leave open, from a file's first lines."""

    delimiter: str | None = None
    quote: str | None = '"'
    header_line: int | None = None
    columns: list[str] | None = None
    """Given for a file that has no header, unless `header_line` is too."""
    expected: frozenset[str] = frozenset()
    """Names, in lower case, that other settings say the header has."""

    def layout(self, lines: list[str], *, growing: bool = False) -> Layout | None:
        """None if the lines hold no header or, while the file is `growing`, too little to tell."""
        top = (self.header_line or 1) - 1
        if hint := _EXCEL_HINT.fullmatch("".join(lines[:1])):
            if not self.delimiter:
                return replace(self, delimiter=hint[1]).layout(lines, growing=growing)
            top = max(top, 1)
        index = 0
        try:
            start = top if self.header_line else self._past_comments(lines, top, growing=growing)
            delimiter, rows = self._table(lines, start)
            if rows and not (self.header_line or self.columns):
                index = find_header(rows)
                if (
                    index == 1
                    and delimiter in ";|"
                    and _FIELD_NAME.fullmatch("".join(lines[start : rows[1].first_line - 1]))
                ):
                    raise DoubtfulHeader(rows[0].first_line, rows[1].first_line)
                if growing and _may_be_titles(rows, index):
                    return None
                _refuse_data(rows[index], rows[index + 1 :])
                if not self.expected.intersection(map(str.casefold, rows[index].cells)):
                    refuse_second_header(rows[index:])
        except DoubtfulHeader as doubt:
            if (
                growing and not "".join(lines[doubt.second_line :]).strip()
            ):  # the next row may settle it
                return None
            raise
        if not rows:
            return None
        if len(rows[index].cells) == 1 and not (self.delimiter or self.columns):
            delimiter = ","  # one column, some of whose values hold another separator
        titles = {row.cells[0].strip(): row.extent for row in rows[:index] if row.cells[0].strip()}
        if hint:
            titles["sep="] = 1
        layout = self._layout(lines, delimiter, rows[index])
        return layout._replace(titles=titles, commented=start > top)

    def _layout(self, lines: list[str], delimiter: str, first: Row) -> Layout:
        text = "".join(lines[first.first_line - 1 : first.last_line])
        spaced = [cell.startswith(" ") for cell in first.cells[1:]]
        padded = bool(spaced) and all(spaced) and f"{delimiter} " in text
        if self.columns and not self.header_line:
            return Layout(delimiter, padded, self.columns, first.first_line - 1)
        cells = next(read_records([text], delimiter, self.quote, padded=padded, strict=False))
        names = [cell.strip() for cell in cells[: first.extent]]
        return Layout(delimiter, padded, names, first.last_line, quoting_of(text, self.quote))

    def _past_comments(self, lines: list[str], top: int, *, growing: bool) -> int:
        """Where the table starts. A header may start with `#` too, as `#id` and NumPy's do."""
        leading = takewhile(_COMMENT_OR_BLANK.match, lines[top:])
        comments = [number for number, line in enumerate(leading, top) if line.strip()]
        if not comments:
            return top
        last, is_one_word = comments[-1], _TAG.match(lines[comments[0]])
        delimiter, rows = self._table(lines, last + 1)
        if not rows or self.columns:
            return top if is_one_word else last + 1
        [comment] = self._rows(lines[: last + 1], last, delimiter) or rows[:1]
        if len(comment.cells) != len(rows[0].cells) or names_values(rows[0], rows[1:]):
            return last + 1
        if is_one_word and not (growing and len(rows) == 1):
            return top
        if looks_like_data(rows[0], rows[1:]):
            return top if is_one_word else last
        raise DoubtfulHeader(last + 1, rows[0].first_line)

    def _table(self, lines: list[str], start: int) -> tuple[str, list[Row]]:
        """The separator that fits best, and the first rows from `start` on."""
        tables = {each: self._rows(lines, start, each) for each in self.delimiter or DELIMITERS}
        if not all(tables.values()):
            return ",", []
        best = max(tables, key=lambda each: self._fitness(lines, tables[each], each))
        return best, tables[best]

    def _rows(self, lines: list[str], start: int, delimiter: str) -> list[Row]:
        rows: list[Row] = []
        records = read_records(lines[start:], delimiter, self.quote, padded=False, strict=False)
        done = start
        with suppress(csv.Error):
            for cells in records:
                end = start + records.line_num
                if "".join(cells).strip():
                    quoted = quoting_of("".join(lines[done:end]), self.quote) == "start end"
                    rows.append(Row(cells, done + 1, end, quoted))
                if len(rows) == _SAMPLE_ROWS:
                    break
                done = end
        return rows

    def _fitness(self, lines: list[str], rows: list[Row], delimiter: str) -> tuple[int, ...]:
        """What speaks for a separator, the weightiest first."""
        widths = [len(row.cells) for row in rows]
        if self.columns and not self.header_line:
            return (widths.count(len(self.columns)),)
        own_lines = lines[rows[0].first_line - 1 : rows[0].last_line]
        try:
            next(read_records(own_lines, delimiter, self.quote, padded=True, strict=True))
        except csv.Error:  # as `"a","b;c"` is, for any separator but the comma
            return 0, min(widths) > 1, usual_width(rows)[1]
        return 1, min(widths) > 1, usual_width(rows)[1], widths[0] > 1


def _refuse_data(header: Row, below: list[Row]) -> None:
    """Values are names all the same where the header is quoted and the rows are not."""
    if looks_like_data(header, below) and (not header.quoted or all(row.quoted for row in below)):
        raise NoHeader(header.first_line)


def _may_be_titles(rows: list[Row], header: int) -> bool:
    """Whether the header of a growing file may be still to come, below all of these rows."""
    if header == len(rows) - 1 or all(map(is_label, rows)):
        return True
    is_prose = " " in rows[0].cells[0].strip() or "=" in rows[0].cells[0]
    lone_words = all(row.extent == 1 and not is_value(row.cells[0]) for row in rows)
    return is_prose and lone_words and len(rows) <= _MOST_TITLES
