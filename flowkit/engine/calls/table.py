"""The calls that a unit holds, numbered as they came, and their place in its state."""

from collections import Counter, OrderedDict
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter

from flowkit.engine.batch import Lane, Origin
from flowkit.engine.calls.pending import PendingCall
from flowkit.engine.node import Node
from flowkit.engine.state.table import KeyedTable
from flowkit.model.state import Span
from flowkit.values import Event

_MOST_EVENTS_IN_A_ROW = 256


class CallTable:
    """Calls may leave in any order. One is stored only if it is still here at a checkpoint."""

    def __init__(self, node: Node, last_left: int) -> None:
        self._node, self._table = node, node.state.table("@calls")
        self.by_number: OrderedDict[int, PendingCall] = OrderedDict()
        self.lanes: Counter[Lane] = Counter()
        self.events = 0
        """How many events the calls have in all."""
        self.last_left = last_left
        """The highest number of a call that has left."""
        self._unsaved: dict[int, PendingCall] = {}
        for number in sorted(self._table):
            self._next = number
            row = self._table[number][1]
            events = row["events"] or self._events_table(number)[0]
            self.add([PendingCall.restored(row | {"events": events})])
        self._next = max([last_left, *self.by_number]) + 1
        self._unsaved.clear()

    def add(self, calls: Sequence[PendingCall]) -> None:
        """Add one or more calls of one lane."""
        for number, call in enumerate(calls, self._next):
            call.number = number
            self.by_number[number] = self._unsaved[number] = call
            self.events += len(call.events)
        self._next += len(calls)
        self.lanes[calls[0].runs[0][0].lane] += len(calls)

    def remove(self, calls: Sequence[PendingCall]) -> None:
        """Remove one or more calls of one lane."""
        self.lanes[calls[0].runs[0][0].lane] -= len(calls)
        for call in calls:
            number = call.number
            del self.by_number[number]
            self._unsaved.pop(number, None)
            self.events -= len(call.events)
            if number > self.last_left:
                self.last_left = number
            if number in self._table.entries and not self._table.pop(number)[1]["events"]:
                self._events_table(number).drop()
            # asyncio keeps a cancelled timeout for a while, and through its context the call.
            call.events, call.outcome = [], None

    def save(self, call: PendingCall) -> None:
        """Have a call stored again, after changing it."""
        self._unsaved[call.number] = call
        self._node.touch()

    def take_unsaved(self) -> list[PendingCall]:
        unsaved, self._unsaved = self._unsaved, {}
        return list(unsaved.values()) if self._table.durable else []

    def store(self, calls: Sequence[PendingCall]) -> None:
        for runs, together in groupby(calls, attrgetter("runs")):
            stored_runs = [(origin.stored(), count) for origin, count in runs]
            for call in together:
                row = call.stored(stored_runs)
                if len(call.events) > _MOST_EVENTS_IN_A_ROW:
                    self._events_table(call.number).save(0, row["events"])
                    row["events"] = []
                self._table.save(call.number, [stored_runs[0][0], row])

    def _events_table(self, number: int) -> KeyedTable[list[Event]]:
        """A large batch has its own, so that it is not written again as other calls come and go."""
        return self._node.state.table(f"@calls/{number}")

    def first(self) -> PendingCall | None:
        return next(iter(self.by_number.values()), None)

    def last(self) -> PendingCall | None:
        return next(reversed(self.by_number.values()), None)

    def span(self) -> Span | None:
        numbers = self.by_number
        return (next(iter(numbers)), next(reversed(numbers))) if numbers else None

    def overtaken(self) -> Span | None:
        """The numbers of the calls that are still here although a later one has left."""
        oldest = next(iter(self.by_number), self.last_left)
        return (oldest, self.last_left) if oldest < self.last_left else None

    @property
    def entries(self) -> Iterator[tuple[Origin, PendingCall]]:
        return ((call.runs[0][0], call) for call in self)

    def __iter__(self) -> Iterator[PendingCall]:
        return iter(self.by_number.values())

    def __len__(self) -> int:
        return len(self.by_number)
