"""The schedules of a Scheduler with `key`, for any process, whether or not the flow is running."""

import builtins
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import tzinfo
from itertools import islice
from typing import Any

from flowkit.cron import Schedule
from flowkit.engine.clock import Clock
from flowkit.engine.state.shared_rows import SharedRows
from flowkit.expressions import Variables
from flowkit.model.copies import copied_event
from flowkit.model.graph import Graph
from flowkit.model.protocols import Scheduled, SharesTable
from flowkit.model.registry import unit_class
from flowkit.model.state import Key, to_key
from flowkit.ops.stored import StoredFlow
from flowkit.store import Store
from flowkit.values import Event, FlowError, Problem, check_fits, copied, did_you_mean
from flowkit.values.zones import zone_name


class Schedules:
    """What `connect(...).schedules(unit)` gives. Any thread may call its methods.

    A change is stored, and shows in every process, when its call returns. An entry is a dict with
    `key`, `cron`, `timezone`, `fields`, `paused` and `next_tick`.
    """

    def __init__(self, flow: StoredFlow, name: str, on_change: Callable[[], None]) -> None:
        self._flow, self._name, self._on_change = flow, name, on_change
        self._known: tuple[SharesTable, Variables] | None = None
        with flow.reading() as store:
            self._rows(store)

    def set(
        self,
        key: Any,
        cron: str | Mapping[str, Any] | builtins.list[Any] | Schedule | None = None,
        *,
        at: Any = None,
        timezone: str | tzinfo | None = None,
        fields: Any = None,
    ) -> Event:
        """Give a key a schedule, or the one instant `at`, and `fields` for its ticks to carry.

        What is left out is the Scheduler's own. An identical call changes nothing. A different one
        keeps the counter and the pause.
        """
        given = {"key": key, "cron": cron, "at": at, "timezone": timezone, "fields": fields}
        return self.set_all([given])[0]

    def set_all(self, entries: Iterable[Mapping[str, Any]]) -> builtins.list[Event]:
        """`set` for each of some entries, in one transaction: all of them are set, or none."""
        changes = [(to_key(entry.get("key")), _setting(entry)) for entry in entries]
        return [entry for _, entry in self._change(changes) if entry]

    def get(self, key: Any) -> Event | None:
        """None if the key has no schedule."""
        with self._reading() as rows:
            row = rows.get(key := to_key(key))
            return row and rows.unit.shown(key, row)

    def list(self, *, after: Any = None, limit: int | None = None) -> builtins.list[Event]:
        """The entries in the order of their keys: all, or the first `limit` after a key."""
        if limit is not None and limit < 0:
            raise FlowError([Problem("limit", "is negative. Leave it out for all schedules.")])
        with self._reading() as rows:
            found = islice(rows.items(None if after is None else to_key(after)), limit)
            return [rows.unit.shown(key, row) for key, row in found]

    def pause(self, key: Any) -> Event:
        """Hold a key's ticks. After `unpause`, `catch_up` says which of them are still emitted."""
        return self._switch(key, "pause")

    def unpause(self, key: Any) -> Event:
        return self._switch(key, "unpause")

    def delete(self, key: Any) -> bool:
        """Remove a key's schedule, with any ticks that it missed, and say whether it had one."""
        return self._change([(to_key(key), {"action": "delete"})])[0][0]

    def _switch(self, key: Any, action: str) -> Event:
        [(_, entry)] = self._change([(key := to_key(key), {"action": action})])
        if entry is None:
            raise FlowError([Problem("key", f"{self._name} has no schedule for {key!r}.")])
        return entry

    def _change(
        self, changes: builtins.list[tuple[Key, Event]]
    ) -> builtins.list[tuple[bool, Event | None]]:
        """Store those that change anything. Returns, for each, whether it did and its entry."""
        now, new, outcomes = {"time": Clock().now()}, [], []
        latest: dict[Key, Event | None] = {}
        with self._reading() as rows:
            for key, change in changes:
                old = latest[key] if key in latest else rows.get(key)
                try:
                    row = latest[key] = rows.unit.merged(key, old, change | now)
                except FlowError as error:
                    whose = f"{self._name}[{key!r}]"
                    problems = (Problem(f"{whose}.{x.where}", x.message) for x in error.problems)
                    raise FlowError(problems) from None
                if row is not old:
                    new.append((key, change | now))
                outcomes.append((row is not old, row and rows.unit.shown(key, row)))
        if new:
            self._rows(self._flow.store()).post(new)
            self._on_change()
        return outcomes

    @contextmanager
    def _reading(self) -> Iterator[SharedRows]:
        with self._flow.reading() as store:
            yield self._rows(store)

    def _rows(self, store: Store) -> SharedRows:
        if self._known is None and ((graph := self._flow.graph(store)).units or self._flow.draft):
            self._known = _keyed_unit(graph, self._name), graph.variables
        unit, variables = self._known or (_unknown_unit(), Variables())
        return SharedRows(store, self._flow.name, self._name, unit, variables)


