"""Reads a flow's index, which its checkpoints write."""

from flowkit.store import rows
from flowkit.store.database import Database


class Index:
    """An ordered map from bytes to bytes, for state that is too large to load whole."""

    def __init__(self, database: Database, flow: bytes) -> None:
        self._database = database
        self._flow = flow

    def get(self, key: bytes) -> bytes | None:
        found = self.scan(key, key + b"\0")
        return found[0][1] if found else None

    def scan(
        self, start: bytes, stop: bytes, limit: int = 0, *, backwards: bool = False
    ) -> list[tuple[bytes, bytes]]:
        """The entries from `start` to before `stop`, in order: all, or the first `limit`."""
        return self._database.run(lambda c: rows.scan(c, self._flow, start, stop, limit, backwards))

    def key_at(
        self, start: bytes, stop: bytes, place: int, *, backwards: bool = False
    ) -> bytes | None:
        """The key at a place, counted from 0, among those from `start` to before `stop`."""
        return self._database.run(
            lambda c: rows.key_at(c, self._flow, start, stop, place, backwards)
        )
