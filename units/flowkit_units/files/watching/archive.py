"""Moves a file whose work has ended well into the archive, in a way that is safe to repeat.

1. A free name in the archive is chosen, and a checkpoint stores it with the end of that work.
2. The sinks write what that checkpoint held for them. After the next commit, the file is moved.
3. A third checkpoint forgets the file, so that another of its name is a new one.

After a kill between 2 and 3, the file under the stored name shows that the move was made.
"""

import asyncio
import errno
import logging
import os
import shutil
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from flowkit import Context
from flowkit_units.files.disk import reason, sync, sync_folder
from flowkit_units.files.reading.opening import WILDCARD
from flowkit_units.files.watching.versions import Version, sample_of, stamp_of

_SECONDS_BETWEEN_TRIES = 10


class Archive:
    def __init__(
        self, ctx: Context, folder: str, pattern: str, on_moved: Callable[[str], object]
    ) -> None:
        self._ctx, self._folder, self._on_moved = ctx, Path(folder), on_moved
        self._root = fixed_folder(pattern)
        self._moves = ctx.table("moves", tuple[str, Any])
        """By a file's name: its name in the archive, and its version."""
        self._stored: set[str] = set()
        """The files whose move has been part of a checkpoint."""
        self._stuck: set[str] = set()
        self._last_try = 0.0

    def __contains__(self, name: str) -> bool:
        """Whether a file has yet to be moved."""
        return name in self._moves

    def add(self, name: str, version: Version) -> None:
        names = self._names_for(name, version.stamp.modified_at)
        target = next(each for each in names if not self._exists(each))
        if self._ctx.dry_run:
            self._ctx.preview({"archive": name, "as": target})
        else:
            self._moves.put(name, (target, version))
            self._stored.discard(name)

    def retry(self) -> None:
        if self._stuck and time.monotonic() - self._last_try > _SECONDS_BETWEEN_TRIES:
            self._ctx.request_checkpoint()

    def flush(self) -> None:
        if not self._moves:
            return
        loop, self._last_try = asyncio.get_running_loop(), time.monotonic()
        due = ((name, *move) for name, move in self._moves.items() if name in self._stored)
        moves = [(name, target, Version.restored(version)) for name, target, version in due]
        self._ctx.after_commit(partial(self._move_all, moves, loop))
        if len(moves) < len(self._moves):
            self._ctx.after_commit(partial(loop.call_soon_threadsafe, self._ctx.request_checkpoint))
        self._stored = set(self._moves)

    def _move_all(
        self, moves: list[tuple[str, str, Version]], loop: asyncio.AbstractEventLoop
    ) -> None:
        """On the commit thread. The engine learns the outcomes before its next checkpoint."""
        outcomes: list[tuple[str, Version, bool | OSError]] = []
        folders: set[Path] = set()
        for name, target_name, version in moves:
            source, target = self._ctx.path(name), self._ctx.path(target_name)
            try:
                outcomes.append((name, version, _move(source, target, version)))
                folders |= {source.parent, target.parent}
            except OSError as error:
                outcomes.append((name, version, error))
        for folder in folders:  # or a power cut could bring back a file that is forgotten
            sync_folder(folder)
        for outcome in outcomes:
            loop.call_soon_threadsafe(self._note_outcome, *outcome)

    def _note_outcome(self, name: str, version: Version, outcome: bool | OSError) -> None:
        if isinstance(outcome, _NameTaken):
            self.add(name, version)
        elif not isinstance(outcome, OSError):
            self._moves.discard(name)
            self._stuck.discard(name)
            if outcome:
                self._on_moved(name)
                self._ctx.count("archived")
        elif name not in self._stuck:
            self._stuck.add(name)
            later = "It is not read again, and will be moved when that is possible."
            self._ctx.log(f"Cannot archive {name}: {reason(outcome)}. {later}", logging.WARNING)

    def names_in_use(self, name: str, modified: datetime) -> list[str]:
        """Those under which a file may have been archived."""
        names = self._names_for(name, modified)
        return [next(names), next(names), *takewhile(self._exists, names)]

    def _exists(self, name: str) -> bool:
        return os.path.lexists(self._ctx.path(name))

    def _names_for(self, name: str, modified: datetime) -> Iterator[str]:
        yield str(first := self._folder / os.path.relpath(name, self._root))
        stem, dot, extensions = first.name.partition(".")
        for number in count(1):
            mark = f"{modified:%Y%m%dT%H%M%SZ}" + f"-{number}" * (number > 1)
            yield str(first.with_name(f"{stem}-{mark}{dot}{extensions}"))


def fixed_folder(pattern: str) -> Path:
    """The folders of a glob that all its files have. Those below are kept in the archive."""
    return Path(*takewhile(lambda part: not WILDCARD.search(part), Path(pattern).parent.parts))


class _NameTaken(OSError):
    """Another file has appeared under the name that was chosen."""


def _move(source: Path, target: Path, version: Version) -> bool:
    """Say whether that version is now at `target`. Any other file at `source` stays there."""
    if os.path.lexists(target):
        if sample_of(target) != version.sample:
            raise _NameTaken
        if stamp_of(source) == version.stamp:  # a copy to another disk was cut short by a kill
            source.unlink()
        return True
    if not version.is_at(source, stamp_of(source)):
        return False
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        return _move_to_another_disk(source, target, version)
    if not version.is_at(target, stamp_of(target)):  # a new file took its place just before
        target.rename(source)
        return False
    return True


def _move_to_another_disk(source: Path, target: Path, version: Version) -> bool:
    draft = target.with_name(f".{target.name}.flowkit")
    shutil.copy2(source, draft)
    if not version.is_at(source, stamp_of(source)):
        draft.unlink()
        return False
    sync(draft, os.O_RDONLY)
    draft.rename(target)
    sync_folder(target.parent)
    source.unlink()
    return True
