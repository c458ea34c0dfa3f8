"""What a unit is told of a replay, a rerun or a backfill, so that it can refuse a wrong result."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from operator import itemgetter
from typing import Literal, NamedTuple

from msgspec import Struct, field

from flowkit.model.state import Cause, Key
from flowkit.values import Event

OtherTicks = Sequence[tuple[datetime, Key | None]]
"""The time and key of each tick of a unit that a rerun does not repeat, oldest first."""


class TimeRange(NamedTuple):
    """From `start` to before `end`."""

    start: datetime
    end: datetime

    def as_options(self) -> str:
        return f"--from {self.start.isoformat()} --to {self.end.isoformat()}"


class RedoneTick(NamedTuple):
    """A tick that a rerun repeats."""

    time: datetime
    unit: str
    event: Event
    state: str
    """How its last attempt stands, as the history shows it."""
    attempt: bytes
    """The id of that attempt's cause."""
    key: Key | None = None


class Redo(Struct, frozen=True):
    """The ticks of a backfill or a rerun."""

    kind: Literal["backfill", "rerun"]
    start: datetime
    end: datetime
    ticks: Sequence[RedoneTick] = ()
    """A rerun's, oldest first. A backfill has every tick of its range."""
    periodic: frozenset[str] = frozenset()
    """The schedules whose ticks each close a period, and so are backfilled by that period."""
    others: Mapping[str, OtherTicks] = field(default_factory=dict)
    """In a rerun, for each unit whose ticks have keys, as no schedule can tell their times."""

    def range_of(self, unit: str) -> TimeRange:
        """Where the times of a unit's ticks lie."""
        shift = timedelta(microseconds=self.kind == "backfill" and unit in self.periodic)
        return TimeRange(self.start + shift, self.end + shift)

    def leaves_out(self, unit: str, span: TimeRange, key: Key | None = None) -> bool:
        """Whether any of a unit's `others`, or of one key's, lies in a span."""
        others = self.others[unit]
        low, high = (bisect_left(others, time, key=itemgetter(0)) for time in span)
        return any(key in (None, others[place][1]) for place in range(low, high))

    def covers(self, unit: str, time: datetime) -> bool:
        if self.kind == "backfill":
            start, end = self.range_of(unit)
            return start <= time < end
        place = bisect_left(self.ticks, (time, unit), key=lambda tick: tick[:2])
        return place < len(self.ticks) and self.ticks[place][:2] == (time, unit)


class LeftOut(NamedTuple):
    """Events that an input had the first time, and lacks in a rerun."""

    reason: str
    """What they are, and a way out."""
    entirely: bool


class Letter(NamedTuple):
    """A dead letter that is about to be replayed."""

    unit: str
    port: str
    event: Event
    cause: Cause | None
    tick: datetime | None
    """The time of the schedule's tick that it follows from, if that is known."""
    run_finished: bool
    """Whether the run that made it has finished, and so has closed all its windows and files."""
    of_earlier_run: bool
    """Whether another run of the same name has begun since, and its state was not kept."""
    reaches: frozenset[str] = frozenset()
    """The inputs of the unit that is asked which this tick's replayed letters can reach."""


class GuardsRecovery:
    """For a unit whose results a replay, rerun or backfill could leave wrong.

    It is asked after `open` and before anything runs, if links other than `error` lead to it, and
    never under `--force`. An answer is the reason to refuse, with a way out that works.
    """

    def remembers(self) -> bool:
        """Whether a replayed event needs what its own run left here, so that this must be kept."""
        return False

    def replay_obstacle(self, letter: Letter) -> str | None:
        """Asked in the state of the run that made the letter."""
        return None

    def redo_obstacle(self, redo: Redo) -> str | None:
        """Asked when the rerun or backfill starts, and not when it is resumed."""
        return None
