"""Which ticks' rows make up each version of a file that a `close` replaces.

Ticks may overlap, and a tick may or may not bring a `close` of its own. So the rows of each tick
are kept as a segment, until that is known:

- A tick that closes takes its own segment, and those of the older ticks that ended without closing.
- The segments of such ticks are merged at each checkpoint into the loose segment. That also gets
  the rows which have no tick, or whose ticks cannot reach `close`.
- A tick that closes after a newer one has lost, and its segment is dropped.
"""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from flowkit import EARLIEST, Context, Stretch
from flowkit_units.files.writing.encoders import Encoder
from flowkit_units.tick_ranges import written_time

LOOSE = ""


@dataclass
class Segment:
    key: str
    tick: int
    encoder: Encoder
    stretches: list[Stretch] = field(default_factory=list)
    data: bytearray = field(default_factory=bytearray)
    """The rows that have not been handed to its staging file."""


class Closed(NamedTuple):
    """The newest version that this run has ended."""

    after: int = EARLIEST
    tick: int = EARLIEST
    has_many_ticks: bool = False
    by_end_of_run: bool = False

    def covers(self, tick: int) -> bool:
        is_within = self.after < tick and (tick <= self.tick or self.by_end_of_run)
        return tick == self.tick or (self.has_many_ticks and is_within)


def stretches_of(segments: list[Segment]) -> list[Stretch]:
    return [stretch for segment in segments for stretch in segment.stretches]


class Segments:
    """`closing` gives the ids of the causes whose `close` is waiting. This touches no file."""

    def __init__(self, ctx: Context, closing: Callable[[], Collection[str | None]]) -> None:
        self._ctx, self._log, self._closing = ctx, ctx.output_log(), closing
        self._stored_closed = ctx.table("closed", list)
        self.open: dict[str, Segment] = {}
        """By the id of their cause."""
        self.ready: list[Segment] = []
        """Those of the version that the next write puts in place."""
        self.dropped: list[Segment] = []

    @property
    def closed(self) -> Closed | None:
        stored = self._stored_closed.get("")
        return Closed(*stored) if stored else None

    @closed.setter
    def closed(self, closed: Closed | None) -> None:
        if closed is None:
            self._stored_closed.discard("")
        else:
            self._stored_closed.put("", list(closed))

    def is_late(self, tick: int) -> bool:
        return (closed := self.closed) is not None and EARLIEST < tick <= closed.tick

    def shared_encoder(self, tick: int) -> Encoder | None:
        """Segments that may be merged share one, so that a file has one set of columns."""
        on_time = (each for each in self.open.values() if not self.is_late(each.tick))
        return next((x.encoder for x in (self.ready if self.is_late(tick) else on_time)), None)

    def close_too_late(self, cause: str, tick: int) -> None:
        """If the tick is that of the current version, `take_late` adds its rows to that."""
        if cause in self.open and not (self.closed and tick == self.closed.tick):
            self._drop(self.open.pop(cause))

    def take_version(self, cause: str | None, tick: int) -> tuple[list[Segment], Closed]:
        """What a `close` of this cause ends."""
        own = [self.open.pop(cause)] if cause in self.open else []
        others = self._take_unclosed(tick if cause else None)
        closed = Closed((self.closed or Closed()).tick, tick, bool(others))
        return sorted(others + own, key=lambda segment: segment.tick), closed

    def take_last_version(self) -> tuple[list[Segment], Closed] | None:
        """What the end of the run ends, if any rows are left for it."""
        if not (segments := sorted(self._take_unclosed(None), key=lambda segment: segment.tick)):
            return None
        after = (self.closed or Closed()).tick
        newest = max(after, segments[-1].tick, *(x.last for x in stretches_of(segments)))
        return segments, Closed(after, newest, True, by_end_of_run=True)

    def _drop(self, segment: Segment) -> None:
        self.dropped.append(segment)
        self._ctx.count("versions_dropped")

    def _take_unclosed(self, until: int | None) -> list[Segment]:
        """The segments of the ticks that have ended without a `close`.

        If all of them failed on the way to `close`, then each was to be a version of its own.
        """
        standings = {
            name: standing
            for name, standing in self._standings().items()
            if standing != "open" and (until is None or self.open[name].tick <= until)
        }
        if "ended" in standings.values():
            return [self.open.pop(name) for name in standings]
        for name in standings if until is not None else ():
            self._drop(segment := self.open.pop(name))
            when = written_time(segment.tick)
            self._ctx.log(f"The tick of {when} never closed, so is left out.", logging.WARNING)
        return []

    def take_late(self) -> list[Segment]:
        """Those that belong in the current version, whose ticks ended after it had been closed."""
        closed, taken = self.closed or Closed(), []
        for name, standing in self._standings(late=True).items():
            if standing == "open":
                continue
            segment = self.open.pop(name)
            fits = standing == "ended" or closed.has_many_ticks or segment.tick == closed.tick
            if fits and segment.tick > closed.after:
                taken.append(segment)
            else:
                self._drop(segment)
        return taken

    def take_loose(self) -> list[Segment]:
        """Those to merge into the loose segment: only up to the oldest tick that may yet close."""
        standings, ended = self._standings(), []
        for name in sorted(standings, key=lambda name: self.open[name].tick):
            if standings[name] == "open":
                break
            ended.append(name)
        if any(name and standings[name] == "ended" for name in ended) or LOOSE in ended[:-1]:
            return [self.open.pop(name) for name in ended]
        return []

    def _standings(self, *, late: bool = False) -> dict[str, str]:
        closing = self._closing()

        def standing(name: str) -> str:
            if name in closing:
                return "open"
            return self._log.standing(name, "close") if name else "ended"

        return {x: standing(x) for x, each in self.open.items() if self.is_late(each.tick) == late}
