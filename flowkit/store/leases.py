"""The right to commit a flow's checkpoints."""

import os
import threading
from collections.abc import Callable

from flowkit.store import dead_letters, rows, topics
from flowkit.store.database import Connection
from flowkit.store.locking import Lock, lock_flow
from flowkit.store.records import Checkpoint, Deposed
from flowkit.store.schema import digest, mark_version

Transact = Callable[[Callable[[Connection], None]], None]

_MARK_COMMIT = "UPDATE flowkit_flows SET last_commit = ?, last_letter = ? WHERE flow = ?"


class Lease:
    """The commit handle of the process that holds a flow's lock. See `Store.acquire`."""

    def __init__(self, flow: str, lock: Lock, transact: Transact) -> None:
        self._flow = flow
        self._lock = lock
        self._transact = transact
        self._mutex = threading.Lock()
        self._has_committed = False
        self.released = False

    @property
    def valid(self) -> bool:
        """False while the lease may have run out. Does no I/O.

        It turns true again if the lease is renewed before another process takes it.
        """
        return not self.released and self._lock.valid

    def commit(self, checkpoint: Checkpoint) -> None:
        """Store all of a checkpoint or none of it. Raises `Deposed` after a takeover."""
        token = os.urandom(16)
        with self._mutex:
            if self.released:
                raise Deposed(f'This process has let go of "{self._flow}", so it cannot commit.')
            self._transact(lambda connection: self._apply(connection, checkpoint, token))
            self._has_committed = True

    def release(self) -> None:
        """Let another process have the flow. Does nothing the second time."""
        with self._mutex:
            if not self.released:
                self.released = True
                self._lock.release()

    def _apply(self, connection: Connection, checkpoint: Checkpoint, token: bytes) -> None:
        last_commit, last_letter = lock_flow(connection, self._flow)
        if last_commit == token:
            return  # an earlier attempt was committed, and only the server's reply was lost
        if not self._lock.confirm(connection):
            raise Deposed(
                f'Another process took over "{self._flow}" after this one\'s lease ran out, and '
                "goes on from the last checkpoint. Run this one again with --standby to wait."
            )
        if not self._has_committed:
            mark_version(connection)
        flow = digest(self._flow)
        connection.execute(_MARK_COMMIT, token, last_letter + len(checkpoint.dead_letters), flow)
        if archive := checkpoint.archive:
            lock_flow(connection, archive.flow)
            connection.execute(_MARK_COMMIT, token, last_letter, copy := digest(archive.flow))
            rows.copy(connection, flow, copy, archive.prefixes)
            dead_letters.move(connection, flow, copy, archive.dead_letters)
        rows.write(connection, flow, checkpoint)
        dead_letters.rewrite(connection, flow, checkpoint.rewritten)
        dead_letters.delete(connection, flow, checkpoint.resolved)
        dead_letters.add(connection, flow, checkpoint.dead_letters, first=last_letter + 1)
        for topic, up_to in checkpoint.consumed:
            topics.consume(connection, topic, up_to)
        # Publish last, since that locks each topic against other flows until this commit ends.
        topics.publish(connection, checkpoint.messages)
