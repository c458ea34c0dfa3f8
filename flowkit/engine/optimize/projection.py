"""Writes the loop for a run of Steps over undecoded lines, of which it decodes only what it reads.

Any line that it cannot finish, it hands over to the general loop.
"""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import msgspec

from flowkit.engine.optimize.codegen import Exit, Loop, Writer, dict_of, indented
from flowkit.expressions import Expression
from flowkit.model.lines import OBJECTS, Lines, is_shallow
from flowkit.model.step import Operation
from flowkit.values import Event, LineDecoder

_Time = datetime | int | float


class Projection(NamedTuple):
    loop: Loop
    """`fused(lines, decode, decode_object, hand_over, *exits, *feeds)`"""
    costly_exits: set[int]
    """The exits that need the whole event. A line that takes one is decoded twice."""
    decoder: LineDecoder
    reads_times: bool
    """Whether the decoder converts times, and so raises for a line in which one is not a time."""

    def loop_for(self, lines: Lines) -> Loop | None:
        """`fused(hand_over, *exits, *feeds)` over these lines, or None if they do not suit it."""
        if self.reads_times and _may_round_up(lines.data):
            return None
        decode = self.decoder.for_block(lines.data)
        try:
            if self.reads_times:
                decode(lines.lines[0])
        except Exception:
            return None
        decode_object = OBJECTS.for_block(lines.data) if self.costly_exits else None
        return partial(self.loop, lines.lines, decode, decode_object)


class _NeedsWholeEvent(Exception):
    """The projected loop cannot be written."""


class _ProjectedWriter(Writer):
    def __init__(self, exits: Sequence[Exit], *, typed: bool) -> None:
        super().__init__(exits)
        self.typed = typed
        self.decoded: dict[str, str] = {}
        """The Struct attribute for each field that is read from the line."""
        self.reads: Counter[str] = Counter()
        self.times: set[str] = set()
        self.required: set[str] = set()
        self.removed: set[str] = set()
        self.costly_exits: set[int] = set()
        self.closed = False
        """Whether `assigned` is the whole event, as it is after a Keep."""

    def field(self, name: str) -> str:
        if name not in self.assigned and self._in_line(name):
            self.required.add(name)
            return self._attribute(name)
        return self.assigned.get(name) or f"{{}}[{name!r}]"

    def optional(self, name: str, default_source: str) -> str:
        if name not in self.assigned and self._in_line(name):
            value, unset = self._attribute(name), self.bind(msgspec.UNSET)
            return f"({value} if {value} is not {unset} else {default_source})"
        return self.assigned.get(name) or f"({default_source})"

    def time(self, name: str) -> str:
        if name not in self.assigned and self._in_line(name):
            self.times.add(name)
        return self.field(name)

    def event(self) -> str:
        if not self.closed:
            raise _NeedsWholeEvent
        return dict_of(list(self.assigned), self.field)

    def remove(self, fields: Sequence[str]) -> None:
        self.removed.update(fields)
        self.assigned = {name: v for name, v in self.assigned.items() if name not in fields}

    def keep(self, fields: Sequence[str]) -> None:
        present = [name for name in fields if name in self.assigned or self._in_line(name)]
        self.assigned, self.closed = {name: self.field(name) for name in present}, True

    def leave(self, index: int) -> str:
        if not self._exits[index].wanted:
            return f"exit{index}.append(line)"
        if self.closed:
            return f"exit{index}.append({self.event()})"
        self.costly_exits.add(index)
        if not (self.removed or self.assigned):
            return f"exit{index}.append(decode_object(line))"
        changes = f"{self.bind(tuple(self.removed))}, {dict_of(list(self.assigned), self.field)}"
        return f"exit{index}.append({self.bind(_in_full)}(decode_object(line), {changes}))"

    def leave_by_result(self, stage: int) -> str:
        return "raise LookupError"

    def types(self) -> dict[str, Any]:
        """The types of the fields that msgspec can convert faster than the loop would."""
        times = [name for name in self.times if self.typed and self.reads[name] == 1]
        return dict.fromkeys(times, _Time)

    def decoder(self) -> LineDecoder:
        types = self.types()
        fields = [
            (attribute, types.get(name, Any))
            if name in self.required
            else (attribute, Any, msgspec.UNSET)
            for name, attribute in self.decoded.items()
        ]
        rename = {attribute: name for name, attribute in self.decoded.items()}
        record = msgspec.defstruct("Record", fields, rename=rename, kw_only=True, gc=False)
        return LineDecoder(record)

    def _in_line(self, name: str) -> bool:
        return not self.closed and name not in self.removed

    def _attribute(self, name: str) -> str:
        if not _fits_a_struct(name):
            raise _NeedsWholeEvent
        self.reads[name] += 1
        return f"record.{self.decoded.setdefault(name, f'f{len(self.decoded)}')}"


def project(
    stages: Sequence[Sequence[Operation]], exits: Sequence[Exit], nesting: int, *, typed: bool
) -> Projection | None:
    """Write the projected loop, or return None if an expression or every exit needs whole events.

    A `typed` loop is quicker and suits fewer lines. It is None if it would be no quicker.
    """
    if _calls_function(stages):
        return None  # a line that is handed over would reach the function twice
    writer = _ProjectedWriter(exits, typed=typed)
    try:
        for stage, operations in enumerate(stages):
            for operation in operations:
                writer.write(stage, operation)
        if not writer.feeds:
            writer.body.append(writer.leave(len(exits) - 1))
    except _NeedsWholeEvent:
        return None
    if len(writer.costly_exits) == len(exits) or (typed and not writer.types()):
        return None
    deep = f"len(line) > {2 * nesting} and not {writer.bind(is_shallow)}(line, {nesting})"
    attempt = [f"if {deep}:", "    raise RecursionError", "record = decode(line)"]
    body = ["try:", *indented(attempt + writer.body), "except Exception:", "    hand_over(line)"]
    loop = writer.compile("lines, decode, decode_object, hand_over", ["for line in lines:"], body)
    return Projection(loop, writer.costly_exits, writer.decoder(), bool(writer.types()))


def _calls_function(part: object) -> bool:
    """Whether any expression in these operations, which are tuples, is a user's function."""
    if isinstance(part, list | tuple):
        return any(map(_calls_function, part))
    return isinstance(part, Expression) and part.function is not None


def _fits_a_struct(name: str) -> bool:
    """A Struct cannot have every field name that a dict can."""
    return name.isascii() and name.isprintable() and '"' not in name and "\\" not in name


def _may_round_up(text: bytes) -> bool:
    """msgspec rounds to the microsecond, which must not carry a time into the next second."""
    # A JSON escape could spell a digit. `rfind` is faster, since "." is rarer than "9".
    return b"\\" in text or text.rfind(b".999999") >= 0


def _in_full(event: Event, removed: Sequence[str], assigned: Event) -> Event:
    for name in removed:
        event.pop(name, None)
    event.update(assigned)
    return event
