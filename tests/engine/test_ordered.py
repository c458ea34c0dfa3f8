"""`ordered`: which events a call that waits for its retry holds back."""

import asyncio
from collections import Counter
from datetime import timedelta
from typing import ClassVar

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from flowkit import Call, CallError, FlowError, instant
from flowkit.testing import Bench
from flowkit_units import (
    Barrier,
    Generator,
    Http,
    Job,
    Repeater,
    Scheduler,
    Sink,
    TableSink,
    Window,
)
from tests.http_servers import HttpServer
from tests.parts import Echo, Numbers, collect, flow_of, ns

RETRY = {"max_retries": 3, "delay": "1m", "strategy": "fixed"}
START = instant("2026-01-01T00:00:00Z")


def flaky(batch=1, **call_settings):
    """A Call that fails an event's first `fails` attempts, and the `n` of each attempt."""
    made = []

    class Flaky(Call):
        batch_size: ClassVar[int] = batch

        async def perform(self, event):
            made.append(event["n"])
            if made.count(event["n"]) <= event.get("fails", 0):
                raise CallError("down", retry_after=timedelta(seconds=event.get("after", 0)))
            return event

        async def perform_batch(self, events):
            for event in events:
                await self.perform(event)
            return {}

    return Flaky(**{"retry": RETRY, **call_settings}), made


def events(customers, **first):
    return [{"n": n, "c": c, **({} if n else first)} for n, c in enumerate(customers)]


@pytest.mark.parametrize(
    ("ordered", "at_once", "later"),
    [(True, [], [0, 1, 2, 3]), ("c", [1, 3], [0, 2]), (False, [1, 2, 3], [0])],
)
@pytest.mark.parametrize("killed", [False, True])
def test_a_retry_holds_back_only_its_own_values(ordered, at_once, later, killed):
    unit, made = flaky(ordered=ordered)
    with Bench(unit) as bench:
        bench.send("in", *events("abab", fails=1))
        if killed:
            bench.restart(after="10s")
        assert (ns(bench.take("out")), made) == (at_once, [0, *at_once])
        bench.advance("1m")
        assert (ns(bench.take("out")), made) == (later, [0, *at_once, *later])


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 4), st.booleans()), max_size=12),
    st.sampled_from([1, 3]),
)
def test_each_customer_is_served_as_if_alone(steps, concurrency):
    unit, _ = flaky(ordered="c", concurrency=concurrency)
    expected, left, free_at = {}, {}, Counter()
    with Bench(unit) as bench:
        for minute in range(4 * len(steps)):
            if minute < len(steps):
                customer, fails, killed = steps[minute]
                bench.send("in", {"n": minute, "c": customer, "fails": fails})
                free_at[customer] = max(free_at[customer], minute) + min(fails, 3)
                expected[minute] = (free_at[customer], "error" if fails > 3 else "out")
                if killed:
                    bench.restart()
            left |= {n: (minute, x) for x in ("out", "error") for n in ns(bench.take(x))}
            bench.advance("1m")
        assert bench.finish()
    assert left == expected


def test_a_slow_call_holds_back_no_other_and_equal_values_never_overlap():
    under_way, others_done = set(), asyncio.Event()

    async def call(event):
        assert event["c"] not in under_way
        under_way.add(event["c"])
        await (others_done.wait() if event["n"] == 0 else asyncio.sleep(0))
        under_way.remove(event["c"])
        if event["n"] == 5:
            others_done.set()

    with Bench(Job(call=call, ordered="c", concurrency=4)) as bench:
        bench.send("in", *events("abbabb"))
        out = ns(bench.take("out"))
    assert (out[:3], sorted(out[3:]), out.index(0) < out.index(3)) == ([1, 2, 4], [0, 3, 5], True)


def test_streaks_keep_each_customers_order():
    with Bench(Job(call=lambda event: None, ordered="c")) as bench:
        bench.send("in", *({"n": n, "c": n % 50} for n in range(2000)))
        out = bench.take("out")
    assert ns(sorted(out, key=lambda x: x["c"])) == sorted(range(2000), key=lambda n: n % 50)


def test_values_are_the_same_when_they_are_equal_and_a_missing_one_fails():
    with Bench(flaky(ordered=["c", "d"])[0]) as bench:
        first = {"n": 0, "c": 1, "d": {"x": [1], "y": 2}, "fails": 1}
        equal = {"n": 1, "c": 1.0, "d": {"y": 2, "x": [1]}}
        bench.send("in", first, equal, {"n": 2, "c": 1, "d": None}, {"n": 3, "c": 1})
        assert ns(bench.take("out")) == [2]
        assert [each["error"] for each in bench.take("error")] == ['missing field "d"']
    with pytest.raises(FlowError, match="names no field"):
        Bench(Echo(ordered=[]))


@pytest.mark.parametrize(("ordered", "at_once"), [("c", [1]), (False, [])])
def test_retry_after_holds_back_other_events_unless_there_are_fields(ordered, at_once):
    with Bench(flaky(ordered=ordered)[0]) as bench:
        bench.send("in", *events("ab", fails=1, after=600))
        bench.advance("599s")
        assert ns(bench.take("out")) == at_once
        bench.advance("1s")
        assert sorted(at_once + ns(bench.take("out"))) == [0, 1]


