"""`connect(...).schedules(unit)`, and `flowkit schedules`."""

import os
import random
import sqlite3
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest

from flowkit import FlowError, Schedule, connect
from flowkit.engine.control import shared_changes
from flowkit_units import Scheduler
from tests.cli.helpers import SHOW, chain, cli, events_in
from tests.parts import collect, flow_of
from tests.processes import eventually
from tests.units.time.rigs import WallClock, minute

KEYED = {"key": "id", "cron_field": "cron", "timezone_field": "zone"}


def shop(**settings):
    return flow_of(Each=Scheduler(**KEYED, **settings), Plain=Scheduler(cron="@yearly"))


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state.db"


def due(state, **settings):
    """The ticks of one short run."""
    flow = shop(**settings)
    ticks = collect(flow, "Each.out")
    assert not flow.run(state=state, due=True).dead_letters
    return ticks


def without_ticks(entries):
    return [{**entry, "next_tick": bool(entry["next_tick"])} for entry in entries]


@pytest.mark.parametrize("runs", [False, True], ids=["never run", "run after each change"])
def test_a_change_shows_at_once_on_another_connection(state_url, runs):
    with connect("test", state=state_url) as one, connect(shop(), state=state_url) as other:
        own, others = one.schedules("Each"), other.schedules("Each")

        def entry_after(change):
            assert without_ticks([change]) == without_ticks([others.get("c42")])
            if runs:
                due(state_url)
            [entry] = others.list()
            assert entry == own.get("c42") == change
            return entry

        entry = entry_after(own.set("c42", "0 9 1 1 *", timezone="Asia/Tokyo", fields={"n": 1}))
        assert entry == {
            "key": "c42",
            "cron": "0 9 1 1 *",
            "timezone": "Asia/Tokyo",
            "fields": {"n": 1},
            "paused": False,
            "next_tick": Schedule("0 9 1 1 *", timezone="Asia/Tokyo").next(),
        }
        assert entry_after(own.pause("c42")) == entry | {"paused": True, "next_tick": None}
        assert entry_after(own.set("c42", "0 8 1 1 *"))["paused"]
        assert entry_after(own.unpause("c42"))["next_tick"] == Schedule("0 8 1 1 *").next()
        assert own.delete("c42") and not own.delete("c42")
        assert (others.get("c42"), others.list()) == (None, [])


def test_the_leader_follows_changes_from_outside(state_url):
    flow = shop()
    ticks = collect(flow, "Each.out")
    flow.start(state=state_url)
    try:
        with connect("test", state=state_url) as outside:
            schedules = outside.schedules("Each")
            schedules.set(7, {"every": "20ms"}, fields={"plan": "free"})
            eventually(lambda: ticks)
            schedules.set(7, {"every": "20ms"}, fields={"plan": "pro"})
            eventually(lambda: ticks[-1]["plan"] == "pro")
            flow.send("Each.do", {"id": 8, "cron": "@yearly"})
            eventually(lambda: schedules.get(8))
            schedules.delete(7)
            eventually(lambda: outside.status()["units"]["Each"]["schedules"] == 1)
    finally:
        flow.stop()
    assert [tick["counter"] for tick in ticks] == list(range(len(ticks)))
    assert {b["time"] - a["time"] for a, b in pairwise(ticks)} == {timedelta(milliseconds=20)}


def test_changes_made_while_it_was_down_count_from_their_own_time(state, monkeypatch):
    monkeypatch.setattr(time, "time_ns", wall := WallClock())
    monkeypatch.setattr(shared_changes, "_CHANGES_AT_ONCE", 2)
    wall.move("30s")
    schedules = connect(shop(), state=state).schedules("Each")
    schedules.set_all({"key": key, "cron": "* * * * *"} for key in "abc")
    wall.move("2m")
    schedules.set("a", "*/2 * * * *", fields={"edited": True})
    schedules.pause("b")
    schedules.set("d", "* * * * *")
    wall.move("2m")
    schedules.delete("c")
    ticks = [(x["id"], x["time"], x["counter"], "edited" in x) for x in due(state)]
    assert ticks[:3] == [
        ("a", minute(1), 0, False),
        ("a", minute(2), 1, False),
        ("d", minute(3), 0, False),
    ]
    assert sorted(ticks[3:]) == [("a", minute(4), 2, True), ("d", minute(4), 1, False)]
    schedules.unpause("b")
    assert [(x["id"], x["time"]) for x in due(state)] == [("b", minute(n)) for n in range(1, 5)]


