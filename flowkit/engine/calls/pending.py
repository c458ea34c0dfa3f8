"""One call: its events, its attempts so far, and its stored form."""

from collections.abc import Hashable, Sequence
from enum import Enum, auto
from operator import attrgetter
from pathlib import Path
from typing import Any

from msgspec import Struct

from flowkit.engine.batch import Origin, Runs
from flowkit.engine.calls.spool import Spool
from flowkit.values import Event, EventList


class Phase(Enum):
    WAITING = auto()
    RUNNING = auto()
    SUCCEEDED = auto()
    HANDED_IN = auto()
    """Succeeded in the middle of a streak."""
    FAILED = auto()
    SKIPPED = auto()
    DRY_RUN = auto()
    SUPERSEDED = auto()
    """Dropped while it waited, since a rerun has done its tick again."""


_UNDER_WAY = (Phase.WAITING, Phase.RUNNING)
_COUNTERS = ("attempts", "not_before", "passed_on", "seconds", "free_at", "batch")
"""Stored only if they are not 0 or empty, as most are."""
_counters_of = attrgetter(*_COUNTERS)


class PendingCall(Struct, eq=False):
    events: list[Event]
    runs: Runs
    phase: Phase = Phase.WAITING
    attempts: int = 0
    not_before: int = 0
    """The real time of the next attempt."""
    outcome: Any = None
    """What the last attempt returned or raised."""
    passed_on: int = 0
    """How many of its spooled events have been emitted."""
    awaits_retry: bool = False
    seconds: float = 0
    """What its attempts, and the waits between them, would have added to flow time if live."""
    number: int = 0
    """Its place in the order in which the unit's calls came."""
    keys: tuple[Hashable, ...] = ()
    """The distinct values that its events have in the fields of `ordered`."""
    blocked_by: int = 0
    """For how many of those keys an earlier call has yet to leave."""
    free_at: int = 0
    """For a missed call, the flow time at which the last of those left."""
    batch: Sequence[Any] = ()
    """For a `WritesOnce` unit, its writer and number: see `write_ahead`."""
    in_doubt: bool = False
    """Whether such a batch may have been written."""

    @property
    def finished(self) -> bool:
        """Whether all that is left is to pass its outcome on, at one go."""
        return self.phase not in _UNDER_WAY and not isinstance(self.outcome, Spool)

    def stored(self, runs: list[Any]) -> dict[str, Any]:
        """`runs` is the stored form of its own, which calls that came together share."""
        row = {"events": self.events, "runs": runs}
        if any(counters := _counters_of(self)):
            row |= {name: value for name, value in zip(_COUNTERS, counters, strict=True) if value}
        if isinstance(spool := self.outcome, Spool) and spool.path:
            row["spool"] = [str(spool.path), spool.offset, spool.count, spool.size, spool.copied]
        return row

    @classmethod
    def restored(cls, row: dict[str, Any]) -> "PendingCall":
        runs = [(Origin.restored(origin), count) for origin, count in row["runs"]]
        call = cls(row["events"], runs, **{name: row[name] for name in _COUNTERS if name in row})
        if "spool" in row:
            path, *numbers = row["spool"]
            call.phase, call.outcome = Phase.SUCCEEDED, Spool(Path(path), *numbers)
        return call


def calls_for(events: list[Event], origin: Origin, size: int) -> list[PendingCall]:
    """The calls that take these events, up to `size` each."""
    if size == 1:
        runs = [(origin, 1)]  # shared, since only a batch gains further runs
        return [PendingCall([event], runs) for event in events]
    starts = range(0, len(events), size)
    parts = (events if type(events) is EventList else events[x : x + size] for x in starts)
    return [PendingCall(part, [(origin, len(part))]) for part in parts]
