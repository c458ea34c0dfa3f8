"""The two day fields, with their `L`, `W` and `#`, and the dates that they pick."""

import re
from bisect import bisect_left
from calendar import monthrange
from collections.abc import Hashable, Iterator, Sequence
from datetime import MAXYEAR, MINYEAR, date
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from flowkit.cron.fields import DAY, WEEKDAY_FROM_1, Field

SUNDAY, SATURDAY = 0, 6
_GREGORIAN_CYCLE = 400  # years after which dates fall on the same weekdays again
_LAST = re.compile(r"L(?:-([0-9]+))?(W?)", re.IGNORECASE)
_NEAREST = re.compile(r"([0-9]+)W", re.IGNORECASE)
_NTH = re.compile(r"([0-9A-Z]+)(?:L|#([0-9]+))", re.IGNORECASE)


class Month(NamedTuple):
    """All that the day fields need to know of a month. 4 lengths and 7 first days make 28 kinds."""

    first_weekday: int  # Sunday is 0
    length: int

    @classmethod
    def of(cls, year: int, month: int) -> "Month":
        from_monday, length = monthrange(year, month)
        return cls((from_monday + 1) % 7, length)

    def weekday(self, day: int) -> int:
        return (self.first_weekday + day - 1) % 7


class MonthDay(NamedTuple):
    """`15`, `15W`, `L`, `L-3` or `LW`."""

    number: int
    from_end: bool = False
    nearest_weekday: bool = False
    clamped: bool = False  # a month that lacks the day uses its last, as croniter's `31W` does

    def pick(self, month: Month) -> Sequence[int]:
        day = month.length - self.number if self.from_end else self.number
        if self.clamped:
            day = min(day, month.length)
        if not 1 <= day <= month.length:
            return ()
        if self.nearest_weekday and month.weekday(day) == SATURDAY:
            return (day - 1 if day > 1 else day + 2,)
        if self.nearest_weekday and month.weekday(day) == SUNDAY:
            return (day + 1 if day < month.length else day - 2,)
        return (day,)


class Weekday(NamedTuple):
    """`FRI`, `FRI#2` or `FRIL`."""

    number: int  # Sunday is 0, whatever the dialect
    nth: int | None = None
    last: bool = False

    def pick(self, month: Month) -> Sequence[int]:
        days = range((self.number - month.first_weekday) % 7 + 1, month.length + 1, 7)
        if self.last:
            return days[-1:]
        return days[self.nth - 1 : self.nth] if self.nth else days


def read_days(text: str) -> frozenset[MonthDay]:
    days: set[MonthDay] = set()
    for term in ["*"] if text == "?" else text.split(","):
        if match := _LAST.fullmatch(term):
            back = int(match[1] or 0)
            if back >= DAY.high:
                raise ValueError(f'no month has a day {back} before its last. "L-30" is the most.')
            days.add(MonthDay(back, from_end=True, nearest_weekday=bool(match[2])))
        elif match := _NEAREST.fullmatch(term):
            days.add(MonthDay(DAY.value(match[1]), nearest_weekday=True))
        else:
            days.update(map(MonthDay, DAY.expand(term)))
    return frozenset(days)


def read_weekdays(text: str, field: Field) -> frozenset[Weekday]:
    weekdays: set[Weekday] = set()
    for term in ["*"] if text == "?" else text.split(","):
        if term.upper() == "L":
            if field is not WEEKDAY_FROM_1:
                raise ValueError('"L" needs a weekday. Write "FRIL" for the last Friday.')
            weekdays.add(Weekday(SATURDAY))  # Quartz's "last day of the week"
        elif match := _NTH.fullmatch(term):
            nth = int(match[2]) if match[2] else None
            if nth is not None and not 1 <= nth <= 5:
                raise ValueError('a weekday comes up to five times a month. Write "#1" to "#5".')
            number = field.wrap(field.value(match[1])) - field.low
            weekdays.add(Weekday(number, nth, last=nth is None))
        else:
            weekdays.update(Weekday(value - field.low) for value in field.expand(term))
    return frozenset(weekdays)


class Dates(Struct, frozen=True, dict=True):
    """The dates on which an expression fires."""

    days: frozenset[MonthDay]
    weekdays: frozenset[Weekday]
    either: bool  # one day field matching is enough
    months: tuple[int, ...]
    years: tuple[int, ...] | None

    def since(self, first: date) -> Iterator[date]:
        """Every matching date from `first` on, skipping whole months and years."""
        years = self.years or range(MINYEAR, MAXYEAR + 1)
        for index in range(bisect_left(years, first.year), len(years)):
            year = years[index]
            for month in self.months:
                if (year, month) < (first.year, first.month):
                    continue
                for day in self._days_in(Month.of(year, month)):
                    if (found := date(year, month, day)) >= first:
                        yield found

    @property
    def meaning(self) -> Hashable:
        """Equal for two that pick the same dates, however their day fields are written."""
        kinds = (Month(first, length) for first in range(7) for length in range(28, 32))
        return tuple(tuple(self._days_in(kind)) for kind in kinds), self.months, self.years

    def exist(self) -> bool:
        years = self.years or range(_GREGORIAN_CYCLE)
        unlike = {_GREGORIAN_CYCLE + year % _GREGORIAN_CYCLE for year in years}
        return any(self._days_in(Month.of(year, month)) for year in unlike for month in self.months)

    @cached_property
    def _known(self) -> dict[Month, list[int]]:
        return {}

    def _days_in(self, month: Month) -> list[int]:
        if month not in self._known:
            by_number = {day for rule in self.days for day in rule.pick(month)}
            by_weekday = {day for rule in self.weekdays for day in rule.pick(month)}
            days = by_number | by_weekday if self.either else by_number & by_weekday
            self._known[month] = sorted(days)
        return self._known[month]
