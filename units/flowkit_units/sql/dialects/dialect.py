"""What differs between databases. The base class holds what most of them do."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, cast

from flowkit import to_text
from flowkit_units.sql.columns import Column, Kind

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection

Row = Sequence[Any]


class Insert(NamedTuple):
    """An INSERT, on either side of its values."""

    head: str
    tail: str


class Dialect:
    """One connection. Data goes straight to the driver's cursor, which is several times quicker."""

    driver: ClassVar[str]
    requires: ClassVar[dict[str, str]] = {}
    marker = "%s"
    begin: ClassVar[tuple[str, ...]] = ("BEGIN",)
    """Starts a transaction that will write."""
    session: ClassVar[tuple[str, ...]] = ()
    """Prepares a new connection."""
    strict: ClassVar[tuple[str, ...]] = ()
    """Prepares a new connection of a TableSink."""
    quoted: ClassVar[str]
    """A pattern for the text, names and comments in which a colon is only a colon."""
    empty_lists: ClassVar[tuple[str, str]] = ("IN ()", "NOT IN ()")
    types: ClassVar[dict[Kind, str]] = {}
    """The type of a new column, by kind. Empty if columns need no type."""

    def __init__(self, connection: "Connection") -> None:
        self.connection = connection
        self.raw: Any = connection.connection.driver_connection
        self.cursor: Any = cast("Any", self.raw).cursor()

    @classmethod
    def prepared(cls, url: "URL") -> "URL":
        return url

    def execute(self, sql: str, values: Row = ()) -> Any:
        self.cursor.execute(sql, values)
        return self.cursor

    def quote(self, name: str) -> str:
        return self.connection.dialect.identifier_preparer.quote_identifier(name)

    def interrupt(self) -> None:
        """Stop the statement that another thread is running."""
        raise NotImplementedError

    def discard(self) -> None:
        """Close the connection for good, whatever it was in the middle of."""
        with suppress(Exception):
            self.cursor.close()
        self.connection.invalidate()
        self.connection.close()

    @staticmethod
    def reason(error: Exception) -> str:
        """The driver's message, without the values that it quotes."""
        return str(error)

    def blames_row(self, error: Exception) -> bool:
        """Whether the other rows of the statement might have been accepted."""
        refusals = self.raw.IntegrityError, self.raw.DataError
        return isinstance(error, (*refusals, UnicodeError, TypeError))

    def is_busy(self, error: Exception) -> bool:
        """Whether a change to a table failed over a lock or the connection, and may work later."""
        return False

    # Queries

    def bound(self, value: Any) -> Any:
        return to_text(value) if isinstance(value, dict | list | timedelta) else value

    def stream(self, sql: str, values: Row) -> tuple[list[str], Iterator[Row]]:
        """The names of a statement's columns, and its rows, fetched as they are asked for."""
        cursor = self.execute(sql, values)
        return [column[0] for column in cursor.description or ()], iter(cursor.fetchone, None)

    # Tables

    def insert(self, statement: Insert, rows: list[Row]) -> None:
        markers = ", ".join([self.marker] * len(rows[0]))
        self.cursor.executemany(f"{statement.head} ({markers}) {statement.tail}", rows)

    def on_conflict(self, key: list[str], others: list[str]) -> str:
        changes = ", ".join(f"{name} = excluded.{name}" for name in others)
        return (
            f"ON CONFLICT ({', '.join(key)}) DO {f'UPDATE SET {changes}' if others else 'NOTHING'}"
        )

    def can_upsert(self, key: list[Column], unique: list[set[str]]) -> bool:
        """Whether `on_conflict` finds the rows that have exactly this key, and no others."""
        return {column.name for column in key} in unique

    def key_tests(self, column: Column) -> list[str]:
        """Conditions that each take the key's value."""
        return [f"{self.quote(column.name)} = {self.marker}"]

    def can_roll_back(self, table: str, schema: str | None) -> bool:
        return True

    def name_fault(self, name: str) -> str | None:
        """Why a table or a column cannot have this name."""
        return "is empty, or has a NUL in it" if not name or "\0" in name else None

    def column(self, found: Any) -> Column:
        """A column, from what SQLAlchemy's inspector found."""
        raise NotImplementedError

    def define(self, name: str, kind: Kind, comment: str, key_parts: int) -> str:
        """A new column's definition. `key_parts` is the size of the key that it is in, or 0."""
        return f"{self.quote(name)} {self.types.get(kind, '')}"

    def annotate(self, table: str, name: str, comment: str) -> None:
        """Give a new column its comment, where the definition could not."""

    def retype(self, table: str, name: str, kind: Kind, comment: str, key_parts: int) -> None:
        raise NotImplementedError

    @contextmanager
    def transaction(self) -> Iterator[None]:
        for sql in self.begin:
            self.execute(sql)
        yield  # after a failure the connection is discarded, which rolls back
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
                raise ConnectionError(self.reason(error)) from None  # the transaction is gone
            self.execute("RELEASE SAVEPOINT flowkit")
            raise
        self.execute("RELEASE SAVEPOINT flowkit")

    @contextmanager
    def altering(self) -> Iterator[None]:
        """Keep other flows from changing tables meanwhile."""
        with self.transaction():
            yield

    def alter(self, sql: str) -> None:
        """Change a table, so that a failure leaves the connection usable."""
        self.execute(sql)


def masked(message: str, pattern: str) -> str:
    return re.sub(pattern, "'...'", message, flags=re.DOTALL)


def server_column(found: Any, *, digits_of_second: int | None, single: bool) -> Column:
    from sqlalchemy import types

    declared = found["type"]
    kinds: list[tuple[Any, Kind]] = [
        (types.Boolean, "boolean"),
        (types.Integer, "integer"),
        (types.Float, "float"),
        (types.Numeric, "decimal"),
        (types.String, "text"),
        (types.DateTime, "datetime"),
        (types.Date, "date"),
        (types.JSON, "json"),
        (types.LargeBinary, "binary"),
    ]
    matches: list[Kind] = [each for cls, each in kinds if isinstance(declared, cls)]
    kind: Kind = matches[0] if matches else "other"
    sizes = {"float": 32 if single else 64, "datetime": digits_of_second}
    is_set = type(declared).__name__ == "SET"
    return Column(
        found["name"],
        "duration" if type(declared).__name__ == "INTERVAL" else kind,
        f"{declared}{' UNSIGNED' if getattr(declared, 'unsigned', False) else ''}",
        size=sizes.get(kind, None if is_set else getattr(declared, "length", None)),
        scale=getattr(declared, "scale", None),
        zoned=getattr(declared, "timezone", False),
        has_default=found["default"] is not None or not found["nullable"] or "computed" in found,
        comment=found.get("comment") or "",
    )
