from collections.abc import Hashable, Mapping
from typing import Any

from flowkit import Duration, Edit, Event, FieldNames
from flowkit_units.keyed.expiring import Expiring
from flowkit_units.keyed.remembering import Remembering
from flowkit_units.keys import short_key, short_key_function
from flowkit_units.lists import listed


class Dedupe(Expiring, Remembering):
    """Pass on the first event with each key. Its repeats leave by `duplicate`."""

    key: FieldNames | None = None
    """The fields that make events the same. By default all of them; with `[]` none, so that one
    event passes in each `within`."""
    within: Duration | None = None
    """How long a key is remembered, from the event that passed. By default, until the run ends."""

    outputs = ("out", "duplicate")

    @property
    def needs_clock(self) -> bool:  # type: ignore[override]
        return self.goes_by_the_clock

    def open(self) -> None:
        super().open()
        self._key_of = short_key if self.key is None else short_key_function(self.key)

    def state_settings(self) -> Mapping[str, Any]:
        return {"key": None if self.key is None else listed(self.key), **super().state_settings()}

    def cost_of(self, edit: Edit) -> str | None:
        return "it forgets the events that it has seen" if "entries" in edit.held else None

    def set_aside(self, edit: Edit) -> None:
        for key in list(self.entries):
            self.entries.pop(key)

    def expiry(self, entry: int) -> int:
        return entry + self.span

    def batch_in(self, events: list[Event]) -> None:
        seen, put, span = self.entries.entries, self.entries.put, self.span
        firsts: list[Event] = []
        repeats: list[Event] = []

        def take(event: Event, key: Hashable, at: int) -> None:
            before = seen.get(key)
            if before is not None and -span < at - before < span:
                repeats.append(event)
                return
            if before is None or at > before or before > self.watermark.plausible:
                put(key, at)
            firsts.append(event)

        self.take_each("in", events, self._key_of, take)
        self.ctx.emit_batch("out", firsts)
        self.ctx.emit_batch("duplicate", repeats)
