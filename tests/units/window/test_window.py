from datetime import timedelta
from decimal import Decimal

import pytest

from flowkit import FlowError, instant
from flowkit.testing import Bench
from flowkit_units import Window
from tests.parts import Text, collect, flow_of

START = 1_767_225_600  # 2026-01-01T00:00:00Z


def at(seconds, **fields):
    return {"time": START + seconds, **fields}


def spans(events):
    """The start and end of each window in seconds, and its other values."""
    return [
        (
            *(event[bound].timestamp() - START for bound in ("start", "end")),
            *(value for name, value in event.items() if name not in ("start", "end")),
        )
        for event in events
    ]


def results(unit, *events):
    with Bench(unit) as bench:
        bench.send("in", *events)
        assert bench.finish()
        return bench.take("out"), [event["error"] for event in bench.take("error")]


def test_a_window_closes_when_event_time_reaches_its_end():
    with Bench(Window(size="1m", key="host")) as bench:
        bench.send("in", at(0, host="b"), at(30, host="a"), at(59.999, host="b"))
        assert bench.take("out") == []
        bench.send("in", at(60, host="a"))
        bounds = {"start": instant(START), "end": instant(START + 60)}
        assert bench.take("out") == [
            {"host": "a", **bounds, "count": 1},
            {"host": "b", **bounds, "count": 2},
        ]


def test_lateness_keeps_a_window_open_and_an_unlinked_late_event_is_a_dead_letter():
    with Bench(Window(size="1m", lateness="10s")) as bench:
        bench.send("in", at(5), at(69), at(6), at(70), at(7))
        assert spans(bench.take("out")) == [(0, 60, 2)]
        assert bench.take("late") == [at(7)]
        assert [letter["time"] for letter in bench.dead_letters] == [START + 7]


def test_the_first_late_event_is_explained(caplog):
    lines = [b'{"time": %d}\n' % second for second in (70, 7, 8)]
    flow_of("In -> W", In=Text(lines=lines), W=Window(size="1m")).run()
    assert caplog.text.count('"lateness"') == 1
    assert "1970-01-01T00:00:07+00:00 came after its window had closed" in caplog.text


def test_every_aggregate():
    names = ("count", "sum", "min", "max", "mean", "first", "last", "collect", "distinct")
    aggregate = {name: f"{name}(x)" for name in names}
    aggregate |= {"rows": "count()", "big": "COUNT(x == 4)", "half": "sum((x or 0) / 2)"}
    events = at(3, x=4), at(1, x=1), at(2, x=None), at(4, x=1.0)
    out, errors = results(Window(size="1m", aggregate=aggregate), *events)
    assert errors == []
    assert spans(out) == [(0, 60, 3, 6, 1, 4, 2, 1, 1, [1, None, 4, 1], [1, None, 4], 4, 1, 3)]


def test_aggregates_can_be_combined():
    aggregate = {
        "año": "round(mean(x * len('ñ')), #{DIGITS})",
        "rows": "COUNT(*)",
        "kinds": "len(distinct(x))",
        "spread": "(max(max(x, 0))\n - min(x)) / sum(x)",
    }
    unit = Window(size="1m", aggregate=aggregate)
    with Bench(flow_of(W=unit, settings={"variables": {"DIGITS": 1}})) as bench:
        bench.send("W.in", at(1, x=1), at(2, x=1), at(3, x=3), at(61, x=0))
        bench.restart()
        assert bench.finish()
        assert spans(bench.take("W.out")) == [(0, 60, 1.7, 3, 2, 0.4)]
        [failed] = bench.take("W.error")
        assert (failed["exception"], failed["rows"]) == ("ZeroDivisionError", 1)


def test_sums_of_decimals_durations_and_nothing():
    unit = Window(size="1m", key="k", aggregate={"sum": "sum(x)", "mean": "mean(x)"})
    hour = timedelta(hours=1)
    values = ("a", Decimal("0.10")), ("a", 0.2), ("b", hour), ("b", 3 * hour), ("c", None)
    out, _ = results(unit, *(at(1, k=k, x=x) for k, x in values))
    assert [span[3:] for span in spans(out)] == [
        (Decimal("0.30"), Decimal("0.15")),
        (4 * hour, 2 * hour),
        (0, None),
    ]


