from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from flowkit import Duration, duration, instant
from flowkit_units.time.ticker import Ticker

_DAY = timedelta(days=1)


class Generator(Ticker):
    """Emit a tick at a fixed interval, without drift. In all else it is a Scheduler."""

    every: Duration
    """The time from one tick to the next."""
    aligned: bool = False
    """Tick on round times instead of counting from the start: `15m` gives :00, :15, :30 and :45,
    and `1d` gives midnight in `timezone`."""

    needs_clock = False

    def entries(self) -> list[Any]:
        if self.aligned and duration(self.every) == _DAY:
            return [{"interval": "daily"}]  # which stays on midnight across daylight saving
        return [{"every": self.every}]

    def alignment(self) -> datetime | None:
        if not self.aligned:
            return None
        whole_days = not duration(self.every) % _DAY
        return self.read_instant("1970-01-01") if whole_days else instant(0)

    def problems(self) -> Iterable[tuple[str, str]]:
        if not duration(self.every):
            yield "every", f'"{self.every}" is no time at all. Write a duration such as "1s".'
        yield from super().problems()
