from bisect import bisect_left, insort
from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from typing import Any

from flowkit import Duration, Edit, Event, FieldName, FieldNames, GuardsRecovery, Letter, Redo
from flowkit_units.keyed.combining import combined
from flowkit_units.keyed.expiring import Expiring
from flowkit_units.keys import restored, short_key_function
from flowkit_units.lists import listed


class Join(Expiring, GuardsRecovery):
    """Pair each event on `left` with one on `right` that has the same key, oldest first.

    The pair leaves as one event. An event that finds no partner in time, or by the end of input,
    leaves by `unmatched`.
    """

    key: FieldNames
    """The fields in which partners agree."""
    within: Duration | None = None
    """Partners are less than this apart. By default an event waits until the end of input."""
    prefix: FieldName = "right_"
    """Put before the name of a right field that the left event has too."""
    side_field: FieldName | None = None
    """A field in which an unmatched event is told its side, `left` or `right`."""

    outputs = ("out", "unmatched")

    @property
    def needs_clock(self) -> bool:  # type: ignore[override]
        return self.goes_by_the_clock

    def problems(self) -> Iterable[tuple[str, str]]:
        yield from super().problems()
        if not self.prefix:
            yield "prefix", 'without one, fields would be overwritten. Write one such as "right_".'

    def open(self) -> None:
        super().open()  # an entry is [time, serial, side, key, event, cause], under its serial
        self._key_of, self._key_fields = short_key_function(self.key), listed(self.key)
        self._serial = 0
        self._replayed: set[int] = set()
        """The serials of the entries that a replay has brought."""
        self._waiting: dict[str, dict[Hashable, list[list[Any]]]] = {"left": {}, "right": {}}
        """For each side and key, its entries in order."""
        for entry in sorted(self.entries.entries.values()):
            serial, side, key = entry[1:4]
            self._waiting[side].setdefault(restored(key), []).append(entry)
            self._serial = max(self._serial, serial)
        if self.within:
            self.ctx.holds_events(self.entries.expiry_span, reorders=True)

    def state_settings(self) -> Mapping[str, Any]:
        return {"key": listed(self.key), **super().state_settings()}

    def cost_of(self, edit: Edit) -> str | None:
        return 'the events that wait leave by "unmatched"' if "entries" in edit.held else None

    def set_aside(self, edit: Edit) -> None:
        self.finish()

    def expiry(self, entry: list[int]) -> int:
        return entry[0] + self.span

    def replay_obstacle(self, letter: Letter) -> str | None:
        if len(letter.reaches) != 1:
            return None
        partners = self._waiting["right" if "left" in letter.reaches else "left"]
        has_key = letter.event.keys() >= set(self._key_fields)
        waits = self._key_of(letter.event) in partners if has_key else bool(partners)
        gone = letter.run_finished or (self.within and not waits)
        return _partner_is_gone(has_cause=bool(letter.cause)) if gone else None

    def redo_obstacle(self, redo: Redo) -> str | None:
        lacks = map(self.ctx.left_out, self._waiting)
        return next((lack.reason for lack in lacks if lack and lack.entirely), None)

    def batch_left(self, events: list[Event]) -> None:
        self._take_all(events, "left", "right")

    def batch_right(self, events: list[Event]) -> None:
        self._take_all(events, "right", "left")

    def _take_all(self, events: list[Event], side: str, other_side: str) -> None:
        cause = self.ctx.cause()
        self._is_replay = bool(cause and cause.replayed and not self.ctx.force)
        self.take_each(side, events, self._key_of, partial(self._take, side, other_side))

    def finish(self) -> None:
        for entry in sorted(self.entries.entries.values()):
            self._give_up(entry)

    def expire(self, key: Hashable) -> None:
        self._give_up(self.entries[key])

    def _take(self, side: str, other_side: str, event: Event, key: Hashable, at: int) -> None:
        if candidates := self._waiting[other_side].get(key):
            # By the clock, whatever has not expired is a partner: downtime does not count.
            place = bisect_left(candidates, [at - self.span + 1]) if self.time_field else 0
            if place < len(candidates) and candidates[place][0] - at < self.span:
                partner, cause = self._withdraw(other_side, key, place)
                if self.ctx.is_superseded(cause):
                    self._take(side, other_side, event, key, at)
                elif side == "left":
                    self.ctx.emit("out", combined(event, partner, self._key_fields, self.prefix))
                else:  # a pair follows from its left event
                    self._emit_for(
                        cause, "out", combined(partner, event, self._key_fields, self.prefix)
                    )
                return
        self.entries.check(event)
        self.entries.check_room(self._serial + 1)
        self._serial += 1
        entry = [at, self._serial, side, key, event, self.ctx.hold_cause()]
        self.entries.save(self._serial, entry)
        if self._is_replay:
            self._replayed.add(self._serial)
        insort(self._waiting[side].setdefault(key, []), entry)

    def _give_up(self, entry: list[Any]) -> None:
        side, key = entry[2], restored(entry[3])
        event, cause = self._withdraw(side, key, bisect_left(self._waiting[side][key], entry[:2]))
        if self.ctx.is_superseded(cause):
            return
        own = self.ctx.adopt_cause(cause)
        if entry[1] in self._replayed:
            self.ctx.refuse(side, [event], _partner_is_gone(has_cause=True))
        else:
            self.ctx.emit(
                "unmatched", {**event, self.side_field: side} if self.side_field else event
            )
        self.ctx.adopt_cause(own)

    def _emit_for(self, cause: bytes | None, port: str, event: Event) -> None:
        own = self.ctx.adopt_cause(cause)
        self.ctx.emit(port, event)
        self.ctx.adopt_cause(own)

    def _withdraw(self, side: str, key: Hashable, place: int) -> tuple[Event, bytes | None]:
        waiting = self._waiting[side]
        entry = waiting[key].pop(place)
        if not waiting[key]:
            del waiting[key]
        event, cause = self.entries.pop(entry[1])[-2:]
        self.ctx.release_cause(cause)
        return event, cause


def _partner_is_gone(*, has_cause: bool) -> str:
    way_out = ' Run its tick again with "flowkit rerun FLOW --failed".' if has_cause else ""
    return f"the event's partner is gone, so it would make no pair.{way_out}"
