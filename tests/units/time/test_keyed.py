"""A Scheduler with `key`, driven through its ports."""

import pytest

from flowkit import FlowError, to_json
from flowkit.testing import Bench
from flowkit_units import Barrier, Delay, Filter, Job, Scheduler
from tests.parts import flow_of
from tests.units.time.rigs import MINUTE, T0, minute


def keyed(**settings):
    return Scheduler(**{"key": "id", "cron_field": "cron", "timezone_field": "zone", **settings})


def seen(bench, port="out"):
    """The key, minute and counter of each tick."""
    return sorted((x["id"], (x["time"] - T0) / MINUTE, x["counter"]) for x in bench.take(port))


def test_each_key_has_its_own_schedule_zone_fields_and_counter():
    with Bench(keyed()) as bench:
        bench.send("do", {"id": "a", "cron": "0 9 * * *", "zone": "Asia/Tokyo", "plan": "pro"})
        bench.advance("1h")
        bench.send("do", {"id": "b", "cron": "0 9 * * *"})
        bench.advance("1d")
        ticks = bench.take("out")
    assert [(x["id"], x["time"].isoformat(), x["counter"]) for x in ticks] == [
        ("a", "2026-01-01T09:00:00+09:00", 0),
        ("b", "2026-01-01T09:00:00+00:00", 0),
        ("a", "2026-01-02T09:00:00+09:00", 1),
    ]
    carried = {"id": "a", "cron": "0 9 * * *", "zone": "Asia/Tokyo", "plan": "pro"}
    assert ticks[0] == {**carried, "time": T0, "counter": 0}


def test_it_starts_nothing_by_itself_and_never_finishes():
    with Bench(Scheduler(key="id", cron="* * * * *")) as bench:
        bench.advance("5m")
        assert bench.take("out") == []
        assert not bench.finish()


def test_a_key_without_a_cron_has_the_units():
    with Bench(keyed(cron="*/2 * * * *")) as bench:
        bench.send("do", {"id": "a"}, {"id": "b", "cron": "*/3 * * * *"}, {"id": "c", "cron": ""})
        bench.advance("3m")
        assert [x[:2] for x in seen(bench)] == [
            *[("a", 0), ("a", 2), ("b", 0), ("b", 3), ("c", 0), ("c", 2)]
        ]


def test_an_identical_do_changes_nothing_and_a_different_one_keeps_the_counter():
    with Bench(keyed()) as bench:
        for _ in range(3):
            bench.send("do", {"id": "a", "cron": {"every": "2m"}})
            bench.advance("1m")
        assert seen(bench) == [("a", 0, 0), ("a", 2, 1)]
        bench.send("do", {"id": "a", "cron": {"every": "2m"}, "plan": "pro"})
        bench.advance("90s")
        assert seen(bench) == [("a", 4, 2)]
        bench.send("do", {"id": "a", "cron": "* * * * *"})
        bench.advance("1m")
        assert seen(bench) == [("a", 5, 3)]


def test_an_edit_never_fires_for_the_time_before_it():
    with Bench(keyed()) as bench:
        bench.send("do", {"id": "a", "cron": "0 0 * * *"})
        bench.advance("11h")
        bench.send("do", {"id": "a", "cron": "0 10 * * *"})
        bench.advance("23h")
        assert seen(bench) == [("a", 0, 0), ("a", 34 * 60, 1)]


def test_stop_removes_a_schedule_and_a_new_one_repeats_no_tick():
    with Bench(keyed(cron="* * * * *")) as bench:
        bench.send("do", {"id": "a"}, {"id": "b"})
        bench.advance("1m")
        bench.send("stop", {"id": "a"}, {"id": "b"}, {"id": "unknown"})
        bench.send("do", {"id": "a"})
        bench.advance("1m")
        assert seen(bench) == [("a", 0, 0), ("a", 1, 1), ("a", 2, 0), ("b", 0, 0), ("b", 1, 1)]
        assert bench.status()["schedules"] == 1


@pytest.mark.parametrize(
    ("catch_up", "expected"), [("all", [1, 2, 3, 4]), ("latest", [3, 4]), ("none", [4])]
)
@pytest.mark.parametrize("outage", ["pause", "downtime", "both"])
def test_catch_up_applies_to_a_pause_as_to_downtime(catch_up, expected, outage):
    with Bench(keyed(cron="* * * * *", catch_up=catch_up)) as bench:
        bench.send("do", {"id": "a"})
        bench.advance("30s")
        bench.take("out")
        if outage == "downtime":
            bench.restart("3m")
        else:
            bench.send("pause", {"id": "a"})
            bench.advance("1m")
            (bench.restart if outage == "both" else bench.advance)("2m")
            assert bench.take("out") == []
            bench.send("unpause", {"id": "a"})
        bench.advance("1m")
        assert seen(bench) == [("a", n, n) for n in expected]
        skipped = [x["time"] for x in bench.history() if x["state"] == "skipped"]
        assert skipped == [minute(n) for n in range(1, 4) if n not in expected]


