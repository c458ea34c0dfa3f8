"""The things, other than a watermark, that a unit has the engine do at a flow time."""

from collections.abc import Callable
from datetime import datetime
from functools import cached_property, partial
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

from flowkit.engine.batch import Origin
from flowkit.engine.clock import SECOND
from flowkit.engine.extensions import Workers
from flowkit.engine.node import Node
from flowkit.engine.progress.agenda import is_timed
from flowkit.model.protocols import Scheduled
from flowkit.model.state import EARLIEST
from flowkit.values import Event, check_fits, to_datetime, to_micros

_TIMERS_PER_TURN = 1024


class TimerAlarm:
    """A unit's timers. As a `flowkit.DelayQueue`, each of them holds an event."""

    keeps_running = True

    def __init__(
        self,
        node: Node,
        name: str,
        on_due: Callable[[Any, Any, Any], object],
        on_error: Callable[[Event | None, str | None, Exception], None],
        *,
        aside: bool = False,
    ) -> None:
        """Timers that are `aside` only remind the unit of something, and hold no events."""
        self._node, self._on_due, self._on_error, self._aside = node, on_due, on_error, aside
        self._timers = timers = node.state.timers(name)
        self.next_due, self.span = timers.earliest, timers.span
        self.waits_for_backlog = timers.next_has_key
        if aside:
            node.reminders.append(self)
        else:
            node.alarms.append(self)

    def set(self, at: datetime, key: str) -> None:
        micros = to_micros(at)
        self.cancel(key)
        self._timers.set(micros, key)

    def put(self, at: datetime, event: Event, key: str | None = None, note: Any = None) -> None:
        micros, origin = to_micros(at), None if self._aside else self._node.origin
        if self._node.work.mode.durable:
            check_fits(event)
        if key is not None and (replaced := self._timers.cancel(key)):
            self._changed(replaced, -1)
        self._timers.set(micros, key, event, note, origin)
        self._changed(origin, 1)

    def put_all(self, instants: list[int], events: list[Event]) -> None:
        origin = None if self._aside else self._node.origin
        if self._node.work.mode.durable:
            check_fits(events)
        if events:
            self._timers.set_all(instants, events, origin)
            self._changed(origin, len(events))

    def cancel(self, key: str) -> None:
        self._changed(self._timers.cancel(key), -1)

    def _changed(self, origin: Origin | None, held: int) -> None:
        if origin and held:
            self._node.hold(origin, held, timed=True)
        self._node.touch()
        self._node.reschedule()

    def __len__(self) -> int:
        return len(self._timers)

    def fire(self, until: int) -> None:
        node, on_due = self._node, self._on_due
        missed_until = EARLIEST if self._aside else node.work.mode.clock.missed_until
        due = islice(self._timers.pop_due(until), _TIMERS_PER_TURN)
        for origin, run in groupby(due, itemgetter(-1)):
            held, count = origin or node.own_origin, 0
            may_drop = node.work.ledger.has_superseded(held.cause, node.name)
            for at, _, key, event, note, _ in run:
                count += 1
                if may_drop and node.work.ledger.drops(held.cause, node.name):
                    continue
                if held.time != (time := at if at < missed_until else None):
                    held = held._replace(time=time)
                node.origin = held
                try:
                    on_due(event, key, note)
                except Exception as error:
                    self._on_error(event, key, error)
            self._changed(origin, -count)
        node.origin = node.own_origin


