"""Tells a file from an earlier one of the same name. An inode cannot: it is reused, or unstable."""

import hashlib
import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from flowkit import to_datetime

_SAMPLE_BYTES = 64 * 1024


class Stamp(NamedTuple):
    """What `stat` says of a file. Times are in nanoseconds."""

    size: int
    modified: int
    changed: int
    """When its content, name, owner or mode last changed."""

    @property
    def modified_at(self) -> datetime:
        return to_datetime(self.modified // 1000)


def stamp_of(path: Path | str) -> Stamp | None:
    with suppress(OSError):
        stat = os.stat(path)  # noqa: PTH116, as making a Path for each file would double a scan
        return Stamp(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    return None


def sample_of(path: Path) -> bytes:
    """A hash of a file's size and its first and last bytes, or nothing if it cannot be read."""
    with suppress(OSError), path.open("rb") as file:
        first, size = file.read(_SAMPLE_BYTES), file.seek(0, os.SEEK_END)
        file.seek(max(len(first), size - _SAMPLE_BYTES))
        return hashlib.sha256(size.to_bytes(8) + first + file.read(_SAMPLE_BYTES)).digest()[:16]
    return b""


class Version(NamedTuple):
    """A file as it was when it was taken."""

    stamp: Stamp
    sample: bytes

    @classmethod
    def restored(cls, stored: Any) -> "Version":
        return cls(Stamp(*stored[0]), stored[1])

    def is_at(self, path: Path, now: Stamp | None) -> bool:
        """Whether it is still that file. A new owner or mode, or a restore, leaves it so."""
        if now is None or now[:2] != self.stamp[:2]:
            return False
        if now == self.stamp or not self.sample:
            return True
        return sample_of(path) in (self.sample, b"")
