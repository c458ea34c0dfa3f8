"""The half of `Flow` that runs it from Python."""

import asyncio
import logging
import re
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, Self, TypeAlias, Unpack

from reactivex import Observable

from flowkit.api.embedding import Events
from flowkit.api.launch import RunSettings, launched
from flowkit.api.observers import Observers
from flowkit.api.operators import Operator, graph_operator
from flowkit.api.over import Over
from flowkit.api.threads import in_background, loop_is_running, run_to_end
from flowkit.api.times import backfill_range
from flowkit.engine.mode import Result
from flowkit.model.draft import Draft
from flowkit.model.graph import Endpoint, Graph, find_input, find_output
from flowkit.model.part import Part
from flowkit.model.unit import READ_AHEAD, Unit
from flowkit.ops import operating
from flowkit.ops.connection import Operations
from flowkit.ops.host import Host, inside
from flowkit.ops.stored import StoredFlow, location_of
from flowkit.store import Deposed, open_store
from flowkit.values import Event, FlowError, Problem, RunError

log = logging.getLogger("flowkit")


class _Invocation:
    """One call of `run`, `start` or `running`, as other threads see it."""

    def __init__(self, settings: RunSettings, *, held_open: bool) -> None:
        self.settings, self.held_open = settings, held_open
        self.host: Host | None = None
        self.caller = threading.current_thread()
        self.launched = threading.Event()
        """Set once there is a host, or it is known that there will be none."""
        self.ready: Future[None] = Future()
        """Done once the flow has started or stands by."""
        self.result: Future[Result] = Future()
        self.endings: list[Callable[[Host], None]] = []
        """The calls of `stop` and `wait` so far, which also hold for a later host."""
        for future in (self.ready, self.result):
            future.set_running_or_notify_cancel()

    def note_ready(self) -> None:
        if not self.ready.done():
            self.ready.set_result(None)

    def end(self, ending: Callable[[Host], None]) -> None:
        self.endings.append(ending)
        if self.host:
            ending(self.host)


_ResultIfOutside: TypeAlias = Result | Any
"""None only from within the flow or before any run, so other callers need not test for that."""


