"""Finds a unit's hooks. Settings share their namespace, so only what is a method counts."""

import functools
import inspect
from collections.abc import Iterator
from typing import Any, TypeVar, cast

U = TypeVar("U")

_FRAMEWORK = "flowkit.model."
"""Starts the module names of the base classes, which give every hook a default."""
_RESERVED = {"given_settings", "with_attributes", "input_ports", "output_ports", "call_problems"}
_RESERVED |= {"seconds_between_calls", "seconds_per_attempt"}
"""Methods that are called on the unit itself, so that no setting can share their names."""


def methods(unit: U) -> U:
    """The unit, or a view of it in which no setting hides the method of the same name."""
    cls: type = type(unit)
    return cast(U, _Unhidden(unit)) if _hidden_methods(cls) else unit


def defines(unit: object, hook: str) -> bool:
    """Whether the unit has a method of this name other than the framework's default."""
    cls: type = type(unit)
    owner = _owners(cls).get(hook)
    return owner is not None and not owner.__module__.startswith(_FRAMEWORK)


@functools.cache
def handlers_of(cls: type) -> dict[str, str]:
    """The method that handles each input, with `in` first and the rest as they were defined."""
    handlers: dict[str, str] = {}
    for base in reversed(cls.__mro__):
        for name in _methods_in(base):
            prefix, _, port = name.partition("_")
            if prefix in ("on", "batch") and port:
                handlers[port] = name
    return dict(sorted(handlers.items(), key=lambda item: item[0] != "in"))


@functools.cache
def misdeclared_hooks(cls: type) -> list[str]:
    """A message for each method that cannot be called as its hook is, and each reserved name."""
    messages = [
        f'flowkit uses the name "{name}" itself. Give {cls.__name__}.{name} another name.'
        for name in sorted(_hidden_methods(cls) & _RESERVED)
    ]
    for base in cls.__mro__:
        for name in _methods_in(base) if base.__module__.startswith(_FRAMEWORK) else ():
            own = vars(_owners(cls)[name])[name]
            if name.startswith("_") or own is vars(base)[name] or not inspect.isfunction(own):
                continue
            parameters = list(inspect.signature(vars(base)[name]).parameters.values())
            needed = [each.name for each in parameters if each.default is each.empty]
            try:
                inspect.signature(own, follow_wrapped=False).bind(*needed)
            except TypeError:
                messages.append(
                    f'"{name}" is a hook, which flowkit calls as {name}({", ".join(needed)}). '
                    f"Give {cls.__name__}.{name} those parameters, or another name."
                )
    return list(dict.fromkeys(messages))


class _Unhidden:
    def __init__(self, unit: object) -> None:
        self._unit = unit

    def __getattr__(self, name: str) -> Any:
        cls: type = type(self._unit)
        if name in _hidden_methods(cls):
            return vars(_owners(cls)[name])[name].__get__(self._unit)
        return getattr(self._unit, name)


def _methods_in(cls: type) -> Iterator[str]:
    """A function that is the default of a setting is no method."""
    settings = inspect.get_annotations(cls)
    return (name for name, each in vars(cls).items() if callable(each) and name not in settings)


@functools.cache
def _owners(cls: type) -> dict[str, type]:
    """The class that defines each of the methods that `cls` has."""
    return {name: base for base in reversed(cls.__mro__) for name in _methods_in(base)}


@functools.cache
def _hidden_methods(cls: type) -> frozenset[str]:
    """The methods whose name is also that of a setting or of a constant."""
    names: set[str] = set()
    for base in cls.__mro__[:-1]:
        names |= {*inspect.get_annotations(base), *vars(base)} - set(_methods_in(base))
    return frozenset(name for name in names & _owners(cls).keys() if not name.startswith("__"))
