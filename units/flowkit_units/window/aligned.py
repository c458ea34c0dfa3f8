"""Tumbling and sliding windows.

Time is cut into panes so that every window is a run of whole panes. An event is added to its one
pane, however many windows overlap there, and panes are put together when a window closes.
"""

import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Hashable, Sequence
from datetime import date, timedelta, tzinfo
from itertools import takewhile
from typing import Any, NamedTuple

from flowkit_units.keyed.journal import Journal
from flowkit_units.keyed.micros import DAY, FOREVER, NEVER, check_writable, micros, moment
from flowkit_units.keys import joint_identity
from flowkit_units.window.deadlines import in_order
from flowkit_units.window.windows import Windows

_FIRST_DAY = date(1970, 1, 1)


class Grid:
    """Numbers the panes and the windows from the epoch. Whole days follow the zone's calendar."""

    def __init__(self, size: int, slide: int, zone: tzinfo) -> None:
        self._step = math.gcd(size, slide)
        self._size, self._slide = size // self._step, slide // self._step
        self._days = 0 if self._step % DAY else self._step // DAY
        self._zone = zone

    def pane_at(self, at: int) -> int:
        if not self._days:
            return at // self._step
        return (moment(at, self._zone).date() - _FIRST_DAY).days // self._days

    def edge(self, pane: int) -> int:
        """Where a pane begins."""
        if not self._days:
            return pane * self._step
        return micros(_FIRST_DAY + timedelta(pane * self._days), self._zone)

    def windows_over(self, pane: int) -> range:
        return range((pane - self._size) // self._slide + 1, pane // self._slide + 1)

    def panes_of(self, window: int) -> range:
        return range(window * self._slide, window * self._slide + self._size)

    def start(self, window: int) -> int:
        return self.edge(window * self._slide)

    def end(self, window: int) -> int:
        return self.edge(window * self._slide + self._size)


class Pane(NamedTuple):
    number: int
    start: int
    end: int
    closes: int
    """The end of its first window."""
    expires: int
    """The end of its last window. From then on its events are late."""
    journal: Journal


class AlignedWindows(Windows):
    def _restore(self) -> None:
        journals = Journal.restore(self._table)
        self._grid = Grid(self.layout.size, self.layout.slide, self.zone)
        self._panes: dict[int, Pane] = {}
        self._numbers: list[int] = []
        self._changed: dict[int, Pane] = {}
        self._positions = self._ctx.table("position", list)
        window, done = self._positions.get("", [NEVER, 0])
        self._window: int = window
        """No window before this one has anything left to emit."""
        self._done: int = done
        """How many of that window's keys have been emitted."""
        self._keys: list[Hashable] = []
        self.latest: Pane | None = None
        """The pane of the last event."""
        for number in sorted(journals):
            self._keep(self._new_pane(number, journals[number]))
            self.held += len(journals[number].cells)

    def add(self, at: int, key: Sequence[Any], states: list[Any]) -> bool:
        pane = self.latest
        if pane is None or not pane.start <= at < pane.end:
            number = self._grid.pane_at(at)
            pane = self._panes.get(number) or self._new_pane(number, Journal(self._table, number))
        mark = self._progress.mark
        if pane.closes <= mark:
            if pane.expires <= mark:
                return False
            self._leave_closed_windows(pane, mark)
        identity, journal = joint_identity(key), pane.journal
        if cell := journal.cells.get(identity):
            self.aggregates.check_room(cell, states)
            self.aggregates.merge(cell, states)
        else:
            cell = [*states, *self._admit(at, key)]
            self.held += 1
            if not journal.cells:
                self._keep(pane)
        journal.put(identity, cell)
        self.latest = self._changed[pane.number] = pane
        return True

    def end_of(self, at: int) -> int:
        return self._grid.end(self._grid.windows_over(self._grid.pane_at(at))[-1])

    def next_end(self) -> int | None:
        return self._grid.end(self._next_window()) if self._numbers else None

    def emit(self, mark: int, most: int) -> None:
        while most > 0 and self.any_closed(mark):
            self._window = self._next_window()
            most -= self._emit_keys(most)
            if self._done == len(self._keys):
                self._window, self._done, self._keys = self._window + 1, 0, []
                self._drop_panes_before(self._grid.panes_of(self._window).start)

    def flush(self) -> None:
        for pane in self._changed.values():
            pane.journal.flush()
        self._changed.clear()
        if self._positions.get("") != (position := [self._window, self._done]):
            self._positions.put("", position)

    def _leave_closed_windows(self, pane: Pane, mark: int) -> None:
        """Be done with a pane's closed windows, so that its next event is only in the others."""
        self.emit(mark, FOREVER)
        windows = self._grid.windows_over(pane.number)
        first_open = windows[bisect_right(windows, mark, key=self._grid.end)]
        self._window = max(self._window, first_open)

    def _new_pane(self, number: int, journal: Journal) -> Pane:
        grid = self._grid
        windows = grid.windows_over(number)
        expires = grid.end(windows[-1])
        check_writable(grid.start(windows[0]))
        check_writable(expires)
        start, end = grid.edge(number), grid.edge(number + 1)
        return Pane(number, start, end, grid.end(windows[0]), expires, journal)

    def _keep(self, pane: Pane) -> None:
        self._panes[pane.number] = pane
        insort(self._numbers, pane.number)
        self.last_end = max(self.last_end, pane.expires)

    def _crowded(self) -> bool:
        """Each pane needs a row, while the cells of a large one need few."""
        return 2 * len(self._panes) > self.limit

    def _open_at(self, mark: int) -> int:
        panes = map(self._panes.__getitem__, self._numbers)
        over = takewhile(lambda pane: pane.expires <= mark, panes)
        return self.held - sum(len(pane.journal.cells) for pane in over)

    def _next_window(self) -> int:
        return max(self._window, self._grid.windows_over(self._numbers[0]).start)

    def _emit_keys(self, most: int) -> int:
        grid, window = self._grid, self._window
        numbers = self._numbers[: bisect_left(self._numbers, grid.panes_of(window).stop)]
        parts = [self._panes[number].journal.cells for number in numbers]
        self._keys = self._keys or in_order(parts[0] if len(parts) == 1 else set().union(*parts))
        start, end = moment(grid.start(window), self.zone), moment(grid.end(window), self.zone)
        keys = self._keys[self._done : self._done + most]
        if len(parts) == 1:
            self._emit(start, end, zip(map(parts[0].__getitem__, keys)))
        else:
            self._emit(start, end, ([part[key] for part in parts if key in part] for key in keys))
        self._done += len(keys)
        return len(keys)

    def _drop_panes_before(self, first: int) -> None:
        count = bisect_left(self._numbers, first)
        for number in self._numbers[:count]:
            journal = self._panes.pop(number).journal
            journal.erase()
            self._changed.pop(number, None)
            self.held -= len(journal.cells)
            self.latest = None
        del self._numbers[:count]
