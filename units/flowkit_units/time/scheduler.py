from collections.abc import Iterable
from typing import Annotated, Any, Literal

from flowkit import FlowError, Loaded, MakesFields, Schedule
from flowkit_units.time.schedule_objects import with_schedules_written_out
from flowkit_units.time.ticker import Ticker
from flowkit_units.time.timetable import Timetable


class Scheduler(Ticker):
    """Emit a tick at each instant of a schedule, and catch up on those that were missed.

    `do` starts the ticks, which carry its fields, and `stop` ends them.
    """

    cron: Loaded[str] | None = None
    """One cron expression, such as `0 9 * * MON-FRI`. Give this or `schedules`."""
    schedules: Annotated[Loaded[list[str | dict[str, Any]]] | None, MakesFields()] = None
    """A list of cron expressions and of objects with `cron`, `interval` (with `day` and `time`),
    `every` or `at`. An object may have its own `timezone`, and `fields` to add to its ticks."""
    dialect: Literal["unix", "quartz", "spring", "aws", "croniter"] | None = None
    """How to read cron expressions. By default their shape decides."""

    needs_clock = False

    def given_settings(self) -> dict[str, Any]:
        return with_schedules_written_out(super().given_settings())

    def entries(self) -> list[Any]:
        return [self.cron] if self.schedules is None else self.schedules

    def timetable(self) -> Timetable:
        return Timetable(self.entries(), self.timezone, self.dialect)

    def problems(self) -> Iterable[tuple[str, str]]:
        if self.cron is None and self.schedules is None:
            yield "cron", 'Scheduler needs "cron", such as "0 9 * * *", or "schedules".'
        elif self.cron is not None and self.schedules is not None:
            yield "cron", 'cannot stand beside "schedules". Move it into that list.'
        else:
            yield from self._schedule_problems()
        yield from super().problems()

    def warnings(self) -> Iterable[tuple[str, str]]:
        schedule = self._schedule()
        for warning in schedule.warnings:
            yield self._setting, warning
        for at in schedule.at_instants:
            if self.start is not None and at < self.read_instant(self.start):
                yield "schedules", f"{at.isoformat()} is before the start, so it does not fire."
        yield from super().warnings()

    def endless(self) -> bool:
        return super().endless() and self._schedule().endless

    @property
    def _setting(self) -> str:
        return "cron" if self.schedules is None else "schedules"

    def _schedule(self) -> Schedule:
        return Schedule(self.entries(), timezone=self.timezone, dialect=self.dialect)

    def _schedule_problems(self) -> Iterable[tuple[str, str]]:
        try:
            self._schedule()
        except FlowError as error:
            for problem in error.problems:
                if problem.where not in ("timezone", "dialect"):  # those are reported on their own
                    place = "" if self.schedules is None else problem.where
                    yield self._setting + place, problem.message
