"""The engine's side of `ctx`. `flowkit.Context` says what each member is for."""

import asyncio
import logging
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import is_dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

from flowkit.engine.calls.attempts import current_slot, origin_of
from flowkit.engine.driver import Driver
from flowkit.engine.node import Node, Port
from flowkit.engine.progress.alarms import ScheduleAlarm, TimerAlarm
from flowkit.engine.progress.watermark import EventWatermark, FlowWatermark
from flowkit.engine.state.queue import Codec, DurableQueue
from flowkit.engine.state.timers import Timer
from flowkit.engine.state.unit_state import LASTING
from flowkit.expressions import Expression, Template
from flowkit.model.lines import Lines
from flowkit.model.protocols import Scheduled
from flowkit.model.registry import import_function
from flowkit.model.state import DelayQueue, Queue, Span, Table, Watermark
from flowkit.values import Event, OutputClosed, did_you_mean, to_datetime, to_json

V = TypeVar("V")

log = logging.getLogger("flowkit")


class NodeContext:
    def __init__(self, driver: Driver, node: Node, down_since: int | None) -> None:
        self._driver, self._node, self._ports = driver, node, node.ports
        self._flow, self._graph, self._mode = driver.flow, node.work.graph, node.work.mode
        self._checkpoints = node.work.checkpoints
        self.name, self.flow, self.limits = node.name, self._mode.name, self._graph.limits
        self.durable, self.dry_run = self._mode.durable, self._mode.dry_run
        self.due, self.backfill = self._mode.brief, self._mode.backfill
        self.down_since = None if down_since is None else to_datetime(down_since)
        self.has_workers, self.offload = driver.workers.asked, driver.workers.offload
        self.reads_clock = node.name in self._graph.clock_readers
        """Whether any of the unit's expressions or templates calls `now()`."""
        self.time_of_event: Callable[[], datetime | None] = lambda: None
        """Lets an optimiser tell the times of single events in a batch that it fast-forwards."""
        self._queues: dict[str, Any] = {}
        self._waiting_for_commit = 0
        self._timers = self._add_timers("@timers", self._fire) if "timer" in node.hooks else None
        self._schedule: ScheduleAlarm | None = None
        if isinstance(node.unit, Scheduled):
            self._schedule = ScheduleAlarm(node, node.unit, driver.workers)
            node.alarms.append(self._schedule)

    # Events

    def emit(self, port: str, event: Event) -> None:
        if type(event) is not dict and not isinstance(event, dict):
            raise TypeError(f"an event is a dict, not {type(event).__name__}")
        output = self._ports.get(port) or self._port(port)
        if output.pending.appending is self._node.origin:
            output.pending.events.append(event)
        else:
            output.emit([event], self._node.origin)

    def emit_batch(self, port: str, events: list[Event]) -> None:
        output = self._ports.get(port) or self._port(port)
        if output.pending.appending is self._node.origin:
            output.pending.events += events
        else:
            output.emit(events, self._node.origin)

    def emit_lines(self, port: str, lines: Lines) -> int:
        return self._flow.emit_lines(self._port(port), lines)

    def emit_ticks(self, port: str, events: list[Event], times: Sequence[datetime]) -> None:
        assert self._schedule, "only a Scheduled unit has ticks"
        self._port(port).emit(events, self._schedule.origin_of(times[-1]))

    def fail(self, event: Event, error: BaseException, port: str = "") -> None:
        self._flow.failures.fail(self._node, port, event, error)

    def linked(self, port: str) -> bool:
        return self._port(port).wanted

    def _port(self, name: str) -> Port:
        try:
            return self._ports[name]
        except KeyError:
            hint = did_you_mean(name, self._ports) or ' Add it to the class\'s "outputs".'
            raise ValueError(f'{self.name} has no output "{name}".{hint}') from None

    # Time

    def now(self) -> datetime:
        if self._node.calls is not None and (slot := current_slot.get(None)):
            time = origin_of(slot).time
            return self._mode.clock.now() if time is None else to_datetime(time)
        return self.time_of_event() or to_datetime(self._node.now())

    def horizon(self) -> datetime:
        time = self._node.origin.time
        if self._schedule and self._schedule.until is not None:
            time = self._schedule.until
        return to_datetime(self._mode.clock.horizon() if time is None else time)

    def set_timer(self, key: str, at: datetime) -> None:
        if self._timers is None:
            raise TypeError(f"{self.name} sets a timer, but has no timer() method")
        if not isinstance(key, str):
            raise TypeError(f"a timer's key is text, not {type(key).__name__}")
        self._timers.set(at, Timer(key))

    def cancel_timer(self, key: str) -> None:
        if self._timers is not None:
            self._timers.cancel(key)

    def _add_timers(self, name: str, on_due: Callable[[Timer], None]) -> TimerAlarm:
        alarm = TimerAlarm(self._node, self._node.state.timers(name), on_due)
        self._node.alarms.append(alarm)
        return alarm

    def _fire(self, timer: Timer) -> None:
        assert timer.key is not None
        try:
            self._node.methods.timer(timer.key)
        except Exception as error:
            self._flow.failures.caught(self._node, "", {"key": timer.key}, error)

    # Sources

    def wake(self) -> None:
        if self._schedule:
            self._schedule.forget(changed=True)
        else:
            self._node.wake(self._node.origin.time)

    def has_room(self) -> bool:
        return self._driver.sources_may_go and not self._node.paused and self._node.has_room()

    async def room(self) -> None:
        while not self.has_room():
            await self._driver.next_turn()

    async def messages(self, topic: str, after: int, limit: int) -> list[tuple[int, Event]]:
        found = await asyncio.to_thread(self._mode.store.messages, topic, after, limit)
        return [(number, self._graph.variables.unpack_message(body)) for number, body in found]

    def backlog(self, topic: str, after: int) -> int:
        return self._mode.store.backlog(topic, after)

    # State

    def table(
        self,
        name: str,
        of: type[V],
        *,
        lasting: bool = False,
        expires: Callable[[V], int] | None = None,
        order: Callable[[Collection[Any]], list[Any]] | None = None,
    ) -> Table[V]:
        table = self._node.state.table(LASTING + name if lasting else name)
        if expires:
            table.expire_by(expires, order)
        return table

    def table_names(self) -> list[str]:
        return list(self._node.state.tables)

    def queue(self, name: str, of: type[V], *, holds_events: bool = True) -> Queue[V]:
        if name not in self._queues:
            codec = Codec(vars, lambda fields: of(**fields)) if is_dataclass(of) else Codec()
            self._queues[name] = self._node.queue(name, codec, holds_events=holds_events)
        queue: Queue[V] = self._queues[name]
        return queue

    def delay_queue(
        self, name: str, on_due: Callable[[Event, str | None, Any], object]
    ) -> DelayQueue:
        def fire(timer: Timer) -> None:
            event, note = timer.value
            try:
                on_due(event, timer.key, note)
            except Exception as error:
                self._flow.failures.caught(self._node, "", event, error)

        if name not in self._queues:
            self._queues[name] = alarm = self._add_timers(name, fire)
            upstream = self._flow.completion.upstream(self._node)
            self.holds_events(alarm.span, reorders=upstream.has_several_paths_in())
        queue: DelayQueue = self._queues[name]
        return queue

    def flow_watermark(self, on_advance: Callable[[], object]) -> Watermark:
        self._flow.completion.set_watermark(
            self._node, new := FlowWatermark(self._node, on_advance)
        )
        return new

    def event_watermark(
        self,
        on_advance: Callable[[], object],
        field: str,
        lateness: int,
        idle: int | None,
        end_of: Callable[[int], int],
    ) -> Watermark:
        node, completion = self._node, self._flow.completion
        upstream, warn = completion.upstream(node), partial(self.log, level=logging.WARNING)
        new = EventWatermark(node, on_advance, upstream, warn, field, lateness, idle, end_of)
        completion.set_watermark(node, new)
        return new

    def holds_events(self, span: Callable[[], Span | None], *, reorders: bool) -> None:
        self._node.timed_holds.append((span, reorders))

    # Checkpoints

    @property
    def live(self) -> bool:
        return self._checkpoints.record.endless

    def before_commit(self, work: Callable[[], object]) -> None:
        self._checkpoints.before_commit.append(work)

    def after_commit(self, work: Callable[[], object]) -> None:
        self._checkpoints.after_commit.append(work)

    def emit_after_commit(self, port: str, events: list[Event]) -> None:
        if not self.linked(port):
            self._port(port).count += len(events)
        elif events:
            queue = self._node.after_commit_queue()
            self._waiting_for_commit = len(events) + (self._waiting_for_commit if queue else 0)
            queue.push(self._node.origin.through(self.name), (port, events))
            if self._waiting_for_commit >= self.limits.queued_events:
                self._waiting_for_commit = 0
                self.request_checkpoint()

    def request_checkpoint(self) -> None:
        self._node.touch()
        self._checkpoints.requested = True
        self._driver.nudge()

    async def checkpointed(self) -> None:
        self.request_checkpoint()
        await self._checkpoints.next_commit()

    def publish(self, topic: str, event: Event) -> None:
        self._checkpoints.next.messages.append((topic, self._graph.variables.pack(event)))
        self._node.touch()

    def after_earlier_events(self, queue: Queue[V], callback: Callable[[V], object]) -> None:
        assert isinstance(queue, DurableQueue)
        self._flow.completion.after_earlier_events(self._node, queue, callback)

    def upstream_failed(self) -> bool:
        upstream = map(self._flow.nodes.__getitem__, self._graph.upstream(self.name))
        return any(_ports_used(node) == {"error"} for node in upstream)

    # Settings

    def expression(self, source: str) -> Expression:
        compiled = Expression(source, self._graph.variables, self._now_in_expressions)
        self.reads_clock |= compiled.reads_clock
        return compiled

    def template(
        self, value: Any, escape: Literal["text", "url", "path", "header"] = "text"
    ) -> Template:
        compiled = Template(value, self._graph.variables, self._now_in_expressions, escape)
        self.reads_clock |= compiled.reads_clock
        return compiled

    def _now_in_expressions(self) -> datetime:
        """A catch-up keeps the real time here, as signatures and load times depend on it."""
        return self.now() if self.backfill else self._mode.clock.now()

    def function(self, reference: str | Callable[..., Any]) -> Callable[..., Any]:
        return import_function(reference, self._graph.folder)

    def path(self, path: str) -> Path:
        return self._graph.folder / path

    # Reporting

    def preview(self, action: Event) -> None:
        line = to_json(self._graph.variables.scrub({"unit": self.name, **action}))
        try:
            print(line.decode(), file=sys.stdout, flush=True)
        except BrokenPipeError:
            raise OutputClosed from None

    def log(self, message: str, level: int = logging.INFO) -> None:
        log.log(level, "%s: %s", self.name, self._graph.variables.scrub(message))

    def count(self, name: str, amount: int = 1) -> None:
        self._node.counters[name] += amount
        self._node.touch()


def _ports_used(node: Node) -> set[str]:
    return {name for name, port in node.ports.items() if port.count or name in node.earlier_counts}
