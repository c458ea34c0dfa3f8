"""The half of `Flow` that runs it from Python."""

import asyncio
import os
import threading
import time
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from contextvars import ContextVar
from typing import Any, Self, Unpack

from reactivex import Observable

from flowkit.api.embedding import Events
from flowkit.api.launch import RunSettings, launched
from flowkit.api.loading import default_state
from flowkit.api.observers import Observers
from flowkit.api.operators import Operator, graph_operator
from flowkit.api.threads import in_background, loop_is_running, run_to_end
from flowkit.api.times import backfill_range
from flowkit.engine.mode import Result
from flowkit.engine.run import Run
from flowkit.model.copies import copied_event
from flowkit.model.draft import Draft
from flowkit.model.graph import Endpoint, Graph, find_input, find_output
from flowkit.model.unit import Unit
from flowkit.ops import history_report
from flowkit.store import open_store
from flowkit.values import Event, FlowError, Problem, RunError


class _Invocation:
    """One run of a Flow, as other threads see it."""

    def __init__(self) -> None:
        self.run: Future[Run] = Future()
        self.started: Future[None] = Future()
        self.result: Future[Result] = Future()
        self.thread: threading.Thread | None = None
        for future in (self.run, self.started, self.result):
            future.set_running_or_notify_cancel()

    @property
    def waits_for_caller(self) -> bool:
        """Whether the caller is on the flow's thread or in one of its calls, and must not wait."""
        return threading.current_thread() is self.thread or _inside.get(None) is self


_inside: ContextVar[_Invocation] = ContextVar("inside")


