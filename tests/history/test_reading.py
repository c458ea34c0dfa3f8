"""Looking ticks up, whether each has a cause of its own or they share ranges."""

import pytest

from flowkit import FlowError
from flowkit.ops.history import History
from flowkit.store import open_store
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
