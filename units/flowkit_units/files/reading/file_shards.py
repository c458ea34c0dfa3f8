"""A range of a JSON Lines file that another process can read."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from flowkit import Lines
from flowkit_units.files.reading.blocks import Blocks
from flowkit_units.files.reading.inputs import Fingerprint, InputFile, Rewritten, fingerprint_at

_BYTES_PER_EVENT = 160  # a guess, which the engine corrects by timing the shards


class FileShard(NamedTuple):
    number: int
    """The file's place among those that a glob matched."""
    name: str
    path: Path
    size: int
    start: int
    fingerprint: Fingerprint
    """Tells the file from any other at that path. The shard ends where this does."""
    longest_line: int

    def read(self) -> Iterator[Lines]:
        with closing(InputFile(self.path)) as file:
            if not file.fits(self.fingerprint):
                raise Rewritten
            file.size, file.fingerprint = self.fingerprint.end, self.fingerprint
            file.seek(self.start)
            blocks, number = Blocks(file.read, self.longest_line, self.start), 0
            while not blocks.at_end or blocks.buffer:
                if lines := Lines(blocks.take_lines(), self.name, number):
                    yield lines
                    number += len(lines)
                    blocks.suit(lines)
            if blocks.offset < self.fingerprint.end or not file.fits(self.fingerprint):
                raise Rewritten  # which an InputFile does not look for near the top of a file


def cut(rest: FileShard, events: int) -> FileShard | None:
    """The first whole lines of `rest`, whose `fingerprint` is of what was read before it."""
    with rest.path.open("rb") as file:
        size = rest.size or rest.path.stat().st_size
        file.seek(min(rest.start + events * _BYTES_PER_EVENT, size))
        rest_of_line = file.readline(min(size - file.tell(), rest.longest_line))
        end = file.tell()
        if end <= rest.start or not (end == size or rest_of_line.endswith(b"\n")):
            return None
        shard = rest._replace(size=size, fingerprint=fingerprint_at(file, end))
        return shard if fingerprint_at(file, rest.fingerprint.end) == rest.fingerprint else None
