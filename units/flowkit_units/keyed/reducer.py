from collections.abc import Hashable, Iterable, Mapping
from typing import Annotated, Any

from flowkit import (
    Duration,
    Edit,
    Event,
    Expr,
    FieldNames,
    MakesFields,
    Stateful,
    Templated,
)
from flowkit_units.keyed.remembering import Remembering
from flowkit_units.keys import short_key_function
from flowkit_units.lists import listed
from flowkit_units.micros import length

_SIMPLE = frozenset({int, float, str, bool, type(None)})


class Reducer(Remembering, Stateful):
    """Keep running values for each key, and pass each event on with them added.

    An event on `get` leaves by `current` with its key's values. One on `reset` forgets them.
    """

    key: FieldNames | None = None
    """The fields whose values each get a state of their own."""
    initial: Annotated[dict[str, Templated], MakesFields()] = {}
    """The state of a new key. Templates can read its first event."""
    update: Annotated[dict[str, Expr], MakesFields()]
    """An expression for each field of the state, worked out in order. It reads the fields of the
    event and of the state. If `initial` has a name that the event has too, `input.name` is the
    event's."""
    forget_after: Duration | None = None
    """Forget a key that has had no event for this long."""

    outputs = ("out", "current")

    @property
    def needs_clock(self) -> bool:  # type: ignore[override]
        return self.forget_after is not None

    def problems(self) -> Iterable[tuple[str, str]]:
        if self.forget_after is not None and not length(self.forget_after):
            yield "forget_after", "this must be longer than no time. Write null to keep keys."

    def open(self) -> None:
        span = length(self.forget_after)
        expires = (lambda entry: entry[0] + span) if span else None
        self._states = self.ctx.table("entries", list, expires=expires)
        """Each is [the time of the key's last event, its state]."""
        self._watermark = self.ctx.flow_watermark(self._forget_quiet_keys)
        self._key_of = short_key_function(self.key)
        self._initial = self.ctx.template(self.initial).render
        expressions = list(map(self.ctx.expression, self.update.values()))
        self._updates = list(zip(self.update, (each.evaluate for each in expressions), strict=True))
        self._reads_input = any(x.function or "input" in (x.fields or ()) for x in expressions)

    def state_settings(self) -> Mapping[str, Any]:
        return {"key": listed(self.key), "fields": sorted({*self.initial, *self.update})}

    def cost_of(self, edit: Edit) -> str | None:
        forgets = "key" in edit.changed and "entries" in edit.held
        return "its running values start again" if forgets else None

    def set_aside(self, edit: Edit) -> None:
        fields = {*self.initial, *self.update}
        for key, (time, state) in list(self._states.items()):
            if "key" in edit.changed:
                self._states.pop(key)
            elif not fields.issuperset(state):  # or a removed field would be emitted for ever
                self._states.save(key, [time, {x: state[x] for x in state if x in fields}])

    def resume(self) -> None:
        self._watermark.plan(self._states.next_expiry())

    def batch_in(self, events: list[Event]) -> None:
        now, updated = self._watermark.enter(), []
        for event in events:
            try:
                updated.append(event | self._update(event, now))
            except Exception as error:
                self.ctx.fail(event, error, "in")
        self.ctx.emit_batch("out", updated)
        self._watermark.plan(self._states.next_expiry())

    def on_get(self, event: Event) -> None:
        self.ctx.emit("current", event | self._state(self._key_of(event), event))

    def on_reset(self, event: Event) -> None:
        if (key := self._key_of(event)) in self._states:
            self._states.pop(key)

    def _forget_quiet_keys(self) -> None:
        for quiet in self._states.expired(self._watermark.mark):
            self._states.pop(quiet)
        self._watermark.plan(self._states.next_expiry())

    def status(self) -> Event:
        return {"keys": len(self._states)}

    def _update(self, event: Event, now: int) -> Event:
        key = self._key_of(event)
        if key not in self._states.entries:
            self._states.check_room(key)
        state = self._state(key, event)
        names = state | event
        for name in self.initial:
            names[name] = state[name]
        if self._reads_input:
            names.setdefault("input", event)
        for name, evaluate in self._updates:
            state[name] = value = evaluate(names)
            if type(value) not in _SIMPLE:
                names = names.copy()  # the value may be `event`, or hold it
                self._states.check({name: value})
            names[name] = value
        self._states.save(key, [now, state])
        return state

    def _state(self, key: Hashable, event: Event) -> Event:
        """A copy. An edit of the flow may have added to `initial` since it was saved."""
        entry = self._states.get(key)
        saved: Event = entry[1] if entry else {}
        if saved.keys() >= self.initial.keys():
            return saved.copy()
        state: Event = self._initial(event) | saved
        self._states.check(state)
        return state
