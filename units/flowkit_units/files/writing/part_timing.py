"""Decides when staged rows must appear, and holds back whatever has to wait for that."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from flowkit import AwaitsTicks, Context, Event

_TIMER = "part"


class PartTiming:
    """`cut` has every part that is open published with the next checkpoint."""

    def __init__(self, ctx: Context, every: timedelta, cut: Callable[[], None]) -> None:
        self._ctx, self._every, self._cut = ctx, every, cut
        self._timer = ctx.delay_queue("part_every", lambda *_: cut(), holds_events=False)
        self._ticks = ctx.queue("awaited", str)
        """The causes that have rows in open parts, and a Barrier to pass."""
        ctx.after_earlier_events(self._ticks, self._tick_has_arrived)
        self._awaited = set(self._ticks)
        self._has_barrier = False
        self._held = ctx.table("held", dict)
        """The causes that wait for a checkpoint's parts, each with any event for `closed`."""
        self._being_committed = sorted(self._held)
        self._next = max(self._held, default=0) + 1
        self._parts = ctx.table("closed_parts", list)
        """For each target, the parts since its last `close`."""

    def start(self) -> None:
        """After the parts that a kill left open have been published."""
        self._has_barrier = any(isinstance(x.unit, AwaitsTicks) for x in self._ctx.downstream())
        self.committed()

    def note_rows(self) -> None:
        """The rows that are being handled have gone to an open part."""
        if self._has_barrier and (cause := self._ctx.cause()) and cause.id not in self._awaited:
            self._awaited.add(cause.id)
            self._ticks.append(cause.id)

    def _tick_has_arrived(self, cause: str) -> None:
        self._awaited.discard(cause)
        self._cut()
        self._hold({})

    def note_part(self, target: str, location: str) -> None:
        if self._ctx.fed("close") and self._ctx.linked("closed"):
            self._parts.put(target, [*self._parts.get(target, []), location])

    def emit_closed(self, target: str, event: Event) -> None:
        """The event waits for its `parts`, whose numbers are known only once they are written."""
        self._hold({"target": target, "event": event})

    def _hold(self, note: dict[str, Any]) -> None:
        self._held.save(self._next, note | {"cause": self._ctx.hold_cause()})
        self._next += 1

    def flush(self, *, has_open_parts: bool) -> None:
        self._being_committed = sorted(self._held)
        # A backfill's clock races ahead, and would cut a part for each tick.
        if has_open_parts and not (self._timer or self._ctx.backfill):
            self._timer.put(self._ctx.now() + self._every, {}, _TIMER)
        elif self._timer and not has_open_parts:
            self._timer.cancel(_TIMER)

    def committed(self) -> None:
        ctx = self._ctx
        for note in map(self._held.pop, self._being_committed):
            before = ctx.adopt_cause(note["cause"])
            if "event" in note:
                parts = self._parts.get(note["target"], [])
                self._parts.discard(note["target"])
                ctx.emit_after_commit("closed", [note["event"] | {"parts": parts}])
            ctx.release_cause(note["cause"])
            ctx.adopt_cause(before)
        self._being_committed = []
