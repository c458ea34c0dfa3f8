import asyncio

import pytest

from flowkit import Call, RunError, Unit
from flowkit.testing import Bench
from flowkit_units import Filter, Job, Map, Scheduler, Tick
from tests.parts import Echo, Numbers, Relay, Silence, Text, collect, flow_of


def test_a_failing_event_leaves_as_it_entered_and_the_rest_go_on():
    bench = Bench(Map(set={"a": "1", "half": "1 / n"}))
    bench.send("in", {"n": 2}, {"n": 0}, {}, {"n": 4})
    assert [event["half"] for event in bench.take("out")] == [0.5, 0.25]
    assert bench.take("error") == [
        {
            "n": 0,
            "error": "division by zero",
            "exception": "ZeroDivisionError",
            "error_unit": "Map",
        },
        {"error": 'missing field "n"', "exception": "KeyError", "error_unit": "Map"},
    ]


def test_only_a_failure_that_nothing_takes_is_a_dead_letter(caplog):
    units = {"Go": Tick(), "Bad": Map(set={"y": "x"}), "Catch": Relay()}
    assert flow_of("Go -> Bad", "Bad.error -> Catch", **units).run().dead_letters == []
    assert [each["error_unit"] for each in flow_of("Go -> Bad", **units).run().dead_letters] == [
        "Bad"
    ]
    [report] = caplog.messages
    assert report.startswith("Dead letter at Bad") and 'KeyError: missing field "x"' in report


@pytest.mark.parametrize(
    "unit", [Map(set={"y": "1 / (counter - 1)"}), Job(call=lambda tick: 1 / (tick["counter"] - 1))]
)
def test_the_report_of_a_dead_letter_names_its_tick(unit, caplog, tmp_path):
    days = Scheduler(cron="@daily", timezone="Asia/Tokyo", start="2001-01-01", limit=3)
    flow_of("Days -> Bad", Days=days, Bad=unit).run(state=tmp_path / "state.db")
    assert caplog.messages == [
        "Dead letter at Bad (tick 2001-01-02T00:00:00+09:00): ZeroDivisionError: division by zero"
    ]


def test_reports_of_dead_letters_are_rate_limited(caplog):
    result = flow_of("A -> B", A=Numbers(count=5000, batch=1000), B=Filter(when="x")).run()
    assert len(result.dead_letters) == 5000
    assert 10 <= len(caplog.messages) < 100


def test_a_report_names_the_file_and_line(caplog):
    lines = [b'{"n": 1}\n', b"\n", b"{oops\n", b'{"n": 0}\n']
    result = flow_of("A -> B", A=Text(lines=lines), B=Map(set={"m": "1 / n"}, keep="m")).run()
    assert result.dead_letters[0]["line"] == 3
    assert "in, line 3" in caplog.messages[0]
    assert "(in, line 4)" in caplog.messages[1]


def test_on_error_gets_a_copy_of_each_dead_letter_but_its_own():
    flow = flow_of(
        "Go -> Bad",
        settings={"on_error": "Alert.in"},
        Go=Tick(),
        Bad=Map(set={"y": "x"}),
        Alert=Map(set={"z": "missing"}),
    )
    result = flow.run()
    assert [each["error_unit"] for each in result.dead_letters] == ["Bad", "Alert"]
    assert result.counts["Alert"]["in"] == 1


def test_the_run_stops_at_the_limit_of_dead_letters(tmp_path):
    limits = {"limits": {"dead_letters": 25}}
    flow = flow_of("A -> B", settings=limits, A=Numbers(count=10**9), B=Filter(when="x"))
    with pytest.raises(RunError, match="25 dead letters"):
        flow.run(state=tmp_path / "state.db")


def test_a_cycle_runs_until_its_condition_ends_it():
    flow = flow_of(
        "Go -> Add -> Again -> Add",
        Go=Tick(fields={"n": 0}),
        Add=Map(set={"n": "n + 1"}),
        Again=Filter(when="n < 999"),
    )
    assert list(flow.events("Again.discarded")) == [{"n": 999}]


def test_an_event_that_circles_for_ever_becomes_a_dead_letter():
    result = flow_of(
        "Go -> Add -> Add", Go=Tick(fields={"n": 0}), Add=Map(set={"n": "n + 1"})
    ).run()
    assert [(each["n"], each["exception"]) for each in result.dead_letters] == [
        (1000, "CycleError")
    ]


@pytest.mark.parametrize("loop", ["A -> B -> A", "A -> A"])
def test_a_cycle_that_multiplies_its_events_stops_the_run(loop):
    links = ["Go -> A", loop, "A -> C -> A"]
    limits = {"limits": {"dead_letters": 1000}}
    flow = flow_of(*links, settings=limits, Go=Tick(), A=Relay(), B=Relay(), C=Relay())
    with pytest.raises(RunError, match="dead letters"):
        flow.run()


class Ledger(Unit):
    def on_in(self, event):
        self.ctx.emit("out", event)

    on_other = on_in


@pytest.mark.parametrize(
    "links",
    [
        ["A -> Odd -> Long -> End.in", "Odd.discarded -> End.other"],
        ["A -> Odd -> Long -> End.in", "A -> Even -> End.other"],
        ["A -> Odd -> End", "Odd.discarded -> Long -> Even -> End", "Even.discarded -> End.other"],
    ],
)
def test_events_that_part_for_two_inputs_of_one_unit_keep_their_order(links):
    units = {"Odd": Filter(when="n % 2"), "Even": Filter(when="not n % 2"), "Long": Relay()}
    flow = flow_of(*links, A=Numbers(count=50), End=Ledger(), **units)
    assert [event["n"] for event in flow.events("End")] == list(range(50))