def test_an_edit_keeps_the_pause():
    with Bench(keyed(catch_up="none")) as bench:
        bench.send("do", {"id": "a", "cron": "0 9 * * *"})
        bench.send("pause", {"id": "a"})
        bench.advance("10s")
        bench.send("do", {"id": "a", "cron": "* * * * *"})
        bench.advance("140s")
        assert bench.take("out") == []
        bench.send("unpause", {"id": "a"})
        bench.advance("30s")
        assert seen(bench) == [("a", 3, 2)]


def test_limit_start_and_end_are_for_each_key():
    unit = keyed(cron="* * * * *", limit=3, start_field="from", end_field="to")
    with Bench(unit) as bench:
        bench.send("do", {"id": "a", "from": minute(-2)}, {"id": "b", "from": minute(1)})
        bench.send(
            "do", {"id": "c", "from": "2026-01-01 09:00", "zone": "Asia/Tokyo", "to": minute(2)}
        )
        bench.advance("10m")
        assert [x[:2] for x in seen(bench)] == [
            *[("a", -2), ("a", -1), ("a", 0), ("b", 1), ("b", 2), ("b", 3), ("c", 0), ("c", 1)]
        ]


def test_periods_tile_across_an_edit():
    with Bench(keyed(previous_field="since")) as bench:
        bench.send("do", {"id": "a", "cron": "*/2 * * * *"}, {"id": "b", "cron": "*/5 * * * *"})
        bench.advance("3m")
        bench.send("do", {"id": "a", "cron": "*/5 * * * *"})
        bench.advance("7m")
        periods = sorted((x["id"], x["since"], x["time"]) for x in bench.take("out"))
    ends = [("a", 0, 2), ("a", 2, 5), ("a", 5, 10), ("b", 0, 5), ("b", 5, 10)]
    assert periods == [(key, minute(low), minute(high)) for key, low, high in ends]


def test_an_instant_fires_once_and_at_once_if_it_is_past():
    with Bench(keyed()) as bench:
        once = [{"id": "a", "cron": {"at": minute(2)}}, {"id": "b", "cron": {"at": minute(-5)}}]
        for _ in range(2):
            bench.send("do", *once)
            bench.restart("5m")
        assert seen(bench) == [("a", 2, 0), ("b", -5, 0)]


def test_jitter_spreads_the_keys_of_one_instant():
    with Bench(keyed(cron="0 * * * *", jitter="10m")) as bench:
        bench.send("do", *({"id": n} for n in range(60)))
        bench.advance("5m")
        early = seen(bench)
        bench.restart("5m")
        assert 0 < len(early) < 60
        assert sorted(early + seen(bench)) == [(n, 0, 0) for n in range(60)]


def test_an_edit_of_the_units_own_schedule_reaches_the_keys_that_use_it():
    with Bench(keyed(cron="0 0 * * *")) as bench:
        bench.send("do", {"id": "a"}, {"id": "b", "cron": "0 0 * * *"})
        bench.advance("90s")
        bench.restart(edited=keyed(cron="*/5 * * * *"))
        bench.advance("4m")
        assert seen(bench) == [("a", 0, 0), ("a", 5, 1), ("b", 0, 0)]


@pytest.mark.parametrize(("key", "shown"), [("user", '"user"'), (None, "null")])
def test_an_edit_of_the_key_is_refused_while_there_are_schedules(key, shown):
    with Bench(keyed(cron="0 0 * * *")) as bench:
        bench.send("do", {"id": "a"})
        with pytest.raises(FlowError, match=f'"key" was "id", and is {shown} now'):
            bench.restart(edited=Scheduler(cron="0 0 * * *", key=key))


def test_a_scheduler_that_loses_its_key_starts_its_own_ticks():
    with Bench(keyed(cron="* * * * *")) as bench:
        bench.restart(edited=Scheduler(cron="* * * * *"))
        bench.advance("1m")
        assert [x["counter"] for x in bench.take("out")] == [0, 1]


def test_a_key_gets_the_ticks_of_a_scheduler_of_its_own_across_daylight_saving():
    entries = ["30 2 * * *", {"cron": "30 * * * *", "fields": {"hourly": True}}, {"every": "7h"}]
    settings = {"schedules": entries, "timezone": "Europe/Madrid", "previous_field": "since"}
    ticks = []
    for unit in (Scheduler(key="id", **settings), Scheduler(autostart=False, **settings)):
        with Bench(unit, at="2026-10-24T20:00:00Z") as bench:
            bench.send("do", {"id": "a"})
            bench.advance("5h")
            bench.restart("10h")
            ticks.append([to_json(sorted(tick.items())) for tick in bench.take("out")])
    assert ticks[0] == ticks[1] and len(ticks[0]) > 15


def test_a_tick_can_stop_its_own_key_in_the_middle_of_a_catch_up():
    enough = Filter(when="counter == id")
    flow = flow_of("Each -> Enough -> Each.stop", Each=keyed(cron="* * * * *"), Enough=enough)
    with Bench(flow) as bench:
        bench.send("Each.do", {"id": 1}, {"id": 3})
        bench.restart("10m")
        assert seen(bench, "Each.out") == [(key, n, n) for key in (1, 3) for n in range(key + 1)]


