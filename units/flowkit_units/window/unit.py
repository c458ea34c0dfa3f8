import logging
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import Annotated, Any

from flowkit import (
    EARLIEST,
    Aggregation,
    Duration,
    Edit,
    Event,
    Expression,
    Feed,
    FieldName,
    FieldNames,
    GuardsRecovery,
    Letter,
    MakesFields,
    Operation,
    Positive,
    Redo,
    Stateful,
    Step,
    Summarises,
    Table,
    TimeField,
    Zone,
    zone,
)
from flowkit_units.lists import listed
from flowkit_units.micros import SECOND, length, micros, moment
from flowkit_units.window.aligned import AlignedWindows
from flowkit_units.window.counted import CountedWindows
from flowkit_units.window.fast_path import FastPath, fast_path_for
from flowkit_units.window.formulas import as_text, check_formula
from flowkit_units.window.grid import differs_from_epoch
from flowkit_units.window.recovery import PartialWindows, closed_window, partial_rerun
from flowkit_units.window.sessions import Sessions
from flowkit_units.window.windows import Layout, Windows

_EMITTED_AT_ONCE = 2048


class Window(Step, Stateful, GuardsRecovery, Summarises):
    """Group events by key and time, and emit one event of aggregates for each group.

    It has the key fields, `start`, `end` and the aggregates. A window closes once the events' own
    time has passed its end, and at the end of input. An event whose windows are all closed leaves
    by `late`.
    """

    size: Duration | None = None
    """How long each window is. Give one of `size`, `gap` and `count`."""
    slide: Duration | None = None
    """With `size`: how often a window starts, so that they overlap."""
    gap: Duration | None = None
    """Make sessions, each of which ends this long after its last event."""
    count: Positive | None = None
    """Make a window of every so many events."""
    key: FieldNames | None = None
    """The fields whose values each get windows of their own."""
    aggregate: Annotated[dict[str, Aggregation], MakesFields()] = {"count": "count()"}
    """For each field to emit, `count()` or one of `count`, `sum`, `min`, `max`, `mean`, `first`,
    `last`, `collect` and `distinct` of an expression, as in `sum(bytes / 1024)`. They can be
    combined, as in `round(sum(bytes) / count())`."""
    time_field: FieldName | None = "time"
    """The field with the event's time. With null, it is the time at which the event arrives."""
    lateness: Duration = "0s"
    """How far events may be out of order. Windows stay open for this much longer."""
    idle: Duration | None = "5s"
    """Once a live source has been quiet for this long, the clock closes windows in its place.
    With null, only events do. A count window is cut short by quiet only if this is given."""
    timezone: Zone | None = None
    """Where whole days begin, and the zone of times with no offset. By default
    FLOWKIT_TIMEZONE, else UTC. If it is given, windows that divide a day follow its clock too."""

    outputs = ("out", "late")
    failure_outputs = ("late",)

    @property
    def needs_clock(self) -> bool:  # type: ignore[override]
        return not self.time_field or bool(self.count and self._idle())

    def stateless(self) -> bool:
        return False

    def problems(self) -> Iterable[tuple[str, str]]:
        given = [name for name in ("size", "gap", "count") if getattr(self, name) is not None]
        if not given:
            yield "size", 'a Window needs "size" (such as "1m"), "gap" or "count".'
        for name in given[1:]:
            yield name, f'a Window takes "{given[0]}" or "{name}", not both.'
        for name in ("size", "slide", "gap", "idle"):
            if getattr(self, name) is not None and not length(getattr(self, name)):
                yield name, "this must be longer than no time."
        if self.slide is not None and self.size is None:
            yield "slide", 'only windows with a "size" can slide.'
        elif length(self.slide) > length(self.size):
            yield "slide", 'this is longer than "size", so some events would be in no window.'
        yield from self._field_problems()

    def _field_problems(self) -> Iterable[tuple[str, str]]:
        keys = listed(self.key)
        for field in ("start", "end"):
            if field in keys:
                yield "key", f'a window has its own "{field}". Rename the field with a Map first.'
        for field, source in self.aggregate.items():
            if field in (*keys, "start", "end"):
                yield (
                    f"aggregate.{field}",
                    f'a window already has a "{field}". Choose another name.',
                )
            try:
                check_formula(field, source)
            except ValueError as error:
                yield f"aggregate.{field}", str(error)

    # Starting

    def open(self) -> None:
        size, slide = length(self.size), length(self.slide or self.size)
        self._layout = Layout(
            size=size,
            slide=slide,
            gap=length(self.gap),
            events=self.count or 0,
            timezone=str(zone(self.timezone)),
            key=listed(self.key),
            aggregate={field: as_text(source) for field, source in self.aggregate.items()},
            local=bool(self.timezone) and differs_from_epoch(size, slide, zone(self.timezone)),
        )
        self._layouts = self.ctx.table("layout", dict)
        self._causes: Table[Any] = self.ctx.table("cause", object)
        saved = self._layouts.get("")
        self._fast_path: FastPath | None = None
        self._arrival: int | None = None
        """The flow time of the batch that is being added, once it has had an event."""
        self._behind = self._explained = self._has_decimals = False
        self._partial = self.ctx.redo and PartialWindows(self.ctx, self.ctx.redo)
        self._build(Layout(**saved) if saved else self._layout)
        self.ctx.holds_events(lambda: self._windows.span(), reorders=False)

    def begin(self) -> None:
        self._layouts.put("", self._layout._asdict())

    def state_settings(self) -> Mapping[str, Any]:
        """`resume` compares the others, since the old windows are closed in their own layout."""
        return {"time_field": self.time_field or None}

    def set_aside(self, edit: Edit) -> None:
        self._start_over()

    def resume(self) -> None:
        if _comparable(self._windows.layout) != _comparable(self._layout):
            self._start_over()
        self._plan()

    def _build(self, layout: Layout) -> None:
        ctx = self.ctx
        if layout.events or not self.time_field:
            self._watermark = ctx.flow_watermark(self._on_advance)
        else:
            self._watermark = ctx.event_watermark(
                self._on_advance, self.time_field, length(self.lateness), self._idle(), self._end_of
            )
        self._windows: Windows
        if layout.events:
            self._windows = CountedWindows(ctx, layout, self._watermark, self._idle())
        else:
            kind = Sessions if layout.gap else AlignedWindows
            self._windows = kind(ctx, layout, self._watermark)
        self._windows.aggregates.use_functions(self.aggregate)
        if self._partial and isinstance(self._windows, AlignedWindows):
            self._windows.withholds = self._partial.withholds

    def _idle(self) -> int | None:
        applies = not self.count or "idle" in self.given_settings()
        return length(self.idle) if applies and self.idle else None

    def _end_of(self, at: int) -> int:
        return self._windows.end_of(at)

    def _start_over(self) -> None:
        self.ctx.log("Its settings have changed, so the windows that were open are closed early.")
        self.ctx.adopt_cause(self._causes.get(""))
        self._windows.close_all()
        self.ctx.wake()
        self._build(self._layout)
        self.begin()

    def replay_obstacle(self, letter: Letter) -> str | None:
        return closed_window(letter, self._windows, self._watermark, self.time_field)

    def redo_obstacle(self, redo: Redo) -> str | None:
        if grid := self._windows.grid:
            return partial_rerun(self.ctx, grid, redo)
        lack = self.ctx.left_out("in")
        return lack and lack.reason

    # Taking events

    def operations(self) -> list[Operation]:
        windows, keys = self._windows, self._layout.key
        self._fast_path = fast_path_for(windows, self._watermark, by_arrival=not self.time_field)
        arguments = map(self.ctx.expression, windows.aggregates.arguments)
        return [Feed([self._time(), *keys, *arguments], self._start_batch, self._fast_path)]

    def _time(self) -> str | TimeField | Expression:
        if not self.time_field:
            return self.ctx.expression("null")
        if self.count:
            return self.ctx.expression(f"get({self.time_field!r})")
        spans = self._layout.size, self._layout.slide, length(self.lateness)
        seconds_decide = self._fast_path and not self._fast_path.timed
        if seconds_decide and not any(span % SECOND for span in spans):
            return TimeField(self.time_field)
        return self.time_field

    def _start_batch(self) -> Callable[..., str | None]:
        # A Filter fused before this may drop the whole batch, so only an event counts as input.
        self._end_fast_path()
        self._arrival = None
        return self._add

    def _add(self, time: Any, *values: Any) -> str | None:
        windows, watermark, keys = self._windows, self._watermark, len(self._layout.key)
        self._end_fast_path()
        if self._arrival is None:
            self._arrival = windows.now = watermark.enter()
            self._hold_newest_cause()
            self.ctx.wake()
        if not self.time_field:
            time = moment(self._arrival)
        at = EARLIEST if self.count and time is None else micros(time, windows.zone)
        if self._partial:
            self._partial.note(at)
        states = windows.aggregates.lift(values[keys:], 0 if self.count else at)
        if watermark.on_trial and watermark.retract(at):
            windows.close_all()
        if not windows.add(at, values[:keys], states):
            self._explain_lateness(at)
            return "late"
        watermark.note(at)
        if windows.held > windows.limit:
            windows.make_room()
        elif self._fast_path and not watermark.on_trial:
            # The fast path's `+` would round a sum of Decimals to Python's 28 digits.
            self._has_decimals |= Decimal in map(type, values[keys:])
            if not self._has_decimals:
                self._fast_path.point_at(time, at)
        return None

    def _hold_newest_cause(self) -> None:
        """The results follow from the newest cause that has fed the open windows."""
        held, newest = self._causes.get(""), self.ctx.hold_cause()
        self.ctx.release_cause(held)
        if newest != held:
            self._causes.put("", newest)

    def _explain_lateness(self, at: int) -> None:
        if not (self._explained or self.ctx.linked("late")):
            self._explained = True
            self.ctx.log(
                f"An event of {moment(at, self._windows.zone).isoformat()} came after its window "
                'had closed. If events can be out of order, say by how much in "lateness".',
                logging.WARNING,
            )

    def _end_fast_path(self) -> None:
        if self._fast_path and (newest := self._fast_path.release()) is not None:
            self._watermark.note(newest)

    # Closing windows

    def pull(self) -> bool:
        self._end_fast_path()
        self._watermark.catch_up()
        mark = self._watermark.mark
        self.ctx.adopt_cause(self._causes.get(""))
        self._windows.emit(mark, _EMITTED_AT_ONCE)
        if not self._windows.held and "" in self._causes:
            self.ctx.release_cause(self._causes.pop(""))
        self._behind = self._windows.any_closed(mark)
        if not self._behind:
            self._plan()
        return self._behind

    def _plan(self) -> None:
        self._watermark.plan(self._windows.next_end() if self._windows.held else None)

    def _on_advance(self) -> None:
        self._end_fast_path()
        self.ctx.wake()

    def finish(self) -> None:
        self._end_fast_path()
        self._watermark.finish(self._windows.last_end)
        self.ctx.wake()

    def flush(self) -> None:
        self._end_fast_path()
        self._windows.flush()

    def queued(self) -> int:
        return self._windows.held if self._behind else 0

    def status(self) -> Event:
        return {"open_windows": self._windows.held}


def _comparable(layout: Layout) -> tuple[Layout, list[str]]:
    """Equal only if the aggregates are in the same order too, as their states are."""
    return layout, list(layout.aggregate)
