"""The engine's side of `ctx.output_log()`. `flowkit.OutputLog` says what each member is for."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cache, lru_cache
from typing import Literal

from flowkit.engine.node import Node
from flowkit.engine.progress.outcomes import Outcomes
from flowkit.engine.state import history
from flowkit.engine.state.gaps import GapFinder
from flowkit.engine.state.history import END, OPEN, PRUNED, SINGLE, Cause
from flowkit.engine.state.output_entries import Entries, OutputEntries
from flowkit.model.graph import Graph, reachable
from flowkit.model.outputs import Gap, Stretch, Summarises
from flowkit.model.protocols import Scheduled
from flowkit.model.recovery import GuardsRecovery
from flowkit.model.state import Cause as PublicCause
from flowkit.model.state import Key
from flowkit.values import Event

_ALERTS = ("failed", "overdue")


class NodeOutputLog:
    def __init__(self, node: Node, outcomes: Outcomes) -> None:
        work = node.work
        self._node, self._outcomes, self._ledger = node, outcomes, work.ledger
        self._graph, self._mode, self._store = work.graph, work.mode, work.mode.store
        self.main_run = history.history_name(work.mode.name)
        record = work.checkpoints.record
        self.launched, self.fresh = round(record.launched * 1e6), record.fresh
        self.guarded = node.name in _reached_without_failures(work.graph)
        self._index = self._store.index(self.main_run)

        def touch() -> None:
            work.checkpoints.unsaved[entries] = None

        self._entries = entries = OutputEntries(work.graph, work.mode, node.name, touch)
        self.add, self.join = entries.add, entries.join
        self.stretches, self.outputs = entries.stretches, entries.outputs
        self.facts, self.set_facts = entries.facts, entries.set_facts
        self._finder = GapFinder(work.graph, node.name)
        self._ledger.on_failures[node.name] = self._gap_entry
        units = (work.graph.units[name] for name in self._finder.before)
        self._summarised = any(isinstance(unit, Summarises) for unit in units)
        self._before = cache(self._units_before)
        self._reach = cache(self._inputs_reached)
        # A rerun or backfill asks for each key of an instant in turn.
        self._attempts_at = lru_cache(maxsize=bool(work.mode.backfill))(self._read_attempts)

    # The rows that are being handled

    def position(self, events: Sequence[Event] = ()) -> Stretch | None:
        origin, run = self._node.origin, self._mode.name
        if (cause := self._ledger.get(origin.cause)) is None:
            # The same backfill makes the same rows without a tick, as from a user's timer.
            return Stretch(f"@{run}", 0, 0, self.launched, run) if self._mode.backfill else None
        if cause.unit.partition(".")[2] in _ALERTS:
            return None
        last = cause.time
        if self._summarised:
            windows = origin.window and (origin.window[0], origin.window[1])
            since = last if cause.since is None else cause.since
            return Stretch(cause.unit, since, last, cause.series, run, True, windows)
        first = last if cause.first is None else cause.first
        if events and first < last:
            ends = [history.tick_time(self._graph, cause, events[place]) for place in (0, -1)]
            if ends[0] is not None and ends[1] is not None and ends[0] <= ends[1]:
                first, last = ends[0], ends[1]
        return Stretch(cause.unit, first, last, cause.series, run, key=cause.key)

    def is_replayed(self) -> bool:
        cause = self._ledger.get(self._node.origin.cause)
        return bool(cause and cause.replayed)

    def count_rows(self, count: int) -> None:
        if count and (cause := self._ledger.change(self._node.origin.cause)):
            cause.rows[self._node.name] = cause.rows.get(self._node.name, 0) + count

    # Outputs

    def forget(self, output: str | None = None, *, keep_new: bool = False) -> bool:
        return self._entries.forget(output, keep_new=keep_new)

    # Ticks

    def _gap_entry(self, key: bytes, cause: Cause) -> Entries:
        """The history forgets old ticks, so the gaps that failures leave are stored apart."""
        if not (self.guarded and self._finder.may_have_had_any(cause)):
            return {}
        return self._entries.gap_entry(key, list(self._finder.of_failures(cause)))

    def gaps(self) -> list[Gap]:
        if not self._mode.durable:
            return []
        under_way = (x for each in self._open_causes() for x in self._finder.of_open(each))
        return [*self._entries.gaps(), *under_way]

    def queued(self) -> list[Stretch]:
        return [
            Stretch(x.unit, first or x.time, x.time, x.series, x.run, self._summarised)
            for x in (self._open_causes() if self._mode.durable else ())
            if self._node.name in x.holds and x.state == "running" and x.superseded is None
            for first in [x.since if self._summarised else x.first]
        ]

    def _open_causes(self) -> Iterator[Cause]:
        start = len(history.open_prefix(""))
        keys = (key[start:] for key, _ in self._index.scan(OPEN, OPEN + END))
        return (self._decoded(stored) for key in keys if (stored := self._index.get(key)))

    def had_rows(self, source: str, time: int, series: int, key: Key | None) -> bool | None:
        """Ticks with keys that reach an output never share a cause, so a missing one never ran."""
        attempts, is_whole = self._attempts_at(source, time)
        found = [self._node.name in x.rows for x in attempts.get(key, ()) if x.series == series]
        return any(found) if found or (key is not None and is_whole) else None

    def _read_attempts(self, source: str, time: int) -> tuple[dict[Key | None, list[Cause]], bool]:
        """Those of an instant by their key, and whether the history still has all of them."""
        prefix = history.unit_prefix(SINGLE, source) + history.time_key(time)
        attempts: dict[Key | None, list[Cause]] = {}
        for cause in (self._decoded(data) for _, data in self._index.scan(prefix, prefix + END)):
            attempts.setdefault(cause.key, []).append(cause)
        pruned = self._index.get(history.unit_prefix(PRUNED, source)) or b""
        return attempts, pruned < history.time_key(time)

    def _decoded(self, stored: bytes) -> Cause:
        return Cause(**self._graph.variables.unpack(stored))

    def began(self, cause: PublicCause) -> int:
        found = self._ledger.get(bytes.fromhex(cause.id))
        return found.started if found else 0

    def standing(self, cause: str, port: str) -> Literal["open", "failed", "ended"]:
        if (found := self._ledger.get(bytes.fromhex(cause))) is None:
            return "ended"
        if not self._finder.before.isdisjoint(found.holds):
            return "open"
        failed = any(count and unit in self._before(port) for unit, count in found.failures.items())
        return "failed" if failed or found.superseded is not None else "ended"

    def _units_before(self, port: str) -> set[str]:
        links = self._graph.arriving[self._node.name]
        feeders = {link.source.unit for link in links if link.target.port == port}
        return feeders.union(*map(self._graph.upstream, feeders))

    def reaches(self, port: str, source: str | None = None) -> bool:
        return bool(self._before(port)) if source is None else port in self._reach(source)

    def _inputs_reached(self, source: str) -> set[str]:
        unit, _, port = source.partition(".")
        if unit not in self._graph.units:
            return set()
        senders = self._graph.reached_by_cause(unit, port) | {unit}
        links = self._graph.arriving[self._node.name]
        return {link.target.port for link in links if link.source.unit in senders}

    def is_scheduled(self, source: str | None = None) -> bool:
        names = self._finder.before if source is None else [source.partition(".")[0]]
        return any(isinstance(self._graph.units.get(name), Scheduled) for name in names)

    def split_ranges(self, source: str, times: Iterable[int]) -> None:
        cuts = self._outcomes.cuts
        cuts[source] = sorted({*cuts.get(source, ()), *times})

    def replay_may_mend(self, gap: Gap) -> bool:
        units = self._graph.units.items()
        guards = {name for name, unit in units if isinstance(unit, GuardsRecovery | Summarises)}
        only_outputs = guards <= self._ledger.on_failures.keys()
        return only_outputs and history.count_letters(self._store, gap.run) > 0

    # Other runs

    def is_running(self, run: str) -> bool:
        return self._mode.durable and self._store.running(run)

    def rival(self) -> str | None:
        if not (self._mode.durable and self._mode.backfill):
            return None
        start, end = self._mode.backfill
        overlapping = (run for run, low, high in self._side_runs() if low < end and start < high)
        return next((x for x in overlapping if x != self._mode.name and self.is_running(x)), None)

    def _side_runs(self) -> Iterator[tuple[str, datetime, datetime]]:
        for prefix in (self.main_run + history.BACKFILL, self.main_run + history.RERUN):
            for run in self._store.flows(prefix):
                start, end = run.removeprefix(prefix).split("/")[:2]
                yield run, datetime.fromisoformat(start), datetime.fromisoformat(end)


def _reached_without_failures(graph: Graph) -> set[str]:
    def onward(name: str) -> Iterator[str]:
        failing = ("error", *_ALERTS) if isinstance(graph.units[name], Scheduled) else ("error",)
        return (x.target.unit for x in graph.leaving[name] if x.source.port not in failing)

    alert = graph.on_error and graph.on_error.unit
    roots = {
        name
        for name, links in graph.arriving.items()
        if name != alert and all(map(graph.closes_cycle, links))
    }
    return roots | reachable(roots, onward)
