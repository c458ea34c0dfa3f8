"""What the page shows while a flow is typed: its problems, its ports and its schedules."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from flowkit import Schedule
from flowkit.api.loading import is_part
from flowkit.model.flow_file import draft_from
from flowkit.model.json_file import read_document
from flowkit.model.part import Part, parts_among
from flowkit.model.reference import describe_part, describe_unit
from flowkit.model.registry import flow_modules, registered_units
from flowkit.model.unit import Unit
from flowkit.testing.flow_tests import read_tests
from flowkit.values import FlowError
from flowkit_editor.flow_text import FlowText
from flowkit_units.time.tick_settings import TickSettings

_TIMES_SHOWN = 5
_modified_at: dict[Path, int | None] = {}


def check(flow: FlowText) -> dict[str, Any]:
    """The findings of `flowkit check`, and as much about the units as can be known."""
    _forget_edited_modules()
    units: dict[str, Unit] = {}
    problems: list[dict[str, Any]] = []
    try:
        draft = flow.draft()
        units |= draft.units
        graph = draft.check()
        units |= {name: unit for name, unit in graph.units.items() if name in units}
        problems += [asdict(warning) | {"warning": True} for warning in graph.warnings]
        if draft.tests:
            read_tests(draft)
    except FlowError as error:
        problems[:0] = [asdict(problem) for problem in error.problems]
    _note_modules()
    types = flow.unit_types()
    by_type = {types[name]: unit for name, unit in units.items() if name in types}
    parts = parts_among(by_type)
    parts |= _parts_on_offer(flow.path, [part.label for part in parts.values()])
    return {
        "problems": problems,
        "ports": {
            name: {"type": types.get(name), **ports}
            for name, unit in units.items()
            if (ports := _ports_of(unit))
        },
        "types": [
            describe_unit(name, type(unit)) | {"group": "custom"}
            for name, unit in by_type.items()
            if name not in registered_units() and name not in parts
        ]
        + [describe_part(name, part) for name, part in parts.items()],
    }


def timetable(flow: FlowText, name: str) -> dict[str, Any] | None:
    """A unit's schedule in words, with its next times. None if `check` has a problem with it."""
    try:
        draft = flow.draft()
        alone = replace(draft, units={name: draft.units[name]}, links=[], on_error=None)
        unit = replace(alone, inputs={}, outputs={}, problems=[]).check().units.get(name)
    except (FlowError, KeyError):
        return None
    if not (isinstance(unit, TickSettings) and unit.entries()):
        return None
    entries, timezone, dialect = unit.timetable().arguments
    schedule = Schedule(entries, timezone=timezone, dialect=dialect)
    times = [time.astimezone(schedule.zone) for time in _next_ticks(unit)]
    return {
        "description": schedule.description,
        "dialect": schedule.dialect,
        "zone": str(schedule.zone),
        "warnings": schedule.warnings,
        "times": [f"{time:%a %Y-%m-%d %H:%M:%S} {time.isoformat()[-6:]}" for time in times],
    }


def _next_ticks(unit: TickSettings) -> Iterator[datetime]:
    """The first that a run would wait for, if it began now. Past ticks count towards `limit`."""
    now = datetime.now(UTC)
    start = now if unit.start is None else unit.read_instant(unit.start)
    count = _TIMES_SHOWN
    if unit.limit is not None:
        past = unit.timetable().count(start + unit.shift(), now, unit.alignment() or start)
        count = min(count, unit.limit - past)
    time = now
    for _ in range(count):
        # A keyed Scheduler's own method answers for any key, and not for its schedule.
        if (tick := TickSettings.tick_from(unit, time, now)) is None:
            return
        yield tick
        time = tick + timedelta.resolution


def _parts_on_offer(flow: Path, used: list[str]) -> dict[str, Part]:
    """The other parts in the folder `parts`. Their units are not read, as that imports code."""
    found = {}
    for path in sorted((flow.parent / "parts").rglob("*.json*")):
        label = path.relative_to(flow.parent).as_posix()
        if label not in used and is_part(path):
            with suppress(FlowError):
                document, _ = read_document(path)
                draft = draft_from(document | {"units": {}}, path.stem, path.parent)
                found[f"./{label}"] = Part(draft, {})
    return found


def _ports_of(unit: Unit) -> dict[str, list[str]] | None:
    with suppress(Exception):  # they may depend on a setting that is still wrong
        inputs, outputs = dict.fromkeys(unit.input_ports()), dict.fromkeys(unit.output_ports())
        return {"inputs": list(map(str, inputs)), "outputs": list(map(str, outputs))}
    return None


def _modified(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None


def _note_modules() -> None:
    for path in flow_modules().values():
        _modified_at.setdefault(path, _modified(path))


def _forget_edited_modules() -> None:
    if any(_modified(path) != known for path, known in _modified_at.items()):
        _modified_at.clear()
        for name in flow_modules():
            del sys.modules[name]
