"""The loop of a run: takes turns, decides when to checkpoint, and waits or moves time."""

import asyncio
import math
import time
from collections.abc import Callable
from functools import partial

from flowkit.engine.calls.queue import CallQueue
from flowkit.engine.clock import SECOND, VirtualClock
from flowkit.engine.control.control_topic import ControlTopic
from flowkit.engine.control.thread_queue import ThreadQueue
from flowkit.engine.control.waiting import Sleeper, Waiters
from flowkit.engine.dispatch import Dispatcher
from flowkit.engine.extensions import Workers
from flowkit.engine.node import Listening, Node
from flowkit.engine.progress.alarms import PullAlarm
from flowkit.engine.state.checkpoints import SECONDS_UNDER_LOAD
from flowkit.model.state import LATEST
from flowkit.values import to_micros

SECONDS_FOR_CALLS_TO_END = 30
_SECONDS_BETWEEN_CHECKPOINTS_WHILE_CALLING = 0.1
_LONGEST_SLEEP = 1.0
"""Sleeps are short, because the wall clock may jump and the machine may be suspended.
A supervisor notices both, so the runs that it notifies sleep longer."""


class Driver:
    def __init__(self, flow: Dispatcher, workers: Workers, sleeper: Sleeper) -> None:
        self.flow, self.workers, self._sleeper = flow, workers, sleeper
        self._work, self._mode, self._clock = flow.work, flow.mode, flow.mode.clock
        self._checkpoints = flow.work.checkpoints
        self.thread_queue = ThreadQueue(flow)
        self.control_topic = ControlTopic(flow, self.thread_queue)
        self.calls: dict[Node, CallQueue] = {}
        self.pulls: dict[Node, PullAlarm] = {}
        self.listeners: list[asyncio.Task[None]] = []
        """The tasks that bring input from outside, which end when the run is told to stop."""
        self.nudge = sleeper.nudge
        self.reader_has_room: Callable[[], bool] = lambda: True
        """Lets an observer that cannot keep up pause the sources."""
        self.told_to_stop = False
        self._turn_waiters, self._rest_waiters = Waiters(), Waiters()
        self.next_turn = self._turn_waiters.add
        self._error: BaseException | None = None
        self._deadline: float | None = None
        """When calls are given up, once the run is stopping."""

    def stop(self, grace: float = SECONDS_FOR_CALLS_TO_END) -> None:
        self._deadline = min(time.monotonic() + grace, self._deadline or math.inf)
        self.flow.completion.stopped = True
        for task in self.listeners:
            task.cancel()

    def check_task(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self._error = error
            self.nudge()

    @property
    def stopping(self) -> bool:
        return self._deadline is not None

    @property
    def sources_may_go(self) -> bool:
        held_back = self.stopping or self._checkpoints.behind or self.control_topic.catching_up
        return not held_back and self._checkpoints.holds_lease and self.reader_has_room()

    def next_rest(self) -> asyncio.Future[None]:
        """Completes once all is checkpointed, and only time or new input can bring more work."""
        self.nudge()
        return self._rest_waiters.add()

    def busy_calls(self) -> list[CallQueue]:
        return [queue for node in self._work.calling if (queue := self.calls[node])]

    async def settle(self) -> None:
        """Commit until nothing is left unsaved."""
        while self._checkpoints.wanted or self._checkpoints.under_way:
            self._checkpoint_after(0)
            await self._checkpoints.wait()
            self._checkpoints.conclude()
            self.flow.drain()

    # The loop

    async def drive(self) -> bool:
        """Take turns until the run ends, and say whether it finished."""
        while True:
            if self._turn():
                self._checkpoint_after(self._checkpoints.interval)
                await self._sleeper.let_others_run(at_once=bool(self._work.calling))
            elif self.stopping and self._calls_have_ended() and self.thread_queue.close_if_empty():
                await self._give_up_calls()
                return False
            elif self._advance_virtual_time():
                self._checkpoint_after(self._checkpoints.interval)
                await self._sleeper.let_others_run(at_once=False)
            elif self._calls_running():
                # Few calls should be repeated after a kill, but a full queue is costly to store.
                affordable = min(20 * self._checkpoints.cost, SECONDS_UNDER_LOAD)
                self._checkpoint_after(max(_SECONDS_BETWEEN_CHECKPOINTS_WHILE_CALLING, affordable))
                await self._sleep()
            elif self._checkpoints.wanted or self._checkpoints.under_way:
                self._checkpoint_after(self._checkpoints.idle_interval)
                await self._sleep()
            elif not self._may_end():
                if isinstance(self._clock, VirtualClock) and self._clock.limit is not None:
                    self._clock.advance_to(self._clock.limit)
                self._rest_waiters.release()
                await self._sleep()
            elif not await self.control_topic.fetch() and self.thread_queue.close_if_empty():
                return self._has_finished()

    def _turn(self) -> bool:
        """Give everything that is due one go, and say whether more can be done at once."""
        flow, checkpoints = self.flow, self._checkpoints
        if self._error:
            raise self._error
        self._sleeper.nudged = False
        checkpoints.conclude()
        flow.drain()
        self.control_topic.deliver()
        busy = self.thread_queue.read(stopping=self.told_to_stop)
        if flow.failures.at_limit and not self.stopping:
            self.stop()
        if not checkpoints.holds_lease:
            checkpoints.requested |= checkpoints.seconds_since_taken > _LONGEST_SLEEP
        if self.sources_may_go:
            busy |= self._pull_sources() | self._fire_alarms()
        # Without a store, the calls that are queued at a stop get their chance now or never.
        may_start = checkpoints.holds_lease and not (self.stopping and self._mode.durable)
        for node in [each for each in self._work.calling if not each.dormant]:
            busy |= self.calls[node].advance(may_start=may_start, stopping=self.stopping)
        busy |= flow.see_through(None)
        self._turn_waiters.release()
        return busy or self._sleeper.nudged

    def _pull_sources(self) -> bool:
        pulled, ahead = False, []
        for node in sorted(self._work.ready, key=lambda each: self.flow.graph.order[each.name]):
            if node not in self.pulls:  # a schedule that has yet to say when it is next due
                self._pull(node)
            elif node.has_room() and not node.paused:
                if self.flow.completion.is_ahead(node):
                    ahead.append(node)
                else:
                    self._pull(node)
                    pulled = True
        if ahead and not pulled and all(queue.awaits_others for queue in self.busy_calls()):
            self._pull(ahead[0])  # those that it would wait for are not moving
            return True
        return pulled

    def _pull(self, node: Node) -> None:
        time_of_work = node.work_time
        del self._work.ready[node]
        if node in self.pulls:
            node.act(partial(self._take_batch, node), time_of_work)
        else:
            node.wants_pull = False
        node.reschedule()
        self.flow.see_through(time_of_work)

    def _take_batch(self, node: Node) -> None:
        node.wants_pull = False
        more = ("next_shard" in node.hooks and self.workers.advance(node)) or node.methods.pull()
        node.wants_pull |= more is True
        self.pulls[node].at = None if isinstance(more, bool) or not more else to_micros(more)

    def _fire_alarms(self) -> bool:
        fired, horizon = False, self._clock.horizon()
        self.flow.agenda.fire_reminders(horizon)
        self.flow.drain()
        for node, due, until in self.flow.agenda.take_due(horizon):
            if self._clock.time_if_missed(due) is not None:
                until = self.flow.optimizer.fast_forward(node, due, until, horizon)
            if self._mode.backfill:
                self._clock.advance_to(due)
            node.touch()
            for alarm in list(node.alarms):
                if (at := alarm.next_due()) is not None and at <= until:
                    alarm.fire(until)
            node.reschedule()
            self.flow.see_through(self._clock.time_if_missed(due))
            fired = True
        return fired

    def _checkpoint_after(self, seconds: float) -> None:
        checkpoints = self._checkpoints
        due = checkpoints.requested or checkpoints.seconds_since_taken >= seconds
        if due and checkpoints.wanted and not checkpoints.under_way:
            self.flow.drain()
            checkpoints.take()

    # Waiting

    async def _sleep(self) -> None:
        longest = self._mode.polling.pause(_LONGEST_SLEEP) if self.sources_may_go else 0
        clock, waits = self._clock, [longest or _LONGEST_SLEEP]
        if (checkpoints := self._checkpoints).wanted and not checkpoints.under_way:
            waits.append(_SECONDS_BETWEEN_CHECKPOINTS_WHILE_CALLING)
            if checkpoints.idle_interval and not self._calls_running():
                waits.append(checkpoints.idle_interval - checkpoints.seconds_since_taken)
        due = self.flow.agenda.earliest()
        if due is not None and self.sources_may_go and not (clock.virtual or self._mode.brief):
            waits.append((due - clock.wall()) / SECOND)
        if (start := self._next_call_start()) and not clock.simulates_real_time:
            waits.append((start - clock.real_time()) / SECOND)
        await self._sleeper.sleep(min(waits))

    def _advance_virtual_time(self) -> bool:
        clock, work = self._clock, self._work
        if not isinstance(clock, VirtualClock) or not self.sources_may_go:
            return False
        if self._mode.backfill:  # timers may reach past the end of the range
            times = [x.work_time for x in (*work.calling, *work.ready)]
            due = max(times, key=lambda x: x or 0) if times else self._next_timer()
            if due is None or due <= clock.horizon():
                return False
            clock.fix_horizon(due)
            return True
        if self._calls_running() or self._checkpoints.wanted or self._checkpoints.under_way:
            return False
        due = min(
            filter(None, (self.flow.agenda.earliest(), self._next_call_start())), default=None
        )
        if due is None or due > (LATEST if clock.limit is None else clock.limit):
            return False
        clock.advance_to(due)
        return True

    def _next_timer(self) -> int | None:
        return min(filter(None, (node.due for node in self._work.nodes.values())), default=None)

    # Ending

    def _calls_running(self) -> bool:
        return any(queue.running for queue in self.busy_calls())

    def _next_call_start(self) -> int | None:
        return min(filter(None, (queue.next_start for queue in self.busy_calls())), default=None)

    def _has_finished(self) -> bool:
        nodes = self.flow.nodes.values()
        return not (self.control_topic.pause.on or any(node.unfinished for node in nodes))

    def _any_dormant(self) -> bool:
        return any(node.dormant for node in self.flow.nodes.values())

    def _may_end(self) -> bool:
        if self.thread_queue.held_open or self.stopping or not self._checkpoints.holds_lease:
            return False
        if not self._mode.brief or (self._mode.backfill and not self._any_dormant()):
            return self._has_finished()
        awake = [node for node in self.flow.nodes.values() if not (node.dormant or node.paused)]
        if self._mode.replay:
            return not any(node.calls for node in awake)
        # A wait for the rate limit is part of what was due. A wait for a retry is left for later.
        limited = (self.calls[node].awaits_rate_limit for node in awake if node.calls)
        return not (any(limited) or any(node.listening is Listening.NOW for node in awake))

    def _calls_have_ended(self) -> bool:
        if self._deadline is None or time.monotonic() >= self._deadline:
            return True
        if self._calls_running():
            return False
        start = None if self._mode.durable else self._next_call_start()
        wait = math.inf if start is None else (start - self._clock.real_time()) / SECOND
        return time.monotonic() + wait > self._deadline

    async def _give_up_calls(self) -> None:
        if tasks := [task for queue in self.busy_calls() for task in queue.cancel()]:
            await asyncio.wait(tasks, timeout=1)
        if not self._mode.durable:
            reason = InterruptedError("the run was stopped first, and has no state to resume from")
            while queues := self.busy_calls():
                queues[0].abandon(reason)
