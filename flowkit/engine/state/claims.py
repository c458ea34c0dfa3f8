"""Stops a run before two units write one file, where their paths come from events."""

from collections.abc import Callable
from pathlib import Path

from flowkit.engine.state.unit_state import CLAIMS, UnitState
from flowkit.model.claims import clash, real_path
from flowkit.model.graph import Graph
from flowkit.values import Refused


class FileClaims:
    """One unit's files. Only those that another unit's path could also name are remembered."""

    def __init__(self, graph: Graph, unit: str, state_of: Callable[[str], UnitState]) -> None:
        self._variables, self._unit, self._state_of = graph.variables, unit, state_of
        own = [pattern for pattern in graph.claims if pattern.unit == unit]
        self._setting = own[0].claim.setting if own else ""
        templated = any(pattern.is_templated for pattern in own)
        # Two fixed paths were compared at load.
        self._others = [x for x in graph.claims if x.unit != unit and (templated or x.is_templated)]

    def claim(self, file: Path, *, alone: bool) -> None:
        path = real_path(file) if self._others else ""
        rivals = [pattern.unit for pattern in self._others if pattern.regex.fullmatch(path)]
        for rival in rivals:
            rival_alone = self._state_of(rival).table(CLAIMS).get(path)
            if rival_alone is not None and (alone or rival_alone):
                problem = clash(self._unit, self._setting, rival, self._variables.scrub(path))
                raise Refused(f"{problem} After that edit, go on with --resume.")
        own = self._state_of(self._unit).table(CLAIMS)
        if rivals and own.get(path) != alone:
            own.save(path, alone)
