"""When windows close: with several routes to them, and with a source that goes quiet."""

import asyncio

import pytest

from flowkit import Call
from flowkit.testing import Bench
from flowkit_units import Dedupe, Filter, Join, Lookup, Map, Reducer, Scheduler, Switch, Window
from tests.parts import Numbers, Relay, collect, flow_of
from tests.units.window.test_window import at, spans


class Slow(Call):
    async def perform(self, event):
        await asyncio.sleep(0.001)
        return event


def counts(*links, **units):
    flow = flow_of(*links, W=Window(size="10s", time_field="n"), **units)
    out, late = collect(flow, "W.out"), collect(flow, "W.late")
    flow.run()
    assert late == []
    return [event["count"] for event in out]


def test_a_slower_source_makes_nothing_late():
    sources = {"A": Numbers(count=100, batch=50), "B": Numbers(count=200, batch=3)}
    assert counts("A -> W", "B -> W", **sources) == [20] * 10 + [10] * 10


@pytest.mark.parametrize("order", [1, -1])
def test_a_slow_call_on_one_branch_makes_nothing_late(order):
    links = ["A -> W", "A -> Slow -> W"][::order]
    assert counts(*links, A=Numbers(count=60, batch=25), Slow=Slow()) == [20] * 6


def test_branches_that_meet_again_make_nothing_late():
    links = "A -> S", "S.odd -> W", "S.default -> R -> W"
    units = {"A": Numbers(count=100, batch=35), "S": Switch(cases={"odd": "n % 2"}), "R": Relay()}
    assert counts(*links, **units) == [10] * 10


def test_windows_close_on_the_way_although_a_sibling_branch_drops_everything():
    links = "A -> W", "A -> R -> F -> W"
    units = {"A": Numbers(count=100), "R": Relay(), "F": Filter(when="false")}
    flow = flow_of(*links, W=Window(size="10s", time_field="n"), **units)
    read, read_at_close = collect(flow, "A.out"), []
    flow.observe("W.out").subscribe(lambda _: read_at_close.append(len(read)))
    flow.run()
    assert read_at_close[0] <= 40


@pytest.mark.parametrize("batch", [1, 2500])
def test_behind_a_fork_what_is_late_does_not_depend_on_the_batches(batch):
    units = {
        "A": Numbers(count=2500, batch=batch),
        "M": Map(set={"t": "0 if n % 100 == 99 else n"}),
        "J": Join(key="n"),
        "W": Window(size="10s", time_field="t"),
    }
    flow = flow_of("A -> M -> J -> W", "M -> J.right", **units)
    assert [event["n"] for event in flow.run().dead_letters] == list(range(99, 2500, 100))


def test_windows_of_windows():
    tens = Window(size="10s", time_field="n")
    fifties = Window(size="50s", time_field="start", aggregate={"all": "sum(count)"})
    flow = flow_of("A -> Tens -> Fifties", A=Numbers(count=120), Tens=tens, Fifties=fifties)
    out = collect(flow, "Fifties.out")
    assert not flow.run().dead_letters
    assert [event["all"] for event in out] == [50, 50, 20]


@pytest.mark.parametrize("offset", [0, -86_400])
def test_a_quiet_source_has_its_window_closed_but_not_by_a_lull(offset):
    with Bench(Window(size="1m")) as bench:
        bench.send("in", at(offset), at(offset + 20))
        bench.advance("6s")
        bench.send("in", at(offset + 25), at(offset + 26))
        bench.advance("38s")  # 34 s to the end of the window, and 5 s of idle
        assert bench.take("out") == []
        bench.advance("1s")
        assert spans(bench.take("out")) == [(offset, offset + 60, 4)]


def test_events_that_a_filter_drops_do_not_keep_a_window_open():
    flow = flow_of("F -> W", F=Filter(when="bad"), W=Window(size="10s"))
    with Bench(flow) as bench:
        for second in range(15):
            bench.send("F.in", at(second, bad=second == 0))
            bench.advance("1s")
        assert spans(bench.take("W.out")) == [(0, 10, 1)]


