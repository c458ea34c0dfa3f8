"""Compares the ticks that an output has with those of a rerun or backfill."""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import takewhile

from flowkit import Gap, Redo, Stretch, TimeRange, to_datetime, to_micros

_SECOND = 1_000_000


def overlaps(redo: Redo, ticks: Stretch | Gap) -> bool:
    unit, first, last = ticks.source.partition(".")[0], ticks.first, ticks.last
    if redo.kind == "backfill":
        start, end = map(to_micros, redo.range_of(unit))
        return first < end and last >= start
    place = bisect_left(redo.ticks, to_datetime(first), key=lambda tick: tick.time)
    later = map(redo.ticks.__getitem__, range(place, len(redo.ticks)))
    within = takewhile(lambda tick: to_micros(tick.time) <= last, later)
    return any(tick.unit in (unit, ticks.source) for tick in within)


def covering_options(
    redo: Redo | None, stretches: Iterable[Stretch | Gap], *, with_redo: bool = False
) -> str:
    """The `--from` and `--to`, in whole seconds, that take in these ticks."""
    times = [to_micros(redo.start), to_micros(redo.end) - 1] if redo and with_redo else []
    for each in (x for x in stretches if not x.source.startswith("@")):
        closes_periods = bool(redo and each.source.partition(".")[0] in redo.periodic)
        times += [each.first - closes_periods, each.last]
    start, end = min(times, default=0) // _SECOND, max(times, default=0) // _SECOND + 1
    return TimeRange(to_datetime(start * _SECOND), to_datetime(end * _SECOND)).as_options()


def written_time(micros: int) -> str:
    return to_datetime(micros).isoformat()
