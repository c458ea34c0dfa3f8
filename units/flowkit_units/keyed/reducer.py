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

_NUMBERS = frozenset({int, float, bool, type(None)})
_SIMPLE = _NUMBERS | {str}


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
        self._initial_fields = frozenset(self.initial)
        self._starts_alike = _NUMBERS.issuperset(map(type, self.initial.values()))
        """Whether `initial` is itself the state of every new key, and is sure to be storable."""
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
        key_of, states, initial, updates = self._key_of, self._states, self.initial, self._updates
        may_fill_up = len(states) + len(events) > self.ctx.limits.keys
        for event in events:
            try:
                key = key_of(event)
                if may_fill_up:
                    states.check_room(key)
                state = self._state(key, event)
                names = state | event
                for name in initial:
                    names[name] = state[name]
                if self._reads_input:
                    names.setdefault("input", event)
                for name, evaluate in updates:
                    state[name] = value = evaluate(names)
                    if type(value) not in _SIMPLE:
                        names = names.copy()  # the value may be `event`, or hold it
                        states.check({name: value})
                    names[name] = value
                states.save(key, [now, state])
                updated.append(event | state)
            except Exception as error:
                self.ctx.fail(event, error, "in")
        self.ctx.emit_batch("out", updated)
        self._watermark.plan(states.next_expiry())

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

    def _state(self, key: Hashable, event: Event) -> Event:
        """A copy. An edit of the flow may have added to `initial` since it was saved."""
        entry = self._states.get(key)
        if entry is None and self._starts_alike:
            return {**self.initial}
        saved: Event = entry[1] if entry else {}
        if saved.keys() >= self._initial_fields:
            return saved.copy()
        state: Event = self._initial(event) | saved
        self._states.check(state)
        return state
