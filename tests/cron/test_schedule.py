"""Intervals, `every`, `at`, merging, and the bulk methods."""

from datetime import UTC, datetime, timedelta, timezone
from itertools import islice
from zoneinfo import ZoneInfo

import pytest

from flowkit.cron import Schedule
from flowkit.values import FlowError

START = datetime(2026, 1, 1, tzinfo=UTC)
NEW_YORK = "America/New_York"


def first(count, schedule, start=START):
    return [moment.isoformat() for moment in islice(schedule.times(start), count)]


def problems(spec, **options):
    with pytest.raises(FlowError) as caught:
        Schedule(spec, **options)
    return {problem.where: problem.message for problem in caught.value.problems}


@pytest.mark.parametrize(
    ("spec", "cron"),
    [
        ({"interval": "Daily"}, "0 0 * * *"),
        ({"interval": "daily", "time": "9:30"}, "30 9 * * *"),
        ({"interval": "daily", "time": "12:15 AM"}, "15 0 * * *"),
        ({"interval": "daily", "time": "6pm"}, "0 18 * * *"),
        ({"interval": "daily", "time": "09:30:15"}, "15 30 9 * * *"),
        ({"interval": "weekly"}, "0 0 * * 1"),
        ({"interval": "weekly", "day": "FRIDAY", "time": "18:30"}, "30 18 * * 5"),
        ({"interval": "weekly", "day": "Sun"}, "0 0 * * 0"),
        ({"interval": "monthly"}, "0 0 1 * *"),
        ({"interval": "monthly", "day": 15}, "0 0 15 * *"),
        ({"interval": "monthly", "day": "2nd"}, "0 0 2 * *"),
        ({"interval": "monthly", "day": "Last"}, "0 0 L * *"),
        ({"interval": "monthly", "day": "tuesday"}, "0 0 * * 2#1"),
        ([" 0  9 * * * "], "0 9 * * *"),
        ({"every": "1h"}, None),
        (["@daily", "@hourly"], None),
    ],
)
def test_cron_text(spec, cron):
    assert Schedule(spec).cron == cron


def test_an_interval_ignores_the_schedules_dialect():
    schedule = Schedule({"interval": "weekly", "day": "monday"}, dialect="quartz")
    assert first(1, schedule) == ["2026-01-05T00:00:00+00:00"]


def test_reports_every_problem_where_it_is():
    expected = {
        "timezone": "Europe/Madrid",
        "[0]": "out of range",
        "[1].evry": 'Did you mean "every"?',
        "[2].timezone": "unknown zone",
        "[2].dialect": 'Did you mean "quartz"?',
        "[3].day": "not a weekday",
        "[3].time": '"HH:MM"',
        "[4].every": "no time at all",
        "[5].at": "12:30",
        "[5].fields": "takes an object",
        "[6]": '"cron" and "every"',
        "[7].time": 'goes with "interval"',
        "[8]": "not a schedule",
        "[9].day": "daily",
        "[10].day": "1 to 31",
    }
    found = problems(
        [
            "61 * * * *",
            {"evry": "5m"},
            {"cron": "@daily", "timezone": "Mars", "dialect": "quarts"},
            {"interval": "weekly", "day": 1, "time": "24:00"},
            {"every": "0s"},
            {"at": "12:30", "fields": [1]},
            {"cron": "@daily", "every": "1d"},
            {"every": "1d", "time": "09:00"},
            5,
            {"interval": "daily", "day": "monday"},
            {"interval": "monthly", "day": 32},
        ],
        timezone="Europe/Madird",
    )
    assert found.keys() == expected.keys()
    for where, words in expected.items():
        assert words in found[where]


def test_a_lone_spec_has_no_position():
    assert "no unit" in problems({"every": "5"})[""]
    assert "empty" in problems([])[""]


@pytest.mark.parametrize(
    "specs",
    [
        ["0 9 * * mon", {"cron": "0  9 * * MON", "timezone": "utc"}],
        [{"every": "60s"}, {"every": "1m"}],
        [{"interval": "weekly"}, {"interval": "weekly", "day": "Mon", "time": "0:00"}],
        [{"at": 0, "fields": {"a": 1, "b": 2}}, {"at": "1970-01-01", "fields": {"b": 2, "a": 1}}],
    ],
)
def test_a_duplicate_is_refused(specs):
    assert "duplicate of entry [0]" in problems(specs, timezone="UTC")["[1]"]


