"""What a running unit can ask of the engine. Most units need only the members of `Basics`."""

import logging
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from flowkit.expressions import Expression, Template
from flowkit.model.limits import Limits
from flowkit.model.lines import Lines
from flowkit.model.outputs import OutputLog
from flowkit.model.recovery import LeftOut, Redo, TimeRange
from flowkit.model.state import Cause, DelayQueue, Key, Queue, Span, StoredTable, Table, Watermark
from flowkit.values import Event

V = TypeVar("V")


class Downstream(NamedTuple):
    """A unit that a source's events can reach, as it is at one moment."""

    name: str
    unit: object
    linked_inputs: set[str]
    keeps_state: bool
    """Whether it has tables or timers, even if they are empty."""
    has_queued_events: bool
    """Whether events wait there for their turn, a call or a retry."""
    holds_events: bool
    """Whether it has said that it holds events until a time, and does so now."""


class Basics(Protocol):
    name: str
    """The unit's name in its flow."""
    flow: str
    """The name under which the run keeps its state."""
    limits: Limits
    dry_run: bool
    """If true, `preview` whatever would be written."""

    def emit(self, port: str, event: Event) -> None: ...

    def emit_batch(self, port: str, events: list[Event]) -> None:
        """Emit a list, which the caller must not change afterwards."""

    def fail(self, event: Event, error: BaseException, port: str = "") -> None:
        """Send an event out by `error`. A replay hands it back at `port`, if it came in by one."""

    def linked(self, port: str) -> bool:
        """Whether anything receives this output."""

    def now(self) -> datetime:
        """Flow time, in UTC. For a tick or timer that was missed, it is when that was due."""

    def set_timer(self, key: str, at: datetime) -> None:
        """Have `timer(key)` called at a flow time, replacing this key's timer."""

    def cancel_timer(self, key: str) -> None: ...

    def table(
        self,
        name: str,
        of: type[V],
        *,
        lasting: bool = False,
        expires: Callable[[V], int] | None = None,
        order: Callable[[Collection[Any]], list[Any]] | None = None,
    ) -> Table[V]:
        """One of this unit's tables. A lasting one is kept when the next run starts.

        `expires` gives the time at which a value expires, and `order` sorts the keys that expire
        together.
        """

    def expression(self, source: str) -> Expression: ...

    def template(
        self, value: Any, escape: Literal["text", "url", "path", "header"] = "text"
    ) -> Template: ...

    def function(self, reference: str | Callable[..., Any]) -> Callable[..., Any]: ...

    def path(self, path: str) -> Path:
        """A path from a setting, resolved from the flow's folder."""

    def preview(self, action: Event) -> None:
        """Print what a real run would have done, with secrets masked."""

    def log(self, message: str, level: int = logging.INFO) -> None:
        """Log under the unit's name, with secrets masked."""

    def count(self, name: str, amount: int = 1) -> None:
        """Add to a counter that the summary, `status` and the metrics show."""


class ForSources(Protocol):
    due: bool
    """Whether this invocation only does what was due at its launch."""
    backfill: tuple[datetime, datetime] | None
    """The range that every schedule must cover, in a backfill."""
    down_since: datetime | None
    """On a resume, the flow time of the last checkpoint."""

    def wake(self) -> None:
        """Have `pull` called."""

    def has_room(self) -> bool:
        """Whether every queue downstream has room and checkpoints are keeping up."""

    async def room(self) -> None:
        """Wait, in `serve`, until `has_room`."""

    async def checkpointed(self) -> None:
        """Wait until everything emitted so far is safe."""

    def downstream(self) -> list[Downstream]:
        """Once all units are open: those that this one's events can reach by links."""

    def emit_lines(self, port: str, lines: Lines) -> int:
        """Emit an event per line, and count them. Blank lines are skipped, and bad ones fail."""

    def horizon(self) -> datetime:
        """The instant up to which work is due: now, or with `due` the time of the launch."""

    async def messages(self, topic: str, after: int, limit: int) -> list[tuple[int, Event]]:
        """The oldest messages of a topic whose number is above `after`, with their numbers."""

    def backlog(self, topic: str, after: int) -> int:
        """How many such messages there are. It blocks, and any thread may ask."""

    async def released(self, flow: str, after: int, limit: int) -> list[tuple[int, Event]]:
        """As `messages`, for the live ticks that have ended `ok` in a flow that never finishes."""

    def released_backlog(self, flow: str, after: int) -> int:
        """As `backlog`, for those ticks."""

    def watch(self, topics: Collection[str]) -> Callable[[], Awaitable[None]]:
        """Gives a function that waits until these topics may have more messages or ticks."""


