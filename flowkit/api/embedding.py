"""A unit as a flow of its own, and an output as an iterator of events."""

import asyncio
import itertools
import queue
from collections.abc import AsyncIterator, Generator, Iterator
from contextlib import ExitStack

from flowkit.api.launch import launched
from flowkit.api.operators import Operator, graph_operator
from flowkit.api.threads import in_background, run_to_end
from flowkit.model.draft import Draft
from flowkit.model.graph import Endpoint, Graph
from flowkit.model.unit import Unit
from flowkit.values import Event, FlowError, Problem

_BATCHES_AHEAD = 8


def graph_of(unit: Unit) -> Graph:
    """A flow of one unit, which is named after its class."""
    name = type(unit).__name__.lstrip("_")
    return Draft(name, units={name: unit}).check()


def unit_events(unit: Unit, port: str | None) -> "Events":
    graph = graph_of(unit)
    try:
        return Events(graph, graph.output(f"{graph.name}.{port or ''}"))
    except ValueError as error:
        raise FlowError([Problem(graph.name, str(error))]) from None


def unit_operator(unit: Unit) -> Operator:
    graph = graph_of(unit)
    return graph_operator(graph, graph.input(graph.name), graph.output(graph.name))


class Events:
    """The events of one output. The flow runs on a thread, only a little ahead of the reader."""

    def __init__(self, graph: Graph, output: Endpoint) -> None:
        self._graph = graph
        self._output = output
        self._stepped: Iterator[Event] | None = None

    def __iter__(self) -> Iterator[Event]:
        return self._stepped or itertools.chain.from_iterable(self._batches())

    def __next__(self) -> Event:
        self._stepped = iter(self)
        return next(self._stepped)

    async def __aiter__(self) -> AsyncIterator[Event]:
        with _ReadAhead(self._graph, self._output) as reader:
            while batch := await asyncio.to_thread(reader.next_batch):
                for event in batch:
                    yield event

    def _batches(self) -> Generator[list[Event]]:
        with _ReadAhead(self._graph, self._output) as reader:
            while batch := reader.next_batch():
                yield batch


class _ReadAhead(ExitStack):
    def __init__(self, graph: Graph, output: Endpoint) -> None:
        super().__init__()
        self._batches: queue.SimpleQueue[list[Event]] = queue.SimpleQueue()
        self._run = run = self.enter_context(launched(graph, {}))
        run.observe(output, self._batches.put)
        run.driver.reader_has_room = lambda: self._batches.qsize() < _BATCHES_AHEAD
        self._result = in_background(lambda: run_to_end(run.execute()))
        self._result.add_done_callback(lambda _: self._batches.put([]))
        self.callback(run.stop, grace=0)

    def next_batch(self) -> list[Event]:
        """An empty batch marks the end."""
        batch = self._batches.get()
        if not batch:
            self._result.result()
        elif self._batches.qsize() == _BATCHES_AHEAD // 2:
            self._run.post(lambda: None)
        return batch
