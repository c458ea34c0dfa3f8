"""Counts the outcomes of the ticks that have ended in this invocation, for the metrics."""

from bisect import bisect_left
from collections import Counter

from flowkit.engine.state.history import Cause

BUCKETS = (0.01, 0.1, 1, 5, 15, 60, 300, 900, 3600, 4 * 3600, float("inf"))
"""The upper bounds of a histogram of durations, in seconds."""


class Tally:
    """The ticks of one unit."""

    def __init__(self) -> None:
        self.states: Counter[str] = Counter()
        self.in_buckets = [0] * len(BUCKETS)
        self.seconds = 0.0

    def add(self, cause: Cause, ended: int) -> None:
        """A replay counts its tick again. It took as long as a person did, so that is left out."""
        size = 1 if cause.replayed else cause.size - len(cause.apart or ())
        if cause.state == "failed" and cause.letter_times and None not in cause.letter_times:
            failed = min(size, len(set(cause.letter_times)))
            self.states.update(failed=failed, ok=size - failed)
        else:
            self.states[cause.state] += size
        if not cause.replayed:
            seconds = (ended - cause.started) / 1e6
            self.in_buckets[bisect_left(BUCKETS, seconds)] += size
            self.seconds += seconds * size
