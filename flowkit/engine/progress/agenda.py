"""Decides which ticks and timers fire next, so that catching up gives the results of a live run.

Work that was *missed* was due before the launch, or is part of a backfill. It runs in time order,
and its events carry the time at which it was due. Three rules keep that order:

1. Within a group of linked units, missed alarms fire one instant at a time, earliest first.
2. An alarm waits for earlier calls and backlogs whose events could meet its own.
3. The result of a call waits for alarms and for other calls in the same way.

Calls that meet nothing run side by side as usual. After a resume, a timer also waits for the
backlog that was upstream of its unit, since that input may call it off.
"""

from collections.abc import Callable, Collection, Iterator
from functools import cache

from flowkit.engine.clock import SECOND
from flowkit.engine.node import Node, Worklist
from flowkit.engine.progress.completion import Completion
from flowkit.engine.progress.fence import Fence, backlog_stages
from flowkit.engine.progress.upstream import takes_outside_input
from flowkit.engine.state.timer_heap import TimerHeap
from flowkit.model.graph import Link, reachable
from flowkit.model.protocols import Scheduled

_CLOCK_JUMP = 10 * SECOND


class Group:
    """Units whose events may meet, directly or by way of each other."""

    def __init__(self, order: Callable[[Collection[Node]], list[Node]]) -> None:
        self.nodes: list[Node] = []
        self.workers: list[Node] = []
        """Those of the units that can have calls or a backlog."""
        self.due: TimerHeap[Node] = TimerHeap(order)


