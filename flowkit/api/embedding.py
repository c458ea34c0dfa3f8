"""A unit as a flow of its own, and an output as an iterator of events."""

import asyncio
import itertools
import queue
import sys
from collections.abc import AsyncIterator, Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack
from typing import Any, Self

from flowkit.api.handover import with_reader
from flowkit.api.launch import RunSettings, keeps_state, launched
from flowkit.api.operators import Operator, graph_operator
from flowkit.api.threads import in_background, run_to_end
from flowkit.engine.mode import Result
from flowkit.model.draft import Draft
from flowkit.model.graph import Endpoint, Graph
from flowkit.model.unit import Unit
from flowkit.values import Event, FlowError, Problem

_BATCHES_AHEAD = 8


def graph_of(unit: Unit) -> Graph:
    """A flow of one unit, which is named after its class."""
    name = type(unit).__name__.lstrip("_")
    return Draft(name, units={name: unit}).check()


def unit_events(unit: Unit, port: str | None, settings: RunSettings) -> "Events":
    graph = graph_of(unit)
    return Events(graph, output_of(graph, port), settings)


def output_of(graph: Graph, port: str | None) -> Endpoint:
    """An output of the only unit, by default its first."""
    try:
        return graph.output(f"{graph.name}.{port or ''}")
    except ValueError as error:
        raise FlowError([Problem(graph.name, str(error))]) from None


def unit_operator(unit: Unit, settings: RunSettings) -> Operator:
    graph = graph_of(unit)
    return graph_operator(graph, graph.input(graph.name), graph.output(graph.name), settings)


class Events:
    """The events of one output. The flow runs on a thread, only a little ahead of the reader."""

    def __init__(self, graph: Graph, output: Endpoint, settings: RunSettings) -> None:
        self._start: Callable[[], ReadAhead] = lambda: ReadAhead(graph, output, settings).start()
        self._stepped: Iterator[Event] | None = None

    def __iter__(self) -> Iterator[Event]:
        return self._stepped or itertools.chain.from_iterable(self._batches())

    def __next__(self) -> Event:
        self._stepped = iter(self)
        return next(self._stepped)

    async def __aiter__(self) -> AsyncIterator[Event]:
        with self._start() as reader:
            while batch := await asyncio.to_thread(reader.next_batch):
                for event in batch:
                    yield event

    def _batches(self) -> Generator[Iterable[Event]]:
        with self._start() as reader:
            while batch := reader.next_batch():
                yield batch


class ReadAhead(ExitStack):
    """A run whose output waits in a queue for a reader. `mode` has further fields of its Mode."""

    def __init__(self, graph: Graph, output: Endpoint, settings: RunSettings, **mode: Any) -> None:
        super().__init__()
        self.batches: queue.SimpleQueue[Iterable[Event]] = queue.SimpleQueue()
        if durable := keeps_state(settings):
            graph = with_reader(graph, output, self.batches.put)
        self.run = run = self.enter_context(launched(graph, settings, **mode))
        if not durable:
            run.observe(output, self.batches.put)
            run.driver.reader_has_room = lambda: self.batches.qsize() < _BATCHES_AHEAD

    def start(self) -> Self:
        """Run on a thread, until the block is left."""
        run = self.run
        self._result = in_background(lambda: run_to_end(run.execute()))
        self._result.add_done_callback(lambda _: self.batches.put([]))
        if run.mode.durable:
            self.callback(_wait_for_last_checkpoint, self._result)
        self.callback(run.stop, grace=0)
        return self

    def next_batch(self) -> Iterable[Event]:
        """An empty batch marks the end."""
        batch = self.batches.get()
        if not batch:
            self._result.result()
        elif self.batches.qsize() == _BATCHES_AHEAD // 2:
            self.run.post(lambda: None)
        return batch


def _wait_for_last_checkpoint(result: Future[Result]) -> None:
    if not sys.is_finalizing():  # by then, the engine's thread has been halted
        wait([result])
