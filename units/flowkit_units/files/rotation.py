"""Finds, by their names, the archives that log rotation has made of a file."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple

_STAMP_START = re.compile(r"[._-](?=\d)")
_STAMP = re.compile(r"(\d[\dT._-]*?)(\.[^.\d][^.]*)?")
_LONGEST_COUNTER = 4
_SHORTEST_DATE = 8


class Archive(NamedTuple):
    """A file that is named like an archive, such as `app.log.2.gz` or `app-20260301.log`."""

    path: Path
    scheme: str
    """The name with its number left out. All the archives of one file have the same."""
    age: int
    """Higher for an older one."""
    is_certain: bool
    """False for a name like `worker-1.log`, which may as well be another program's live log."""


def as_archive(path: Path) -> Iterator[tuple[Path, Archive]]:
    """Each file of which `path` could be an archive."""
    name = path.name.removesuffix(".gz")
    for separator in _STAMP_START.finditer(name):
        if found := _STAMP.fullmatch(name, separator.end()):
            stamp, suffix = found.groups("")
            digits = re.sub(r"\D", "", stamp)
            is_counter = len(digits) <= _LONGEST_COUNTER  # counters grow with age, dates with youth
            scheme = f"{separator[0]}{'N' if is_counter else 'DATE'}{suffix}"
            age = int(digits) if is_counter else -int(digits)
            is_certain = not suffix or len(digits) >= _SHORTEST_DATE
            if stem := name[: separator.start()]:
                yield path.with_name(stem + suffix), Archive(path, scheme, age, is_certain)


def scheme_of(path: Path, original: Path) -> str | None:
    """How `path` is named as an archive of `original`, if it is."""
    return next((archive.scheme for of, archive in as_archive(path) if of == original), None)


def stat_of(path: Path) -> os.stat_result | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        return path.stat()
    return None


def inode_of(path: Path) -> int:
    """0 for a file that is not there."""
    with suppress(OSError):
        return path.lstat().st_ino
    return 0


class Folders:
    """Lists each folder at most once, so that a look at many files takes linear time."""

    def __init__(self) -> None:
        self._archives: dict[Path, dict[Path, list[Archive]]] = {}
        self._inodes: dict[Path, dict[int, Path]] = {}
        self._first_seen: dict[Path, list[int]] = {}

    def archives(self, path: Path) -> list[Archive]:
        """The newest first. A `.gz` beside its source is left out, as it is still being written."""
        if path.parent not in self._archives:
            found, paths = defaultdict(list), set(_listing(path.parent))
            for other in paths:
                if other.suffix != ".gz" or other.with_suffix("") not in paths:
                    for original, archive in as_archive(other):
                        found[original].append(archive)
            self._archives[path.parent] = found
        archives = sorted(self._archives[path.parent].get(path, []), key=lambda each: each.age)
        if path not in self._first_seen:
            self._first_seen[path] = [inode_of(each.path) for each in archives]
        return archives

    def have_moved(self, path: Path) -> bool:
        """Whether an archive was renamed or compressed since the folder was listed."""
        inodes = [inode_of(each.path) for each in self.archives(path)]
        return inodes != self._first_seen[path] or 0 in inodes

    def with_inode(self, folder: Path, inode: int) -> Path | None:
        if folder not in self._inodes:
            self._inodes[folder] = {}
            for path in _listing(folder):
                with suppress(OSError):
                    if S_ISREG((stat := path.stat()).st_mode):
                        self._inodes[folder][stat.st_ino] = path
        return self._inodes[folder].get(inode)


def _listing(folder: Path) -> list[Path]:
    with suppress(OSError):
        return list(folder.iterdir())
    return []
