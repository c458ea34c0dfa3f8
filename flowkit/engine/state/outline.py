"""What a live run stores about its flow, for processes that know the flow only by its name.

The outline has each unit's type and inputs, and the settings of the schedules. No other unit's
settings are stored, since they may hold credentials, and reading it imports no code of the user's.
"""

from collections.abc import Iterator
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

from flowkit.engine.state.format import noticing_damage, type_name
from flowkit.expressions import Variables
from flowkit.model.graph import Endpoint, Graph, Interface
from flowkit.model.limits import Limits
from flowkit.model.protocols import Scheduled
from flowkit.model.registry import registered_units, unit_class
from flowkit.model.settings import settings_of
from flowkit.model.unit import Unit
from flowkit.store import Checkpoint, Store
from flowkit.values import Event, RunError, check_storable

_KEY = b"@outline"


class _Stub(Unit):
    """Stands for a unit whose code is not at hand."""

    inputs: ClassVar[tuple[str, ...]] = ()

    def input_ports(self) -> tuple[str, ...]:
        return self.inputs


class ScheduleStub(_Stub, Scheduled):
    """Stands for a schedule of the user's own."""

    def next_due(self) -> None:
        return None

    def trigger_problem(self) -> None:
        """The running flow checks it."""

    @classmethod
    def ticks_in(cls, *_: Any, **__: Any) -> Iterator[tuple[datetime, Event]]:
        raise RunError(f"The ticks of a {cls.__name__} need its code. Connect with the flow.")


def save_outline(graph: Graph, checkpoint: Checkpoint) -> None:
    units = {
        name: [type_name(unit), unit.input_ports(), _schedule_of(unit)]
        for name, unit in graph.units.items()
    }
    parts = {
        name: {port: list(target) for port, target in part.inputs.items()}
        for name, part in graph.parts.items()
    }
    checkpoint.index[_KEY] = graph.variables.pack([units, parts, graph.limits.history])


def _schedule_of(unit: Unit) -> list[Any] | None:
    """The names of a schedule's classes, and its settings."""
    if not isinstance(unit, Scheduled):
        return None
    cls: type = type(unit)
    given = {*unit.given_settings(), "autostart"} & settings_of(cls).keys()
    return [_classes_of(cls), {name: _storable(getattr(unit, name)) for name in sorted(given)}]


@cache
def _classes_of(cls: type) -> list[str]:
    """Of these, the first that is a registered type is the one to rebuild."""
    return [base.__name__ for base in cls.__mro__ if issubclass(base, Scheduled)]


def _storable(setting: Any) -> Any:
    try:
        check_storable(setting)
    except ValueError:
        return str(setting)
    return setting


def load_outline(store: Store, name: str) -> Graph | None:
    """The flow as it last ran, with stubs for all but its schedules, and without links."""
    if (stored := store.index(name).get(_KEY)) is None:
        return None
    variables = Variables(stub_secrets=True)
    with noticing_damage(store):
        outlines, part_inputs, history = variables.unpack(stored)
    units = {unit: _rebuilt(*outline) for unit, outline in outlines.items()}
    parts = {
        part: Interface(part, {port: Endpoint(*target) for port, target in inputs.items()}, {})
        for part, inputs in part_inputs.items()
    }
    limits = Limits(history=history)
    return Graph(name, Path.cwd(), units, [], None, variables, {}, limits, parts=parts)


def _rebuilt(type_: str, inputs: list[str], schedule: list[Any] | None) -> Unit:
    classes, settings = schedule or ((), {})
    registered = (unit_class(each) for each in classes if each in registered_units())
    base: type = next(registered, ScheduleStub if schedule else _Stub)
    unit: Unit = _named(base, type_, tuple(inputs))(**settings)
    return unit


@cache
def _named(base: type, name: str, inputs: tuple[str, ...]) -> type:
    """Stored state belongs to a unit only if the name of its type is the same."""
    return type(name, (base,), {"inputs": inputs})
