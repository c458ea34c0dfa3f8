"""JSON Schema for settings, from their annotations and the docstring under each."""

import ast
import functools
import inspect
import itertools
import re
import textwrap
from types import NoneType
from typing import Any, Literal, get_args, get_origin

import msgspec

from flowkit.model.settings import REQUIRED, alternatives, is_struct, kind_of, settings_of, unwrap

Schema = dict[str, Any]

_TYPES: dict[Any, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    NoneType: "null",
}
_TYPES_OF_KINDS = {
    "instant": ["string", "number"],
    "expression": ["string", "number", "boolean", "null"],
}
_BOUNDS = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "pattern": "pattern",
}
_VARIABLE = {"type": "string", "pattern": r"#\{[^{}]+\}"}
_FILE = {"$ref": "#/definitions/file"}
FILE_SCHEMA = {
    "type": "object",
    "description": "The text of a file.",
    "properties": {"$file": {"type": "string"}},
    "required": ["$file"],
    "additionalProperties": False,
}


def object_schema(cls: type) -> Schema:
    """The settings of a unit or a Struct. A class's own come before those that it inherits."""
    settings = settings_of(cls)
    notes = {name: note for base in reversed(cls.__mro__) for name, note in _notes(base).items()}
    own_first = [name for base in cls.__mro__ for name in inspect.get_annotations(base)]
    properties = {}
    for name in filter(settings.__contains__, dict.fromkeys(own_first)):
        schema = properties[name] = _value_schema(settings[name].annotation)
        if name in notes:
            schema["description"] = notes[name]
        if (default := settings[name].default) not in (REQUIRED, msgspec.UNSET):
            schema["default"] = msgspec.json.decode(msgspec.json.encode(default, enc_hook=repr))
    return {
        "type": "object",
        "title": cls.__name__,
        "properties": properties,
        "required": [name for name in properties if settings[name].default is REQUIRED],
        "additionalProperties": False,
    }


def schema_like(default: Any) -> Schema:
    """That of a variable, which has the type of its default."""
    return _shape_schema(Any if default is None else type(default)) | {"default": default}


def or_variable(schema: Schema) -> Schema:
    """The schema, with `$file`, or text that holds `#{NAME}`, allowed for any value inside it."""
    loose = dict(schema)
    if "properties" in schema:
        loose["properties"] = {name: _or_text(each) for name, each in schema["properties"].items()}
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            loose[key] = _or_text(schema[key])
    if "anyOf" in schema:
        loose["anyOf"] = [or_variable(each) for each in schema["anyOf"]]
    return loose


def or_file(schema: Schema) -> Schema:
    """The schema of some text, with `$file` allowed in its place."""
    notes, rules = _split(schema)
    return {**notes, "anyOf": [rules, _FILE]} if "type" in rules else schema


def paragraphs(text: str) -> str:
    """A docstring without the line breaks that only keep its lines short."""
    return re.sub(r"(?m)^( {0,3}[^\s|].*(?:\n {0,3}(?![-*|] )\S.*)+)", _joined, text)


def _joined(lines: re.Match[str]) -> str:
    return re.sub(r"\n *", " ", lines[0])


def _split(schema: Schema) -> tuple[Schema, Schema]:
    notes: Schema = {key: schema[key] for key in ("description", "default") if key in schema}
    return notes, {key: value for key, value in schema.items() if key not in notes}


def _or_text(schema: Schema) -> Schema:
    notes, rules = _split(schema)
    if rules.keys() <= {"type", "x-kind"} and "string" in rules.get("type", "string"):
        return or_file(schema)
    return {**notes, "anyOf": [or_variable(rules), _VARIABLE, _FILE]}


def _value_schema(annotation: Any) -> Schema:
    bare, marks = unwrap(annotation)
    kind = kind_of(annotation)
    if kind is None:
        schema = _shape_schema(bare)
    elif kind == "template":
        schema = {**_shape_schema(bare), "x-kind": kind}
    else:
        schema = {"type": _TYPES_OF_KINDS.get(kind, "string"), "x-kind": kind}
    for meta in (mark for mark in marks if isinstance(mark, msgspec.Meta)):
        bounds = {word: getattr(meta, name) for name, word in _BOUNDS.items()}
        schema |= {word: bound for word, bound in bounds.items() if bound is not None}
    return schema


def _shape_schema(bare: Any) -> Schema:
    origin, arguments = get_origin(bare) or bare, get_args(bare)
    if len(members := alternatives(bare)) > 1:
        return _union_schema([each for each in members if each is not msgspec.UnsetType])
    if origin is Literal:
        return {"enum": list(arguments)}
    if is_struct(bare):
        return object_schema(bare)
    if origin is list:
        return {"type": "array", "items": _value_schema((*arguments, Any)[0])}
    if origin is dict:
        return {"type": "object", "additionalProperties": _value_schema((Any, *arguments)[-1])}
    return {"type": _TYPES[origin]} if origin in _TYPES else {}


def _union_schema(members: list[Any]) -> Schema:
    """If only one kind is among the members, as in `Duration | None`, the union has it too."""
    schemas = [_value_schema(member) for member in members]
    kinds = {each.get("x-kind") for each in schemas if each.get("type") != "null"}
    return {"anyOf": schemas} | ({"x-kind": kinds.pop()} if len(kinds) == 1 and any(kinds) else {})


@functools.cache
def _notes(cls: type) -> dict[str, str]:
    """The docstring under each annotated field. Python keeps them only in the source."""
    try:
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
    except (OSError, TypeError, SyntaxError):
        return {}
    notes = {}
    for pair in itertools.pairwise(getattr(definition, "body", [])):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(ast.Constant(str(note))):
                notes[name] = paragraphs(inspect.cleandoc(note))
    return notes
