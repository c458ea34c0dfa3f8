from collections.abc import Mapping
from typing import Any

from flowkit import Edit, Event, FieldName, Stateful
from flowkit_units.shape.multiplier import Multiplier


class Split(Multiplier, Stateful):
    """Make an event of each item of a list. Each has the other fields of the event too."""

    field: FieldName
    """The field with the list. It is not passed on, and an empty list makes no event."""
    into: FieldName | None = None
    """The field for the item. By default the fields of a dict are spread over the event's, and
    any other item takes the list's place."""
    counter_field: FieldName | None = None
    """A field for the item's place in the list, from 0."""

    needs_clock = False

    def state_settings(self) -> Mapping[str, Any]:
        return {"field": self.field}

    def set_aside(self, edit: Edit) -> None:
        self.start_again()

    def count_of(self, event: Event) -> int:
        items = event[self.field]
        if isinstance(items, list | tuple):
            return len(items)
        kind = {type(None): "null", str: "text", dict: "a dict"}.get(type(items), "a single value")
        hint = " Parse it first." if isinstance(items, str) else ""
        raise TypeError(f'"{self.field}" holds {kind}, not a list.{hint}')

    def parts_of(self, event: Event, start: int, stop: int) -> list[Event]:
        rest = dict(event)
        items: list[Any] = rest.pop(self.field)[start:stop]
        into, spreads = self.into or self.field, not self.into
        parts = [
            {**rest, **item} if spreads and isinstance(item, dict) else {**rest, into: item}
            for item in items
        ]
        if self.counter_field:
            for place, part in enumerate(parts, start):
                part[self.counter_field] = place
        return parts
