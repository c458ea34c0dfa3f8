"""Notices edits that change what a unit's stored state means. `flowkit.Stateful` is its side."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from zlib import crc32

from flowkit.engine.state.unit_state import UnitState
from flowkit.model.graph import Graph
from flowkit.model.protocols import Edit, Stateful
from flowkit.values import Problem, to_json


def state_settings(graph: Graph, name: str) -> dict[str, list[Any]]:
    """Each one's checksum, by which it is compared, and its JSON with secrets masked, to show.

    The masked text cannot be compared, since it changes whenever a secret does.
    """
    unit, variables = graph.units[name], graph.namespace_of(name).variables
    settings = dict(unit.state_settings()) if isinstance(unit, Stateful) else {}
    for key, value in settings.items():
        with suppress(ValueError):  # text whose variables were filled in at load may hold "#{"
            settings[key] = variables.substitute(value) if isinstance(value, str) else value
    path, folder = settings.get(unit.path_setting), graph.folder_within(name)
    if isinstance(path, str) and folder != "." and path != "-" and "://" not in path:
        settings[unit.path_setting] = Path(folder, path).as_posix()  # a part may have been moved
    return {
        key: [crc32(to_json(value)), to_json(variables.scrub(value)).decode()]
        for key, value in settings.items()
    }


def _was_and_is(graph: Graph, state: UnitState) -> tuple[dict[str, Any], dict[str, Any]]:
    """For a unit that now names no settings at all, those that were stored have become null."""
    was, now = state.summary.settings, state_settings(graph, state.name)
    if was and not now and isinstance(graph.units[state.name], Stateful):
        now = {key: [crc32(b"null"), "null"] for key in was}
    return was, now


def edit_of(graph: Graph, state: UnitState) -> Edit | None:
    """None if no such setting has changed. State that was stored without them is taken to fit."""
    was, now = _was_and_is(graph, state)
    changed = frozenset(key for key in was.keys() & now.keys() if was[key][0] != now[key][0])
    if not changed:
        return None
    held = {name for name, table in state.tables.items() if len(table)}
    held |= {name for name, counts in state.summary.timers.items() if counts[0]}
    return Edit(changed, frozenset(held), had_events=bool(state.summary.counts))


def costly_edits(graph: Graph, units: Mapping[str, UnitState]) -> Iterator[Problem]:
    """The edits that must not take effect unasked."""
    for name, state in units.items():
        unit, edit = graph.units[name], edit_of(graph, state)
        if edit and isinstance(unit, Stateful) and (cost := unit.cost_of(edit)):
            was, now = _was_and_is(graph, state)
            changes = (
                f'"{x}" was {was[x][1]}, and is {now[x][1]} now.' for x in sorted(edit.changed)
            )
            yield Problem(name, f"{' '.join(changes)} Undo that, or with --resume {cost}.")
