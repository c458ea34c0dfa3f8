"""Count windows: every so many events of one key, in the order of their arrival."""

from collections.abc import Hashable, Sequence
from typing import Any

from flowkit import EARLIEST, LATEST, Context, Watermark
from flowkit_units.keys import joint_identity
from flowkit_units.micros import check_writable, moment
from flowkit_units.window.windows import Cell, KeyedWindows, Layout

# A cell is [*states, *key, events, earliest time, latest time, deadline].
_EVENTS, _FIRST_TIME, _LAST_TIME, _DEADLINE = range(-4, 0)


class CountedWindows(KeyedWindows):
    """An event with no time is added at EARLIEST."""

    def __init__(
        self, ctx: Context, layout: Layout, watermark: Watermark, idle: int | None
    ) -> None:
        super().__init__(ctx, layout, watermark)
        self._idle = idle

    def add(self, at: int, key: Sequence[Any], states: list[Any]) -> bool:
        identity = joint_identity(key)
        if at != EARLIEST:
            check_writable(at)
        if cell := self.cells.get(identity):
            self.aggregates.check_room(cell, states)
            self.aggregates.merge(cell, states)
        else:
            cell = [*states, *self._admit(at, key), 0, LATEST, EARLIEST, LATEST]
            self.held += 1
        cell[_EVENTS] += 1
        if at != EARLIEST:
            cell[_FIRST_TIME], cell[_LAST_TIME] = (
                min(at, cell[_FIRST_TIME]),
                max(at, cell[_LAST_TIME]),
            )
        cell[_DEADLINE] = LATEST if self._idle is None else self.now + self._idle
        self.cells.save(identity, cell)
        if cell[_EVENTS] >= self.layout.events:
            self._close(identity, cell)
        return True

    def span(self) -> tuple[int, int] | None:
        return self.cells.expiry_span() if self._idle else None

    def _count_in(self, cell: Cell) -> None:
        self.held += 1

    def _deadline(self, cell: Cell) -> int:
        deadline: int = cell[_DEADLINE]
        return deadline

    def _close(self, key: Hashable, cell: Cell) -> None:
        timed = cell[_LAST_TIME] != EARLIEST
        start = moment(cell[_FIRST_TIME], self.zone) if timed else None
        end = moment(cell[_LAST_TIME], self.zone) if timed else None
        self._emit(start, end, [[cell]])
        self.cells.pop(key)
        self.held -= 1
