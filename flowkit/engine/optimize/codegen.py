"""Writes the loop for a run of Steps, over events that are dicts."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from flowkit.expressions import Expression
from flowkit.model.step import Assign, Divert, Feed, Keep, Operation, Remove, TimeField
from flowkit.values import Event

Loop = Callable[..., None]


class Exit(NamedTuple):
    """A port by which events leave the loop. The caller supplies the list that they go in."""

    stage: int
    port: str
    wanted: bool
    """If false the events are only counted, so anything may be appended in their place."""


class Writer:
    """The base of both loops' writers, and the scope of inlined expressions."""

    def __init__(self, exits: Sequence[Exit]) -> None:
        self._exits = exits
        self._globals: dict[str, Any] = {}
        self._serial = itertools.count()
        self.body: list[str] = []
        self.assigned: dict[str, str] = {}
        """The local variable that holds each field set so far."""
        self.feeds = 0

    def bind(self, value: Any) -> str:
        name = f"g{next(self._serial)}"
        self._globals[name] = value
        return name

    def field(self, name: str) -> str:
        raise NotImplementedError

    def optional(self, name: str, default_source: str) -> str:
        raise NotImplementedError

    def time(self, name: str) -> str:
        return self.field(name)

    def event(self) -> str:
        raise NotImplementedError

    def remove(self, fields: Sequence[str]) -> None:
        raise NotImplementedError

    def keep(self, fields: Sequence[str]) -> None:
        raise NotImplementedError

    def leave(self, index: int) -> str:
        """The statement that sends the event out by an exit."""
        raise NotImplementedError

    def leave_by_result(self, stage: int) -> str:
        """The statement that sends the event out by the port that a Feed returned."""
        raise NotImplementedError

    def write(self, stage: int, operation: Operation) -> None:
        match operation:
            case Assign(name, value):
                self.assigned[name] = self.local(value.inline(self))
            case Remove(fields):
                self.remove(fields)
            case Keep(fields):
                self.keep(list(dict.fromkeys(fields)))
            case Divert(port, when, on):
                test = f"{'' if on else 'not '}({when.inline(self)})"
                self.body += [f"if {test}:", f"    {self.exit(stage, port)}", "    continue"]
            case Feed():
                self.feed(stage, operation)

    def feed(self, stage: int, feed: Feed) -> None:
        variables = [self.local(self._argument(value)) for value in feed.values]
        if feed.inlined:
            source = feed.inlined.source(self.bind(feed.inlined), variables)
            self.body += ["try:", *indented(source.splitlines()), "except Exception:", "    pass"]
        self.body += [f"port = feed{self.feeds}({', '.join(variables)})", "if port is not None:"]
        self.body += [f"    {self.leave_by_result(stage)}", "continue"]
        self.feeds += 1

    def exit(self, stage: int, port: str) -> str:
        return self.leave([each[:2] for each in self._exits].index((stage, port)))

    def local(self, source: str) -> str:
        name = f"v{next(self._serial)}"
        self.body.append(f"{name} = {source}")
        return name

    def compile(self, parameters: str, head: list[str], body: list[str]) -> Loop:
        extra = [f"exit{index}" for index in range(len(self._exits))]
        extra += [f"feed{index}" for index in range(self.feeds)]
        lines = [f"def fused({', '.join([parameters, *extra])}):", *indented(head)]
        source = "\n".join([*lines, *indented(indented(body))])
        exec(compile(source, "<fused steps>", "exec"), self._globals)
        fused: Loop = self._globals["fused"]
        return fused

    def _argument(self, value: str | TimeField | Expression) -> str:
        if isinstance(value, TimeField):
            return self.time(value.field)
        return self.field(value) if isinstance(value, str) else value.inline(self)


class _GeneralWriter(Writer):
    base = "event"
    """The variable with the dict to which `assigned` still has to be applied."""
    owned = False
    """Whether nothing else has seen that dict, so that it may be changed in place."""

    def field(self, name: str) -> str:
        return self.assigned.get(name) or f"{self.base}[{name!r}]"

    def optional(self, name: str, default_source: str) -> str:
        present = f"{name!r} in {self.base}"
        return self.assigned.get(name) or f"({self.field(name)} if {present} else {default_source})"

    def event(self) -> str:
        self.owned = False  # an expression may keep a reference to the event
        return self._whole()

    def remove(self, fields: Sequence[str]) -> None:
        self.base, self.assigned, self.owned = self.local(self._copy()), {}, True
        self.body += [f"{self.base}.pop({name!r}, None)" for name in fields]

    def keep(self, fields: Sequence[str]) -> None:
        kept = f"v{next(self._serial)}"
        sparse = f"{self.bind(_keep_present)}({self._whole()}, {self.bind(fields)})"
        self.body += ["try:", f"    {kept} = {dict_of(fields, self.field)}"]
        self.body += ["except KeyError:", f"    {kept} = {sparse}"]
        self.base, self.assigned, self.owned = kept, {}, True

    def leave(self, index: int) -> str:
        return f"exit{index}.append({self._whole()})"

    def leave_by_result(self, stage: int) -> str:
        return f"divert({stage}, port, {self._whole()})"

    def end_stage(self) -> None:
        """Once a Step's operations have succeeded, the event that an error would quote can go."""
        if self.owned:
            self.body += [f"{self.base}[{name!r}] = {v}" for name, v in self.assigned.items()]
            self.assigned = {}
        if self._whole() != "event":
            self.body.append(f"event = {self._whole()}")
            self.owned |= bool(self.assigned)
        self.base, self.assigned = "event", {}

    def _whole(self) -> str:
        return self._copy() if self.assigned else self.base

    def _copy(self) -> str:
        changes = "".join(f", {name!r}: {local}" for name, local in self.assigned.items())
        return f"{{**{self.base}{changes}}}"


def general_loop(stages: Sequence[Sequence[Operation]], exits: Sequence[Exit]) -> Loop:
    """Compile `fused(events, fail, divert, *exits, *feeds)`.

    An event that passes every stage takes the last exit.
    """
    writer = _GeneralWriter(exits)
    body = ["event = origin"]
    for stage, operations in enumerate(stages):
        writer.body = []
        for operation in operations:
            writer.write(stage, operation)
        writer.end_stage()
        if writer.body:
            body += ["try:", *indented(writer.body), "except Exception as error:"]
            body += [f"    fail({stage}, event, error, origin)", "    continue"]
    body.append(f"exit{len(exits) - 1}.append(event)")
    return writer.compile("events, fail, divert", ["for origin in events:"], body)


def dict_of(fields: Sequence[str], source_of: Callable[[str], str]) -> str:
    return f"{{{', '.join(f'{name!r}: {source_of(name)}' for name in fields)}}}"


def _keep_present(event: Event, fields: Sequence[str]) -> Event:
    return {name: event[name] for name in fields if name in event}


def indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
