"""What the units of a run are doing, for whoever shows it. Ask on the run's own thread."""

from datetime import datetime
from typing import NamedTuple

from flowkit.engine.node import Listening, Node
from flowkit.engine.run import Run
from flowkit.model.graph import Endpoint
from flowkit.model.unit import Unit
from flowkit.values import Event, to_datetime


class Activity(NamedTuple):
    """One unit, with its counts since this invocation began."""

    unit: Unit
    received: int
    sent: dict[str, int]
    dead_letters: int
    queued: int
    working: bool
    listening: bool
    next_due: datetime | None


def activity(run: Run) -> dict[str, Activity]:
    """Only once the run has started."""
    return {name: _activity_of(node) for name, node in run.nodes.items()}


def sent_by(run: Run, output: Endpoint) -> int:
    return run.flow.port(output).count


def dead_letters_of(run: Run) -> list[Event]:
    """`Result.dead_letters`, so far."""
    return run.failures.letters


def was_resumed(run: Run, unit: str) -> bool:
    """Whether a unit went on from a checkpoint, and so has not begun afresh."""
    return run.previous is not None and run.nodes[unit].was_stored


def _activity_of(node: Node) -> Activity:
    due = node.due
    return Activity(
        unit=node.unit,
        received=node.counts().get("in", 0),  # which includes what other processes have handled
        sent={name: port.count for name, port in node.ports.items()},
        dead_letters=node.counters["dead_letters"],
        queued=node.queued(),
        working=node.wants_pull or bool(node.calls),
        listening=node.listening is not Listening.NO,
        next_due=None if due is None else to_datetime(due),
    )
