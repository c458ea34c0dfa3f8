"""The kinds of state that the engine keeps for a unit. All of them survive a restart."""

import reprlib
from collections.abc import Hashable, Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple, Protocol, TypeVar, overload

from flowkit.values import Event, FlowError, Problem, copied

V = TypeVar("V")
D = TypeVar("D")

EARLIEST, LATEST = -(2**62), 2**62
"""In microseconds since the epoch: before every time, and after every time."""

Span = tuple[int, int]
"""The lowest and the highest position of the things that are held, in the order of release."""

Key = str | int
"""The key of a `StoredTable`, or of a tick. A number has up to 64 bits."""


def to_key(value: object) -> Key:
    """Raises a FlowError that names a value which cannot be a key."""
    key = copied(value)
    if isinstance(key, str) and key:
        return str(key)
    if type(key) is int and -(2**63) <= key < 2**63:
        return key
    rule = "Give text that is not empty, or a whole number of up to 64 bits."
    raise FlowError([Problem("key", f"{reprlib.repr(value)} cannot be a key. {rule}")])


class Cause(NamedTuple):
    """One attempt at the tick that an event follows from, or at a range of ticks that share it."""

    id: str
    unit: str
    first: datetime
    last: datetime
    size: int
    replayed: bool = False
    """Whether one of its dead letters has been replayed."""


class Table(Protocol[V]):
    """Values by key: text, a number, bytes, or a tuple of those. `put` a changed value again."""

    @overload
    def get(self, key: Hashable) -> V | None: ...
    @overload
    def get(self, key: Hashable, default: D) -> V | D: ...
    def put(self, key: Hashable, value: V) -> None:
        """Raises, and changes nothing, if the value cannot be stored or the table is full."""

    def pop(self, key: Hashable) -> V:
        """Remove a key, which must be there, and return its value."""

    def discard(self, key: Hashable) -> None: ...
    def items(self) -> Iterable[tuple[Any, V]]:
        """In no particular order."""

    def __getitem__(self, key: Hashable) -> V: ...
    def __contains__(self, key: Hashable) -> bool: ...
    def __iter__(self) -> Iterator[Any]: ...
    def __len__(self) -> int: ...

    # Expiry, for a table that was given `expires`

    def next_expiry(self) -> int | None: ...
    def expired(self, time: int) -> Iterator[Any]:
        """The keys that expire at or before a time, earliest first. Pop or put each in turn."""

    def expiry_span(self) -> Span | None: ...

    # For units that check values themselves, to save time

    entries: dict[Any, V]
    """The table's contents, to read. A value that is changed in place must go in `changed`."""
    changed: dict[Any, V]
    """The entries that the next checkpoint stores."""

    def check(self, value: Any) -> None:
        """Raise if an entry with this value somewhere in it could not be stored."""

    def check_room(self, key: Hashable) -> None:
        """Raise if this key is new and the table is full."""

    def save(self, key: Hashable, value: V) -> None:
        """`put`, without the checks."""

    def drop(self) -> None:
        """Delete the whole table, which must not be used afterwards."""


class StoredTable(Protocol[V]):
    """Values that stay in the store and are read by key, so that a start costs nothing for them.

    `put` a changed value again. Values are not checked: one that cannot be stored stops the run.
    """

    def get(self, key: Key) -> V | None: ...
    def put(self, key: Key, value: V) -> None: ...
    def discard(self, key: Key) -> None: ...
    def items(self) -> Iterator[tuple[Key, V]]:
        """In no particular order. This reads the whole table."""

    def __len__(self) -> int: ...

    def set_due(self, key: Key, at: int | None) -> None:
        """Give a key a time, in microseconds, or take its time away."""

    def next_due(self) -> int | None:
        """The earliest time that any key has."""

    def pop_due(self) -> Key:
        """Take away the earliest time, of which there must be one, and return its key."""


class Queue(Protocol[V]):
    """Items that wait their turn. Each remembers which event it was added for."""

    def append(self, item: V) -> None:
        """Raises, and changes nothing, if the item cannot be stored."""

    def first(self) -> V:
        """The oldest item. What the unit emits from here on is treated as following from it."""

    def popleft(self) -> V:
        """`first`, and remove it."""

    def save(self, index: int) -> None:
        """Have an item stored again, after changing it."""

    def __getitem__(self, index: int) -> V: ...
    def __iter__(self) -> Iterator[V]: ...
    def __len__(self) -> int: ...


class DelayQueue(Protocol):
    """Events that are held until an instant. They stay in the store until they are nearly due."""

    def put(self, at: datetime, event: Event, key: str | None = None, note: Any = None) -> None:
        """Hold an event in place of any other with its key. `note` must be storable.

        Raises, and changes nothing, if the event cannot be stored or the queue is full.
        """

    def put_all(self, instants: list[int], events: list[Event]) -> None:
        """Hold each event until its instant, in microseconds. If this raises, it holds none."""

    def cancel(self, key: str) -> None: ...
    def __len__(self) -> int: ...


class Watermark(Protocol):
    """How far time has got for a unit that holds events, in microseconds since the epoch.

    For each batch call `enter`, then `note` for each accepted event. After dealing with whatever
    ends at or before `mark`, call `plan`.
    """

    on_trial: int
    """How many events there have been, if they are few and all far ahead of the clock."""
    plausible: int
    """The latest event time that is believed."""

    @property
    def mark(self) -> int:
        """Whatever ends at or before this time is over."""

    def enter(self) -> int:
        """Prepare for a batch, and return the flow time at which it arrives."""

    def note(self, at: int) -> None:
        """Take account of an accepted event with this time."""

    def mark_after(self, at: int) -> int:
        """What `mark` would be after an event with this time."""

    def retract(self, at: int) -> bool:
        """While `on_trial`: start afresh if an event of this time shows that those were wrong."""

    def catch_up(self) -> None:
        """Between batches: move on as far as the inputs allow."""

    def finish(self, last_end: int) -> None:
        """At the end of input: move past all that is held."""

    def plan(self, next_end: int | None) -> None:
        """Have the unit called back when the mark may have reached this time."""
