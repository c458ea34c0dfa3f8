"""What a Sink's files need of the place where they are kept."""

from dataclasses import dataclass
from typing import Protocol

from flowkit_units.files.writing.encoders import Encoder


@dataclass
class Buffer:
    """The rows that a key has been given since the last write."""

    target: str
    """The file, by the name that the output log knows it by."""
    encoder: Encoder
    data: bytearray
    stage: str | None = None
    """Under `replace`, the name of the staging file that takes the rows instead."""
    finishing: bool = False
    """Whether the rows so far are to appear under the file's own name with this write."""
    is_amendment: bool = False
    """Whether a reader must see all of these rows or none, in a file that is already in place."""


class Storage(Protocol):
    """A key is a rendered path, or a `segment_key` for one of several staging files of a path."""

    suffix: str
    """Ends the names of its staging files."""

    def new_stage(self, target: str, name: str) -> None:
        """Begin an empty staging file, or raise why the target cannot be replaced."""

    def has_stage(self, target: str, name: str) -> bool:
        """Whether some run has a staging file of this name."""

    def open(self, key: str, buffer: Buffer) -> None:
        """Have the encoder go on from the rows so far, or raise why there can be no more."""

    def rows_in(self, key: str, buffer: Buffer) -> bytes:
        """What has been written to a staging file. No commit may be in progress."""

    def discard(self, key: str, target: str, stage: str | None) -> None:
        """Drop what is staged for a key, once that is safe."""

    def write(self, buffers: dict[str, Buffer]) -> None:
        """From `flush`: have the rows commit with the checkpoint, and be written exactly once."""
