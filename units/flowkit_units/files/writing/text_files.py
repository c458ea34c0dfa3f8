"""Text files on a local disk, which are appended to in place."""

import gzip
import os
import shutil
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from flowkit import Context, RunError
from flowkit_units.files.disk import sync
from flowkit_units.files.formats import is_gzip
from flowkit_units.files.writing.commit import TwoPhaseCommit, write_all
from flowkit_units.files.writing.encoders import ArrayEncoder
from flowkit_units.files.writing.pending import PendingWrite, end_of_items, stopping_the_run
from flowkit_units.files.writing.storage import Buffer


class TextFiles:
    """No file is kept open, so there can be any number of them, and any can be rotated."""

    suffix = ".staged"

    def __init__(self, ctx: Context, folder: Path, tag: str) -> None:
        self._ctx, self._folder, self._tag = ctx, folder, tag
        self._flow_folder = ctx.path("").resolve()
        self.commit = TwoPhaseCommit(ctx, folder, tag)

    def _file(self, target: str, stage: str | None = None) -> Path:
        file = self._flow_folder / target
        return file.with_name(stage) if stage else file

    def new_stage(self, target: str, name: str) -> None:
        file, stage = self._file(target), self._file(target, name)
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.exists():
            file.open("ab").close()
        stage.write_bytes(b"")  # an abandoned run may have left rows in it
        if file.exists():
            stage.chmod(file.stat().st_mode)

    def has_stage(self, target: str, name: str) -> bool:
        return self._file(target, name).exists()

    def open(self, key: str, buffer: Buffer) -> None:
        file = self._file(buffer.target, buffer.stage)
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("a+b") as stream:
            stream.seek(0)
            buffer.encoder.continue_from(stream, compressed=is_gzip(buffer.target))
        if isinstance(buffer.encoder, ArrayEncoder):
            end_of_items(file)

    def rows_in(self, key: str, buffer: Buffer) -> bytes:
        data = self._file(buffer.target, buffer.stage).read_bytes()
        return buffer.encoder.rows_in(gzip.decompress(data) if is_gzip(buffer.target) else data)

    def discard(self, key: str, target: str, stage: str | None) -> None:
        if stage and self._ctx.durable:
            self._ctx.after_commit(partial(self._file(target, stage).unlink, missing_ok=True))
        elif stage:
            self._file(target, stage).unlink(missing_ok=True)

    def write(self, buffers: dict[str, Buffer]) -> None:
        """Without state, the rows are written at once, and that may be between checkpoints."""
        writes = list(map(self._pending_write, buffers.values()))
        if self._ctx.durable:
            self.commit.prepare(writes)
        else:
            write_all(writes, durably=False)

    def _pending_write(self, buffer: Buffer) -> PendingWrite:
        """No commit may be in progress, as the write notes its file's size."""
        target, is_array = self._file(buffer.target), isinstance(buffer.encoder, ArrayEncoder)
        rename = buffer.finishing and buffer.stage is not None
        write = PendingWrite(str(target), buffer.stage, rename, is_array, buffer.data)
        with stopping_the_run(target):
            write.record_position(buffer.encoder.header())
            if buffer.is_amendment:
                copy = target.with_name(f".{self._tag}-{os.urandom(6).hex()}.staged")
                shutil.copy(target, copy)
                self._ctx.before_commit(partial(sync, copy))
                write.stage, write.rename, write.inode = copy.name, True, copy.stat().st_ino
        return write

    def start(self, stages: Iterable[tuple[str, str]]) -> None:
        """`stages` has the target and the name of each staging file that is in use."""
        in_use = set()
        for target, name in stages:
            if not self.has_stage(target, name):
                raise staging_lost(self._file(target, name), f"replace {target}")
            in_use.add(name)
        if self._ctx.durable:
            self.commit.recover()
            for abandoned in self._folder.glob(f".{self._tag}-*.staged"):
                if abandoned.name not in in_use:
                    abandoned.unlink(missing_ok=True)


def staging_lost(file: object, purpose: str) -> RunError:
    return RunError(
        f"{file} held the rows that were to {purpose}, and is gone. "
        "Resume where that folder can be reached, or start over with --fresh."
    )