class Agenda:
    def __init__(self, work: Worklist, completion: Completion) -> None:
        self._work, self._completion = work, completion
        self._graph, self._clock = work.graph, work.mode.clock
        self.groups: dict[Node, Group] = {}
        self._due: TimerHeap[Group] = TimerHeap()
        self._waiting: dict[Group, None] = {}
        """Groups with an alarm that is due and could not fire."""
        self._reminders: TimerHeap[Node] = TimerHeap()
        self._fences: dict[Node, Fence] = {}
        self._last_turn: int | None = None
        self.unordered: set[str] = set()
        """The units that only failures reach, and whose order and timing are of no concern."""
        self.live_only: set[Node] = set()
        """Timers on a cycle wait for the outside world, as a retry does, so they take real time."""
        self._meet = cache(self._could_meet)

    def start(self) -> None:
        """Once the units are open."""
        graph, nodes = self._graph, self._work.nodes
        timed = [node for node in nodes.values() if is_timed(node)]
        if not self._work.mode.backfill:
            self.live_only = {node for node in timed if node.name in graph.downstream(node.name)}
        roots = [name for name, x in graph.arriving.items() if all(map(graph.closes_cycle, x))]
        ordinary = {*roots, *reachable(roots, lambda name: self._onward(name, _is_ordinary))}
        ordinary -= graph.alert_branch
        self.unordered = graph.units.keys() - ordinary
        if self._work.mode.backfill:  # there, failures have a flow time too
            names = {node.name for node in timed}
            self.unordered -= names | reachable(names, self._feeding)
        self._form_groups()

    def _form_groups(self) -> None:
        graph, nodes = self._graph, self._work.nodes
        declared = {name: place for place, name in enumerate(nodes)}
        apart = self.unordered | {node.name for node in self.live_only}
        apart -= {name for name in apart if _is_scheduled(nodes[name])}
        alerts = graph.alert_branch - apart

        def priority(node: Node) -> tuple[bool, int]:
            """At one instant ticks come first, as they do live, where timers start a bit late."""
            is_timer = not _is_scheduled(node)
            return is_timer, graph.order[node.name] if is_timer else declared[node.name]

        def linked(name: str) -> set[str]:
            return set() if name in apart else {*self._onward(name), *self._feeding(name)} - apart

        for node in nodes.values():
            if node not in self.groups:
                group = Group(lambda due: sorted(due, key=priority))
                names = {node.name} | reachable([node.name], linked)
                if alerts and node.name not in apart:  # a failure anywhere may reach those units
                    names = nodes.keys() - apart
                group.nodes = [nodes[name] for name in sorted(names)]
                group.workers = [x for x in group.nodes if x.calls is not None or "pull" in x.hooks]
                self.groups |= dict.fromkeys(group.nodes, group)

    # Booking

    def book(self, node: Node) -> None:
        """Note when a unit is next due, or that it wants to be pulled."""
        first = node.due = None
        for alarm in node.alarms:
            if (due := alarm.next_due()) is not None:
                first = due if first is None else min(first, due)
                if alarm.keeps_running and (node.due is None or due < node.due):
                    node.due = due
        if node.dormant or node.muted:
            return
        for reminder in node.reminders:
            if (at := reminder.next_due()) is not None:
                self._reminders.set(node, min(at, self._reminders.deadlines.get(node, at)))
        if node.wants_pull:
            self._work.ready[node] = None
        if first is not None:
            self._set(node, first)
        else:
            self.groups[node].due.cancel(node)

    def _set(self, node: Node, at: int) -> None:
        group = self.groups[node]
        group.due.set(node, at)
        if at < self._due.deadlines.get(group, at + 1):
            self._due.set(group, at)

    def earliest(self) -> int | None:
        """When to look again: no alarm that waits only for its time is due before this."""
        times = self._due.earliest(), self._reminders.earliest()
        return min((at for at in times if at is not None), default=None)

    # After a resume

    def hold_timers_for_backlog(self, cut_short: set[Node]) -> None:
        """`cut_short` are the units whose calls were under way when the flow went down.

        Other calls are not waited for here. Their times are known, so they simply take their turn.
        """
        nodes = self._work.nodes.values()
        starts = {node.name for node in nodes if node in cut_short or _may_have_backlog(node)}
        passed_through = starts | reachable(starts, self._onward)
        for node in nodes:
            if any(x.next_due() is not None and x.waits_for_backlog() for x in node.alarms):
                before = self._completion.upstream(node).nodes
                if stages := backlog_stages(x for x in before if x.name in passed_through):
                    self._fences[node] = Fence(stages)
                    self._mark_awaiting(node, True)

    def has_missed_work(self, node: Node) -> bool:
        """Whether an alarm in the unit's group came due while the flow was down."""
        due = self.groups[node].due.earliest()
        return due is not None and self._clock.time_if_missed(due) is not None

    def is_held(self, node: Node) -> bool:
        return node in self._fences

    def _pass_fences(self) -> None:
        for node, fence in list(self._fences.items()):
            # Holding on would end in failed events, once the backlog has filled the unit.
            crowded = 2 * node.state.most_keys >= self._graph.limits.keys
            due = self.groups[node].due.deadlines.get(node)
            on_time = due is None or self._clock.time_if_missed(due) is None
            if fence.passed() or crowded or (on_time and self._awaits_a_retry(node)):
                del self._fences[node]
                self._mark_awaiting(node, False)

    def _mark_awaiting(self, node: Node, awaiting: bool) -> None:
        if watermark := self._completion.watermarks.get(node):
            watermark.awaits_backlog = awaiting

    def _awaits_a_retry(self, node: Node) -> bool:
        return any(x.calls and x.calls.stalled for x in self._completion.upstream(node).nodes)

    # Firing

    def fire_reminders(self, horizon: int) -> None:
        for node in list(self._reminders.pop_due(horizon)):
            for reminder in node.reminders:
                reminder.fire(horizon)
            node.touch()
            node.reschedule()

    def take_due(self, horizon: int) -> Iterator[tuple[Node, int, int]]:
        """Each unit whose turn it is, when it was due, and how far it can go before another is."""
        self._notice_clock_jump()
        self._pass_fences()
        groups = dict.fromkeys([*self._waiting, *self._due.pop_due(horizon)])
        self._waiting = {}
        for group in groups:
            yield from self._take_one_instant(group, horizon)

    def _take_one_instant(self, group: Group, horizon: int) -> Iterator[tuple[Node, int, int]]:
        passed_over: list[tuple[Node, int]] = []
        instant, most = None, len(group.due.deadlines)
        while most and (at := group.due.earliest()) is not None and at <= horizon:
            node, missed = group.due.first(), self._clock.time_if_missed(at) is not None
            if instant is not None and at > instant:
                break
            rivals = self._earliest_rival(node) if group.workers else None
            free = not self.is_held(node) and node.has_room()
            if rivals is not None and rivals < at:
                break
            if missed and not (free or (self.is_held(node) and self._awaits_a_retry(node))):
                break
            group.due.pop()
            if not free:
                passed_over.append((node, at))
                continue
            instant, most = at, most - 1
            until = horizon
            for other in group.due.earliest(), rivals:
                if other is not None and other <= until:
                    until = max(at, other - 1)
            yield node, at, until
        self._due.cancel(group)
        at = group.due.earliest()
        if at is not None and at > horizon:
            self._due.set(group, at)
        if passed_over or (at is not None and at <= horizon):
            self._waiting[group] = None
        for node, at in passed_over:
            if node not in group.due.deadlines:
                group.due.set(node, at)

    def may_release(self, node: Node, time: int) -> bool:
        """Whether the result of a call that belongs to a missed time can be passed on."""
        due = self.groups[node].due
        if (at := due.earliest()) is not None and at <= min(time, self._clock.missed_until - 1):
            first = due.first()
            if first.has_room() and not self.is_held(first):  # or it may be waiting for this call
                return False
        rivals = self._earliest_rival(node)
        return rivals is None or rivals >= time

    def _earliest_rival(self, node: Node) -> int | None:
        """The time of the earliest missed call or backlog whose events could meet this unit's."""
        times = (
            _once_there_is_room(other, time)
            for other in self.groups[node].workers
            if (time := other.work_time) is not None
            and (other is not node or node.calls is None)
            and not other.dormant
            and self._meet(other, node)
        )
        return min(times, default=None)

    def _could_meet(self, earlier: Node, later: Node) -> bool:
        """Whether what `later` emits could get to some unit ahead of what `earlier` still holds.

        Its way ends at a calling unit, whose results are themselves released in order. But a
        watermark waits for all that is queued after unordered calls, so those do not run ahead.
        """
        nodes, after = self._work.nodes, self._graph.downstream(later.name)
        reorders = later.calls is not None and bool(later.timed_holds)
        in_step = reorders and any(node.name in after for node in self._completion.watermarks)

        def onward(name: str) -> Iterator[str]:
            if in_step or name == later.name or nodes[name].calls is None:
                yield from self._onward(name)

        ahead = self._graph.downstream(earlier.name) | self._graph.alert_branch
        reached = reachable([later.name], onward) | {later.name}
        return earlier is later or bool((ahead & reached) - self.unordered)

    def _notice_clock_jump(self) -> None:
        """What came due while the machine slept was missed as well."""
        now = self._clock.flow_time()
        if self._last_turn is not None and now - self._last_turn > _CLOCK_JUMP:
            self._clock.count_as_missed(now)
        self._last_turn = now

    def _onward(self, name: str, wanted: Callable[[Link], bool] = bool) -> Iterator[str]:
        return (link.target.unit for link in self._graph.leaving[name] if wanted(link))

    def _feeding(self, name: str) -> Iterator[str]:
        return (link.source.unit for link in self._graph.arriving[name])


def is_timed(node: Node) -> bool:
    """Whether a unit does anything at a flow time, other than being pulled again."""
    return len(node.alarms) > ("pull" in node.hooks)


def _once_there_is_room(node: Node, time: int) -> int:
    """When work that is due at `time` can go on, as a full queue downstream holds it back.

    Without this, a full queue's oldest result could wait for the very work that waits for it.
    """
    if (node.calls is not None and not node.calls.needs_room) or node.has_room():
        return time
    return max([time, *(x.work_time or time for x in node.queues_downstream if x.full)])


def _may_have_backlog(node: Node) -> bool:
    """Whether a unit that makes no calls has, or may find outside, events that are yet to leave."""
    holds_some = node.calls is None and (any(node.queues) or "committed" in node.hooks)
    return holds_some or takes_outside_input(node)


def _is_scheduled(node: Node) -> bool:
    return isinstance(node.unit, Scheduled)


def _is_ordinary(link: Link) -> bool:
    return link.source.port != "error"
