"""A flow as it was written, and the checks that turn it into a `Graph`."""

import importlib.util
import itertools
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from flowkit.expressions import Variables
from flowkit.model import expansion
from flowkit.model.call import Call
from flowkit.model.claims import PathPattern, path_patterns, plain_clashes
from flowkit.model.graph import Endpoint, Graph, Link, Namespace, find_input, find_output
from flowkit.model.hooks import methods, misdeclared_hooks
from flowkit.model.limits import Limits
from flowkit.model.overrides import likely_misspelt, typed_overrides
from flowkit.model.part import Part, Ports, refuse_runaway
from flowkit.model.placement import placement_problems
from flowkit.model.settings import SettingsReader, defaults_of, settings_of
from flowkit.model.unit import Unit
from flowkit.values import FlowError, Problem

UNIT_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


@dataclass(eq=False, repr=False)
class Draft:
    name: str
    folder: Path = field(default_factory=Path.cwd)
    subject: str = ""
    """What messages call the flow: its file's name, if it has one."""
    description: str = ""
    units: dict[str, Unit] = field(default_factory=dict)
    links: list[str] = field(default_factory=list)
    on_error: str | None = None
    variables: dict[str, Any] = field(default_factory=dict)
    overrides: dict[str, Any] = field(default_factory=dict)
    limits: Mapping[str, Any] = field(default_factory=dict)
    tests: Any = ()
    inputs: Ports = field(default_factory=dict)
    outputs: Ports = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    """What was already found wrong while reading the file."""
    unreadable: set[str] = field(default_factory=set)
    """Units with such a problem. Links to them are not reported on top of it."""

    def check(self, *, offline: bool = False) -> Graph:
        """The runnable flow, or a FlowError with every problem.

        An `offline` flow will not call out, so it needs neither its secrets nor its extras.
        """
        refuse_runaway(self)
        return _Checker(self, offline).graph()


