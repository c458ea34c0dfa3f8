from flowkit.testing import Bench
from flowkit_units import Join, Map
from tests.parts import Numbers, collect, flow_of


def test_events_pair_off_oldest_first_across_a_restart():
    with Bench(Join(key="id", within="1m")) as bench:
        bench.send("right", *({"id": 1, "paid": n} for n in range(12)))
        bench.restart()
        bench.send("left", *({"id": 1, "order": n} for n in range(11)), {"id": "1", "order": 99})
        assert bench.take("out") == [{"id": 1, "order": n, "paid": n} for n in range(11)]
        assert bench.finish()
        assert bench.take("unmatched") == [{"id": 1, "paid": 11}, {"id": "1", "order": 99}]


def test_no_field_is_overwritten():
    with Bench(Join(key="id")) as bench:
        bench.send("left", {"id": 1, "x": "a", "right_x": "b"})
        bench.send("right", {"id": 1, "x": "c", "y": "d"})
        assert bench.take("out") == [
            {"id": 1, "x": "a", "right_x": "b", "right_right_x": "c", "y": "d"}
        ]


def test_an_event_waits_for_just_under_within():
    with Bench(Join(key="id", within="1m", side_field="side")) as bench:
        bench.send("left", {"id": 1}, {"id": 2})
        bench.restart(after="59s")
        bench.send("right", {"id": 1})
        assert bench.take("unmatched") == []
        bench.advance("1s")
        assert bench.take("unmatched") == [{"id": 2, "side": "left"}]
        assert bench.take("out") == [{"id": 1}]
        assert bench.status()["held"] == 0


def test_an_event_that_cannot_be_stored_fails_alone():
    with Bench(Join(key="id")) as bench:
        bench.send("left", {"id": 1, "x": {1}}, {"id": 1, "x": 2})
        bench.send("right", {"id": 1})
        assert bench.take("out") == [{"id": 1, "x": 2}]
        assert "cannot store" in bench.take("error")[0]["error"]


def test_a_long_batch_waits_up_to_the_limit_and_without_its_bad_event():
    events = [{"id": number} for number in range(60)]
    with Bench(flow_of(settings={"limits": {"keys": 50}}, Pair=Join(key="id"))) as bench:
        bench.send("Pair.left", *events[:20], {"id": "bad", "value": {1}}, *events[20:40])
        bench.send("Pair.left", *events[40:])
        assert len(bench.dead_letters) == 11
        bench.restart()
        bench.send("Pair.right", *events)
        assert bench.take("Pair.out") == events[:50]


def test_in_event_time_two_sources_pair_however_fast_each_is_read():
    flow = flow_of(
        "A -> Early -> J.left",
        "B -> Later -> J.right",
        A=Numbers(count=100, batch=100),
        B=Numbers(count=100, batch=3),
        Early=Map(set={"t": "n"}),
        Later=Map(set={"t": "n + (9 if n < 50 else 10)"}),
        J=Join(key="n", within="10s", time_field="t"),
    )
    out, unmatched = collect(flow, "J.out"), collect(flow, "J.unmatched")
    flow.run()
    assert out == [{"n": n, "t": n, "right_t": n + 9} for n in range(50)]
    assert len(unmatched) == 100


def test_in_event_time_a_quiet_source_still_gives_up():
    with Bench(Join(key="id", within="1m", time_field="t")) as bench:
        bench.send("left", {"id": 1, "t": 1000})
        bench.advance("64s")
        assert bench.take("unmatched") == []
        bench.advance("1s")
        assert bench.take("unmatched") == [{"id": 1, "t": 1000}]


def test_keys_of_several_fields_pair_and_expire_after_a_restart():
    first, second = {"a": [1], "b": None}, {"a": 0.5, "b": "x"}
    with Bench(Join(key=["a", "b"], within="1m")) as bench:
        bench.send("left", first, second)
        bench.restart()
        bench.send("right", first)
        bench.advance("1m")
        assert (bench.take("out"), bench.take("unmatched")) == ([first], [second])
