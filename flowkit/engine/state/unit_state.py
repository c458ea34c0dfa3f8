"""All that is stored for one unit: its tables, its timers, and a summary."""

import sys
from collections.abc import Callable
from typing import Any

from msgspec import Struct, field

from flowkit.engine.mode import Mode
from flowkit.engine.state.stored_table import IndexedTable
from flowkit.engine.state.table import KeyedTable
from flowkit.engine.state.timers import TimerCounts, Timers, timers_prefix
from flowkit.model.graph import Graph
from flowkit.model.protocols import Edit
from flowkit.store import Checkpoint, Index
from flowkit.values import Event, RunError

LASTING = "!"
"""Starts the name of a table that is kept from one run to the next."""
PACE = "@pace"
"""The table in which a calling unit keeps its rate limit's position."""
CLAIMS = "@claims"
"""The table of a unit's files that another unit's path could also name."""


class Summary(Struct, omit_defaults=True):
    """What can be known of a unit without loading its tables."""

    type: str
    begun: bool = False
    """Whether `begin` has been called, in this invocation or an earlier one of the run."""
    counts: dict[str, int] = field(default_factory=dict)
    timers: dict[str, TimerCounts] = field(default_factory=dict)
    """By name, for all that is in the index: sets of timers, and stored tables."""
    fed_by: list[list[str]] = field(default_factory=list)
    """The lanes by which the unit has had input."""
    wake_time: int | None = None
    """The flow time of its next `pull`, if that is catching up."""
    status: Event | None = None
    """What the unit tells `flowkit status`, if its tables are too large to be loaded for that."""
    settings: dict[str, list[Any]] = field(default_factory=dict)
    """The settings that give its state its meaning: see `edits`."""


class UnitState:
    def __init__(self, name: str, summary: Summary, graph: Graph, mode: Mode) -> None:
        self.name = name
        self.summary = summary
        self.tables: dict[str, KeyedTable[Any]] = {}
        self.on_change: Callable[[], None] = lambda: None
        self.version_1: dict[str, Any] | None = None
        """Tables in format version 1, which are migrated just before the unit is opened."""
        self.edit: Edit | None = None
        """An edit since the last checkpoint, for which the unit has yet to set state aside."""
        self._graph, self._mode = graph, mode
        self._timers: dict[str, Timers] = {}
        self._indexed: dict[str, Timers | IndexedTable[Any]] = {}
        """Those timers, and the stored tables with the due times of their keys."""
        self._changed: dict[KeyedTable[Any], str] = {}

    def table(self, name: str) -> KeyedTable[Any]:
        if name not in self.tables:

            def on_change(table: KeyedTable[Any]) -> None:
                self._changed[table] = name
                if table.dropped:
                    del self.tables[name]
                self.on_change()

            self.tables[name] = KeyedTable(self._graph.limits.keys, self._mode.durable, on_change)
        return self.tables[name]

    def timers(self, name: str) -> Timers:
        if name not in self._timers:
            self._timers[name] = self._new_timers(name, self._graph.limits.keys)
        return self._timers[name]

    def stored_table(self, name: str) -> IndexedTable[Any]:
        """It takes no memory, so `limits.keys` does not apply."""
        if not isinstance(table := self._indexed.get(name), IndexedTable):
            size, due = self._counts(name).size, self._new_timers(f"{name}@due", sys.maxsize)
            table = self._indexed[name] = IndexedTable(
                size, *self._place(name), due, self.on_change
            )
        return table

    def _new_timers(self, name: str, limit: int) -> Timers:
        timers = self._indexed[name] = Timers(self._counts(name), limit, *self._place(name))
        return timers

    def _counts(self, name: str) -> TimerCounts:
        return TimerCounts(*self.summary.timers.get(name, ()))

    def _place(self, name: str) -> tuple[Index | None, bytes, Callable[[bytes], Any]]:
        index = self._mode.store.index(self._mode.name) if self._mode.durable else None
        return index, timers_prefix(self.name, name), self._graph.variables.unpack

    @property
    def holds_work(self) -> bool:
        """Whether anything would be lost with the unit."""
        tables = self.tables | (self.version_1 or {})
        work = (
            table for name, table in tables.items() if not name.startswith((LASTING, PACE, CLAIMS))
        )
        return any(map(len, work)) or any(counts[0] for counts in self.summary.timers.values())

    @property
    def stored_bytes(self) -> int:
        return sum(table.stored_bytes for table in self.tables.values())

    @property
    def most_keys(self) -> int:
        """The size of its largest table or set of timers."""
        return max([0, *map(len, self.tables.values()), *map(len, self._timers.values())])

    def write_changes(self, checkpoint: Checkpoint) -> None:
        encode = self._graph.variables.pack if self._mode.durable else None
        changed, self._changed = self._changed, {}
        for table, name in changed.items():
            try:
                rows = table.take_changes(encode).items()
            except ValueError as error:
                advice = "Change a value only to put it again."
                raise RunError(f'{self.name}, table "{name}": {error}. {advice}') from None
            checkpoint.rows += [(self.name, name, str(number), data) for number, data in rows]
        for name, part in self._indexed.items() if encode else ():
            checkpoint.index |= part.take_changes(self._graph.variables.pack)
            self.summary.timers[name] = part.counts()

    def erase(self, checkpoint: Checkpoint) -> None:
        """Have the checkpoint delete the tables and timers."""
        for table in list(self.tables.values()):
            table.drop()
        self.write_changes(checkpoint)
        checkpoint.cleared.append(timers_prefix(self.name))

    def committed(self) -> None:
        for part in self._indexed.values():
            part.committed()
