"""Runs: stretches of ticks at one UTC offset, which can be counted and cut without being made."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import accumulate, repeat
from operator import add
from typing import NamedTuple, Protocol

MAX_BATCH = 4096
"""Enough ticks to hide the engine's cost for a batch, and few enough to stay in the CPU cache."""


class Pattern(Protocol):
    """Ticks as ascending offsets from a base instant, numbered from 0."""

    def times(self, base: datetime, low: int, high: int) -> Iterable[datetime]:
        """The ticks numbered from `low` up to, but without, `high`."""

    def rank(self, distance: timedelta) -> int:
        """How many ticks have a smaller offset than this."""

    def __hash__(self) -> int: ...


class Table:
    """A pattern that lists its distances, such as a day's ticks from midnight."""

    def __init__(self, distances: Iterable[timedelta]) -> None:
        self.distances = tuple(distances)

    def times(self, base: datetime, low: int, high: int) -> Iterable[datetime]:
        return map(add, repeat(base), self.distances[low:high])

    def rank(self, distance: timedelta) -> int:
        return bisect_left(self.distances, distance)


class Stride(NamedTuple):
    """A pattern of equal steps."""

    step: timedelta

    def times(self, base: datetime, low: int, high: int) -> Iterable[datetime]:
        return accumulate(repeat(self.step, high - low - 1), add, initial=base + self.step * low)

    def rank(self, distance: timedelta) -> int:
        return -(-distance // self.step)


class Run(NamedTuple):
    """Ticks `low` to `high` of a pattern. `base` has a fixed offset, so adding to it is exact."""

    base: datetime
    pattern: Pattern
    low: int
    high: int

    @classmethod
    def single(cls, moment: datetime) -> "Run":
        return cls(moment, _ONCE, 0, 1)

    def tick(self, number: int) -> datetime:
        (moment,) = self.pattern.times(self.base, number, number + 1)
        return moment

    def rank(self, distance: timedelta) -> int:
        """The number of this run's first tick that is at least so far from its base."""
        return min(max(self.pattern.rank(distance), self.low), self.high)


_ONCE = Table([timedelta(0)])


def within(runs: Iterable[Run], start: datetime, end: datetime | None) -> Iterator[Run]:
    """Ascending runs, cut to [start, end), with the empty ones dropped."""
    started = False
    for run in runs:
        if not started:
            run = run._replace(low=run.rank(start - run.base))
            started = run.low < run.high
        if end is not None:
            if run.base >= end:
                return
            run = Run(run.base, run.pattern, run.low, run.rank(end - run.base))
        if run.low < run.high:
            yield run


def batches(runs: Iterable[Run], largest: int = MAX_BATCH) -> Iterator[list[datetime]]:
    """The runs' ticks in lists of 1, 2, 4 and so on, so that a live schedule makes few ahead."""
    size = 1
    batch: list[datetime] = []
    for base, pattern, low, high in runs:
        while (cut := low + size - len(batch)) <= high:
            batch += pattern.times(base, low, cut)
            yield batch
            batch, low, size = [], cut, min(size * 2, largest)
        if low < high:
            batch += pattern.times(base, low, high)
    if batch:
        yield batch
