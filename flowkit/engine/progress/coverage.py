"""Finds the spans of time of which a backfill or a rerun has only some of the ticks."""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import datetime, timedelta

from flowkit.engine.node import Node
from flowkit.model.protocols import Scheduled
from flowkit.model.recovery import Redo, TimeRange

_MICROSECOND = timedelta(microseconds=1)
_SECOND = timedelta(seconds=1)


class Coverage:
    """Of the schedules whose ticks reach one unit."""

    def __init__(self, node: Node, redo: Redo) -> None:
        graph, self._redo = node.work.graph, redo
        self._schedules = {
            name: unit
            for name in sorted(graph.upstream(node.name))
            if isinstance(unit := graph.units[name], Scheduled)
            and node.name in graph.reached_by_cause(name)
        }
        self._times = {
            name: [tick.time for tick in redo.ticks if tick.unit == name]
            for name in self._schedules
        }

    def completing(self, span: TimeRange, *, by_period: bool) -> TimeRange | None:
        """If the span has ticks both inside and outside the run, a range that has them all.

        With `by_period`, a tick that closes a period counts where that period lies.
        """
        ticks = {name: self._ticks_of(name, span, by_period) for name in self._schedules}
        inside = any(self._has_inside(name, each) for name, each in ticks.items())
        if not (inside and any(self._has_outside(name, each) for name, each in ticks.items())):
            return None
        ranges = [self._as_typed(name, each) for name, each in ticks.items()]
        return TimeRange(min(each.start for each in ranges), max(each.end for each in ranges))

    def _ticks_of(self, name: str, span: TimeRange, by_period: bool) -> TimeRange:
        if not (by_period and name in self._redo.periodic):
            return span
        last = self._next(name, span.end) or span.end
        return TimeRange(span.start + _MICROSECOND, last + _MICROSECOND)

    def _as_typed(self, name: str, ticks: TimeRange) -> TimeRange:
        """The `--from` and `--to` that select these ticks, in whole seconds."""
        if self._redo.kind == "backfill" and name in self._redo.periodic:
            return TimeRange(*((x - _MICROSECOND).replace(microsecond=0) for x in ticks))
        return TimeRange(*((x - _MICROSECOND + _SECOND).replace(microsecond=0) for x in ticks))

    def _covered(self, name: str, ticks: TimeRange) -> Iterator[TimeRange]:
        """The parts of a range in which the run has every tick, in order."""
        if self._redo.kind == "rerun":
            times = self._times[name]
            for time in times[bisect_left(times, ticks.start) : bisect_left(times, ticks.end)]:
                yield TimeRange(time, time + _MICROSECOND)
            return
        own = self._redo.range_of(name)
        if (start := max(own.start, ticks.start)) < (end := min(own.end, ticks.end)):
            yield TimeRange(start, end)

    def _has_inside(self, name: str, ticks: TimeRange) -> bool:
        parts = self._covered(name, ticks)
        return any(self._redo.kind == "rerun" or self._has_tick(name, *part) for part in parts)

    def _has_outside(self, name: str, ticks: TimeRange) -> bool:
        if name in self._redo.others:
            return self._redo.leaves_out(name, ticks)
        start = ticks.start
        for part in self._covered(name, ticks):
            if self._has_tick(name, start, part.start):
                return True
            start = part.end
        return self._has_tick(name, start, ticks.end)

    def _has_tick(self, name: str, start: datetime, end: datetime) -> bool:
        return start < end and (self._next(name, start) or end) < end

    def _next(self, name: str, time: datetime) -> datetime | None:
        anchor = self._times[name][0] if self._times[name] else self._redo.start
        return self._schedules[name].tick_from(time, anchor)
