"""Other processes, as the `Workers` that a run takes."""

import asyncio
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from flowkit.engine.dispatch import Dispatcher
from flowkit.engine.extensions import Workers
from flowkit.engine.node import Node
from flowkit.engine.parallel.processes import Processes

if TYPE_CHECKING:
    from flowkit.engine.parallel.shards import Sharder

T = TypeVar("T")

log = logging.getLogger("flowkit")


class OtherProcesses(Workers):
    def __init__(self, flow: Dispatcher) -> None:
        self._flow = flow
        self._processes = Processes(flow.mode, flow.graph.folder)
        self._sharders: dict[Node, Sharder] = {}
        self.asked = self._processes.asked

    async def start(self) -> None:
        if self.asked:
            await asyncio.to_thread(self._processes.start)
            if not any("next_shard" in node.hooks for node in self._flow.nodes.values()):
                log.warning("No source of this flow can be split, so only Jobs use the workers.")

    def advance(self, source: Node, *, in_steps: bool = False) -> bool:
        if not (self.asked or self._processes.size > 1):
            return False
        if source not in self._sharders:
            from flowkit.engine.parallel.shards import Sharder

            self._sharders[source] = Sharder(self._flow, source, self._processes)
        return self._sharders[source].advance(in_steps=in_steps)

    def offload(self, call: Callable[[], T]) -> T:
        return self._processes.offload(call)

    def close(self) -> None:
        self._processes.close()
