"""A tick of the history, and how the attempts of one instant are sorted into ticks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from flowkit.engine.state.history import Cause, State
from flowkit.model.state import Key
from flowkit.values import Event, to_datetime, to_micros


@dataclass(frozen=True)
class Attempt:
    """One go at a tick."""

    id: bytes
    """That of its cause, which the ticks of a range share."""
    cause: Cause
    time: datetime
    event: Event

    @property
    def key(self) -> Key | None:
        return self.cause.key_in(self.event)

    @property
    def identity(self) -> tuple[bytes, int, Key | None]:
        """Tells it from the other ticks of its range too."""
        return self.id, to_micros(self.time), self.key

    @property
    def dead_letters(self) -> int:
        cause = self.cause
        if cause.recipe is None:
            return cause.dead_letters
        # A letter that has lost its time may belong to any tick of the range.
        return sum(each in (None, to_micros(self.time)) for each in cause.letter_times)

    @property
    def state(self) -> State:
        spared = self.cause.state == "failed" and self.cause.letter_times and not self.dead_letters
        return "ok" if spared else self.cause.state

    def facts(self) -> dict[str, Any]:
        cause = self.cause
        return {
            "state": self.state,
            "started": to_datetime(cause.started),
            "seconds": None if cause.ended is None else (cause.ended - cause.started) / 1e6,
            "dead_letters": self.dead_letters,
            "counts": cause.counts,
        }


@dataclass(frozen=True)
class Tick:
    unit: str
    attempts: list[Attempt]
    """Oldest first. The last gives the tick's outcome."""
    stopped: Sequence[Attempt] = ()
    """Later attempts that a rerun left open when it was refused or stopped. They may be resumed."""

    @property
    def last(self) -> Attempt:
        return self.attempts[-1]

    def facts(self) -> dict[str, Any]:
        head = {"unit": self.unit, "time": self.last.time, "attempt": len(self.attempts)}
        key = {} if self.last.key is None else {"key": self.last.key}
        return head | key | self.last.facts()


def as_ticks(unit: str, same_time: Iterable[Attempt]) -> list[Tick]:
    """From attempts that come newest first, to ticks that go oldest first."""
    by_key: dict[Key | None, list[Attempt]] = {}
    oldest_first = list(same_time)[::-1]
    for attempt in sorted(oldest_first, key=lambda each: each.id[-10:]):
        by_key.setdefault(attempt.key, []).append(attempt)
    return [tick for attempts in by_key.values() for tick in _ticks_of_key(unit, attempts)]


def _ticks_of_key(unit: str, attempts: list[Attempt]) -> list[Tick]:
    """One run may have several ticks at an instant. Another run's first repeats its first."""
    ticks: list[Tick] = []
    seen_in_run: dict[tuple[str, int], int] = {}
    for attempt in attempts:
        cause = attempt.cause
        repeated = (x for x in ticks if any(each.id == cause.repeats for each in x.attempts))
        run = cause.run, cause.run_started
        place = seen_in_run[run] = seen_in_run.get(run, -1) + 1
        if (tick := next(repeated, None)) is None and place >= len(ticks):
            ticks.append(Tick(unit, [attempt]))
        else:
            (tick or ticks[place]).attempts.append(attempt)
    return ticks
