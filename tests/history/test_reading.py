"""Looking ticks up, whether each has a cause of its own or they share ranges."""

from datetime import timedelta

import pytest

from flowkit import FlowError
from flowkit.ops.history import History
from flowkit.store import open_store
from flowkit.testing import Bench
from flowkit_units import Map, Scheduler
from tests.parts import Echo, flow_of


@pytest.fixture(params=[Map, Echo])
def history(request, tmp_path):
    """Madrid's clocks go back in this range."""
    every = Scheduler(cron="*/30 * * * *", timezone="Europe/Madrid")
    flow, state = flow_of("Every -> A", Every=every, A=request.param()), tmp_path / "state.db"
    flow.backfill("2025-10-25", "2025-10-27", state=state)
    with open_store(str(state)) as store:
        yield History(flow.draft.check(), store, flow.name)


def test_a_time_is_read_in_the_zone_of_the_schedule(history):
    [tick] = history.at("2025-10-25 06:30")
    assert tick.last.time.isoformat() == "2025-10-25T06:30:00+02:00"
    assert tick.last.event["counter"] == 13


def test_the_repeated_hour_has_its_ticks_twice_and_in_order(history):
    ticks = list(history.newest())
    assert [tick.last.event["counter"] for tick in ticks] == list(range(98))[::-1]
    [tick] = history.at("2025-10-26T02:30+01:00")
    assert tick.last.time.isoformat() == "2025-10-26T02:30:00+01:00"


@pytest.mark.parametrize(
    ("time", "unit", "said"),
    [
        ("2025-10-25 06:40", None, "Nearest: 2025-10-25T06:30:00+02:00 and 2025-10-25T07:00:00+02"),
        ("2020-01-01", None, "Nearest: 2025-10-25T00:00:00+02:00. It keeps the newest 100,000"),
        ("2030-01-01", "Every", "Nearest: 2025-10-26T23:30:00+01:00."),
        ("2025-10-25", "Evry", 'Did you mean "Every"?'),
        ("teatime", None, "teatime"),
    ],
)
def test_what_is_no_tick_gets_a_message(history, time, unit, said):
    with pytest.raises(FlowError) as raised:
        history.at(time, unit)
    assert said in str(raised.value)


@pytest.mark.parametrize("unit", [Map, Echo])
@pytest.mark.parametrize("keep", [["time", "counter"], ["counter"]])
def test_the_failed_ticks_are_those_of_the_whole_list(tmp_path, unit, keep):
    """Overlapping backfills fail other ticks each, since their counters start from 0."""
    units = {"A": unit(), "Cut": Map(keep=keep), "Divide": Map(set={"x": "1 / (counter % 3)"})}
    flow = flow_of("Every -> A -> Cut -> Divide", Every=Scheduler(cron="0 * * * *"), **units)
    for start, end in [("01T00", "06T00"), ("02T01", "03T00"), ("02T20", "02T21")]:
        flow.backfill(f"2001-01-{start}:00", f"2001-01-{end}:00", state=tmp_path / "state.db")
    for span in ({}, {"start": "2001-01-02 05:00", "end": "2001-01-03 07:00"}):
        failed = [tick for tick in flow.history(limit=0, **span) if tick["state"] == "failed"]
        assert len(failed) > 5
        assert flow.history(limit=0, failed=True, **span) == failed


def test_a_long_range_with_several_ticks_at_an_instant_has_each_once():
    entries = [{"cron": "* * * * *", "fields": {"n": n}} for n in range(3)]
    with Bench(Scheduler(schedules=entries, catch_up="latest")) as bench:
        bench.restart(after="3d")
        assert [tick["time"] for tick in bench.history()] == [
            bench.now - timedelta(minutes=ago) for ago in range(4320, -1, -1) for _ in range(3)
        ]
