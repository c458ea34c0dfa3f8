"""A calling unit's slots, one for each call under way, and the calls that wait for one."""

import asyncio
import heapq
import threading
import time
from bisect import insort
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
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
        """Those that may start, oldest first."""
        self.retries: list[tuple[int, int, PendingCall]] = []
        """A heap of those that have given up their slot until a retry, by its real time."""
        self.ended: deque[PendingCall] = deque(maxlen=0)
        """Calls as they end. It keeps none, unless outcomes leave in that order."""
        self.lock = threading.Lock()
        self.moving = True
        """Whether streaks may take calls."""

    def insert(self, call: PendingCall) -> None:
        with self.lock:
            insort(self.calls, call, key=attrgetter("number"))

    def add_retry(self, call: PendingCall) -> None:
        heapq.heappush(self.retries, (call.not_before, call.number, call))

    def pop_retry(self) -> PendingCall:
        return heapq.heappop(self.retries)[-1]

    def discard(self, calls: set[PendingCall]) -> None:
        self.calls = deque(call for call in self.calls if call not in calls)
        self.retries = sorted(each for each in self.retries if each[-1] not in calls)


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
            waiting.ended.append(done)
        return following.events[0]

    def end(self) -> None:
        """Stop the streak from taking further calls."""
        self._alarm.cancel()
        with self._waiting.lock:
            self._deadline = 0
        self._nudge()
