from collections.abc import Hashable, Iterable
from typing import Annotated

from flowkit import (
    Duration,
    Event,
    Expr,
    FieldName,
    MakesFields,
    Templated,
    Unit,
)
from flowkit_units.keyed.entries import Entries
from flowkit_units.keyed.micros import FOREVER, length, micros
from flowkit_units.keyed.progress import Progress
from flowkit_units.keys import short_key_function

_SIMPLE = frozenset({int, float, str, bool, type(None)})


class Reducer(Unit):
    """Keep running values for each key, and pass each event on with them added.

    An event on `get` leaves by `current` with its key's values. One on `reset` forgets them.
    """

    key: list[FieldName] | FieldName | None = None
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
    timers_keep_running = False

    def timeless_given(self, clock_field: str | None) -> bool:
        return self.forget_after is None

    def problems(self) -> Iterable[tuple[str, str]]:
        if self.forget_after is not None and not length(self.forget_after):
            yield "forget_after", "this must be longer than no time. Write null to keep keys."

    def open(self) -> None:
        self._states = Entries(self.ctx, length(self.forget_after) or FOREVER)
        """Each is [the time of the key's last event, its state]."""
        self._clock = Progress(self.ctx)
        self._key_of = short_key_function(self.key)
        self._initial = self.ctx.template(self.initial).render
        expressions = list(map(self.ctx.expression, self.update.values()))
        self._updates = list(zip(self.update, (each.evaluate for each in expressions), strict=True))
        self._reads_input = any("input" in (each.fields or ()) for each in expressions)

    def resume(self) -> None:
        self._clock.plan(self._states.next_end)

    def batch_in(self, events: list[Event]) -> None:
        now, updated = micros(self.ctx.now()), []
        for event in events:
            try:
                updated.append(event | self._update(event, now))
            except Exception as error:
                self.ctx.fail(event, error, "in")
        self.ctx.emit_batch("out", updated)
        self._clock.plan(self._states.next_end)

    def on_get(self, event: Event) -> None:
        self.ctx.emit("current", event | self._state(self._key_of(event), event))

    def on_reset(self, event: Event) -> None:
        if (key := self._key_of(event)) in self._states.held:
            self._states.pop(key)

    def timer(self, key: str) -> None:
        self._clock.look_again()
        for quiet in self._states.expired(self._clock.mark):
            self._states.pop(quiet)
        self._clock.plan(self._states.next_end)

    def flush(self) -> None:
        self._states.flush()

    def status(self) -> Event:
        return {"keys": len(self._states.held)}

    def _update(self, event: Event, now: int) -> Event:
        key = self._key_of(event)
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
        self._states.put(key, [now, state], now)
        return state

    def _state(self, key: Hashable, event: Event) -> Event:
        """A copy. An edit of the flow may have added to `initial` since it was saved."""
        entry = self._states.held.get(key)
        saved: Event = entry[1] if entry else {}
        if saved.keys() >= self.initial.keys():
            return saved.copy()
        state: Event = self._initial(event) | saved
        self._states.check(state)
        return state
