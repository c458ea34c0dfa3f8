import re
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from flowkit_units.sql.columns import Column, Misfit
from flowkit_units.sql.dialects import sqlite_times, sqlite_types
from flowkit_units.sql.dialects.dialect import Dialect, Load
from flowkit_units.sql.layout import Layout, Target

_VALUES_PER_STATEMENT = 8192
_PARAMETER = Column("parameter", "", sqlite_types.untyped)
# The errors that a CHECK, a generated column or an index can meet in one row's values.
_ROW_ERRORS = re.compile(r"malformed JSON|JSON (cannot hold|path error)|integer overflow")


class _ForeignKey(NamedTuple):
    columns: list[str]
    find_parent: str
    """A query that takes the values of the columns."""


@dataclass
class _Layout(Layout):
    deferred_keys: list[_ForeignKey] = field(default_factory=list)


class Sqlite(Dialect):
    """New columns have no type, so that SQLite keeps each value as it is given."""

    marker = "?"
    quoted = r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?\*/"""

    def _prepare(self, strict: bool) -> None:
        self.raw.create_collation(sqlite_times.COLLATION, sqlite_times.compare)

    def is_alive(self) -> bool:
        return True

    def interrupt(self) -> None:
        self.raw.interrupt()

    def blames_row(self, error: Exception) -> bool:
        return bool(_ROW_ERRORS.search(str(error))) or super().blames_row(error)

    def begin(self, writing: bool) -> None:
        self.execute("BEGIN IMMEDIATE" if writing else "BEGIN")

    def rewritten(self, query: str, named: dict[str, Any]) -> str:
        return sqlite_times.by_instant(query, named, self.quoted)

    def bound(self, value: Any) -> Any:
        return _PARAMETER.fit(value)

    def literal(self, value: Any) -> str | None:
        if isinstance(value, str) and "\0" in value:  # `quote` would stop there
            return None
        return str(self.execute("SELECT quote(?)", [value]).fetchall()[0][0])

    def insert(self, load: Load) -> None:
        """Many rows to a statement, since each statement has to win the interpreter's lock back."""
        head, tail = self.insert_clauses(load)
        markers = f"({','.join('?' * len(load.columns))})"
        start, most = 0, max(1, _VALUES_PER_STATEMENT // len(load.columns))
        self.on_sent()
        while start < load.size:
            count = 1 << min(most, load.size - start).bit_length() - 1  # few sizes to compile
            sql = f"{head} VALUES {','.join([markers] * count)} {tail}"
            self.execute(sql, load.part(start, start + count).flat())
            start += count

    def check(self, load: Load) -> None:
        """SQLite checks a deferred foreign key only at COMMIT, which would fail the whole batch."""
        assert isinstance(load.layout, _Layout)
        given = {each.name: x for each, x in zip(load.columns, load.values, strict=True)}
        for key in load.layout.deferred_keys:
            if given.keys() >= set(key.columns):
                for values in set(zip(*map(given.__getitem__, key.columns), strict=True)):
                    if None not in values and not self.execute(key.find_parent, values).fetchall():
                        raise Misfit("FOREIGN KEY constraint failed")

    def fingerprint(self, target: Target) -> object:
        return self.execute("PRAGMA schema_version").fetchall()

    def read_layout(self, target: Target) -> Layout:
        schema = target.schema or "main"
        find = f"SELECT sql FROM {self.quote(schema)}.sqlite_master WHERE name = ? COLLATE NOCASE"
        definition = "".join(sql or "" for (sql,) in self.execute(find, [target.table]).fetchall())
        strict = bool(re.search(r"(?i)\)[^)]*\bSTRICT\b[^)]*$", definition))
        columns = {
            name: Column(
                name,
                declared,
                *sqlite_types.fitter_for(declared, strict),
                has_default=default is not None or bool(hidden),
                generated=hidden > 1,
            )
            for _, name, declared, _, default, _, hidden in self._info("table_xinfo", target)
        }
        unique = [self._primary_key(target)] + [
            [name for _, _, name in self._info("index_info", target._replace(table=index))]
            for _, index, is_unique, _, is_partial in self._info("index_list", target)
            if is_unique and not is_partial
        ]
        [(enforced,)] = self.execute("PRAGMA foreign_keys").fetchall()
        deferred = (
            self._foreign_keys(target) if enforced and "DEFERRED" in definition.upper() else []
        )
        return _Layout(columns, list(map(set, unique)), deferred_keys=deferred)

    def _info(self, pragma: str, target: Target) -> list[Any]:
        sql = f"SELECT * FROM pragma_{pragma}(?, ?)"
        return list(self.execute(sql, [target.table, target.schema or "main"]).fetchall())

    def _primary_key(self, target: Target) -> list[str]:
        columns = sorted(self._info("table_info", target), key=itemgetter(5))
        return [name for _, name, *_, place_in_key in columns if place_in_key]

    def _foreign_keys(self, target: Target) -> list[_ForeignKey]:
        keys = []
        for _, parts in groupby(self._info("foreign_key_list", target), itemgetter(0)):
            _, _, tables, own, theirs, *_ = zip(*parts, strict=True)
            parent = target._replace(table=tables[0])
            names = theirs if all(theirs) else self._primary_key(parent)
            tests = " AND ".join(f"{self.quote(name)} = ?" for name in names)
            keys.append(_ForeignKey(list(own), f"SELECT 1 FROM {self.table(parent)} WHERE {tests}"))
        return keys
