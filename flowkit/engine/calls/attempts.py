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
from flowkit.engine.calls.write_ahead import WriteAhead
from flowkit.engine.clock import SECOND
from flowkit.engine.node import Worklist
from flowkit.model.call import Call, CallError
from flowkit.values import Columns, Event, RunError, describe_error, duration

Batches = AsyncGenerator[list[Event] | Columns | timedelta | None]

current_slot: ContextVar[Slot] = ContextVar("current_slot")
"""The slot of the attempt that is being made. Each attempt is a task, and so has its own."""

failed_attempts: ContextVar[Callable[[BaseException], object]] = ContextVar("failed_attempts")
"""Whoever starts a run may set this, to be given what each attempt raises, retried or not."""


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
        order_by = unit.order_by()
        self._pauses_all = isinstance(order_by, bool)
        """Calls with other values may go to other servers, so they ignore a `retry_after`."""
        self._turns = None if order_by is True else asyncio.Semaphore(unit.concurrency)
        self.pausing = 0
        """How many attempts have lent their slot out while they wait to repeat a request."""
        self.write_ahead: WriteAhead | None = None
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
            if self._turns is None:
                outcome = await self._outcome(slot)
            else:
                async with self._turns:
                    outcome = await self._outcome(slot)
        except asyncio.CancelledError:
            if slot.given_up:
                raise
            self._failed(slot.call, RuntimeError("the call was cancelled"))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            if report := failed_attempts.get(None):
                report(error)
            cause = error if isinstance(error, Exception) else RuntimeError(repr(error))
            self._failed(slot.call, cause)
        else:
            slot.call.phase, slot.call.outcome = Phase.SUCCEEDED, outcome
        if not self._work.mode.backfill:  # in whole seconds, so that quick calls change no order
            slot.call.seconds += (self._clock.real_time() - began) // SECOND

    async def _outcome(self, slot: Slot) -> Any:
        unit, call = self._unit, slot.call
        await unit.ready()
        if self.write_ahead:
            return await self.write_ahead.attempt(call, self._timed)
        if unit.batch_size > 1:
            return await self._timed(unit.perform_batch(call.events))
        # A retry is made alone, since its waits add to the flow time of the calls after it.
        if self._waiting.calls and not (self._spacing or call.attempts) and unit.streaks():
            streak = Streak(slot, self._waiting, self._work.nudge)
            try:  # extend the timeout, since the streak's last call starts that much later
                work = unit.perform_streak(call.events[0], streak.go_on)
                return await self._timed(work, SECONDS_PER_STREAK)
            finally:
                streak.end()
        outcome = await self._timed(unit.perform(call.events[0]))
        if isinstance(outcome, AsyncGenerator):
            return await self._spooled(unit.filtered(call.events[0], outcome))
        return outcome

    def _failed(self, call: PendingCall, error: Exception) -> None:
        retry, permanent = self._unit.retry, isinstance(error, RunError)
        asked = 0
        if isinstance(error, CallError):
            permanent, asked = error.permanent, self._pause(error.retry_after)
        call.attempts += 1
        if permanent or call.attempts > retry.max_retries:
            call.phase, call.outcome = Phase.FAILED, error
        else:
            wait = max(asked, round(retry.seconds_before(call.attempts) * SECOND))
            call.seconds += max(wait, self.paused_until - self._clock.real_time()) / SECOND
            call.phase, call.not_before = Phase.WAITING, self._clock.real_time() + wait
            with self._unit.ctx.tick_log() as write:
                reason = f"{type(error).__name__}: {describe_error(error)}"
                write(f"Attempt {call.attempts} failed, and will be retried. {reason}")

    def _pause(self, length: timedelta | None) -> int:
        """Hold requests back, as a server may ask, and return for how many microseconds."""
        if not length:
            return 0
        wait = round(min(length, duration(self._unit.retry.max_delay)).total_seconds() * SECOND)
        if self._pauses_all:
            self.paused_until = max(self.paused_until, self._clock.real_time() + wait)
            self.next_start = max(self.next_start, self.paused_until)
        return wait

    async def _before_next_request(self, pause: timedelta | None) -> None:
        clock, wait = self._clock, self._pause(pause)
        if wait and self._turns:
            self._turns.release()
            self.pausing += 1
            self._work.nudge()
            await clock.sleep(wait)
            self.pausing -= 1
            await self._turns.acquire()
        now = clock.real_time()
        await clock.sleep(self.book(now) - now)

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

    async def _spooled(self, batches: Batches) -> Spool:
        spool = Spool()
        try:
            async with aclosing(batches):
                while (events := await self._timed(anext(batches, False))) is not False:
                    if isinstance(events, list | dict):
                        spool.add(events, self._spool_folder(), self._work.graph.variables.pack)
                    else:
                        await self._before_next_request(events)
        except BaseException:
            spool.delete()
            raise
        return spool
