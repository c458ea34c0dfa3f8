import logging
from collections.abc import Callable, Iterable
from typing import Annotated, Any

from flowkit import (
    Aggregation,
    Duration,
    Event,
    Expression,
    Feed,
    FieldName,
    MakesFields,
    Operation,
    Positive,
    Step,
    TimeField,
    Zone,
    zone,
)
from flowkit_units.keyed.micros import NEVER, SECOND, length, micros, moment
from flowkit_units.keyed.progress import Arrivals, Progress, Watermark
from flowkit_units.lists import listed
from flowkit_units.window.aligned import AlignedWindows
from flowkit_units.window.counted import CountedWindows
from flowkit_units.window.formulas import check_formula
from flowkit_units.window.session_shortcut import SessionShortcut
from flowkit_units.window.sessions import Sessions
from flowkit_units.window.shortcut import Shortcut
from flowkit_units.window.windows import Layout, Windows

_EMITTED_AT_ONCE = 2048


class Window(Step):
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
    key: list[FieldName] | FieldName | None = None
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
    FLOWKIT_TIMEZONE, else UTC."""

    outputs = ("out", "late")
    failure_outputs = ("late",)
    timers_keep_running = False
    timeless = False

    def stateless(self) -> bool:
        return False

    def timeless_given(self, clock_field: str | None) -> bool:
        """Quiet closes nothing that the next event would not, if events keep the clock's time."""
        if self.count:
            return bool(self.time_field) and not self._idle()
        return clock_field is not None and self.time_field == clock_field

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
        self._layout = Layout(
            size=length(self.size),
            slide=length(self.slide or self.size),
            gap=length(self.gap),
            events=self.count or 0,
            timezone=str(zone(self.timezone)),
            key=listed(self.key),
            aggregate=self.aggregate,
        )
        self._layouts = self.ctx.table("layout", dict)
        saved = self._layouts.get("")
        self._shortcut: Shortcut | SessionShortcut | None = None
        self._entered = self._behind = self._explained = False
        self._build(Layout(**saved) if saved else self._layout)

    def begin(self) -> None:
        self._layouts.put("", self._layout._asdict())

    def resume(self) -> None:
        if _spelt(self._windows.layout) != _spelt(self._layout):
            self._start_over()
        self.ctx.wake()

    def _build(self, layout: Layout) -> None:
        self._windows: Windows
        if layout.events:
            self._progress = Progress(self.ctx)
            self._windows = CountedWindows(self.ctx, layout, self._progress, self._idle())
        else:
            self._progress = self._watermark()
            kind = Sessions if layout.gap else AlignedWindows
            self._windows = kind(self.ctx, layout, self._progress)

    def _watermark(self) -> Watermark:
        if not self.time_field:
            return Arrivals(self.ctx, 0, None, self._end_of)
        return Watermark(self.ctx, length(self.lateness), self._idle(), self._end_of)

    def _idle(self) -> int | None:
        applies = not self.count or "idle" in self.given_settings()
        return length(self.idle) if applies and self.idle else None

    def _end_of(self, at: int) -> int:
        return self._windows.end_of(at)

    def _start_over(self) -> None:
        self.ctx.log("Its settings have changed, so the windows that were open are closed early.")
        self._windows.close_all()
        self._build(self._layout)
        self.begin()

    # Taking events

    def operations(self) -> list[Operation]:
        windows, keys = self._windows, self._layout.key
        if isinstance(windows, AlignedWindows) and Shortcut.suits(windows.aggregates):
            self._shortcut = Shortcut(windows)
        elif isinstance(windows, Sessions) and Shortcut.suits(windows.aggregates):
            self._shortcut = SessionShortcut(windows, self._progress)
        arguments = map(self.ctx.expression, windows.aggregates.arguments)
        return [Feed([self._time(), *keys, *arguments], self._start_batch, self._shortcut)]

    def _time(self) -> str | TimeField | Expression:
        if not self.time_field:
            return self.ctx.expression("now()")
        if self.count:
            return self.ctx.expression(f"get({self.time_field!r})")
        spans = self._layout.size, self._layout.slide, length(self.lateness)
        seconds_decide = self._shortcut and not self._shortcut.timed
        if seconds_decide and not any(span % SECOND for span in spans):
            return TimeField(self.time_field)
        return self.time_field

    def _start_batch(self) -> Callable[..., str | None]:
        # A Filter fused before this may drop the whole batch, so only an event counts as input.
        self._release_shortcut()
        self._entered = False
        return self._add

    def _add(self, time: Any, *values: Any) -> str | None:
        windows, keys = self._windows, len(self._layout.key)
        self._release_shortcut()
        if not self._entered:
            self._entered = True
            self._progress.enter()
            self.ctx.wake()
        at = NEVER if self.count and time is None else micros(time, windows.zone)
        states = windows.aggregates.lift(values[keys:], 0 if self.count else at)
        if self._progress.on_trial and self._progress.retract(at):
            windows.close_all()
        if not windows.add(at, values[:keys], states):
            self._explain_lateness(at)
            return "late"
        self._progress.note(at)
        if windows.held > windows.limit:
            windows.make_room()
        elif self._shortcut and not self._progress.on_trial:
            self._shortcut.aim(time)
        return None

    def _explain_lateness(self, at: int) -> None:
        if not (self._explained or self.ctx.linked("late")):
            self._explained = True
            self.ctx.log(
                f"An event of {moment(at, self._windows.zone).isoformat()} came after its window "
                'had closed. If events can be out of order, say by how much in "lateness".',
                logging.WARNING,
            )

    def _release_shortcut(self) -> None:
        if self._shortcut and (newest := self._shortcut.release()) is not None:
            self._progress.note(newest)

    # Closing windows

    def pull(self) -> bool:
        windows, progress = self._windows, self._progress
        self._release_shortcut()
        progress.catch_up()
        windows.emit(progress.mark, _EMITTED_AT_ONCE)
        self._behind = windows.any_closed(progress.mark)
        if not self._behind:
            progress.plan(windows.next_end() if windows.held else None)
        return self._behind

    def timer(self, key: str) -> None:
        self._release_shortcut()
        self._progress.look_again()
        self.ctx.wake()

    def finish(self) -> None:
        self._release_shortcut()
        self._progress.finish(self._windows.last_end)
        self.ctx.wake()

    def flush(self) -> None:
        self._release_shortcut()
        self._progress.flush()
        self._windows.flush()

    def queued(self) -> int:
        return self._windows.held if self._behind else 0

    def status(self) -> Event:
        return {"open_windows": self._windows.held}


def _spelt(layout: Layout) -> tuple[Layout, list[str]]:
    """Equal only if the aggregates are in the same order too, as their states are."""
    return layout, list(layout.aggregate)
