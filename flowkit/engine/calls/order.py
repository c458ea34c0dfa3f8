"""Decides which calls may start, and whose outcome leaves next, as the setting `ordered` says."""

import heapq
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any

from flowkit.engine.calls.pending import PendingCall, Phase
from flowkit.engine.calls.slots import WaitQueue
from flowkit.engine.calls.table import CallTable
from flowkit.engine.calls.timeline import Timeline
from flowkit.engine.dispatch import Dispatcher
from flowkit.engine.node import Node
from flowkit.engine.progress.agenda import is_timed
from flowkit.model.hooks import defines
from flowkit.model.protocols import AwaitsTicks
from flowkit.values import Event

Fail = Callable[[Event, Exception], object]


class ByArrival:
    """Calls start, and their outcomes leave, in the order in which their events came."""

    def __init__(self, calls: CallTable, waiting: WaitQueue) -> None:
        self._calls, self._waiting = calls, waiting

    def usable(self, events: list[Event], fail: Fail) -> list[Event]:
        """Fail the events that have no place in the order, and return the others."""
        return events

    def groups(self, events: list[Event]) -> list[list[Event]]:
        """Arriving events, in lists that must not share a batch."""
        return [events]

    def may_share_a_batch(self) -> bool:
        """Whether arriving events may join the last call, if that has yet to start."""
        return True

    def is_taken(self, events: list[Event]) -> bool:
        """Whether a call for these events would wait for another, even with a slot free."""
        return False

    def add(self, calls: Sequence[PendingCall]) -> None:
        waiting = Phase.WAITING
        self._waiting.calls.extend([call for call in calls if call.phase is waiting])

    def extend(self, call: PendingCall, events: list[Event]) -> None:
        """Note that the last call has gained events."""

    def note_time(self, call: PendingCall) -> None:
        """Note that a call has become a missed one, or has stopped waiting for its retry."""

    def remove(self, calls: Sequence[PendingCall], time: int) -> None:
        """Note that the outcomes of calls have left at a flow time."""

    def head(self, *, in_time_order: bool = True) -> PendingCall | None:
        """The call whose outcome is the next to leave, if that is known. It may not have ended."""
        return self._calls.first()

    def leaving_from(self, head: PendingCall) -> Iterable[PendingCall]:
        """The head, and the calls that would follow it."""
        return self._calls

    def foremost(self) -> Iterable[PendingCall]:
        """The calls whose outcomes wait for no other call."""
        return filter(None, [self._calls.first()])


