"""A calling unit's slots, one for each call under way, and the calls that wait for one."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from flowkit.engine.calls.pending import PendingCall, Phase
from flowkit.values import Event

SECONDS_PER_STREAK = 0.002


@dataclass(eq=False, slots=True)
class Slot:
    call: PendingCall
    task: asyncio.Task[None] | None = None
    given_up: bool = False


class WaitQueue:
    """The calls that have no slot yet. Streaks take from its front, on their own threads."""

    def __init__(self) -> None:
        self.calls: deque[PendingCall] = deque()
        self.lock = threading.Lock()
        self.moving = True
        """Whether streaks may take calls."""


class Streak:
    """Lets a thread make quick calls one after another for a moment, in one slot.

    That saves each call a round trip through the event loop.
    """

    def __init__(self, slot: Slot, waiting: WaitQueue, nudge: Callable[[], None]) -> None:
        self._slot = slot
        self._waiting = waiting
        self._nudge = nudge
        self._deadline = time.monotonic() + SECONDS_PER_STREAK
        # Wake the engine at the deadline, so that earlier outcomes do not wait for a slow call.
        self._alarm = asyncio.get_running_loop().call_later(SECONDS_PER_STREAK, self.end)

    def go_on(self, outcome: Any) -> Event | None:
        """Record an outcome and return the next event, or return None and record nothing."""
        waiting, slot = self._waiting, self._slot
        with waiting.lock:
            in_time = waiting.moving and time.monotonic() < self._deadline
            if not (in_time and waiting.calls) or waiting.calls[0].attempts:
                return None
            done, following = slot.call, waiting.calls.popleft()
            following.phase, slot.call = Phase.RUNNING, following
            done.outcome = outcome
            # Set the phase last, since the engine's thread reads it without the lock.
            done.phase = Phase.HANDED_IN
        return following.events[0]

    def end(self) -> None:
        """Stop the streak from taking further calls."""
        self._alarm.cancel()
        with self._waiting.lock:
            self._deadline = 0
        self._nudge()
