from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import Any

from flowkit import CallError
from flowkit_units.sql.columns import Column, Kind
from flowkit_units.sql.dialects import mysql_types
from flowkit_units.sql.dialects.dialect import IDLE_SECONDS, Dialect, Load, Row, has_offset, masked
from flowkit_units.sql.dialects.json_rows import json_rows
from flowkit_units.sql.layout import Layout, Target

# Bad data, a constraint, a view's CHECK OPTION, and a trigger's SIGNAL.
_ROW_STATES = ("01", "21", "22", "23", "44", "45")
# Faults of one row that have no SQLSTATE of their own.
_ROW_ERRORS = {
    *(1267, 1270, 1271, 1300, 1366, 1977, 3854, 3988),  # text that a character set lacks
    *(1118, 1301, 1364, 1423),  # too large, or a column with no default is left out
    *(1369, 1644, 3819, 4025),  # a check or a trigger
    *(1526, 1591, 1748),  # no partition
    *(1411, 1906, 3105, 3140, 3643, 3751, 3752, 3903, 3907),  # a function, a format or an index
    *range(4035, 4050),  # MariaDB's JSON functions
}
_EXACT_COLLATIONS = ("utf8mb4_nopad_bin", "utf8mb4_0900_bin")  # MariaDB's, and MySQL's
_KEY_CHARACTERS = 720  # an index holds 3,072 bytes
_THIS_TABLE = "table_schema = COALESCE(%s, DATABASE()) AND table_name = %s"


