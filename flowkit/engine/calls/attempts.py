"""Makes one attempt at a call, within its timeout and rate limit, and decides on another."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from contextvars import ContextVar
from datetime import timedelta
from pathlib import Path
from typing import Any

from flowkit.engine.batch import Origin
from flowkit.engine.calls.pending import PendingCall, Phase
from flowkit.engine.calls.slots import SECONDS_PER_STREAK, Slot, Streak, WaitQueue
from flowkit.engine.calls.spool import Spool
from flowkit.engine.clock import SECOND
from flowkit.engine.node import Worklist
from flowkit.model.call import Call, CallError
from flowkit.values import Event, RunError, duration

Batches = AsyncGenerator[list[Event] | timedelta | None]

current_slot: ContextVar[Slot] = ContextVar("current_slot")
"""The slot of the attempt that is being made. Each attempt is a task, and so has its own."""


def origin_of(slot: Slot) -> Origin:
    return slot.call.runs[-1][0]


class Attempts:
    def __init__(
        self, work: Worklist, unit: Call, waiting: WaitQueue, spool_folder: Callable[[], Path]
    ) -> None:
        self._work, self._clock = work, work.mode.clock
        self._unit, self._waiting, self._spool_folder = unit, waiting, spool_folder
        self._timeout = unit.seconds_per_attempt()
        self._spacing = round(unit.seconds_between_calls() * SECOND)
        self.paused_until = 0
        self.next_start = 0
        """The real time before which no request may start."""

    def book(self, now: int) -> int:
        """Reserve the rate limit's next turn, and return when the request may start."""
        start = max(now, self.next_start)
        self.next_start = start + self._spacing
        return start

    async def make(self, slot: Slot) -> None:
        """Leave the slot's call succeeded, failed, or waiting for a retry."""
        current_slot.set(slot)
        began = self._clock.real_time()
        try:
            outcome = await self._outcome(slot)
        except asyncio.CancelledError:
            if slot.given_up:
                raise
            self._failed(slot.call, RuntimeError("the call was cancelled"))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            cause = error if isinstance(error, Exception) else RuntimeError(repr(error))
            self._failed(slot.call, cause)
        else:
            slot.call.phase, slot.call.outcome = Phase.SUCCEEDED, outcome
        if not self._work.mode.backfill:  # in whole seconds, so that quick calls change no order
            slot.call.seconds += (self._clock.real_time() - began) // SECOND

    async def _outcome(self, slot: Slot) -> Any:
        unit, call = self._unit, slot.call
        await unit.ready()
        if unit.batch_size > 1:
            return await self._timed(unit.perform_batch(call.events))
        if self._waiting.calls and not self._spacing and unit.streaks():
            streak = Streak(slot, self._waiting, self._work.nudge)
            try:  # extend the timeout, since the streak's last call starts that much later
                work = unit.perform_streak(call.events[0], streak.go_on)
                return await self._timed(work, SECONDS_PER_STREAK)
            finally:
                streak.end()
        outcome = await self._timed(unit.perform(call.events[0]))
        if isinstance(outcome, AsyncGenerator):
            return await self._spooled(unit.filtered(call.events[0], outcome), call.passed_on)
        return outcome

    def _failed(self, call: PendingCall, error: Exception) -> None:
        retry, permanent = self._unit.retry, isinstance(error, RunError)
        if isinstance(error, CallError):
            permanent = error.permanent
            self._pause(error.retry_after)
        call.attempts += 1
        if permanent or call.attempts > retry.max_retries:
            call.phase, call.outcome = Phase.FAILED, error
        else:
            wait = round(retry.seconds_before(call.attempts) * SECOND)
            call.seconds += max(wait, self.paused_until - self._clock.real_time()) / SECOND
            call.phase, call.not_before = Phase.WAITING, self._clock.real_time() + wait

    def _pause(self, length: timedelta | None) -> None:
        """Hold every request back, as a server may ask."""
        if length:
            seconds = min(length, duration(self._unit.retry.max_delay)).total_seconds()
            until = self._clock.real_time() + round(seconds * SECOND)
            self.paused_until = max(self.paused_until, until)
            self.next_start = max(self.next_start, until)

    async def _timed(self, work: Awaitable[Any], extra: float = 0) -> Any:
        if self._timeout is None:
            return await work
        limit = asyncio.timeout(self._timeout + extra)
        try:
            async with limit:
                return await work
        except TimeoutError:
            if limit.expired():
                raise TimeoutError(f"timed out after {self._timeout:g} s") from None
            raise

    async def _spooled(self, batches: Batches, drop: int) -> Spool:
        clock, spool = self._clock, Spool(count=drop)
        try:
            async with aclosing(batches):
                while (events := await self._timed(anext(batches, False))) is not False:
                    if not isinstance(events, list):
                        self._pause(events)
                        now = clock.real_time()
                        await clock.sleep(self.book(now) - now)
                    else:
                        spool.add(
                            events[drop:], self._spool_folder(), self._work.graph.variables.pack
                        )
                        drop = max(0, drop - len(events))
        except BaseException:
            spool.delete()
            raise
        return spool
