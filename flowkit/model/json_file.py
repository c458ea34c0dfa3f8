"""Reads the JSON that people write, which may have comments and trailing commas."""

import io
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from flowkit.model.limits import MIB
from flowkit.values import MAX_DEPTH, FlowError, Problem, read_fraction

_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(?P<blank>//.*|/\*[\s\S]*?\*/)|/\*[\s\S]*")
# The second branch leaves the comma of "[,]" in place, for the parser to refuse.
_TRAILING_COMMA = re.compile(rf"{_STRING}|[\[{{]\s*+,|(?P<blank>,)(?=\s*+[\]}}])")

_pinned: ContextVar[dict[str, bytes | None] | None] = ContextVar("pinned", default=None)


@contextmanager
def pinning(files: dict[str, bytes | None]) -> Iterator[None]:
    """Have `read_file` take what `files` has in place of the disk, and add what it reads there.

    So one version of a flow can be loaded again after an edit. None stands for a failed read.
    """
    token = _pinned.set(files)
    try:
        yield
    finally:
        _pinned.reset(token)


def read_file(path: Path) -> bytes:
    """The bytes of a flow file, or of a file that it includes, up to the limit."""
    if (files := _pinned.get()) is None:
        return _read(path)
    if (data := files.setdefault(str(path), None)) is None:
        data = files[str(path)] = _read(path)
    return data


def _read(path: Path) -> bytes:
    limit = int(os.environ.get("FLOWKIT_FLOW_BYTES", 16 * MIB))
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        lacks_extension = isinstance(error, FileNotFoundError) and Path(f"{path}.json").is_file()
        hint = f' Did you mean "{path}.json"?' if lacks_extension else ""
        problem = Problem("", f"cannot read it: {error.strerror}.{hint}")
        raise FlowError([problem], str(path)) from None
    if len(data) > limit:
        reason = f"it is over {limit:,} bytes, the limit set by FLOWKIT_FLOW_BYTES."
        raise FlowError([Problem("", reason)], path.name)
    return data


def decoded(data: bytes) -> str:
    """A file's text, with "\\n" for each kind of line break."""
    try:
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8. Save the file in that encoding.") from None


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
            _as_strict_json(decoded(data) if isinstance(data, bytes) else data),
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
    except ArithmeticError:
        raise ValueError("a number in it has too large an exponent.") from None
    except RecursionError:
        raise ValueError(f"it nests deeper than {MAX_DEPTH} levels.") from None


def _as_strict_json(text: str) -> str:
    """Comments and trailing commas become spaces, so that an error keeps its line and column."""

    def blanked(found: re.Match[str]) -> str:
        return re.sub(r".", " ", found[0]) if found["blank"] else found[0]

    return _TRAILING_COMMA.sub(blanked, _COMMENT.sub(blanked, text))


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
    rest = error.doc[error.pos :]
    if not error.doc.strip():
        return " The file is empty."
    if rest.startswith("/*"):
        return " This comment is never closed with */."
    if rest.startswith("#"):
        return " A comment starts with //."
    if rest.startswith(("'", "\u201c")):
        return " Use straight double quotes."
    if not error.doc.lstrip().startswith(("{", "[")):
        return " The file must hold an object, in { }."
    if not error.doc.rstrip().endswith("}") or not rest or error.msg.startswith("Unterminated"):
        return " The file ends too early: it may be only half written."
    return ""
