"""Turns staged rows into a whole file, once however often that is tried.

Each stage has a random id, with which its file is marked. So after a kill, or beside a process that
has lost its lease, the mark tells whether the file under a name is this stage's.
"""

import gzip
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, Literal, TypeVar, cast

from flowkit_units.files.disk import open_privately
from flowkit_units.files.formats import Format, is_gzip, is_remote
from flowkit_units.files.systems.choice import FileSystems
from flowkit_units.files.writing.encoder_choice import encoder_for
from flowkit_units.files.writing.encoders import Encoder
from flowkit_units.files.writing.pending import stopping_the_run
from flowkit_units.files.writing.text_files import staging_lost

T = TypeVar("T")
R = TypeVar("R")

_REQUESTS_AT_ONCE = 6
_MOST_CONFLICTS = 5
_EXTENSION = re.compile(r"(?<=[^/\\])(\.[^./\\]*)?(\.gz)?\Z", re.IGNORECASE)


@dataclass
class Stage:
    """Rows that wait for their file. The names of these fields are part of stored state."""

    id: str
    key: str
    target: str
    kind: Literal["part", "replace", "rewrite"]
    """They become a numbered part, or the target, or are added to the rows of the target."""
    format: Format
    layout: dict[str, Any] = field(default_factory=dict)
    chunks: list[str] = field(default_factory=list)
    """The hidden files that hold the rows, in order."""
    marker: str | None = None
    """Under `replace`, the empty file that shows other runs that the target is being written."""
    tail: bytes = b""
    """The newest rows, while they are too few to be worth a chunk."""
    size: int = 0
    number: int = 0
    """The lowest number that its part can have, and once that is written the one that it has."""
    is_complete: bool = False

    def encoder(self) -> Encoder:
        encoder = encoder_for(self.target, self.format)
        encoder.restore(self.layout)
        return encoder


def part_name(target: str, number: int | str) -> str:
    stem, extension = _split(target)
    return f"{stem}-{number if isinstance(number, str) else f'{number:05}'}{extension}"


def part_numbers(systems: FileSystems, target: str) -> list[int]:
    stem, extension = _split(target)
    names = systems.of(target).starting_with(f"{stem}-")
    middles = (x[len(stem) + 1 :].removesuffix(extension) for x in names if x.endswith(extension))
    # Up to seven digits, since "day-20260301" is another path's name and not a part of "day".
    return [int(middle) for middle in middles if re.fullmatch(r"[0-9]{5}|[1-9][0-9]{5,6}", middle)]


def _split(target: str) -> tuple[str, str]:
    end = _EXTENSION.search(target)
    assert end
    return target[: end.start()], end[0]


def staged_rows(systems: FileSystems, stage: Stage) -> Iterator[bytes]:
    def read(chunk: str) -> bytes:
        try:
            return systems.of(chunk).read(chunk)
        except FileNotFoundError:
            raise staging_lost(chunk, f"go to {stage.target}") from None

    yield from overlapped(read, stage.chunks, stage.target)
    yield stage.tail


def overlapped(work: Callable[[T], R], items: Sequence[T], place: str) -> Iterator[R]:
    """`map`, with several requests under way at once if `place` is remote."""
    if not is_remote(place):
        yield from map(work, items)
        return
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        for start in range(0, len(items), _REQUESTS_AT_ONCE):
            yield from pool.map(work, items[start : start + _REQUESTS_AT_ONCE])


def publish(systems: FileSystems, stage: Stage) -> None:
    """It blocks. A part takes the first free number, by a write that fails if that is taken."""
    system, is_part = systems.of(stage.target), stage.kind == "part"
    with stopping_the_run(stage.target):
        draft = system.draft_folder(stage.target) / f".flowkit-{stage.id}.draft"
        draft.unlink(missing_ok=True)
        try:
            conflicts: Counter[str] = Counter()
            while True:
                name = part_name(stage.target, stage.number) if is_part else stage.target
                if (mark := system.mark_of(name)) == stage.id:
                    return None
                if is_part and mark is not None:
                    stage.number += 1
                    continue
                if not draft.exists():
                    _write_draft(systems, stage, draft, target_exists=mark is not None)
                try:
                    return system.put(draft, name, stage.id, replace=not is_part)
                except FileExistsError:  # another write has won, or is under way
                    conflicts[name] += 1
                    if conflicts[name] == _MOST_CONFLICTS:
                        raise
        finally:
            draft.unlink(missing_ok=True)


def _write_draft(systems: FileSystems, stage: Stage, draft: Path, *, target_exists: bool) -> None:
    encoder, rows, packed = stage.encoder(), staged_rows(systems, stage), is_gzip(stage.target)
    with ExitStack() as files:
        if target_exists and stage.kind == "rewrite":
            old = files.enter_context(systems.of(stage.target).open(stage.target))
            rows = chain(encoder.rows_of(_gzip(old, "rb") if packed else old), rows)
        elif target_exists and not stage.size and stage.format == "parquet":
            # Readers refuse a file without columns, so an empty one keeps those of the last.
            with suppress(ValueError), systems.of(stage.target).open(stage.target) as old:
                encoder.continue_from(old, compressed=False)
        # A draft for an upload lies in the shared temporary folder.
        opener = open_privately if is_remote(stage.target) else None
        file = files.enter_context(open(draft, "xb", opener=opener))
        with _gzip(file, "wb") if packed else nullcontext(file) as stream:
            encoder.write_file(stream, rows, stage.id)


def _gzip(file: BinaryIO, mode: str) -> BinaryIO:
    return cast(BinaryIO, gzip.GzipFile("", mode, compresslevel=4, fileobj=file, mtime=0))
