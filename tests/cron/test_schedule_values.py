"""A Schedule as a value: its neighbours in time, its equality, and its use in a Scheduler."""

import pickle
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from flowkit import FlowError, Schedule
from flowkit.testing import Bench
from flowkit_units import Scheduler

MADRID = Schedule("30 2 * * *", timezone=ZoneInfo("Europe/Madrid"))


def test_next_and_previous_are_strict_and_follow_the_clocks():
    assert MADRID.next("2026-03-28 02:30").isoformat() == "2026-03-29T03:00:00+02:00"
    assert MADRID.previous("2026-03-29 03:00").isoformat() == "2026-03-28T02:30:00+01:00"
    assert MADRID.previous() < datetime.now(UTC) < MADRID.next() + timedelta(minutes=1)


def test_every_counts_from_the_anchor_or_the_time():
    hourly = Schedule({"every": "1h"})
    assert hourly.next("2026-01-01 09:20").isoformat() == "2026-01-01T10:20:00+00:00"
    assert hourly.next("2026-01-01 09:20", anchor="2020-01-01").hour == 10
    assert hourly.previous("2026-01-01 09:20", anchor="2020-01-01").minute == 0


def test_there_may_be_no_next_or_previous():
    once = Schedule({"at": "2026-01-01"})
    assert once.next("2026-01-01") is once.previous("2026-01-01") is None


def test_schedules_that_say_the_same_are_equal():
    same = [
        Schedule("0 9 * * MON"),
        Schedule("0 0 9 ? * 2", dialect="quartz"),
        Schedule({"interval": "weekly", "time": "9am"}, timezone="utc"),
        Schedule(["0 9 * * 1"]),
    ]
    others = [
        Schedule("0 9 * * TUE"),
        Schedule("0 9 * * MON", timezone="Asia/Tokyo"),
        Schedule({"cron": "0 9 * * MON", "fields": {"a": 1}}),
        Schedule({"every": "7d"}),
        "0 9 * * MON",
    ]
    assert len({*same}) == 1 and len({*same, *others}) == 1 + len(others)
    assert Schedule(["@daily", {"every": "1h"}]) == Schedule([{"every": "60m"}, "0 0 * * *"])
    assert pickle.loads(pickle.dumps(MADRID)) == MADRID


@pytest.mark.parametrize(
    "settings",
    [{"cron": MADRID}, {"schedules": MADRID}, {"schedules": [MADRID], "timezone": "Asia/Tokyo"}],
)
def test_a_scheduler_takes_one(settings):
    with Bench(Scheduler(**settings)) as bench:
        bench.advance("1d")
        bench.restart("1d")
        ticks = [tick["time"] for tick in bench.take("out")]
    assert ticks == list(MADRID.times(datetime(2026, 1, 1, tzinfo=UTC), "2026-01-03"))


def test_a_zone_without_a_name_is_refused():
    offset = datetime.fromisoformat("2026-01-01T00:00+02:00").tzinfo
    with pytest.raises(FlowError, match=r"Scheduler\.timezone: .* has no IANA name"):
        Bench(Scheduler(cron="@daily", timezone=offset))
