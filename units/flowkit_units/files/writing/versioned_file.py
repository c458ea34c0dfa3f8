"""The one file of a Sink with `replace` and a fixed path, of which each `close` ends a version.

`segments` decides which ticks make up a version. Their staging files are only merged or dropped
while no commit is in progress, so in `flush`.
"""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from flowkit import EARLIEST, Cause, Context, Event, Letter, Redo, to_micros
from flowkit_units.appending import Verdict
from flowkit_units.files.writing.encoders import Encoder
from flowkit_units.files.writing.file_destination import Output, segment_key
from flowkit_units.files.writing.pending import stopping_the_run
from flowkit_units.files.writing.replaced_files import DISCARD_IT, ReplacedFiles, Version
from flowkit_units.files.writing.segments import LOOSE, Closed, Segment, Segments, stretches_of
from flowkit_units.tick_ranges import written_time

_MOST_BYTES_HELD = 8 * 1024 * 1024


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
        self._path, self._segments = path, Segments(ctx, closing)
        self._has_whole_files = self._is_whole(path)
        self._is_closed_by_link = self._log.reaches("close")
        if self._is_closed_by_link:
            ctx.track_ticks()
        self._stored = ctx.table("segments", list)
        self._current: Segment | None = None
        """Where the rows that are being handled go. None stands for the file under its own path."""
        self._bytes_held = 0

    def start(self, *, is_new_run: bool) -> None:
        super().start(is_new_run=is_new_run)
        held = {cause: (key, tick) for cause, (key, tick) in self._stored.items()}
        if self._path in self._staged and self._is_closed_by_link:  # the link is new
            held[LOOSE] = self._path, EARLIEST
        for cause, (key, tick) in held.items():
            encoder = super().open_path(key)
            self._segments.open[cause] = Segment(key, tick, encoder, self._ticks_in(key))

    def _is_staged(self, path: str) -> bool:
        segments = self._segments
        is_gathering = segments.open and not segments.closed
        return bool(segments.ready or is_gathering) or path in self._staged

    def _wants_stage(self, key: str) -> bool:
        return key != self._path or super()._wants_stage(key)

    # Rows

    def screens_rows(self) -> bool:
        return True

    def admit(self, path: str, events: Sequence[Event], count: int) -> Verdict | str:
        if not (self._segments.closed or self._is_closed_by_link):
            return super().admit(path, events, count)
        cause, self._current = self.ctx.cause(), None
        if cause and cause.replayed:
            reason = self._replay_obstacle(path, cause)
            if reason and not self.ctx.force:
                return reason
            if reason or self._belongs_in_current_version(cause):
                if self._segments.ready:
                    self._current = self._segments.ready[-1]
                else:
                    self._amended.add(path)
                return Verdict.WRITE
        can_close = cause and self._log.reaches("close", cause.unit)
        self._current = self._segment_for(cause if can_close else None)
        return Verdict.WRITE

    def _segment_for(self, cause: Cause | None) -> Segment:
        name, tick = (cause.id, to_micros(cause.last)) if cause else (LOOSE, EARLIEST)
        segments = self._segments
        if name not in segments.open:
            encoder = segments.shared_encoder(tick)
            if encoder is None and segments.is_late(tick):
                encoder = super().open_path(self._path)
            segments.open[name] = self._new_segment(tick, encoder)
        return segments.open[name]

    def _new_segment(self, tick: int, encoder: Encoder | None = None) -> Segment:
        key = segment_key(self._path, os.urandom(6).hex())
        return Segment(key, tick, encoder or self.new_encoder(self._path))

    def open_path(self, path: str) -> Encoder:
        if self._current:
            return self._current.encoder
        has_segments = (self._segments.closed or self._is_closed_by_link) and path == self._path
        if has_segments and path not in self._amended:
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
        if self._writes_at_once and (self._segments.ready or self._amended):
            self.flush()
        super().emit_when_written(port, events)

    # Replays, reruns and backfills

    def _replay_obstacle(self, path: str, cause: Cause) -> str | None:
        tick, version = to_micros(cause.last), self._version(path)
        newest = self._segments.closed.tick if self._segments.closed else version and version.tick
        is_past = newest is not None and tick <= newest and self._is_own(path, cause)
        is_past = is_past or self._segments.is_late(tick)
        if is_past and not self._belongs_in_current_version(cause):
            return (
                f"the tick of {written_time(newest or tick)} has replaced the version of "
                f"{self._name_of(path)} that its rows belong in. {DISCARD_IT}"
            )
        return super()._replay_obstacle(path, cause)

    def replay_obstacle(self, letter: Letter, fixed: str | None) -> str | None:
        if letter.cause is None and self._segments.closed:
            name = self._name_of(self._path)
            return f"it has no tick, so may belong in any version of {name}. {DISCARD_IT}"
        return super().replay_obstacle(letter, fixed)

    def _belongs_in_current_version(self, cause: Cause) -> bool:
        tick, closed = to_micros(cause.last), self._segments.closed
        if self._segments.ready:
            held = stretches_of(self._segments.ready)
        elif self._is_own(self._path, cause):
            held = self._log.stretches(self._name_of(self._path))
        else:
            return False
        if any(
            x.source == cause.unit and x.first <= tick <= x.last for x in held if not x.summarised
        ):
            return True
        if closed is None or not self._is_closed_by_link:
            version = self._version(self._path)
            return version is None or version.tick in (None, tick)
        return closed.covers(tick)

    def _is_outdated_by(self, redo: Redo, version: Version) -> bool:
        closes = self._is_closed_by_link and version.tick is not None
        return closes and (version.tick or 0) < to_micros(redo.start)

    def may_empty(self, path: str) -> bool:
        awaits_close = self._is_closed_by_link and self.ctx.redo
        has_versions = self._segments.open or self._segments.closed
        return not (has_versions or awaits_close) and super().may_empty(path)

    def make_file(self, path: str) -> None:
        if self._is_closed_by_link:
            self._publish([], Closed())
        else:
            super().make_file(path)

    # Ending versions

    def close_file(self, path: str) -> None:
        cause, closed = self.ctx.cause(), self._segments.closed
        tick = to_micros(cause.last) if cause else closed.tick if closed else EARLIEST
        if closed is None and not self._is_closed_by_link:
            super().close_file(path)
            self._segments.closed = Closed(tick=tick, has_many_ticks=True)
            return
        if cause and cause.replayed and self._belongs_in_current_version(cause):
            return
        version = self._version(path)
        overtaken = version and not self._made(version) and version.at > self._log.launched
        has_lost = overtaken and version and (version.tick or 0) > tick
        if cause and (has_lost or self._segments.is_late(tick)):
            self._segments.close_too_late(cause.id, tick)
        else:
            self._publish(*self._segments.take_version(cause.id if cause else None, tick))

    def _publish(self, version: list[Segment], closed: Closed) -> None:
        segments, version = self._segments, version or [self._new_segment(0)]
        if segments.closed or self._may_publish(self._path, stretches_of(version)):
            segments.dropped += segments.ready
            segments.ready, segments.closed = version, closed
        else:
            segments.dropped += version

    def caught_up(self) -> None:
        if not self._is_closed_by_link:
            self.finish_all()

    def finish_all(self) -> None:
        segments = self._segments
        if not (segments.open or segments.ready or segments.dropped):
            super().finish_all()
        elif last := segments.take_last_version():
            self._publish(*last)
            if not self._is_closed_by_link:
                segments.closed = None  # until the next `close`, rows are appended

    def _new_version(self) -> dict[str, Any]:
        closed = self._segments.closed
        tick = closed.tick if closed and self._is_closed_by_link else None
        return super()._new_version() | {"tick": None if tick == EARLIEST else tick}

    # Checkpoints

    def flush(self) -> None:
        segments = self._segments
        late = segments.take_late()
        if unclosed := segments.take_loose():
            segments.open[LOOSE] = loose = self._merged(unclosed)
            loose.tick = EARLIEST
        for segment in segments.dropped:
            self.discard(segment.key)
        if segments.ready:
            if all(segment.key != self._path for segment in segments.ready):
                self.discard(self._path)  # rows for the version that is being replaced
            key = self._hand_over(self._merged([*segments.ready, *late]))
            self._dirty_buffer(key).finishing = True
        for segment in () if segments.ready else late:
            self._amended.add(self._path)
            super().write(self._path, self._rows_for(super().open_path(self._path), segment))
            for stretch in segment.stretches:
                self._log.add(self._name_of(self._path), stretch)
        segments.ready, segments.dropped, self._bytes_held = [], [], 0
        for name in set(self._stored) - segments.open.keys():
            self._stored.pop(name)
        for name, segment in segments.open.items():
            if segment.data or name not in self._stored:
                self._stored.put(name, [self._hand_over(segment), segment.tick])
        super().flush()

    def _merged(self, segments: list[Segment]) -> Segment:
        first, *others = segments
        for segment in others:
            first.data += self._rows_for(first.encoder, segment)
            for stretch in segment.stretches:
                self._log.join(first.stretches, stretch)
        return first

    def _rows_for(self, encoder: Encoder, segment: Segment) -> bytes:
        rows = self.take_rows(segment.key) + segment.data
        with stopping_the_run(self._path):
            return rows if encoder is segment.encoder else encoder.adopt(rows)

    def _hand_over(self, segment: Segment) -> str:
        self.open_segment(segment.key, segment.encoder)
        super().write(segment.key, bytes(segment.data))
        self._staged_ticks.put(segment.key, list(segment.stretches))
        segment.data = bytearray()
        return segment.key
