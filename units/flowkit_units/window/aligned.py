"""Tumbling and sliding windows.

Time is cut into panes so that every window is a run of whole panes. An event is added to its one
pane, however many windows overlap there, and panes are put together when a window closes.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from datetime import UTC
from itertools import takewhile
from typing import Any, NamedTuple, cast

from flowkit import EARLIEST, LATEST, Table, TimeRange
from flowkit_units.keys import joint_identity
from flowkit_units.micros import check_writable, moment
from flowkit_units.window.grid import Grid
from flowkit_units.window.subtotals import FEWEST_PANES, Subtotals
from flowkit_units.window.windows import Cell, Windows, in_order

_PANE = "pane "
"""Starts the name of the table that holds a pane's cells, and is followed by its number."""


class Pane(NamedTuple):
    number: int
    start: int
    end: int
    closes: int
    """The end of its first window."""
    expires: int
    """The end of its last window. From then on its events are late."""


class AlignedWindows(Windows):
    grid: Grid
    withholds: Callable[[TimeRange], bool] | None = None

    def _restore(self) -> None:
        self.grid = Grid(self.layout.size, self.layout.slide, self.zone, local=self.layout.local)
        self._panes: dict[int, Pane] = {}
        self._numbers: list[int] = []
        self.cells: dict[int, Table[Cell]] = {}
        """Those of each pane, by its number."""
        self._positions = self._ctx.table("position", list)
        window, done = self._positions.get("", [EARLIEST, 0])
        self._window: int = window
        """No window before this one has anything left to emit."""
        self._done: int = done
        """How many of that window's keys have been emitted."""
        self._keys: list[Hashable] = []
        self._groups: Mapping[Hashable, Sequence[Cell | None]] = {}
        """What the subtotals give for each of those keys."""
        self._subtotals = None
        if len(self.grid.panes_of(0)) >= FEWEST_PANES and not self.aggregates.gathers:
            self._subtotals = Subtotals(self.aggregates, self.cells, self._numbers)
        self.latest: Pane | None = None
        """The pane of the last event."""
        names = (name for name in self._ctx.table_names() if name.startswith(_PANE))
        for number in sorted(int(name.removeprefix(_PANE)) for name in names):
            self.held += len(self._keep(self._new_pane(number)))

    def add(self, at: int, key: Sequence[Any], states: list[Any]) -> bool:
        pane = self.latest
        if pane is None or not pane.start <= at < pane.end:
            number = self.grid.pane_at(at)
            pane = self._panes.get(number) or self._new_pane(number)
        mark = self._watermark.mark
        if pane.closes <= mark:
            if pane.expires <= mark:
                return False
            self._leave_closed_windows(pane, mark)
        identity, cells = joint_identity(key), self.cells.get(pane.number)
        if cells is not None and (cell := cells.get(identity)):
            self.aggregates.check_room(cell, states)
            self.aggregates.merge(cell, states)
        else:
            cell = [*states, *self._admit(at, key)]
            self.held += 1
            if cells is None:
                cells = self._keep(pane)
        cells.save(identity, cell)
        if self._subtotals:
            self._subtotals.note_change(pane.number)
        self.latest = pane
        return True

    def end_of(self, at: int) -> int:
        return self.grid.end(self.grid.windows_over(self.grid.pane_at(at))[-1])

    def next_end(self) -> int | None:
        return self.grid.end(self._next_window()) if self._numbers else None

    def emit(self, mark: int, most: int) -> None:
        while most > 0 and self.any_closed(mark):
            self._window = self._next_window()
            most -= self._emit_keys(most)
            if self._done == len(self._keys):
                self._window, self._done, self._keys = self._window + 1, 0, []
                self._drop_panes_before(self.grid.panes_of(self._window).start)

    def flush(self) -> None:
        if self._positions.get("") != (position := [self._window, self._done]):
            self._positions.put("", position)

    def _leave_closed_windows(self, pane: Pane, mark: int) -> None:
        """Be done with a pane's closed windows, so that its next event is only in the others."""
        self.emit(mark, LATEST)
        windows = self.grid.windows_over(pane.number)
        first_open = windows[bisect_right(windows, mark, key=self.grid.end)]
        self._window = max(self._window, first_open)

    def _new_pane(self, number: int) -> Pane:
        grid = self.grid
        windows = grid.windows_over(number)
        expires = grid.end(windows[-1])
        check_writable(grid.start(windows[0]))
        check_writable(expires)
        start, end = grid.edge(number), grid.edge(number + 1)
        return Pane(number, start, end, grid.end(windows[0]), expires)

    def _keep(self, pane: Pane) -> Table[Cell]:
        self._panes[pane.number] = pane
        insort(self._numbers, pane.number)
        self.last_end = max(self.last_end, pane.expires)
        self.cells[pane.number] = self._ctx.table(f"{_PANE}{pane.number}", list)
        return self.cells[pane.number]

    def _open_at(self, mark: int) -> int:
        panes = map(self._panes.__getitem__, self._numbers)
        over = takewhile(lambda pane: pane.expires <= mark, panes)
        return self.held - sum(len(self.cells[pane.number]) for pane in over)

    def _next_window(self) -> int:
        return max(self._window, self.grid.windows_over(self._numbers[0]).start)

    def _emit_keys(self, most: int) -> int:
        grid, window = self.grid, self._window
        panes = grid.panes_of(window)
        numbers = self._numbers[: bisect_left(self._numbers, panes.stop)]
        self._keys = self._keys or in_order(self._keys_in(panes, numbers))
        start, end = moment(grid.start(window), self.zone), moment(grid.end(window), self.zone)
        keys = self._keys[self._done : self._done + most]
        span = grid.end(window - 1), grid.end(window) - 1
        if self.withholds and self.withholds(TimeRange(start.astimezone(UTC), end.astimezone(UTC))):
            self._ctx.count("withheld", len(keys))
        elif len(numbers) == 1:
            self._emit(start, end, zip(map(self.cells[numbers[0]].entries.__getitem__, keys)), span)
        else:
            self._emit(start, end, (self._cells_of(key, numbers) for key in keys), span)
        self._done += len(keys)
        return len(keys)

    def _keys_in(self, panes: range, numbers: list[int]) -> Collection[Hashable]:
        if self._subtotals:
            self._groups = self._subtotals.groups(panes)
            return self._groups
        parts = [self.cells[number].entries for number in numbers]
        return parts[0] if len(parts) == 1 else set().union(*parts)

    def _cells_of(self, key: Hashable, numbers: list[int]) -> Sequence[Cell]:
        """If a subtotal could not be made, merging the panes themselves finds the reason."""
        if (group := self._groups.get(key)) and None not in group:
            return cast("Sequence[Cell]", group)
        return [cell for number in numbers if (cell := self.cells[number].get(key))]

    def _drop_panes_before(self, first: int) -> None:
        count = bisect_left(self._numbers, first)
        for number in self._numbers[:count]:
            del self._panes[number]
            self.held -= len(self.cells[number])
            self.cells.pop(number).drop()
            self.latest = None
        del self._numbers[:count]
