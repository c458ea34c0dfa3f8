"""How a Scheduler or a Generator runs."""

import logging
import random
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, Literal

from flowkit import Event, check_storable, duration, zone
from flowkit_units.time.series import NO_END, Cursor, Request, Series, TickRules
from flowkit_units.time.tick_events import TickFields, Ticks
from flowkit_units.time.tick_outcomes import TickOutcomes
from flowkit_units.time.tick_recipes import Recipe
from flowkit_units.time.tick_settings import check_range
from flowkit_units.time.tick_shards import TickShard, shard_from
from flowkit_units.time.timetable import MICROSECOND


class Ticker(TickOutcomes):
    """Emits one series of ticks for each `do`, in turn. Only the last can have future ticks."""

    _series: Series | None = None
    _last_triggered: datetime | None = None

    def endless(self) -> bool:
        return super().endless() and (self._series is None or self._series.until == NO_END)

    def clock_field(self) -> str | None:
        return self.time_field or None

    # Starting

    def open(self) -> None:
        super().open()
        self._rules = self._read_rules()
        self._names = TickFields(self.time_field, self.counter_field, self.previous_field)
        self._queue = self.ctx.queue("requests", Request, holds_events=False)
        self._saved = self.ctx.table("progress", list, lasting=True)
        saved: list[Any] = self._saved.get("", [None, None])
        self._last_tick, self._lateness, *cursor = saved
        self._goal = range(0)
        """The counters of the backlog that `progress` reports on."""
        if self._queue:
            self._series = Series(self._rules, self._queue[0], Cursor(*cursor))

    def _read_rules(self) -> TickRules:
        shift = self.shift()
        if self.ctx.backfill:
            until = self.ctx.backfill[1] + shift
            return TickRules(self.timetable(), until, None, timedelta(), shift, None)
        until = NO_END if self.end is None else self.read_instant(self.end) + shift
        fired = self.ctx.table("fired", bool, lasting=True)
        jitter = duration(self.jitter or timedelta())
        return TickRules(self.timetable(), until, self.limit, jitter, shift, fired)

    def begin(self) -> None:
        if self.ctx.backfill:
            request, start = self._request({}, None), self.ctx.backfill[0]
            self._submit(replace(request, start=start, origin="event"))
        elif self.autostart:
            request = self._request({}, None)
            if self._rules.until <= request.start and request.origin == "now":
                self.ctx.log(f"The end, {self.end}, has already passed.", logging.WARNING)
            self._submit(request)

    def resume(self) -> None:
        if self._series is None or self.ctx.backfill:
            return
        self._follow_edits(self._series)
        assert self.ctx.down_since
        self.unpaused(self.ctx.down_since)

    def unpaused(self, since: datetime) -> None:
        if self._series is None:
            return
        if self.may_drop_missed():
            self._drop_missed(self._series, since)
        if not self.ctx.due:
            self._series.cursor.awaited = None  # so that a missed tick is not reported as late

    def _follow_edits(self, series: Series) -> None:
        request, cursor, fresh = series.request, series.cursor, self._request({}, None)
        was = request.start if request.origin == "setting" else None
        now = fresh.start if fresh.origin == "setting" else None
        if request.origin != "event" and was != now:
            request.start, request.origin = fresh.start, fresh.origin
            if not cursor.counter:
                request.anchor, cursor = fresh.anchor, Cursor(fresh.start + self._rules.shift)
            elif now and now >= cursor.position:
                request.anchor, cursor = (
                    fresh.anchor,
                    Cursor(now + self._rules.shift, cursor.counter),
                )
        if self._rules.timetable.is_one_stride:
            request.anchor = self.alignment() or cursor.previous or request.anchor
        self._queue.save(0)
        self._series = Series(self._rules, request, cursor)

    def _drop_missed(self, series: Series, down: datetime) -> None:
        since = down + MICROSECOND
        awaited = series.cursor.awaited
        if awaited and (self.ctx.due or awaited > down):  # no tick was due when the flow stopped
            since = series.cursor.position
        if len(self._queue) > 1:
            series, since = Series(self._rules, self._queue[-1]), down + MICROSECOND
        self.drop_missed(series, since, self.ctx.horizon())
        self._queue.save(-1)

    # Input

    def on_do(self, event: Event) -> None:
        if self.ctx.backfill:
            if self.ctx.durable:
                check_storable(event)
            if self._queue:  # a rerun has no series
                self._queue[0].fields = event
                self._queue.save(0)
                self.ctx.wake()
            return
        request = self._request(event, self.start_in(event))
        if (end := self.end_in(event)) is not None:
            request.until, request.has_own_end = end + self._rules.shift, True
        elif self.end is not None:
            end = self.read_instant(self.end)
        check_range(request.start, end or NO_END)
        self._submit(request)

    def on_stop(self, event: Event) -> None:
        if self.ctx.backfill or self._series is None:
            return
        if len(self._queue) == 1 and self._series.next_tick() is None:
            return
        if (end := self.end_in(event)) is None:
            while self._queue:
                self._queue.popleft()
            self._series = None
        else:
            for index in range(len(self._queue)):
                self._cut(index, end + self._rules.shift)
        self.ctx.wake()

    def _request(self, fields: Event, start: datetime | None) -> Request:
        origin: Literal["event", "setting", "now"] = "event"
        if start is None and self.start is not None:
            start, origin = self.read_instant(self.start), "setting"
        elif start is None:
            start, origin = self.ctx.horizon(), "now"
        return Request(fields, start, origin, self.alignment() or start, random.getrandbits(32))

    def _submit(self, request: Request) -> None:
        self._queue.append(request)
        if len(self._queue) > 1:
            self._cut(-2, self.ctx.horizon() + MICROSECOND)
        else:
            self._series, self._goal = Series(self._rules, request), range(0)
        self.ctx.wake()

    def _cut(self, index: int, until: datetime) -> None:
        request = self._queue[index]
        request.until = min(request.until, until)
        self._queue.save(index)
        if self._series and self._series.request is request:
            self._series.forget_walk()

    # Output

    def next_due(self) -> datetime | None:
        while self._series is not None:
            due = self._series.next_due(self.ctx.horizon())
            if due and self.ctx.backfill and not self.autostart:
                # The `do` that supplies the ticks' fields comes at the very start of the range.
                return max(due, self.ctx.backfill[0] + MICROSECOND)
            if due or len(self._queue) == 1:
                return due
            self._queue.popleft()
            self._series, self._goal = Series(self._rules, self._queue[0]), range(0)
        return None

    def pull(self) -> bool:
        assert self._series is not None
        series, now = self._series, self.ctx.now()
        if series.at_gap():
            self._skip(series)
        if ticks := series.take(self.ctx.horizon(), singly=self.overlap != "allow"):
            recipe = self._recipe(series, ticks.counter, ticks.previous)
            if not ticks.counter:
                self.ctx.break_series()
            if self.overlap == "skip" and self.ctx.ticks_under_way():
                self._note_skipped(ticks.times[0], ticks.times[-1], len(ticks.times), recipe)
                self.ctx.log(
                    f"Skipped the tick of {ticks.times[0].isoformat()} (overlap).", logging.WARNING
                )
            else:
                events = self._names.events(ticks, series.request.fields)
                self.emit_ticks(events, ticks.times, None if self._rules.timetable.once else recipe)
            self._last_tick = ticks.times[-1]
            if (awaited := series.cursor.awaited) and awaited <= now:
                series.cursor.awaited, self._lateness = None, (now - awaited).total_seconds()
        return False

    def trigger(self, at: datetime) -> None:
        """The tick has no number, and is never dated before one that has already left."""
        earlier = filter(None, (self._last_tick, self._last_triggered))
        self._last_triggered = at = max([at, *(tick + MICROSECOND for tick in earlier)])
        times = [at.astimezone(zone(self.timezone))]
        fields = (
            self._queue[-1].fields if self._queue else {}
        ) | self._rules.timetable.first_fields
        [event] = self._names.events(Ticks(times, None, 0, None), fields)
        if self.counter_field:
            event[self.counter_field] = None
        self.ctx.break_series()  # scheduled ticks may be held back, or skipped, on either side
        self.emit_ticks([event], times, None)
        self.ctx.break_series()

    def _recipe(self, series: Series, counter: int, previous: datetime | None) -> Recipe:
        request, timetable = series.request, self._rules.timetable.arguments
        return Recipe(timetable, request.anchor, self._names, request.fields, counter, previous)

    @classmethod
    def ticks_in(
        cls, recipe: Any, first: datetime, last: datetime, skip: int
    ) -> Iterator[tuple[datetime, Event]]:
        return Recipe(*recipe).ticks(first, last, skip)

    def _note_skipped(self, first: datetime, last: datetime, count: int, recipe: Recipe) -> None:
        self.ctx.count("skipped", count)
        self.ctx.note_ticks(first, last, count, recipe, skipped=True)

    def _skip(self, series: Series) -> None:
        cursor = series.cursor
        first, recipe = series.upcoming(), self._recipe(series, cursor.counter, cursor.previous)
        skipped = series.skip()
        self._queue.save(0)
        if skipped:
            self._note_skipped(first, cursor.previous or first, skipped, recipe)
            message = f"Skipped {skipped:,} of the ticks missed while down or paused (catch_up)."
            self.ctx.log(message, logging.WARNING)

    def flush(self) -> None:
        cursor = vars(self._series.cursor).values() if self._series else ()
        self._saved.put("", [self._last_tick, self._lateness, *cursor])

    def queued(self) -> int:
        return max(len(self._queue) - 1, 0)

    # Shards

    def next_shard(self, after: TickShard | None, size: int) -> TickShard | str | None:
        series = self._series
        if self._rules.jitter or self._rules.timetable.once:
            return 'ticks with "jitter" or "at" cannot be split'
        if (
            series is None
            or series.request.gaps
            or (series.cursor.awaited and not self.ctx.backfill)
        ):
            return None
        start = after.end if after else series.cursor
        return shard_from(series, self._names, start, size, self.ctx.horizon())

    def skip_shard(self, shard: TickShard, lines: int, events: int) -> int:
        start, last = shard.start, shard.end.previous
        assert self._series and last
        recipe = self._recipe(self._series, start.counter, start.previous)
        if not start.counter:
            self.ctx.break_series()
        self.ctx.note_ticks(
            self._series.upcoming(), last, shard.end.counter - start.counter, recipe
        )
        self._series = Series(self._rules, self._queue[0], replace(shard.end))
        self._last_tick = shard.end.previous
        return 0

    # Reporting

    def status(self) -> Event:
        now = self.ctx.horizon()
        every = [self._series] if self._series else []
        every += [Series(self._rules, request) for request in list(self._queue)[1:]]
        return {
            "last_tick": self._last_tick,
            "next_tick": next(filter(None, map(Series.next_tick, every)), None),
            "backlog": sum(series.backlog(now) for series in every),
            "lateness": self._lateness,
        }

    def progress(self) -> tuple[float, float] | None:
        """Counts the ticks that have ended, since those that were emitted may only be queued."""
        series, backfill = self._series, self.ctx.backfill
        if series is None:
            return None
        emitted = series.cursor.counter
        ended = max(0, emitted - self.ctx.open_ticks())
        if ended not in self._goal:  # counting decades takes a moment, so it is done once
            backlog = series.backlog(backfill[1] if backfill else self.ctx.horizon())
            self._goal = range(0 if backfill else ended, emitted + backlog)
        only_waiting = emitted >= self._goal.stop and not self.ctx.ticks_under_way()
        if only_waiting or ended not in self._goal or (len(self._goal) == 1 and not backfill):
            return None
        return ended - self._goal.start, len(self._goal)
