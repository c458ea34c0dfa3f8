"""Begins causes, and acts when they have passed a Barrier or have ended."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cache, partial
from typing import Any

from flowkit.engine.batch import Origin
from flowkit.engine.node import Node, Port, Worklist
from flowkit.engine.state.history import Cause
from flowkit.model.protocols import AwaitsTicks, BeginsCauses, Scheduled
from flowkit.values import Event, to_micros

_FEWEST_IN_A_RANGE = 16


class Outcomes:
    def __init__(self, work: Worklist) -> None:
        self._graph, self._nodes, self._ledger = work.graph, work.nodes, work.ledger
        self.tracking: set[str] = set()
        """The units that need each tick to have a cause of its own."""
        self.cuts: dict[str, list[int]] = {}
        """For each unit, in order, the times across which its ticks may not share a cause."""
        self._reach = cache(self._units_reached)
        self._barriers = cache(self._barriers_reached)
        self._upstream = cache(self._graph.upstream)
        self._key_field = cache(self._find_key_field)

    # Beginning

    def begin(self, unit: str, port: str, at: int, event: Event, **facts: Any) -> bytes:
        """Open the cause of one tick. `port` is empty unless it is an outcome of another."""
        name = f"{unit}.{port}" if port else unit
        key = self._ledger.begin(name, at, event=event, key_field=self._key_field(unit), **facts)
        for barrier in self._barriers(name):
            self._ledger.hold(key, barrier.name, 1, timed=True)
        return key

    def shares_causes(self, source: Node) -> bool:
        """Whether a source's ticks may share a cause, since nothing needs to tell them apart."""
        reached = self._reach(source.name)
        if self._key_field(source.name):  # no unit may hold part of a tick that is set apart
            nodes = map(self._nodes.__getitem__, reached)
            if any(node.state.tables or node.alarms for node in nodes):
                return False
        return self.tracking.isdisjoint(reached) and source.name not in self.tracking

    def emit_ticks(
        self, port: Port, events: list[Event], times: Sequence[datetime], recipe: Any, at: Origin
    ) -> list[bytes]:
        """Emit ticks with their causes, and return those."""
        unit = port.node.name
        if self._has_cut(unit, times):
            recipe = None
        fewest = _FEWEST_IN_A_RANGE if at.time is None else 2
        if recipe is not None and len(times) >= fewest and self.shares_causes(port.node):
            key = self.begin_range(unit, times[0], times[-1], len(times), recipe)
            port.emit(events, at._replace(cause=key))
            return [key]
        keys = []
        for event, time in zip(events, times, strict=True):
            keys.append(key := self.begin(unit, "", to_micros(time), event))
            port.emit([event], Origin(at.lane, at.time, key))
        return keys

    def _has_cut(self, unit: str, times: Sequence[datetime]) -> bool:
        if not (cuts := self.cuts.get(unit)):
            return False
        return bisect_right(cuts, to_micros(times[0])) < bisect_right(cuts, to_micros(times[-1]))

    def may_shard(self, source: Node) -> bool:
        """Whether workers may make its ticks, in ranges that take no notice of cuts."""
        cuts = self.cuts.get(source.name)
        series = source.work.checkpoints.record.series.get(source.name)
        is_past_cuts = not cuts or bool(series and series[2] >= cuts[-1])
        return is_past_cuts and self.shares_causes(source)

    def begin_range(
        self, unit: str, first: datetime, last: datetime, size: int, recipe: Any, **facts: Any
    ) -> bytes:
        at, start = to_micros(last), to_micros(first)
        facts["key_field"] = self._key_field(unit)
        return self._ledger.begin(unit, at, first=start, size=size, recipe=recipe, **facts)

    def reopen(self, key: bytes | None, *, force: bool) -> None:
        """Before a replay: have the Barriers that turned the tick away look at it again."""
        if cause := self._ledger.change(key):
            cause.ended, cause.replayed, cause.forced = None, True, force
            for barrier in self._barriers(cause.unit):
                if not (cause.barriers.get(barrier.name) or barrier.name in cause.holds):
                    self._ledger.hold(key, barrier.name, 1, timed=True)

    def supersede(self, key: bytes, *, mended: bool) -> None:
        """After a rerun: have a cause's held events dropped, and nothing more said of its tick."""
        if (cause := self._ledger.change(key)) is None:
            return
        for barrier in self._barriers(cause.unit):
            if barrier.name in cause.holds:
                self._ledger.hold(key, barrier.name, -1, timed=True)
        cause.superseded = dict(cause.holds)
        if mended and (node := self._nodes.get(cause.unit)):
            for reminders in node.reminders:
                reminders.cancel(key.hex())
            if isinstance(node.unit, BeginsCauses):
                node.act(partial(node.unit.tick_redone, key.hex(), cause.event or {}), None)
        for name in cause.superseded:
            if (node := self._nodes.get(name)) and node.calls:
                node.calls.drop_superseded()

    def _find_key_field(self, name: str) -> str | None:
        unit = self._nodes[name].unit
        return unit.key_field() if isinstance(unit, Scheduled) else None

    def _units_reached(self, name: str) -> set[str]:
        unit, _, port = name.partition(".")
        return self._graph.reached_by_cause(unit, port) if unit in self._nodes else set()

    def _barriers_reached(self, name: str) -> list[Node]:
        nodes = map(self._nodes.__getitem__, sorted(self._reach(name), key=self._graph.order.get))  # type: ignore[arg-type]
        return [node for node in nodes if isinstance(node.unit, AwaitsTicks) and not node.muted]

    # Ending

    def is_held_by(self, key: bytes | None, units: Iterable[str]) -> bool:
        cause = self._ledger.get(key)
        return bool(cause and cause.holds and not cause.holds.keys().isdisjoint(units))

    def settle(self) -> None:
        """Act on the causes that have changed. No batch may be on its way, and some may follow."""
        touched, self._ledger.touched = self._ledger.touched, {}
        for key, cause in touched.items():
            if not (cause.holds and self._pass_a_barrier(key, cause)):
                self._ledger.settle(key, cause)
                if not cause.holds and cause.reported != cause.state:
                    self._report(key, cause)

    def _pass_a_barrier(self, key: bytes, cause: Cause) -> bool:
        for node in self._barriers(cause.unit):
            before = self._upstream(node.name)
            if node.name in cause.holds and cause.holds.keys().isdisjoint(before):
                self._ledger.hold(key, node.name, -1, timed=True)
                node.act(partial(self._tell_barrier, node, key, cause), node.input_time)
                return True
        return False

    def _tell_barrier(self, node: Node, key: bytes, cause: Cause) -> None:
        assert isinstance(node.unit, AwaitsTicks)
        before, excused = self._upstream(node.name), cause.excused.get(node.name, {})
        failures = sum(
            max(0, count - excused.get(unit, 0))
            for unit, count in cause.failures.items()
            if unit in before
        )
        arrived = cause.counts.get(node.name, {}).get("in", 0)
        node.origin, again = node.origin._replace(cause=key), node.name in cause.barriers
        passed = node.unit.tick_complete(cause.event or {}, arrived, failures, again=again)
        cause.barriers[node.name] = passed

    def _report(self, key: bytes, cause: Cause) -> None:
        was, cause.reported = cause.reported, cause.state
        told = cause.unit in self.tracking and cause.event is not None and cause.superseded is None
        if told and isinstance((node := self._nodes[cause.unit]).unit, BeginsCauses):
            ended_well = was in ("ok", "handled")
            if cause.state != "skipped" and not (ended_well and cause.state != "failed"):
                seconds = ((cause.ended or cause.started) - cause.started) / 1e6
                report = partial(
                    node.unit.tick_ended, key.hex(), cause.event or {}, cause.state, seconds
                )
                node.act(report, None)
