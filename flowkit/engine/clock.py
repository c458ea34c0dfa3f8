"""The two times of a run.

Flow time drives schedules, timers and `now()`. Real time drives retry delays and rate limits.
Inside the engine both are whole microseconds since the epoch.
"""

import asyncio
import time
from datetime import UTC, datetime

from flowkit.model.state import EARLIEST
from flowkit.values import to_datetime, to_micros

SECOND = 1_000_000


class Clock:
    """The machine's clock. When that is set back, flow time stands still until it has caught up."""

    virtual = False
    """Whether the engine moves flow time, so that nothing is gained by waiting for it."""
    simulates_real_time = False

    def __init__(self) -> None:
        self._fixed_horizon: int | None = None
        self.missed_until = EARLIEST
        """What was due before this is caught up on in time order, at the time that it was due."""
        self._latest = to_micros(datetime.min.replace(tzinfo=UTC))
        self._boot = self.wall() - time.monotonic_ns() // 1000

    def wall(self) -> int:
        return time.time_ns() // 1000

    def flow_time(self) -> int:
        wall = self.wall()
        if wall > self._latest:
            self._latest = wall
        return self._latest

    def now(self) -> datetime:
        return to_datetime(self.flow_time())

    def count_as_missed(self, before: int) -> None:
        self.missed_until = max(self.missed_until, before)

    def time_if_missed(self, due: int) -> int | None:
        return due if due < self.missed_until else None

    def horizon(self) -> int:
        """The flow time up to which work is due."""
        return self.flow_time() if self._fixed_horizon is None else self._fixed_horizon

    def fix_horizon(self, at: int) -> None:
        """For `--due` that is the launch, and for a backfill the end of its range."""
        self._fixed_horizon = at

    def real_time(self) -> int:
        """Steady within a process, and close enough to wall time to be stored."""
        return self._boot + time.monotonic_ns() // 1000

    async def sleep(self, real_time: int) -> None:
        await asyncio.sleep(real_time / SECOND)

    def advance_to(self, flow_time: int) -> None:
        self._latest = max(self._latest, flow_time)


class VirtualClock(Clock):
    """Flow time that jumps from each thing that is due to the next."""

    virtual = True

    def __init__(self, start: datetime) -> None:
        super().__init__()
        self._latest = to_micros(start)
        self.limit: int | None = None
        """The flow time that it may not pass."""

    def flow_time(self) -> int:
        return self._latest


class FakeClock(VirtualClock):
    """For tests: real time is flow time, and neither passes `limit` until that is moved."""

    simulates_real_time = True

    def __init__(self, start: datetime) -> None:
        super().__init__(start)
        self.limit = self._latest

    def real_time(self) -> int:
        return self._latest

    async def sleep(self, real_time: int) -> None:
        """Return at once: a test waits for running calls before it moves time."""
