"""Where bytes come from: files, which can be recognised again, and pipes, which cannot."""

import gzip
import io
import os
import queue
import sys
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from flowkit_units.files.formats import is_gzip
from flowkit_units.files.systems.base import Bucket
from flowkit_units.files.systems.base import Rewritten as Rewritten

BLOCK = 128 * 1024
READ_ERRORS = (OSError, EOFError, ValueError, zlib.error)
"""What makes the rest of a file unreadable."""

FINGERPRINT_BYTES = 1024


class Fingerprint(NamedTuple):
    """The first and the latest bytes seen of a file. Unlike size and inode, they tell it apart."""

    first: bytes = b""
    latest: bytes = b""
    end: int = 0

    def after(self, data: bytes) -> "Fingerprint":
        first = self.first + data[: FINGERPRINT_BYTES - len(self.first)]
        return Fingerprint(
            first,
            (self.latest + data[-FINGERPRINT_BYTES:])[-FINGERPRINT_BYTES:],
            self.end + len(data),
        )


def fingerprint_at(file: BinaryIO | gzip.GzipFile, end: int) -> Fingerprint:
    """The fingerprint that reading up to `end` would leave."""
    file.seek(0)
    first = file.read(min(FINGERPRINT_BYTES, end))
    file.seek(end - len(first))
    return Fingerprint(first, file.read(len(first)), end)


class InputFile:
    """A file's bytes, decompressed. Unless it is `growing`, it ends where it did when opened."""

    def __init__(self, path: Path, *, growing: bool = False) -> None:
        self.path = path
        self.growing = growing
        self.fingerprint = Fingerprint()
        self.raw = self._open()
        self._file = gzip.GzipFile(fileobj=self.raw, mode="rb") if is_gzip(path) else self.raw
        self._position = 0

    def _open(self) -> BinaryIO:
        file = self.path.open("rb", buffering=0)
        stat = os.fstat(file.fileno())
        self.inode, self.size = stat.st_ino, stat.st_size
        return file

    def read(self, size: int) -> bytes | None:
        """Empty at the end, and None if there is nothing for now."""
        if isinstance(self._file, gzip.GzipFile):
            data = self._file.read1(size)  # `read` would lose what precedes a damaged part
        elif self.growing or not self.size:  # the files in /proc claim to be empty
            data = self._file.read(size)
        else:  # the bound keeps a flow from reading its own output for ever
            data = self._file.read(max(0, min(size, self.size - self._position)))
        unseen = data[self.fingerprint.end - self._position :]
        self._position += len(data)
        if self._was_rewritten(at_end=not data):  # checked before the read, one could slip by
            raise Rewritten
        self.fingerprint = self.fingerprint.after(unseen)
        return None if self.growing and not data else data

    def _was_rewritten(self, *, at_end: bool) -> bool:
        if self.growing:
            return not self.fits(self.fingerprint)
        if self.size <= BLOCK or self._file is not self.raw:  # read in one go, or has a checksum
            return False
        return (at_end and self._position < self.size) or not self.fits(self.fingerprint)

    def fits(self, fingerprint: Fingerprint) -> bool:
        """Whether this file holds those bytes, at the same places."""
        fits = self._holds(fingerprint.first, 0) and self._holds(
            fingerprint.latest, fingerprint.end - len(fingerprint.latest)
        )
        self._file.seek(self._position)
        return fits

    def head(self) -> Fingerprint:
        """The fingerprint of the first KiB, or of all if there is less."""
        self._file.seek(0)
        first = self._file.read(FINGERPRINT_BYTES)
        self._file.seek(self._position)
        return Fingerprint(first, first, len(first))

    def whole(self) -> Fingerprint:
        """The fingerprint of all that the file holds now."""
        whole = fingerprint_at(self._file, self._file.seek(0, os.SEEK_END))
        self._file.seek(self._position)
        return whole

    def seek(self, offset: int) -> None:
        self._position = self._file.seek(offset)

    def stat(self) -> os.stat_result:
        return os.fstat(self.raw.fileno())

    def bytes_done(self) -> int:
        """Out of `size`, so before any decompression."""
        return self.raw.tell()

    def close(self) -> None:
        self._file.close()
        self.raw.close()

    def _holds(self, data: bytes, offset: int) -> bool:
        self._file.seek(offset)
        return self._file.read(len(data)) == data


class RemoteFile(InputFile):
    """An object, which its version tells from any other without a byte being read again."""

    def __init__(self, bucket: Bucket, url: str) -> None:
        self._bucket, self._url = bucket, url
        super().__init__(Path(url))
        self.fingerprint = self.whole()

    def _open(self) -> BinaryIO:
        file, (self.size, self._version) = self._bucket.open_version(self._url)
        return file

    def read(self, size: int) -> bytes | None:
        file = self._file
        return file.read1(size) if isinstance(file, gzip.GzipFile) else file.read(size)

    def fits(self, fingerprint: Fingerprint) -> bool:
        return fingerprint == self.whole()

    def whole(self) -> Fingerprint:
        return Fingerprint(self._version.encode())


class Pipe:
    """Standard input or a named pipe, read on a thread so that waiting for it holds up nothing."""

    fingerprint = Fingerprint()
    size = 0

    def __init__(self, path: Path | None, on_data: Callable[[], object], *, wait: bool) -> None:
        self._chunks: queue.Queue[bytes | Exception] = queue.Queue(maxsize=8)
        self._on_data = on_data
        self._wait = wait
        self._closed = False
        threading.Thread(target=self._pump, args=(path,), daemon=True).start()

    def read(self, size: int) -> bytes | None:
        try:
            chunk = self._chunks.get(block=self._wait)
        except queue.Empty:
            return None
        if isinstance(chunk, Exception):
            raise chunk
        if not chunk:
            self._chunks.put(chunk)
        return chunk

    def close(self) -> None:
        self._closed = True
        with suppress(queue.Empty):
            self._chunks.get_nowait()  # the thread may be waiting for room

    def _pump(self, path: Path | None) -> None:
        try:
            with path.open("rb", buffering=0) if path else _standard_input() as stream:
                while not self._closed and (chunk := stream.read(BLOCK)):
                    self._hand_over(chunk)
        except READ_ERRORS as error:
            self._hand_over(error)
        else:
            self._hand_over(b"")

    def _hand_over(self, chunk: bytes | Exception) -> None:
        if not self._closed:
            self._chunks.put(chunk)
            self._on_data()


def _standard_input() -> io.FileIO | io.BytesIO:
    if sys.stdin is None:
        raise OSError("standard input is closed")
    try:
        # Unbuffered, since a thread that waits inside sys.stdin's lock aborts Python's exit.
        return io.FileIO(sys.stdin.fileno(), closefd=False)
    except io.UnsupportedOperation:  # a test or a notebook has replaced it
        return io.BytesIO(sys.stdin.read().encode())
