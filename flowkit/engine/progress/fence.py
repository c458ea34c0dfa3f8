"""Waits until the events that some units hold now have all left them."""

from collections.abc import Callable, Iterable, Iterator

from flowkit.engine.node import Listening, Node
from flowkit.model.state import Span

Stage = Callable[[], Span | None]
"""Tells the positions of the events that wait in one place."""


class Fence:
    """Passes its stages in turn, since what leaves one of them may enter the next."""

    def __init__(self, stages: list[Stage], stage: int = 0, last: int | None = None) -> None:
        self._stages = stages
        self.stage = stage
        self.last = last
        """The position of the last event that the current stage must release."""

    def passed(self) -> bool:
        """Move on as far as possible. Ask only while no batch is on its way."""
        while self.stage < len(self._stages):
            if span := self._stages[self.stage]():
                self.last = span[1] if self.last is None else self.last
                if span[0] <= self.last:
                    return False
            self.stage, self.last = self.stage + 1, None
        return True


def backlog_stages(nodes: Iterable[Node]) -> list[Stage]:
    """The places in these units where events only wait for their turn."""
    return [stage for node in nodes for stage in _stages_of(node)]


def _stages_of(node: Node) -> Iterator[Stage]:
    yield from (queue.span for queue in node.queues)
    if "committed" in node.hooks and node.listening is Listening.NO:
        yield lambda: (node.commits + 1, node.snapshots + 1) if node.has_uncommitted_state else None
    elif not node.hooks.isdisjoint(("pull", "serve")) and (
        not node.queues or node.methods.endless()
    ):
        yield lambda: (0, 0) if node.busy else None
