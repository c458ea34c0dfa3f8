"""Reads a flow's history: the outcome of each tick, in its live run, its backfills and its reruns.

`name` is the name under which the flow keeps its state. A graph checked `offline` will do.
"""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby, islice
from typing import Any

from flowkit.engine.state import history
from flowkit.engine.state.history import END, FAILED, RANGE, SINGLE, Cause, State
from flowkit.model.graph import Graph
from flowkit.model.protocols import Scheduled
from flowkit.model.state import EARLIEST, LATEST
from flowkit.store import Store
from flowkit.values import Event, to_datetime, to_micros

_READ_AT_ONCE = 256


@dataclass(frozen=True)
class Attempt:
    """One go at a tick."""

    id: bytes
    """That of its cause, which the ticks of a range share."""
    cause: Cause
    time: datetime
    event: Event

    @property
    def dead_letters(self) -> int:
        cause = self.cause
        if cause.recipe is None:
            return cause.dead_letters
        # A letter that has lost its time may belong to any tick of the range.
        return sum(each in (None, to_micros(self.time)) for each in cause.letter_times)

    @property
    def state(self) -> State:
        spared = self.cause.state == "failed" and self.cause.letter_times and not self.dead_letters
        return "ok" if spared else self.cause.state

    def facts(self) -> dict[str, Any]:
        cause = self.cause
        return {
            "state": self.state,
            "started": to_datetime(cause.started),
            "seconds": None if cause.ended is None else (cause.ended - cause.started) / 1e6,
            "dead_letters": self.dead_letters,
            "counts": cause.counts,
        }


@dataclass(frozen=True)
class Tick:
    unit: str
    attempts: list[Attempt]
    """Oldest first. The last gives the tick's outcome."""

    @property
    def last(self) -> Attempt:
        return self.attempts[-1]

    def facts(self) -> dict[str, Any]:
        head = {"unit": self.unit, "time": self.last.time, "attempt": len(self.attempts)}
        return head | self.last.facts()


