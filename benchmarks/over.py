"""`over`, beside the generator that a user would write. All run in this process."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from benchmarks.races import Setup
from flowkit import Event, Flow
from flowkit_units import Dedupe, Filter, Function, Job, Map


@dataclass
class Request:
    id: int
    host: str
    status: int
    bytes: int


def requests(count: int) -> Iterator[Event]:
    return ({"id": n, "host": "a", "status": 200 + n % 2 * 300, "bytes": n} for n in range(count))


def generator(events: Iterable[Event]) -> Iterator[Event]:
    return ({**event, "kb": event["bytes"] / 1024} for event in events if event["status"] >= 500)


def filter_and_map(when: Any, kb: Any) -> Flow:
    flow = Flow()
    flow.add_unit(Filter(when=when)) >> Map(set={"kb": kb})
    return flow


def typed(request: Request) -> Request:
    return request


def over(setup: Setup) -> str:
    count = setup.size(300_000)
    text = filter_and_map("status >= 500", "bytes / 1024")
    lambdas = filter_and_map(lambda e: e["status"] >= 500, lambda e: e["bytes"] / 1024)
    entrants: dict[str, Callable[[Iterable[Event]], Iterable[Event]]] = {
        "a plain generator that filters and maps": generator,
        "Filter and Map, with expressions": text.over,
        "the same, with `read_ahead=1`": lambda events: text.over(events, read_ahead=1),
        "Filter and Map, with lambdas": lambdas.over,
        "Function": Function(call=lambda event: event).over,
        "Function of a dataclass": Function(call=typed).over,
        "Dedupe": Dedupe(key="id", within="1h").over,
        "Job": Job(call=lambda event: 1).over,
    }
    rows = [
        f"### `over` a generator of {count:,} events",
        "",
        "| | µs of CPU an event |",
        "|---|--:|",
    ]
    for name, results_of in entrants.items():
        seconds = []
        for _ in range(setup.rounds):
            began = time.process_time()
            deque(results_of(requests(count)), maxlen=0)
            seconds.append(time.process_time() - began)
        rows.append(f"| {name} | {min(seconds) / count * 1e6:.2f} |")
    return "\n".join(rows)
