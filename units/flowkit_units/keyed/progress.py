"""How far time has got for a unit that holds events: by the flow's clock, or by the events'."""

import logging
from collections.abc import Callable
from datetime import datetime
from typing import Any

from flowkit import Context, Lane
from flowkit_units.keyed.micros import DAY, FOREVER, NEVER, SECOND, micros, moment

_LATEST_TIMER = micros(datetime(9999, 1, 1))
_FEW = 10
"""So many events far ahead of the clock, with none before them, may all be wrong."""


class Progress:
    """Flow time. It owns the unit's one timer, which must call `look_again`."""

    on_trial = 0
    """How many events there have been, if they are few and all far ahead of the clock."""
    plausible = FOREVER
    """The latest time that is believed."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._timer = FOREVER
        self._ended = False

    @property
    def mark(self) -> int:
        """Whatever ends at or before this is over."""
        return FOREVER if self._ended else self._now()

    def enter(self) -> None:
        """Prepare for the events of a new batch."""

    def retract(self, at: int) -> bool:
        """While `on_trial`: start afresh, if an event of this time shows that those were wrong."""
        return False

    def mark_after(self, at: int) -> int:
        """What `mark` would be after an event of this time."""
        return self.mark

    def note(self, at: int) -> None:
        """Take account of an event that was accepted."""

    def catch_up(self) -> None:
        """Move on as far as is safe between batches."""

    def look_again(self) -> None:
        self._timer = FOREVER

    def finish(self, last_end: int) -> None:
        """Move past all that is held."""
        self._ended = True

    def plan(self, next_end: int | None) -> None:
        """Once all that is over has been dealt with: look again by the time more may be."""
        self._ended = False
        due = FOREVER if next_end is None else self._reached_at(next_end)
        if due < min(self._timer, _LATEST_TIMER):
            self._timer = due
            self._ctx.set_timer("progress", moment(due))

    def flush(self) -> None:
        """Save what a restart needs."""

    def _reached_at(self, end: int) -> int:
        return end

    def _now(self) -> int:
        return micros(self._ctx.now())


class Watermark(Progress):
    """Event time: that of the slowest lane that may still bring events, less `lateness`.

    A lane that has been quiet for `idle`, with no event on its way, is not waited for. Once
    all are quiet, event time goes on from the newest event at the pace of flow time.

    An event that leaps over a day ahead of both the clock and all before it moves nothing, unless
    those were so far ahead of the clock already that it is no guide. If they were only the first
    few, and an ordinary event follows, they are taken to have been wrong and the mark goes back.
    """

    def __init__(
        self, ctx: Context, lateness: int, idle: int | None, end_of: Callable[[int], int]
    ) -> None:
        """`end_of` gives the mark at which the unit is done with an event of some time."""
        super().__init__(ctx)
        self._lateness, self._idle, self._end_of = lateness, idle, end_of
        self._table = ctx.table("watermark", list)
        self._saved: list[Any] = self._table.get("") or [NEVER, []]
        mark, lanes, *on_trial = self._saved
        self.on_trial = sum(on_trial)
        self._mark: int = mark
        self._newest: dict[Lane, int] = {tuple(lane): at for lane, at in lanes}
        self._heard: dict[Lane, int] = {}
        """The flow time of each lane's last event. That of () is where listening began."""
        self._lanes: list[Lane] = []
        self._ceiling = NEVER
        self._entered_at = NEVER
        self._unheard = False
        self._doubted = False

    @property
    def mark(self) -> int:
        return self._mark

    def enter(self) -> None:
        lane = self._ctx.lane()
        self._lanes = [lane[:end] for end in range(1, len(lane) + 1)]
        others = [other for other in self._ctx.open_lanes() if other not in self._lanes]
        self._ceiling = self._slowest(others)
        self._entered_at, self._unheard = self._now(), True
        self.plausible = FOREVER
        if self._newest:
            self._believe(max(self._newest.values()))

    def retract(self, at: int) -> bool:
        newest = max(self._newest.values())
        if at > min(self._entered_at + DAY, newest - self._lateness - DAY):
            return False
        self._doubt(newest)
        self._mark, self._newest, self.on_trial = NEVER, {}, 0
        self.enter()
        return True

    def mark_after(self, at: int) -> int:
        if at > self.plausible:
            return self._mark
        # Not the lane's newest: a Switch may have sent later events of this batch ahead.
        mark = (at if at < self._ceiling else self._ceiling) - self._lateness
        return mark if mark > self._mark else self._mark

    def note(self, at: int) -> None:
        if at > self.plausible:
            self._doubt(at)
            return
        if self.on_trial or not self._newest:
            suspect = at > self._entered_at + DAY and self.on_trial < _FEW
            self.on_trial = self.on_trial + 1 if suspect else 0
        if at + DAY > self.plausible or not self._newest:
            self._believe(at)
        if self._unheard:
            self._heard.setdefault((), self._entered_at)
            self._heard |= dict.fromkeys(self._lanes, self._entered_at)
            self._unheard = False
        for lane in self._lanes:
            if at > self._newest.get(lane, NEVER):
                self._newest[lane] = at
        self._mark = self.mark_after(at)

    def catch_up(self) -> None:
        if lanes := self._ctx.open_lanes():
            self._raise_to(self._slowest(lanes) - self._lateness)

    def look_again(self) -> None:
        super().look_again()
        self.catch_up()
        if self._idle is None or not self._newest:
            return
        now = self._now()
        began = self._heard.setdefault((), now)  # time spent down is no sign of a quiet source
        lanes = self._ctx.open_lanes()
        recent = [lane for lane in lanes if self._heard.get(lane, began) + self._idle > now]
        if active := recent + self._ctx.busy_lanes():
            self._raise_to(self._slowest(active) - self._lateness)
        else:
            # Stopping at the last end spares a source that delivers each period once it is over.
            last_end = self._end_of(max(self._newest.values()))
            self._raise_to(min(now - self._lag(self._idle), last_end))

    def finish(self, last_end: int) -> None:
        self._raise_to(last_end)

    def flush(self) -> None:
        state = [self._mark, [[list(lane), at] for lane, at in self._newest.items()]]
        state += [self.on_trial] if self.on_trial else []
        if state != self._saved:
            self._table.put("", state)
            self._saved = state

    def _believe(self, newest: int) -> None:
        now = self._entered_at
        self.plausible = FOREVER if newest > now + DAY else max(now, newest) + DAY

    def _doubt(self, at: int) -> None:
        if not self._doubted:
            self._doubted = True
            ahead = f"An event is dated {moment(min(at, _LATEST_TIMER)).date()}, far ahead of"
            self._ctx.log(
                f"{ahead} the clock. It is kept, but makes nothing late.", logging.WARNING
            )

    def _reached_at(self, end: int) -> int:
        if self._idle is None or not self._newest:
            return FOREVER
        now = self._now()
        self._heard.setdefault((), now)
        quiet = [heard + self._idle for heard in self._heard.values() if heard + self._idle > now]
        due = min(quiet) if quiet else end + self._lag(self._idle)
        return due if due > now else now + SECOND  # overdue, so something upstream is busy

    def _lag(self, idle: int) -> int:
        """How far the mark follows behind flow time while every lane is quiet."""
        return max(self._heard.values()) - max(self._newest.values()) + idle + self._lateness

    def _slowest(self, lanes: list[Lane]) -> int:
        return min((self._newest.get(lane, NEVER) for lane in lanes), default=FOREVER)

    def _raise_to(self, mark: int) -> None:
        self._mark = max(self._mark, mark)


class Arrivals(Watermark):
    """For events that are stamped as they arrive. No lane can bring an older one."""

    def catch_up(self) -> None:
        self._raise_to(self._now())

    def _reached_at(self, end: int) -> int:
        return end
