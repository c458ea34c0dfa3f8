"""The lock that lets only one process run a flow, as an interface for all three databases."""

from collections.abc import Collection
from typing import Protocol

from flowkit.store.database import Connection
from flowkit.store.schema import digest, encode


class Lock(Protocol):
    """One process's lock on one flow."""

    @property
    def valid(self) -> bool:
        """Whether the lock is certainly still held. Does no I/O."""

    def confirm(self, connection: Connection) -> bool:
        """Whether no other process has taken the lock. Called in a commit, after `lock_flow`."""

    def release(self) -> None: ...


class LockManager(Protocol):
    """Grants at most one lock for each flow."""

    def acquire(self, flow: str) -> Lock | None: ...

    def is_locked(self, flow: str) -> bool: ...

    def locked_among(self, flows: Collection[str]) -> set[str]:
        return set(filter(self.is_locked, flows))


def lock_flow(connection: Connection, flow: str) -> tuple[bytes | None, int]:
    """Keep other commits and takeovers out until this transaction ends.

    Returns the token of the flow's last commit and the id of its last dead letter.
    """
    key = digest(flow)
    sql = "SELECT last_commit, last_letter FROM flowkit_flows WHERE flow = ? {for_update}"
    while not (found := connection.select(sql, key)):
        connection.insert_if_absent("flowkit_flows", flow=key, name=encode(flow), last_letter=0)
    last_commit, last_letter = found[0]
    return last_commit, last_letter
