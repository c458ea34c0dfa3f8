"""Locks on flows whose state is on a server. They expire by the database's clock unless renewed.

A flow's epoch is a fencing token: each takeover increments it, and a commit goes ahead only if the
epoch is still its own. Commits and takeovers both start with `lock_flow`, so such a commit ends
before the next process reads any state. Renewals update another table than `lock_flow` locks, and
so never wait for a commit.
"""

import os
import threading
import time
from collections.abc import Collection
from contextlib import suppress

from flowkit.store.database import Connection, Database
from flowkit.store.locking import Lock, lock_flow
from flowkit.store.records import StoreError
from flowkit.store.schema import digest

_EPOCH = "SELECT epoch FROM flowkit_leases WHERE flow = ?"
_HOLDER = "SELECT holder FROM flowkit_leases WHERE flow = ? AND expires > {now}"
_HELD = "SELECT flow FROM flowkit_leases WHERE expires > {now}"


def _clocks() -> tuple[float, float]:
    """Both local clocks: the first stops during a suspend, and the second can be set back."""
    return time.monotonic(), time.time()


class ServerLocks:
    """Grants locks that expire `seconds` after their last renewal."""

    def __init__(self, database: Database, seconds: float) -> None:
        self._database = database
        self._seconds = seconds

    def acquire(self, flow: str) -> Lock | None:
        if self.is_locked(flow):  # a plain read, which does not wait for the holder's commit
            return None
        token = os.urandom(16)
        claim = self._database.transact(lambda connection: self._claim(connection, flow, token))
        return None if claim is None else _ExpiringLock(self._database, flow, self._seconds, *claim)

    def is_locked(self, flow: str) -> bool:
        return self._database.run(lambda c: c.scalar(_HOLDER, digest(flow))) is not None

    def locked_among(self, flows: Collection[str]) -> set[str]:
        held = {key for (key,) in self._database.run(lambda c: c.select(_HELD))}
        return {flow for flow in flows if digest(flow) in held}

    def _claim(
        self, connection: Connection, flow: str, token: bytes
    ) -> tuple[int, tuple[float, float]] | None:
        """Return the new epoch and when it began, or None if another process has the lock.

        If the server's reply is lost, the retry knows its own claim by `token`.
        """
        key = digest(flow)
        lock_flow(connection, flow)
        connection.insert_if_absent("flowkit_leases", flow=key, epoch=0, expires=0)
        asked = _clocks()
        won = connection.execute(
            "UPDATE flowkit_leases SET epoch = epoch + 1, holder = ?, expires = {now} + ? "
            "WHERE flow = ? AND (expires <= {now} OR holder = ?)",
            token,
            self._seconds,
            key,
            token,
        )
        return (connection.scalar(_EPOCH, key), asked) if won else None


class _ExpiringLock:
    """A lock that a background thread renews until it is released or taken over."""

    def __init__(
        self, database: Database, flow: str, seconds: float, epoch: int, since: tuple[float, float]
    ) -> None:
        self._database = database
        self._flow = digest(flow)
        self._seconds = seconds
        self._epoch = epoch
        self._since = since
        self._ended = threading.Event()
        threading.Thread(
            target=self._renew_until_ended, name=f"flowkit lease {flow}", daemon=True
        ).start()

    @property
    def valid(self) -> bool:
        age = max(now - then for now, then in zip(_clocks(), self._since, strict=True))
        return age < self._seconds and not self._ended.is_set()

    def confirm(self, connection: Connection) -> bool:
        if connection.scalar(_EPOCH, self._flow) == self._epoch:
            return True
        self._ended.set()
        return False

    def release(self) -> None:
        self._ended.set()
        # Increment the epoch, so that a renewal still in flight cannot bring the lock back.
        sql = "UPDATE flowkit_leases SET epoch = ?, expires = 0 WHERE flow = ? AND epoch = ?"
        with suppress(StoreError):  # the lock then expires by itself
            self._database.run(
                lambda c: c.execute(sql, self._epoch + 1, self._flow, self._epoch), patient=False
            )

    def _renew_until_ended(self) -> None:
        pause = self._seconds / 3
        while not self._ended.wait(pause):
            try:
                self._database.run(self._renew, patient=False)
                pause = self._seconds / 3
            except StoreError:  # `valid` soon turns false, and the next commit reports the cause
                pause = self._seconds / 30

    def _renew(self, connection: Connection) -> None:
        asked = _clocks()
        sql = "UPDATE flowkit_leases SET expires = {now} + ? WHERE flow = ? AND epoch = ?"
        if connection.execute(sql, self._seconds, self._flow, self._epoch):
            self._since = asked
        else:
            self.confirm(connection)
