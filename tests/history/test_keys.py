"""The history of a Scheduler with `key`, and recoveries of some of its keys."""

import logging
import time

import pytest

from flowkit import Refused, connect
from flowkit_units import Function, Job, Map, Scheduler, Sink, Subscribe, Window
from tests.cli.helpers import chain, cli, events_in
from tests.parts import collect, flow_of
from tests.processes import json_lines
from tests.units.time.rigs import WallClock, minute

KEYS = range(20)
"""Enough for the ticks of an instant to share a record, where they may."""


class Shop:
    """Its keys have had ticks at minutes 1 and 2, which fail for those in `broken`."""

    def __init__(self, folder, clock, kind, *, broken=(3,), limits=None, **after):
        self.broken, self.calls = set(broken), []
        self.flow = flow_of(
            " -> ".join(["Each", "Work", *after]),
            settings={"folder": folder, "limits": limits},
            Each=Scheduler(key="id", cron="* * * * *"),
            Work=kind(call=self.work),
            **after,
        )
        self.state = folder / "state.db"
        self.ops = connect(self.flow, state=self.state)
        clock.move("30s")
        self.ops.schedules("Each").set_all({"key": key} for key in KEYS)
        for _ in range(2):
            clock.move("1m")
            self.flow.run(state=self.state, due=True)
        self.calls.clear()
        self.broken.clear()

    def work(self, tick):
        logging.getLogger("shop").warning("working for %s", tick["id"])
        self.calls.append((tick["id"], tick["time"], tick["counter"]))
        if tick["id"] in self.broken:
            raise OSError(f"{tick['id']} is down")
        return tick

    def states(self, **narrowing):
        return sorted(
            (x["key"], x["time"], x["state"]) for x in self.ops.history(limit=0, **narrowing)
        )


@pytest.fixture
def wall(monkeypatch):
    """Each reading is a microsecond later, since runs are told apart by when they began."""
    clock = WallClock()
    monkeypatch.setattr(time, "time_ns", lambda: clock() + 1000 * clock.readings)
    return clock


@pytest.fixture
def shop(tmp_path, wall):
    return lambda kind=Job, **more: Shop(tmp_path, wall, kind, **more)


shared_or_not = pytest.mark.parametrize("kind", [Function, Job])


def both(key, state):
    return [(key, minute(1), state), (key, minute(2), state)]


@shared_or_not
def test_each_key_has_its_own_outcome_error_and_log(shop, kind):
    it = shop(kind, broken=(3, 4))
    assert it.states() == [x for n in KEYS for x in both(n, "failed" if n in (3, 4) else "ok")]
    assert it.states(key=5) == both(5, "ok")
    assert it.states(failed=True) == both(3, "failed") + both(4, "failed")
    for key, error in ((4, "Work: OSError: 4 is down"), (5, None)):
        [tick] = it.ops.history(minute(2), key=key)
        assert (tick["error"], tick["event"]["counter"]) == (error, 1)
        assert [line["message"] for line in tick["attempts"][0]["log"]] == [f"working for {key}"]
    assert (tick["attempts"][0]["shared_by"] > 1) == (kind is Function)


@shared_or_not
def test_a_rerun_of_one_key_repeats_only_its_ticks_and_drops_only_its_letters(shop, kind):
    it = shop(kind, broken=(3, 4))
    it.ops.rerun(failed=True, key=3)
    it.ops.rerun(minute(1), key=5)
    it.ops.rerun(minute(1), key=6)
    assert it.calls == [(3, minute(1), 0), (3, minute(2), 1), (5, minute(1), 0), (6, minute(1), 0)]
    assert it.states(failed=True) == both(4, "failed")
    assert [x["event"]["id"] for x in it.ops.dead_letters()] == [4, 4]
    assert [x["attempt"] for x in it.ops.history(minute(1))].count(2) == 3
    it.ops.replay()
    assert it.states() == [x for key in KEYS for x in both(key, "ok")]


def test_a_failure_that_has_lost_its_key_fails_all_that_share_its_record(tmp_path, wall):
    lose, fail = Map(keep=["time"]), Map(set={"n": "1 / 0"})
    it = Shop(tmp_path, wall, Function, broken=(), Lose=lose, Fail=fail)
    assert len(it.states(failed=True)) == 2 * len(KEYS)
    it.ops.rerun(minute(1), key=3)
    assert it.ops.count_dead_letters() == 2 * len(KEYS) + 1