class Runner(Operations):
    """Runs a draft, to its end or in the background. The operations act on its last run."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self._observers = Observers()
        self._current: _Invocation | None = None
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
        invocation = self._begin(settings, held_open=False)
        if not loop_is_running():
            return run_to_end(self._invoke(invocation))
        in_background(lambda: run_to_end(self._invoke(invocation)))
        try:
            return invocation.result.result()
        except KeyboardInterrupt:
            self.stop()
            raise

    def backfill(self, start: Any, end: Any, **settings: Unpack[RunSettings]) -> Result:
        """Run the flow's schedules from one instant to another, in virtual time."""
        settings["backfill"] = backfill_range(self.draft.check(offline=True), start, end)
        return self.run(**settings)

    def events(self, output: str, **settings: Unpack[RunSettings]) -> Events:
        """Run the flow, and iterate over an output with `for` or `async for`."""
        return Events(self.draft.check(), self._endpoint(find_output, output), settings)

    def operator(
        self, input: str | None = None, output: str | None = None, **settings: Unpack[RunSettings]
    ) -> Operator:
        """The flow as a reactivex operator, by default from its first unit to its last."""
        return graph_operator(*self._between(input, output), settings)

    def over(
        self,
        events: Iterable[object],
        input: str | None = None,
        output: str | None = None,
        *,
        read_ahead: int = READ_AHEAD,
        **settings: Unpack[RunSettings],
    ) -> Over:
        """Pass events through the flow, by default from its first unit to its last, lazily."""
        return Over(*self._between(input, output), events, read_ahead, settings)

    def _between(self, input: str | None, output: str | None) -> tuple[Graph, Endpoint, Endpoint]:
        graph = self.draft.check()
        start, end = _ends_of(graph)
        target = self._endpoint(find_input, input or start)
        return graph, target, self._endpoint(find_output, output or end)

    def observe(self, output: str) -> Observable[Event]:
        """The events of an output such as `"Every.out"`. It completes when the run ends."""
        return self._observers.observable(self._endpoint(find_output, output))

    # Operating

    def _host(self) -> Host | None:
        """A call of the flow finds its own run, even one that the command line has launched."""
        if (own := inside.get()) and own.draft.units is self.draft.units:
            return own
        if (invocation := self._current) is None:
            return None
        if invocation.host is None and invocation.caller is not threading.current_thread():
            invocation.launched.wait()
        return invocation.host

    @property
    def _stored(self) -> StoredFlow:
        if host := self._host():
            return host.stored
        return StoredFlow(self.name, location_of(None, self.draft.folder), self.draft)

    def _stored_for_sending(self) -> StoredFlow:
        """Before the first run, it is not known which state that will have."""
        if self._host() is None:
            raise RunError(
                f'"{self.name}" is not running, so it cannot take an event. Call start(), or '
                "leave the event for a later run with flowkit.connect(flow, state=...)."
            )
        return self._stored

    def is_running(self) -> bool:
        host = self._host()
        return not host.ended if host and not host.run.mode.durable else super().is_running()

    def status(self) -> dict[str, Any]:
        """As `flowkit status --json` has it. Without state, there are no `units` and no ticks."""
        host = self._host()
        if host is None:
            return super().status()
        run = host.run
        if run.mode.durable:
            facts = super().status()
        else:
            with open_store(":memory:") as empty:
                facts = operating.status(run.graph, empty, run.mode.name)
            facts |= {"state": None, "running": not host.ended, "finished": host.finished}
            facts |= {"paused": run.driver.control_topic.pause.on}
            facts |= {"dead_letters": run.failures.made}
        return facts | {"error": str(host.error)} if isinstance(host.error, Exception) else facts

    # Running in the background

    def start(self, **settings: Unpack[RunSettings]) -> Self:
        """Run on another thread. The flow takes `send`s until `stop` or `wait`."""
        invocation = self._begin(settings, held_open=True)
        in_background(lambda: run_to_end(self._invoke(invocation)))
        either: list[Future[Any]] = [invocation.ready, invocation.result]
        wait(either, return_when=FIRST_COMPLETED)
        if not invocation.ready.done():
            invocation.result.result()
        return self

    def stop(self, timeout: float | None = None) -> _ResultIfOutside:
        """Stop as SIGTERM does, and return the result. From within the flow, do not wait.

        After `timeout` seconds this raises TimeoutError, and the flow goes on stopping.
        """
        return self._end(Host.stop, timeout)

    def wait(self, timeout: float | None = None) -> _ResultIfOutside:
        """Say that nothing more will be sent, and wait for the flow to finish."""
        return self._end(Host.end_input, timeout)

    @asynccontextmanager
    async def running(self, **settings: Unpack[RunSettings]) -> AsyncIterator[Self]:
        """Run on the current event loop while in the block. `async with flow` has no settings.

        If another process runs the flow on the same state, this one stands by.
        """
        settings.setdefault("standby", not settings.get("fresh"))  # a takeover must not start over
        invocation = self._begin(settings, held_open=True)
        task = asyncio.create_task(self._invoke(invocation))
        try:
            either: list[asyncio.Future[Any]] = [asyncio.wrap_future(invocation.ready), task]
            await asyncio.wait(either, return_when=FIRST_COMPLETED)
            if not invocation.ready.done():
                task.result()
            yield self
        finally:
            invocation.end(Host.stop)
            await task

    async def __aenter__(self) -> Self:
        entered = self.running()
        await entered.__aenter__()
        self._entered = entered
        return self

    async def __aexit__(self, *error: Any) -> None:
        assert self._entered
        await self._entered.__aexit__(*error)

    def _begin(self, settings: RunSettings, *, held_open: bool) -> _Invocation:
        if self._current and not self._current.result.done():
            raise RunError(f'"{self.name}" is already running. Call stop() first.')
        self._current = _Invocation(settings, held_open=held_open)
        return self._current

    async def _invoke(self, invocation: _Invocation) -> Result:
        try:
            result = await self._lead_or_stand_by(invocation)
        except BaseException as error:
            if invocation.held_open and invocation.ready.done() and isinstance(error, Exception):
                log.error('"%s" has stopped: %s', self.name, error, exc_info=error)
            self._observers.end(error if isinstance(error, Exception) else None)
            invocation.result.set_exception(error)
            raise
        finally:
            invocation.launched.set()
        self._observers.end(None)
        invocation.result.set_result(result)
        return result

    async def _lead_or_stand_by(self, invocation: _Invocation) -> Result:
        settings = invocation.settings
        graph = self.draft.check(offline=settings.get("dry_run", False))
        while True:
            with launched(graph, settings, held_open=invocation.held_open) as run:
                self._observers.attach(run)
                run.on_started = run.on_standby = invocation.note_ready
                invocation.host = host = Host(run, self.draft)
                invocation.launched.set()
                for ending in invocation.endings:
                    ending(host)
                try:
                    return await host.execute()
                except Deposed:
                    if not settings.get("standby") or settings.get("fresh"):
                        raise
                    log.warning('Another process took over "%s". Standing by.', run.mode.name)

    def _end(self, ending: Callable[[Host], None], timeout: float | None) -> Result | None:
        invocation = self._current
        if invocation is None:
            return None
        invocation.end(ending)
        if invocation.host and invocation.host.waits_for_caller and not invocation.result.done():
            return None
        return invocation.result.result(timeout)

    def _endpoint(self, find: Callable[[str, Mapping[str, Unit]], Endpoint], text: str) -> Endpoint:
        try:
            if isinstance(self.draft.units.get(re.split("[./]", text)[0]), Part):
                graph = self.draft.check(offline=True)
                return graph.input(text) if find is find_input else graph.output(text)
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
