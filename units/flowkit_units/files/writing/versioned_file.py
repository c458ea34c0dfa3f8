"""The one file of a Sink with `replace` and a fixed path, of which each `close` ends a version.

Ticks may overlap, and a tick may or may not bring a `close` of its own. So the rows of each tick
are kept as a part, until that is known:

- A tick that closes takes its own part, and those of the older ticks that ended without closing.
- The parts of such ticks are merged at each checkpoint into the loose part. That also gets the rows
  which have no tick, or whose ticks cannot reach `close`.
- A tick that closes after a newer one has lost, and its part is dropped.

Parts are only merged or dropped on disk while no commit is in progress, so in `flush`.
"""

import logging
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from flowkit import EARLIEST, Cause, Context, Event, Letter, Redo, Stretch, to_micros
from flowkit_units.appending import Verdict
from flowkit_units.files.writing.encoders import Encoder
from flowkit_units.files.writing.file_destination import Output, part_key
from flowkit_units.files.writing.pending import stopping_the_run
from flowkit_units.files.writing.replaced_files import DISCARD_IT, ReplacedFiles, Version
from flowkit_units.tick_ranges import written_time

_LOOSE = ""
_MOST_BYTES_HELD = 8 * 1024 * 1024


@dataclass
class _Part:
    key: str
    tick: int
    encoder: Encoder
    stretches: list[Stretch] = field(default_factory=list)
    data: bytearray = field(default_factory=bytearray)
    """The rows that have not been handed to its staging file."""


class _Closed(NamedTuple):
    """The newest version that this run has ended."""

    after: int = EARLIEST
    tick: int = EARLIEST
    has_many_ticks: bool = False
    by_end_of_run: bool = False


