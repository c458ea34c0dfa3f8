"""A Sink's files: buffers the rows for each, and decides when to write and where to stage them."""

import hashlib
import os
from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import timedelta
from typing import ClassVar, NamedTuple

from flowkit import Context, Event, Stretch
from flowkit_units.files.formats import Format, format_to_write, is_remote
from flowkit_units.files.systems.choice import FileSystems
from flowkit_units.files.writing.destination import Destination
from flowkit_units.files.writing.encoders import Encoder
from flowkit_units.files.writing.part_timing import PartTiming
from flowkit_units.files.writing.pending import stopping_the_run
from flowkit_units.files.writing.storage import Buffer, Storage
from flowkit_units.files.writing.text_files import TextFiles
from flowkit_units.files.writing.whole_files import WholeFiles

_SEGMENT = "/\0/"
"""No rendered path has this, since an event cannot add a slash to one."""
_BYTES_WORTH_A_WRITE = 32 * 1024
_BYTES_PER_CHECKPOINT = 4 * 1024 * 1024
"""Requesting a checkpoint once this much is buffered shortens the wait at the end of a backfill."""
_MOST_BYTES_BUFFERED = 8 * 1024 * 1024
"""The same, during a checkpoint. A request then pauses the sources, so it only bounds memory."""


def segment_key(path: str, name: str) -> str:
    """Stands in for a path that has several staging files."""
    return f"{path}{_SEGMENT}{name}"


def path_of(key: str) -> str:
    return key.partition(_SEGMENT)[0]


class Output(NamedTuple):
    """What a Sink's settings say about its files."""

    new_encoder: Callable[[str], Encoder]
    folder: str
    """The start of its path, up to the last slash before any template."""
    format: Format | None
    systems: FileSystems
    part_every: timedelta


