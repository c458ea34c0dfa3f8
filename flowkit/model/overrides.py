"""The values that a flow's variables get from outside: from `--var`, `--vars` or Python."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from flowkit.expressions import as_type_of, secret_names
from flowkit.model.includes import Includes
from flowkit.model.json_file import read_document
from flowkit.values import FlowError, Problem, did_you_mean


class FromFile(NamedTuple):
    """A value from a file of variables. Many flows share that, so a flow need not declare it."""

    value: Any
    file: Path


def read_vars(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The variables in a file, as `--vars` reads it, to give to `Flow.load`."""
    path = Path(path)
    written, problems = read_document(path)
    if not isinstance(written, dict):
        shape = 'a file of variables is a JSON object, such as {"LIMIT": 500}.'
        raise FlowError([Problem("", shape)], str(path))
    document = Includes({"variables": written}, path.absolute()).document
    values = document.value["variables"]
    if problems := [*problems, *document.problems, *references_in(values)]:
        raise FlowError(problems, str(path))
    return {name: FromFile(value, path) for name, value in values.items()}


def references_in(variables: Mapping[str, Any]) -> Iterator[Problem]:
    """Only secrets are filled in, so a reference to a variable would be sent on as plain text."""
    for name, value in variables.items():
        if others := [x for x in re.findall(r"#\{(\w+)\}", str(value)) if x in variables]:
            advice = "Write that in the settings that need it."
            yield Problem(f"variable {name}", f"a variable cannot hold #{{{others[0]}}}. {advice}")


def typed_overrides(
    given: Mapping[str, Any], defaults: Mapping[str, Any], problems: list[Problem]
) -> dict[str, Any]:
    """Those that the flow declares, each as the type of its default."""
    overrides = {}
    for name, written in given.items():
        value = written.value if isinstance(written, FromFile) else written
        try:
            if name in defaults:
                # A secret gets its type when it is read, since what is returned here is stored.
                is_secret = secret_names(str(value))
                overrides[name] = value if is_secret else as_type_of(defaults[name], value)
            elif not isinstance(written, FromFile):
                hint = did_you_mean(name, defaults) or ' Declare it under "variables".'
                raise ValueError(f"the flow has no such variable.{hint}")
        except ValueError as error:
            problems.append(Problem(f"variable {name}", str(error)))
    return overrides


def likely_misspelt(given: Mapping[str, Any], defaults: Mapping[str, Any]) -> Iterator[Problem]:
    """A warning for each name in a file that is close to a variable which keeps its default."""
    unset = defaults.keys() - given.keys()
    for name, written in given.items():
        is_unused = isinstance(written, FromFile) and name not in defaults
        if is_unused and (hint := did_you_mean(name, unset, cutoff=0.8)):
            yield Problem(f"variable {name}", f"{written.file} sets it, but it is not used.{hint}")
