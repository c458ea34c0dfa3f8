"""Fusion: a straight run of Steps is one loop, with the results of running them one by one."""

from collections import deque
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from flowkit.engine.batch import Batch, Origin
from flowkit.engine.dispatch import Dispatcher
from flowkit.engine.node import Node, Port
from flowkit.engine.optimize.codegen import Exit, Loop, general_loop
from flowkit.engine.optimize.plan import context_of, links_into, sole_target
from flowkit.engine.optimize.projection import Projection, project
from flowkit.model.lines import Lines
from flowkit.model.step import Divert, Feed, Operation, Step
from flowkit.values import Event, RunError

_LONGEST_CHAIN = 64
_BLOCKS_BEFORE_RETRYING_PROJECTION = 32


class Fusion:
    """Compiles the chain of Steps that starts at a unit, when that unit first gets events."""

    def __init__(self, flow: Dispatcher) -> None:
        self._flow = flow
        self._chains: dict[Node, Chain] = {}

    def forget(self) -> None:
        self._chains = {}

    def deliver(self, node: Node, batch: Batch) -> bool:
        if node not in self._chains and not self._fusable(node):
            return False
        chain = self.starting_at(node)
        for origin, events in batch.parts():
            _Pass(chain, origin).over_events(events)
        return True

    def emit_lines(self, port: Port, lines: Lines) -> int | None:
        """Handle lines, and count the events among them, if they go to a chain and nowhere else."""
        node = sole_target(port)
        if not (node and self._fusable(node) and self._flow.idle):
            return None
        chain = self.starting_at(node)
        one_pass = _Pass(chain, port.node.origin)
        if found := chain.projection_for(lines):
            count = one_pass.over_lines(port.node, lines, *found)
        else:
            count = one_pass.over_events(self._flow.decode(port.node, lines))
        port.add_count(count, port.node.origin)
        return count

    def direct(self, head: Node, output: Port, results: list[Event]) -> Loop | None:
        """A function that puts a batch through a chain, and adds what reaches `output` to a list.

        It counts nothing, so it is only for a run whose counts nobody can read. None if any event
        that does not fail may have further to go.
        """
        if not self._fusable(head) or (chain := self.starting_at(head)).feeds or output.targets:
            return None
        exits = {chain.nodes[x.stage].ports[x.port]: x.wanted for x in chain.exits}
        if [port for port, wanted in exits.items() if wanted] != [output]:
            return None
        if output.name in output.node.unit.failure_outputs:  # those become dead letters too
            return None
        lists = [results if x.wanted else deque[Event](maxlen=0) for x in chain.exits]
        loop = chain.general

        def fail(stage: int, event: Event, error: Exception, _: Event) -> None:
            self._flow.failures.caught(chain.nodes[stage], "in", event, error)
            self._flow.drain()

        arguments = fail, None, *lists
        return lambda events: loop(events, *arguments)

    def starting_at(self, head: Node) -> "Chain":
        chain = self._chains.get(head)
        if chain is None:
            nodes = [head]
            while len(nodes) < _LONGEST_CHAIN and (follower := self._follower(nodes[-1])):
                nodes.append(follower)
            chain = self._chains[head] = Chain(self._flow, nodes)
        return chain

    def _follower(self, node: Node) -> Node | None:
        after = sole_target(_onward(node))
        if after is None or links_into(after) > 1 or not self._fusable(after):
            return None
        rank = self._flow.graph.order
        ends = any(isinstance(operation, Feed) for operation in node.operations)
        return None if ends or rank[after.name] <= rank[node.name] else after

    def _fusable(self, node: Node) -> bool:
        plain = node.muted or node in self._flow.agenda.live_only
        return isinstance(node.unit, Step) and not plain