def test_a_shared_instant_fires_once_for_each_distinct_fields():
    schedule = Schedule(
        [
            "0 0 * * *",
            {"interval": "daily"},
            {"cron": "@daily", "fields": {"n": 1}},
            {"every": "1d", "fields": {"n": 1}},
            {"cron": "@daily", "fields": {"n": True}},
        ]
    )
    chunk = next(schedule.chunks(START, anchor=START))
    assert chunk.times == [START] * 3
    assert repr(chunk.fields) == "[{}, {'n': 1}, {'n': True}]"
    assert first(2, schedule) == ["2026-01-01T00:00:00+00:00", "2026-01-02T00:00:00+00:00"]


def test_each_entry_keeps_its_zone_and_a_naive_start_is_in_the_schedules():
    schedule = Schedule(
        ["0 9 * * *", {"cron": "0 9 * * *", "timezone": "Asia/Tokyo"}], timezone=NEW_YORK
    )
    assert first(2, schedule, "2026-01-01 09:00") == [
        "2026-01-01T09:00:00-05:00",
        "2026-01-02T09:00:00+09:00",
    ]
    assert type(next(schedule.times()).tzinfo) is timezone
    assert Schedule({"every": "1h", "timezone": NEW_YORK}).zone == ZoneInfo(NEW_YORK)


def test_the_zone_defaults_to_the_environments(monkeypatch):
    monkeypatch.setenv("FLOWKIT_TIMEZONE", "Asia/Tokyo")
    assert first(1, Schedule("@daily")) == ["2026-01-02T00:00:00+09:00"]


def test_an_old_offset_with_seconds_keeps_the_instant_and_can_be_written():
    moment = next(Schedule("0 9 * * *", timezone="Africa/Monrovia").times("1971-01-01"))
    assert moment == datetime(1971, 1, 1, 9, 44, 30, tzinfo=UTC)
    assert moment.utcoffset().seconds % 60 == 0


def test_at_entries():
    schedule = Schedule([{"at": "2027-01-01"}, {"at": START}, {"at": "2020-01-01"}])
    assert [moment.year for moment in schedule.at_instants] == [2020, 2026, 2027]
    assert [moment.year for moment in schedule.times(START)] == [2026, 2027]
    assert schedule.before(START, anchor=START).year == 2020
    assert not schedule.endless


def test_endless_unless_the_years_are_named():
    assert Schedule("0 0 0 * * ? *").endless
    assert Schedule([{"at": 0}, {"every": "1h"}]).endless
    assert not Schedule("0 0 0 * * ? 2030").endless


def test_every_counts_from_the_anchor():
    schedule, later = Schedule({"every": "7m"}), START + timedelta(minutes=10)
    assert next(schedule.chunks(later, anchor=START)).times == [START + timedelta(minutes=14)]
    assert schedule.before(later, anchor=START) == START + timedelta(minutes=7)
    assert schedule.before(START, anchor=START) == START - timedelta(minutes=7)


@pytest.mark.parametrize("spec", ["* * * * * ?", {"every": "1ms"}, ["@hourly", {"every": "7m"}]])
def test_chunks_grow_to_a_limit(spec):
    chunks = list(islice(Schedule(spec).chunks(START, anchor=START), 13))
    assert [len(chunk.times) for chunk in chunks] == [min(2**n, 4096) for n in range(13)]
    assert all(chunk.fields is None for chunk in chunks)


@pytest.mark.parametrize("zone", ["UTC", "Pacific/Kiritimati", NEW_YORK])
@pytest.mark.parametrize("spec", ["@hourly", {"every": "1h"}, ["@hourly", {"every": "1h"}]])
def test_iteration_ends_with_the_year_9999(spec, zone):
    times = list(Schedule(spec, timezone=zone).times("9999-12-30"))
    assert 43 <= len(times) <= 48 and times[-1].day == 31


def test_before_reaches_far_back_and_knows_when_there_is_nothing():
    leap_day = Schedule("0 0 29 2 *").before(START.replace(year=2104), anchor=START)
    assert leap_day == datetime(2096, 2, 29, tzinfo=UTC)
    ended = Schedule("* * * * * ? 1999")
    assert ended.before(START, anchor=START) == datetime(1999, 12, 31, 23, 59, 59, tzinfo=UTC)
    assert ended.before(START.replace(year=1999), anchor=START) is None


@pytest.mark.parametrize(
    ("spec", "per_second"),
    [
        ("* * * * * ?", 1),
        ({"every": "1ms"}, 1000),
        (["* * * * * ?", "*/5 * * * *", {"every": "7s"}], 1),
        (["* * * * * ?", {"every": "500ms"}], 2),
    ],
)
def test_counts_decades_of_dense_ticks(spec, per_second):
    schedule, end = Schedule(spec, timezone=NEW_YORK), START.replace(year=2046)
    assert schedule.count(START, end, anchor=START) == (end - START).total_seconds() * per_second
    assert schedule.count(end, START, anchor=START) == 0
