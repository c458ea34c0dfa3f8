"""Typed events: dataclasses, msgspec Structs and pydantic models, from and to plain data."""

import dataclasses
import sys
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec

Reader = Callable[[Any], Any]

_KEPT = (datetime, date, timedelta, Decimal, bytes)


@lru_cache(maxsize=1024)
def is_model(cls: object) -> bool:
    return isinstance(cls, type) and (
        dataclasses.is_dataclass(cls) or issubclass(cls, msgspec.Struct) or _is_pydantic(cls)
    )


def model_reader(annotation: Any) -> Reader | None:
    """A function that validates plain data as a model, if the annotation is one.

    It may be a union or a list of models too.
    Text is read as the number, time or UUID that a field asks for. A misfit is a ValueError.
    """
    models = _members(annotation)
    if not all(isinstance(each, type) and is_model(each) for each in models):
        return None
    name = " or ".join(each.__name__ for each in models)
    if any(map(_is_pydantic, models)):
        return _pydantic_reader(annotation, name)

    def read(value: Any) -> Any:
        try:
            return msgspec.convert(value, annotation, strict=False, dec_hook=_read_other)
        except msgspec.ValidationError as error:
            raise ValueError(f"not a valid {name}: {error}".replace("`", "")) from None

    return read


def model_fields(model: Any, convert: Callable[[Any], Any]) -> Any:
    """A model's fields under the names that its reader takes. `convert` gets unusual values."""
    cls: Any = type(model)
    dumped = _is_pydantic(cls)

    def other(value: Any) -> Any:
        if (plain := convert(value)) is not value:
            return plain
        if dumped:  # such as a URL or an IP address
            return sys.modules["pydantic_core"].to_jsonable_python(value, fallback=_refuse)
        return _refuse(value)

    if dumped:
        model = _adapter(cls).dump_python(model, by_alias=True)
    return msgspec.to_builtins(model, builtin_types=_KEPT, str_keys=True, enc_hook=other)


def _refuse(value: Any) -> Any:
    raise TypeError(f"an event cannot hold a value of type {type(value).__name__}")


def _members(annotation: Any) -> list[Any]:
    if get_origin(annotation) in (Annotated, list, Sequence) and get_args(annotation):
        return _members(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [each for each in get_args(annotation) if each is not NoneType]
    return [annotation]


def _read_other(cls: type, value: Any) -> Any:
    """A field whose type msgspec does not know, such as a Path or a pydantic model."""
    if _is_pydantic(cls):
        return _adapter(cls).validate_python(value)
    return value if isinstance(value, cls) else cls(value)


def _is_pydantic(cls: type) -> bool:
    return hasattr(cls, "__pydantic_validator__")


@lru_cache(maxsize=1024)
def _adapter(annotation: Any) -> Any:
    """flowkit does not depend on pydantic. Whoever has one of its models has imported it."""
    return sys.modules["pydantic"].TypeAdapter(annotation)


def _pydantic_reader(annotation: Any, name: str) -> Reader:
    validate, invalid = (
        _adapter(annotation).validate_python,
        sys.modules["pydantic"].ValidationError,
    )

    def read(value: Any) -> Any:
        try:
            return validate(value)
        except invalid as error:  # its own message takes three lines a field, and quotes the data
            faults = (f"{'.'.join(map(str, x['loc']))}: {x['msg']}" for x in error.errors())
            text = "; ".join(fault.removeprefix(": ") for fault in faults)
            raise ValueError(f"not a valid {name}: {text}") from None

    return read
