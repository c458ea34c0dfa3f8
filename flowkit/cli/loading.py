"""Loads the flows named on a command line, and reports the problems of all of them at once."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import click

from flowkit.api.loading import load_draft
from flowkit.cli.exits import Exit
from flowkit.cli.logs import log
from flowkit.model.draft import Draft
from flowkit.model.graph import Graph
from flowkit.model.registry import import_from
from flowkit.values import FlowError, Problem

T = TypeVar("T")

_IN_PYTHON = re.compile(r"(?:[\w.]+|.+\.py):[\w.]+(?<!\.json)")


def draft_at(path: Path) -> Draft:
    """A flow file, or with `module:name` a `Flow` that is built in Python."""
    if not _IN_PYTHON.fullmatch(reference := str(path)) or path.exists():
        return load_draft(path)
    from flowkit.flow import Flow

    module, _, name = reference.rpartition(":")
    folder = Path.cwd()
    if module.endswith(".py"):
        folder, module = Path(module).absolute().parent, Path(module).stem
    try:
        found = import_from(folder, f"{module}:{name}")
    except ValueError as error:
        raise FlowError([Problem("", str(error))]) from error
    if not isinstance(found, Flow):
        advice = f'it is of type {type(found).__name__}. Name a Flow, as in "{module}:flow".'
        raise FlowError([Problem(reference, advice)])
    return replace(found.draft)


def load_all(
    paths: Sequence[Path], variables: Mapping[str, str], check: Callable[[Draft], T]
) -> list[T]:
    """What `check` makes of each flow. A variable goes to the flows that declare it."""
    drafts: list[Draft] = []
    checked: list[T] = []
    for path in paths:
        with _reported():
            drafts.append(draft_at(path))
            drafts[-1].subject = str(path)
    declared = {name for draft in drafts for name in draft.variables}
    for draft in drafts:
        others = declared - draft.variables.keys()
        given = {name: value for name, value in variables.items() if name not in others}
        draft.overrides = draft.overrides | given
        with _reported():
            checked.append(check(draft))
    if len(checked) < len(paths):
        raise click.exceptions.Exit(Exit.BAD_INPUT)
    return checked


def load_to_run(
    paths: Sequence[Path], variables: Mapping[str, str], *, offline: bool
) -> list[tuple[Draft, Graph]]:
    return load_all(paths, variables, lambda draft: (draft, with_warnings(draft, offline=offline)))


def with_warnings(draft: Draft, *, offline: bool = False) -> Graph:
    graph = draft.check(offline=offline)
    for warning in graph.warnings:
        log.warning("%s: warning: %s", draft.subject, warning)
    return graph


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except FlowError as error:
        log.error("%s", error, exc_info=error)
