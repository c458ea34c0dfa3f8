"""Interleaves Kafka's partitions by time.

A broker hands over a long stretch of one partition before the next. Passed on like that, a backlog
would close windows for which the other partitions still have events.
"""

import heapq
import math
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

_SECONDS_TO_WAIT_FOR_A_PARTITION = 60


class Record(NamedTuple):
    time: float
    partition: str
    offset: int
    size: int
    content: Any
    deletes: bool
    timestamp: int
    """Kafka's own, by which the message can be recognised later."""


@dataclass
class Partition:
    """A partition that this consumer owns."""

    topic: str
    number: int
    start: int
    """The offset that reading began at, or a negative number for the oldest."""
    committed: int
    last: float = math.inf
    """The offset at which to stop."""
    unverified: bool = False
    """Whether it is yet to be seen that `start`, from a checkpoint, is an offset of this topic."""
    read_to: int = -1
    end: float = math.inf
    """How far the partition is known to go."""
    held: deque[Record] = field(default_factory=deque)
    held_bytes: int = 0
    paused: bool = False
    heard_at: float = field(default_factory=time.monotonic)

    @property
    def unread(self) -> bool:
        return self.read_to < min(self.end, self.last)

    @property
    def awaited(self) -> bool:
        """Whether its next message could be older than those that the others hold."""
        patient = time.monotonic() - self.heard_at < _SECONDS_TO_WAIT_FOR_A_PARTITION
        return self.unread and not self.held and patient

    def hold(self, record: Record) -> None:
        self.held.append(record)
        self.held_bytes += record.size

    def release(self) -> Record:
        record = self.held.popleft()
        self.held_bytes -= record.size
        return record


def release_oldest(partitions: Iterable[Partition], limit: int) -> list[Record]:
    """Take records in order of time, until a partition that has more to read runs dry."""
    partitions = list(partitions)
    if any(each.awaited for each in partitions):
        return []
    heads = [(each.held[0].time, i) for i, each in enumerate(partitions) if each.held]
    heapq.heapify(heads)
    records: list[Record] = []
    while heads and len(records) < limit:
        index = heads[0][1]
        partition = partitions[index]
        if records and records[0].deletes != partition.held[0].deletes:
            break  # they leave by another port, and only separate batches keep their order
        records.append(partition.release())
        if partition.held:
            heapq.heapreplace(heads, (partition.held[0].time, index))
            continue
        partition.heard_at = time.monotonic()
        if partition.unread:
            break
        heapq.heappop(heads)
    return records
