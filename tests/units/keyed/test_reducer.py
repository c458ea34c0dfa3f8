from flowkit.testing import Bench
from flowkit_units import Reducer


def totals(**more):
    update = {"total": "total + x", "double": "total * 2"}
    return Reducer(key="k", initial={"total": 0}, update=update, **more)


def test_each_key_has_a_state_that_survives_a_restart():
    with Bench(totals()) as bench:
        bench.send("in", {"k": "a", "x": 1}, {"k": "b", "x": 5})
        bench.restart()
        bench.send("in", {"k": "a", "x": 2})
        assert bench.take("out")[-1] == {"k": "a", "x": 2, "total": 3, "double": 6}


def test_get_and_reset():
    with Bench(totals()) as bench:
        bench.send("in", {"k": "a", "x": 1}, {"k": "b", "x": 5})
        bench.send("reset", {"k": "a"}, {"k": "unknown"})
        bench.send("get", {"k": "a"}, {"k": "b"})
        assert bench.take("current") == [
            {"k": "a", "total": 0},
            {"k": "b", "total": 5, "double": 10},
        ]
        assert bench.status()["keys"] == 1


def test_an_update_that_fails_half_way_changes_nothing():
    unit = Reducer(initial={"n": 0, "sum": 0}, update={"n": "n + 1", "sum": "sum + x"})
    with Bench(unit) as bench:
        bench.send("in", {"x": 1}, {"x": "one"}, {"x": 2})
        assert bench.take("out")[-1] == {"x": 2, "n": 2, "sum": 3}
        assert len(bench.take("error")) == 1


def test_names_that_both_the_event_and_the_state_have():
    update = {"count": "count + input.count", "level": "level"}
    with Bench(Reducer(initial={"count": 0, "since": "{{ level }}"}, update=update)) as bench:
        bench.send("in", {"count": 2, "level": 7}, {"count": 3, "level": 8})
        assert bench.take("out")[-1] == {"count": 5, "level": 8, "since": 7}


def test_a_quiet_key_is_forgotten():
    with Bench(totals(forget_after="1m")) as bench:
        for wait in ("59s", "59s", "60s", "0s"):
            bench.send("in", {"k": "a", "x": 1})
            bench.advance(wait)
        assert [event["total"] for event in bench.take("out")] == [1, 2, 3, 1]
        assert bench.finish()


def test_a_state_that_cannot_be_stored_fails_its_event():
    with Bench(Reducer(initial={"last": 0}, update={"last": "x"})) as bench:
        bench.send("in", {"x": [1]}, {"x": {2}})
        bench.restart()
        bench.send("get", {})
        assert bench.take("current") == [{"last": [1]}]
        assert bench.take("error")[0]["error"] == "cannot store a value of type set (at last)"


def test_a_busy_key_does_not_keep_a_quiet_one_from_being_forgotten():
    with Bench(totals(forget_after="1m")) as bench:
        bench.send("in", {"k": "quiet", "x": 1})
        bench.advance("30s")
        bench.send("in", *[{"k": "busy", "x": 1}] * 5000)
        bench.advance("30s")
        assert bench.status()["keys"] == 1
        bench.restart(after="30s")
        assert bench.status()["keys"] == 0
