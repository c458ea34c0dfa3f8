"""The ticks that one `do` asks for, and how far they have got."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from random import Random
from typing import Literal, NamedTuple

from flowkit import Event, Table
from flowkit_units.time.tick_events import Ticks
from flowkit_units.time.timetable import MICROSECOND, Chunk, Once, Timetable

NO_END = datetime.max.replace(tzinfo=UTC)

_MOST_MADE_AHEAD = 32
"""How many future ticks a waiting series may cache. A flow may have thousands of series."""


@dataclass
class Request:
    """What a `do`, or the autostart, asked for."""

    fields: Event
    start: datetime
    origin: Literal["event", "setting", "now"]
    """Where `start` came from."""
    anchor: datetime
    """An instant on which `every` entries tick."""
    seed: int
    """Makes each tick's jitter the same after a restart."""
    until: datetime = NO_END
    """The exclusive bound that events have set."""
    has_own_end: bool = False
    """Whether the `end` setting gives way to `until`."""
    gaps: list[list[datetime]] = field(default_factory=list)
    """The ascending ranges [from, to) that `catch_up` drops once they are reached."""


@dataclass
class Cursor:
    position: datetime
    """Ticks before this have been emitted or skipped."""
    counter: int = 0
    previous: datetime | None = None
    awaited: datetime | None = None
    """When the next tick fires, if no tick was due when `next_due` was last called."""


class TickRules(NamedTuple):
    """What the settings say about every series of a unit."""

    timetable: Timetable
    until: datetime
    limit: int | None
    jitter: timedelta
    shift: timedelta
    """See `TickSettings.shift`."""
    fired: Table[bool] | None
    """The `at` entries that have fired. None in a backfill and for keys, which record none."""


