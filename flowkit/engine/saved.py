"""The stored form of a run, and the rules for going on from it."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

from flowkit.engine.node import Node
from flowkit.expressions import names_a_secret
from flowkit.model.graph import Graph
from flowkit.model.unit import Unit
from flowkit.store import Store
from flowkit.values import FlowError, Problem, RunError, pack, to_text, unpack

UNIT_TABLE = "@unit"
LASTING = "!"
"""Starts the name of a table that is kept from one run to the next."""


class CannotResume(FlowError):
    def __init__(self, name: str, obstacles: list[Problem]) -> None:
        head = Problem("", f'Cannot resume the unfinished run of "{name}":')
        ways = "--resume goes on anyway, --fresh starts over, --name runs a separate instance."
        super().__init__([head, *obstacles, Problem("", ways)])
        self.obstacles = obstacles

    def __reduce__(self) -> tuple[Any, ...]:
        return FlowError, (self.problems,)


@dataclass
class Record:
    """The account of a run that is not any one unit's."""

    fingerprint: str
    endless: bool
    variables: dict[str, Any]
    overridden: list[str]
    started: int
    flow_time: int
    finished: bool = False
    dead_letters: int = 0

    @classmethod
    def begin(cls, graph: Graph, now: int) -> "Record":
        variables = dict(graph.variables.values)
        return cls(_fingerprint(graph), False, variables, list(graph.overrides), now, now)

    @classmethod
    def load(cls, store: Store, name: str) -> "Record | None":
        with _noticing_damage(store):
            stored = store.record(name)
            return cls(**unpack(stored)) if stored else None

    def packed(self) -> bytes:
        return pack(asdict(self))


@dataclass
class SavedUnit:
    type: str = ""
    begun: bool = False
    lane: list[str] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)
    tables: dict[str, dict[str, Any]] = field(default_factory=dict)
    outdated: list[tuple[str, str]] = field(default_factory=list)
    """The table and key of each row that must be stored again: see `names_a_secret`."""

    @property
    def holds_work(self) -> bool:
        return any(not table.startswith((LASTING, "@pace")) for table in self.tables)


def load_units(store: Store, name: str, graph: Graph) -> dict[str, SavedUnit]:
    units: dict[str, SavedUnit] = {}
    with _noticing_damage(store):
        for unit, table, key, stored in store.rows(name):
            saved = units.get(unit) or units.setdefault(unit, SavedUnit())
            value = graph.variables.unpack(stored)
            if table == UNIT_TABLE:
                vars(saved).update(value)
            else:
                saved.tables.setdefault(table, {})[key] = value
                if names_a_secret(stored):
                    saved.outdated.append((table, key))
    return units


@contextmanager
def _noticing_damage(store: Store) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        way_out = "Restore it from a backup, or start over with --fresh."
        raise RunError(f"The state in {store.name} is damaged. {way_out}") from error


def unit_row(node: Node, earlier_counts: dict[str, int]) -> tuple[str, str, str, bytes]:
    counts = dict(earlier_counts)
    for name, count in node.counts().items():
        counts[name] = counts.get(name, 0) + count
    facts = {"type": type_name(node.unit), "begun": node.begun, "lane": node.lane, "counts": counts}
    return node.name, UNIT_TABLE, "", pack(facts)


def type_name(unit: Unit) -> str:
    return type(unit).__name__


def obstacles(
    old: Record, new: Record, saved: dict[str, SavedUnit], graph: Graph
) -> Iterable[Problem]:
    """The reasons why resuming would mix or lose work."""
    same_variables = True
    for name in dict.fromkeys(old.overridden + new.overridden):
        was, now = old.variables.get(name), new.variables.get(name)
        if was != now and name in old.variables:
            change = f'was "{to_text(was)}" in the unfinished run, and is "{to_text(now)}" now.'
            yield Problem(f"variable {name}", change)
            same_variables = False
    for name, unit in saved.items():
        if unit.holds_work and name not in graph.units:
            yield Problem(name, f"this {unit.type} holds state, and is gone from the flow.")
        elif unit.holds_work and unit.type != type_name(graph.units[name]):
            now = type_name(graph.units[name])
            yield Problem(name, f"holds state as a {unit.type}, and is a {now} now.")
    if old.fingerprint != new.fingerprint and same_variables and not old.endless:
        yield Problem("", "the flow was edited before its run ended, so results would be mixed.")


def _fingerprint(graph: Graph) -> str:
    parts: list[Any] = [sorted(map(str, graph.links)), str(graph.on_error)]
    parts.append(sorted(graph.variables.values.items()))
    for name, unit in sorted(graph.units.items()):
        settings = unit.given_settings() | {"description": ""}
        parts.append([name, type_name(unit), sorted(settings.items())])
    return hashlib.sha256(_spelt(parts).encode()).hexdigest()


def _spelt(value: Any) -> str:
    """Text that is the same for equal settings in any process."""
    if isinstance(value, dict):
        return _spelt(list(value.items()))
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_spelt, value))}]"
    if callable(value):
        return str(getattr(value, "__qualname__", type(value).__name__))
    return repr(value).partition(" object at 0x")[0]
