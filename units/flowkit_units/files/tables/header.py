"""Finds the header among the first rows of a CSV file, or says why it is in doubt."""

import re
from collections import Counter
from itertools import takewhile, zip_longest
from typing import NamedTuple

from flowkit_units.files.tables.rows import Kind, extent, is_header_again, is_value, kind_of

_YEAR = re.compile(r"\s*(19|20)\d\d\s*")
_REMARK = re.compile(r"\A[%;*!-]+ |\d{4}-\d\d-\d\d")
_UNIT = re.compile(r"[$€£%]|\(\D+\)|\[\D+\]")
_MOST_LABELS = 30
"""A second table that starts further down is not taken for the file's main one."""


class Row(NamedTuple):
    cells: list[str]
    first_line: int
    last_line: int
    quoted: bool
    """Whether it starts and ends with a quote, as a Sink writes a header that could mislead."""

    @property
    def extent(self) -> int:
        return extent(self.cells)


class DoubtfulHeader(ValueError):
    def __init__(self, upper: int, lower: int) -> None:
        super().__init__(
            f"either line {upper} or line {lower} could be the header. "
            'Set "header_line" to the one that is.'
        )
        self.first_line, self.second_line = upper, lower


def usual_width(rows: list[Row]) -> tuple[int, int]:
    """The commonest number of cells above one, and how many rows have it."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(widths.items(), key=lambda item: item[::-1], default=(1, 0))


def find_header(rows: list[Row]) -> int:
    """The index of the header: 0, unless titles or labels precede the table."""
    again = (n for n, row in enumerate(rows) if n and is_header_again(row.cells, rows[0].cells))
    rows = rows[: next(again, None)]  # of several joined exports, the first one decides
    labels = len(list(takewhile(is_label, rows)))
    if 0 < labels < len(rows) and _could_be_names(after := rows[labels]):
        is_pair = len(after.cells) == 2
        if is_pair and rows[0].quoted and not after.quoted:
            return 0
        if is_pair and not names_values(after, rows[labels + 1 :]):
            raise DoubtfulHeader(rows[0].first_line, after.first_line)
        return labels + find_header(rows[labels:])
    if index := _below_titles(rows):
        return index
    for index, row in enumerate(rows[1:_MOST_LABELS], 1):
        if _starts_another_table(rows, index):
            raise DoubtfulHeader(rows[0].first_line, row.first_line)
    return 0


def refuse_second_header(rows: list[Row]) -> None:
    """Raise if the first row below the header has words above every column of values.

    One such word may be a gap in the data. It takes several, or a unit such as `(kg)`, or a first
    line that looks like a remark.
    """
    if len(rows) < 4 or _has_values(rows[1]) or is_header_again(rows[1].cells, rows[0].cells):
        return
    columns = zip(*(row.cells for row in rows[1:]), strict=False)
    words = [top for top, *below in columns if all(map(is_value, below))]
    is_remark = _has_values(rows[0]) or _REMARK.search(rows[0].cells[0])
    are_words = set(map(kind_of, words)) == {"text"} and (is_remark or len(set(words)) > 1)
    if are_words or any(map(_UNIT.fullmatch, words)):
        raise DoubtfulHeader(rows[0].first_line, rows[1].first_line)


def is_label(row: Row) -> bool:
    """Whether a row is like `Account:,Main`, which reports put above their table."""
    filled = [cell.strip() for cell in row.cells if cell.strip()]
    return len(filled) == 2 and filled[0].endswith(":") and not filled[1].endswith(":")


def _below_titles(rows: list[Row]) -> int:
    """The first row to fill the table's usual width, if those above are clearly titles, else 0."""
    width, count = usual_width(rows)
    if not count or count < sum(len(row.cells) == len(rows[0].cells) for row in rows[1:]):
        return 0
    widest = max(row.extent for row in rows if len(row.cells) == width)
    index = next(index for index, row in enumerate(rows) if row.extent >= widest)
    if not index:
        return 0
    values = list(map(is_value, rows[index].cells))
    set_apart = _is_set_apart(rows, index)
    all_titles = all(row.extent == 1 for row in rows[:index])
    if values[0] or (not set_apart and any(values) and not _could_be_names(rows[index])):
        return 0
    if set_apart or (all_titles and _has_column_of_values(rows[index + 1 :])):
        return index
    if index == 1 or all_titles:
        raise DoubtfulHeader(rows[0].first_line, rows[index].first_line)
    return 0


def _starts_another_table(rows: list[Row], index: int) -> bool:
    """Whether this row would make a good header, for a table unlike the rows above it."""
    above, row, below = rows[:index], rows[index], rows[index + 1 :]
    if not below or len(below[0].cells) != len(row.cells) or not _could_be_names(row):
        return False
    if row.extent > (widest := max(each.extent for each in above)):
        return _is_set_apart(rows, index) or 2 * sum(b.extent > widest for b in below) > len(below)
    if not _is_set_apart(rows, index) or _is_set_apart(rows, index + 1):
        return False
    kinds = _column_kinds(below, len(row.cells))
    is_new = row.cells != rows[0].cells and kinds != _column_kinds(above[1:], len(row.cells))
    return is_new and names_values(row, below)


def _is_set_apart(rows: list[Row], index: int) -> bool:
    """Whether a blank line precedes the row."""
    return rows[index].first_line > rows[index - 1].last_line + 1


def _has_column_of_values(rows: list[Row]) -> bool:
    """Whether some column has more values than words."""
    columns = zip_longest(*(row.cells for row in rows), fillvalue="")
    return any(sum(map(is_value, each)) > [*map(kind_of, each)].count("text") for each in columns)


def _has_values(row: Row) -> bool:
    return any(map(is_value, row.cells))


def _could_be_names(row: Row) -> bool:
    return all(not is_value(cell) or _YEAR.fullmatch(cell) for cell in row.cells)


def _column_kinds(rows: list[Row], width: int) -> list[Kind]:
    """The commonest kind of cell in each column."""
    counts: list[Counter[Kind]] = [Counter() for _ in range(width)]
    for row in rows:
        for count, kind in zip(counts, map(kind_of, row.cells), strict=False):
            count[kind] += kind != "empty"
    return [count.most_common(1)[0][0] if count.total() else "empty" for count in counts]


def names_values(row: Row, below: list[Row]) -> bool:
    """Whether the row has a word above a column of values, as only a header does."""
    pairs = zip(map(kind_of, row.cells), _column_kinds(below, len(row.cells)), strict=True)
    return any(own == "text" and theirs not in ("text", "empty") for own, theirs in pairs)


def looks_like_data(row: Row, below: list[Row]) -> bool:
    """Whether the row has values like those below it. Years or dates above amounts are names."""
    if not _has_values(row) or names_values(row, below):
        return False
    kinds = _column_kinds(below, len(row.cells))
    for number, (cell, kind) in enumerate(zip(row.cells, kinds, strict=True)):
        if is_value(cell) and kind in (kind_of(cell), "empty"):
            column = [each.cells[number] for each in below if len(each.cells) > number]
            if not _YEAR.fullmatch(cell) or 2 * len([*filter(_YEAR.fullmatch, column)]) > len(
                column
            ):
                return True
    return False
