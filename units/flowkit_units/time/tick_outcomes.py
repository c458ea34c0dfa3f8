"""What a Scheduler does about the fate of its ticks: `done`, `failed`, `overdue` and `overlap`."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from flowkit import Event, Scheduled, duration
from flowkit_units.time.tick_settings import TickSettings

_MOST_ALERTS_REMEMBERED = 100_000


class TickOutcomes(TickSettings, Scheduled):
    outputs = ("out", "done", "failed", "overdue")

    def open(self) -> None:
        ctx = self.ctx
        self._deadline = None if self.deadline is None or ctx.backfill else duration(self.deadline)
        self._deadlines = None
        if self._deadline is not None:
            self._deadlines = ctx.delay_queue("deadlines", self._overdue, holds_events=False)
        self._last_alerts: dict[Any, datetime] = {}
        """When this invocation last emitted `overdue`, for each key or else for None."""
        if self.overlap != "allow" or self._deadlines is not None or self._reports_outcomes():
            ctx.track_ticks()

    def _reports_outcomes(self) -> bool:
        return self.ctx.linked("done") or self.ctx.linked("failed")

    def may_tick(self, missed: bool) -> bool:
        waits = self.overlap == "wait" or (self.overlap == "skip" and missed)
        return not (waits and self.ctx.ticks_under_way())

    def emit_ticks(self, events: list[Event], times: Sequence[datetime], recipe: Any) -> None:
        """Emit ticks, and start the wait for their deadlines."""
        causes = self.ctx.emit_ticks("out", events, times, recipe)
        if self._deadlines is not None and self._deadline is not None:
            now = self.ctx.now()
            for cause, event, time in zip(causes, events, times, strict=True):
                if (deadline := time + self._deadline) < now:
                    self._overdue(event, cause, deadline)
                else:
                    self._deadlines.put(deadline, event, cause, deadline)

    def tick_ended(self, cause: str, tick: Event, state: str, seconds: float) -> None:
        port = "failed" if state == "failed" else "done"
        if port == "done" and self._deadlines is not None:
            self._deadlines.cancel(cause)
        if self.ctx.linked(port):
            outcome = {**tick, "state": state, "seconds": seconds}
            self.ctx.begin_cause(outcome, port, cause)
            self.ctx.emit_after_commit(port, [outcome])  # by then the tick's files are written

    def _overdue(self, tick: Event, cause: str | None, deadline: datetime) -> None:
        """A deadline that had passed before the last alert belongs to the same catch-up."""
        key, alerts = tick.get(self.key_field() or ""), self._last_alerts
        if key not in alerts or deadline > alerts[key]:
            if len(alerts) >= _MOST_ALERTS_REMEMBERED:
                alerts.clear()
            alerts[key] = self.ctx.now()
            self.ctx.begin_cause(tick, "overdue", cause)
            self.ctx.emit("overdue", tick)
