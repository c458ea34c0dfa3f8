"""Reads the JSON of a flow file into a `Draft`."""

from pathlib import Path
from typing import Any

from flowkit.model.draft import Draft
from flowkit.model.includes import Document, Includes
from flowkit.model.overrides import references_in
from flowkit.model.part import Part
from flowkit.model.registry import unit_class
from flowkit.model.unit import Unit
from flowkit.values import FlowError, Problem, did_you_mean

FORMAT_VERSION = 1

_KEYS: dict[str, type] = {
    "$schema": str,
    "flowkit": int,
    "name": str,
    "description": str,
    "variables": dict,
    "inputs": dict,
    "outputs": dict,
    "units": dict,
    "links": list,
    "on_error": str,
    "limits": dict,
    "layout": dict,
    "tests": list,
}
_SHAPES: dict[Any, str] = {str: "text", int: "a whole number", dict: "an object", list: "a list"}


def draft_from(document: Any, name: str, folder: Path, subject: str = "") -> Draft:
    """Whatever can be read of a flow's JSON and its parts, with the problems of the rest."""
    if not isinstance(document, dict):
        raise FlowError([Problem("", 'a flow is a JSON object with "units".')], subject or name)
    completed = Includes(document, folder / (subject or name)).document
    return _draft_of(completed, Draft(name, folder, subject), {})


def _draft_of(document: Document, draft: Draft, parts: dict[Document, Draft]) -> Draft:
    """Fill in the draft. `parts` are those made so far, since one file may be used many times."""
    name = draft.name
    top = {key: value for key, value in document.value.items() if _fits(key, value, draft.problems)}
    if top.get("flowkit", FORMAT_VERSION) != FORMAT_VERSION:
        reason = f"this flowkit reads format {FORMAT_VERSION}, not {top['flowkit']}. Upgrade it."
        raise FlowError([Problem("flowkit", reason)], draft.subject or name)
    if document.value.get("units") is None:
        draft.problems.append(Problem("units", "is missing. It holds each unit under its name."))
    draft.problems += document.problems
    draft.unreadable |= document.unreadable
    draft.name = top.get("name") or name
    draft.description = top.get("description", "")
    draft.variables = top.get("variables", {})
    draft.problems += references_in(draft.variables)
    draft.on_error = top.get("on_error")
    draft.limits = top.get("limits", {})
    draft.tests = top.get("tests", ())
    draft.inputs, draft.outputs = top.get("inputs", {}), top.get("outputs", {})
    for unit_name, written in top.get("units", {}).items():
        try:
            if unit_name in document.parts:
                draft.units[unit_name] = _part_from(written, document.parts[unit_name], parts)
            elif unit_name not in document.unreadable:
                draft.units[unit_name] = _unit_from(written, draft.folder)
        except ValueError as error:
            draft.problems.append(Problem(f"{unit_name}.type", str(error)))
            draft.unreadable.add(unit_name)
    for index, link in enumerate(top.get("links", ())):
        if isinstance(link, str):
            draft.links.append(link)
        else:
            draft.problems.append(Problem(f"links[{index}]", 'write a link as "A.port -> B.port".'))
    return draft


def _fits(key: str, value: Any, problems: list[Problem]) -> bool:
    if key not in _KEYS:
        hint = did_you_mean(key, _KEYS) or f" It has: {', '.join(_KEYS)}."
        problems.append(Problem(key, f'a flow has no "{key}".{hint}'))
    elif isinstance(value, _KEYS[key]):
        return True
    elif value is not None:
        problems.append(Problem(key, f"must be {_SHAPES[_KEYS[key]]}."))
    return False


def _unit_from(written: Any, folder: Path) -> Unit:
    if not isinstance(written, dict) or not isinstance(written.get("type"), str):
        raise ValueError('is missing. A unit is an object such as {"type": "Sink"}.')
    cls = unit_class(written["type"], folder)
    if not (isinstance(cls, type) and issubclass(cls, Unit)):
        raise ValueError(f'"{written["type"]}" is not a subclass of flowkit.Unit.')
    return cls(**_settings_in(written))


def _part_from(written: dict[str, Any], document: Document, parts: dict[Document, Draft]) -> Part:
    if document not in parts:
        blank = Draft(Path(document.label).stem, document.folder, document.label)
        try:
            parts[document] = _draft_of(document, blank, parts)
        except FlowError as error:
            raise ValueError(f"{document.label}: {error.problems[0].message}") from None
    return Part(parts[document], _settings_in(written))


def _settings_in(unit: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in unit.items() if key != "type"}
