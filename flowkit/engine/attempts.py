"""Makes one attempt at a call, within its timeout and rate limit, and decides on another."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable
from contextlib import aclosing
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from flowkit.engine.clock import SECOND
from flowkit.engine.pending_call import PendingCall, Phase
from flowkit.engine.slots import SECONDS_PER_STREAK, Line, Slot, Streak
from flowkit.engine.spool import Spool
from flowkit.model.call import Call, CallError
from flowkit.values import Event, RunError, duration

if TYPE_CHECKING:
    from flowkit.engine.dataflow import Dataflow

Batches = AsyncGenerator[list[Event] | timedelta | None]


class Attempts:
    def __init__(self, flow: "Dataflow", unit: Call, line: Line) -> None:
        self._flow = flow
        self._unit = unit
        self._line = line
        self._timeout = unit.seconds_per_attempt()
        self._spacing = round(unit.seconds_between_calls() * SECOND)
        self.paused_until = 0
        self.next_start = 0
        """The real time before which no request may start."""

    def book(self, now: int) -> int:
        """Book the next request, and return when it may start."""
        start = max(now, self.next_start)
        self.next_start = start + self._spacing
        return start

    async def make(self, slot: Slot) -> None:
        """Leave the slot's call succeeded, failed, or waiting for a retry."""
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

    async def _outcome(self, slot: Slot) -> Any:
        unit, call = self._unit, slot.call
        await unit.ready()
        if unit.batch_size > 1:
            return await self._timed(unit.perform_batch(call.events))
        if self._line.calls and not self._spacing and unit.streaks():
            streak = Streak(slot, self._line, self._flow.nudge)
            try:  # its last call starts a moment late, and is still owed its whole timeout
                work = unit.perform_streak(call.events[0], streak.go_on)
                return await self._timed(work, SECONDS_PER_STREAK)
            finally:
                streak.end()
        outcome = await self._timed(unit.perform(call.events[0]))
        if isinstance(outcome, AsyncGenerator):
            return await self._spooled(outcome, call.passed_on)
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
            call.phase, call.not_before = Phase.WAITING, self._flow.clock.real_time() + wait

    def _pause(self, length: timedelta | None) -> None:
        """Hold every request back, as a server may ask."""
        if length:
            seconds = min(length, duration(self._unit.retry.max_delay)).total_seconds()
            until = self._flow.clock.real_time() + round(seconds * SECOND)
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
        flow, spool = self._flow, Spool(count=drop)
        try:
            async with aclosing(batches):
                while (events := await self._timed(anext(batches, False))) is not False:
                    if not isinstance(events, list):
                        self._pause(events)
                        now = flow.clock.real_time()
                        await flow.clock.sleep(self.book(now) - now)
                    else:
                        spool.add(events[drop:], flow.spool_folder, flow.graph.variables.pack)
                        drop = max(0, drop - len(events))
        except BaseException:
            spool.delete()
            raise
        return spool
