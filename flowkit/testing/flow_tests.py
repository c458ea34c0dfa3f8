"""Reads and runs the `tests` of a flow."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from flowkit.expressions import Template, Variables
from flowkit.model.call import Call
from flowkit.model.draft import Draft
from flowkit.model.graph import Graph
from flowkit.model.settings import SettingsReader
from flowkit.model.test_format import Expected, FlowTest, TestStep
from flowkit.testing.bench import Bench
from flowkit.testing.matching import differences
from flowkit.testing.stubs import Fixture, unit_ports
from flowkit.values import Event, FlowError, Problem, RunError, did_you_mean, instant, zone

_ACTIONS = ("send", "advance", "restart", "finish", "expect", "calls", "dead_letters", "history")


class Case(NamedTuple):
    """A test that is well formed, and the flow with that test's variables."""

    name: str
    test: FlowTest
    graph: Graph


def read_tests(draft: Draft) -> list[Case]:
    """A flow's tests, or a FlowError with the flow's problems or else with all of theirs."""
    plain = draft.check(offline=True)
    cases: list[Case] = []
    problems: list[Problem] = []
    for index, written in enumerate(draft.tests):
        where = f"tests[{index}]"
        try:
            graph = _with_variables(draft, plain, written)
        except FlowError as error:
            problems += [Problem(where, str(problem)) for problem in error.problems]
            continue
        reader = SettingsReader(graph.variables, draft.folder, problems)
        if isinstance(test := reader.read(FlowTest, written, where), FlowTest):
            problems += [Problem(f"{where}.{at}", text) for at, text in _problems(test, graph)]
            cases.append(Case(test.name or f"test {index + 1}", test, graph))
    if problems:
        raise FlowError(problems, draft.subject or draft.name)
    return cases


def run_test(case: Case) -> list[str]:
    """The lines that say why the test failed: none if it passed."""
    place = "at the start"
    try:
        with _Trial(case) as trial:
            for number, step in enumerate(case.test.steps, 1):
                place = f"step {number}"
                if found := trial.take_step(step):
                    return trial.report(f"{place}, at {trial.bench.now.isoformat()}", found)
            return trial.report("at the end", []) if trial.unchecked_letters else []
    except (RunError, ValueError, KeyError) as error:
        return [case.graph.variables.scrub(f"{place}: {error}")]


# Reading


def _with_variables(draft: Draft, plain: Graph, written: Any) -> Graph:
    variables = written.get("variables") if isinstance(written, dict) else None
    if not (variables and isinstance(variables, dict)):
        return plain
    return replace(draft, overrides=draft.overrides | variables).check(offline=True)


def _problems(test: FlowTest, graph: Graph) -> Iterator[tuple[str, str]]:
    for name, replies in test.stubs.items():
        if fault := _unknown_unit(name, graph):
            yield f"stubs.{name}", fault
        elif not isinstance(graph.units[name], Call):
            yield f"stubs.{name}", f'{name} makes no calls. Send to its output in a "send" step.'
        for reply in replies if isinstance(replies, list) else [replies]:
            if sum(part is not None for part in (reply.result, reply.events, reply.error)) > 1:
                yield f"stubs.{name}", 'a reply has only one of "result", "events" and "error".'
    if not test.steps:
        yield "steps", "is empty, so the test would check nothing."
    for index, step in enumerate(test.steps):
        for message in _step_problems(step, graph):
            yield f"steps[{index}]", message


def _step_problems(step: TestStep, graph: Graph) -> Iterator[str]:
    if sum(getattr(step, action) is not None for action in _ACTIONS) != 1:
        yield f"a step has exactly one of: {', '.join(_ACTIONS)}."
    for port in step.send or ():
        if len(meant := unit_ports(graph, port)) != 1:
            yield f'"{port}" stands for {", ".join(meant) or "no port"}. Send to one port.'
    for text in (*(step.send or ()), *(step.expect or ())):
        yield from filter(None, (_unknown_port(port, graph) for port in unit_ports(graph, text)))
    yield from filter(None, (_unknown_unit(name, graph) for name in step.calls or ()))


