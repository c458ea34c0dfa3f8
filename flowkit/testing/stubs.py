"""Cuts a flow off from the outside, and fits it with the ports that a test uses."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, repeat
from typing import Any

from flowkit.model.call import Call, CallError
from flowkit.model.context import Context
from flowkit.model.graph import Endpoint, Graph, Link
from flowkit.model.test_format import FlowTest, Reply
from flowkit.model.unit import Unit
from flowkit.values import Event

_LEAVING_BY = "@"
"""Starts the name of an input of a fake unit that feeds one of its outputs."""
_AS_IN_A_DRY_RUN = "@rehearsed"
"""The outcome of a call that has no stub."""


def unit_ports(graph: Graph, text: str) -> list[str]:
    """The ports of units that a part's port stands for. Any other text is returned as it is.

    A name with no dot is one of the flow's own ports.
    """
    name, dot, port = text.partition(".")
    part, port = (graph.parts.get(name), port) if dot else (graph.interface, name)
    if part and port in part.outputs:
        return list(map(str, part.outputs[port]))
    if part and part.inputs and (port == "in" or port in part.inputs):
        return [str(part.inputs.get(port) or next(iter(part.inputs.values())))]
    return [text]


class Fixture:
    """The flow as a test runs it."""

    def __init__(self, graph: Graph, test: FlowTest) -> None:
        self.actions: defaultdict[str, list[Event]] = defaultdict(list)
        """What each unit would have sent or written."""
        self.entrances: dict[str, str] = {}
        """For each port that the test sends to, the input to use."""
        self.exits: dict[str, list[str]] = {}
        """For each port that the test checks, the outputs to take from."""
        self._original = graph
        self._units = {
            name: _stubbed(unit, _replies(test.stubs.get(name)), self.actions)
            for name, unit in graph.units.items()
        }
        self._links = list(graph.links)
        self._on_error = graph.on_error
        for step in test.steps:
            for port in step.send or ():
                self.entrances[port] = self._entrance(unit_ports(graph, port)[0])
            for port in step.expect or ():
                self.exits[port] = [self._exit(each) for each in unit_ports(graph, port)]
        self.graph = replace(graph, units=self._units, links=self._links, on_error=self._on_error)

    def _is_output(self, port: str) -> bool:
        name, _, side = port.partition(".")
        return side in self._original.units[name].output_ports()

    def _entrance(self, port: str) -> str:
        if not self._is_output(port):
            return port
        name, output = self._original.output(port)
        self._units[name] = _fake(self._original.units[name])
        return f"{name}.{_LEAVING_BY}{output}"

    def _exit(self, port: str) -> str:
        """The output to check for a port. For an input, it is that of a tap with the same links."""
        if self._is_output(port):
            return port
        target = self._original.input(port)
        tap = f"{target.unit}:{target.port}"
        if tap not in self._units:
            if self._on_error == target:
                self._units["on:error"], self._on_error = _Tap(), Endpoint("on:error", "in")
                self._links.append(Link(Endpoint("on:error", "out"), target))
            self._units[tap] = _Tap()
            sources = [link.source for link in self._links if link.target == target]
            self._links += [Link(source, Endpoint(tap, "in")) for source in sources]
        return f"{tap}.out"


class _Tap(Unit):
    def batch_in(self, events: list[Event]) -> None:
        self.ctx.emit_batch("out", events)


def _fake(original: Unit) -> Unit:
    """A unit with another's ports. It drops its input, and emits only what the test sends."""

    def emitter(port: str) -> Callable[[Unit, Event], None]:
        return lambda unit, event: unit.ctx.emit(port, event)

    outputs = original.output_ports()
    members: dict[str, Any] = {f"on_{port}": lambda *_: None for port in original.input_ports()}
    members |= {f"on_{_LEAVING_BY}{port}": emitter(port) for port in outputs}
    fake: Unit = type("Fake", (Unit,), members | {"output_ports": lambda _: outputs})()
    return fake


class _Previewed(BaseException):
    """Ends a dry run's call as soon as it has said what it would do."""


class _DryContext:
    """A unit's context, except that it is a dry run whose previews go elsewhere."""

    dry_run = True

    def __init__(self, real: Context, preview: Callable[[Event], None]) -> None:
        self._real = real
        self.preview = preview

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


def _replies(stubs: list[Reply] | Reply | None) -> Iterator[Reply | None]:
    if not isinstance(stubs, list):
        return repeat(stubs)
    return chain(stubs, repeat(stubs[-1] if stubs else None))


def _stubbed(
    unit: Unit, replies: Iterator[Reply | None], actions: defaultdict[str, list[Event]]
) -> Unit:
    """A copy of the unit that only previews what it would do, and whose calls get the replies."""
    cls, mixin = type(unit), _Stubbed if isinstance(unit, Call) else _Dry
    twin = unit.with_attributes(_replies=replies, _actions=actions)
    twin.__class__ = type(cls.__name__, (mixin, cls), {})
    return twin


class _Dry(Unit):
    _actions: defaultdict[str, list[Event]]

    def open(self) -> None:
        self._dry = vars(self)["ctx"] = _DryContext(self.ctx, self._keep)
        super().open()

    def _keep(self, action: Event) -> None:
        self._actions[self.ctx.name].append(action)


class _Stubbed(_Dry, Call):
    """Replaces a call's attempts with the test's replies. Retries and delivery stay the unit's."""

    _replies: Iterator[Reply | None]
    batch_size = 1

    def streaks(self) -> bool:
        return False

    async def ready(self) -> None:
        pass

    async def perform(self, event: Event) -> Any:
        self._dry.preview = self._keep_and_stop
        with suppress(_Previewed):
            self.rehearse(event)
        reply = next(self._replies)
        if reply is None:
            return _AS_IN_A_DRY_RUN
        if reply.error is not None:
            raise CallError(reply.error, permanent=reply.permanent)
        if reply.events is not None:
            return _as_one_batch(self.ctx.template(reply.events).render({}))
        return await self.stubbed(event, self.ctx.template(reply.result).render({}))

    def deliver(self, event: Event, outcome: Any) -> None:
        if outcome == _AS_IN_A_DRY_RUN:
            self._dry.preview = lambda action: None  # the attempt has already recorded the preview
            self.rehearse(event)
        else:
            super().deliver(event, outcome)

    def _keep_and_stop(self, action: Event) -> None:
        self._keep(action)
        raise _Previewed


async def _as_one_batch(events: list[Event]) -> AsyncIterator[list[Event]]:
    yield events
