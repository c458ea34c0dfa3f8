"""`>>`: the links of a flow, written in Python."""

import itertools
import re
from contextlib import suppress
from typing import Protocol, Self

from flowkit.expressions import function_name
from flowkit.model.draft import UNIT_NAME, Draft
from flowkit.model.hooks import methods
from flowkit.model.part import Part
from flowkit.model.settings import REQUIRED, kind_of, settings_of
from flowkit.model.unit import Unit
from flowkit.values import FlowError, Problem


class Builder(Protocol):
    """The part of `Flow` that a Handle uses."""

    draft: Draft

    def add_unit(self, name: Unit, /) -> "Handle": ...
    def link(self, *links: str) -> Self: ...


class Handle(str):
    """A unit in a flow, or one of its ports. `a >> b` links them, and returns `b` to go on from.

    It is also the text "Unit" or "Unit.port", so `observe`, `send` and `link` take it.
    """

    _flow: Builder

    @classmethod
    def of(cls, flow: Builder, text: str) -> Self:
        handle = cls(text)
        handle._flow = flow
        return handle

    @property
    def name(self) -> str:
        """The unit's name."""
        return self.partition(".")[0]

    def port(self, name: str) -> "Handle":
        """One of the unit's inputs or outputs. Without this, a link takes the first."""
        return Handle.of(self._flow, f"{self.name}.{name}")

    def __rshift__(self, other: "Unit | Handle") -> "Handle":
        target = self._in_same_flow(other)
        unit = Handle.of(self._flow, target.name)
        # As inside "A -> B.port -> C", a port belongs to the side that has it.
        entry, onward = (unit, target) if target._names_output() else (target, unit)
        self._flow.link(f"{self} -> {entry}")
        return onward

    def __rrshift__(self, other: Unit) -> "Handle":
        return self._in_same_flow(other) >> self

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)  # a function that goes to a worker must not take the flow along

    def _in_same_flow(self, other: object) -> "Handle":
        if isinstance(other, Handle) and other._flow is self._flow:
            return other
        if isinstance(other, Unit):
            known = (name for name, unit in self._flow.draft.units.items() if unit is other)
            name = next(known, None)
            return Handle.of(self._flow, name) if name else self._flow.add_unit(other)
        if isinstance(other, Handle):
            why = f"{other} is in another flow. Flows meet by Publish and Subscribe."
        elif hasattr(other, "as_unit"):
            why = "a Flow is linked as a unit. Write flow.as_unit(), with any settings."
        elif callable(other) and not isinstance(other, type):
            call = f"(call={function_name(other)})"
            why = f"a function is not a unit. Write Function{call}, or Job{call} if it waits."
        else:
            why = f"{other!r} is not a unit, such as Sink(), or what add_unit returns."
        raise FlowError([Problem(f"{self} >>", why)])

    def _names_output(self) -> bool:
        with suppress(Exception):  # the ports may depend on a bad setting, which `check` reports
            return self.partition(".")[2] in self._flow.draft.units[self.name].output_ports()
        return False


def usual_name(unit: Unit) -> str:
    """The name of the function that is the unit's work, else that of its type."""
    if isinstance(unit, Part):
        return _as_unit_name(unit.draft.name) or "Part"
    cls: type = type(unit)
    given = unit.given_settings()
    for name, setting in settings_of(cls).items():
        kind, value = kind_of(setting.annotation), given.get(name)
        if setting.default is not REQUIRED or kind not in ("function", "expression"):
            continue
        if callable(value) and (found := _as_unit_name(function_name(value))):
            return found
        if kind == "function" and isinstance(value, str) and (found := _as_unit_name(value)):
            return found
    return cls.__name__.lstrip("_")


def free_name(draft: Draft, wanted: str, unit: Unit) -> tuple[str, list[Problem]]:
    """The name with a number if it is taken, and the problem if that is not safe.

    State is stored by name. After an edit that reorders two units, each would get the other's.
    """
    if wanted not in draft.units:
        return wanted, []
    name = next(x for n in itertools.count(2) if (x := f"{wanted}_{n}") not in draft.units)
    if not (_keeps_state(unit) or _keeps_state(draft.units[wanted])):
        return name, []
    message = (
        "two units would have this name, under which their state is kept. "
        f'Name one of them, as in flow.add_unit("Name", {type(unit).__name__}(...)).'
    )
    return name, [Problem(wanted, message)]


def _keeps_state(unit: Unit) -> bool:
    try:
        return not methods(unit).stateless()
    except AttributeError:  # it asks `ctx` whether to run in workers, which hold no state
        return False


def _as_unit_name(qualified: str) -> str | None:
    name = re.split("[.:]", qualified)[-1].lstrip("_")
    return name if UNIT_NAME.fullmatch(name) else None
