"""How many events `send` takes in a second, with and without state."""

import statistics

from benchmarks.race import fresh_folder, peer
from benchmarks.races import Setup

WAYS = [
    ("a bare SQLite commit for each, for comparison", "commits", 5_000),
    ("singly, with no run", "singly:stored", 5_000),
    ("singly, on the leader", "singly:leader", 5_000),
    ("from 50 tasks with `send_async`, on the leader", "tasks:leader", 20_000),
    ("in lists of 1,000, with no run", "batches:stored", 300_000),
    ("in lists of 1,000, on the leader", "batches:leader", 300_000),
    ("singly, without state", "singly:memory", 300_000),
]


def send(setup: Setup) -> str:
    rows = ["### `send` to a Sink, with state on SQLite, 2 cores", ""]
    rows += ["| events are sent | events a second |", "|---|--:|"]
    for title, way, count in WAYS:
        entrant = peer(title, "sending.py", way, setup.size(count))
        for _ in range(setup.rounds):
            entrant.run(fresh_folder(setup.scratch), cores=2)
        rows.append(f"| {title} | {statistics.median(map(float, entrant.printed)):,.0f} |")
    return "\n".join(rows)
