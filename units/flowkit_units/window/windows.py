"""What the kinds of window have in common."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from flowkit import Context, Event, zone
from flowkit_units.keyed.journal import Journal, check_fits
from flowkit_units.keyed.micros import FOREVER, NEVER
from flowkit_units.keyed.progress import Progress
from flowkit_units.window.aggregates import Aggregates
from flowkit_units.window.deadlines import Deadlines

Cell = list[Any]
"""What is kept for one key: the aggregates' states, the key's values, and perhaps more."""


class Layout(NamedTuple):
    """The settings without which saved windows cannot be read. Durations are in microseconds."""

    size: int
    slide: int
    gap: int
    events: int
    timezone: str
    key: list[str]
    aggregate: dict[str, str]


class Windows(ABC):
    """The windows that have not been emitted yet."""

    def __init__(self, ctx: Context, layout: Layout, progress: Progress) -> None:
        self.layout = layout
        self.zone = zone(layout.timezone)
        self.aggregates = Aggregates(ctx, layout.aggregate)
        self.last_end = NEVER
        """The mark at which all of them are closed."""
        self.held = 0
        """How many cells there are."""
        self.limit = ctx.limits.keys
        self._ctx, self._progress = ctx, progress
        self._table = ctx.table("cells", list)
        bounds = [*layout.key, "start", "end"]
        self._fields = bounds + [each.field for each in self.aggregates.each]
        self._final_fields = bounds + list(layout.aggregate)
        self._restore()

    @abstractmethod
    def add(self, at: int, key: Sequence[Any], states: list[Any]) -> bool:
        """Take an event, unless it is late. Then, and on an error, nothing changes."""

    @abstractmethod
    def next_end(self) -> int | None:
        """The mark at which `emit` next has something to do."""

    @abstractmethod
    def emit(self, mark: int, most: int) -> None:
        """Emit some of the windows that end at or before the mark, earliest first."""

    @abstractmethod
    def flush(self) -> None: ...

    @abstractmethod
    def _restore(self) -> None: ...

    def end_of(self, at: int) -> int:
        """The end of the last window that an event of this time makes."""
        return at + self.layout.gap

    def any_closed(self, mark: int) -> bool:
        end = self.next_end()
        return end is not None and end <= mark

    def close_all(self) -> None:
        """Emit every window as it stands, and forget how far time had got."""
        while self.any_closed(FOREVER):
            self.emit(FOREVER, self.limit)
        self.flush()
        self._ctx.table("position", list).discard("")
        self.last_end = NEVER
        self._restore()

    def make_room(self) -> None:
        """Emit at once, if closed windows would otherwise overfill the table at a checkpoint."""
        while self._crowded() and self.any_closed(self._progress.mark):
            self.emit(self._progress.mark, 1)

    def _crowded(self) -> bool:
        return self.held > self.limit

    def _admit(self, at: int, key: Sequence[Any]) -> list[Any]:
        """Check that there can be a new cell, and give its key as it is stored."""
        if self.held >= self.limit and self._open_at(self._progress.mark_after(at)) >= self.limit:
            raise OverflowError(f"the unit already holds {self.limit:,} open windows (limits.keys)")
        stored = list(key)
        check_fits(stored)
        return stored

    @abstractmethod
    def _open_at(self, mark: int) -> int:
        """How many cells count against the limit. Those that only wait to be emitted do not."""

    def _emit(
        self, start: datetime | None, end: datetime | None, groups: Iterable[Sequence[Cell]]
    ) -> None:
        """Emit one window for each group of cells, which have the same key."""
        fields, results, events = self._fields, self.aggregates.results, []
        keys = slice(len(self.aggregates.each), len(self.aggregates.each) + len(self.layout.key))
        for cells in groups:
            values = [*cells[0][keys], start, end]
            try:
                events.append(dict(zip(fields, values + results(cells))))  # noqa: B905 - quicker
            except (ValueError, ArithmeticError) as error:
                self._ctx.fail(dict(zip(fields, values, strict=False)), error)
        self._ctx.emit_batch(
            "out", self._calculated(events) if self.aggregates.formulas else events
        )

    def _calculated(self, events: list[Event]) -> list[Event]:
        calculated = []
        for event in events:
            try:
                calculated.append(self.aggregates.with_formulas(event, self._final_fields))
            except Exception as error:
                self._ctx.fail(event, error)
        return calculated


class KeyedWindows(Windows):
    """Windows whose bounds depend on the events of their key."""

    def _restore(self) -> None:
        self._journal = Journal.only(self._table)
        self.cells = self._journal.cells
        self._deadlines = Deadlines()
        for key, cell in self.cells.items():
            self._recall(key, cell)

    def next_end(self) -> int | None:
        return self._deadlines.earliest()

    def emit(self, mark: int, most: int) -> None:
        for _ in range(most):
            if not self._deadlines.any_due(mark):
                return
            key = self._deadlines.pop()
            self._close(key, self.cells[key])

    def flush(self) -> None:
        self._journal.flush()

    def _open_at(self, mark: int) -> int:
        return 0 if self.any_closed(mark) else self.held

    @abstractmethod
    def _recall(self, key: Hashable, cell: Cell) -> None:
        """Count a restored cell, and set its deadline."""

    @abstractmethod
    def _close(self, key: Hashable, cell: Cell) -> None:
        """Act on a key's deadline."""
