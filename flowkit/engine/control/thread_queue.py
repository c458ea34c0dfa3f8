"""What other threads leave for a run: events, and things to do between two turns."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from flowkit.engine.control.messages import EVENTS_AT_ONCE, event_messages
from flowkit.engine.dispatch import Dispatcher
from flowkit.engine.node import Node
from flowkit.model.graph import Endpoint
from flowkit.model.protocols import Scheduled
from flowkit.store import Checkpoint
from flowkit.values import Event, RunError


class _Sent(NamedTuple):
    target: Endpoint
    events: list[Event]
    durable: bool


class ThreadQueue:
    def __init__(self, flow: Dispatcher) -> None:
        self._flow = flow
        self._items: deque[_Sent | Callable[[], object]] = deque()
        self._lock = threading.RLock()  # a signal handler may post while it is held
        self._unread_events = 0
        self._published: list[tuple[str, bytes]] = []
        self.closed = self._woken = False
        self.loop: asyncio.AbstractEventLoop | None = None
        self.held_open = flow.mode.held_open
        """Whether more events are expected, so that the run may not finish."""
        flow.work.checkpoints.on_snapshot.append(self._snapshot)

    # From any thread

    def send(self, target: Endpoint, events: list[Event], durable: bool = False) -> None:
        """`durable` events are part of the next checkpoint, whether or not they have been read."""
        with self._lock:
            if self.closed:
                raise self._ended()
            self._unread_events += len(events)
            last = self._items[-1] if self._items else None
            if (
                type(last) is _Sent
                and last.target == target
                and last.durable is durable
                and len(last.events) < EVENTS_AT_ONCE
            ):
                last.events.extend(events)
                return
            self._items.append(_Sent(target, list(events), durable))
        self._wake()

    def publish(self, messages: list[tuple[str, bytes]]) -> None:
        """Have the next checkpoint write messages, each a topic and a body."""
        with self._lock:
            if self.closed:
                raise self._ended()
            if not self._published:
                self.post(self._request_checkpoint)
            self._published += messages

    def _request_checkpoint(self) -> None:
        self._flow.work.checkpoints.requested = True

    def _ended(self) -> RunError:
        return RunError(f'"{self._flow.mode.name}" has ended, so it takes no events.')

    def post(self, action: Callable[[], object]) -> None:
        with self._lock:
            self._items.append(action)
        for node in list(self._flow.work.calling):
            if node.calls is not None:
                node.calls.hold()  # the action may be to stop
        self._wake()

    @property
    def full(self) -> bool:
        return self._unread_events >= self._flow.graph.limits.queued_events

    def _wake(self) -> None:
        if self.loop and not self._woken:
            self._woken = True
            with suppress(RuntimeError):  # the loop has just closed
                self.loop.call_soon_threadsafe(self._flow.work.nudge)

    # On the engine's thread

    def read(self, *, stopping: bool) -> bool:
        """Act on the items in order, and say whether there were any.

        Events wait for room as a source does, but not when the run is about to stop. Nor do
        durable ones, which every checkpoint would have to store again.
        """
        self._woken, acted = False, False
        for _ in range(len(self._items)):
            item = self._items[0]
            if not isinstance(item, _Sent):
                self._items.popleft()
                item()
            elif stopping or item.durable or takes_input(self._flow.nodes[item.target.unit]):
                self._deliver(item)
            else:
                break
            acted = True
        return acted

    def _deliver(self, first: _Sent) -> None:
        with self._lock:
            self._items.popleft()
            self._unread_events -= len(first.events)
        self._flow.nodes[first.target.unit].fed_from_outside = self.held_open
        self._flow.inject(first.target, first.events)

    def _snapshot(self, checkpoint: Checkpoint) -> None:
        """A checkpoint may have the end of a call, so it must have all that the call has sent."""
        name = self._flow.mode.name
        with self._lock:
            checkpoint.messages += self._published
            self._published = []
            self._flow.work.checkpoints.record.unread = [
                message
                for item in list(self._items)
                if type(item) is _Sent and item.durable
                for message in event_messages(name, str(item.target), item.events)
            ]

    def end_input(self) -> None:
        self.held_open = False
        for node in self._flow.nodes.values():
            node.fed_from_outside = False

    def close_if_empty(self) -> bool:
        """Refuse further events, unless some are still unread. Returns whether it closed."""
        with self._lock:
            self.closed = not self._items
            return self.closed


def takes_input(node: Node) -> bool:
    """A source emits only when there is room, so its input, such as `stop`, need not wait."""
    is_source = "pull" in node.hooks or isinstance(node.unit, Scheduled)
    return not node.full and (is_source or node.has_room())


def is_an_entrance(node: Node) -> bool:
    """Whether only `send` can give the unit anything to do."""
    graph, autostarts = node.work.graph, getattr(node.unit, "autostart", False)
    is_fed = graph.arriving[node.name] or node.name in graph.alert_branch
    return bool(node.unit.input_ports()) and not (autostarts or is_fed)
