"""Events that have the same fields, as one list for each field.

A check or a conversion then takes one call for a column, and no step in Python for each event.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import chain
from operator import countOf
from typing import Any, Self

Event = dict[str, Any]


class Values(list[Any]):
    """One field's values."""

    @cached_property
    def types(self) -> set[type]:
        if self and countOf(map(type, self), first := type(self[0])) == len(self):
            return {first}
        return set(map(type, self))

    def grow(self, more: "Values") -> Self:
        self.types = self.types | more.types
        self.extend(more)
        return self


Columns = dict[str, Values]


class EventList(list[Event]):
    """Events that keep their columns, for a batch that several steps need in that form.

    `+=` extends the columns too. Do not change it in any other way.
    """

    @classmethod
    def of(cls, columns: Mapping[str, Iterable[Any]]) -> "EventList":
        events = cls(events_of(columns, zip(*columns.values(), strict=True)))
        events.columns = {name: Values(values) for name, values in columns.items()}
        return events

    @cached_property
    def columns(self) -> Columns | None:
        return _split(self)

    def __iadd__(self, more: Any) -> Self:  # type: ignore[override, misc]
        own, theirs = vars(self).pop("columns", None), getattr(more, "columns", None)
        if own and theirs and list(own) == list(theirs):
            self.columns = {name: values.grow(theirs[name]) for name, values in own.items()}
        return super().__iadd__(more)


def columns_of(events: Sequence[Any]) -> Columns | None:
    """None unless all are plain dicts with the same fields, at least one, in the same order."""
    return events.columns if isinstance(events, EventList) else _split(events)


def _split(events: Sequence[Any]) -> Columns | None:
    if not events or countOf(map(type, events), dict) != len(events) or not events[0]:
        return None
    names = list(events[0])
    if list(chain.from_iterable(events)) != names * len(events):
        return None
    flat = list(chain.from_iterable(map(dict.values, events)))
    return {name: Values(flat[place :: len(names)]) for place, name in enumerate(names)}


def events_of(names: Collection[str], rows: Iterable[Sequence[Any]]) -> list[Event]:
    """An event for each row of values."""
    return _builder(len(names))(rows, *names)


@lru_cache(maxsize=64)
def _builder(width: int) -> Callable[..., list[Event]]:
    """A dict display is twice as quick as `dict(zip())`. Its source holds nothing but numbers."""
    names, values = ("".join(f"{letter}{n}," for n in range(width)) for letter in "nv")
    fields = ",".join(f"n{n}: v{n}" for n in range(width))
    return eval(f"lambda rows, {names}: [{{{fields}}} for ({values}) in rows]")  # type: ignore[no-any-return]
