"""A Sink's files: buffers the rows for each, and decides when to write and where to stage them."""

import gzip
import hashlib
import os
import shutil
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from flowkit import Context, Event, RunError, Stretch
from flowkit_units.files.formats import is_gzip
from flowkit_units.files.writing.commit import TwoPhaseCommit, write_all
from flowkit_units.files.writing.destination import Destination
from flowkit_units.files.writing.encoders import ArrayEncoder, CsvEncoder, Encoder
from flowkit_units.files.writing.pending import PendingWrite, end_of_items, stopping_the_run, sync

_PART = "/\0/"
"""No rendered path has this, since an event cannot add a slash to one."""
_BYTES_WORTH_A_WRITE = 32 * 1024
_BYTES_PER_CHECKPOINT = 4 * 1024 * 1024
"""Requesting a checkpoint once this much is buffered shortens the wait at the end of a backfill."""
_MOST_BYTES_BUFFERED = 8 * 1024 * 1024
"""The same, during a checkpoint. A request then pauses the sources, so it only bounds memory."""


def part_key(path: str, name: str) -> str:
    """Stands in for a path that has several staging files."""
    return f"{path}{_PART}{name}"


def path_of(key: str) -> str:
    return key.partition(_PART)[0]


@dataclass
class _Buffer:
    path: Path
    encoder: Encoder
    data: bytearray = field(default_factory=bytearray)
    finishing: bool = False


