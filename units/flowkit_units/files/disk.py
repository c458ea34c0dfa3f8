"""Facts about files that both reading and writing need."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def is_stream(path: Path) -> bool:
    """Whether this is a pipe or a device, in which there is no going back."""
    with suppress(OSError):
        return path.is_fifo() or path.is_char_device()
    return False


def neighbours(path: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """The files in the same folder, itself included."""
    with suppress(OSError):
        for other in path.parent.iterdir():
            with suppress(OSError):
                if other.is_file():
                    yield other, other.stat()


def renamed(path: Path, inode: int) -> Path | None:
    """The name in its folder that the file which was at `path` has now."""
    return next((other for other, stat in neighbours(path) if stat.st_ino == inode), None)


def reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def sync(path: Path, flags: int = os.O_WRONLY) -> None:
    """Flush a file or a folder to disk, so that it survives a power cut."""
    with suppress(FileNotFoundError):  # the file may just have been rotated away
        descriptor = os.open(path, flags)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def sync_folder(folder: Path) -> None:
    if os.name != "nt":  # Windows cannot open a folder
        sync(folder, os.O_RDONLY)


def open_privately(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o600)
