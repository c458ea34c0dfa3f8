"""Cuts time into panes, so that every tumbling or sliding window is a run of whole panes."""

import math
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache

from flowkit_units.micros import DAY, SECOND, micros, moment

_WALL_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_HOUR = 3600 * SECOND


def differs_from_epoch(size: int, slide: int, zone: tzinfo) -> bool:
    """Whether windows divide a day, and the zone's clock would put their edges elsewhere."""
    step = math.gcd(size, slide)
    return 0 < step < DAY and not DAY % step and _phases(step, zone) != {0}


def _phases(step: int, zone: tzinfo) -> set[int]:
    """The zone's offsets from UTC in winters and summers, less any whole steps."""
    seasons = (
        datetime(year, month, 1, tzinfo=UTC) for year in range(1970, 2040) for month in (1, 7)
    )
    offsets = (each.astimezone(zone).utcoffset() or timedelta() for each in seasons)
    return {offset // _MICROSECOND % step for offset in offsets}


class Grid:
    """Numbers the panes and the windows. Whole days, and `local` panes, follow the zone's clock."""

    def __init__(self, size: int, slide: int, zone: tzinfo, *, local: bool) -> None:
        self._step = math.gcd(size, slide)
        self._size, self._slide = size // self._step, slide // self._step
        self._zone = zone
        phases = _phases(self._step, zone) if local else {0}
        self._phase = min(phases)
        self._is_even = bool(self._step % DAY) and len(phases) == 1
        """Whether all panes are equally long, so that a repeated hour has panes of its own."""
        self._wall_edge = lru_cache(maxsize=1024)(self._find_wall_edge)

    def pane_at(self, at: int) -> int:
        if self._is_even:
            return (at + self._phase) // self._step
        wall = moment(at, self._zone).replace(tzinfo=None)
        pane = (wall - _WALL_EPOCH) // _MICROSECOND // self._step
        while self._step < DAY and self.edge(pane + 1) <= at:  # the clocks went back over an edge
            pane += 1
        return pane

    def edge(self, pane: int) -> int:
        """Where a pane begins."""
        return pane * self._step - self._phase if self._is_even else self._wall_edge(pane)

    def _find_wall_edge(self, pane: int) -> int:
        """An edge in a skipped hour moves forward, but not past the edges after it."""
        panes = range(pane, pane + 1 + min(_HOUR // self._step, 60))
        return min(
            micros(_WALL_EPOCH + each * self._step * _MICROSECOND, self._zone) for each in panes
        )

    def windows_over(self, pane: int) -> range:
        return range((pane - self._size) // self._slide + 1, pane // self._slide + 1)

    def panes_of(self, window: int) -> range:
        return range(window * self._slide, window * self._slide + self._size)

    def start(self, window: int) -> int:
        return self.edge(window * self._slide)

    def end(self, window: int) -> int:
        return self.edge(window * self._slide + self._size)
