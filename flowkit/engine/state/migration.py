"""Reads state of format version 1, in which each key of a table was a row of its own.

Nothing is written here. The run's first checkpoint replaces all the old rows in one transaction, so
a kill leaves the flow wholly in one format or wholly in the other.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from flowkit.engine.mode import Mode
from flowkit.engine.state.format import noticing_damage
from flowkit.engine.state.unit_state import Summary, UnitState
from flowkit.expressions import names_a_secret
from flowkit.model.graph import Graph
from flowkit.model.state import LATEST
from flowkit.model.unit import Unit
from flowkit.store import DeadLetter
from flowkit.values import RunError

OldTables = dict[str, dict[str, Any]]

ENTRY_POINT = "flowkit.migrations"
"""Names functions `(unit, tables)`. Each converts the tables whose layout has changed since: it
stores their contents through `unit.ctx`, and removes them from `tables`. A table of numbered dicts
that each have a "lane" becomes a queue if it is moved into `tables["@queues"]`."""


def load_version_1(graph: Graph, mode: Mode) -> dict[str, UnitState]:
    units: dict[str, UnitState] = {}
    with noticing_damage(mode.store):
        tables: dict[str, OldTables] = {}
        for unit, table, key, data in mode.store.rows(mode.name):
            tables.setdefault(unit, {}).setdefault(table, {})[key] = graph.variables.unpack(data)
        for name, own in tables.items():
            facts = own.pop("@unit")[""]
            summary = Summary(facts["type"], facts["begun"], facts["counts"])
            summary.fed_by = [lane] if (lane := facts["lane"][:-1]) else []
            units[name] = UnitState(name, summary, graph, mode)
            units[name].version_1 = own
    return units


def rewritten_letters(graph: Graph, mode: Mode) -> Iterator[DeadLetter]:
    """Version 1 stored a secret's name in place of its text, which a new secret would change."""
    variables = graph.variables
    for letter in mode.store.dead_letters(mode.name):
        if names_a_secret(letter.body):
            with suppress(RunError):  # the variable is no longer set, which only a replay needs
                yield letter._replace(body=variables.pack(variables.unpack(letter.body)))


def migrate(unit: Unit, state: UnitState, tables: OldTables, time: int | None) -> None:
    """Move a unit's old tables into its state. The unit has its `ctx`, and is not open yet.

    Version 1 stored no flow time with queued work. In a backfill it all gets `time`.
    """
    for migration in _migrations():
        migration(unit, tables)
    for key, (at, _) in sorted(tables.pop("@timers", {}).items(), key=lambda timer: timer[1]):
        state.timers("@timers").set(at, key)
    for call in tables.get("@calls", {}).values():
        call |= {"runs": [[[call["lane"], time], len(call["events"])]], "seconds": 0}
        if spool := call.get("spool"):  # it gains its size. A lost one must not seem to have ended
            spool.append(Path(spool[0]).stat().st_size if Path(spool[0]).exists() else LATEST)
    for name, items in ({"@calls": tables.pop("@calls", {})} | tables.pop("@queues", {})).items():
        for number, key in enumerate(sorted(items, key=int)):
            state.table(name).save(number, [[items[key].pop("lane"), time], items[key]])
    for name, values in tables.items():
        for key, value in values.items():
            state.table(name).save(key, value)


@cache
def _migrations() -> list[Callable[[Unit, OldTables], None]]:
    from importlib.metadata import entry_points

    return [entry.load() for entry in entry_points(group=ENTRY_POINT)]
