"""Finds the file in which a tail goes on, after a rename, a copy, a truncation or a replacement.

Names only suggest where to look. A file is recognised by its fingerprint: the first KiB, and the
last KiB that was read. A fingerprint below 1 KiB is weak, as it may be only a header or a banner
with which every file of the series starts.
"""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from flowkit_units.files.formats import is_gzip
from flowkit_units.files.reading.inputs import (
    FINGERPRINT_BYTES,
    READ_ERRORS,
    Fingerprint,
    InputFile,
    Rewritten,
)
from flowkit_units.files.reading.tail import Tail, open_to_follow
from flowkit_units.files.rotation import Archive, Folders, scheme_of, stat_of

T = TypeVar("T")

_CLOCK_SLACK_NS = 2 * 10**9
"""File times are coarser than the clock."""
_COPY_SECONDS = 2
"""A file that has not grown for this long is no longer being copied into place."""


class Tracer:
    """Serves one look at the files. `since` is the time of the look before, in nanoseconds."""

    def __init__(self, since: int | None, listed: dict[int, Path], schemes: dict[str, str]) -> None:
        self._since = since
        self._listed = listed
        """The paths that are followed, by inode."""
        self._schemes = schemes
        """How the archives of each name have been seen to be named."""
        self._folders = Folders()
        self.taken: set[int] = set()
        """The inodes of the files that are known to be some tail's."""

    def is_sure_of(self, tail: Tail) -> bool:
        """False where only an inode, which a new file may reuse, and a weak fingerprint tell."""
        at_home = self._listed.get(tail.inode) == tail.home
        return bool(tail.file) or at_home or tail.fingerprint.end >= FINGERPRINT_BYTES

    def find_same_file(self, tail: Tail) -> bool:
        """Go on in the tail's own file, wherever that is now, if it still holds what was read."""
        home, fingerprint = tail.home, tail.fingerprint
        place = self._listed.get(tail.inode) or self._folders.with_inode(home.parent, tail.inode)
        if tail.inode in self.taken or (place and is_gzip(place) and not self.is_sure_of(tail)):
            return False
        # With nothing read, a truncation would not show, and any file would fit.
        is_archive = place and scheme_of(place, home)
        if not fingerprint.end and (place == home or not (tail.file or is_archive)):
            return False
        tail.path = place or tail.path
        try:
            file, _ = tail.open()
        except Rewritten:
            return False
        if not file.fits(fingerprint):
            return False
        if place == home and self._was_refilled(tail, fingerprint):
            return False
        tail.strengthen_fingerprint()
        self._settle(tail)
        return True

    def find_longer_copy(self, tail: Tail) -> bool:
        """Leave a file that was replaced for one that holds all of it, as rsync's result does."""
        whole = tail.open()[0].whole()
        archives = [path for path in self._trusted(tail.name, tail.home) if self._is_fresh(path)]
        return bool(whole.end) and any(
            self._move(tail, path, whole) for path in [*reversed(archives), tail.home]
        )

    def find_copy(self, tail: Tail) -> bool:
        """Go on in a copy of the tail's file: its replacement, or an archive, even compressed."""
        fingerprint = tail.fingerprint
        if not fingerprint.end:  # any file would fit
            return False
        archives = [archive.path for archive in self._folders.archives(tail.home)]
        candidates = [tail.home, *archives]
        if fingerprint.end < FINGERPRINT_BYTES:
            trusted = self._trusted(tail.name, tail.home)
            others = [path for path in archives if path not in trusted]
            candidates = [*self._likeliest_first(trusted, fingerprint), tail.home, *others]
        if any(self._move(tail, path, fingerprint) for path in candidates):
            return True
        # Lines that were added between a copy and the truncation may have been read already.
        for path in (self._trusted(tail.name, tail.home) or archives)[:1]:
            whole = _ask(path, InputFile.whole) if _starts_alike(path, fingerprint) else None
            if whole and 0 < whole.end < fingerprint.end:
                return self._move(tail, path, whole)
        return False

    def unseen(self, name: str, home: Path, tails: list[Tail]) -> list[Path]:
        """The files that came and went at `home` since the last look, the oldest first."""
        deleted = [tail.file.whole() for tail in tails if tail.file and tail.is_replaced]
        fresh: list[Path] = []
        for path in self._trusted(name, home):
            if self._is_taken(path):
                break
            if self._is_fresh(path):
                whole = _ask(path, InputFile.whole)
                if whole in deleted:  # it was compressed while it was open
                    break
                if fresh or not (
                    whole and _fits(home, whole)
                ):  # else `home` is yet to be truncated
                    fresh.append(path)
        return fresh[::-1]

    def doubtful(self, name: str, home: Path) -> list[Path]:
        """Files written since the last look, which are either archives or other live logs."""
        archives = [] if name in self._schemes else self._folders.archives(home)
        paths = [each.path for each in archives if not each.is_certain]
        listed = set(self._listed.values()) if paths else ()
        return [path for path in paths if path not in listed and self._is_fresh(path)]

    def is_being_rotated(self, home: Path) -> bool:
        """Whether files have moved during this look, so that what it found may be incomplete."""
        is_new = (stat := stat_of(home)) and stat.st_ino not in self._listed and home.is_file()
        return self._folders.have_moved(home) or bool(is_new)

    def _trusted(self, name: str, home: Path) -> list[Path]:
        """The archives that are not some other program's log, the newest first."""

        def is_trusted(archive: Archive) -> bool:
            scheme = self._schemes.get(name)
            return archive.scheme == scheme if scheme else archive.is_certain

        return [each.path for each in self._folders.archives(home) if is_trusted(each)]

    def _was_refilled(self, tail: Tail, fingerprint: Fingerprint) -> bool:
        """Whether a weak fingerprint fits an archive made since, which `home` does not continue."""
        if fingerprint.end >= FINGERPRINT_BYTES:
            return False
        for path in self._trusted(tail.name, tail.home):
            if self._is_fresh(path) and not self._is_taken(path) and _fits(path, fingerprint):
                whole = _ask(path, InputFile.whole)
                if whole and not _fits(tail.home, whole):
                    return True
        return False

    def _likeliest_first(self, archives: list[Path], fingerprint: Fingerprint) -> list[Path]:
        """For a weak fingerprint: a file that holds just that, or the oldest one written since."""
        fresh = [path for path in archives if self._is_fresh(path)]
        stale = [path for path in archives if path not in fresh]
        equal = [path for path in stale if _is_exactly(path, fingerprint)]
        recent = [path for path in stale if self._is_fresh(path, _CLOCK_SLACK_NS)]
        return [*equal, *reversed(fresh), *recent]

    def _is_fresh(self, path: Path, slack: int = 0) -> bool:
        stat = stat_of(path)
        return bool(stat and self._since and stat.st_mtime_ns > self._since - slack)

    def _is_taken(self, path: Path) -> bool:
        return bool((stat := stat_of(path)) and stat.st_ino in self.taken)

    def _move(self, tail: Tail, path: Path, fingerprint: Fingerprint) -> bool:
        """Have the tail go on in `path`, if that has the fingerprint and is no other tail's."""
        if self._is_taken(path) or not _fits(path, fingerprint):
            return False
        tail.go_on_in(open_to_follow(path), fingerprint)
        self._settle(tail)
        return True

    def _settle(self, tail: Tail) -> None:
        self.taken.add(tail.inode)
        if scheme := scheme_of(tail.path, tail.home):
            self._schemes[tail.name] = scheme