class Chain:
    def __init__(self, flow: Dispatcher, nodes: list[Node]) -> None:
        self.flow, self.nodes = flow, nodes
        stages: list[Sequence[Operation]] = [node.operations for node in nodes]
        self._stages = stages
        self.reading_origin = [x for x in nodes if x is nodes[-1] or context_of(x).reads_clock]
        """The units whose `ctx` may be used while the loop runs."""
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
        self.blocks_to_skip = 0

    @cached_property
    def general(self) -> Loop:
        return general_loop(self._stages, self.exits)

    @cached_property
    def _projections(self) -> list[Projection]:
        """The loops that work on undecoded lines, fastest first."""
        nesting = self.flow.graph.limits.nesting
        both = (project(self._stages, self.exits, nesting, typed=typed) for typed in (True, False))
        return [each for each in both if each]

    def projection_for(self, lines: Lines) -> tuple[Projection, Loop] | None:
        if self.blocks_to_skip:
            self.blocks_to_skip -= 1
            return None
        # A projection does not validate the text that it skips, so check the block's UTF-8 here.
        if not (self._projections and _is_utf8(lines.data)):
            return None
        loops = ((each, loop) for each in self._projections if (loop := each.loop_for(lines)))
        return next(loops, None)


class _Pass:
    """One run of a chain's loop, over events that share an origin."""

    def __init__(self, chain: Chain, origin: Origin) -> None:
        self._chain, self._origin, self._flow = chain, origin, chain.flow
        for node in chain.reading_origin:
            node.origin = origin
        self._left: list[list[Any]] = [[] for _ in chain.exits]
        self._failed: list[tuple[int, Event, Exception, Event, list[Event]]] = []
        self._events: list[Event] = []
        """The general loop's current input, kept to find the line number of a failed event."""
        self._arguments = (*self._left, *(feed.start() for feed in chain.feeds))

    def over_events(self, events: list[Event]) -> int:
        self._run_general_loop(events)
        return self._conclude(len(events))

    def over_lines(self, source: Node, lines: Lines, projection: Projection, loop: Loop) -> int:
        position = handed_over = events = 0

        def hand_over(line: bytes) -> None:
            nonlocal position, handed_over, events
            position = _index_of(line, lines.lines, position) + 1
            alone = Lines(line, lines.file, lines.first_number + position - 1)
            self._run_general_loop(decoded := self._flow.decode(source, alone))
            events += len(decoded)
            handed_over += 1

        loop(hand_over, *self._arguments)
        decoded_twice = sum(len(self._left[index]) for index in projection.costly_exits)
        if 2 * handed_over + decoded_twice > 2 + len(lines) // 2:
            self._chain.blocks_to_skip = _BLOCKS_BEFORE_RETRYING_PROJECTION
        return self._conclude(events + len(lines) - handed_over)

    def _run_general_loop(self, events: list[Event]) -> None:
        self._events = events
        self._chain.general(events, self._fail, self._divert, *self._arguments)

    def _fail(self, stage: int, event: Event, error: Exception, line: Event) -> None:
        if isinstance(error, RunError):
            raise error
        self._failed.append((stage, event, error, line, self._events))

    def _divert(self, stage: int, port: str, event: Event) -> None:
        self._chain.nodes[stage].ports[port].emit([event], self._origin)

    def _conclude(self, total: int) -> int:
        """Count and emit, stage by stage, as each unit would have done. Returns `total`."""
        chain, origin, count = self._chain, self._origin, total
        failed, self._failed = self._failed, []  # their tracebacks would keep this pass alive
        for stage, node in enumerate(chain.nodes):
            if not count:
                break
            origin = node.note_input(count, origin)
            for failed_stage, event, error, line, batch in failed:
                if failed_stage == stage:
                    node.origin, node.handling = origin, batch
                    self._flow.failures.fail(node, "in", event, error, line)
                    node.origin, node.handling = node.own_origin, None
                    count -= 1
            for way_out, events in zip(chain.exits, self._left, strict=True):
                if way_out.stage == stage:
                    count -= len(events)
                    if way_out.wanted:
                        node.ports[way_out.port].emit(events, origin)
                    else:
                        node.ports[way_out.port].add_count(len(events), origin)
            if stage + 1 < len(chain.nodes):
                _onward(node).add_count(count, origin)
        for node in chain.reading_origin:
            node.origin = node.own_origin
        return total


def _onward(node: Node) -> Port:
    assert isinstance(node.unit, Step)
    return node.ports[node.unit.onward]


def _exit(stage: int, port: Port) -> Exit:
    return Exit(stage, port.name, port.wanted or port.name in port.node.unit.failure_outputs)


def _is_utf8(data: bytes) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


def _index_of(line: bytes, lines: list[bytes], start: int) -> int:
    """Search by identity, since an equal event earlier in the list may not have failed."""
    index = lines.index(line, start)
    while lines[index] is not line:
        index = lines.index(line, index + 1)
    return index
