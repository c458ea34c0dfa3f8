"""Reads the times that a user gives for a flow, as its schedules would."""

from datetime import UTC, datetime

from flowkit.model.graph import Graph
from flowkit.values import FlowError, Problem, instant, zone


def backfill_range(graph: Graph, start: object, end: object) -> tuple[datetime, datetime]:
    """A time without an offset is in the zone of the flow's schedules.

    The result is in UTC, so that a range is the same backfill however it is spelt.
    """
    return as_schedules_read(graph, "from", start), as_schedules_read(graph, "to", end)


def as_schedules_read(graph: Graph, side: str, value: object) -> datetime:
    """A time as a user wrote it, in UTC. `side` names it in the FlowError for a bad one."""
    units = graph.units.values()
    try:
        readings: set[datetime] = {
            unit.read_instant(value) for unit in units if hasattr(unit, "read_instant")
        }
        first, *others = sorted(readings) or [instant(value, zone(None))]
        if others:
            raise ValueError(
                f'"{value}" is ambiguous, since the schedules have different zones. '
                f'Add an offset, as in "{first.isoformat()}".'
            )
    except ValueError as error:
        raise FlowError([Problem(side, str(error))]) from None
    return first.astimezone(UTC)
