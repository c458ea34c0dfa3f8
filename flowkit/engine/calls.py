"""The queue of a unit that calls out: concurrency, order, retries, and calls across restarts."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from flowkit.engine.attempts import Attempts
from flowkit.engine.pending_call import PendingCall, Phase
from flowkit.engine.slots import Line, Slot
from flowkit.engine.spool import Spool
from flowkit.model.call import Call
from flowkit.model.context import Lane
from flowkit.values import Event, RunError, check_storable

if TYPE_CHECKING:
    from flowkit.engine.node import Node


class CallQueue:
    """A call keeps its slot while it waits for a retry, so that no later one overtakes it."""

    def __init__(self, node: "Node", unit: Call) -> None:
        self._node = node
        self._flow = node.flow
        self._unit = unit
        self._line = Line()
        self._attempts = Attempts(node.flow, unit, self._line)
        self._table = node.table("@calls")
        self._pace = node.table("@pace")
        self._attempts.next_start, self._attempts.paused_until = self._pace.get("", (0, 0))
        self._in_order: deque[PendingCall] = deque()
        self._slots: list[Slot] = []
        self._changed: dict[PendingCall, None] = {}
        self._lanes: Counter[Lane] = Counter()
        self._size = 0
        self._last_number = 0
        self.running = 0
        self.next_start: int | None = None
        """The real time for which the next attempt is waiting."""
        for number in sorted(map(int, self._table)):
            self._append(PendingCall.restored(number, self._table[str(number)]))

    def __len__(self) -> int:
        return self._size

    @property
    def awaits_rate_limit(self) -> bool:
        if self._attempts.paused_until > self._flow.clock.real_time():
            return False
        return any(each.task is None and not each.call.attempts for each in self._slots)

    def lanes(self) -> list[Lane]:
        return list(+self._lanes)

    def spools(self) -> list[Spool]:
        return [call.outcome for call in self._in_order if isinstance(call.outcome, Spool)]

    def accept(self, events: list[Event]) -> None:
        unit, lane = self._unit, self._node.lane
        if self._flow.options.durable:
            events = self._storable(events)
        if unit.batch_size > 1:
            events = self._fill_last_batch(events, lane)
        for start in range(0, len(events), unit.batch_size):
            if unit.on_busy == "skip" and self._all_slots_taken:
                self._flow.emit_batch(self._node.ports["skipped"], events[start:])
                break
            call = PendingCall(self._last_number + 1, events[start : start + unit.batch_size], lane)
            self._append(call)
            self._changed[call] = None

    def advance(self, *, may_start: bool) -> bool:
        """Pass on what has finished and start what may. Returns whether there is more to do."""
        self._line.moving = may_start
        self._release_finished()
        self.next_start = None
        if may_start:
            self._start_waiting()
        if not self._in_order:
            del self._flow.calling[self._node]
            return False
        head = self._in_order[0]
        if isinstance(head.outcome, Spool):
            return may_start and self._node.has_room() and self._pass_on_spooled(head)
        return head.finished

    def hold(self) -> None:
        """From any thread: let no streak start a call before the engine's next turn."""
        self._line.moving = False

    def flush(self) -> None:
        """Store the calls that are still here. Most come and go between two checkpoints."""
        for call in self._changed if self._flow.options.durable else ():
            self._table.put(str(call.number), call.stored())
            if isinstance(call.outcome, Spool):
                self._node.before_commit.append(call.outcome.sync)
        self._changed.clear()
        if self._attempts.next_start > self._flow.clock.real_time():
            self._pace.put("", [self._attempts.next_start, self._attempts.paused_until])

    def cancel(self) -> list[asyncio.Task[None]]:
        self.hold()
        for slot in self._slots:
            slot.given_up = bool(slot.task and slot.task.cancel())
        return [slot.task for slot in self._slots if slot.task]

    def abandon(self, reason: Exception) -> None:
        """Fail every call that is left, when there is no store to keep them."""
        for call in self._in_order:
            if not call.finished:
                call.phase, call.outcome = Phase.FAILED, reason
        self._slots.clear()
        self._line.calls.clear()
        self._release_finished()

    # Coming and going

    @property
    def _all_slots_taken(self) -> bool:
        return len(self._slots) + len(self._line.calls) >= self._unit.concurrency

    def _storable(self, events: list[Event]) -> list[Event]:
        with suppress(ValueError):
            check_storable(events)
            return events
        kept = []
        for event in events:
            try:
                check_storable(event)
                kept.append(event)
            except ValueError as error:
                self._flow.failures.fail(self._node, "in", event, error)
        return kept

    def _fill_last_batch(self, events: list[Event], lane: Lane) -> list[Event]:
        """Returns the events for which it has no room."""
        last = self._line.calls[-1] if self._line.calls else None
        if last is None or last.lane != lane or last.attempts:
            return events
        if fitting := events[: max(0, self._unit.batch_size - len(last.events))]:
            last.events = last.events + fitting
            self._count(lane, len(fitting))
            self._changed[last] = None
        return events[len(fitting) :]

    def _append(self, call: PendingCall) -> None:
        self._last_number = call.number
        self._in_order.append(call)
        if call.phase is Phase.WAITING:
            self._line.calls.append(call)
        self._count(call.lane, len(call.events))
        self._flow.calling[self._node] = None

    def _count(self, lane: Lane, events: int) -> None:
        self._size += events
        self._lanes[lane] += events

    def _forget_head(self) -> PendingCall:
        call = self._in_order.popleft()
        self._changed.pop(call, None)
        self._table.discard(str(call.number))
        return call

    def _see_through(self, lane: Lane, finished: int) -> None:
        """Results go through while their lane is still open, so that none of them is late."""
        self._node.touch()
        self._flow.publish(lane)
        self._flow.drain()
        self._count(lane, -finished)
        self._flow.nudge()  # there may be room now

    def _release_finished(self) -> None:
        while self._in_order and self._in_order[0].finished:
            call = self._in_order[0]
            if call.phase is Phase.HANDED_IN:
                self._release_streak(call.lane)
            else:
                self._release(call)
                self._see_through(call.lane, len(self._forget_head().events))

    def _release_streak(self, lane: Lane) -> None:
        count, calls = 0, self._in_order
        while calls and calls[0].phase is Phase.HANDED_IN and calls[0].lane == lane:
            call = self._forget_head()
            self._guarded(self._unit.deliver, call.events[0], call.outcome)
            count += 1
        self._see_through(lane, count)

    def _release(self, call: PendingCall) -> None:
        unit = self._unit
        if isinstance(call.outcome, RunError):
            raise call.outcome
        if call.phase is Phase.SKIPPED:
            self._flow.emit_batch(self._node.ports["skipped"], call.events)
        elif call.phase is Phase.SUCCEEDED and unit.batch_size > 1:
            self._release_batch(call.events, call.outcome)
        else:
            for event in call.events:
                if call.phase is Phase.REHEARSED:
                    self._guarded(unit.rehearse, event)
                else:
                    hook = unit.give_up if call.phase is Phase.FAILED else unit.deliver
                    self._guarded(hook, event, call.outcome)

    def _release_batch(self, events: list[Event], rejected: dict[int, Exception]) -> None:
        for index in sorted(rejected):
            self._guarded(self._unit.give_up, events[index], rejected[index])
        if rejected:
            events = [event for index, event in enumerate(events) if index not in rejected]
        self._flow.emit_batch(self._node.ports[self._unit.outputs[0]], events)

    def _pass_on_spooled(self, call: PendingCall) -> bool:
        spool: Spool = call.outcome
        if events := spool.take(self._flow.graph.variables.unpack):
            call.passed_on += len(events)
            self._changed[call] = None
            self._flow.emit_batch(self._node.ports[self._unit.outputs[0]], events)
            self._see_through(call.lane, 0)
        if not events or spool.path is None:
            self._guarded(self._unit.streamed, call.events[0], spool.count)
            self._node.after_commit.append(spool.delete)
            self._see_through(call.lane, len(self._forget_head().events))
        return True

    def _guarded(self, hook: Callable[..., Any], event: Event, *more: Any) -> None:
        try:
            hook(event, *more)
        except Exception as error:
            self._flow.failures.caught(self._node, "in", event, error)

    # Attempts

    def _start_waiting(self) -> None:
        with self._line.lock:
            while self._line.calls and len(self._slots) < self._unit.concurrency:
                self._take_slot(self._line.calls.popleft())
        now = self._flow.clock.real_time()
        for slot in self._slots:
            if slot.task:
                continue
            start = max(slot.call.not_before, self._attempts.next_start)
            if start > now:
                self.next_start = min(start, self.next_start or start)
            else:
                self._attempts.book(now)
                slot.call.phase = Phase.RUNNING
                slot.task = asyncio.create_task(self._attempt(slot))
                self.running += 1

    def _take_slot(self, call: PendingCall) -> None:
        try:
            if not (call.attempts or self._unit.admit(call.events[0])):
                call.phase = Phase.SKIPPED
            elif self._flow.options.dry_run:
                call.phase = Phase.REHEARSED
            else:
                self._slots.append(Slot(call))
        except Exception as error:
            call.phase, call.outcome = Phase.FAILED, error

    async def _attempt(self, slot: Slot) -> None:
        try:
            await self._attempts.make(slot)
        finally:
            slot.task = None
            self.running -= 1
            self._flow.nudge()
        if slot.call.phase is Phase.WAITING:
            self._node.counters["retries"] += 1
            self._changed[slot.call] = None
            self._node.touch()
        else:
            self._slots.remove(slot)