class _Checker:
    def __init__(
        self, draft: Draft, offline: bool, surroundings: expansion.Surroundings | None = None
    ) -> None:
        self.draft = draft
        self.offline = offline
        self.problems = list(draft.problems)
        self.warnings = list(likely_misspelt(draft.overrides, draft.variables))
        self.unreadable = set(draft.unreadable)
        self.overrides = typed_overrides(draft.overrides, draft.variables, self.problems)
        self.surroundings = surroundings or expansion.Surroundings(
            Variables(draft.variables, given=self.overrides, stub_secrets=offline), (draft.folder,)
        )
        self.variables = self.surroundings.variables
        self.reader = SettingsReader(self.variables, draft.folder, self.problems)
        self.units: dict[str, Unit] = {}
        self.namespaces: dict[str, Namespace] = {}
        self.parts: dict[str, Graph] = {}

    def graph(self) -> Graph:
        graph = self.expanded()
        _settle_autostart(graph)
        if misplaced := list(placement_problems(graph)):
            raise FlowError(misplaced, self.draft.subject or self.draft.name)
        return graph

    def expanded(self) -> Graph:
        """The graph, short of what depends on the flow around it, if this one is a part."""
        draft = self.draft
        for name, unit in draft.units.items():
            self._check_name("unit", name)
            self.units[name] = (
                self._part(name, unit) if isinstance(unit, Part) else self._configured(name, unit)
            )
        claims = self._claims()
        links = self._links()
        on_error = None
        if draft.on_error is not None:
            on_error = self._endpoint(find_input, draft.on_error, "on_error")
        limits = self.reader.read(Limits, dict(draft.limits), "limits")
        inputs = self._ports("inputs", draft.inputs, find_input)
        outputs = self._ports("outputs", draft.outputs, find_output)
        if self.problems:
            raise FlowError(self.problems, draft.subject or draft.name)
        graph = Graph(
            name=draft.name,
            folder=draft.folder,
            units=self.units,
            links=links,
            on_error=on_error,
            variables=self.variables,
            overrides=self.overrides,
            limits=limits,
            warnings=self.warnings,
            clock_readers=frozenset(self.reader.clock_readers),
            claims=claims,
            functions=self.reader.functions,
            namespaces=self.namespaces,
        )
        return expansion.expanded(graph, self.parts, inputs, outputs)

    def _check_name(self, kind: str, name: str) -> None:
        if not UNIT_NAME.fullmatch(name):
            rule = f"a {kind}'s name is a letter, then letters, digits or underscores."
            self.problems.append(Problem(f'{kind} "{name}"', rule))

    def _part(self, name: str, part: Part) -> Part:
        inside = self.surroundings.inside(name, part, self.problems)
        try:
            self.parts[name] = _Checker(cast(Draft, part.draft), self.offline, inside).expanded()
        except FlowError as error:
            self.problems += expansion.seen_from_outside(name, part, error.problems)
        else:
            self.warnings += expansion.warnings_of(name, part, self.parts[name])
        return part

    def _ports(
        self, key: str, ports: Ports, find: Callable[[str, Mapping[str, Unit]], Endpoint]
    ) -> dict[str, list[Endpoint]]:
        found = {}
        for port, written in ports.items():
            self._check_name("port", port)
            texts = written if isinstance(written, list) else [written]
            if texts and all(isinstance(text, str) for text in texts):
                ends = (self._endpoint(find, text, f"{key}.{port}") for text in texts)
                found[port] = [end for end in ends if end]
            else:
                self.problems.append(
                    Problem(f"{key}.{port}", 'write "Unit.port", or a list of them.')
                )
        return found

    def _configured(self, name: str, written: Unit) -> Unit:
        cls: type = type(written)
        if misdeclared := misdeclared_hooks(cls):
            self.problems += [Problem(name, message) for message in misdeclared]
            self.unreadable.add(name)
            return written
        self.namespaces[name] = self.surroundings.namespace_of(written)
        self.reader.folder = self.namespaces[name].folder
        given, known = written.given_settings(), len(self.problems)
        settings = self.reader.read_all(type(written), given, name)
        blamed = {_setting_of(problem) for problem in self.problems[known:]}
        # Offline, a secret may be unset. Its stand-in is then no fault of the flow.
        excused = {key for key in given if self.offline and self.variables.lacks_secret(given[key])}
        defaults = defaults_of(type(written))
        settings |= {key: defaults[key] for key in blamed & excused & defaults.keys()}
        unit = written.with_attributes(**settings)
        hooks = methods(unit)
        if blamed or excused:
            self._check_what_remains(name, unit, blamed)
        else:
            self.problems += self._located(name, [*hooks.problems(), *self._own_problems(unit)])
        self.problems[known:] = [
            _without_pieces_of_secrets(problem, self.variables, given.get(_setting_of(problem)))
            for problem in self.problems[known:]
            if _setting_of(problem) not in excused
        ]
        if len(self.problems) == known and not excused:
            self.warnings += self._located(name, [*hooks.warnings(), *hooks.launch_problems()])
        return unit

    def _check_what_remains(self, name: str, unit: Unit, blamed: set[str]) -> None:
        """Ask a unit with a bad setting about its others. Its code may trip over the bad one."""
        cls: type = type(unit)
        misspelt = not blamed <= set(settings_of(cls))
        given = set(unit.given_settings()) - blamed
        try:
            unit.output_ports()
        except Exception:
            self.unreadable.add(name)
        with suppress(Exception):
            for found in itertools.chain(self._own_problems(unit), methods(unit).problems()):
                (problem,) = self._located(name, [found])
                setting = _setting_of(problem)
                if setting in given or not (misspelt or setting in blamed):
                    self.problems.append(problem)

    def _own_problems(self, unit: Unit) -> list[tuple[str, str]]:
        problems = list(unit.call_problems()) if isinstance(unit, Call) else []
        for module, extra in () if self.offline else methods(unit).requires().items():
            if importlib.util.find_spec(module) is None:
                advice = f'Install flowkit with its "{extra}" extra: pip install ".[{extra}]".'
                problems.append(("type", f"needs the module {module}. {advice}"))
        return problems

    def _located(self, name: str, found: list[tuple[str, str]]) -> list[Problem]:
        return [
            Problem(f"{name}.{setting}" if setting else name, self.variables.scrub(message))
            for setting, message in found
        ]

    def _claims(self) -> list[PathPattern]:
        faulty = {problem.where.partition(".")[0] for problem in self.problems}
        patterns = expansion.claims_of(self.parts)
        for name, (folder, variables) in self.namespaces.items():
            if name not in faulty:
                patterns += path_patterns({name: self.units[name]}, variables, folder)
        self.problems += plain_clashes(patterns)
        return patterns

    def _links(self) -> list[Link]:
        links: dict[Link, None] = {}
        for text in self.draft.links:
            where = f'link "{text}"'
            stops = [stop.strip() for stop in text.split("->")]
            if len(stops) < 2 or not all(stops):
                self.problems.append(Problem(where, 'write a link as "A.port -> B.port".'))
                continue
            for index, (start, end) in enumerate(itertools.pairwise(stops)):
                link = self._link(start, end, where, (index > 0, index < len(stops) - 2))
                if link in links:
                    self.problems.append(Problem(where, f"{link} is linked twice."))
                elif link:
                    links[link] = None
        return list(links)

    def _link(self, start: str, end: str, where: str, inner: tuple[bool, bool]) -> Link | None:
        # Inside a chain a port belongs to the side that has it, and the other side is the first.
        if inner[0] and not self._names_output(start):
            start = start.partition(".")[0]
        if inner[1] and self._names_output(end):
            end = end.partition(".")[0]
        source = self._endpoint(find_output, start, where)
        target = self._endpoint(find_input, end, where)
        return Link(source, target) if source and target else None

    def _names_output(self, text: str) -> bool:
        name, _, port = text.partition(".")
        known = name in self.units and name not in self.unreadable
        return known and port in self.units[name].output_ports()

    def _endpoint(
        self, find: Callable[[str, Mapping[str, Unit]], Endpoint], text: str, where: str
    ) -> Endpoint | None:
        if text.partition(".")[0] in self.unreadable:
            return None
        try:
            return find(text, self.units)
        except ValueError as error:
            if (problem := Problem(where, str(error))) not in self.problems[-1:]:
                self.problems.append(problem)
            return None


def _settle_autostart(graph: Graph) -> None:
    linked = {link.target for link in graph.links} | {graph.on_error}
    linked.update(graph.interface.inputs.values())
    for name, unit in graph.units.items():
        if getattr(unit, "autostart", False) is None:
            first = [Endpoint(name, port) for port in unit.input_ports()[:1]]
            vars(unit)["autostart"] = linked.isdisjoint(first)


def _setting_of(problem: Problem) -> str:
    """`retry`, for a problem at `Fetch.retry.delay`."""
    return re.split(r"[.\[]", f"{problem.where}.")[1]


def _without_pieces_of_secrets(problem: Problem, variables: Variables, written: Any) -> Problem:
    """A parser may quote one part of a setting, too little to be scrubbed as the secret."""
    secrets = [os.environ.get(name, "") for name in variables.secret_names(written)]

    def masked(quote: re.Match[str]) -> str:
        return '"***"' if any(quote[1] in secret for secret in secrets) else quote[0]

    return Problem(problem.where, re.sub(r'"([^"]+)"', masked, problem.message))
