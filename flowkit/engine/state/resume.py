"""Decides whether a stored run is resumed, begun anew or refused, and loads its state."""

import logging
import os
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from flowkit.engine.clock import SECOND
from flowkit.engine.mode import Mode
from flowkit.engine.state.edits import costly_edits, edit_of, state_settings
from flowkit.engine.state.exits import exit_is_unconfirmed, forget_exits, forget_failures
from flowkit.engine.state.format import SUMMARIES, Record, load_units, type_name
from flowkit.engine.state.migration import load_version_1, rewritten_letters
from flowkit.engine.state.outline import save_outline
from flowkit.engine.state.timers import TIMERS
from flowkit.engine.state.unit_state import LASTING, Summary, UnitState
from flowkit.model.graph import Graph
from flowkit.store import FORMAT_VERSION, Checkpoint
from flowkit.values import FlowError, Problem, to_datetime, to_text

log = logging.getLogger("flowkit")

_EVENT_TIME_SETTINGS = {"time_field", "timezone"}
"""An edit of one of these makes a unit's watermark meaningless."""


class CannotResume(FlowError):
    def __init__(self, name: str, obstacles: list[Problem]) -> None:
        head = Problem("", f'Cannot resume the unfinished run of "{name}":')
        ways = "--resume goes on anyway, --fresh starts over, --name runs a separate instance."
        super().__init__([head, *obstacles, Problem("", ways)])
        self.obstacles = obstacles

    def __reduce__(self) -> tuple[Any, ...]:
        return FlowError, (self.problems,)


class Finished(NamedTuple):
    """The finished run whose state a new one is about to replace."""

    launched: float
    stateful: set[str]
    """The units that it left with anything in their tables or timers."""


class Start(Struct):
    """The state that an invocation starts from."""

    record: Record
    first_checkpoint: Checkpoint
    """Deletes what is stored and not kept."""
    previous: Record | None = None
    """The record of the run that is resumed, if one is."""
    units: dict[str, UnitState] = field(default_factory=dict)
    lost: set[str] | None = None
    """The units whose state is not kept. None stands for all."""
    is_over: bool = False
    """Whether that run has finished, and only events from outside could give it more to do."""
    confirms: str = ""
    """The `exit_id` of a finished run that was killed, for this invocation to confirm."""
    replaces: Finished | None = None


class StoodBy(NamedTuple):
    """What a standby found when it began to wait."""

    last_ended_run: int | None


def find_start(
    graph: Graph, mode: Mode, *, small_only: bool = False, stood_by: StoodBy | None = None
) -> Start:
    """Writes nothing. Raises `CannotResume` if going on would mix or lose work."""
    start = _find_start(graph, mode, small_only, stood_by)
    if start.previous is None:
        forget_exits(mode.store, mode.name, start.first_checkpoint)
    else:
        start.first_checkpoint.messages += start.previous.unread
    start.record.invocation = os.urandom(8).hex()
    forget_failures(mode.store, mode.name, start.first_checkpoint)
    if not (mode.replay or mode.backfill):
        save_outline(graph, start.first_checkpoint)
    for name, unit in graph.units.items():
        if name not in start.units:
            start.units[name] = UnitState(name, Summary(type_name(unit)), graph, mode)
        state = start.units[name]
        state.edit = edit_of(graph, state)
        if state.edit and state.edit.changed & _EVENT_TIME_SETTINGS:
            for key in list(watermark := state.table("@watermark")):
                watermark.pop(key)
        if name not in mode.skip or not state.edit:  # a muted unit cannot set anything aside yet
            state.summary.settings = state_settings(graph, name)
    return start


