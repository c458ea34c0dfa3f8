"""Asks the units, before a replay, rerun or backfill, whether their results would be right."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from flowkit.engine.node import Node, Worklist
from flowkit.model.graph import Endpoint, reachable
from flowkit.model.protocols import Scheduled
from flowkit.model.recovery import GuardsRecovery, Letter, Redo
from flowkit.model.state import Cause
from flowkit.values import Problem, Refused


class Guards:
    """The units of a run that may refuse. They must be open."""

    def __init__(self, work: Worklist) -> None:
        self._graph, self._nodes, self._force = work.graph, work.nodes, work.mode.force
        self._from = cache(self._find_from)

    def asked_of(self, units: set[str]) -> list[Node]:
        """Those that are asked about the letters of these units."""
        return [self._nodes[name] for name, _ in self._from(frozenset(units))]

    def replay_obstacles(self, letters: Mapping[int, Letter]) -> dict[int, Problem]:
        """The first reason against each letter. Those of one tick are replayed together."""
        entries: dict[Cause | None, set[Endpoint]] = {}
        for letter in letters.values():
            entries.setdefault(letter.cause, set()).add(Endpoint(letter.unit, letter.port))
        inputs, obstacles = cache(self._inputs_reached), {}
        for key, letter in letters.items():
            for name, guard in self._from(frozenset([letter.unit])):
                reaches = inputs(frozenset(entries[letter.cause]), name)
                if reason := guard.replay_obstacle(letter._replace(reaches=reaches)):
                    obstacles[key] = Problem(name, self._graph.variables.scrub(reason))
                    break
        return obstacles

    def _inputs_reached(self, entries: frozenset[Endpoint], unit: str) -> frozenset[str]:
        senders = self.reached(frozenset(entry.unit for entry in entries))
        linked = {x.target for x in self._graph.arriving[unit] if x.source.unit in senders}
        return frozenset(each.port for each in linked | entries if each.unit == unit)

    def check_redo(self, redo: Redo) -> None:
        """Raise `Refused` with every unit's reason, if there is any."""
        if obstacles := list(self._redo_obstacles(redo)):
            lines = [f"The {redo.kind} is refused, and nothing was changed:", *map(str, obstacles)]
            raise Refused("\n".join([*lines, "--force goes on anyway."]))

    def _redo_obstacles(self, redo: Redo) -> Iterator[Problem]:
        schedules = (name for name, x in self._graph.units.items() if isinstance(x, Scheduled))
        sources = frozenset([tick.unit.partition(".")[0] for tick in redo.ticks] or schedules)
        for name, guard in self._from(sources):
            if reason := guard.redo_obstacle(redo):
                yield Problem(name, self._graph.variables.scrub(reason))

    def reached(self, first: frozenset[str]) -> frozenset[str]:
        """These units, and all that links other than `error` lead to from them."""

        def onward(name: str) -> Iterable[str]:
            links = () if self._nodes[name].muted else self._graph.leaving[name]
            return [link.target.unit for link in links if link.source.port != "error"]

        return first | reachable(first, onward)

    def _find_from(self, first: frozenset[str]) -> list[tuple[str, GuardsRecovery]]:
        reached = frozenset() if self._force else self.reached(first)
        nodes = (self._nodes[name] for name in self._graph.order if name in reached)
        return [
            (x.name, x.unit) for x in nodes if isinstance(x.unit, GuardsRecovery) and not x.muted
        ]
