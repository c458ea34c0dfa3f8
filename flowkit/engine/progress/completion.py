"""Tells units, between turns, how far the flow before them has got."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import takewhile
from typing import Any

from flowkit.engine.node import Node, Worklist
from flowkit.engine.progress.fence import Fence, backlog_stages
from flowkit.engine.progress.outcomes import Outcomes
from flowkit.engine.progress.upstream import Upstream
from flowkit.engine.progress.watermark import EventWatermark, FlowWatermark
from flowkit.engine.state.queue import DurableQueue
from flowkit.model.hooks import defines


class Completion:
    def __init__(self, work: Worklist, awaited_by: Callable[[], Iterable[Node]]) -> None:
        self._awaited_by = awaited_by
        self.outcomes = Outcomes(work)
        self._upstream: dict[Node, Upstream] = {}
        self.watermarks: dict[Node, FlowWatermark] = {}
        self._event_time: list[EventWatermark] = []
        self._downstream_watermarks: dict[Node, list[EventWatermark]] = {}
        self._watching: dict[tuple[Node, str], int] = {}
        """For each unit's `caught_up` and `finish`, how much input it had had at the last call."""
        self._waits: list[_EarlierEvents] = []
        self.stopped = False
        """Once the run is stopping, its sources are silent although their input has not ended."""

    def upstream(self, node: Node) -> Upstream:
        if node not in self._upstream:
            self._upstream[node] = Upstream(node, self._awaited_by)
        return self._upstream[node]

    def set_watermark(self, node: Node, watermark: FlowWatermark) -> None:
        if old := self.watermarks.get(node):
            node.alarms.remove(old)
            node.on_flush.remove(old.flush)
        self.watermarks[node] = watermark
        node.alarms.append(watermark)
        node.on_flush.append(watermark.flush)
        if old:
            self._start_watermarks([node])

    def after_earlier_events(
        self, node: Node, queue: DurableQueue[Any], callback: Callable[[Any], object]
    ) -> None:
        self._waits.append(
            _EarlierEvents(node, self.upstream(node), self.outcomes, queue, callback)
        )

    def start(self, nodes: Iterable[Node]) -> None:
        """Once the units are open, and it is known which of them are sources."""
        self._start_watermarks(self.watermarks)
        for node in sorted(nodes, key=lambda each: each.work.graph.order[each.name]):
            for hook in ("caught_up", "finish"):
                if hook in node.hooks and not node.muted:
                    self._watching[node, hook] = 0 if node.dormant else -1

    def _start_watermarks(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if isinstance(watermark := self.watermarks[node], EventWatermark):
                watermark.start()
        self._event_time = [x for x in self.watermarks.values() if isinstance(x, EventWatermark)]
        self._downstream_watermarks.clear()

    def notify(self, drain: Callable[[], None], time: int | None) -> bool:
        """Call the hooks whose time has come, earlier units first, and say if there were any.

        `time` is that of the missed work which has just been done, and so has brought this about.
        """
        if self.stopped or not (self._event_time or self._waits or self._watching):
            return False
        called = False
        for acted in self._due(time):
            if acted:
                drain()
                called = True
        return called

    def _due(self, time: int | None) -> Iterator[bool]:
        yield from (watermark.pass_fences(time) for watermark in self._event_time)
        yield from (wait.advance() for wait in self._waits)
        for (node, hook), received in self._watching.items():
            if received < node.received:
                upstream = self.upstream(node)
                if upstream.ended if hook == "finish" else upstream.at_rest:
                    self._watching[node, hook] = node.received
                    # A fast-forwarded batch reaches past the time at which it was begun.
                    at = time and max(time, node.input_time or time)
                    node.act(getattr(node.methods, hook), at)
                    yield True

    def before_exit(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if defines(node.unit, "before_exit") and node.state.summary.begun and not node.muted:
                node.methods.before_exit()

    def is_ahead(self, source: Node) -> bool:
        """Whether a source should wait for others that it meets at a unit going by event time."""
        if source not in self._downstream_watermarks:
            graph = source.work.graph
            # Holding back a Window's results would save no memory, and would change their order.
            in_step = self._event_time and source not in self.watermarks
            after = graph.downstream(source.name) if in_step else ()
            self._downstream_watermarks[source] = [
                watermark
                for node, watermark in self.watermarks.items()
                if node.name in after and type(watermark) is EventWatermark
            ]
        return any(each.is_ahead(source) for each in self._downstream_watermarks[source])


class _EarlierEvents:
    """Releases a queue's items once their causes, and what was waiting, have left upstream.

    One fence serves all the items so far, so that many take no longer than one.
    """

    def __init__(
        self,
        node: Node,
        upstream: Upstream,
        outcomes: Outcomes,
        queue: DurableQueue[Any],
        callback: Callable[[Any], object],
    ) -> None:
        self._node, self._upstream, self._queue, self._callback = node, upstream, queue, callback
        self._outcomes = outcomes
        self._fence: Fence | None = None
        self._count = 0

    def advance(self) -> bool:
        if not self._queue or self._node.dormant:
            return False
        if self._fence is None:
            names = {node.name for node in self._upstream.nodes}
            entries = self._queue.entries
            clear = takewhile(lambda x: not self._outcomes.is_held_by(x[0].cause, names), entries)
            self._count = sum(1 for _ in clear)
            if not self._count:
                return False
            # The items have come through the units of their own lane, which keeps its order.
            passed = set.intersection(*(set(lane) for lane in +self._queue.lanes))
            others = (node for node in self._upstream.nodes if node.name not in passed)
            self._fence = Fence(backlog_stages(others))
        if not self._fence.passed():
            return False
        self._fence = None
        self._node.act(partial(self._release, self._count), None)
        return True

    def _release(self, count: int) -> None:
        for _ in range(count):
            self._callback(self._queue.popleft())
