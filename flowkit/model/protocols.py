"""Groups of hooks for units that do more than turn events into events.

`Producer`, `Writer` and `Parallel` are part of every `Unit`, so a unit just defines the methods
that it needs. The others are opted into, by naming them as a base class.
"""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, ClassVar, NamedTuple, Protocol

from flowkit.model.lines import Lines
from flowkit.model.state import Key
from flowkit.values import Event


class Producer:
    """For a source, or any unit that emits at its own pace."""

    def pull(self) -> bool | datetime:
        """Emit one batch. Called at the start and after `ctx.wake()`, while downstream has room.

        Return True if there is more, the flow time at which there will be, or False.
        """
        return False

    async def serve(self) -> None:
        """Listen to the outside until cancelled; the run stays alive until this returns.

        Backfills and flow tests do not call it. If `ctx.due`, return once nothing is waiting.
        """

    def behind(self) -> bool:
        """Whether input is waiting outside for `serve`, or that cannot yet be ruled out."""
        return False

    def queued(self) -> int:
        """How many inputs wait to be pulled. Sources upstream pause while it is at the limit."""
        return 0

    def endless(self) -> bool:
        """Whether the unit goes on emitting for ever. Only such flows resume after an edit."""
        return type(self).serve is not Producer.serve

    def listens_on(self) -> Mapping[str, int]:
        """Its TCP ports by setting, so that two served flows which would clash are refused."""
        return {}

    def progress(self) -> tuple[float, float] | None:
        """`(done, total)` while working through a backlog of known size."""
        return None


class Claim(NamedTuple):
    """A file that a unit writes."""

    setting: str
    path: str
    """As it is written in the setting. With templates, also call `ctx.claim` for each file."""
    alone: bool
    """Whether no other unit may write it too."""


class Writer:
    """For a unit whose output commits with the checkpoint, in two phases."""

    orders_inputs: ClassVar[bool] = False
    """True if the unit keeps the order between its inputs itself, so it can be fed in batches."""

    def claims(self) -> Iterable[Claim]:
        """The files that it writes, so that a flow in which two units would clash is refused."""
        return ()

    def flush(self) -> None:
        """Write whatever is cached to the tables: a checkpoint is about to be taken."""

    def committed(self) -> None:
        """React to the state as of the last `flush` being safe."""

    def before_exit(self) -> None:
        """Hand over what is being gathered: the last checkpoints of this invocation follow.

        It is called when a run finishes or is stopped, and under `--due`, but not after a failure.
        """


class Shard(Protocol):
    """A stretch of a source's backlog, as data that can be pickled."""

    def read(self) -> Iterator[Lines | list[Event]]:
        """Its batches, in any process. Lines are numbered from 0."""


class Parallel:
    """For a unit whose work other processes may share."""

    def stateless(self) -> bool:
        """Whether each event is handled on its own, so that any process can handle it."""
        return False

    def next_shard(self, after: Any, size: int) -> Shard | str | None:
        """About `size` events of the backlog for `out`, from `after` or else from the position.

        It changes nothing. None hands back to `pull`, and text says why there can be no shards.
        """
        return None

    def skip_shard(self, shard: Any, lines: int, events: int) -> int:
        """Move past a shard that was read elsewhere, and return the number of its first line."""
        return 0


class BeginsCauses:
    """For a source that keeps beginning ticks, with `ctx.begin_cause`, and hears how each ends."""

    def begins_causes(self) -> bool:
        """Whether it does with these settings, so that a Barrier may follow it. Before `open`."""
        return True

    def tick_ended(self, cause: str, tick: Event, state: str, seconds: float) -> None:
        """React to a tick's outcome, and again if a replay mends it. See `ctx.track_ticks`."""

    def tick_redone(self, cause: str, tick: Event) -> None:
        """React to a rerun having succeeded with a tick that had not ended well."""


