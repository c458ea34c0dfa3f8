"""Emits the ticks of a rerun, in place of what their units would begin by themselves."""

from flowkit.engine.batch import Origin
from flowkit.engine.dispatch import Dispatcher
from flowkit.engine.node import Node
from flowkit.model.graph import Endpoint
from flowkit.model.protocols import Scheduled
from flowkit.model.recovery import RedoneTick
from flowkit.values import to_micros


def arm_rerun(flow: Dispatcher) -> set[Node]:
    """Returns the units that must not begin anything of their own."""
    ticks: dict[Node, list[RedoneTick]] = {}
    for tick in flow.mode.rerun:
        ticks.setdefault(flow.nodes[tick.unit.partition(".")[0]], []).append(tick)
    for node, own in ticks.items():
        node.alarms.append(_RerunAlarm(flow, node, own))
    return set(ticks)


class _RerunAlarm:
    keeps_running = True

    def __init__(self, flow: Dispatcher, node: Node, ticks: list[RedoneTick]) -> None:
        self._flow, self._node, self._ticks = flow, node, ticks
        self._emitted = node.state.table("@rerun")

    def next_due(self) -> int | None:
        count = self._emitted.get("", 0)
        return to_micros(self._ticks[count].time) if count < len(self._ticks) else None

    def fire(self, until: int) -> None:
        node, count = self._node, self._emitted.get("", 0)
        tick = self._ticks[count]
        self._emitted.save("", count + 1)
        port, at = tick.unit.partition(".")[2], to_micros(tick.time)
        outcomes = self._flow.completion.outcomes
        cause = outcomes.begin(node.name, port, at, tick.event, repeats=tick.attempt)
        if isinstance(node.unit, Scheduled):
            node.ports[port or "out"].emit([tick.event], Origin((node.name,), at, cause))
        else:  # a unit that starts by itself does what an event on its first input would have it do
            first_input = Endpoint(node.name, node.unit.input_ports()[0])
            self._flow.inject(first_input, [tick.event], cause=cause)

    def waits_for_backlog(self) -> bool:
        return False