class History:
    def __init__(self, graph: Graph, store: Store, name: str) -> None:
        self._graph, self._index = graph, store.index(name)

    def units(self) -> list[str]:
        """The names under which there are ticks. `Unit.done` has a Scheduler's outcomes."""
        names: dict[str, None] = {}
        for kind in (SINGLE, RANGE):
            start = kind
            while found := self._index.scan(start, kind + END, 1):
                names[unit := self._decoded(found[0][1]).unit] = None
                start = history.unit_prefix(kind, unit) + END
        return sorted(names)

    def newest(
        self,
        *,
        unit: str | None = None,
        start: datetime | None = None,
        end: datetime | None = None,
        failed: bool = False,
    ) -> Iterator[Tick]:
        """The ticks from `start` to before `end`, newest first, read as they are asked for.

        What follows a Scheduler's `done`, `failed` or `overdue` is left out while it goes well,
        unless it is asked for by `unit`.
        """
        low = EARLIEST if start is None else to_micros(start)
        high = LATEST if end is None else to_micros(end)
        if failed:
            return self._failed(unit, low, high)
        each_unit = (self._of_unit(name, low, high) for name in ([unit] if unit else self.units()))
        ticks = heapq.merge(*each_unit, key=lambda tick: tick.last.time, reverse=True)
        return (x for x in ticks if unit or "." not in x.unit or x.last.state == "failed")

    def open_causes(self, run: str, limit: int) -> list[Cause]:
        """Some of the causes that one run has under way."""
        prefix = history.open_prefix(run)
        keys = (
            key.removeprefix(prefix) for key, _ in self._index.scan(prefix, prefix + END, limit)
        )
        return [cause for key in keys if (cause := self.cause(key))]

    def cause(self, key: bytes) -> Cause | None:
        stored = self._index.get(key)
        return None if stored is None else self._decoded(stored)

    def _failed(self, unit: str | None, low: int, high: int) -> Iterator[Tick]:
        """Only the causes that failed are looked at, and then whether their ticks were mended."""
        spans: set[tuple[int, int, str]] = set()
        for key, _ in self._index.scan(FAILED, FAILED + END):
            cause = self.cause(key.removeprefix(FAILED))
            if cause and unit in (None, cause.unit):
                first = cause.time if cause.first is None else cause.first
                for time in set(cause.letter_times) or [None]:
                    spans.add((time, time, cause.unit) if time else (cause.time, first, cause.unit))
        seen: set[tuple[bytes, datetime]] = set()
        for last, first, name in sorted(spans, reverse=True):
            for tick in self._of_unit(name, max(low, first), min(high, last + 1)):
                if tick.last.state == "failed" and (tick.last.id, tick.last.time) not in seen:
                    seen.add((tick.last.id, tick.last.time))
                    yield tick

    def _of_unit(self, unit: str, low: int, high: int) -> Iterator[Tick]:
        if low >= high:
            return
        sources = [self._singles(unit, low, high), self._in_ranges(unit, low, high)]
        attempts = heapq.merge(*sources, key=lambda attempt: attempt.time, reverse=True)
        kept = self._graph.limits.history
        for _, same_time in groupby(attempts, lambda attempt: attempt.time):
            for tick in reversed(_as_ticks(unit, same_time)):
                kept -= 1
                # The oldest are deleted some at a time, so more may be stored than are promised.
                if kept >= 0 or tick.last.state not in ("ok", "handled", "skipped"):
                    yield tick

    def _singles(self, unit: str, low: int, high: int) -> Iterator[Attempt]:
        prefix = history.unit_prefix(SINGLE, unit)
        start, stop = prefix + history.time_key(low), prefix + history.time_key(high)
        size = 32
        while found := self._index.scan(start, stop, size, backwards=True):
            for key, stored in found:
                cause = self._decoded(stored)
                yield Attempt(key, cause, self._time_of(cause), cause.event or {})
            if len(found) < size:
                return
            stop, size = found[-1][0], min(4 * size, 16 * _READ_AT_ONCE)

    def _time_of(self, cause: Cause) -> datetime:
        """In the schedule's zone, which the tick itself still has."""
        time, values = to_datetime(cause.time), (cause.event or {}).values()
        return next((x for x in values if isinstance(x, datetime) and x == time), time)

    def _in_ranges(self, unit: str, low: int, high: int) -> Iterator[Attempt]:
        """Ranges may overlap, and each is made into its ticks only when its turn has come."""
        prefix = history.unit_prefix(RANGE, unit)
        found = self._index.scan(prefix + history.time_key(low), prefix + END, backwards=True)
        made: list[tuple[int, int, Attempt]] = []
        serial = 0
        for key, cause in ((key, self._decoded(stored)) for key, stored in found):
            while made and -made[0][0] > cause.time:
                yield heapq.heappop(made)[-1]
            for attempt in self._ticks_in(key, cause) if (cause.first or low) < high else ():
                if low <= (time := to_micros(attempt.time)) < high:
                    heapq.heappush(made, (-time, serial := serial - 1, attempt))
        while made:
            yield heapq.heappop(made)[-1]

    def _ticks_in(self, key: bytes, cause: Cause) -> Iterator[Attempt]:
        source = self._graph.units.get(cause.unit)
        if isinstance(source, Scheduled) and cause.first is not None:
            skip = max(0, cause.size - self._graph.limits.history)
            span = to_datetime(cause.first), to_datetime(cause.time)
            for time, event in islice(source.ticks_in(cause.recipe, *span, skip), cause.size):
                yield Attempt(key, cause, time, event)

    def _decoded(self, stored: bytes) -> Cause:
        return Cause(**self._graph.variables.unpack(stored))


def _as_ticks(unit: str, same_time: Iterable[Attempt]) -> list[Tick]:
    """One run may have several ticks at an instant. Another run's first repeats its first."""
    attempts = list(same_time)[::-1]
    ticks: list[Tick] = []
    seen_in_run: dict[tuple[str, int], int] = {}
    for attempt in sorted(attempts, key=lambda each: each.id[-10:]):
        cause = attempt.cause
        repeated = (x for x in ticks if any(each.id == cause.repeats for each in x.attempts))
        run = cause.run, cause.run_started
        place = seen_in_run[run] = seen_in_run.get(run, -1) + 1
        if (tick := next(repeated, None)) is None and place >= len(ticks):
            ticks.append(Tick(unit, [attempt]))
        else:
            (tick or ticks[place]).attempts.append(attempt)
    return ticks
