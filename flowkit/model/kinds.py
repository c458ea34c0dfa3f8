"""The types of setting that mean more than their JSON shape says."""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias, TypeVar

from msgspec import Struct

KindName = Literal[
    "duration", "instant", "zone", "field", "expression", "aggregate", "template", "function"
]


class Kind(Struct, frozen=True):
    """Tells the loader how to check a setting, and the editor how to show it."""

    name: KindName


class MakesFields(Struct, frozen=True):
    """Marks a setting whose value ends up in events, where a secret must not go."""


T = TypeVar("T")

if TYPE_CHECKING:
    Loaded: TypeAlias = T | Any
    """`Loaded[T]` is a setting that the unit reads as a T, and that may be given in other forms:
    text as a function, a Path or a ZoneInfo, and a Struct as a dict. One annotation has to serve
    both sides, and a union with Any does: anything may be passed, but it can be used only as a T.
    """
else:

    class Loaded:
        def __class_getitem__(cls, loaded):
            return loaded


Duration = Annotated[str | timedelta, Kind("duration")]
"""Read it with `duration()`."""

Instant = Annotated[str | float | datetime | date, Kind("instant")]
"""Read it with `instant()`."""

Zone = Annotated[Loaded[str], Kind("zone")]
"""An IANA name, or a ZoneInfo in Python. Read it with `zone()`."""

FieldName = Annotated[str, Kind("field"), MakesFields()]
"""The name of a field of the event."""

if TYPE_CHECKING:
    FieldNames: TypeAlias = list[FieldName] | tuple[FieldName, ...] | FieldName
else:
    FieldNames = list[FieldName] | FieldName
"""One field's name, or several."""

Expr = Annotated[Loaded[str], Kind("expression")]
"""An expression, or a function of the event in Python. Compile it with `ctx.expression()`."""

Aggregation = Annotated[Loaded[str], Kind("aggregate")]
"""A function of a group, such as `sum(x)`. The unit reads it, and compiles the argument."""

Templated = Annotated[Any, Kind("template")]
"""Any JSON value whose strings may hold `{{ expression }}`. Compile it with `ctx.template()`."""

TemplatedText = Annotated[Loaded[str], Kind("template")]
"""Text that may hold `{{ expression }}`. Compile it with `ctx.template()`."""

FunctionRef = Annotated[str | Callable[..., Any], Kind("function")]
"""`module:name`, or a callable in Python. Get the callable with `ctx.function()`."""
