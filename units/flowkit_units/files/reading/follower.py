"""Follows files as they grow, are rotated and are truncated."""

import logging
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flowkit import Context, Event, Table
from flowkit_units.files.formats import is_gzip
from flowkit_units.files.reading.inputs import BLOCK, READ_ERRORS, Fingerprint, InputFile, Rewritten
from flowkit_units.files.reading.opening import matching, position_in, start_reading, unreadable
from flowkit_units.files.reading.reader import Reader
from flowkit_units.files.reading.rotation import (
    find_again,
    is_copy_of,
    open_to_follow,
    rotated_unseen,
)
from flowkit_units.files.reading.settings import ReadsFiles

# A program writes on to a renamed log until it is told to open the new one.
_QUIET_SECONDS_ONCE_SUCCEEDED = 5
_QUIET_SECONDS_OTHERWISE = 300

Listing = dict[str, os.stat_result]


@dataclass(eq=False)
class _Tail:
    name: str
    file: InputFile
    reader: Reader
    broken: bool = False
    """Its error has been reported, and it is only watched for a fresh start."""


class Follower:
    def __init__(self, ctx: Context, settings: ReadsFiles) -> None:
        self._ctx = ctx
        self._settings = settings
        self._paths = ctx.table("paths", bool)
        self._state: Table[Any] = ctx.table("following", object)
        self._tails: list[_Tail] = []
        self._to_read: list[_Tail] = []
        self._refused: set[tuple[str, int]] = set()
        self._last_seen: object = None
        self._looked: int | None = self._state.get("looked")

    def add(self, event: Event, path: str, *, is_glob: bool) -> None:
        self._paths.put(path, is_glob)

    def has_news(self) -> bool:
        """Changes nothing, so that following a quiet file causes no checkpoints."""
        return self._survey(self._listing()) != self._last_seen

    def pull(self) -> bool:
        if not self._to_read:
            self._look()
        if self._to_read:
            tail = self._to_read[0]
            try:
                if not self._advance(tail):
                    del self._to_read[0]
            except Rewritten:
                self._trace(tail)
                self._look()
        return bool(self._to_read)

    # Finding files

    def _listing(self) -> Listing:
        listing = {}
        for path, is_glob in self._paths.items():
            for name in matching(self._ctx, path) if is_glob else [path]:
                with suppress(FileNotFoundError, NotADirectoryError):
                    if not is_gzip(name):
                        listing[name] = self._ctx.path(name).stat()
        return listing

    def _survey(self, listing: Listing) -> object:
        stats = [*listing.values(), *(tail.file.stat() for tail in self._tails)]
        changes = {(each.st_ino, each.st_size, each.st_mtime_ns, each.st_mode) for each in stats}
        return changes, self._spent(listing)

    def _spent(self, listing: Listing) -> list[_Tail]:
        """Those that were rotated away, and to which nothing is written any more."""
        inodes = {stat.st_ino for stat in listing.values()}
        spent = []
        for tail in self._tails:
            if tail.file.inode not in inodes:
                succeeded = tail.name in listing and listing[tail.name].st_size
                quiet = _QUIET_SECONDS_ONCE_SUCCEEDED if succeeded else _QUIET_SECONDS_OTHERWISE
                if time.time() - tail.file.stat().st_ctime > quiet:
                    spent.append(tail)
        return spent

    def _look(self) -> None:
        if self._last_seen is None:
            for saved in self._state.get("tails", []):
                self._tails += self._pick_up(saved)
        since, self._looked = self._looked, time.time_ns()
        listing = self._listing()
        self._last_seen = self._survey(listing)
        for tail in list(self._tails):
            if tail.file.growing and not tail.file.fits(tail.file.fingerprint):
                self._trace(tail)
            elif not tail.file.fingerprint.end and _has_changed(tail, listing, since):
                self._drop(tail)  # with nothing read, a truncation would not show
        for tail in self._spent(listing):
            tail.file.growing = False
            tail.file.size = tail.file.stat().st_size
        known = {tail.file.inode for tail in self._tails}
        for name, stat in listing.items():
            if stat.st_ino not in known and not (since and self._is_a_copy(name)):
                self._take_on(name, stat.st_ino, since)
        self._to_read = list(self._tails)

    def _is_a_copy(self, name: str) -> bool:
        """One that a glob matches is left alone until its original is truncated."""
        return any(is_copy_of(tail.file, self._ctx.path(name)) for tail in self._tails)

    def _trace(self, tail: _Tail) -> None:
        """Go on in the copy of a file that was truncated."""
        place = self._tails.index(tail)
        self._drop(tail)
        self._tails[place:place] = self._pick_up(_saved(tail))

    def _pick_up(self, saved: dict[str, Any]) -> list[_Tail]:
        name, position = saved["name"], saved["position"]
        fingerprint = Fingerprint(*position["mark"])
        if file := find_again(self._ctx.path(name), saved["inode"], fingerprint):
            reader = start_reading(self._ctx, name, file, self._settings, position)
            return [_Tail(name, file, reader, saved["broken"])]
        if fingerprint.end:
            news = f"{name} was emptied or replaced, and no copy is beside it."
            self._ctx.log(f"{news} Any line added just before that is missed.", logging.WARNING)
        return []

    def _take_on(self, name: str, inode: int, since: int | None) -> None:
        path = self._ctx.path(name)
        earlier = [tail.file for tail in self._tails if tail.name == name]
        try:
            for each in [*(rotated_unseen(path, earlier, since) if since else []), path]:
                self._open(name, each)
        except READ_ERRORS as error:
            if not isinstance(error, FileNotFoundError) and (name, inode) not in self._refused:
                self._refused.add((name, inode))
                self._ctx.fail({"file": name}, unreadable(name, error))

    def _open(self, name: str, path: Path) -> None:
        file = open_to_follow(path)
        if any(tail.file.inode == file.inode for tail in self._tails):
            file.close()
            return
        try:
            reader = start_reading(self._ctx, name, file, self._settings)
        except READ_ERRORS:
            file.close()
            raise
        else:
            self._tails.append(_Tail(name, file, reader))

    # Reading

    def _advance(self, tail: _Tail) -> bool:
        """Read a block, and say whether there may be more."""
        try:
            if tail.broken:
                data = tail.file.read(BLOCK)
                more, ended = bool(data), data == b""
            else:
                tail.reader.advance()
                more, ended = not tail.reader.blocks.waiting, tail.reader.finished
        except Rewritten:
            raise
        except READ_ERRORS as error:
            if not tail.broken:
                self._ctx.fail({"file": tail.name}, unreadable(tail.name, error))
            tail.broken, more, ended = True, False, not tail.file.growing
        if ended:
            self._drop(tail)
        return more and not ended

    def _drop(self, tail: _Tail) -> None:
        self._tails.remove(tail)
        tail.file.close()

    # State

    def flush(self) -> None:
        if self._last_seen is not None:
            self._state.put("tails", list(map(_saved, self._tails)))
            self._state.put("looked", self._looked)

    def progress(self) -> tuple[float, float] | None:
        if not self._to_read:
            return None
        files = [tail.file for tail in self._tails]
        return sum(file.bytes_done() for file in files), sum(file.stat().st_size for file in files)

    def status(self) -> Event:
        lines = {
            each["name"]: each["position"]["line"] - 1 for each in self._state.get("tails", [])
        }
        return {"following": sorted(self._paths), "lines": lines}

    def close(self) -> None:
        for tail in self._tails:
            tail.file.close()
        self._tails, self._to_read = [], []


def _has_changed(tail: _Tail, listing: Listing, since: int | None) -> bool:
    stat = listing.get(tail.name)
    return bool(stat and since and stat.st_ino == tail.file.inode and stat.st_mtime_ns > since)


def _saved(tail: _Tail) -> dict[str, Any]:
    position = position_in(tail.file, tail.reader)
    return {
        "name": tail.name,
        "inode": tail.file.inode,
        "broken": tail.broken,
        "position": position,
    }
