"""Passes the outcomes of calls on, in their order and at their flow time."""

from collections.abc import Callable, Sequence
from itertools import groupby, islice
from operator import attrgetter
from typing import Any

from flowkit.engine.batch import Batch, Origin
from flowkit.engine.calls.order import ByArrival
from flowkit.engine.calls.pending import PendingCall, Phase
from flowkit.engine.calls.spool import Spool
from flowkit.engine.calls.spool_copies import SpoolCopies
from flowkit.engine.calls.table import CallTable
from flowkit.engine.calls.timeline import Timeline
from flowkit.engine.dispatch import Dispatcher
from flowkit.engine.node import Node
from flowkit.model.call import Call
from flowkit.model.hooks import defines
from flowkit.model.outputs import ScreensBatches
from flowkit.values import Event, RunError


class Results:
    def __init__(
        self,
        flow: Dispatcher,
        node: Node,
        unit: Call,
        calls: CallTable,
        order: ByArrival,
        timeline: Timeline,
    ) -> None:
        self._flow, self._node, self._unit = flow, node, unit
        self._calls, self._order, self._timeline = calls, order, timeline
        self._work, self._clock = flow.work, flow.mode.clock
        self._only_emits = unit.batch_size == 1 and not defines(node.unit, "deliver")
        self.copies = SpoolCopies(node)

    def time_of(self, head: PendingCall | None) -> int | None:
        """When an outcome would have left in a live run, if its call was missed."""
        time = None if head is None else self._timeline.result_time(head)
        return None if time is None else self._clock.time_if_missed(time)

    def may_release(self, head: PendingCall) -> bool:
        time = self.time_of(head)
        return time is None or self._flow.agenda.may_release(self._node, time)

    def release_finished(self, *, in_time_order: bool) -> bool:
        """Pass on the next outcomes, successes of one lane and flow time together."""
        released = False
        while (head := self._order.head(in_time_order=in_time_order)) and head.finished:
            if in_time_order and not self.may_release(head):
                break
            time, following = self.time_of(head), self._leaving_with(head)
            self._release(head, time)
            for runs, calls in groupby(following, attrgetter("runs")):
                self._deliver_all(list(calls), runs[0][0], time)
            self._see_through(time, [head, *following])
            released = True
        return released

    def _leaving_with(self, head: PendingCall) -> list[PendingCall]:
        """The successes that follow the head, in its lane and at its flow time."""
        handed_in, runs, lane_and_time = Phase.HANDED_IN, head.runs, head.runs[0][0][:2]
        following = []
        for call in islice(self._order.leaving_from(head), 1, None):
            if call.phase is not handed_in and not (self._is_plain(head) and self._is_plain(call)):
                break
            if call.seconds:
                break
            if call.runs is not runs and (runs := call.runs)[0][0][:2] != lane_and_time:
                break
            following.append(call)
        return following

    def _is_plain(self, call: PendingCall) -> bool:
        """Whether it is a live success that only emits its outcome, which any batch can take."""
        is_live = call.runs[0][0].time is None
        return self._only_emits and is_live and call.phase is Phase.SUCCEEDED and call.finished

    def _deliver_all(self, calls: list[PendingCall], origin: Origin, time: int | None) -> None:
        node, deliver = self._node, self._unit.deliver
        leaving = _no_earlier(origin, time)
        for call in calls:
            node.origin = leaving
            self._guarded(deliver, call.events[0], call.outcome)
        node.hold(origin, -len(calls))

    def pass_on_spooled(self, call: PendingCall) -> bool:
        """Pass on one batch of a call's many events, and say whether that was possible."""
        spool: Spool = call.outcome
        if not self.copies.is_safe_to_begin(spool):
            self._calls.save(call)
            self._work.checkpoints.requested = True
            return False
        time = self.time_of(call)
        origin = _no_earlier(call.runs[0][0], time)
        if events := spool.take(self._flow.graph.variables.unpack, self.copies.read):
            call.passed_on += len(events)
            self._calls.save(call)
            self._node.ports[self._unit.outputs[0]].emit(events, origin)
            self._see_through(time, ())
        if not events or spool.path is None:
            self._node.origin = origin
            self._guarded(self._unit.streamed, call.events[0], spool.count)
            self._node.hold(origin, -1)
            if spool.path:
                self._work.checkpoints.after_commit.append(spool.delete)
                self.copies.delete(spool)
            self._see_through(time, [call])
        return True

    def _see_through(self, time: int | None, finished: Sequence[PendingCall]) -> None:
        """Deliver results before removing their calls, or a watermark could pass them first."""
        self._node.origin = self._node.own_origin
        self._node.touch()
        self._flow.drain()
        if finished:
            left = self._clock.flow_time() if time is None else time
            self._timeline.note_result(finished[0], left)
            self._calls.remove(finished)
            self._order.remove(finished, left)
        if self._flow.completion.watermarks or not self._calls:  # else nothing has completed
            self._flow.see_through(time)
        self._work.nudge()  # there may be room now

    def _release(self, call: PendingCall, time: int | None) -> None:
        unit, node, start = self._unit, self._node, 0
        if isinstance(call.outcome, RunError):
            raise call.outcome
        whole = len(call.runs) == 1  # most are, and quick calls would feel the cost of a Batch
        parts = [(call.runs[0][0], call.events)] if whole else Batch(call.events, call.runs).parts()
        for origin, events in parts:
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
        if isinstance(self._unit, ScreensBatches):
            self._unit.succeeded(events)
        self._node.ports[self._unit.outputs[0]].emit(events, self._node.origin)

    def _guarded(self, hook: Callable[..., Any], event: Event, *more: Any) -> None:
        try:
            hook(event, *more)
        except Exception as error:
            self._flow.failures.caught(self._node, "in", event, error)


def _no_earlier(origin: Origin, time: int | None) -> Origin:
    """The origin of a result that leaves at a flow time, or now."""
    later = None if time is None or origin.time is None else max(time, origin.time)
    return origin._replace(time=later)