@shared_or_not
def test_subscribers_hear_of_each_tick_that_ended_well(shop, kind):
    it, reader = shop(kind), flow_of(In=Subscribe(topics="test"))
    heard = collect(reader, "In.out")
    reader.run(state=it.state, name="reader", due=True)
    assert [x["time"] for x in heard] == [minute(1)] * 19 + [minute(2)] * 19


def rows(path):
    return sorted((row["id"], row["counter"]) for row in json_lines(path))


@shared_or_not
def test_a_rerun_appends_the_key_that_a_file_lacks_and_no_other(shop, kind, tmp_path):
    it = shop(kind, Save=Sink(path="out.jsonl"))
    with pytest.raises(Refused, match="would have it twice"):
        it.ops.rerun(minute(1), key=5)
    it.ops.rerun(failed=True)
    assert rows(tmp_path / "out.jsonl") == [(key, n) for key in KEYS for n in (0, 1)]


def test_a_backfill_covers_the_live_schedules_and_skips_what_a_file_has(shop, tmp_path):
    it = shop(broken=(), Save=Sink(path="out.jsonl"))
    schedules = it.ops.schedules("Each")
    schedules.set_all([{"key": 20}, {"key": 21}])
    schedules.pause(21)
    it.flow.backfill(minute(0), minute(3), state=it.state)
    written = [(row["id"], row["time"]) for row in json_lines(tmp_path / "out.jsonl")]
    assert sorted(written) == [(key, minute(n).isoformat()) for key in range(21) for n in range(3)]


def test_a_backfill_doubles_no_row_of_a_tick_that_has_left_the_history(shop, tmp_path):
    it = shop(broken=(), Save=Sink(path="out.jsonl"), limits={"history": 30})
    assert len(it.states()) == 30
    it.flow.backfill(minute(1), minute(3), state=it.state, workers=2)
    assert rows(tmp_path / "out.jsonl") == [(key, n) for key in KEYS for n in (0, 1)]


def test_a_rerun_of_one_key_replaces_only_a_file_that_has_no_other(shop, tmp_path):
    it = shop(broken=(), Save=Sink(path="{{ id % 19 }}.jsonl", mode="replace"))
    it.flow.backfill(minute(-2), minute(0), state=it.state, force=True)
    span = {"start": minute(-2), "end": minute(0)}
    it.ops.rerun(**span, key=5)
    assert rows(tmp_path / "5.jsonl") == [(5, 0), (5, 1)]
    with pytest.raises(Refused, match="holds rows of other ticks"):
        it.ops.rerun(**span, key=19)
    it.ops.rerun(**span)
    assert rows(tmp_path / "0.jsonl") == [(0, 0), (0, 1), (19, 0), (19, 1)]


def test_a_rerun_of_one_key_withholds_a_window_that_has_others(shop):
    count = Window(size="1m", time_field="time", aggregate={"n": "count()"})
    it = shop(broken=(), Count=count)
    assert it.ops.rerun(minute(1), key=5).withheld == {"Count": [(minute(1), minute(2))]}
    assert it.ops.rerun(minute(1)).counts["Count"] == {"in": len(KEYS), "out": 1}


def test_the_commands_take_a_key(tmp_path, wall):
    each = {"type": "Scheduler", "key": "id", "cron": "* * * * *"}
    path = chain(tmp_path, Each=each, Show={"type": "Sink"})
    connect(path).schedules("Each").set_all([{"key": 7}, {"key": "b"}])
    wall.move("2m")
    cli("run", path, "--due")
    table = cli("history", path).stdout.splitlines()
    assert table[0].split()[:2] == ["TICK", "KEY"] and len(table) == 7
    assert [x["key"] for x in events_in(cli("history", path, "--key", "7", "--json").stdout)] == [
        7,
        7,
    ]
    assert 'for the key "c"' in cli("rerun", path, minute(1), "--key", "c", code=2).stderr
    [again] = events_in(cli("rerun", path, minute(1), "--key", "b").stdout)
    assert (again["id"], again["counter"]) == ("b", 0)
