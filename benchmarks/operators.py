"""`operator()`, beside the same job in reactivex's own operators. All run in this process."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import reactivex
from reactivex import operators as ops

from benchmarks.over import filter_and_map, requests
from benchmarks.races import Setup
from flowkit import Event
from flowkit_units import Dedupe, Function, Reducer


def with_kb(event: Event) -> Event:
    return {**event, "kb": event["bytes"] / 1024}


def running_total() -> Callable[[Event], Event]:
    totals = Counter[str]()

    def add(event: Event) -> Event:
        totals[event["host"]] += event["bytes"]
        return {**event, "total": totals[event["host"]]}

    return add


def first_of_each() -> Callable[[Event], bool]:
    seen: set[int] = set()

    def is_first(event: Event) -> bool:
        is_new = event["id"] not in seen
        seen.add(event["id"])
        return is_new

    return is_first


def jobs() -> dict[str, tuple[Any, list[Any]]]:
    """For each job, flowkit's operator and those of reactivex."""
    return {
        "Filter and Map": (
            filter_and_map("status >= 500", "bytes / 1024").operator(),
            [ops.filter(lambda event: event["status"] >= 500), ops.map(with_kb)],
        ),
        "Function": (Function(call=with_kb).operator(), [ops.map(with_kb)]),
        "Dedupe": (Dedupe(key="id").operator(), [ops.filter(first_of_each())]),
        "Reducer": (
            Reducer(key="host", initial={"total": 0}, update={"total": "total + bytes"}).operator(),
            [ops.map(running_total())],
        ),
    }


def operators(setup: Setup) -> str:
    count = setup.size(300_000)

    def seconds(*steps: Any) -> float:
        began = time.process_time()
        reactivex.from_iterable(requests(count)).pipe(*steps, ops.count()).run()
        return time.process_time() - began

    rounds = [
        {name: (seconds(ours), seconds(*theirs)) for name, (ours, theirs) in jobs().items()}
        for _ in range(setup.rounds)
    ]
    rows = [
        f"### `operator()` on {count:,} events, in µs of CPU an event",
        "",
        "| | flowkit | reactivex | ratio |",
        "|---|--:|--:|--:|",
    ]
    for name in rounds[0]:
        ours, theirs = (min(x[name][side] for x in rounds) / count * 1e6 for side in (0, 1))
        rows.append(f"| {name} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |")
    return "\n".join(rows)
