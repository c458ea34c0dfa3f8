"""Count windows: every so many events of one key, in the order of their arrival."""

from collections.abc import Hashable, Sequence
from typing import Any

from flowkit import Context
from flowkit_units.keyed.micros import FOREVER, NEVER, check_writable, micros, moment
from flowkit_units.keyed.progress import Progress
from flowkit_units.keys import joint_identity
from flowkit_units.window.windows import Cell, KeyedWindows, Layout

# A cell is [*states, *key, events, earliest time, latest time, deadline].
_EVENTS, _EARLIEST, _LATEST, _DEADLINE = range(-4, 0)


class CountedWindows(KeyedWindows):
    """An event with no time is added at NEVER."""

    def __init__(self, ctx: Context, layout: Layout, progress: Progress, idle: int | None) -> None:
        super().__init__(ctx, layout, progress)
        self._idle = idle

    def add(self, at: int, key: Sequence[Any], states: list[Any]) -> bool:
        identity = joint_identity(key)
        if at != NEVER:
            check_writable(at)
        if cell := self.cells.get(identity):
            self.aggregates.check_room(cell, states)
            self.aggregates.merge(cell, states)
        else:
            cell = [*states, *self._admit(at, key), 0, FOREVER, NEVER, FOREVER]
            self.held += 1
        cell[_EVENTS] += 1
        if at != NEVER:
            cell[_EARLIEST], cell[_LATEST] = min(at, cell[_EARLIEST]), max(at, cell[_LATEST])
        cell[_DEADLINE] = FOREVER if self._idle is None else micros(self._ctx.now()) + self._idle
        self._journal.put(identity, cell)
        self._deadlines.set(identity, cell[_DEADLINE])
        if cell[_EVENTS] >= self.layout.events:
            self._close(identity, cell)
        return True

    def _recall(self, key: Hashable, cell: Cell) -> None:
        self.held += 1
        self._deadlines.set(key, cell[_DEADLINE])

    def _close(self, key: Hashable, cell: Cell) -> None:
        timed = cell[_LATEST] != NEVER
        start = moment(cell[_EARLIEST], self.zone) if timed else None
        end = moment(cell[_LATEST], self.zone) if timed else None
        self._emit(start, end, [[cell]])
        self._journal.pop(key)
        self._deadlines.cancel(key)
        self.held -= 1
