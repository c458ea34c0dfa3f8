"""A unit that calls out, as the rest of the engine sees it: takes events in, and keeps them.

`order` says which calls may start and leave, `starter` starts them, and `results` passes them on.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from flowkit.engine.batch import Origin
from flowkit.engine.calls.attempts import Attempts
from flowkit.engine.calls.order import ByArrival, ByValues
from flowkit.engine.calls.pending import PendingCall, Phase, calls_for
from flowkit.engine.calls.results import Results
from flowkit.engine.calls.slots import WaitQueue
from flowkit.engine.calls.spool import Spool
from flowkit.engine.calls.starter import Starter
from flowkit.engine.calls.table import CallTable
from flowkit.engine.calls.timeline import Timeline
from flowkit.engine.calls.write_ahead import WriteAhead
from flowkit.engine.clock import SECOND
from flowkit.engine.dispatch import Dispatcher
from flowkit.engine.node import Node
from flowkit.engine.state.unit_state import PACE
from flowkit.model.batches import WritesOnce
from flowkit.model.call import Call
from flowkit.model.hooks import methods
from flowkit.model.outputs import ScreensBatches
from flowkit.values import Event, EventList, check_storable

_MOST_RESULTS_WAITING = 8


class CallQueue:
    def __init__(
        self, flow: Dispatcher, node: Node, unit: Call, spool_folder: Callable[[], Path]
    ) -> None:
        self._flow, self._node, self._unit = flow, node, (unit := methods(unit))
        self._work, self._clock = flow.work, flow.mode.clock
        self._screen = unit if isinstance(unit, ScreensBatches) else None
        self._fail = partial(flow.failures.fail, node, "in")
        self._pace = pace = node.state.table(PACE)
        self._waiting = waiting = WaitQueue()
        self._attempts = Attempts(flow.work, unit, waiting, spool_folder)
        self._attempts.next_start, self._attempts.paused_until = pace.get("", (0, 0))
        self._calls = calls = CallTable(node, pace.get("last_left", -1))
        order_by = unit.order_by()
        self._timeline = Timeline(unit.concurrency, order_by is True, pace.get("timeline", []))
        self._order = ByArrival(calls, waiting)
        if order_by is not True:
            fields = None if order_by is False else order_by
            self._order = ByValues(calls, waiting, self._timeline, flow, node, fields)
        if order_by not in (True, []):
            node.timed_holds.append((calls.overtaken, True))
        self._starter = Starter(node, unit, calls, self._order, waiting, self._attempts)
        self._results = Results(flow, node, unit, calls, self._order, self._timeline)
        if isinstance(node.unit, WritesOnce) and unit.batch_size > 1 and flow.mode.durable:
            self._attempts.write_ahead = WriteAhead(node, unit, calls, lambda: self.running > 0)
        node.queues.append(calls)
        node.on_flush.append(self._flush)
        if calls:
            self._work.calling[node] = None

    def __len__(self) -> int:
        return self._calls.events

    # What the engine asks

    @property
    def queued(self) -> int:
        write_ahead = self._attempts.write_ahead
        return self._calls.events - (write_ahead.sent_events if write_ahead else 0)

    @property
    def running(self) -> int:
        return self._starter.running

    @property
    def next_start(self) -> int | None:
        return self._starter.next_start

    @property
    def awaits_rate_limit(self) -> bool:
        return self._starter.awaits_rate_limit

    @property
    def stalled(self) -> bool:
        return self.next_start is not None and not (self.running or self.awaits_rate_limit)

    @property
    def time(self) -> int | None:
        return self._results.time_of(self._order.head())

    @property
    def needs_room(self) -> bool:
        head = self._order.head()
        return head is not None and isinstance(head.outcome, Spool)

    @property
    def awaits_others(self) -> bool:
        """Whether nothing will happen before a retry, or before earlier work elsewhere is done."""
        head = self._order.head()
        if head and (head.finished or self.needs_room) and not self._results.may_release(head):
            return True
        return self.stalled

    @property
    def was_cut_short(self) -> bool:
        """After a resume: whether a live attempt was under way, so that its end is unknown."""
        return any(x.runs[0][0].time is None and not x.attempts for x in self._order.foremost())

    @property
    def missed_a_retry(self) -> bool:
        now = self._clock.real_time()
        return any(x.attempts and self._earliest_start(x) < now for x in self._order.foremost())

    def time_of(self, call: PendingCall) -> int | None:
        """When a missed call's current attempt would have been made in a live run."""
        time = self._timeline.end_of(call)
        return time and self._clock.time_if_missed(max(time, call.runs[-1][0].time or time))

    def was_waiting_at(self, time: int) -> bool:
        return self._timeline.was_waiting_at(time)

    def spools(self) -> list[Spool]:
        return [call.outcome for call in self._calls if isinstance(call.outcome, Spool)]

    # Taking events

    def accept(self, events: list[Event]) -> None:
        if self._screen:
            events = self._screen.screen(events)
        if write_ahead := self._attempts.write_ahead:
            write_ahead.accept(events, self._take)
        else:
            self._take(events)

    def _take(self, events: list[Event]) -> None:
        origin = self._node.origin.through(self._node.name)
        if events and self._flow.mode.durable:
            events = self._storable(events)
        events = self._order.usable(events, self._fail)
        if self._unit.batch_size == 1:
            self._add(events, origin)
        else:
            for group in self._order.groups(events):
                self._add(self._fill_last_batch(group, origin), origin)
        if self._calls:
            self._work.calling[self._node] = None

    def _add(self, events: list[Event], origin: Origin) -> None:
        calls = calls_for(events, origin, self._unit.batch_size)
        if self._unit.on_busy == "queue":
            if calls:
                self._line_up(calls, origin, len(events))
            return
        for call in calls:
            if self._starter.all_slots_taken or self._order.is_taken(call.events):
                self._node.ports["skipped"].emit(call.events, self._node.origin)
            else:
                self._line_up([call], origin, len(call.events))

    def _line_up(self, calls: list[PendingCall], origin: Origin, events: int) -> None:
        self._calls.add(calls)
        self._order.add(calls)
        self._node.hold(origin, events)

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
                self._fail(event, error)
        return kept

    def _fill_last_batch(self, events: list[Event], origin: Origin) -> list[Event]:
        """Add events to the last call if it is waiting, and return those that do not fit."""
        last, waiting = self._calls.last(), self._waiting.calls
        if last is None or last.runs[0][0].lane != origin.lane or last.attempts or last.in_doubt:
            return events
        has_no_slot = (waiting and waiting[-1] is last) or (last.blocked_by and not last.finished)
        room = max(0, self._unit.batch_size - len(last.events))
        if type(events) is EventList and len(events) > room:  # cutting it would lose its columns
            return events
        fitting = events[:room] if len(events) > room else events
        if not (fitting and has_no_slot and self._order.may_share_a_batch()):
            return events
        last.events += fitting
        last.runs.append((origin, len(fitting)))
        self._node.hold(origin, len(fitting))
        self._calls.events += len(fitting)
        self._calls.save(last)
        self._order.extend(last, fitting)
        return events[len(fitting) :]

    # A turn

    def advance(self, *, may_start: bool, stopping: bool) -> bool:
        """Pass on what has finished and start what may. Returns whether there is more to do."""
        results = self._results
        self._waiting.moving = may_start
        released = results.release_finished(in_time_order=not stopping)
        self._starter.next_start = None
        if may_start and not self._results_pile_up():
            self._starter.start_waiting()
        if not self._calls.by_number:
            del self._work.calling[self._node]
        if (head := self._order.head()) is None:
            return released
        # Like a source, a spool pauses while commits are behind, or a Sink would buffer it all.
        may_emit = may_start and not self._work.checkpoints.behind
        if isinstance(head.outcome, Spool) and may_emit and self._node.has_room():
            return results.may_release(head) and results.pass_on_spooled(head)
        return released or (head.finished and results.may_release(head))

    def _results_pile_up(self) -> bool:
        """Whether so many results wait for room downstream that more would only fill memory."""
        if (head := self._order.head()) is None or not isinstance(head.outcome, Spool):
            return False
        waiting = islice(self._order.leaving_from(head), _MOST_RESULTS_WAITING)
        spools = sum(isinstance(call.outcome, Spool) for call in waiting)
        is_held = self._work.checkpoints.behind or not self._node.has_room()
        return spools == _MOST_RESULTS_WAITING and is_held

    def hold(self) -> None:
        self._waiting.moving = False

    def cancel(self) -> list[asyncio.Task[None]]:
        self.hold()
        return self._starter.cancel()

    def abandon(self, reason: Exception) -> None:
        """Fail every call that is left, when there is no store to keep them."""
        unfinished = {call for call in self._calls if not call.finished}
        for call in unfinished:
            call.phase, call.outcome = Phase.FAILED, reason
        self._starter.withdraw(unfinished)
        self._results.release_finished(in_time_order=False)

    def drop_superseded(self) -> None:
        """Give up the calls that are waiting, and of which a rerun has done every event."""
        ledger, name, dropped = self._work.ledger, self._node.name, set()
        with self._waiting.lock:
            for call in self._calls:
                causes = (origin.cause for origin, count in call.runs for _ in range(count))
                if call.phase is Phase.WAITING and all(ledger.drops(x, name) for x in causes):
                    call.phase = Phase.SUPERSEDED
                    dropped.add(call)
            self._starter.withdraw(dropped)
        self._results.release_finished(in_time_order=False)

    # Checkpoints and restarts

    def _flush(self) -> None:
        if self._attempts.write_ahead:
            self._attempts.write_ahead.prepare()
        for call in (unsaved := self._calls.take_unsaved()):
            if isinstance(call.outcome, Spool):
                self._results.copies.copy_some(call.outcome)
                self._work.checkpoints.before_commit.append(call.outcome.sync)
        self._calls.store(unsaved)
        if (timeline := self._timeline.stored()) != self._pace.get("timeline", []):
            self._pace.put("timeline", timeline)
        if self._calls.overtaken():
            self._pace.put("last_left", self._calls.last_left)
        if self._attempts.next_start > self._clock.real_time():
            self._pace.put("", [self._attempts.next_start, self._attempts.paused_until])

    def resume(self) -> None:
        """Line the restored calls up, and have their causes count as under way."""
        for call in self._calls:
            if isinstance(call.outcome, Spool):
                self._results.copies.recover(call)
                self._calls.save(call)
            self._order.add([call])
            self._starter.note_retry(call, waits=call.phase is Phase.WAITING and call.attempts > 0)
            for origin, _ in call.runs:
                self._work.ledger.change(origin.cause)

    def count_as_missed(self, down_since: int) -> None:
        """Date the restored calls at the last checkpoint, so that they precede the missed ticks."""
        for call in self._calls:
            if call.runs[0][0].time is None:
                self._calls.save(call)  # after another kill, `down_since` would be later
                call.runs = [(origin._replace(time=down_since), n) for origin, n in call.runs]
                start = self._earliest_start(call) if call.attempts else down_since
                call.seconds = max(0, start - down_since) / SECOND
                self._order.note_time(call)

    def _earliest_start(self, call: PendingCall) -> int:
        return max(call.not_before, self._attempts.paused_until)
