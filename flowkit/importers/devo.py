"""A Devo Flow export becomes a flow with the same units, links, variables and positions."""

import re
from typing import Any, NamedTuple

import msgspec

from flowkit.importers.builder import Builder, Imported
from flowkit.importers.devo_conf import Conf, typed
from flowkit.importers.devo_units import COUNTERPARTS, translated
from flowkit.importers.quoting import plain
from flowkit.values import FlowError, Problem, quoted

# What Devo's editor saves for itself, about the drawing and the session.
_EDITOR_KEYS = re.compile(
    "id|type|version|templateFormat|linksOrder|currentActiveLoggedItem|size|(in|out)?[pP]orts|angle"
    "|client(Width|Height)|allowOrthogonalResize|showFullType|sourceStencil|z|isMoving|attrs"
    "|router|connector|toolMarkup|vertices"
)


class _Variable(msgspec.Struct, rename="camel"):
    name: str
    type: str = "string"
    value: Any = None
    parameter_value: Any = None
    description: str | None = None


class _Variables(msgspec.Struct):
    variables: list[_Variable] = []


class _Point(msgspec.Struct):
    x: int | float
    y: int | float


class _End(msgspec.Struct):
    id: str | int = ""
    port: str = ""


class _Cell(msgspec.Struct, rename="camel"):
    type: str
    id: str | int = ""
    name: str | None = None
    description: str | None = None
    unit_type: str = ""
    unit_conf: dict[str, Any] | None = None
    position: _Point | None = None
    source: _End | None = None
    target: _End | None = None


class _Export(msgspec.Struct, rename="camel"):
    cells: list[_Cell]
    name: str | None = None
    description: str | None = None
    variable_conf: _Variables | None = None


class _Added(NamedTuple):
    name: str
    kind: str
    last: str
    """The unit that has its `out`: itself, or one that was added after it."""


def from_devo(document: dict[str, Any], name: str, timezone: str | None) -> Imported:
    export = msgspec.convert(document, _Export)
    flow = Builder(export.name or name, export.description or "")
    _add_variables(flow, export.variable_conf or _Variables())
    units: dict[str | int, _Added] = {}
    for cell in export.cells:
        if cell.type == "app.Unit" or cell.unit_type:
            if cell.id in units:
                raise FlowError([Problem("cells", f"two units have the id {cell.id!r}.")], name)
            units[cell.id] = _add_unit(flow, cell, timezone or "UTC")
        elif cell.type != "app.Link":
            flow.note(
                f"A cell of type {quoted(cell.type)} is not a unit or a link, and is left out."
            )
    if not units:
        raise FlowError([Problem("cells", "the export has no units.")], name)
    for cell in export.cells:
        if cell.type == "app.Link":
            _add_link(flow, cell, units)
    _note_unknown_keys(flow, "The export", document, _Export)
    for cell, written in zip(export.cells, document["cells"], strict=True):
        if cell.type == "app.Link":
            _note_unknown_keys(flow, "A link", written, _Cell)
        elif cell.id in units:
            _note_unknown_keys(flow, units[cell.id].name, written, _Cell)
    return flow.finished()


def _note_unknown_keys(
    flow: Builder, owner: str, written: dict[str, Any], shape: type[msgspec.Struct]
) -> None:
    for key, value in written.items():
        known = key in shape.__struct_encode_fields__ or _EDITOR_KEYS.fullmatch(key)
        if not known and value not in (None, "", [], {}):
            flow.note(f"{owner} has {quoted(key)}, which is left out.")


def _add_variables(flow: Builder, written: _Variables) -> None:
    for variable in written.variables:
        if variable.description:
            flow.note("The descriptions of variables are left out.")
        if variable.parameter_value not in (None, "", variable.value):
            flow.note(f'The variable {variable.name} has its "value", not its "parameterValue".')
        try:
            flow.variables[variable.name] = typed(variable.value, variable.type)
        except ValueError as error:
            flow.variables[variable.name] = variable.value
            flow.note(f"The variable {variable.name} is kept as it was written: {error}.")


def _add_unit(flow: Builder, cell: _Cell, timezone: str) -> _Added:
    kind = cell.unit_type.rpartition(".")[2]
    name = last = flow.names.like(cell.name or kind)
    conf = Conf(name, cell.unit_conf or {}, flow, timezone)
    flow.units[name] = translated(cell.unit_type, conf)
    if cell.description:
        flow.units[name]["description"] = plain(cell.description)
    if cell.position:
        flow.layout[name] = [cell.position.x, cell.position.y]
    flow.todo(name, *conf.unfinished)
    if conf.afterwards:
        last = flow.names.like(f"{name}_fields")
        flow.units[last] = conf.afterwards
        flow.link(f"{name}.out", f"{last}.in")
    return _Added(name, kind, last)


def _add_link(flow: Builder, cell: _Cell, units: dict[str | int, _Added]) -> None:
    source, target = cell.source or _End(), cell.target or _End()
    if source.id not in units or target.id not in units:
        flow.note("A link that is not attached at both ends is left out.")
        return
    flow.link(
        _port(flow, units[source.id], source.port), _port(flow, units[target.id], target.port)
    )


def _port(flow: Builder, added: _Added, written: str) -> str:
    unit, kind = added.last if written == "out-out" else added.name, added.kind
    port = written.partition("-")[2] or written
    if kind not in COUNTERPARTS:
        return f"{unit}.{port}"
    cases = flow.units[unit].get("cases", ())
    ports = COUNTERPARTS[kind].ports | {f"out-{case}": case for case in cases}
    if written not in ports:
        flow.todo(unit, f"the port {quoted(port)} has no counterpart. Link another, or unlink it.")
    return f"{unit}.{ports.get(written, port)}"
