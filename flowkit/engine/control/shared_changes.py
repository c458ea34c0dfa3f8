"""Hands units the changes that other processes have made to their shared tables."""

from functools import partial

from flowkit.engine.dispatch import Dispatcher
from flowkit.engine.node import Node
from flowkit.engine.state.shared_rows import SharedRows
from flowkit.model.protocols import SharesTable
from flowkit.model.state import Key
from flowkit.values import Event

_CHANGES_AT_ONCE = 1024


class SharedChanges:
    def __init__(self, flow: Dispatcher) -> None:
        mode = flow.mode
        follows = mode.durable and not (mode.backfill or mode.replay)
        self._feeds = [
            _Feed(flow, node, node.unit)
            for node in flow.nodes.values()
            if isinstance(node.unit, SharesTable) and node.unit.shares_table()
            if follows and not node.muted
        ]
        self.topics = [feed.rows.topic for feed in self._feeds]
        self.catching_up = False
        """Whether changes from before the start are still coming, which may call off alarms."""
        self._has_looked = False

    @property
    def waiting(self) -> bool:
        return any(feed.waiting for feed in self._feeds)

    def look(self) -> bool:
        """On any thread: look in the store, and say whether `deliver` has something to do."""
        for feed in self._feeds:
            feed.look()
        self.catching_up |= self.waiting and not self._has_looked
        self._has_looked = True
        return self.waiting

    def deliver(self) -> None:
        """Between two turns: hand over a page of changes."""
        for feed in self._feeds:
            feed.deliver()
        self.catching_up = self.catching_up and self.waiting


class _Feed:
    def __init__(self, flow: Dispatcher, node: Node, unit: SharesTable) -> None:
        self._flow, self._node, self._unit, self._store = flow, node, unit, flow.mode.store
        self.rows = SharedRows(self._store, flow.mode.name, node.name, unit, flow.graph.variables)
        self._last_taken = 0
        self.waiting = False

    def look(self) -> None:
        if self._store.backlog(self.rows.topic, self._last_taken):
            self.waiting = True

    def deliver(self) -> None:
        flow, checkpoints = self._flow, self._flow.work.checkpoints
        if not self.waiting or checkpoints.behind:
            return
        messages = self._store.messages(self.rows.topic, self._last_taken, _CHANGES_AT_ONCE)
        self.waiting = len(messages) == _CHANGES_AT_ONCE
        for number, body in messages:
            key, change = flow.graph.variables.unpack(body)
            self._node.act(partial(self._apply, key, change), None)
            checkpoints.next.index[self.rows.entry_of_change(key, number)] = None
            self._last_taken = number
        checkpoints.next.consumed.append((self.rows.topic, self._last_taken))
        flow.drain()
        flow.work.nudge()

    def _apply(self, key: Key, change: Event) -> None:
        try:
            self._unit.apply_change(key, change)
        except Exception as error:
            self._flow.failures.caught(self._node, "", {"key": key, **change}, error)
