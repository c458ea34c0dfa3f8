"""Restores a run from the store, and saves it: a snapshot between turns, committed on a thread."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from flowkit.engine import saved
from flowkit.engine.dataflow import Dataflow
from flowkit.engine.node import Node
from flowkit.engine.saved import LASTING, Record, SavedUnit
from flowkit.store import Checkpoint, Lease
from flowkit.values import pack

SECONDS_UNDER_LOAD = 1.0

Work = Callable[[], object]


class _Commit(NamedTuple):
    """A checkpoint on its way to the store."""

    done: asyncio.Future[None]
    nodes: list[Node]
    waiters: list[asyncio.Future[None]]


class Checkpoints:
    def __init__(self, flow: Dataflow) -> None:
        self._flow = flow
        self.lease: Lease | None = None
        self.record = Record.begin(flow.graph, flow.clock.flow_time())
        self.previous: Record | None = None
        """The record from which this invocation went on."""
        self.next = Checkpoint(b"")
        """Gathers messages and the like until the snapshot."""
        self.requested = False
        self.cost = 0.0
        """The seconds that the last snapshot took."""
        self.earlier_counts: dict[str, dict[str, int]] = {}
        self._waiters: list[asyncio.Future[None]] = []
        self._commit: _Commit | None = None
        self._taken_at = self._committed_at = time.monotonic()

    # Restoring

    def restore(self) -> None:
        """Give each unit its saved tables, and decide between resuming and a new run."""
        options, graph = self._flow.options, self._flow.graph
        old = None if options.fresh else Record.load(options.store, options.name)
        self._flow.failures.already_kept = options.store.count_dead_letters(options.name)
        self.next.clear = True
        if old is None:
            return
        units = saved.load_units(options.store, options.name, graph)
        if old.finished and not (options.due or options.mail_only):
            self._carry_over_lasting(units)
            return
        has_run = any(unit.begun for unit in units.values())  # or it has only had a replay
        if has_run and not (options.resume or old.finished):
            self._refuse_if_unsafe(old, units)
        self.previous, self.next.clear = old, False
        if options.mail_only and not old.finished:  # the next run must still notice any edit
            self.record = replace(old)
        self.record.started, self.record.dead_letters = old.started, old.dead_letters
        self.record.finished = False
        self._flow.clock.advance_to(old.flow_time)
        for name, unit in units.items():
            self._restore_unit(name, unit)

    def _refuse_if_unsafe(self, old: Record, units: dict[str, SavedUnit]) -> None:
        if self._flow.options.mail_only:  # a replay is meant to go through the mended flow
            old = replace(old, endless=True)
        if problems := list(saved.obstacles(old, self.record, units, self._flow.graph)):
            raise saved.CannotResume(self._flow.options.name, problems)

    def _restore_unit(self, name: str, unit: SavedUnit) -> None:
        if node := self._same_unit(name, unit):
            node.saved, node.begun, node.lane = unit.tables, unit.begun, tuple(unit.lane)
            self.earlier_counts[name] = unit.counts
            encode = self._flow.graph.variables.pack
            self.next.rows += [(name, t, k, encode(unit.tables[t][k])) for t, k in unit.outdated]
            self.requested |= bool(unit.outdated)
        else:
            self.next.rows.append((name, saved.UNIT_TABLE, "", None))
            for table, values in unit.tables.items():
                self.next.rows += [(name, table, key, None) for key in values]

    def _carry_over_lasting(self, units: dict[str, SavedUnit]) -> None:
        encode = self._flow.graph.variables.pack
        for name, unit in units.items():
            node = self._same_unit(name, unit)
            for table, values in unit.tables.items():
                if node and table.startswith(LASTING):
                    node.saved[table] = values
                    self.next.rows += [(name, table, k, encode(v)) for k, v in values.items()]

    def _same_unit(self, name: str, unit: SavedUnit) -> Node | None:
        node = self._flow.nodes.get(name)
        return node if node and saved.type_name(node.unit) == unit.type else None

    # Saving

    @property
    def wanted(self) -> bool:
        return bool(self._flow.touched or self.requested)

    @property
    def under_way(self) -> bool:
        return self._commit is not None

    @property
    def behind(self) -> bool:
        """Whether the next checkpoint is due while the last is still being committed."""
        return self.under_way and (self.requested or self.seconds_since_taken > SECONDS_UNDER_LOAD)

    @property
    def seconds_since_taken(self) -> float:
        return time.monotonic() - self._taken_at

    @property
    def age(self) -> float:
        """Seconds since the last commit."""
        return time.monotonic() - self._committed_at

    def next_commit(self) -> asyncio.Future[None]:
        """Completes once a checkpoint that is taken from now on has been committed."""
        waiter = asyncio.get_running_loop().create_future()
        self._waiters.append(waiter)
        return waiter

    def take(self) -> None:
        """Snapshot the run, and start committing it."""
        flow, began = self._flow, time.monotonic()
        flow.drain()
        nodes = list(flow.touched)
        for node in nodes:
            if node.calls is not None:
                node.calls.flush()
            if "flush" in node.hooks:
                node.unit.flush()
        flow.touched.clear()
        before: list[Work] = []
        after: list[Work] = []
        for node in nodes:
            node.snapshots += 1
            before += node.before_commit
            after += node.after_commit
            node.before_commit, node.after_commit = [], []
        checkpoint = self._snapshot(nodes)
        loop = asyncio.get_running_loop()
        if self.lease or before or after or checkpoint.messages:
            done = loop.run_in_executor(None, self._write, checkpoint, before, after)
        else:
            done = loop.create_future()
            done.set_result(None)
        done.add_done_callback(lambda _: flow.nudge())
        self._commit = _Commit(done, nodes, self._waiters)
        self._waiters, self.requested, self._taken_at = [], False, time.monotonic()
        self.cost = self._taken_at - began

    def conclude(self) -> None:
        """If a commit has ended, tell the units, or raise its error."""
        if self._commit is None or not self._commit.done.done():
            return
        self._commit.done.result()
        (_, nodes, waiters), self._commit = self._commit, None
        self._committed_at = time.monotonic()
        for node in nodes:
            node.commits += 1
            if "committed" in node.hooks:
                node.unit.committed()
        self._flow.drain()
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)

    async def wait(self) -> None:
        """Wait until the commit that is under way, if any, has ended one way or the other."""
        if self._commit:
            await asyncio.wait([self._commit.done])

    def abandon(self) -> None:
        """Let down whoever still waits for a checkpoint: the run is over."""
        if self._commit:
            self._commit.done.exception()
        for waiter in self._waiters + (self._commit.waiters if self._commit else []):
            waiter.cancel()

    async def settle(self) -> None:
        """Commit until nothing is left unsaved."""
        while self.wanted or self.under_way:
            if not self.under_way:
                self.take()
            await self.wait()
            self.conclude()

    def mark_finished(self) -> None:
        options = self._flow.options
        self.record.finished = self.requested = True
        if not self.record.dead_letters and not options.backfill:
            news = {"flow": options.name, "time": self._flow.clock.now()}
            self.next.messages.append((options.name, pack(news)))

    def _snapshot(self, nodes: list[Node]) -> Checkpoint:
        checkpoint, self.next = self.next, Checkpoint(b"")
        failures = self._flow.failures
        checkpoint.dead_letters, failures.unstored = failures.unstored, []
        made = failures.made + (self.previous.dead_letters if self.previous else 0)
        self.record.dead_letters = max(0, made - failures.replayed)
        if not self._flow.options.mail_only:
            self.record.flow_time = self._flow.clock.flow_time()
        if self.lease:
            checkpoint.record = self.record.packed()
            for node in nodes:
                checkpoint.rows.append(saved.unit_row(node, self.earlier_counts.get(node.name, {})))
                for name, table in node.tables.items():
                    changes = table.take_changes().items()
                    checkpoint.rows += [(node.name, name, key, value) for key, value in changes]
        return checkpoint

    def _write(self, checkpoint: Checkpoint, before: list[Work], after: list[Work]) -> None:
        for work in before:
            work()
        if self.lease:
            self.lease.commit(checkpoint)
        elif checkpoint.messages:
            self._flow.options.store.post_all(checkpoint.messages)
        for work in after:
            self._await_lease(checkpoint.record)
            work()

    def _await_lease(self, record: bytes) -> None:
        """After a freeze, another process may already have done what was to follow the commit."""
        while self.lease and not self.lease.valid:
            self.lease.commit(Checkpoint(record))  # raises Deposed, if so
            time.sleep(0.1)
