"""Keys that tick together.

Keys whose future ticks are the same share one `Series`, one stored value and one due time. So ten
thousand keys that tick each second cost forty walks of the schedule, and forty rows a checkpoint.
A key that is paused, edited or kept waiting leaves for a group of its own, and joins another later.
"""

import random
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, NamedTuple
from weakref import WeakValueDictionary

from flowkit import Context, Event, Key, StoredTable, to_micros
from flowkit_units.time.keyed.definitions import Definitions, Spec, spec_of
from flowkit_units.time.series import Cursor, Request, Series, TickRules
from flowkit_units.time.timetable import MICROSECOND

MOST_MEMBERS = 256


class Member(NamedTuple):
    offset: int
    """What the key's counter is above that of its group's series."""
    fields: Event


@dataclass(eq=False)
class Group:
    spec: Spec
    series: Series
    members: dict[Key, Member]
    pauses: list[list[datetime]] = field(default_factory=list)
    """The ranges in which its keys were paused, until `catch_up` has dealt with their ticks."""
    edits: list[tuple[datetime, Event]] = field(default_factory=list)
    """For one key: the time and row of each edit that waits for the ticks due before it."""
    state: Literal["due", "held", "ended"] = "held"
    id: int | None = None
    future: str = ""
    """While it is due: equal for groups whose ticks will be the same."""


