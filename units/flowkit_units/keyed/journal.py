"""Values by key, held in plain memory and saved as a log of changes.

A table row for each key would cost several times as much as the key's events do.
"""

from collections import Counter
from collections.abc import Hashable
from typing import Any

from flowkit import Table, check_storable
from flowkit_units.keys import restored

_CELLS_PER_ROW = 256
_FEWEST_CELLS_PER_ROW = 16
"""On average. Many small changes would otherwise fill the table with rows."""


def check_fits(value: Any) -> None:
    """Raise unless a journal can store this, as a cell or a few levels inside one."""
    try:
        check_storable([[[value]]])
    except ValueError:
        check_storable(value)  # for a message with the path as the user knows it
        raise


class Journal:
    """A row is `[keys, cells]`, or `[keys]` for keys that were removed."""

    def __init__(self, table: Table[list[Any]], number: int) -> None:
        self.cells: dict[Hashable, Any] = {}
        self.changed: dict[Hashable, Any] = {}
        """The cells that the next `flush` saves. Until then they may be changed in place."""
        self._removed: list[Hashable] = []
        self._table, self._number = table, number
        self._rows = self._entries = 0

    @classmethod
    def restore(cls, table: Table[list[Any]]) -> dict[int, "Journal"]:
        """Every journal in a table, by its number."""
        rows = Counter(int(name.partition("/")[0]) for name in table)
        journals = {number: cls(table, number) for number in rows}
        for number, journal in journals.items():
            journal._replay(rows[number])
        return journals

    @classmethod
    def only(cls, table: Table[list[Any]]) -> "Journal":
        """The journal of a table that has just the one."""
        return cls.restore(table).get(0) or cls(table, 0)

    def put(self, key: Hashable, cell: Any) -> None:
        self.cells[key] = self.changed[key] = cell

    def pop(self, key: Hashable) -> Any:
        self.changed.pop(key, None)
        self._removed.append(key)
        return self.cells.pop(key)

    def flush(self) -> None:
        changed, removed = self.changed, self._removed
        if not (changed or removed):
            return
        mostly_stale = self._entries + len(changed) + len(removed) > 2 * len(self.cells)
        if mostly_stale or not 0 < self._rows * _FEWEST_CELLS_PER_ROW <= len(self.cells):
            self.erase()
            changed, removed = self.cells, []
        self._append(removed)
        self._append(list(changed), list(changed.values()))
        self.changed.clear()
        self._removed.clear()

    def erase(self) -> None:
        """Remove what was saved."""
        for row in range(self._rows):
            self._table.pop(self._name(row))
        self._rows = self._entries = 0

    def _append(self, *columns: list[Any]) -> None:
        for start in range(0, len(columns[0]), _CELLS_PER_ROW):
            row = [column[start : start + _CELLS_PER_ROW] for column in columns]
            self._table.put(self._name(self._rows), row)
            self._rows += 1
        self._entries += len(columns[0])

    def _replay(self, rows: int) -> None:
        for row in range(rows):
            keys, *cells = self._table[self._name(row)]
            self._entries += len(keys)
            if cells:
                self.cells.update(zip(map(restored, keys), cells[0], strict=True))
            else:
                for key in keys:
                    self.cells.pop(restored(key), None)
        self._rows = rows

    def _name(self, row: int) -> str:
        return f"{self._number}/{row}"
