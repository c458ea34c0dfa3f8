"""A unit's values by key: held in a dict, and stored as a log of changes.

A stored row for each key would cost several times as much as handling the key's events does. So
each checkpoint appends rows of up to 256 changed entries, `[keys, values]`, or of removed keys,
`[keys]`. Once the log is mostly outdated, it is replaced by the table's contents.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from typing import Any, Generic, TypeVar

from flowkit.engine.state.timer_heap import TimerHeap
from flowkit.model.state import Span
from flowkit.values import check_fits, copied

V = TypeVar("V")

Encode = Callable[[Any], bytes]

_ENTRIES_PER_ROW = 256
_FEWEST_ENTRIES_PER_ROW = 16
"""On average. Many small changes would otherwise make a log of very many rows."""
_BYTES_AROUND_A_ROW = 64
_ALWAYS_STORABLE = frozenset({int, float, str, bytes, bool, type(None)})


class KeyedTable(Generic[V]):
    """`flowkit.Table` says what each public member is for."""

    def __init__(
        self, limit: int, durable: bool, on_change: Callable[["KeyedTable[V]"], None]
    ) -> None:
        self.entries: dict[Any, V] = {}
        self.changed: dict[Any, V] = {}
        self.get: Any = self.entries.get
        self.dropped = False
        self._removed: list[Hashable] = []
        self._limit, self.durable, self._on_change = limit, durable, on_change
        self._expires: Callable[[V], int] | None = None
        self._expiry: TimerHeap[Any] = TimerHeap()
        self._last_expiry = 0
        self._log = _Log()
        self._holds_models = False

    def hold_models(self, read: Callable[[Any], V] | None) -> None:
        """Keep the values as the models that `read` makes, and store them as dicts."""
        if read and not self._holds_models:
            self._holds_models = True
            self.entries.update({key: read(value) for key, value in self.entries.items()})

    def put(self, key: Hashable, value: V) -> None:
        entries, changed = self.entries, self.changed
        if type(value) not in _ALWAYS_STORABLE and self.durable:
            check_fits(copied(value) if self._holds_models else value)
        if type(key) not in _ALWAYS_STORABLE:
            _check_key(key)
        if len(entries) >= self._limit:
            self.check_room(key)
        if not changed:  # from here on it repeats `save`, as a further call would cost 15%
            self._on_change(self)
        entries[key] = changed[key] = value
        if self._expires:
            self._set_expiry(key, self._expires(value))

    def save(self, key: Hashable, value: V) -> None:
        if not self.changed:
            self._on_change(self)
        self.entries[key] = self.changed[key] = value
        if self._expires:
            self._set_expiry(key, self._expires(value))

    def pop(self, key: Hashable) -> V:
        value = self.entries.pop(key)
        self.changed.pop(key, None)
        if self._expires:
            self._expiry.cancel(key)
        if self.durable:
            if not self._removed:
                self._on_change(self)
            self._removed.append(key)
        return value

    def discard(self, key: Hashable) -> None:
        if key in self.entries:
            self.pop(key)

    def drop(self) -> None:
        self.dropped = True
        self._on_change(self)

    def check(self, value: Any) -> None:
        if self.durable:
            check_fits(copied(value) if self._holds_models else value)

    def check_room(self, key: Hashable) -> None:
        if len(self.entries) >= self._limit and key not in self.entries:
            raise too_many_keys(self._limit)

    def items(self) -> Iterable[tuple[Any, V]]:
        return self.entries.items()

    def __getitem__(self, key: Hashable) -> V:
        return self.entries[key]

    def __contains__(self, key: Hashable) -> bool:
        return key in self.entries

    def __iter__(self) -> Iterator[Any]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    # Expiry

    def expire_by(
        self, expires: Callable[[V], int], order: Callable[[Collection[Any]], list[Any]] | None
    ) -> None:
        self._expires, self._expiry = expires, TimerHeap(order)
        for key, value in self.entries.items():
            self._set_expiry(key, expires(value))

    def next_expiry(self) -> int | None:
        return self._expiry.earliest()

    def expired(self, time: int) -> Iterator[Any]:
        return self._expiry.pop_due(time)

    def expiry_span(self) -> Span | None:
        first = self._expiry.earliest()
        return None if first is None else (first, max(first, self._last_expiry))

    def _set_expiry(self, key: Hashable, at: int) -> None:
        self._expiry.set(key, at)
        if at > self._last_expiry:
            self._last_expiry = at

    # The stored form

    @property
    def stored_bytes(self) -> int:
        return self._log.first_bytes + self._log.later_bytes

    def load(self, row: list[list[Any]], size: int) -> None:
        """Apply the next row of the log, which took `size` bytes."""
        keys, *values = row
        if values:
            self.entries.update(zip(map(as_key, keys), values[0], strict=True))
        else:
            for key in keys:
                self.entries.pop(as_key(key), None)
        self._log.rows += 1
        self._log.entries += len(keys)
        self._log.first_entries, self._log.first_bytes = len(self), self._log.first_bytes + size

    def take_changes(self, encode: Encode | None) -> dict[int, bytes | None]:
        """The rows of the log to write, by number. None deletes a row."""
        rows: dict[int, bytes | None] = {}
        changed, removed = self.changed, self._removed
        if encode and (
            self.dropped or self._log.worth_rewriting(self, len(changed) + len(removed))
        ):
            rows, self._log = dict.fromkeys(range(self._log.rows)), _Log()
            changed, removed = {} if self.dropped else self.entries, []
        if encode:
            is_first = not self._log.rows
            if removed:
                rows |= self._log.append(encode, removed)
            values = list(changed.values())
            values = copied(values) if self._holds_models else values
            rows |= self._log.append(encode, list(changed), values)
            if is_first:
                self._log.first_entries = len(changed)
                self._log.first_bytes, self._log.later_bytes = self._log.later_bytes, 0
        self.changed.clear()
        self._removed.clear()
        return rows


class _Log:
    """The size of a table's stored rows: those of the last rewrite, and those added since."""

    rows = entries = 0
    first_entries = first_bytes = later_bytes = 0

    def worth_rewriting(self, table: KeyedTable[Any], new_entries: int) -> bool:
        outdated = self.entries + new_entries > 2 * len(table)
        scattered = self.rows * _FEWEST_ENTRIES_PER_ROW > len(table)
        # A large value is not written again for each change to a small one beside it.
        cost = self.first_bytes * min(1, len(table) / (self.first_entries or 1))
        all_changed = len(table.changed) == len(table)
        return (outdated or scattered) and (all_changed or self.later_bytes >= cost / 2)

    def append(self, encode: Encode, *columns: list[Any]) -> dict[int, bytes]:
        rows = {}
        for start in range(0, len(columns[0]), _ENTRIES_PER_ROW):
            data = encode([column[start : start + _ENTRIES_PER_ROW] for column in columns])
            rows[self.rows] = data
            self.rows += 1
            self.later_bytes += len(data) + _BYTES_AROUND_A_ROW
        self.entries += len(columns[0])
        return rows


def too_many_keys(limit: int) -> OverflowError:
    return OverflowError(f"the unit already holds {limit:,} keys (limits.keys)")


def as_key(stored: Any) -> Hashable:
    """A key as it was before it was stored, which made lists of its tuples."""
    key: Hashable = tuple(map(as_key, stored)) if type(stored) is list else stored
    return key


def _check_key(key: object) -> None:
    if isinstance(key, tuple):
        for part in key:
            if type(part) not in _ALWAYS_STORABLE:
                _check_key(part)
    elif not isinstance(key, str | bytes):
        raise TypeError(
            f"a table's key is text, a number, bytes or a tuple of those, not {type(key).__name__}"
        )
