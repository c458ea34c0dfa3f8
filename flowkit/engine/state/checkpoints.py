"""Saves a run. A checkpoint has these steps:

1. Between two turns no event is on its way, so the units' states agree without a barrier.
2. `take` has each changed unit flush its caches, and collects what changed.
3. A thread does the units' `before_commit` work, commits one transaction, and does their
   `after_commit` work. The flow runs on meanwhile, but takes no further checkpoint.
4. `conclude` tells the units that their state is safe.
"""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

from flowkit.engine.mode import Mode
from flowkit.engine.state.format import Record
from flowkit.store import Checkpoint, Lease

SECONDS_UNDER_LOAD = 1.0
_MOST_SECONDS_UNDER_LOAD = 5.0
_SECONDS_FOR_THE_NEXT_REQUEST = 0.01

Work = Callable[[], object]


class Participant(Protocol):
    """A unit's part in a checkpoint."""

    def flush(self) -> None:
        """Step 2, first half. This may change the unit's state and add commit work."""

    def snapshot(self, checkpoint: Checkpoint) -> None:
        """Step 2, second half."""

    def committed(self) -> None:
        """Step 4."""


class _Commit(NamedTuple):
    """A checkpoint on its way to the store."""

    done: asyncio.Future[None]
    participants: list[Participant]
    waiters: list[asyncio.Future[None]]


class Checkpoints:
    def __init__(self, mode: Mode, record: Record, nudge: Callable[[], None]) -> None:
        self._mode, self._nudge = mode, nudge
        self.lease: Lease | None = None
        self.record = record
        self.next = Checkpoint(b"")
        """Gathers messages, dead letters and the like until the snapshot."""
        self.unsaved: dict[Participant, None] = {}
        self.before_commit: list[Work] = []
        self.after_commit: list[Work] = []
        self.on_snapshot: list[Callable[[Checkpoint], None]] = []
        """What adds to every checkpoint, after the units have."""
        self.requested = False
        self.cost = 0.0
        """The seconds that the last snapshot took."""
        self.idle_interval = 0.0
        """The seconds from the last checkpoint to one that nobody asks for, if the flow is idle.

        A sender that waited for a commit often sends again at once. What the commit left unsaved
        then shares that sender's next checkpoint, instead of delaying it with one of its own.
        """
        self._waiters: list[asyncio.Future[None]] = []
        self._commit: _Commit | None = None
        self._taken_at = self._committed_at = time.monotonic()

    @property
    def wanted(self) -> bool:
        return bool(self.unsaved or self.requested)

    @property
    def under_way(self) -> bool:
        return self._commit is not None

    @property
    def behind(self) -> bool:
        """Whether the next checkpoint is due while the last is still being committed."""
        return self.under_way and (self.requested or self.seconds_since_taken > self.interval)

    @property
    def interval(self) -> float:
        """The seconds between checkpoints under load. Costly ones are spaced out."""
        return min(max(SECONDS_UNDER_LOAD, 8 * self.cost), _MOST_SECONDS_UNDER_LOAD)

    @property
    def holds_lease(self) -> bool:
        return self.lease is None or self.lease.valid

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
        """Snapshot the run, and start committing it. No event may be on its way."""
        began = time.monotonic()
        for participant in list(self.unsaved):
            participant.flush()
        participants = list(self.unsaved)
        checkpoint, self.next = self.next, Checkpoint(b"")
        for participant in participants:
            participant.snapshot(checkpoint)
        for add in self.on_snapshot:
            add(checkpoint)
        self.unsaved.clear()
        if not self._mode.replay:
            self.record.flow_time = self._mode.clock.flow_time()
        checkpoint.record = self.record.packed() if self.lease else b""
        before, self.before_commit = self.before_commit, []
        after, self.after_commit = self.after_commit, []
        loop = asyncio.get_running_loop()
        if self.lease or before or after or checkpoint.messages:
            done = loop.run_in_executor(None, self._write, checkpoint, before, after)
        else:
            done = loop.create_future()
            done.set_result(None)
        done.add_done_callback(lambda _: self._nudge())
        self._commit = _Commit(done, participants, self._waiters)
        self._waiters, self.requested, self._taken_at = [], False, time.monotonic()
        self.cost = self._taken_at - began

    def conclude(self) -> None:
        """If a commit has ended, tell the units, or raise its error."""
        if self._commit is None or not self._commit.done.done():
            return
        self._commit.done.result()
        (_, participants, waiters), self._commit = self._commit, None
        self._committed_at = time.monotonic()
        patience = self.seconds_since_taken + _SECONDS_FOR_THE_NEXT_REQUEST
        self.idle_interval = patience if waiters else 0
        for participant in participants:
            participant.committed()
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)

    async def wait(self) -> None:
        """Wait until the commit that is under way, if any, has ended one way or the other."""
        if self._commit:
            await asyncio.wait([self._commit.done])

    def abandon(self) -> None:
        """At shutdown, cancel every future that still waits for a commit."""
        if self._commit:
            self._commit.done.exception()
        for waiter in self._waiters + (self._commit.waiters if self._commit else []):
            waiter.cancel()

    def _write(self, checkpoint: Checkpoint, before: list[Work], after: list[Work]) -> None:
        for work in before:
            work()
        if self.lease:
            self.lease.commit(checkpoint)
        elif checkpoint.messages:
            self._mode.store.post_all(checkpoint.messages)
        for work in after:
            self._await_lease(checkpoint.record)
            work()

    def _await_lease(self, record: bytes) -> None:
        """Wait until the lease is renewed, or raise `Deposed` after a takeover.

        If this process was suspended, its lease may have run out, and another process may have
        done the work that follows the commit.
        """
        while self.lease and not self.lease.valid:
            self.lease.commit(Checkpoint(record))
            time.sleep(0.1)
