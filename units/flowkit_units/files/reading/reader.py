"""What the readers of all formats share, and the two that read an event from each line."""

import codecs
from typing import Any, Protocol

from flowkit import Event, Limits, Lines
from flowkit_units.files.reading.blocks import Blocks, LineTooLong
from flowkit_units.files.reading.settings import ReadsFiles

NOT_TEXT = 'this is not text in the unit\'s "encoding". Set that, as in "cp1252" or "utf-16".'


class Receiver(Protocol):
    """The part of a unit's context that a reader needs."""

    limits: Limits

    def emit_batch(self, port: str, events: list[Event]) -> None: ...
    def emit_lines(self, port: str, lines: Lines) -> int: ...
    def fail(self, event: Event, error: BaseException) -> None: ...


class Reader:
    """Emits one file's events, a block at a time."""

    ends_at_returns = False
    drops_marks = True

    def __init__(self, ctx: Receiver, name: str, blocks: Blocks, settings: ReadsFiles) -> None:
        self.ctx = ctx
        self.name = name
        self.blocks = blocks
        blocks.ends_at_returns, blocks.drops_marks = self.ends_at_returns, self.drops_marks
        self.settings = settings
        self.line = 1
        """The number of the next line."""
        self.rows = 0

    @property
    def finished(self) -> bool:
        return self.blocks.at_end and not self.blocks.buffer

    def advance(self) -> None:
        """Emit the next batch. Raises one of `READ_ERRORS` if the rest cannot be read."""
        try:
            self.decode(self.blocks.take_lines())
        except LineTooLong:
            self.skip_long_line()

    def decode(self, block: bytes) -> None:
        raise NotImplementedError

    def skip_long_line(self) -> None:
        self.reject(self.line, self.blocks.buffer[:200], f"the line is {self.too_long}")
        self.line += 1

    @property
    def too_long(self) -> str:
        return f"longer than {self.ctx.limits.line_bytes:,} bytes (limits.line_bytes)."

    def emit(self, events: list[Event]) -> None:
        self.rows += len(events)
        self.ctx.emit_batch("out", events)

    def reject(self, line: int, data: bytes | bytearray, why: object) -> None:
        text = data.rstrip(b"\r\n").decode(errors="backslashreplace")
        event = {"file": self.name, "line": line, "text": text}
        self.ctx.fail(event, ValueError(f"{self.name}, line {line}: {why}"))

    def position(self) -> dict[str, Any]:
        """What `restore` needs, once the blocks stand at `offset` again."""
        blocks = self.blocks
        return {
            "offset": blocks.offset,
            "skipping": blocks.skipping,
            "line": self.line,
            "rows": self.rows,
        }

    def restore(self, position: dict[str, Any]) -> None:
        self.blocks.skipping = position["skipping"]
        self.line, self.rows = position["line"], position["rows"]

    def succeed(self, position: dict[str, Any]) -> None:
        """Learn where the reader of the file that had this name before a rotation stood."""


class JsonLinesReader(Reader):
    """Leaves decoding to the engine, which can fuse it with the steps that follow."""

    def decode(self, block: bytes) -> None:
        if lines := Lines(block, self.name, self.line):
            self.rows += self.ctx.emit_lines("out", lines)
            self.line += len(lines)
            self.blocks.suit(lines)


class LinesReader(Reader):
    ends_at_returns = True

    def decode(self, block: bytes) -> None:
        if self.line == 1 and block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise ValueError(NOT_TEXT)  # its other lines would pass for UTF-8, full of NULs
        events = []
        for line in block.splitlines():
            try:
                events.append({"line": line.decode()})
            except UnicodeDecodeError:
                self.reject(self.line, line, NOT_TEXT)
            self.line += 1
        self.emit(events)
