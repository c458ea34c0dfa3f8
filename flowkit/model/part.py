"""A flow that stands as one unit in another flow."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from flowkit.model.unit import Unit
from flowkit.values import FlowError, Problem

MAX_NESTING = 16
MAX_UNITS = 10_000
"""How many units the parts of one flow may come to."""
TOO_DEEP = f"parts nest more than {MAX_NESTING} deep, the limit."

Ports = Mapping[str, str | list[str]]
"""For each port of a part, the ports inside it that it stands for, as `Unit.port`."""


class Definition(Protocol):
    """What is read of a part's `Draft`, whose module imports this one."""

    name: str
    folder: Path
    subject: str
    description: str
    units: dict[str, Unit]
    variables: dict[str, Any]
    inputs: Ports
    outputs: Ports
    unreadable: set[str]
    on_error: str | None
    limits: Mapping[str, Any]


class Part(Unit):
    """Its settings are that flow's variables. A check replaces it with that flow's units."""

    def __init__(self, draft: Definition, settings: Mapping[str, Any]) -> None:
        self.draft = draft
        self._given = dict(settings)

    @property
    def label(self) -> str:
        """What messages call the flow."""
        return self.draft.subject or f'the flow "{self.draft.name}"'

    def input_ports(self) -> tuple[str, ...]:
        return tuple(sorted(self.draft.inputs, key=lambda port: port != "in"))

    def output_ports(self) -> tuple[str, ...]:
        return (*(port for port in self.draft.outputs if port != "error"), "error")


def parts_among(units: Mapping[str, Unit]) -> dict[str, Part]:
    return {name: unit for name, unit in units.items() if isinstance(unit, Part)}


def refuse_runaway(flow: Definition) -> None:
    """Raise FlowError if expanding the flow's parts would take too long, or never end."""
    count = 0

    def visit(names: tuple[str, ...], drafts: tuple[Definition, ...]) -> None:
        nonlocal count
        for name, part in parts_among(drafts[-1].units).items():
            count += len(part.draft.units)
            if any(part.draft is each for each in drafts):
                reason = f"{part.label} includes itself."
            elif len(drafts) > MAX_NESTING:
                reason = TOO_DEEP
            elif count > MAX_UNITS:
                reason = f"the flow's parts come to more than {MAX_UNITS:,} units, the limit."
            else:
                visit((*names, name), (*drafts, part.draft))
                continue
            raise FlowError([Problem("/".join((*names, name)), reason)], flow.subject or flow.name)

    visit((), (flow,))