def test_events_that_went_one_by_one_go_on_in_batches_where_no_more_ways_meet():
    class Sizes(Unit):
        def batch_in(self, events):
            self.ctx.emit("out", {"numbers": [event["n"] for event in events]})

    links = ["A -> Odd -> End.in", "Odd.discarded -> End.other", "End -> Sizes"]
    units = {"Odd": Filter(when="n % 2"), "End": Ledger(), "Sizes": Sizes()}
    flow = flow_of(*links, A=Numbers(count=3000, batch=1500), **units)
    flow.add("Beside", Sizes()).link("A -> Beside")
    beside, after = collect(flow, "Beside"), collect(flow, "Sizes")
    flow.run()
    batches = [event["numbers"] for event in after]
    assert [len(event["numbers"]) for event in beside] == [1500, 1500]
    assert list(map(len, batches)) == [1024, 476] * 2
    assert [n for batch in batches for n in batch] == list(range(3000))


def test_they_stay_one_by_one_until_the_last_meeting():
    links = ["A -> Odd -> End.in", "Odd.discarded -> End.other", "End -> Last", "A -> Last"]
    units = {"Odd": Filter(when="n % 2"), "End": Ledger(), "Last": Relay()}
    flow = flow_of(*links, "A -> End.other", A=Numbers(count=9), **units)
    assert [event["n"] for event in flow.events("Last")] == sorted([*range(9)] * 3)


def test_sent_events_keep_their_order_through_such_a_fork():
    links = ["Odd -> End.in", "Odd.discarded -> End.other"]
    bench = Bench(flow_of(*links, Odd=Filter(when="n % 2"), End=Ledger()))
    bench.send("Odd", *({"n": n} for n in range(9)))
    assert [event["n"] for event in bench.take("End")] == list(range(9))


def test_a_dry_run_does_not_blame_a_unit_for_the_result_it_lacks(caplog):
    units = {"Go": Tick(), "Work": Job(call=print), "Use": Map(set={"a": "result.b"})}
    assert flow_of("Go -> Work -> Use", **units).run(dry_run=True).dead_letters == []
    assert 'needs "result"' in caplog.text


def test_sources_take_turns():
    flow = flow_of("A -> C", "B -> C", A=Numbers(count=10**9), B=Numbers(count=30), C=Relay())
    first = [event["n"] for event, _ in zip(flow.events("C"), range(60), strict=False)]
    assert sorted(first) == sorted([*range(30)] * 2)


def test_a_source_waits_while_a_queue_after_it_is_full():
    class Watchful(Call):
        async def perform(self, event):
            await asyncio.sleep(0)
            ahead.append(len(emitted) - event["n"])

    ahead = []
    limits = {"limits": {"queued_events": 20}}
    flow = flow_of("A -> B -> C", settings=limits, A=Numbers(count=300), B=Relay(), C=Watchful())
    emitted = collect(flow, "A")
    assert flow.run().finished
    assert len(ahead) == 300
    assert max(ahead) < 30


def test_finish_comes_after_calls_upstream_have_ended():
    class Total(Unit):
        def open(self):
            self.total = 0

        def on_in(self, event):
            self.total += event["n"]

        def finish(self):
            self.ctx.emit("out", {"n": self.total})

    flow = flow_of("A -> B -> C -> D", D=Total(), C=Total(), B=Echo(), A=Numbers(count=100))
    assert list(flow.events("D")) == [{"n": 4950}]


def test_a_timer_counts_from_the_last_event_across_a_restart():
    bench = Bench(Silence(key="pump"), at="2026-03-01T09:00:00Z")
    bench.send("in", {"pump": "north"})
    bench.advance("4m")
    bench.send("in", {"pump": "north"})
    bench.restart()
    bench.advance("299s")
    assert bench.take("out") == []
    bench.advance("1s")
    assert bench.take("out") == [{"key": "north", "seen": 2}]


def test_timers_of_one_instant_fire_in_the_order_they_were_set():
    keys = [str(number) for number in range(3000, 0, -1)]
    bench = Bench(Silence(key="k"))
    bench.send("in", *({"k": key} for key in keys))
    bench.restart(after="1h")
    assert [event["key"] for event in bench.take("out")] == keys


def test_a_full_table_fails_only_the_events_with_new_keys():
    bench = Bench(flow_of(settings={"limits": {"keys": 2}}, A=Silence(key="k")))
    bench.send("A.in", {"k": 1}, {"k": 2}, {"k": 3}, {"k": 1})
    assert [(each["k"], "limits.keys" in each["error"]) for each in bench.dead_letters] == [
        (3, True)
    ]


def test_a_secret_is_scrubbed_from_error_events_logs_and_state(monkeypatch, tmp_path, caplog):
    class Leaky(Unit):
        token: str

        def on_in(self, event):
            self.ctx.table("seen", str).put("last", f"Bearer {self.token}")
            raise ValueError(f"refused {self.token}")

    monkeypatch.setenv("TOKEN", "hunter2/hunter2")
    flow = flow_of("Go -> Bad", Go=Tick(), Bad=Leaky(token="#{env:TOKEN}"))
    assert flow.run(state=tmp_path / "state.db").dead_letters[0]["error"] == "refused ***"
    assert "hunter2" not in caplog.text
    assert not any(
        b"hunter2" in path.read_bytes() for path in tmp_path.glob("state.db*") if path.is_file()
    )
