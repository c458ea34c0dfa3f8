"""A Job's threads, timeouts and backlogs."""

import asyncio
import os
import subprocess
import sys
import threading
from contextvars import ContextVar

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowkit import Unit
from flowkit.testing import Bench
from flowkit_units import Job
from tests.parts import Numbers, Relay, awaited, collect, flow_of, ns, numbers
from tests.processes import eventually


def test_threads_are_reused():
    with Bench(Job(call=lambda: threading.current_thread().native_id)) as bench:
        bench.send("in", *numbers(20))
        assert len({event["result"] for event in bench.take("out")}) == 1


@pytest.fixture
def expire(monkeypatch):
    """From any thread, lets the newest long timeout run out. None does so by itself."""
    limits, timeout = [], asyncio.timeout

    def unlimited(seconds):
        if seconds < 10:  # the engine's own short waits
            return timeout(seconds)
        limits.append((asyncio.get_running_loop(), timeout(None)))
        return limits[-1][1]

    monkeypatch.setattr(asyncio, "timeout", unlimited)

    def expire():
        loop, limit = limits[-1]
        loop.call_soon_threadsafe(limit.reschedule, 0)

    expire.begun = limits
    return expire


def test_a_timed_out_function_keeps_its_slot_and_the_wait_is_not_held_against_the_next(expire):
    release, log = threading.Event(), []

    def work(event):
        log.append(f"start {event['n']}")
        if event["n"] == 0:
            expire()
            release.wait(60)
        log.append(f"end {event['n']}, with {len(expire.begun)} timed")

    flow = flow_of("Go -> Work", Go=Numbers(count=2), Work=Job(call=work, timeout="1m"))
    out = collect(flow, "Work.out")
    flow.observe("Work.error").subscribe(lambda _: threading.Timer(0.1, release.set).start())
    [letter] = flow.run().dead_letters
    assert (letter["n"], letter["exception"], ns(out)) == (0, "TimeoutError", [1])
    assert log == ["start 0", "end 0, with 1 timed", "start 1", "end 1, with 2 timed"]


def test_a_timed_out_function_still_makes_the_job_busy():
    release = threading.Event()
    with Bench(Job(call=lambda: release.wait(60), timeout="20ms", on_busy="skip")) as bench:
        bench.send("in", {"n": 0})
        bench.send("in", {"n": 1})
        assert (ns(bench.take("error")), ns(bench.take("skipped"))) == ([0], [1])
    release.set()


@pytest.mark.parametrize("due", [False, True])
def test_calls_behind_a_function_that_hangs_fail_and_are_kept(due, monkeypatch, tmp_path):
    monkeypatch.setattr("flowkit_units.code.job._SECONDS_UNTIL_HUNG", 0)
    release, calls = threading.Event(), []
    job = Job(call=lambda: calls.append(1) or release.wait(), timeout="200ms", concurrency=2)
    flow = flow_of("Go -> Work", Go=Numbers(count=50), Work=job)
    letters = flow.run(due=due, state=tmp_path / "s.db").dead_letters
    release.set()
    eventually(lambda: len(calls) >= 2)
    assert (ns(letters), len(calls)) == (list(range(50)), 2)
    assert all("still running" in letter["error"] for letter in letters[2:])


def test_one_function_that_hangs_leaves_the_other_slots_at_work(monkeypatch):
    monkeypatch.setattr("flowkit_units.code.job._SECONDS_UNTIL_HUNG", 0)
    release = threading.Event()

    def work(event):
        release.wait(0.05 if event["n"] else None)

    job = Job(call=work, timeout="1s", concurrency=2)
    letters = flow_of("Go -> Work", Go=Numbers(count=45), Work=job).run().dead_letters
    release.set()
    assert not any("still running" in letter["error"] for letter in letters)


def test_a_function_that_hangs_does_not_block_exit():
    program = """
import threading
from flowkit import Flow
from flowkit_units import Job, Tick
job = Job(call=lambda: threading.Event().wait(), timeout="50ms")
flow = Flow().add("Go", Tick()).add("Work", job).link("Go -> Work")
print(flow.run().dead_letters[0]["exception"])
"""
    ran = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=60
    )
    assert (ran.returncode, ran.stdout) == (0, "TimeoutError\n")


def test_sync_functions_run_side_by_side():
    together = threading.Barrier(3, timeout=60)
    with Bench(Job(call=lambda: together.wait(), concurrency=3)) as bench:
        bench.send("in", *numbers(6))
        assert ns(bench.take("out")) == list(range(6))


@pytest.mark.parametrize(("parallel", "here"), [(None, False), (False, True)])
def test_with_workers_a_sync_call_runs_elsewhere_and_its_conditions_here(parallel, here):
    job = Job(call=os.getpid, start_when=lambda: True, parallel=parallel)
    flow = flow_of("Go -> Work", Go=Numbers(count=1), Work=job)
    out = collect(flow, "Work.out")
    assert flow.run(workers=2).dead_letters == []
    assert [event["result"] == os.getpid() for event in out] == [here]


@pytest.fixture
def streaks(monkeypatch):
    """However slow the machine, a backlog's calls follow each other on the thread."""
    monkeypatch.setattr("flowkit.engine.calls.slots.SECONDS_PER_STREAK", 600)


