"""Runs the engine's event loop for code that is not async."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


def in_background(work: Callable[[], T]) -> Future[T]:
    """Do work on a thread that does not keep the process alive."""
    future: Future[T] = Future()

    def main() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    future.set_running_or_notify_cancel()
    threading.Thread(target=main, name="flowkit", daemon=True).start()
    return future


def loop_is_running() -> bool:
    """Whether this thread runs an event loop, as in a notebook. A second one needs a new thread."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def complete(loop: asyncio.AbstractEventLoop, work: Awaitable[T]) -> T:
    if loop_is_running():
        return in_background(lambda: loop.run_until_complete(work)).result()
    return loop.run_until_complete(work)


def run_to_end(work: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run`, less the signal handler that it installs."""
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        return runner.get_loop().run_until_complete(work)
