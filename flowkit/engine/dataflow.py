"""The synchronous heart of a run: one queue of deliveries, worked off to completion."""

from bisect import insort
from collections import deque
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

from flowkit.engine.agenda import Agenda
from flowkit.engine.calls import CallQueue
from flowkit.engine.chains import Chains
from flowkit.engine.failures import Failure, Failures
from flowkit.engine.lines import DecodedLines
from flowkit.engine.node import Node
from flowkit.engine.options import Options
from flowkit.engine.ordering import past_all_meetings, ports_before_forks
from flowkit.engine.ports import Port, SingleFile
from flowkit.engine.strides import is_timeless
from flowkit.engine.upstream import Upstream
from flowkit.model.context import Lane, Lines
from flowkit.model.graph import Endpoint, Graph
from flowkit.values import Event

Delivery = tuple[Node, str, list[Event], Lane, int]
"""A batch on its way to an input, with its lane and the laps it has run in this turn."""

_MOST_GATHERED = 1024


class Dataflow:
    def __init__(self, graph: Graph, options: Options, nudge: Callable[[], None]) -> None:
        self.graph = graph
        self.options = options
        self.clock = options.clock
        self.nudge = nudge
        """Tells the driver that there is something to do."""
        self.encode_state = graph.variables.pack if options.durable else None
        self.touched: dict[Node, None] = {}
        self.ready: dict[Node, None] = {}
        """Units with work that is due, in the order of their turns."""
        self.agenda: Agenda[Node] = Agenda()
        self.calling: dict[Node, None] = {}
        self.lane: Lane = ()
        self.current_batch: list[Event] | None = None
        self.rewirings = 0
        self._laps = 0
        self._circling = 0
        self._runaway = False
        self._deliveries: deque[Delivery] = deque()
        self._outbox: list[Port] = []
        self._rescheduled: dict[Node, None] = {}
        self.nodes = {
            name: Node(self, name, unit.with_attributes()) for name, unit in graph.units.items()
        }
        self.failures = Failures(self)
        self.upstream = Upstream(self)
        self.chains = Chains(self)
        self._singly: list[SingleFile] = []
        self._gathering = False
        self._before_forks = ports_before_forks(graph, lambda name: self.nodes[name].holds_events)
        self._past_meetings = past_all_meetings(graph)
        for source, target in graph.links:
            self._link(self.port(source), self.nodes[target.unit], target.port)

    def port(self, output: Endpoint) -> Port:
        return self.nodes[output.unit].ports[output.port]

    def call_queues(self) -> list[CallQueue]:
        """Those that hold events."""
        return [node.calls for node in self.calling if node.calls]

    @cached_property
    def timeless(self) -> bool:
        return is_timeless(self)

    def endless(self) -> bool:
        """Whether the run has no end of its own, as far as its units can tell by now."""
        units = (node.unit for node in self.nodes.values())
        goes_on = self.options.held_open or any(unit.endless() for unit in units)
        return goes_on and not self.options.backfill

    def rewired(self) -> None:
        """A port has gained or lost an observer, which changes what can be fused or sharded."""
        self.chains.forget()
        self.rewirings += 1

    def make_ready(self, node: Node) -> None:
        self.ready[node] = None
        self.nudge()

    def reschedule_soon(self, node: Node) -> None:
        """Book a unit's next appointment once, however many timers its batch sets."""
        self._rescheduled[node] = None
        self.nudge()

    @cached_property
    def spool_folder(self) -> Path:
        if self.options.spool_folder:
            return self.options.spool_folder
        import tempfile

        self._scratch = tempfile.TemporaryDirectory(prefix="flowkit-")
        return Path(self._scratch.name)

    # Emitting

    def emit(self, port: Port, event: Event) -> None:
        if not port.pending:
            self._open(port, [event], owned=True)
        elif port.owns_pending:
            port.pending.append(event)
        else:
            port.pending, port.owns_pending = [*port.pending, event], True

    def emit_batch(self, port: Port, events: list[Event]) -> None:
        if not port.pending:
            if events:
                self._open(port, events, owned=False)
        elif port.owns_pending:
            port.pending += events
        else:
            port.pending, port.owns_pending = port.pending + events, True

    def emit_lines(self, port: Port, lines: Lines) -> int:
        count = self.chains.run_lines(port, lines)
        if count is None:
            self.emit_batch(port, events := self.decode(port.node, lines))
            return len(events)
        return count

    def decode(self, source: Node, lines: Lines) -> DecodedLines:
        reject = partial(self.failures.fail, source, "")
        return DecodedLines(lines, self.graph.limits.nesting, reject)

    @property
    def at_start_of_turn(self) -> bool:
        """Whether nothing is under way that new events could overtake."""
        return not (self._outbox or self._deliveries or self._singly) and self.current_batch is None

    def awaited(self) -> list[tuple[Node, Lane]]:
        """Where the batches that are still queued in this turn are going, and by which lane."""
        awaited = [(node, lane) for node, _, _, lane, _ in self._deliveries]
        # The rest of a batch that has begun to go one by one is newer than all that is under way.
        waiting = (each for each in self._singly if not each.begun)
        return awaited + [(to, each.lane) for each in waiting for to in each.port.targets]

    def _open(self, port: Port, events: list[Event], *, owned: bool) -> None:
        port.pending, port.owns_pending = events, owned
        self._outbox.append(port)
        self.nudge()

    # Dispatch

    def inject(self, target: Endpoint, events: list[Event]) -> None:
        """Hand events from outside to an input, and see them through."""
        self.drain()
        node = self.nodes[target.unit]
        for batch in ([event] for event in events) if target in self._before_forks else [events]:
            self._deliveries.append((node, target.port, batch, (target.unit,), 0))
            self.drain()

    def call_hook(self, node: Node, hook: Callable[[], object]) -> None:
        """Let a unit act of its own accord, and see what it emits through."""
        node.touch()
        self.lane = node.lane
        hook()
        self.drain()

    def drain(self) -> None:
        """Deliver until nothing is left. Afterwards the state of all units is a consistent cut."""
        self.publish(None)
        deliveries = self._deliveries
        while deliveries or self._release_one():
            node, port, events, self.lane, self._laps = deliveries.popleft()
            if self._laps:
                self._circling -= len(events)
            if not node.muted:
                self.current_batch = events
                if not self.chains.run(node, events):
                    node.note_input(len(events), self.lane)
                    node.receive(port, events)
                self.current_batch = None
                self.publish(self.lane)
        self._laps, self._runaway = 0, False
        while self._rescheduled:
            self._rescheduled.popitem()[0].reschedule()

    def publish(self, lane: Lane | None) -> None:
        """Pass what has been emitted to each port's subscribers, by default on its unit's lane."""
        if self._outbox:
            outbox, self._outbox = self._outbox, []
            for port in outbox:
                if self._gathering and port.gathers and len(port.pending) < _MOST_GATHERED:
                    self._outbox.append(port)
                    continue
                events, port.pending = port.pending, []
                port.count += len(events)
                self.touched[port.node] = None
                self.lane = lane or port.node.lane
                if port.one_by_one:
                    self._line_up(port, events)
                if port.wanted:
                    port.subject.on_next(events)
                if not port.targets and port.name in port.node.unit.failure_outputs:
                    self._keep_unlinked(port, events)
        if self.graph.on_error and (alerts := self.failures.take_alerts()):
            unit, input_port = self.graph.on_error
            self._enqueue(self.nodes[unit], input_port, alerts)

    def _release_one(self) -> bool:
        """Let the next of the events that go one by one set out, or else what was gathered."""
        while not self._deliveries:
            if self._singly and not (self._outbox and self._singly[0].lane != self.lane):
                first = self._singly[0]
                self.lane, self._laps, self._gathering = first.lane, first.laps, True
                first.release()
                if not first.events:
                    del self._singly[0]
            elif self._gathering:
                self._gathering = False
            else:
                return False
            self.publish(self.lane)
        return True

    def _line_up(self, port: Port, events: list[Event]) -> None:
        """The furthest along goes first, since it set out before those behind it."""
        waiting, rank = SingleFile(port, deque(events), self.lane, self._laps), self.graph.order
        insort(self._singly, waiting, key=lambda each: -rank[each.port.node.name])

    def _link(self, source: Port, node: Node, port: str) -> None:
        closes_cycle = self.graph.order[node.name] <= self.graph.order[source.node.name]
        deliver = partial(self._lap if closes_cycle else self._enqueue, node, port)
        order_matters = node.name not in self._past_meetings
        if order_matters and (source.node.name, source.name) in self._before_forks:
            source.one_by_one.append(deliver)
        else:
            source.subject.subscribe(deliver)
        source.gathers &= not order_matters
        source.targets.append(node)
        source.inputs.append(port)
        node.feeds += 1

    def _enqueue(self, node: Node, port: str, events: list[Event]) -> None:
        if self._laps:
            self._circling += len(events)
        self._deliveries.append((node, port, events, self.lane, self._laps))

    def _lap(self, node: Node, port: str, events: list[Event]) -> None:
        limits = self.graph.limits
        if self._laps + 1 >= limits.laps:
            reason = f"circled a cycle {limits.laps:,} times in one turn (limits.laps)"
        elif self._laps and (self._runaway or self._circling > limits.dead_letters):
            reason = f"a cycle multiplied its events past {limits.dead_letters:,} in one turn"
            self._runaway = True
        else:
            self._circling += len(events)
            self._deliveries.append((node, port, events, self.lane, self._laps + 1))
            return
        for event in events:
            self.failures.keep(node, port, Failure(event, reason, "CycleError"))

    def _keep_unlinked(self, port: Port, events: list[Event]) -> None:
        reason = f'the event left by "{port.name}", to which nothing is linked'
        first_input = next(iter(port.node.unit.input_ports()), "")
        for event in events:
            self.failures.keep(port.node, first_input, Failure(event, reason, "UnlinkedPort"))
