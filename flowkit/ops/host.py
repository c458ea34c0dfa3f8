"""A run as the rest of its process sees it: the way in for events, and for others' requests."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

from flowkit.api.threads import in_background, loop_is_running, run_to_end
from flowkit.engine.control.messages import Request, answer_message
from flowkit.engine.driver import SECONDS_FOR_CALLS_TO_END
from flowkit.engine.mode import Result
from flowkit.engine.run import Run
from flowkit.engine.state.history import history_name
from flowkit.model.draft import Draft
from flowkit.model.graph import Endpoint
from flowkit.ops.requests import answer_of
from flowkit.ops.stored import StoredFlow, input_of
from flowkit.store import StoreError
from flowkit.values import Event, RunError, check_storable, made_storable

inside: ContextVar["Host | None"] = ContextVar("inside", default=None)
"""The host of the run whose unit, call or observer the caller is."""
leaders: dict[tuple[str | None, str], "Host"] = {}
"""The runs of this process that hold a lease, by the location and name of their state."""

_SECONDS_BETWEEN_LOOKS_FOR_ROOM = 0.001


class Host:
    def __init__(self, run: Run, draft: Draft) -> None:
        self.run, self.draft = run, draft
        self.stored = StoredFlow(history_name(run.mode.name), run.mode.location, draft)
        self.started = self.ended = self.finished = False
        self.error: BaseException | None = None
        self.thread: threading.Thread | None = None
        self._queue = run.driver.thread_queue
        self._has_posted = False
        self._inputs: dict[str, Endpoint] = {}
        self._side_runs: dict[Run, Future[Result]] = {}

    async def execute(self) -> Result:
        run, key = self.run, (self.run.mode.location, self.run.mode.name)
        self.thread, on_started = threading.current_thread(), run.on_started

        def started() -> None:
            self.started = True
            if run.mode.durable:
                leaders[key] = self
            on_started()

        run.on_started = started
        run.driver.control_topic.on_request = lambda x: in_background(partial(self._answer, x))
        token = inside.set(self)
        try:
            result = await run.execute()
            self.finished = result.finished
            return result
        except BaseException as error:
            self.error = error
            raise
        finally:
            self.ended = True
            inside.reset(token)
            if leaders.get(key) is self:
                del leaders[key]
            await self._stop_side_runs()

    @property
    def waits_for_caller(self) -> bool:
        """Whether the caller is on the run's thread or in one of its calls, and must not wait."""
        return inside.get() is self or threading.current_thread() is self.thread

    # Events

    @property
    def takes_events(self) -> bool:
        """Whether the caller's events go straight to the run, and not by way of the store."""
        mode = self.run.mode
        if not mode.durable:
            return True
        is_open = not (self.ended or self._queue.closed)
        return is_open and (inside.get() is self or mode.backfill is not None)

    async def room(self) -> None:
        while self._queue.full and not (self.ended or inside.get() is self):
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS_FOR_ROOM)

    def send(self, input: str, events: list[Event]) -> None:
        if input not in self._inputs:
            self._inputs[input] = input_of(self.run.graph, input)
        while self._queue.full and not (self.ended or self.waits_for_caller):
            time.sleep(_SECONDS_BETWEEN_LOOKS_FOR_ROOM)
        if self.ended:
            raise self.not_running()
        if durable := self.run.mode.durable:
            check_storable(events)
        self._queue.send(self._inputs[input], events, durable)

    def publish(self, messages: list[tuple[str, bytes]]) -> None:
        if self.ended:
            raise self.not_running()
        self._queue.publish(messages)

    def not_running(self) -> RunError:
        cause = f" It stopped on an error: {self.error}" if self.error else " Call start()."
        return RunError(f'"{self.stored.name}" is not running, and has no state.{cause}')

    def wake(self) -> None:
        """Say that this process has left something for the run in the store."""
        self._has_posted = True
        self.run.driver.control_topic.wake()

    # Ending

    def stop(self) -> None:
        """Stop as SIGTERM does, after the stored events for which there is room."""
        if self._has_posted and self.started and inside.get() is not self:
            self.run.post(lambda: self.run.listen(self._stop_after_stored()))
        else:
            self.run.stop()

    def end_input(self) -> None:
        """Let the run finish, once it has had all that is stored for it now."""
        if self.run.mode.durable:
            self.run.post(lambda: self.run.listen(self._end_input_after_stored()))
        else:
            self.run.end_input()

    async def _stop_after_stored(self) -> None:
        topic = self.run.driver.control_topic
        with suppress(TimeoutError):
            async with asyncio.timeout(SECONDS_FOR_CALLS_TO_END):
                await self._take_stored(unless=lambda: topic.waits_for_room)
        self.run.stop()

    async def _end_input_after_stored(self) -> None:
        await self._take_stored(unless=lambda: False)
        self.run.end_input()

    async def _take_stored(self, unless: Callable[[], bool]) -> None:
        driver = self.run.driver
        await driver.control_topic.fetch()
        last = driver.control_topic.last_stored
        while driver.control_topic.last_delivered < last and not unless():
            await driver.next_turn()

    # Replays and reruns

    def execute_beside(self, run: Run) -> Result:
        """Execute a replay or a rerun on this run's event loop, which its async Jobs may need."""
        loop = self._queue.loop
        if loop is None or self.ended or threading.current_thread() is self.thread:
            return execute_alone(self.draft, run)
        executing = asyncio.run_coroutine_threadsafe(Host(run, self.draft).execute(), loop)
        self._side_runs[run] = executing
        try:
            return executing.result()
        finally:
            del self._side_runs[run]

    async def _stop_side_runs(self) -> None:
        for run, executing in list(self._side_runs.items()):
            run.stop()
            await asyncio.wait([asyncio.wrap_future(executing)])

    def _answer(self, request: Request) -> None:
        # Most runs get no request, and these take a while to import.
        from flowkit.ops.replay import replay
        from flowkit.ops.rerun import rerun

        def work() -> Any:
            if request.operation == "replay":
                return vars(replay(self.stored, self.execute_beside, **request.arguments))
            result = rerun(self.stored, self.execute_beside, **request.arguments)
            return result and vars(result) | {"dead_letters": _storable_letters(result)}

        answer = self.run.graph.variables.scrub(answer_of(work))
        with suppress(StoreError):  # the run stops for the same reason, and the caller sees that
            self.stored.store().post(*answer_message(self.stored.name, request, answer))


def _storable_letters(result: Result) -> list[Event]:
    return list(map(made_storable, result.dead_letters))


def execute_alone(draft: Draft, run: Run) -> Result:
    """Execute a run on an event loop of its own, and wait for it."""

    def execute() -> Result:
        return run_to_end(Host(run, draft).execute())

    return in_background(execute).result() if loop_is_running() else execute()
