"""SQLite, in a file or in memory."""

import errno
import sqlite3
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from flowkit.store.database import Connection, Database, SqlFragments, T, Value

_ROWS_PER_STATEMENT = 64
_FRAGMENTS = SqlFragments(
    key="BLOB",
    blob="BLOB",
    now="((julianday('now') - 2440587.5) * 86400)",
    find_format="SELECT name FROM sqlite_master WHERE name = 'flowkit_format'",
    for_update="",  # a writer has the whole file to itself
)

_BUSY_SECONDS = 1.0
_WRITABLE = "Make the file and its folder writable, or keep the state elsewhere with --state."
_DAMAGED = (
    "The file is damaged or is not flowkit's state. Restore it from a backup, or move it away "
    "to start afresh."
)
_ADVICE = {
    sqlite3.SQLITE_BUSY: "Another program keeps the file locked. Close it, then run again.",
    sqlite3.SQLITE_FULL: "Free some disk space, then run again: the last checkpoint is intact.",
    sqlite3.SQLITE_IOERR: "Check that the disk is working and not full, then run again.",
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
    sqlite3.SQLITE_ERROR: _DAMAGED,
}

# Closing a file drops all of a process's POSIX locks on it, so no thread may go on to connect
# while another has the new file open.
_creating = threading.Lock()


def error_code(error: Exception) -> int:
    """SQLite's primary result code, or 0 for an error from elsewhere."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


class _SqliteConnection(Connection):
    may_lose_replies = False

    def begin(self) -> None:
        self.execute("BEGIN IMMEDIATE")

    def insert(self, table: str, rows: Iterable[Sequence[Value]]) -> None:
        """Many rows to a statement take half the time. The rest share one prepared statement."""
        rest = iter(rows)
        while some := list(islice(rest, _ROWS_PER_STATEMENT)):
            start, row = f"INSERT INTO {table} VALUES ", f"({','.join('?' * len(some[0]))})"
            if len(some) == _ROWS_PER_STATEMENT:
                self._send(start + ",".join([row] * len(some)), list(chain.from_iterable(some)))
            else:
                self.driver.executemany(start + row, some)

    def _send(self, sql: str, values: Sequence[Value]) -> Any:
        return self.driver.execute(sql, values)


class _Sqlite(Database):
    driver_error = sqlite3.Error

    def _open(self, uri: str) -> Connection:
        driver = sqlite3.connect(
            uri, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        return _SqliteConnection(driver, _FRAGMENTS)

    def _is_transient(self, error: Any) -> bool:
        return error_code(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL)

    def _advice(self, error: Any) -> str:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return _ADVICE[sqlite3.SQLITE_FULL]
        return _ADVICE.get(error_code(error), _WRITABLE)


class SqliteFile(_Sqlite):
    """A database file in WAL mode, synced at every commit."""

    def __init__(self, path: Path, patience: float) -> None:
        super().__init__(str(path), patience)
        self.path = path.resolve()

    def create_file(self) -> None:
        """Make the file and its folder, for this user's eyes only."""
        folder = self.path.parent
        with _creating:
            with suppress(FileExistsError):
                folder.mkdir(0o700, parents=True)
                if folder.name == ".flowkit":
                    (folder / ".gitignore").write_text("*\n", encoding="utf-8")
            with suppress(FileExistsError):
                self.path.touch(0o600, exist_ok=False)

    def prepare(self) -> None:
        self.run(lambda connection: connection.select("PRAGMA journal_mode = WAL"))

    def _connect(self) -> Connection:
        connection = self._open(f"{self.path.as_uri()}?mode=rw")
        try:
            connection.driver.executescript(
                "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
                "PRAGMA journal_size_limit = 16777216;"  # give back what one large commit took
            )
        except sqlite3.Error:
            self._drop(connection)
            raise
        return connection


class SqliteMemory(_Sqlite):
    """A database that lasts as long as its one connection, on which threads take turns."""

    def __init__(self, name: str) -> None:
        super().__init__(name, patience=0)
        self._connection = self._open("file::memory:")
        self._mutex = threading.Lock()

    def close(self) -> None:
        super().close()
        with self._mutex:
            self._drop(self._connection)

    def _connect(self) -> Connection:
        return self._connection

    def _attempt(self, work: Callable[[Connection], T]) -> T:
        connection = self._connect()
        with self._mutex, connection.driver:  # rolls back after an error
            return work(connection)
