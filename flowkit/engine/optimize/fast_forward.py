"""Lets missed ticks and timers fire in large batches, wherever no result can tell.

Without this pass they fire one instant at a time. A batch gives the same results if its events
never meet again after a fork, and no unit downstream depends on flow time. Two kinds of unit that
do depend on it are still safe, if each event reaches them with its tick's time in a field:

- A unit that only reads `ctx.now()`. It gets the events one by one, with that field as the time.
- A unit with a watermark on that field. Its idle alarm can be skipped, since that alarm would close
  only the windows that the next event closes anyway.
"""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache, cached_property
from typing import NamedTuple

from flowkit.engine.batch import Batch
from flowkit.engine.dispatch import Dispatcher
from flowkit.engine.node import Node
from flowkit.engine.optimize.plan import context_of, links_into, reads_flow_time
from flowkit.engine.progress.agenda import is_timed
from flowkit.engine.progress.ordered_delivery import branches_meet, past_all_meetings
from flowkit.engine.progress.watermark import EventWatermark
from flowkit.model.graph import Link
from flowkit.model.hooks import handlers_of
from flowkit.model.protocols import Scheduled
from flowkit.model.step import Assign, Keep, Remove, Step
from flowkit.values import Event


class _Batching(NamedTuple):
    allowed: bool
    alone: bool = False
    """Whether no other unit's alarms can matter, so that a batch need not stop for them."""


class FastForward:
    def __init__(self, flow: Dispatcher) -> None:
        self._flow, self._graph = flow, flow.graph
        self._batching = cache(self._analyse)
        self._readers: dict[Node, _ClockReader] = {}

    def reach(self, node: Node, due: int, until: int, horizon: int) -> int:
        """Up to when the unit's missed alarms may fire as one batch."""
        allowed, alone = self._batching(node)
        return horizon if alone else until if allowed else due

    def deliver(self, node: Node, port: str, batch: Batch) -> bool:
        reader = self._readers.get(node)
        if reader is None or any(x.time is None or x.lane != reader.lane for x, _ in batch.runs):
            return False
        for origin, events in batch.parts():
            node.origin = node.note_input(len(events), origin)
            reader.handle(port, events)
        node.origin = node.own_origin
        return True

    def _analyse(self, source: Node) -> _Batching:
        graph, nodes = self._graph, self._flow.nodes
        names = graph.downstream(source.name) | graph.alert_branch
        if not self._flow.mode.backfill:
            names -= self._flow.agenda.unordered
        reach = names | {source.name}
        # A unit may have thousands of links from other sources, so only this one's are looked at.
        own_links: dict[str, list[Link]] = {name: [] for name in names}
        for link in (x for name in reach for x in graph.leaving[name] if x.target.unit in names):
            own_links[link.target.unit].append(link)
        if source.name in names or any(map(branches_meet, own_links.values())):
            return _Batching(False)
        readers: dict[Node, str] = {}
        for node in (nodes[name] for name in names if not nodes[name].muted):
            field = self._clock_field(node, source)
            if reads_flow_time(node):
                if not field or node.alarms or node.calls is not None or node.operations:
                    return _Batching(False)
                readers[node] = field
            elif is_timed(node) and not self._has_harmless_watermark(node, field):
                return _Batching(False)
        group = self._flow.agenda.groups[source]
        alone = not any(is_timed(x) for x in group.nodes if x.name not in reach)
        # A retry would delay one tick's result past other units' alarms, which a batch cannot show.
        if not alone and any(nodes[name].calls is not None for name in names):
            return _Batching(False)
        for node, field in readers.items():
            self._readers[node] = _ClockReader(self._flow, node, source, field)
        return _Batching(True, alone)

    def _has_harmless_watermark(self, node: Node, field: str | None) -> bool:
        watermark = self._flow.completion.watermarks.get(node)
        if watermark is None or len(node.alarms) > 1 + ("pull" in node.hooks):
            return False
        if not isinstance(watermark, EventWatermark) or watermark.idle is None:
            # There is no idle alarm. A unit whose watermark is flow time itself declares
            # `needs_clock`, and so does not get here.
            return True
        # A batch changes when windows are emitted, which would matter where they met other events.
        return watermark.field == field and node.name in self._past_meetings

    @cached_property
    def _past_meetings(self) -> set[str]:
        return past_all_meetings(self._graph) - self._graph.alert_branch

    def _clock_field(self, node: Node, source: Node) -> str | None:
        """The field in which a unit gets each tick's time, by way of Steps that do not set it."""
        if not isinstance(source.unit, Scheduled) or node.name in self._graph.alert_branch:
            return None
        field = source.unit.clock_field()
        while links_into(node) == 1 and field:
            before = self._graph.arriving[node.name][0].source
            node = self._flow.nodes[before.unit]
            if node is source:
                return field if before.port == "out" else None
            if (
                not (isinstance(node.unit, Step) and node.unit.stateless())
                or before.port == "error"
            ):
                return None
            if not all(_keeps(field, each) for each in node.operations):
                return None
        return None


def _keeps(field: str, operation: object) -> bool:
    match operation:
        case Assign(name):
            return name != field
        case Remove(fields):
            return field not in fields
        case Keep(fields):
            return field in fields
    return True


class _ClockReader:
    """Hands a unit its events one by one, with `ctx.now()` as the time of each one's tick."""

    def __init__(self, flow: Dispatcher, node: Node, source: Node, field: str) -> None:
        self._failures, self._node, self._field = flow.failures, node, field
        self.lane = source.own_origin.lane
        self._event: Event | None = None
        context_of(node).time_of_event = self._time

    def handle(self, port: str, events: list[Event]) -> None:
        cls: type = type(self._node.unit)
        name = handlers_of(cls)[port]
        handle: Callable[[object], object] = getattr(self._node.methods, name)
        takes_lists = name.startswith("batch_")
        for event in events:
            self._event = event
            try:
                handle([event] if takes_lists else event)
            except Exception as error:
                self._failures.caught(self._node, port, event, error)
        self._event = None

    def _time(self) -> datetime | None:
        return None if self._event is None else self._event[self._field].astimezone(UTC)