class Mysql(Dialect):
    marker = "%s"
    name_quote = "`"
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
    long_text = "LONGTEXT"
    transactional = " ENGINE = InnoDB"

    def _connect(self) -> Any:
        from pymysql.constants import CLIENT

        # With this flag, an UPDATE counts the rows that it found, and not those that it changed.
        return self.location.connect(client_flag=CLIENT.FOUND_ROWS)

    def _prepare(self, strict: bool) -> None:
        mode = ", sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO'"
        mode += f" /*M!100300 , idle_write_transaction_timeout = {IDLE_SECONDS} */"  # MariaDB only
        self.execute(f"SET time_zone = '+00:00'{mode if strict else ''}")
        # The server hangs up on a longer statement, without saying why.
        self._longest_statement = self.execute("SELECT @@max_allowed_packet").fetchone()[0] - 16
        self.raw.decoders.update(mysql_types.decoders())

    def escaped(self, sql: str) -> str:
        return sql.replace("%", "%%")

    def interrupt(self) -> None:
        with closing(self._connect()) as other:
            other.cursor().execute(f"KILL {self.raw.thread_id():d}")

    def close(self) -> None:
        """PyMySQL has no public way to drop unread rows.

        It would fetch them all or, once the connection is lost, print tracebacks from `__del__`.
        """
        if unread := self.raw._result:
            unread.unbuffered_active = False
        self.cursor.connection = None
        super().close()

    @staticmethod
    def reason(error: Exception) -> str:
        message = str(error.args[1]) if len(error.args) == 2 else str(error)
        return masked(message, r"(?:(?<=entry )|(?<=value: )|(?<=near ))'.*'(?= for | at line |$)")

    def blames_row(self, error: Exception) -> bool:
        code = error.args[0] if error.args else None
        state = getattr(error, "sqlstate", None) or ""
        unsendable = "can not be used" in str(error)  # NaN and infinity
        refused = code in _ROW_ERRORS or state.startswith(_ROW_STATES)
        return refused or unsendable or super().blames_row(error)

    def is_busy(self, error: Exception) -> bool:
        return not self.raw.open or error.args[0] in (1205, 1213)  # a lock wait, a deadlock

    def is_forbidden(self, error: Exception) -> bool:
        return error.args[0] in (1044, 1142, 1143)  # for a database, a table, a column

    def account(self) -> str:
        user, _, host = self.execute("SELECT CURRENT_USER()").fetchone()[0].rpartition("@")
        return f"{self.raw.escape(user)}@{self.raw.escape(host)}"

    @contextmanager
    def transaction(self, lock: str | None = None) -> Iterator[None]:
        if lock and not self.execute("SELECT GET_LOCK(LEFT(%s, 48), 3600)", [lock]).fetchone()[0]:
            raise TimeoutError("another flow is still changing the table")
        with super().transaction():
            yield  # after a failure the connection is closed, which frees the lock
        if lock:
            self.execute("DO RELEASE_LOCK(LEFT(%s, 48))", [lock])

    def bound(self, value: Any) -> Any:
        if isinstance(value, datetime) and value.tzinfo:
            return value.astimezone(UTC)  # the driver drops the offset
        return super().bound(value)

    def stream(self, sql: str, values: Row) -> tuple[list[str], Iterator[Row]]:
        from pymysql.cursors import SSCursor

        self.cursor = self.raw.cursor(SSCursor)
        statement = self.cursor.mogrify(sql, values)
        if len(statement.encode()) > self._longest_statement:
            message = "with its values, the query is larger than the server's max_allowed_packet."
            raise CallError(f"{message} Send fewer at a time.", permanent=True)
        self.cursor.execute(statement)
        fields = self.raw._result.fields if self.cursor.description else []  # with their flags
        return [field.name for field in fields], self._rows(fields, values)

    def _rows(self, fields: Any, values: Row) -> Iterator[Row]:
        from pymysql.constants import FIELD_TYPE

        bits = {at: field for at, field in enumerate(fields) if field.type_code == FIELD_TYPE.BIT}
        for row in iter(self.cursor.fetchone, None):
            if bits:
                row = list(row)
                for at, field in bits.items():
                    row[at] = mysql_types.read_bits(row[at], field)
            yield row
        while self.cursor.nextset():
            if self.cursor.description:
                message = "the procedure returns several sets of rows, and a SqlQuery emits one."
                raise CallError(message, permanent=True)
        if times := set(filter(has_offset, values)):
            self._check_offsets(times)

    def _check_offsets(self, times: set[str]) -> None:
        """MariaDB cuts the offset off a time's text, and only warns."""
        for _, _, warning in self.execute("SHOW WARNINGS").fetchall():
            if any(time in warning for time in times):
                message = "the server would ignore the offset of a time that is given as text."
                advice = 'Make it a time in "params", as in "{{ instant(since) }}".'
                raise CallError(f"{message} {advice}", permanent=True)

    def insert(self, load: Load) -> None:
        head, tail = (clause % () for clause in self.insert_clauses(load))
        room = self._longest_statement - len(f"{head} VALUES {tail}".encode())
        if (rows := json_rows(load.values, b"),(")) and len(rows) + 2 <= room:
            self.on_sent()
            self.cursor.execute(b"%b VALUES (%b) %b" % (head.encode(), rows, tail.encode()))
            return
        markers = f"({','.join(['%s'] * len(load.columns))})"
        chunks: list[list[str]] = []
        used = room
        for row in load.rows():
            text = self.cursor.mogrify(markers, row)
            if (size := len(text.encode()) + 1) > room:
                raise self.raw.DataError("the row is larger than the server's max_allowed_packet")
            if used + size > room:
                chunks.append([])
                used = 0
            chunks[-1].append(text)
            used += size
        self.on_sent()
        for chunk in chunks:
            self.cursor.execute(f"{head} VALUES {','.join(chunk)} {tail}")

    def on_conflict(self, key: list[str], others: list[str]) -> str:
        changes = ", ".join(f"{name} = VALUES({name})" for name in others or key)
        return f"ON DUPLICATE KEY UPDATE {changes}"

    def key_test(self, column: Column, marker: Callable[[], str]) -> str:
        name = self.quote(column.name)
        if column.declared.startswith("FLOAT"):  # the literal is a double, which is seldom equal
            return f"{name} = CAST({marker()} AS FLOAT)"
        test = super().key_test(column, marker)
        if _matches_loosely(column):
            test += f" AND CAST(CONVERT({name} USING utf8mb4) AS BINARY) = {marker()}"
        return test

    def _describe(self, target: Target, fields: str, source: str, test: str = "") -> list[Any]:
        sql = f"SELECT {fields} FROM information_schema.{source} WHERE {_THIS_TABLE} {test}"
        return list(self.execute(sql, (target.schema, target.table)).fetchall())

    def fingerprint(self, target: Target) -> object:
        return self._describe(target, "column_name, column_type, collation_name", "columns")

    def read_layout(self, target: Target) -> Layout:
        ask = partial(self._describe, target)
        described = ask(", ".join(mysql_types.Described._fields), "columns")
        columns = {row[0]: mysql_types.column(mysql_types.Described(*row)) for row in described}
        indexes = defaultdict(set)
        for index, name, prefix in ask(
            "index_name, column_name, sub_part", "statistics", "AND NOT non_unique"
        ):
            # An index on a prefix or on an expression also finds rows that have other keys.
            exact = name and not prefix and not _matches_loosely(columns[name])
            indexes[index].add(name if exact else "")
        # Any unique index sets off ON DUPLICATE KEY, so there must be no other than the key's.
        unique = list(map(set, set(map(frozenset, indexes.values()))))
        engines = "tables JOIN information_schema.engines USING (engine)"
        can_roll_back = not ask("1", engines, "AND savepoints = 'NO'")
        return Layout(columns, unique if len(unique) == 1 else [], can_roll_back)

    def name_fault(self, name: str) -> str | None:
        if len(name) > 64:
            return "is longer than MySQL's 64 characters"
        if name != name.rstrip() or max(name, default="") > "\uffff":
            return "ends in a space or has a character, such as an emoji, that MySQL refuses"
        return super().name_fault(name)

    def define(self, name: str, kind: Kind, comment: str, key_parts: int) -> str:
        length = _KEY_CHARACTERS // (key_parts or 1)
        if kind == "binary":
            declared = f"VARBINARY({length})" if key_parts else "LONGBLOB"
        else:
            collation = _EXACT_COLLATIONS["MariaDB" not in self.raw.get_server_info()]
            text = f"VARCHAR({length})" if key_parts else "LONGTEXT"
            declared = self.types.get(kind, f"{text} CHARACTER SET utf8mb4 COLLATE {collation}")
        return f"{self.quote(name)} {declared} COMMENT '{comment}'"

    def retype(self, table: str, name: str, kind: Kind, comment: str, key_parts: int) -> None:
        self.alter(f"ALTER TABLE {table} MODIFY {self.define(name, kind, comment, key_parts)}")


def _matches_loosely(column: Column) -> bool:
    """Whether the column holds text under a collation that takes "a" for "Á ", as most do."""
    declared = column.declared
    is_text = " COLLATE " in declared and not declared.startswith(("ENUM", "SET"))
    return is_text and not declared.endswith(_EXACT_COLLATIONS)
