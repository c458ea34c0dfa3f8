"""What the kinds of window have in common."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterable, Sequence
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple

from flowkit import EARLIEST, LATEST, Context, Event, Watermark, check_fits, zone
from flowkit_units.window.aggregates import Aggregates
from flowkit_units.window.grid import Grid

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
    local: bool = False
    """Whether windows shorter than a day follow the zone's clock, and not the epoch."""


class Windows(ABC):
    """The windows that have not been emitted yet."""

    grid: Grid | None = None
    """Where windows begin and end, if that is the same for every key."""

    def __init__(self, ctx: Context, layout: Layout, watermark: Watermark) -> None:
        self.layout = layout
        self.zone = zone(layout.timezone)
        self.aggregates = Aggregates(ctx, layout.aggregate)
        self.last_end = EARLIEST
        """The mark at which all of them are closed."""
        self.now = EARLIEST
        """The flow time of the batch that is being added."""
        self.held = 0
        """How many cells there are."""
        self.limit = ctx.limits.keys
        self._ctx, self._watermark = ctx, watermark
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

    def flush(self) -> None:  # noqa: B027 (most kinds have all their state in tables)
        """Store what is kept outside the tables."""

    @abstractmethod
    def _restore(self) -> None: ...

    def end_of(self, at: int) -> int:
        """The end of the last window that an event of this time makes."""
        return at + self.layout.gap

    def span(self) -> tuple[int, int] | None:
        """The ends of the first and the last window, which bound the times that they will emit."""
        first = self.next_end() if self.held else None
        return None if first is None else (first, max(first, self.last_end))

    def any_closed(self, mark: int) -> bool:
        end = self.next_end()
        return end is not None and end <= mark

    def close_all(self) -> None:
        """Emit every window as it stands, and forget how far time had got."""
        while self.any_closed(LATEST):
            self.emit(LATEST, self.limit)
        self.flush()
        self._ctx.table("position", list).discard("")
        self.last_end = EARLIEST
        self._restore()

    def make_room(self) -> None:
        """Emit closed windows at once, so that they do not pile up within a batch."""
        while self.held > self.limit and self.any_closed(self._watermark.mark):
            self.emit(self._watermark.mark, 1)

    def _admit(self, at: int, key: Sequence[Any]) -> list[Any]:
        """Check that there can be a new cell, and give its key as it is stored."""
        if self.held >= self.limit and self._open_at(self._watermark.mark_after(at)) >= self.limit:
            raise OverflowError(f"the unit already holds {self.limit:,} open windows (limits.keys)")
        stored = list(key)
        check_fits(stored)
        return stored

    @abstractmethod
    def _open_at(self, mark: int) -> int:
        """How many cells count against the limit. Those that only wait to be emitted do not."""

    def _emit(
        self,
        start: datetime | None,
        end: datetime | None,
        groups: Iterable[Sequence[Cell]],
        span: tuple[int, int] | None = None,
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
        if self.aggregates.formulas or self.aggregates.functions:
            events = self._calculated(events)
        if span:
            self._ctx.emit_window("out", events, span)
        else:
            self._ctx.emit_batch("out", events)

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
        self.cells = self._ctx.table("cells", list, expires=self._deadline, order=in_order)
        for _, cell in self.cells.items():
            self._count_in(cell)

    def next_end(self) -> int | None:
        return self.cells.next_expiry()

    def emit(self, mark: int, most: int) -> None:
        for key in islice(self.cells.expired(mark), most):
            self._close(key, self.cells[key])

    def _open_at(self, mark: int) -> int:
        return 0 if self.any_closed(mark) else self.held

    @abstractmethod
    def _count_in(self, cell: Cell) -> None:
        """Take account of a restored cell."""

    @abstractmethod
    def _deadline(self, cell: Cell) -> int: ...

    @abstractmethod
    def _close(self, key: Hashable, cell: Cell) -> None:
        """Act on a key's deadline."""


def in_order(keys: Collection[Any]) -> list[Any]:
    try:
        return sorted(keys)
    except TypeError:
        return sorted(keys, key=_rank)


def _rank(key: Any) -> tuple[int, Any]:
    """Lets keys of any kind be sorted: whole numbers, then text, then the rest."""
    if type(key) is tuple:
        return 2, tuple(map(_rank, key))
    return type(key) is str, key
