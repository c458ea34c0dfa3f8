"""For each case of `wide`, the standard-library script that a user would write instead.

Usage: plain.py CASE SIZE SOURCE SINK. None of them can resume, and none keeps a history.
"""

import csv
import gzip
import json
import os
import re
import sys
import time
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count, islice

sys.path.append(".")  # for the functions that the Jobs call
case, size, source, sink = sys.argv[1], int(sys.argv[2]), *sys.argv[3:]
ACCESS = re.compile(r'(?P<ip>\S+) - - \[(?P<time>[^]]+)\] "(?P<request>[^"]*)" (?P<status>\d+)')
START = datetime(2010, 1, 1, tzinfo=UTC)


def opened(path, mode="rt"):
    return (partial(gzip.open, compresslevel=6) if path.endswith(".gz") else open)(path, mode)


def read(path):
    with opened(path) as file:
        if path.endswith(".csv"):
            yield from csv.DictReader(file)
        elif path.endswith(".txt"):
            yield from ({"line": line.rstrip("\n")} for line in file)
        else:
            yield from json.load(file) if path.endswith(".json") else map(json.loads, file)


def write(events):
    with opened(sink, "wt") as file:
        if sink.endswith(".csv"):
            writer = csv.DictWriter(file, first := next(events))
            writer.writeheader()
            writer.writerow(first)
            writer.writerows(events)
        elif sink.endswith(".txt"):
            file.writelines(event["line"] + "\n" for event in events)
        elif sink.endswith(".json"):
            file.write(json.dumps(list(events)))
        else:
            file.writelines(json.dumps(event) + "\n" for event in events)


def write_by_key(events):
    os.mkdir("out")  # noqa: PTH102
    files = {}
    for event in events:
        if (key := event["key"]) not in files:
            files[key] = opened(f"out/{key}.jsonl", "wt")
        files[key].write(json.dumps(event) + "\n")
    for file in files.values():
        file.close()


