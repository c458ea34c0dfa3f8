"""What Join and Dedupe share: entries that last for `within`, in flow time or in event time."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

from flowkit import LATEST, Duration, Event, FieldName, Stateful, Unit, Zone, zone
from flowkit_units.micros import SECOND, length, micros

_IDLE = 5 * SECOND


class Expiring(Unit, Stateful):
    within: Duration | None = None
    time_field: FieldName | None = None
    """Measure `within` by the time in this field, and not by the clock. A file or a backlog then
    gives the same results as its events did live."""
    lateness: Duration = "0s"
    """With `time_field`: how far events may be out of order."""
    timezone: Zone | None = None
    """With `time_field`: the zone of times with no offset."""

    def problems(self) -> Iterable[tuple[str, str]]:
        if self.within is not None and not length(self.within):
            yield "within", "this must be longer than no time. Write null for no limit."
        if length(self.lateness) and not self.time_field:
            yield "lateness", 'only events with a "time_field" can be late.'

    def open(self) -> None:
        ctx, self.span = self.ctx, length(self.within) or LATEST
        self.entries: Any = ctx.table(
            "entries", object, expires=self.expiry if self.within else None
        )
        self._zone = zone(self.timezone)
        self._next_expiry = LATEST
        """No entry expires before this."""
        if self.time_field:
            lateness, idle = length(self.lateness), _IDLE if self.within else None
            self.watermark = ctx.event_watermark(
                self._on_advance, self.time_field, lateness, idle, lambda at: at + self.span
            )
        else:
            self.watermark = ctx.flow_watermark(self._on_advance)

    def state_settings(self) -> Mapping[str, Any]:
        by_event_time = {"timezone": str(zone(self.timezone))} if self.time_field else {}
        return {"time_field": self.time_field or None, **by_event_time}

    def resume(self) -> None:
        self._plan()

    def status(self) -> Event:
        return {"held": len(self.entries)}

    # For subclasses

    @property
    def goes_by_the_clock(self) -> bool:
        return self.within is not None and not self.time_field

    def expiry(self, entry: Any) -> int:
        raise NotImplementedError

    def expire(self, key: Hashable) -> None:
        self.entries.pop(key)

    def take_each(
        self,
        port: str,
        events: list[Event],
        key_of: Callable[[Event], Hashable],
        take: Callable[[Event, Hashable, int], None],
    ) -> None:
        """Call `take(event, key, time)` for each, once all that has expired by then is gone."""
        time_field, now = self.time_field, self.watermark.enter()
        if self.goes_by_the_clock:
            self._expire_what_is_over()
        for event in events:
            try:
                key = key_of(event)
                take(event, key, self._advance(event[time_field]) if time_field else now)
            except (LookupError, ValueError, TypeError, OverflowError, RecursionError) as error:
                self.ctx.fail(event, error, port)
        if self.within:
            self._plan()

    def _advance(self, time: Any) -> int:
        at, watermark = micros(time, self._zone), self.watermark
        if watermark.on_trial:
            watermark.retract(at)
        watermark.note(at)
        if self._next_expiry <= watermark.mark:
            self._expire_what_is_over()
        if at + self.span < self._next_expiry:
            self._next_expiry = at + self.span
        return at

    def _on_advance(self) -> None:
        self._expire_what_is_over()
        self._plan()

    def _expire_what_is_over(self) -> None:
        for key in self.entries.expired(self.watermark.mark):
            self.expire(key)
        self._next_expiry = LATEST if (at := self.entries.next_expiry()) is None else at

    def _plan(self) -> None:
        at = self.entries.next_expiry()
        self._next_expiry = LATEST if at is None else at
        self.watermark.plan(at)
