"""`add_unit`, `>>` and `every` build the draft that `add` and `link` do."""

from datetime import timedelta
from functools import partial
from zoneinfo import ZoneInfo

import pytest

from flowkit import Flow, FlowError, RunError, Schedule
from flowkit.model.periodic import EverySettings
from flowkit.model.settings import settings_of
from flowkit.testing import Bench
from flowkit_units import Filter, Function, Job, Join, Map, Scheduler, Sink, Switch, Tick, Window


def links_of(flow):
    return [str(link) for link in flow.draft.check().links]


def save(db, event):
    return f"{db} {event['n']}"


def is_big(event):
    return event["n"] > 1


def test_a_chain_adds_and_links_its_units():
    flow = Flow()
    start = flow.add_unit("Start", Tick(fields={"n": 2}))
    end = start >> Filter(when=is_big) >> Map(set={"m": "n"}) >> Job(call=partial(save, "main"))
    start.port("error") >> Sink()
    assert links_of(flow) == [
        "Start.out -> is_big.in",
        "is_big.out -> Map.in",
        "Map.out -> save.in",
        "Start.error -> Sink.in",
    ]
    assert list(flow.events(end)) == [{"n": 2, "m": 2, "result": "main 2"}]


def test_a_port_in_a_chain_belongs_to_the_side_that_has_it():
    flow, sink = Flow(), Sink()
    sort = flow.add_unit(Switch(cases={"big": is_big}))
    pair = flow.add_unit(Join(key="n", within="1m"))
    Tick() >> sort.port("big") >> pair.port("right") >> sink
    flow.unit("Switch").port("default") >> sink
    assert links_of(flow) == [
        "Tick.out -> Switch.in",
        "Switch.big -> Join.right",
        "Join.out -> Sink.in",
        "Switch.default -> Sink.in",
    ]


def test_units_that_keep_no_state_are_numbered():
    flow = Flow()
    end = flow.add_unit(Tick()) >> Filter(when="true") >> Filter(when=lambda event: True)
    end >> Function(call=lambda event: event) >> Function(call=lambda event: event)
    assert list(flow.draft.check().units) == [
        "Tick",
        "Filter",
        "Filter_2",
        "Function",
        "Function_2",
    ]


@pytest.mark.parametrize(
    ("one", "other", "name"),
    [
        (Sink(), Sink(), "Sink"),
        (Window(count=2), Window(count=3), "Window"),
        (Filter(when=is_big), Job(call=is_big), "is_big"),
        (Job(call="json:dumps"), Function(call="json:dumps"), "dumps"),
    ],
)
def test_a_clash_is_a_load_problem_if_either_keeps_state(one, other, name):
    flow = Flow()
    flow.add_unit(one) >> other
    with pytest.raises(FlowError, match=f"{name}: two units would have this name.*add_unit"):
        flow.check()


def test_a_bad_port_is_reported_by_the_checker_with_all_else():
    flow = Flow()
    flow.add_unit(Tick()).port("ot") >> Sink(pth="x")
    with pytest.raises(FlowError, match=r'(?s)Did you mean "path".*Did you mean "out"'):
        flow.check()


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (is_big, r"Write Function\(call=is_big\), or Job"),
        (Sink, "is not a unit"),
        ("Sink", "is not a unit"),
        (Flow().add_unit(Sink()), "is in another flow"),
    ],
)
def test_what_is_no_unit_of_the_flow_is_refused(other, message):
    with pytest.raises(FlowError, match=message):
        Flow().add_unit(Tick()) >> other


def test_a_chain_needs_a_flow_and_a_name_comes_first():
    with pytest.raises(TypeError, match=r"flow.add_unit\(Tick"):
        Tick() >> Sink()
    with pytest.raises(TypeError, match="takes the name first"):
        Flow().add_unit(Sink(), "Out")


def test_a_running_flow_cannot_be_linked_further():
    flow = Flow()
    first = flow.add_unit(Map())
    flow.start()
    with pytest.raises(RunError, match="is running"):
        first >> Sink()
    flow.stop()
    assert list(flow.draft.units) == ["Map"]


def test_every_gives_each_unit_its_settings_and_keeps_the_function():
    flow, seen = Flow(), []

    @flow.every("0 3 * * *", timezone=ZoneInfo("Europe/Madrid"), retry={"max_retries": 1})
    def tidy(tick):
        seen.append(tick["time"].isoformat())
        return len(seen) > 1

    with Bench(flow) as bench:
        bench.advance("3h")
        assert seen == ["2026-01-01T03:00:00+01:00"] * 2
        assert [each["state"] for each in bench.history()] == ["ok"]
    assert links_of(flow) == ["tidy_schedule.out -> tidy.in"]
    assert tidy.__name__ == "tidy"


@pytest.mark.parametrize(
    "when",
    [
        "20m",
        "20 minutes",
        timedelta(minutes=20),
        "*/20 * * * *",
        Schedule("*/20 * * * *"),
        {"every": "20m"},
        ["0,20 * * * *", Schedule("40 * * * *")],
    ],
    ids=str,
)
def test_every_takes_any_schedule(when):
    flow = Flow()
    flow.every(when, name="Work")(lambda: 1)
    with Bench(flow) as bench:
        bench.advance("50m")
        assert [each["time"].minute for each in bench.take("Work")] == [0, 20, 40]


def test_every_reports_mistakes():
    flow = Flow()
    flow.every("5", timezon="UTC", retyr={})(is_big)
    with pytest.raises(FlowError) as raised:
        flow.check()
    assert all(f'Did you mean "{name}"' in str(raised.value) for name in ("timezone", "retry"))
    with pytest.raises(FlowError, match="needs a schedule"):
        flow.every(is_big)


def test_the_settings_that_every_declares_exist():
    assert set(EverySettings.__annotations__) <= {*settings_of(Scheduler), *settings_of(Job)}
