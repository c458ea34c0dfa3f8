"""Prints the CPU seconds that flow.json takes through each way of embedding it, or null."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

import orjson
import reactivex
from reactivex import operators

from flowkit import Event, Flow

logging.disable()
spec = orjson.loads(Path("flow.json").read_bytes())
names = [name for name in spec["units"] if name[0] == "U"]
beside = [name for name in spec["units"] if name[0] == "B"]
ignore = deque[Event](maxlen=0)


def part(kept: list[str]) -> Flow:
    kept = kept + beside
    links = [link for link in spec["links"] if {*link.split(".")[0].split(" -> ")} <= {*kept}]
    units = {name: spec["units"][name] for name in kept}
    path = Path("part.json")
    path.write_bytes(orjson.dumps({"units": units, "links": links, "limits": spec["limits"]}))
    return Flow.load(path)


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def observe() -> None:
    flow.observe(last).subscribe(ignore.append)
    letters = flow.run().dead_letters
    assert bool(letters) == (spec["units"]["U0"].get("path") == "faulty.jsonl"), letters[:1]


def operate() -> float:
    def lines() -> Iterator[Event]:
        with Path(spec["units"]["U0"]["path"]).open("rb") as file:
            yield from map(orjson.loads, file)

    operator, events = part(names[1:]).operator(), reactivex.from_iterable(lines())
    return seconds(operator(events).pipe(operators.count()).run)


if spec["units"][names[-1]].get("path") == "out.jsonl":  # Python takes the place of a plain Sink
    names.pop()
flow, last = part(names), names[-1]
timings = [seconds(observe), seconds(lambda: ignore.extend(part(names).events(last)))]
is_lines = spec["units"]["U0"].get("path", "").endswith(".jsonl")
is_operator = len(names) > 1 and is_lines and len(spec["links"]) <= len(names)
print(orjson.dumps([*timings, operate() if is_operator else None]).decode())
