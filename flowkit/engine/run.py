"""One invocation of a flow, from taking its lease to letting it go."""

import asyncio
import inspect
import logging
import os
from collections.abc import Callable, Collection, Coroutine
from typing import Any

from flowkit.engine.calls.spool import SpoolFolder
from flowkit.engine.clock import SECOND
from flowkit.engine.control.earlier_runs import keep_state_for_letters
from flowkit.engine.control.failure import reporting_failure
from flowkit.engine.control.recovery import Guards
from flowkit.engine.control.repeats import warn_of_repeated_input
from flowkit.engine.control.standby import take_lease
from flowkit.engine.control.waiting import Sleeper
from flowkit.engine.dispatch import Dispatcher
from flowkit.engine.driver import SECONDS_FOR_CALLS_TO_END, Driver
from flowkit.engine.errors import Failures
from flowkit.engine.extensions import Optimizer, Workers
from flowkit.engine.mode import Mode, Result
from flowkit.engine.node import Listening, Node, Worklist
from flowkit.engine.progress.log_capture import capturing_logs
from flowkit.engine.state.checkpoints import Checkpoints
from flowkit.engine.state.format import Record
from flowkit.engine.state.history import count_letters, original_name
from flowkit.engine.state.ledger import Ledger
from flowkit.engine.state.resume import Start, StoodBy, announce_resume, find_start
from flowkit.engine.units import open_unit, start_units
from flowkit.model.graph import Endpoint, Graph
from flowkit.model.recovery import TimeRange
from flowkit.values import Event, Refused, RunError, describe_error, pack, to_datetime

log = logging.getLogger("flowkit")


