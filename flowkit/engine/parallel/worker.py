"""What a worker does with a shard: the same engine, on a small flow of its own."""

import functools
import pickle
import threading
import time
from pathlib import Path
from typing import NamedTuple

from flowkit.engine.batch import Origin
from flowkit.engine.errors import Failure, Failures
from flowkit.engine.mode import Mode
from flowkit.engine.node import Node
from flowkit.engine.optimize.passes import AllPasses
from flowkit.engine.parallel.plan import Plan
from flowkit.engine.run import Run
from flowkit.model.graph import Endpoint, Graph, Link
from flowkit.model.lines import Lines
from flowkit.model.protocols import Shard
from flowkit.model.unit import Unit
from flowkit.store import open_store
from flowkit.values import Event, to_json_lines


class Encoded(NamedTuple):
    data: bytes
    events: int


class ShardFailure(NamedTuple):
    """A failure, with its line counted from the shard's first as 0."""

    unit: str
    port: str
    failure: Failure
    line: int | None


class Outcome(NamedTuple):
    file: str
    lines: int
    events: int
    outputs: dict[Endpoint, list[Encoded | list[Event]]]
    failures: list[ShardFailure]
    counts: dict[str, dict[str, int]]
    seconds: float


_one_at_a_time = threading.Lock()  # a Dask worker has several threads


def work(plan: bytes, shard: Shard) -> Outcome:
    with _one_at_a_time:
        try:
            return _worker_for(plan).process(shard)
        except BaseException:
            _worker_for.cache_clear()  # the cached flow may be left with half a shard in it
            raise


@functools.lru_cache(maxsize=4)
def _worker_for(plan: bytes) -> "_Worker":
    return _Worker(pickle.loads(plan))


class _Collector(Unit):
    """Gathers the events that leave the sharded units, for the parent process."""

    encode: bool

    def open(self) -> None:
        self.parts: list[Encoded | list[Event]] = []

    def batch_in(self, events: list[Event]) -> None:
        if self.encode:
            try:
                self.parts.append(Encoded(to_json_lines(events), len(events)))
                return
            except ValueError:
                pass  # the Sink in the parent process fails the event that cannot be encoded
        self.parts.append(list(events))


class _Recorder(Failures):
    """Keeps failures for the parent, which knows what is linked and the secrets to mask."""

    recorded: list[ShardFailure]
    _line: int | None = None

    def place(self, file: str, number: int | None) -> str:
        self._line = number
        return ""

    def route(self, node: Node, port: str, failure: Failure, origin: Origin) -> None:
        self.recorded.append(ShardFailure(node.name, port, failure, self._line))
        self._line = None


class _Worker:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        collectors = {str(port): _Collector(encode=encode) for port, encode in plan.exits.items()}
        links = [Link(*ends) for ends in plan.links]
        links += [Link(port, Endpoint(str(port), "in")) for port in plan.exits]
        units = {plan.source: Unit(), **plan.units, **collectors}
        graph = Graph(
            "shard",
            Path(plan.folder),
            units,
            links,
            None,
            plan.variables,
            {},
            plan.limits,
            namespaces=plan.namespaces,
        )
        run = Run(
            graph, Mode(open_store(":memory:"), False, graph.name), AllPasses, failures=_Recorder
        )
        assert isinstance(run.failures, _Recorder)
        self._flow, self._recorder = run.flow, run.failures
        run.open_units()
        run.flow.agenda.start()

    def process(self, shard: Shard) -> Outcome:
        began, flow, plan = time.perf_counter(), self._flow, self._plan
        self._recorder.recorded = []
        port = flow.nodes[plan.source].ports["out"]
        file, lines = "", 0
        for batch in shard.read():
            if isinstance(batch, Lines):
                flow.emit_lines(port, batch)
                file, lines = batch.file, lines + len(batch)
            else:
                port.emit(batch, port.node.origin)
            flow.drain()
        events = port.count
        outputs = {output: self._take_parts(output) for output in plan.exits}
        counts = {name: _take_counts(flow.nodes[name]) for name in (plan.source, *plan.units)}
        seconds = time.perf_counter() - began
        return Outcome(file, lines, events, outputs, self._recorder.recorded, counts, seconds)

    def _take_parts(self, output: Endpoint) -> list[Encoded | list[Event]]:
        collector = self._flow.nodes[str(output)].unit
        assert isinstance(collector, _Collector)
        parts, collector.parts = collector.parts, []
        return parts


def _take_counts(node: Node) -> dict[str, int]:
    counts, node.received = node.counts(), 0
    node.counters.clear()
    for port in node.ports.values():
        port.count = 0
    return counts