class Series:
    def __init__(self, rules: TickRules, request: Request, cursor: Cursor | None = None) -> None:
        self.rules = rules
        self.request = request
        self.cursor = cursor or Cursor(request.start + rules.shift)
        self._timetable = rules.timetable
        self._once: list[Once] = []
        """The `at` entries still to fire, latest first."""
        if rules.fired is not None and rules.timetable.once:
            self._find_unfired(rules.fired)
        self.forget_walk()

    @property
    def until(self) -> datetime:
        request = self.request
        return request.until if request.has_own_end else min(request.until, self.rules.until)

    def forget_walk(self) -> None:
        """Drop the cached future ticks. Call it after changing the request or the cursor."""
        self._chunks: Iterator[Chunk] | None = None
        self._times: list[datetime] = []
        self._labels: list[Event] | None = None
        self._index = self._stop = 0

    # Advancing

    def take(self, now: datetime, *, singly: bool = False) -> Ticks | None:
        """Some ticks that are due, or those of one instant, which then count as emitted."""
        cursor, limit = self.cursor, self.rules.limit
        if limit is not None and cursor.counter >= limit:
            return None
        if overdue := self._overdue():
            return self._take_overdue(overdue)
        if self._index == self._stop and not self._next_chunk():
            return None
        low, high = self._index, self._due_by(now)
        if singly:
            high = bisect_right(self._times, self._times[low], low, high)
        if limit is not None:
            high = min(high, low + limit - cursor.counter)
        if high == low:
            return None
        times = self._times[low:high]
        previous = cursor.previous or self._period_start(times[0])
        ticks = Ticks(times, self._labels and self._labels[low:high], cursor.counter, previous)
        self._index = high
        self._pass(len(times), times[-1], times[-1] + MICROSECOND)
        return ticks

    def at_gap(self) -> bool:
        if not self.request.gaps:
            return False
        return not (self._overdue() or self._index < self._stop or self._next_chunk())

    def skip(self) -> int:
        """Pass over the gap that has been reached, and say how many ticks it held."""
        cursor = self.cursor
        end = min(self.request.gaps.pop(0)[1], self.until)
        skipped = self._capped(self._count(cursor.position, end))
        if skipped:
            self._pass(skipped, self._timetable.before(end, self.request.anchor), end)
        self.forget_walk()
        return skipped

    def next_due(self, now: datetime) -> datetime | None:
        """When there is next something to emit or to skip, which may be before `now`."""
        cursor = self.cursor
        cursor.awaited = None
        if not self._capped(1):
            return None
        if overdue := self._overdue():
            return overdue.moment
        if self._index == self._stop and not self._next_chunk():
            return self.request.gaps[0][0] if self.request.gaps else None
        due = self._fires_at(self._times[self._index])
        if due <= now:
            return due
        if len(self._times) > _MOST_MADE_AHEAD:
            self.forget_walk()
        cursor.awaited = due
        return due

    def drop_missed(
        self, since: datetime, now: datetime, *, only_latest: bool, window: timedelta | None
    ) -> None:
        """Mark the ticks from `since` to `now` that are not to be caught up on."""
        cursor, anchor = self.cursor, self.request.anchor
        start, end = max(since, cursor.position), min(now + MICROSECOND, self.until)
        if self.rules.limit is not None:
            left = self.rules.limit - cursor.counter
            end = self._timetable.end_of(left, cursor.position, end, anchor)
        kept_from = start
        if only_latest:
            kept_from = max(start, self._timetable.before(end, anchor) or start)
        if window is not None and window < now - kept_from:
            kept_from = min(now - window, end)
        if self._count(start, kept_from):
            earlier = [[low, min(high, start)] for low, high in self.request.gaps if low < start]
            self.request.gaps = [*earlier, [start, kept_from]]
            self.forget_walk()

    # Queries

    def backlog(self, now: datetime) -> int:
        """How many ticks up to `now` have yet to be emitted."""
        if not self._capped(1):  # counting the years since its last tick would take a while
            return 0
        position, end = self.cursor.position, min(now + MICROSECOND, self.until)
        overdue = sum(at.moment < min(position, end) for at in self._once)

        def before(moment: datetime) -> int:
            return self._capped(overdue + self._count(position, min(moment, end)))

        return before(end) - sum(before(high) - before(low) for low, high in self.request.gaps)

    def upcoming(self) -> datetime:
        """The schedule's next instant, whether or not that will be emitted."""
        return self._first_from(self.cursor.position)

    def next_tick(self) -> datetime | None:
        if not self._capped(1):
            return None
        if overdue := self._overdue():
            return overdue.moment
        tick = self.upcoming()
        for low, high in self.request.gaps:
            if low <= tick < high:
                tick = self._first_from(high)
        if tick >= self.until:
            return None
        skipped = self._count(self.cursor.position, tick) if self.request.gaps else 0
        return tick if self._capped(skipped + 1) > skipped else None

    # Reading the timetable

    def _next_chunk(self) -> bool:
        """Get the next chunk, and say whether it has ticks before the end and the next gap."""
        if self._stop < len(self._times):
            return False
        if self._chunks is None:
            self._chunks = self._timetable.chunks(self.cursor.position, self.request.anchor)
        self._times, self._labels = next(self._chunks, ([], None))
        bound = min(self.until, self.request.gaps[0][0]) if self.request.gaps else self.until
        self._index, self._stop = 0, bisect_left(self._times, bound)
        return self._stop > 0

    def _due_by(self, now: datetime) -> int:
        """The index of the first cached tick that is not yet due."""
        times, jitter = self._times, self.rules.jitter
        reached = bisect_right(times, now, self._index, self._stop)
        if not jitter:
            return reached
        index = bisect_left(times, -jitter, self._index, reached, key=lambda tick: tick - now)
        while index < reached and self._fires_at(times[index]) <= now:
            index += 1
        return index

    def _fires_at(self, tick: datetime) -> datetime:
        if not self.rules.jitter:
            return tick
        return tick + self.rules.jitter * Random(self.request.seed + tick.timestamp()).random()

    def _pass(self, count: int, last: datetime | None, position: datetime) -> None:
        cursor = self.cursor
        cursor.counter += count
        cursor.previous, cursor.position = last, position
        while self._once and self._once[-1].moment < position:
            self._mark_fired()

    def _period_start(self, tick: datetime) -> datetime | None:
        return self._timetable.before(tick, self.request.anchor) if self.rules.shift else None

    def _first_from(self, start: datetime) -> datetime:
        chunks = self._timetable.chunks(start, self.request.anchor)
        return next((times[0] for times, _ in chunks), NO_END)

    def _count(self, start: datetime, end: datetime) -> int:
        return self._timetable.count(start, end, self.request.anchor)

    def _capped(self, ticks: int) -> int:
        limit = self.rules.limit
        return ticks if limit is None else max(min(ticks, limit - self.cursor.counter), 0)

    # `at` entries

    def _find_unfired(self, fired: Table[bool]) -> None:
        once, request = self._timetable.once, self.request
        ahead = {place for place, at in once.items() if at.moment >= self.cursor.position}
        if spent := {place for place in ahead if once[place].key in fired}:
            self._timetable = self._timetable.without(spent)
        unfired = {at.key: at for at in once.values() if at.key not in fired}.values()
        first = request.start + self.rules.shift
        covered = [at for at in unfired if request.origin == "now" or at.moment >= first]
        self._once = sorted(covered, key=lambda at: at.moment)[::-1]

    def _overdue(self) -> Once | None:
        """The first unfired `at` entry that lies before the cursor, and so is due at once."""
        if self._once and self._once[-1].moment < min(self.cursor.position, self.until):
            return self._once[-1]
        return None

    def _take_overdue(self, at: Once) -> Ticks:
        self._mark_fired()
        self.cursor.counter += 1
        previous = self._period_start(at.moment)
        return Ticks([at.moment], [at.fields], self.cursor.counter - 1, previous)

    def _mark_fired(self) -> None:
        assert self.rules.fired is not None
        self.rules.fired.put(self._once.pop().key, True)
