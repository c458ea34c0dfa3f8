"""Runs blocking functions off the engine's thread."""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

_Outcome = tuple[Any, BaseException | None]
_Task = tuple[Callable[[], Any], asyncio.Future[_Outcome]]


class Threads:
    """Daemon threads, started as needed and then reused. Use it from one event loop.

    The standard library's pools are joined at exit, so a function that hangs would block that.
    """

    def __init__(self) -> None:
        self._started = 0
        self._tasks: SimpleQueue[_Task | None] = SimpleQueue()
        self._running: dict[asyncio.Future[_Outcome], float] = {}
        """For each running function, when its caller stopped waiting for it, or infinity."""
        self._changed = asyncio.Event()

    @property
    def busy(self) -> int:
        """How many functions have yet to return, those that nobody waits for included."""
        return len(self._running)

    async def run(self, function: Callable[..., T], *args: Any) -> T:
        """The function's result. If this is cancelled, the function goes on and stays `busy`."""
        if self.busy >= self._started:
            threading.Thread(target=self._work, name="flowkit-call", daemon=True).start()
            self._started += 1
        outcome: asyncio.Future[_Outcome] = asyncio.get_running_loop().create_future()
        self._running[outcome] = math.inf
        # The context says which tick the call is for, and that it comes from inside the flow.
        self._tasks.put((partial(copy_context().run, function, *args), outcome))
        result: T
        try:
            result, error = await outcome
        finally:
            if outcome in self._running:
                self._running[outcome] = time.monotonic()
                self._changed.set()
        if error is not None:
            raise error
        return result

    async def fewer_than(self, limit: int, patience: float = math.inf) -> None:
        """Wait until fewer than `limit` functions are running.

        Raises TimeoutError once nobody has waited for any of them for `patience` seconds.
        """
        while self.busy >= limit:
            seconds = max(self._running.values()) + patience - time.monotonic()
            self._changed.clear()
            await asyncio.wait_for(self._changed.wait(), seconds if seconds < math.inf else None)

    def close(self) -> None:
        """Let each thread end once its function has returned, and wait for none."""
        for _ in range(self._started):
            self._tasks.put(None)
        self._started = 0

    def _work(self) -> None:
        while task := self._tasks.get():
            self._perform(*task)
            del task  # an idle thread keeps no arguments or result alive

    def _perform(self, work: Callable[[], Any], future: asyncio.Future[_Outcome]) -> None:
        outcome: _Outcome
        try:
            outcome = work(), None
        except BaseException as error:
            outcome = None, error
        with suppress(RuntimeError):  # the run is over, and its loop is closed
            future.get_loop().call_soon_threadsafe(self._finished, future, outcome)

    def _finished(self, future: asyncio.Future[_Outcome], outcome: _Outcome) -> None:
        del self._running[future]
        if not future.done():
            future.set_result(outcome)
        # The caller is woken before those in `fewer_than`, so that a call of several steps starts
        # its next one before another call can take the thread.
        self._changed.set()