class Runner:
    """Runs a draft, to its end or in the background."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self._observers = Observers()
        self._current: _Invocation | None = None
        self._last_settings: RunSettings | None = None
        self._entered: AbstractAsyncContextManager[Self] | None = None

    @property
    def name(self) -> str:
        return self.draft.name

    def _refuse_change_while_running(self) -> None:
        """Every method that changes the draft calls this first: a run would not see the change."""
        if self._current and not self._current.result.done():
            raise RunError(f'"{self.name}" is running, so it cannot be changed. Call stop() first.')

    # Running to the end

    def run(self, **settings: Unpack[RunSettings]) -> Result:
        """Run until the flow finishes or is stopped."""
        invocation = self._begin()
        if not loop_is_running():
            return run_to_end(self._execute(invocation, settings, held_open=False))
        in_background(lambda: run_to_end(self._execute(invocation, settings, held_open=False)))
        try:
            return invocation.result.result()
        except KeyboardInterrupt:
            self.stop()
            raise

    def backfill(self, start: Any, end: Any, **settings: Unpack[RunSettings]) -> Result:
        """Run the flow's schedules from one instant to another, in virtual time."""
        settings["backfill"] = backfill_range(self.draft.check(offline=True), start, end)
        return self.run(**settings)

    def events(self, output: str) -> Events:
        """Run the flow, and iterate over an output with `for` or `async for`."""
        return Events(self.draft.check(), self._endpoint(find_output, output))

    def operator(self, input: str | None = None, output: str | None = None) -> Operator:
        """The flow as a reactivex operator, by default from its first unit to its last."""
        graph = self.draft.check()
        start, end = _ends_of(graph)
        target = self._endpoint(find_input, input or start)
        return graph_operator(graph, target, self._endpoint(find_output, output or end))

    def observe(self, output: str) -> Observable[Event]:
        """The events of an output such as `"Every.out"`. It completes when the run ends."""
        return self._observers.observable(self._endpoint(find_output, output))

    # Looking back

    def history(
        self,
        time: Any = None,
        *,
        start: Any = None,
        end: Any = None,
        failed: bool = False,
        unit: str | None = None,
        limit: int = history_report.DEFAULT_LIMIT,
        state: str | os.PathLike[str] | None = None,
        name: str | None = None,
    ) -> list[Event]:
        """The newest ticks with their outcomes, oldest first, as `flowkit history --json` has them.

        With a `time`: its ticks in full. `state` and `name` are by default those of this object's
        last run, and before any run those of the command line.
        """
        last = self._last_settings
        if last is None:
            last = {"state": os.environ.get("FLOWKIT_STATE") or default_state(self.draft.folder)}
        state, name = state or last.get("state"), name or last.get("name") or self.name
        if state is None or str(state).lower() == "none":
            advice = "a run keeps its history in its state, and this one had none. Give it state=."
            raise FlowError([Problem("state", advice)])
        graph = self.draft.check(offline=True)
        with open_store(os.fspath(state), create=False) as store:
            if time is not None:
                return history_report.in_full(graph, store, name, time, unit)
            return history_report.listed(
                graph, store, name, start=start, end=end, failed=failed, unit=unit, limit=limit
            )

    # Running in the background

    def start(self, **settings: Unpack[RunSettings]) -> Self:
        """Run on another thread. The flow takes `send`s until `stop` or `wait`."""
        invocation = self._begin()
        in_background(lambda: run_to_end(self._execute(invocation, settings, held_open=True)))
        ready: Future[Any] = invocation.run if settings.get("standby") else invocation.started
        wait([ready, invocation.result], return_when=FIRST_COMPLETED)
        if invocation.result.done():
            invocation.result.result()
        return self

    def send(self, input: str, event: Event) -> None:
        """Hand a copy of an event to an input of the running flow, from any thread."""
        target, event = self._endpoint(find_input, input), copied_event(event)
        invocation = self._current
        while invocation and not invocation.result.done():
            run = self._run_of(invocation)
            if run and (invocation.waits_for_caller or not run.driver.thread_queue.full):
                run.send(target, [event])
                return
            time.sleep(0.001)
        raise RunError(f'"{self.name}" is not running, so it cannot take an event. Call start().')

    def stop(self, timeout: float | None = None) -> Result | None:
        """Stop as SIGTERM does, and return the result. From within the flow, do not wait.

        After `timeout` seconds this raises TimeoutError, and the flow goes on stopping.
        """
        return self._end(Run.stop, timeout)

    def wait(self, timeout: float | None = None) -> Result | None:
        """Say that nothing more will be sent, and wait for the flow to finish."""
        return self._end(Run.end_input, timeout)

    @asynccontextmanager
    async def running(self, **settings: Unpack[RunSettings]) -> AsyncIterator[Self]:
        """Run on the current event loop while in the block. `async with flow` has no settings."""
        invocation = self._begin()
        task = asyncio.create_task(self._execute(invocation, settings, held_open=True))
        ready: Future[Any] = invocation.run if settings.get("standby") else invocation.started
        try:
            await asyncio.wait([asyncio.wrap_future(ready), task], return_when=FIRST_COMPLETED)
            if task.done():
                task.result()
            yield self
        finally:
            if invocation.run.done():
                invocation.run.result().stop()
            await task

    async def __aenter__(self) -> Self:
        entered = self.running()
        await entered.__aenter__()
        self._entered = entered
        return self

    async def __aexit__(self, *error: Any) -> None:
        assert self._entered
        await self._entered.__aexit__(*error)

    def _begin(self) -> _Invocation:
        if self._current and not self._current.result.done():
            raise RunError(f'"{self.name}" is already running. Call stop() first.')
        self._current = _Invocation()
        return self._current

    async def _execute(
        self, invocation: _Invocation, settings: RunSettings, *, held_open: bool
    ) -> Result:
        invocation.thread = threading.current_thread()
        _inside.set(invocation)
        self._last_settings = settings
        try:
            graph = self.draft.check(offline=settings.get("dry_run", False))
            with launched(graph, settings, held_open=held_open) as run:
                self._observers.attach(run)
                run.on_started = lambda: invocation.started.set_result(None)
                invocation.run.set_result(run)
                result = await run.execute()
        except BaseException as error:
            self._observers.end(error if isinstance(error, Exception) else None)
            invocation.result.set_exception(error)
            raise
        self._observers.end(None)
        invocation.result.set_result(result)
        return result

    def _end(self, tell: Callable[[Run], None], timeout: float | None) -> Result | None:
        invocation = self._current
        if invocation is None:
            return None
        if run := self._run_of(invocation):
            tell(run)
        if invocation.waits_for_caller and not invocation.result.done():
            return None
        return invocation.result.result(timeout)

    def _run_of(self, invocation: _Invocation) -> Run | None:
        if not invocation.run.done():
            either: list[Future[Any]] = [invocation.run, invocation.result]
            wait(either, return_when=FIRST_COMPLETED)
        return invocation.run.result() if invocation.run.done() else None

    def _endpoint(self, find: Callable[[str, Mapping[str, Unit]], Endpoint], text: str) -> Endpoint:
        try:
            return find(text, self.draft.units)
        except ValueError as error:
            raise FlowError([Problem(f'"{text}"', str(error))]) from None


def _ends_of(graph: Graph) -> tuple[str, str]:
    """The first unit that nothing feeds, and where first outputs lead from there."""
    fed = {link.target.unit for link in graph.links}
    start = end = next((name for name in graph.units if name not in fed), "")
    onward = {link.source: link.target.unit for link in reversed(graph.links)}
    while start and (after := onward.pop(graph.output(end), None)):
        end = after
    return start, end
