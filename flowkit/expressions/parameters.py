"""What a user's function takes, and what it is called."""

import hashlib
import inspect
import re
from collections.abc import Callable, Collection
from functools import partial
from inspect import Parameter
from types import CodeType
from typing import Any

from flowkit.values import IMMUTABLE, Event, copied, model_reader

_BY_NAME = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
_BY_POSITION = (
    Parameter.POSITIONAL_ONLY,
    Parameter.POSITIONAL_OR_KEYWORD,
    Parameter.VAR_POSITIONAL,
)


class Parameters:
    """A function's parameters. Those that are `supplied` otherwise never get the event."""

    def __init__(self, function: Callable[..., Any], supplied: Collection[str] = ()) -> None:
        self._function = function
        declared = _declared(function)
        self.named = {each.name: each for each in declared if each.kind in _BY_NAME}
        """Those that a keyword can fill."""
        first = (x for x in declared[:1] if x.kind in _BY_POSITION and x.name not in supplied)
        self.event = next(first, None)
        """The one that gets the event, if there is one."""

    def converter(self, parameter: Parameter | None) -> Callable[[Any], Any]:
        """Makes a parameter's argument: a copy of the value, or the model in its annotation.

        A value that is no valid model raises ValueError.
        """
        read = parameter and model_reader(self._evaluated(parameter.annotation))
        return (lambda value: read(copied(value))) if read else copied

    def misfit(self, /, *arguments: Event, **keywords: Any) -> str:
        """Why no such call can succeed, if that is plain. A decorator may add arguments itself."""
        try:
            signature = inspect.signature(self._function, follow_wrapped=False)
        except (TypeError, ValueError):
            return ""
        try:
            signature.bind(*arguments, **keywords)
        except TypeError as error:
            return f"the function takes ({', '.join(signature.parameters)}): {error}."
        return ""

    def _evaluated(self, annotation: Any) -> Any:
        """`from __future__ import annotations` leaves text, whose names may not exist in a run."""
        if not isinstance(annotation, str):
            return annotation
        function = _innermost(self._function)
        if not inspect.isroutine(function):
            function = function.__init__ if inspect.isclass(function) else type(function).__call__
        try:
            return eval(annotation, getattr(function, "__globals__", {}))
        except Exception:
            return None


def _declared(function: Callable[..., Any]) -> list[Parameter]:
    try:
        declared = list(inspect.signature(function).parameters.values())
    except ValueError:  # some built-in functions say only in their docstring, as `time.time` does
        spelling = "" if inspect.isclass(function) else function.__doc__  # `dict` lists several
        takes_nothing = re.match(r"\w+\(\) ->", spelling or "")
        return [] if takes_nothing else [Parameter("event", Parameter.POSITIONAL_ONLY)]
    if inspect.isbuiltin(function) and declared and declared[0].default is not Parameter.empty:
        return []  # an option, such as the zone of `datetime.now`, is no place for an event
    return declared


def function_name(function: Callable[..., Any]) -> str:
    """Its qualified name, or that of the function in a partial. It is the same in every process."""
    while isinstance(function, partial):
        function = function.func
    return getattr(function, "__qualname__", type(function).__name__)


def function_version(function: Callable[..., Any]) -> str:
    """A digest of what is written in place: a lambda's code, and a partial's plain arguments.

    It is empty for a named function, which can thus be mended between a failure and the resume.
    """
    written = _written(function)
    return hashlib.sha256(written.encode(errors="replace")).hexdigest()[:8] if written else ""


def _written(value: Any) -> str:
    """Lists, dicts and other objects are left out, since they may change while the flow runs."""
    if isinstance(value, partial):
        return _written((value.func, value.args, *sorted(value.keywords.items())))
    if getattr(value, "__name__", "") == "<lambda>" and inspect.isfunction(value):
        return _written(value.__code__)
    if isinstance(value, CodeType):
        return _written((value.co_code, value.co_consts, value.co_names))
    if isinstance(value, frozenset):
        return str(sorted(map(_written, value)))
    if isinstance(value, tuple):
        return f"({','.join(map(_written, value))})"
    return repr(value) if type(value) in IMMUTABLE else ""


def _innermost(function: Any) -> Any:
    function = inspect.unwrap(function)
    return _innermost(function.func) if isinstance(function, partial) else function
