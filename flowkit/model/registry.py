"""Finds unit classes by their registered name, and anything by `module:name`."""

import functools
import importlib
import pkgutil
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any, ClassVar

from flowkit.values import did_you_mean

_OUR_PACKAGES = ("flowkit", "flowkit_units", "flowkit_editor")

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
    if not _prefer_folder(reference.partition(":")[0].partition(".")[0], folder):
        return _import(reference)
    before = set(sys.modules)
    found = _import(reference)
    beside = {name for name in sys.modules.keys() - before if _came_from(folder, name)}
    _folder_of.update(dict.fromkeys(beside, folder))
    return found


def module_folders() -> dict[str, str]:
    """The folder of each module that came from beside a flow or a part."""
    return {name: str(folder) for name, folder in list(_folder_of.items())}


def flow_modules() -> dict[str, Path]:
    """The files of the modules that were imported from the folder of a flow or a part."""
    found, folders = {}, set(module_folders().values())
    for name, module in list(sys.modules.items()):
        package, file = name.partition(".")[0], getattr(module, "__file__", None) or ""
        for folder in filter(file.startswith, () if package in _OUR_PACKAGES else folders):
            path = Path(file)
            if path == Path(folder, f"{package}.py") or path.is_relative_to(Path(folder, package)):
                found[name] = path
    return found


def use_module_folders(folders: dict[str, str]) -> None:
    """Have a worker find each of these modules where its parent did, whatever else has its name."""
    if _FolderFinder not in sys.meta_path:
        sys.meta_path.insert(0, _FolderFinder)
    _FolderFinder.folders |= folders
    sys.path += [folder for folder in set(folders.values()) if folder not in sys.path]


class _FolderFinder:
    folders: ClassVar[dict[str, str]] = {}

    @classmethod
    def find_spec(cls, name: str, *_: Any) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [cls.folders[name]]) if name in cls.folders else None


def _import(reference: str) -> Any:
    try:
        return pkgutil.resolve_name(reference)
    except (Exception, SystemExit) as error:
        raise ValueError(f'cannot import "{reference}": {type(error).__name__}: {error}') from error


def _prefer_folder(package: str, folder: Path) -> bool:
    """Returns whether the package is now to be imported from that folder, for the first time."""
    if _folder_of.get(package) == folder and package in sys.modules:
        return False
    importlib.invalidate_caches()
    if not _is_in(folder, package):
        return False
    hidden = {name for name, home in _folder_of.items() if home != folder and _is_in(folder, name)}
    for name in [name for name in sys.modules if name.partition(".")[0] in hidden]:
        # A worker would import the other folder's module by this name. Renamed, it is sent whole.
        sys.modules.pop(name).__name__ = f"{name} in {_folder_of[name.partition('.')[0]]}"
    for name in hidden:
        del _folder_of[name]
    if package in sys.modules:
        return False
    _folder_of[package] = folder
    # It stays on the path, as a script's folder does, for imports that the module makes later.
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    return True


def _came_from(folder: Path, module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None)
    return file in (str(folder / f"{module}.py"), str(folder / module / "__init__.py"))


def _is_in(folder: Path, module: str) -> bool:
    is_top_level = module and "." not in module
    return bool(is_top_level and PathFinder.find_spec(module, [str(folder)]))
