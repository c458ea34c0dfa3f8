"""All the optimisations, as the one `Optimizer` that a run takes."""

from flowkit.engine.batch import Batch
from flowkit.engine.dispatch import Dispatcher
from flowkit.engine.extensions import Optimizer
from flowkit.engine.node import Node, Port
from flowkit.engine.optimize.fast_forward import FastForward
from flowkit.engine.optimize.fusion import Fusion
from flowkit.model.lines import Lines


class AllPasses(Optimizer):
    def __init__(self, flow: Dispatcher) -> None:
        self.fusion = Fusion(flow)
        self._fast_forward = FastForward(flow)

    def deliver(self, node: Node, port: str, batch: Batch) -> bool:
        return self.fusion.deliver(node, batch) or self._fast_forward.deliver(node, port, batch)

    def emit_lines(self, port: Port, lines: Lines) -> int | None:
        return self.fusion.emit_lines(port, lines)

    def fast_forward(self, node: Node, due: int, until: int, horizon: int) -> int:
        return self._fast_forward.reach(node, due, until, horizon)

    def rewired(self) -> None:
        self.fusion.forget()