class ForWriters(Protocol):
    durable: bool
    """Whether checkpoints outlive the process."""
    local_folder: Path | None
    """If they do, a folder on this machine that a resumed run has too. It may not exist yet."""

    @property
    def live(self) -> bool:
        """Once started: whether the run has no end of its own."""

    def claim(self, file: Path, *, alone: bool) -> None:
        """Before writing one of the unit's `claims`: stop the run if another unit writes it too."""

    def before_commit(self, work: Callable[[], object]) -> None:
        """From `flush`: do blocking work on the commit thread, before the transaction."""

    def after_commit(self, work: Callable[[], object]) -> None:
        """From `flush`: do blocking work on the commit thread, before `committed`."""

    def emit_after_commit(self, port: str, events: list[Event]) -> None:
        """Emit storable events once the next checkpoint is complete, even across a kill."""

    def request_checkpoint(self) -> None:
        """Have `flush` called and a checkpoint taken soon. Sources wait if one is under way."""

    def publish(self, topic: str, event: Event) -> None:
        """Add a message to the next checkpoint."""

    def after_earlier_events(self, queue: Queue[V], callback: Callable[[V], object]) -> None:
        """From `open`: pop each item of a queue, and call back with it, once nothing of its
        cause is left upstream, and the events that were waiting there have come through."""

    def output_log(self) -> OutputLog:
        """From `open`: this unit's record of which ticks its files or tables have."""

    def upstream_failed(self) -> bool:
        """Whether, in this run, some unit upstream has given errors and nothing else."""


class ForHolders(Protocol):
    """For units that hold events. Call these from `open`."""

    def queue(self, name: str, of: type[V], *, holds_events: bool = True) -> Queue[V]:
        """One of this unit's queues. Items may be dataclasses."""

    def delay_queue(
        self,
        name: str,
        on_due: Callable[[Event, str | None, Any], object],
        *,
        holds_events: bool = True,
    ) -> DelayQueue:
        """One of this unit's delay queues. `on_due` gets each event with its key and its note.

        Unless it `holds_events` on their way, its entries are mere reminders: they fire on the real
        clock, wait for nothing else, and keep neither a tick nor the run from ending.
        """

    def stored_table(
        self, name: str, encode: Callable[[V], Any], decode: Callable[[Any], V]
    ) -> StoredTable[V]:
        """A table that is too large to load. `encode` makes a value storable."""

    def shared_table(self) -> StoredTable[Event]:
        """That of a unit that `SharesTable`. Changes may always come, so the run never finishes."""

    def shared_rows(self) -> Iterator[tuple[Key, Event]]:
        """In a backfill, whose own table starts empty: the rows of the live run's."""

    def table_names(self) -> list[str]:
        """The tables that this unit has, including those of earlier invocations."""

    def flow_watermark(self, on_advance: Callable[[], object]) -> Watermark:
        """A watermark that follows flow time."""

    def event_watermark(
        self,
        on_advance: Callable[[], object],
        field: str,
        lateness: int,
        idle: int | None,
        end_of: Callable[[int], int],
    ) -> Watermark:
        """A watermark that follows the time in a field of the events, less `lateness`.

        `end_of` gives the mark at which the unit is done with an event of some time.
        """

    def holds_events(self, span: Callable[[], Span | None], *, reorders: bool) -> None:
        """Keep watermarks downstream from passing the events that the unit holds for a time."""


