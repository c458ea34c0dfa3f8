from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from flowkit_units.sql.columns import Column, Kind
from flowkit_units.sql.dialects.dialect import Dialect, Insert, Row, masked, server_column

if TYPE_CHECKING:
    from sqlalchemy import URL

_ROW_ERRORS = {1118, 1265, 1292, 1364, 1366, 1367, 1644, 1906, 3105, 3140, 3819, 4025}
_EXACT_COLLATIONS = ("utf8mb4_nopad_bin", "utf8mb4_0900_bin")  # MariaDB's, and MySQL's
_KEY_CHARACTERS = 720  # an index holds 3,072 bytes


class Mysql(Dialect):
    driver = "mysql+pymysql"
    requires = {"pymysql": "mysql"}
    session = ("SET time_zone = '+00:00'",)
    strict = ("SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO'",)
    quoted = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`|(?:--\s|#)[^\n]*|/\*.*?\*/"""
    empty_lists = ("IN (SELECT 0 FROM DUAL WHERE 0)", "NOT IN (SELECT 0 FROM DUAL WHERE 0)")
    types = {
        "boolean": "BOOLEAN",
        "integer": "BIGINT",
        "float": "DOUBLE",
        "decimal": "DECIMAL(65, 30)",
        "datetime": "DATETIME(6)",
        "date": "DATE",
    }

    @classmethod
    def prepared(cls, url: "URL") -> "URL":
        return url.update_query_dict({"charset": "utf8mb4", **url.query})

    def interrupt(self) -> None:
        with self.connection.engine.connect() as other:
            other.exec_driver_sql(f"KILL {self.raw.thread_id():d}")

    def discard(self) -> None:
        """PyMySQL has no public way to drop unread rows.

        It would fetch them all or, once the connection is lost, print tracebacks from `__del__`.
        """
        if unread := self.raw._result:
            unread.unbuffered_active = False
        self.cursor.connection = None
        super().discard()

    @staticmethod
    def reason(error: Exception) -> str:
        message = str(error.args[1]) if len(error.args) == 2 else str(error)
        return masked(message, r"(?:(?<=entry )|(?<=value: )|(?<=near ))'.*'(?= for | at line |$)")

    def blames_row(self, error: Exception) -> bool:
        code = error.args[0] if error.args else None
        return code in _ROW_ERRORS or "can not be used" in str(error) or super().blames_row(error)

    def is_busy(self, error: Exception) -> bool:
        return not self.raw.open or error.args[0] in (1205, 1213)  # a lock wait, a deadlock

    def bound(self, value: Any) -> Any:
        if isinstance(value, datetime) and value.tzinfo:
            return value.astimezone(UTC)  # the driver drops the offset
        return value if isinstance(value, timedelta) else super().bound(value)

    def stream(self, sql: str, values: Row) -> tuple[list[str], Iterator[Row]]:
        from pymysql.cursors import SSCursor

        self.cursor = self.raw.cursor(SSCursor)
        return super().stream(sql, values)

    def insert(self, statement: Insert, rows: list[Row]) -> None:
        """The server hangs up on a statement that is too long, so those never reach it."""
        info = self.connection.info
        if "packet" not in info:
            info["packet"] = self.execute("SELECT @@max_allowed_packet").fetchone()[0]
        head, tail = statement.head % (), statement.tail % ()
        room = info["packet"] - len(f"{head} {tail}".encode()) - 8
        markers = f"({','.join(['%s'] * len(rows[0]))})"
        chunks: list[list[str]] = []
        used = room
        for row in rows:
            text = self.cursor.mogrify(markers, row)
            if (size := len(text.encode()) + 1) > room:
                raise self.raw.DataError("the row is larger than the server's max_allowed_packet")
            if used + size > room:
                chunks.append([])
                used = 0
            chunks[-1].append(text)
            used += size
        for chunk in chunks:
            self.cursor.execute(f"{head} {','.join(chunk)} {tail}")

    def on_conflict(self, key: list[str], others: list[str]) -> str:
        changes = ", ".join(f"{name} = VALUES({name})" for name in others or key)
        return f"ON DUPLICATE KEY UPDATE {changes}"

    def can_upsert(self, key: list[Column], unique: list[set[str]]) -> bool:
        """Any unique index sets off ON DUPLICATE KEY, and most collations take "a" for "Á "."""
        exact = all(c.kind != "text" or c.declared.endswith(_EXACT_COLLATIONS) for c in key)
        return exact and unique == [{column.name for column in key}]

    def key_tests(self, column: Column) -> list[str]:
        exactly = f"CAST(CONVERT({self.quote(column.name)} USING utf8mb4) AS BINARY) = %s"
        return super().key_tests(column) + ([exactly] if column.kind == "text" else [])

    def can_roll_back(self, table: str, schema: str | None) -> bool:
        sql = (
            "SELECT 1 FROM information_schema.tables JOIN information_schema.engines USING (engine)"
            " WHERE table_schema = COALESCE(%s, DATABASE()) AND table_name = %s"
            " AND savepoints = 'NO'"
        )
        return not self.execute(sql, (schema, table)).fetchall()

    def name_fault(self, name: str) -> str | None:
        if len(name) > 64:
            return "is longer than MySQL's 64 characters"
        if name != name.rstrip() or max(name, default="") > "\uffff":
            return "ends in a space or has a character, such as an emoji, that MySQL refuses"
        return super().name_fault(name)

    def column(self, found: Any) -> Column:
        declared = found["type"]
        name = type(declared).__name__
        digits = getattr(declared, "fsp", None) or 0
        column = server_column(found, digits_of_second=digits, single=name == "FLOAT")
        unescaped = column.name.replace("``", "`")  # the inspector leaves backticks doubled
        return replace(column, name=unescaped, declared=column.declared.replace('"', ""))

    def define(self, name: str, kind: Kind, comment: str, key_parts: int) -> str:
        mariadb = getattr(self.connection.dialect, "is_mariadb", False)
        text = f"VARCHAR({_KEY_CHARACTERS // key_parts})" if key_parts else "LONGTEXT"
        text += f" CHARACTER SET utf8mb4 COLLATE {_EXACT_COLLATIONS[not mariadb]}"
        return f"{self.quote(name)} {self.types.get(kind, text)} COMMENT '{comment}'"

    def retype(self, table: str, name: str, kind: Kind, comment: str, key_parts: int) -> None:
        self.alter(f"ALTER TABLE {table} MODIFY {self.define(name, kind, comment, key_parts)}")

    @contextmanager
    def altering(self) -> Iterator[None]:
        if not self.execute("SELECT GET_LOCK('flowkit tables', 3600)").fetchone()[0]:
            raise TimeoutError("another flow is still changing a table")
        yield  # after a failure the connection is discarded, which frees the lock
        self.execute("DO RELEASE_LOCK('flowkit tables')")
