"""Blocks of JSON Lines, and their plain decoding, which every faster way must equal."""

from collections.abc import Callable
from functools import cached_property
from io import BytesIO

import msgspec

from flowkit.values import Event, LineDecoder, from_json

Reject = Callable[[Event, ValueError], None]

OBJECTS = LineDecoder(dict)
_JSON_NAMES = {list: "a list", str: "text", bool: "true or false", type(None): "null"}


class Lines:
    """Consecutive whole lines of a JSON Lines file, not yet decoded."""

    def __init__(self, data: bytes, file: str, first_number: int) -> None:
        self.data = data
        self.file = file
        self.first_number = first_number
        self.lines = BytesIO(data).readlines()

    def __len__(self) -> int:
        return len(self.lines)


class DecodedLines(list[Event]):
    """A batch that can tell which line each event came from."""

    def __init__(self, block: Lines, nesting: int, reject: Reject) -> None:
        self.block = block
        self._skipped: set[int] = set()
        append, surely_shallow = self.append, 2 * nesting
        decode_object = OBJECTS.for_block(block.data)
        for line in block.lines:
            try:
                if len(line) <= surely_shallow or is_shallow(line, nesting):
                    append(decode_object(line))
                    continue
            except (ValueError, ArithmeticError, msgspec.DecodeError, RecursionError):
                pass
            self._read_with_care(line, nesting, reject)

    def number_of(self, event: Event) -> int | None:
        return self._numbers.get(id(event))

    @cached_property
    def _numbers(self) -> dict[int, int]:
        first = self.block.first_number
        kept = (n for n in range(first, first + len(self.block)) if n not in self._skipped)
        return dict(zip(map(id, self), kept, strict=True))

    def _read_with_care(self, line: bytes, nesting: int, reject: Reject) -> None:
        number = self.block.first_number + len(self) + len(self._skipped)
        try:
            if line.strip():
                self.append(_event_from(line, nesting))
                return
        except ValueError as error:
            file = self.block.file
            text = line.rstrip(b"\r\n").decode(errors="backslashreplace")
            reason = ValueError(f"{place(file, number)}: {error}")
            reject({"file": file, "line": number, "text": text}, reason)
        self._skipped.add(number)


def place(file: str, number: int) -> str:
    return f"{file}, line {number}"


def renumbered(rejected: Event, message: str, offset: int) -> tuple[Event, str]:
    """A malformed line's event and message, had the count of lines begun later."""
    file, number = rejected["file"], rejected["line"]
    message = place(file, number + offset) + message.removeprefix(place(file, number))
    return {**rejected, "line": number + offset}, message


def is_shallow(line: bytes, nesting: int) -> bool:
    """Whether it has too few brackets to nest too deep. Deleting is quicker than counting."""
    return len(line) - len(line.replace(b"{", b"").replace(b"[", b"")) <= nesting


def _event_from(line: bytes, nesting: int) -> Event:
    value = from_json(line, nesting)
    if not isinstance(value, dict):
        raise ValueError(f"expected a JSON object, not {_JSON_NAMES.get(type(value), 'a number')}")
    return value