class ScheduleAlarm:
    """The next event of a scheduled source."""

    keeps_running = True

    def __init__(
        self, node: Node, unit: Scheduled, workers: Workers, may_shard: Callable[[], bool]
    ) -> None:
        self._may_shard = may_shard
        self._node, self._unit, self._workers = node, unit, workers
        self.until: int | None = None
        """While the unit is being pulled: how far it may go."""
        self._due: int | None = None
        self._known = False
        self._changed = False
        self._triggers = node.state.table("@triggers")
        """The flow times of the extra ticks that were asked for, which go in time order too."""
        node.alarms.append(self)
        node.may_emit = self._may_emit

    def _may_emit(self) -> bool:
        clock = self._node.work.mode.clock
        return self._unit.may_tick(missed=self._due is not None and self._due < clock.missed_until)

    def next_due(self) -> int | None:
        due = None if self._node.paused else self._next_scheduled()
        if not self._triggers or not (self._known or self._node.paused):
            return due
        return min(self._triggers) if due is None else min(due, *self._triggers)

    def _next_scheduled(self) -> int | None:
        if not (self._known or self._node.wants_pull):
            due = self._unit.next_due()
            self._due, self._known = None if due is None else to_micros(due), True
            clock = self._node.work.mode.clock
            if self._changed and self._due is not None and self._due < clock.flow_time() - SECOND:
                clock.count_as_missed(clock.flow_time())  # it was started in the past
            self._changed = False
        return self._due if self._known else None

    def forget(self, *, changed: bool) -> None:
        """Ask the unit again when it is next due."""
        self._known, self._changed = False, changed
        self._node.reschedule()

    def trigger(self, at: int) -> None:
        while at in self._triggers:
            at += 1
        self._triggers.save(at, True)
        self._node.reschedule()

    def fire(self, until: int) -> None:
        if self._triggers:
            at = min(self._triggers)
            if self._node.paused or self._due is None or at < self._due:
                self._triggers.pop(at)
                self._due = at
                self._node.act(partial(self._unit.trigger, to_datetime(at)), None)
                self.forget(changed=False)
                return
            until = min(until, at)
        assert self._due is not None
        missed = self._node.work.mode.clock.time_if_missed(self._due)
        self.until = until
        try:
            if missed is None or not self._share(until):
                self._node.act(self._node.methods.pull, None)
        finally:
            self.until = None
        self.forget(changed=False)
        if missed is None and not self._feeds_a_timed_unit:
            self._node.wake(None)  # other schedules may be due now, so finding the next can wait

    @cached_property
    def _feeds_a_timed_unit(self) -> bool:
        """Such a unit must know at once whether more is to come, as it does in a catch-up."""
        work = self._node.work
        return any(is_timed(work.nodes[name]) for name in work.graph.downstream(self._node.name))

    def _share(self, until: int) -> bool:
        """Have workers make the events. That pays only if no other unit's turn comes between."""
        node, clock = self._node, self._node.work.mode.clock
        if "next_shard" not in node.hooks:
            return False
        node.origin = Origin((node.name,), until)
        shared = self._workers.advance(
            node,
            in_steps=until < min(clock.horizon(), clock.missed_until) or not self._may_shard(),
        )
        node.origin = node.own_origin
        return shared

    def origin_of(self, last: datetime) -> Origin:
        """For a batch of ticks. It has the time of the last, as no more come before that."""
        node = self._node
        if node.paused:  # a triggered tick overtakes those that are held, so it has its own lane
            return Origin((f"{node.name} (triggered)",))
        if self._due is None or node.work.mode.clock.time_if_missed(self._due) is None:
            return node.own_origin
        return Origin((node.name,), max(self._due, to_micros(last)))

    def waits_for_backlog(self) -> bool:
        return False


def schedule_of(node: Node) -> ScheduleAlarm:
    """The alarm of a `Scheduled` unit that is open."""
    return next(alarm for alarm in node.alarms if isinstance(alarm, ScheduleAlarm))


class PullAlarm:
    """The time that a unit's `pull` has named for its next call."""

    keeps_running = True

    def __init__(self, node: Node) -> None:
        self._node = node
        self.at: int | None = None

    def next_due(self) -> int | None:
        return self.at

    def fire(self, until: int) -> None:
        at, self.at = self.at, None
        self._node.wake(at if self._node.work.mode.backfill else None)

    def waits_for_backlog(self) -> bool:
        return False
