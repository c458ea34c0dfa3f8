"""Finds unit classes by their registered name, and anything by `module:name`."""

import functools
import importlib
import pkgutil
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from flowkit.values import did_you_mean

# The top-level modules that came from a flow's folder, so that two folders may each have a `jobs`.
_folder_of: dict[str, Path] = {}


@functools.cache
def registered_units() -> dict[str, str]:
    """The `module:Class` of each name under the `flowkit.units` entry point."""
    from importlib.metadata import entry_points

    return {entry.name: entry.value for entry in entry_points(group="flowkit.units")}


def unit_class(name: str, folder: Path | None = None) -> type[Any]:
    """The class for a unit's `type`."""
    if ":" in name:
        found: type[Any] = import_from(folder or Path.cwd(), name)
    elif name in registered_units():
        found = _import(registered_units()[name])
    else:
        hint = did_you_mean(name, registered_units()) or ' "flowkit units" lists the types.'
        raise ValueError(f'unknown type "{name}".{hint}')
    return found


def import_function(reference: object, folder: Path) -> Callable[..., Any]:
    """The callable that `module:name` names; a callable is returned as it is."""
    if isinstance(reference, str) and ":" not in reference:
        raise ValueError(f'"{reference}" does not name a function. Write "module:name".')
    found: object = import_from(folder, reference) if isinstance(reference, str) else reference
    if not callable(found):
        raise ValueError(f'"{reference}" is not a function.')
    return found


def import_from(folder: Path, reference: str) -> Any:
    _prefer_folder(reference.partition(":")[0].partition(".")[0], folder)
    return _import(reference)


def _import(reference: str) -> Any:
    try:
        return pkgutil.resolve_name(reference)
    except (Exception, SystemExit) as error:
        raise ValueError(f'cannot import "{reference}": {type(error).__name__}: {error}') from error


def _prefer_folder(package: str, folder: Path) -> None:
    if _folder_of.get(package) == folder:
        return
    importlib.invalidate_caches()
    if not package or PathFinder.find_spec(package, [str(folder)]) is None:
        return
    if package in _folder_of:
        for name in [name for name in sys.modules if name.partition(".")[0] == package]:
            del sys.modules[name]
    if package not in sys.modules:
        _folder_of[package] = folder
        # It stays on the path, as a script's folder does, for imports that the module makes later.
        sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