def _unknown_port(port: str, graph: Graph) -> str:
    name, dot, side = port.partition(".")
    if name in graph.units:
        inputs, outputs = graph.units[name].input_ports(), graph.units[name].output_ports()
    elif part := graph.parts.get(name):
        inputs, outputs = tuple(part.inputs), tuple(part.outputs)
    elif graph.interface.inputs and not dot:
        name, side = "The flow", name
        inputs, outputs = tuple(graph.interface.inputs), tuple(graph.interface.outputs)
    else:
        return _unknown_unit(name, graph)
    if side in (ports := (*inputs, *outputs)) or (side == "in" and inputs):
        return ""
    return f'"{port}" names no port.{did_you_mean(side, ports)} {name} has: {", ".join(ports)}.'


def _unknown_unit(name: str, graph: Graph) -> str:
    if name in graph.units:
        return ""
    if name in graph.parts:
        return f"{name} is a part. Name one of its units: {', '.join(graph.units_named([name]))}."
    return f'there is no unit "{name}".{did_you_mean(name, graph.units)}'


# Running


class _Trial:
    def __init__(self, case: Case) -> None:
        self._variables: Variables = case.graph.variables
        self._fixture = Fixture(case.graph, case.test)
        self._units = case.graph.units
        self._letters_checked = 0
        self.bench = Bench(self._fixture.graph, at=instant(case.test.at, zone(None)))

    def __enter__(self) -> "_Trial":
        return self

    def __exit__(self, *_: object) -> None:
        self.bench.close()

    @property
    def unchecked_letters(self) -> list[Event]:
        return self.bench.dead_letters[self._letters_checked :]

    def take_step(self, step: TestStep) -> list[str]:
        """Returns how the flow differs from what the step expects."""
        bench, fixture = self.bench, self._fixture
        for port, events in (step.send or {}).items():
            try:
                bench.send(fixture.entrances[port], *self._rendered(events))
            except RuntimeError as error:
                return [str(error)]
        if step.advance is not None:
            bench.advance(step.advance)
        if step.restart is not None:
            bench.restart(step.restart)
        if step.finish:
            bench.finish()
        found: list[str] = []
        for port, expected in (step.expect or {}).items():
            left = [event for each in fixture.exits[port] for event in bench.take(each)]
            found += self._compare(port, expected, left, step)
        for unit, expected in (step.calls or {}).items():
            found += self._compare(
                f"calls of {unit}", expected, fixture.actions.pop(unit, []), step
            )
        if step.history is not None:
            found += self._compare("history", step.history, self._history(), step)
        if step.dead_letters is not None:
            found += self._compare("dead letters", step.dead_letters, self.unchecked_letters, step)
            self._letters_checked = len(bench.dead_letters)
        return found

    def report(self, place: str, found: list[str]) -> list[str]:
        """Dead letters are always named, since they tend to be why an event is missing."""
        causes = Counter(
            f"{letter['error_unit']}: {letter['exception']}: {letter['error']}"
            for letter in self.unchecked_letters
        )
        for cause, times in causes.most_common(5):
            found.append(f"unexpected dead letter at {cause}" + f" ({times:,} times)" * (times > 1))
        return [f"{place}:", *(f"  {line}" for line in found)]

    def _history(self) -> list[Event]:
        """Without what differs from run to run, or what the test's own stand-ins counted."""
        ticks = self.bench.history()
        for tick in ticks:
            del tick["started"], tick["seconds"]
            tick["counts"] = {k: v for k, v in tick["counts"].items() if k in self._units}
        return ticks

    def _compare(
        self, subject: str, expected: Expected, actual: list[Event], step: TestStep
    ) -> list[str]:
        wanted = expected if isinstance(expected, int) else self._rendered(expected)
        scrub = self._variables.scrub
        return differences(subject, scrub(wanted), scrub(actual), exact=step.exact)

    def _rendered(self, events: list[Event] | Event) -> list[Event]:
        listed = events if isinstance(events, list) else [events]
        rendered: list[Event] = Template(listed, self._variables, lambda: self.bench.now).render({})
        return rendered
