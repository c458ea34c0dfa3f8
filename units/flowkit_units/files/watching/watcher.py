"""Takes each new file once: the checkpoint that has a file's first rows also has it as taken."""

import asyncio
import time
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

from flowkit import Context, Event, to_micros
from flowkit_units.files.formats import is_remote
from flowkit_units.files.reading.backlog import Backlog
from flowkit_units.files.watching.archive import Archive, fixed_folder
from flowkit_units.files.watching.scanner import Scanner
from flowkit_units.files.watching.versions import Stamp, Version, sample_of, stamp_of

_SECONDS_BETWEEN_SCANS = 0.25
_MICROSECONDS_REMEMBERED = 7 * 24 * 3600 * 10**6
"""For how long a file that has gone is known if it returns untouched, as when a share is back."""


class _Taken(NamedTuple):
    version: Version
    cause: str
    unreadable: bool = False

    @classmethod
    def restored(cls, stored: Any) -> "_Taken":
        return stored if type(stored) is cls else cls(Version.restored(stored[0]), *stored[1:3])


class Watcher:
    def __init__(
        self, ctx: Context, backlog: Backlog, pattern: str, settle: float, archive: str | None
    ) -> None:
        _check_folders(ctx, pattern, archive)
        self._ctx, self._backlog = ctx, backlog
        self._taken = ctx.table("taken", tuple[Any, ...])
        self._gone = ctx.table("gone", tuple[Any, ...], expires=lambda stored: stored[-1])
        self._archive = Archive(ctx, archive, pattern, self._taken.discard) if archive else None
        self._scanner = Scanner(ctx, pattern, settle, archive)
        self._ready: deque[tuple[str, Stamp]] = deque()
        self._has_seen_backlog = False
        backlog.on_unreadable = self._note_unreadable

    # Finding files

    async def serve(self) -> None:
        """Under `--due`, a file that is still being written is left for the next launch."""
        await self._scan()
        if self._scanner.new_files and self._scanner.settle:
            await asyncio.sleep(self._scanner.settle + 0.001)
            await self._scan()
        self._has_seen_backlog, seconds = True, 0.0
        while not self._ctx.due:
            await asyncio.sleep(max(_SECONDS_BETWEEN_SCANS, 10 * seconds))
            seconds = await self._scan()
            if self._archive:
                self._archive.retry()

    def behind(self) -> bool:
        return not self._has_seen_backlog or bool(self._ready)

    async def _scan(self) -> float:
        """Returns the seconds that it took."""
        began, known = time.monotonic(), dict(self._taken.items())
        found = await asyncio.to_thread(self._scanner.scan)
        forget_at = to_micros(self._ctx.now()) + _MICROSECONDS_REMEMBERED
        for name in known.keys() - found.keys():
            if self._taken.get(name) is known[name] and not self._is_being_archived(name):
                self._gone.put(name, (*self._taken.pop(name), forget_at))
        for name in self._gone.expired(forget_at - _MICROSECONDS_REMEMBERED):
            self._gone.pop(name)
        new = {name: stamp for name, stamp in found.items() if self._is_new(name, stamp)}
        self._ready = deque(self._scanner.settled(new, began).items())
        if self._ready:
            self._ctx.wake()
        return time.monotonic() - began

    def _is_new(self, name: str, stamp: Stamp) -> bool:
        if name in self._gone:
            gone = _Taken.restored(self._gone.pop(name))
            if gone.version.stamp == stamp:
                self._taken.put(name, gone)
        if (stored := self._taken.get(name)) is None:
            return True
        taken = _Taken.restored(stored)
        if taken.version.stamp == stamp or self._is_being_archived(name):
            return False
        if not taken.version.is_at(self._ctx.path(name), stamp):
            return True
        self._taken.put(name, taken._replace(version=taken.version._replace(stamp=stamp)))
        return False

    # Reading them

    def pull(self) -> bool:
        backlog = self._backlog
        while self._ready and not backlog:
            name, stamp = self._ready.popleft()
            if stamp_of(self._ctx.path(name)) == stamp and not self._is_being_archived(name):
                self._take(name, stamp)
        backlog.pull()
        return bool(backlog or self._ready)

    def _take(self, name: str, stamp: Stamp) -> None:
        if name in self._taken:
            self._ctx.log(f"{name} has changed, so it is read as a new file.")
        tick = _tick(name, stamp)
        self._ctx.begin_cause(tick)
        self._backlog.add(tick, name, is_glob=False)
        version = Version(stamp, sample_of(self._ctx.path(name)))
        self._taken.put(name, _Taken(version, self._cause()))

    def read_again(self, tick: Event) -> None:
        """For a replay or a rerun, which must find the very file that its tick stood for."""
        cause = self._ctx.cause()
        if not (cause and cause.unit == self._ctx.name and "modified" in tick):
            raise ValueError('with "watch", files are read as they appear, and not on "do".')
        name = tick["path"]
        archived = self._archive.names_in_use(name, tick["modified"]) if self._archive else []
        for each in (name, *archived):
            if (stamp := stamp_of(self._ctx.path(each))) and _tick(name, stamp) == tick:
                self._note_unreadable(tick, unreadable=False)
                self._backlog.add(tick, each, is_glob=False)
                self._ctx.wake()
                return
        raise FileNotFoundError(
            f"{name} has been removed or changed since it was taken. "
            "A changed file is read as a new one, so discard this dead letter."
        )

    def _cause(self) -> str:
        cause = self._ctx.cause()
        return cause.id if cause else ""

    def _of_cause(self, name: str, cause: str) -> _Taken | None:
        """None if a newer file has that name."""
        stored = self._taken.get(name)
        return taken if stored and (taken := _Taken.restored(stored)).cause == cause else None

    def _note_unreadable(self, tick: Event, *, unreadable: bool = True) -> None:
        if taken := self._of_cause(tick["path"], self._cause()):
            self._taken.put(tick["path"], taken._replace(unreadable=unreadable))

    # Archiving them

    def ended_well(self, cause: str, tick: Event, *, by_rerun: bool = False) -> None:
        """A file that could not be read stays, even if that failure was handled."""
        taken = self._of_cause(tick.get("path", ""), cause)
        if self._archive and taken and (by_rerun or not taken.unreadable):
            self._archive.add(tick["path"], taken.version)

    def flush(self) -> None:
        if self._archive:
            self._archive.flush()

    def _is_being_archived(self, name: str) -> bool:
        return self._archive is not None and name in self._archive

    def status(self) -> Event:
        return {"files_taken": len(self._taken)} if self._taken else {}


def _check_folders(ctx: Context, pattern: str, archive: str | None) -> None:
    """These are known only now that the variables are filled in."""
    if is_remote(pattern) or is_remote(archive or ""):
        raise ValueError('"watch" and "archive" need folders that are local or mounted.')
    if ctx.path(pattern).is_dir():
        raise ValueError(f'"path" is a folder. Write a glob, as in "{Path(pattern, "*.csv")}".')
    watched = (ctx.path("") / fixed_folder(pattern)).resolve()
    if archive and watched.is_relative_to(ctx.path(archive).resolve()):
        raise ValueError('"archive" holds the folder that is watched. Give it one of its own.')


def _tick(name: str, stamp: Stamp) -> Event:
    return {"path": name, "size": stamp.size, "modified": stamp.modified_at}