class Run:
    """The one way to run a flow: live, due, backfilled, embedded or under test.

    Only `send`, `end_input`, `stop` and `post` may be called from other threads.
    """

    def __init__(
        self,
        graph: Graph,
        mode: Mode,
        optimizer: Callable[[Dispatcher], Optimizer] = lambda _: Optimizer(),
        workers: Callable[[Dispatcher], Workers] = lambda _: Workers(),
        failures: Callable[[Worklist], Failures] = Failures,
    ) -> None:
        self.graph, self.mode = graph, mode
        sleeper = Sleeper()
        self.checkpoints = Checkpoints(
            mode, Record.begin(graph, mode.clock.flow_time()), sleeper.nudge
        )
        self.ledger = Ledger(graph, mode, self.checkpoints)
        work = Worklist(graph, mode, self.checkpoints, self.ledger, sleeper.nudge)
        self.nodes = work.nodes
        self.nodes |= {
            name: Node(work, name, x.with_attributes()) for name, x in graph.units.items()
        }
        self.failures = failures(work)
        self.flow = Dispatcher(work, self.failures)
        self.flow.optimizer = optimizer(self.flow)
        self.driver = Driver(self.flow, workers(self.flow), sleeper)
        self.previous: Record | None = None
        """The record from which this invocation went on."""
        self.stood_by: StoodBy | None = None
        self.exit_id = ""
        """After `execute`, what the launcher must give to `confirm_exit`, if anything."""
        self.on_started: Callable[[], None] = lambda: None
        self.on_standby: Callable[[], None] = lambda: None
        self.opened: list[Node] = []
        self._spool_folder = SpoolFolder(mode.spool_folder)
        for node in self.nodes.values():
            node.methods.prepare()

    async def execute(self) -> Result:
        self.driver.thread_queue.loop = loop = asyncio.get_running_loop()
        if self.mode.duration is not None:
            loop.call_later(self.mode.duration.total_seconds(), self.stop)
        if self.mode.durable and not await self._take_lease():
            return Result(False, [], None, held_elsewhere=True)
        try:
            with capturing_logs(), reporting_failure(self.graph, self.mode):
                return await self._execute()
        finally:
            await self._close()

    # From outside

    def send(self, target: Endpoint, events: list[Event]) -> None:
        self.driver.thread_queue.send(target, events)

    def end_input(self) -> None:
        """Say that nothing more will be sent, so that the run may finish."""
        self.post(self.driver.thread_queue.end_input)

    def stop(self, grace: float = SECONDS_FOR_CALLS_TO_END) -> None:
        """Stop the sources, give calls `grace` seconds to end, and checkpoint."""
        self.driver.told_to_stop = True
        self.post(lambda: self.driver.stop(grace))

    def observe(
        self, output: Endpoint, on_events: Callable[[list[Event]], object]
    ) -> Callable[[], None]:
        """Returns the function that ends the observation. Call it once."""
        return self.flow.port(output).observe(on_events, self.flow.optimizer.rewired)

    def post(self, action: Callable[[], object]) -> None:
        """Have something done on the engine's thread, between two turns."""
        self.driver.thread_queue.post(action)

    # Starting

    async def _take_lease(self) -> bool:
        lease, self.stood_by = await take_lease(
            self.mode, self.on_standby, lambda: self.driver.told_to_stop
        )
        self.checkpoints.lease = lease
        return lease is not None

    def restore(self, *, small_only: bool = False) -> Start:
        """Load the state. Raises a FlowError if the run would refuse to go on from it."""
        start = find_start(self.graph, self.mode, small_only=small_only, stood_by=self.stood_by)
        self.checkpoints.record, self.checkpoints.next = start.record, start.first_checkpoint
        self.previous, self.exit_id = start.previous, start.confirms
        if start.previous:
            self.mode.clock.advance_to(start.previous.flow_time)
        self.failures.kept = count_letters(self.mode.store, self.mode.name)
        for name, state in start.units.items():
            self.nodes[name].attach(state)
        return start

    def open_units(self, nodes: Collection[Node] | None = None) -> None:
        """Open all units, or some. This has no effect outside the process."""
        for node in self.nodes.values() if nodes is None else nodes:
            open_unit(self.driver, node, self.previous, self._spool_folder.path)
            self.opened.append(node)

    async def _execute(self) -> Result:
        mode, driver = self.mode, self.driver
        start = self.restore() if mode.durable else None
        if not self.opened:
            self.open_units()
        if not await driver.control_topic.fetch() and start and start.is_over:
            return self._result(finished=True)
        if (redo := self.flow.work.redo) and not (self.previous or mode.replay or mode.dry_run):
            Guards(self.flow.work).check_redo(redo)
        if self.previous and not (self.previous.finished or mode.replay):
            announce_resume(mode, self.previous)
        if start and start.lost != set():
            self.ledger.abandon(start.lost)
        if mode.durable and not (self.previous or mode.backfill or mode.replay):
            warn_of_repeated_input(self.flow.work)
        if start and start.replaces:
            keep_state_for_letters(self.flow.work, start.replaces)
        self._spool_folder.keep_only(x for queue in driver.busy_calls() for x in queue.spools())
        await driver.workers.start()
        start_units(driver, self.previous)
        # Nothing leaves the process before the start is stored, so a repeat has the same counter.
        self.checkpoints.requested = True
        await driver.settle()
        if self.previous and self.previous.unread:  # that checkpoint has posted them
            await driver.control_topic.fetch()
        self.listen(driver.control_topic.watch())
        for node in self.nodes.values():
            if node.listening is Listening.NOW and not node.dormant:
                self.listen(self._serve(node))
        await asyncio.sleep(0)
        self.on_started()
        finished = await driver.drive()
        self.flow.completion.before_exit(self.nodes.values())
        await driver.settle()
        finished &= all(x.state.summary.begun or x.muted for x in self.nodes.values())
        if finished:
            self._mark_finished()
        await driver.settle()
        if mode.replay and not driver.stopping:
            self.checkpoints.record.replay_after_finish, self.checkpoints.requested = None, True
            await driver.settle()
        if mode.replay and self.failures.refusal:
            raise Refused(f"{self.failures.refusal} The dead letters are kept.")
        if self.failures.at_limit:
            raise RunError(
                f"Stopped at {self.graph.limits.dead_letters:,} dead letters "
                "(limits.dead_letters), rather than drop one. Replay or discard them with "
                '"flowkit errors", or link the error port.'
            )
        return self._result(finished=finished)

    async def _serve(self, node: Node) -> None:
        await node.methods.serve()
        goes_on = self.mode.due and node.methods.endless()
        node.listening = Listening.NEXT_TIME if goes_on else Listening.NO
        self.driver.nudge()

    def listen(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        task.add_done_callback(self.driver.check_task)
        self.driver.listeners.append(task)

    # Ending

    def _mark_finished(self) -> None:
        mode, checkpoints = self.mode, self.checkpoints
        checkpoints.record.finished = checkpoints.requested = True
        if mode.confirms_exit:
            checkpoints.record.exit_id = self.exit_id = os.urandom(8).hex()
        was_finished = self.previous and self.previous.finished
        nothing_new = was_finished and not any(node.counts() for node in self.nodes.values())
        if not (checkpoints.record.dead_letters or mode.backfill or nothing_new):
            name = original_name(mode.name)
            checkpoints.next.messages.append((name, pack({"flow": name, "time": mode.clock.now()})))

    def _result(self, *, finished: bool) -> Result:
        clock, nodes = self.mode.clock, self.nodes.values()
        now = clock.flow_time()
        retries = [start for queue in self.driver.busy_calls() if (start := queue.next_start)]
        times = [start + now - clock.real_time() for start in retries]
        # What is overdue and has not fired is waiting for one of those retries.
        times += [x.due for x in nodes if x.due is not None and not (retries and x.has_backlog)]
        if not retries and any(node.busy for node in nodes):
            times.append(now // SECOND * SECOND)
        next_due = None if finished or not times else to_datetime(min(times))
        counts = {name: node.counts() for name, node in self.nodes.items()}
        withheld = self.checkpoints.record.withheld.items()
        ranges = {unit: [TimeRange(*each) for each in own] for unit, own in withheld}
        return Result(finished, self.failures.letters, next_due, counts, withheld=ranges)

    async def _close(self) -> None:
        self.driver.stop()
        calls = [task for queue in self.driver.busy_calls() for task in queue.cancel()]
        if tasks := [*self.driver.listeners, *calls]:
            await asyncio.wait(tasks, timeout=5)
        await self.checkpoints.wait()
        self.checkpoints.abandon()
        for node in self.opened:
            try:
                if inspect.isawaitable(closing := node.methods.close()):
                    await closing
            except Exception as error:
                message = self.graph.variables.scrub(describe_error(error))
                log.warning("%s did not close cleanly: %s", node.name, message)
        self.driver.workers.close()
        if self.checkpoints.lease:
            self.checkpoints.lease.release()