def report(
    flow: StoredFlow, unit: str | None, key: str | None, limit: int | None
) -> list[list[Event]]:
    """For the command line: each unit's entries, with its name and with secrets masked."""
    with flow.reading() as store:
        graph = flow.graph(store)
        if not (names := [unit] if unit else list(_keyed_units(graph))):
            raise FlowError([Problem(flow.name, 'the flow has no Scheduler with a "key".')])
        found = []
        for name in names:
            rows = SharedRows(store, flow.name, name, _keyed_unit(graph, name), graph.variables)
            chosen = islice(rows.items(), limit) if key is None else _spelt_as(key, rows)
            found.append([{"unit": name} | rows.unit.shown(*each) for each in chosen])
    masked: list[list[Event]] = graph.variables.scrub(found)
    return masked


def _spelt_as(text: str, rows: SharedRows) -> Iterator[tuple[Key, Event]]:
    """A command line cannot tell a number from text."""
    is_number = re.fullmatch(r"-?[0-9]{1,18}", text)
    for key in [to_key(int(text)), text] if is_number else [text]:
        if row := rows.get(key):
            yield key, row


def _unknown_unit() -> SharesTable:
    """Stands for any unit of a flow that is known only by name, and has never run.

    It may have a schedule of its own, though not one of which a tick can be foretold.
    """
    unit: SharesTable = unit_class("Scheduler")(key="key", schedules=[{"at": 0}])
    return unit


def _keyed_units(graph: Graph) -> dict[str, SharesTable]:
    return {
        name: unit
        for name, unit in graph.units.items()
        if isinstance(unit, Scheduled) and isinstance(unit, SharesTable) and unit.shares_table()
    }


def _keyed_unit(graph: Graph, name: str) -> SharesTable:
    if name in (keyed := _keyed_units(graph)):
        return keyed[name]
    hint = did_you_mean(name, keyed) or (f" It has: {', '.join(keyed)}." if keyed else "")
    problem = f'the flow has no Scheduler of this name with a "key".{hint}'
    raise FlowError([Problem(name, problem)])


def _setting(entry: Mapping[str, Any]) -> Event:
    """The change that sets an entry, in plain values."""
    cron, at, timezone = entry.get("cron"), entry.get("at"), entry.get("timezone")
    if at is not None and cron is not None:
        raise FlowError([Problem("at", "cannot stand beside a cron. Keep one of them.")])
    if isinstance(cron, Schedule):
        timezone, cron = timezone or cron.timezone, cron.as_list
    with _blaming("timezone"):
        timezone = zone_name(timezone) if isinstance(timezone, tzinfo) else timezone
    with _blaming("cron"):
        check_fits(cron := copied(cron if at is None else {"at": at}))
    with _blaming("fields"):
        check_fits(fields := {} if entry.get("fields") is None else copied_event(entry["fields"]))
    return {"action": "set", "cron": cron, "timezone": timezone, "fields": fields}


@contextmanager
def _blaming(argument: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise FlowError([Problem(argument, str(error))]) from None