class VersionedFile(ReplacedFiles):
    """`closing` gives the ids of the causes whose `close` is waiting."""

    def __init__(
        self,
        ctx: Context,
        output: Output,
        path: str,
        closing: Callable[[], Collection[str | None]],
    ) -> None:
        super().__init__(ctx, output)
        self._path, self._closing = path, closing
        self._has_whole_files = self._is_whole(path)
        self._is_closed_by_link = self._log.reaches("close")
        if self._is_closed_by_link:
            ctx.track_ticks()
        self._stored_parts = ctx.table("parts", list)
        self._stored_closed = ctx.table("closed", list)
        self._parts: dict[str, _Part] = {}
        """By the id of their cause."""
        self._ready: list[_Part] = []
        """Those of the version that the next write puts in place."""
        self._dropped: list[_Part] = []
        self._current: _Part | None = None
        """Where the rows that are being handled go. None stands for the file under its own path."""
        self._bytes_held = 0

    def start(self, *, is_new_run: bool) -> None:
        super().start(is_new_run=is_new_run)
        for cause, (key, tick) in self._stored_parts.items():
            self._parts[cause] = _Part(key, tick, super().open_path(key), self._ticks_in(key))
        if self._path in self._staged and self._is_closed_by_link:  # the link is new
            encoder = super().open_path(self._path)
            self._parts[_LOOSE] = _Part(self._path, EARLIEST, encoder, self._ticks_in(self._path))

    @property
    def _closed(self) -> _Closed | None:
        stored = self._stored_closed.get("")
        return _Closed(*stored) if stored else None

    def _is_staged(self, path: str) -> bool:
        return bool(self._ready or (self._parts and not self._closed)) or path in self._staged

    def _wants_stage(self, key: str) -> bool:
        return key != self._path or super()._wants_stage(key)

    # Rows

    def screens_rows(self) -> bool:
        return True

    def admit(self, path: str, events: Sequence[Event], count: int) -> Verdict | str:
        if not (self._closed or self._is_closed_by_link):
            return super().admit(path, events, count)
        cause, self._current = self.ctx.cause(), None
        if cause and cause.replayed:
            reason = self._replay_obstacle(path, cause)
            if reason and not self.ctx.force:
                return reason
            if reason or self._belongs_in_current_version(cause):
                if self._ready:
                    self._current = self._ready[-1]
                else:
                    self._amended.add(path)
                return Verdict.WRITE
        can_close = cause and self._log.reaches("close", cause.unit)
        self._current = self._part_for(cause if can_close else None)
        return Verdict.WRITE

    def _part_for(self, cause: Cause | None) -> _Part:
        name, tick = (cause.id, to_micros(cause.last)) if cause else (_LOOSE, EARLIEST)
        if name not in self._parts:
            # Parts that may be merged share an encoder, so that a CSV file has one set of columns.
            if self._is_late(tick):
                encoder = self._ready[0].encoder if self._ready else super().open_path(self._path)
            else:
                peers = (x.encoder for x in self._parts.values() if not self._is_late(x.tick))
                encoder = next(peers, None) or self.new_encoder(self._path)
            self._parts[name] = _Part(part_key(self._path, os.urandom(6).hex()), tick, encoder)
        return self._parts[name]

    def _is_late(self, tick: int) -> bool:
        return (closed := self._closed) is not None and EARLIEST < tick <= closed.tick

    def open_path(self, path: str) -> Encoder:
        if self._current:
            return self._current.encoder
        has_parts = (self._closed or self._is_closed_by_link) and path == self._path
        if has_parts and path not in self._amended:
            return self.new_encoder(path)
        return super().open_path(path)

    def write(self, path: str, data: bytes) -> None:
        if not self._current:
            super().write(path, data)
            return
        self._current.data += data
        self._bytes_held += len(data)
        if self._bytes_held >= _MOST_BYTES_HELD:
            self.ctx.request_checkpoint()

    def note_rows(self, written: Mapping[str, list[Event]], count: int) -> None:
        if not self._current:
            super().note_rows(written, count)
        elif self.ctx.durable and (position := self._log.position()):
            self._log.join(self._current.stretches, position)

    def emit_when_written(self, port: str, events: list[Event]) -> None:
        self._current = None
        if self._writes_at_once and (self._ready or self._amended):
            self.flush()
        super().emit_when_written(port, events)

    # Replays, reruns and backfills

    def _replay_obstacle(self, path: str, cause: Cause) -> str | None:
        tick, version = to_micros(cause.last), self._version(path)
        newest = self._closed.tick if self._closed else version and version.tick
        is_past = newest is not None and tick <= newest and self._is_own(path, cause)
        if (is_past or self._is_late(tick)) and not self._belongs_in_current_version(cause):
            return (
                f"the tick of {written_time(newest or tick)} has replaced the version of "
                f"{self._name_of(path)} that its rows belong in. {DISCARD_IT}"
            )
        return super()._replay_obstacle(path, cause)

    def replay_obstacle(self, letter: Letter, fixed: str | None) -> str | None:
        if letter.cause is None and self._closed:
            name = self._name_of(self._path)
            return f"it has no tick, so may belong in any version of {name}. {DISCARD_IT}"
        return super().replay_obstacle(letter, fixed)

    def _belongs_in_current_version(self, cause: Cause) -> bool:
        tick, closed, version = to_micros(cause.last), self._closed, self._version(self._path)
        if self._ready:
            held = [each for part in self._ready for each in part.stretches]
        elif self._is_own(self._path, cause):
            held = self._log.stretches(self._name_of(self._path))
        else:
            return False
        if any(
            x.source == cause.unit and x.first <= tick <= x.last for x in held if not x.summarised
        ):
            return True
        if closed is None or not self._is_closed_by_link:
            return version is None or version.tick in (None, tick)
        is_within = closed.after < tick and (tick <= closed.tick or closed.by_end_of_run)
        return tick == closed.tick or (closed.has_many_ticks and is_within)

    def _is_outdated_by(self, redo: Redo, version: Version) -> bool:
        closes = self._is_closed_by_link and version.tick is not None
        return closes and (version.tick or 0) < to_micros(redo.start)

    def may_empty(self, path: str) -> bool:
        awaits_close = self._is_closed_by_link and self.ctx.redo
        return not (self._parts or self._closed or awaits_close) and super().may_empty(path)

    def make_file(self, path: str) -> None:
        if self._is_closed_by_link:
            self._publish([], _Closed())
        else:
            super().make_file(path)

    # Ending versions

    def close_file(self, path: str) -> None:
        cause, closed = self.ctx.cause(), self._closed
        tick = to_micros(cause.last) if cause else closed.tick if closed else EARLIEST
        if closed is None and not self._is_closed_by_link:
            super().close_file(path)
            self._stored_closed.put("", list(_Closed(tick=tick, has_many_ticks=True)))
            return
        if cause and cause.replayed and self._belongs_in_current_version(cause):
            return
        own = self._parts.pop(cause.id, None) if cause else None
        version = self._version(path)
        overtaken = version and not self._made(version) and version.at > self._log.launched
        if cause and (
            self._is_late(tick) or (overtaken and version and (version.tick or 0) > tick)
        ):
            if own and closed and tick == closed.tick:
                self._parts[cause.id] = own  # `flush` adds it to the version
            elif own:
                self._drop(own)
            return
        others = self._take_unclosed(tick if cause else None)
        parts = sorted([*others, *filter(None, [own])], key=lambda part: part.tick)
        self._publish(parts, _Closed(closed.tick if closed else EARLIEST, tick, bool(others)))

    def _take_unclosed(self, until: int | None) -> list[_Part]:
        """The parts of the ticks that have ended without a `close`.

        If all of them failed on the way to `close`, then each was to be a version of its own.
        """
        standings = {
            name: standing
            for name, standing in self._standings().items()
            if standing != "open" and (until is None or self._parts[name].tick <= until)
        }
        if "ended" in standings.values():
            return [self._parts.pop(name) for name in standings]
        for name in standings if until is not None else ():
            self._drop(part := self._parts.pop(name))
            when = written_time(part.tick)
            self.ctx.log(f"The tick of {when} never closed, so is left out.", logging.WARNING)
        return []

    def _standings(self, *, late: bool = False) -> dict[str, str]:
        closing = self._closing()
        return {
            name: "open"
            if name in closing
            else self._log.standing(name, "close")
            if name
            else "ended"
            for name, part in self._parts.items()
            if self._is_late(part.tick) == late
        }

    def _publish(self, parts: list[_Part], closed: _Closed) -> None:
        if not parts:
            parts = [
                _Part(part_key(self._path, os.urandom(6).hex()), 0, self.new_encoder(self._path))
            ]
        stretches = [each for part in parts for each in part.stretches]
        if self._closed or self._may_publish(self._path, stretches):
            self._dropped += self._ready
            self._ready = parts
            self._stored_closed.put("", list(closed))
        else:
            self._dropped += parts

    def _drop(self, part: _Part) -> None:
        self._dropped.append(part)
        self.ctx.count("versions_dropped")

    def caught_up(self) -> None:
        if not self._is_closed_by_link:
            self.finish_all()

    def finish_all(self) -> None:
        if not (self._parts or self._ready or self._dropped):
            super().finish_all()
        elif parts := sorted(self._take_unclosed(None), key=lambda part: part.tick):
            after = self._closed.tick if self._closed else EARLIEST
            times = [after, parts[-1].tick, *(x.last for part in parts for x in part.stretches)]
            self._publish(parts, _Closed(after, max(times), True, by_end_of_run=True))
            if not self._is_closed_by_link:
                self._stored_closed.discard("")  # until the next `close`, rows are appended

    def _new_version(self) -> dict[str, Any]:
        tick = self._closed.tick if self._closed and self._is_closed_by_link else None
        return super()._new_version() | {"tick": None if tick == EARLIEST else tick}

    # Checkpoints

    def flush(self) -> None:
        late = self._take_late_parts()
        self._merge_unclosed()
        for part in self._dropped:
            self.discard(part.key)
        if self._ready:
            if all(part.key != self._path for part in self._ready):
                self.discard(self._path)  # rows for the version that is being replaced
            key = self._hand_over(self._merged([*self._ready, *late]))
            self._dirty_buffer(key).finishing = True
        for part in () if self._ready else late:
            self._amended.add(self._path)
            super().write(self._path, self._rows_for(super().open_path(self._path), part))
            for stretch in part.stretches:
                self._log.add(self._name_of(self._path), stretch)
        self._ready, self._dropped, self._bytes_held = [], [], 0
        for name in set(self._stored_parts) - self._parts.keys():
            self._stored_parts.pop(name)
        for name, part in self._parts.items():
            if part.data or name not in self._stored_parts:
                self._stored_parts.put(name, [self._hand_over(part), part.tick])
        super().flush()

    def _take_late_parts(self) -> list[_Part]:
        """Those that belong in the current version, whose ticks ended after it had been closed."""
        closed, taken = self._closed or _Closed(), []
        for name, standing in self._standings(late=True).items():
            if standing == "open":
                continue
            part = self._parts.pop(name)
            fits = standing == "ended" or closed.has_many_ticks or part.tick == closed.tick
            if fits and part.tick > closed.after:
                taken.append(part)
            else:
                self._drop(part)
        return taken

    def _merge_unclosed(self) -> None:
        """Only up to the oldest tick that may yet close, since later ones are not part of that."""
        standings, ended = self._standings(), []
        for name in sorted(standings, key=lambda name: self._parts[name].tick):
            if standings[name] == "open":
                break
            ended.append(name)
        if any(name and standings[name] == "ended" for name in ended) or _LOOSE in ended[:-1]:
            self._parts[_LOOSE] = loose = self._merged([self._parts.pop(name) for name in ended])
            loose.tick = EARLIEST

    def _merged(self, parts: list[_Part]) -> _Part:
        first, *others = parts
        for part in others:
            first.data += self._rows_for(first.encoder, part)
            for stretch in part.stretches:
                self._log.join(first.stretches, stretch)
        return first

    def _rows_for(self, encoder: Encoder, part: _Part) -> bytes:
        rows = self.take_rows(part.key) + part.data
        with stopping_the_run(self._path):
            return rows if encoder is part.encoder else encoder.adopt(rows)

    def _hand_over(self, part: _Part) -> str:
        self.open_part(part.key, part.encoder)
        super().write(part.key, bytes(part.data))
        self._staged_ticks.put(part.key, list(part.stretches))
        part.data = bytearray()
        return part.key
