"""The files that are being followed, and how far each has been read."""

import os
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import count, islice
from pathlib import Path
from typing import Any

from flowkit import Context, Table
from flowkit_units.files.formats import is_gzip
from flowkit_units.files.reading.inputs import (
    FINGERPRINT_BYTES,
    READ_ERRORS,
    Fingerprint,
    InputFile,
    Rewritten,
)
from flowkit_units.files.reading.opening import position_in, start_reading
from flowkit_units.files.reading.reader import Reader
from flowkit_units.files.reading.settings import ReadsFiles
from flowkit_units.files.rotation import stat_of

MOST_OPEN_FILES = 128
"""The files that changed last are kept open, so that they can be read even once deleted."""


def stamp_of(stat: os.stat_result) -> tuple[int, ...]:
    """What any write to a file changes, and any rename or deletion too."""
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def open_to_follow(path: Path) -> InputFile:
    return InputFile(path, growing=not is_gzip(path))


class Tail:
    """One file. It can be closed at any time, and then goes on as it would after a restart."""

    def __init__(self, ctx: Context, settings: ReadsFiles, key: int, saved: dict[str, Any]) -> None:
        self._ctx = ctx
        self._settings = settings
        self.key = key
        self.name: str = saved["name"]
        """The name by which it was found. It keeps that when it is rotated."""
        self.inode: int = saved.get("inode", 0)
        self.broken: bool = saved.get("broken", False)
        """Whether its error has been reported, so that it is only watched for a fresh start."""
        self._position: dict[str, Any] | None = saved.get("position")
        self.home = ctx.path(self.name)
        self.path = self.home
        """Where it was last seen."""
        self.stamp: object = None
        """How its file stood at the last look."""
        self.is_behind = True
        """Whether its file may hold more than was read."""
        self.is_final = False
        """Whether nothing more will be written to it."""
        self.file: InputFile | None = None
        self._reader: Reader | None = None

    @property
    def position(self) -> dict[str, Any]:
        if self.file and self._reader:
            return position_in(self.file, self._reader)
        return self._position or {}

    @property
    def fingerprint(self) -> Fingerprint:
        return Fingerprint(*self.position.get("mark", ()))

    def saved(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "inode": self.inode,
            "broken": self.broken,
            "position": self.position,
        }

    def stat(self) -> os.stat_result | None:
        """None if it is closed, and no longer where it was."""
        stat = self.file.stat() if self.file else stat_of(self.path)
        return stat if stat and stat.st_ino == self.inode else None

    @property
    def is_replaced(self) -> bool:
        """Whether its open file is deleted, or kept only as the backup of an editor or of rsync."""
        return bool(self.file and (not self.file.stat().st_nlink or self.path.name.endswith("~")))

    def go_on_in(self, file: InputFile, fingerprint: Fingerprint | None = None) -> None:
        """Read `file` from this position. If it is a copy, `fingerprint` is what that holds."""
        self.close()
        position = self._position
        if position and fingerprint:
            position = position | {"mark": fingerprint}
        try:
            reader = start_reading(
                self._ctx, self.name, file, self._settings, position, follow=True
            )
        except READ_ERRORS:
            file.close()
            raise
        self.path, self.inode, self.file, self._reader = file.path, file.inode, file, reader
        self.is_final = self.is_final and self.path != self.home
        self.strengthen_fingerprint()

    def strengthen_fingerprint(self) -> None:
        """Note the file's first bytes before they are read, so that it can be found again."""
        if self.file and self.file.fingerprint.end < FINGERPRINT_BYTES:
            with suppress(*READ_ERRORS):  # reading will report it
                head = self.file.head()
                if head.first.startswith(self.file.fingerprint.first):
                    self.file.fingerprint = head

    def open(self) -> tuple[InputFile, Reader]:
        """Raises Rewritten if it was closed, and its file has since been moved or changed."""
        if not self.file:
            if not self.stat():
                raise Rewritten
            with closing(open_to_follow(self.path)) as file:
                if not file.fits(self.fingerprint):
                    raise Rewritten
            self.go_on_in(open_to_follow(self.path))
        assert self.file
        assert self._reader
        if self.is_final and self.file.growing:
            self.file.growing, self.file.size = False, self.file.stat().st_size
        return self.file, self._reader

    def close(self) -> None:
        self._position = self.position or None
        if self.file:
            self.file.close()
        self.file = self._reader = None


class Tails:
    """All the tails of a Source, oldest first. Each is a stored row, and few are kept open."""

    def __init__(self, ctx: Context, settings: ReadsFiles, state: Table[Any]) -> None:
        self._ctx = ctx
        self._settings = settings
        self._state = state
        self._rows = ctx.table("tails", dict)
        saved = dict(enumerate(state.get("tails", [])))  # version 0.1.0 stored them as one row
        self._unsaved = set(saved)
        saved |= {int(key): row for key, row in self._rows.items()}
        self._all = {key: Tail(ctx, settings, key, saved[key]) for key in sorted(saved)}
        self._keys = count(max(saved, default=-1) + 1)
        self._open: dict[Tail, None] = {}
        """In the order of their last use."""

    def __iter__(self) -> Iterator[Tail]:
        return iter(self._all.values())

    def __contains__(self, tail: Tail) -> bool:
        return tail.key in self._all

    def new(self, name: str) -> Tail:
        return Tail(self._ctx, self._settings, next(self._keys), {"name": name})

    def add(self, tail: Tail) -> None:
        self._all[tail.key] = tail
        self.used(tail)

    def used(self, tail: Tail) -> None:
        """Have the tail saved at the next checkpoint, and close the one used longest ago."""
        self._unsaved.add(tail.key)
        self._open.pop(tail, None)
        self._open[tail] = None
        for old in list(islice(self._open, max(0, len(self._open) - MOST_OPEN_FILES))):
            if not (old.is_behind and old.is_replaced):  # its last lines would be out of reach
                del self._open[old]
                old.close()

    def drop(self, tail: Tail) -> None:
        tail.close()
        del self._all[tail.key]
        self._open.pop(tail, None)
        self._unsaved.add(tail.key)

    def save(self) -> None:
        for key in self._unsaved:
            if key in self._all:
                self._rows.put(str(key), self._all[key].saved())
            else:
                self._rows.discard(str(key))
        self._unsaved.clear()
        self._state.discard("tails")

    def close(self) -> None:
        for tail in self:
            tail.close()
        self._open.clear()
