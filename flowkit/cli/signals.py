"""Stops runs on a signal: gracefully, then at once, and by exiting if they are stuck."""

import asyncio
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from flowkit.cli.exits import Exit
from flowkit.cli.logs import log
from flowkit.engine.driver import SECONDS_FOR_CALLS_TO_END
from flowkit.engine.run import Run

_SECONDS_TO_CHECKPOINT = 10


@contextmanager
def stopping_on_signals(runs: Sequence[Run]) -> Iterator[None]:
    """The first signal stops gracefully, the second gives up on calls, and the third kills."""
    loop = asyncio.get_running_loop()
    deadlines: list[threading.Timer] = []

    def announce() -> None:
        if any(run.driver.busy_calls() for run in runs):
            log.info("Stopping once the calls under way have ended. Ctrl-C again gives them up.")

    def stop(grace: float, next_handler: Callable[..., None] | signal.Handlers) -> None:
        for number in previous:
            signal.signal(number, next_handler)
        for run in runs:
            run.stop(grace)
        deadlines.append(_after(grace + _SECONDS_TO_CHECKPOINT, _leave_stuck))

    def stop_gracefully(*_: object) -> None:
        loop.call_soon_threadsafe(announce)
        stop(SECONDS_FOR_CALLS_TO_END, lambda *_: stop(0, signal.SIG_DFL))

    previous = {number: signal.getsignal(number) for number in stop_signals()}
    for number in previous:
        signal.signal(number, stop_gracefully)
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        for deadline in deadlines:
            deadline.cancel()


def stop_signals() -> list[signal.Signals]:
    if threading.current_thread() is not threading.main_thread():
        return []
    names = ["SIGINT", "SIGTERM", "SIGBREAK"]
    # Under nohup SIGHUP is ignored, and must stay so.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        names.append("SIGHUP")
    return [getattr(signal, name) for name in names if hasattr(signal, name)]


def _leave_stuck() -> None:
    """Exit without a checkpoint. The next run recovers as it would from a crash."""
    _after(1, lambda: os._exit(Exit.CANNOT_GO_ON))  # stderr may be stuck too
    log.error(
        "Cannot stop cleanly: stdout is not being read, the database does not answer, or the "
        "flow's own code does not return. The next run goes on from the last checkpoint."
    )
    os._exit(Exit.CANNOT_GO_ON)


def _after(seconds: float, action: Callable[[], None]) -> threading.Timer:
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    timer.start()
    return timer
