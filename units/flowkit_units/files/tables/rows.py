"""Tells data from what else people's CSV holds: a second header, totals, rows that were merged.

The writer uses the same rules. Where a real row could be mistaken, it quotes the row in a way that
the reader recognises, so that what flowkit wrote reads back.
"""

import re
from functools import lru_cache
from io import StringIO
from typing import Literal

Kind = Literal["empty", "number", "time", "truth", "address", "text"]

_KINDS: dict[Kind, re.Pattern[str]] = {
    "empty": re.compile(r"|-|n/?a|nan|null|none", re.IGNORECASE),
    "time": re.compile(r"\d+([-/:]|\.\d+\.)\d[\d\W]*([TZ][\d\W]*)*([AP]M|UTC)?"),
    "number": re.compile(r"\W*\d[\d\W]*([eE][-+]?\d+)?"),
    "truth": re.compile(r"true|false", re.IGNORECASE),
    "address": re.compile(r"[^@\s]+@\w[-\w]*\.\S+|\w+://\S+|[\da-fA-F]{8}(-[\da-fA-F]+){4}"),
}
_LONGEST_VALUE = 100
_TOTALS = frozenset(
    spelling + colon
    for word in ("Total", "Totals", "Subtotal", "Grand total", "Sum")
    for spelling in (word, word.title(), word.upper())
    for colon in ("", ":")
)


def split_lines(text: str) -> list[str]:
    """Split only where CSV has a line break, unlike `str.splitlines`."""
    return StringIO(text, newline="").readlines()


def kind_of(cell: str) -> Kind:
    if len(cell := cell.strip()) > _LONGEST_VALUE:
        return "text"
    return next((kind for kind, pattern in _KINDS.items() if pattern.fullmatch(cell)), "text")


def is_value(cell: str) -> bool:
    """Whether a cell is a number, a time, true, false or an address, as few names are."""
    return kind_of(cell) not in ("empty", "text")


def extent(cells: list[str]) -> int:
    """The number of the last cell that is not blank, or 0."""
    return max((number for number, cell in enumerate(cells, 1) if cell.strip()), default=0)


@lru_cache(64)
def suspect_starts(names: tuple[str, ...]) -> frozenset[str]:
    """The first cells, stripped, of rows that may be blank, a header again, or totals."""
    spellings = [(name, name.lower(), name.upper(), name.title()) for name in names]
    return _TOTALS.union([""], *spellings)


def is_header_again(cells: list[str], names: list[str]) -> bool:
    """Whether a row has all of the header's names, as where two exports were joined."""
    own, known = _folded(cells), _folded(names)
    has_more_columns = len(known) > 1 and extent(cells) > len(names)
    return own > known if has_more_columns else own == known


def _folded(cells: list[str]) -> set[str]:
    return {cell.strip().casefold() for cell in cells} - {""}


def is_totals(cells: list[str]) -> bool:
    label, *rest = [cell.strip() for cell in cells if kind_of(cell) != "empty"] or [""]
    return label in _TOTALS and {kind_of(cell) for cell in rest} == {"number"}


def may_be_merged(cells: list[str], delimiter: str, width: int) -> bool:
    """Whether a record of several lines could as well be several rows with two stray quotes.

    Each line must have the table's `width`. Tabs are rare in a cell, so that settles it for TSV.
    Commas are common in addresses, so the lines must also have values in the same columns.
    """
    lines = [line.split(delimiter) for line in split_lines(delimiter.join(cells))]
    if len(lines) < 2 or width < 2 or any(len(line) != width for line in lines):
        return False
    shapes = {tuple(map(is_value, line)) for line in (lines[0], lines[-1])}
    return delimiter == "\t" or (len(shapes) == 1 and any(shapes.pop()))
