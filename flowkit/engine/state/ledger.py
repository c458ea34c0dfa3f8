"""Keeps account of the causes that are under way, and stores them with each checkpoint.

A cause is open while some unit holds one of its events: in a call, a queue, a timer or a table.
Between two deliveries no event is anywhere else, so a cause with no holds has ended.
"""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cache, lru_cache, partial
from itertools import islice

from flowkit.engine.batch import Origin
from flowkit.engine.mode import Mode
from flowkit.engine.state import history
from flowkit.engine.state.checkpoints import Checkpoints
from flowkit.engine.state.history import END, FAILED, RANGE, SINGLE, Cause, State
from flowkit.engine.state.releases import Releases
from flowkit.engine.state.tally import Tally
from flowkit.engine.state.tick_logs import TickLogs
from flowkit.model.graph import Graph
from flowkit.model.protocols import Scheduled
from flowkit.model.state import Key
from flowkit.store import Checkpoint
from flowkit.values import Event, to_datetime

_KEPT_IN_MEMORY = 4096
_UNITS_PRUNED_AT_ONCE = 100
"""Each takes a few queries, during which the flow waits."""
_ERRORS_KEPT = 5
_LONGEST_ERROR = 2000


class Ledger:
    def __init__(self, graph: Graph, mode: Mode, checkpoints: Checkpoints) -> None:
        self._graph, self._mode, self._checkpoints = graph, mode, checkpoints
        self.name = history.history_name(mode.name)
        self._index = mode.store.index(self.name)
        self._causes: dict[bytes, Cause] = {}
        self.touched: dict[bytes, Cause] = {}
        """The causes that have changed since they were last settled."""
        self._unsaved: dict[bytes, Cause] = {}
        self._being_saved: dict[bytes, Cause] = {}
        self._stored_states: dict[bytes, State] = {}
        self._retrying: Counter[bytes] = Counter()
        self.under_way: dict[str | tuple[str, Key], set[bytes]] = {}
        """For each unit, and each of its keys, the causes that are running or wait for a retry."""
        self.on_rest: dict[str, Callable[[Key], None]] = {}
        """By unit: is told of each key that no longer has such a cause."""
        self._ticks_of_range = lru_cache(maxsize=1)(self._ticks_by_key)
        self._salt = os.urandom(2)
        self._pruned: dict[bytes, bytes | None] = {}
        self.logs = TickLogs(self._index)
        self._releases = Releases(graph, mode, self._index)
        self.tallies: dict[str, Tally] = defaultdict(Tally)
        self.on_failures: dict[str, Callable[[bytes, Cause], dict[bytes, bytes | None]]] = {}
        """By unit: gives further entries to store with a cause that has had failures."""

    def begin(self, unit: str, at: int, **facts: object) -> bytes:
        """Open a cause for a tick, or with a `recipe` for a range, and return its id."""
        record, now = self._checkpoints.record, time.time_ns() // 1000
        record.last_cause = max(now, record.last_cause + 1)
        cause = Cause(unit, at, self._mode.name, record.started, now, **facts)  # type: ignore[arg-type]
        prefix = history.unit_prefix(SINGLE if cause.recipe is None else RANGE, unit)
        own = cause.key if cause.key_field else None
        salt = self._salt if own is None else history.id_ending(own)
        key = prefix + history.time_key(at) + record.last_cause.to_bytes(8) + salt
        self._causes[key] = self.touched[key] = cause
        if cause.state != "skipped":
            record.open_ticks[unit] = record.open_ticks.get(unit, 0) + cause.size
        if not cause.series:
            self._place_in_series(cause)
        return key

    def _place_in_series(self, cause: Cause) -> None:
        record, first = self._checkpoints.record, cause.time if cause.first is None else cause.first
        series = record.series.get(cause.unit)
        if series is None or first < series[2]:
            series = record.series[cause.unit] = [record.last_cause, first, first]
        cause.series, cause.since, series[2] = series[0], series[1], cause.time
        if cause.state == "skipped":
            self.end_series(cause.unit)

    def end_series(self, unit: str) -> None:
        """Note that the unit's next tick does not follow directly on its last."""
        self._checkpoints.record.series.pop(unit, None)

    def get(self, key: bytes | None) -> Cause | None:
        """None for an event with no cause, or one whose cause has left the history."""
        if key is None:
            return None
        if key not in self._causes:
            stored = self._index.get(key) if self._mode.durable else None
            if stored is None:
                return None
            self._causes[key] = cause = Cause(**self._graph.variables.unpack(stored))
            self._stored_states[key] = cause.state
        return self._causes[key]

    def in_memory(self, key: bytes | None) -> Cause | None:
        """For any thread. A cause is in memory while work for it is being done."""
        return None if key is None else self._causes.get(key)

    def change(self, key: bytes | None) -> Cause | None:
        """`get`, for changing it."""
        if key is None:
            return None
        if (cause := self.touched.get(key)) is None and (cause := self.get(key)):
            self.touched[key] = cause
        return cause

    # What happens to its events

    def hold(self, key: bytes | None, unit: str, count: int, *, timed: bool = False) -> None:
        """A unit takes hold of events, or with a negative count lets them go."""
        if cause := self.change(key):
            before = cause.holds.get(unit, 0)
            if held := before + count:
                cause.holds[unit] = held
            else:
                del cause.holds[unit]
            if not (before and held):
                now = time.time_ns() // 1000
                cause.time_held[unit] = cause.time_held.get(unit, 0) + (-now if held else now)
            if timed:
                cause.timed_holds += count

    def await_retry(self, key: bytes | None, count: int) -> None:
        if key is not None and self.change(key):
            self._retrying[key] += count
            if not self._retrying[key]:
                del self._retrying[key]

    def count(self, key: bytes | None, unit: str, port: str, count: int) -> None:
        if count and (cause := self.change(key)) and cause.recipe is None:
            counts = cause.counts.setdefault(unit, {})
            counts[port] = counts.get(port, 0) + count

    def arrive(self, origin: Origin, unit: str, count: int, *, is_barrier: bool) -> Origin:
        """Count events in at a unit, and return the origin of what follows from them."""
        self.count(origin.cause, unit, "in", count)
        if not (origin.failed_at and (cause := self.change(origin.cause))):
            return origin
        if is_barrier:
            excused = cause.excused.setdefault(unit, {})
            excused[origin.failed_at] = excused.get(origin.failed_at, 0) + count
        elif origin.failed_at == unit:  # if they fail again, they are counted again
            cause.failures[unit] = max(0, cause.failures.get(unit, 0) - count)
            return origin._replace(failed_at="")
        return origin

    def fail(
        self, key: bytes | None, unit: str, exception: str, message: str, event: Event
    ) -> Cause | None:
        if cause := self.change(key):
            if cause.first is not None:
                ticks = cause.failed_ticks.setdefault(unit, [])
                if ticks[-1:] != [tick := history.tick_time(self._graph, cause, event)]:
                    ticks.append(tick)
            cause.failures[unit] = cause.failures.get(unit, 0) + 1
            if len(cause.errors) < _ERRORS_KEPT:
                cause.errors = (*cause.errors, (unit, exception, message[:_LONGEST_ERROR]))
        return cause

    def set_apart(self, origin: Origin, event: Event) -> Origin:
        """Give a tick that fails a cause of its own, if it shares one with those of other keys.

        No unit holds events of such a range, so the rest of the tick ends in this same turn.
        """
        shared = self.change(origin.cause)
        key = shared.key_in(event) if shared and shared.recipe is not None else None
        if shared is None or key is None or key not in self._ticks_of_range(shared):
            return origin
        apart = shared.apart = shared.apart or {}
        if (name := history.key_hash(key).hex()) not in apart:
            apart[name] = self.begin(
                shared.unit,
                shared.time,
                event=self._ticks_of_range(shared)[key],
                key_field=shared.key_field,
                part_of=origin.cause,
                series=shared.series,
                since=shared.since,
            )
        return origin._replace(cause=apart[name])

    def _ticks_by_key(self, shared: Cause) -> dict[Key | None, Event]:
        unit, time = self._graph.units[shared.unit], to_datetime(shared.time)
        assert isinstance(unit, Scheduled)
        return {shared.key_in(x): x for _, x in unit.ticks_in(shared.recipe, time, time, 0)}

    def has_superseded(self, key: bytes | None, unit: str) -> bool:
        cause = self.get(key)
        return bool(cause and cause.superseded and cause.superseded.get(unit))

    def drops(self, key: bytes | None, unit: str) -> bool:
        """Whether a unit must drop an event that it has held, since a rerun has taken its place."""
        if not self.has_superseded(key, unit):
            return False
        cause = self.change(key)
        assert cause
        assert cause.superseded
        cause.superseded[unit] -= 1
        return True

    def settle(self, key: bytes, cause: Cause) -> None:
        """Work out a cause's state. No event of it may be on its way."""
        taking_turns = sum(cause.holds.values()) - cause.timed_holds
        if taking_turns:
            self.under_way.setdefault(cause.unit, set()).add(key)
        elif cause.unit in self.under_way:
            self.under_way[cause.unit].discard(key)
        if cause.unit in self.on_rest and cause.key is not None:
            self._settle_key(key, cause.unit, cause.key, is_under_way=bool(taking_turns))
        was_open = cause.state in _OPEN
        if cause.holds:
            cause.state = "running" if taking_turns > self._retrying.get(key, 0) else "waiting"
            cause.ended = None
        elif cause.state != "skipped":
            cause.state = "failed" if cause.dead_letters else "handled" if cause.handled else "ok"
            if cause.ended is None:
                cause.ended = time.time_ns() // 1000
                self.tallies[cause.unit].add(cause, cause.ended)
        if change := (cause.state in _OPEN) - was_open:
            open_ticks = self._checkpoints.record.open_ticks
            open_ticks[cause.unit] = max(0, open_ticks.get(cause.unit, 0) + change * cause.size)
        if self._mode.durable:
            self._unsaved[key] = cause
            self._checkpoints.unsaved[self] = None
        elif not cause.holds:
            self._causes.pop(key, None)

    def _settle_key(self, cause: bytes, unit: str, key: Key, *, is_under_way: bool) -> None:
        if is_under_way:
            self.under_way.setdefault((unit, key), set()).add(cause)
        elif causes := self.under_way.get((unit, key)):
            causes.discard(cause)
            if not causes:
                del self.under_way[unit, key]
                self.on_rest[unit](key)

    def open_causes(self) -> Iterator[bytes]:
        """Those of this run that the last checkpoint has."""
        prefix = history.open_prefix(self._mode.name)
        return (key.removeprefix(prefix) for key, _ in self._index.scan(prefix, prefix + END))

    def abandon(self, units: Collection[str] | None) -> None:
        """Fail the causes whose events were lost with the state of these units, or of all."""
        for key in list(self.open_causes()):
            if (cause := self.change(key)) is None:
                continue
            lost = [unit for unit in cause.holds if units is None or unit in units]
            if lost:
                cause.errors = (*cause.errors, (lost[0], "Abandoned", "its state was discarded"))
                cause.failures |= dict.fromkeys(lost, 1)
                cause.failed_ticks |= {unit: [None] for unit in lost if cause.first is not None}
                cause.count_letter(None, 1)
                cause.reported = "failed"
                cause.timed_holds = max(0, cause.timed_holds - sum(map(cause.holds.pop, lost)))

    # Checkpoints

    def flush(self) -> None:
        pass

    def snapshot(self, checkpoint: Checkpoint) -> None:
        entries = checkpoint.other_indexes.setdefault(self.name, {})
        entries |= self.logs.take_changes() | self._pruned
        self._releases.snapshot(list(self._unsaved.values()), self._checkpoints.record, checkpoint)
        self._being_saved, self._unsaved, self._pruned = self._unsaved, {}, {}
        for key, cause in self._being_saved.items():
            entries[key] = cause.packed(self._graph.variables)
            for more_entries in self.on_failures.values() if cause.failures else ():
                entries |= more_entries(key, cause)
            was, now = self._stored_states.get(key), cause.state
            if (was in _OPEN) != (now in _OPEN):
                entries[history.open_prefix(cause.run) + key] = b"" if now in _OPEN else None
            if (was == "failed") != (now == "failed"):
                entries[FAILED + key] = b"" if now == "failed" else None
            if now not in _OPEN and (was is None or was in _OPEN):
                self._count_for_pruning(cause)
            self._stored_states[key] = now

    def committed(self) -> None:
        crowded = len(self._causes) - len(self._being_saved) > _KEPT_IN_MEMORY
        for key, cause in list((self._causes if crowded else self._being_saved).items()):
            in_use = key in self._unsaved or key in self.touched or key in self._retrying
            if not in_use and (not cause.holds or (crowded and cause.state == "waiting")):
                del self._causes[key], self._stored_states[key]
        self._being_saved = {}
        unpruned, limit = self._checkpoints.record.unpruned, self._graph.limits.history
        overgrown = (unit for unit, added in unpruned.items() if added > limit // 100)
        for unit in list(islice(overgrown, _UNITS_PRUNED_AT_ONCE)):
            unpruned[unit] = 0
            self._prune(unit, limit)

    def _count_for_pruning(self, ended: Cause) -> None:
        """A run also prunes after its first tick, or many short backfills would never do so."""
        unpruned = self._checkpoints.record.unpruned
        unpruned[ended.unit] = unpruned.get(ended.unit, self._graph.limits.history) + ended.size

    def _prune(self, unit: str, limit: int) -> None:
        """Delete all but a unit's newest ticks, unless they are open or have dead letters."""
        singles, ranges = history.unit_prefix(SINGLE, unit), history.unit_prefix(RANGE, unit)
        oldest_kept = self._index.key_at(singles, singles + END, limit - 1, backwards=True)
        old = self._index.scan(singles, oldest_kept) if oldest_kept else []
        newer = 0
        for key, stored in self._index.scan(ranges, ranges + END, backwards=True):
            if newer >= limit:
                old.append((key, stored))
            else:
                newer += history.size_of(stored)
        has_letters = cache(partial(history.count_letters, self._mode.store))
        deleted: dict[bytes, list[bytes]] = {SINGLE: [], RANGE: []}
        for key, stored in (entry for entry in old if entry[0] not in self._causes):
            cause = Cause(**self._graph.variables.unpack(stored))
            failed = cause.state == "failed"
            if not (cause.holds or (failed and has_letters(cause.run))):
                self._pruned |= dict.fromkeys([key, FAILED + key] if failed else [key])
                deleted[key[:1]].append(key)
                self._checkpoints.unsaved[self] = None
        for causes in deleted.values():
            self._pruned |= dict.fromkeys(self.logs.keys_of(causes))
        if deleted[SINGLE] and oldest_kept:
            newest = history.time_key(history.time_of(oldest_kept))
            self._pruned[history.unit_prefix(history.PRUNED, unit)] = newest


_OPEN = ("running", "waiting")
