"""Pauses a flow: its sources are held, and all other work goes on.

The switch is the newest message of a topic of its own. Any process can post there without the
flow's lease, and the message outlasts restarts, new runs and `--fresh`.
"""

import logging
from functools import partial

from flowkit.engine.dispatch import Dispatcher
from flowkit.engine.node import Node
from flowkit.engine.progress.alarms import schedule_of
from flowkit.model.protocols import Scheduled
from flowkit.store import Store
from flowkit.values import pack, to_datetime, unpack

log = logging.getLogger("flowkit")

_PAUSED_SINCE = "@paused"
"""The table in which a schedule keeps the flow time at which it was paused."""


def is_paused(store: Store, name: str) -> bool:
    newest = store.newest_message(pause_topic_of(name))
    return bool(newest and unpack(newest.body))


def post_pause(store: Store, name: str, *, paused: bool) -> None:
    store.post(pause_topic_of(name), pack(paused))


def pause_topic_of(name: str) -> str:
    return f"@@pause:{name}"


class Pause:
    def __init__(self, flow: Dispatcher) -> None:
        self._flow, self._mode = flow, flow.mode
        self.on = False
        self._wanted, self._last_read = False, 0
        self._held: list[Node] = []

    def read(self) -> bool:
        """On any thread: look in the store, and say whether `apply` has something to change."""
        if newest := self._mode.store.newest_message(pause_topic_of(self._mode.name)):
            self._wanted, self._last_read = unpack(newest.body), newest.id
        return self._wanted != self.on

    def start(self, down_since: int | None) -> None:
        """Before the units begin or resume. The switch may have moved while the flow was down."""
        if self._wanted:
            self._hold(down_since or self._mode.clock.flow_time())

    def apply(self) -> None:
        """Between two turns: follow the switch."""
        if self._wanted and not self.on:
            self._hold(self._mode.clock.flow_time())
        elif self.on and not self._wanted:
            log.info('"%s" is no longer paused.', self._mode.name)
            self._release()
        for node in self._held:
            if node.paused and not _is_source(node):  # it has been given work, which must go on
                node.paused = False
                node.reschedule()

    def catch_up(self) -> None:
        """Have each schedule that is no longer paused decide which missed ticks it emits."""
        for node in self._flow.nodes.values():
            since = node.state.tables.get(_PAUSED_SINCE)
            if since and isinstance(node.unit, Scheduled) and not (node.paused or node.muted):
                node.act(partial(node.unit.unpaused, to_datetime(since.pop(""))), None)
                schedule_of(node).forget(changed=True)

    def _hold(self, since: int) -> None:
        self.on = True
        log.warning('"%s" is paused: its sources wait for "flowkit unpause".', self._mode.name)
        self._held = [node for node in self._flow.nodes.values() if _is_source(node)]
        for node in self._held:
            node.paused = True
            if isinstance(node.unit, Scheduled) and "" not in node.state.table(_PAUSED_SINCE):
                node.state.table(_PAUSED_SINCE).save("", since)
            node.reschedule()
        self._forget_earlier_switches()

    def _release(self) -> None:
        self.on, held, self._held = False, self._held, []
        for node in held:
            node.paused = False
            if not (node.state.summary.begun or node.muted or self._mode.replay):
                node.state.summary.begun = True
                node.act(node.methods.begin, None)
            node.reschedule()
        self.catch_up()
        self._forget_earlier_switches()
        self._flow.drain()

    def _forget_earlier_switches(self) -> None:
        checkpoints = self._flow.work.checkpoints
        checkpoints.next.consumed.append((pause_topic_of(self._mode.name), self._last_read - 1))
        checkpoints.requested = True


def _is_source(node: Node) -> bool:
    """Whether a unit brings new work into the flow, as opposed to handling what it was given."""
    if isinstance(node.unit, Scheduled) or node.methods.endless():
        return True
    starts_itself = getattr(node.unit, "autostart", False) or not node.unit.input_ports()
    return starts_itself and (begins_with_its_work(node) or not node.fed_by)


def begins_with_its_work(node: Node) -> bool:
    """Whether a source emits from `begin`, as a Tick does, so that a pause must put that off."""
    return node.hooks.isdisjoint(("pull", "serve")) and not isinstance(node.unit, Scheduled)