class Scheduled(BeginsCauses):
    """For a source whose events each belong to an instant, as a Scheduler's ticks do.

    Its `pull` is called when `next_due` has come, and emits up to `ctx.horizon()` with
    `ctx.emit_ticks`. The engine keeps missed events in time order with the rest of the flow.
    """

    def next_due(self) -> datetime | None:
        """When the next event is due, which may be in the past. Asked again after `ctx.wake()`."""
        raise NotImplementedError

    def clock_field(self) -> str | None:
        """The field in which each event holds its instant, if there is one."""
        return None

    def key_field(self) -> str | None:
        """The field that tells the events of one instant apart, if each key has its own series."""
        return None

    def trigger_problem(self) -> str | None:
        """Why `flowkit trigger` cannot be used on this unit, or None. Asked before `open`."""
        return "it has no way to emit an extra event."

    def trigger(self, at: datetime) -> None:
        """Emit one extra event for this instant, with `ctx.emit_ticks`."""
        raise NotImplementedError

    def unpaused(self, since: datetime) -> None:
        """Learn that the flow was paused from this instant until now, before catching up."""

    def ticks_near(self, start: datetime, end: datetime) -> list[datetime] | None:
        """If a backfill of this range would emit nothing, the nearest instants outside it.

        Otherwise, or if that is not known, None. Asked before `open`.
        """
        return None

    def tick_from(self, time: datetime, anchor: datetime) -> datetime | None:
        """The first tick at or after a time, if any. Without a fixed phase, one is at `anchor`."""
        return None

    def closes_periods(self) -> bool:
        """Whether each tick stands for the period since the one before it."""
        return False

    def may_tick(self, missed: bool) -> bool:
        """Whether the event that is due can be emitted now. Asked in every turn until it can."""
        return True

    @classmethod
    def ticks_in(
        cls, recipe: Any, first: datetime, last: datetime, skip: int
    ) -> Iterator[tuple[datetime, Event]]:
        """The ticks of a range in the history, less the first `skip`. Any process may ask."""
        return iter(())


class SharesTable:
    """For a unit whose `ctx.shared_table()` any process may read and change, running or not."""

    def shares_table(self) -> bool:
        """Whether it does with these settings."""
        return True

    def merged(self, key: Key, row: Event | None, change: Event) -> Event | None:
        """What a change makes of a row, or a ValueError. Any process may ask, before `open`.

        Return the row itself if nothing changes. Merging changes a second time must be harmless.
        """
        raise NotImplementedError

    def shown(self, key: Key, row: Event) -> Event:
        """A row as other processes present it. Asked before `open`."""
        return row

    def apply_change(self, key: Key, change: Event) -> None:
        """In the run: put the `merged` row in the table, and act on it."""
        raise NotImplementedError


class AwaitsTicks:
    """For a unit that acts once for each tick, when nothing of that tick is left upstream."""

    def tick_complete(self, tick: Event, arrived: int, failures: int, again: bool) -> bool:
        """Return False to be called `again` after a replay of the tick's dead letters."""
        raise NotImplementedError


class Edit(NamedTuple):
    """A change to some of a `Stateful` unit's `state_settings` since its state was stored."""

    changed: frozenset[str]
    held: frozenset[str]
    """The names of the unit's tables and queues that are not empty."""
    had_events: bool
    """Whether the unit has taken or emitted an event in this run."""


class Stateful:
    """For a unit whose stored state would be misread under other settings, such as another key."""

    def state_settings(self) -> Mapping[str, Any]:
        """Those settings, as JSON values that are equal if they mean the same. Before `open`."""
        raise NotImplementedError

    def cost_of(self, edit: Edit) -> str | None:
        """What `set_aside` would lose or repeat, as in "its totals are forgotten". Before `open`.

        The resume is then refused without `--resume`. None lets the edit take effect at once.
        """
        return None

    def set_aside(self, edit: Edit) -> None:
        """Deal with the state that no longer fits. Called just before `resume`."""


class VersionedInput:
    """For a source that can tell whether a new run would emit the same as the last."""

    def input_version(self) -> str | None:
        """Text that changes whenever the input does, or None if that is not known."""
        raise NotImplementedError


class Appends:
    """For a unit that adds to what earlier runs wrote, so that repeated input is there twice."""

    def appends_to(self) -> str | None:
        """The output's name, or None if a repeat would do no harm with these settings."""
        raise NotImplementedError


class Publishes:
    """For a unit that calls `ctx.publish`."""

    def publishes_to(self, topic: str) -> bool:
        """If true for the flow's own name, subscribers get these messages in place of its ticks."""
        raise NotImplementedError


class TakesEncoded:
    """For a unit that writes JSON Lines, so that worker processes can encode its events."""

    def takes_encoded(self) -> bool:
        """Whether all that this unit would do with events on `in` is to write their JSON Lines."""
        raise NotImplementedError

    def receive_encoded(self, data: bytes, count: int) -> None:
        """Take the JSON Lines of `count` events, in place of the events."""
        raise NotImplementedError
