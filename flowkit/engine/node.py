"""A unit in a run: its ports, its state, and what it is waiting for."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import cached_property
from typing import Any, Protocol

from msgspec import Struct, field, structs

from flowkit.engine.batch import Batch, BatchBuilder, Lane, Origin
from flowkit.engine.mode import Mode
from flowkit.engine.state.checkpoints import Checkpoints
from flowkit.engine.state.format import SUMMARIES, type_name
from flowkit.engine.state.ledger import Ledger
from flowkit.engine.state.queue import Backlog, Codec, DurableQueue
from flowkit.engine.state.unit_state import Summary, UnitState
from flowkit.model.graph import Graph
from flowkit.model.hooks import defines, methods
from flowkit.model.protocols import AwaitsTicks, Scheduled
from flowkit.model.recovery import Redo
from flowkit.model.state import Span
from flowkit.model.step import Operation, Step
from flowkit.model.unit import Unit
from flowkit.store import Checkpoint
from flowkit.values import Event, check_storable, pack_struct

log = logging.getLogger("flowkit")

_HOOKS = ("pull", "serve", "timer", "caught_up", "finish", "committed", "queued", "next_shard")
_BYTES_THAT_STATUS_LOADS = 128 * 1024
_AFTER_COMMIT = "@after_commit"


class Worklist(Struct, dict=True, eq=False):
    """What the nodes of a run share, and what they have left for the engine to do."""

    graph: Graph
    mode: Mode
    checkpoints: Checkpoints
    ledger: Ledger
    nudge: Callable[[], None]
    """Tells the driver that there is something to do."""
    nodes: dict[str, "Node"] = field(default_factory=dict)
    outbox: list["Port"] = field(default_factory=list)
    """The ports with events that have been emitted and not yet published."""
    deliveries: deque[tuple["Node", str, Batch, int]] = field(default_factory=deque)
    """Batches on their way to an input, each with how often it has circled a cycle."""
    ready: dict["Node", None] = field(default_factory=dict)
    """The units that want to be pulled, in the order of their turns."""
    calling: dict["Node", None] = field(default_factory=dict)
    rescheduled: dict["Node", None] = field(default_factory=dict)
    """The units whose next due time may have changed."""

    @cached_property
    def redo(self) -> Redo | None:
        return self.mode.redo(self.graph)


class Port:
    """An output: it hands each batch to its links and observers, in the order of their arrival."""

    def __init__(self, node: "Node", name: str) -> None:
        self.node, self.name = node, name
        self.receivers: tuple[Callable[[Batch], None], ...] = ()
        self.targets: list[tuple[Node, str]] = []
        """The linked units, each with its input."""
        self.in_order = False
        """Whether some link takes its events one at a time: see `ordered_delivery`."""
        self.observers = 0
        self.pending = BatchBuilder()
        self.count = 0

    @property
    def wanted(self) -> bool:
        return bool(self.targets or self.observers)

    def emit(self, events: list[Event], origin: Origin) -> None:
        if events:
            if not self.pending.events:
                self.node.work.outbox.append(self)
                self.node.work.nudge()
            self.pending.extend(events, origin)

    def add_count(self, count: int, origin: Origin) -> None:
        self.count += count
        self.node.work.ledger.count(origin.cause, self.node.name, self.name, count)

    def observe(
        self, on_events: Callable[[list[Event]], object], on_change: Callable[[], None]
    ) -> Callable[[], None]:
        """Returns the function that ends the observation."""

        def guarded(batch: Batch) -> None:
            try:
                on_events(batch.events)
            except Exception:  # raising would keep the batch from the links after this observer
                log.exception("An observer of %s.%s failed.", self.node.name, self.name)

        def leave() -> None:
            self.receivers = tuple(each for each in self.receivers if each is not guarded)
            self.observers -= 1
            on_change()

        self.receivers += (guarded,)
        self.observers += 1
        on_change()
        return leave


class Listening(Enum):
    """Where a unit's `serve` stands."""

    NO = auto()
    NOW = auto()
    NEXT_TIME = auto()
    """It has returned because of `--due`, which is no end of its input."""


class Alarm(Protocol):
    """Something that a unit does at a flow time: a timer, a tick, or a move of its watermark."""

    keeps_running: bool
    """False if it only tidies up, so that the run may finish before it fires."""

    def next_due(self) -> int | None: ...
    def fire(self, until: int) -> None: ...

    def waits_for_backlog(self) -> bool:
        """Whether input that is still on its way could call it off."""


class Reminders(Alarm, Protocol):
    def cancel(self, key: str) -> None: ...