class FileDestination(Destination):
    numbers_parts: ClassVar[bool] = False

    def __init__(self, ctx: Context, output: Output) -> None:
        super().__init__(ctx, output.new_encoder)
        self._format, self._systems = output.format, output.systems
        self._flow_folder = f"{ctx.path('').resolve()}{os.sep}"
        self._tag = tag = self._tag_of(ctx.flow if ctx.durable else os.urandom(8).hex())
        self._text = TextFiles(ctx, ctx.path(output.folder).resolve(), tag)
        self._whole = WholeFiles(
            ctx, output.systems, output.folder, tag, numbered=self.numbers_parts
        )
        self._timing = PartTiming(ctx, output.part_every, self.cut_parts)
        self._staged = ctx.table("staged", str)
        """Under `replace`, the name of the staging file of each path, or of each `segment_key`."""
        self._replaced = ctx.table("replaced", bool)
        """The paths that this run has replaced already. Later rows are appended to them."""
        self._buffers: dict[str, Buffer] = {}
        self._dirty: dict[str, Buffer] = {}
        self._targets: dict[str, str] = {}
        self._noted_ticks: Stretch | None = None
        self._noted_paths: set[str] = set()
        self._bytes_buffered = 0
        self._has_whole_files = self._is_committing = False

    def _tag_of(self, run: str) -> str:
        owner = [run, self.ctx.name, str(self.ctx.path(""))]
        return "flowkit-" + hashlib.sha256(repr(owner).encode()).hexdigest()[:12]

    # Where a path's rows go

    def _name_of(self, key: str) -> str:
        """How the log knows a file. The flow's folder is left off, since that may be moved."""
        if key not in self._targets:
            path = path_of(key)
            real = path if is_remote(path) else os.path.realpath(self.ctx.path(path))
            self._targets[key] = real.removeprefix(self._flow_folder)
        return self._targets[key]

    def _is_whole(self, key: str) -> bool:
        """Whether its file cannot be appended to. One that was begun before an edit stays so."""
        if key in self._staged:
            return self._staged[key].endswith(self._whole.suffix)
        path = path_of(key)
        is_parquet = (self._format or format_to_write(path)) == "parquet"
        return is_parquet or is_remote(path) or self._whole.is_open(key)

    def _storage(self, key: str) -> Storage:
        return self._whole if self._is_whole(key) else self._text

    def _exists(self, path: str) -> bool:
        name = self._name_of(path)
        return self._whole.is_being_published(name) or self._systems.exists(name)

    def _wants_stage(self, key: str) -> bool:
        return False

    def _is_staged_by(self, run: str, key: str) -> bool:
        name = self._stage_name(key, self._tag_of(run))
        return self._storage(key).has_stage(self._name_of(key), name)

    def _stage_name(self, key: str, tag: str) -> str:
        name = os.fsencode(self._name_of(key) + key.removeprefix(path_of(key)))
        return f".{tag}-{hashlib.sha256(name).hexdigest()[:12]}{self._storage(key).suffix}"

    # Taking rows

    def open_path(self, path: str) -> Encoder:
        """Opening a file now lets an error fail only one event."""
        if path not in self._buffers:
            buffer = self._new_buffer(path, self.new_encoder(path_of(path)))
            self._storage(path).open(path, buffer)
            self._buffers[path] = buffer
        return self._buffers[path].encoder

    def open_segment(self, key: str, encoder: Encoder) -> None:
        """Get ready to write a staging file, with rows that this encoder has made."""
        with stopping_the_run(self._name_of(key)):
            self._buffers.setdefault(key, self._new_buffer(key, encoder)).encoder = encoder

    def _new_buffer(self, key: str, encoder: Encoder) -> Buffer:
        target = self._name_of(key)
        self._has_whole_files |= self._is_whole(key)
        if key not in self._staged and self._wants_stage(key):
            self._storage(key).new_stage(target, name := self._stage_name(key, self._tag))
            self._staged.put(key, name)
        return Buffer(target, encoder, bytearray(), self._staged.get(key))

    def _not_yet_noted(self, paths: Collection[str], ticks: Stretch) -> set[str]:
        """A large file goes to the same paths in batch after batch, all of one tick."""
        if ticks != self._noted_ticks:
            self._noted_ticks, self._noted_paths = ticks, set()
        new = set(paths) - self._noted_paths
        self._noted_paths |= new
        return new

    def write(self, path: str, data: bytes) -> None:
        buffer = self._dirty_buffer(path)
        buffer.data += data
        self._bytes_buffered += len(data)
        if self._has_whole_files and not buffer.stage:
            self._timing.note_rows()

    def close_file(self, path: str) -> None:
        self.finish_file(path)

    def finish_file(self, path: str) -> None:
        self._dirty_buffer(path).finishing = True

    def finish_all(self) -> None:
        for path in list(self._staged):
            with stopping_the_run(path):
                self.finish_file(path)

    def cut_parts(self) -> None:
        unwritten = (key for key, x in self._dirty.items() if not x.stage and self._is_whole(key))
        for key in {*unwritten, *(stage.key for stage in self._whole.unpublished())}:
            with stopping_the_run(key):
                self._dirty_buffer(key).finishing = True
            self.ctx.request_checkpoint()

    @property
    def _writes_at_once(self) -> bool:
        return not (self.ctx.durable or self._has_whole_files)

    def emit_when_written(self, port: str, events: list[Event]) -> None:
        ctx = self.ctx
        enough = _MOST_BYTES_BUFFERED if self._is_committing else _BYTES_PER_CHECKPOINT
        is_full = self._bytes_buffered >= enough
        if not self._writes_at_once:
            ctx.emit_after_commit(port, events)
            if is_full:
                ctx.request_checkpoint()
        elif is_full or events or self._bytes_buffered > _BYTES_WORTH_A_WRITE * len(self._dirty):
            self._text.write(self._take_buffers())
            ctx.emit_batch(port, events)

    def _dirty_buffer(self, path: str) -> Buffer:
        if path not in self._dirty:
            FileDestination.open_path(self, path)
            self._dirty[path] = self._buffers[path]
        return self._dirty[path]

    def take_rows(self, key: str) -> bytes:
        """Discard a staging file, and return its rows. No commit may be in progress."""
        if key not in self._staged:
            return b""
        FileDestination.open_path(self, key)
        with stopping_the_run(self._name_of(key)):
            rows = self._storage(key).rows_in(key, self._buffers[key])
        self.discard(key)
        return rows

    def discard(self, key: str) -> None:
        """Drop the rows that are buffered, and any staging file once that is safe."""
        self._buffers.pop(key, None)
        self._dirty.pop(key, None)
        self._storage(key).discard(key, self._name_of(key), self._staged.get(key))
        self._staged.discard(key)

    # Writing

    def _take_buffers(self) -> dict[str, Buffer]:
        taken, self._dirty = self._dirty, {}
        for key, buffer in taken.items():
            self._buffers[key] = Buffer(buffer.target, buffer.encoder, bytearray(), buffer.stage)
            with stopping_the_run(buffer.target):
                self._before_writing(key, buffer)
        for key, buffer in taken.items():
            if buffer.finishing and buffer.stage:
                # The new file may not be in place yet when its next row comes.
                self._buffers[path_of(key)] = replace(self._buffers.pop(key), stage=None)
                self._replaced.put(path_of(key), True)
                self._staged.pop(key)
        self._bytes_buffered, self._noted_ticks = 0, None
        return taken

    def _before_writing(self, key: str, buffer: Buffer) -> None:
        """For a subclass to keep its records."""

    def flush(self) -> None:
        # Forget idle files, so that their next row notices a rotation or a new header. Files with
        # buffered rows keep their encoder, since their header may not be on disk yet.
        self._buffers = {}
        self._targets = {key: buffer.target for key, buffer in self._dirty.items()}
        keys = list(filter(self._is_whole, self._dirty)) if self._has_whole_files else []
        text = self._take_buffers()
        whole = {key: text.pop(key) for key in keys}
        self._text.write(text)
        self._whole.write(whole)
        self._timing.flush(has_open_parts=bool(self._whole.unpublished()))
        self._is_committing = self.ctx.durable or bool(whole)

    def committed(self) -> None:
        self._is_committing = False
        self._text.commit.confirm()
        self._whole.committed()
        self._timing.committed()

    def start(self, *, is_new_run: bool) -> None:
        staged = [(x, name) for x, name in self._staged.items() if not self._is_whole(x)]
        self._text.start((self._name_of(key), name) for key, name in staged)
        self._whole.start(name for _, name in self._staged.items())
        self._timing.start()

    def status(self) -> Event:
        facts = {
            "bytes_pending": self._text.commit.bytes_pending() + self._whole.bytes_staged(),
            "files_staged": len(self._staged),
        }
        return {name: count for name, count in facts.items() if count}

    def close(self) -> None:
        if not self.ctx.durable:  # nothing will resume, so write now and tidy up
            try:
                self.cut_parts()
                self.flush()
            finally:
                for key in list(self._staged):
                    self.discard(key)
                self._whole.close()