@pytest.mark.usefixtures("streaks")
def test_a_backlog_of_quick_calls_leaves_in_batches():
    class Sizes(Unit):
        def batch_in(self, events):
            sizes.append(len(events))

    sizes = []
    with Bench(flow_of("Work -> Sizes", Work=Job(call=lambda: 1), Sizes=Sizes())) as bench:
        bench.send("Work.in", *numbers(1000))
        assert ns(bench.take("Work.out")) == list(range(1000))
    assert len(sizes) < 500


@settings(max_examples=60)
@given(st.lists(st.sampled_from([0, 0, 0, 1, 2, "async"]), max_size=30), st.integers(1, 3))
def test_a_backlog_keeps_its_order_through_failures_and_retries(plans, concurrency):
    calls = []

    def work(event):
        calls.append(n := event["n"])
        return awaited(event) if plans[n] == "async" else calls.count(n) > plans[n] and n + 1

    job = Job(call=work, concurrency=concurrency, retry={"max_retries": 1})
    with Bench(flow_of("Work -> Both", "Work.error -> Both", Work=job, Both=Relay())) as bench:
        bench.send("Work.in", *numbers(len(plans)))
        bench.advance("1h")
        outcomes = [(event["n"], event.get("result")) for event in bench.take("Both.out")]
    assert outcomes == [(n, None if plan == 2 else n + 1) for n, plan in enumerate(plans)]
    attempts = [n for n, plan in enumerate(plans) for _ in range(1 + (plan in (1, 2)))]
    assert (calls if concurrency == 1 else sorted(calls)) == attempts


def test_quick_results_do_not_wait_for_a_slow_call_behind_them():
    seen = threading.Event()
    job = Job(call=lambda event: event["n"] < 5 or seen.wait(60))
    flow = flow_of("Go -> Work", Go=Numbers(count=8), Work=job)
    flow.observe("Work.out").subscribe(lambda event: event["n"] == 4 and seen.set())
    assert flow.run().counts["Work"] == {"in": 8, "out": 8}


@pytest.mark.usefixtures("streaks")
def test_a_timeout_in_a_backlog_fails_the_call_that_hangs(expire):
    release = threading.Event()
    job = Job(call=lambda event: event["n"] != 3 or expire() or release.wait(), timeout="1m")
    flow = flow_of("Go -> Work", Go=Numbers(count=6), Work=job)
    out = collect(flow, "Work.out")
    flow.observe("Work.error").subscribe(lambda _: release.set())
    assert (ns(flow.run().dead_letters), ns(out)) == ([3], [0, 1, 2, 4, 5])


@pytest.mark.usefixtures("streaks")
def test_no_call_of_a_backlog_starts_after_a_stop_and_none_is_repeated(tmp_path):
    def work(event):
        calls.append(event["n"])
        if event["n"] == 3:
            flow.stop()

    calls = []
    flow = flow_of("Go -> Work", Go=Numbers(count=9), Work=Job(call=work))
    assert flow.run(state=tmp_path / "s.db").counts["Work"]["out"] == 4
    assert flow.run(state=tmp_path / "s.db").finished
    assert calls == list(range(9))


@pytest.mark.usefixtures("streaks")
def test_a_backlog_keeps_to_the_rate_limit():
    with Bench(Job(call=lambda: 1, rate_limit="1/s")) as bench:
        bench.send("in", *numbers(9))
        bench.advance("2s")
        assert ns(bench.take("out")) == [0, 1, 2]


def test_a_backlog_goes_through_the_perform_of_a_subclass():
    class Doubled(Job):
        async def perform(self, event):
            return await super().perform({"n": 2 * event["n"]})

    with Bench(Doubled(call=len)) as bench:
        bench.send("in", *numbers(4))
        assert ns(bench.take("out")) == [0, 2, 4, 6]


@pytest.mark.usefixtures("streaks")
def test_a_backlog_of_async_calls_shares_a_task_and_starts_in_order():
    async def work(event):
        calls.append(event["n"])
        tasks.add(asyncio.current_task())
        return event["n"] != 50

    calls, tasks = [], set()
    with Bench(Job(call=work, concurrency=3)) as bench:
        bench.send("in", *numbers(100))
        assert ns(bench.take("error")) == [50]
        assert ns(bench.take("out")) == [n for n in range(100) if n != 50]
    assert calls == list(range(100))
    assert len(tasks) < 20


@pytest.mark.usefixtures("streaks")
def test_an_async_call_sees_no_context_variable_of_the_one_before():
    user = ContextVar("user", default="nobody")

    async def work(event):
        before = user.get()
        user.set(event["n"])
        return before

    with Bench(Job(call=work)) as bench:
        bench.send("in", *numbers(5))
        assert [event["result"] for event in bench.take("out")] == ["nobody"] * 5


@pytest.mark.usefixtures("streaks")
def test_a_timeout_in_a_backlog_of_async_calls_fails_the_call_that_hangs(expire):
    async def work(event):
        return event["n"] != 3 or expire() or await asyncio.Event().wait()

    flow = flow_of("Go -> Work", Go=Numbers(count=6), Work=Job(call=work, timeout="1m"))
    out = collect(flow, "Work.out")
    assert (ns(flow.run().dead_letters), ns(out)) == ([3], [0, 1, 2, 4, 5])