class Groups:
    """Keeps the groups in the store, by the time at which each is next due."""

    def __init__(
        self, ctx: Context, definitions: Definitions, rules: TickRules, rows: StoredTable[Event]
    ) -> None:
        self._ctx, self._definitions, self._rules, self._rows = ctx, definitions, rules, rows
        self._table = ctx.stored_table("groups", _stored, self._restored)
        self._last_id = ctx.table("last_group", int)
        self._with_room: WeakValueDictionary[str, Group] = WeakValueDictionary()
        """By their `future`, while the table has them in memory. Reading one back to add a key
        would cost more than it saves, and small groups merge when they tick."""
        self.next_due = self._table.next_due

    def pop_due(self) -> Group:
        group = self._group(self._table.pop_due())
        self._close(group)
        return group

    def all(self) -> Iterator[Group]:
        """Each may be placed anew before the next is asked for."""
        for each in [each for each, _ in self._table.items()]:
            if group := self._table.get(each):
                self._close(group)
                yield group

    def new(self, key: Key, row: Event) -> Group:
        return Group(spec_of(row), self._series(row), {key: Member(0, row["fields"])})

    def take_out(self, key: Key) -> Group:
        """A group of only this key, which has no due time until it is placed."""
        row = self._rows.get(key)
        assert row
        group = self._group(row["group"])
        assert group.id is not None
        member, series = group.members.pop(key), group.series
        if group.members:
            self._table.put(group.id, group)
        else:
            self._remove(group)
        request = replace(series.request, gaps=list(series.request.gaps))
        cursor = replace(series.cursor, counter=series.cursor.counter + member.offset)
        alone = {key: Member(0, member.fields)}
        own = Series(series.rules, request, cursor)
        return Group(group.spec, own, alone, list(group.pauses), list(group.edits))

    def hold(self, group: Group) -> None:
        """Store a group without a due time."""
        group.state = "held"
        self._store(group, None)

    def place(self, group: Group) -> None:
        """Store a group under its next due time, together with any other that has its future."""
        due = self._next_due(group)
        if due is None or group.state == "ended":
            self._update_rows(group.members, ended=due is None)
        group.state = "due" if due else "ended"
        if due is None or group.edits or self._rules.jitter:
            self._store(group, due)
            return
        group.future = self._future(group, due)
        other = self._with_room.get(group.future)
        fits = other and len(other.members) + len(group.members) <= MOST_MEMBERS
        if other and fits and other is self._table.get(other.id or 0):
            if len(group.members) <= len(other.members):
                self._move(group, other)
                return
            self._move(other, group)
        self._store(group, due)
        if len(group.members) < MOST_MEMBERS:
            self._with_room[group.future] = group

    def _next_due(self, group: Group) -> datetime | None:
        """Once the ticks before an edit have left, this goes on with the edited schedule."""
        while True:
            series = group.series
            if group.edits:
                until = group.edits[0][0] + self._rules.shift
                series.request.until = min(series.request.until, until)
                series.forget_walk()
            if (due := series.next_due(self._ctx.horizon())) or not group.edits:
                return due
            _, row = group.edits.pop(0)
            group.spec, group.series = spec_of(row), self._series(row)
            group.members = {key: Member(0, row["fields"]) for key in group.members}
            cursor, old = group.series.cursor, series.cursor
            if old.counter and old.previous:
                cursor.counter, cursor.previous = old.counter, old.previous
                cursor.position = max(cursor.position, old.previous + MICROSECOND)

    def _future(self, group: Group, due: datetime) -> str:
        series, rules = group.series, self._rules
        request, cursor, timetable = series.request, series.cursor, series.rules.timetable
        previous = None
        if rules.shift:
            previous = cursor.previous or timetable.before(due, request.anchor)
        anchor = request.anchor if timetable.has_strides and not timetable.is_one_stride else None
        times = [time and to_micros(time) for time in (due, previous, anchor, request.until)]
        counter = rules.limit and cursor.counter
        rest = request.has_own_end, request.gaps, group.pauses
        return repr((*group.spec, *times, counter, *rest))

    def _move(self, source: Group, target: Group) -> None:
        old, new = source.series.cursor, target.series.cursor
        new.previous = max(filter(None, (old.previous, new.previous)), default=None)
        ahead = old.counter - new.counter
        for key, (offset, fields) in source.members.items():
            target.members[key] = Member(offset + ahead, fields)
        self._remove(source)
        assert target.id is not None
        self._table.put(target.id, target)
        self._update_rows(source.members, group=target.id)

    def _store(self, group: Group, due: datetime | None) -> None:
        if group.id is None:
            group.id = self._last_id.get("", 0) + 1
            self._last_id.save("", group.id)
            self._update_rows(group.members, group=group.id)
        self._table.put(group.id, group)
        self._table.set_due(group.id, to_micros(due) if due else None)

    def _remove(self, group: Group) -> None:
        if group.id is not None:
            self._close(group)
            self._table.discard(group.id)

    def _close(self, group: Group) -> None:
        """Let no key join a group whose future is about to change."""
        if self._with_room.get(group.future) is group:
            del self._with_room[group.future]

    def _update_rows(self, members: dict[Key, Member], **columns: object) -> None:
        for key in members:
            self._rows.put(key, {**(self._rows.get(key) or {}), **columns})

    def _group(self, id_: Key) -> Group:
        group = self._table.get(id_)
        assert group
        return group

    def _series(self, row: Event) -> Series:
        request = Request({}, row["start"], "event", row["anchor"], random.getrandbits(32))
        if row["end"] and not self._ctx.backfill:
            request.until, request.has_own_end = row["end"] + self._rules.shift, True
        return Series(self._rules_of(spec_of(row)), request)

    def _rules_of(self, spec: Spec) -> TickRules:
        return self._rules._replace(timetable=self._definitions.timetable(spec), fired=None)

    def _restored(self, stored: list[Any]) -> Group:
        spec, request, cursor, keys, offsets, fields, *rest = stored
        series = Series(self._rules_of(spec := Spec(*spec)), Request(*request), Cursor(*cursor))
        return Group(
            spec, series, dict(zip(keys, map(Member, offsets, fields), strict=True)), *rest
        )


def columns(members: dict[Key, Member]) -> list[list[Any]]:
    """The keys, offsets and fields, which are stored more compactly so."""
    return [list(members), *map(list, zip(*members.values(), strict=True))]


def _stored(group: Group) -> list[Any]:
    series = (list(vars(each).values()) for each in (group.series.request, group.series.cursor))
    rest = group.pauses, group.edits, group.state, group.id
    return [group.spec, *series, *columns(group.members), *rest]
