"""Follows files as they grow, and are rotated, truncated and replaced.

Each round has two steps. A *look* compares the folder with the known tails, finds where the changed
ones go on, and adds tails for new files. Then those tails are read to their ends, in order.
"""

import logging
import os
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from flowkit import Context, Event, Table
from flowkit_units.files.formats import is_gzip
from flowkit_units.files.reading.inputs import BLOCK, READ_ERRORS, Rewritten
from flowkit_units.files.reading.opening import matching, unreadable
from flowkit_units.files.reading.settings import ReadsFiles
from flowkit_units.files.reading.tail import Tail, Tails, open_to_follow, stamp_of
from flowkit_units.files.reading.tracing import Tracer, is_being_copied, may_be_copy_of
from flowkit_units.files.rotation import as_archive, stat_of

# A program writes on to a renamed log until it is told to open the new one.
_QUIET_SECONDS_ONCE_SUCCEEDED = 5
_QUIET_SECONDS_OTHERWISE = 300

_LONGEST_COPY_SECONDS = 60
_REST_PER_SECOND_POLLED = 10
"""Keeps the polling of a large folder to a tenth of the time."""

Listing = dict[str, os.stat_result]
ByName = dict[str, list[Tail]]


class Follower:
    TABLES = "paths", "following", "tails"

    def __init__(self, ctx: Context, settings: ReadsFiles) -> None:
        self._ctx = ctx
        self._settings = settings
        self._paths = ctx.table("paths", bool)
        self._state: Table[Any] = ctx.table("following", object)
        self._tails = Tails(ctx, settings, self._state)
        self._schemes: dict[str, str] = dict(self._state.get("schemes", {}))
        self._looked: int | None = self._state.get("looked")
        self._to_read: deque[Tail] = deque()
        self._awaited: dict[Tail, float] = {}
        """The tails whose file is being copied over, each with when that was first seen."""
        self._put_off: list[str] = []
        """The names that were being rotated during the last look."""
        self._reported: set[object] = set()
        self._last_seen: object = None
        self._next_poll = 0.0

    def add(self, event: Event, path: str, *, is_glob: bool) -> None:
        self._paths.put(path, is_glob)

    def forget_paths(self) -> None:
        for path in list(self._paths):
            self._paths.pop(path)

    def forget_positions(self, *, keep_matching: bool) -> None:
        """After an edit: drop every tail, or only those that the paths no longer name."""
        names = {*self._paths, *self._listing()} if keep_matching else set()
        for tail in list(self._tails):
            if tail.name not in names:
                self._drop(tail)
        self._tails.save()
        if not any(self._tails):  # or recent archives of the new files would be read too
            self._looked = None
            self._state.discard("looked")

    def has_news(self) -> bool:
        """Changes no state, so that following a quiet file causes no checkpoints."""
        if time.monotonic() < self._next_poll:
            return False
        started = time.thread_time()
        news = bool(self._awaited) or self._survey(self._listing()) != self._last_seen
        rest = _REST_PER_SECOND_POLLED * (time.thread_time() - started)
        self._next_poll = time.monotonic() + rest
        return news

    def pull(self) -> bool:
        if not self._to_read:
            self._look()
        if self._to_read:
            tail = self._to_read[0]
            try:
                if not self._advance(tail):
                    self._to_read.popleft()
            except Rewritten:
                tail.stamp = None
                self._look()
        return bool(self._to_read or self._put_off)

    # Looking

    def _listing(self) -> Listing:
        listing = {}
        for path, is_glob in self._paths.items():
            for name in matching(self._ctx, path) if is_glob else [path]:
                if not is_gzip(name) and (stat := stat_of(self._ctx.path(name))):
                    listing[name] = stat
        return listing

    def _survey(self, listing: Listing) -> object:
        """Whatever calls for a look when it changes."""
        unlisted = [(tail.stat(), _is_spent(tail, listing)) for tail in self._unlisted(listing)]
        stamps = {name: stamp_of(stat) for name, stat in listing.items()}
        return stamps, [(stat and stamp_of(stat), spent) for stat, spent in unlisted]

    def _unlisted(self, listing: Listing) -> list[Tail]:
        """The tails whose files were rotated away or deleted."""
        inodes = {stat.st_ino for stat in listing.values()}
        return [tail for tail in self._tails if tail.inode not in inodes]

    def _look(self) -> None:
        since, self._looked = self._looked, time.time_ns()
        listing = self._listing()
        self._last_seen = self._survey(listing)
        listed = {stat.st_ino: self._ctx.path(name) for name, stat in listing.items()}
        tracer = Tracer(since, listed, self._schemes)
        by_name: ByName = defaultdict(list)
        for tail in self._tails:
            by_name[tail.name].append(tail)
        rotated, self._put_off = [*self._put_off, *self._trace(tracer, listing, by_name)], []
        absent = [path for path, is_glob in self._paths.items() if not (is_glob or path in listing)]
        new = [name for name, stat in listing.items() if stat.st_ino not in tracer.taken]
        for name in dict.fromkeys([*rotated, *absent, *new]):
            known = len(by_name[name])
            with self._reporting(name, listing[name].st_ino if name in listing else 0):
                self._add_unseen(tracer, name, by_name[name])
                if name in listing and listing[name].st_ino not in tracer.taken:
                    self._add_listed(tracer, name, by_name, is_first_look=since is None)
            if since and tracer.is_being_rotated(self._ctx.path(name)):
                for tail in by_name[name][known:]:
                    self._drop(tail)
                self._put_off.append(name)
        if self._put_off:  # nothing is read before a look has seen the files at rest
            self._looked = since
            self._to_read.clear()
            return
        for tail in self._unlisted(listing):
            if _is_spent(tail, listing) and tail not in self._awaited:
                tail.is_final = tail.is_behind = True
        self._to_read = deque(tail for tail in self._tails if tail.is_behind)

    def _trace(self, tracer: Tracer, listing: Listing, by_name: ByName) -> list[str]:
        """Find where each changed tail goes on. Return the names that no longer have theirs."""
        changed = []
        for tail in self._tails:
            if tail.stamp and tail.stamp == _stamp(tail, listing) and tail not in self._awaited:
                tracer.taken.add(tail.inode)
            else:
                changed.append(tail)
                tail.is_behind = False
        # The surest claims go first, so that no tail is given another's file: files that cannot be
        # mistaken, and then the longest fingerprints.
        sure = {tail for tail in changed if tracer.is_sure_of(tail)}
        kept = {
            tail for tail in changed if tail in sure and self._keeps_file(tracer, tail, listing)
        }
        for tail in sorted(changed, key=lambda each: -each.fingerprint.end):
            if tail not in sure and self._keeps_file(tracer, tail, listing):
                kept.add(tail)
            with self._reporting(tail.name, tail.inode):
                if tail in kept:
                    later = [other for other in by_name[tail.name] if other.key > tail.key]
                    is_last = not any(other.fingerprint.end for other in later)
                    if tail.is_replaced and is_last and tracer.find_longer_copy(tail):
                        self._found(tail, listing)
                elif tracer.find_copy(tail):
                    self._found(tail, listing)
                elif not (self._awaits_copy(tail) or tracer.is_being_rotated(tail.home)):
                    self._give_up(tail)
        return [tail.name for tail in changed if tail.path != tail.home or tail not in kept]

    def _keeps_file(self, tracer: Tracer, tail: Tail, listing: Listing) -> bool:
        with self._reporting(tail.name, tail.inode):
            if not tracer.find_same_file(tail):
                self._tails.used(tail)
                return False
            self._found(tail, listing)
        tracer.taken.add(tail.inode)  # also if it is unreadable for now
        return True

    def _found(self, tail: Tail, listing: Listing) -> None:
        tail.stamp, tail.is_behind = _stamp(tail, listing), True
        self._tails.used(tail)
        if not (tail.is_replaced and tail.name in listing):
            self._awaited.pop(tail, None)

    def _awaits_copy(self, tail: Tail) -> bool:
        """Whether the name is to be left alone for now, as the same content is being written."""
        started = self._awaited.pop(tail, time.monotonic())
        in_time = time.monotonic() - started < _LONGEST_COPY_SECONDS
        if in_time and is_being_copied(tail.home, tail.fingerprint):
            self._awaited[tail] = started
        return tail in self._awaited

    def _give_up(self, tail: Tail) -> None:
        self._drop(tail)
        if tail.fingerprint.end:
            news = f"{tail.name} was emptied or replaced, and no copy is beside it."
            self._ctx.log(f"{news} Any line added just before that is missed.", logging.WARNING)

    def _add_unseen(self, tracer: Tracer, name: str, earlier: list[Tail]) -> None:
        home = self._ctx.path(name)
        for path in tracer.unseen(name, home, earlier):
            self._add(tracer, name, path, earlier)
        for path in tracer.doubtful(name, home):
            if path not in self._reported:
                self._reported.add(path)
                news = f"{path.name} is taken for another log, and not for an archive of {name}."
                self._ctx.log(f"{news} To read it too, follow a glob.", logging.WARNING)

    def _add_listed(
        self, tracer: Tracer, name: str, by_name: ByName, *, is_first_look: bool
    ) -> None:
        for tail in by_name[name][-1:]:
            if (tail in self._awaited or tail.is_replaced) and self._awaits_copy(tail):
                return
        # A glob may match the copy that precedes a truncation. Its tail will move there.
        for original, _ in () if is_first_look else as_archive(Path(name)):
            for tail in by_name.get(name.removesuffix(Path(name).name) + original.name, [])[-1:]:
                is_live = tail in self._tails and tail.path == tail.home
                if is_live and may_be_copy_of(tail, self._ctx.path(name)):
                    return
        self._add(tracer, name, self._ctx.path(name), by_name[name])

    def _add(self, tracer: Tracer, name: str, path: Path, earlier: list[Tail]) -> None:
        tail = self._tails.new(name)
        tail.go_on_in(open_to_follow(path))
        if tail.inode in tracer.taken:  # it was renamed during this look
            tail.close()
            return
        if earlier:
            tail.open()[1].succeed(earlier[-1].position)
        tracer.taken.add(tail.inode)
        earlier.append(tail)
        self._tails.add(tail)

    @contextmanager
    def _reporting(self, name: str, inode: int) -> Iterator[None]:
        """Report an unreadable file once. It is tried again whenever it changes."""
        try:
            yield
        except READ_ERRORS as error:
            if not isinstance(error, FileNotFoundError) and (name, inode) not in self._reported:
                self._reported.add((name, inode))
                self._ctx.fail({"file": name}, unreadable(name, error))

    # Reading

    def _advance(self, tail: Tail) -> bool:
        """Read a block, and say whether there may be more."""
        try:
            file, reader = tail.open()
            self._tails.used(tail)
            if tail.broken:
                data = file.read(BLOCK)
                more, ended = bool(data), data == b""
            else:
                reader.advance()
                more, ended = not reader.blocks.waiting, reader.finished
        except Rewritten:
            raise
        except READ_ERRORS as error:
            if not tail.broken:
                self._ctx.fail({"file": tail.name}, unreadable(tail.name, error))
            self._tails.used(tail)
            tail.broken, more, ended = True, False, tail.is_final or is_gzip(tail.path)
        if ended:
            self._drop(tail)
        tail.is_behind = more and not ended
        return tail.is_behind

    def _drop(self, tail: Tail) -> None:
        self._tails.drop(tail)
        self._awaited.pop(tail, None)

    # State

    def flush(self) -> None:
        if self._last_seen is None:
            return
        self._tails.save()
        self._state.put("looked", self._looked)
        if self._schemes != self._state.get("schemes", {}):
            self._state.put("schemes", dict(self._schemes))

    def progress(self) -> tuple[float, float] | None:
        if not self._to_read:
            return None
        sizes = [(tail, stat.st_size) for tail in self._tails if (stat := tail.stat())]
        done = sum(min(tail.position.get("offset", 0), size) for tail, size in sizes)
        return done, sum(size for _, size in sizes)

    def status(self) -> Event:
        lines = {tail.name: tail.position["line"] - 1 for tail in self._tails}
        return {"following": sorted(self._paths), "lines": lines}

    def close(self) -> None:
        self._tails.close()
        self._to_read.clear()


def _stamp(tail: Tail, listing: Listing) -> object:
    """What has to change for the tail to be traced again, or None if its file is not in place."""
    own, at_home = tail.stat(), listing.get(tail.name)
    if own and at_home and not own.st_nlink:  # the new file may yet grow into a copy of this one
        return stamp_of(own), stamp_of(at_home)
    return own and (stamp_of(own), at_home and at_home.st_ino)


def _is_spent(tail: Tail, listing: Listing) -> bool:
    """Whether nothing has been written for a while to a file that was rotated away."""
    succeeded = tail.name in listing and listing[tail.name].st_size
    quiet = _QUIET_SECONDS_ONCE_SUCCEEDED if succeeded else _QUIET_SECONDS_OTHERWISE
    return bool((stat := tail.stat()) and time.time() - stat.st_ctime > quiet)