def test_a_page_that_waits_for_its_retry_gives_up_its_slot():
    def answer(request):
        n, page = int(request.query["n"]), int(request.query.get("page", 1))
        if (n, page) == (0, 2) and not any(x.query["n"] == "1" for x in server.requests):
            return web.Response(status=503)
        return {"rows": [{"n": n}], "next": 2 if page == 1 else None}

    paged = {"params": {"n": "{{ n }}"}, "items": "body.rows", "next": '{"page": body.next}'}
    with HttpServer(answer) as server:
        retry = {"max_retries": 500, "delay": "50ms", "strategy": "fixed"}
        get = Http(url=server.url, ordered="n", retry=retry, **paged)
        flow = flow_of("Go -> Get", Go=Numbers(count=2), Get=get)
        out = collect(flow, "Get.out")
        assert flow.run().dead_letters == []
    assert sorted(ns(out)) == [0, 0, 1, 1]


def test_skip_drops_an_event_whose_values_have_a_call():
    with Bench(flaky(ordered="c", on_busy="skip")[0]) as bench:
        bench.send("in", *events("a", fails=1))
        bench.send("in", {"n": 1, "c": "a"}, {"n": 2, "c": "b"})
        assert (ns(bench.take("skipped")), ns(bench.take("out"))) == ([1], [2])


def test_a_batch_that_waits_for_its_retry_holds_back_only_its_own_values():
    with Bench(flaky(batch=4, ordered="c")[0]) as bench:
        bench.send("in", *events("ab", fails=1))
        bench.send("in", *events("..cacb")[2:])
        bench.restart()
        bench.send("in", {"n": 6, "c": "c"})
        assert ns(bench.take("out")) == [2, 4, 6]
        bench.advance("1m")
        assert ns(bench.take("out")) == [0, 1, 3, 5]


@pytest.mark.parametrize("ordered", [False, "c"])
def test_a_table_with_a_key_must_keep_each_keys_order(ordered):
    Bench(TableSink(table="t", key=["id", "d"], ordered="d")).close()
    with pytest.raises(FlowError, match="overwrite a newer"):
        Bench(TableSink(table="t", key=["id", "d"], ordered=ordered))


@pytest.mark.parametrize(("was", "now"), [(True, "c"), ("c", True), (False, "absent")])
def test_an_edit_of_the_setting_loses_no_call(was, now):
    unit, _ = flaky(ordered=was)
    with Bench(unit) as bench:
        bench.send("in", *events("abab", fails=2))
        bench.restart(edited=type(unit)(ordered=now, retry=RETRY))
        bench.advance("2m")
        assert sorted(ns(bench.take("out"))) == [0, 1, 2, 3]


@pytest.mark.parametrize("ordered", ["c", False])
def test_a_window_waits_for_a_call_that_was_overtaken(ordered):
    count = Window(size="10s", time_field="at", aggregate={"size": "count()"}, idle=None)
    with Bench(flow_of("Send -> Count", Send=flaky(ordered=ordered)[0], Count=count)) as bench:
        for event in events("abbb", fails=1):
            bench.send("Send.in", {**event, "at": START + timedelta(seconds=7 * event["n"])})
            bench.restart()
        assert bench.take("Count.out") == []
        bench.advance("1m")
        assert [window["size"] for window in bench.take("Count.out")] == [2, 1]
        assert bench.take("Count.late") == []


def first_tick_is_down(event):
    return event["counter"] > 0


def test_each_tick_ends_and_passes_a_barrier_by_itself():
    flow = flow_of(
        "Every -> Twice -> Send -> Both",
        Every=Generator(every="10s", start=START, end=START + timedelta(seconds=25)),
        Twice=Repeater(times=2),
        Send=Job(call=first_tick_is_down, ordered="counter", retry=RETRY),
        Both=Barrier(),
    )
    with Bench(flow) as bench:
        bench.advance("30s")
        bench.restart()
        assert [(x["counter"], x["count"]) for x in bench.take("Both.out")] == [(1, 2), (2, 2)]
        assert [tick["state"] for tick in bench.history()] == ["running", "ok", "ok"]
        bench.advance("1h")
        assert [tick["counter"] for tick in bench.take("Both.failed")] == [0]


def test_in_a_catch_up_a_retry_holds_back_no_other_customers_output(tmp_path):
    flow = flow_of(
        "Hourly -> Send -> Out",
        Hourly=Scheduler(cron="@hourly"),
        Send=Job(call=first_tick_is_down, ordered="counter", retry=RETRY),
        Out=Sink(path=str(tmp_path / "out.jsonl")),
    )
    with Bench(flow, at="2026-01-01T00:30:00Z") as bench:
        bench.restart(after="4h")
        assert [event["counter"] for event in bench.take("Out.done")] == [1, 2, 3]


def test_a_stop_without_state_fails_the_calls_that_are_left():
    retry = {"max_retries": 1, "delay": "1h"}
    send = Job(call=lambda event: event["n"] > 0, ordered=False, retry=retry)
    flow = flow_of("Go -> Send", Go=Numbers(count=3), Send=send)
    flow.observe("Send.out").subscribe(lambda event: event["n"] == 2 and flow.stop())
    assert ns(flow.run().dead_letters) == [0]
