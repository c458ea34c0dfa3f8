from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal

from flowkit import (
    Edit,
    Event,
    FieldName,
    FlowError,
    Key,
    Loaded,
    MakesFields,
    Schedule,
    SharesTable,
    Stateful,
)
from flowkit_units.lists import listed
from flowkit_units.time.schedule_objects import with_schedules_written_out
from flowkit_units.time.ticker import Ticker
from flowkit_units.time.timetable import Timetable

if TYPE_CHECKING:  # the package is imported where it is needed, to spare other flows the time
    from flowkit_units.time.keyed.definitions import Definitions


class Scheduler(Ticker, SharesTable, Stateful):
    """Emit a tick at each instant of a schedule, and catch up on those that were missed.

    `do` starts the ticks, which carry its fields, and `stop` ends them. With `key` it holds a
    schedule for each key, which `do` sets, `stop` removes, and `pause` and `unpause` hold.
    """

    cron: Loaded[str] | None = None
    """One cron expression, such as `0 9 * * MON-FRI`. Give this or `schedules`."""
    schedules: Annotated[Loaded[list[str | dict[str, Any]]] | None, MakesFields()] = None
    """A list of cron expressions and of objects with `cron`, `interval` (with `day` and `time`),
    `every` or `at`. An object may have its own `timezone`, and `fields` to add to its ticks."""
    dialect: Literal["unix", "quartz", "spring", "aws", "croniter"] | None = None
    """How to read cron expressions. By default their shape decides."""
    key: FieldName | None = None
    """The field that says whose schedule an event sets, and whose tick this is. Each key has its
    own counter, catch-up, overlap and history."""
    cron_field: FieldName | None = None
    """With `key`: the field of a `do` event that holds its schedule, in place of the unit's."""
    timezone_field: FieldName | None = None
    """With `key`: the field of a `do` event that holds its zone, in place of `timezone`."""

    needs_clock = False

    def given_settings(self) -> dict[str, Any]:
        return with_schedules_written_out(super().given_settings())

    def entries(self) -> list[Any]:
        return listed(self.cron) if self.schedules is None else self.schedules

    def timetable(self) -> Timetable:
        return Timetable(self.entries(), self.timezone, self.dialect)

    def problems(self) -> Iterable[tuple[str, str]]:
        if self.cron is None and self.schedules is None:
            if not self.cron_field:
                others = '"schedules" or "cron_field"' if self.key else 'or "schedules"'
                yield "cron", f'Scheduler needs "cron", such as "0 9 * * *", {others}.'
        elif self.cron is not None and self.schedules is not None:
            yield "cron", 'cannot stand beside "schedules". Move it into that list.'
        else:
            yield from self._schedule_problems()
        yield from super().problems()
        yield from self._key_problems()

    def warnings(self) -> Iterable[tuple[str, str]]:
        schedule = self._schedule() if self.entries() else None
        for warning in schedule.warnings if schedule else ():
            yield self._setting, warning
        for at in schedule.at_instants if schedule else ():
            if self.start is not None and at < self.read_instant(self.start):
                yield "schedules", f"{at.isoformat()} is before the start, so it does not fire."
        yield from super().warnings()

    def endless(self) -> bool:
        return bool(self.key) or (super().endless() and self._schedule().endless)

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

    # With a key

    def _key_problems(self) -> Iterable[tuple[str, str]]:
        if self.key and self.autostart:
            yield "autostart", 'a Scheduler with "key" starts nothing by itself. Remove it.'
        names = ("time_field", "counter_field", "previous_field")
        taken = {getattr(self, setting): setting for setting in names}
        for setting in ("key", "cron_field", "timezone_field"):
            if (name := getattr(self, setting)) and not self.key:
                yield setting, 'needs "key", the field that says whose schedule an event sets.'
            elif name and taken.setdefault(name, setting) != setting:
                yield setting, f'"{name}" is already the {taken[name]}. Choose another name.'

    def open(self) -> None:
        super().open()
        if self.key:
            from flowkit_units.time.keyed.ticks import HOOKS, KeyedTicks

            self._keyed = KeyedTicks(self, self._definitions, self._rules)
            vars(self).update({hook: getattr(self._keyed, hook) for hook in HOOKS})

    def on_pause(self, event: Event) -> None:
        raise ValueError('pause needs the setting "key". To hold a whole flow, use "flowkit pause"')

    def on_unpause(self, event: Event) -> None:
        raise ValueError('unpause needs the setting "key", to tell which schedule is meant')

    def key_field(self) -> str | None:
        return self.key or None

    def shares_table(self) -> bool:
        return bool(self.key)

    def merged(self, key: Key, row: Event | None, change: Event) -> Event | None:
        return self._definitions.merged(row, change)

    def shown(self, key: Key, row: Event) -> Event:
        return self._definitions.shown(key, row)

    @cached_property
    def _definitions(self) -> "Definitions":
        from flowkit_units.time.keyed.definitions import Definitions

        return Definitions(self, self.key or "", self.cron_field, self.timezone_field, self.dialect)

    @classmethod
    def ticks_in(
        cls, recipe: Any, first: datetime, last: datetime, skip: int
    ) -> Iterator[tuple[datetime, Event]]:
        if isinstance(recipe, dict):
            from flowkit_units.time.keyed.recipes import KeyedRecipe

            return KeyedRecipe.restored(recipe).ticks(first, last, skip)
        return super().ticks_in(recipe, first, last, skip)

    def trigger_problem(self) -> str | None:
        if self.key:
            return 'it has a schedule for each key. To repeat a tick, use "flowkit rerun --key".'
        return super().trigger_problem()

    def input_version(self) -> str | None:
        return None if self.key else super().input_version()

    def ticks_near(self, start: datetime, end: datetime) -> list[datetime] | None:
        return None if self.key else super().ticks_near(start, end)

    def tick_from(self, time: datetime, anchor: datetime) -> datetime | None:
        """Some key may have a tick at any time."""
        return time if self.key else super().tick_from(time, anchor)

    def state_settings(self) -> Mapping[str, Any]:
        if not self.key:
            return {}
        own = self.entries(), self.timezone, self.dialect, self.jitter, self.previous_field
        return {"key": self.key, "schedule": repr((*own, self.end, self.limit))}

    def cost_of(self, edit: Edit) -> str | None:
        if "key" not in edit.changed or "groups" not in edit.held:
            return None
        if self.key:
            return "its schedules keep their keys, which their ticks have in the new field"
        return "the schedules of its keys rest until it has a key again"

    def set_aside(self, edit: Edit) -> None:
        if self.key:
            self._keyed.follow_edits()
        elif self._series is None:
            self.begin()
