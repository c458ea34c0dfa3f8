"""Has each batch of a `WritesOnce` unit written exactly once.

1. A checkpoint stores the batch's events, with a number.
2. Only after that commit, the unit writes the events and the number in one transaction.
3. A later checkpoint no longer has the batch. The unit may then delete its record of it.

Between 1 and 3 a kill, a takeover or a lost reply leaves the batch *in doubt*. The unit then looks
the number up. Until it has an answer the batch is neither written nor failed, since a replay of its
dead letters could write it twice.
"""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Mapping
from itertools import count
from typing import Any, NamedTuple, cast

from flowkit.engine.calls.pending import PendingCall, Phase
from flowkit.engine.calls.table import CallTable
from flowkit.engine.clock import SECOND
from flowkit.engine.node import Node
from flowkit.engine.state.history import unit_prefix
from flowkit.engine.state.unit_state import PACE
from flowkit.model.batches import WritesOnce
from flowkit.model.call import Call
from flowkit.store import Checkpoint
from flowkit.values import Event, EventList, RunError, describe_error, pack, unpack

_WRITERS = b"b"
"""Starts the key of a unit's writers. That is in the index, which outlasts `--fresh`."""
_ALL = "all"
_FEWEST_FOR_COLUMNS = 32
_NO_BATCH_LEFT = 2**62
_FEWEST_LOOKS_AGAIN = 3
_MOST_SECONDS_BETWEEN_LOOKS = 60

Rejections = Mapping[int, Exception]
Timed = Callable[[Awaitable[Any]], Awaitable[Any]]


class _Batch(NamedTuple):
    events: list[Event]
    writer: str
    number: int
    sent: Callable[[], None]
    may_commit: Callable[[], bool]


