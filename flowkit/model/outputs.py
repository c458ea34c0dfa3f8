"""What a unit remembers of the ticks that it has written, so that none is doubled or lost."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from flowkit.model.state import Cause, Key, Span
from flowkit.values import Event


class Stretch(NamedTuple):
    """Consecutive ticks of one unit, whose rows an output was given. Times are in microseconds."""

    source: str
    first: int
    last: int
    series: int
    """Names the unbroken sequence of ticks that these are part of. It is when that began."""
    run: str
    summarised: bool = False
    """Whether each row stands for many ticks. Then `first` is the first of the series."""
    windows: Span | None = None
    """For such rows, the times that their windows cover, if those do not depend on the run."""
    key: Key | None = None
    """That of its ticks, if they all have the same."""

    @classmethod
    def restored(cls, stored: Sequence[Any]) -> "Stretch":
        stretch = cls(*stored)
        return stretch._replace(windows=stretch.windows and tuple(stretch.windows))  # type: ignore[arg-type]


class Gap(NamedTuple):
    """Ticks of a series of which some rows have not reached a unit."""

    source: str
    first: int
    last: int
    series: int
    run: str
    state: Literal["open", "failed", "handled"]
    has_rows: bool
    """Whether other rows of those ticks have, or may have."""
    key: Key | None = None


class OutputLog(Protocol):
    """One unit's record of its outputs, each of which it knows by a name such as a path.

    A flow's live run, backfills and reruns share it. Changes commit with the next checkpoint, and
    are kept for good. Without state, nothing is kept.
    """

    main_run: str
    """The name of the flow's own run, of which this one may be a backfill or a rerun."""
    launched: int
    """When this run began, by the machine's clock."""
    fresh: bool
    """Whether this run began with `--fresh`."""
    guarded: bool
    """False for a unit that only failures reach, which refuses no recovery."""

    # The rows that are being handled

    def position(self, events: Sequence[Event] = ()) -> Stretch | None:
        """Their ticks, if they have any. Of a range, `events` may show which part they are from."""

    def is_replayed(self) -> bool:
        """Whether a dead letter of their cause has been replayed."""

    def count_rows(self, count: int) -> None:
        """Note that so many of them were accepted."""

    # Outputs

    def add(self, output: str, stretch: Stretch) -> None: ...

    def join(self, stretches: list[Stretch], new: Stretch) -> bool:
        """Add a stretch to a list of the unit's own, as `add` would. Says if that changed."""

    def stretches(self, output: str) -> list[Stretch]: ...

    def outputs(self) -> dict[str, list[Stretch]]:
        """The committed stretches of each output."""

    def facts(self, output: str) -> dict[str, Any] | None:
        """What any run has last given to `set_facts`."""

    def set_facts(self, output: str, facts: dict[str, Any]) -> None: ...

    def forget(self, output: str | None = None, *, keep_new: bool = False) -> bool:
        """Forget one output or all, and say whether anything was stored of it.

        `keep_new` spares what was added since the last checkpoint.
        """

    # Ticks

    def gaps(self) -> list[Gap]:
        """Those of all runs, as they were last committed."""

    def queued(self) -> list[Stretch]:
        """The ticks of which the unit held events at any run's last commit, and not for a retry."""

    def had_rows(self, source: str, time: int, series: int, key: Key | None) -> bool | None:
        """Whether the unit accepted rows of a tick. None if the history cannot tell."""

    def began(self, cause: Cause) -> int:
        """When an attempt began, by the machine's clock."""

    def standing(self, cause: str, port: str) -> Literal["open", "failed", "ended"]:
        """Whether a cause, given by its id, is held upstream, or has failed before this input."""

    def reaches(self, port: str, source: str | None = None) -> bool:
        """Whether the ticks of a unit can reach an input, or without one if anything is linked."""

    def is_scheduled(self, source: str | None = None) -> bool:
        """Whether a unit, or without one any upstream, has a schedule."""

    def split_ranges(self, source: str, times: Iterable[int]) -> None:
        """Keep the ticks before each time from sharing a cause with those from that time on."""

    def replay_may_mend(self, gap: Gap) -> bool:
        """Whether its run has dead letters, and the flow only outputs that could refuse them."""

    # Other runs

    def is_running(self, run: str) -> bool: ...

    def rival(self) -> str | None:
        """A backfill or rerun that is running now, over a range that overlaps this run's."""


class Summarises:
    """For a unit whose results each stand for many ticks. It may use `ctx.emit_window`."""


class ScreensBatches:
    """For a `Call` with a `batch_size` that acts by the cause of its events, as `ctx` gives it."""

    def screen(self, events: list[Event]) -> list[Event]:
        """Those of the arriving events that are to be queued. Deal with the others here."""
        return events

    def succeeded(self, events: list[Event]) -> None:
        """Learn that these are about to leave by the first output."""
