"""Several entries' ticks as one ascending stream, or as one count."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from heapq import heappop, heappush
from itertools import chain, compress
from operator import ne
from typing import NamedTuple

from flowkit.cron.runs import MAX_BATCH, Pattern, Run, batches
from flowkit.values import Event

_READ_AHEAD = 32 * MAX_BATCH  # ticks made ahead, over all the entries of one schedule
_ANY_BASE = datetime(2000, 1, 1)  # naive, as those hash fastest

_Slice = tuple[int, list[datetime]]  # some ticks, with the position of the stream they came from
_Piece = tuple[timedelta, Pattern, int, int]  # a run, with its base measured from a window's start


class Chunk(NamedTuple):
    """Ascending ticks. `fields`, if the schedule has any, holds each tick's; do not change them."""

    times: list[datetime]
    fields: list[Event] | None


def merge(streams: Sequence[Iterable[Run]], fields: Sequence[Event] | None) -> Iterator[Chunk]:
    """The streams' ticks, a shared instant once for each distinct object in `fields`."""
    if len(streams) == 1:
        return (
            Chunk(times, None if fields is None else [fields[0]] * len(times))
            for times in batches(streams[0])
        )
    largest = min(max(_READ_AHEAD // len(streams), 1), MAX_BATCH)
    rounds = _rounds([batches(stream, largest) for stream in streams])
    if fields is None:
        return _regroup(map(_union, rounds))
    return _regroup(_union_with_fields(slices, fields) for slices in rounds)


def _rounds(streams: list[Iterator[list[datetime]]]) -> Iterator[list[_Slice]]:
    """Read the streams in rounds. Each ends at an instant that every stream has reached."""
    waiting: list[tuple[datetime, int, list[datetime]]] = []
    taken: list[_Slice] = [(position, []) for position in range(len(streams))]
    while True:
        for position, rest in taken:
            if times := rest or next(streams[position], []):
                heappush(waiting, (times[0], position, times))
        if not waiting:
            return
        due, horizon = [], waiting[0][2][-1]
        while waiting and waiting[0][0] <= horizon:
            _, position, times = heappop(waiting)
            due.append((position, times))
            horizon = min(horizon, times[-1])
        cuts = [(position, times, bisect_right(times, horizon)) for position, times in sorted(due)]
        yield [(position, times[:cut]) for position, times, cut in cuts]
        taken = [(position, times[cut:]) for position, times, cut in cuts]


def _union(slices: list[_Slice]) -> Chunk:
    if len(slices) == 1:
        return Chunk(slices[0][1], None)
    times = sorted(chain.from_iterable(times for _, times in slices))
    return Chunk(list(compress(times, map(ne, times, chain([None], times)))), None)


def _union_with_fields(slices: list[_Slice], fields: Sequence[Event]) -> Chunk:
    alike: dict[int, list[_Slice]] = {}
    for position, times in slices:
        alike.setdefault(id(fields[position]), []).append((position, times))
    times, labels = [], []
    for group in alike.values():
        distinct = _union(group).times
        times += distinct
        labels += [fields[group[0][0]]] * len(distinct)
    order = sorted(range(len(times)), key=times.__getitem__)
    return Chunk([times[index] for index in order], [labels[index] for index in order])


def _regroup(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Regroup into chunks of 1, 2, 4 and so on ticks, keeping the ticks of one instant together."""
    size = 1
    times: list[datetime] = []
    fields: list[Event] = []
    for chunk in chunks:
        times += chunk.times
        fields += chunk.fields or ()
        while len(times) >= size:
            cut = bisect_right(times, times[size - 1], size)
            yield Chunk(times[:cut], fields[:cut] or None)
            del times[:cut], fields[:cut]
            size = min(size * 2, MAX_BATCH)
    if times:
        yield Chunk(times, fields or None)


def count_distinct(streams: Sequence[Iterator[Run]], start: datetime, window: timedelta) -> int:
    """How many instants the streams name, a window at a time; alike windows are counted once."""
    if len(streams) == 1:
        return sum(run.high - run.low for run in streams[0])
    waiting: list[tuple[timedelta, int, Run]] = []
    union_size = lru_cache(maxsize=4096)(_union_size)

    def wait(position: int, run: Run | None) -> None:
        if run is not None:
            heappush(waiting, (run.tick(run.low) - start, position, run))

    for position, stream in enumerate(streams):
        wait(position, next(stream, None))
    total = 0
    while waiting:
        opens, pieces = waiting[0][0] // window * window, []
        while waiting and waiting[0][0] < opens + window:
            _, position, run = heappop(waiting)
            lead = run.base - start - opens
            cut = run.rank(window - lead)
            pieces.append((lead, run.pattern, run.low, cut))
            wait(
                position, run._replace(low=cut) if cut < run.high else next(streams[position], None)
            )
        total += union_size(tuple(pieces))
    return total


def _union_size(pieces: tuple[_Piece, ...]) -> int:
    ticks = (pattern.times(_ANY_BASE + lead, low, high) for lead, pattern, low, high in pieces)
    return len(set(chain.from_iterable(ticks)))
