"""Replaces the parts of a checked flow with their units, each named `Outer/Inner`."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from flowkit.expressions import Variables
from flowkit.model.claims import PathPattern
from flowkit.model.graph import Endpoint, Graph, Interface, Link, Namespace
from flowkit.model.part import Part
from flowkit.model.settings import alternatives, kind_of, settings_of
from flowkit.model.step import Operation, Step
from flowkit.model.unit import Unit
from flowkit.values import Problem, did_you_mean


class Surroundings(NamedTuple):
    """What a part gets from the flows around it."""

    variables: Variables
    folders: tuple[Path, ...]
    """The part's own, and then that of each flow around it, going outwards."""

    def inside(self, name: str, part: Part, problems: list[Problem]) -> "Surroundings":
        """A setting that has a problem keeps its default, so that the problem is reported once."""
        defaults, given = part.draft.variables, {}
        for setting, value in part.given_settings().items():
            try:
                if setting in defaults:
                    self.variables.for_part(defaults, {setting: value}).value(setting)
                    given[setting] = value
                elif setting != "description":
                    known = f" It has: {', '.join(defaults) or 'none'}."
                    hint = did_you_mean(setting, defaults) or known
                    raise ValueError(f'{part.label} has no setting "{setting}".{hint}')
            except ValueError as error:
                problems.append(Problem(f"{name}.{setting}", self.variables.scrub(str(error))))
        for key in ("on_error", "limits"):
            if getattr(part.draft, key):
                reason = "holds for a whole run. Move it to the outermost flow."
                problems += seen_from_outside(name, part, [Problem(key, reason)])
        folders = (part.draft.folder, *self.folders)
        return Surroundings(self.variables.for_part(defaults, given), folders)

    def namespace_of(self, unit: Unit) -> Namespace:
        """A path, or a `module:name`, starts from the folder of the file in which it is written.

        That is another file than the unit's if the setting begins with one of the part's settings.
        """
        cls: type = type(unit)
        declared = settings_of(cls) if len(self.folders) > 1 else {}
        levels = [
            self.variables.levels_out(value)
            for name, value in unit.given_settings().items()
            if name in declared
            if name == unit.path_setting
            or "function" in map(kind_of, alternatives(declared[name].annotation))
        ]
        return Namespace(self.folders[max(levels, default=0)], self.variables)


class FanOut(Step):
    """Stands for an input of a part that leads to several units."""

    needs_clock = False

    def operations(self) -> Sequence[Operation]:
        return ()


def warnings_of(name: str, part: Part, graph: Graph) -> Iterator[Problem]:
    yield from seen_from_outside(name, part, graph.warnings)
    for setting, value in part.given_settings().items():
        if isinstance(value, str) and "{{" in value and setting != "description":
            reason = "a part's setting is a value, so this {{ }} will not be filled in."
            advice = "Put the text in a field of the event, and have the part read that."
            yield Problem(f"{name}.{setting}", f"{reason} {advice}")


def seen_from_outside(name: str, part: Part, problems: Iterable[Problem]) -> Iterator[Problem]:
    """A part's problems, each with the path of units, and of files, that leads to it."""
    units = {*part.draft.units, *part.draft.unreadable}
    for problem in problems:
        where, message = f"{name}/{problem.where}", f"in {part.label}: {problem.message}"
        if isinstance(problem, _InPart):
            message = f"in {part.label} > {problem.message.removeprefix('in ')}"
        elif re.split(r"[./]", problem.where)[0] not in units:
            where, message = name, f"in {part.label}: {problem}"
        yield _InPart(where, message)


class _InPart(Problem):
    """Its message starts with the files that lead to it."""


def claims_of(parts: Mapping[str, Graph]) -> list[PathPattern]:
    return [
        structs.replace(pattern, unit=f"{name}/{pattern.unit}")
        for name, graph in parts.items()
        for pattern in graph.claims
    ]


def expanded(
    outer: Graph,
    parts: Mapping[str, Graph],
    inputs: Mapping[str, list[Endpoint]],
    outputs: Mapping[str, list[Endpoint]],
) -> Graph:
    """The flow with each of these graphs in place of the Part of that name, and its own ports."""
    units: dict[str, Unit] = {}
    links: list[Link] = []
    namespaces, clock_readers = dict(outer.namespaces), set(outer.clock_readers)
    functions = dict(outer.functions)
    interfaces: dict[str, Interface] = {}
    for name, unit in outer.units.items():
        if not isinstance(unit, Part):
            units[name] = unit
            continue
        inner = parts[name]
        units |= {f"{name}/{key}": each for key, each in inner.units.items()}
        namespaces |= {f"{name}/{key}": inner.namespace_of(key) for key in inner.units}
        clock_readers |= {f"{name}/{key}" for key in inner.clock_readers}
        functions |= {f"{name}/{key}": each for key, each in inner.functions.items()}
        links += [Link(source.inside(name), target.inside(name)) for source, target in inner.links]
        interfaces[name] = inner.interface._replace(label=unit.label).inside(name)
        interfaces |= {f"{name}/{key}": each.inside(name) for key, each in inner.parts.items()}

    def target_of(end: Endpoint) -> Endpoint:
        return interfaces[end.unit].inputs[end.port] if end.unit in parts else end

    def sources_of(*ends: Endpoint) -> list[Endpoint]:
        return [
            source
            for end in ends
            for source in (interfaces[end.unit].outputs[end.port] if end.unit in parts else [end])
        ]

    for source, target in outer.links:
        links += [Link(each, target_of(target)) for each in sources_of(source)]
    own = Interface("", {}, {port: sources_of(*ends) for port, ends in outputs.items()})
    for port, ends in sorted(inputs.items(), key=lambda item: item[0] != "in"):
        if len(ends) == 1:
            own.inputs[port] = target_of(ends[0])
            continue
        name = port
        while name in units or name in parts:
            name += "_"
        units[name], own.inputs[port] = FanOut(), Endpoint(name, "in")
        links += [Link(Endpoint(name, "out"), target_of(end)) for end in ends]
    if "error" in own.outputs:
        own.outputs["error"] = own.outputs.pop("error")  # the first output is the default one
    else:
        taken = {link.source for link in links}.union(*own.outputs.values())
        own.outputs["error"] = [x for name in units if (x := Endpoint(name, "error")) not in taken]
    return replace(
        outer,
        units=units,
        links=list(dict.fromkeys(links)),
        on_error=outer.on_error and target_of(outer.on_error),
        clock_readers=frozenset(clock_readers),
        functions=functions,
        namespaces=namespaces,
        parts=interfaces,
        interface=own,
    )
