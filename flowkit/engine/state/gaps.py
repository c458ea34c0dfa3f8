"""Works out, from a cause's holds and failures, which of its ticks a unit may lack rows of."""

from collections.abc import Iterator
from functools import cached_property

from flowkit.engine.state.history import Cause
from flowkit.model.graph import Graph
from flowkit.model.outputs import Gap, Summarises
from flowkit.model.protocols import Scheduled
from flowkit.model.step import Step


class GapFinder:
    def __init__(self, graph: Graph, unit: str) -> None:
        self._graph, self._unit = graph, unit
        self.before = graph.upstream(unit) - {unit}
        self._path = self.before | {unit}
        self._reporting = {
            name
            for name in self.before
            if isinstance(graph.units[name], Scheduled)
            and unit in graph.reached_by_cause(name, "done")
        }
        """The schedules whose `done` leads here. A tick that failed has sent nothing that way."""

    def may_have_had_any(self, cause: Cause) -> bool:
        failed_on_the_way = not self._path.isdisjoint(cause.failures)
        return bool(cause.failures) and (failed_on_the_way or cause.unit in self._reporting)

    def of_open(self, cause: Cause) -> Iterator[Gap]:
        has_rows = self._unit in cause.rows
        if cause.superseded is None and not self._path.isdisjoint(cause.holds):
            yield _gap(cause)._replace(state="open", has_rows=has_rows)

    def of_failures(self, cause: Cause) -> Iterator[Gap]:
        """A tick whose failures were all handled is whole, unless it gave no rows at all."""
        if cause.dead_letters and cause.unit in self._reporting:
            yield _gap(cause)._replace(source=f"{cause.unit}.done")
        failures = {unit: n for unit, n in cause.failures.items() if n and unit in self._path}
        rows = cause.rows.get(self._unit, 0)
        ticks = {(unit, x) for unit in failures for x in cause.failed_ticks.get(unit, [None])}
        letters = set(cause.letter_times) if cause.first else {None} if cause.dead_letters else ()
        one_row_each = self._is_linear or rows + sum(failures.values()) == cause.size
        for unit, time in ticks:
            has_rows = rows > 0 and (time is None or not one_row_each)
            gap = _gap(cause, time)._replace(has_rows=has_rows)
            if time in letters:
                yield gap
            elif not has_rows and self._handles_failures(unit):
                yield gap._replace(state="handled")

    def _handles_failures(self, unit: str) -> bool:
        return any(link.source.port == "error" for link in self._graph.leaving[unit])

    @cached_property
    def _is_linear(self) -> bool:
        """Whether a tick can bring one row at most."""
        graph = self._graph
        units = [graph.units[name] for name in self.before]
        return all(len(graph.arriving[name]) <= 1 for name in self._path) and all(
            isinstance(unit, Step | Scheduled) and not isinstance(unit, Summarises)
            for unit in units
        )


def _gap(cause: Cause, tick: int | None = None) -> Gap:
    first = cause.time if cause.first is None else cause.first
    span = (first, cause.time) if tick is None else (tick, tick)
    return Gap(cause.unit, *span, cause.series, cause.run, "failed", has_rows=False, key=cause.key)
