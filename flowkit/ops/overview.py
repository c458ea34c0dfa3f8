"""How each of many flows stands, for `flowkit status FOLDER` and the editor."""

import os
from collections.abc import Iterable
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path

from flowkit.api.loading import load_draft
from flowkit.ops.flow_files import is_flow_file, json_files, name_in, owner_first, same_name
from flowkit.ops.health import Facts, verdict
from flowkit.ops.operating import status
from flowkit.ops.serving import current_note, served_names
from flowkit.ops.stored import StoredFlow, location_of
from flowkit.store import Store
from flowkit.values import FlowError, RunError


def overview(paths: Iterable[Path], state: str | os.PathLike[str] | None = None) -> list[Facts]:
    """The status of each flow in these files and folders, with its `file`.

    A file that cannot be loaded is reported as failing, and hides no other. The code of a flow
    that is being served is not imported.
    """
    with ExitStack() as stack:

        @cache
        def store_in(folder: Path) -> Store:
            return store_at(location_of(state, folder))

        @cache
        def store_at(location: str | None) -> Store:
            stored = stack.enter_context(closing(StoredFlow("", location, None)))
            return stack.enter_context(stored.reading())

        served = cache(served_names)
        names: dict[Path, str] = {}
        for path in paths:
            folder = path if path.is_dir() else path.parent
            known = served(store_in(folder))
            for file in _flows_in(path, known) if path.is_dir() else [path]:
                names[file] = _name_of(file, known)
        owners: dict[tuple[Store, str], Path] = {}
        found: dict[Path, Facts] = {}
        for file in owner_first(names, lambda file: store_in(file.parent)):
            store, name = store_in(file.parent), names[file]
            is_served = bool(current_note(store, name) and store.running(name))
            found[file] = _status(file, store, name, by_outline=is_served) | {"file": str(file)}
            if not (owner := owners.setdefault((store, name), file)).samefile(file):
                found[file] |= verdict("failing", f"{file.name}: {same_name(name, owner)}")
        return [found[file] for file in names]


def status_if_served(file: Path, state: str | os.PathLike[str] | None = None) -> Facts | None:
    """That of the version which is served, even if its file can no longer be loaded."""
    if not file.is_file() or (location := location_of(state, file.parent)) is None:
        return None
    with closing(StoredFlow("", location, None)) as stored, stored.reading() as store:
        name = _name_of(file, served_names(store))
        note = current_note(store, name)
        if note is None or note.file != file.name:
            return None
        return _status(file, store, name, by_outline=bool(note.problem))


def _flows_in(folder: Path, served: dict[str, list[str]]) -> list[Path]:
    """A file that is served is among them, whatever an edit has made of it."""
    files = (folder / name for name in json_files(folder))
    return [file for file in files if file.name in served or is_flow_file(file)]


def _name_of(file: Path, served: dict[str, list[str]]) -> str:
    """That under which it is served, which a bad edit may have changed or made unreadable."""
    written, names = name_in(file), served.get(file.name, [])
    return names[0] if len(names) == 1 and written not in names else written or file.stem


def _status(file: Path, store: Store, name: str, *, by_outline: bool) -> Facts:
    """`by_outline` goes by what the last run stored of the flow, and not by its file."""

    def status_of(*, by_outline: bool) -> Facts:
        draft = None if by_outline else load_draft(file)
        return status(StoredFlow(name, None, draft).graph(store), store, name)

    try:
        return status_of(by_outline=by_outline)
    except (FlowError, RunError) as error:
        return status_of(by_outline=True) | verdict("failing", str(error))
