"""Checks that depend on where in its flow a unit stands."""

from collections.abc import Iterator

from flowkit.model.graph import Graph
from flowkit.model.hooks import methods
from flowkit.model.protocols import AwaitsTicks, BeginsCauses
from flowkit.model.unit import Unit
from flowkit.values import Problem


def placement_problems(graph: Graph) -> Iterator[Problem]:
    for name, unit in graph.units.items():
        if not isinstance(unit, AwaitsTicks):
            continue
        before = graph.upstream(name)
        if name in before:
            yield Problem(
                name, "is on a cycle, so it would wait for itself. Move it after the cycle."
            )
        elif not any(_begins_causes(graph.units[each]) for each in before):
            yield Problem(
                name,
                "has no tick to wait for. Put a Scheduler, a Generator, or a Tick or Source that "
                "starts by itself before it.",
            )


def _begins_causes(unit: Unit) -> bool:
    starts_once = getattr(unit, "autostart", False) and not methods(unit).endless()
    return (isinstance(unit, BeginsCauses) and unit.begins_causes()) or bool(starts_once)
