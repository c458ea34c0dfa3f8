"""Reads what a user wrote for a unit against the annotations of its class."""

import copy
import functools
import inspect
import os
import re
from collections.abc import Mapping
from datetime import tzinfo
from decimal import Decimal
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Literal, Union, get_args, get_origin, get_type_hints

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from flowkit.expressions import Expression, FunctionText, Template, Variables
from flowkit.model.kinds import Kind, KindName, MakesFields
from flowkit.model.registry import import_function
from flowkit.values import (
    MAX_DEPTH,
    Problem,
    copied,
    did_you_mean,
    duration,
    instant,
    to_text,
    zone,
    zone_name,
)

REQUIRED: Any = msgspec.NODEFAULT

_CODE: tuple[KindName, ...] = ("expression", "aggregate", "template")
"""The kinds that bind their variables themselves, when they are compiled."""


class Setting(Struct, frozen=True):
    name: str
    annotation: Any
    default: Any = REQUIRED


@functools.cache
def settings_of(cls: type) -> dict[str, Setting]:
    """The settings that a unit class, or a Struct nested in one, declares."""
    if issubclass(cls, msgspec.Struct):
        return {
            each.name: Setting(
                each.name,
                each.type,
                each.default if each.default_factory is REQUIRED else each.default_factory(),
            )
            for each in msgspec.structs.fields(cls)
        }
    return {
        name: Setting(name, annotation, _default_of(cls, name))
        for name, annotation in get_type_hints(cls, include_extras=True).items()
        if ClassVar not in (annotation, get_origin(annotation)) and not name.startswith("_")
    }


def _default_of(cls: type, name: str) -> Any:
    """A method that the class inherits is no default for a setting of the same name."""
    for base in cls.__mro__:
        if name in vars(base):
            is_method = callable(vars(base)[name]) and name not in inspect.get_annotations(base)
            inherited = is_method and not any(
                name in inspect.get_annotations(each) for each in base.__mro__
            )
            return REQUIRED if inherited else getattr(base, name)
    return REQUIRED


def defaults_of(cls: type) -> dict[str, Any]:
    return {
        name: copy.deepcopy(each.default) if isinstance(each.default, list | dict) else each.default
        for name, each in settings_of(cls).items()
        if each.default is not REQUIRED
    }


