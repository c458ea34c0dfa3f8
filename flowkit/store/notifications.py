"""How a run learns that another process has written to its store.

A run on its own polls. Waking a Python process costs more than the query does, so under
`flowkit serve` the supervisor polls for all flows at once, and notifies those that have news.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from functools import partial

_SECONDS_BETWEEN_POLLS_IF_NOTIFIED = 60
"""A notified run still looks by itself now and then, in case the supervisor is held up."""

Wait = Callable[[], Awaitable[None]]


class Polling:
    def pause(self, usual: float) -> float:
        """The seconds that a run may sleep, where it would look again after the `usual` ones."""
        return usual

    def watch(self, topics: Collection[str], usual: float) -> Wait:
        """Gives a function that waits until there may be news since its last call returned."""
        return partial(asyncio.sleep, usual)


class Notifications(Polling):
    def __init__(self, subscribe: Callable[[list[str]], None]) -> None:
        """`subscribe` asks for a notification soon, and at each change to any of these topics."""
        self._subscribe = subscribe
        self._watchers: list[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = []

    def pause(self, usual: float) -> float:
        return _SECONDS_BETWEEN_POLLS_IF_NOTIFIED

    def watch(self, topics: Collection[str], usual: float) -> Wait:
        news = asyncio.Event()
        self._watchers.append((asyncio.get_running_loop(), news))
        self._subscribe(list(topics))

        async def wait() -> None:
            with suppress(TimeoutError):
                async with asyncio.timeout(self.pause(usual)):
                    await news.wait()
            news.clear()

        return wait

    def notify(self) -> None:
        """From any thread."""
        for loop, news in self._watchers:
            with suppress(RuntimeError):  # the loop has just closed
                loop.call_soon_threadsafe(news.set)
