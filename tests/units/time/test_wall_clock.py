"""The real loop, under a wall clock that stalls, jumps and runs backwards."""

import time
import tracemalloc
from contextlib import contextmanager
from datetime import timedelta

import pytest

from flowkit import instant
from flowkit_units import Scheduler, Tick
from tests.parts import collect, flow_of
from tests.units.time.rigs import counters, eventually, minute, minutes


@contextmanager
def running(unit):
    """Gives the ticks, and a function that has the engine look at the clock a few times."""
    flow = flow_of(Every=unit, Ping=Tick(autostart=False))
    ticks, pings = collect(flow, "Every.out"), collect(flow, "Ping.out")

    def look():
        for _ in range(3):
            pings.clear()
            flow.send("Ping.in", {})
            eventually(lambda: pings)

    flow.start()
    try:
        yield ticks, look
    finally:
        flow.stop()


def test_a_sleep_that_returns_early_does_not_fire_twice_around_the_hour(wall):
    wall.now = minute(60) - timedelta(milliseconds=1)
    with running(Scheduler(cron="@hourly")) as (ticks, look):
        before = wall.readings
        eventually(lambda: wall.readings > before + 100)  # each sleep ends before the hour
        assert ticks == []
        wall.move("1ms")
        eventually(lambda: ticks)
        wall.move("1ms")
        look()
        assert minutes(ticks) == [60]


def test_a_suspended_machine_does_not_oversleep_or_lose_a_tick(wall):
    with running(Scheduler(cron="@hourly", catch_up="none")) as (ticks, _):
        eventually(lambda: ticks)
        wall.move("3h")
        eventually(lambda: len(ticks) >= 4)
        assert minutes(ticks) == [0, 60, 120, 180]


def test_a_clock_set_back_repeats_nothing(wall):
    with running(Scheduler(cron="* * * * *", start=minute(-2))) as (ticks, look):
        eventually(lambda: len(ticks) == 3)
        for number in (-5, -1, 0, 1):
            wall.now = minute(number)
            look()
        assert minutes(ticks) == [-2, -1, 0, 1]


def test_a_clock_set_back_between_runs_repeats_nothing(wall, tmp_path):
    flow = flow_of(Every=Scheduler(cron="* * * * *"))
    fired = []
    for number in (0, 3, 1, 4):
        wall.now = minute(number)
        ticks = collect(flow, "Every.out")
        flow.run(due=True, state=tmp_path / "state.db")
        fired += minutes(ticks)
    assert fired == [0, 1, 2, 3, 4]


@pytest.mark.optimized
def test_a_jump_of_years_takes_constant_memory(wall):
    flow = flow_of(Every=Scheduler(cron="* * * * * ?"))

    def watch(tick):
        if tick["counter"] == 0:
            wall.move("20000d")
            tracemalloc.start()
        elif tick["counter"] == 50_000:
            flow.stop()

    flow.observe("Every.out").subscribe(watch)
    try:
        assert flow.run().counts["Every"]["out"] > 50_000
        assert tracemalloc.get_traced_memory()[1] < 4_000_000
    finally:
        tracemalloc.stop()


def test_a_wait_of_years_is_no_busy_loop(wall):
    with running(Scheduler(cron="0 0 29 2 *")) as (ticks, look):
        look()
        before = wall.readings
        time.sleep(0.2)
        assert wall.readings - before < 50
        wall.now = instant("2028-02-29")
        look()
        assert ticks == [{"time": wall.now, "counter": 0}]


@pytest.mark.optimized
def test_there_is_no_cap_on_missed_ticks(wall):
    with running(Scheduler(cron="* * * * * ?")) as (ticks, look):
        wall.move("1d")
        look()
        eventually(lambda: len(ticks) == 86_401)
        wall.move("1s")
        look()
        assert counters(ticks) == list(range(86_402))
        assert ticks[-1]["time"] == wall.now


def test_lateness_is_that_of_the_last_live_tick(wall):
    seen = []

    class Watched(Scheduler):
        def flush(self):
            super().flush()
            seen.append(self.status()["lateness"])

    with running(Watched(cron="* * * * *")) as (ticks, look):
        look()
        wall.move("62.5s")
        look()
    assert (len(ticks), seen[-1]) == (2, 2.5)