class Calls(Protocol):
    """The events that a calling unit has yet to pass on."""

    @property
    def time(self) -> int | None:
        """When the oldest would be done in a live run, if it is catching up."""

    @property
    def queued(self) -> int: ...
    @property
    def stalled(self) -> bool:
        """Whether nothing will happen before a retry."""

    @property
    def needs_room(self) -> bool:
        """Whether the oldest has many results, which leave only while there is room downstream."""

    def was_waiting_at(self, time: int) -> bool:
        """Whether a call whose result has left would, in a live run, still be here at this time."""

    def hold(self) -> None:
        """From any thread: start no further call before the engine's next turn."""

    def drop_superseded(self) -> None: ...
    def __len__(self) -> int: ...


class Node:
    def __init__(self, work: Worklist, name: str, unit: Unit) -> None:
        self.work, self.name, self.unit = work, name, unit
        self.methods = methods(unit)
        """The unit, for calling its hooks."""
        self.hooks = frozenset(hook for hook in _HOOKS if defines(unit, hook))
        if isinstance(unit, Scheduled):  # it is pulled by its alarm, at the times that it names
            self.hooks -= {"pull"}
        self.muted = name in work.mode.skip
        self.ports = {port: Port(self, port) for port in unit.output_ports()}
        self.handlers: dict[str, Callable[[list[Event]], object]] = {}
        self.fed_from_outside = False
        """Whether an embedder may yet send it events."""
        self.received = 0
        self.counters: Counter[str] = Counter()

        self.own_origin = self.origin = Origin((name,))
        """That of what the unit emits by itself, and that of the event which it is handling."""
        self.handling: list[Event] | None = None
        self.input_time: int | None = None
        """The `Origin.time` of its latest input."""
        self.fed_by: set[Lane] = set()

        self.dormant = False
        """In a replay: whether its work waits for the next run, since no event has reached it."""
        self.paused = False
        """Whether it is a source that a pause of the flow holds."""
        self.wants_pull = False
        self.listening = Listening.NO
        self.alarms: list[Alarm] = []
        self.reminders: list[Reminders] = []
        """Alarms that fire on time whatever else the unit is waiting for."""
        self.may_emit: Callable[[], bool] | None = None
        self.due: int | None = None
        """When the first of the alarms that keep the run going fires."""
        self.calls: Calls | None = None
        self.queues: list[Backlog] = []
        """Its queues that hold events."""
        self.timed_holds: list[tuple[Callable[[], Span | None], bool]] = []
        """What it holds until a known time, and whether it may release that in another order."""

        self.on_flush: list[Callable[[], object]] = []
        self.snapshots = self.commits = 0
        """How many checkpoints it has been part of, and how many of those are safe."""
        self.after_commit: DurableQueue[tuple[str, list[Event]]] | None = None
        self._committing = 0
        """How many items of `after_commit` the checkpoint under way has."""
        self.attach(UnitState(name, Summary(type_name(unit)), work.graph, work.mode))

    def attach(self, state: UnitState) -> None:
        self.state, state.on_change = state, self.touch
        self.earlier_counts, self.was_stored = state.summary.counts, state.summary.begun
        self.fed_by = set(map(tuple, state.summary.fed_by))

    def queue(self, name: str, codec: Codec, *, holds_events: bool = True) -> DurableQueue[Any]:
        queue = DurableQueue[Any](self, self.state.table(name), codec, holds_events)
        self.on_flush.append(queue.flush)
        if holds_events:
            self.queues.append(queue)
        return queue

    def counts(self) -> dict[str, int]:
        """Those of this invocation."""
        counts = {"in": self.received} if self.received else {}
        counts |= {name: port.count for name, port in self.ports.items() if port.count}
        return _added(counts, self.counters)

    @cached_property
    def operations(self) -> Sequence[Operation]:
        """A Step's work. It is asked for when the first events come."""
        return methods(self.unit).operations() if isinstance(self.unit, Step) else ()

    # Input and work of its own

    def note_input(self, count: int, origin: Origin) -> Origin:
        """Count events in, and return the origin of what follows from them."""
        self.received += count
        self.input_time = origin.time
        self.fed_by.add(origin.lane)
        self.work.checkpoints.unsaved[self] = None
        if self.dormant:
            self.dormant = False
            self.reschedule()
        if origin.cause is None:
            return origin
        is_barrier = bool(origin.failed_at) and isinstance(self.unit, AwaitsTicks)
        return self.work.ledger.arrive(origin, self.name, count, is_barrier=is_barrier)

    def hold(self, origin: Origin, count: int, *, timed: bool = False) -> None:
        self.work.ledger.hold(origin.cause, self.name, count, timed=timed)

    def act(self, hook: Callable[[], object], time: int | None) -> None:
        """Let the unit do something of its own accord, at a flow time or else now."""
        self.touch()
        self.origin = self.own_origin if time is None else Origin((self.name,), time)
        try:
            hook()
        finally:
            self.origin = self.own_origin

    def now(self) -> int:
        time = self.origin.time
        return self.work.mode.clock.flow_time() if time is None else time

    def wake(self, time: int | None) -> None:
        self.wants_pull, self.state.summary.wake_time = True, time
        self.reschedule()

    def reschedule(self) -> None:
        self.work.rescheduled[self] = None
        self.work.nudge()

    # What others wait for

    @property
    def busy(self) -> bool:
        """Whether events are on their way from here that only wait for their turn."""
        if (self.wants_pull and not self.paused) or self.calls or self.after_commit:
            return True
        if self.listening is Listening.NOW and not self.paused and self.methods.behind():
            return True
        return "committed" in self.hooks and self.has_uncommitted_state

    @property
    def has_uncommitted_state(self) -> bool:
        return self.commits < self.snapshots or self in self.work.checkpoints.unsaved

    @property
    def work_time(self) -> int | None:
        """The flow time of its calls or its next pull, if they are catching up."""
        if self.calls:
            return self.calls.time
        if not self.wants_pull:
            return None
        held = next(filter(None, self.queues), None)
        return next(iter(held.entries))[0].time if held else self.state.summary.wake_time

    @property
    def has_backlog(self) -> bool:
        clock = self.work.mode.clock
        overdue = self.due is not None and self.due <= min(clock.horizon(), clock.flow_time())
        return overdue or self.busy

    @property
    def unfinished(self) -> bool:
        """Whether this unit may emit without further input from the flow."""
        if self.listening is not Listening.NO or self.fed_from_outside or self.due is not None:
            return not self.muted
        return self.busy or self.paused

    # Backpressure

    @cached_property
    def has_queue(self) -> bool:
        return self.calls is not None or "queued" in self.hooks

    def queued(self) -> int:
        return self.calls.queued if self.calls is not None else self.methods.queued()

    @property
    def full(self) -> bool:
        return self.has_queue and self.queued() >= self.work.graph.limits.queued_events

    def has_room(self) -> bool:
        """Whether the queues downstream let this unit emit."""
        if self.may_emit and not self.may_emit():
            return False
        full = [node for node in self.queues_downstream if node.full]
        if full and self.full:  # two full queues on one cycle must not wait for each other
            return self.work.graph.upstream(self.name).issuperset(node.name for node in full)
        return not full

    @cached_property
    def queues_downstream(self) -> list["Node"]:
        graph = self.work.graph
        names = (graph.downstream(self.name) | graph.alert_branch) - {self.name}
        return [node for node in map(self.work.nodes.__getitem__, names) if node.has_queue]

    # Checkpoints

    def touch(self) -> None:
        self.work.checkpoints.unsaved[self] = None

    def after_commit_queue(self) -> DurableQueue[tuple[str, list[Event]]]:
        """Events that wait for the next checkpoint, each list of them with its port."""
        if self.after_commit is None:
            self.after_commit = self.queue(_AFTER_COMMIT, Codec())
        return self.after_commit

    def restore_after_commit_queue(self) -> None:
        if _AFTER_COMMIT in self.state.tables:
            self._committing = len(self.after_commit_queue())

    def flush(self) -> None:
        self.methods.flush()
        self.flush_queues()

    def flush_queues(self) -> None:
        for flush in self.on_flush:
            flush()

    def snapshot(self, checkpoint: Checkpoint) -> None:
        self.snapshots += 1
        self._committing = len(self.after_commit or ())
        self.state.write_changes(checkpoint)
        if self.work.mode.durable:
            counts = _added(self.earlier_counts, self.counts())
            fed_by = sorted(map(list, self.fed_by))
            summary = structs.replace(self.state.summary, counts=counts, fed_by=fed_by, status=None)
            if self.state.stored_bytes > _BYTES_THAT_STATUS_LOADS:
                with suppress(Exception):  # then `flowkit status` asks, and shows the fault
                    check_storable(facts := self.status())
                    summary.status = facts
            data = pack_struct(summary, ("status", "settings"), self.work.graph.variables.pack)
            checkpoint.rows.append((*SUMMARIES, self.name, data))

    def committed(self) -> None:
        self.commits += 1
        self.state.committed()
        if "committed" in self.hooks:
            self.methods.committed()
        self.emit_committed()

    def emit_committed(self) -> None:
        """Emit the events that were waiting for the last checkpoint."""
        while self.after_commit and self._committing:
            self._committing -= 1
            origin, (port, events) = self.after_commit.entries[0]
            self.after_commit.discard_first()
            self.hold(origin, -1)
            self.ports[port].emit(events, origin)

    def status(self) -> Event:
        return ({"queued": queued} if (queued := self.queued()) else {}) | self.methods.status()


def _added(counts: dict[str, int], more: dict[str, int]) -> dict[str, int]:
    return counts | {name: counts.get(name, 0) + count for name, count in more.items()}
