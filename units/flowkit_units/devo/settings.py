"""Devo's connection settings, which fall back on the variables that Devo's own tools read."""

import os
from collections.abc import Iterable, Mapping

from flowkit import Unit


def connection_settings(unit: Unit, variables: Mapping[str, str]) -> dict[str, str]:
    """The value of each setting, or else of its environment variable, or else empty text."""
    return {
        setting: (getattr(unit, setting) or os.environ.get(variable, "")).strip()
        for setting, variable in variables.items()
    }


def unset(
    needed: Iterable[str], found: Mapping[str, str], variables: Mapping[str, str]
) -> Iterable[tuple[str, str]]:
    for setting in needed:
        if not found[setting]:
            yield setting, f"a real run needs this setting, or the variable {variables[setting]}."
