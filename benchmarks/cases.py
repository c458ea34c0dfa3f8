"""The jobs that `wide` times. peers/plain.py has a script for each."""

from functools import partial
from typing import Any, NamedTuple

from benchmarks import inputs

Settings = dict[str, Any]

USUAL = 300_000
EVENTS = {
    "log": inputs.web_log,
    "readings": inputs.readings,
    "days": partial(inputs.readings, keys=20, milliseconds=500),
    "fleet": partial(inputs.readings, keys=1000),
    "nested": inputs.orders,
    "wide": inputs.surveys,
    "faulty": inputs.faulty,
    "access": inputs.access_lines,
    "ids": inputs.ids,
    "payments": inputs.payments,
}


def unit(kind: str, **settings: Any) -> Settings:
    return {"type": kind, **settings}


class Case(NamedTuple):
    """A straight flow. In the settings of its units, SIZE stands for the number of events."""

    name: str
    source: str | Settings
    """A unit, or a file to read: a name in `EVENTS`, and the extension of a format."""
    steps: tuple[Settings, ...] = ()
    size: int = USUAL
    sink: str | Settings = "out.jsonl"
    links: tuple[str, ...] = ()
    """Further links. The source is U0, and the first step U1."""
    beside: tuple[Settings, ...] = ()
    """Further units, B0 and so on, that are not in the row."""


def step(name: str, source: str, size: int = USUAL, /, **settings: Any) -> Case:
    """One unit, whose type begins the case's name."""
    return Case(name, source, (unit(name.partition(",")[0], **settings),), size)


LOG, READINGS, IDS = "log.jsonl", "readings.jsonl", "ids.jsonl"
KB = {"kb": "bytes / 1024"}
TOTALS = {"key": "key", "aggregate": {"count": "count()", "total": "sum(value)"}}
TYPES = {"time": "datetime", "status": "int", "bytes": "int", "ms": "float"}
ACCESS = r'(?P<ip>\S+) - - \[(?P<time>[^]]+)\] "(?P<request>[^"]*)" (?P<status>\d+)'
COUNTING = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < SIZE) SELECT i FROM n"
SUMS = {"initial": {"sum": 0}, "update": {"sum": "sum + value"}}
JOIN = (unit("Join", key="id"),)
PARSE_ACCESS = unit("Parse", pattern=ACCESS.replace("<status>", "<key>"))
BY_STATUS = unit(
    "Window", size="60s", key="key", aggregate={"count": "count()", "total": "count()"}
)
BY_MINUTE = unit("Window", size="60s", aggregate={"total": "sum(counter)"})
SINCE_2010 = {"start": "2010-01-01", "limit": "SIZE"}

CASES = [
    *(Case(f"read .{each}", f"log.{each}") for each in ("jsonl", "jsonl.gz", "json", "csv")),
    Case("read .csv with types", unit("Source", path="log.csv", types=TYPES)),
    Case("CSV to CSV, with types", unit("Source", path="log.csv", types=TYPES), sink="out.csv"),
    Case("read .txt", "access.txt"),
    *(Case(f"write .{each}", LOG, sink=f"out.{each}") for each in ("jsonl.gz", "json", "csv")),
    Case("write .txt", "access.jsonl", sink="out.txt"),
    Case("write 200 files", READINGS, sink="out/{{ key }}.jsonl"),
    Case("write 1,000 files", "fleet.jsonl", sink="out/{{ key }}.jsonl"),
    Case("Scheduler", unit("Scheduler", cron="*/5 9-17 * * *", **SINCE_2010)),
    Case("Generator", unit("Generator", every="1s", **SINCE_2010)),
    step("Tick", LOG, fields={"text": "{{ method }} {{ path }}"}),
    step("Delay, past instants", LOG, until="time"),
    step("Delay, held", LOG, by="3s"),
    step("Delay, held for different times", LOG, by="{{ 3000 + bytes % 1000 }}ms"),
    step("Delay, held by key", IDS, by="3s", key="id"),
    step("Map", LOG, set=KB),
    step("Map, nested events", "nested.jsonl", 100_000, set={"sum": "sum(i.price for i in items)"}),
    step("Map, wide events", "wide.jsonl", 40_000, set={"sum": "q0 + q98"}),
    step("Map, 10% failing", "faulty.jsonl", set=KB),
    Case("1,000 Maps", IDS, (unit("Map", set={"value": "value + 1"}),) * 1000, 2000),
    step("Filter", LOG, when="status >= 400 and matches(path, '7$')"),
    step("Switch", LOG, cases={"out": "status >= 500", "missing": "status == 404"}),
    step("Split", "nested.jsonl", 100_000, field="items"),
    step("Repeater", READINGS, 100_000, times=3),
    step("Parse", "access.jsonl", pattern=ACCESS, types={"status": "int"}),
    step("Window", READINGS, size="60s", **TOTALS),
    step("Window, sliding", READINGS, size="5m", slide="1m", **TOTALS),
    step("Window, 24 hours by the minute", "days.jsonl", size="24h", slide="1m", **TOTALS),
    Case("Access log into a Window", "access.txt", (PARSE_ACCESS, BY_STATUS)),
    Case("Ticks into a Window", unit("Generator", every="1s", **SINCE_2010), (BY_MINUTE,)),
    step("Window, sessions", READINGS, gap="5s", **TOTALS),
    step("Reducer", READINGS, key="key", **SUMS),
    step("Reducer, a million keys", IDS, 1_000_000, key="id", **SUMS),
    step("Lookup", IDS, key="id", path=IDS),
    step("Dedupe, a million keys", IDS, 1_000_000, key="id"),
    Case("Join", IDS, JOIN, links=("U0 -> U1.right",)),
    *(
        Case(name, IDS, JOIN, links=("B0 -> U1.right",), beside=(unit("Source", path=right),))
        for name, right in (("Join, two files", IDS), ("Join, in no order", "payments.jsonl"))
    ),
    step("Function", LOG, call="builtins:dict"),
    step("Job", LOG, 100_000, call="trivial:status_class"),
    step("Job, async", LOG, 100_000, call="trivial:status_class_async"),
    step("Command", LOG, 300, argv=["true"]),
    Case("TableSink", LOG, size=100_000, sink=unit("TableSink", table="log")),
    Case("SqlQuery", unit("Tick"), (unit("SqlQuery", query=COUNTING),)),
    Case("Publish", LOG, size=100_000, sink=unit("Publish", topic="log")),
]
