"""A flow's history as plain data with secrets masked, for the command line, Python and the editor.

`name` is the name under which the flow keeps its state. A graph checked `offline` will do.
"""

import logging
import time
from collections.abc import Iterable
from datetime import datetime
from itertools import islice
from typing import Any

from flowkit.api.times import as_schedules_read
from flowkit.engine.state.history import Cause, history_name
from flowkit.model.graph import Graph
from flowkit.model.state import Key
from flowkit.ops.history import History
from flowkit.ops.history_ticks import Attempt, Tick
from flowkit.store import Store
from flowkit.values import FlowError, Problem, to_datetime

DEFAULT_LIMIT = 30
_MOST_OPEN_TICKS = 10

Facts = dict[str, Any]


def listed(
    graph: Graph,
    store: Store,
    name: str,
    *,
    start: object = None,
    end: object = None,
    failed: bool = False,
    unit: str | None = None,
    key: Key | None = None,
    limit: int = DEFAULT_LIMIT,
) -> list[Facts]:
    """The newest `limit` ticks, or with 0 all, from `start` to before `end`. Oldest first."""
    history = History(graph, store, name, key)
    history.check_unit(unit)
    low, high = range_between(graph, start, end)
    if limit < 0:
        raise FlowError([Problem("limit", "is negative. Write 0 for all ticks.")])
    ticks = islice(history.newest(unit=unit, start=low, end=high, failed=failed), limit or None)
    return summaries(graph, ticks)[::-1]


def range_between(
    graph: Graph, start: object, end: object
) -> tuple[datetime | None, datetime | None]:
    """A range as a user wrote it. Either side may be None."""
    low = None if start is None else as_schedules_read(graph, "from", start)
    high = None if end is None else as_schedules_read(graph, "to", end)
    if low and high and high <= low:
        raise FlowError([Problem("to", f"the range ends at {end}, not after its start.")])
    return low, high


def summaries(graph: Graph, ticks: Iterable[Tick]) -> list[Facts]:
    return _masked(graph, [_summary(tick) for tick in ticks])


def in_full(
    graph: Graph,
    store: Store,
    name: str,
    time: object,
    unit: str | None = None,
    key: Key | None = None,
) -> list[Facts]:
    """The ticks of one time, each with its fields, and its attempts with their errors and logs."""
    history = History(graph, store, name, key)
    ticks = [
        _summary(tick) | {"event": tick.last.event, "attempts": _attempts(history, tick)}
        for tick in history.at(time, unit)
    ]
    return _masked(graph, ticks)


def last_ended(graph: Graph, store: Store, name: str) -> Facts | None:
    """The newest tick that has an outcome, for `status`."""
    ticks = History(graph, store, name).newest()
    ended = (tick for tick in ticks if tick.last.state in ("ok", "handled", "failed"))
    return next(map(_summary, ended), None)


def open_ticks(graph: Graph, store: Store, run: str) -> list[Facts]:
    """The oldest ticks that one run has begun and not ended, with the units that hold each."""
    causes = History(graph, store, history_name(run)).open_causes(run, _MOST_OPEN_TICKS)
    return [
        {
            "unit": cause.unit,
            "time": cause.local_time(),
            **({} if cause.key is None else {"key": cause.key}),
            "state": cause.state,
            "started": to_datetime(cause.started),
            "seconds": max(0, time.time() - cause.started / 1e6),
            "held_by": list(cause.holds),
        }
        for cause in sorted(causes, key=lambda cause: cause.time)
    ]


def _summary(tick: Tick) -> Facts:
    """`error` is its first failure, unless it has been mended."""
    errors = [] if tick.last.state == "ok" else _errors(tick.last)
    first = "{unit}: {exception}: {error}".format_map(errors[0]) if errors else None
    return tick.facts() | {"error": first}


def _attempts(history: History, tick: Tick) -> list[Facts]:
    counted = [_attempt(history, each, stopped=False) for each in tick.attempts]
    return counted + [_attempt(history, each, stopped=True) for each in tick.stopped]


def _attempt(history: History, attempt: Attempt, *, stopped: bool) -> Facts:
    cause, log = attempt.cause, history.log(attempt)
    lines = [
        {
            "time": to_datetime(line.time),
            "unit": line.unit,
            "level": logging.getLevelName(line.level).lower(),
            "message": line.text,
        }
        for line in log.lines
    ]
    return attempt.facts() | {
        "by": cause.run.removeprefix(history_name(cause.run))[1:].partition(":")[0] or "run",
        "replayed": cause.replayed,
        "stopped": stopped,
        "shared_by": cause.size,
        "held_by": list(cause.holds),
        "seconds_by_unit": _seconds_by_unit(cause),
        "errors": _errors(attempt),
        "log": lines,
        "log_lines_dropped": log.dropped,
    }


def _seconds_by_unit(cause: Cause) -> dict[str, float]:
    """A negative time belongs to a hold that has not ended, or that was lost with its state."""
    now = time.time_ns() // 1000
    held = {unit: micros + now * (unit in cause.holds) for unit, micros in cause.time_held.items()}
    return {unit: micros / 1e6 for unit, micros in held.items() if micros >= 0}


def _errors(attempt: Attempt) -> list[Facts]:
    """A range has the errors of all its ticks, and they are not those of one that went well."""
    errors = [] if attempt.state != attempt.cause.state else attempt.cause.errors
    return [dict(zip(("unit", "exception", "error"), each, strict=False)) for each in errors]


def _masked(graph: Graph, ticks: list[Facts]) -> list[Facts]:
    """Reading a cause has taught `graph.variables` the secrets that are marked in it."""
    masked: list[Facts] = graph.variables.scrub(ticks)
    return masked
