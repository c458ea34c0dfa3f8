"""Keeps a replay, rerun or backfill from emitting a window that has only some of its events."""

from contextlib import suppress
from datetime import datetime

from flowkit import EARLIEST, Context, Letter, Redo, Refused, TimeRange, Watermark
from flowkit_units.micros import micros, moment
from flowkit_units.window.grid import Grid
from flowkit_units.window.windows import Windows


class PartialWindows:
    """Withholds the `size` windows of a backfill or rerun that also have ticks outside it."""

    def __init__(self, ctx: Context, redo: Redo) -> None:
        self._ctx, self._redo = ctx, redo
        self._saved = ctx.table("by period", bool)

    def note(self, at: int) -> None:
        """An event from before its tick shows that events have the times of the tick's period."""
        if self._redo.periodic and "" not in self._saved:
            cause = self._ctx.cause()
            if cause and moment(at) < cause.first:
                self._saved.put("", True)

    def withholds(self, window: TimeRange) -> bool:
        completing = self._ctx.completing_range(window, by_period="" in self._saved)
        if completing is None or self._ctx.force:
            return False
        if any(completing.start <= time < completing.end for time in _unmended(self._redo)):
            whole = _around([TimeRange(self._redo.start, self._redo.end), completing])
            raise Refused(f"{self._ctx.name}: {_would_be_partial(whole)}")
        self._ctx.note_withheld(completing)
        return True


def partial_rerun(ctx: Context, grid: Grid, redo: Redo) -> str | None:
    """To withhold the window of a failed tick would drop its dead letters and mend nothing."""
    ranges = []
    for window in {each for time in _unmended(redo) for each in _windows_at(grid, time)}:
        by_time, by_period = (ctx.completing_range(window, by_period=x) for x in (False, True))
        ranges += [by_time, by_period] if by_time and by_period else []
    return (
        _would_be_partial(_around([TimeRange(redo.start, redo.end), *ranges])) if ranges else None
    )


def closed_window(
    letter: Letter, windows: Windows, watermark: Watermark, time_field: str | None
) -> str | None:
    had_events = letter.of_earlier_run or watermark.mark > EARLIEST
    all_closed = letter.run_finished and had_events
    if not (all_closed or _has_closed(letter, windows, watermark, time_field)):
        return None
    head = "the event's window has closed, so a replay would give it a result of its own."
    if letter.cause is None:
        return head
    if letter.tick is None or windows.grid is None:
        return f'{head} Run its tick again with "flowkit rerun FLOW --failed".'
    options = _around(_windows_at(windows.grid, letter.tick)).as_options()
    return f'{head} Run the window\'s ticks again with "flowkit rerun FLOW {options}".'


def _has_closed(
    letter: Letter, windows: Windows, watermark: Watermark, time_field: str | None
) -> bool:
    """An event whose time cannot be told yet leaves by `late` if it turns out to be so."""
    time = letter.event.get(time_field) if time_field else letter.cause and letter.cause.last
    with suppress(ValueError, TypeError, OverflowError):
        at = micros(time or letter.tick, windows.zone)
        first_end = _windows_at(windows.grid, moment(at))[0].end if windows.grid else None
        end = micros(first_end, windows.zone) if first_end else windows.end_of(at)
        return not windows.layout.events and end <= watermark.mark
    return False


def _unmended(redo: Redo) -> list[datetime]:
    return [tick.time for tick in redo.ticks if tick.state not in ("ok", "handled")]


def _windows_at(grid: Grid, time: datetime) -> list[TimeRange]:
    numbers = grid.windows_over(grid.pane_at(micros(time)))
    return [TimeRange(moment(grid.start(n)), moment(grid.end(n))) for n in numbers]


def _around(ranges: list[TimeRange]) -> TimeRange:
    return TimeRange(min(each.start for each in ranges), max(each.end for each in ranges))


def _would_be_partial(completing: TimeRange) -> str:
    return (
        "a window would lack the events of other ticks. "
        f'Run them together with "flowkit rerun FLOW {completing.as_options()}".'
    )
