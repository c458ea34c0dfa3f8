"""Opens a run's units, and sets them going."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from flowkit.engine.batch import Origin
from flowkit.engine.calls.queue import CallQueue
from flowkit.engine.context import NodeContext
from flowkit.engine.control.pause import begins_with_its_work
from flowkit.engine.control.rerun import arm_rerun
from flowkit.engine.control.thread_queue import is_an_entrance
from flowkit.engine.driver import Driver
from flowkit.engine.errors import Failures, explained
from flowkit.engine.node import Listening, Node
from flowkit.engine.progress.alarms import PullAlarm
from flowkit.engine.state.format import Record
from flowkit.engine.state.migration import migrate
from flowkit.model.call import Call
from flowkit.model.hooks import handlers_of
from flowkit.model.protocols import AwaitsTicks, Stateful
from flowkit.model.state import LATEST
from flowkit.model.step import Step
from flowkit.model.step_runner import run_operations
from flowkit.values import Event, RunError, to_micros


def open_unit(
    driver: Driver, node: Node, previous: Record | None, spool_folder: Callable[[], Path]
) -> None:
    """Give a unit its `ctx` and its handlers. This has no effect outside the process."""
    unit, failures = node.methods, driver.flow.failures
    vars(node.unit)["ctx"] = NodeContext(driver, node, previous.flow_time if previous else None)
    try:
        if (old_tables := node.state.version_1) is not None:
            node.state.version_1 = None
            time = previous.flow_time if previous and driver.flow.mode.backfill else None
            node.origin = Origin(max(node.fed_by, default=node.origin.lane), time)
            migrate(node.unit, node.state, old_tables, time)
            node.flush_queues()
            node.origin = node.own_origin
        if "pull" in node.hooks:
            driver.pulls[node] = PullAlarm(node)
            node.alarms.append(driver.pulls[node])
        if isinstance(node.unit, Call):
            calls = CallQueue(driver.flow, node, node.unit, spool_folder)
            node.calls = driver.calls[node] = calls
            node.handlers["in"] = calls.accept
        elif isinstance(node.unit, Step):
            node.handlers["in"] = partial(_run_step, node, node.unit, failures)
        if isinstance(node.unit, Call | AwaitsTicks):
            driver.flow.completion.outcomes.tracking.add(node.name)
        node.restore_after_commit_queue()
        unit.open()
    except RunError:
        raise
    except Exception as error:
        raise RunError(f"{node.name} cannot start: {explained(error)}") from error
    cls: type = type(node.unit)
    for port, name in handlers_of(cls).items():
        run = _run_batch_handler if name.startswith("batch_") else _run_handler
        node.handlers.setdefault(port, partial(run, node, port, getattr(unit, name), failures))


def _run_handler(
    node: Node,
    port: str,
    handle: Callable[[Event], object],
    failures: Failures,
    events: list[Event],
) -> None:
    for event in events:
        try:
            handle(event)
        except Exception as error:
            failures.caught(node, port, event, error)


def _run_batch_handler(
    node: Node,
    port: str,
    handle: Callable[[list[Event]], object],
    failures: Failures,
    events: list[Event],
) -> None:
    try:
        handle(events)
    except Exception as error:
        for event in events:
            failures.caught(node, port, event, error)


def _run_step(node: Node, step: Step, failures: Failures, events: list[Event]) -> None:
    fail = partial(failures.caught, node, "in")
    for port, left in run_operations(node.operations, step.onward, events, fail).items():
        node.ports[port].emit(left, node.origin)


def start_units(driver: Driver, previous: Record | None) -> None:
    """Call each unit's `begin` or `resume`, and deliver what they emit."""
    flow, mode, clock = driver.flow, driver.flow.mode, driver.flow.mode.clock
    nodes = [node for node in flow.nodes.values() if not node.muted]
    if mode.brief or mode.backfill:
        clock.fix_horizon(to_micros(mode.backfill[1]) if mode.backfill else clock.flow_time())
    clock.count_as_missed(LATEST if mode.backfill else clock.flow_time())
    # A replay leaves the sources of a run that is still to go on asleep, and so unfinished.
    asleep = mode.replay and not (previous and previous.finished)
    for node in nodes:
        node.dormant = asleep
        if asleep or not mode.replay:
            node.wants_pull = "pull" in node.hooks
            if "serve" in node.hooks and not clock.virtual:
                node.listening = Listening.NOW
        node.fed_from_outside = mode.held_open and is_an_entrance(node)
    for node in arm_rerun(flow) if not mode.replay else ():
        node.state.summary.begun = True
    flow.agenda.start()
    flow.completion.start(nodes)
    for node in flow.nodes.values():
        node.touch()
        for origin, _ in (entry for queue in node.queues for entry in queue.entries):
            flow.work.ledger.change(origin.cause)  # so that it counts as under way
    for calls in driver.calls.values():
        calls.resume()
    driver.control_topic.pause.start(previous.flow_time if previous else None)
    for node in nodes:
        _begin_or_resume(node)
    driver.control_topic.pause.catch_up()
    flow.drain()
    if previous and not mode.backfill:
        pending = {node: calls for node, calls in driver.calls.items() if calls}
        flow.agenda.hold_timers_for_backlog({x for x in pending if pending[x].was_cut_short})
        for node, calls in pending.items():
            if calls.missed_a_retry or flow.agenda.has_missed_work(node):
                calls.count_as_missed(previous.flow_time)
    if not mode.replay:
        endless = mode.held_open or any(node.methods.endless() for node in flow.nodes.values())
        flow.work.checkpoints.record.endless = endless and not mode.backfill


def _begin_or_resume(node: Node) -> None:
    mode, summary = node.work.mode, node.state.summary
    if mode.backfill and summary.wake_time is None:
        summary.wake_time = mode.clock.flow_time()
    time = summary.wake_time if mode.backfill else None
    if (edit := node.state.edit) and isinstance(node.unit, Stateful):
        node.act(partial(node.unit.set_aside, edit), time)
    if summary.begun:
        node.act(node.methods.resume, time)
        node.emit_committed()
    elif not (mode.replay or (node.paused and begins_with_its_work(node))):
        summary.begun = True
        node.act(node.methods.begin, time)
    node.reschedule()
