"""Events that have the same fields, as one list for each field.

A check or a conversion then takes one call for a column, and no step in Python for each event.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import chain
from operator import countOf
from typing import Any

from flowkit.values.json_text import Event


class Values(list[Any]):
    """One field's values. Do not change them."""

    @cached_property
    def types(self) -> set[type]:
        if self and countOf(map(type, self), first := type(self[0])) == len(self):
            return {first}
        return set(map(type, self))


Columns = dict[str, Values]


class EventList(list[Event]):
    """Events that are stored and then written, and so keep their columns. It may only grow."""

    known: tuple[int, Columns | None] = (0, None)
    """The columns, and how many events they have."""


def columns_of(events: Sequence[Any]) -> Columns | None:
    """None unless all are plain dicts with the same fields, at least one, in the same order."""
    if not isinstance(events, EventList):
        return _split(events)
    if events.known[0] != len(events):
        events.known = len(events), _split(events)
    return events.known[1]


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
