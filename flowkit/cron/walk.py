"""Turns a cron expression or a fixed step, in a time zone, into ascending runs of ticks."""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import cache, lru_cache, partial
from typing import NamedTuple

from flowkit.cron.expression import Expression
from flowkit.cron.runs import Run, Stride, Table
from flowkit.values import fixed

DAY = timedelta(days=1)
EARLIEST = datetime(1, 1, 2, tzinfo=UTC)  # the first instant that every zone can express
_ORIGIN = datetime(2000, 1, 1)
_SECOND = timedelta(seconds=1)
_LONGEST_DAYLIGHT_SHIFT = timedelta(hours=3)
# In a gap or a repeat, fold 0 reads the offset before the shift and fold 1 the offset after it.
_DAY_START, _DAY_END = time(0), time(23, 59, 59, fold=1)
# Two zones' dates differ by up to two days, and a shift can push a tick into the next day.
_LOOK_BACK_DAYS = 3


class Shift(NamedTuple):
    """A change of a zone's UTC offset, with the local times just before and after it."""

    leaves: datetime
    lands: datetime
    old: timedelta
    new: timedelta


class CronWalk:
    """A day's ticks are worked out once, and added to the midnight of each matching date."""

    def __init__(self, expression: Expression, zone: tzinfo) -> None:
        self.expression = expression
        self.zone = zone
        self.table = _day_table(expression.hours, expression.minutes, expression.seconds)

    def runs(self, start: datetime) -> Iterator[Run]:
        """Runs from a little before `start`. Those beside a shift may be empty."""
        table, size = self.table, len(self.table.distances)
        offset_at, combine = self.zone.utcoffset, datetime.combine
        first = date.fromordinal(max(start.toordinal() - _LOOK_BACK_DAYS, 1))
        done: date | None = None
        for day in self.expression.dates.since(first):
            if done and day <= done:
                continue
            midnight = combine(day, _DAY_START)
            old, new = offset_at(midnight), offset_at(combine(day, _DAY_END))
            assert old is not None and new is not None
            if old == new:
                yield Run(_instant(midnight, old), table, 0, size)
            else:
                shift = _find_shift(self.zone, day, old, new)
                done = max(shift.leaves, shift.lands).date()
                yield from self._across(shift, day, done)

    def _across(self, shift: Shift, first: date, last: date) -> Iterator[Run]:
        """The runs of all the days that a shift touches. A gap or a repeat can span midnight."""
        leaves, lands, old, new = shift
        yield from self._between(datetime.combine(first, _DAY_START), leaves, old)
        resumes = lands
        if not self.expression.follows_real_time and abs(new - old) <= _LONGEST_DAYLIGHT_SHIFT:
            if lands < leaves:
                resumes = leaves  # the repeated times fire only the first time round
            elif any(run.low < run.high for run in self._between(leaves, lands, old)):
                yield Run.single(_instant(lands, new))
                resumes = lands + _SECOND
        yield from self._between(resumes, datetime.combine(last, _DAY_START) + DAY, new)

    def _between(self, start: datetime, end: datetime, offset: timedelta) -> Iterator[Run]:
        """The ticks while a clock at this offset reads from `start` to just before `end`."""
        for day in self.expression.dates.since(start.date()):
            midnight = datetime.combine(day, _DAY_START)
            if midnight >= end:
                return
            low, high = self.table.rank(start - midnight), self.table.rank(end - midnight)
            yield Run(_instant(midnight, offset), self.table, low, high)


def steady_runs(step: timedelta, zone: tzinfo, start: datetime, anchor: datetime) -> Iterator[Run]:
    """Ticks at whole steps from `anchor`, either way, from `start` on: a day's worth to a run."""
    stride, anchor = Stride(step), fixed(anchor)

    def tick(number: int) -> datetime | None:
        try:
            return (EARLIEST + (anchor - EARLIEST + step * number)).astimezone(zone)
        except OverflowError:  # past the year 9999
            return None

    def differs(first: datetime, number: int) -> bool:
        later = tick(number)
        return later is None or later.utcoffset() != first.utcoffset()

    number = stride.rank(max(start, EARLIEST) - anchor)
    while first := tick(number):
        size = stride.rank(DAY - step * number % DAY)
        if size > 1 and differs(first, number + size - 1):
            size = bisect_left(range(number, number + size), True, key=partial(differs, first))
        yield Run(fixed(first), stride, 0, size)
        number += size


@lru_cache(maxsize=256)
def _day_table(hours: tuple[int, ...], minutes: tuple[int, ...], seconds: tuple[int, ...]) -> Table:
    in_hour = [timedelta(0, minute * 60 + second) for minute in minutes for second in seconds]
    on_the_hour = [timedelta(hours=hour) for hour in hours]
    return Table([hour + rest for hour in on_the_hour for rest in in_hour])


def _instant(reading: datetime, offset: timedelta) -> datetime:
    """When a clock at this offset shows `reading`: `fixed`, but far quicker."""
    return _origin(offset) + (reading - _ORIGIN)


@cache
def _origin(offset: timedelta) -> datetime:
    return fixed(_ORIGIN.replace(tzinfo=timezone(offset)))


def _find_shift(zone: tzinfo, day: date, old: timedelta, new: timedelta) -> Shift:
    earliest = datetime.combine(day, _DAY_START, UTC) - max(old, new)

    def shifted(seconds: int) -> bool:
        return (earliest + seconds * _SECOND).astimezone(zone).utcoffset() != old

    seconds = bisect_left(range((DAY + abs(new - old)) // _SECOND), True, key=shifted)
    moment = earliest.replace(tzinfo=None) + seconds * _SECOND
    return Shift(moment + old, moment + new, old, new)
