"""Stores the log of each tick: its last 64 KiB, within 32 MiB for the whole flow.

A log is one entry of the history's index, apart from its cause so that listing ticks never reads
it. Lines commit with the next checkpoint, and so no later than their tick's outcome.
"""

import threading
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from flowkit.engine.state.history import END, LOG, LOG_GROWTH, key_hash, serial_of, time_key
from flowkit.model.state import Key
from flowkit.store import Index
from flowkit.values import pack, unpack

BYTES_FOR_A_TICK = 64 * 1024
BYTES_IN_ALL = 32 * 1024 * 1024
_BYTES_BESIDE_THE_TEXT = 32
MOST_LINES = BYTES_FOR_A_TICK // _BYTES_BESIDE_THE_TEXT
"""No log can hold more lines than this."""


class Line(NamedTuple):
    time: int
    """By the machine's clock, in µs."""
    unit: str
    level: int
    text: str
    """With secrets masked."""

    @property
    def size(self) -> int:
        return len(self.text.encode()) + len(self.unit) + _BYTES_BESIDE_THE_TEXT


class TickLog:
    def __init__(self, stored: bytes | None = None) -> None:
        dropped, lines = unpack(stored) if stored else (0, ())
        self.dropped: int = dropped
        """How many earlier lines have made room for these."""
        self.lines = deque(map(Line._make, lines))
        self._size = sum(line.size for line in self.lines)

    def extend(self, lines: Iterable[Line], dropped: int = 0) -> None:
        """Add lines. `dropped` more came before them, and were too many to keep."""
        if dropped:
            self.dropped += len(self.lines) + dropped
            self.lines, self._size = deque(), 0
        for line in lines:
            self.lines.append(line)
            self._size += line.size
        while self._size > BYTES_FOR_A_TICK:
            self._size -= self.lines.popleft().size
            self.dropped += 1

    def packed(self) -> bytes:
        return pack([self.dropped, [list(line) for line in self.lines]])


def log_key(cause: bytes, tick: int | None, key: Key | None = None) -> bytes:
    """`tick` or `key` tells the ticks of a range apart. Both are None for the cause as a whole."""
    if key is not None:
        return LOG + cause + key_hash(key)
    return LOG + cause + (b"" if tick is None else time_key(tick))


class TickLogs:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._lock = threading.Lock()
        self.unsaved: dict[bytes, TickLog] = {}
        self._growth: int | None = None
        """The bytes that were added since the oldest logs were last deleted."""

    def add(self, key: bytes, lines: list[Line], dropped: int) -> bool:
        """From any thread. Returns whether these are the first lines since the last checkpoint."""
        with self._lock:
            first = not self.unsaved
            if key not in self.unsaved:
                self.unsaved[key] = TickLog()
            self.unsaved[key].extend(lines, dropped)
        return first

    def take_changes(self) -> dict[bytes, bytes | None]:
        """The entries for a checkpoint. The one before it must have been committed."""
        if not self.unsaved:
            return {}
        with self._lock:
            new, self.unsaved = self.unsaved, {}
        if self._growth is None:
            self._growth = int.from_bytes(self._index.get(LOG_GROWTH) or b"")
        changes: dict[bytes, bytes] = {}
        for key, added in new.items():
            log = TickLog(stored := self._index.get(key))
            log.extend(added.lines, added.dropped)
            changes[key] = log.packed()
            self._growth += len(changes[key]) - len(stored or b"")
        oldest: list[bytes] = []
        if self._growth > BYTES_IN_ALL // 8:
            self._growth, oldest = 0, self._over_the_limit(changes)
        return {**changes, **dict.fromkeys(oldest), LOG_GROWTH: max(0, self._growth).to_bytes(8)}

    def _over_the_limit(self, changes: dict[bytes, bytes]) -> list[bytes]:
        """The oldest logs, without which there is room to grow until this is next asked."""
        logs = dict(self._index.scan(LOG, LOG + END)) | changes
        room, oldest = BYTES_IN_ALL - BYTES_IN_ALL // 8, []
        for key in sorted(logs, key=lambda key: (serial_of(key[len(LOG) :]), key), reverse=True):
            room -= len(logs[key])
            if room < 0:
                oldest.append(key)
        return oldest

    def keys_of(self, causes: list[bytes]) -> list[bytes]:
        """Where the logs of these causes are. The causes are neighbours, so one scan will do."""
        if not causes:
            return []
        wanted, length = set(causes), len(LOG + causes[0])
        found = self._index.scan(LOG + min(causes), LOG + max(causes) + END)
        return [key for key, _ in found if key[len(LOG) : length] in wanted]