def unwrap(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    """Split `Annotated[T, *marks]` into `T` and the marks."""
    if get_origin(annotation) is Annotated:
        return annotation.__origin__, annotation.__metadata__
    return annotation, ()


def kind_of(annotation: Any) -> KindName | None:
    return next((mark.name for mark in unwrap(annotation)[1] if isinstance(mark, Kind)), None)


def alternatives(annotation: Any) -> tuple[Any, ...]:
    """The members of a union, or else the one type."""
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def is_struct(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, msgspec.Struct)


class SettingsReader(Struct):
    """Checks values, fills in variables, and collects every problem on the way."""

    variables: Variables
    folder: Path
    problems: list[Problem] = field(default_factory=list)
    clock_readers: set[str] = field(default_factory=set)
    """The units whose expressions or templates call `now()`."""
    functions: dict[str, list[str]] = field(default_factory=dict)
    """For each unit, the names of the functions that stand for its expressions or templates."""
    _secrets_allowed: bool = True
    _from_variable: str = ""
    """The text with a reference in it from which the value being read came, if it did."""

    def read_all(self, cls: type, given: Mapping[str, Any], where: str) -> dict[str, Any]:
        """The usable value of each setting in `given`."""
        declared = settings_of(cls)
        for name, setting in declared.items():
            if setting.default is REQUIRED and name not in given:
                self._report(f"{where}.{name}", f"{cls.__name__} needs this setting.")
        values = {}
        for name, value in given.items():
            if name in declared:
                values[name] = self.read(declared[name].annotation, value, f"{where}.{name}")
            else:
                hint = did_you_mean(name, declared) or f" It has: {', '.join(declared)}."
                self._report(f"{where}.{name}", f'{cls.__name__} has no setting "{name}".{hint}')
        return values

    def read(self, annotation: Any, value: Any, where: str) -> Any:
        try:
            return self._read(annotation, value, where)
        except ValueError as error:
            self._report(where, str(error))
            return value

    def _report(self, where: str, message: str) -> None:
        self.problems.append(Problem(where, self.variables.scrub(message)))

    def _read(self, annotation: Any, value: Any, where: str) -> Any:
        bare, marks = unwrap(annotation)
        if value is None and NoneType in alternatives(bare):
            return None
        kind = kind_of(annotation)
        member = bare if kind else _member_for(value, bare)
        if self._secrets_allowed and MakesFields() in (*marks, *unwrap(member)[1]):
            strict = replace(self, _secrets_allowed=False)
            strict._refuse_secrets(self._from_variable)
            return strict._read(annotation, value, where)
        if self._has_variables(value) and (kind or kind_of(member)) not in _CODE:
            # Its value may suit another member of a union, as a list of keys does.
            return replace(self, _from_variable=value)._read(annotation, self._filled(value), where)
        if member is not bare:
            return self._read(member, value, where)
        if kind in _CODE:
            return self._read_code(kind, bare, value, where)
        if kind is not None:
            return self._read_kind(kind, value)
        if isinstance(value, list | tuple) and (bare is Any or _origin(bare) is list):
            item = (get_args(bare) or (Any,))[-1]
            return [self.read(item, each, f"{where}[{i}]") for i, each in enumerate(value)]
        if isinstance(value, dict) and (bare is Any or _origin(bare) is dict):
            return self._read_dict((get_args(bare) or (Any,))[-1], value, where)
        if is_struct(bare):
            return self._read_struct(bare, value, where)
        return self._read_plain(annotation, value)

    def _has_variables(self, value: Any) -> bool:
        return isinstance(value, str) and "#{" in value and not self._from_variable

    def _filled(self, text: str) -> Any:
        self._refuse_secrets(text)
        return self.variables.substitute(text)

    def _read_dict(self, item: Any, given: dict[Any, Any], where: str) -> dict[Any, Any]:
        values = {}
        for written, value in given.items():
            name = to_text(self._filled(written)) if self._has_variables(written) else written
            key = written if kind_of(item) == "template" else name  # a template fills in its keys
            if key in values:
                self._report(f"{where}.{written}", f'"{key}" is written twice.')
            values[key] = self.read(item, value, f"{where}.{written}")
        return values

    def _read_struct(self, cls: type[msgspec.Struct], value: Any, where: str) -> Any:
        if isinstance(value, cls):
            value = msgspec.structs.asdict(value)
        if not isinstance(value, dict):
            names = ", ".join(cls.__struct_fields__)
            raise ValueError(f"{_shown(value)} is not an object. Write one with any of: {names}.")
        known = len(self.problems)
        values = self.read_all(cls, value, where)
        return cls(**values) if len(self.problems) == known else value

    def _read_plain(self, annotation: Any, value: Any) -> Any:
        if get_origin(annotation) is Literal:
            return _choose(value, get_args(annotation))
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if isinstance(value, tzinfo):
            value = zone_name(value)
        if self._from_variable and annotation is str and type(value) in (int, float, Decimal):
            value = to_text(value)  # as it would be inside a longer text
        if type(value) is float and value.is_integer() and annotation is not Any:
            value = int(value)  # some programs write every number with a point
        try:
            # The environment holds only text, so there "8080" is a number too.
            return msgspec.convert(value, annotation, strict=not self._from_variable)
        except msgspec.ValidationError as error:
            if callable(value):
                rule = "a function may stand only for one expression or one template"
                raise ValueError(f"{rule}, and this setting is neither.") from None
            raise ValueError(f"{_shown(value)} does not fit. {error}.".replace("`", "")) from None
        except TypeError:  # msgspec cannot describe every union, and has no need to if none fits
            raise ValueError(f"{_shown(value)} does not have the shape of this setting.") from None

    def _read_code(self, kind: KindName, bare: Any, value: Any, where: str) -> Any:
        self._refuse_secrets(value)
        if callable(value):
            value = self._function_text(value, where, template=kind == "template")
            reads_clock = Expression(value).reads_clock
        elif kind != "expression":
            value = self._plain_template(self._read_plain(bare, value), where)
            reads_clock = Template(value, self.variables).reads_clock
        elif isinstance(value, str | int | float | Decimal | None):
            value = str(value)
            self._refuse_condition_as_value(value)
            reads_clock = Expression(value, self.variables).reads_clock
        else:
            raise ValueError(f"{_shown(value)} is not an expression. Write it as a string.")
        if reads_clock:
            self.clock_readers.add(where.partition(".")[0])
        return value

    def _plain_template(self, value: Any, where: str, room: int = MAX_DEPTH) -> Any:
        """With text in place of each function, and with the values that events can hold."""
        if room < 0:
            return value  # Template refuses it
        if isinstance(value, dict):
            return {key: self._plain_template(x, where, room - 1) for key, x in value.items()}
        if isinstance(value, list | tuple):
            return [self._plain_template(each, where, room - 1) for each in value]
        return (
            self._function_text(value, where, template=True) if callable(value) else copied(value)
        )

    def _function_text(self, function: Any, where: str, *, template: bool) -> str:
        text = FunctionText.of(function, template=template)
        self.functions.setdefault(where.partition(".")[0], []).append(str(text))
        return text

    def _read_kind(self, kind: KindName, value: Any) -> Any:
        match kind:
            case "duration":
                duration(str(value) if isinstance(value, int | float) else value)
            case "instant":
                instant(value)
            case "zone":
                zone(value := self._read_plain(str, value))
            case "function":
                import_function(value, self.folder)
            case _:
                return self._read_plain(str, value)
        return value

    def _refuse_condition_as_value(self, source: str) -> None:
        """A condition that is given to a part would be text, which is true for every event."""
        is_given = re.fullmatch(r"#\{[^{}]*\}", source) and self.variables.levels_out(source)
        may_be_condition = is_given and self._secrets_allowed  # one that makes fields is none
        value = self.variables.substitute(source) if may_be_condition else None
        if isinstance(value, str) and re.search(r"[<>]|[=!]=|\b(?:and|or|not|in)\b", value):
            raise ValueError(
                f"{source} is given as {_shown(value)}, but a part's setting is a value and never "
                'an expression. Give the part what it compares with, as in "total > #{over}".'
            )

    def _refuse_secrets(self, value: Any) -> None:
        if self._secrets_allowed:
            return
        if names := self.variables.secret_names(value):
            raise ValueError(
                f"#{{env:{names[0]}}} is a secret, and this setting makes event fields. "
                "Use a plain variable, or give the secret to the unit that needs it."
            )


def _origin(annotation: Any) -> Any:
    return get_origin(annotation) or annotation


def _member_for(value: Any, annotation: Any) -> Any:
    """The member of a union that has the value's shape, or the union if several could."""
    members = [each for each in alternatives(annotation) if each is not NoneType]
    if len(members) > 1:
        shape = list if isinstance(value, list | tuple) else dict if type(value) is dict else None
        members = [each for each in members if _shape(each) is shape]
    return members[0] if len(members) == 1 else annotation


def _shape(annotation: Any) -> type | None:
    bare = _origin(unwrap(annotation)[0])
    return dict if is_struct(bare) else bare if bare in (list, dict) else None


def _choose(value: Any, choices: tuple[Any, ...]) -> Any:
    by_name = {str(choice).lower(): choice for choice in choices}
    if str(value).lower() in by_name:
        return by_name[str(value).lower()]
    names = [str(choice) for choice in choices]
    hint = did_you_mean(str(value), names)
    raise ValueError(f"{_shown(value)} is not one of: {', '.join(names)}.{hint}")


def _shown(value: Any) -> str:
    """A short value as JSON. A long one is not cut, since half a secret could not be scrubbed."""
    text = msgspec.json.encode(value, enc_hook=repr).decode()
    return text if len(text) <= 80 else "the value"