def _find_start(graph: Graph, mode: Mode, small_only: bool, stood_by: StoodBy | None) -> Start:
    record = Record.begin(graph, mode.clock.flow_time())
    record.launched, record.skip, record.fresh = time.time(), list(mode.skip), mode.fresh
    start = Start(record, Checkpoint(b"", clear=True, cleared=[TIMERS]))
    old = None if mode.fresh and not stood_by else Record.load(mode.store, mode.name)
    if mode.fresh or (old and old.version < FORMAT_VERSION):  # dead letters outlive their run
        start.first_checkpoint.rewritten = list(rewritten_letters(graph, mode))
    if old is None:
        return start
    leader_finished = bool(stood_by and old.finished and old.started != stood_by.last_ended_run)
    if mode.fresh and not leader_finished:
        return start
    record.last_cause, record.unpruned = old.last_cause, old.unpruned
    same_flow = old.fingerprint == record.fingerprint
    killed_at_exit = same_flow and exit_is_unconfirmed(mode.store, mode.name, old)
    if old.version == FORMAT_VERSION:
        units = load_units(graph, mode, small_only=small_only)
    else:
        units = load_version_1(graph, mode)
    kept = {name: state for name, state in units.items() if _is_same_unit(state, graph)}
    if old.finished and not (mode.brief or leader_finished or killed_at_exit):
        start.units = {name: _lasting_part(state, graph, mode) for name, state in kept.items()}
        if old.version == FORMAT_VERSION and not mode.backfill:
            stateful = {name for name, state in kept.items() if state.holds_work}
            start.replaces = Finished(old.launched, stateful)
        return start
    start.is_over = old.finished and (same_flow or leader_finished) and not mode.held_open
    if mode.replay and old.replay_after_finish is not None:  # it may have left files to be written
        old.finished, start.is_over = old.replay_after_finish, False
    if killed_at_exit and not (stood_by or mode.brief):
        start.confirms = old.exit_id
    has_run = any(state.summary.begun for state in units.values())  # or it has only had a replay
    if not (mode.resume or start.is_over):
        obstacles = list(costly_edits(graph, kept))
        if has_run and not old.finished:
            obstacles += _other_obstacles(old, record, units, graph, mode)
        if obstacles:
            raise CannotResume(mode.name, obstacles)
    if mode.replay:  # the next run must still notice any edit
        start.record = record = replace(
            old, version=FORMAT_VERSION, replay_after_finish=old.finished
        )
    record.launched, record.withheld, record.fresh = old.launched, old.withheld, old.fresh
    if (record.fingerprint, record.skip) == (old.fingerprint, old.skip):
        record.series = old.series  # after an edit, the same ticks may go to other outputs
    record.started, record.dead_letters, record.finished = old.started, old.dead_letters, False
    start.previous, start.units, start.lost = old, kept, units.keys() - kept.keys()
    if old.version == FORMAT_VERSION:
        start.first_checkpoint = checkpoint = Checkpoint(b"")
        for name in start.lost:
            units[name].erase(checkpoint)
            checkpoint.rows.append((*SUMMARIES, name, None))
    return start


def announce_resume(mode: Mode, previous: Record) -> None:
    if mode.clock.virtual:
        log.info('Resuming "%s" from its last checkpoint.', mode.name)
        return
    when = to_datetime(previous.flow_time).isoformat(timespec="seconds")
    log.info('Resuming "%s" from its checkpoint of %s.', mode.name, when)
    if previous.flow_time - mode.clock.wall() > 60 * SECOND:
        log.warning("The clock is behind that, so nothing is due until it has caught up.")


def _is_same_unit(state: UnitState, graph: Graph) -> bool:
    return state.name in graph.units and type_name(graph.units[state.name]) == state.summary.type


def _lasting_part(old: UnitState, graph: Graph, mode: Mode) -> UnitState:
    new = UnitState(old.name, Summary(old.summary.type), graph, mode)
    for name, table in (old.tables | (old.version_1 or {})).items():
        for key, value in table.items() if name.startswith(LASTING) else ():
            new.table(name).save(key, value)
    return new


def _other_obstacles(
    old: Record, new: Record, units: dict[str, UnitState], graph: Graph, mode: Mode
) -> list[Problem]:
    changed = list(_changed_variables(old, new))
    obstacles = [*changed, *_lost_state(units, graph)]
    # A replay is meant to go through the mended flow.
    if old.fingerprint != new.fingerprint and not (changed or old.endless or mode.replay):
        mixed = "the flow was edited before its run ended, so results would be mixed."
        obstacles.append(Problem("", mixed))
    return obstacles


def _changed_variables(old: Record, new: Record) -> Iterator[Problem]:
    for name in dict.fromkeys(old.overridden + new.overridden):
        was, now = old.variables.get(name), new.variables.get(name)
        if was != now and name in old.variables:
            change = f'was "{to_text(was)}" in the unfinished run, and is "{to_text(now)}" now.'
            yield Problem(f"variable {name}", change)


def _lost_state(units: dict[str, UnitState], graph: Graph) -> Iterator[Problem]:
    for name, state in units.items():
        was = state.summary.type
        if state.holds_work and name not in graph.units:
            yield Problem(name, f"this {was} holds state, and is gone from the flow.")
        elif state.holds_work and not _is_same_unit(state, graph):
            now = type_name(graph.units[name])
            yield Problem(name, f"holds state as a {was}, and is a {now} now.")
