"""How flowkit grows: with workers, and with the state that it holds."""

import time
from datetime import timedelta

from benchmarks.races import Setup, run_flow
from flowkit import Flow
from flowkit_units import Delay
from tests.engine.cluster import dask_cluster


def jobs(setup: Setup) -> str:
    with dask_cluster(setup.scratch) as (address, _):
        sizes = [(setup.size(40), 7_000_000), (setup.size(400), 500_000)]
        return "\n\n".join(_jobs(setup, address, count, squares) for count, squares in sizes)


def _jobs(setup: Setup, cluster: str, count: int, squares: int) -> str:
    ways = {
        "flowkit in one process": [],
        "flowkit `--workers 2`": ["--workers", 2],
        "flowkit on Dask, 2 workers": ["--cluster", cluster],
    }
    entrants = [
        run_flow("jobs.json", *flags, name=name, COUNT=count, SQUARES=squares)
        for name, flags in ways.items()
    ]
    return setup.race(f"Backfill {count:,} Jobs that each sum {squares:,} squares", entrants, 2)


def checkpoints(setup: Setup) -> str:
    rows = ["### Send one event to a Delay, and see it checkpointed to SQLite", ""]
    rows += ["| events pending | median, ms |", "|--:|--:|"]
    for pending in (0, setup.size(500_000)):
        rows.append(f"| {pending:,} | {_checkpoint_seconds(setup, pending) * 1000:.1f} |")
    return "\n".join(rows)


def _checkpoint_seconds(setup: Setup, pending: int) -> float:
    class Watched(Delay):
        def committed(self) -> None:
            commits.append((self.status()["pending"], time.perf_counter()))

    def commit_time(held: int) -> float:
        while not (commits and commits[-1][0] == held):
            time.sleep(0.001)
        return commits[-1][1]

    commits: list[tuple[int, float]] = []
    flow = Flow().add("Wait", Watched(by=timedelta(days=1)))
    flow.start(state=setup.scratch / f"delays-{pending}.db")
    for start in range(0, pending, 10_000):
        flow.send("Wait", [{"number": n} for n in range(start, min(start + 10_000, pending))])
    commit_time(pending)
    seconds = []
    for number in range(pending, pending + 51):
        time.sleep(0.01)
        sent = time.perf_counter()
        flow.send("Wait", {"number": number})
        seconds.append(commit_time(number + 1) - sent)
    flow.stop()
    return sorted(seconds)[25]
