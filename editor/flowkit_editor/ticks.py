"""A flow's history for the page: a page of the grid, one tick in full, and the backfills."""

from datetime import datetime, timedelta
from itertools import islice
from typing import Annotated, Any

from msgspec import Meta, Struct

from flowkit.ops import history_report
from flowkit.ops.backfills import backfills
from flowkit.ops.history import History
from flowkit.ops.history_ticks import Attempt
from flowkit.store import Store
from flowkit.values import to_micros
from flowkit_editor.messages import ShownTick
from flowkit_editor.redaction import Redactor
from flowkit_editor.refusal import Refusal
from flowkit_editor.stored import ShownFlow
from flowkit_editor.unit_status import from_counts, with_parts

Facts = dict[str, Any]


class Place(Struct):
    """Where a page begins: at this instant, after `skip` of its ticks, since keys share one."""

    time: datetime
    skip: Annotated[int, Meta(ge=0)]


class GridRequest(Struct):
    start: str | None = None
    end: str | None = None
    failed: bool = False
    unit: str | None = None
    key: str | None = None
    place: Place | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 60


def grid(flow: ShownFlow, store: Store, asked: GridRequest) -> Facts:
    """The newest ticks that fit the request, oldest first, and where `older` ones begin."""
    graph, place = flow.graph(store), asked.place
    history = History(graph, store, flow.name, asked.key)
    start, end = history_report.range_between(graph, asked.start, asked.end)
    if place:
        end = place.time + timedelta(microseconds=1)
    skip = place.skip if place else 0
    newest = history.newest(unit=asked.unit, start=start, end=end, failed=asked.failed)
    read = list(islice(newest, skip + asked.limit + 1))
    older = None
    if len(read) > skip + asked.limit:
        time = read.pop().last.time
        older = Place(time, sum(to_micros(tick.last.time) == to_micros(time) for tick in read))
    ticks = read[skip:][::-1]
    is_mixed = any(tick.last.cause.handled and tick.last.dead_letters for tick in ticks)
    links = drawn.links if is_mixed and (drawn := flow.drawn_graph(store)) else []
    handling = {link.source.unit for link in links if link.source.port == "error"}
    return {
        "ticks": [
            for_page(facts, flow.redactor) | {"units": _outcomes_by_unit(tick.last, handling)}
            for tick, facts in zip(ticks, history_report.summaries(graph, ticks), strict=True)
        ],
        "older": older,
        "sources": history.units(),
    }


def in_full(flow: ShownFlow, store: Store, asked: ShownTick) -> Facts:
    ticks = flow.connection.history(asked.time, unit=asked.unit, key=asked.key)
    if not ticks:
        raise Refusal("The history no longer has this tick.")
    tick, redactor = ticks[0], flow.redactor
    has_parts = any("/" in unit for each in tick["attempts"] for unit in each["counts"])
    graph = flow.drawn_graph(store) if has_parts else None
    for attempt in tick["attempts"]:
        units = {unit: from_counts(counts) for unit, counts in attempt.pop("counts").items()}
        on_canvas = with_parts(graph, units).items()
        attempt["units"] = {name: unit for name, unit in on_canvas if unit.received or unit.sent}
        for error in attempt["errors"]:
            error["error"] = redactor.text(error["error"])
        for line in attempt["log"]:
            line["message"] = redactor.text(line["message"])
    more = {"fields": redactor.fields(tick["event"]), "attempts": tick["attempts"]}
    return for_page(tick, redactor) | more


def listed_backfills(flow: ShownFlow, store: Store) -> list[Facts]:
    return [
        each | {"error": each["error"] and flow.redactor.text(each["error"])}
        for each in backfills(flow.drawn(), store, flow.name)
    ]


def for_page(tick: Facts, redactor: Redactor) -> Facts:
    """A key goes as text, since a browser would round a long integer."""
    return {name: tick[name] for name in ("unit", "time", "attempt", "state", "seconds")} | {
        "key": str(tick["key"]) if "key" in tick else None,
        "error": tick["error"] and redactor.text(tick["error"]),
    }


def _outcomes_by_unit(attempt: Attempt, handling: set[str]) -> dict[str, str] | None:
    """For the units that a tick reached. None if it shares a record, which does not name them.

    A tick with both kinds of failure does not say which unit had which. `handling` tells them
    apart: it has the units whose `error` is linked.
    """
    cause, state = attempt.cause, attempt.state
    failed = [unit for unit, count in cause.failures.items() if count and state != "ok"]
    if not (cause.counts or failed):
        return None
    outcomes = dict.fromkeys([cause.unit.partition(".")[0], *cause.counts], "ok")
    outcomes |= dict.fromkeys(cause.holds, "waiting" if state == "waiting" else "running")
    for unit in failed:
        is_handled = cause.handled and (unit in handling or not attempt.dead_letters)
        outcomes[unit] = "handled" if is_handled else "failed"
    return outcomes
