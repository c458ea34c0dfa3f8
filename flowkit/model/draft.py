"""A flow as it was written, and the checks that turn it into a `Graph`."""

import importlib.util
import itertools
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

from flowkit.expressions import Variables, secret_names
from flowkit.model.call import Call
from flowkit.model.claims import PathPattern, path_patterns, plain_clashes
from flowkit.model.graph import Endpoint, Graph, Link, find_input, find_output
from flowkit.model.hooks import methods, misdeclared_hooks
from flowkit.model.limits import Limits
from flowkit.model.placement import placement_problems
from flowkit.model.settings import SettingsReader, defaults_of, settings_of
from flowkit.model.unit import Unit
from flowkit.values import FlowError, Problem, did_you_mean, from_json

UNIT_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


@dataclass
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
    problems: list[Problem] = field(default_factory=list)
    """What was already found wrong while reading the file."""
    unreadable: set[str] = field(default_factory=set)
    """Units with such a problem. Links to them are not reported on top of it."""

    def check(self, *, offline: bool = False) -> Graph:
        """The runnable flow, or a FlowError with every problem.

        An `offline` flow will not call out, so it needs neither its secrets nor its extras.
        """
        return _Checker(self, offline).graph()


class _Checker:
    def __init__(self, draft: Draft, offline: bool) -> None:
        self.draft = draft
        self.offline = offline
        self.problems = list(draft.problems)
        self.warnings: list[Problem] = []
        self.unreadable = set(draft.unreadable)
        self.overrides = self._overrides()
        self.variables = Variables(draft.variables | self.overrides, stub_secrets=offline)
        self.reader = SettingsReader(self.variables, draft.folder, self.problems)
        self.units: dict[str, Unit] = {}

    def graph(self) -> Graph:
        draft = self.draft
        for name, unit in draft.units.items():
            self.units[name] = self._configured(name, unit)
        claims = self._claims()
        links = self._links()
        on_error = None
        if draft.on_error is not None:
            on_error = self._endpoint(find_input, draft.on_error, "on_error")
        limits = self.reader.read(Limits, dict(draft.limits), "limits")
        if self.problems:
            raise FlowError(self.problems, draft.subject or draft.name)
        self._settle_autostart({link.target for link in links} | {on_error})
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
        )
        if misplaced := list(placement_problems(graph)):
            raise FlowError(misplaced, draft.subject or draft.name)
        return graph

    def _overrides(self) -> dict[str, Any]:
        overrides = {}
        for name, value in self.draft.overrides.items():
            try:
                overrides[name] = _as_type_of_default(name, value, self.draft.variables)
            except ValueError as error:
                self.problems.append(Problem(f"variable {name}", str(error)))
        return overrides

    def _configured(self, name: str, written: Unit) -> Unit:
        if not UNIT_NAME.fullmatch(name):
            rule = "a unit's name is a letter, then letters, digits or underscores."
            self.problems.append(Problem(f'unit "{name}"', rule))
        cls: type = type(written)
        if misdeclared := misdeclared_hooks(cls):
            self.problems += [Problem(name, message) for message in misdeclared]
            self.unreadable.add(name)
            return written
        given, known = written.given_settings(), len(self.problems)
        settings = self.reader.read_all(type(written), given, name)
        blamed = {_setting_of(problem) for problem in self.problems[known:]}
        # Offline, a secret may be unset. Its stand-in is then no fault of the flow.
        excused = {key for key in given if self.offline and _needs_unset_secret(given[key])}
        defaults = defaults_of(type(written))
        settings |= {key: defaults[key] for key in blamed & excused & defaults.keys()}
        unit = written.with_attributes(**settings)
        hooks = methods(unit)
        if blamed or excused:
            self._check_what_remains(name, unit, blamed)
        else:
            self.problems += self._located(name, [*hooks.problems(), *self._own_problems(unit)])
        self.problems[known:] = [
            _without_pieces_of_secrets(problem, given.get(_setting_of(problem)))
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
        sound = {name: unit for name, unit in self.units.items() if name not in faulty}
        patterns = list(path_patterns(sound, self.variables, self.draft.folder))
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

    def _settle_autostart(self, linked: set[Endpoint | None]) -> None:
        for name, unit in self.units.items():
            if getattr(unit, "autostart", False) is None:
                first = [Endpoint(name, port) for port in unit.input_ports()[:1]]
                vars(unit)["autostart"] = linked.isdisjoint(first)


def _setting_of(problem: Problem) -> str:
    """`retry`, for a problem at `Fetch.retry.delay`."""
    return re.split(r"[.\[]", f"{problem.where}.")[1]


def _without_pieces_of_secrets(problem: Problem, written: Any) -> Problem:
    """A parser may quote one part of a setting, too little to be scrubbed as the secret."""
    secrets = [os.environ.get(name, "") for name in secret_names(str(written))]

    def masked(quote: re.Match[str]) -> str:
        return '"***"' if any(quote[1] in secret for secret in secrets) else quote[0]

    return Problem(problem.where, re.sub(r'"([^"]+)"', masked, problem.message))


def _needs_unset_secret(value: Any) -> bool:
    return any(name not in os.environ for name in secret_names(str(value)))


def _as_type_of_default(name: str, value: Any, defaults: Mapping[str, Any]) -> Any:
    if name not in defaults:
        hint = did_you_mean(name, defaults) or ' Declare it under "variables".'
        raise ValueError(f"the flow has no such variable.{hint}")
    default = defaults[name]
    if not isinstance(value, str) or default is None or isinstance(default, str):
        return value
    wanted = _VARIABLE_TYPES.get(type(default), "JSON")
    try:
        parsed = from_json(value.lower() if isinstance(default, bool) else value)
    except ValueError:
        parsed = None
    if type(default) in (float, Decimal) and type(parsed) in (int, float, Decimal):
        return float(parsed) if type(parsed) is int else parsed
    if type(parsed) is not type(default):
        raise ValueError(f'"{value}" is not {wanted}, as its default is.')
    return parsed


_VARIABLE_TYPES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    Decimal: "a number",
    list: "a JSON list",
    dict: "a JSON object",
}
