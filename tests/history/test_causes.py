"""Every tick has an outcome, which follows from all the work that it caused."""

import asyncio

import pytest

from flowkit import Call, FlowError
from flowkit.testing import Bench
from flowkit_units import (
    Barrier,
    Delay,
    Filter,
    Join,
    Map,
    Repeater,
    Scheduler,
    Sink,
    Source,
    Tick,
    Webhook,
    Window,
)
from tests.parts import Echo, flow_of
from tests.units.time.rigs import counters, minutes

RETRY = {"max_retries": 1, "delay": "90s"}


def minutely(**settings):
    return Scheduler(cron="* * * * *", **settings)


def states(bench):
    return [tick["state"] for tick in bench.history()]


def failing(*failures, **settings):
    """A call that fails once for each time that a tick's counter is listed."""
    left = list(failures)

    class Flaky(Call):
        async def perform(self, event):
            await asyncio.sleep(0)
            if event["counter"] in left:
                left.remove(event["counter"])
                raise OSError("down")
            return event

    return Flaky(**settings)


def test_a_tick_is_ok_handled_or_failed():
    units = {"A": failing(1), "B": failing(2), "Log": Map()}
    with Bench(flow_of("Every -> A -> B", "A.error -> Log", Every=minutely(), **units)) as bench:
        bench.advance("2m")
        ticks = bench.history()
    assert [(x["state"], x["dead_letters"]) for x in ticks] == [
        ("ok", 0),
        ("handled", 0),
        ("failed", 1),
    ]
    assert minutes(ticks) == [0, 1, 2]
    assert ticks[1]["counts"] == {
        "Every": {"out": 1},
        "A": {"in": 1, "error": 1},
        "Log": {"in": 1, "out": 1},
    }


def test_a_tick_waits_in_a_delay_or_for_a_retry_across_a_restart():
    flow = flow_of(
        "Every -> A -> D", Every=minutely(limit=2), A=failing(1, retry=RETRY), D=Delay(by="2m")
    )
    with Bench(flow) as bench:
        bench.advance("1m")
        bench.restart()
        assert states(bench) == ["waiting", "waiting"]
        bench.advance("1m")
        assert states(bench) == ["ok", "waiting"]
        bench.advance("3m")
        assert states(bench) == ["ok", "ok"]


def test_an_event_that_replaces_a_held_one_ends_the_older_tick():
    with Bench(flow_of("Every -> D", Every=minutely(), D=Delay(by="1h", key="k"))) as bench:
        bench.restart(
            edited=flow_of(
                "Every -> M -> D",
                Every=minutely(),
                M=Map(set={"k": "1"}),
                D=Delay(by="1h", key="k"),
            )
        )
        bench.advance("1m")
        bench.restart()
        bench.advance("1m")
        assert states(bench) == ["failed", "ok", "waiting"]


def test_a_window_holds_its_newest_tick_and_gives_it_the_result():
    with Bench(
        flow_of("Every -> W -> E", Every=minutely(limit=3), W=Window(size="1h"), E=Echo())
    ) as bench:
        bench.advance("90s")
        assert states(bench) == ["ok", "waiting"]
        bench.advance("1m")
        assert [tick["counts"].get("E") for tick in bench.history()] == [
            None,
            None,
            {"in": 1, "out": 1},
        ]
        assert states(bench) == ["ok"] * 3


def test_a_pair_belongs_to_its_left_event():
    units = {
        "L": minutely(limit=1),
        "R": Scheduler(cron="1 * * * *", limit=1),
        "J": Join(key="counter"),
    }
    with Bench(flow_of("L -> J.left", "R -> J.right", "J -> E", E=Echo(), **units)) as bench:
        assert states(bench) == ["waiting"]
        bench.advance("1m")
        assert [(x["unit"], x["state"], "E" in x["counts"]) for x in bench.history()] == [
            ("L", "ok", True),
            ("R", "ok", False),
        ]


def test_missed_ticks_that_share_a_cause_are_each_in_the_history():
    check = Map(set={"x": "1 / (counter - 70)"})
    with Bench(flow_of("Every -> M", Every=minutely(), M=check)) as bench:
        bench.restart(after="100m")
        assert minutes(bench.history()) == list(range(101))
        assert minutes(bench.history(failed=True)) == [70]


def test_skipped_ticks_are_in_the_history():
    with Bench(flow_of(Every=minutely(catch_up="latest"))) as bench:
        bench.restart(after="210s")
        assert states(bench) == ["ok", "skipped", "skipped", "ok"]


def test_the_history_keeps_the_newest_ticks_and_those_with_letters():
    flow = flow_of(
        "Every -> A", Every=minutely(), A=failing(1), settings={"limits": {"history": 5}}
    )
    with Bench(flow) as bench:
        bench.advance("20m")
        assert minutes(bench.history()) == [1, 16, 17, 18, 19, 20]


def test_done_and_failed_carry_the_tick():
    with Bench(flow_of("Every -> A", Every=minutely(), A=failing(1))) as bench:
        bench.advance("2m")
        assert [(x["counter"], x["state"]) for x in bench.take("Every.done")] == [
            (0, "ok"),
            (2, "ok"),
        ]
        [failed] = bench.take("Every.failed")
        assert (failed["counter"], failed["state"], failed["seconds"] >= 0) == (1, "failed", True)


