"""The stored form of a run: its record, a summary of each unit, and the rows of their tables."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any

from msgspec import Struct, field

from flowkit.engine.mode import Mode
from flowkit.engine.state.unit_state import Summary, UnitState
from flowkit.expressions import function_name, function_version
from flowkit.model.graph import Graph
from flowkit.model.unit import Unit
from flowkit.store import FORMAT_VERSION, Row, Store
from flowkit.values import RunError, pack_struct, unpack

SUMMARIES = ("", "@units")
"""In place of a unit and a table, so that all summaries can be read without any table."""


class Record(Struct):
    """What is stored about a run as a whole."""

    fingerprint: str
    endless: bool
    variables: dict[str, Any]
    overridden: list[str]
    started: int
    flow_time: int
    finished: bool = False
    dead_letters: int = 0
    last_cause: int = 0
    unpruned: dict[str, int] = field(default_factory=dict)
    """How many of each unit's ticks have ended since its oldest were last deleted."""
    open_ticks: dict[str, int] = field(default_factory=dict)
    """How many of each unit's ticks this run has begun and not ended."""
    launched: float = 0
    """When the run began by the machine's clock, in seconds. Older dead letters are not its own."""
    fresh: bool = False
    replay_after_finish: bool | None = None
    """While a replay is under way, or if one was killed: whether the run had finished before."""
    series: dict[str, list[int]] = field(default_factory=dict)
    """For each unit's current sequence of ticks: its id, and the times of the first and last."""
    skip: list[str] = field(default_factory=list)
    withheld: dict[str, list[list[datetime]]] = field(default_factory=dict)
    """For each unit, the ranges that would complete the results which it left out."""
    version: int = 1
    """The format of this flow's rows. The flows of one store are migrated one by one."""
    exit_id: str = ""
    """Once finished, what the launcher posts to confirm that it exited: see `exits`."""
    invocation: str = ""
    """The id of the invocation that wrote this, to which other processes address requests."""
    unread: list[tuple[str, bytes]] = field(default_factory=list)
    """What the flow had sent itself and not yet delivered, as messages for a resume to post."""

    @classmethod
    def begin(cls, graph: Graph, now: int) -> "Record":
        variables, overridden = dict(graph.variables.values), list(graph.overrides)
        fingerprint = _fingerprint(graph)
        return cls(fingerprint, False, variables, overridden, now, now, version=FORMAT_VERSION)

    def note_withheld(self, unit: str, start: datetime, end: datetime) -> None:
        ranges = self.withheld.setdefault(unit, [])
        if ranges and start <= ranges[-1][1]:
            ranges[-1] = [min(start, ranges[-1][0]), max(end, ranges[-1][1])]
        else:
            ranges.append([start, end])

    @classmethod
    def load(cls, store: Store, name: str) -> "Record | None":
        with noticing_damage(store):
            stored = store.record(name)
            return cls(**unpack(stored)) if stored else None

    def packed(self) -> bytes:
        return pack_struct(self, ("variables", "withheld"))


def load_units(graph: Graph, mode: Mode, *, small_only: bool = False) -> dict[str, UnitState]:
    """The state of each stored unit. `small_only` leaves out tables that a summary stands for."""
    store, decode = mode.store, graph.variables.unpack
    with noticing_damage(store):
        units = {
            name: UnitState(name, Summary(**decode(data)), graph, mode)
            for _, _, name, data in store.rows(mode.name, SUMMARIES[0])
        }
        wanted = [name for name in units if not (small_only and _is_large(units[name]))]
        if len(wanted) == len(units):
            rows = store.rows(mode.name)
        else:
            rows = (row for name in wanted for row in store.rows(mode.name, name))
        for (unit, name), log in _logs(rows).items():
            table = units[unit].table(name)
            for number in range(len(log)):
                data = log.pop(number)
                table.load(decode(data), len(data))
    return units


def _is_large(unit: UnitState) -> bool:
    return unit.summary.status is not None


def _logs(rows: Iterable[Row]) -> dict[tuple[str, str], dict[int, bytes]]:
    logs: dict[tuple[str, str], dict[int, bytes]] = defaultdict(dict)
    for unit, table, number, data in rows:
        if (unit, table) != SUMMARIES:
            logs[unit, table][int(number)] = data
    return logs


@contextmanager
def noticing_damage(store: Store) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, KeyError) as error:
        way_out = "Restore it from a backup, or start over with --fresh."
        raise RunError(f"The state in {store.name} is damaged. {way_out}") from error


def type_name(unit: Unit) -> str:
    return type(unit).__name__


def _fingerprint(graph: Graph) -> str:
    parts: list[Any] = [sorted(map(str, graph.links)), str(graph.on_error)]
    parts.append(sorted(graph.variables.values.items()))
    for name, unit in sorted(graph.units.items()):
        settings = unit.given_settings() | {"description": ""}
        parts.append([name, type_name(unit), sorted(settings.items())])
        if "/" in name:
            variables = graph.namespace_of(name).variables.values
            parts.append([graph.folder_within(name), sorted(variables.items())])
    parts += sorted(graph.functions.items())
    return hashlib.sha256(_spelt(parts).encode()).hexdigest()


def _spelt(value: Any) -> str:
    """Text that is the same for equal settings in any process."""
    if isinstance(value, dict):
        return _spelt(list(value.items()))
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_spelt, value))}]"
    if callable(value):
        return function_name(value) + (function_version(value) if type(value) is partial else "")
    return repr(value).partition(" object at 0x")[0]
