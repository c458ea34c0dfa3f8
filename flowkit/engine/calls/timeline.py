"""When the results of missed calls would have left their unit in a live run."""

import heapq
from typing import Any

from flowkit.engine.calls.pending import PendingCall
from flowkit.engine.clock import SECOND
from flowkit.model.state import EARLIEST

_MOST_WAITS = 64


class Timeline:
    """Takes calls as they leave. Each waits for a slot, takes its time, and overtakes none."""

    def __init__(self, slots: int, retries_keep_slots: bool, stored: list[Any]) -> None:
        self._slots, self._retries_keep_slots = slots, retries_keep_slots
        last_result, ends, waits = stored or [EARLIEST, [], []]
        self._last_result: int = last_result
        self._ends: list[int] = list(ends)
        """A heap of the times at which the slots become free."""
        self._waits: list[list[int]] = list(waits)
        """From when to when the unit held calls that have left. The oldest spans are merged."""

    def result_time(self, call: PendingCall) -> int | None:
        """None for a call that is live. Until a call has ended, its time can still grow."""
        end = self.end_of(call)
        return None if end is None else max(end, self._last_result)

    def note_result(self, call: PendingCall, time: int) -> None:
        self._last_result = time
        arrived, end = call.runs[0][0].time, self.end_of(call)
        if arrived is None or end is None:
            return
        heapq.heappush(self._ends, end)
        while len(self._ends) > self._slots:
            heapq.heappop(self._ends)
        if arrived < time:
            self._waits.append([arrived, time])
            if len(self._waits) > _MOST_WAITS:
                self._waits[:2] = [[min(self._waits[:2])[0], self._waits[1][1]]]

    def was_waiting_at(self, time: int) -> bool:
        return any(arrived <= time < left for arrived, left in self._waits)

    def stored(self) -> list[Any]:
        return [self._last_result, list(self._ends), list(self._waits)] if self._ends else []

    def end_of(self, call: PendingCall) -> int | None:
        end = self.own_end(call)
        # Calls that left during this one's retries did not keep it from starting.
        overtaken = call.attempts and not self._retries_keep_slots
        if end is None or overtaken or len(self._ends) < self._slots:
            return end
        return max(end, self._ends[0] + round(call.seconds * SECOND))

    @staticmethod
    def own_end(call: PendingCall) -> int | None:
        """When a missed call would have ended, had a slot been free."""
        arrived = call.runs[0][0].time
        if arrived is None:
            return None
        return max(arrived, call.free_at or arrived) + round(call.seconds * SECOND)
