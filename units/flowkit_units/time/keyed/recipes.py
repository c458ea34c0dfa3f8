"""The ticks of a group's keys, made from those of its series. The history stores them so too."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple

from flowkit import Event, Key
from flowkit_units.time.tick_recipes import Recipe


class KeyedRecipe(NamedTuple):
    series: Recipe
    key_field: str
    keys: list[Key]
    offsets: list[int]
    fields: list[Event]

    def stored(self) -> dict[str, Any]:
        """A dict, which tells it from the list that a plain `Recipe` becomes."""
        return self._asdict()

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> "KeyedRecipe":
        return cls(**stored)._replace(series=Recipe(*stored["series"]))

    def events(self, tick: Event) -> list[Event]:
        """Each key's version of one tick of the series."""
        name, counter = self.key_field, self.series.names[1]
        members = zip(self.keys, self.offsets, self.fields, strict=True)
        if not counter:
            return [{name: key, **fields, **tick} for key, _, fields in members]
        number = tick[counter]
        return [{name: key, **fields, **tick, counter: number + n} for key, n, fields in members]

    def ticks(self, start: datetime, last: datetime, skip: int) -> Iterator[tuple[datetime, Event]]:
        whole, rest = divmod(skip, len(self.keys))
        ticks = self.series.ticks(start, last, whole)
        return islice(((time, x) for time, tick in ticks for x in self.events(tick)), rest, None)
