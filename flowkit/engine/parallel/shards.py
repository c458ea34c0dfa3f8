"""Spreads a source's backlog over workers, and merges what they return in order.

The source moves on only when a shard is merged, so checkpoints need not know about shards, and
any that are under way can be dropped and made again.
"""

import logging
import time
from collections import deque
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

from flowkit.engine.batch import Origin
from flowkit.engine.dispatch import Dispatcher
from flowkit.engine.node import Node
from flowkit.engine.parallel.plan import Plan, plan_for
from flowkit.engine.parallel.processes import Processes, Reply, pickled
from flowkit.engine.parallel.worker import Outcome, work
from flowkit.model.lines import place, renumbered
from flowkit.model.protocols import Shard, TakesEncoded
from flowkit.values import RunError

log = logging.getLogger("flowkit")

_SECONDS_BETWEEN_ESTIMATES = 0.03
_SECONDS_WORTH_A_POOL = 0.6
_SECONDS_PER_SHARD = 0.02
_SECONDS_PER_CLUSTER_SHARD = 0.25
_FIRST_DEFAULT_SHARD = 4096
_LARGEST_SHARD = 20_000
_SHARDS_PER_WORKER = 3
_PULLS_AFTER_FAILURE = 64


class _Pending(NamedTuple):
    shard: Shard
    size: int
    future: Future[Reply]


