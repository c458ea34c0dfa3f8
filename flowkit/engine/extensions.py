"""The two places where `optimize` and `parallel` plug in. These defaults leave a run plain."""

from collections.abc import Callable
from typing import TypeVar

from flowkit.engine.batch import Batch
from flowkit.engine.node import Node, Port
from flowkit.model.lines import Lines

T = TypeVar("T")


class Optimizer:
    """Does some of the dispatcher's work faster, with the same results."""

    def deliver(self, node: Node, port: str, batch: Batch) -> bool:
        """Handle a batch in the dispatcher's place, or return False."""
        return False

    def emit_lines(self, port: Port, lines: Lines) -> int | None:
        """Handle lines without decoding them first and count their events, or return None."""
        return None

    def fast_forward(self, node: Node, due: int, until: int, horizon: int) -> int:
        """Up to when a unit's missed alarms may fire at once. Another is due after `until`."""
        return due

    def rewired(self) -> None:
        """Called when a port gains or loses an observer."""


class Workers:
    """Has other processes do some of the work."""

    asked = False
    """Whether the user asked for workers, and so for their own functions to run there."""

    async def start(self) -> None:
        """Called once the units are open."""

    def advance(self, source: Node, *, in_steps: bool = False) -> bool:
        """Move a source with a backlog on, or return False for the source to do so itself.

        `in_steps` says that the source must take turns with others, in time order.
        """
        return False

    def offload(self, call: Callable[[], T]) -> T:
        return call()

    def close(self) -> None:
        """Called at the end of the run."""
