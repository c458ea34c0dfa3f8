"""Sends events in one of several ways, and prints how many went each second.

The flow's time includes its Sink's. `commits` is the most that a program could do with SQLite here.
"""

import asyncio
import json
import sqlite3
import sys
import time
from pathlib import Path

import flowkit
from flowkit_units import Sink

way, count = sys.argv[1], int(sys.argv[2])
events = [{"id": n, "user": "ada", "plan": "pro"} for n in range(count)]
flow = flowkit.Flow("shop").add("Save", Sink(path="out.jsonl"))


def singly(target):
    for event in events:
        target.send("Save", event)


def batches(target):
    for start in range(0, count, 1000):
        target.send("Save", events[start : start + 1000])


def tasks(target):
    async def send(own):
        for event in own:
            await target.send_async("Save", event)

    async def main():
        await asyncio.gather(*(send(events[first::50]) for first in range(50)))

    asyncio.run(main())


def commits():
    database = sqlite3.connect("plain.db", isolation_level=None)
    database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE queue (event)")
    for event in events:
        database.execute("INSERT INTO queue VALUES (?)", [json.dumps(event)])


how, _, where = way.partition(":")
if where in ("leader", "memory"):
    flow.start(state="state.db" if where == "leader" else None)
began = time.perf_counter()
if how == "commits":
    commits()
elif where == "stored":
    globals()[how](flowkit.connect(flow, state="state.db"))
else:
    globals()[how](flow)
    flow.wait()
print(count / (time.perf_counter() - began))
if where == "stored":
    flow.run(state="state.db")
if where and Path("out.jsonl").read_bytes().count(b"\n") != count:
    raise RuntimeError("not every event was written once")