class WriteAhead:
    def __init__(self, node: Node, unit: Call, calls: CallTable, busy: Callable[[], bool]) -> None:
        """`busy` says whether an attempt is under way."""
        self._node, self._unit, self._calls, self._busy = node, unit, calls, busy
        self._hooks = cast(WritesOnce, unit)
        self._mode, self._checkpoints = node.work.mode, node.work.checkpoints
        self._pace = node.state.table(PACE)
        self._writer, self._next_number = os.urandom(16).hex(), 0
        self._key = unit_prefix(_WRITERS, node.name)
        stored = self._mode.store.index(self._mode.name).get(self._key)
        self._stored_writers: list[str] = unpack(stored) if stored else []
        self._writers = set(self._stored_writers)
        """Those of which the destination may have records."""
        self._settled: dict[str, int] = {}
        self._safe: dict[PendingCall, int] = {}
        """The calls that may be attempted, each with the number of events that are committed."""
        self._saving: dict[PendingCall, int] = {}
        """The same for the newest checkpoint, which may be on its way to the store."""
        self._commit_ended = asyncio.Event()
        self._sent: dict[PendingCall, int] = {}
        """The calls that the destination is busy with, each with its number of events."""
        doubts = self._pace.get("doubts", [])
        for call in calls:
            call.in_doubt = bool(call.batch) and (doubts == _ALL or call.batch in doubts)

    @property
    def sent_events(self) -> int:
        return sum(self._sent.copy().values())

    def accept(self, events: list[Event], take: Callable[[list[Event]], None]) -> None:
        """Have the queue `take` events in parts that each fit a batch."""
        last, size = self._calls.last(), self._unit.batch_size
        for start in range(0, len(events), size):
            part = events[start : start + size]
            take(EventList(part) if len(part) >= _FEWEST_FOR_COLUMNS else part)
        # A batch that will grow no more is stored now, while the one before it is being written.
        closed = last and last is not self._calls.last()
        if self._node.full or (closed and last and self._saving.get(last) != len(last.events)):
            self._checkpoints.requested = True

    # Attempts

    async def attempt(self, call: PendingCall, timed: Timed) -> Rejections:
        await self._wait_until_stored(call)
        loop = asyncio.get_running_loop()

        def sent() -> None:
            if call.phase is Phase.RUNNING and call not in self._sent:  # else it was given up
                self._sent[call] = len(call.events)
                loop.call_soon_threadsafe(self._node.work.nudge)

        def may_commit() -> bool:
            call.in_doubt = True
            return self._checkpoints.holds_lease

        batch = _Batch(call.events, call.batch[0], call.batch[1], sent, may_commit)
        try:
            return await self._write(call, batch, timed)
        finally:
            self._sent.pop(call, None)
            call.events = list(call.events)  # without their columns

    async def _write(self, call: PendingCall, batch: _Batch, timed: Timed) -> Rejections:
        if (found := await self._resolve_doubt(call, batch, timed)) is not None:
            return found
        try:
            rejections: Rejections = await timed(self._hooks.perform_stored(batch))
        except Exception:
            if (found := await self._resolve_doubt(call, batch, timed)) is None:
                raise
            return found
        return rejections

    async def _wait_until_stored(self, call: PendingCall) -> None:
        while self._safe.get(call) != len(call.events):
            if self._saving.get(call) != len(call.events):
                self._node.touch()
                self._checkpoints.requested = True
                self._node.work.nudge()
            self._commit_ended.clear()
            await self._commit_ended.wait()

    async def _resolve_doubt(
        self, call: PendingCall, batch: _Batch, timed: Timed
    ) -> Rejections | None:
        """A flow that never finishes waits for an answer. Any other stops, and keeps the batch."""
        retry, failures = self._unit.retry, count(1)
        waits = self._checkpoints.record.endless and not self._mode.brief
        while call.in_doubt:
            try:
                found: Rejections | None = await timed(self._hooks.look_up(batch))
            except Exception as error:
                problem = (
                    f"cannot tell whether the last {len(call.events):,} events were written: "
                    f"{describe_error(error).rstrip('.')}."
                )
                failed = next(failures)
                if failed > max(retry.max_retries, _FEWEST_LOOKS_AGAIN) and not waits:
                    way_out = "They are kept. Mend that, and run again."
                    raise RunError(f"{self._node.name} {problem} {way_out}") from None
                self._unit.ctx.log(f"It {problem} It will look again.", logging.WARNING)
                seconds = min(retry.seconds_before(failed), _MOST_SECONDS_BETWEEN_LOOKS)
                await self._mode.clock.sleep(round(seconds * SECOND))
            else:
                if found is not None:
                    return found
                call.in_doubt = False
        return None

    # Checkpoints

    def prepare(self) -> None:
        """Number the new batches. Call this before the queue of calls is flushed."""
        for call in self._calls:
            if not call.batch:
                call.batch = [self._writer, self._next_number]
                self._next_number += 1
                self._calls.save(call)
        # While calls are being made, any stored batch may be written before the next checkpoint.
        # Otherwise none may, so after a clean stop, or during a wait for a retry, few are in doubt.
        doubts = _ALL if self._busy() else [call.batch for call in self._calls if call.in_doubt]
        if doubts != self._pace.get("doubts", []):
            self._pace.put("doubts", doubts)
        if doubts == _ALL:
            self._saving = {call: len(call.events) for call in self._calls}
        else:
            self._saving, self._safe = {}, {}
        self._checkpoints.unsaved[self] = None

    def flush(self) -> None:
        pass

    def snapshot(self, checkpoint: Checkpoint) -> None:
        self._writers -= {x for x in self._writers if self._hooks.has_deleted(x, _NO_BATCH_LEFT)}
        self._writers |= {call.batch[0] for call in self._calls}
        if (writers := sorted(self._writers)) != self._stored_writers:
            checkpoint.index[self._key], self._stored_writers = pack(writers), writers
        self._settled = dict.fromkeys(writers, _NO_BATCH_LEFT)
        if self._writer in self._settled:
            self._settled[self._writer] = self._next_number
        for writer, number in (call.batch for call in self._calls):
            self._settled[writer] = min(number, self._settled[writer])

    def committed(self) -> None:
        self._safe = self._saving
        self._commit_ended.set()
        self._hooks.settled(self._settled)
