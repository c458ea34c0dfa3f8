"""Incremental reading: a call is given the highest value that the calls before it have read."""

from array import array
from collections import Counter
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing, suppress
from datetime import datetime
from typing import Any

from flowkit import (
    Call,
    CallError,
    Event,
    FieldName,
    FieldNames,
    GuardsRecovery,
    Redo,
    did_you_mean,
    order_key,
    to_text,
)
from flowkit_units.keys import digest, key_function
from flowkit_units.lists import listed

Position = tuple[Any, bytes]
"""A cursor's value, and a 64-bit hash of each row that has been seen at that value."""


class Incremental(Call, GuardsRecovery):
    """A call that gives rows, and can remember how far it has read.

    An attempt notes where the cursor will stand, and `streamed` moves it there. So a failed
    attempt moves nothing, and no checkpoint has the new cursor without all of its rows.
    """

    cursor: FieldName | None = None
    """A field of the rows. Its highest value so far is given to the next call as `cursor`."""
    cursor_start: Any = None
    """The value of `cursor` until a row has been read."""
    cursor_key: FieldNames = []
    """Fields of the incoming event. Each of their values has a cursor of its own."""

    def row_in(self, event: Event) -> Any:
        """The part of an outgoing event that was read, without what came from the input."""
        return event

    def problems(self) -> Iterable[tuple[str, str]]:
        yield from super().problems()
        if not self.cursor:
            given = {"cursor_start": self.cursor_start is not None, "cursor_key": self.cursor_key}
            yield from ((name, 'has no use without "cursor".') for name in given if given[name])

    def warnings(self) -> Iterable[tuple[str, str]]:
        yield from super().warnings()
        if self.concurrency > 1 and self.order_by() == []:
            yield "concurrency", 'has no effect, since calls with a "cursor" go one at a time.'

    def open(self) -> None:
        super().open()
        if self.cursor:
            self._positions = self.ctx.table("cursors", list, lasting=True)
            self._next = self.ctx.table("next_cursor", list)
            self._key_of = key_function(self.cursor_key)

    def order_by(self) -> bool | list[str]:
        """Calls that share a cursor go one at a time, whatever `ordered` says."""
        asked, own = super().order_by(), listed(self.cursor_key)
        if not self.cursor:
            return asked
        if isinstance(asked, bool):
            return [] if asked else own
        return [name for name in asked if name in own]

    def given_cursor(self, event: Event) -> Event:
        """The field that the call's parameters and templates have besides the event's own."""
        if not self.cursor:
            return {}
        value, _ = self._position(event)
        return {"cursor": self.cursor_start if value is None else value}

    def filtered(self, event: Event, batches: AsyncGenerator[Any]) -> AsyncGenerator[Any]:
        return self._unseen(event, batches) if self.cursor else batches

    def saw_nothing_new(self, repeats: int) -> None:
        """React to an attempt whose rows, of which there were this many, had all been seen."""

    def streamed(self, event: Event, count: int) -> None:
        if self.cursor and (key := self._key(event)) in self._next:
            self._positions.put(key, self._next.pop(key))

    def status(self) -> Event:
        if self.cursor_key:
            return {"cursors": len(self._positions)}
        return self.given_cursor({})

    def redo_obstacle(self, redo: Redo) -> str | None:
        if not self.cursor:
            return None
        return (
            "its cursor only moves forward, so it cannot tell which rows a past tick had. The next "
            'tick reads all that is new. "flowkit run FLOW --fresh" reads everything again, and '
            f'"--skip {self.ctx.name}" leaves this unit out.'
        )

    def _key(self, event: Event) -> str:
        """It includes the settings, so that after an edit no cursor is taken for another's."""
        if missing := [name for name in listed(self.cursor_key) if name not in event]:
            raise CallError(f'the event has no "{missing[0]}" for "cursor_key"', permanent=True)
        return digest([self.cursor, listed(self.cursor_key), self._key_of(event)])

    def _position(self, event: Event) -> Position:
        value, seen = self._positions.get(self._key(event)) or (None, b"")
        return value, seen

    async def _unseen(self, event: Event, batches: AsyncGenerator[Any]) -> AsyncGenerator[Any]:
        key, start = self._key(event), self._position(event)
        self._next.discard(key)
        scan, new, repeats = _Scan(str(self.cursor), start), 0, 0
        async with aclosing(batches):
            async for batch in batches:
                if isinstance(batch, list):
                    if seen := scan.read(list(map(self.row_in, batch))):
                        batch = [each for index, each in enumerate(batch) if index not in seen]
                    new, repeats = new + len(batch), repeats + len(seen)
                yield batch
        if new:
            self._next.put(key, list(scan.position()))
        elif repeats:
            self.saw_nothing_new(repeats)


class _Scan:
    """Follows one attempt's rows, which may come in any order, for their highest value."""

    def __init__(self, field: str, start: Position) -> None:
        self._field = field
        self._start = self._highest = start[0]
        self._at_highest = array("Q", start[1])
        self._expected = Counter(self._at_highest)
        """The rows that were seen at the starting value. Equal rows are counted, not merged."""

    def position(self) -> Position:
        return self._highest, self._at_highest.tobytes()

    def read(self, rows: list[Any]) -> set[int]:
        """Take account of some rows, and return the indexes of those that were seen before."""
        values = self._values(rows)
        places = [index for index, x in enumerate(values) if x is not None and x == x]  # not NaN
        if not places:
            return set()
        bounds = [values[places[0]] if x is None else x for x in (self._start, self._highest)]
        try:
            *keys, start, highest = _comparable([*map(values.__getitem__, places), *bounds])
            top = max(max(keys), highest)
        except (TypeError, ValueError) as error:
            message = f'the values of the cursor "{self._field}" cannot be put in order: {error}'
            raise CallError(message, permanent=True) from None
        seen = set()
        if self._expected and start in keys:
            at_start = (index for index, key in zip(places, keys, strict=True) if key == start)
            seen = {index for index in at_start if self._was_seen(rows[index])}
        at_top = [index for index, key in zip(places, keys, strict=True) if key == top]
        if self._highest is None or top > highest:
            self._highest, self._at_highest = values[at_top[0]], array("Q")
        self._at_highest.extend(_hash(rows[index]) for index in at_top if index not in seen)
        return seen

    def _was_seen(self, row: Any) -> bool:
        self._expected[hashed := _hash(row)] -= 1
        return self._expected[hashed] >= 0

    def _values(self, rows: list[Any]) -> list[Any]:
        field = self._field
        try:
            return [row[field] for row in rows]
        except (KeyError, TypeError):
            row = next(x for x in rows if not isinstance(x, dict) or field not in x)
            hint = did_you_mean(field, row) if isinstance(row, dict) else f" It is {to_text(row)}."
            message = f'a row has no field "{field}", which "cursor" names.{hint}'
            raise CallError(message, permanent=True) from None


def _comparable(values: list[Any]) -> list[Any]:
    """Keys that order as the values do. Text goes by the number or the instant that it spells."""
    kinds = set(map(type, values))
    if any(issubclass(kind, bool | list | dict) for kind in kinds):
        raise TypeError("each must be a number, a time or text")
    if kinds == {str}:
        if all(map(str.isdecimal, values)):
            return list(map(int, values))
        with suppress(ValueError):  # a fast path, with the results of `order_key`
            times = list(map(datetime.fromisoformat, values))
            if len({time.tzinfo is None for time in times}) == 1:
                return times
    elif len(kinds) == 1:
        return values
    return list(map(order_key(), values))


def _hash(row: Any) -> int:
    return int(digest(row)[:16], 16)
