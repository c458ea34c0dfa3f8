"""What each type of unit offers, read from its class: for the docs, the schema and the editor."""

import logging
from typing import Any

from flowkit.model.draft import UNIT_NAME
from flowkit.model.flow_file import FORMAT_VERSION
from flowkit.model.includes import PART_PATH
from flowkit.model.introspection import written_doc
from flowkit.model.limits import Limits
from flowkit.model.part import Part
from flowkit.model.registry import registered_units, unit_class
from flowkit.model.schema import (
    FILE_SCHEMA,
    object_schema,
    or_file,
    or_variable,
    paragraphs,
    schema_like,
)
from flowkit.model.settings import REQUIRED, settings_of
from flowkit.model.test_format import FlowTest
from flowkit.model.unit import Unit

_FIRST_GROUPS = (
    *("time", "shape", "window", "keyed", "code", "files"),
    *("network", "sql", "kafka", "devo", "flows"),
)
_OTHER_TYPES = [
    {"type": "string", "pattern": ".:.", "description": "A unit of your own, as module:Class."},
    {"type": "string", "pattern": PART_PATH.pattern, "description": "The path of a part."},
]


def describe_unit(name: str, cls: type[Unit]) -> dict[str, Any]:
    """The ports are those of a unit with default settings: a Switch has more."""
    description = paragraphs(written_doc(cls))
    package, *folders = cls.__module__.split(".")
    inputs, outputs = _ports(cls)
    return {
        "type": name,
        "group": folders[0] if len(folders) > 1 else package,
        "summary": description.partition("\n\n")[0],
        "description": description,
        "inputs": inputs,
        "outputs": outputs,
        "schema": object_schema(cls),
    }


def describe_part(name: str, part: Part) -> dict[str, Any]:
    """As `describe_unit` does. The settings are the part's variables."""
    schema: dict[str, Any] = object_schema(Unit) | {"title": name}
    schema["properties"] |= {
        setting: schema_like(default) for setting, default in part.draft.variables.items()
    }
    description = part.draft.description or "A flow that stands as one unit."
    return {
        "type": name,
        "group": "parts",
        "summary": description.partition("\n\n")[0],
        "description": description,
        "inputs": list(part.input_ports()),
        "outputs": list(part.output_ports()),
        "schema": schema,
    }


def describe_units() -> list[dict[str, Any]]:
    """Every registered unit, group by group. One whose package is broken is logged and left out."""
    groups: dict[str, list[dict[str, Any]]] = {}
    for name in sorted(registered_units()):
        try:
            described = describe_unit(name, unit_class(name))
        except Exception as error:
            logging.getLogger("flowkit").warning("The unit %s cannot be loaded: %s", name, error)
        else:
            groups.setdefault(described["group"], []).append(described)
    order = [group for group in dict.fromkeys([*_FIRST_GROUPS, *groups]) if group in groups]
    return [described for group in order for described in groups[group]]


def flow_schema() -> dict[str, Any]:
    """The JSON Schema of a flow file."""
    units = {each["type"]: each for each in describe_units()}
    by_type = [
        {
            "if": {"properties": {"type": {"const": name}}, "required": ["type"]},
            "then": {"$ref": f"#/$defs/{name}"},
        }
        for name in units
    ]
    types = [{"const": name, "description": each["summary"]} for name, each in units.items()]
    unit = {
        "type": "object",
        "required": ["type"],
        "properties": {"type": {"anyOf": [*types, *_OTHER_TYPES]}},
        "allOf": by_type,
    }
    definitions = {name: or_variable(each["schema"]) for name, each in units.items()}
    for name, definition in definitions.items():
        definition["properties"]["type"] = {"const": name}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A flowkit flow",
        "type": "object",
        "required": ["units"],
        "additionalProperties": False,
        "properties": _top_level(unit),
        "$defs": definitions,
        "definitions": {"file": FILE_SCHEMA},
        "allowComments": True,
        "allowTrailingCommas": True,
    }


def _top_level(unit: dict[str, Any]) -> dict[str, Any]:
    def key(shape: str, description: str, **more: Any) -> dict[str, Any]:
        return {"type": shape, "description": description, **more}

    names = {"pattern": f"^{UNIT_NAME.pattern}$"}
    one_or_more = {"type": ["string", "array"], "items": {"type": "string"}, "minItems": 1}
    ports = {"propertyNames": names, "additionalProperties": one_or_more}
    return {
        "$schema": {"type": "string"},
        "flowkit": {"const": FORMAT_VERSION, "description": "The version of this format."},
        "name": key("string", "The name under which state is kept. By default the file's stem."),
        "description": or_file(key("string", "What the flow is for.")),
        "variables": key("object", "The default of each variable. Settings use it as #{NAME}."),
        "inputs": key("object", 'For a part: each input, and the "Unit.port" that it is.', **ports),
        "outputs": key(
            "object", 'For a part: each output, and the "Unit.port" that it is.', **ports
        ),
        "units": key(
            "object",
            "Each unit under its name.",
            propertyNames=names,
            additionalProperties=unit,
        ),
        "links": key(
            "array",
            'Such as "A.out -> B.in", or "A -> B -> C".',
            items={"type": "string", "pattern": "->"},
        ),
        "on_error": key("string", 'An input, "Unit.port", that gets a copy of each dead letter.'),
        "limits": or_variable(object_schema(Limits)),
        "layout": key("object", "Where the editor draws each unit."),
        "tests": key("array", 'What "flowkit test" runs.', items=object_schema(FlowTest)),
    }


def _ports(cls: type[Unit]) -> tuple[list[str], list[str]]:
    plain: type = cls
    needed = [name for name, each in settings_of(plain).items() if each.default is REQUIRED]
    unit = cls(**dict.fromkeys(needed, ""))
    try:
        return list(unit.input_ports()), list(unit.output_ports())
    except Exception:  # they depend on a setting that has no default
        return list(Unit.input_ports(unit)), list(Unit.output_ports(unit))
