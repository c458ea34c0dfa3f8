"""Items that wait their turn, each with the origin of the event that it was added for."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from flowkit.engine.batch import Lane, Origin
from flowkit.engine.state.table import KeyedTable
from flowkit.model.state import Span

V = TypeVar("V")


class Owner(Protocol):
    """The unit that a queue or a set of timers belongs to."""

    name: str
    origin: Origin
    """That of the event which the unit is handling. What it emits inherits this."""

    def hold(self, origin: Origin, count: int, *, timed: bool = False) -> None:
        """Note that the unit has taken hold of events, or with a negative count let them go."""

    def touch(self) -> None:
        """Have the unit take part in the next checkpoint."""


class Backlog(Protocol):
    """Events that wait their turn at a unit, in a queue or in its calls."""

    lanes: Counter[Lane]

    @property
    def entries(self) -> Iterable[tuple[Origin, Any]]: ...
    def span(self) -> Span | None: ...
    def __len__(self) -> int: ...


class Codec(NamedTuple):
    """Turns an item into plain values, and back."""

    dump: Callable[[Any], Any] = lambda item: item
    load: Callable[[Any], Any] = lambda stored: stored


class DurableQueue(Generic[V]):
    """Items are numbered, and copied to a table only if they are still here at a checkpoint."""

    def __init__(
        self, owner: Owner, table: KeyedTable[Any], codec: Codec, holds_events: bool
    ) -> None:
        self._holds_events = holds_events
        self._owner, self._table, self._codec = owner, table, codec
        self.holds_are_timed = False
        """Whether the items wait for something other than their turn."""
        self.entries: deque[tuple[Origin, V]] = deque()
        self.lanes: Counter[Lane] = Counter()
        """How many of the items came by each lane."""
        self.head: int = min(table, default=0)
        """The number of the oldest item."""
        for number in range(self.head, self.head + len(table)):
            origin, stored = table[number]
            self.push(Origin.restored(origin), codec.load(stored))
        self._stored_until = self.tail
        self._changed: set[int] = set()

    @property
    def tail(self) -> int:
        """The number that the next item gets."""
        return self.head + len(self.entries)

    def span(self) -> Span | None:
        return (self.head, self.tail - 1) if self.entries else None

    def push(self, origin: Origin, item: V) -> None:
        """Add an item that is known to be storable."""
        self.entries.append((origin, item))
        self.lanes[origin.lane] += 1

    def append(self, item: V) -> None:
        self._table.check(self._codec.dump(item))
        self.push(self._owner.origin.through(self._owner.name), item)
        if self._holds_events:
            self._owner.hold(self._owner.origin, 1, timed=self.holds_are_timed)
        self._owner.touch()

    def first(self) -> V:
        origin, item = self.entries[0]
        if self._holds_events:
            self._owner.origin = origin
        return item

    def popleft(self) -> V:
        item = self.first()
        if self._holds_events:
            self._owner.hold(self._owner.origin, -1, timed=self.holds_are_timed)
        self.discard_first()
        return item

    def discard_first(self) -> None:
        lane = self.entries.popleft()[0].lane
        self.lanes[lane] -= 1
        if self.head < self._stored_until:
            self._table.pop(self.head)
        self.head += 1

    def save(self, index: int) -> None:
        self._changed.add(self.head + index if index >= 0 else self.tail + index)
        self._owner.touch()

    def _unsaved(self) -> dict[int, tuple[Origin, V]]:
        """The entries that are new or changed since the last checkpoint, by number."""
        head, first_new = self.head, max(self.head, self._stored_until)
        changed = {n: self.entries[n - head] for n in self._changed if head <= n < first_new}
        newest_first = islice(reversed(self.entries), self.tail - first_new)
        return changed | dict(enumerate(reversed(list(newest_first)), first_new))

    def flush(self) -> None:
        if self._table.durable and (self._changed or self._stored_until < self.tail):
            for number, (origin, item) in self._unsaved().items():
                self._table.save(number, [origin.stored(), self._codec.dump(item)])
            self._stored_until = self.tail
        self._changed.clear()

    def __getitem__(self, index: int) -> V:
        return self.entries[index][1]

    def __iter__(self) -> Iterator[V]:
        return (item for _, item in self.entries)

    def __len__(self) -> int:
        return len(self.entries)
