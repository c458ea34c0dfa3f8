"""What the three databases share: pooled connections, transactions and retries."""

import os
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from flowkit.store.records import StoreError

T = TypeVar("T")
Value = bytes | int | float | None

_KEYS_PER_STATEMENT = 500
_LONGEST_PAUSE = 1.0
_SECONDS_A_SPARE_IS_KEPT = 5


class SqlFragments(NamedTuple):
    """The pieces of SQL that differ between databases. Statements name them in braces: `{now}`."""

    key: str
    blob: str
    now: str
    find_format: str
    table_options: str = ""
    for_update: str = "FOR UPDATE"
    unless_present: str = "ON CONFLICT DO NOTHING"
    creation_lock: str = ""


class Connection(ABC):
    """One connection, used by one thread at a time. Parameters are written `?`."""

    may_lose_replies = True
    """Whether a commit may have succeeded although it raised."""

    def __init__(self, driver: Any, fragments: SqlFragments) -> None:
        self.driver = driver
        self.last_used = 0.0
        self._fragments = fragments._asdict()

    @abstractmethod
    def begin(self) -> None:
        """Start a transaction that writes."""

    @abstractmethod
    def insert(self, table: str, rows: Iterable[Sequence[Value]]) -> None:
        """Add many rows, each with a value for every column."""

    @abstractmethod
    def _send(self, sql: str, values: Sequence[Value]) -> Any:
        """Run a statement whose fragments have been filled in, and return its cursor."""

    def commit(self) -> None:
        self.execute("COMMIT")

    def execute(self, sql: str, *values: Value) -> int:
        """Run a statement, and count the rows that it changed."""
        return int(self._send(sql.format_map(self._fragments), values).rowcount)

    def select(self, sql: str, *values: Value) -> list[tuple[Any, ...]]:
        return list(self._send(sql.format_map(self._fragments), values).fetchall())

    def scalar(self, sql: str, *values: Value) -> Any:
        """The first value that a query finds, or None."""
        found = self.select(sql, *values)
        return found[0][0] if found else None

    def insert_if_absent(self, table: str, **row: Value) -> bool:
        """Add a row unless its key is taken, and say whether it was added."""
        clause = self._fragments["unless_present"].format(column=next(iter(row)))
        sql = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({_placeholders(len(row))}) {clause}"
        return self.execute(sql, *row.values()) == 1


def in_clauses(keys: Sequence[Value]) -> Iterator[tuple[str, Sequence[Value]]]:
    """Cut keys into `IN (...)` tests that every database accepts, each with its parameters."""
    for start in range(0, len(keys), _KEYS_PER_STATEMENT):
        some = keys[start : start + _KEYS_PER_STATEMENT]
        yield f"IN ({_placeholders(len(some))})", some


def _placeholders(count: int) -> str:
    return ",".join("?" * count)


class Database(ABC):
    """Runs work on a free connection, and retries it after a transient error.

    Work must therefore be safe to repeat, even if its first commit succeeded and only the server's
    reply was lost.
    """

    driver_error: type[Exception]
    on_server = False

    def __init__(self, name: str, patience: float) -> None:
        self.name = name
        self._patience = patience
        self._idle: list[Connection] = []
        self._mutex = threading.Lock()
        self._closed = threading.Event()
        _databases.add(self)

    @abstractmethod
    def _connect(self) -> Connection: ...

    @abstractmethod
    def _is_transient(self, error: Any) -> bool:
        """Whether trying again on a new connection could succeed."""

    @abstractmethod
    def _advice(self, error: Any) -> str:
        """What the user can do about an error."""

    def prepare(self) -> None:  # noqa: B027 (most databases need nothing)
        """Get a database ready for its tables to be created."""

    def _cause(self, error: Any) -> str:
        return str(error)

    def failure(self, error: Exception) -> StoreError:
        cause = self._cause(error).rstrip(".")
        return StoreError(f"Cannot use the state in {self.name}: {cause}. {self._advice(error)}")

    def run(self, work: Callable[[Connection], T], *, patient: bool = True) -> T:
        """Do work outside a transaction. Unless `patient`, retry only once, without a pause."""
        give_up: float | None = None
        pause = 0.0  # the first retry is immediate: an idle connection may just have gone stale
        while not self._closed.wait(pause):
            try:
                return self._attempt(work)
            except self.driver_error as error:
                now = time.monotonic()
                if not self._is_transient(error) or (give_up is not None and now >= give_up):
                    raise self.failure(error) from error
                self._drop_idle()
                if give_up is None:
                    give_up = now + (self._patience if patient else 0)
                else:
                    pause = min(2 * pause + 0.01, _LONGEST_PAUSE, give_up - now)
        raise StoreError(f"The state in {self.name} was closed. Open it again to use it.")

    def transact(self, work: Callable[[Connection], T]) -> T:
        """Do work in one transaction."""

        def in_transaction(connection: Connection) -> T:
            connection.begin()
            result = work(connection)
            connection.commit()
            return result

        return self.run(in_transaction)

    def close(self) -> None:
        self._closed.set()
        self._drop_idle()

    def _attempt(self, work: Callable[[Connection], T]) -> T:
        with self._mutex:
            spare = self._idle.pop() if self._idle else None
        connection = spare or self._connect()
        try:
            result = work(connection)
        except BaseException:
            self._drop(connection)  # which rolls back
            raise
        self._give_back(connection)
        if self._closed.is_set():
            self._drop_idle()
        return result

    def _give_back(self, connection: Connection) -> None:
        """A server allows few connections, so one that a busy moment opened is not kept."""
        connection.last_used = now = time.monotonic()
        with self._mutex:
            self._idle.append(connection)
            is_stale = self.on_server and now - self._idle[0].last_used > _SECONDS_A_SPARE_IS_KEPT
            stale = self._idle.pop(0) if is_stale else None
        if stale:
            self._drop(stale)

    def _drop_idle(self) -> None:
        with self._mutex:
            idle, self._idle = self._idle, []
        for connection in idle:
            self._drop(connection)

    def _drop(self, connection: Connection) -> None:
        with suppress(self.driver_error):
            connection.driver.close()


_databases: weakref.WeakSet[Database] = weakref.WeakSet()


def _disconnect_all() -> None:
    """A web server that forks its workers must not leave them sharing a connection."""
    for database in list(_databases):
        database._drop_idle()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_disconnect_all)
