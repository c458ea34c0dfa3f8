"""`events()`, `operator()` and `over()` with state."""

import asyncio
import subprocess
import sys
from itertools import islice

import pytest
import reactivex
from reactivex import operators

import flowkit
from flowkit import RunError
from flowkit_units import Dedupe, Delay, Scheduler
from tests.parts import Echo, Numbers, Relay, flow_of, ns, numbers
from tests.processes import eventually


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def piped(unit, events, *more):
    steps = unit.operator(state="state.db"), *more, operators.to_list()
    return reactivex.from_iterable(events).pipe(*steps).run()


def test_an_iterator_goes_on_from_the_event_that_was_being_handled():
    def events():
        return flow_of("A -> B", A=Numbers(count=30_000), B=Relay()).events("B", state="state.db")

    async def gather():
        return [event async for event in events()]

    assert ns(islice(events(), 5)) == [0, 1, 2, 3, 4]
    with pytest.raises(ZeroDivisionError):
        [1 / (event["n"] - 700) for event in events()]
    assert ns(asyncio.run(gather())) == list(range(700, 30_000))
    assert ns(islice(events(), 1)) == [0]


def test_a_killed_loop_misses_no_tick(tmp_path):
    program = (
        "import os, sys, time; from flowkit_units import Scheduler\n"
        "ticks = Scheduler(cron='@daily', start='2001-01-01', limit=500)\n"
        "for tick in ticks.events(state='state.db'):\n"
        "    print(tick['counter'], flush=True)\n"
        "    if sys.argv[1] == str(tick['counter']): time.sleep(0.5); os.kill(os.getpid(), 9)\n"
    )
    first, second = (
        subprocess.run([sys.executable, "-c", program, last], capture_output=True).stdout.split()
        for last in ("300", "")
    )
    assert list(map(int, first)) == list(range(301))
    assert list(map(int, second)) == list(range(int(second[0]), 500))
    assert int(second[0]) <= 300


def test_a_script_may_end_while_its_iterator_is_open():
    program = (
        "from flowkit_units import Scheduler\n"
        "ticks = Scheduler(cron='@daily', start='2001-01-01').events(state='state.db')\n"
        "next(ticks)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)


def test_what_is_due_is_given_once():
    daily = Scheduler(cron="@yearly", start="2001-01-01")
    assert len(list(daily.events(state="state.db", due=True))) > 20
    assert list(daily.events(state="state.db", due=True)) == []
    assert list(daily.events(state="state.db", due=True, name="other"))


def test_an_operator_remembers_between_subscriptions():
    once = Dedupe(key="n", within="1d")
    assert piped(once, numbers(3)) == numbers(3)
    assert ns(piped(once, numbers(5))) == [3, 4]


def test_an_operator_keeps_what_it_holds_and_what_nobody_took():
    assert piped(Delay(by="1d"), numbers(3)) == []
    assert not flowkit.connect("Delay", state="state.db").status()["finished"]
    flow, source = flow_of(A=Echo()), reactivex.from_iterable(numbers(100))
    fed = reactivex.concat(source, reactivex.never())
    taken = fed.pipe(flow.operator(state="state.db"), operators.take(1), operators.to_list()).run()
    eventually(lambda: not flowkit.connect("test", state="state.db").is_running())
    rest = piped(flow, [{"n": "last"}])
    assert ns(taken + rest) == [*range(len(rest)), "last"]


def test_an_operator_whose_state_is_in_use_fails():
    flow = flow_of(A=Relay()).start(state="state.db")
    with pytest.raises(RunError, match="already running"):
        piped(flow, numbers(1))
    flow.stop()
