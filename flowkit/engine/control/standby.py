"""Takes a flow's lease, or waits for the process that holds it."""

import asyncio
import logging
from collections.abc import Callable

from flowkit.engine.mode import Mode
from flowkit.engine.state.exits import last_ended_run
from flowkit.engine.state.resume import StoodBy
from flowkit.store import Lease
from flowkit.values import RunError

log = logging.getLogger("flowkit")

_SECONDS_BETWEEN_TRIES = 0.5


async def take_lease(
    mode: Mode, on_standby: Callable[[], None], told_to_stop: Callable[[], bool]
) -> tuple[Lease | None, StoodBy | None]:
    """Gives no lease if this invocation is to do nothing, and says whether it had to wait."""
    stood_by, wait = None, mode.polling.watch((), _SECONDS_BETWEEN_TRIES)
    while not (lease := await asyncio.to_thread(mode.store.acquire, mode.name)):
        if mode.brief:
            break
        if not mode.standby:
            advice = "Stop it, wait for it with --standby, or run beside it with --name."
            if "://" in mode.store.name:
                advice += " If it was killed, its lease runs out within 30 s."
            raise RunError(f'Another process is already running "{mode.name}". {advice}')
        if not stood_by:
            stood_by = StoodBy(await asyncio.to_thread(last_ended_run, mode.store, mode.name))
            log.info('Another process is running "%s". Standing by.', mode.name)
            on_standby()
        await wait()
        if told_to_stop():
            break
    return lease, stood_by
