"""What Join and Dedupe share: entries that last for `within`, in flow time or in event time."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

from flowkit import Duration, Event, FieldName, Unit, Zone, to_micros, zone
from flowkit_units.keyed.entries import Entries
from flowkit_units.keyed.micros import FOREVER, SECOND, length, micros
from flowkit_units.keyed.progress import Progress, Watermark

_IDLE = 5 * SECOND


class Expiring(Unit):
    within: Duration | None = None
    time_field: FieldName | None = None
    """Measure `within` by the time in this field, and not by the clock. A file or a backlog then
    gives the same results as its events did live."""
    lateness: Duration = "0s"
    """With `time_field`: how far events may be out of order."""
    timezone: Zone | None = None
    """With `time_field`: the zone of times with no offset."""

    timers_keep_running = False

    def problems(self) -> Iterable[tuple[str, str]]:
        if self.within is not None and not length(self.within):
            yield "within", "this must be longer than no time. Write null for no limit."
        if length(self.lateness) and not self.time_field:
            yield "lateness", 'only events with a "time_field" can be late.'

    def open(self) -> None:
        self.span = length(self.within) or FOREVER
        self.entries = Entries(self.ctx, self.span, self.time_of)
        self._zone = zone(self.timezone)
        self.clock = Progress(self.ctx)
        if self.time_field:
            lateness = length(self.lateness)
            self.clock = Watermark(self.ctx, lateness, _IDLE, lambda at: at + self.span)

    def resume(self) -> None:
        self._plan()

    def timer(self, key: str) -> None:
        self.clock.look_again()
        self.expire(self.clock.mark)
        self._plan()

    def flush(self) -> None:
        self.clock.flush()
        self.entries.flush()

    def status(self) -> Event:
        return {"held": len(self.entries.held)}

    # For subclasses

    def time_of(self, entry: Any) -> int:
        raise NotImplementedError

    def expire(self, mark: int) -> None:
        for key in self.entries.expired(mark):
            self.entries.pop(key)

    def take_each(
        self,
        port: str,
        events: list[Event],
        key_of: Callable[[Event], Hashable],
        take: Callable[[Event, Hashable, int], None],
    ) -> None:
        """Call `take(event, key, time)` for each, once all that has expired by then is gone."""
        self.clock.enter()
        time_field, now = self.time_field, to_micros(self.ctx.now())
        if not time_field and self.entries.next_end <= now:
            self.expire(now)
        for event in events:
            try:
                key = key_of(event)
                take(event, key, self._advance(event[time_field]) if time_field else now)
            except (LookupError, ValueError, TypeError, OverflowError, RecursionError) as error:
                self.ctx.fail(event, error, port)
        self._plan()

    def _advance(self, time: Any) -> int:
        at = micros(time, self._zone)
        if self.clock.on_trial:
            self.clock.retract(at)
        self.clock.note(at)
        if self.entries.next_end <= self.clock.mark:
            self.expire(self.clock.mark)
        return at

    def _plan(self) -> None:
        end = self.entries.next_end
        self.clock.plan(None if end == FOREVER else end)