def test_a_variable_in_an_aggregate_is_a_value():
    unit = Window(size="1m", aggregate={"n": "count(x == #{WORD})"})
    flow = flow_of(W=unit, settings={"variables": {"WORD": "x"}})
    with Bench(flow) as bench:
        bench.send("W.in", at(1, x="x"), at(2, x="y"))
        bench.finish()
        assert spans(bench.take("W.out")) == [(0, 60, 1)]


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (at(2, k="a", x="12"), 'sum: "12" is not a number'),
        (at(900, k="b", x="12"), 'sum: "12" is not a number'),
        (at(2, k="a", x=float("nan")), "nan is not a number"),
        (at(2, k="a", x=timedelta(1)), "durations and numbers"),
        (at(2, k=object(), x=1), "cannot be a key"),
        (at(2, k="a"), 'missing field "x"'),
        ({"time": "noon", "k": "a", "x": 1}, "is not a time"),
        ({"time": True, "k": "a", "x": 1}, "is not a time"),
        ({"time": "9999-12-31T23:59:59Z", "k": "a", "x": 1}, "9999"),
    ],
)
@pytest.mark.parametrize("kind", [{"size": "1m"}, {"gap": "1m"}])
def test_an_event_that_fails_changes_nothing(bad, reason, kind):
    unit = Window(**kind, key="k", aggregate={"n": "count()", "sum": "sum(x)"})
    good = at(1, k="a", x=1), at(3, k="a", x=2)
    out, [error] = results(unit, good[0], bad, good[1])
    assert reason in error
    assert out == results(unit, *good)[0]


def test_a_value_that_cannot_be_stored_or_compared_fails_its_event():
    unit = Window(size="1m", aggregate={"all": "collect(x)", "top": "max(y)"})
    events = at(1, x=1, y=1), at(2, x={1}, y=2), at(3, x=3, y="high"), at(4, x=4, y="10")
    out, errors = results(unit, *events)
    assert spans(out) == [(0, 60, [1], 1)]
    for error, reason in zip(errors, ("cannot store", "compared", "number(…)"), strict=True):
        assert reason in error


def test_keys_agree_exactly_when_their_values_are_equal():
    keys = 1, "1", True, 1.0, None, [1], [1.0], 1
    out, _ = results(Window(size="1m", key="k"), *(at(1, k=k) for k in keys))
    assert sorted((repr(event["k"]), event["count"]) for event in out) == [
        ("'1'", 1),
        ("1", 3),
        ("None", 1),
        ("True", 1),
        ("[1]", 2),
    ]


def test_times_may_be_spelt_in_any_mixture():
    times = [START + 1, (START + 2) * 1000, START + 3.5, str(START + 4), instant(START + 5)]
    times += ["2026-01-01T01:00:06+01:00", "2026-01-01 00:00:07", "01/Jan/2026:00:00:08 +0000"]
    events = [{"time": time} for time in times for _ in range(2)]
    out, errors = results(Window(size="1m"), *events, at(59.5), at(59.9999999))
    assert (spans(out), errors) == ([(0, 60, 17), (60, 120, 1)], [])


def test_days_run_from_midnight_to_midnight_in_the_zone():
    times = "2026-03-28T22:59Z", "2026-03-28T23:00Z", "2026-03-29 23:59", "2026-03-29T22:00Z"
    out, _ = results(Window(size="1d", timezone="Europe/Madrid"), *({"time": t} for t in times))
    assert [(e["start"].isoformat(), e["end"].isoformat(), e["count"]) for e in out] == [
        ("2026-03-28T00:00:00+01:00", "2026-03-29T00:00:00+01:00", 1),
        ("2026-03-29T00:00:00+01:00", "2026-03-30T00:00:00+02:00", 2),
        ("2026-03-30T00:00:00+02:00", "2026-03-31T00:00:00+02:00", 1),
    ]


def test_an_event_between_two_sessions_joins_them():
    with Bench(Window(gap="10s", lateness="20s")) as bench:
        bench.send("in", at(0), at(18), at(9), at(28), at(48))
        assert spans(bench.take("out")) == [(0, 28, 3)]


def test_count_windows_need_no_time_and_the_rest_comes_at_the_end():
    with Bench(Window(count=2, key="k", aggregate={"xs": "collect(x)"})) as bench:
        bench.send("in", *({"k": x % 2, "x": x} for x in range(3)))
        assert bench.take("out") == [{"k": 0, "start": None, "end": None, "xs": [0, 2]}]
        bench.advance("1d")
        bench.restart()
        assert bench.take("out") == []
        assert bench.finish()
        assert [event["xs"] for event in bench.take("out")] == [[1]]


