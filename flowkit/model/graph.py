"""A flow that has passed every check: its units, ready to run, and how they are wired."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from flowkit.expressions import Variables
from flowkit.model.claims import PathPattern
from flowkit.model.hooks import methods
from flowkit.model.limits import Limits
from flowkit.model.part import Part
from flowkit.model.protocols import Scheduled
from flowkit.model.unit import Unit
from flowkit.values import Problem, did_you_mean


class Endpoint(NamedTuple):
    unit: str
    port: str

    def __str__(self) -> str:
        return f"{self.unit}.{self.port}"

    def inside(self, part: str) -> "Endpoint":
        return Endpoint(f"{part}/{self.unit}", self.port)


class Link(NamedTuple):
    source: Endpoint
    target: Endpoint

    def __str__(self) -> str:
        return f"{self.source} -> {self.target}"


class Namespace(NamedTuple):
    """What the paths and the variables in a unit's settings refer to."""

    folder: Path
    variables: Variables


class Interface(NamedTuple):
    """The ports of a part, each with the ports of units that it stands for."""

    label: str
    """What messages call the part: its file, if it has one."""
    inputs: dict[str, Endpoint]
    outputs: dict[str, list[Endpoint]]

    def inside(self, part: str) -> "Interface":
        inputs = {port: end.inside(part) for port, end in self.inputs.items()}
        outputs = {port: [x.inside(part) for x in ends] for port, ends in self.outputs.items()}
        return Interface(self.label, inputs, outputs)


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    name: str
    folder: Path
    units: Mapping[str, Unit]
    links: list[Link]
    on_error: Endpoint | None
    variables: Variables
    overrides: Mapping[str, Any]
    """The variables that were set from outside the flow, with their values."""
    limits: Limits
    warnings: list[Problem] = field(default_factory=list)
    clock_readers: frozenset[str] = frozenset()
    """The units with an expression or template that calls `now()`."""
    claims: list[PathPattern] = field(default_factory=list)
    """The files that the units write."""
    functions: Mapping[str, list[str]] = field(default_factory=dict)
    """For each unit, the names of the functions that stand for its expressions or templates."""
    parts: Mapping[str, Interface] = field(default_factory=dict)
    """Each part at any depth, by the name that its units' names start with."""
    namespaces: Mapping[str, Namespace] = field(default_factory=dict)
    """Those of the units in parts."""
    interface: Interface = field(default_factory=lambda: Interface("", {}, {}))
    """The flow's own ports, for when it is a part."""

    def input(self, text: str) -> Endpoint:
        """The input of a unit that this input, of a unit or of a part, is."""
        name, _, port = text.strip().partition(".")
        if part := self.parts.get(name):
            port = "" if port == "in" else port
            return part.inputs[_port(part.label, port, "input", list(part.inputs))]
        return find_input(text, self.units)

    def outputs(self, text: str) -> list[Endpoint]:
        """The outputs of units that this output stands for. That of a part may have several."""
        name, _, port = text.strip().partition(".")
        if part := self.parts.get(name):
            return part.outputs[_port(part.label, port, "output", list(part.outputs))]
        return [find_output(text, self.units)]

    def output(self, text: str) -> Endpoint:
        if len(found := self.outputs(text)) != 1:
            ports = ", ".join(map(str, found)) or "no port"
            raise ValueError(f'"{text}" stands for {ports}. Name one output of one unit.')
        return found[0]

    def units_named(self, names: Iterable[str]) -> list[str]:
        """The names, with the units of a part in place of the part's own name."""
        return [
            unit
            for name in names
            for unit in (self._units_in(name) if name in self.parts else [name])
        ]

    def _units_in(self, part: str) -> list[str]:
        return [unit for unit in self.units if unit.startswith(f"{part}/")]

    def folder_within(self, unit: str) -> str:
        """The way from the flow's folder to the unit's. It stays the same if both are moved."""
        folder = self.namespace_of(unit).folder
        if folder == self.folder:
            return "."
        own, home = folder.resolve(), self.folder.resolve()
        return os.path.relpath(own, home) if own.drive == home.drive else str(own)

    def namespace_of(self, unit: str) -> Namespace:
        return self.namespaces.get(unit) or Namespace(self.folder, self.variables)

    @property
    def endless(self) -> bool:
        """Whether the flow never finishes by itself."""
        return any(methods(unit).endless() for unit in self.units.values())

    def downstream(self, unit: str) -> set[str]:
        """The units that this one's events can reach, itself only by a cycle."""
        return reachable([unit], lambda name: self._successors.get(name, ()))

    def upstream(self, unit: str) -> set[str]:
        return reachable([unit], lambda name: self._predecessors.get(name, ()))

    @cached_property
    def arriving(self) -> dict[str, list[Link]]:
        """The links that lead to each unit."""
        links: dict[str, list[Link]] = {name: [] for name in self.units}
        for link in self.links:
            links[link.target.unit].append(link)
        return links

    @cached_property
    def leaving(self) -> dict[str, list[Link]]:
        """The links that start at each unit."""
        links: dict[str, list[Link]] = {name: [] for name in self.units}
        for link in self.links:
            links[link.source.unit].append(link)
        return links

    @cached_property
    def alert_branch(self) -> set[str]:
        """The unit that `on_error` names, and those after it."""
        alert = self.on_error
        return {alert.unit} | self.downstream(alert.unit) if alert else set()

    def reached_by_cause(self, unit: str, port: str = "") -> set[str]:
        """The units that events can reach which follow from a unit's ticks, or from one port's.

        A schedule begins causes of its own, so they go no further than that.
        """

        def onward(name: str) -> list[str]:
            stops = isinstance(self.units[name], Scheduled)
            return [] if stops else self._successors.get(name, [])

        if not port and isinstance(self.units[unit], Scheduled):
            port = "out"
        first = {x.target.unit for x in self.leaving[unit] if port in ("", x.source.port)}
        return first | reachable(first, onward)

    def outcome_feeds(self, unit: str) -> set[str]:
        """The units whose work decides what reaches this one from a schedule's `done`."""
        schedules = {
            link.source.unit
            for name in self.upstream(unit) | {unit}
            for link in self.arriving[name]
            if isinstance(self.units[link.source.unit], Scheduled)
            and link.source.port not in ("out", "error")
        }
        deciding = {name for each in schedules for name in self.reached_by_cause(each)}
        return deciding - self.downstream(unit) if deciding else deciding

    def closes_cycle(self, link: Link) -> bool:
        return self.order[link.target.unit] <= self.order[link.source.unit]

    @cached_property
    def order(self) -> dict[str, int]:
        """Each unit's rank. Only links that close a cycle lead to a rank that is not higher."""
        finished: list[str] = []
        seen: set[str] = set()
        for root in sorted(self.units, key=lambda name: name in self._predecessors):
            stack = [(root, False)]
            while stack:
                name, leaving = stack.pop()
                if leaving:
                    finished.append(name)
                elif name not in seen:
                    seen.add(name)
                    stack.append((name, True))
                    stack.extend((after, False) for after in self._successors.get(name, ()))
        return {name: rank for rank, name in enumerate(reversed(finished))}

    @cached_property
    def _successors(self) -> dict[str, list[str]]:
        return _grouped((link.source.unit, link.target.unit) for link in self.links)

    @cached_property
    def _predecessors(self) -> dict[str, list[str]]:
        return _grouped((link.target.unit, link.source.unit) for link in self.links)


