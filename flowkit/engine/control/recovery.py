"""Asks the units, before a replay, rerun or backfill, whether their results would be right."""

from collections.abc import Iterable, Iterator
from functools import cache

from flowkit.engine.node import Worklist
from flowkit.model.graph import reachable
from flowkit.model.protocols import Scheduled
from flowkit.model.recovery import GuardsRecovery, Letter, Redo
from flowkit.values import Problem, Refused


class Guards:
    """The units of a run that may refuse. They must be open."""

    def __init__(self, work: Worklist) -> None:
        self._graph, self._nodes, self._force = work.graph, work.nodes, work.mode.force
        self._from = cache(self._find_from)

    def replay_obstacle(self, letter: Letter) -> Problem | None:
        for name, guard in self._from(frozenset([letter.unit])):
            if reason := guard.replay_obstacle(letter):
                return Problem(name, self._graph.variables.scrub(reason))
        return None

    def check_redo(self, redo: Redo) -> None:
        """Raise `Refused` with every unit's reason, if there is any."""
        if obstacles := list(self._redo_obstacles(redo)):
            lines = [f"The {redo.kind} is refused, and nothing was changed:", *map(str, obstacles)]
            raise Refused("\n".join([*lines, "--force goes on anyway."]))

    def _redo_obstacles(self, redo: Redo) -> Iterator[Problem]:
        schedules = (name for name, x in self._graph.units.items() if isinstance(x, Scheduled))
        sources = frozenset([tick.unit for tick in redo.ticks] or schedules)
        for name, guard in self._from(sources):
            if reason := guard.redo_obstacle(redo):
                yield Problem(name, self._graph.variables.scrub(reason))

    def _find_from(self, first: frozenset[str]) -> list[tuple[str, GuardsRecovery]]:
        def onward(name: str) -> Iterable[str]:
            links = () if self._nodes[name].muted else self._graph.leaving[name]
            return [link.target.unit for link in links if link.source.port != "error"]

        reached = set() if self._force else first | reachable(first, onward)
        nodes = [self._nodes[name] for name in self._graph.order if name in reached]
        return [
            (x.name, x.unit) for x in nodes if isinstance(x.unit, GuardsRecovery) and not x.muted
        ]
