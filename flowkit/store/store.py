"""The state of any number of flows, and the topics between them."""

import math
import os
import threading
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Self

from flowkit.store import dead_letters, rows, topics
from flowkit.store.database import Connection, Database
from flowkit.store.file_locks import MemoryLocks
from flowkit.store.index import Index
from flowkit.store.leases import Lease
from flowkit.store.locking import LockManager
from flowkit.store.outbox import Outbox
from flowkit.store.records import DeadLetter, Message, Row
from flowkit.store.schema import decode, digest

_PRUNE_EVERY_SECONDS = 3600


class Store:
    """An open store, which `open_store` makes. Every failure is a `StoreError`."""

    def __init__(self, database: Database, locks: LockManager) -> None:
        self.name = database.name
        """Where the store is, for messages. It never holds a password."""
        self.in_memory = isinstance(locks, MemoryLocks)
        """Whether it ends with this object, as does the stand-in for a store that is not there."""
        self.outbox = Outbox(self.post_all)
        self.on_server = database.on_server
        """Whether a flow's next run may be on another machine."""
        self._database = database
        self._locks = locks
        self._leases: list[Lease] = []
        self._mutex = threading.Lock()
        self._next_prune = time.monotonic()

    def acquire(self, flow: str) -> Lease | None:
        """Become the one process that runs a flow, or return None if it is held."""
        lock = self._locks.acquire(flow)
        if lock is None:
            return None
        lease = Lease(flow, lock, self._write)
        with self._mutex:
            self._leases = [*(held for held in self._leases if not held.released), lease]
        return lease

    def running(self, flow: str) -> bool:
        """Whether some process holds a flow. Asking never gets in the way of `acquire`."""
        return self._locks.is_locked(flow)

    def running_among(self, flows: Collection[str]) -> set[str]:
        """`running`, for many flows at once."""
        return self._locks.locked_among(flows) if flows else set()

    def flows(self, prefix: str = "") -> list[str]:
        """The sorted names of the flows that have a checkpoint."""
        sql = "SELECT name FROM flowkit_flows WHERE last_commit IS NOT NULL"
        names = (decode(name) for (name,) in self._database.run(lambda c: c.select(sql)))
        return sorted(name for name in names if name.startswith(prefix))

    def record(self, flow: str) -> bytes | None:
        """The record of a flow's last checkpoint."""
        return self._database.run(lambda c: rows.record(c, digest(flow)))

    def rows(self, flow: str, unit: str | None = None) -> Iterable[Row]:
        """All of a flow's rows, or one unit's. Read it once, and rely on no order."""
        return self._database.run(lambda c: rows.read(c, digest(flow), unit))

    def index(self, flow: str) -> Index:
        """A reader of the entries that a flow's checkpoints wrote with `Checkpoint.index`."""
        return Index(self._database, digest(flow))

    def post(self, topic: str, body: bytes) -> None:
        """Publish a message. It is kept for 7 days, or until consumed if the topic starts "@"."""
        self.post_all([(topic, body)])

    def post_all(self, messages: Sequence[tuple[str, bytes]]) -> None:
        """Publish messages, each a topic and a body, in one transaction."""
        token = os.urandom(16)
        self._write(lambda c: topics.post(c, messages, token))

    def post_indexed(self, flow: str, topic: str, filed: Sequence[tuple[bytes, bytes]]) -> None:
        """Publish bodies, and put each in a flow's index too, under a prefix and its 8-byte id."""
        token = os.urandom(16)

        def post(connection: Connection) -> None:
            if topics.post(connection, [(topic, body) for _, body in filed], token):
                numbered = enumerate(filed, topics.last_id(connection, topic) - len(filed) + 1)
                entries = ((prefix + n.to_bytes(8), body) for n, (prefix, body) in numbered)
                rows.add_to_index(connection, digest(flow), entries)

        self._write(post)

    def messages(self, topic: str, after: int, limit: int, size: float = math.inf) -> list[Message]:
        """The oldest messages with an id above `after`, to about `size` bytes. Ids start at 1."""
        return self._database.run(lambda c: topics.read(c, topic, after, limit, size))

    def newest_message(self, topic: str) -> Message | None:
        return self._database.run(lambda c: topics.newest(c, topic))

    def backlog(self, topic: str, after: int) -> int:
        """How many messages have an id above `after`."""
        return self._database.run(lambda c: topics.backlog(c, topic, after))

    def set_value(self, topic: str, body: bytes) -> None:
        """Make this the only message of a topic that starts with "@"."""
        self._write(lambda c: topics.replace(c, topic, body))

    def value(self, topic: str) -> bytes | None:
        """What `set_value` has stored."""
        found = self._database.run(lambda c: topics.only(c, topic))
        return found[0].body if found else None

    def versions(self, names: Iterable[str]) -> Callable[[], dict[str, object]]:
        """Gives a function that cheaply polls many topics.

        A topic's value changes with each message, and each checkpoint of a flow of that name.
        """
        return partial(self._database.run, topics.Versions(names).read)

    def dead_letters(
        self, flow: str, ids: Iterable[int] | None = None, limit: int | None = None
    ) -> list[DeadLetter]:
        """A flow's dead letters, oldest first: all of them, or those with the given ids."""
        found = self._find_dead_letters(flow, ids, limit)
        return self._database.run(lambda c: dead_letters.read(c, digest(flow), found))

    def count_dead_letters(self, flow: str) -> int:
        return self._database.run(lambda c: dead_letters.count(c, digest(flow)))

    def discard(self, flow: str, ids: Iterable[int] | None = None) -> int:
        """Delete all of a flow's dead letters, or those with the given ids, and count them."""
        found = self._find_dead_letters(flow, ids)
        self._write(lambda c: dead_letters.delete(c, digest(flow), found))
        return len(found)

    def remove(self, flow: str) -> None:
        """Delete a flow's record, rows and index, unless it is running."""

        def delete(connection: Connection) -> None:
            rows.delete_all(connection, digest(flow))
            connection.execute("DELETE FROM flowkit_flows WHERE flow = ?", digest(flow))

        if lease := self.acquire(flow):
            try:
                self._write(delete)
            finally:
                lease.release()

    def close(self) -> None:
        """Release every lease and disconnect."""
        for lease in self._leases:
            lease.release()
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _find_dead_letters(
        self, flow: str, ids: Iterable[int] | None, limit: int | None = None
    ) -> list[int]:
        wanted = None if ids is None else list(ids)
        return self._database.run(lambda c: dead_letters.find(c, digest(flow), wanted, limit))

    def _write(self, work: Callable[[Connection], object]) -> None:
        if time.monotonic() >= self._next_prune:
            self._next_prune = time.monotonic() + _PRUNE_EVERY_SECONDS
            self._database.run(topics.prune)
        self._database.transact(work)
