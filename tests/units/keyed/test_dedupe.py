from flowkit.testing import Bench
from flowkit_units import Dedupe
from tests.parts import Numbers, collect, flow_of


def test_a_key_is_remembered_from_the_event_that_passed():
    with Bench(Dedupe(key="id", within="10m")) as bench:
        bench.send("in", {"id": 1, "n": 0}, {"id": "1", "n": 1}, {"id": 1.0, "n": 2})
        bench.restart(after="599s")
        bench.send("in", {"id": 1, "n": 3})
        bench.advance("1s")
        assert bench.status()["held"] == 0
        bench.send("in", {"id": 1, "n": 4})
        assert [event["n"] for event in bench.take("out")] == [0, 1, 4]
        assert [event["n"] for event in bench.take("duplicate")] == [2, 3]


def test_by_default_the_whole_event_is_the_key_and_with_no_fields_all_are_alike():
    events = {"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 2}
    for unit, passed in ((Dedupe(), 2), (Dedupe(key=[], within="1m"), 1)):
        with Bench(unit) as bench:
            bench.send("in", *events)
            assert len(bench.take("out")) == passed


def test_in_event_time_a_backlog_is_treated_as_it_was_live():
    with Bench(Dedupe(key="id", within="10s", time_field="t")) as bench:
        bench.send("in", *({"id": 1, "t": t} for t in (100, 109, 110, 105, 50, 119, 120)))
        assert [event["t"] for event in bench.take("out")] == [100, 110, 50, 120]


def test_in_event_time_a_long_file_needs_few_keys():
    unit = Dedupe(key="n", within="5s", time_field="n")
    flow = flow_of(
        "A -> D", A=Numbers(count=500, batch=99), D=unit, settings={"limits": {"keys": 5}}
    )
    out = collect(flow, "D.out")
    assert flow.run().finished
    assert len(out) == 500


def test_a_missing_key_and_a_full_table_fail_only_their_event():
    with Bench(flow_of(D=Dedupe(key="id"), settings={"limits": {"keys": 1}})) as bench:
        bench.send("D.in", {}, {"id": 1}, {"id": 2}, {"id": 1})
        assert [event["exception"] for event in bench.dead_letters] == ["KeyError", "OverflowError"]
        assert bench.take("D.out") == bench.take("D.duplicate") == [{"id": 1}]


def test_keys_that_come_and_go_between_checkpoints_fit_the_smallest_limit():
    unit = Dedupe(key="n", within="1s", time_field="n")
    with Bench(flow_of(D=unit, settings={"limits": {"keys": 1}})) as bench:
        bench.send("D.in", {"n": 10}, {"n": 11})
        bench.restart()
        bench.send("D.in", {"n": 11})
        assert bench.take("D.duplicate") == [{"n": 11}]


def test_many_keys_that_expire_at_different_times_are_restored_as_they_were():
    with Bench(Dedupe(key="n", within="10m")) as bench:
        for hundred in range(0, 1500, 100):
            bench.advance("1m")
            bench.send("in", *({"n": n} for n in range(hundred, hundred + 100)))
        bench.restart()
        bench.send("in", *({"n": n} for n in range(1500)))
        assert [event["n"] for event in bench.take("duplicate")] == list(range(500, 1500))
