"""Session windows: runs of one key's events with less than `gap` between them."""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Sequence
from operator import itemgetter
from typing import Any

from flowkit import EARLIEST
from flowkit_units.keys import joint_identity
from flowkit_units.micros import check_writable, moment
from flowkit_units.window.windows import Cell, KeyedWindows

# A key's cell is [sessions in order, the end of the last one emitted].
# A session is [*states, *key, start, end].
_start, _end = itemgetter(-2), itemgetter(-1)


class Sessions(KeyedWindows):
    def add(self, at: int, key: Sequence[Any], states: list[Any]) -> bool:
        identity, end, mark = joint_identity(key), at + self.layout.gap, self._watermark.mark
        check_writable(at)
        check_writable(end)
        cell: Cell = self.cells.get(identity) or [[], EARLIEST]
        sessions, emitted = cell
        last = sessions[-1] if sessions else None
        if last and last[-2] <= at < last[-1] and mark < last[-1]:  # the usual event
            self._extend(last, end, states)
        elif at < emitted or not self._place(sessions, at, key, states):
            return False
        if end > self.last_end:
            self.last_end = end
        self.cells.save(identity, cell)
        return True

    def span(self) -> tuple[int, int] | None:
        """A session's end moves on, so its place among the others is its start."""
        starts = [_start(session) for _, cell in self.cells.items() for session in cell[0]]
        return (min(starts), max(starts)) if starts else None

    def _place(self, sessions: list[Cell], at: int, key: Sequence[Any], states: list[Any]) -> bool:
        """Start a session with the event, or join those that it touches. False if it is late."""
        end, mark = at + self.layout.gap, self._watermark.mark
        first, stop = bisect_right(sessions, at, key=_end), bisect_left(sessions, end, key=_start)
        touched = sessions[first:stop]
        if touched and _end(touched[0]) <= mark:
            return False
        if end <= mark and not (touched and _start(touched[0]) <= at):
            return False
        if touched:
            session = touched[0]
            self._extend(session, max(end, _end(touched[-1])), states, *touched[1:])
            session[-2] = min(at, _start(session))
        else:
            session = [*states, *self._admit(at, key), at, end]
        sessions[first:stop] = [session]
        self.held += 1 - len(touched)
        return True

    def _extend(self, session: Cell, end: int, states: list[Any], *later: Cell) -> None:
        self.aggregates.check_room(session, states)
        self.aggregates.merge(session, *later, states)
        if end > session[-1]:
            session[-1] = end

    def _count_in(self, cell: Cell) -> None:
        self.held += len(cell[0])
        self.last_end = max([self.last_end, *map(_end, cell[0])])

    def _close(self, key: Hashable, cell: Cell) -> None:
        if not cell[0]:
            self.cells.pop(key)
            return
        session = cell[0].pop(0)
        cell[1] = _end(session)
        start, end = moment(_start(session), self.zone), moment(_end(session), self.zone)
        self._emit(start, end, [[session]])
        self.held -= 1
        self.cells.save(key, cell)

    def _deadline(self, cell: Cell) -> int:
        """A key is remembered until any event for its last session is late in any case."""
        deadline: int = _end(cell[0][0]) if cell[0] else cell[1] + self.layout.gap
        return deadline
