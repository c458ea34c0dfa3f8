"""Keys in the order of their deadlines. Timers, table expiry and the agenda all use this."""

import heapq
from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterator
from typing import Any, Generic, TypeVar

K = TypeVar("K", bound=Hashable)


class TimerHeap(Generic[K]):
    """One deadline for each key. Keys of one instant come in `order`, or else as they were set.

    The heap holds each instant once, with a bucket of keys. A key that is cancelled or postponed
    stays in its old bucket until that comes up, so both cost only a dict operation.
    """

    def __init__(self, order: Callable[[Collection[K]], list[K]] | None = None) -> None:
        self.deadlines: dict[K, int] = {}
        self._order = order
        self._instants: list[int] = []
        self._buckets: dict[int, Any] = {}
        """A list of keys, which becomes a deque once keys are taken from its front."""
        self._entries = 0
        self._sorted_at: int | None = None

    def set(self, key: K, at: int) -> None:
        before, self.deadlines[key] = self.deadlines.get(key), at
        if before is None or at < before:
            self._file(key, at)
            if self._entries > 2 * len(self.deadlines) + 1024:
                self._drop_stale_entries()

    def cancel(self, key: K) -> None:
        self.deadlines.pop(key, None)

    def earliest(self) -> int | None:
        while self._instants:
            at = self._instants[0]
            bucket = self._buckets[at]
            if bucket and self.deadlines.get(bucket[0]) == at:
                return at
            if bucket:
                key = self._take_first(at)
                if (later := self.deadlines.get(key, at)) > at:
                    self._file(key, later)
            else:
                del self._buckets[heapq.heappop(self._instants)]
        return None

    def first(self) -> K:
        """The next key. `earliest` must just have found that there is one."""
        at = self._instants[0]
        if self._order and self._sorted_at != at and len(self._buckets[at]) > 1:
            self._buckets[at], self._sorted_at = self._order(self._buckets[at]), at
            self.earliest()
        key: K = self._buckets[at][0]
        return key

    def pop(self) -> K:
        """`first`, and remove it."""
        del self.deadlines[self.first()]
        return self._take_first(self._instants[0])

    def pop_due(self, until: int) -> Iterator[K]:
        while (at := self.earliest()) is not None and at <= until:
            yield self.pop()

    def _file(self, key: K, at: int) -> None:
        self._entries += 1
        if at in self._buckets:
            self._buckets[at].append(key)
        else:
            self._buckets[at] = [key]
            heapq.heappush(self._instants, at)
        if at == self._sorted_at:
            self._sorted_at = None

    def _take_first(self, at: int) -> K:
        self._entries -= 1
        bucket = self._buckets[at]
        if len(bucket) > 1 and type(bucket) is list:
            bucket = self._buckets[at] = deque(bucket)
        key: K = bucket.popleft() if len(bucket) > 1 else bucket.pop()
        return key

    def _drop_stale_entries(self) -> None:
        self._instants, self._buckets, self._entries = [], {}, 0
        for key, at in self.deadlines.items():
            self._file(key, at)