def test_with_no_time_field_events_are_timed_as_they_arrive():
    with Bench(Window(size="1m", time_field=None)) as bench:
        bench.send("in", {}, {})
        bench.advance("65s")
        assert spans(bench.take("out")) == [(0, 60, 2)]


def test_the_key_limit_counts_only_open_windows():
    flow = flow_of(W=Window(size="1m", key="k"), settings={"limits": {"keys": 2}})
    with Bench(flow) as bench:
        bench.send("W.in", *(at(t, k=k) for t in (1, 61) for k in "abc"))
        bench.finish()
        assert [event["k"] for event in bench.take("W.out")] == list("abab")
        assert ["limits.keys" in event["error"] for event in bench.take("W.error")] == [True] * 2


def test_an_edit_closes_the_open_windows_as_they_were():
    class Live(Window):
        def endless(self):
            return True

    with Bench(Live(size="1m")) as bench:
        bench.send("in", at(1, x=5))
        bench.restart(edited=Live(size="2m", aggregate={"sum": "sum(x)"}))
        assert spans(bench.take("out")) == [(0, 60, 1)]
        bench.send("in", at(2, x=7))
        bench.restart()
        bench.finish()
        assert spans(bench.take("out")) == [(0, 120, 7)]


def test_undecoded_lines_give_the_same_windows_late_events_and_errors():
    rows = [(61, "1"), (62, "2"), (63, '"x"'), (5, "8"), (64, "null"), (65, "4.5"), (120, "1")]
    lines = [b'{"time": %d, "x": %s, "other": 1}\n' % (t, x.encode()) for t, x in rows]
    window = Window(size="1m", aggregate={"n": "count()", "sum": "sum(x)"})
    flow = flow_of("In -> W", In=Text(lines=lines), W=window)
    out, late, errors = (collect(flow, f"W.{port}") for port in ("out", "late", "error"))
    flow.run()
    assert [(event["n"], event["sum"]) for event in out] == [(4, 7.5), (1, 1)]
    assert late == [{"time": 5, "x": 8, "other": 1}]
    assert [event["time"] for event in errors] == [63]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, 'needs "size"'),
        ({"size": "1m", "count": 3}, "not both"),
        ({"size": "0s"}, "longer than no time"),
        ({"gap": "1m", "slide": "1s"}, "can slide"),
        ({"size": "1m", "slide": "2m"}, "in no window"),
        ({"size": "1m", "key": "end"}, 'its own "end"'),
        ({"size": "1m", "key": "count"}, 'already has a "count"'),
        ({"size": "1m", "aggregate": {"a": "avg(x)"}}, 'Did you mean "mean"'),
        ({"size": "1m", "aggregate": {"a": "sum(x) / y"}}, '"y" is outside any aggregate'),
        ({"size": "1m", "aggregate": {"a": "median(x)"}}, "There are: count, sum"),
        ({"size": "1m", "aggregate": {"a": "sum(x"}}, "cannot read"),
        ({"size": "1m", "aggregate": {"a": "sum()"}}, "needs a value"),
        ({"size": "1m", "aggregate": {"a": "sum(nothing(x))"}}, "nothing"),
    ],
)
def test_bad_settings_are_explained(settings, message):
    with pytest.raises(FlowError, match=message):
        flow_of(W=Window(**settings)).check()


def test_a_sliding_window_whose_parts_cannot_be_compared_fails_alone():
    unit = Window(size="20s", slide="10s", aggregate={"top": "max(x)"})
    out, [error] = results(unit, at(1, x=1), at(11, x="high"))
    assert spans(out) == [(-10, 10, 1), (10, 30, "high")]
    assert error == 'top: "high" cannot be compared with 1.'


def test_only_the_long_windows_with_both_parts_fail():
    unit = Window(size="20s", slide="1s", aggregate={"top": "max(x)"})
    out, errors = results(unit, at(1, x=1), at(5, x="high"))
    assert [(start, top) for start, _, top in spans(out)] == [
        *((start, 1) for start in range(-18, -14)),
        *((start, "high") for start in range(2, 6)),
    ]
    assert errors == ['top: "high" cannot be compared with 1.'] * 16


