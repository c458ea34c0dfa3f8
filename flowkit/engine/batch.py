"""What travels along a link: events, and where each of them comes from."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from flowkit.values import Event

Lane = tuple[str, ...]
"""A source, and the queues that an event has waited in since. Events of one lane keep in order."""


class Origin(NamedTuple):
    """What an event inherits from the event, tick or timer that it follows from."""

    lane: Lane
    time: int | None = None
    """In a backfill or a catch-up, the flow time at which the event would have come in a live run.
    None means now."""
    cause: bytes | None = None
    """The id of the tick that it follows from."""
    failed_at: str = ""
    """The unit by whose `error` it left, until it gets back to that unit."""
    place: str = ""
    """For a dead letter that is being replayed, the file and line that it first came from."""
    window: tuple[int, int] | None = None
    """For what follows from a window's result, the first and last time that it alone stands for."""

    def through(self, unit: str) -> "Origin":
        """The origin of an event that waits in a unit's queue. A cycle does not extend its lane."""
        lane = self.lane
        longer = lane[: lane.index(unit) + 1] if unit in lane else (*lane, unit)
        return Origin(longer, *self[1:])

    def stored(self) -> tuple[Any, ...]:
        return self if self.failed_at or self.place else self[:3]

    @classmethod
    def restored(cls, stored: list[Any]) -> "Origin":
        return cls(tuple(stored[0]), *stored[1:])


Runs = list[tuple[Origin, int]]
"""The origins of consecutive events, each with how many events in a row have it."""


class Batch(NamedTuple):
    events: list[Event]
    runs: Runs

    @classmethod
    def of(cls, events: list[Event], origin: Origin) -> "Batch":
        return cls(events, [(origin, len(events))])

    def parts(self) -> Iterator[tuple[Origin, list[Event]]]:
        """The events of each run."""
        if len(self.runs) == 1:
            yield self.runs[0][0], self.events
            return
        start = 0
        for origin, count in self.runs:
            yield origin, self.events[start : start + count]
            start += count


class BatchBuilder:
    """Gathers what a unit emits on one port while it handles a batch."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.appending: Origin | None = None
        """The origin whose events may be appended to `events` directly."""
        self._starts: list[tuple[Origin, int]] = []

    def extend(self, events: list[Event], origin: Origin) -> None:
        if not self._starts:
            self.events = events  # borrowed: most batches are passed on whole, and need no copy
            self._starts.append((origin, 0))
            return
        if self.appending is None:
            self.events = list(self.events)
        if origin != self._starts[-1][0]:
            self._starts.append((origin, len(self.events)))
        self.appending = origin
        self.events += events

    def take(self) -> Batch:
        events, starts = self.events, self._starts
        self.events, self._starts, self.appending = [], [], None
        if len(starts) == 1:
            return Batch(events, [(starts[0][0], len(events))])
        ends = [*(start for _, start in starts[1:]), len(events)]
        pairs = zip(starts, ends, strict=True)
        return Batch(events, [(origin, end - start) for (origin, start), end in pairs])
