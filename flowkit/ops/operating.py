"""Looks at a flow and talks to it through its store, whether or not it is running.

`name` is the name under which the flow keeps its state. A graph checked `offline` will do.
"""

from datetime import UTC, datetime
from typing import Any

from flowkit.engine.control.messages import control_topic_of, post_trigger
from flowkit.engine.control.pause import is_paused, post_pause
from flowkit.engine.mode import Mode
from flowkit.engine.node import Node
from flowkit.engine.run import Run
from flowkit.engine.state.exits import last_failure
from flowkit.engine.state.format import Record, type_name
from flowkit.engine.state.history import BACKFILL
from flowkit.model.graph import Graph
from flowkit.model.protocols import Scheduled
from flowkit.ops import dead_letters
from flowkit.ops.health import assess
from flowkit.ops.history_report import last_ended, open_ticks
from flowkit.ops.serving import current_note, facts_of
from flowkit.store import Store
from flowkit.values import (
    Event,
    FlowError,
    Problem,
    did_you_mean,
    to_datetime,
    to_micros,
)


def status(graph: Graph, store: Store, name: str) -> dict[str, Any]:
    """How the run stood at its last checkpoint. Writes nothing. Times are datetimes."""
    record = Record.load(store, name)
    backfills = {each: backfill_facts(store, each) for each in backfills_of(store, name)}
    facts = {"flow": name, "name": name, "state": store.name, **_standing(store, name, record)}
    facts["dead_letters"] = dead_letters.count(store, name)
    facts["error"] = None if facts["running"] else last_failure(store, name)
    facts["paused"] = is_paused(store, name)
    facts["mail"] = store.backlog(control_topic_of(name), 0)
    facts["units"] = _units(graph, store, name) if record else {}
    facts["backfills"] = list(backfills.values())
    facts["last_outcome"] = last_ended(graph, store, name)
    unfinished = [run for run, it in {name: facts, **backfills}.items() if not it["finished"]]
    under_way = {run: open_ticks(graph, store, run) for run in unfinished}
    facts["open_ticks"] = [tick for ticks in under_way.values() for tick in ticks]
    coming = (unit.get("next_tick") for unit in facts["units"].values())
    facts["next_tick"] = min((x for x in coming if isinstance(x, datetime)), default=None)
    facts["serving"] = (note := current_note(store, name)) and facts_of(note)
    endless = record.endless if record else graph.endless
    facts |= assess(graph, facts, under_way.get(name, []), endless=endless)
    scrubbed: dict[str, Any] = graph.variables.scrub(facts)
    return scrubbed


def backfills_of(store: Store, name: str) -> list[str]:
    """The names under which a flow's backfills keep their state."""
    return store.flows(name + BACKFILL)


def set_paused(store: Store, name: str, *, paused: bool) -> bool:
    """Returns whether that is a change."""
    if changes := is_paused(store, name) != paused:
        post_pause(store, name, paused=paused)
    return changes


def trigger(graph: Graph, store: Store, name: str, unit: str | None = None) -> str:
    """Ask a schedule, by default the only one, for an extra tick now. Returns the unit's name.

    A flow that is not running emits the tick in its next run.
    """
    schedules = {key: each for key, each in graph.units.items() if isinstance(each, Scheduled)}
    if unit is None and len(schedules) == 1:
        [unit] = schedules
    if not graph.units:
        problem = "it has never run, so its schedules are not known."
    elif not schedules:
        problem = 'it has no Scheduler or Generator. Start a unit with "flowkit send".'
    elif unit is None:
        problem = f"it has several schedules. Name one of: {', '.join(schedules)}."
    elif unit not in schedules:
        hint = did_you_mean(unit, schedules) or f" It has: {', '.join(schedules)}."
        problem = f'it has no schedule "{unit}".{hint}'
    elif reason := schedules[unit].trigger_problem():
        raise FlowError([Problem(f"cannot trigger {unit}", reason)])
    else:
        post_trigger(store, name, unit, to_micros(datetime.now(UTC)))
        return unit
    raise FlowError([Problem(f'cannot trigger "{name}"', problem)])


def _standing(store: Store, name: str, record: Record | None) -> dict[str, Any]:
    return {
        "running": store.running(name),
        "finished": bool(record and record.finished),
        "started": record and to_datetime(record.started),
        "checkpoint": record and to_datetime(record.flow_time),
        "dead_letters": store.count_dead_letters(name),
        "open": sum(record.open_ticks.values()) if record else 0,
    }


def backfill_facts(store: Store, name: str) -> dict[str, Any]:
    start, end = map(datetime.fromisoformat, name.rpartition(BACKFILL)[2].split("/"))
    facts = _standing(store, name, Record.load(store, name))
    del facts["started"]  # in virtual time, and so the same as "from"
    return {"from": start, "to": end, **facts}


def _units(graph: Graph, store: Store, name: str) -> dict[str, Event]:
    """A unit with much state has its status in its summary. Any other is opened and asked."""
    run = Run(graph, Mode(store, True, name, resume=True, replay=True))
    run.restore(small_only=True)
    run.open_units([node for node in run.nodes.values() if node.state.summary.status is None])
    return {node.name: _unit(node) for node in run.nodes.values()}


def _unit(node: Node) -> Event:
    stored = node.state.summary.status
    facts = {"type": type_name(node.unit), "counts": node.earlier_counts}
    return facts | (node.status() if stored is None else stored)
