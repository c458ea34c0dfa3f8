"""Notices changes to files by polling, which also works on network and container volumes."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from flowkit.model.json_file import read_file
from flowkit.values import FlowError


def fingerprint(path: str, contents: bytes | None) -> str:
    """It covers the real folder, so that pointing a link at a new release counts as a change."""
    folder = os.fsencode(os.path.realpath(Path(path).parent))
    return "" if contents is None else hashlib.sha256(folder + b"\0" + contents).hexdigest()


def fingerprints(paths: Iterable[str]) -> dict[str, str]:
    return {path: fingerprint(path, _contents(path)) for path in paths}


def _contents(path: str) -> bytes | None:
    try:
        return read_file(Path(path))
    except FlowError:
        return None


class FileWatch:
    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = list(paths)
        self._seen: list[object] | None = None
        self._reported: list[object] | None = None

    def may_have_changed(self) -> bool:
        """True at first, and after each change, once two calls in a row find the files the same.

        So files that are still being written, or replaced one by one, are left until that is done.
        """
        before, self._seen = self._seen, list(map(_signature, self._paths))
        if before != self._seen or self._seen == self._reported:
            return False
        self._reported = self._seen
        return True


class Contents:
    """Files as they were loaded. One that is only touched, or saved unchanged, has not changed."""

    def __init__(self, loaded: dict[str, str]) -> None:
        self._fingerprints, self._watch = loaded, FileWatch(loaded)

    def have_changed(self) -> bool:
        """Since they were loaded, or since this last said so."""
        before = self._fingerprints
        if self._watch.may_have_changed():
            self._fingerprints = fingerprints(before)
        return self._fingerprints != before


def _signature(path: str) -> object:
    try:
        found = os.stat(path)  # noqa: PTH116 (this runs for every file, all day)
    except OSError:
        return None
    return found.st_mtime_ns, found.st_ctime_ns, found.st_size, found.st_ino
