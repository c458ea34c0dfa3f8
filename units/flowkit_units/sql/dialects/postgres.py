import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC
from itertools import chain
from typing import Any

from flowkit import Values, instant
from flowkit_units.sql.columns import Column, Kind, Misfit
from flowkit_units.sql.dialects import postgres_bulk, postgres_catalog
from flowkit_units.sql.dialects.dialect import IDLE_SECONDS, Dialect, Load, Row, has_offset, masked
from flowkit_units.sql.dialects.postgres_catalog import PostgresLayout
from flowkit_units.sql.dialects.postgres_types import Money, Type, Unverified, is_same
from flowkit_units.sql.layout import Layout, Target

_ROW_STATES = ("21", "22", "23", "27", "44", "54", "P0", "42804", "428C9")
# The connection, the transaction, the server's resources, a lock, and a shutdown or a timeout.
_PASSING_STATES = ("08", "25", "40", "53", "55", "57", "58")
# Each transaction has its own settings, since a pooler may give it any of the server's connections.
# The styles are those in which values are read, and the last setting keeps every digit of a float.
_SETTINGS = (
    "SET LOCAL TIME ZONE 'UTC'; SET LOCAL DateStyle = ISO;"
    " SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 3"
)
# After rows that brought their own ids, make sure that the table does not hand those out again.
_ADVANCE_SEQUENCE = """
SELECT setval(seqrelid, $2) FROM pg_sequence
WHERE seqrelid = $1::regclass AND seqincrement > 0 AND $2 <= seqmax AND CASE
    WHEN has_sequence_privilege(seqrelid, 'UPDATE') AND has_sequence_privilege(seqrelid, 'USAGE')
    THEN $2 > coalesce(pg_sequence_last_value(seqrelid), seqstart - 1) END
"""


