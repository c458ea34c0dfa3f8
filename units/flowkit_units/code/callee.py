"""A user's function, sync or async, and the arguments that it takes."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from types import GeneratorType
from typing import Any

from flowkit import CallError, Event, Parameters, copied
from flowkit_units.code.results import SCALARS

Runner = Callable[[Callable[[], Any]], Awaitable[Any]]
"""Runs a blocking function somewhere else. It can be pickled if the user's function can."""

_PLAIN = SCALARS | {dict, list}


class Callee:
    def __init__(self, function: Callable[..., Any], secrets: Mapping[str, str]) -> None:
        self._function = function
        self.is_async = inspect.iscoroutinefunction(function)
        self._parameters = parameters = Parameters(function, secrets)
        self._secrets = {name: value for name, value in secrets.items() if name in parameters.named}
        self.event_parameter = parameters.event
        self._convert = parameters.converter(parameters.event)
        self._converters = {name: parameters.converter(x) for name, x in parameters.named.items()}

    def bound(self, event: Event, inputs: Mapping[str, Any] | None = None) -> partial[Any]:
        """`f(**inputs)`, else `f(event)`, or `f()` if it takes nothing."""
        try:
            if inputs is not None:
                given = {key: self._converters.get(key, copied)(x) for key, x in inputs.items()}
                return partial(self._function, **(self._secrets | given))
            arguments = (self._convert(event),) if self.event_parameter else ()
        except ValueError as error:  # a model that is not valid now never will be
            raise CallError(str(error), permanent=True) from None
        return partial(self._function, *arguments, **self._secrets)

    async def call(self, run: Runner, event: Event, inputs: Mapping[str, Any] | None = None) -> Any:
        call = self.bound(event, inputs)
        return await awaited(call() if self.is_async else await run(partial(to_the_end, call)))

    def misfit(self, inputs: Mapping[str, Any] | None) -> str:
        """Why no call can succeed, if that is plain."""
        arguments: list[Event] = [{}] if inputs is None and self.event_parameter else []
        return self._parameters.misfit(*arguments, **{**self._secrets, **(inputs or {})})


def to_the_end(call: Callable[[], Any]) -> Any:
    return listed(call())


def listed(result: Any) -> Any:
    return list(result) if type(result) is GeneratorType else result


def is_pending(result: Any) -> bool:
    """Whether it has yet to be `awaited`."""
    return type(result) not in _PLAIN and (
        inspect.isawaitable(result) or inspect.isasyncgen(result)
    )


async def awaited(result: Any) -> Any:
    if inspect.isasyncgen(result):
        return [item async for item in result]
    return await result if inspect.isawaitable(result) else result
