"""Lists a live flow's ticks in the order in which they ended `ok`, for the flows that subscribe.

Ticks end out of order, and some only after a replay, so a reader could not keep its place by their
times. They are numbered from 1 instead. Each entry of the history's index has a few of them, or a
range, under the number of its last. The newest `limits.history` are kept.
"""

import time
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice, repeat
from typing import Any

from msgspec import Struct, structs

from flowkit.engine.mode import Mode
from flowkit.engine.state.format import Record, type_name
from flowkit.engine.state.history import END, RELEASED, Cause, history_name
from flowkit.model.graph import Graph
from flowkit.model.protocols import Publishes, Scheduled
from flowkit.model.registry import registered_units, unit_class
from flowkit.store import Checkpoint, Index
from flowkit.values import Event, pack, to_datetime, to_micros, unpack

_TICKS_IN_AN_ENTRY = 512
_SECONDS_A_NEW_READER_LOOKS_BACK = 7 * 24 * 3600
"""As long as messages are kept."""
_ONE_INSTANT = "="
"""In place of a unit's type, for ticks that all have the same time."""


class _Entry(Struct):
    """Its fields are stored in this order."""

    released_at: float
    size: int
    times: list[datetime]
    """Of a range, only the first and the last. A reader, if there is one, makes the others."""
    unit_type: str = ""
    recipe: Any = None

    def ticks(self, skip: int) -> Iterator[datetime]:
        if self.unit_type == _ONE_INSTANT:
            return repeat(self.times[0], self.size - skip)
        if not self.unit_type.isidentifier():  # a stored name must never import a module
            return iter(self.times[skip:])
        source, (first, last) = unit_class(self.unit_type), self.times
        assert issubclass(source, Scheduled)
        ticks = source.ticks_in(self.recipe, first, last, skip)
        return (time for time, _ in islice(ticks, self.size - skip))


class Releases:
    def __init__(self, graph: Graph, mode: Mode, index: Index) -> None:
        self._graph, self._mode, self._index = graph, mode, index
        self._name = history_name(mode.name)
        publishers = (unit for unit in graph.units.values() if isinstance(unit, Publishes))
        self._has_own_publish = any(unit.publishes_to(self._name) for unit in publishers)
        self._last: int | None = None

    def snapshot(self, causes: list[Cause], record: Record, checkpoint: Checkpoint) -> None:
        """Release the ticks that have ended `ok`, and note that in their causes."""
        if self._has_own_publish:
            return
        if self._mode.name != self._name:
            self._release_mended(causes, checkpoint)
        elif record.endless:
            entries: list[_Entry] = []
            for cause in causes:
                if cause.run == self._name:
                    self._add(cause, entries)
            if entries:
                self._append(entries, checkpoint.other_indexes[self._name])

    def _add(self, cause: Cause, entries: list[_Entry]) -> None:
        """Add its ticks that are `ok` and have not been released."""
        source = self._graph.units.get(cause.unit)
        rerun_has_it = cause.superseded is not None
        if not isinstance(source, Scheduled) or cause.unreleased == [] or rerun_has_it:
            return
        failed = {time for time in cause.letter_times if time is not None}
        some_ok = cause.state == "failed" and failed and None not in cause.letter_times
        if not (cause.state == "ok" or some_ok):
            return
        waiting = None if cause.unreleased is None else set(cause.unreleased)
        cause.unreleased = list(failed if waiting is None else failed & waiting)
        if cause.first is None:
            _add_times([cause.local_time()], entries)
            return
        if cause.key_field:  # its ticks are of one instant
            if size := cause.size - len(cause.apart or ()):
                at = to_datetime(cause.time)
                tick, _ = next(source.ticks_in(cause.recipe, at, at, 0))
                entries.append(_Entry(time.time(), size, [tick], _ONE_INSTANT))
            return
        first, last, kind = to_datetime(cause.first), to_datetime(cause.time), type_name(source)
        any_reader_has_it = kind in registered_units() and unit_class(kind) is type(source)
        if any_reader_has_it and not (failed or waiting):
            entries.append(_Entry(time.time(), cause.size, [first, last], kind, cause.recipe))
            return
        ticks = islice(source.ticks_in(cause.recipe, first, last, 0), cause.size)
        ok = (tick for tick, _ in ticks if to_micros(tick) not in failed)
        _add_times((tick for tick in ok if not waiting or to_micros(tick) in waiting), entries)

    def _append(self, entries: list[_Entry], changes: dict[bytes, bytes | None]) -> None:
        before = last = last_released(self._index) if self._last is None else self._last
        for entry in entries:
            last += entry.size
            changes[_key(last)] = self._graph.variables.pack(structs.astuple(entry))
        self._last, limit = last, self._graph.limits.history
        between_prunings = 1 + limit // 100
        if last > limit and last // between_prunings != before // between_prunings:
            old = self._index.scan(RELEASED, _key(last - limit + 1))
            changes |= dict.fromkeys(key for key, _ in old)

    def _release_mended(self, causes: list[Cause], checkpoint: Checkpoint) -> None:
        """Only the live run may add to the list, so a rerun publishes an ordinary message."""
        for cause in causes:
            if cause.repeats and cause.state == "ok" and cause.unreleased is None:
                cause.unreleased = []
                if self._mends_a_live_tick(cause):
                    message = pack({"flow": self._name, "time": cause.local_time()})
                    checkpoint.messages.append((self._name, message))

    def _mends_a_live_tick(self, rerun: Cause) -> bool:
        """Whether it repeats a tick of the live run, and no earlier attempt was released."""
        cause = rerun
        while cause.repeats and (stored := self._index.get(cause.repeats)):
            cause = Cause(**self._graph.variables.unpack(stored))
            if cause.unreleased is not None and rerun.time not in cause.unreleased:
                return False
        live = Record.load(self._mode.store, self._name)
        is_schedule = isinstance(self._graph.units.get(cause.unit), Scheduled)
        return is_schedule and cause.run == self._name and bool(live and live.endless)


def last_released(index: Index) -> int:
    key = index.key_at(RELEASED, RELEASED + END, 0, backwards=True)
    return int.from_bytes(key.removeprefix(RELEASED)) if key else 0


def read_released(index: Index, flow: str, after: int, limit: int) -> list[tuple[int, Event]]:
    """The first `limit` ticks whose number is above `after`, as numbered messages."""
    ticks = islice(_released_after(index, after), limit)
    return [(number, {"flow": flow, "time": tick}) for number, tick in ticks]


def _released_after(index: Index, after: int) -> Iterator[tuple[int, datetime]]:
    oldest = 0 if after else time.time() - _SECONDS_A_NEW_READER_LOOKS_BACK
    while page := index.scan(_key(after + 1), RELEASED + END, 32):
        for key, stored in page:
            last, entry = int.from_bytes(key.removeprefix(RELEASED)), _Entry(*unpack(stored))
            if entry.released_at >= oldest:
                unread = min(entry.size, last - after)
                yield from enumerate(entry.ticks(entry.size - unread), last - unread + 1)
            after = last


def _add_times(times: Iterable[datetime], entries: list[_Entry]) -> None:
    for tick in times:
        if not entries or entries[-1].unit_type or entries[-1].size == _TICKS_IN_AN_ENTRY:
            entries.append(_Entry(time.time(), 0, []))
        entries[-1].times.append(tick)
        entries[-1].size += 1


def _key(number: int) -> bytes:
    return RELEASED + number.to_bytes(8)
