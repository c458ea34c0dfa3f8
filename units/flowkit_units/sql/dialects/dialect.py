"""What differs between databases. The base class holds what most of them do."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, ClassVar, NamedTuple

from flowkit import to_text
from flowkit_units.sql.columns import Column, Kind, Misfit
from flowkit_units.sql.layout import Layout, Target

Row = Sequence[Any]

IDLE_SECONDS = 60
"""A server ends a TableSink's transaction that is idle for this long, as when its machine is lost,
since its locks would hold up the standby."""

RFC_3339 = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(?P<offset>Z|[-+]\d\d:\d\d)")


class Load(NamedTuple):
    """Rows for one table, whose values have been through their columns' fitters."""

    target: Target
    columns: list[Column]
    key: list[Column]
    values: Sequence[Sequence[Any]]
    """Those of each column."""
    layout: Layout

    @property
    def size(self) -> int:
        return len(self.values[0])

    def rows(self) -> Iterator[Row]:
        return zip(*self.values, strict=True)

    def part(self, start: int, stop: int) -> "Load":
        return self._replace(values=[column[start:stop] for column in self.values])

    def flat(self) -> list[Any]:
        """All values, row after row."""
        flat: list[Any] = [None] * (self.size * len(self.values))
        for place, column in enumerate(self.values):
            flat[place :: len(self.values)] = column
        return flat


class TransactionLost(ConnectionError):
    """A failed statement took its whole transaction with it."""

    def __init__(self, reason: str, by_row: bool) -> None:
        super().__init__(reason)
        self.by_row = by_row


