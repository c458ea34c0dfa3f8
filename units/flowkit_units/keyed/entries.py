"""What the state units other than Window hold: entries by key, which may expire."""

import heapq
from collections.abc import Callable, Hashable, Iterator
from operator import itemgetter
from typing import Any

from flowkit import Context
from flowkit_units.keyed.journal import Journal, check_fits
from flowkit_units.keyed.micros import FOREVER


class Entries:
    """Each lasts for `span` from its time. The owner's `flush` must call the one here."""

    def __init__(
        self, ctx: Context, span: int = FOREVER, time_of: Callable[[Any], int] = itemgetter(0)
    ) -> None:
        self._journal = Journal.only(ctx.table("entries", list))
        self.held = self._journal.cells
        self.pop, self.flush = self._journal.pop, self._journal.flush
        self.next_end = FOREVER
        """No entry expires before this."""
        self._span, self._time_of, self._limit = span, time_of, ctx.limits.keys
        self._durable = ctx.durable
        self._index()

    def check(self, value: Any) -> None:
        """Raise if an entry with this value in it would fail the next checkpoint."""
        if self._durable:
            check_fits(value)

    def put(self, key: Hashable, entry: Any, at: int = 0) -> None:
        """`at` is the entry's time. Raises, and changes nothing, if there is no room."""
        held = self.held
        if len(held) >= self._limit and key not in held:
            raise OverflowError(f"the unit already holds {self._limit:,} keys (limits.keys)")
        held[key] = self._journal.changed[key] = entry
        if self._span != FOREVER:
            self._book(key, at)
            if self._bookings > 2 * len(held) + 4096:
                self._index()

    def expired(self, mark: int) -> Iterator[Hashable]:
        """The keys whose entries end at or before the mark, oldest first. Pop each in turn."""
        while self._times and self.next_end <= mark:
            at = heapq.heappop(self._times)
            self.next_end = self._times[0] + self._span if self._times else FOREVER
            keys = self._keys_at.pop(at)
            self._bookings -= len(keys)
            for key in keys:
                if key in self.held and self._time_of(self.held[key]) == at:
                    yield key

    def _index(self) -> None:
        """Start afresh, without the bookings of entries that have since moved or gone."""
        self._keys_at: dict[int, list[Hashable]] = {}
        self._times: list[int] = []
        self._bookings, self.next_end = 0, FOREVER
        if self._span != FOREVER:
            for key, entry in self.held.items():
                self._book(key, self._time_of(entry))

    def _book(self, key: Hashable, at: int) -> None:
        self._bookings += 1
        if keys := self._keys_at.get(at):
            keys.append(key)
        else:
            self._keys_at[at] = [key]
            heapq.heappush(self._times, at)
            self.next_end = self._times[0] + self._span
