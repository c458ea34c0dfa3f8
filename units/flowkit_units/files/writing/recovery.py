"""Torn-write recovery: how much of an interrupted append reached its file.

Other programs may have appended to the file too, so the answer comes from comparing contents, and
nothing is ever truncated.
"""

import mmap
from contextlib import suppress
from io import BytesIO
from itertools import takewhile
from operator import eq
from pathlib import Path

from flowkit import from_json

Bytes = bytes | bytearray

_GZIP_MAGIC = b"\x1f"
_PAGE = 4096
"""A write that a kill or a full disk cuts short ends at a multiple of this in the file."""


def already_written(path: Path, start: int, data: Bytes, *, by_lines: bool) -> tuple[int, int]:
    """Return how many bytes of `data` the file has as whole lines, and how many as a torn last one.

    The search begins at offset `start`. Without `by_lines`, `data` is one gzip member. If another
    writer has appended to a torn line, the torn part is blanked out, so that their line is whole.
    """
    size = path.stat().st_size if path.exists() else 0
    if not size or not data:
        return 0, 0
    if size < start:  # the file was emptied after the checkpoint
        start = 0
    with path.open("rb") as file, mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) as found:
        if by_lines:
            return _lines_written(path, found, start, data)
        return _member_written(found, start, data)


def _lines_written(path: Path, found: mmap.mmap, start: int, data: Bytes) -> tuple[int, int]:
    if found[start : start + len(data)] == data:
        return len(data), 0
    pending = BytesIO(data)
    expected, whole, ours_end = pending.readline(), 0, -1
    found.seek(start)
    if start and found[start - 1] != ord("\n"):
        found.readline()  # skip the rest of another writer's line, which had no line break yet
    while expected and (line := found.readline()):
        offset = found.tell() - len(line)
        if line == expected:
            expected, whole, ours_end = pending.readline(), whole + len(line), found.tell()
        elif expected.startswith(line):  # a torn line, which ends the file
            return whole, len(line)
        elif blanks := _blanks_for(line, expected, offset, follows_ours=offset == ours_end):
            with path.open("r+b") as file:
                file.seek(offset)
                file.write(blanks)
    return whole, 0


def _blanks_for(line: bytes, expected: bytes, offset: int, *, follows_ours: bool) -> bytes:
    """Return blanks to cover the start of `line`, if that is surely a torn start of `expected`.

    In JSON Lines it is if the line is invalid and ends in a whole object. In other formats it is
    if the line follows one of ours, and agrees with `expected` up to a page boundary.
    """
    end = sum(takewhile(bool, map(eq, line, expected)))  # the length of the common prefix
    if expected.startswith(b"{"):
        brace = end + 1 if end and not _is_object(line) else 0
        while (brace := line.rfind(b"{", 1, brace)) > 0:
            if _is_object(line[brace:]):
                return b" " * brace
        return b""
    to_next_page = -offset % _PAGE
    is_torn = follows_ours and to_next_page <= end < to_next_page + _PAGE
    return b"\n" * to_next_page if is_torn else b""


def _is_object(line: bytes) -> bool:
    with suppress(ValueError):
        return isinstance(from_json(line), dict)
    return False


def _member_written(found: mmap.mmap, start: int, data: Bytes) -> tuple[int, int]:
    if found.find(data, start) >= 0:
        return len(data), 0
    position = max(start, len(found) - len(data))
    while (position := found.find(_GZIP_MAGIC, position)) >= 0:
        if data.startswith(found[position : position + 32]) and data.startswith(found[position:]):
            return 0, len(found) - position
        position += 1
    return 0, 0
