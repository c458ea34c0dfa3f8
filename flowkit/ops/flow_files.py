"""Finds the flows among the files of a folder, without importing any of their code."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from flowkit.model.includes import names_ports
from flowkit.model.json_file import parse_document, read_file
from flowkit.ops.serving import last_note
from flowkit.store import Store
from flowkit.values import FlowError

_KEYS_OF_A_FLOW = {"flowkit", "units", "links", "cells", "nodes"}
"""The last two are those of a Devo Flow export and an Exosphere graph."""
_STARTS_AS_DATA = re.compile(rb"\s*\[|\{.*\}\r?\n\{")
"""A list, or JSON Lines."""


def json_files(folder: Path) -> list[str]:
    """Hidden files are left out, since editors and deployment tools make them."""
    names = os.listdir(folder)  # noqa: PTH208 (a supervisor does this all day)
    return sorted(x for x in names if x.lower().endswith((".json", ".jsonc")) and x[0] != ".")


def flow_files(folder: Path) -> list[Path]:
    return list(filter(is_flow_file, (folder / name for name in json_files(folder))))


def is_flow_file(path: Path) -> bool:
    """False for parts, variables and data. A file that is not valid JSON may be a broken flow."""
    try:
        data = read_file(path)
    except FlowError:  # one that is too large is data, and one that cannot be read may be a flow
        return path.is_file() and not os.access(path, os.R_OK)
    if not data.strip() or _STARTS_AS_DATA.match(data):
        return False
    try:
        document, _ = parse_document(data)
    except ValueError:
        return True
    is_flow = isinstance(document, dict) and not _KEYS_OF_A_FLOW.isdisjoint(document)
    return is_flow and not names_ports(document)


def document_in(path: Path) -> dict[str, Any] | None:
    """None if the file holds no JSON object."""
    try:
        document, _ = parse_document(read_file(path))
    except ValueError:
        return None
    return document if isinstance(document, dict) else None


def name_in(path: Path) -> str | None:
    """The name of the flow in a file, or None if that cannot be read."""
    if (document := document_in(path)) is None:
        return None
    name = document.get("name")
    return name if name and isinstance(name, str) else path.stem


def owner_first(names: Mapping[Path, str], store_of: Callable[[Path], Store]) -> list[Path]:
    """Orders flow files by their right to a name or a port that several want.

    First come those that were served last time, and then those that are named as their flow is.
    """

    def rank(path: Path) -> tuple[bool, bool, bool, Path]:
        note = last_note(store_of(path), names[path])
        was_served = bool(note and note.file == path.name)
        return not was_served, not (note and note.invocation), path.stem != names[path], path

    return sorted(names, key=rank)


def same_name(name: str, other: Path) -> str:
    return f'name: the flow in {other.name} is named "{name}" too. Give each its own "name".'
