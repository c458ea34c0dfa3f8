"""Fusion: a straight run of Steps is one loop, with the results of running them one by one."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from flowkit.engine.codegen import Exit, Loop, general_loop
from flowkit.engine.node import Node
from flowkit.engine.ports import Port
from flowkit.engine.projection import Projection, project
from flowkit.engine.rows import Rows
from flowkit.model.context import Lines
from flowkit.model.step import Divert, Feed, Operation, Step
from flowkit.values import Event, RunError

if TYPE_CHECKING:
    from flowkit.engine.dataflow import Dataflow

_LONGEST_CHAIN = 64
_BLOCKS_BEFORE_RETRYING_PROJECTION = 32


class Chains:
    """Builds the chain that starts at a Step when that first gets events."""

    def __init__(self, flow: "Dataflow") -> None:
        self._flow = flow
        self._operations: dict[Node, Sequence[Operation]] = {}
        self._chains: dict[Node, Chain] = {}

    def forget(self) -> None:
        self._chains = {}

    def run(self, node: Node, events: list[Event]) -> bool:
        """Handle a batch, if the node is a Step."""
        if not isinstance(node.unit, Step):
            return False
        _Pass(self.starting_at(node)).over_events(events)
        return True

    def run_lines(self, port: Port, lines: Lines) -> int | None:
        """Handle lines, and count the events among them, if they go to a chain and nowhere else."""
        node = port.sole_target
        flow = self._flow
        if not (node and self._fusable(node) and flow.at_start_of_turn):
            return None
        chain = self.starting_at(node)
        flow.lane = port.node.lane
        if found := chain.projection_for(lines):
            count = _Pass(chain, found[0].row_exits).over_lines(port.node, lines, *found)
        else:
            count = _Pass(chain).over_decoded(port.node, lines)
        port.count += count
        flow.current_batch = None
        flow.publish(flow.lane)
        return count

    def starting_at(self, head: Node) -> "Chain":
        chain = self._chains.get(head)
        if chain is None:
            nodes = [head]
            while len(nodes) < _LONGEST_CHAIN and (follower := self._follower(nodes[-1])):
                nodes.append(follower)
            chain = self._chains[head] = Chain(nodes, list(map(self.operations_of, nodes)))
        return chain

    def _follower(self, node: Node) -> Node | None:
        after = _onward(node).sole_target
        if after is None or after.feeds > 1 or not self._fusable(after):
            return None
        rank = self._flow.graph.order
        ends = any(isinstance(operation, Feed) for operation in self.operations_of(node))
        return None if ends or rank[after.name] <= rank[node.name] else after

    def _fusable(self, node: Node) -> bool:
        return isinstance(node.unit, Step) and not node.muted

    def operations_of(self, node: Node) -> Sequence[Operation]:
        if node not in self._operations:
            assert isinstance(node.unit, Step)
            self._operations[node] = node.unit.operations()
        return self._operations[node]


class Chain:
    def __init__(self, nodes: list[Node], stages: list[Sequence[Operation]]) -> None:
        self.flow = nodes[0].flow
        self.nodes = nodes
        self._stages = stages
        self.feeds = [each for stage in stages for each in stage if isinstance(each, Feed)]
        ways_out = dict.fromkeys(
            (index, each.port)
            for index, stage in enumerate(stages)
            for each in stage
            if isinstance(each, Divert)
        )
        self.exits = [
            _exit(stage, nodes[stage].ports[port])
            for stage, port in (*ways_out, (len(nodes) - 1, _onward(nodes[-1]).name))
        ]
        self.blocks_to_sit_out = 0

    @cached_property
    def general(self) -> Loop:
        return general_loop(self._stages, self.exits, owned=False)

    @cached_property
    def in_place(self) -> Loop:
        return general_loop(self._stages, self.exits, owned=True)

    @cached_property
    def _projections(self) -> list[Projection]:
        """The quickest first."""
        nesting = self.flow.graph.limits.nesting
        both = (project(self._stages, self.exits, nesting, typed=typed) for typed in (True, False))
        return [each for each in both if each]

    def projection_for(self, lines: Lines) -> tuple[Projection, Loop] | None:
        if self.blocks_to_sit_out:
            self.blocks_to_sit_out -= 1
            return None
        # A projection skips text without checking it.
        if not (self._projections and _is_utf8(lines.data)):
            return None
        loops = ((each, loop) for each in self._projections if (loop := each.loop_for(lines)))
        return next(loops, None)


class _Pass:
    """One batch's way through a chain."""

    def __init__(self, chain: Chain, row_exits: Collection[int] = ()) -> None:
        self._chain = chain
        self._flow = chain.flow
        self._left: list[list[Any]] = [
            Rows() if index in row_exits else [] for index in range(len(chain.exits))
        ]
        self._failed: list[tuple[int, Event, Exception, Event, list[Event] | None]] = []
        self._arguments = (*self._left, *(feed.start() for feed in chain.feeds))

    def over_events(self, events: list[Event]) -> None:
        self._chain.general(events, self._fail, self._divert, *self._arguments)
        self._conclude(len(events))

    def over_decoded(self, source: Node, lines: Lines) -> int:
        self._conclude(events := self._decode_and_run(source, lines))
        return events

    def over_lines(self, source: Node, lines: Lines, projection: Projection, loop: Loop) -> int:
        position = handed_over = events = 0

        def hand_over(line: bytes) -> None:
            nonlocal position, handed_over, events
            position = _index_of(line, lines.lines, position) + 1
            alone = Lines(line, lines.file, lines.first_number + position - 1)
            events += self._decode_and_run(source, alone)
            handed_over += 1

        loop(hand_over, *self._arguments)
        for left in self._left:
            if isinstance(left, Rows):
                left.has_events = bool(events)
        decoded_twice = sum(len(self._left[index]) for index in projection.costly_exits)
        if 2 * handed_over + decoded_twice > 2 + len(lines) // 2:
            self._chain.blocks_to_sit_out = _BLOCKS_BEFORE_RETRYING_PROJECTION
        events += len(lines) - handed_over
        self._conclude(events)
        return events

    def _decode_and_run(self, source: Node, lines: Lines) -> int:
        self._flow.current_batch = batch = self._flow.decode(source, lines)
        self._chain.in_place(batch, self._fail, self._divert, *self._arguments)
        self._flow.current_batch = None
        return len(batch)

    def _fail(self, stage: int, event: Event, error: Exception, origin: Event) -> None:
        if isinstance(error, RunError):
            raise error
        self._failed.append((stage, event, error, origin, self._flow.current_batch))

    def _divert(self, stage: int, port: str, event: Event) -> None:
        self._flow.emit(self._chain.nodes[stage].ports[port], event)

    def _conclude(self, count: int) -> None:
        """Count and emit, stage by stage, as each unit would have done."""
        chain, flow = self._chain, self._flow
        failed, self._failed = self._failed, []  # their tracebacks would keep this pass alive
        for stage, node in enumerate(chain.nodes):
            if not count:
                return
            node.note_input(count, flow.lane)
            for failed_stage, event, error, origin, batch in failed:
                if failed_stage == stage:
                    flow.current_batch = batch
                    flow.failures.fail(node, "in", event, error, origin)
                    count -= 1
            for way_out, events in zip(chain.exits, self._left, strict=True):
                if way_out.stage == stage:
                    count -= len(events)
                    if way_out.wanted:
                        flow.emit_batch(node.ports[way_out.port], events)
                    else:
                        node.ports[way_out.port].count += len(events)
            if stage + 1 < len(chain.nodes):
                _onward(node).count += count


def _onward(node: Node) -> Port:
    assert isinstance(node.unit, Step)
    return node.ports[node.unit.onward]


def _exit(stage: int, port: Port) -> Exit:
    wanted = port.wanted or port.name in port.node.unit.failure_outputs
    return Exit(stage, port.name, wanted, port.takes_encoded)


def _is_utf8(data: bytes) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


def _index_of(line: bytes, lines: list[bytes], start: int) -> int:
    """By identity, since an equal line before it may have fared differently."""
    index = lines.index(line, start)
    while lines[index] is not line:
        index = lines.index(line, index + 1)
    return index
