"""Locks on flows whose state is in SQLite."""

import sqlite3
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing
from pathlib import Path

from flowkit.store.database import Connection
from flowkit.store.locking import Lock, LockManager
from flowkit.store.schema import digest
from flowkit.store.sqlite import SqliteFile, error_code

_PROBE_SECONDS = 30


class _LocalLock:
    """A lock that never expires, and so cannot be taken over."""

    valid = True

    def __init__(self, unlock: Callable[[], None]) -> None:
        self._unlock = unlock

    def confirm(self, connection: Connection) -> bool:
        return True

    def release(self) -> None:
        self._unlock()


class FileLocks(LockManager):
    """OS locks, taken by leaving a transaction open on an empty SQLite file.

    SQLite's locks work on Windows, end with the process, are not passed to children, and also
    exclude each other within a process.

    Testing a lock takes it for a moment, which could make a starting run believe that the flow is
    already running. So each flow has two files. Starting runs compete for `.lock`, and the winner
    also locks `.live`, waiting if need be. `is_locked` tests only `.live`.
    """

    def __init__(self, database: SqliteFile) -> None:
        self._database = database
        self._folder = Path(f"{database.path}-locks")

    def acquire(self, flow: str) -> Lock | None:
        try:
            self._folder.mkdir(0o700, exist_ok=True)
            with ExitStack() as held:
                for suffix, mode, wait in (
                    ("lock", "IMMEDIATE", 0),
                    ("live", "EXCLUSIVE", _PROBE_SECONDS),
                ):
                    file = held.enter_context(_connect(self._path(flow, suffix), wait))
                    file.execute("PRAGMA journal_mode = OFF")
                    file.execute(f"BEGIN {mode}")
                return _LocalLock(held.pop_all().close)
        except (OSError, sqlite3.Error) as error:
            self._raise_unless_busy(error)
            return None

    def is_locked(self, flow: str) -> bool:
        path = self._path(flow, "live")
        try:
            if path.exists():
                with _connect(path, wait=0) as file:
                    file.execute("PRAGMA schema_version")
        except (OSError, sqlite3.Error) as error:
            self._raise_unless_busy(error)
            return True
        return False

    def _path(self, flow: str, suffix: str) -> Path:
        return self._folder / f"{digest(flow).hex()}.{suffix}"

    def _raise_unless_busy(self, error: Exception) -> None:
        if error_code(error) != sqlite3.SQLITE_BUSY:
            raise self._database.failure(error) from error


def _connect(path: Path, wait: float) -> AbstractContextManager[sqlite3.Connection]:
    return closing(
        sqlite3.connect(path, timeout=wait, isolation_level=None, check_same_thread=False)
    )


class MemoryLocks(LockManager):
    """Locks on the flows of a store that no other process can see."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._mutex = threading.Lock()

    def acquire(self, flow: str) -> Lock | None:
        with self._mutex:
            if flow in self._taken:
                return None
            self._taken.add(flow)
        return _LocalLock(lambda: self._taken.discard(flow))

    def is_locked(self, flow: str) -> bool:
        return flow in self._taken
