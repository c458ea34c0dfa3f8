"""A calling unit's slots, one for each call under way, and the calls that wait for one."""

import asyncio
import heapq
import threading
import time
from bisect import insort
from collections import deque
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from msgspec import Struct

from flowkit.engine.calls.pending import PendingCall, Phase
from flowkit.values import Event

SECONDS_PER_STREAK = 0.002


class Slot(Struct, eq=False):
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
        self.starting = 0
        """How many attempts have a task that has yet to begin. A streak must not overtake them."""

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
    """Lets a thread or a task make quick calls one after another for a moment, in one slot.

    That saves each call a round trip through the event loop.
    """

    def __init__(self, slot: Slot, waiting: WaitQueue, nudge: Callable[[], None]) -> None:
        self._slot = slot
        self._waiting = waiting
        self._nudge = nudge
        self._first, self._loop_thread = slot.call, threading.get_ident()
        self._deadline = time.monotonic() + SECONDS_PER_STREAK
        # Wake the engine at the deadline, so that earlier outcomes do not wait for a slow call.
        self._alarm = asyncio.get_running_loop().call_later(SECONDS_PER_STREAK, self.end)

    def go_on(self, outcome: Any) -> Event | None:
        """Record an outcome and return the next event, or return None and record nothing."""
        waiting, slot = self._waiting, self._slot
        with waiting.lock:
            in_time = waiting.moving and time.monotonic() < self._deadline
            if not (in_time and waiting.calls) or waiting.starting or waiting.calls[0].attempts:
                return None
            done = slot.call
            # An async call may leave a task behind, which finds its tick and time through the slot.
            if waiting.calls[0].runs != done.runs and threading.get_ident() == self._loop_thread:
                return None
            following = waiting.calls.popleft()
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
        if self._slot.call is not self._first:
            self._nudge()
