"""The settings that Scheduler and Generator share."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from flowkit import (
    Duration,
    Event,
    FieldName,
    Instant,
    Positive,
    Unit,
    VersionedInput,
    Zone,
    duration,
    stated_instant,
    zone,
)
from flowkit_units.time.series import Series
from flowkit_units.time.timetable import MICROSECOND, Timetable

_JUST_DUE = timedelta(minutes=2)  # allows for a late `--due` launch and a cold start


class TickSettings(Unit, VersionedInput):
    timezone: Zone | None = None
    """The IANA zone of the schedule, and of instants without an offset. By default it is
    FLOWKIT_TIMEZONE, else UTC."""
    autostart: bool | None = None
    """Whether to start with the run. By default it does unless `do` is linked."""
    time_field: FieldName | None = "time"
    """The field for the scheduled instant. `""` or null leaves it out."""
    counter_field: FieldName | None = "counter"
    """The field for the tick's number, from 0. `""` or null leaves it out."""
    previous_field: FieldName | None = None
    """The field for the schedule's instant before this one. A tick then closes the period
    [previous, time), and ticks cover (start, end]."""
    start_field: FieldName | None = None
    """The field of a `do` event that holds the start."""
    end_field: FieldName | None = None
    """The field of a `do` or `stop` event that holds the end. It may be absent."""
    start: Instant | None = None
    """Ticks begin here, by default now. Those of the past are emitted at once."""
    end: Instant | None = None
    """Ticks end before this instant."""
    limit: Positive | None = None
    """Stop after this many ticks. Those that `catch_up` skips count too."""
    catch_up: Literal["all", "latest", "none"] = "all"
    """Which of the ticks missed while the flow was down or paused to emit."""
    catch_up_window: Duration | None = None
    """Skip missed ticks that are older than this."""
    jitter: Duration | None = None
    """Fire each tick at random up to this much later. Its time is unchanged."""
    deadline: Duration | None = None
    """A tick that has not ended well this long after its time leaves by `overdue`."""
    overlap: Literal["allow", "wait", "skip"] = "allow"
    """What a tick does while an earlier one is running or waits for a retry. Missed and backfilled
    ticks are never skipped: they wait."""

    def entries(self) -> list[Any]:
        """The schedule, as `Schedule` takes it."""
        raise NotImplementedError

    def timetable(self) -> Timetable:
        return Timetable(self.entries(), self.timezone, None)

    def alignment(self) -> datetime | None:
        """An instant on which `every` entries tick, wherever they start."""
        return None

    def problems(self) -> Iterable[tuple[str, str]]:
        taken: dict[str, str] = {}
        for setting in ("time_field", "counter_field", "previous_field"):
            if (name := getattr(self, setting)) and taken.setdefault(name, setting) != setting:
                yield setting, f'"{name}" is already the {taken[name]}. Choose another name.'
        try:
            zone(self.timezone)
        except ValueError as error:
            yield "timezone", str(error)
            return
        bounds = []
        for setting in (name for name in ("start", "end") if getattr(self, name) is not None):
            try:
                bounds.append(self.read_instant(getattr(self, setting)))
                check_range(bounds[0], bounds[-1])
            except ValueError as error:
                yield setting, str(error)

    def warnings(self) -> Iterable[tuple[str, str]]:
        if self.catch_up == "none" and self.catch_up_window is not None:
            yield "catch_up_window", 'has no effect, since catch_up is "none".'
        if self.previous_field and self.may_drop_missed():
            yield "previous_field", "the periods of ticks that catch_up skips are never covered."

    def endless(self) -> bool:
        return self.end is None and self.limit is None

    def input_version(self) -> str | None:
        is_fixed = self.autostart and self.start is not None
        return repr((self.entries(), self.start, self.end, self.limit)) if is_fixed else None

    def trigger_problem(self) -> str | None:
        if not self.previous_field:
            return None
        return (
            'its ticks close periods ("previous_field"), and an extra one would overlap them. '
            'To do a period again, use "flowkit rerun".'
        )

    def ticks_near(self, start: datetime, end: datetime) -> list[datetime] | None:
        timetable, shift = self.timetable(), self.shift()
        anchor = self.alignment() or (
            start if self.start is None else self.read_instant(self.start)
        )
        after = next((times[0] for times, _ in timetable.chunks(start + shift, anchor)), None)
        if after and after < end + shift:
            return None
        return [tick for tick in (timetable.before(start + shift, anchor), after) if tick]

    def tick_from(self, time: datetime, anchor: datetime) -> datetime | None:
        shift = self.shift()
        if self.start is not None:
            anchor = self.read_instant(self.start)
            time = max(time, anchor + shift)
        chunks = self.timetable().chunks(time, self.alignment() or anchor)
        tick = next((times[0].astimezone(UTC) for times, _ in chunks), None)
        ended = tick and self.end is not None and tick >= self.read_instant(self.end) + shift
        return None if ended else tick

    def closes_periods(self) -> bool:
        return bool(self.previous_field)

    def shift(self) -> timedelta:
        """A microsecond if ticks close periods, which turns [start, end) into (start, end]."""
        return MICROSECOND if self.previous_field else timedelta()

    def may_drop_missed(self) -> bool:
        return self.catch_up != "all" or self.catch_up_window is not None

    def drop_missed(self, series: Series, since: datetime, until: datetime) -> None:
        """Mark the ticks of an outage that `catch_up` leaves out."""
        window = None if self.catch_up_window is None else duration(self.catch_up_window)
        if self.catch_up == "none":
            window = series.rules.jitter + (_JUST_DUE if self.ctx.due else timedelta())
        series.drop_missed(since, until, only_latest=self.catch_up != "all", window=window)

    # Instants in settings and events

    def read_instant(self, value: object, timezone: str | None = None) -> datetime:
        return stated_instant(value, timezone or self.timezone)

    def start_in(self, event: Event, timezone: str | None = None) -> datetime | None:
        if not self.start_field:
            return None
        if self.start_field not in event:
            raise ValueError(f'the event has no field "{self.start_field}" to hold the start')
        return self._instant_in(event, self.start_field, timezone)

    def end_in(self, event: Event, timezone: str | None = None) -> datetime | None:
        if not self.end_field or event.get(self.end_field) in (None, ""):
            return None
        return self._instant_in(event, self.end_field, timezone)

    def _instant_in(self, event: Event, field: str, timezone: str | None) -> datetime:
        try:
            return self.read_instant(event[field], timezone)
        except ValueError as error:
            raise ValueError(f'field "{field}": {error}') from None


def check_range(start: datetime, end: datetime) -> None:
    if end < start:
        raise ValueError(f"the end, {end.isoformat()}, is before the start, {start.isoformat()}.")
