"""Reads the JSON of a flow file into a `Draft`."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flowkit.expressions import secret_names
from flowkit.model.draft import Draft
from flowkit.model.limits import MIB
from flowkit.model.registry import unit_class
from flowkit.model.unit import Unit
from flowkit.values import MAX_DEPTH, FlowError, Problem, did_you_mean, read_fraction

FORMAT_VERSION = 1

_KEYS: dict[str, type] = {
    "$schema": str,
    "flowkit": int,
    "name": str,
    "description": str,
    "variables": dict,
    "units": dict,
    "links": list,
    "on_error": str,
    "limits": dict,
    "layout": dict,
    "tests": list,
}
_SHAPES: dict[Any, str] = {str: "text", int: "a whole number", dict: "an object", list: "a list"}


def read_file(path: Path) -> bytes:
    """A flow file's bytes, up to the limit."""
    limit = int(os.environ.get("FLOWKIT_FLOW_BYTES", 16 * MIB))
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise FlowError([Problem("", f"cannot read it: {error.strerror}.")], str(path)) from None
    if len(data) > limit:
        reason = f"it is over {limit:,} bytes, the limit set by FLOWKIT_FLOW_BYTES."
        raise FlowError([Problem("", reason)], path.name)
    return data


def read_document(path: Path) -> tuple[Any, list[Problem]]:
    """A JSON file's value, and a problem for each key that it repeats."""
    data = read_file(path)
    try:
        return parse_document(data)
    except ValueError as error:
        raise FlowError([Problem("", str(error))], path.name) from None


def parse_document(data: bytes | str) -> tuple[Any, list[Problem]]:
    repeats: dict[int, tuple[object, list[str]]] = {}

    def as_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        made = dict(pairs)
        if len(made) < len(pairs):
            counts = Counter(key for key, _ in pairs)
            repeats[id(made)] = made, [key for key in made if counts[key] > 1]
        return made

    try:
        document = json.loads(
            data,
            object_pairs_hook=as_dict,
            parse_float=read_fraction,
            parse_constant=_refuse_constant,
        )
        return document, [
            Problem(f"{where}.{key}".lstrip(".").removeprefix("units."), "is written twice.")
            for where, value in _containers(document, "", 1)
            for key in repeats.get(id(value), (None, []))[1]
        ]
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise ValueError(f"{place} is not valid JSON: {error.msg}.{_json_hint(error)}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8. Save the file in that encoding.") from None
    except ArithmeticError:
        raise ValueError("a number in it has too large an exponent.") from None
    except RecursionError:
        raise ValueError(f"it nests deeper than {MAX_DEPTH} levels.") from None


def draft_from(document: Any, name: str, folder: Path, subject: str = "") -> Draft:
    """Whatever can be read of a flow's JSON, with the problems of the rest."""
    if not isinstance(document, dict):
        raise FlowError([Problem("", 'a flow is a JSON object with "units".')], subject or name)
    draft = Draft(name, folder, subject)
    top = {key: value for key, value in document.items() if _fits(key, value, draft.problems)}
    if top.get("flowkit", FORMAT_VERSION) != FORMAT_VERSION:
        reason = f"this flowkit reads format {FORMAT_VERSION}, not {top['flowkit']}. Upgrade it."
        raise FlowError([Problem("flowkit", reason)], subject or name)
    if document.get("units") is None:
        draft.problems.append(Problem("units", "is missing. It holds each unit under its name."))
    draft.name = top.get("name") or name
    draft.description = top.get("description", "")
    draft.variables = top.get("variables", {})
    draft.problems += _references_in(draft.variables)
    draft.on_error = top.get("on_error")
    draft.limits = top.get("limits", {})
    draft.tests = top.get("tests", ())
    for unit_name, written in top.get("units", {}).items():
        try:
            draft.units[unit_name] = _unit_from(written, folder)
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


def _references_in(variables: dict[str, Any]) -> Iterator[Problem]:
    """A value is used as it is, so a reference in it would be sent on as plain text."""
    for name, value in variables.items():
        text = str(value)
        references = [f"#{{env:{secret}}}" for secret in secret_names(text)]
        references += [each for each in re.findall(r"#\{\w+\}", text) if each[2:-1] in variables]
        if references:
            advice = "Write that in the settings that need it."
            yield Problem(f"variable {name}", f"a variable cannot hold {references[0]}. {advice}")


def _unit_from(written: Any, folder: Path) -> Unit:
    if not isinstance(written, dict) or not isinstance(written.get("type"), str):
        raise ValueError('is missing. A unit is an object such as {"type": "Sink"}.')
    cls = unit_class(written["type"], folder)
    if not (isinstance(cls, type) and issubclass(cls, Unit)):
        raise ValueError(f'"{written["type"]}" is not a subclass of flowkit.Unit.')
    return cls(**{key: value for key, value in written.items() if key != "type"})


def _containers(value: Any, where: str, depth: int) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, dict | list):
        return
    if depth > MAX_DEPTH:
        raise RecursionError
    yield where, value
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _containers(item, f"{where}.{key}", depth + 1)


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON number.")


def _json_hint(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not error.doc.strip():
        return " The file is empty."
    if rest.startswith(("//", "/*", "#")):
        return ' JSON has no comments: use "description".'
    if before.endswith(",") and rest.startswith(("}", "]")):
        return " Remove the comma before it."
    if rest.startswith(("'", "\u201c")):
        return " Use straight double quotes."
    return ""
