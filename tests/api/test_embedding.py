import asyncio
import signal
import threading

import pytest
import reactivex
from reactivex import operators
from reactivex.subject import Subject

import flowkit
from flowkit import FlowError, RunError, Unit
from flowkit_units import Filter, Map, Scheduler, Switch, Tick
from tests.parts import Echo, Numbers, Relay, collect, flow_of

WEEKDAYS = Scheduler(cron="0 9 * * 1-5", start="2026-01-01", end="2026-02-01")


def test_a_unit_is_an_iterable_of_events_in_both_kinds_of_loop():
    async def gather():
        return [tick async for tick in WEEKDAYS.events()]

    ticks = list(WEEKDAYS.events())
    assert [tick["counter"] for tick in ticks] == list(range(22))
    assert asyncio.run(gather()) == ticks


def test_an_iterator_runs_only_a_little_ahead_and_ends_with_its_reader():
    class Counting(Numbers):
        def pull(self):
            pulls.append(None)
            return super().pull()

        def close(self):
            closed.set()

    pulls, closed = [], threading.Event()
    for event in Counting(count=10**9).events():
        if event["n"] == 500:
            break
    assert closed.wait(30)
    assert len(pulls) < 70


def test_next_takes_one_event_at_a_time():
    events = Numbers(count=3).events()
    assert [next(events), *events] == [{"n": 0}, {"n": 1}, {"n": 2}]


def test_a_bad_unit_is_refused_before_iterating():
    with pytest.raises(FlowError, match=r"Scheduler\.cron"):
        Scheduler(cron="61 * * * *").events()


