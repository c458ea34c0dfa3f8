"""A unit's values by key, which stay in the store's index and are read one at a time.

Each is one entry, `[key, value]`, under a spelling of its key that keeps the keys' order. Memory
has those that are still to be committed, and a small cache.
"""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from flowkit.engine.state.timers import TimerCounts, Timers
from flowkit.model.state import LATEST, Key
from flowkit.store import Index

V = TypeVar("V")

_LONGEST_TEXT = 120
_READ_AT_ONCE = 512
_BYTES_CACHED = 2 * 1024 * 1024
_BYTES_AROUND_AN_ENTRY = 256


def entry_of(key: Key) -> bytes:
    """Numbers sort first. Texts sort by their first 120 bytes."""
    if isinstance(key, int):
        return b"i" + (key + 2**63).to_bytes(8)
    text = key.encode(errors="surrogatepass")
    rest = text[_LONGEST_TEXT:]
    return b"s" + text[:_LONGEST_TEXT] + (rest and hashlib.blake2b(rest, digest_size=16).digest())


def scan_entries(index: Index, prefix: bytes, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
    """The entries under a prefix from `start` on, without the prefix, a page at a time."""
    while page := index.scan(prefix + start, prefix + b"\xff", _READ_AT_ONCE):
        yield from ((entry[len(prefix) :], data) for entry, data in page)
        if len(page) < _READ_AT_ONCE:
            return
        start = page[-1][0][len(prefix) :] + b"\0"


class IndexedTable(Generic[V]):
    """`flowkit.StoredTable` says what each public member is for."""

    def __init__(
        self,
        size: int,
        index: Index | None,
        prefix: bytes,
        unpack: Callable[[bytes], Any],
        due: Timers,
        on_change: Callable[[], None],
    ) -> None:
        self.encode: Callable[[V], Any] = lambda value: value
        self.decode: Callable[[Any], V] = lambda stored: stored
        self._size, self._index, self._prefix, self._unpack = size, index, prefix, unpack
        self._due, self._on_change = due, on_change
        self._cache: dict[Key, V | None] = {}
        """None stands for a key that is known to be absent."""
        self._cached_bytes = 0
        self._changed: set[Key] = set()
        self._has_all = not size
        """Whether the cache is the whole table. The store may then have that of an earlier run."""

    def get(self, key: Key) -> V | None:
        if self._has_all or key in self._cache:
            return self._cache.get(key)
        assert self._index
        data = self._index.get(self._prefix + entry_of(key))
        value = self._cache[key] = None if data is None else self.decode(self._unpack(data)[1])
        self._cached_bytes += len(data or b"") + _BYTES_AROUND_AN_ENTRY
        return value

    def put(self, key: Key, value: V) -> None:
        self._size += self.get(key) is None
        self._change(key, value)

    def discard(self, key: Key) -> None:
        if self.get(key) is not None:
            self._size -= 1
            self.set_due(key, None)
            self._change(key, None)

    def items(self) -> Iterator[tuple[Key, V]]:
        cached = dict(self._cache)
        stored = () if self._has_all or not self._index else scan_entries(self._index, self._prefix)
        yield from ((key, value) for key, value in cached.items() if value is not None)
        for key, value in (self._unpack(data) for _, data in stored):
            if key not in cached:
                yield key, self.decode(value)

    def __len__(self) -> int:
        return self._size

    def _change(self, key: Key, value: V | None) -> None:
        self._cache[key] = value
        if self._index:
            self._changed.add(key)
        elif value is None:
            del self._cache[key]
        self._on_change()

    # Due times

    def set_due(self, key: Key, at: int | None) -> None:
        self._due.cancel(name := repr(key))
        if at is not None:
            self._due.set(at, name, key)
        self._on_change()

    def next_due(self) -> int | None:
        return self._due.earliest()

    def pop_due(self) -> Key:
        key: Key = next(self._due.pop_due(LATEST))[3]
        self._on_change()
        return key

    # Checkpoints

    def counts(self) -> TimerCounts:
        return TimerCounts(self._size)

    def take_changes(self, pack: Callable[[Any], bytes]) -> dict[bytes, bytes | None]:
        changes: dict[bytes, bytes | None] = {}
        for key in self._changed:
            value = self._cache[key]
            data = None if value is None else pack([key, self.encode(value)])
            changes[self._prefix + entry_of(key)] = data
            self._cached_bytes += len(data or b"") + _BYTES_AROUND_AN_ENTRY
        self._changed = set()
        return changes

    def committed(self) -> None:
        """Empty the cache now and then. What is in constant use costs one read to come back."""
        if self._cached_bytes > _BYTES_CACHED:
            self._cache = {key: self._cache[key] for key in self._changed}
            self._cached_bytes, self._has_all = 0, False