class ForCauses(Protocol):
    """Each event follows from a cause, such as a tick. Queues and calls carry that along."""

    @property
    def redo(self) -> Redo | None:
        """What is done again, if this run is a backfill or a rerun."""

    @property
    def force(self) -> bool:
        """Whether the user has asked for a recovery to go on where it would be refused."""

    def cause(self) -> Cause | None:
        """That of the events being handled. Events from outside, as from a Webhook, have none."""

    def refuse(self, port: str, events: list[Event], reason: str) -> None:
        """Turn away events that would leave an output wrong, and name a way out in the reason.

        Those of a replay are kept as dead letters. Otherwise the run stops. See `GuardsRecovery`.
        """

    def fed(self, port: str) -> bool:
        """Whether a link leads to this input."""

    def left_out(self, port: str) -> LeftOut | None:
        """In a rerun: the events that this input had the first time, and now lacks."""

    def completing_range(self, span: TimeRange, *, by_period: bool) -> TimeRange | None:
        """In a backfill or rerun that has only some of a span's ticks, a range that has them all.

        With `by_period`, a tick that closes a period counts where that period lies.
        """

    def note_withheld(self, completing: TimeRange) -> None:
        """Have the summary name the range that would give a result which was left out."""

    def track_ticks(self, on_rest: Callable[[Key], bool] | None = None) -> None:
        """From `open`: have each tick that reaches this unit, or starts here, be its own cause.

        `on_rest` gets each key that no longer has a tick under way, and says if `next_due` changed.
        """

    def begin_cause(self, event: Event, port: str = "", after: str | None = None) -> None:
        """Have what this hook emits from here on follow from a new cause, with this as its tick.

        For the outcome of an earlier tick, give the port and the id of that tick's cause.
        """

    def emit_ticks(
        self, port: str, events: list[Event], times: Sequence[datetime], recipe: Any = None
    ) -> list[str]:
        """For a `Scheduled` unit: emit ticks, and return the ids of their causes.

        With a `recipe` for `ticks_in`, they may share one cause.
        """

    def note_ticks(
        self, first: datetime, last: datetime, size: int, recipe: Any, *, skipped: bool = False
    ) -> None:
        """Put ticks in the history that are skipped, or that a worker is about to deliver."""

    def break_series(self) -> None:
        """For a `Scheduled` unit: its next tick does not follow directly on its last."""

    def emit_window(self, port: str, events: list[Event], span: Span) -> None:
        """For a unit that `Summarises`: emit a window's results.

        `span` has the first and last time that stand for this window, in whichever run.
        """

    def ticks_under_way(self, key: Key | None = None) -> int:
        """How many of this unit's ticks, or of one key's, are running or wait for a retry."""

    def open_ticks(self) -> int:
        """How many of this unit's ticks have not ended, those that only wait included."""

    def tick_log(
        self, event: Callable[[], Event] | None = None
    ) -> AbstractContextManager[Callable[[str], None]]:
        """In this block, what goes to `logging` reaches stderr and the log of the current tick.

        It gives a function that writes text there, from any thread. Secrets are masked. A unit
        that handles batches passes a function that returns the event being worked on.
        """

    def hold_cause(self, count: int = 1) -> bytes | None:
        """Keep the current cause open, for events that go into a table. Store what it gives."""

    def release_cause(self, held: bytes | None, count: int = 1) -> None: ...

    def is_superseded(self, held: bytes | None) -> bool:
        """Whether to drop one held event, since a rerun has done its tick again."""

    def adopt_cause(self, held: bytes | None) -> bytes | None:
        """Have what is emitted next follow from a held cause. Returns the one that it replaces."""


class Context(Basics, ForSources, ForWriters, ForHolders, ForCauses, Protocol):
    """A unit's `self.ctx`. Use it on the engine's thread only."""

    has_workers: bool
    """Whether the user asked for workers or a cluster, and so for their functions to run there."""

    def offload(self, call: Callable[[], V]) -> V:
        """With `has_workers`, and on a thread: block until a worker has made this call."""
