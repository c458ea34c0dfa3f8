"""Delivers events one at a time where batching would change a result.

Suppose a Switch sends some events to a Delay's `in` and others to its `cancel`. As a batch, all of
one kind would arrive first. So before such a fork each event goes all the way before the next sets
out. Where no more branches meet, they are gathered into batches again.
"""

from bisect import insort
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from flowkit.engine.batch import Batch
from flowkit.engine.node import Node, Port, Worklist
from flowkit.model.call import Call
from flowkit.model.graph import Endpoint, Graph, Link, reachable

_MOST_GATHERED = 1024

Deliver = Callable[[Batch, int], None]
"""Queues a batch at the end of a link, given how often it has circled a cycle."""


class _Waiting(NamedTuple):
    """What is left of a batch whose events go one at a time."""

    port: Port
    singles: deque[Batch]
    size: int
    laps: int


class OrderedDelivery:
    def __init__(self, work: Worklist) -> None:
        self._work = work
        self.before_forks = _ports_before_forks(work)
        self._past_meetings = past_all_meetings(work.graph)
        self._links: defaultdict[Port, list[Deliver]] = defaultdict(list)
        self.waiting: list[_Waiting] = []
        self.gathering = False

    def takes_over(self, link: Link, port: Port, deliver: Deliver) -> bool:
        """Whether a link's events must go one at a time. If so, this class delivers them."""
        if link.target.unit in self._past_meetings or link.source not in self.before_forks:
            return False
        self._links[port].append(deliver)
        port.in_order = True
        return True

    def add(self, port: Port, batch: Batch, laps: int) -> None:
        """The batch that is furthest along goes first, since it set out before those behind it."""
        singles = deque(
            Batch([event], runs)
            for origin, events in batch.parts()
            for runs in [[(origin, 1)]]
            for event in events
        )
        rank = self._work.graph.order
        waiting = _Waiting(port, singles, len(singles), laps)
        insort(self.waiting, waiting, key=lambda each: -rank[each.port.node.name])

    def release(self) -> None:
        """Send the next event on its way."""
        port, singles, _, laps = self.waiting[0]
        self.gathering, single = True, singles.popleft()
        if not singles:
            del self.waiting[0]
        for deliver in self._links[port]:
            deliver(single, laps)

    def gathers(self, port: Port) -> bool:
        """Whether what a port has emitted may wait for more, to go on as a larger batch."""
        if port.name == "error" or len(port.pending.events) >= _MOST_GATHERED:
            return False
        return all(node.name in self._past_meetings for node, _ in port.targets)

    def awaited_by(self) -> Iterator[Node]:
        """The units with a batch still to come that may hold older events than those under way."""
        for each in self.waiting:
            if len(each.singles) == each.size:  # the rest of a batch that has begun is newer
                yield from (node for node, _ in each.port.targets)


def past_all_meetings(graph: Graph) -> set[str]:
    """The units at which no branches meet, nor at any unit after them."""
    meetings = [name for name, links in graph.arriving.items() if branches_meet(links)]
    before = reachable(meetings, lambda name: (x.source.unit for x in graph.arriving[name]))
    return graph.units.keys() - before - set(meetings)


def branches_meet(links: list[Link]) -> bool:
    """Failures that are collected at one input do not count: they come in no promised order."""
    ordinary = [link for link in links if link.source.port != "error"]
    return len(ordinary) > 1 or len({link.target for link in links}) > 1


def _ports_before_forks(work: Worklist) -> set[Endpoint]:
    """The outputs, and the inputs, whose events part and then meet at two inputs of one unit."""
    arriving = work.graph.arriving
    found: set[Endpoint] = set()
    meetings = [name for name, links in arriving.items() if len({x.target for x in links}) > 1]
    for unit in (name for name in meetings if not work.nodes[name].unit.orders_inputs):
        for fork, links in _forks_before(unit, arriving).items():
            outputs = [link.source for link in links]
            found.update(output for output in outputs if outputs.count(output) > 1)
            if len(set(outputs)) > 1 and not _emits_at_its_own_pace(work.nodes[fork]):
                found.update(link.source for link in arriving[fork])
                found.add(Endpoint(fork, "in"))
    return found


def _emits_at_its_own_pace(node: Node) -> bool:
    return isinstance(node.unit, Call) or not node.hooks.isdisjoint(("pull", "serve", "committed"))


def _forks_before(unit: str, arriving: dict[str, list[Link]]) -> dict[str, set[Link]]:
    """The units with several links that lead, between them, to several of this one's inputs."""
    links: defaultdict[str, set[Link]] = defaultdict(set)
    inputs: defaultdict[str, set[Endpoint]] = defaultdict(set)
    for last in arriving[unit]:
        for link in _leading_to(last, arriving):
            links[link.source.unit].add(link)
            inputs[link.source.unit].add(last.target)
    return {name: out for name, out in links.items() if len(out) > 1 and len(inputs[name]) > 1}


def _leading_to(last: Link, arriving: dict[str, list[Link]]) -> Iterable[Link]:
    seen, frontier = {last.target.unit}, [last]
    while frontier:
        yield (link := frontier.pop())
        if link.source.unit not in seen:
            seen.add(link.source.unit)
            frontier += arriving[link.source.unit]
