"""Stops a run at a moment when that cuts no call short."""

import asyncio
from contextlib import suppress

from flowkit.engine.driver import SECONDS_FOR_CALLS_TO_END
from flowkit.engine.run import Run


async def drain(run: Run, seconds: float) -> None:
    """Let the run go on until no call is under way, and stop it within `seconds` in any case.

    A flow whose calls overlap has no such moment. So near the end it is stopped as by a signal,
    which starts no more calls and leaves the last ones the rest of the time.
    """
    loop = asyncio.get_running_loop()
    deadline = loop.time() + seconds
    with suppress(TimeoutError):
        async with asyncio.timeout(max(seconds / 2, seconds - SECONDS_FOR_CALLS_TO_END)):
            while any(queue.running for queue in run.driver.busy_calls()):
                await run.driver.next_turn()
    run.stop(max(0, deadline - loop.time()))
