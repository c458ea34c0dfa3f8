"""Works out whether the files that two units write may be the same file."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from flowkit.expressions import FunctionText, Variables, split_template
from flowkit.model.hooks import methods
from flowkit.model.protocols import Claim
from flowkit.model.unit import Unit
from flowkit.values import Problem, to_text

_HOLE = re.compile("\x01[0-9a-f]*\x01")
"""Stands for an expression while a path is resolved. Event data never holds a control character."""


class PathPattern(Struct, dict=True):
    """A unit's claim, with its variables filled in and its path made absolute."""

    unit: str
    claim: Claim
    resolved: str

    @cached_property
    def is_templated(self) -> bool:
        return bool(_HOLE.search(self.resolved))

    @cached_property
    def regex(self) -> re.Pattern[str]:
        if isinstance(self.claim.path, FunctionText):
            return re.compile(".*")
        return re.compile(r"[^/\\]*".join(map(re.escape, _HOLE.split(self.resolved))))


def path_patterns(
    units: Mapping[str, Unit], variables: Variables, folder: Path
) -> Iterator[PathPattern]:
    for name, unit in units.items():
        for claim in methods(unit).claims():
            if isinstance(claim.path, FunctionText):  # it may give any path
                yield PathPattern(name, claim, f"\x01{name.encode().hex()}\x01")
                continue
            pieces = list(split_template(claim.path))
            pieces[::2] = [to_text(variables.substitute(text)) for text in pieces[::2]]
            pieces[1::2] = [f"\x01{''.join(x.split()).encode().hex()}\x01" for x in pieces[1::2]]
            path = folder / "".join(pieces)
            is_stream = pieces == ["-"] or (os.path.exists(path) and not path.is_file())  # noqa: PTH110
            if not is_stream:
                yield PathPattern(name, claim, real_path(path))


def real_path(path: Path) -> str:
    return os.path.normcase(os.path.realpath(path))


def plain_clashes(patterns: Iterable[PathPattern]) -> Iterator[Problem]:
    """Those between equal paths or templates. Any other shows only when a file is opened."""
    first: dict[str, PathPattern] = {}
    for pattern in patterns:
        other = first.setdefault(pattern.resolved, pattern)
        if other.unit != pattern.unit and (pattern.claim.alone or other.claim.alone):
            yield clash(pattern.unit, pattern.claim.setting, other.unit, "this file")


def clash(unit: str, setting: str, other: str, file: str) -> Problem:
    return Problem(
        f"{unit}.{setting}",
        f"{other} writes {file} too, and one would spoil the other's rows. "
        f"Link all the events to {other}, or choose another file.",
    )
