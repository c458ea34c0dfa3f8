"""A flow as a lazy iterator over the results for the events of an iterable."""

from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import suppress
from time import monotonic

from flowkit.api.embedding import ReadAhead, graph_of, output_of
from flowkit.api.launch import RunSettings
from flowkit.api.operators import close_units, fed_at, may_wait, stop_at_rest
from flowkit.engine.node import Node
from flowkit.engine.units import start_units
from flowkit.model.call import Call
from flowkit.model.copies import copied_event
from flowkit.model.graph import Endpoint, Graph
from flowkit.model.unit import Unit
from flowkit.values import Event, RunError

_STEADY_EVENTS = 1000
"""An iterator that has given this many with no pause is taken to have more at hand."""
_PAUSE_SECONDS = 0.002
_SECONDS_PER_BATCH = 0.02
_WANTS_MORE: Iterator[Event] = iter(())
"""Follows the results so far in the reader's queue, once the flow has room for more events."""


def unit_over(
    unit: Unit, events: Iterable[object], port: str | None, read_ahead: int, settings: RunSettings
) -> "Over":
    graph = graph_of(unit)
    target = graph.input(graph.name)
    return Over(graph, target, output_of(graph, port), events, read_ahead, settings)


class Over:
    """The iterable is read on the caller's thread, and only while the caller waits for a result."""

    def __init__(
        self,
        graph: Graph,
        target: Endpoint,
        output: Endpoint,
        events: Iterable[object],
        read_ahead: int,
        settings: RunSettings,
    ) -> None:
        if isinstance(events, dict | str):
            raise TypeError(f"over() takes several events, not one {type(events).__name__}.")
        self.dead_letters: list[Event] = []
        """The events that have failed so far, each with its `error`."""
        batches = _batches(iter(events), read_ahead, at_hand=isinstance(events, Collection))
        graph = fed_at(graph, target)
        # The generator has no reference to this object, so that it ends as soon as it is dropped.
        self._results = _results(graph, target, output, batches, settings, self.dead_letters)

    def __iter__(self) -> Iterator[Event]:
        return self._results

    def __next__(self) -> Event:
        return next(self._results)

    def close(self) -> None:
        """Stop early. Dropping the iterator does that too."""
        self._results.close()


def _results(
    graph: Graph,
    target: Endpoint,
    output: Endpoint,
    batches: Iterator[list[Event]],
    settings: RunSettings,
    letters: list[Event],
) -> Generator[Event]:
    with ReadAhead(graph, output, settings, held_open=True) as reader:
        reader.run.failures.letters = letters
        if not settings:
            reader.run.open_units()
        feed = _on_own_thread if settings or may_wait(reader.run) else _on_this_thread
        for results in feed(reader, target, batches):
            yield from results


def _on_this_thread(
    reader: ReadAhead, target: Endpoint, batches: Iterator[list[Event]]
) -> Iterator[Iterable[Event]]:
    run = reader.run
    reader.callback(close_units, run)
    start_units(run.driver, None)
    run.flow.drain()
    while True:
        while not reader.batches.empty():
            yield reader.batches.get()
        if run.failures.at_limit:
            raise RunError(f"Stopped at {run.failures.kept:,} dead letters (limits.dead_letters).")
        if not (batch := next(batches, None)):
            return
        run.flow.inject(target, batch)


def _on_own_thread(
    reader: ReadAhead, target: Endpoint, batches: Iterator[list[Event]]
) -> Iterator[Iterable[Event]]:
    run = reader.start().run
    while True:
        try:
            batch = next(batches, None)
        except Exception:  # the results so far come first, but no window is closed half full
            stop_at_rest(run)
            yield from iter(reader.next_batch, [])
            raise
        if not batch:
            break
        with suppress(RunError):  # the run has ended, and `next_batch` says why
            run.send(target, batch)
        run.post(lambda: _ask_when_there_is_room(reader))
        while (results := reader.next_batch()) is not _WANTS_MORE:
            if not results:
                return
            yield results
    if run.mode.durable:  # the next run goes on from here
        stop_at_rest(run)
    else:
        run.end_input()
    yield from iter(reader.next_batch, [])


def _ask_when_there_is_room(reader: ReadAhead) -> None:
    def look(_: object) -> None:
        if any(map(_is_busy, reader.run.nodes.values())):
            reader.run.driver.next_turn().add_done_callback(look)
        else:
            reader.batches.put(_WANTS_MORE)

    reader.run.driver.next_turn().add_done_callback(look)


def _is_busy(node: Node) -> bool:
    unit = node.unit
    at_once = unit.concurrency * unit.batch_size if isinstance(unit, Call) else 1
    return node.has_queue and node.queued() >= at_once


def _batches(events: Iterator[object], most: int, *, at_hand: bool) -> Iterator[list[Event]]:
    """A batch is many times as quick as single events, but its first waits for its last to be read.

    So the events of a source that may be live go singly, until it has proved steady.
    """
    batch: list[Event] = []
    steady, began = 0, monotonic()
    before = began
    try:
        for event in events:
            batch.append(copied_event(event))
            now = monotonic()
            steady = steady + 1 if now - before < _PAUSE_SECONDS else 0
            gathers = at_hand or steady > _STEADY_EVENTS
            if not gathers or len(batch) >= most or now - began > _SECONDS_PER_BATCH:
                full, batch = batch, []
                yield full
                began = now = monotonic()
            before = now
    except Exception:
        if batch:
            yield batch
        raise
    if batch:
        yield batch
