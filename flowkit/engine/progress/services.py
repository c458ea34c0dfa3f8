"""The members of `ctx` that deal with time and progress. `flowkit.Context` documents them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from dataclasses import is_dataclass
from datetime import datetime
from functools import cached_property, partial
from typing import Any, TypeVar

from flowkit.engine.batch import Origin
from flowkit.engine.errors import Failures
from flowkit.engine.extensions import Workers
from flowkit.engine.node import Listening, Node, Port
from flowkit.engine.progress.alarms import ScheduleAlarm, TimerAlarm
from flowkit.engine.progress.completion import Completion
from flowkit.engine.progress.coverage import Coverage
from flowkit.engine.progress.log_capture import LogWriter
from flowkit.engine.progress.output_log import NodeOutputLog
from flowkit.engine.progress.watermark import EventWatermark, FlowWatermark
from flowkit.engine.state.queue import Codec, DurableQueue
from flowkit.engine.state.releases import last_released, read_released
from flowkit.engine.state.shared_rows import SHARED, SharedRows
from flowkit.model.graph import Endpoint
from flowkit.model.outputs import OutputLog
from flowkit.model.protocols import Scheduled, SharesTable
from flowkit.model.recovery import LeftOut, TimeRange
from flowkit.model.state import Cause, DelayQueue, Key, Queue, Span, StoredTable, Watermark
from flowkit.values import Event, did_you_mean, to_datetime

V = TypeVar("V")

log = logging.getLogger("flowkit")

_SECONDS_BETWEEN_POLLS = 0.25


class ProgressServices:
    def __init__(
        self, node: Node, completion: Completion, failures: Failures, workers: Workers
    ) -> None:
        self._node, self._completion, self._failures = node, completion, failures
        self._outcomes, self._ledger = completion.outcomes, node.work.ledger
        self.name = node.name
        self.redo = node.work.redo
        self._queues: dict[str, Any] = {}
        self._timers: TimerAlarm | None = None
        self._schedule: ScheduleAlarm | None = None
        if "timer" in node.hooks:
            self._timers = TimerAlarm(node, "@timers", self._fire, self._timer_failed)
        if isinstance(node.unit, Scheduled):
            self._schedule = ScheduleAlarm(
                node, node.unit, workers, partial(self._outcomes.may_shard, node)
            )

    def log(self, message: str, level: int = logging.INFO) -> None:
        log.log(level, "%s: %s", self.name, self._node.work.graph.variables.scrub(message))

    def _port(self, name: str) -> Port:
        try:
            return self._node.ports[name]
        except KeyError:
            hint = did_you_mean(name, self._node.ports) or ' Add it to the class\'s "outputs".'
            raise ValueError(f'{self.name} has no output "{name}".{hint}') from None

    def _origin(self) -> Origin:
        """That of the event which the unit is working on."""
        return self._node.origin

    # Timers and queues

    def horizon(self) -> datetime:
        time = self._node.origin.time
        if self._schedule and self._schedule.until is not None:
            time = self._schedule.until
        return to_datetime(self._node.work.mode.clock.horizon() if time is None else time)

    def wake(self) -> None:
        if self._schedule:
            self._schedule.forget(changed=True)
        else:
            self._node.wake(self._node.origin.time)

    def set_timer(self, key: str, at: datetime) -> None:
        if self._timers is None:
            raise TypeError(f"{self.name} sets a timer, but has no timer() method")
        if not isinstance(key, str):
            raise TypeError(f"a timer's key is text, not {type(key).__name__}")
        self._timers.set(at, key)

    def cancel_timer(self, key: str) -> None:
        if self._timers is not None:
            self._timers.cancel(key)

    def _fire(self, _: None, key: str, note: None) -> None:
        self._node.methods.timer(key)

    def _timer_failed(self, event: Event | None, key: str | None, error: Exception) -> None:
        self._failures.caught(self._node, "", {"key": key} if event is None else event, error)

    def queue(self, name: str, of: type[V], *, holds_events: bool = True) -> Queue[V]:
        if name not in self._queues:
            codec = Codec(vars, lambda fields: of(**fields)) if is_dataclass(of) else Codec()
            self._queues[name] = self._node.queue(name, codec, holds_events=holds_events)
        queue: Queue[V] = self._queues[name]
        return queue

    def delay_queue(
        self,
        name: str,
        on_due: Callable[[Event, str | None, Any], object],
        *,
        holds_events: bool = True,
    ) -> DelayQueue:
        if name not in self._queues:
            alarm = TimerAlarm(self._node, name, on_due, self._timer_failed, aside=not holds_events)
            self._queues[name] = alarm
            if holds_events:
                reorders = self._completion.upstream(self._node).has_several_paths_in()
                self.holds_events(alarm.span, reorders=reorders)
        queue: DelayQueue = self._queues[name]
        return queue

    def after_earlier_events(self, queue: Queue[V], callback: Callable[[V], object]) -> None:
        assert isinstance(queue, DurableQueue)
        queue.holds_are_timed = True
        self._completion.after_earlier_events(self._node, queue, callback)

    # Tables that stay in the store

    def stored_table(
        self, name: str, encode: Callable[[V], Any], decode: Callable[[Any], V]
    ) -> StoredTable[V]:
        table = self._node.state.stored_table(name)
        table.encode, table.decode = encode, decode
        return table

    def shared_table(self) -> StoredTable[Event]:
        if not self._node.work.mode.backfill:
            self._node.listening = Listening.NEXT_TIME
        return self._node.state.stored_table(SHARED)

    def shared_rows(self) -> Iterator[tuple[Key, Event]]:
        work, unit = self._node.work, self._node.unit
        assert isinstance(unit, SharesTable)
        live = self._ledger.name
        return SharedRows(work.mode.store, live, self.name, unit, work.graph.variables).items()

    # Watermarks

    def flow_watermark(self, on_advance: Callable[[], object]) -> Watermark:
        self._completion.set_watermark(self._node, new := FlowWatermark(self._node, on_advance))
        return new

    def event_watermark(
        self,
        on_advance: Callable[[], object],
        field: str,
        lateness: int,
        idle: int | None,
        end_of: Callable[[int], int],
    ) -> Watermark:
        node, completion = self._node, self._completion
        upstream, warn = completion.upstream(node), partial(self.log, level=logging.WARNING)
        new = EventWatermark(node, on_advance, upstream, warn, field, lateness, idle, end_of)
        completion.set_watermark(node, new)
        return new

    def holds_events(self, span: Callable[[], Span | None], *, reorders: bool) -> None:
        self._node.timed_holds.append((span, reorders))

    # Causes

    def cause(self) -> Cause | None:
        key = self._origin().cause
        if key is None or (found := self._ledger.get(key)) is None:
            return None
        return found.for_units(key)

    def refuse(self, port: str, events: list[Event], reason: str) -> None:
        self._failures.refuse(self._node, port, events, reason)

    @property
    def force(self) -> bool:
        cause = self._ledger.get(self._origin().cause)
        return self._node.work.mode.force or bool(cause and cause.forced)

    def fed(self, port: str) -> bool:
        return any(x.target.port == port for x in self._node.work.graph.arriving[self.name])

    def left_out(self, port: str) -> LeftOut | None:
        return self._node.work.mode.left_out.get(Endpoint(self.name, port))

    def completing_range(self, span: TimeRange, *, by_period: bool) -> TimeRange | None:
        return self._coverage.completing(span, by_period=by_period) if self._coverage else None

    @cached_property
    def _coverage(self) -> Coverage | None:
        return Coverage(self._node, self.redo) if self.redo else None

    def note_withheld(self, completing: TimeRange) -> None:
        self._node.work.checkpoints.record.note_withheld(self.name, *completing)

    def output_log(self) -> OutputLog:
        return self._output_log

    @cached_property
    def _output_log(self) -> OutputLog:
        return NodeOutputLog(self._node, self._outcomes)

    def emit_window(self, port: str, events: list[Event], span: Span) -> None:
        origin = self._node.origin
        if origin.cause and self._marks_windows:
            origin = origin._replace(window=span)
        self._port(port).emit(events, origin)

    @cached_property
    def _marks_windows(self) -> bool:
        """Each mark splits a batch, and only the overlapping ranges of a schedule need them."""
        work = self._node.work
        units = map(work.graph.units.get, work.graph.upstream(self.name))
        return work.mode.durable and any(isinstance(unit, Scheduled) for unit in units)

    def break_series(self) -> None:
        self._ledger.end_series(self.name)

    def track_ticks(self, on_rest: Callable[[Key], bool] | None = None) -> None:
        self._outcomes.tracking.add(self.name)

        def tell(key: Key) -> None:
            if on_rest and on_rest(key) and self._schedule:
                self._schedule.forget(changed=False)

        if on_rest:
            self._ledger.on_rest[self.name] = tell

    def ticks_under_way(self, key: Key | None = None) -> int:
        return len(self._ledger.under_way.get(self.name if key is None else (self.name, key), ()))

    def open_ticks(self) -> int:
        return self._node.work.checkpoints.record.open_ticks.get(self.name, 0)

    def tick_log(self, event: Callable[[], Event] | None = None) -> LogWriter:
        loop = asyncio.get_running_loop() if self._node.work.mode.durable else None
        return LogWriter(self._node, self._origin, event, loop)

    async def released(self, flow: str, after: int, limit: int) -> list[tuple[int, Event]]:
        index = self._node.work.mode.store.index(flow)
        return await asyncio.to_thread(read_released, index, flow, after, limit)

    def watch(self, topics: Collection[str]) -> Callable[[], Awaitable[None]]:
        return self._node.work.mode.polling.watch(topics, _SECONDS_BETWEEN_POLLS)

    def released_backlog(self, flow: str, after: int) -> int:
        return max(0, last_released(self._node.work.mode.store.index(flow)) - after)

    def begin_cause(self, event: Event, port: str = "", after: str | None = None) -> None:
        node, earlier = self._node, self._ledger.get(bytes.fromhex(after) if after else None)
        at = earlier.time if earlier else node.now()
        series = {"series": earlier.series, "since": earlier.since} if earlier else {}
        key = self._outcomes.begin(self.name, port, at, event, **series)
        node.origin = node.origin._replace(cause=key, failed_at="")

    def emit_ticks(
        self, port: str, events: list[Event], times: Sequence[datetime], recipe: Any = None
    ) -> list[str]:
        assert self._schedule, "only a Scheduled unit has ticks"
        origin = self._schedule.origin_of(times[-1])
        keys = self._outcomes.emit_ticks(self._port(port), events, times, recipe, origin)
        return [key.hex() for key in keys]

    def note_ticks(
        self, first: datetime, last: datetime, size: int, recipe: Any, *, skipped: bool = False
    ) -> None:
        state = "skipped" if skipped else "running"
        key = self._outcomes.begin_range(self.name, first, last, size, recipe, state=state)
        self._node.origin = self._node.origin._replace(cause=key)

    def hold_cause(self, count: int = 1) -> bytes | None:
        key = self._node.origin.cause
        self._ledger.hold(key, self.name, count, timed=True)
        return key

    def release_cause(self, held: bytes | None, count: int = 1) -> None:
        self._ledger.hold(held, self.name, -count, timed=True)

    def is_superseded(self, held: bytes | None) -> bool:
        return self._ledger.drops(held, self.name)

    def adopt_cause(self, held: bytes | None) -> bytes | None:
        origin = self._node.origin
        if origin.cause != held:
            self._node.origin = Origin(origin.lane, origin.time, held)
        return origin.cause
