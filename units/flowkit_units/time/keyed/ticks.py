"""How a Scheduler with `key` runs. Its public methods take the place of the unit's hooks."""

import logging
from collections import Counter
from datetime import datetime

from flowkit import Event, Key, check_fits, to_datetime, to_key, to_micros
from flowkit_units.micros import SECOND
from flowkit_units.time.keyed.definitions import Definitions
from flowkit_units.time.keyed.groups import Group, Groups, Member, columns
from flowkit_units.time.keyed.recipes import KeyedRecipe
from flowkit_units.time.series import TickRules
from flowkit_units.time.tick_events import TickFields
from flowkit_units.time.tick_outcomes import TickOutcomes
from flowkit_units.time.tick_recipes import Recipe
from flowkit_units.time.timetable import MICROSECOND

HOOKS = (
    *("begin", "resume", "unpaused", "on_do", "on_stop", "on_pause", "on_unpause", "apply_change"),
    *("next_due", "may_tick", "pull", "next_shard", "status", "progress"),
)

_TICKS_AT_ONCE = 2048
_DELETIONS_REMEMBERED_FOR = 60 * SECOND


class KeyedTicks:
    def __init__(self, unit: TickOutcomes, definitions: Definitions, rules: TickRules) -> None:
        self._unit, self._definitions, self._rules = unit, definitions, rules
        self._ctx = ctx = unit.ctx
        self._names = TickFields(unit.time_field, unit.counter_field, unit.previous_field)
        self._rows = ctx.shared_table()
        self._groups = Groups(ctx, definitions, rules, self._rows)
        self._waiting = ctx.table("waiting", bool)
        """The keys whose next tick waits for an earlier one, because of `overlap`."""
        self._outages = ctx.table("outages", datetime)
        """From when to when the flow was down or paused, until the ticks of that time are past."""
        self._deleted = ctx.table("deleted", int, expires=lambda x: x + _DELETIONS_REMEMBERED_FOR)
        """The last tick of each key that had one before the run learnt of its deletion."""
        self._latest = ctx.table("latest", object)
        """What `status` shows of the last tick."""
        self._missed = False
        self._skipped: Counter[str] = Counter()
        if unit.overlap != "allow":
            ctx.track_ticks(self._release)

    # Starting

    def begin(self) -> None:
        """A backfill covers the schedules that the live run has now."""
        if not (span := self._ctx.backfill):
            return
        for key, row in self._ctx.shared_rows():
            if not row["paused"]:
                self._rows.put(key, row := row | {"start": span[0], "ended": False})
                self._groups.place(self._groups.new(key, row))
        if not (len(self._rows) or self._ctx.fed("do")):
            why = "" if self._ctx.durable else " They are in the state, and this run has none."
            self._ctx.log(f"There is no key's schedule to backfill.{why}", logging.WARNING)

    def resume(self) -> None:
        for key in list(self._waiting):  # its earlier tick may have been lost to an edit
            self._release(key)
        if self._ctx.down_since and not self._ctx.backfill:
            self.unpaused(self._ctx.down_since)

    def unpaused(self, since: datetime) -> None:
        """Each group decides what it catches up on when its turn comes."""
        self._forget_outages()
        if self._unit.may_drop_missed():
            self._outages.put(to_micros(since), self._ctx.horizon())

    def follow_edits(self) -> None:
        """Work out every due time anew, since the unit's own schedule or its limits changed."""
        since = self._ctx.down_since
        for group in (each for each in self._groups.all() if each.state != "held"):
            cursor = group.series.cursor
            if since and (group.state == "ended" or (cursor.awaited or since) > since):
                cursor.position = max(cursor.position, since)  # no tick was due until then
                group.series.forget_walk()
            self._groups.place(group)

    # Changes

    def on_do(self, event: Event) -> None:
        if self._ctx.durable:
            check_fits([[event]])
        self._on("set", event)

    def on_stop(self, event: Event) -> None:
        self._on("delete", event)

    def on_pause(self, event: Event) -> None:
        self._on("pause", event)

    def on_unpause(self, event: Event) -> None:
        self._on("unpause", event)

    def _on(self, action: str, event: Event) -> None:
        key = to_key(event[self._definitions.key_field])
        self.apply_change(key, {"action": action, "time": self._ctx.horizon(), "fields": event})

    def apply_change(self, key: Key, change: Event) -> None:
        """A change takes effect at its own time, however much later the run learns of it."""
        time, due = min(change["time"], self._ctx.now()), self._groups.next_due()
        old = self._rows.get(key)
        if (row := self._definitions.merged(old, change | {"time": time})) is old:
            return
        if row is None:
            self._delete(key, time)
        else:
            self._rows.put(key, row)
            group = self._groups.take_out(key) if old else self._first_group(key, row, time)
            if old and change["action"] == "set":
                group.edits.append((time, row))
            elif old and old["paused"] and self._unit.may_drop_missed():
                group.pauses.append([old["paused"], time])
            self._place(key, group)
        if self._groups.next_due() != due:
            self._ctx.wake()

    def _first_group(self, key: Key, row: Event, time: datetime) -> Group:
        if span := self._ctx.backfill:
            row = row | {"start": max(time, span[0])}
        if key in self._deleted and row["start"] == time:
            row = row | {"start": max(time, to_datetime(self._deleted.pop(key) + 1))}
        return self._groups.new(key, row)

    def _delete(self, key: Key, time: datetime) -> None:
        for each in self._deleted.expired(to_micros(time)):
            self._deleted.pop(each)
        last = self._groups.take_out(key).series.cursor.previous
        if last and last >= time:  # if the key is set again at once, that tick must not repeat
            self._deleted.put(key, to_micros(last))
        self._rows.discard(key)
        self._waiting.discard(key)

    def _place(self, key: Key, alone: Group) -> None:
        row = self._rows.get(key)
        if key in self._waiting or (row and row["paused"]):
            self._groups.hold(alone)
        else:
            self._groups.place(alone)

    def _release(self, key: Key) -> bool:
        if key not in self._waiting:
            return False
        self._waiting.pop(key)
        self._place(key, self._groups.take_out(key))
        return True

    # Ticks

    def next_due(self) -> datetime | None:
        due = self._groups.next_due()
        return None if due is None else to_datetime(due)

    def may_tick(self, missed: bool) -> bool:
        """In a backfill all keys wait for each other, so that its ticks go in time order."""
        self._missed = missed
        waits = self._ctx.backfill and self._unit.overlap != "allow"
        return not (waits and self._ctx.ticks_under_way())

    def pull(self) -> bool:
        """Ticks of one instant only, since those of the next may have to wait for them."""
        groups, due, count = self._groups, self._groups.next_due(), 0
        assert due is not None
        self._forget_outages()
        if not self._missed:
            self._latest.save("lateness", (to_micros(self._ctx.now()) - due) / SECOND)
        while count < _TICKS_AT_ONCE and groups.next_due() == due:
            group = groups.pop_due()
            count += len(group.members)
            self._advance(group, to_datetime(due))
        while self._skipped:
            reason, skipped = self._skipped.popitem()
            self._ctx.count("skipped", skipped)
            self._ctx.log(f"Skipped {skipped:,} of its ticks ({reason}).", logging.WARNING)
        return False

    def _advance(self, group: Group, due: datetime) -> None:
        self._skip_missed(group)
        busy = self._busy_members(group)
        if busy and (self._unit.overlap == "wait" or self._missed):
            for key in busy:
                self._waiting.put(key, True)
                self._groups.hold(self._groups.take_out(key))
            busy = {}
        if not group.members:
            return
        if ticks := group.series.take(due, singly=True):
            times, series = ticks.times, self._recipe(group, ticks.counter, ticks.previous)
            free = {k: x for k, x in group.members.items() if k not in busy} if busy else None
            if busy:
                self._note_skipped("overlap", series, busy, times[0], times[-1], len(times))
            if members := group.members if free is None else free:
                recipe = KeyedRecipe(series, self._definitions.key_field, *columns(members))
                for time, tick in zip(times, self._names.events(ticks, series.fields), strict=True):
                    shared = recipe.stored() if len(times) == 1 else None
                    self._unit.emit_ticks(recipe.events(tick), [time] * len(members), shared)
            self._latest.save("last_tick", times[-1])
        self._groups.place(group)

    def _busy_members(self, group: Group) -> dict[Key, Member]:
        under_way = self._ctx.ticks_under_way
        if self._unit.overlap == "allow" or not under_way():
            return {}
        return {key: member for key, member in group.members.items() if under_way(key)}

    def _recipe(self, group: Group, counter: int, previous: datetime | None) -> Recipe:
        timetable, anchor = group.series.rules.timetable.arguments, group.series.request.anchor
        fields = self._definitions.written(group.spec)
        return Recipe(timetable, anchor, self._names, fields, counter, previous)

    # Catching up

    def _skip_missed(self, group: Group) -> None:
        series, cursor = group.series, group.series.cursor
        next_tick = series.upcoming() if group.pauses else None
        group.pauses = [each for each in group.pauses if next_tick and next_tick <= each[1]]
        outages = ([to_datetime(since), until] for since, until in self._outages.items())
        for since, until in sorted([*outages, *group.pauses], key=lambda each: each[1]):
            if cursor.position <= until:
                self._unit.drop_missed(series, since + MICROSECOND, until)
        if series.at_gap():
            first, recipe = series.upcoming(), self._recipe(group, cursor.counter, cursor.previous)
            if count := series.skip():
                last = cursor.previous or first
                self._note_skipped("catch_up", recipe, group.members, first, last, count)

    def _note_skipped(
        self,
        reason: str,
        series: Recipe,
        members: dict[Key, Member],
        first: datetime,
        last: datetime,
        count: int,
    ) -> None:
        recipe = KeyedRecipe(series, self._definitions.key_field, *columns(members))
        self._ctx.note_ticks(first, last, count * len(members), recipe.stored(), skipped=True)
        self._skipped[reason] += count * len(members)

    def _forget_outages(self) -> None:
        due = self.next_due() if self._outages else None
        for since, until in [] if self._waiting else list(self._outages.items()):
            if due is None or due > until + self._rules.jitter:
                self._outages.pop(since)

    # Reporting

    def next_shard(self, after: object, size: int) -> str:
        return 'ticks with a "key" cannot be split'

    def progress(self) -> tuple[float, float] | None:
        return None

    def status(self) -> Event:
        latest = {name: self._latest.get(name) for name in ("last_tick", "lateness")}
        return {"schedules": len(self._rows), "next_tick": self.next_due(), **latest}