class Dialect(ABC):
    """One connection, in autocommit mode: transactions are begun by a statement."""

    marker: ClassVar[str]
    """Stands for a value in a statement. Braces stand for its number."""
    name_quote: ClassVar[str] = '"'
    quoted: ClassVar[str]
    """A pattern for the text, names and comments in which a colon is only a colon."""
    empty_lists: ClassVar[tuple[str, str]] = ("IN ()", "NOT IN ()")
    types: ClassVar[dict[Kind, str]] = {}
    """The type of a new column, by kind. Empty if columns need no type."""
    long_text: ClassVar[str] = "TEXT"
    transactional: ClassVar[str] = ""
    """Ends the definition of a table that must be able to roll back."""

    def __init__(self, location: Any, strict: bool) -> None:
        self.location = location
        self.on_sent: Callable[[], None] = lambda: None
        """Is called when rows are on their way, and what is left is mostly to wait."""
        self.raw = self._connect()
        self.cursor = self.raw.cursor()
        try:
            self._prepare(strict)
        except BaseException:
            self.close()
            raise

    def _connect(self) -> Any:
        return self.location.connect()

    @abstractmethod
    def _prepare(self, strict: bool) -> None:
        """Set up a new connection."""

    def is_alive(self) -> bool:
        try:
            self.execute("SELECT 1").fetchall()
        except self.raw.Error:
            return False
        return True

    def execute(self, sql: str, values: Row = ()) -> Any:
        self.cursor.execute(sql, values)
        return self.cursor

    def escaped(self, sql: str) -> str:
        """SQL in which the driver will take nothing for a marker."""
        return sql

    def add_value(self, values: list[Any], value: Any) -> str:
        """Add to a statement's values, and return the marker."""
        values.append(value)
        return self.marker.format(len(values))

    def quote(self, name: str) -> str:
        mark = self.name_quote
        return self.escaped(f"{mark}{name.replace(mark, mark * 2)}{mark}")

    def table(self, target: Target) -> str:
        return ".".join(self.quote(name) for name in (target.schema, target.table) if name)

    @abstractmethod
    def interrupt(self) -> None:
        """Stop the statement that another thread is running."""

    def close(self) -> None:
        """Close the connection, whatever it was in the middle of. That rolls back."""
        for each in (self.cursor, self.raw):
            with suppress(Exception):
                each.close()

    # Errors

    @staticmethod
    def reason(error: Exception) -> str:
        """The driver's message, without the values that it quotes."""
        return str(error)

    def blames_row(self, error: Exception) -> bool:
        """Whether the other rows of the statement might have been accepted."""
        refusals = self.raw.IntegrityError, self.raw.DataError
        return isinstance(error, (*refusals, Misfit, UnicodeError, TypeError))

    def is_busy(self, error: Exception) -> bool:
        """Whether a change to a table failed over a lock or the connection, and may work later."""
        return False

    def is_forbidden(self, error: Exception) -> bool:
        """Whether the account lacks a privilege."""
        return False

    def account(self) -> str:
        """The account, as a GRANT names it."""
        raise NotImplementedError

    # Transactions

    def begin(self, writing: bool) -> None:
        """Start a transaction. `writing` is true for a TableSink's."""
        self.execute("BEGIN")

    @contextmanager
    def transaction(self, lock: str | None = None) -> Iterator[None]:
        """A transaction that writes. Those that name the same `lock` take turns, in any process."""
        self.begin(writing=True)
        yield  # after a failure the connection is closed, which rolls back
        self.execute("COMMIT")

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        self.execute("SAVEPOINT flowkit")
        try:
            yield
        except Exception as error:
            try:
                self.execute("ROLLBACK TO SAVEPOINT flowkit")
            except self.raw.Error:
                raise TransactionLost(self.reason(error), self.blames_row(error)) from None
            self.execute("RELEASE SAVEPOINT flowkit")
            raise
        self.execute("RELEASE SAVEPOINT flowkit")

    # Queries

    def rewritten(self, query: str, named: dict[str, Any]) -> str:
        """The query, changed where this database would misread a parameter's value."""
        return query

    def bound(self, value: Any) -> Any:
        """A parameter's value as the driver should send it."""
        return to_text(value) if isinstance(value, dict | list) else value

    def literal(self, value: Any) -> str | None:
        """A bound value as SQL, or None to leave it to a marker."""
        return None

    def stream(self, sql: str, values: Row) -> tuple[list[str], Iterator[Row]]:
        """The names of a statement's columns, and its rows, fetched as they are asked for."""
        cursor = self.execute(sql, values)
        return [column[0] for column in cursor.description or ()], iter(cursor)

    # Writing rows

    @abstractmethod
    def insert(self, load: Load) -> None:
        """Add the rows in bulk. With a key, which is one of `upsert_keys`, update those found."""

    def insert_clauses(self, load: Load) -> tuple[str, str]:
        """An INSERT's text before `VALUES`, and after the values."""
        names = [self.quote(column.name) for column in load.columns]
        key = [self.quote(column.name) for column in load.key]
        tail = self.on_conflict(key, [name for name in names if name not in key]) if key else ""
        return f"INSERT INTO {self.table(load.target)} ({', '.join(names)})", tail

    def on_conflict(self, key: list[str], others: list[str]) -> str:
        changes = ", ".join(f"{name} = excluded.{name}" for name in others)
        action = f"UPDATE SET {changes}" if others else "NOTHING"
        return f"ON CONFLICT ({', '.join(key)}) DO {action}"

    def key_test(self, column: Column, marker: Callable[[], str]) -> str:
        """A condition that the column has the key's value, for which `marker` gives a marker."""
        return f"{self.quote(column.name)} = {marker()}"

    def check(self, load: Load) -> None:  # noqa: B027 (MySQL has nothing to check)
        """After rows are written, raise Misfit for a fault that the database did not report."""

    # Reading and changing tables

    @abstractmethod
    def fingerprint(self, target: Target) -> object:
        """A value that is quick to get, and changes when the table's columns do."""

    @abstractmethod
    def read_layout(self, target: Target) -> Layout: ...

    def name_fault(self, name: str) -> str | None:
        """Why a table or a column cannot have this name."""
        return "is empty, or has a NUL in it" if not name or "\0" in name else None

    def define(self, name: str, kind: Kind, comment: str, key_parts: int) -> str:
        """A new column's definition. `key_parts` is the size of the key that it is in, or 0."""
        return f"{self.quote(name)} {self.types.get(kind, '')}"

    def annotate(self, table: str, name: str, comment: str) -> None:  # noqa: B027
        """Give a new column its comment, where the definition could not."""

    def retype(self, table: str, name: str, kind: Kind, comment: str, key_parts: int) -> None:
        raise NotImplementedError

    def alter(self, sql: str) -> None:
        """Change a table, so that a failure leaves the connection usable."""
        self.execute(sql)


def has_offset(value: Any) -> bool:
    """Whether this is text that spells a time which is not in UTC."""
    found = RFC_3339.fullmatch(value) if isinstance(value, str) else None
    return bool(found and found["offset"].strip("Z+-0:"))


def masked(message: str, pattern: str) -> str:
    return re.sub(pattern, "'...'", message, flags=re.DOTALL)
