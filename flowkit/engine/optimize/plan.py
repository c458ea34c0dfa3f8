"""Questions about a running flow's shape that more than one pass asks."""

from flowkit.engine.context import NodeContext
from flowkit.engine.node import Node, Port
from flowkit.model.step import Feed, Step


def sole_target(port: Port) -> Node | None:
    """A port's only receiver, if nothing else needs its events as dicts or one at a time."""
    alone = len(port.targets) == 1 and not (port.observers or port.in_order)
    return port.targets[0][0] if alone else None


def links_into(node: Node) -> int:
    return len(node.work.graph.arriving[node.name])


def context_of(node: Node) -> NodeContext:
    context: NodeContext = vars(node.unit)["ctx"]
    return context


def reads_flow_time(node: Node) -> bool:
    """Whether a unit's results may depend on the flow time of a missed event."""
    has_own_code = any(isinstance(each, Feed) for each in node.operations)
    if node.work.mode.backfill and context_of(node).reads_clock:
        return True
    if isinstance(node.unit, Step) and not has_own_code:
        return False
    return "needs_clock" not in vars(type(node.unit)) or node.unit.needs_clock