@pytest.mark.parametrize("edited", "abc")
def test_an_edit_that_waits_for_a_missed_tick_changes_no_other_key(state, monkeypatch, edited):
    monkeypatch.setattr(time, "time_ns", wall := WallClock())
    wall.move("30s")
    schedules = connect(shop(), state=state).schedules("Each")
    schedules.set_all({"key": key, "cron": "* * * * *", "fields": {"plan": key}} for key in "abc")
    wall.move("1m")
    schedules.set(edited, "* * * * *", fields={"plan": "new"})
    wall.move("2m")
    assert sorted((x["id"], x["time"], x["counter"], x["plan"]) for x in due(state)) == [
        (key, minute(n + 1), n, "new" if n and key == edited else key)
        for key in "abc"
        for n in range(3)
    ]


@pytest.mark.parametrize("seed", range(int(os.environ.get("KEYED_SEEDS", "6"))))
def test_random_changes_between_runs_give_each_tick_once(state, monkeypatch, seed):
    monkeypatch.setattr(time, "time_ns", wall := WallClock())
    wall.move("30s")
    schedules, pick = connect(shop(), state=state).schedules("Each"), random.Random(seed)
    steps, plans, counters, now, expected, ticks = {}, {}, Counter(), 0, [], []
    for _ in range(80):
        key, action = pick.choice("abcdef"), pick.choice(["set", "set", "wait", "hold", "run"])
        if action == "set":
            steps[key], plans[key] = pick.choice([1, 1, 2]), pick.randrange(9)
            schedules.set(key, f"*/{steps[key]} * * * *", fields={"plan": plans[key]})
        elif action == "hold" and key in steps:
            pick.choice([schedules.pause, schedules.unpause])(key)
        elif action == "run":
            ticks += due(state)
        else:
            wall.move("1m")
            now += 1
            keys = [key for key, step in steps.items() if now % step == 0]
            expected += [(key, minute(now), counters[key], plans[key]) for key in keys]
            counters.update(keys)
    for key in steps:
        schedules.unpause(key)
    got = [(x["id"], x["time"], x["counter"], x["plan"]) for x in ticks + due(state)]
    assert sorted(got, key=lambda tick: tick[0]) == sorted(expected)


def test_catch_up_applies_to_a_pause_of_the_whole_flow(state, monkeypatch):
    monkeypatch.setattr(time, "time_ns", wall := WallClock())
    flow = connect(shop(), state=state)
    flow.schedules("Each").set("a", "* * * * *")
    assert len(due(state, catch_up="latest")) == 1
    flow.pause()
    for _ in range(2):
        wall.move("130s")
        assert due(state, catch_up="latest") == []
    flow.unpause()
    assert [(x["time"], x["counter"]) for x in due(state, catch_up="latest")] == [(minute(4), 4)]


def test_an_identical_set_writes_nothing_and_applied_changes_are_deleted(state):
    def messages():
        with closing(sqlite3.connect(state)) as database:
            return database.execute("SELECT COUNT(*) FROM flowkit_messages").fetchone()[0]

    schedules = connect(shop(), state=state).schedules("Each")
    for expected in (1, 0):
        for _ in range(2):
            schedules.set(
                "a", "@yearly", fields={"days": (1, 2), "at": datetime(2026, 1, 1, tzinfo=UTC)}
            )
        assert messages() == expected
        due(state)


def test_list_is_in_the_order_of_the_keys_and_can_be_paged(state):
    keys = [-1, 2, 10, "10", "a", "a\0", "a" * 300, "ab", "ñ"]
    schedules = connect(shop(cron="@yearly"), state=state).schedules("Each")
    schedules.set_all({"key": key} for key in keys[::2])
    due(state, cron="@yearly")
    schedules.set_all({"key": key} for key in keys[1::2])
    assert [entry["key"] for entry in schedules.list()] == keys
    assert [entry["key"] for entry in schedules.list(after=10, limit=3)] == keys[3:6]


