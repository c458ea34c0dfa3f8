"""How the driver sleeps, and how others wait for it."""

import asyncio
import time

_SECONDS_BETWEEN_YIELDS = 0.002
_SECONDS_BETWEEN_PAUSES = 0.02


class Sleeper:
    def __init__(self) -> None:
        self.nudged = False
        self._asleep: asyncio.Future[None] | None = None
        self._last_yield = self._last_pause = 0.0

    def nudge(self) -> None:
        """End the sleep, or have the next one skipped."""
        self.nudged = True
        if self._asleep is not None and not self._asleep.done():
            self._asleep.set_result(None)

    async def sleep(self, seconds: float) -> None:
        if self.nudged:
            await asyncio.sleep(0)
            return
        loop = asyncio.get_running_loop()
        self._asleep = loop.create_future()
        # Linux may overrun a wait by a thousandth of its length, so a long one ends early.
        alarm = loop.call_later(seconds if seconds < 2 else seconds - 1, self.nudge)
        try:
            await self._asleep
        finally:
            alarm.cancel()
            self._asleep = None

    async def let_others_run(self, *, at_once: bool) -> None:
        """While the flow is busy, give other tasks and other threads a turn now and then."""
        if at_once or time.monotonic() - self._last_yield > _SECONDS_BETWEEN_YIELDS:
            await asyncio.sleep(0)
            self._last_yield = time.monotonic()
        if self._last_yield - self._last_pause > _SECONDS_BETWEEN_PAUSES:
            # A thread may demand the GIL after waiting 5 ms, but each brief release by the event
            # loop restarts that wait. So other threads would starve without a real pause.
            time.sleep(1e-6)
            self._last_pause = self._last_yield


class Waiters:
    """Futures that are all completed together."""

    def __init__(self) -> None:
        self._futures: list[asyncio.Future[None]] = []

    def add(self) -> asyncio.Future[None]:
        self._futures.append(asyncio.get_running_loop().create_future())
        return self._futures[-1]

    def release(self) -> None:
        while self._futures:
            if not (future := self._futures.pop()).done():
                future.set_result(None)
