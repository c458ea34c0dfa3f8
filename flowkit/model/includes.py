"""Reads the files that a flow names: its parts, and the text of each `{"$file": PATH}`.

Nothing here imports a flow's code, so any process may ask what a flow includes.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct, field

from flowkit.model.json_file import decoded, parse_document, read_file
from flowkit.model.part import MAX_NESTING, TOO_DEEP
from flowkit.values import FlowError, Problem

T = TypeVar("T")

FILE = "$file"
PART_PATH = re.compile(r"[/\\]|\.[Jj][Ss][Oo][Nn][Cc]?$")
"""Found in a `type` that is a path."""


class Document(Struct, eq=False):
    """One file of a flow, with the text of each `$file` put in."""

    value: Any
    folder: Path
    label: str
    """What messages call the file: its path from the folder of the outermost flow."""
    problems: list[Problem] = field(default_factory=list)
    parts: dict[str, "Document"] = field(default_factory=dict)
    """By the name of the unit that each one is. A file that is used twice is read once."""
    unreadable: set[str] = field(default_factory=set)
    """The units that need a file which could not be read."""


def names_ports(document: Any) -> bool:
    """Whether this JSON is that of a part."""
    return isinstance(document, dict) and not document.keys().isdisjoint({"inputs", "outputs"})


class Includes:
    """A flow's JSON, and all that it includes."""

    def __init__(self, value: Any, path: Path) -> None:
        self.files: dict[Path, Any] = {}
        """Each included file's JSON or text. It is None if the file could not be read."""
        self._folder = _identity(path).parent
        self._parts: dict[Path, Document] = {}
        self._open = {_identity(path): path.name}
        """The label of each file that leads to the one being read, and its own."""
        self.document = self._completed(Document(value, path.parent, path.name))

    def _completed(self, document: Document) -> Document:
        if not isinstance(document.value, dict):
            return document
        units = document.value.get("units")
        document.value = {
            key: value if key == "units" else self._with_files(value, key, document)
            for key, value in document.value.items()
        }
        if isinstance(units, dict):
            units = {name: self._unit(name, unit, document) for name, unit in units.items()}
            document.value["units"] = units
        return document

    def _unit(self, name: str, written: Any, document: Document) -> Any:
        known = len(document.problems)
        unit = self._with_files(written, name, document)
        path = unit.get("type") if isinstance(unit, dict) else None
        if isinstance(path, str) and PART_PATH.search(path):
            try:
                document.parts[name] = self._part(document.folder / path)
            except ValueError as error:
                document.problems.append(Problem(f"{name}.type", str(error)))
        if len(document.problems) > known:
            document.unreadable.add(name)
        return unit

    def _part(self, path: Path) -> Document:
        key = _identity(path)
        label = self._label(key)
        if key in self._open:
            loop = [*self._open.values(), label][list(self._open).index(key) :]
            raise ValueError(f"{label} includes itself: {' > '.join(loop)}.")
        if len(self._open) > MAX_NESTING:
            raise ValueError(TOO_DEEP)
        if key not in self._parts:
            value, repeats = self._read(key, label, parse_document)
            if not isinstance(value, dict):
                raise ValueError(f'{label}: a part is a JSON object with "units".')
            self.files[key], self._open[key] = value, label
            self._parts[key] = self._completed(Document(value, key.parent, label, repeats))
            del self._open[key]
        return self._parts[key]

    def _with_files(self, value: Any, where: str, document: Document) -> Any:
        if isinstance(value, list):
            return [self._with_files(x, f"{where}[{i}]", document) for i, x in enumerate(value)]
        if not isinstance(value, dict):
            return value
        if value.keys() != {FILE}:
            return {k: self._with_files(x, f"{where}.{k}", document) for k, x in value.items()}
        try:
            return self._text(value[FILE], document.folder)
        except ValueError as error:
            document.problems.append(Problem(where, str(error)))
            return ""

    def _text(self, written: Any, folder: Path) -> str:
        if not isinstance(written, str) or "#{" in written:
            raise ValueError(f'"{FILE}" takes a path with no variables, such as "orders.sql".')
        key = _identity(folder / written)
        if not isinstance(text := self.files.get(key), str):
            # Editors end a file with a line break, which would spoil a URL or a header.
            text = self._read(key, self._label(key), decoded).removesuffix("\n")
            self.files[key] = text
        return text

    def _read(self, path: Path, label: str, parse: Callable[[bytes], T]) -> T:
        self.files.setdefault(path, None)
        try:
            return parse(read_file(path))
        except FlowError as error:
            raise ValueError(f"{label}: {error.problems[0].message}") from None
        except ValueError as error:
            raise ValueError(f"{label}: {error}") from None

    def _label(self, path: Path) -> str:
        is_below = path.is_relative_to(self._folder)
        return (path.relative_to(self._folder) if is_below else path).as_posix()


def _identity(path: Path) -> Path:
    """The same for each spelling of a path.

    A link to the file itself is not followed: paths in it start from where it appears to be.
    """
    return Path(os.path.realpath(path.parent), path.name)