class FileDestination(Destination):
    """No file is kept open, so there can be any number of them, and any can be rotated."""

    def __init__(self, ctx: Context, new_encoder: Callable[[str], Encoder], folder: Path) -> None:
        super().__init__(ctx, new_encoder)
        self._folder = folder.resolve()
        self._flow_folder = f"{ctx.path('').resolve()}{os.sep}"
        self._tag = self._tag_of(ctx.flow if ctx.durable else os.urandom(8).hex())
        self._commit = TwoPhaseCommit(ctx, self._folder, self._tag)
        self._staged = ctx.table("staged", str)
        """Under `replace`, the name of the staging file of each path, or of each `part_key`."""
        self._replaced = ctx.table("replaced", bool)
        """The paths that this run has replaced already. Later rows are appended to them."""
        self._buffers: dict[str, _Buffer] = {}
        self._dirty: dict[str, _Buffer] = {}
        self._targets: dict[str, Path] = {}
        self._noted_ticks: Stretch | None = None
        self._noted_paths: set[str] = set()
        self._bytes_buffered = 0

    def _tag_of(self, run: str) -> str:
        owner = [run, self.ctx.name, str(self.ctx.path(""))]
        return "flowkit-" + hashlib.sha256(repr(owner).encode()).hexdigest()[:12]

    # Taking rows

    def open_path(self, path: str) -> Encoder:
        if path not in self._buffers:
            buffer = _Buffer(self._resolved(path), self.new_encoder(path_of(path)))
            file = self._file_for(path, buffer.path)
            if isinstance(buffer.encoder, CsvEncoder):
                buffer.encoder.continue_from(file, compressed=is_gzip(buffer.path))
            elif isinstance(buffer.encoder, ArrayEncoder):
                end_of_items(file)
            self._buffers[path] = buffer
        return self._buffers[path].encoder

    def open_part(self, key: str, encoder: Encoder) -> None:
        """Get ready to write a staging file, with rows that this encoder has made."""
        self._buffers.setdefault(key, _Buffer(self._resolved(key), encoder)).encoder = encoder
        with stopping_the_run(self._resolved(key)):
            self._file_for(key, self._resolved(key))

    def _resolved(self, key: str) -> Path:
        if key not in self._targets:
            self._targets[key] = Path(os.path.realpath(self.ctx.path(path_of(key))))
        return self._targets[key]

    def _name_of(self, path: str) -> str:
        """How the log knows a file. The flow's folder is left off, since that may be moved."""
        return str(self._resolved(path)).removeprefix(self._flow_folder)

    def _not_yet_noted(self, paths: Collection[str], ticks: Stretch) -> set[str]:
        """A large file goes to the same paths in batch after batch, all of one tick."""
        if ticks != self._noted_ticks:
            self._noted_ticks, self._noted_paths = ticks, set()
        new = set(paths) - self._noted_paths
        self._noted_paths |= new
        return new

    def _wants_stage(self, key: str) -> bool:
        return False

    def _stage_of_run(self, run: str, key: str) -> Path:
        return self._stage_for(key, self._tag_of(run))

    def _stage_for(self, key: str, tag: str) -> Path:
        target = self._resolved(key)
        name = os.fsencode(target.name + key.removeprefix(path_of(key)))
        return target.with_name(f".{tag}-{hashlib.sha256(name).hexdigest()[:12]}.staged")

    def _stages(self) -> dict[str, Path]:
        return {path: self._resolved(path).parent / name for path, name in self._staged.items()}

    def _file_for(self, path: str, target: Path) -> Path:
        """Return the file for the rows. Opening it now lets an error fail only one event."""
        target.parent.mkdir(parents=True, exist_ok=True)
        if path not in self._staged and self._wants_stage(path):
            if target.exists():
                target.open("ab").close()
            stage = self._stage_for(path, self._tag)
            stage.write_bytes(b"")  # an abandoned run may have left rows in it
            if target.exists():
                stage.chmod(target.stat().st_mode)
            self._staged.put(path, stage.name)
        file = target.parent / self._staged.get(path, target.name)
        file.open("a+b").close()
        return file

    def write(self, path: str, data: bytes) -> None:
        self._dirty_buffer(path).data += data
        self._bytes_buffered += len(data)

    def close_file(self, path: str) -> None:
        self.finish_file(path)

    def finish_file(self, path: str) -> None:
        self._dirty_buffer(path).finishing = True

    def finish_all(self) -> None:
        for path in list(self._staged):
            with stopping_the_run(path):
                self.finish_file(path)

    def emit_when_written(self, port: str, events: list[Event]) -> None:
        ctx = self.ctx
        enough = _MOST_BYTES_BUFFERED if self._commit.in_progress else _BYTES_PER_CHECKPOINT
        is_full = self._bytes_buffered >= enough
        if ctx.durable:
            ctx.emit_after_commit(port, events)
            if is_full:
                ctx.request_checkpoint()
        elif is_full or events or self._bytes_buffered > _BYTES_WORTH_A_WRITE * len(self._dirty):
            write_all(self._take_writes(), durably=False)
            ctx.emit_batch(port, events)

    def _dirty_buffer(self, path: str) -> _Buffer:
        if path not in self._dirty:
            FileDestination.open_path(self, path)
            self._dirty[path] = self._buffers[path]
        return self._dirty[path]

    def take_rows(self, key: str) -> bytes:
        """Discard a staging file, and return its rows. No commit may be in progress."""
        if key not in self._staged:
            return b""
        encoder, target = FileDestination.open_path(self, key), self._resolved(key)
        with stopping_the_run(target):
            data = (target.parent / self._staged[key]).read_bytes()
        self.discard(key)
        return encoder.rows_in(gzip.decompress(data) if is_gzip(target) else data)

    def discard(self, key: str) -> None:
        """Drop the rows that are buffered, and any staging file once that is safe."""
        self._buffers.pop(key, None)
        self._dirty.pop(key, None)
        if key in self._staged:
            stage = self._resolved(key).parent / self._staged.pop(key)
            if self.ctx.durable:
                self.ctx.after_commit(partial(stage.unlink, missing_ok=True))
            else:
                stage.unlink(missing_ok=True)

    # Writing

    def _take_writes(self) -> list[PendingWrite]:
        """Empty the buffers. No commit may be in progress, as each write notes its file's size."""
        writes = []
        for path, buffer in self._dirty.items():
            stage = self._staged.get(path)
            rename = buffer.finishing and stage is not None
            is_array = isinstance(buffer.encoder, ArrayEncoder)
            write = PendingWrite(str(buffer.path), stage, rename, is_array, buffer.data)
            with stopping_the_run(buffer.path):
                write.record_position(buffer.encoder.header())
                self._before_writing(path, write)
            if rename:
                # The new file may not be in place yet when its next row comes.
                self._buffers[path_of(path)] = _Buffer(buffer.path, buffer.encoder)
                self._replaced.put(path_of(path), True)
                self._staged.pop(path)
            buffer.data, buffer.finishing = bytearray(), False
            writes.append(write)
        self._dirty, self._bytes_buffered, self._noted_ticks = {}, 0, None
        return writes

    def _before_writing(self, key: str, write: PendingWrite) -> None:
        """For a subclass to keep its records, and to redirect the write."""

    def _write_to_a_copy(self, write: PendingWrite) -> None:
        """Have rows added to a file by a rename, so that a reader sees all of them or none."""
        stage = self._stage_for(part_key(write.target, os.urandom(6).hex()), self._tag)
        shutil.copy(write.target, stage)
        self.ctx.before_commit(partial(sync, stage))
        write.stage, write.rename, write.inode = stage.name, True, stage.stat().st_ino

    def flush(self) -> None:
        # Forget idle files, so that their next row notices a rotation or a new header. Files with
        # buffered rows keep their encoder, since their header may not be on disk yet.
        self._buffers = dict(self._dirty)
        self._targets = {key: buffer.path for key, buffer in self._dirty.items()}
        if self.ctx.durable:
            self._commit.prepare(self._take_writes())
        else:
            write_all(self._take_writes(), durably=False)

    def committed(self) -> None:
        self._commit.confirm()

    def start(self, *, is_new_run: bool) -> None:
        for path, stage in self._stages().items():
            if not stage.exists():
                raise RunError(
                    f"{stage} held the rows that were to replace {path_of(path)}, and is gone. "
                    "Resume where that folder can be reached, or start over with --fresh."
                )
        if self.ctx.durable:
            self._commit.recover()
            in_use = {name for _, name in self._staged.items()}
            for abandoned in self._folder.glob(f".{self._tag}-*.staged"):
                if abandoned.name not in in_use:
                    abandoned.unlink(missing_ok=True)

    def status(self) -> Event:
        facts = {"bytes_pending": self._commit.bytes_pending(), "files_staged": len(self._staged)}
        return {name: count for name, count in facts.items() if count}

    def close(self) -> None:
        if not self.ctx.durable:  # nothing will resume, so write now and tidy up
            try:
                self.flush()
            finally:
                for stage in self._stages().values():
                    stage.unlink(missing_ok=True)
