"""The synchronous heart of a run: one queue of deliveries, worked off until it is empty."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from flowkit.engine.batch import Batch, Origin
from flowkit.engine.errors import Failure, Failures
from flowkit.engine.extensions import Optimizer
from flowkit.engine.node import Node, Port, Worklist
from flowkit.engine.progress.agenda import Agenda
from flowkit.engine.progress.completion import Completion
from flowkit.engine.progress.ordered_delivery import OrderedDelivery
from flowkit.model.graph import Endpoint, Link
from flowkit.model.lines import DecodedLines, Lines
from flowkit.values import Event


class Dispatcher:
    def __init__(self, work: Worklist, failures: Failures) -> None:
        self.work, self.failures = work, failures
        self.graph, self.mode, self.nodes = work.graph, work.mode, work.nodes
        self.optimizer = Optimizer()
        self.completion = Completion(work, self._awaited_by)
        self.agenda = Agenda(work, self.completion)
        self._ordered = OrderedDelivery(work)
        self._laps = 0
        """How often the batch that is being handled has circled a cycle in this turn."""
        self._circling = 0
        self._runaway = False
        self._draining = False
        for link in self.graph.links:
            self._link(link)

    def port(self, output: Endpoint) -> Port:
        return self.nodes[output.unit].ports[output.port]

    @property
    def idle(self) -> bool:
        """Whether nothing is under way that new events could overtake."""
        return not (self._draining or self.work.outbox or self.work.deliveries)

    def emit_lines(self, port: Port, lines: Lines) -> int:
        count = self.optimizer.emit_lines(port, lines)
        if count is None:
            port.emit(events := self.decode(port.node, lines), port.node.origin)
            return len(events)
        return count

    def decode(self, source: Node, lines: Lines) -> DecodedLines:
        reject = partial(self.failures.fail, source, "")
        return DecodedLines(lines, self.graph.limits.nesting, reject)

    def inject(self, target: Endpoint, events: list[Event], **inherited: Any) -> None:
        """Hand events from outside to an input, and see them through.

        A dead letter that is replayed has `inherited` parts of its origin.
        """
        if not inherited:  # or a cause that was just opened would end before its events arrive
            self.drain()
        time = self.mode.clock.flow_time() if self.mode.backfill else None
        origin = Origin((target.unit,), time, **inherited)
        singly = target in self._ordered.before_forks
        for part in ([event] for event in events) if singly else [events]:
            self._enqueue(self.nodes[target.unit], target.port, Batch.of(part, origin), 0)
            self.drain()

    def drain(self) -> None:
        """Deliver until nothing is left. Afterwards the states of all units agree."""
        work, deliveries = self.work, self.work.deliveries
        self._draining = True
        self._publish()
        while deliveries or self._release_in_order() or self._settle_causes():
            node, port, batch, self._laps = deliveries.popleft()
            if self._laps:
                self._circling -= len(batch.events)
            if not node.muted:
                if not self.optimizer.deliver(node, port, batch):
                    self._deliver(node, port, batch)
                self._publish()
        self._laps, self._runaway, self._draining = 0, False, False
        while work.rescheduled:
            rescheduled, work.rescheduled = work.rescheduled, {}
            for node in rescheduled:
                self.agenda.book(node)

    def see_through(self, time: int | None) -> bool:
        """Drain after a piece of work, and tell the units for which it has completed something."""
        self.drain()
        return self.completion.notify(self.drain, time)

    def _deliver(self, node: Node, port: str, batch: Batch) -> None:
        handle, live_only = node.handlers[port], node in self.agenda.live_only
        for origin, events in batch.parts():
            arriving = origin._replace(time=None) if live_only else origin
            node.origin, node.handling = node.note_input(len(events), arriving), events
            handle(events)
        node.origin, node.handling = node.own_origin, None

    def _publish(self) -> None:
        """Pass what has been emitted to each port's links and observers."""
        work, ordered = self.work, self._ordered
        outbox, work.outbox = work.outbox, []
        for port in outbox:
            if ordered.gathering and ordered.gathers(port):
                work.outbox.append(port)
                continue
            batch = port.pending.take()
            for origin, count in batch.runs:
                port.add_count(count, origin)
            port.node.touch()
            if port.in_order:
                ordered.add(port, batch, self._laps)
            for receive in port.receivers:
                receive(batch)
            if not port.targets and port.name in port.node.unit.failure_outputs:
                self._keep_unlinked(port, batch)
        if self.failures.alerts and (alert := self.graph.on_error):
            alerts, self.failures.alerts = self.failures.alerts, []
            joined = Batch([x.events[0] for x in alerts], [x.runs[0] for x in alerts])
            self._enqueue(self.nodes[alert.unit], alert.port, joined, self._laps)

    def _release_in_order(self) -> bool:
        """Let the next of the events that go one at a time set out, or else what was gathered."""
        while not self.work.deliveries:
            if self._ordered.waiting:
                self._ordered.release()
            elif self._ordered.gathering:
                self._ordered.gathering = False
            else:
                return False
            if not self.work.deliveries:
                self._publish()
        return True

    def _settle_causes(self) -> bool:
        """Act on the causes that have ended or passed a Barrier. Say if that gave deliveries."""
        while self.work.ledger.touched:
            self.completion.outcomes.settle()
            self._publish()
            if self._release_in_order():
                return True
        return False

    def _awaited_by(self) -> Iterator[Node]:
        yield from (delivery[0] for delivery in self.work.deliveries)
        yield from self._ordered.awaited_by()

    # Links

    def _link(self, link: Link) -> None:
        source, node = self.port(link.source), self.nodes[link.target.unit]
        deliver: Callable[[Batch, int], None] = partial(
            self._circle if self.graph.closes_cycle(link) else self._enqueue, node, link.target.port
        )
        if not self._ordered.takes_over(link, source, deliver):
            source.receivers += (lambda batch: deliver(batch, self._laps),)
        source.targets.append((node, link.target.port))

    def _enqueue(self, node: Node, port: str, batch: Batch, laps: int) -> None:
        if laps:
            self._circling += len(batch.events)
        self.work.deliveries.append((node, port, batch, laps))

    def _circle(self, node: Node, port: str, batch: Batch, laps: int) -> None:
        """Deliver along a link that closes a cycle, unless the events would never stop."""
        limits = self.graph.limits
        if laps + 1 >= limits.laps:
            reason = f"circled a cycle {limits.laps:,} times in one turn (limits.laps)"
        elif laps and (self._runaway or self._circling > limits.dead_letters):
            reason = f"a cycle multiplied its events past {limits.dead_letters:,} in one turn"
            self._runaway = True
        else:
            self._enqueue(node, port, batch, laps + 1)
            return
        self._keep(node, port, batch, reason, "CycleError")

    def _keep_unlinked(self, port: Port, batch: Batch) -> None:
        reason = f'the event left by "{port.name}", to which nothing is linked'
        first_input = next(iter(port.node.unit.input_ports()), "")
        self._keep(port.node, first_input, batch, reason, "UnlinkedPort")

    def _keep(self, node: Node, port: str, batch: Batch, reason: str, exception: str) -> None:
        for origin, events in batch.parts():
            for event in events:
                self.failures.reject(node, port, Failure(event, reason, exception), origin)
