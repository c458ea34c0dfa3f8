"""Reads a flow's history: the outcome of each tick, in its live run, its backfills and its reruns.

`name` is the name under which the flow keeps its state. A graph checked `offline` will do.
"""

import heapq
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from itertools import groupby, islice
from operator import itemgetter
from typing import NamedTuple

from flowkit.api.times import as_schedules_read
from flowkit.engine.state import history
from flowkit.engine.state.history import END, FAILED, RANGE, SINGLE, Cause
from flowkit.engine.state.tick_logs import TickLog, log_key
from flowkit.model.graph import Graph
from flowkit.model.protocols import Scheduled
from flowkit.model.state import EARLIEST, LATEST, Key
from flowkit.ops.history_ticks import Attempt, Tick, as_ticks
from flowkit.store import Store
from flowkit.values import FlowError, Problem, did_you_mean, quoted, to_datetime, to_micros

_READ_AT_ONCE = 4096
_FEWEST_TO_SPLIT = 16
_MICROSECOND = timedelta(microseconds=1)
_last = itemgetter(1)


class _Stored(NamedTuple):
    """An attempt at a single tick that has yet to be decoded."""

    id: bytes
    data: bytes


class History:
    def __init__(self, graph: Graph, store: Store, name: str, key: Key | None = None) -> None:
        """With a `key`, it has only the ticks of that key, as text or as a number."""
        self._key = None if key is None else str(key)
        self.graph, self._index, self.name = graph, store.index(name), name
        self._is_running = cache(store.running)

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
        read = self._failed if failed else self._of_unit
        each_unit = (read(name, low, high) for name in ([unit] if unit else self.units()))
        ticks = heapq.merge(*each_unit, key=lambda tick: _instant(tick.last), reverse=True)
        return (x for x in ticks if unit or "." not in x.unit or x.last.state == "failed")

    def at(self, time: object, unit: str | None = None) -> list[Tick]:
        """The ticks of a time, which is read as a backfill reads it.

        A whole second also finds the ticks within it. If there is none, the FlowError names the
        nearest.
        """
        self.check_unit(unit)
        start = as_schedules_read(self.graph, "time", time)
        for length in [_MICROSECOND] if start.microsecond else [_MICROSECOND, timedelta(seconds=1)]:
            if ticks := list(self.newest(unit=unit, start=start, end=start + length)):
                return ticks[::-1]
        raise FlowError([Problem("time", self._why_no_tick(start, unit))])

    def check_unit(self, unit: str | None) -> None:
        """Refuse a name that is no schedule's and has no ticks."""
        if unit and not isinstance(self.graph.units.get(unit), Scheduled):
            names = self.units()
            if unit not in names:
                listed = f" It has those of: {', '.join(names)}." if names else ""
                hint = did_you_mean(unit, names) or listed
                raise FlowError([Problem("unit", f'the history has no ticks of "{unit}".{hint}')])

    def nearest(self, time: datetime, unit: str | None = None) -> tuple[Tick | None, Tick | None]:
        """The last tick before a time, and the first from it on."""
        before = next(self.newest(unit=unit, end=time), None)
        after, low = next(self.newest(unit=unit, start=time), None), time.astimezone(UTC)
        while after and (gap := after.last.time - low):  # a binary search, since reads go backwards
            middle = low + (gap + _MICROSECOND) // 2
            if earlier := next(self.newest(unit=unit, start=low, end=middle), None):
                after = earlier
            else:
                low = middle
        return before, after

    def _why_no_tick(self, time: datetime, unit: str | None) -> str:
        before, after = self.nearest(time, unit)
        near = [tick.last.time for tick in (before, after) if tick]
        if not near:
            whose = "" if self._key is None else f" for the key {quoted(self._key)}"
            return f'the history of "{self.name}" has no ticks{whose} yet.'
        message = (
            f"the history has no tick at {time.astimezone(near[0].tzinfo).isoformat()}. "
            f"Nearest: {' and '.join(each.isoformat() for each in near)}."
        )
        if before:
            return message
        kept = f"It keeps the newest {self.graph.limits.history:,} (limits.history)"
        return f'{message} {kept}, and "flowkit backfill" runs earlier ones.'

    def log(self, attempt: Attempt) -> TickLog:
        """In a range: the lines of this tick, and those that cannot be traced to any one tick."""
        log = TickLog(self._index.get(log_key(attempt.id, None)))
        if shared := attempt.cause.part_of or (attempt.cause.recipe is not None and attempt.id):
            own = TickLog(self._index.get(log_key(shared, _instant(attempt), attempt.key)))
            log.extend(own.lines, own.dropped)
        return log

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

    def _failed(self, unit: str, low: int, high: int) -> Iterator[Tick]:
        """Only the causes that failed are looked at, and then whether their ticks were mended."""
        for first, last in self._failed_spans(unit, low, high):
            ticks = self._of_unit(unit, max(low, first), min(high, last + 1))
            yield from (tick for tick in ticks if tick.last.state == "failed")
            high = min(high, first)  # spans may overlap

    def _failed_spans(self, unit: str, low: int, high: int) -> Iterator[tuple[int, int]]:
        """The first and last time of the ticks that each failure may belong to, newest first."""
        prefix = FAILED + history.unit_prefix(SINGLE, unit)
        singles = self._backwards(prefix + history.time_key(low), prefix + history.time_key(high))
        times = (history.time_of(key.removeprefix(FAILED)) for key, _ in singles)
        prefix, in_ranges = FAILED + history.unit_prefix(RANGE, unit), set[tuple[int, int]]()
        for key, _ in self._index.scan(prefix + history.time_key(low), prefix + END):
            if (cause := self.cause(key.removeprefix(FAILED))) and cause.first is not None:
                for time in cause.letter_times or [None]:
                    in_ranges.add((cause.first, cause.time) if time is None else (time, time))
        spans = ((time, time) for time in times), sorted(in_ranges, key=_last, reverse=True)
        return heapq.merge(*spans, key=_last, reverse=True)

    def _of_unit(self, unit: str, low: int, high: int) -> Iterator[Tick]:
        if low >= high:
            return
        sources: list[Iterator[Attempt | _Stored]] = [
            self._singles(unit, low, high),
            self._in_ranges(unit, low, high),
        ]
        attempts = heapq.merge(*sources, key=_instant, reverse=True)
        kept = self.graph.limits.history
        for part in (x for _, found in groupby(attempts, _instant) for x in self._parts(found)):
            wanted = (x for x in map(self._attempt, part) if self._is_wanted(x.key))
            for tick in map(self._without_stopped, reversed(as_ticks(unit, wanted))):
                kept -= 1
                # The oldest are deleted some at a time, so more may be stored than are promised.
                if kept >= 0 or tick.last.state not in ("ok", "handled", "skipped"):
                    yield tick

    def _parts(self, same_time: Iterable[Attempt | _Stored]) -> Iterable[list[Attempt | _Stored]]:
        """Many keys may tick at once, so they are told apart before their attempts are decoded."""
        found = list(same_time)
        if len(found) < _FEWEST_TO_SPLIT or self._attempt(found[0]).key is None:
            return [found]
        parts: dict[bytes, list[Attempt | _Stored]] = {}
        for each in found:
            ending = each.id[-2:] if isinstance(each, _Stored) else history.id_ending(each.key)
            parts.setdefault(ending, []).append(each)
        return parts.values()

    def _attempt(self, found: Attempt | _Stored) -> Attempt:
        if isinstance(found, Attempt):
            return found
        cause = self._decoded(found.data)
        return Attempt(found.id, cause, cause.local_time(), cause.event or {})

    def _without_stopped(self, tick: Tick) -> Tick:
        """Or a refused rerun would leave its tick running for good, and hide that it had failed."""
        count = len(tick.attempts)
        while count > 1 and self._has_stopped(tick.attempts[count - 1].cause):
            count -= 1
        return Tick(tick.unit, tick.attempts[:count], tick.attempts[count:])

    def _has_stopped(self, cause: Cause) -> bool:
        is_rerun = cause.run.startswith(self.name + history.RERUN)
        return bool(cause.holds) and is_rerun and not self._is_running(cause.run)

    def _backwards(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, bytes]]:
        """Reads pages that grow, since most callers want only the first few causes."""
        size = 32
        while found := self._index.scan(start, stop, size, backwards=True):
            yield from found
            if len(found) < size:
                return
            stop, size = found[-1][0], min(4 * size, _READ_AT_ONCE)

    def _singles(self, unit: str, low: int, high: int) -> Iterator[_Stored]:
        prefix = history.unit_prefix(SINGLE, unit)
        start, stop = prefix + history.time_key(low), prefix + history.time_key(high)
        ending = b"" if self._key is None else history.id_ending(self._key)
        return (_Stored(*each) for each in self._backwards(start, stop) if each[0].endswith(ending))

    def _is_wanted(self, key: Key | None) -> bool:
        return self._key is None or (key is not None and str(key) == self._key)

    def _in_ranges(self, unit: str, low: int, high: int) -> Iterator[Attempt]:
        """Ranges may overlap, and each is made into its ticks only when its turn has come."""
        prefix = history.unit_prefix(RANGE, unit)
        heads: list[tuple[int, int, Attempt, Iterator[Attempt]]] = []

        def push(serial: int, rest: Iterator[Attempt]) -> None:
            if attempt := next(rest, None):
                heapq.heappush(heads, (-to_micros(attempt.time), serial, attempt, rest))

        def pop_later_than(time: int) -> Iterator[Attempt]:
            while heads and -heads[0][0] > time:
                _, serial, attempt, rest = heapq.heappop(heads)
                yield attempt
                push(serial, rest)

        ranges = self._backwards(prefix + history.time_key(low), prefix + END)
        for serial, (key, stored) in enumerate(ranges):
            cause = self._decoded(stored)
            yield from pop_later_than(cause.time)
            push(serial, self._ticks_in(key, cause, low, high))
        yield from pop_later_than(EARLIEST)

    def _ticks_in(self, key: bytes, cause: Cause, low: int, high: int) -> Iterator[Attempt]:
        """Newest first. A long range is made a block at a time, from the last block needed."""
        source = self.graph.units.get(cause.unit)
        if not isinstance(source, Scheduled) or cause.first is None or cause.first >= high:
            return
        span = to_datetime(cause.first), to_datetime(cause.time)
        ticks_from = partial(source.ticks_in, cause.recipe, *span)
        blocks = range(max(0, cause.size - self.graph.limits.history), cause.size, _READ_AT_ONCE)
        if cause.time >= high:
            end = bisect_left(blocks, high, key=lambda skip: to_micros(next(ticks_from(skip))[0]))
            blocks = blocks[:end]
        for skip in reversed(blocks):
            block = list(islice(ticks_from(skip), min(_READ_AT_ONCE, cause.size - skip)))
            for time, event in reversed(block):
                if (micros := to_micros(time)) < low:
                    return
                own = cause.key_in(event)
                is_apart = cause.apart and history.key_hash(own).hex() in cause.apart
                if micros < high and self._is_wanted(own) and not is_apart:
                    yield Attempt(key, cause, time, event)

    def _decoded(self, stored: bytes) -> Cause:
        return Cause(**self.graph.variables.unpack(stored))


def _instant(attempt: Attempt | _Stored) -> int:
    """Times of one zone compare by the clock on the wall, which repeats an hour each autumn."""
    return history.time_of(attempt.id) if isinstance(attempt, _Stored) else to_micros(attempt.time)
