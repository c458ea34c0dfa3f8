"""The queue of a unit that calls out: concurrency, order, retries, and calls across restarts."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from flowkit.engine.batch import Batch, Origin
from flowkit.engine.calls.attempts import Attempts
from flowkit.engine.calls.pending import PendingCall, Phase
from flowkit.engine.calls.slots import Slot, WaitQueue
from flowkit.engine.calls.spool import Spool
from flowkit.engine.calls.timeline import Timeline
from flowkit.engine.clock import SECOND
from flowkit.engine.dispatch import Dispatcher
from flowkit.engine.node import Node
from flowkit.engine.state.queue import Codec, DurableQueue
from flowkit.engine.state.unit_state import PACE
from flowkit.model.call import Call
from flowkit.model.hooks import methods
from flowkit.model.outputs import ScreensBatches
from flowkit.values import Event, RunError, check_storable


class CallQueue:
    """A call keeps its slot while it waits for a retry, so that no later one overtakes it."""

    def __init__(
        self, flow: Dispatcher, node: Node, unit: Call, spool_folder: Callable[[], Path]
    ) -> None:
        self._flow, self._node, self._unit = flow, node, methods(unit)
        self._work, self._clock = flow.work, flow.mode.clock
        self._screen = self._unit if isinstance(self._unit, ScreensBatches) else None
        self._waiting = WaitQueue()
        self._attempts = Attempts(flow.work, self._unit, self._waiting, spool_folder)
        self._pace = node.state.table(PACE)
        self._attempts.next_start, self._attempts.paused_until = self._pace.get("", (0, 0))
        node.on_flush.append(self._flush)
        self._in_order: DurableQueue[PendingCall] = node.queue(
            "@calls", Codec(PendingCall.stored, PendingCall.restored)
        )
        self._slots: list[Slot] = []
        self._one_at_a_time = self._unit.one_at_a_time()
        self._size = 0
        self._timeline = Timeline(self._unit.concurrency, self._pace.get("timeline", []))
        self.running = 0
        self.next_start: int | None = None
        """The real time for which the next attempt is waiting."""
        for call in self._in_order:
            self._count_in(call)

    def __len__(self) -> int:
        return self._size

    @property
    def awaits_rate_limit(self) -> bool:
        if self._attempts.paused_until > self._clock.real_time():
            return False
        return any(each.task is None and not each.call.attempts for each in self._slots)

    @property
    def stalled(self) -> bool:
        return self.next_start is not None and not (self.running or self.awaits_rate_limit)

    @property
    def time(self) -> int | None:
        time = self._timeline.result_time(self._in_order[0])
        return None if time is None else self._clock.time_if_missed(time)

    @property
    def needs_room(self) -> bool:
        return isinstance(self._in_order[0].outcome, Spool)

    @property
    def awaits_others(self) -> bool:
        """Whether nothing will happen before a retry, or before earlier work elsewhere is done."""
        done = self._in_order[0].finished or self.needs_room
        return self.stalled or (done and not self._may_release())

    @property
    def was_cut_short(self) -> bool:
        """After a resume: whether a live attempt was under way, so that its end is unknown."""
        head = self._in_order[0]
        return head.runs[0][0].time is None and not head.attempts

    @property
    def missed_a_retry(self) -> bool:
        head = self._in_order[0]
        return bool(head.attempts) and self._earliest_start(head) < self._clock.real_time()

    def time_of(self, call: PendingCall) -> int | None:
        """When a missed call's current attempt would have been made in a live run."""
        time = self._timeline.end_of(call)
        return time and self._clock.time_if_missed(max(time, call.runs[-1][0].time or time))

    def was_waiting_at(self, time: int) -> bool:
        return self._timeline.was_waiting_at(time)

    def spools(self) -> list[Spool]:
        return [call.outcome for call in self._in_order if isinstance(call.outcome, Spool)]

    def accept(self, events: list[Event]) -> None:
        unit, origin = self._unit, self._node.origin.through(self._node.name)
        if self._screen:
            events = self._screen.screen(events)
        if events and self._flow.mode.durable:
            events = self._storable(events)
        if unit.batch_size > 1:
            events = self._fill_last_batch(events, origin)
        for start in range(0, len(events), unit.batch_size):
            if unit.on_busy == "skip" and self._all_slots_taken:
                self._node.ports["skipped"].emit(events[start:], self._node.origin)
                break
            some = events[start : start + unit.batch_size]
            self._in_order.push(origin, call := PendingCall(some, [(origin, len(some))]))
            self._node.hold(origin, len(some))
            self._count_in(call)

    def resume(self) -> None:
        """Have the causes of the restored calls count as under way."""
        for call in self._in_order:
            self._note_retry(call, waits=call.phase is Phase.WAITING and call.attempts > 0)
            for origin, _ in call.runs:
                self._work.ledger.change(origin.cause)

    def count_as_missed(self, down_since: int) -> None:
        """Date the restored calls at the last checkpoint, so that they precede the missed ticks."""
        for index, call in enumerate(self._in_order):
            if call.runs[0][0].time is None:
                self._in_order.save(index)  # after another kill, `down_since` would be later
                call.runs = [(origin._replace(time=down_since), n) for origin, n in call.runs]
                start = self._earliest_start(call) if call.attempts else down_since
                call.seconds = max(0, start - down_since) / SECOND

    def _earliest_start(self, call: PendingCall) -> int:
        return max(call.not_before, self._attempts.paused_until)

    def advance(self, *, may_start: bool, stopping: bool) -> bool:
        """Pass on what has finished and start what may. Returns whether there is more to do."""
        self._waiting.moving = may_start
        released = self._release_finished(in_time_order=not stopping)
        self.next_start = None
        if may_start:
            self._start_waiting()
        if not self._in_order:
            del self._work.calling[self._node]
            return released
        head = self._in_order[0]
        if isinstance(head.outcome, Spool) and may_start and self._node.has_room():
            return self._may_release() and self._pass_on_spooled(head)
        return released or (head.finished and self._may_release())

    def hold(self) -> None:
        self._waiting.moving = False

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
        self._waiting.calls.clear()
        self._release_finished(in_time_order=False)

    def drop_superseded(self) -> None:
        """Give up the calls that are waiting, and of which a rerun has done every event."""
        ledger, name = self._work.ledger, self._node.name
        with self._waiting.lock:
            for call in self._in_order:
                causes = (origin.cause for origin, count in call.runs for _ in range(count))
                if call.phase is Phase.WAITING and all(ledger.drops(x, name) for x in causes):
                    self._note_retry(call, waits=False)
                    call.phase = Phase.SUPERSEDED
                    self._slots[:] = [slot for slot in self._slots if slot.call is not call]
                    with suppress(ValueError):
                        self._waiting.calls.remove(call)
        self._release_finished(in_time_order=False)

    def _flush(self) -> None:
        if (timeline := self._timeline.stored()) != self._pace.get("timeline", []):
            self._pace.put("timeline", timeline)
        if self._flow.mode.durable:
            for _, call in self._in_order.unsaved().values():
                if isinstance(call.outcome, Spool):
                    self._work.checkpoints.before_commit.append(call.outcome.sync)
        if self._attempts.next_start > self._clock.real_time():
            self._pace.put("", [self._attempts.next_start, self._attempts.paused_until])

    # Taking events

    @property
    def _all_slots_taken(self) -> bool:
        return len(self._slots) + len(self._waiting.calls) >= self._unit.concurrency

    def _storable(self, events: list[Event]) -> list[Event]:
        with suppress(ValueError):
            check_storable(events if len(events) > 1 else events[0])
            return events
        kept = []
        for event in events:
            try:
                check_storable(event)
                kept.append(event)
            except ValueError as error:
                self._flow.failures.fail(self._node, "in", event, error)
        return kept

    def _fill_last_batch(self, events: list[Event], origin: Origin) -> list[Event]:
        """Add events to the last waiting call, and return those for which it has no room."""
        last = self._waiting.calls[-1] if self._waiting.calls else None
        if last is None or last.runs[0][0].lane != origin.lane or last.attempts:
            return events
        if fitting := events[: max(0, self._unit.batch_size - len(last.events))]:
            last.events += fitting
            last.runs.append((origin, len(fitting)))
            self._node.hold(origin, len(fitting))
            self._size += len(fitting)
            self._in_order.save(-1)
        return events[len(fitting) :]

    def _count_in(self, call: PendingCall) -> None:
        if call.phase is Phase.WAITING:
            self._waiting.calls.append(call)
        self._size += len(call.events)
        self._work.calling[self._node] = None

    # Passing results on

    def _may_release(self) -> bool:
        return (time := self.time) is None or self._flow.agenda.may_release(self._node, time)

    def _release_finished(self, *, in_time_order: bool) -> bool:
        """Pass on the oldest results, those of one lane and one flow time together."""
        calls, released = self._in_order, False
        while calls and calls[0].finished and (not in_time_order or self._may_release()):
            first, time, count = calls[0], self.time, 0
            for call in calls:
                alike = call.runs[0][0][:2] == first.runs[0][0][:2] and not call.seconds
                if count and not (call.phase is Phase.HANDED_IN and alike):
                    break
                self._release(call, time)
                count += 1
            self._see_through(time, count)
            released = True
        return released

    def _see_through(self, time: int | None, finished: int) -> None:
        """Deliver results before removing their calls, or a watermark could pass them first."""
        self._node.origin = self._node.own_origin
        self._node.touch()
        self._flow.drain()
        if finished:
            left = self._clock.flow_time() if time is None else time
            self._timeline.note_result(self._in_order[0], left)
        for _ in range(finished):
            self._size -= len(self._in_order[0].events)
            self._in_order.discard_first()
        if self._flow.completion.watermarks or not self._in_order:  # else nothing has completed
            self._flow.see_through(time)
        self._work.nudge()  # there may be room now

    def _release(self, call: PendingCall, time: int | None) -> None:
        unit, node, start = self._unit, self._node, 0
        if isinstance(call.outcome, RunError):
            raise call.outcome
        for origin, events in Batch(call.events, call.runs).parts():
            node.origin = origin if origin.time == time else _no_earlier(origin, time)
            if call.phase is Phase.SKIPPED:
                node.ports["skipped"].emit(events, node.origin)
            elif call.phase is Phase.SUCCEEDED and unit.batch_size > 1:
                self._release_batch(events, call.outcome, start)
            elif call.phase is Phase.DRY_RUN:
                for event in events:
                    self._guarded(unit.rehearse, event)
            elif call.phase is not Phase.SUPERSEDED:
                hook = unit.give_up if call.phase is Phase.FAILED else unit.deliver
                for event in events:
                    self._guarded(hook, event, call.outcome)
            start += len(events)
            node.hold(origin, -len(events))

    def _release_batch(self, events: list[Event], rejected: dict[int, Exception], at: int) -> None:
        """`at` is the index of the first of these events in the call."""
        if rejected:
            for index, event in enumerate(events, at):
                if index in rejected:
                    self._guarded(self._unit.give_up, event, rejected[index])
            events = [event for index, event in enumerate(events, at) if index not in rejected]
        if self._screen:
            self._screen.succeeded(events)
        self._node.ports[self._unit.outputs[0]].emit(events, self._node.origin)

    def _pass_on_spooled(self, call: PendingCall) -> bool:
        spool: Spool = call.outcome
        time = self.time
        origin = _no_earlier(call.runs[0][0], time)
        if events := spool.take(self._flow.graph.variables.unpack):
            call.passed_on += len(events)
            self._in_order.save(0)
            self._node.ports[self._unit.outputs[0]].emit(events, origin)
            self._see_through(time, 0)
        if not events or spool.path is None:
            self._node.origin = origin
            self._guarded(self._unit.streamed, call.events[0], spool.count)
            self._node.hold(origin, -1)
            if spool.path:
                self._work.checkpoints.after_commit.append(spool.delete)
            self._see_through(time, 1)
        return True

    def _guarded(self, hook: Callable[..., Any], event: Event, *more: Any) -> None:
        try:
            hook(event, *more)
        except Exception as error:
            self._flow.failures.caught(self._node, "in", event, error)

    # Attempts

    def _start_waiting(self) -> None:
        with self._waiting.lock:
            while self._waiting.calls and len(self._slots) < self._unit.concurrency:
                if self._one_at_a_time and self._waiting.calls[0] is not self._in_order[0]:
                    break
                self._take_slot(self._waiting.calls.popleft())
        now = self._clock.real_time()
        for slot in self._slots:
            if slot.task:
                continue
            start = max(slot.call.not_before, self._attempts.next_start)
            if start > now:
                self.next_start = min(start, self.next_start or start)
            else:
                self._attempts.book(now)
                self._note_retry(slot.call, waits=False)
                slot.call.phase = Phase.RUNNING
                slot.task = asyncio.create_task(self._attempt(slot))
                self.running += 1

    def _take_slot(self, call: PendingCall) -> None:
        try:
            if not (call.attempts or self._unit.admit(call.events[0])):
                call.phase = Phase.SKIPPED
            elif self._flow.mode.dry_run:
                call.phase = Phase.DRY_RUN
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
            self._work.nudge()
        if slot.call.phase is Phase.WAITING:
            self._node.counters["retries"] += 1
            self._note_retry(slot.call, waits=True)
            self._in_order.save(next(n for n, x in enumerate(self._in_order) if x is slot.call))
        else:
            self._slots.remove(slot)

    def _note_retry(self, call: PendingCall, *, waits: bool) -> None:
        if call.awaits_retry != waits:
            call.awaits_retry = waits
            for origin, count in call.runs:
                self._work.ledger.await_retry(origin.cause, count if waits else -count)


def _no_earlier(origin: Origin, time: int | None) -> Origin:
    """The origin of a result that leaves at a flow time, or now."""
    later = None if time is None or origin.time is None else max(time, origin.time)
    return origin._replace(time=later)
