import re
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any

from flowkit import (
    Edit,
    Event,
    Expr,
    FieldName,
    FieldNames,
    Stateful,
    Templated,
    Unit,
    Zone,
    duration,
    stated_instant,
    to_micros,
)
from flowkit_units.keys import key_function
from flowkit_units.lists import listed

Plan = list[datetime] | Exception
"""The instants at which an event is to leave, in order, or why it has none."""


class Delay(Unit, Stateful):
    """Hold each event for a while, or until one or more instants. Restarts lose nothing."""

    by: Templated = None
    """How long to hold an event: a duration such as `15m`, or a template that gives one."""
    until: list[Expr] | Expr | None = None
    """An instant, an expression that gives one or a list of them, or a list of these. The event
    leaves once for each instant, and at once for those that are past."""
    key: FieldNames | None = None
    """The fields that identify an event. A new event replaces the one that is held under its key,
    and an event on `cancel` drops it."""
    time_field: FieldName | None = None
    """A field to set to the instant for which the event leaves."""
    timezone: Zone | None = None
    """The zone of instants without an offset. By default it is FLOWKIT_TIMEZONE, else UTC."""

    def problems(self) -> Iterable[tuple[str, str]]:
        if self.by is None and self.until is None:
            yield "by", 'Delay needs "by", such as "15m", or "until".'
        elif self.by is not None and self.until is not None:
            yield "by", 'cannot stand beside "until". Keep one of them.'
        elif self.by is not None and not re.search(r"[#{]\{", str(self.by)):
            try:
                duration(self.by)
            except ValueError as error:
                yield "by", str(error)
        for literal in filter(_is_instant, listed(super().given_settings().get("until"))):
            try:
                stated_instant(literal, self.timezone)
            except ValueError as error:
                yield "until", str(error)

    def given_settings(self) -> dict[str, Any]:
        """Quotes the instants in `until`: as an expression, 2026-10-10 is the number 2006."""
        given = super().given_settings()
        sources = listed(given.get("until"))
        if any(map(_is_instant, sources)):
            given["until"] = [repr(str(each)) if _is_instant(each) else each for each in sources]
        return given

    def open(self) -> None:
        by = None if self.by is None else self.ctx.template(self.by)
        self._by, self._is_fixed = by and by.render, bool(by and by.constant)
        self._until = [self.ctx.expression(source) for source in listed(self.until)]
        self._edits = self.ctx.table("key_edits", int, lasting=True)
        self._key_of = self._key_function()
        self._held = self.ctx.delay_queue("held", self.release)

    def _key_function(self) -> Callable[[Event], str]:
        """Each edit of `key` starts a new set of keys, so that no new event replaces an old one."""
        key_of, edits = key_function(self.key), self._edits.get("", 0)
        return (lambda event: f"\0{edits}\0{key_of(event)}") if edits else key_of

    def state_settings(self) -> Mapping[str, Any]:
        return {"key": listed(self.key)}

    def cost_of(self, edit: Edit) -> str | None:
        cost = "the events that it holds leave on time, and cannot be replaced or cancelled"
        return cost if "held" in edit.held else None

    def set_aside(self, edit: Edit) -> None:
        self._edits.put("", self._edits.get("", 0) + 1)
        self._key_of = self._key_function()

    def batch_in(self, events: list[Event]) -> None:
        now = self.ctx.now()
        if self._is_fixed:
            plans = [self._plan({}, now)] * len(events)
        else:
            plans = [self._plan(event, now) for event in events]
        if self.key or self.time_field or not self._hold_all(events, plans, now):
            for event, plan in zip(events, plans, strict=True):
                if isinstance(plan, Exception):
                    self.ctx.fail(event, plan, "in")
                    continue
                try:
                    self._take(event, plan, now)
                except (LookupError, ValueError, TypeError, OverflowError, RecursionError) as error:
                    self.ctx.fail(event, error, "in")

    def _plan(self, event: Event, now: datetime) -> Plan:
        try:
            return [now + duration(self._by(event))] if self._by else self._instants(event)
        except Exception as error:
            return error

    def _hold_all(self, events: list[Event], plans: list[Plan], now: datetime) -> bool:
        """Hold a batch in one step if each event has one instant, which is ahead, and all fit."""
        moments = [x[0] for x in plans if isinstance(x, list) and len(x) == 1]
        if len(moments) < len(events) or min(moments) <= now:
            return False
        micros = {moment: to_micros(moment) for moment in set(moments)}
        try:
            self._held.put_all([micros[moment] for moment in moments], events)
        except (ValueError, OverflowError):
            return False
        return True

    def _take(self, event: Event, moments: list[datetime], now: datetime) -> None:
        ahead = [moment for moment in moments if moment > now]
        key = self._key_of(event) if self.key else None
        if ahead:
            note = [ahead, 0] if len(ahead) > 1 or self.time_field else None
            self._held.put(ahead[0], event, key, note)
        elif key:
            self._held.cancel(key)
        for moment in moments[: len(moments) - len(ahead)]:
            self._emit(event, moment)

    def on_cancel(self, event: Event) -> None:
        if not self.key:
            raise ValueError('cancel needs the setting "key", to tell which event is meant')
        self._held.cancel(self._key_of(event))

    def release(self, event: Event, key: str | None, note: Any) -> None:
        """`note` has the event's instants and the index of this one, if they are needed."""
        if not (note or self.time_field):
            self.ctx.emit("out", event)
            return
        moments, index = note or ([self.ctx.now()], 0)
        self._emit(event, moments[index])
        if index + 1 < len(moments):
            self._held.put(moments[index + 1], event, key, [moments, index + 1])

    def status(self) -> Event:
        return {"pending": len(self._held)}

    def _instants(self, event: Event) -> list[datetime]:
        moments: set[datetime] = set()
        for expression in self._until:
            value = expression.evaluate(event)
            values = value if isinstance(value, list | tuple) else [value]
            moments.update(stated_instant(each, self.timezone) for each in values)
        return sorted(moments)

    def _emit(self, event: Event, moment: datetime) -> None:
        self.ctx.emit("out", {**event, self.time_field: moment} if self.time_field else event)


def _is_instant(source: object) -> bool:
    return bool(re.match(r"\s*\d+[-/]\d+[-/]\d+", str(source)))