def test_done_comes_after_the_file_is_written_and_before_the_end(tmp_path):
    every, path, seen = minutely(start="2026-01-01", limit=40), tmp_path / "out.jsonl", []
    units = {"E": Echo(), "Out": Sink(path=str(path)), "W": Window(count=100)}
    flow = flow_of("Every -> E -> Out", "Every.done -> W", Every=every, **units)
    flow.observe("Every.done").subscribe(
        lambda x: seen.append(path.read_text().count("\n") > x["counter"])
    )
    windows = []
    flow.observe("W.out").subscribe(windows.append)
    assert flow.run(state=tmp_path / "state.db").finished
    assert seen == [True] * 40
    assert [window["count"] for window in windows] == [40]


def test_a_tick_is_overdue_unless_it_has_ended_well_by_its_deadline():
    every = Scheduler(cron="*/10 * * * *", deadline="1m", overlap="wait")
    with Bench(flow_of("Every -> A", Every=every, A=failing(1, 2, 2, retry=RETRY))) as bench:
        bench.advance("659s")
        assert bench.take("Every.overdue") == []
        bench.restart()
        bench.advance("25m")
        assert counters(bench.take("Every.overdue")) == [1, 2]


def test_a_catch_up_is_overdue_once():
    with Bench(flow_of("Every -> A", Every=minutely(deadline="10s"), A=Echo())) as bench:
        bench.restart(after="1h")
        assert counters(bench.take("Every.overdue")) == [1]


@pytest.mark.parametrize(
    ("overlap", "emitted", "outcomes"),
    [
        ("allow", [0, 1], ["waiting", "running"]),
        ("wait", [0], ["waiting"]),
        ("skip", [0], ["waiting", "skipped"]),
    ],
)
def test_overlap(overlap, emitted, outcomes):
    with Bench(
        flow_of("Every -> A", Every=minutely(overlap=overlap), A=failing(0, retry=RETRY))
    ) as bench:
        bench.restart()
        bench.advance("1m")
        assert (counters(bench.take("Every.out")), states(bench)) == (emitted, outcomes)
        bench.advance("1m")
        assert counters(bench.take("A.out")) == ([0, 2] if overlap == "skip" else [0, 1, 2])


def test_missed_ticks_wait_for_each_other_and_are_not_skipped():
    running, most = [], []

    class Slow(Call):
        async def perform(self, event):
            running.append(event)
            most.append(len(running))
            await asyncio.sleep(0.001)
            running.pop()

    with Bench(
        flow_of("Every -> A", Every=minutely(overlap="skip"), A=Slow(concurrency=4))
    ) as bench:
        bench.restart(after="570s")
        assert (states(bench), max(most)) == (["ok"] * 10, 1)


def test_a_barrier_joins_branches_and_counts_what_arrived():
    units = {
        "A": Repeater(times="{{ counter }}"),
        "B": Delay(by="10s"),
        "None": Filter(when="false"),
    }
    links = "Every -> A -> Both -> Next", "Every -> B -> None -> Both"
    with Bench(flow_of(*links, Every=minutely(), Both=Barrier(), Next=Barrier(), **units)) as bench:
        bench.advance("129s")
        bench.restart()
        assert [(x["counter"], x["count"]) for x in bench.take("Both.out")] == [(0, 0), (1, 1)]
        bench.advance("1s")
        assert [(x["counter"], x["count"]) for x in bench.take("Next.out")] == [
            (0, 1),
            (1, 1),
            (2, 1),
        ]
        assert states(bench) == ["ok"] * 3


@pytest.mark.parametrize(
    ("links", "max_errors", "port"),
    [
        ([], 0, "failed"),
        ([], 1, "out"),
        (["A.error -> Log"], 0, "failed"),
        (["A.error -> Log -> Both"], 0, "out"),
        (["A.error -> Again -> A"], 0, "out"),
    ],
)
def test_which_failures_a_barrier_counts(links, max_errors, port):
    units = {
        "A": failing(0),
        "Log": Map(),
        "Again": Delay(by="1s"),
        "Both": Barrier(max_errors=max_errors),
    }
    with Bench(flow_of("Every -> A -> Both", *links, Every=minutely(), **units)) as bench:
        bench.advance("5s")
        assert {x: len(bench.take(f"Both.{x}")) for x in ("out", "failed")} == {
            "out": 0,
            "failed": 0,
            port: 1,
        }


def test_a_source_that_starts_by_itself_is_a_cause(tmp_path):
    (tmp_path / "in.jsonl").write_text("{}\n" * 30_000)
    source = Source(path=str(tmp_path / "in.jsonl"))
    with Bench(flow_of("In -> M -> All", In=source, M=Map(), All=Barrier())) as bench:
        assert bench.take("All.out") == [{"count": 30_000}]
        assert [(x["unit"], x["counts"]["M"]) for x in bench.history()] == [
            ("In", {"in": 30_000, "out": 30_000})
        ]


def test_the_event_that_starts_a_scheduler_does_not_pass_a_barrier_behind_it():
    with Bench(flow_of("Go -> Every -> All", Go=Tick(), Every=minutely(), All=Barrier())) as bench:
        assert counters(bench.take("All.out")) == [0]


@pytest.mark.parametrize(
    ("links", "message"),
    [(["Go -> M -> All -> M"], "on a cycle"), (["Hook -> All"], "no tick to wait for")],
)
def test_a_misplaced_barrier_is_a_load_problem(links, message):
    flow = flow_of(*links, Go=Tick(), M=Map(), Hook=Webhook(port=1), All=Barrier())
    with pytest.raises(FlowError, match=message):
        flow.check()


def test_a_barrier_gives_the_fields_of_a_tick_that_starts_by_itself():
    flow = flow_of("Go -> A -> Both", Go=Tick(fields={"day": "Monday"}), A=Echo(), Both=Barrier())
    with Bench(flow) as bench:
        assert bench.take("Both.out") == [{"day": "Monday", "count": 1}]
