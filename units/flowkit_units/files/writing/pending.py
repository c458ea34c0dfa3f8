"""One pending write to one file: how to make it, and how to complete it after a crash."""

import errno
import gzip
import io
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from flowkit import RunError
from flowkit_units.files.disk import reason, renamed
from flowkit_units.files.formats import is_gzip, is_remote
from flowkit_units.files.rotation import Folders
from flowkit_units.files.writing.encoders import ARRAY_END
from flowkit_units.files.writing.recovery import Bytes, already_written

DISK_FULL = (errno.ENOSPC, errno.EDQUOT)

_ARRAY_TAIL_BYTES = 4096
_PIECE_BYTES = 192 * 1024
"""Linux uses large pages for larger writes, which can take a virtual machine thrice as long."""


@dataclass
class PendingWrite:
    """The names of these fields are part of stored state."""

    target: str
    stage: str | None
    """Under `replace`, the name of the hidden staging file that takes the rows instead."""
    rename: bool
    """Whether to rename the staging file over the target after this write."""
    is_array: bool
    data: Bytes
    start: int = 0
    """The lowest offset at which the data can be. It is higher if another writer gets in first."""
    inode: int = 0

    @property
    def file(self) -> Path:
        return Path(self.target).parent / self.stage if self.stage else Path(self.target)

    def record_position(self, header: bytes) -> None:
        """Note the file's size and inode for a recovery, and give an empty file its header."""
        with suppress(FileNotFoundError):
            stat = self.file.stat()
            self.start, self.inode = stat.st_size, stat.st_ino
        if not self.start and header:
            self.data = header + self.data
        if self.is_array:
            self.start = end_of_items(self.file)

    def append(self) -> None:
        if self.is_array:
            self._extend_array(end_of_items(self.file))
        else:
            self._append(self._compressed(), torn=False)

    def append_what_is_missing(self) -> None:
        if self.is_array:
            self._recover_array()
            return
        data, start, by_lines = self._compressed(), self.start, not is_gzip(self.target)
        rotated = renamed(self.file, self.inode) if self.inode else None
        if rotated and rotated != self.file:
            whole, _ = already_written(rotated, start, data, by_lines=by_lines)
            data, start = data[whole:], 0
        elif self._is_in_newest_archive(data, is_replaced=not rotated):
            return
        whole, torn = already_written(self.file, start, data, by_lines=by_lines)
        self._append(data[whole + torn :], torn=bool(torn))

    def _is_in_newest_archive(self, data: Bytes, *, is_replaced: bool) -> bool:
        """Whether the write was made, and the file then compressed, or copied and truncated."""
        if self.inode and (is_replaced or size_of(self.file) < self.start):
            for archive in Folders().archives(self.file)[:1]:
                packed = is_gzip(archive.path) and not is_gzip(self.file)
                with (
                    suppress(OSError, EOFError, zlib.error),
                    gzip.open(archive.path) if packed else archive.path.open("rb") as file,
                ):
                    file.seek(self.start)
                    return archive.is_certain and file.read(len(data)) == data
        return False

    def put_in_place(self) -> None:
        with suppress(FileNotFoundError):
            shutil.copymode(self.target, self.file)
        self.file.replace(self.target)

    def _compressed(self) -> Bytes:
        """Compress for a gzip file, with no timestamp, so that a recovery makes the same bytes."""
        if is_gzip(self.target) and (self.data or not self.start):
            return gzip.compress(self.data, compresslevel=4, mtime=0)
        return self.data

    def _append(self, data: Bytes, *, torn: bool) -> None:
        with _opened(self.file, "a+b") as file:
            if data and not (torn or is_gzip(self.target)) and file.seek(0, os.SEEK_END):
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":
                    data = b"\n" + data
            for piece in [data] if is_gzip(self.target) else _pieces(data):
                _write(file, piece)

    def _array_tail(self, start: int) -> bytes:
        """The new items and the closing bracket, to follow the item or "[" that ends at `start`."""
        is_first = not start or _read(self.file, start - 1, 1) == b"["
        items = memoryview(self.data)[is_first:]  # an array's first item has no leading comma
        return b"".join((b"" if start else b"[", items, ARRAY_END))

    def _extend_array(self, start: int) -> None:
        tail = self._array_tail(start)
        _opened(self.file, "ab").close()
        with _opened(self.file, "r+b") as file:
            file.seek(start)
            _write(file, tail)
            file.truncate()

    def _recover_array(self) -> None:
        tail = self._array_tail(self.start)
        found = _read(self.file, self.start, len(tail))
        if found != tail and tail.startswith(found) and size_of(self.file) >= self.start:
            self._extend_array(self.start)
        elif not found.startswith(tail.removesuffix(ARRAY_END)):
            self.append()


def end_of_items(path: Path) -> int:
    """Where the next item of the JSON array in a file goes."""
    start = max(0, size_of(path) - _ARRAY_TAIL_BYTES)
    tail = _read(path, start, _ARRAY_TAIL_BYTES).rstrip()
    if (start or tail) and not tail.endswith(b"]"):
        raise ValueError('it does not end as a JSON array does, with "]".')
    return start + len(tail[:-1].rstrip())


@contextmanager
def stopping_the_run(path: object) -> Iterator[None]:
    """Turn a write error into a RunError: the rows are accepted, so no event can be failed."""
    try:
        yield
    except (OSError, ValueError) as error:
        if getattr(error, "errno", None) in DISK_FULL:
            way_out = "Free some space"
        elif isinstance(error, OSError) and is_remote(str(path)):
            way_out = "Check that the bucket exists, and that these credentials may write it"
        elif isinstance(error, OSError):
            way_out = 'Make it writable or change the Sink\'s "path"'
        else:
            way_out = 'Move it away or change the Sink\'s "path"'
        cause = reason(error).rstrip(".")
        raise RunError(f"Cannot write {path}: {cause}. {way_out}, then run again.") from error


def _opened(path: Path, mode: str) -> io.FileIO:
    try:
        return io.FileIO(path, mode)
    except FileNotFoundError:
        path.parent.mkdir(parents=True, exist_ok=True)
        return io.FileIO(path, mode)


def _pieces(data: Bytes) -> Iterator[memoryview]:
    """Split a large write, but only between JSON lines: another writer may append at each cut."""
    start = 0
    while (end := data.find(b"}\n{", start + _PIECE_BYTES, start + 2 * _PIECE_BYTES)) > 0:
        yield memoryview(data)[start : end + 2]
        start = end + 2
    yield memoryview(data)[start:]


def _write(file: io.FileIO, data: Bytes | memoryview) -> None:
    """Write in one system call where possible, so that no other writer gets in between."""
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]


def size_of(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _read(path: Path, start: int, size: int) -> bytes:
    with suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(start)
        return file.read(size)
    return b""
