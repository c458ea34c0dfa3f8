from bisect import bisect_left, insort
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from flowkit import Duration, Edit, Event, FieldName, FieldNames, GuardsRecovery, Letter, Redo
from flowkit_units.keyed.combining import combined
from flowkit_units.keyed.expiring import Expiring
from flowkit_units.keys import restored, short_key_function
from flowkit_units.lists import listed

Waiting = dict[Hashable, list[list[Any]]]
"""For each key, the entries of one side in order."""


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
        self._pairs: list[Event] = []
        """Pairs that have yet to be emitted, whose waiting halves all had the same cause."""
        self._partners_cause: bytes | None = None
        self._side = "left"
        """The input of the batch that is being taken."""
        self._waiting: dict[str, Waiting] = {"left": {}, "right": {}}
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
        entries, own, others = self.entries, self._waiting[side], self._waiting[other_side]
        shared, prefix, span, is_left = self._key_fields, self.prefix, self.span, side == "left"
        before, cause, all_fit, is_replay = self._serial, None, False, False

        def take(event: Event, key: Hashable, at: int) -> None:
            nonlocal cause, all_fit, is_replay
            while candidates := others.get(key):
                # By the clock, whatever has not expired is a partner: downtime does not count.
                place = bisect_left(candidates, [at - span + 1]) if self.time_field else 0
                if place == len(candidates) or candidates[place][0] - at >= span:
                    break
                _, _, _, _, partner, its_cause = self._withdraw(others, key, place)
                if (self._pairs and its_cause == self._partners_cause) or self._begin(its_cause):
                    left, right = (event, partner) if is_left else (partner, event)
                    self._pairs.append(combined(left, right, shared, prefix))
                    return
            if not all_fit:
                entries.check(event)
                entries.check_room(self._serial + 1)
            if self._serial == before:  # the first to wait does this for the whole batch
                cause, is_replay = self.ctx.hold_cause(len(events)), self._is_replay()
                all_fit = len(events) > 1 and self._all_fit(events)
            self._serial = serial = self._serial + 1
            entries.save(serial, entry := [at, serial, side, key, event, cause])
            if is_replay:
                self._replayed.add(serial)
            if key in own:
                insort(own[key], entry)
            else:
                own[key] = [entry]

        self._side = side
        self.take_each(side, events, self._key_of, take)
        self._emit_pairs()
        if 0 < (waited := self._serial - before) < len(events):
            self.ctx.release_cause(cause, len(events) - waited)

    def _is_replay(self) -> bool:
        cause = self.ctx.cause()
        return bool(cause and cause.replayed and not self.ctx.force)

    def _all_fit(self, events: list[Event]) -> bool:
        try:
            self.entries.check(events)
        except ValueError:
            return False
        return len(self.entries) + len(events) <= self.ctx.limits.keys

    def _begin(self, partners_cause: bytes | None) -> bool:
        """Begin a run of pairs, unless a rerun has taken the place of this partner."""
        self._emit_pairs()
        if self.ctx.is_superseded(partners_cause):
            self.ctx.release_cause(partners_cause)
            return False
        self._partners_cause = partners_cause
        return True

    def _emit_pairs(self) -> None:
        """A pair follows from its left event."""
        if not self._pairs:
            return
        pairs, self._pairs = self._pairs, []
        self.ctx.release_cause(self._partners_cause, len(pairs))
        if self._side == "left":
            self.ctx.emit_batch("out", pairs)
        else:
            own = self.ctx.adopt_cause(self._partners_cause)
            self.ctx.emit_batch("out", pairs)
            self.ctx.adopt_cause(own)

    def finish(self) -> None:
        for entry in sorted(self.entries.entries.values()):
            self._give_up(entry)

    def expire(self, key: Hashable) -> None:
        self._emit_pairs()
        self._give_up(self.entries[key])

    def _give_up(self, entry: list[Any]) -> None:
        _, serial, side, key, event, cause = entry
        waiting, key = self._waiting[side], restored(key)
        self._withdraw(waiting, key, bisect_left(waiting[key], entry[:2]))
        self.ctx.release_cause(cause)
        if self.ctx.is_superseded(cause):
            return
        own = self.ctx.adopt_cause(cause)
        if serial in self._replayed:
            self.ctx.refuse(side, [event], _partner_is_gone(has_cause=True))
        else:
            self.ctx.emit(
                "unmatched", {**event, self.side_field: side} if self.side_field else event
            )
        self.ctx.adopt_cause(own)

    def _withdraw(self, waiting: Waiting, key: Hashable, place: int) -> list[Any]:
        same_key = waiting[key]
        entry = same_key.pop(place)
        if not same_key:
            del waiting[key]
        self.entries.pop(entry[1])
        return entry


def _partner_is_gone(*, has_cause: bool) -> str:
    way_out = ' Run its tick again with "flowkit rerun FLOW --failed".' if has_cause else ""
    return f"the event's partner is gone, so it would make no pair.{way_out}"
