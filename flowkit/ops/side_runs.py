"""The backfills and reruns of a flow. Each keeps state, and dead letters, under its own name."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from flowkit.engine.state.history import BACKFILL, RERUN, letter_owners
from flowkit.model.draft import Draft
from flowkit.model.recovery import RedoneTick, TimeRange
from flowkit.ops.history import History
from flowkit.ops.history_ticks import Tick
from flowkit.ops.stored import stored_variables
from flowkit.store import Store


def runs_of(store: Store, name: str) -> list[str]:
    """The flow's own name, and then those of its earlier runs, backfills and reruns."""
    return [*letter_owners(store, name), *store.flows(name + BACKFILL), *store.flows(name + RERUN)]


def range_of(run: str) -> TimeRange | None:
    """That of a backfill or a rerun, which its name has."""
    _, mark, rest = run.rpartition(RERUN if RERUN in run else BACKFILL)
    return TimeRange(*map(datetime.fromisoformat, rest.split("/")[:2])) if mark else None


def as_in_run(draft: Draft, store: Store, run: str) -> Draft:
    """The flow as it is now, with the `--var` values that a run had."""
    return replace(draft, overrides=stored_variables(draft, store, run))


def redone(tick: Tick) -> RedoneTick:
    last = tick.last
    return RedoneTick(
        last.time.astimezone(UTC), tick.unit, last.event, last.state, last.id, last.key
    )


def ticks_of_rerun(history: History, run: str) -> list[RedoneTick]:
    """The ticks that a rerun has begun, each as it stood before. Other runs have none."""
    span, found = range_of(run), []
    for unit in history.units() if span and RERUN in run else ():
        assert span
        for tick in history.newest(unit=unit, start=span.start, end=span.end):
            runs = [attempt.cause.run for attempt in (*tick.attempts, *tick.stopped)]
            if run in runs[1:]:
                found.append(redone(Tick(unit, tick.attempts[: runs.index(run, 1)])))
    return in_order(found)


def in_order(ticks: list[RedoneTick]) -> list[RedoneTick]:
    return sorted(ticks, key=lambda tick: (tick.time, tick.unit, tick.attempt))


def range_around(ticks: list[RedoneTick]) -> TimeRange:
    return TimeRange(ticks[0].time, ticks[-1].time + timedelta(microseconds=1))
