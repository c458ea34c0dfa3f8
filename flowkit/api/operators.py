"""A flow as a reactivex operator."""

import asyncio
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

import reactivex
from reactivex import Observable
from reactivex.abc import DisposableBase, ObserverBase, SchedulerBase
from reactivex.disposable import CompositeDisposable, Disposable

from flowkit.api.handover import with_reader
from flowkit.api.launch import RunSettings, keeps_state, launched
from flowkit.api.threads import complete, in_background, run_to_end
from flowkit.engine.dispatch import Dispatcher
from flowkit.engine.node import Port
from flowkit.engine.optimize.passes import AllPasses
from flowkit.engine.run import Run
from flowkit.engine.units import start_units
from flowkit.model.copies import copied_event
from flowkit.model.graph import Endpoint, Graph
from flowkit.values import Event

Operator = Callable[[Observable[Event]], Observable[Event]]


def fed_at(graph: Graph, target: Endpoint) -> Graph:
    """The caller's events count as a link, so the unit that gets them does not start by itself."""
    entry = graph.units[target.unit]
    if getattr(entry, "autostart", False) and entry.given_settings().get("autostart") is None:
        units = {**graph.units, target.unit: entry.with_attributes(autostart=False)}
        return replace(graph, units=units)
    return graph


def graph_operator(
    graph: Graph, target: Endpoint, output: Endpoint, settings: RunSettings
) -> Operator:
    graph = fed_at(graph, target)

    def operator(source: Observable[Event]) -> Observable[Event]:
        def subscribe(
            observer: ObserverBase[Event], scheduler: SchedulerBase | None = None
        ) -> DisposableBase:
            stack = ExitStack()
            feeder: _Inline | _Threaded
            if keeps_state(settings):
                feeder = _Durable(graph, settings, target, output, observer)
            else:
                run = stack.enter_context(launched(graph, settings, held_open=True))
                run.open_units()
                feeder = (_Threaded if may_wait(run) else _Inline)(run, target, output, observer)
            stack.callback(feeder.dispose)
            upstream = source.subscribe(
                feeder.on_next, feeder.on_error, feeder.on_completed, scheduler=scheduler
            )
            return CompositeDisposable(upstream, Disposable(stack.close))

        return reactivex.create(subscribe)

    return operator


def may_wait(run: Run) -> bool:
    """Whether a flow has sources, timers or calls, and so needs an event loop."""
    return any(node.hooks or node.alarms or node.queues for node in run.nodes.values())


def close_units(run: Run) -> None:
    """End a run that was fed on the caller's thread."""
    for node in run.nodes.values():
        if unfinished := node.methods.close():
            with closing(asyncio.new_event_loop()) as loop:
                complete(loop, unfinished)


def stop_at_rest(run: Run) -> None:
    """Stop once only time or new input could bring more work."""
    run.post(lambda: run.driver.next_rest().add_done_callback(lambda _: run.stop()))


def _feeder(
    flow: Dispatcher, target: Endpoint, output: Endpoint, results: list[Event]
) -> Callable[[list[Event]], object]:
    """`flow.inject`, or else a way past the queue of deliveries, which costs more than most units.

    Such a way counts no events, but nobody can read an operator's counts.
    """
    head, port = flow.nodes[target.unit], flow.port(output)
    if isinstance(flow.optimizer, AllPasses):
        if fused := flow.optimizer.fusion.direct(head, port, results):
            return fused
        if port.node is head and not port.targets and port.name not in head.unit.failure_outputs:
            return partial(_through_one_unit, flow, head.handlers[target.port], port, results)
    return partial(flow.inject, target)


def _through_one_unit(
    flow: Dispatcher,
    handle: Callable[[list[Event]], object],
    port: Port,
    results: list[Event],
    events: list[Event],
) -> None:
    handle(events)
    if flow.work.outbox == [port]:
        flow.work.outbox.clear()
        results += port.pending.take().events
    else:
        flow.drain()