def test_set_takes_pythons_own_types(state):
    @dataclass
    class Plan:
        name: str

    schedules, key = connect(shop(), state=state).schedules("Each"), UUID(int=1)
    tokyo = ZoneInfo("Asia/Tokyo")
    entry = schedules.set(key, "@daily", timezone=tokyo, fields=Plan("pro"))
    assert (entry["key"], entry["timezone"], entry["fields"]) == (
        str(key),
        tokyo.key,
        {"name": "pro"},
    )
    assert schedules.set("b", Schedule("@daily", timezone=tokyo))["next_tick"] == entry["next_tick"]
    once = schedules.set("c", at=datetime(2999, 1, 1), timezone=tokyo)
    assert once["next_tick"] == datetime(2999, 1, 1, tzinfo=tokyo)
    due(state)
    assert schedules.get("c") == once


def test_a_schedule_that_has_ended_has_no_next_tick(state):
    schedules = connect(shop(), state=state).schedules("Each")
    schedules.set("a", {"every": "1d"})
    assert len(due(state, limit=1)) == 1
    assert schedules.get("a")["next_tick"] is None


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"cron": "61 * * * *"}, r"Each\['a'\]\.cron: .*61"),
        ({"cron": ""}, "cron"),
        ({"cron": None}, 'has no "cron" of its own'),
        ({"timezone": "Asia/Tokio"}, r'timezone: unknown zone "Asia/Tokio"'),
        ({"timezone": 9}, "timezone: 9"),
        ({"key": None}, "key: None"),
        ({"key": ""}, "key: ''"),
        ({"key": 1.5}, "key: 1.5"),
        ({"key": True}, "key: True"),
        ({"key": 2**70}, "64 bits"),
        ({"fields": ["x"]}, "fields: "),
        ({"fields": {"x": object()}}, "fields: cannot store"),
        ({"at": "2030-01-01"}, "at: cannot stand beside"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(state, arguments, words):
    schedules = connect(shop(), state=state).schedules("Each")
    before = [schedules.set("a", "@yearly")]
    bad = {"key": "a", "cron": "@daily", **arguments}
    with pytest.raises(FlowError, match=words):
        schedules.set(**bad)
    with pytest.raises(FlowError, match=words):
        schedules.set_all([{"key": "b", "cron": "@daily"}, bad])
    assert schedules.list() == before


def test_an_unknown_unit_or_key_is_named(state):
    due(state)
    for flow in (shop(), "test"):
        with pytest.raises(FlowError, match='Did you mean "Each"'):
            connect(flow, state=state).schedules("Eech")
        with pytest.raises(FlowError, match=r'Plain: .* with a "key"'):
            connect(flow, state=state).schedules("Plain")
        with pytest.raises(FlowError, match="Each has no schedule for 'a'"):
            connect(flow, state=state).schedules("Each").pause("a")


def test_a_change_that_the_unit_cannot_take_becomes_a_dead_letter(state):
    connect("test", state=state).schedules("Each").set("a", "@daily")
    [letter] = shop(start_field="since").run(state=state, due=True).dead_letters
    assert (letter["key"], letter["cron"]) == ("a", "@daily") and '"since"' in letter["error"]


def test_a_fresh_run_forgets_the_schedules_but_not_the_changes_that_wait(state):
    schedules = connect(shop(), state=state).schedules("Each")
    schedules.set("old", "@yearly")
    due(state)
    schedules.set("new", "@yearly")
    shop().run(state=state, due=True, fresh=True)
    assert [entry["key"] for entry in schedules.list()] == ["new"]


def test_the_command_lists_them_with_secrets_masked(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2hunter2")
    use = {"type": "Command", "argv": ["echo", "#{env:TOKEN}"]}
    path = chain(tmp_path, Each={"type": "Scheduler", **KEYED}, Use=use, Show=SHOW)
    assert "no schedules yet" in cli("schedules", path).stderr
    schedules = connect(path).schedules("Each")
    schedules.set(42, "0 9 1 1 *", timezone="Asia/Tokyo", fields={"token": "hunter2hunter2"})
    schedules.set("b\x1b", "@daily")
    schedules.pause("b\x1b")
    head, first, second = cli("schedules", path).stdout.splitlines()
    assert head.split() == ["KEY", "CRON", "TIMEZONE", "NEXT", "TICK", "FIELDS"]
    assert "-01-01T09:00:00+09:00" in first and "***" in first
    assert second.split() == ["b\\x1b", "@daily", "paused"]
    [entry] = events_in(cli("schedules", path, "--key", "42", "--json").stdout)
    assert (entry["unit"], entry["key"], entry["fields"]) == ("Each", 42, {"token": "***"})
    assert "There are more" in cli("schedules", path, "--limit", "1").stderr
    assert "--key" in cli("trigger", path, code=2).stderr