def test_a_source_that_delivers_each_period_afterwards_is_not_late():
    with Bench(Window(size="1m")) as bench:
        for period in range(0, 900, 300):
            bench.advance("5m")
            bench.send("in", *(at(period + second) for second in range(0, 300, 30)))
        bench.advance("5m")
        assert [event["count"] for event in bench.take("out")] == [2] * 15


def test_a_silent_source_does_not_hold_up_a_busy_one():
    flow = flow_of("A -> W", "B -> W", A=Map(), B=Map(), W=Window(size="10s"))
    with Bench(flow) as bench:
        for second in range(17):
            bench.send("A.in", at(second))
            bench.advance("1s")
        assert spans(bench.take("W.out")) == [(0, 10, 10)]


class Failing(Call):
    async def perform(self, event):
        if event.get("stuck"):
            raise OSError
        return event


def test_a_silent_source_is_not_waited_for_while_another_has_calls_in_flight():
    retrying = Failing(retry={"max_retries": 1, "delay": "1h"})
    units = {"A": Map(), "B": Map(), "C": retrying, "W": Window(size="10s")}
    with Bench(flow_of("A -> C -> W", "B -> W", **units)) as bench:
        bench.send("A.in", at(0), at(10), at(11, stuck=True))
        bench.advance("1m")
        assert spans(bench.take("W.out")) == [(0, 10, 1)]


def test_windows_by_arrival_close_on_the_clock_whatever_is_in_flight():
    retrying = Failing(retry={"max_retries": 1, "delay": "1h"})
    with Bench(flow_of("C -> W", C=retrying, W=Window(size="10s", time_field=None))) as bench:
        bench.send("C.in", {}, {"stuck": True})
        bench.advance("9s")
        assert bench.take("W.out") == []
        bench.advance("1s")
        assert spans(bench.take("W.out")) == [(0, 10, 1)]


def test_time_spent_down_is_not_quiet():
    with Bench(Window(size="1m")) as bench:
        bench.send("in", at(10))
        bench.restart(after="1h")
        bench.send("in", at(20))
        bench.restart()
        bench.advance("45s")
        assert spans(bench.take("out")) == [(0, 60, 2)]


@pytest.mark.parametrize(
    ("settings", "closed"),
    [
        ({"gap": "1m"}, [(0, 60, 1)]),
        ({"size": "1m", "slide": "30s"}, [(-30, 30, 1), (0, 60, 1)]),
        ({"count": 5, "idle": "1m"}, [(0, 0, 1)]),
        ({"size": "1m", "idle": None}, []),
    ],
)
def test_quiet_closes_every_kind_of_window(settings, closed):
    with Bench(Window(**settings)) as bench:
        bench.send("in", at(0))
        bench.advance("65s")
        assert spans(bench.take("out")) == closed


def hourly():
    return flow_of("Every -> W", Every=Scheduler(cron="* * * * *"), W=Window(size="1h"))


def test_a_tick_a_minute_fills_a_window_of_an_hour():
    with Bench(hourly()) as bench:
        bench.advance("2h")
        assert spans(bench.take("W.out")) == [(0, 3600, 60), (3600, 7200, 60)]
        assert bench.dead_letters == []


def test_a_backfill_gives_the_same_windows():
    flow = hourly()
    out = collect(flow, "W.out")
    assert not flow.backfill("2026-01-01T00:00Z", "2026-01-01T02:00Z").dead_letters
    assert spans(out) == [(0, 3600, 60), (3600, 7200, 60)]


class Turns(Relay):
    needs_clock = False

    def batch_in(self, events):
        self.ctx.count("turns")
        self.ctx.emit_batch("out", events)


def backfilled(links, **units):
    """What leaves `U`, the dead letters, and in how many batches the ticks came."""
    every = Scheduler(cron="* * * * *")
    flow = flow_of(*links, "Every -> Turns", Every=every, Turns=Turns(), **units)
    out = collect(flow, "U.out")
    result = flow.backfill("2026-01-01T00:00Z", "2026-01-01T06:00Z")
    return out, result.dead_letters, result.counts["Turns"]["turns"]