class ByValues(ByArrival):
    """Calls whose events share their values go one at a time. Outcomes leave as calls end.

    The outcomes of missed calls leave in the order in which a live run would have given them.
    """

    def __init__(
        self,
        calls: CallTable,
        waiting: WaitQueue,
        timeline: Timeline,
        flow: Dispatcher,
        node: Node,
        fields: list[str] | None,
    ) -> None:
        """With no `fields` all events share their values, and with None no two do."""
        super().__init__(calls, waiting)
        self._timeline, self._flow, self._node, self._fields = timeline, flow, node, fields
        self._by_key: dict[Hashable, deque[PendingCall]] = {}
        self._ended: OrderedDict[int, PendingCall] = OrderedDict()
        self._missed: list[tuple[int, int]] = []
        """A heap of the time and number of each missed call that waits for no other."""
        waiting.ended = deque()

    def usable(self, events: list[Event], fail: Fail) -> list[Event]:
        if not self._fields:
            return events
        kept, needed = [], set(self._fields)
        for event in events:
            if needed <= event.keys():
                kept.append(event)
            else:
                fail(event, KeyError(min(needed - event.keys())))
        return kept

    def groups(self, events: list[Event]) -> list[list[Event]]:
        if self.may_share_a_batch():
            return [events]
        free: list[Event] = []
        held_back: list[Event] = []
        for event in events:
            line = self._by_key.get(self._key(event))
            (held_back if line and line[0].attempts else free).append(event)
        return [held_back, free]

    def may_share_a_batch(self) -> bool:
        return self._fields is None or not self._waiting.retries

    def is_taken(self, events: list[Event]) -> bool:
        return any(self._key(event) in self._by_key for event in events)

    def add(self, calls: Sequence[PendingCall]) -> None:
        for call in calls:
            self._add(call)

    def _add(self, call: PendingCall) -> None:
        self._line_up(call, call.events)
        if call.phase is not Phase.WAITING:  # a restored spool, which must not be interrupted
            self._ended[call.number] = call
            self._ended.move_to_end(call.number, last=not call.passed_on)
        elif call.blocked_by:
            return
        elif call.attempts:
            self._waiting.add_retry(call)
        else:
            self._waiting.calls.append(call)
        self.note_time(call)

    def extend(self, call: PendingCall, events: list[Event]) -> None:
        was_free = not call.blocked_by
        self._line_up(call, events)
        if was_free and call.blocked_by:
            self._waiting.calls.remove(call)

    def note_time(self, call: PendingCall) -> None:
        if (time := self._timeline.own_end(call)) is not None:
            heapq.heappush(self._missed, (time, call.number))

    def remove(self, calls: Sequence[PendingCall], time: int) -> None:
        for call in calls:
            self._ended.pop(call.number, None)
            for key in call.keys:
                line = self._by_key[key]
                was_first = line[0] is call
                line.remove(call)
                if not line:
                    del self._by_key[key]
                elif was_first:
                    self._unblock(line[0], time)

    def head(self, *, in_time_order: bool = True) -> PendingCall | None:
        ended = self._waiting.ended
        while ended:
            if (call := ended.popleft()).number in self._calls.by_number:
                self._ended[call.number] = call
        missed = self._earliest_missed() if self._missed and in_time_order else None
        return missed or next(iter(self._ended.values()), None)

    def leaving_from(self, head: PendingCall) -> Iterable[PendingCall]:
        return self._ended.values() if next(iter(self._ended), None) == head.number else [head]

    def foremost(self) -> Iterable[PendingCall]:
        return (call for call in self._calls if not call.blocked_by)

    def _key(self, event: Event) -> Hashable:
        """A stored event may lack a field, if the setting was edited after it came."""
        return tuple([_hashable(event.get(name)) for name in self._fields or ()])

    def _line_up(self, call: PendingCall, events: list[Event]) -> None:
        keys = []
        for key in map(self._key, events) if self._fields is not None else ():
            line = self._by_key.get(key)
            if line is None:
                self._by_key[key] = deque([call])
            elif line[-1] is call:
                continue
            else:
                line.append(call)
                call.blocked_by += 1
            keys.append(key)
        call.keys += tuple(keys)

    def _unblock(self, call: PendingCall, time: int) -> None:
        call.blocked_by -= 1
        if call.runs[0][0].time is not None and call.number in self._calls.by_number:
            call.free_at = time
            self._calls.save(call)
        if not call.blocked_by and call.phase is Phase.WAITING:
            self._waiting.insert(call)
            self.note_time(call)

    def _earliest_missed(self) -> PendingCall | None:
        """The heap is put right here, as a call's time grows with each attempt."""
        heap = self._missed
        while heap:
            noted, number = heap[0]
            call = self._calls.by_number.get(number)
            if not call or call.blocked_by or (call.awaits_retry and not self._order_matters):
                heapq.heappop(heap)
            elif (time := self._timeline.own_end(call) or noted) != noted:
                heapq.heapreplace(heap, (time, number))
            else:
                return call if self._flow.mode.clock.time_if_missed(time) else None
        return None

    @cached_property
    def _order_matters(self) -> bool:
        """Whether a unit downstream could tell that a missed call's retry was overtaken.

        A retry takes real time, so later outcomes wait for it only then.
        """
        flow = self._flow
        names = flow.graph.downstream(self._node.name) - flow.agenda.unordered
        return not all(_ignores_order(flow.nodes[name]) for name in names)


def _ignores_order(node: Node) -> bool:
    """True of writers, and of units that only transform, multiply or count events, or call out."""
    passes_on = node.has_queue or node.methods.stateless() or isinstance(node.unit, AwaitsTicks)
    return defines(node.unit, "claims") or (passes_on and not is_timed(node))


def _hashable(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((name, _hashable(each)) for name, each in value.items())
    hashable: Hashable = tuple(map(_hashable, value)) if isinstance(value, list) else value
    return hashable
