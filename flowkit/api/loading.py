"""Reads a flow from a file in any format that flowkit can run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flowkit.model.draft import Draft
from flowkit.model.flow_file import draft_from
from flowkit.model.graph import Graph
from flowkit.model.includes import names_ports
from flowkit.model.json_file import read_document
from flowkit.values import FlowError, Problem

_TODO = "$todo"  # repeated from the importers, so that loading a native flow does not import them


@dataclass(eq=False, repr=False)
class _ImportedDraft(Draft):
    notes: list[str] = field(default_factory=list)
    """What behaves differently from the original."""

    def check(self, *, offline: bool = False) -> Graph:
        graph = super().check(offline=offline)
        graph.warnings[:0] = [Problem("", note) for note in self.notes]
        return graph


def load_draft(path: Path, variables: Mapping[str, Any] | None = None) -> Draft:
    document, problems = read_document(path)
    draft = draft_of(document, path.stem, path.absolute().parent, path.name)
    draft.problems[:0] = problems
    draft.overrides = dict(variables or {})
    return draft


def is_part(path: Path) -> bool:
    """Whether the file has `inputs` or `outputs`, and so is meant to run inside other flows."""
    return names_ports(_json_or_none(path))


def _json_or_none(path: Path) -> Any:
    try:
        return read_document(path)[0]
    except FlowError:
        return None


def default_state(folder: Path) -> Path:
    return folder / ".flowkit" / "state.db"


def is_stateless(state: object) -> bool:
    return state is None or str(state).strip().lower() == "none"


def draft_of(document: Any, name: str, folder: Path, subject: str = "") -> Draft:
    """The draft for a flow's JSON, a Devo Flow export or an Exosphere graph."""
    if isinstance(document, dict) and "units" not in document:
        from flowkit.importers import convert

        if imported := convert(document, name):
            draft = _native_draft(imported.document, name, folder, subject)
            return _ImportedDraft(**vars(draft), notes=imported.notes)
    return _native_draft(document, name, folder, subject)


def _native_draft(document: Any, name: str, folder: Path, subject: str) -> Draft:
    unfinished = _unfinished_units(document)
    if not unfinished:
        return draft_from(document, name, folder, subject)
    # An unfinished unit may still have another product's settings, so they are not checked.
    rest = {key: unit for key, unit in document["units"].items() if key not in unfinished}
    draft = draft_from({**document, "units": rest}, name, folder, subject)
    draft.unreadable.update(unfinished)
    for unit, left in unfinished.items():
        *earlier, last = left if isinstance(left, list) and left else [left or "nothing is left."]
        messages = [*earlier, f'{last} Then remove the unit\'s "{_TODO}" from the imported flow.']
        draft.problems += [Problem(unit, str(message)) for message in messages]
    return draft


def _unfinished_units(document: Any) -> dict[str, Any]:
    """What an import has left for a person to fill in, by unit."""
    units = document.get("units") if isinstance(document, dict) else None
    return {
        name: unit[_TODO]
        for name, unit in (units.items() if isinstance(units, dict) else ())
        if isinstance(unit, dict) and _TODO in unit
    }
