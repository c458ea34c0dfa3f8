from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from itertools import chain
from typing import Any

from flowkit_units.sql.columns import Column, Kind
from flowkit_units.sql.dialects.dialect import Dialect, Row, masked, server_column

_LOCK = int.from_bytes(b"fktables")
_ROW_STATES = ("22", "23", "44", "54", "P0", "42804", "428C9")


class Postgres(Dialect):
    driver = "postgresql+psycopg"
    requires = {"psycopg": "postgres"}
    begin = ("BEGIN", "SET CONSTRAINTS ALL IMMEDIATE")
    session = ("SET TIME ZONE 'UTC'",)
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
    }

    def interrupt(self) -> None:
        self.raw.cancel_safe(timeout=5)

    @staticmethod
    def reason(error: Exception) -> str:
        message = getattr(getattr(error, "diag", None), "message_primary", None) or str(error)
        if (getattr(error, "sqlstate", None) or "").startswith("22"):
            return masked(message, r'".*"')
        return " ".join(message.split())

    def blames_row(self, error: Exception) -> bool:
        state = getattr(error, "sqlstate", None) or ""
        return state.startswith(_ROW_STATES) or super().blames_row(error)

    def is_busy(self, error: Exception) -> bool:
        return isinstance(error, self.raw.OperationalError) and not self.blames_row(error)

    def bound(self, value: Any) -> Any:
        return value if isinstance(value, timedelta) else super().bound(value)

    def stream(self, sql: str, values: Row) -> tuple[list[str], Iterator[Row]]:
        """Unlike a named cursor, this works for any statement, such as DELETE ... RETURNING."""
        import psycopg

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

    def name_fault(self, name: str) -> str | None:
        too_long = len(name.encode(errors="replace")) > 63
        return "is longer than PostgreSQL's 63 bytes" if too_long else super().name_fault(name)

    def column(self, found: Any) -> Column:
        declared = found["type"]
        digits = getattr(declared, "precision", None)
        column = server_column(found, digits_of_second=digits, single=str(declared) == "REAL")
        return replace(column, declared="TIMESTAMPTZ") if column.zoned else column

    def annotate(self, table: str, name: str, comment: str) -> None:
        self.execute(f"COMMENT ON COLUMN {table}.{self.quote(name)} IS '{comment}'")

    def retype(self, table: str, name: str, kind: Kind, comment: str, key_parts: int) -> None:
        column, declared = self.quote(name), self.types[kind]
        self.alter(f"ALTER TABLE {table} ALTER {column} TYPE {declared} USING {column}::{declared}")
        self.annotate(table, name, comment)

    @contextmanager
    def altering(self) -> Iterator[None]:
        with self.transaction():
            self.execute(f"SELECT pg_advisory_xact_lock({_LOCK})")
            yield

    def alter(self, sql: str) -> None:
        with self.savepoint():
            self.execute(sql)
