"""What kind of run this is, and what came of it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

import msgspec

from flowkit.engine.clock import Clock
from flowkit.model.graph import Endpoint, Graph
from flowkit.model.protocols import Scheduled
from flowkit.model.recovery import LeftOut, OtherTicks, Redo, RedoneTick, TimeRange
from flowkit.store import Polling, Store
from flowkit.values import Event


class Mode(msgspec.Struct, frozen=True):
    """Live runs, `--due`, backfills, replays, flow tests and embedding differ only in this."""

    store: Store
    """Holds the topics, and the run's state too if that is `durable`."""
    durable: bool
    name: str
    """The name under which the run keeps its state."""
    spool_folder: Path | None = None
    """Where calls put results too large for memory. A temporary folder by default."""
    clock: Clock = msgspec.field(default_factory=Clock)
    polling: Polling = msgspec.field(default_factory=Polling)
    fresh: bool = False
    resume: bool = False
    standby: bool = False
    due: bool = False
    replay: bool = False
    """Handle the control topic's events only, and leave sources and timers for the next run."""
    dry_run: bool = False
    duration: timedelta | None = None
    backfill: tuple[datetime, datetime] | None = None
    rerun: Sequence[RedoneTick] = ()
    """The ticks that go in place of those of the `backfill` range, oldest first."""
    left_out: Mapping[Endpoint, LeftOut] = msgspec.field(default_factory=dict)
    """The inputs that lack events in a rerun."""
    others: Mapping[str, OtherTicks] = msgspec.field(default_factory=dict)
    force: bool = False
    """Go on with a recovery that a unit would refuse."""
    skip: Collection[str] = ()
    """Units that are muted: they drop their input and emit nothing."""
    held_open: bool = False
    """Expect events from `send`, so that the run does not finish before `end_input`."""
    confirms_exit: bool = False
    """Whether the launcher will confirm its exit after a run that finishes."""
    location: str | None = None
    """Where the state is, for opening it again. It may hold a password."""
    workers: int | None = None
    cluster: str | None = None

    def redo(self, graph: Graph) -> Redo | None:
        if self.backfill is None:
            return None
        units = graph.units.items()
        periodic = (name for name, x in units if isinstance(x, Scheduled) and x.closes_periods())
        kind: Literal["rerun", "backfill"] = "rerun" if self.rerun else "backfill"
        return Redo(kind, *self.backfill, self.rerun, frozenset(periodic), self.others)

    @property
    def brief(self) -> bool:
        """Whether the invocation does what was due at its launch, and waits for nothing later."""
        return self.due or self.replay


@dataclass
class Result:
    """What one invocation of a flow came to."""

    finished: bool
    """Whether nothing can happen any more. If not, a durable run can be resumed."""
    dead_letters: list[Event]
    """The failures of this invocation that no link took."""
    next_due: datetime | None
    """When an unfinished run next has something to do."""
    counts: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each unit, the events it took (`in`) and gave (by port), and its own counters."""
    held_elsewhere: bool = False
    """Whether nothing was done because another process is running the flow."""
    withheld: dict[str, list[TimeRange]] = field(default_factory=dict)
    """For each Window of a backfill or rerun, the ranges that would complete what it left out."""
