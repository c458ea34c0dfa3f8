"""What each key's schedule is: the rows of the shared table, and the changes that make them.

Any process uses this, to check a change or to show a row. Nothing here needs a run.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from flowkit import Event, FlowError, Key, Problem, zone
from flowkit_units.lists import listed
from flowkit_units.time.series import NO_END
from flowkit_units.time.tick_settings import TickSettings, check_range
from flowkit_units.time.timetable import Timetable

_TIMETABLES_CACHED = 2048


class Spec(NamedTuple):
    """A key's schedule as it was written. None stands for the unit's own."""

    cron: Any
    timezone: str | None
    dialect: str | None
    """The unit's when the key was set, so that an edit cannot make `cron` unreadable."""


@dataclass
class Definitions:
    """A row has the parts of a `Spec`, the `fields` of its ticks, and these:

    - `start`, `end` and `anchor`, as a `Request` has them;
    - `paused`, the time of the pause, or None;
    - `ended`, once its last tick has left;
    - `group`, the id of the `Group` that has its progress.
    """

    unit: TickSettings
    key_field: str
    cron_field: str | None
    timezone_field: str | None
    dialect: str | None
    _timetables: dict[str, Timetable] = field(default_factory=dict)

    def merged(self, row: Event | None, change: Event) -> Event | None:
        action, time = change["action"], change["time"]
        if action == "set":
            return self._with_schedule(row, change)
        if row is None or action == "delete":
            return None
        pauses = action == "pause"
        return row if pauses == bool(row["paused"]) else row | {"paused": time if pauses else None}

    def shown(self, key: Key, row: Event) -> Event:
        shown = {"key": key} | {name: row[name] for name in ("cron", "timezone", "fields")}
        return shown | {"paused": bool(row["paused"]), "next_tick": self._next_tick(row)}

    def timetable(self, spec: Spec) -> Timetable:
        if (found := self._timetables.get(name := repr(spec))) is None:
            if len(self._timetables) >= _TIMETABLES_CACHED:
                self._timetables.clear()
            own = spec.cron is None
            entries = self.unit.entries() if own else listed(spec.cron)
            dialect = self.dialect if own else spec.dialect
            found = Timetable(entries, spec.timezone or self.unit.timezone, dialect)
            self._timetables[name] = found
        return found

    def written(self, spec: Spec) -> Event:
        """The fields in which a `do` would have given this schedule. Its ticks carry them."""
        pairs = (self.cron_field, spec.cron), (self.timezone_field, spec.timezone)
        return {name: value for name, value in pairs if name and value is not None}

    def _with_schedule(self, row: Event | None, change: Event) -> Event:
        fields, now = dict(change["fields"]), change["time"]
        fields.pop(self.key_field, None)
        in_fields = (
            fields.pop(name or "", None) for name in (self.cron_field, self.timezone_field)
        )
        given = zip((change.get("cron"), change.get("timezone")), in_fields, strict=True)
        cron, timezone = (other or None if own is None else own for own, other in given)
        if row and (row["cron"], row["timezone"], row["fields"]) == (cron, timezone, fields):
            return row
        spec = Spec(cron, timezone, self.dialect)
        timetable = self._checked(spec)
        start, end = self._range(fields, spec, now)
        anchor = row["anchor"] if row and row["cron"] == cron else start
        if row:
            start = max(start, now)
        if len(timetable.once) == len(timetable.arguments[0]):  # a past `at` fires at once
            start = min(start, *(at.moment - self.unit.shift() for at in timetable.once.values()))
        new = {"fields": fields, "start": start, "end": end, "anchor": anchor, "ended": False}
        return (row or {"paused": None, "group": None}) | spec._asdict() | new

    def _checked(self, spec: Spec) -> Timetable:
        try:
            if not isinstance(spec.timezone, str | None):
                raise ValueError(f'{spec.timezone!r} is not a zone, such as "Asia/Tokyo".')
            zone(spec.timezone)
        except ValueError as error:
            raise FlowError([Problem("timezone", str(error))]) from None
        if spec.cron is None and not self.unit.entries():
            where = f' in "{self.cron_field}"' if self.cron_field else ""
            problem = f'there is none{where}, and the Scheduler has no "cron" of its own.'
            raise FlowError([Problem("cron", problem)])
        if spec.cron is not None and not (
            spec.cron and isinstance(spec.cron, str | list | Mapping)
        ):
            raise FlowError([Problem("cron", f'{spec.cron!r} is no schedule. Write "0 9 * * *".')])
        try:
            return self.timetable(spec)
        except FlowError as error:
            raise FlowError(Problem("cron", each.message) for each in error.problems) from None

    def _range(self, fields: Event, spec: Spec, now: datetime) -> tuple[datetime, datetime | None]:
        """Instants without an offset are in the key's zone."""
        unit = self.unit
        try:
            start, end = unit.start_in(fields, spec.timezone), unit.end_in(fields, spec.timezone)
            if start is None:
                start = now if unit.start is None else unit.read_instant(unit.start)
            check_range(start, end or NO_END)
        except ValueError as error:
            raise FlowError([Problem("fields", str(error))]) from None
        return start, end

    def _next_tick(self, row: Event) -> datetime | None:
        if row["paused"] or row["ended"]:
            return None
        unit, timetable = self.unit, self.timetable(spec_of(row))
        start = max(row["start"] + unit.shift(), datetime.now(UTC))
        end = row["end"] or (None if unit.end is None else unit.read_instant(unit.end))
        tick = next((times[0] for times, _ in timetable.chunks(start, row["anchor"])), None)
        return None if tick and end and tick - end >= unit.shift() else tick


def spec_of(row: Event) -> Spec:
    return Spec(row["cron"], row["timezone"], row["dialect"])
