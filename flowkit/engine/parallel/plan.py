"""Which part of a flow can run on shards of a source, as plain data."""

import itertools
from typing import NamedTuple

from flowkit.engine.node import Node, Port
from flowkit.engine.optimize.plan import links_into, reads_flow_time, sole_target
from flowkit.expressions import Variables
from flowkit.model.graph import Endpoint, Namespace
from flowkit.model.limits import Limits
from flowkit.model.protocols import TakesEncoded
from flowkit.model.step import Step
from flowkit.model.unit import Unit


class Plan(NamedTuple):
    """A source, and the stateless units in a row after it."""

    source: str
    units: dict[str, Unit]
    links: list[tuple[Endpoint, Endpoint]]
    exits: dict[Endpoint, bool]
    """The ports whose events the rest of the flow needs, and whether it takes them encoded."""
    folder: str
    variables: Variables
    namespaces: dict[str, Namespace]
    limits: Limits


def plan_for(source: Node, *, asked: bool) -> Plan | str:
    """The plan, or the reason why there is none.

    Unless the user `asked` for workers, a plan is made only if it is sure to be faster.
    """
    graph = source.work.graph
    path, inner = [source], []
    while (onward := _onward(path[-1])) and onward.targets[0][0] not in path:
        inner.append(onward)
        path.append(onward.targets[0][0])
    own_ports = [_first_port(source), source.ports["error"]]
    ports = own_ports + [port for node in path[1:] for port in node.ports.values()]
    leaving = [port for port in ports if port.wanted and port not in inner]
    exits = {_endpoint(port): _takes_encoded(port) for port in leaving if port.name != "error"}
    if len(path) == 1 and not any(exits.values()):
        return "what follows it has to see every event in this process"
    is_past = source.origin.time is not None or source.work.mode.clock.virtual
    if is_past and any(reads_flow_time(x) or _reads_virtual_now(x) for x in path[1:]):
        return "now() reads a backfill's clock, which only this process has"
    if meeting := _where_they_meet(leaving):
        return f"its branches meet again at {meeting}, where the order of events would change"
    if not asked and any(node.name in graph.functions for node in path[1:]):
        return "a Python function may keep something between events"
    only_steps = all(isinstance(node.unit, Step) for node in path[1:])
    if only_steps and not (asked or all(exits.values())):
        return "passing its events between processes would cost more than it saves"
    links = [(_endpoint(port), _endpoint_at_end(port)) for port in inner]
    units = {node.name: graph.units[node.name] for node in path[1:]}
    namespaces = {name: graph.namespace_of(name) for name in units}
    folder = str(graph.folder)
    return Plan(source.name, units, links, exits, folder, graph.variables, namespaces, graph.limits)


def _onward(node: Node) -> Port | None:
    """The first port that leads to a stateless unit, and to nothing else."""
    for port in [_first_port(node)] if "next_shard" in node.hooks else node.ports.values():
        after = sole_target(port)
        alone = after and links_into(after) == 1 and not after.muted and port.name != "error"
        if after and alone and after.methods.stateless():
            return port
    return None


def _where_they_meet(ports: list[Port]) -> str:
    reached = [
        {name for to, _ in port.targets for name in (to.name, *to.work.graph.downstream(to.name))}
        for port in ports
    ]
    shared = (one & other for one, other in itertools.combinations(reached, 2))
    return min(itertools.chain.from_iterable(shared), default="")


def _reads_virtual_now(node: Node) -> bool:
    return node.work.mode.clock.virtual and node.name in node.work.graph.clock_readers


def _takes_encoded(port: Port) -> bool:
    """Whether all that becomes of a port's events is that their JSON Lines are written."""
    target = sole_target(port)
    if target is None or target.muted or port.targets[0][1] != "in":
        return False
    return isinstance(target.unit, TakesEncoded) and target.unit.takes_encoded()


def _endpoint_at_end(port: Port) -> Endpoint:
    target, input_port = port.targets[0]
    return Endpoint(target.name, input_port)


def _first_port(node: Node) -> Port:
    return next(iter(node.ports.values()))


def _endpoint(port: Port) -> Endpoint:
    return Endpoint(port.node.name, port.name)
