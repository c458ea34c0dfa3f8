"""Merges the panes of a long sliding window in a few steps for each key, however many they are.

Panes are grouped into blocks as long as a window, so each window is the end of one block followed
by the start of the next. The subtotals of both are worked out once and shared by many windows.
They are not stored. Which cells are merged first depends only on the panes' numbers, so a sum of
floats comes out the same after a restart.
"""

from bisect import bisect_left
from collections.abc import Hashable, Iterator, Mapping

from flowkit import Table
from flowkit_units.window.aggregates import Aggregates
from flowkit_units.window.windows import Cell

FEWEST_PANES = 12
"""A shorter window is quicker to merge pane by pane."""
_RECENT_PANES = 2
"""The newest are in no subtotal, since slightly late events often change them."""


class Subtotals:
    """`cells` and `numbers` are the caller's own, and windows must be asked for in order."""

    def __init__(
        self, aggregates: Aggregates, cells: Mapping[int, Table[Cell]], numbers: list[int]
    ) -> None:
        self._aggregates, self._cells, self._numbers = aggregates, cells, numbers
        self._boundary: int | None = None
        """The first pane of the second block, or None if there are no subtotals."""
        self._until = 0
        """The first pane that is in none."""
        self._ends: dict[Hashable, list[tuple[int, Cell | None]]] = {}
        """For each key: a pane, and the subtotal from there to the boundary. Latest first."""
        self._starts: dict[Hashable, Cell | None] = {}
        """From the boundary on. None stands for cells that cannot be merged."""

    def note_change(self, pane: int) -> None:
        if pane < self._until:
            self._boundary = None

    def groups(self, panes: range) -> dict[Hashable, list[Cell | None]]:
        """For each key, in order, a few cells that together make up its window."""
        boundary = -(-panes.start // len(panes)) * len(panes)
        if boundary != self._boundary:
            self._begin_block(panes.start, boundary)
        self._extend_starts(max(boundary, panes.stop - _RECENT_PANES))
        groups: dict[Hashable, list[Cell | None]] = {}
        for key, ends in self._ends.items():
            while ends and ends[-1][0] < panes.start:
                ends.pop()
            if ends:
                groups[key] = [ends[-1][1]]
        for key, subtotal in self._starts.items():
            groups.setdefault(key, []).append(subtotal)
        for _, key, cell in self._each_cell(self._until, panes.stop):
            groups.setdefault(key, []).append(cell)
        return groups

    def _begin_block(self, first: int, boundary: int) -> None:
        self._boundary = self._until = boundary
        self._ends, self._starts = {}, {}
        for pane, key, cell in self._each_cell(first, boundary, step=-1):
            ends = self._ends.setdefault(key, [])
            ends.append((pane, self._merged(cell, ends[-1][1]) if ends else cell))

    def _extend_starts(self, until: int) -> None:
        starts = self._starts
        for _, key, cell in self._each_cell(self._until, until):
            starts[key] = self._merged(starts[key], cell) if key in starts else cell
        self._until = until

    def _each_cell(
        self, start: int, stop: int, step: int = 1
    ) -> Iterator[tuple[int, Hashable, Cell]]:
        numbers = self._numbers
        for pane in numbers[bisect_left(numbers, start) : bisect_left(numbers, stop)][::step]:
            for key, cell in self._cells[pane].entries.items():
                yield pane, key, cell

    def _merged(self, earlier: Cell | None, later: Cell | None) -> Cell | None:
        if earlier is None or later is None:
            return None
        try:
            self._aggregates.merge(merged := earlier.copy(), later)
        except ValueError:
            return None
        return merged