def find_input(text: str, units: Mapping[str, Unit]) -> Endpoint:
    """The input that `Unit` or `Unit.port` names."""
    name, port = _split(text, units)
    ports = units[name].input_ports()
    return _endpoint(name, "" if port == "in" else port, "input", ports, units[name])


def find_output(text: str, units: Mapping[str, Unit]) -> Endpoint:
    """The output that `Unit` or `Unit.port` names."""
    name, port = _split(text, units)
    return _endpoint(name, port, "output", units[name].output_ports(), units[name])


def _split(text: str, units: Mapping[str, Unit]) -> tuple[str, str]:
    name, _, port = text.strip().partition(".")
    if name not in units:
        raise ValueError(f'there is no unit "{name}".{did_you_mean(name, units)}')
    return name, port


def _endpoint(name: str, port: str, side: str, ports: tuple[str, ...], unit: Unit) -> Endpoint:
    owner = unit.label if isinstance(unit, Part) else type(unit).__name__
    return Endpoint(name, _port(owner, port, side, ports))


def _port(owner: str, port: str, side: str, ports: Sequence[str]) -> str:
    if not ports:
        raise ValueError(f"{owner} has no {side}s.")
    if port and port not in ports:
        hint = did_you_mean(port, ports)
        raise ValueError(f'{owner} has no {side} "{port}".{hint} It has: {", ".join(ports)}.')
    return port or ports[0]


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


def reachable(starts: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    """The units that one or more steps lead to from any of the `starts`."""
    found: set[str] = set()
    frontier = list(starts)
    while frontier:
        new = set(neighbours(frontier.pop())) - found
        found |= new
        frontier.extend(new)
    return found
