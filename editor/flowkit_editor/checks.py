"""What the page shows while a flow is typed: its problems, its ports and its schedules."""

import sys
from contextlib import suppress
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

from flowkit import Schedule
from flowkit.api.loading import is_part
from flowkit.expressions import Variables
from flowkit.model.flow_file import draft_from
from flowkit.model.json_file import read_document
from flowkit.model.part import Part, parts_among
from flowkit.model.reference import describe_part, describe_unit
from flowkit.model.registry import flow_modules, registered_units
from flowkit.model.settings import SettingsReader
from flowkit.model.unit import Unit
from flowkit.values import FlowError
from flowkit_editor.flow_text import FlowText

_TIMES_SHOWN = 5
_modified_at: dict[Path, int | None] = {}


def check(flow: FlowText) -> dict[str, Any]:
    """The findings of `flowkit check`, and as much about the units as can be known."""
    _forget_edited_modules()
    units: dict[str, Unit] = {}
    try:
        draft = flow.draft()
        units |= draft.units
        graph = draft.check()
        units |= {name: unit for name, unit in graph.units.items() if name in units}
        problems = [asdict(warning) | {"warning": True} for warning in graph.warnings]
    except FlowError as error:
        problems = [asdict(problem) for problem in error.problems]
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


def timetable(flow: FlowText, unit: str) -> dict[str, Any] | None:
    """A unit's schedule in words, with its next times. None if `check` has a problem with it."""
    try:
        draft = flow.draft()
        reader = SettingsReader(Variables(draft.variables), draft.folder)
        cron, schedules, timezone, dialect = (
            reader.read(Any, getattr(draft.units[unit], setting, None), setting)
            for setting in ("cron", "schedules", "timezone", "dialect")
        )
        schedule = Schedule(schedules or cron, timezone=timezone, dialect=dialect)
    except (FlowError, KeyError):
        return None
    times = islice(schedule.times(), _TIMES_SHOWN)
    return {
        "description": schedule.description,
        "dialect": schedule.dialect,
        "zone": str(schedule.zone),
        "warnings": schedule.warnings,
        "times": [f"{time:%a %Y-%m-%d %H:%M:%S} {time.isoformat()[-6:]}" for time in times],
    }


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
