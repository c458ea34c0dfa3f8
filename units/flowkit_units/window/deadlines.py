"""Keys in the order of their deadlines."""

import heapq
from collections.abc import Collection
from typing import Any


def rank(key: Any) -> tuple[int, Any]:
    """Lets keys of any kind be sorted: whole numbers, then text, then the rest."""
    if type(key) is tuple:
        return 2, tuple(map(rank, key))
    return type(key) is str, key


def in_order(keys: Collection[Any]) -> list[Any]:
    try:
        return sorted(keys)
    except TypeError:
        return sorted(keys, key=rank)


class Deadlines:
    """One deadline for each key, in memory only. Those of one instant come in the keys' order."""

    def __init__(self) -> None:
        self._times: dict[Any, int] = {}
        self._heap: list[tuple[int, int, Any, Any]] = []

    def set(self, key: Any, at: int) -> None:
        before, self._times[key] = self._times.get(key), at
        if before is not None and before <= at:
            return  # `earliest` moves it on when its old time comes up
        heapq.heappush(self._heap, (at, *rank(key), key))
        if len(self._heap) > 2 * len(self._times) + 64:
            self._heap = [(at, *rank(key), key) for key, at in self._times.items()]
            heapq.heapify(self._heap)

    def cancel(self, key: Any) -> None:
        self._times.pop(key, None)

    def earliest(self) -> int | None:
        while self._heap:
            booked, kind, order, key = self._heap[0]
            at = self._times.get(key)
            if at == booked:
                return at
            if at is None or at < booked:
                heapq.heappop(self._heap)
            else:
                heapq.heapreplace(self._heap, (at, kind, order, key))
        return None

    def any_due(self, mark: int) -> bool:
        at = self.earliest()
        return at is not None and at <= mark

    def pop(self) -> Any:
        """The key that `any_due` has just found."""
        key = heapq.heappop(self._heap)[-1]
        del self._times[key]
        return key
