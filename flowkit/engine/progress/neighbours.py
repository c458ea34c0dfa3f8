"""What a unit may ask about the units before and after it."""

from flowkit.engine.node import Node
from flowkit.model.context import Downstream


def describe_downstream(source: Node) -> list[Downstream]:
    graph = source.work.graph
    names = sorted(graph.downstream(source.name), key=graph.order.__getitem__)
    return [
        Downstream(
            node.name,
            node.unit,
            linked_inputs={link.target.port for link in graph.arriving[node.name]},
            keeps_state=bool(node.state.tables or node.alarms),
            has_queued_events=bool(node.queued() or any(node.queues)),
            holds_events=any(span() for span, _ in node.timed_holds),
        )
        for node in map(source.work.nodes.__getitem__, names)
    ]


def upstream_failed(node: Node) -> bool:
    """Whether some unit before this one has emitted nothing but errors in this run."""
    upstream = map(node.work.nodes.__getitem__, node.work.graph.upstream(node.name))
    return any(_ports_used(each) == {"error"} for each in upstream)


def _ports_used(node: Node) -> set[str]:
    return {name for name, port in node.ports.items() if port.count or name in node.earlier_counts}
