"""The engine's side of `ctx`. `flowkit.Context` says what each member is for."""

import asyncio
import sys
from collections.abc import Callable, Collection
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

from flowkit.engine.batch import Origin
from flowkit.engine.calls.attempts import current_slot, origin_of
from flowkit.engine.driver import Driver
from flowkit.engine.node import Node
from flowkit.engine.progress import neighbours
from flowkit.engine.progress.services import ProgressServices
from flowkit.engine.state.claims import FileClaims
from flowkit.engine.state.history import original_name
from flowkit.engine.state.unit_state import LASTING
from flowkit.expressions import Expression, Template
from flowkit.model.context import Downstream
from flowkit.model.copies import copied_event
from flowkit.model.lines import Lines
from flowkit.model.registry import import_function
from flowkit.model.state import Table
from flowkit.values import Event, OutputClosed, model_reader, to_datetime, to_json

V = TypeVar("V")


class NodeContext(ProgressServices):
    def __init__(self, driver: Driver, node: Node, down_since: int | None) -> None:
        super().__init__(node, driver.flow.completion, driver.flow.failures, driver.workers)
        self._driver, self._ports, self._checkpoints = driver, node.ports, node.work.checkpoints
        self._flow, self._graph, self._mode = driver.flow, node.work.graph, node.work.mode
        self._namespace = self._graph.namespace_of(node.name)
        self.flow, self.limits = original_name(self._mode.name), self._graph.limits
        self.durable, self.dry_run = self._mode.durable, self._mode.dry_run
        self.local_folder = self._mode.spool_folder
        self.due, self.backfill = self._mode.brief, self._mode.backfill
        self.down_since = None if down_since is None else to_datetime(down_since)
        self.has_workers, self.offload = driver.workers.asked, driver.workers.offload
        self.reads_clock = node.name in self._graph.clock_readers
        """Whether any of the unit's expressions or templates calls `now()`."""
        self.time_of_event: Callable[[], datetime | None] = lambda: None
        """Lets an optimiser tell the times of single events in a batch that it fast-forwards."""
        self._waiting_for_commit = 0

    # Events

    def emit(self, port: str, event: Event) -> None:
        if type(event) is not dict and not isinstance(event, dict):
            event = copied_event(event)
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

    def fail(self, event: Event, error: BaseException, port: str = "") -> None:
        self._flow.failures.fail(self._node, port, event, error)

    def linked(self, port: str) -> bool:
        return self._port(port).wanted

    def now(self) -> datetime:
        time = self._node.origin.time
        if self._node.calls is not None and (slot := current_slot.get(None)):
            time = self._driver.calls[self._node].time_of(slot.call)
        return self.time_of_event() or (
            self._mode.clock.now() if time is None else to_datetime(time)
        )

    def _origin(self) -> Origin:
        slot = None if self._node.calls is None else current_slot.get(None)
        return origin_of(slot) if slot else self._node.origin

    # Sources

    def has_room(self) -> bool:
        return self._driver.sources_may_go and not self._node.paused and self._node.has_room()

    async def room(self) -> None:
        while not self.has_room():
            await self._driver.next_turn()

    def downstream(self) -> list[Downstream]:
        return neighbours.describe_downstream(self._node)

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
        table.hold_models(model_reader(of))
        if expires:
            table.expire_by(expires, order)
        return table

    def table_names(self) -> list[str]:
        return list(self._node.state.tables)

    # Checkpoints

    @property
    def live(self) -> bool:
        return self._checkpoints.record.endless

    def claim(self, file: Path, *, alone: bool) -> None:
        self._claims.claim(file, alone=alone)

    @cached_property
    def _claims(self) -> FileClaims:
        return FileClaims(self._graph, self.name, lambda name: self._flow.nodes[name].state)

    def before_commit(self, work: Callable[[], object]) -> None:
        self._checkpoints.before_commit.append(work)

    def after_commit(self, work: Callable[[], object]) -> None:
        self._checkpoints.after_commit.append(work)

    def emit_after_commit(self, port: str, events: list[Event]) -> None:
        if not self.linked(port):
            self._port(port).add_count(len(events), self._node.origin)
        elif events:
            queue = self._node.after_commit_queue()
            self._waiting_for_commit = len(events) + (self._waiting_for_commit if queue else 0)
            queue.push(self._node.origin.through(self.name), (port, events))
            self._node.hold(self._node.origin, 1)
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

    def upstream_failed(self) -> bool:
        return neighbours.upstream_failed(self._node)

    # Settings

    def expression(self, source: str) -> Expression:
        compiled = Expression(source, self._namespace.variables, self._now_in_expressions)
        self.reads_clock |= compiled.reads_clock
        return compiled

    def template(
        self, value: Any, escape: Literal["text", "url", "path", "header"] = "text"
    ) -> Template:
        compiled = Template(value, self._namespace.variables, self._now_in_expressions, escape)
        self.reads_clock |= compiled.reads_clock
        return compiled

    def _now_in_expressions(self) -> datetime:
        """A catch-up keeps the real time here, as signatures and load times depend on it."""
        return self.now() if self.backfill else self._mode.clock.now()

    def function(self, reference: str | Callable[..., Any]) -> Callable[..., Any]:
        return import_function(reference, self._namespace.folder)

    def path(self, path: str) -> Path:
        return self._namespace.folder / path

    # Reporting

    def preview(self, action: Event) -> None:
        line = to_json(self._graph.variables.scrub({"unit": self.name, **action}))
        try:
            print(line.decode(), file=sys.stdout, flush=True)
        except BrokenPipeError:
            raise OutputClosed from None

    def count(self, name: str, amount: int = 1) -> None:
        self._node.counters[name] += amount
        self._node.touch()
