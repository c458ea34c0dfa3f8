"""A unit's timers, or the events that it holds until an instant.

With a store, only the earliest are in memory. Each timer is an entry of the store's ordered index,
under its instant and its serial number, and is read when its turn is near. A timer with a key has
a second entry, under a hash of the key, by which it is found to be replaced or cancelled.
"""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from flowkit.engine.batch import Origin
from flowkit.engine.state.table import too_many_keys
from flowkit.engine.state.timer_heap import TimerHeap
from flowkit.model.state import Span
from flowkit.store import Index

Position = tuple[int, int]
"""A timer's instant and serial number, which is the order in which timers fire."""

TIMERS = b"t"
"""Starts every timer's entry in the index."""
_BY_TIME, _BY_KEY = b"0", b"1"
_FIRST_POSITION = (-(2**63), 0)
_READ_AT_ONCE = 512
_KEPT_IN_MEMORY = 4096


class Timer(NamedTuple):
    key: str | None
    value: Any = None
    origin: Origin | None = None
    """That of the event which it holds, if it holds one."""


class TimerCounts(NamedTuple):
    """What a checkpoint stores about the timers as a whole."""

    size: int = 0
    last_serial: int = 0
    latest: int = _FIRST_POSITION[0]
    """No timer is set for later than this."""


def timers_prefix(unit: str, name: str = "") -> bytes:
    """Where in the index a unit's timers are: all of them, or the set with this name."""
    return TIMERS + _hashed(unit) + (_hashed(name)[:4] if name else b"")


class Timers:
    def __init__(
        self,
        counts: TimerCounts,
        limit: int,
        index: Index | None,
        prefix: bytes,
        decode: Callable[[bytes], Any],
    ) -> None:
        self._size, self._last_serial, self._latest = counts
        self._limit, self._index, self._prefix, self._decode = limit, index, prefix, decode
        self._loaded: dict[int, Timer] = {}
        """The timers that are in memory, by serial number."""
        self._heap: TimerHeap[int] = TimerHeap(sorted)
        self._positions: dict[str, Position] = {}
        """Where the timers with keys are, as far as this process has come across them."""
        self._knows_all_keys = not self._size
        self._unread: Position | None = _FIRST_POSITION if self._size else None
        """The store may have timers from here on that are not in memory."""
        self._stored_until = self._committed_until = self._last_serial
        self._unstored: set[int] = set()
        self._deleting: dict[bytes, None] = {}
        """Entries that the next checkpoint deletes."""
        self._being_deleted: dict[bytes, None] = {}
        """Entries that the checkpoint under way deletes. Until it ends, reads still find them."""

    def __len__(self) -> int:
        return self._size

    def counts(self) -> TimerCounts:
        return TimerCounts(self._size, self._last_serial, self._latest)

    def set(self, at: int, timer: Timer) -> None:
        """Any timer with the same key must have been cancelled."""
        if self._size >= self._limit:
            raise too_many_keys(self._limit)
        self._size += 1
        self._last_serial = serial = self._last_serial + 1
        self._latest = max(self._latest, at)
        self._keep((at, serial), timer)
        if self._index:
            self._unstored.add(serial)

    def cancel(self, key: str) -> Origin | None:
        """Returns the origin of the event that the timer held, if it held one."""
        if not (position := self._positions.get(key) or self._stored_position(key)):
            return None
        timer = self._loaded.get(position[1])
        if timer is None and self._index and (data := self._index.get(self._entry_at(position))):
            timer = self._decoded(data)
        self._heap.cancel(position[1])
        self._forget(position, key)
        return timer.origin if timer else None

    def earliest(self) -> int | None:
        at = self._heap.earliest()
        while self._unread and (at is None or (at, self._heap.first()) >= self._unread):
            self._read_more(self._unread)
            at = self._heap.earliest()
        return at

    def pop_due(self, until: int) -> Iterator[tuple[int, Timer]]:
        while (at := self.earliest()) is not None and at <= until:
            serial = self._heap.pop()
            timer = self._loaded[serial]
            self._forget((at, serial), timer.key)
            yield at, timer

    def next_has_key(self) -> bool:
        return self.earliest() is not None and self._loaded[self._heap.first()].key is not None

    def span(self) -> Span | None:
        first = self.earliest()
        return None if first is None else (first, self._latest)

    def _keep(self, position: Position, timer: Timer) -> None:
        at, serial = position
        self._loaded[serial] = timer
        self._heap.set(serial, at)
        if timer.key is not None:
            self._positions[timer.key] = position

    def _forget(self, position: Position, key: str | None) -> None:
        serial = position[1]
        self._size -= 1
        self._loaded.pop(serial, None)
        if key is not None:
            self._positions.pop(key, None)
        if serial > self._stored_until:
            self._unstored.discard(serial)
        else:
            self._deleting[self._entry_at(position)] = None
            if key is not None:
                self._deleting[self._entry_of(key)] = None

    # Reading the store

    def _stored_position(self, key: str) -> Position | None:
        if self._knows_all_keys or self._is_deleted(entry := self._entry_of(key)):
            return None
        assert self._index
        found = self._index.get(entry)
        return None if found is None else _position_in(found)

    def _read_more(self, start: Position) -> None:
        assert self._index
        found = self._index.scan(self._entry_at(start), self._prefix + _BY_KEY, _READ_AT_ONCE + 1)
        self._unread = _position_in(found.pop()[0]) if len(found) > _READ_AT_ONCE else None
        self._knows_all_keys |= self._unread is None
        for entry, data in found:
            position = _position_in(entry)
            if position[1] not in self._loaded and not self._is_deleted(entry):
                self._keep(position, self._decoded(data))

    def _decoded(self, data: bytes) -> Timer:
        key, value, origin = self._decode(data)
        return Timer(key, value, origin and Origin.restored(origin))

    def _is_deleted(self, entry: bytes) -> bool:
        return entry in self._deleting or entry in self._being_deleted

    # Checkpoints

    def take_changes(self, encode: Callable[[Any], bytes]) -> dict[bytes, bytes | None]:
        changes: dict[bytes, bytes | None] = dict(self._deleting)
        for serial in self._unstored:
            timer, position = self._loaded[serial], (self._heap.deadlines[serial], serial)
            changes[self._entry_at(position)] = encode(timer)
            if timer.key is not None:
                changes[self._entry_of(timer.key)] = _packed(position)
        self._being_deleted, self._deleting, self._unstored = self._deleting, {}, set()
        self._stored_until = self._last_serial
        return changes

    def committed(self) -> None:
        """Drop from memory the timers that are safely stored and furthest from being due."""
        self._being_deleted, self._committed_until = {}, self._stored_until
        if self._index and len(self._loaded) > 2 * _KEPT_IN_MEMORY:
            far = sorted((at, n) for n, at in self._heap.deadlines.items())[_KEPT_IN_MEMORY:]
            self._unread = min(far[0], self._unread or far[0])
            for _, serial in far:
                if serial <= self._committed_until:
                    del self._loaded[serial]
                    self._heap.cancel(serial)

    def _entry_at(self, position: Position) -> bytes:
        return self._prefix + _BY_TIME + _packed(position)

    def _entry_of(self, key: str) -> bytes:
        return self._prefix + _BY_KEY + _hashed(key)


def _hashed(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()


def _packed(position: Position) -> bytes:
    """Sixteen bytes that sort as the positions do."""
    return ((position[0] + 2**63) << 64 | position[1]).to_bytes(16)


def _position_in(data: bytes) -> Position:
    return int.from_bytes(data[-16:-8]) - 2**63, int.from_bytes(data[-8:])
