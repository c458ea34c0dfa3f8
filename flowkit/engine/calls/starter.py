"""Gives waiting calls their slots, and starts each attempt when its time has come."""

import asyncio

from flowkit.engine.calls.attempts import Attempts
from flowkit.engine.calls.order import ByArrival
from flowkit.engine.calls.pending import PendingCall, Phase
from flowkit.engine.calls.slots import Slot, WaitQueue
from flowkit.engine.calls.table import CallTable
from flowkit.engine.node import Node
from flowkit.model.call import Call


class Starter:
    """If calls are `ordered`, one keeps its slot until its retry, so that none overtakes it."""

    def __init__(
        self,
        node: Node,
        unit: Call,
        calls: CallTable,
        order: ByArrival,
        waiting: WaitQueue,
        attempts: Attempts,
    ) -> None:
        self._node, self._unit, self._calls = node, unit, calls
        self._order, self._waiting, self._attempts = order, waiting, attempts
        self._work, self._clock = node.work, node.work.mode.clock
        self._keeps_slots = unit.order_by() is True
        self._slots: list[Slot] = []
        self.running = 0
        self.next_start: int | None = None
        """The real time for which the next attempt is waiting."""

    @property
    def all_slots_taken(self) -> bool:
        return len(self._waiting.calls) >= self._free_slots()

    @property
    def awaits_rate_limit(self) -> bool:
        if self._attempts.paused_until > self._clock.real_time():
            return False
        waiting = (slot.call for slot in self._slots if slot.task is None)
        return any(not (call.attempts and self._keeps_slots) for call in waiting)

    def start_waiting(self) -> None:
        waiting, now = self._waiting, self._clock.real_time()
        while waiting.retries and waiting.retries[0][0] <= now:
            waiting.insert(waiting.pop_retry())
        self.next_start = waiting.retries[0][0] if waiting.retries else None
        with waiting.lock:
            while waiting.calls and self._free_slots() > 0:
                self._take_slot(waiting.calls.popleft())
        for slot in self._slots:
            if slot.task:
                continue
            start = max(slot.call.not_before, self._attempts.next_start)
            if start > now:
                self.next_start = min(start, self.next_start or start)
            else:
                self._attempts.book(now)
                if slot.call.awaits_retry:
                    self.note_retry(slot.call, waits=False)
                    self._order.note_time(slot.call)
                slot.call.phase = Phase.RUNNING
                slot.task = asyncio.create_task(self._attempt(slot))
                self.running += 1
                waiting.starting += 1

    def cancel(self) -> list[asyncio.Task[None]]:
        for slot in self._slots:
            slot.given_up = bool(slot.task and slot.task.cancel())
        return [slot.task for slot in self._slots if slot.task]

    def withdraw(self, calls: set[PendingCall]) -> None:
        """Make no further attempt at these calls, which have been given their last phase."""
        self._slots[:] = [slot for slot in self._slots if slot.call not in calls]
        self._waiting.discard(calls)
        for call in sorted(calls, key=lambda call: call.number):
            self.note_retry(call, waits=False)
            self._waiting.ended.append(call)

    def note_retry(self, call: PendingCall, *, waits: bool) -> None:
        if call.awaits_retry != waits:
            call.awaits_retry = waits
            for origin, count in call.runs:
                self._work.ledger.await_retry(origin.cause, count if waits else -count)

    def _free_slots(self) -> int:
        return self._unit.concurrency - len(self._slots) + self._attempts.pausing

    def _take_slot(self, call: PendingCall) -> None:
        try:
            if not (call.attempts or self._unit.admit(call.events[0])):
                call.phase = Phase.SKIPPED
            elif self._work.mode.dry_run:
                call.phase = Phase.DRY_RUN
            else:
                self._slots.append(Slot(call))
                return
        except Exception as error:
            call.phase, call.outcome = Phase.FAILED, error
        self._waiting.ended.append(call)

    async def _attempt(self, slot: Slot) -> None:
        self._waiting.starting -= 1
        try:
            await self._attempts.make(slot)
        finally:
            slot.task = None
            self.running -= 1
            self._work.nudge()
        call = slot.call
        if call.phase is not Phase.WAITING:
            self._slots.remove(slot)
            self._waiting.ended.append(call)
            return
        self._node.counters["retries"] += 1
        self.note_retry(call, waits=True)
        self._calls.save(call)
        if not self._keeps_slots:
            self._slots.remove(slot)
            self._waiting.add_retry(call)
