"""Creates a table, and changes its columns to suit new events."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from flowkit import Columns, Values
from flowkit_units.sql.columns import Column, Kind, kind_for
from flowkit_units.sql.dialects.dialect import Dialect
from flowkit_units.sql.layout import Layout, Target

TABLES_LOCK = "flowkit tables"
"""Is held while any table is created or changed."""

# Only a column with one of these comments is ever given another type.
_OURS = "added by flowkit"
_ONLY_NULLS = "added by flowkit, and given a type by its first value"
_MOST_COLUMNS = 1000


def suits(layout: Layout, fields: Columns) -> bool:
    """Whether each field has a column, and none needs another type."""
    return all(
        (column := layout.find(name)) and not _better_kind(column, values)
        for name, values in fields.items()
    )


def adapt(link: Dialect, target: Target, fields: Columns) -> tuple[Layout, dict[str, str]]:
    """Make room for the fields. Returns the new layout, and why any field has no column."""
    with link.transaction(TABLES_LOCK):
        change = _Change(link, target, link.read_layout(target))
        change.make_room(fields)
        fingerprint = link.fingerprint(target)
        return replace(link.read_layout(target), fingerprint=fingerprint), change.refusals


def _better_kind(column: Column, values: Values) -> Kind | None:
    if column.comment == _ONLY_NULLS:
        return kind_for(values)
    if column.comment == _OURS and column.declared == "BIGINT" and not column.as_is(values):
        numbers = Values(value for value in values if not isinstance(value, str))
        if not column.all_fit(numbers) and (kind := kind_for([0, *numbers])) != "integer":
            return kind
    return None


class _Change:
    def __init__(self, link: Dialect, target: Target, layout: Layout) -> None:
        self._link = link
        self._target = target
        self._layout = layout
        self._table = link.table(target)
        self._names = {name.lower() for name in layout.columns}
        self.refusals: dict[str, str] = {}

    def make_room(self, fields: Columns) -> None:
        usable = {}
        for name, values in fields.items():
            if fault := self._link.name_fault(name):
                self.refusals[name] = f"its name {fault}"
            else:
                usable[name] = values
        if not self._names:
            first = self._target.key or list(usable)[:1]
            if not first or not usable.keys() >= set(first):
                return
            self._create({name: usable[name] for name in first})
        for name, values in usable.items():
            if column := self._layout.find(name):
                if kind := _better_kind(column, values):
                    self._attempt(name, self._retype, column, kind)
            elif len(self._names) >= _MOST_COLUMNS:
                self.refusals[name] = f"the table already has {_MOST_COLUMNS:,} columns"
            elif name.lower() not in self._names:
                self._attempt(name, self._add, name, values)

    def _attempt(self, name: str, change: Callable[..., None], *args: Any) -> None:
        try:
            change(*args)
        except (self._link.raw.Error, UnicodeError) as error:
            if self._link.is_busy(error):
                raise
            self.refusals[name] = self._link.reason(error)

    def _key_parts(self, name: str) -> int:
        return len(self._target.key) if name in self._target.key else 0

    def _define(self, name: str, values: Values) -> tuple[str, str]:
        kind = kind_for(values)
        comment = _OURS if kind else _ONLY_NULLS
        return self._link.define(name, kind or "text", comment, self._key_parts(name)), comment

    def _create(self, fields: Columns) -> None:
        defined = {name: self._define(name, values) for name, values in fields.items()}
        parts = [definition for definition, _ in defined.values()]
        if self._target.key:
            parts.append(f"PRIMARY KEY ({', '.join(map(self._link.quote, fields))})")
        self._link.alter(f"CREATE TABLE {self._table} ({', '.join(parts)})")
        for name, (_, comment) in defined.items():
            self._added(name, comment)

    def _add(self, name: str, values: Values) -> None:
        definition, comment = self._define(name, values)
        self._link.alter(f"ALTER TABLE {self._table} ADD COLUMN {definition}")
        self._added(name, comment)

    def _added(self, name: str, comment: str) -> None:
        self._link.annotate(self._table, name, comment)
        self._names.add(name.lower())

    def _retype(self, column: Column, kind: Kind) -> None:
        name = self._link.quote(column.name)
        if column.comment == _ONLY_NULLS:
            kind = "text" if self._any_row(f"{name} IS NOT NULL") else kind
        elif kind == "float" and self._any_row(f"{name} NOT BETWEEN {-(2**53)} AND {2**53}"):
            kind = "decimal"
        self._link.retype(self._table, column.name, kind, _OURS, self._key_parts(column.name))

    def _any_row(self, condition: str) -> bool:
        sql = f"SELECT 1 FROM {self._table} WHERE {condition} LIMIT 1"
        return bool(self._link.execute(sql).fetchall())