def is_being_copied(path: Path, fingerprint: Fingerprint) -> bool:
    """Whether `path` is so far a part of what was read, as while `cp` writes it again."""
    stat = stat_of(path)
    if not stat or fingerprint.end <= FINGERPRINT_BYTES or stat.st_size >= fingerprint.end:
        return False
    return time.time() - stat.st_ctime < _COPY_SECONDS and _starts_alike(path, fingerprint)


def may_be_copy_of(tail: Tail, path: Path) -> bool:
    """Whether `path` holds nothing that the tail's file lacks, or that has just been truncated."""
    whole = _ask(path, InputFile.whole)
    return bool(whole and _fits(tail.path, whole)) or not _fits(tail.path, tail.fingerprint)


def _ask(path: Path, question: Callable[[InputFile], T]) -> T | None:
    with suppress(*READ_ERRORS), closing(open_to_follow(path)) as file:
        return question(file)
    return None


def _fits(path: Path, fingerprint: Fingerprint) -> bool:
    return bool(_ask(path, lambda file: file.fits(fingerprint)))


def _is_exactly(path: Path, fingerprint: Fingerprint) -> bool:
    return _ask(path, InputFile.head) == fingerprint


def _starts_alike(path: Path, fingerprint: Fingerprint) -> bool:
    head = _ask(path, InputFile.head)
    return head is not None and fingerprint.first.startswith(head.first)
