"""Lists a live flow's ticks in the order in which they ended `ok`, for the flows that subscribe.

Ticks end out of order, and some only after a replay, so a reader could not keep its place by their
times. They are numbered from 1 instead. Each entry of the history's index has a few of them, under
the number of its last. The newest `limits.history` are kept.
"""

import time
from datetime import datetime
from itertools import islice

from flowkit.engine.mode import Mode
from flowkit.engine.state.format import Record
from flowkit.engine.state.history import END, RELEASED, Cause, history_name
from flowkit.model.graph import Graph
from flowkit.model.protocols import Publishes, Scheduled
from flowkit.store import Checkpoint, Index
from flowkit.values import Event, pack, to_datetime, to_micros, unpack

_TICKS_IN_AN_ENTRY = 512
_SECONDS_A_NEW_READER_LOOKS_BACK = 7 * 24 * 3600
"""As long as messages are kept."""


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
            room, newest_first = self._graph.limits.history, []
            for cause in reversed(causes):
                if cause.run == self._name:
                    newest_first.append(times := self._take_ticks(cause, room))
                    room = max(1, room - len(times))
            if ticks := [tick for times in reversed(newest_first) for tick in times]:
                self._append(ticks, checkpoint.other_indexes[self._name])

    def _take_ticks(self, cause: Cause, most: int) -> list[datetime]:
        """Those that are `ok` and have not been released. A long range gives only its newest."""
        source = self._graph.units.get(cause.unit)
        rerun_has_it = cause.superseded is not None
        if not isinstance(source, Scheduled) or cause.unreleased == [] or rerun_has_it:
            return []
        failed = [time for time in cause.letter_times if time is not None]
        some_ok = cause.state == "failed" and failed and None not in cause.letter_times
        if not (cause.state == "ok" or some_ok):
            return []
        waiting, cause.unreleased = cause.unreleased, failed
        if cause.first is None:
            return [cause.local_time()]
        skip = 0 if waiting else max(0, cause.size - most)
        span = to_datetime(cause.first), to_datetime(cause.time)
        ticks = islice(source.ticks_in(cause.recipe, *span, skip), cause.size - skip)
        if not (failed or waiting):
            return [time for time, _ in ticks]
        still_failed, failed_before = set(failed), set(waiting or ())
        if waiting:
            cause.unreleased = list(failed_before & still_failed)
            return [time for time, _ in ticks if to_micros(time) in failed_before - still_failed]
        return [time for time, _ in ticks if to_micros(time) not in still_failed]

    def _append(self, ticks: list[datetime], entries: dict[bytes, bytes | None]) -> None:
        before = last = last_released(self._index) if self._last is None else self._last
        for start in range(0, len(ticks), _TICKS_IN_AN_ENTRY):
            some = ticks[start : start + _TICKS_IN_AN_ENTRY]
            last += len(some)
            entries[_key(last)] = pack([time.time(), some])
        self._last, limit = last, self._graph.limits.history
        between_prunings = 1 + limit // 100
        if last > limit and last // between_prunings != before // between_prunings:
            old = self._index.scan(RELEASED, _key(last - limit + 1))
            entries |= dict.fromkeys(key for key, _ in old)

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
    oldest = 0 if after else time.time() - _SECONDS_A_NEW_READER_LOOKS_BACK
    found: list[tuple[int, Event]] = []
    while len(found) < limit and (entries := index.scan(_key(after + 1), RELEASED + END, 32)):
        for key, stored in entries:
            last, (released_at, ticks) = int.from_bytes(key.removeprefix(RELEASED)), unpack(stored)
            if released_at >= oldest and len(found) < limit:
                numbered = enumerate(ticks, last - len(ticks) + 1)
                found += [(n, {"flow": flow, "time": tick}) for n, tick in numbered if n > after]
        after = last
    return found[:limit]


def _key(number: int) -> bytes:
    return RELEASED + number.to_bytes(8)