@pytest.mark.optimized
@pytest.mark.parametrize(
    "unit",
    [
        Window(size="1h"),
        Window(size="1h", slide="10m", lateness="3m"),
        Window(gap="90s"),
        Window(count=7),
        Reducer(initial={"n": 0}, update={"n": "n + 1"}),
    ],
    ids=repr,
)
def test_fast_forwarding_a_backfill_changes_nothing(unit, monkeypatch):
    links, units = ["Every -> Some -> U"], {"Some": Filter(when="counter % 50 > 2"), "U": unit}
    *in_batches, few = backfilled(links, **units)
    monkeypatch.setenv("FLOWKIT_OPTIMIZE", "0")
    *tick_by_tick, many = backfilled(links, **units)
    assert in_batches == tick_by_tick
    assert few < 10 < many


@pytest.mark.parametrize(
    ("links", "units"),
    [
        (["Every -> M -> U"], {"M": Map(set={"time": "0"}), "U": Window(size="1h")}),
        (["Every -> U"], {"U": Window(size="1h", time_field="counter")}),
        (["Every -> U"], {"U": Window(count=7, time_field=None)}),
        (["Every -> U"], {"U": Window(count=7, idle="5s")}),
        (["Every -> U -> L.update", "Every -> L"], {"U": Window(size="1h"), "L": Lookup(key=[])}),
        (["Every -> R -> S -> U"], {"R": Relay(), "S": Relay(), "U": Map()}),
    ],
)
def test_a_backfill_goes_tick_by_tick_where_the_clock_may_matter(links, units):
    assert backfilled(links, **units)[2] == 360


@pytest.mark.parametrize("kind", [{"size": "1m"}, {"gap": "40s"}])
def test_an_event_far_in_the_future_is_kept_and_makes_nothing_late(kind, caplog):
    far = 60 * 86_400
    with Bench(Window(**kind)) as bench:
        bench.send("in", at(0), at(far), at(far), at(10))
        bench.restart()
        bench.send("in", at(far), at(20), at(60))
        assert spans(bench.take("out")) == [(0, 60, 3)]
        bench.advance("10m")
        bench.send("in", at(120))
        assert bench.finish()
        assert [(start, n) for start, _, n in spans(bench.take("out"))] == [
            (60, 1),
            (120, 1),
            (far, 3),
        ]
        assert bench.take("late") == []
    assert "dated 2026-03-02, far ahead of the clock" in caplog.text


def test_events_that_all_lie_in_the_future_close_windows_as_any_others_do():
    days = [(400 + 30 * n) * 86_400 for n in range(4)]
    with Bench(Window(size="1d")) as bench:
        bench.send("in", *map(at, days))
        assert [start for start, *_ in spans(bench.take("out"))] == days[:3]


@pytest.mark.parametrize("pause", ["0s", "10m"])
@pytest.mark.parametrize("odd", [[0], [0, 1, 86_400]])
@pytest.mark.parametrize("kind", [{"size": "1m"}, {"size": "1m", "slide": "30s"}, {"gap": "40s"}])
def test_first_events_far_in_the_future_make_nothing_late(kind, odd, pause):
    def windows_of(*lots):
        with Bench(Window(**kind)) as bench:
            for lot in lots:
                bench.send("in", *map(at, lot))
                bench.advance(pause)
                bench.restart()
            assert bench.finish()
            assert bench.dead_letters == []
            return spans(bench.take("out"))

    wrong, right = [9000 * 86_400 + second for second in odd], [0, 10, 20, 60, 130]
    assert windows_of(wrong, right) == windows_of(wrong) + windows_of(right)
    assert windows_of(wrong + right) == windows_of(wrong, right)


def test_a_stray_old_event_in_a_forecast_is_the_one_that_is_late():
    with Bench(Window(size="1d")) as bench:
        hours = [400 * 86_400 + 3600 * hour for hour in range(24)]
        bench.send("in", *map(at, [*hours[:12], 0, *hours[12:]]))
        assert bench.finish()
        assert [count for *_, count in spans(bench.take("out"))] == [24]
        assert bench.take("late") == [at(0)]


def test_a_first_event_far_in_the_future_does_not_blind_a_dedupe():
    with Bench(Dedupe(key="k", within="1m", time_field="time")) as bench:
        bench.send("in", at(9000 * 86_400, k=1), at(0, k=1), at(1, k=2), at(2, k=1), at(3, k=2))
        assert bench.take("duplicate") == [at(2, k=1), at(3, k=2)]