class Sharder:
    """Has workers process one source's backlog, whenever that is faster."""

    def __init__(self, flow: Dispatcher, node: Node, workers: Processes) -> None:
        self._flow, self._node, self._workers = flow, node, workers
        self._pending: deque[_Pending] = deque()
        self._worth_it = workers.asked
        self._last_progress = (0.0, 0.0)
        """When the progress was last read, and how much was done then."""
        self._plan: Plan | str = ""
        self._pickled_plan = b""
        self._planned_at: object = None
        self._size = 1 if workers.asked else _FIRST_DEFAULT_SHARD
        self._pulls_to_skip = 0
        self._failures = 0
        self._explained = False

    def advance(self, *, in_steps: bool) -> bool:
        """Submit and merge shards in place of one `pull`, or return False to have it called."""
        if in_steps:
            if self._workers.asked and not self._explained:
                plan = plan_for(self._node, asked=True)
                self._explain(plan if isinstance(plan, str) else "its ticks must go in time order")
            return False
        if self._pulls_to_skip:
            self._pulls_to_skip -= 1
        elif self._worth_it and self._submit_shards():
            self._merge_next()
            return True
        if not self._workers.asked:
            self._estimate_benefit()
        return False

    def _estimate_benefit(self) -> None:
        """See how fast the backlog shrinks, and from that whether a pool would pay."""
        now, (since, done_then) = time.monotonic(), self._last_progress
        if now - since < _SECONDS_BETWEEN_ESTIMATES:
            return
        done, total = (self._node.methods.progress() if since else None) or (0, 0)
        is_steady = done_then and done > done_then and now - since < _SECONDS_WORTH_A_POOL
        seconds_left = (total - done) / (done - done_then) * (now - since) if is_steady else 0
        self._worth_it = seconds_left > _SECONDS_WORTH_A_POOL
        self._last_progress = time.monotonic(), done

    # Submitting

    def _submit_shards(self) -> bool:
        """Keep every worker supplied, and say whether any shard is under way."""
        # Input may change what the source has to give, and an observer which events are needed.
        if self._planned_at != (situation := (self._node.received, self._observers())):
            self._drop_pending()
            self._planned_at = situation
            self._make_plan()
        if isinstance(self._plan, str):
            self._explain(self._plan)
            return False
        if not (self._workers.asked or (self._can_split() and self._workers.warm())):
            return False
        while len(self._pending) < self._workers.size * _SHARDS_PER_WORKER:
            after = self._pending[-1].shard if self._pending else None
            shard = self._node.methods.next_shard(after, self._size)
            if shard is None or isinstance(shard, str):
                self._explain(shard)
                break
            try:
                future = self._workers.submit(partial(work, self._pickled_plan, shard))
            except RunError as error:
                self._fall_back(error)
                break
            self._pending.append(_Pending(shard, self._size, future))
        return bool(self._pending)

    def _observers(self) -> list[int]:
        names = [self._node.name, *self._flow.graph.downstream(self._node.name)]
        return [
            x.observers for name in sorted(names) for x in self._flow.nodes[name].ports.values()
        ]

    def _can_split(self) -> bool:
        return bool(self._pending) or not isinstance(
            self._node.methods.next_shard(None, 1), str | None
        )

    def _make_plan(self) -> None:
        self._plan = plan_for(self._node, asked=self._workers.asked)
        try:
            self._pickled_plan = b"" if isinstance(self._plan, str) else pickled(self._plan)
        except Exception as error:
            self._plan = f"a unit after it cannot be sent to another process ({error})"

    def _explain(self, reason: str | None) -> None:
        if reason and self._workers.asked and not self._explained:
            log.warning("%s runs in one process: %s.", self._node.name, reason)
            self._explained = True

    def _drop_pending(self) -> None:
        while self._pending:
            self._pending.pop().future.cancel()

    # Merging

    def _merge_next(self) -> None:
        shard, size, future = self._pending[0]
        try:
            reply = self._workers.poll(future, 0 if self._flow.work.ready else 0.002)
        except Exception as error:
            reply = Reply(None, error)
        if reply is None:
            return
        if reply.error is not None:
            self._fall_back(reply.error)
            return
        outcome: Outcome = reply.value
        self._pending.popleft()
        self._merge(outcome, self._node.methods.skip_shard(shard, outcome.lines, outcome.events))
        self._resize(size, outcome.seconds)

    def _fall_back(self, error: Exception) -> None:
        """Leave the next stretch to ordinary pulls, which succeed or report the fault properly."""
        self._drop_pending()
        self._pulls_to_skip = _PULLS_AFTER_FAILURE << self._failures
        self._failures += 1
        reason = self._flow.graph.variables.scrub(f"{type(error).__name__}: {error}")
        level = logging.WARNING if self._workers.asked else logging.DEBUG
        log.log(
            level, "%s: a shard failed, so it is done here instead (%s).", self._node.name, reason
        )

    def _resize(self, size: int, seconds: float) -> None:
        assert isinstance(self._plan, Plan)
        target_seconds = (
            _SECONDS_PER_CLUSTER_SHARD if self._flow.mode.cluster else _SECONDS_PER_SHARD
        )
        # Events that are not encoded come back all at once, so they must fit the queues.
        encoded = all(self._plan.exits.values())
        largest = _LARGEST_SHARD if encoded else self._flow.graph.limits.queued_events // 2
        fitting = round(size * target_seconds / max(seconds, 1e-6))
        self._size = max(1, min(fitting, 16 * size, largest))

    def _merge(self, outcome: Outcome, first_line: int) -> None:
        flow, origin = self._flow, self._node.origin
        for name, counts in outcome.counts.items():
            _add_counts(flow.nodes[name], counts, origin)
        for output, parts in outcome.outputs.items():
            port = flow.port(output)
            for part in parts:
                if isinstance(part, list):
                    port.add_count(-len(part), origin)  # it is counted again on its way out
                    port.emit(part, origin)
                    flow.drain()
                else:
                    self._hand_over_encoded(port.targets[0][0], origin, *part)
        for unit, port_name, failure, line in outcome.failures:
            if unit == self._node.name:
                event, error = renumbered(failure.event, failure.error, first_line)
                failure = failure._replace(event=event, error=error)
            elif line is not None:
                failure = failure._replace(place=place(outcome.file, first_line + line))
            flow.failures.route(flow.nodes[unit], port_name, failure, origin)

    def _hand_over_encoded(self, target: Node, origin: Origin, data: bytes, count: int) -> None:
        assert isinstance(target.unit, TakesEncoded)
        target.origin = target.note_input(count, origin)
        target.unit.receive_encoded(data, count)
        target.origin = target.own_origin


def _add_counts(node: Node, counts: dict[str, int], origin: Origin) -> None:
    for name, count in counts.items():
        if name == "in":
            node.note_input(count, origin)
        elif name in node.ports:
            node.ports[name].add_count(count, origin)
        else:
            node.counters[name] += count
    node.touch()
