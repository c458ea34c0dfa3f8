from datetime import timedelta

import pytest

from flowkit import FlowError
from flowkit.testing import Bench
from flowkit_units import Delay, Function, Tick
from tests.parts import collect, flow_of
from tests.units.time.rigs import minute, minutes


@pytest.mark.parametrize("by", ["5m", timedelta(minutes=5), "{{ wait }}m"])
def test_events_are_held_in_order_across_restarts(by):
    events = [{"n": n, "wait": 5, "big": 2**70} for n in range(12)]
    with Bench(Delay(by=by)) as bench:
        bench.send("in", *events[:11])
        bench.restart()
        bench.send("in", events[11])
        bench.restart("299s")
        assert (bench.take("out"), bench.status()["pending"]) == ([], 12)
        bench.advance("1s")
        bench.restart("1h")
        assert (bench.take("out"), bench.status()["pending"]) == (events, 0)
        assert bench.finish()


def test_an_event_leaves_once_for_each_instant_and_at_once_for_past_ones():
    with Bench(Delay(until="when", time_field="time")) as bench:
        bench.send("in", {"when": [minute(n) for n in (9, -1, 2, 5, 2, -3, 7)]})
        assert minutes(bench.take("out")) == [-3, -1]
        bench.advance("2m")
        assert minutes(bench.take("out")) == [2]
        bench.restart("6m")
        assert minutes(bench.take("out")) == [5, 7]
        assert not bench.finish()
        bench.advance("1m")
        assert minutes(bench.take("out")) == [9]


def test_until_may_be_a_list_of_expressions_and_instants():
    until = ["2026-01-01 09:05", "due - duration('1m')", minute(7), "2026-10-10"]
    with Bench(Delay(until=until, timezone="Asia/Tokyo", time_field="time")) as bench:
        bench.send("in", {"due": minute(3)})
        bench.advance("1h")
        assert minutes(bench.take("out")) == [2, 5, 7]


def test_a_key_is_replaced_with_all_its_instants():
    with Bench(Delay(until="when", key="id", time_field="time")) as bench:
        bench.send("in", {"id": 1, "when": [minute(1), minute(3)]})
        bench.restart("2m")
        bench.send("in", {"id": 1, "when": [minute(4), minute(5)]})
        bench.advance("2m")
        bench.send("in", {"id": 1, "when": minute(0)}, {"id": 1, "when": []})
        bench.restart("1h")
        assert minutes(bench.take("out")) == [1, 4, 0]


def test_cancel_drops_only_its_own_key_and_an_unknown_one_is_harmless():
    with Bench(Delay(by="1m", key=["shop", "id"])) as bench:
        bench.send("in", *({"shop": "a", "id": id} for id in (1, "1", True)))
        bench.restart()
        bench.send("cancel", {"shop": "a", "id": 1}, {"shop": "b", "id": "1"})
        bench.restart("1m")
        assert [repr(event["id"]) for event in bench.take("out")] == ["'1'", "True"]
        assert bench.dead_letters == []


@pytest.mark.parametrize(
    "bad",
    [{"id": 1}, {"id": 1, "when": [minute(-1), "soon"]}, {"when": minute(-1)}],
)
def test_a_bad_event_fails_and_leaves_the_held_one_alone(bad):
    good = {"id": 1, "when": minute(1)}
    with Bench(Delay(until="when", key="id")) as bench:
        bench.send("in", good, bad)
        bench.advance("1m")
        assert (bench.take("out"), len(bench.take("error"))) == ([good], 1)


@pytest.mark.parametrize("bad", [{"wait": "soon"}, {"wait": "1m", "value": {1}}])
def test_a_bad_event_in_a_long_batch_fails_alone(bad):
    good = [{"wait": "1m", "value": number} for number in range(80)]
    with Bench(Delay(by="{{ wait }}")) as bench:
        bench.send("in", *good[:40], bad, *good[40:])
        assert len(bench.take("error")) == 1
        bench.restart(after="1m")
        assert bench.take("out") == good


def test_cancel_needs_a_key():
    with Bench(Delay(by="1m")) as bench:
        bench.send("cancel", {})
        assert '"key"' in bench.take("error")[0]["error"]


def test_events_past_the_limit_fail_and_the_rest_are_kept():
    with Bench(flow_of(settings={"limits": {"keys": 2}}, Hold=Delay(by="1m"))) as bench:
        bench.send("Hold.in", {"n": 0}, {"n": 1}, {"n": 2})
        bench.advance("1m")
        assert bench.take("Hold.out") == [{"n": 0}, {"n": 1}]
        assert "limits.keys" in bench.dead_letters[0]["error"]


def test_under_due_it_waits_in_the_store_with_no_secret_in_its_key(wall, tmp_path, monkeypatch):
    monkeypatch.setenv("WAIT", "1234567ms")
    flow = flow_of(
        "Go -> Echo -> Hold",
        Go=Tick(),
        Echo=Function(call=lambda _: {"id": "1234567ms"}),
        Hold=Delay(by="#{env:WAIT}", key="id"),
    )
    result = flow.run(due=True, state=tmp_path / "state.db")
    assert result.next_due == wall.now + timedelta(milliseconds=1234567)
    assert not any(b"1234567ms" in path.read_bytes() for path in tmp_path.glob("state.db"))
    wall.move("1h")
    events = collect(flow, "Hold.out")
    assert flow.run(due=True, state=tmp_path / "state.db").finished
    assert events == [{"id": "1234567ms"}]


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({}, 'needs "by"'),
        ({"by": "1m", "until": "when"}, "cannot stand beside"),
        ({"by": 5}, "has no unit"),
        ({"until": "10/11/2026"}, "10/11/2026"),
        ({"until": ["when", "2026-02-30"]}, "2026-02-30"),
    ],
)
def test_bad_settings_are_refused(settings, problem):
    with pytest.raises(FlowError, match=problem):
        flow_of(Hold=Delay(**settings)).check()
