"""Cuts a stream of bytes into blocks of whole lines, in bounded memory."""

import codecs
from collections.abc import Callable

from flowkit import Lines
from flowkit_units.files.reading.inputs import BLOCK

_LINES_PER_BLOCK = 4096

Read = Callable[[int], bytes | None]
"""Gives about that many bytes: none at the end, and None if there are none for now."""


class LineTooLong(Exception):
    """The next line is past the limit, and will be skipped."""


class Blocks:
    """UTF-8 from `offset` on, which is where `read` must stand, without a byte-order mark."""

    def __init__(self, read: Read, longest_line: int, offset: int = 0) -> None:
        self._read = read
        self._longest_line = longest_line
        self._size = BLOCK
        self.offset = offset
        """How many bytes have been taken."""
        self.buffer = bytearray()
        self.ends_at_returns = False
        """Whether a carriage return alone ends a line too."""
        self.drops_marks = True
        """Whether to drop a byte-order mark from the start of any line, as joined files have."""
        self.skipping = False
        """Whether `offset` is inside a line that is too long."""
        self.skips_hole = False
        """Whether to drop NUL bytes until there is text. A writer that does not append leaves them
        at the start of a file that was truncated under it."""
        self.at_end = False
        """Whether nothing will follow what is in the buffer."""
        self.waiting = False
        """Whether the last read found nothing for now."""

    def take_lines(self) -> bytes:
        """The next lines after at most one read, so possibly none."""
        buffer = self.buffer
        if self._newline() not in buffer:
            self.fill()
        newline = self._newline()
        if self.skipping:
            end = buffer.find(newline) + 1
            self.take(end or len(buffer))
            self.skipping = not end
            return b""
        reach = self._longest_line + 1
        end = buffer.rfind(newline, 0, min(2 * self._size, reach)) + 1
        end = end or buffer.find(newline, 0, reach) + 1
        if not end and len(buffer) >= reach:
            self.skipping = True
            raise LineTooLong
        block = self.take(len(buffer) if self.at_end and not end else end)
        if self.drops_marks and b"\xef" in block:
            return block.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
        return block

    def suit(self, lines: Lines) -> None:
        """Size the next blocks for lines like these: many enough to pay for a turn, and no more."""
        size = _LINES_PER_BLOCK * len(lines.data) // len(lines)
        self._size = min(max(size, BLOCK // 4), 4 * BLOCK)

    def _newline(self) -> bytes:
        """A carriage return that is the last byte may be the first half of a CRLF."""
        buffer = self.buffer
        if self.ends_at_returns and b"\n" not in buffer and buffer.find(b"\r", 0, -1) >= 0:
            return b"\r"
        return b"\n"

    def fill(self) -> None:
        # Doubling keeps the search for the end of a long line linear.
        data = self._read(max(self._size, len(self.buffer)))
        self.waiting, self.at_end = data is None, data == b""
        self.buffer += data or b""
        if not self.offset and self.buffer.startswith(codecs.BOM_UTF8):
            self.take(len(codecs.BOM_UTF8))
        if self.skips_hole:
            self.take(len(self.buffer) - len(self.buffer.lstrip(b"\0")))
            self.skips_hole = not self.buffer

    def take(self, size: int) -> bytes:
        taken = bytes(memoryview(self.buffer)[:size])
        del self.buffer[:size]
        self.offset += len(taken)
        return taken

    def give_back(self, data: bytes) -> None:
        self.buffer[:0] = data
        self.offset -= len(data)

    def skip_to(self, offset: int) -> None:
        """For a stream that cannot seek."""
        while self.offset < offset and not (self.at_end or self.waiting):
            self.fill()
            self.take(offset - self.offset)


def as_utf8(read: Read, encoding: str) -> Read:
    """Bytes that do not fit the encoding stay invalid, so that only their own line fails."""
    decode = codecs.getincrementaldecoder(encoding)("surrogateescape").decode

    def transcoded(size: int) -> bytes | None:
        while (data := read(size)) is not None:
            if (text := decode(data, not data)) or not data:
                return text.encode(errors="surrogateescape")
        return None

    return transcoded
