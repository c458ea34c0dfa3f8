"""Turns a batch of events into rows, a column at a time, and notes which events cannot be one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import compress, groupby
from operator import itemgetter
from types import NoneType
from typing import Any, NamedTuple

from flowkit import Columns, Event, Values, columns_of, instant, zone
from flowkit_units.sql.columns import Column, Misfit
from flowkit_units.sql.dialects.dialect import Row
from flowkit_units.sql.layout import Layout


class Run(NamedTuple):
    """Consecutive rows that have the same columns, and their events' places in the batch."""

    columns: tuple[str, ...]
    places: Sequence[int]
    values: Sequence[Sequence[Any]]
    """Those of each column."""

    def rows(self) -> Iterator[Row]:
        return zip(*self.values, strict=True)


class _Shape(NamedTuple):
    """The events that have the same fields."""

    places: Sequence[int]
    fields: Columns


class Batch:
    def __init__(self, events: list[Event], key: list[str]) -> None:
        self.rejected: dict[int, Exception] = {}
        self._key = key
        self._shapes = [shape for shape in _shapes(events) if self._is_complete(shape)]
        self.fields = self._shapes[0].fields if len(self._shapes) == 1 else _merged(self._shapes)

    def runs(self, layout: Layout, refusals: dict[str, str]) -> list[Run]:
        """The rows, in the order of their events."""
        runs = [run for shape in self._shapes if (run := self._run(shape, layout, refusals))]
        if len(runs) < 2:
            return runs
        if not self._key:
            runs = _padded(runs, layout)
        entries = [
            (place, run.columns, row)
            for run in runs
            for place, row in zip(run.places, run.rows(), strict=True)
        ]
        entries.sort(key=itemgetter(0))
        groups = [(columns, list(group)) for columns, group in groupby(entries, itemgetter(1))]
        return [
            Run(
                columns, [each[0] for each in group], list(zip(*[x[2] for x in group], strict=True))
            )
            for columns, group in groups
        ]

    def _reject(self, places: Sequence[int], message: str) -> None:
        self.rejected |= dict.fromkeys(places, ValueError(message))

    def _is_complete(self, shape: _Shape) -> bool:
        if missing := [name for name in self._key if name not in shape.fields]:
            self._reject(shape.places, f'missing field "{missing[0]}", which is the key')
        elif not shape.fields or not all(isinstance(name, str) for name in shape.fields):
            self._reject(shape.places, "a row needs at least one field, each named by text")
        else:
            return True
        return False

    def _run(self, shape: _Shape, layout: Layout, refusals: dict[str, str]) -> Run | None:
        names: dict[str, str] = {}
        for name in shape.fields:
            if not (column := layout.find(name)):
                reason = refusals.get(name, "the table could not be made")
                self._reject(shape.places, f'the field "{name[:80]}" has no column: {reason}')
                return None
            if column.generated:
                message = f'the database computes the column "{column.name}". Remove the field.'
                self._reject(shape.places, message)
                return None
            if (other := names.setdefault(column.name, name)) != name:
                message = f'the fields "{other}" and "{name}" would share a column. Rename one.'
                self._reject(shape.places, message)
                return None
        values = [self._fitted(layout.columns[each], names[each], shape) for each in names]
        places = shape.places
        if self.rejected:
            kept = [place not in self.rejected for place in places]
            places, *values = (list(compress(each, kept)) for each in (places, *values))
        return Run(tuple(names), places, values) if places else None

    def _fitted(self, column: Column, name: str, shape: _Shape) -> list[Any]:
        values = shape.fields[name]
        if name in self._key and NoneType in values.types:
            nulls = [at for at, value in zip(shape.places, values, strict=True) if value is None]
            self._reject(nulls, f'the key "{name}" is null')
        if name in self._key and any(issubclass(each, datetime) for each in values.types):
            # Where times are stored as text, one instant must still be one key.
            values = Values(_in_utc(v) if isinstance(v, datetime) else v for v in values)
        if column.as_is(values):
            return values
        fitted = []
        for place, value in zip(shape.places, values, strict=True):
            try:
                fitted.append(column.fit(value))
            except Misfit as error:
                self.rejected.setdefault(place, error)
                fitted.append(None)
        return fitted


def _in_utc(moment: datetime) -> datetime:
    return instant(moment, zone(None)).astimezone(UTC)


def _shapes(events: list[Event]) -> list[_Shape]:
    if columns := columns_of(events):
        return [_Shape(range(len(events)), columns)]
    if len(set(map(len, events))) == 1:  # perhaps the same fields, in another order
        with suppress(KeyError):
            return [_Shape(range(len(events)), _fields_of(events))]
    places = defaultdict(list)
    for place, event in enumerate(events):
        places[tuple(event)].append(place)
    return [_Shape(each, _fields_of([events[place] for place in each])) for each in places.values()]


def _fields_of(events: list[Event]) -> Columns:
    return {name: Values(map(itemgetter(name), events)) for name in events[0]}


def _merged(shapes: list[_Shape]) -> Columns:
    fields: Columns = defaultdict(Values)
    for shape in shapes:
        for name, values in shape.fields.items():
            fields[name] += values
    return fields


def _padded(runs: list[Run], layout: Layout) -> list[Run]:
    """Write a null for each absent field, where that changes nothing, to need fewer statements."""
    names = tuple(dict.fromkeys(name for run in runs for name in run.columns))
    everywhere = set(names).intersection(*[run.columns for run in runs])
    if any(layout.columns[name].has_default for name in names if name not in everywhere):
        return runs
    padded = []
    for run in runs:
        values, nulls = dict(zip(run.columns, run.values, strict=True)), [None] * len(run.places)
        padded.append(Run(names, run.places, [values.get(name, nulls) for name in names]))
    return padded
