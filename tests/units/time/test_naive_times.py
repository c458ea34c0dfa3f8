"""A datetime with no zone never makes a schedule or a Delay act at the wrong instant."""

import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from flowkit import FlowError, Schedule, copied, pack, unpack
from flowkit.testing import Bench
from flowkit_units import Delay, Scheduler

NAIVE = datetime(2026, 1, 1, 9)

pytestmark = pytest.mark.skipif(not hasattr(time, "tzset"), reason="the zone cannot be changed")


@pytest.fixture
def machine_in(monkeypatch):
    def move(zone):
        monkeypatch.setenv("TZ", zone)
        time.tzset()

    monkeypatch.delenv("FLOWKIT_TIMEZONE", raising=False)
    yield move
    monkeypatch.undo()
    time.tzset()


def leaves_at(**settings):
    with Bench(Delay(until="at", time_field="left", **settings)) as bench:
        bench.send("in", {"at": NAIVE})
        bench.advance("1d")
        return [
            each.get("error") or each["left"] for each in bench.take("out") + bench.take("error")
        ]


@pytest.mark.parametrize("machine", ["America/New_York", "Europe/London"])
def test_a_delay_refuses_it_where_the_machine_is_not_in_utc(machine_in, machine):
    machine_in(machine)
    (error,) = leaves_at()
    assert "has no zone" in error and "datetime.now(UTC)" in error


def test_a_delay_reads_it_in_the_zone_that_is_set(machine_in, monkeypatch):
    machine_in("UTC")
    assert leaves_at() == [NAIVE.replace(tzinfo=UTC)]
    for machine in ("UTC", "America/New_York"):
        machine_in(machine)
        assert leaves_at(timezone=ZoneInfo("Asia/Dubai")) == [datetime(2026, 1, 1, 5, tzinfo=UTC)]
    monkeypatch.setenv("FLOWKIT_TIMEZONE", "Asia/Dubai")
    assert leaves_at() == [datetime(2026, 1, 1, 5, tzinfo=UTC)]


@pytest.mark.parametrize("count", [1, 100])
def test_stored_state_remembers_that_it_had_none(machine_in, count):
    machine_in("America/New_York")
    stored = unpack(pack(copied([{"at": NAIVE}, {"at": NAIVE.replace(tzinfo=UTC)}] * count)))
    with Bench(Delay(until="at + duration('1h')")) as bench:
        bench.send("in", *stored)
        bench.advance(timedelta(hours=10))
        assert len(bench.take("error")) == len(bench.take("out")) == count


@pytest.mark.parametrize(
    "make",
    [
        lambda **zone: Bench(Scheduler(cron="@daily", start=NAIVE, **zone)),
        lambda **zone: Bench(Scheduler(cron="@daily", end=NAIVE, **zone)),
        lambda **zone: Bench(Scheduler(schedules=[{"at": NAIVE}], **zone)),
        lambda **zone: Bench(Delay(until=NAIVE, **zone)),
        lambda **zone: Schedule({"at": NAIVE, **zone}),
        lambda **zone: Schedule("@daily", **zone).next(NAIVE),
        lambda **zone: Schedule("@daily", **zone).times(NAIVE),
    ],
)
def test_a_schedule_refuses_it_unless_a_zone_is_set(machine_in, make):
    machine_in("America/New_York")
    with pytest.raises((FlowError, ValueError), match="has no zone"):
        make()
    assert make(timezone="America/New_York")
