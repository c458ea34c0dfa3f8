"""What a unit can be told about the part of the flow before it."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import takewhile

from flowkit.engine.batch import Lane
from flowkit.engine.node import Node
from flowkit.engine.progress.fence import Stage, backlog_stages
from flowkit.model.graph import reachable
from flowkit.model.protocols import Scheduled

IN_TRANSIT: Lane = ()
"""A lane by which no event ever arrives, so that a watermark cannot advance while it is open."""


class Upstream:
    def __init__(self, node: Node, awaited_by: Callable[[], Iterable[Node]]) -> None:
        self._node, self._awaited_by = node, awaited_by
        self._graph, self._nodes = node.work.graph, node.work.nodes

    @cached_property
    def nodes(self) -> list[Node]:
        """Every unit whose events can reach this one, earliest first."""
        graph, name = self._graph, self._node.name
        names = graph.upstream(name) | graph.outcome_feeds(name)
        if name in graph.alert_branch:
            names |= graph.units.keys() - graph.alert_branch
        return [self._nodes[each] for each in sorted(names - {name}, key=graph.order.__getitem__)]

    @cached_property
    def _plain_schedules(self) -> set[Node]:
        """The schedules of which only the ticks come here, and not the ticks' outcomes.

        An outcome waits for a checkpoint, and that must not make its schedule look busy.
        """
        names = {self._node.name, *(node.name for node in self.nodes)}
        links = (x for x in self._graph.links if x.target.unit in names)
        by_other_ports = {x.source.unit for x in links if x.source.port != "out"}
        schedules = (node for node in self.nodes if isinstance(node.unit, Scheduled))
        return {node for node in schedules if node.name not in by_other_ports}

    def _active_nodes(self) -> Iterator[Node]:
        return (x for x in self.nodes if x not in self._plain_schedules or x.wants_pull or x.paused)

    def _is_unfinished(self, node: Node) -> bool:
        if node.after_commit and node in self._plain_schedules:
            return node.due is not None or node.wants_pull or node.paused or node.fed_from_outside
        return node.unfinished

    @property
    def at_rest(self) -> bool:
        return not any(node.has_backlog for node in self.nodes)

    @property
    def ended(self) -> bool:
        return not (self._node.fed_from_outside or any(map(self._is_unfinished, self.nodes)))

    # Lanes

    def open_lanes(self) -> list[Lane]:
        """The lanes that may still bring events."""
        lanes: list[Lane] = [(self._node.name,)] if self._node.fed_from_outside else []
        # A batch that is still queued upstream may hold older events than the one being handled.
        if any(node is self._node or node in self.nodes for node in self._awaited_by()):
            lanes.append(IN_TRANSIT)
        for node in self.nodes:
            # What a delay queue releases stays on its lane, and `holding_stages` covers it.
            only_delays = node.timed_holds and not (node.busy or node.fed_from_outside)
            if self._is_unfinished(node) and not only_delays:
                lanes += _lanes_of(node)
        return lanes

    def busy_lanes(self, time: int | None = None) -> list[Lane]:
        """The lanes on which events are known to be on their way, at a flow time or else now.

        A paused source counts, or its silence would close the windows that it has yet to fill.
        """
        return [lane for node in self._active_nodes() for lane in _busy_lanes_of(node, time)]

    @property
    def has_live_backlog(self) -> bool:
        """Whether some unit is sure to be busy at every missed time that is still to come."""
        return any(x.paused or (x.busy and x.work_time is None) for x in self._active_nodes())

    def vouched_for(self, lane: Lane) -> set[Lane]:
        """The lanes whose progress an event on this one shows.

        Those are its own beginnings. If it starts at a unit that has input, as a Window's results
        do, the lanes of that input count too.
        """
        found: set[Lane] = set()
        pending = [lane]
        while pending:
            if (lane := pending.pop()) not in found:
                found.update(lane[:end] for end in range(1, len(lane) + 1))
                pending += self._nodes[lane[0]].fed_by if lane[0] in self._nodes else ()
        return found

    # Events that are held for a time

    def holding_stages(self) -> list[Stage]:
        """Where events are held that others can overtake, and the queues from there to here."""
        stages: list[Stage] = []
        after_a_hold: set[str] = set()
        before = reachable([self._node.name], self._feeders)
        for node in (each for each in self.nodes if each.name in before):
            if node.name in after_a_hold:
                stages += backlog_stages([node] if node.queues else [])
            for span, reorders in node.timed_holds:
                if reorders or self._can_be_bypassed(node):
                    stages.append(span)
                    after_a_hold |= self._graph.downstream(node.name)
        return stages

    def has_several_paths_in(self) -> bool:
        """Whether events can reach the unit's first input by more than one path."""
        first = self._node.unit.input_ports()[:1]
        links = [x for x in self._graph.arriving[self._node.name] if x.target.port in first]
        feeders = [x.source.unit for x in links if not self._graph.closes_cycle(x)]
        before = reachable(feeders, self._feeders) | set(feeders)
        return len(feeders) > 1 or any(len(list(self._feeders(name))) > 1 for name in before)

    def _can_be_bypassed(self, holder: Node) -> bool:
        def others(name: str) -> Iterator[str]:
            return (each for each in self._feeders(name) if each != holder.name)

        return any(not any(self._feeders(name)) for name in reachable([self._node.name], others))

    def _feeders(self, name: str) -> Iterator[str]:
        graph = self._graph
        return (x.source.unit for x in graph.arriving[name] if not graph.closes_cycle(x))


def takes_outside_input(node: Node) -> bool:
    """The events of a scheduled source are not lost to downtime: they come with their times."""
    is_source = not node.work.graph.arriving[node.name] and not isinstance(node.unit, Scheduled)
    return node.fed_from_outside or "serve" in node.hooks or (is_source and "pull" in node.hooks)


def _busy_lanes_of(node: Node, time: int | None) -> Iterable[Lane]:
    if node.calls is not None and time is not None:
        if node.calls.was_waiting_at(time):  # its result has gone ahead, to another call's queue
            return [IN_TRANSIT]
        # A call is on its way from when its event came, and not only once its result is due.
        origins = (origin for queue in node.queues for origin, _ in queue.entries)
        return {x.lane for x in takewhile(lambda x: (x.time or time) <= time, origins)}
    busy = node.busy and (time is None or (node.work_time or time) <= time)
    return _lanes_of(node) if busy or node.paused else ()


def _lanes_of(node: Node) -> list[Lane]:
    if isinstance(node.unit, Scheduled):
        return [(node.name,)]
    held = [lane for queue in node.queues for lane in +queue.lanes]
    return held or [(node.name,)]