def test_a_long_sliding_sum_of_floats_is_the_same_after_restarts():
    def sums(restart_every):
        with Bench(Window(size="30s", slide="1s", aggregate={"sum": "sum(x)"})) as bench:
            for second in range(100):
                bench.send("in", at(second, x=0.1 * second**3))
                if not (second + 1) % restart_every:
                    bench.restart()
            bench.finish()
            return [window["sum"] for window in bench.take("out")]

    assert sums(7) == sums(1000)


def test_a_list_of_values_has_a_limit():
    unit = Window(size="1m", aggregate={"xs": "distinct(x)"})
    with Bench(flow_of(W=unit, settings={"limits": {"keys": 2}})) as bench:
        bench.send("W.in", *(at(1, x=x) for x in "abac"))
        bench.finish()
        assert spans(bench.take("W.out")) == [(0, 60, ["a", "b"])]
        assert [event["x"] for event in bench.take("W.error")] == ["c"]


@pytest.mark.parametrize("kind", [{"size": "1h"}, {"gap": "1h"}, {"count": 1000}])
def test_many_small_checkpoints_of_many_keys_fit_the_limit_and_are_restored(kind):
    flow = flow_of(W=Window(**kind, key="k"), settings={"limits": {"keys": 100}})
    with Bench(flow) as bench:
        for n in range(303):
            bench.send("W.in", at(n, k=n % 100))
        bench.restart()
        assert bench.finish()
        counts = {event["k"]: event["count"] for event in bench.take("W.out")}
        assert counts == {k: 4 if k < 3 else 3 for k in range(100)}


@pytest.mark.parametrize("kind", [{"size": "1s"}, {"gap": "1s"}])
def test_closed_windows_do_not_pile_up_past_the_limit_within_a_batch(kind):
    class Watched(Window):
        def pull(self):
            held.append(self.status()["open_windows"])
            return super().pull()

    held = []
    with Bench(flow_of(W=Watched(**kind), settings={"limits": {"keys": 10}})) as bench:
        bench.send("W.in", *map(at, range(200)))
        assert bench.finish()
        assert len(bench.take("W.out")) == 200
    assert max(held) <= 10


def test_an_event_counts_in_those_of_its_sliding_windows_that_are_still_open():
    with Bench(Window(size="30s", slide="10s")) as bench:
        bench.send("in", at(21), at(9), at(-1))
        assert bench.finish()
        assert spans(bench.take("out")) == [(0, 30, 2), (10, 40, 1), (20, 50, 1)]
        assert bench.take("late") == [at(-1)]


@pytest.mark.parametrize(
    "time",
    [
        "2026-01-01T00:00:59.9999999Z",
        "2026-01-01T00:00:59.99999\\u00399Z",
        "2026-01-01T00:00:59.1239999Z",
        "2026-01-01t00:00:59z",
        "2026-01-01 01:00:59+0100",
        "2026-01-01T00:00:59",
        "2026-01-01T00:00",
        "1767225659",
    ],
)
def test_a_time_in_an_undecoded_line_is_read_as_any_other(time):
    times = "2026-01-01T00:00:00Z", time, "2026-01-01T00:00:01Z"
    lines = [b'{"time": "%s"}\n' % each.encode() for each in times]
    flow = flow_of("In -> W", In=Text(lines=lines), W=Window(size="1m"))
    out = collect(flow, "W.out")
    assert not flow.run().dead_letters
    assert spans(out) == [(0, 60, 3)]


def test_a_time_that_something_else_reads_too_stays_text():
    lines = [b'{"time": "2026-01-01T00:00:00Z"}\n']
    flow = flow_of("In -> W", In=Text(lines=lines), W=Window(size="1m", key="time"))
    out = collect(flow, "W.out")
    flow.run()
    assert out[0]["time"] == "2026-01-01T00:00:00Z"


def test_local_times_keep_to_their_hours_when_the_clocks_change():
    times = "03-29 01:59", "03-29 02:30", "03-29 03:30", "10-25 02:10", "10-25 02:50", "10-25 03:00"
    unit = Window(size="1h", timezone="Europe/Madrid", lateness="1h")
    with Bench(unit, at="2027-01-01") as bench:
        bench.send("in", *({"time": f"2026-{time}"} for time in times))
        assert bench.finish()
        assert [(e["start"].isoformat()[11:], e["count"]) for e in bench.take("out")] == [
            ("01:00:00+01:00", 1),
            ("03:00:00+02:00", 2),
            ("02:00:00+02:00", 2),
            ("03:00:00+01:00", 1),
        ]