# Outcomes


def slow_for_a(**settings):
    """The first tick of `a` waits 150 seconds for its retry."""
    calls = []

    def work(tick):
        calls.append(tick["id"])
        if calls.count("a") == 1 and tick["id"] == "a":
            raise OSError("busy")

    retry = {"max_retries": 1, "delay": "150s", "jitter": False}
    job = Job(call=work, retry=retry, concurrency=4)
    return Bench(flow_of("Each -> Work", Each=keyed(cron="* * * * *", **settings), Work=job))


def test_a_tick_waits_only_for_those_of_its_own_key():
    with slow_for_a(overlap="wait") as bench:
        bench.send("Each.do", {"id": "b"}, {"id": "a"})
        bench.advance("1m")
        assert seen(bench, "Each.out") == [("a", 0, 0), ("b", 0, 0), ("b", 1, 1)]
        bench.restart()
        bench.advance("2m")
        assert seen(bench, "Each.out") == [
            *[("a", 1, 1), ("a", 2, 2), ("a", 3, 3), ("b", 2, 2), ("b", 3, 3)]
        ]


def test_a_tick_is_skipped_only_for_those_of_its_own_key():
    with slow_for_a(overlap="skip") as bench:
        bench.send("Each.do", {"id": "b"}, {"id": "a"})
        bench.advance("1m")
        states = {(x["key"], x["time"]): x["state"] for x in bench.history()}
        assert states["a", minute(1)] == "skipped"
        assert states["b", minute(1)] != "skipped"


def test_missed_ticks_wait_and_are_not_skipped():
    flow = flow_of("Each -> Work", Each=keyed(cron="* * * * *", overlap="skip"), Work=Job(call=len))
    with Bench(flow) as bench:
        bench.send("Each.do", {"id": "a"}, {"id": "b"})
        bench.restart("210s")
        assert seen(bench, "Each.out") == [(key, n, n) for key in "ab" for n in range(4)]


def test_each_key_has_its_own_outcome_and_deadline():
    unit = keyed(cron="0 * * * *", deadline="5m")
    with Bench(flow_of("Each -> Hold", Each=unit, Hold=Delay(by="{{ takes }}"))) as bench:
        bench.send(
            "Each.do", *({"id": n, "takes": x} for n, x in enumerate(["1m", "9m", "9m", "?"]))
        )
        bench.advance("10m")
        assert [x[0] for x in seen(bench, "Each.done")] == [0, 1, 2]
        assert [x[0] for x in seen(bench, "Each.failed")] == [3]
        assert [x[0] for x in seen(bench, "Each.overdue")] == [1, 2, 3]


def test_a_barrier_passes_each_keys_tick_when_that_is_complete():
    units = {"Each": keyed(cron="@daily"), "Hold": Delay(by="{{ id }}m"), "Both": Barrier()}
    with Bench(flow_of("Each -> Hold -> Both", "Each -> Both", **units)) as bench:
        bench.send("Each.do", *({"id": n} for n in range(1, 21)))
        bench.advance("2m")
        assert [(x["id"], x["count"]) for x in bench.take("Both.out")] == [(1, 2), (2, 2)]


# Bad input


@pytest.mark.parametrize(
    ("event", "words"),
    [
        ({"cron": "* * * * *"}, 'missing field "id"'),
        ({"id": None, "cron": "* * * * *"}, "None cannot be a key"),
        ({"id": "a", "cron": "61 * * * *"}, "61"),
        ({"id": "a", "cron": 5}, "5 is no schedule"),
        ({"id": "a"}, 'there is none in "cron"'),
        ({"id": "a", "cron": "* * * * *", "zone": "Asia/Tokio"}, 'Did you mean "Asia/Tokyo"'),
    ],
)
def test_a_bad_do_fails_and_changes_nothing(event, words):
    with Bench(keyed()) as bench:
        bench.send("do", {"id": "a", "cron": "2 * * * *"}, event)
        bench.advance("3m")
        [letter] = bench.dead_letters
        assert words in letter["error"]
        assert seen(bench) == [("a", 2, 0)]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"key": "id"}, "cron_field"),
        ({"cron": "@daily", "timezone_field": "zone"}, 'needs "key"'),
        ({"key": "time", "cron": "@daily"}, "already the time_field"),
        ({"key": "id", "cron_field": "id"}, "already the key"),
        ({"key": "id", "cron": "@daily", "autostart": True}, "starts nothing by itself"),
    ],
)
def test_settings_that_do_not_fit_are_load_problems(settings, words):
    with pytest.raises(FlowError, match=words):
        flow_of(Each=Scheduler(**settings)).check()


def test_pause_without_a_key_says_what_to_use():
    with Bench(Scheduler(cron="@daily")) as bench:
        bench.send("pause", {})
        assert "flowkit pause" in bench.dead_letters[0]["error"]
