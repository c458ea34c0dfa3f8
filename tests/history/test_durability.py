"""The history is as exact as the output, and takes bounded room."""

import itertools
import random
import sqlite3
from contextlib import closing

import pytest

from flowkit import Call, RunError
from flowkit.engine.state.checkpoints import Checkpoints
from flowkit.store import open_store
from flowkit.testing import Bench
from flowkit_units import Barrier, Delay, Map, Repeater, Scheduler, Sink, Window
from tests.parts import Echo, flow_of

KILLS = 200


class Killed(RunError):
    pass


class Picky(Call):
    """Always fails the same ticks, so that a repeated call comes to the same."""

    every: int

    async def perform(self, event):
        if event["counter"] % self.every == 1:
            raise OSError("down")
        return event


def nightly(folder):
    return flow_of(
        "Every -> A -> Thrice -> Save",
        "Every -> Later -> B -> Both",
        "B.error -> Note",
        "Save.done -> Both -> Publish",
        "A -> Totals",
        Every=Scheduler(cron="* * * * *", start="2001-01-01", limit=24, overlap="wait"),
        A=Picky(every=5, retry={"max_retries": 1, "delay": "0s"}),
        Thrice=Repeater(times=3),
        Save=Sink(path="rows.jsonl"),
        Later=Delay(by="90s"),
        B=Picky(every=7, concurrency=3),
        Note=Map(),
        Both=Barrier(),
        Publish=Echo(),
        Totals=Window(size="5m", time_field="time", aggregate={"n": "count()"}),
        settings={"folder": folder},
    )


def outcomes(flow):
    fields = "unit", "time", "state", "attempt", "dead_letters", "counts"
    return [[tick[name] for name in fields] for tick in flow.history(limit=0)]


def was_killed(flow, state, rng):
    """Checkpoints come at random moments, and the kill just before or after one of the first."""
    write, commits = Checkpoints._write, itertools.count()
    last, committed = rng.randint(1, 6), rng.random() < 0.5

    def sabotaged(checkpoints, checkpoint, before, after):
        if next(commits) < last:
            return write(checkpoints, checkpoint, before, after)
        if committed:
            write(checkpoints, checkpoint, before, [])
        raise Killed("killed")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checkpoints, "_write", sabotaged)
        age = property(lambda _: 1e9 * (rng.random() < 0.3))
        patch.setattr(Checkpoints, "seconds_since_taken", age)
        try:
            flow.run(state=state, due=True)
        except Killed:
            return True
    return False


def test_each_tick_is_there_once_with_the_counts_of_an_unbroken_run(tmp_path):
    unbroken = nightly(tmp_path)
    unbroken.run(state=tmp_path / "state.db")
    expected = outcomes(unbroken)
    assert {tick[2] for tick in expected} == {"ok", "handled", "failed"}
    rng, kills, folders = random.Random(12), 0, (tmp_path / str(n) for n in itertools.count())
    while kills < KILLS:
        flow = nightly(folder := next(folders))
        folder.mkdir()
        while was_killed(flow, folder / "state.db", rng):
            kills += 1
        assert outcomes(flow) == expected


def rows_in(state):
    with closing(sqlite3.connect(state)) as database:
        return database.execute("SELECT COUNT(*) FROM flowkit_rows").fetchone()[0]


LIMITED = {"limits": {"history": 200}}


@pytest.mark.parametrize("unit", [Echo(), Map()])
def test_the_store_stays_level_over_longer_and_longer_runs(tmp_path, unit):
    sizes = []
    for count in (500, 1000, 2000):
        every = Scheduler(cron="* * * * *", start="2001-01-01", limit=count)
        flow = flow_of("Every -> A", Every=every, A=unit, settings=LIMITED)
        flow.run(state=tmp_path / f"{count}.db")
        assert len(flow.history(limit=0)) == 200
        sizes.append(rows_in(tmp_path / f"{count}.db"))
    assert max(sizes) < 220


def test_the_store_stays_level_in_a_live_run_which_keeps_its_failed_ticks():
    every, limits = Scheduler(cron="* * * * *"), {"limits": {"history": 50}}
    flow = flow_of("Every -> A", Every=every, A=Picky(every=1000), settings=limits)
    with Bench(flow) as bench:
        sizes = []
        for _ in range(3):
            bench.advance("70m")
            sizes.append(len(bench._engine.store.index("test").scan(b"", b"\xff")))
        assert max(sizes) - min(sizes) <= 6
        assert [tick["time"].minute for tick in bench.history(failed=True)] == [1]


def test_backfills_that_are_each_too_short_to_prune_do_not_add_up(tmp_path):
    limits = {"limits": {"history": 1000}}
    flow = flow_of("Every -> A", Every=Scheduler(cron="0 * * * *"), A=Echo(), settings=limits)
    flow.backfill("2001-01-01", "2001-03-01", state=tmp_path / "state.db")
    for day in range(1, 6):
        flow.backfill(f"2001-03-0{day}", f"2001-03-0{day} 09:00", state=tmp_path / "state.db")
    with open_store(str(tmp_path / "state.db")) as store:
        assert len(store.index("test").scan(b"", b"\xff")) < 1015
