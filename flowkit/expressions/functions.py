"""A Python function that stands where an expression or a template would."""

import inspect
import re
from collections.abc import Callable
from typing import Any, Self

from flowkit.expressions.parameters import Parameters, function_name, function_version
from flowkit.values import IMMUTABLE, Event, copied

_CANNOT_WAIT = "an expression or a template cannot wait for an async function. Use a Job before it."


class FunctionText(str):
    """Text that names a function, and carries it. A loaded setting has this in a function's place.

    For a template it reads "{{ name }}". So a unit that looks at its setting finds what it would in
    a flow file: text whose whole value comes from the event.
    """

    function: Callable[..., Any]

    @classmethod
    def of(cls, function: Callable[..., Any], *, template: bool = False) -> Self:
        name = re.sub(r"\W", "", function_name(function).rpartition(".")[2])
        name = "_".join(filter(None, (name, function_version(function))))
        text = cls(f"{{{{ {name} }}}}" if template else name)
        text.function = function
        return text


def function_in(value: object) -> Callable[..., Any] | None:
    """The function that a value is or carries."""
    if isinstance(value, FunctionText):
        return value.function
    return value if callable(value) else None


def evaluator(function: Callable[..., Any]) -> Callable[[Event], Any]:
    """Calls the function with its own copy of an event, if it takes one, for a plain result."""
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise ValueError(_CANNOT_WAIT)
    parameters = Parameters(function)
    takes_event, convert = bool(parameters.event), parameters.converter(parameters.event)
    if misfit := parameters.misfit({}) if takes_event else parameters.misfit():
        raise ValueError(f"{misfit} It is given the event alone.")

    def evaluate(event: Event) -> Any:
        result = function(convert(event)) if takes_event else function()
        return result if type(result) in IMMUTABLE else _plain(result)

    return evaluate


def _plain(result: Any) -> Any:
    """A coroutine or a generator would count as true, whatever it went on to give."""
    if inspect.iscoroutine(result):
        result.close()
        raise TypeError(_CANNOT_WAIT)
    return copied(list(result) if inspect.isgenerator(result) else result)