class Postgres(Dialect):
    marker = "${}"
    quoted = (
        r"""\b[Ee]'(?:\\.|[^'\\])*'|'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/"""
        r"|(?P<tag>\$\w*\$).*?(?P=tag)"
    )
    empty_lists = ("= ANY('{}')", "<> ALL('{}')")
    types = {
        "boolean": "BOOLEAN",
        "integer": "BIGINT",
        "float": "DOUBLE PRECISION",
        "decimal": "NUMERIC",
        "text": "TEXT",
        "datetime": "TIMESTAMPTZ",
        "date": "DATE",
        "duration": "INTERVAL",
        "json": "JSONB",
        "binary": "BYTEA",
    }

    def _connect(self) -> Any:
        from psycopg import RawCursor

        # The usual cursor parses each statement for "%", in quadratic time if there are many.
        connection = self.location.connect()
        connection.cursor_factory = RawCursor
        return connection

    def _prepare(self, strict: bool) -> None:
        from flowkit_units.sql.dialects import postgres_loaders

        sql = "SELECT pg_backend_pid(), 0::money::text, scale(0::money::numeric)"
        process, sample, scale = self.execute(sql).fetchone()
        if process == self.raw.info.backend_pid:  # a pooler greets its clients with another number
            self.raw.prepare_threshold = 5
        point = re.search("0([^0]+)0", sample)
        self._money = Money(point[1] if point else ".", scale)
        postgres_loaders.register(self.raw, self._money)
        self.cursor = self.raw.cursor()  # a cursor copies the loaders when it is made

    def interrupt(self) -> None:
        self.raw.cancel_safe(timeout=5)

    @staticmethod
    def reason(error: Exception) -> str:
        message = getattr(getattr(error, "diag", None), "message_primary", None) or str(error)
        if (getattr(error, "sqlstate", None) or "").startswith("22"):
            return masked(message, r'".*"')
        return " ".join(message.split())

    def blames_row(self, error: Any) -> bool:
        state = getattr(error, "sqlstate", None)
        if not state or state.startswith(_PASSING_STATES):
            return not state and super().blames_row(error)
        # A type's parser or a trigger may raise any state, and then says where it was at work.
        by_policy = error.diag.source_function == "ExecWithCheckOptions"
        return state.startswith(_ROW_STATES) or by_policy or bool(error.diag.context)

    def is_busy(self, error: Exception) -> bool:
        return isinstance(error, self.raw.OperationalError) and not self.blames_row(error)

    def is_forbidden(self, error: Any) -> bool:
        return bool(error.sqlstate == "42501")

    def account(self) -> str:
        return self.quote(self.execute("SELECT current_user").fetchone()[0])

    def begin(self, writing: bool) -> None:
        # A constraint that waited for the commit would fail the whole batch.
        write = "BEGIN ISOLATION LEVEL READ COMMITTED; SET CONSTRAINTS ALL IMMEDIATE"
        write += f"; SET LOCAL idle_in_transaction_session_timeout = '{IDLE_SECONDS}s'"
        self.execute(f"{write if writing else 'BEGIN'}; {_SETTINGS}")

    @contextmanager
    def transaction(self, lock: str | None = None) -> Iterator[None]:
        with super().transaction():
            if lock:
                self.execute("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", [lock])
            yield

    def literal(self, value: Any) -> str | None:
        from psycopg.sql import Literal

        return str(value) if type(value) is int else Literal(value).as_string(self.raw)

    def stream(self, sql: str, values: Row) -> tuple[list[str], Iterator[Row]]:
        """Unlike a named cursor, this works for any statement, such as DELETE ... RETURNING."""
        import psycopg

        if any(map(has_offset, values)):
            values = self._with_offsets_applied(sql, values)
        size = 256 if psycopg.capabilities.has_stream_chunked() else 1
        rows = self.cursor.stream(sql, values, size=size)
        try:
            first = next(rows, None)
        except psycopg.ProgrammingError as error:
            if error.sqlstate or "didn't produce a result" not in str(error):
                raise
            first = None
        if first is None:
            return [], iter(())
        return [column.name for column in self.cursor.description], chain([first], rows)

    def _with_offsets_applied(self, sql: str, values: Row) -> Row:
        """Where the server expects a `timestamp`, it would ignore the offset in a time's text."""
        from psycopg import adapt, errors, postgres

        dumper = adapt.Transformer(self.raw)
        dumper.dump_sequence(values, [adapt.PyFormat.AUTO] * len(values))
        prepared = self.raw.pgconn.prepare(b"", sql.encode(), dumper.types)
        if prepared.error_message:
            raise errors.error_from_result(prepared)
        expected = self.raw.pgconn.describe_prepared(b"").param_type
        timestamp = postgres.types["timestamp"].oid
        return [
            instant(value).astimezone(UTC).isoformat()
            if has_offset(value) and expected(place) == timestamp
            else value
            for place, value in enumerate(values)
        ]

    def insert(self, load: Load) -> None:
        postgres_bulk.insert(self, load)

    def key_test(self, column: Column, marker: Callable[[], str]) -> str:
        return f"{self.quote(column.name)} = CAST({marker()} AS {column.declared})"

    def check(self, load: Load) -> None:
        layout = load.layout
        assert isinstance(layout, PostgresLayout)
        for column, values in zip(load.columns, load.values, strict=True):
            types = values.types if isinstance(values, Values) else map(type, values)
            if Unverified in types:
                texts = list({str(value) for value in values if type(value) is Unverified})
                self._verify(column, layout.types[column.name], texts)
            if sequence := layout.sequences.get(column.name):
                self.execute(_ADVANCE_SEQUENCE, [sequence, max(values)])

    def _verify(self, column: Column, type_: Type, texts: list[str]) -> None:
        """Raise Misfit unless the column would give each text back."""
        # An interval has many spellings, so it is compared with an interval that nothing has cut.
        is_interval = (type_.inner or type_).name == "interval"
        expected = f"sent::interval{'[]' * bool(type_.inner)}" if is_interval else "sent"
        stored = f"sent::{column.declared}"
        sql = f"SELECT concat({expected}), concat({stored}) FROM unnest($1::text[]) sent"
        try:
            pairs = self.execute(sql, [texts]).fetchall()
        except self.raw.ProgrammingError as error:  # as for a name that a `regclass` cannot find
            raise Misfit(self.reason(error)) from None
        for pair in pairs:
            if not is_same(*pair):
                raise column.misfit(pair[0])

    def fingerprint(self, target: Target) -> object:
        return self.execute(postgres_catalog.FINGERPRINT, [self.table(target)]).fetchall()

    def read_layout(self, target: Target) -> Layout:
        return postgres_catalog.read_layout(
            self.execute, self.table(target), target.key, self._money
        )

    def name_fault(self, name: str) -> str | None:
        too_long = len(name.encode(errors="replace")) > 63
        return "is longer than PostgreSQL's 63 bytes" if too_long else super().name_fault(name)

    def annotate(self, table: str, name: str, comment: str) -> None:
        self.execute(f"COMMENT ON COLUMN {table}.{self.quote(name)} IS '{comment}'")

    def retype(self, table: str, name: str, kind: Kind, comment: str, key_parts: int) -> None:
        column, declared = self.quote(name), self.types[kind]
        self.alter(f"ALTER TABLE {table} ALTER {column} TYPE {declared} USING {column}::{declared}")
        self.annotate(table, name, comment)

    def alter(self, sql: str) -> None:
        with self.savepoint():
            self.execute(sql)