@pytest.mark.parametrize("first", [Relay(), Echo(concurrency=3)], ids=repr)
def test_units_are_operators(first):
    seen = []
    reactivex.from_iterable({"x": x} for x in range(50)).pipe(
        first.operator(), Map(set={"y": "10 // x"}).operator()
    ).subscribe(seen.append, on_completed=lambda: seen.append("end"))
    assert seen == [*({"x": x, "y": 10 // x} for x in range(1, 50)), "end"]


def test_a_flow_is_an_operator_from_its_first_unit_to_its_last():
    flow = flow_of("Odd -> Double", Double=Map(set={"x": "x * 2"}), Odd=Filter(when="x % 2"))
    doubled = reactivex.of({"x": 1}, {"x": 2}).pipe(flow.operator(), operators.to_list()).run()
    assert doubled == [{"x": 2}]


@pytest.mark.parametrize("ending", ["error", "not an event", "completed"])
def test_an_operator_ends_only_after_its_observer_has_returned(ending):
    source, calls = Subject(), []
    entered, ended = threading.Event(), threading.Event()

    def on_next(event):
        entered.set()
        calls.append("overlapped" if ended.wait(0.2) else "next")

    def on_end(error=None):
        calls.append("completed" if error is None else "error")
        ended.set()

    source.pipe(Echo().operator()).subscribe(on_next, on_end, on_end)
    source.on_next({"n": 1})
    assert entered.wait(60)
    if ending == "error":
        source.on_error(ValueError())
    elif ending == "completed":
        source.on_completed()
    else:
        source.on_next(1)
    assert ended.wait(60)
    assert calls == ["next", "completed" if ending == "completed" else "error"]


def test_an_operator_does_not_start_by_itself_and_passes_errors_on():
    source, seen = Subject(), []
    source.pipe(Tick(fields={"y": "{{ x }}"}).operator()).subscribe(seen.append, seen.append)
    source.on_next({"x": 1})
    source.on_error(failure := ValueError())
    assert seen == [{"y": 1}, failure]


def test_a_raising_observer_starves_nobody(caplog):
    flow = flow_of("A -> B", A=Numbers(count=3), B=Relay())
    flow.observe("A").subscribe(lambda event: 1 / 0)
    siblings, after = collect(flow, "A"), collect(flow, "B")
    flow.run()
    assert len(siblings) == len(after) == 3
    assert "observer of A.out failed" in caplog.text


def test_a_started_flow_takes_events_from_many_threads():
    flow = flow_of("A -> B -> C", A=Map(set={"y": "x"}), B=Map(remove="x"), C=Echo()).start()
    inner, last = collect(flow, "A"), collect(flow, "C")

    def send(first):
        for x in range(first, first + 200):
            flow.send("A.in", {"x": x})

    threads = [threading.Thread(target=send, args=(first,)) for first in (0, 200, 400)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert flow.wait().finished
    assert len(inner) == 600
    assert sorted(event["y"] for event in last) == list(range(600))
    with pytest.raises(RunError, match="not running"):
        flow.send("A", {})


def test_stop_reaches_a_scheduler_in_mid_backfill():
    flow = flow_of(Every=Scheduler(cron="* * * * * ?", start="1970-01-01"))
    flow.start().send("Every.stop", {})
    assert flow.wait(60).finished


def test_a_misspelt_port_is_refused_at_once():
    flow = flow_of(A=Relay())
    with pytest.raises(FlowError, match='Did you mean "out"'):
        flow.observe("A.outt")
    with pytest.raises(FlowError, match='no unit "B"'):
        flow.send("B", {})


def test_start_raises_what_keeps_the_flow_from_running():
    with pytest.raises(FlowError):
        flow_of(A=Filter()).start()


def test_async_with_runs_on_the_callers_loop_and_finishes_its_calls():
    class Where(Echo):
        async def perform(self, event):
            await asyncio.sleep(0.01)
            return {"loop": asyncio.get_running_loop()}

    async def main():
        async with flow:
            flow.send("A", {})
            flow.send("A", {})
        return asyncio.get_running_loop()

    flow = flow_of(A=Where())
    seen = collect(flow, "A")
    loop = asyncio.run(main())
    assert seen == [{"loop": loop}] * 2


def test_run_works_where_a_loop_is_already_running():
    async def cell():
        return flow_of(A=Numbers(count=5)).run()

    assert asyncio.run(cell()).counts == {"A": {"out": 5}}


def test_an_embedded_run_installs_no_signal_handler():
    class Look(Unit):
        def begin(self):
            during.extend(map(signal.getsignal, signals))

    signals, during = (signal.SIGINT, signal.SIGTERM), []
    flow_of(A=Look()).run()
    assert during == list(map(signal.getsignal, signals))


def test_every_public_name_is_there():
    assert all(hasattr(flowkit, name) for name in flowkit.__all__)
    assert not hasattr(flowkit, "Map")


@pytest.mark.parametrize("more", [[], ["Odd.discarded -> Aside"], ["Share.error -> Aside"]])
@pytest.mark.parametrize("output", ["Share.out", "Share.error", "Odd.out", "Odd.discarded"])
def test_an_operator_gives_what_a_run_gives(more, output):
    def flow():
        units = {"Odd": Filter(when="n % 2"), "Share": Map(set={"y": "6 // (n - 3)"})}
        return flow_of("Odd -> Share", *more, Aside=Aside(), **units)

    class Aside(Unit):
        def on_in(self, event):
            aside.append(event)

    aside = []
    expected = list(flow().add("Go", Numbers(count=8)).link("Go -> Odd").events(output))
    expected_aside, aside = aside, []
    events = reactivex.from_iterable({"n": n} for n in range(8))
    assert events.pipe(flow().operator("Odd", output), operators.to_list()).run() == expected
    assert aside == expected_aside


@pytest.mark.parametrize("port", ["out", "small", "error"])
@pytest.mark.parametrize("kind", ["step", "own"])
def test_an_operator_of_one_unit_gives_only_the_output_asked_for(kind, port, caplog):
    class Sorter(Unit):
        outputs = ("out", "small")

        def on_in(self, event):
            self.ctx.emit("out" if 6 // event["n"] < 3 else "small", event)

    unit = Sorter() if kind == "own" else Switch(cases={"out": "6 // n < 3", "small": "true"})
    events = reactivex.from_iterable({"n": n} for n in range(5))
    operator = flow_of(Sort=unit).operator("Sort", f"Sort.{port}")
    results = events.pipe(operator, operators.map(lambda x: x["n"]), operators.to_list()).run()
    assert results == {"out": [3, 4], "small": [1, 2], "error": [0]}[port]
    assert "by zero" in caplog.text


@pytest.mark.parametrize("unit", [Map(set={"y": "x"}), Relay(), Echo()], ids=repr)
def test_an_operator_names_what_is_not_an_event(unit):
    with pytest.raises(TypeError, match="an event is a dict, not int"):
        reactivex.of(1).pipe(unit.operator()).run()


def test_a_sender_may_go_on_changing_what_it_has_sent():
    async def main():
        async with flow:
            items = [1]
            flow.send("A", {"items": items})
            items.clear()

    flow = flow_of(A=Relay())
    seen = collect(flow, "A")
    asyncio.run(main())
    assert seen == [{"items": [1]}]


def test_a_stop_that_is_held_up_can_be_waited_for_again():
    flow, held, release = flow_of(A=Relay()), threading.Event(), threading.Event()
    flow.observe("A").subscribe(lambda _: (held.set(), release.wait()))
    flow.start().send("A", {})
    held.wait()
    with pytest.raises(TimeoutError):
        flow.stop(timeout=0.01)
    release.set()
    assert flow.stop().counts == {"A": {"in": 1, "out": 1}}


def test_one_unit_to_skip_needs_no_list():
    assert flow_of(Go=Tick()).run(skip="Go").counts == {"Go": {}}
