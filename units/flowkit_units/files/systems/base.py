"""What the local disk and object storage have in common. Paths are as a flow writes them."""

from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol


class Entry(NamedTuple):
    size: int
    version: str
    """Changes whenever the file does."""


class FileSystem(Protocol):
    """Methods block, and any thread may call them."""

    def entry(self, path: str) -> Entry:
        """Raises FileNotFoundError unless there is such a file."""

    def starting_with(self, start: str) -> list[str]:
        """The files of one folder whose paths start like this."""

    def open(self, path: str) -> BinaryIO: ...

    def read(self, path: str) -> bytes: ...

    def save(self, path: str, data: bytes | bytearray) -> None:
        """Write a private file, which survives a power cut."""

    def remove(self, path: str) -> None: ...

    def check_writable(self, path: str) -> None:
        """Raise what can be known without writing."""

    def draft_folder(self, path: str) -> Path:
        """Where on this machine to make a file that is for `put`."""

    def put(self, draft: Path, path: str, mark: str, *, replace: bool) -> None:
        """Make a file appear whole. Unless it is to `replace` one, that is a FileExistsError."""

    def mark_of(self, path: str) -> str | None:
        """What the file was `put` with, nothing if by another program, or None if there is none."""


class Bucket(FileSystem, Protocol):
    def open_version(self, path: str) -> tuple[BinaryIO, Entry]:
        """Reading raises `Rewritten` once the object is no longer this version."""

    def matching(self, pattern: str) -> dict[str, Entry]:
        """The files that a glob matches. A wildcard does not match the dot that starts a name."""


class Rewritten(ValueError):
    """A file no longer holds what was read from it."""

    def __str__(self) -> str:
        return "it was changed after a part of it was read, so the rest is not read."
