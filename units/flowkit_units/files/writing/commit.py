"""Writes each row to its file exactly once, by a two-phase commit.

1. `prepare` saves the pending bytes with the checkpoint.
2. After the commit, they are appended and synced.
3. `confirm` deletes the pending record.

After a crash between 1 and 3, `recover` appends only the bytes that are missing.
"""

import io
import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from flowkit import Context, RunError
from flowkit_units.files.disk import open_privately, sync, sync_folder
from flowkit_units.files.writing.pending import PendingWrite, stopping_the_run

_INLINE_BYTES = 64 * 1024
"""Up to this much is stored in the checkpoint itself. More goes to a spool file that it names."""

# Stored state holds these names, and the keys of the record that `prepare` makes.
_TABLE, _RECORD = "owed", "delivery"


class TwoPhaseCommit:
    def __init__(self, ctx: Context, folder: Path, tag: str) -> None:
        self._ctx = ctx
        self._folder = folder
        self._flow_folder = ctx.path("").resolve()
        self._prefix = f".{tag}-"
        self._pending = ctx.table(_TABLE, dict)
        self._last_spool: Path | None = None
        """Already written out, but kept because stored state names it until the next checkpoint."""
        self._spare_spool: Path | None = None
        """The spool before that, kept for reuse: overwriting costs far less than a new file."""

    @property
    def in_progress(self) -> bool:
        return _RECORD in self._pending

    def prepare(self, writes: list[PendingWrite]) -> None:
        """Add the writes to the checkpoint being taken."""
        ctx = self._ctx
        spare, last = self._spare_spool, self._last_spool
        self._spare_spool = self._last_spool = None
        inline = sum(len(write.data) for write in writes) <= _INLINE_BYTES
        for unused in filter(None, (spare, last) if inline else ()):
            ctx.after_commit(partial(unused.unlink, missing_ok=True))
        if not writes:
            return
        described = [
            vars(write) | {"data": len(write.data), "target": self._relative(write.target)}
            for write in writes
        ]
        record: dict[str, Any] = {"parcels": described}
        if inline:
            record["data"] = b"".join(write.data for write in writes)
        else:
            spool = spare or self._folder / f"{self._prefix}{os.urandom(6).hex()}.spool"
            self._spare_spool = last
            record["spool"] = self._relative(spool)
            ctx.before_commit(partial(_write_spool, spool, writes))
            if not spare:
                ctx.before_commit(partial(_sync_folder, self._folder))
        # `recover` takes a missing staging file as already renamed, so its name must be on disk.
        if any(write.rename for write in writes):
            ctx.before_commit(partial(_sync_folders, writes))
        self._pending.put(_RECORD, record)
        ctx.after_commit(partial(write_all, writes, durably=True))

    def confirm(self) -> None:
        """Delete the record of writes that are now on disk."""
        if self.in_progress:
            record = self._pending.pop(_RECORD)
            self._last_spool = self._flow_folder / record["spool"] if "spool" in record else None

    def recover(self) -> None:
        """Complete the writes that a kill interrupted, and delete spools never committed."""
        if record := self._pending.get(_RECORD):
            writes = [
                write
                for write in _writes_of(record, self._flow_folder)
                if not write.rename or write.file.exists()
            ]
            for write in writes:
                with stopping_the_run(write.target):
                    write.append_what_is_missing()
            _sync_and_rename(writes, durably=True)
            self.confirm()
        with stopping_the_run(self._folder):
            for spool in set(self._folder.glob(f"{self._prefix}*.spool")) - {self._last_spool}:
                spool.unlink(missing_ok=True)

    def bytes_pending(self) -> int:
        return _size_of(self._pending[_RECORD]) if self.in_progress else 0

    def _relative(self, path: str | Path) -> str:
        """Paths below the flow's folder are stored relative, since that may be moved or copied."""
        return os.fspath(path).removeprefix(f"{self._flow_folder}{os.sep}")


def write_all(writes: list[PendingWrite], *, durably: bool) -> None:
    for write in writes:
        with stopping_the_run(write.target):
            write.append()
    _sync_and_rename(writes, durably=durably)


def _sync_and_rename(writes: list[PendingWrite], *, durably: bool) -> None:
    # Syncing after all the writes lets the file system commit many small files together.
    for write in writes:
        with stopping_the_run(write.target):
            if durably:
                sync(write.file)
            if write.rename:
                write.put_in_place()
    if durably:
        _sync_folders(write for write in writes if write.rename or not write.start)


def _sync_folders(writes: Iterable[PendingWrite]) -> None:
    for folder in {write.file.parent for write in writes}:
        _sync_folder(folder)


def _sync_folder(folder: Path) -> None:
    with stopping_the_run(folder):
        sync_folder(folder)


def _write_spool(spool: Path, writes: list[PendingWrite]) -> None:
    # The writes are buffered because, after each system call, this thread has to wait for the
    # engine's thread to release the GIL.
    with stopping_the_run(spool):
        try:
            with io.BufferedWriter(io.FileIO(spool, "r+", opener=open_privately)) as file:
                file.writelines(write.data for write in writes)
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            spool.unlink(missing_ok=True)
            raise


def _size_of(record: dict[str, Any]) -> int:
    return sum(described["data"] for described in record["parcels"])


def _writes_of(record: dict[str, Any], flow_folder: Path) -> Iterable[PendingWrite]:
    data, start = record["data"] if "data" in record else _read_spool(record, flow_folder), 0
    for described in record["parcels"]:
        end, target = start + described["data"], str(flow_folder / described["target"])
        yield PendingWrite(**described | {"data": data[start:end], "target": target})
        start = end


def _read_spool(record: dict[str, Any], flow_folder: Path) -> bytes:
    spool = flow_folder / record["spool"]
    data = spool.read_bytes() if spool.exists() else b""
    if len(data) < _size_of(record):
        raise RunError(
            f"{spool} held rows that were still to be written, and is gone or cut short. "
            "Resume where that folder can be reached, or start over with --fresh."
        )
    return data