class _Inline:
    """Feeds a flow that never waits, on the caller's thread."""

    def __init__(
        self, run: Run, target: Endpoint, output: Endpoint, observer: ObserverBase[Event]
    ) -> None:
        self._run, self._observer = run, observer
        self._results: list[Event] = []
        self._lock = threading.Lock()
        run.observe(output, self._results.extend)
        start_units(run.driver, None)
        self._feed = _feeder(run.flow, target, output, self._results)
        self._failures = run.flow.failures

    def on_next(self, event: Event) -> None:
        try:
            with self._lock:
                self._feed([event if type(event) is dict else copied_event(event)])
                self._failures.letters.clear()  # they are logged, and nobody can ask for them
                results = self._results.copy()
                self._results.clear()
        except Exception as error:  # if raised into the source, it would never reach the observer
            self._observer.on_error(error)
            return
        for result in results:
            self._observer.on_next(result)

    def on_error(self, error: Exception) -> None:
        self._observer.on_error(error)

    def on_completed(self) -> None:
        self._observer.on_completed()

    def dispose(self) -> None:
        close_units(self._run)


class _Threaded:
    """Feeds a flow that has timers, calls or sources, which runs on a thread."""

    def __init__(
        self, run: Run, target: Endpoint, output: Endpoint, observer: ObserverBase[Event]
    ) -> None:
        self._run, self._target, self._observer = run, target, observer
        self._queue = run.driver.thread_queue
        self._at_rest = threading.Event()
        self._error: Exception | None = None
        self._thread: threading.Thread | None = None
        if not run.mode.durable:
            run.observe(output, self._pass_on)
        self._result = in_background(self._execute)

    def on_next(self, event: Event) -> None:
        while self._queue.full and self._may_wait():
            self._at_rest.wait(0.001)
        try:
            self._queue.send(self._target, [copied_event(event)])
        except Exception as error:
            self.on_error(error)

    def on_error(self, error: Exception) -> None:
        """Stop the run. Its thread reports the error, which thus cannot overlap `on_next`."""
        self._error = self._error or error
        self._run.stop(grace=0)
        if self._may_wait():
            self._at_rest.wait()

    def on_completed(self) -> None:
        """Return once the results are out, unless they have to wait for the clock."""
        run = self._run
        run.end_input()
        run.post(lambda: run.driver.next_rest().add_done_callback(lambda _: self._at_rest.set()))
        if self._may_wait():
            self._at_rest.wait()

    def dispose(self) -> None:
        self._run.stop(grace=0)

    def _may_wait(self) -> bool:
        return not self._at_rest.is_set() and threading.current_thread() is not self._thread

    def _pass_on(self, batch: Iterable[Event]) -> None:
        for event in batch:
            self._observer.on_next(event)

    def _run_to_end(self) -> None:
        run_to_end(self._run.execute())

    def _execute(self) -> None:
        self._thread = threading.current_thread()
        try:
            self._run_to_end()
        except Exception as error:
            self._observer.on_error(self._error or error)
        else:
            if self._error:
                self._observer.on_error(self._error)
            else:
                self._observer.on_completed()
        finally:
            self._at_rest.set()


class _Durable(_Threaded):
    """Feeds a flow that has state. It is only ever stopped, so the next subscriber resumes it."""

    def __init__(
        self,
        graph: Graph,
        settings: RunSettings,
        target: Endpoint,
        output: Endpoint,
        observer: ObserverBase[Event],
    ) -> None:
        self._disposed, self._store = False, ExitStack()
        graph = with_reader(graph, output, self._pass_on)
        run = self._store.enter_context(launched(graph, settings, held_open=True))
        super().__init__(run, target, output, observer)

    def on_completed(self) -> None:
        stop_at_rest(self._run)
        self._wait_for_last_checkpoint()

    def dispose(self) -> None:
        self._disposed = True
        super().dispose()
        self._wait_for_last_checkpoint()

    def _wait_for_last_checkpoint(self) -> None:
        if self._may_wait():
            self._at_rest.wait()

    def _pass_on(self, batch: Iterable[Event]) -> None:
        for event in batch:
            if self._disposed:  # the event is kept for the next subscriber
                return
            self._observer.on_next(event)

    def _run_to_end(self) -> None:
        with self._store:
            super()._run_to_end()
