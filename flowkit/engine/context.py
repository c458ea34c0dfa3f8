"""The engine's side of `ctx`. `flowkit.Context` says what each method is for."""

import asyncio
import logging
import sys
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from flowkit.engine.node import Node
from flowkit.engine.ports import Port
from flowkit.engine.saved import LASTING
from flowkit.expressions import Expression, Template
from flowkit.model.context import Lane, Lines, Table
from flowkit.model.registry import import_function
from flowkit.values import (
    Event,
    OutputClosed,
    did_you_mean,
    to_datetime,
    to_json,
    to_micros,
)

if TYPE_CHECKING:
    from flowkit.engine.run import Run

V = TypeVar("V")

log = logging.getLogger("flowkit")


class NodeContext:
    def __init__(self, run: "Run", node: Node) -> None:
        self._run = run
        self._node = node
        self._flow = node.flow
        self._graph = node.flow.graph
        options, previous = node.flow.options, run.checkpoints.previous
        self.name = node.name
        self.flow = options.name
        self.limits = self._graph.limits
        self.durable = options.durable
        self.dry_run = options.dry_run
        self.due = options.due or options.mail_only
        self.has_workers = run.workers.asked
        self.backfill = options.backfill
        self.down_since = to_datetime(previous.flow_time) if previous else None

    @property
    def live(self) -> bool:
        return self._run.checkpoints.record.endless

    # Events

    def emit(self, port: str, event: Event) -> None:
        if not isinstance(event, dict):
            raise TypeError(f"an event is a dict, not {type(event).__name__}")
        self._flow.emit(self._port(port), event)

    def emit_batch(self, port: str, events: list[Event]) -> None:
        self._flow.emit_batch(self._port(port), events)

    def emit_lines(self, port: str, lines: Lines) -> int:
        return self._flow.emit_lines(self._port(port), lines)

    def fail(self, event: Event, error: BaseException, port: str = "") -> None:
        self._flow.failures.fail(self._node, port, event, error)

    def linked(self, port: str) -> bool:
        return self._port(port).wanted

    def preview(self, action: Event) -> None:
        line = to_json(self._graph.variables.scrub({"unit": self.name, **action}))
        try:
            print(line.decode(), file=sys.stdout, flush=True)
        except BrokenPipeError:
            raise OutputClosed from None

    def _port(self, name: str) -> Port:
        try:
            return self._node.ports[name]
        except KeyError:
            hint = did_you_mean(name, self._node.ports) or ' Add it to the class\'s "outputs".'
            raise ValueError(f'{self.name} has no output "{name}".{hint}') from None

    # Time

    def now(self) -> datetime:
        return self._flow.clock.now()

    def horizon(self) -> datetime:
        return to_datetime(self._run.driver.horizon())

    def set_timer(self, key: str, at: datetime) -> None:
        if self._node.timers is None:
            raise TypeError(f"{self.name} sets a timer, but has no timer() method")
        self._node.timers.set(key, to_micros(at))
        self._flow.reschedule_soon(self._node)

    def cancel_timer(self, key: str) -> None:
        if self._node.timers is not None:
            self._node.timers.cancel(key)
            self._flow.reschedule_soon(self._node)

    def wake(self) -> None:
        self._node.wants_pull = True
        self._node.reschedule()

    def has_room(self) -> bool:
        return self._run.driver.sources_may_go and self._node.has_room()

    async def room(self) -> None:
        while not self.has_room():
            await self._run.driver.next_turn()

    def lane(self) -> Lane:
        return self._flow.lane

    def open_lanes(self) -> list[Lane]:
        return self._flow.upstream.open_lanes(self._node)

    def busy_lanes(self) -> list[Lane]:
        return self._flow.upstream.busy_lanes(self._node)

    def after_earlier_events(self, lane: Lane, callback: Callable[[], object]) -> None:
        self._flow.upstream.after_earlier_events(self._node, lane, callback)

    def upstream_at_rest(self) -> bool:
        return self._flow.upstream.at_rest(self._node)

    def upstream_failed(self) -> bool:
        return any(self._ports_used(name) == {"error"} for name in self._graph.upstream(self.name))

    def _ports_used(self, name: str) -> set[str]:
        earlier = self._run.checkpoints.earlier_counts.get(name, {})
        ports = self._flow.nodes[name].ports.values()
        return {port.name for port in ports if port.count or port.name in earlier}

    # State

    def table(self, name: str, of: type[V], *, lasting: bool = False) -> Table[V]:
        return self._node.table(LASTING + name if lasting else name)

    def before_commit(self, work: Callable[[], object]) -> None:
        self._node.before_commit.append(work)

    def after_commit(self, work: Callable[[], object]) -> None:
        self._node.after_commit.append(work)

    def request_checkpoint(self) -> None:
        self._node.touch()
        self._run.checkpoints.requested = True
        self._flow.nudge()

    async def checkpointed(self) -> None:
        self.request_checkpoint()
        await self._run.checkpoints.next_commit()

    def publish(self, topic: str, event: Event) -> None:
        body = self._graph.variables.pack(event)
        self._run.checkpoints.next.messages.append((topic, body))
        self._node.touch()

    async def messages(self, topic: str, after: int, limit: int) -> list[tuple[int, Event]]:
        found = await asyncio.to_thread(self._flow.options.store.messages, topic, after, limit)
        return [(number, self._graph.variables.unpack_message(body)) for number, body in found]

    def backlog(self, topic: str, after: int) -> int:
        return self._flow.options.store.backlog(topic, after)

    # Settings

    def expression(self, source: str) -> Expression:
        return Expression(source, self._graph.variables, self._flow.clock.now)

    def template(
        self, value: Any, escape: Literal["text", "url", "path", "header"] = "text"
    ) -> Template:
        return Template(value, self._graph.variables, self._flow.clock.now, escape)

    def function(self, reference: str | Callable[..., Any]) -> Callable[..., Any]:
        return import_function(reference, self._graph.folder)

    def path(self, path: str) -> Path:
        return self._graph.folder / path

    def offload(self, call: Callable[[], V]) -> V:
        return self._run.workers.offload(call)

    # Reporting

    def log(self, message: str, level: int = logging.INFO) -> None:
        log.log(level, "%s: %s", self.name, self._graph.variables.scrub(message))

    def count(self, name: str, amount: int = 1) -> None:
        self._node.counters[name] += amount
        self._node.touch()