def write_table(events):
    import sqlite3

    with sqlite3.connect("tables.db") as database:
        database.execute("CREATE TABLE log (time, ip, method, path, status, bytes, ms, agent)")
        rows = (list(event.values()) for event in events)
        database.executemany("INSERT INTO log VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)


def write_queue(events):
    import sqlite3

    with sqlite3.connect("tables.db") as database:
        database.execute("CREATE TABLE queue (body)")
        database.executemany("INSERT INTO queue VALUES (?)", ([json.dumps(x)] for x in events))


def typed(rows):
    for row in rows:
        row["time"] = datetime.fromisoformat(row["time"]).isoformat()
        row["status"], row["bytes"] = int(row["status"]), int(row["bytes"])
        row["ms"] = float(row["ms"])
        yield row


def ticks(step, wanted=bool):
    times = filter(wanted, (START + step * number for number in count()))
    return ({"time": at.isoformat(), "counter": n} for n, at in enumerate(islice(times, size)))


def delayed(events, due):
    return iter(sorted(events, key=due))


def held(seconds, events, key=None):
    waiting = {}
    for number, event in enumerate(events):
        waiting[event[key] if key else number] = time.time() + seconds(event), number, event
    for due, _, event in sorted(waiting.values()):
        if (wait := due - time.time()) > 0:
            time.sleep(wait)
        yield event


def with_field(name, value, events):
    for event in events:
        try:
            event[name] = value(event)
        except TypeError as error:
            print(json.dumps(event | {"error": str(error)}), file=sys.stderr)
        else:
            yield event


def many_maps(events):
    for event in events:
        for _ in range(1000):
            event["value"] += 1
        yield event


def split(events):
    for event in events:
        items = event.pop("items")
        yield from (event | item for item in items)


def parsed(events):
    for event in events:
        event.update(ACCESS.search(event["line"]).groupdict())
        event["status"] = int(event["status"])
        yield event


def result(key, start, end, count, total):
    start, end = (datetime.fromtimestamp(each, UTC).isoformat() for each in (start, end))
    return {"key": key, "start": start, "end": end, "count": count, "total": total}


def by_minute(events, minutes=1):
    """Running totals, to which each minute is added, and from which it is later taken away."""
    panes = defaultdict(lambda: defaultdict(lambda: [0, 0]))
    for event in events:
        cell = panes[int(datetime.fromisoformat(event["time"]).timestamp()) // 60][event["key"]]
        cell[0] += 1
        cell[1] += event["value"]
    totals = defaultdict(lambda: [0, 0])
    for last in range(min(panes), max(panes) + minutes):
        for sign, minute in (1, last), (-1, last - minutes):
            for key, (number, total) in panes.get(minute, {}).items():
                totals[key][0] += sign * number
                totals[key][1] += sign * total
        span = 60 * (last + 1 - minutes), 60 * (last + 1)
        yield from (result(key, *span, *cell) for key, cell in totals.items() if cell[0])


def tick_totals(_):
    totals = defaultdict(int)
    for number in range(size):
        totals[(START + timedelta(seconds=number)).replace(second=0)] += number
    for start, total in totals.items():
        end = start + timedelta(minutes=1)
        yield {"start": start.isoformat(), "end": end.isoformat(), "total": total}


def access_totals(lines):
    found = (ACCESS.search(event["line"]) for event in lines)
    return by_minute({"time": x["time"], "key": x["status"], "value": 1} for x in found)


def sessions(events):
    current = {}
    for event in events:
        key, at = event["key"], datetime.fromisoformat(event["time"]).timestamp()
        if (session := current.get(key)) and at < session[1]:
            session[1:] = at + 5, session[2] + 1, session[3] + event["value"]
        else:
            if session:
                yield result(key, *session)
            current[key] = [at, at + 5, 1, event["value"]]
    yield from (result(key, *session) for key, session in current.items())


def reduced(key, events):
    sums = defaultdict(int)
    for event in events:
        sums[event[key]] += event["value"]
        yield event | {"sum": sums[event[key]]}


def joined(prefix, events):
    rows = {row["id"]: row for row in read(source)}
    return (event | {f"{prefix}value": rows[event["id"]]["value"]} for event in events)


def paid(events):
    payments = {payment["id"]: payment for payment in read("payments.jsonl")}
    return (event | payments.pop(event["id"]) for event in events)


def deduped(events):
    seen = set()
    for event in events:
        if event["id"] not in seen:
            seen.add(event["id"])
            yield event


def called(events):
    from trivial import status_class

    return with_field("result", status_class, events)


def awaited(events):
    import asyncio

    from trivial import status_class_async

    async def each():
        return [event | {"result": await status_class_async(event)} for event in events]

    return iter(asyncio.run(each()))


def commands(events):
    import subprocess

    for event in events:
        ran = subprocess.run(["true"], capture_output=True, text=True)
        output = {"exit_code": ran.returncode, "stdout": ran.stdout, "stderr": ran.stderr}
        yield event | {"result": output}


def queried(_):
    import sqlite3

    query = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?) SELECT i FROM n"
    return ({"i": i} for (i,) in sqlite3.connect("tables.db").execute(query, [size]))


kilobytes = partial(with_field, "kb", lambda event: event["bytes"] / 1024)
STEPS = {
    "read .csv with types": typed,
    "CSV to CSV, with types": typed,
    "Scheduler": lambda _: ticks(timedelta(minutes=5), lambda at: 9 <= at.hour <= 17),
    "Generator": lambda _: ticks(timedelta(seconds=1)),
    "Tick": partial(map, lambda event: {"text": f"{event['method']} {event['path']}"}),
    "Delay, past instants": partial(delayed, due=lambda x: datetime.fromisoformat(x["time"])),
    "Delay, held": partial(held, lambda _: 3),
    "Delay, held for different times": partial(held, lambda x: 3 + x["bytes"] % 1000 / 1000),
    "Delay, held by key": partial(held, lambda _: 3, key="id"),
    "Map": kilobytes,
    "Map, nested events": partial(with_field, "sum", lambda x: sum(i["price"] for i in x["items"])),
    "Map, wide events": partial(with_field, "sum", lambda event: event["q0"] + event["q98"]),
    "Map, 10% failing": kilobytes,
    "1,000 Maps": many_maps,
    "Filter": partial(filter, lambda x: x["status"] >= 400 and re.search("7$", x["path"])),
    "Switch": partial(filter, lambda event: event["status"] >= 500),
    "Split": split,
    "Repeater": lambda events: (event for event in events for _ in range(3)),
    "Parse": parsed,
    "Window": by_minute,
    "Window, sliding": partial(by_minute, minutes=5),
    "Window, 24 hours by the minute": partial(by_minute, minutes=24 * 60),
    "Ticks into a Window": tick_totals,
    "Window, sessions": sessions,
    "Access log into a Window": access_totals,
    "Reducer": partial(reduced, "key"),
    "Reducer, a million keys": partial(reduced, "id"),
    "Lookup": partial(joined, "lookup_"),
    "Dedupe, a million keys": deduped,
    "Join": partial(joined, "right_"),
    "Join, two files": partial(joined, "right_"),
    "Join, in no order": paid,
    "Function": partial(map, dict),
    "Job": called,
    "Job, async": awaited,
    "Command": commands,
    "SqlQuery": queried,
}
WRITERS = {"write 200 files": write_by_key, "TableSink": write_table, "Publish": write_queue}
WRITERS["write 1,000 files"] = write_by_key

WRITERS.get(case, write)(STEPS.get(case, iter)(read(source)))
