from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowkit_units.sql.columns import Column, Kind
from flowkit_units.sql.dialects.dialect import Dialect, Insert, Row

if TYPE_CHECKING:
    from sqlalchemy import URL

_VALUES_PER_STATEMENT = 8192
_PARAMETER = Column("parameter", "any")


class Sqlite(Dialect):
    """New columns have no type, so that SQLite keeps each value as it is given."""

    driver = "sqlite"
    marker = "?"
    begin = ("BEGIN IMMEDIATE",)
    quoted = r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?\*/"""

    @classmethod
    def prepared(cls, url: "URL") -> "URL":
        Path(url.database or "").parent.mkdir(parents=True, exist_ok=True)
        return url.update_query_dict({"timeout": "20", **url.query})

    def interrupt(self) -> None:
        self.raw.interrupt()

    def bound(self, value: Any) -> Any:
        return _PARAMETER.fit(value)

    def insert(self, statement: Insert, rows: list[Row]) -> None:
        """Many rows to a statement, since each one has to win the interpreter's lock back."""
        markers = f"({','.join('?' * len(rows[0]))})"
        start, most = 0, max(1, _VALUES_PER_STATEMENT // len(rows[0]))
        while start < len(rows):
            count = 1 << min(most, len(rows) - start).bit_length() - 1  # few sizes to compile
            sql = f"{statement.head} {','.join([markers] * count)} {statement.tail}"
            self.execute(sql, list(chain.from_iterable(rows[start : start + count])))
            start += count

    def column(self, found: Any) -> Column:
        from sqlalchemy import types

        declared = found["type"]
        untyped = isinstance(declared, types.NullType | types.LargeBinary)
        kind: Kind = "any" if untyped else "numeric"
        if isinstance(declared, types.String | types.Float):
            kind = "text" if isinstance(declared, types.String) else "real"
        has_default = found["default"] is not None or "computed" in found
        return Column(
            found["name"], kind, "" if untyped else str(declared), has_default=has_default
        )
