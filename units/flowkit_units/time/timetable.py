"""A `Schedule` as ticks. An instant has one tick for each distinct `fields` of its entries."""

from bisect import bisect_left
from collections.abc import Container, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple

from flowkit import Event, Schedule

MICROSECOND = timedelta(microseconds=1)

Chunk = tuple[list[datetime], list[Event] | None]
"""Ascending ticks, and the fields that each adds, if any does."""


class Once(NamedTuple):
    """The tick of an `at` entry."""

    moment: datetime
    fields: Event

    @property
    def key(self) -> str:
        return f"{self.moment.astimezone(UTC).isoformat()} {sorted(self.fields.items())}"


class Timetable:
    def __init__(self, entries: Sequence[Any], timezone: str | None, dialect: str | None) -> None:
        self._entries = entries
        self._timezone = timezone
        self._dialect = dialect
        self._schedule = self._read(entries) if entries else None
        self.once = {
            index: Once(alone.at_instants[0], alone.entries[0].fields)
            for index, entry in enumerate(entries)
            if _has(entry, "at") and (alone := self._read([entry]))
        }
        """The `at` entries, by their place in the list."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Timetable, self.arguments

    @property
    def arguments(self) -> tuple[Sequence[Any], str | None, str | None]:
        return self._entries, self._timezone, self._dialect

    @property
    def has_strides(self) -> bool:
        return any(_has(entry, "every") for entry in self._entries)

    @property
    def is_one_stride(self) -> bool:
        return len(self._entries) == 1 and self.has_strides

    @property
    def first_fields(self) -> Event:
        """The fields that the first entry adds to its ticks."""
        return self._schedule.entries[0].fields if self._schedule else {}

    def without(self, places: Container[int]) -> "Timetable":
        kept = [entry for index, entry in enumerate(self._entries) if index not in places]
        return Timetable(kept, self._timezone, self._dialect)

    def chunks(self, start: datetime, anchor: datetime) -> Iterator[Chunk]:
        return self._schedule.chunks(start, anchor=anchor) if self._schedule else iter(())

    def before(self, moment: datetime, anchor: datetime) -> datetime | None:
        return self._schedule.before(moment, anchor=anchor) if self._schedule else None

    def count(self, start: datetime, end: datetime, anchor: datetime) -> int:
        """How many ticks lie in [start, end)."""
        if end <= start:
            return 0
        return sum(part.count(start, end, anchor=anchor) for part in self._by_fields)

    def end_of(self, ticks: int, start: datetime, end: datetime, anchor: datetime) -> datetime:
        """The instant just after so many ticks from `start`, or `end` if that comes first."""
        if self.count(start, end, anchor) <= ticks:
            return end

        def ticks_within(microseconds: int) -> int:
            return self.count(start, start + microseconds * MICROSECOND, anchor)

        lengths = range((end - start) // MICROSECOND)
        return start + bisect_left(lengths, ticks, key=ticks_within) * MICROSECOND

    @cached_property
    def _by_fields(self) -> list[Schedule]:
        if self._schedule is None:
            return []
        alike: dict[int, list[Any]] = {}
        for written, entry in zip(self._entries, self._schedule.entries, strict=True):
            alike.setdefault(id(entry.fields), []).append(written)  # equal fields are one object
        return [self._schedule] if len(alike) == 1 else list(map(self._read, alike.values()))

    def _read(self, entries: Sequence[Any]) -> Schedule:
        return Schedule(entries, timezone=self._timezone, dialect=self._dialect)


def _has(entry: Any, kind: str) -> bool:
    return isinstance(entry, dict) and entry.get(kind) is not None
