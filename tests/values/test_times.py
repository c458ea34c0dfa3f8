import re
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pendulum
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowkit.values import duration, duration_text, fixed, in_words, instant, to_json, zone
from tests.values.strategies import jumbles, offsets, seeded

MADRID = zone("Europe/Madrid")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("2026-03-04", "2026-03-04T00:00:00+01:00"),
        (" 2026-03-04  9:30 ", "2026-03-04T09:30:00+01:00"),
        ("2026-03-04t09:30:00.5z", "2026-03-04T09:30:00.500000+00:00"),
        ("2026-03-04 09:30:00 UTC", "2026-03-04T09:30:00+00:00"),
        ("2026-03-04T09:30:00.123456789-05:00", "2026-03-04T09:30:00.123456-05:00"),
        ("2026-03-04 09:30:00 -0500", "2026-03-04T09:30:00-05:00"),
        ("2026/3/4", "2026-03-04T00:00:00+01:00"),
        ("2026-03", "2026-03-01T00:00:00+01:00"),
        ("2026-063", "2026-03-04T00:00:00+01:00"),
        ("2026-W10-3", "2026-03-04T00:00:00+01:00"),
        ("20260304", "2026-03-04T00:00:00+01:00"),
        ("20260304T093000Z", "2026-03-04T09:30:00+00:00"),
        ("20260304093000", "2026-03-04T09:30:00+01:00"),
        ("March 4th, 2026 at 12:05 am", "2026-03-04T00:05:00+01:00"),
        ("Wed, 04 Mar 2026 09:30:00 GMT", "2026-03-04T09:30:00+00:00"),
        ("04/Mar/2026:09:30:00 -0700", "2026-03-04T09:30:00-07:00"),
        ("2026-10-25 02:30", "2026-10-25T02:30:00+02:00"),
        ("2026-03-29 02:30", "2026-03-29T03:30:00+02:00"),
        (date(2026, 7, 1), "2026-07-01T00:00:00+02:00"),
        (datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=MADRID), "2026-10-25T02:30:00+01:00"),
        (pendulum.datetime(2026, 7, 1, tz="Asia/Tokyo"), "2026-07-01T00:00:00+09:00"),
        (1700000000, "2023-11-14T23:13:20+01:00"),
        ("1701010112345", "2023-11-26T15:48:32.345000+01:00"),
        (Decimal("1700000000.25"), "2023-11-14T23:13:20.250000+01:00"),
        ("1772616600123456", "2026-03-04T10:30:00.123456+01:00"),
        (1772616659999999999, "2026-03-04T10:30:59.999999+01:00"),
        ("1772616659999999999", "2026-03-04T10:30:59.999999+01:00"),
        ("2026-03-04 10.30", "2026-03-04T10:30:00+01:00"),
        ("2026-03-04T10.30.15", "2026-03-04T10:30:15+01:00"),
        ("4 March 2026 at 9.05 pm", "2026-03-04T21:05:00+01:00"),
        ("2026-03-04T10", "2026-03-04T10:00:00+01:00"),
        ("2026-03-04T103015.5Z", "2026-03-04T10:30:15.500000+00:00"),
        ("2026-10-25 02:30 CEST", "2026-10-25T02:30:00+02:00"),
        ("2026-10-25 02:30 CET", "2026-10-25T02:30:00+01:00"),
        ("Tue Jul 14 09:15:00 CEST 2026", "2026-07-14T09:15:00+02:00"),
        ("2026-03-04 09:30:00.5 -0500 EST", "2026-03-04T09:30:00.500000-05:00"),
        (10**11, "1973-03-03T10:46:40+01:00"),
        (10**11 - 1, "5138-11-16T10:46:39+01:00"),
    ],
)
def test_instants_as_people_write_them(value, expected):
    moment = instant(value, MADRID)
    assert (moment.isoformat(), type(moment), type(moment.tzinfo)) == (expected, datetime, timezone)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        *[
            (text, "ambiguous")
            for text in ("03/04/2026", "3.4.26", "12:30", "2026", "202603041200")
        ],
        *[(text, "not a time") for text in ("now", "", "2026-03-04+01:00", "2026-03-04 9:00 EST")],
        *[(value, "not a time") for value in (None, True, [], float("nan"), "9" * 10**6)],
        *[(value, "years 1 to 9999") for value in (-(10**11) + 1, -(10**14) + 1)],
        *[(value, "no epoch time") for value in (float("inf"), 10**400, "20260304093000123")],
        *[(f"2026-03-04 {clock}", "not a time") for clock in ("10.5", "10,30", "10:30.5", "10-15")],
        *[(text, "ambiguous") for text in ("10.30", "2026.03")],
        ("20260304T10.30", "not a time"),
        ("2026-02-30", "day"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_unreadable_instants_name_the_cause(value, cause):
    with pytest.raises(ValueError, match=cause):
        instant(value)


def test_a_format_settles_an_ambiguous_date():
    assert instant("03/04/2026", MADRID, "%d/%m/%Y").isoformat() == "2026-04-03T00:00:00+02:00"
    assert instant("2026 UTC", MADRID, "%Y %Z") == datetime(2026, 1, 1, tzinfo=UTC)
    with pytest.raises(ValueError, match="%d/%m/%Y"):
        instant("03/04/2026", format="dd/MM/yyyy")


@pytest.mark.parametrize(
    ("text", "format", "expected"),
    [
        ("Dec 31 23:59", "%b %d %H:%M", "2025-12-31T23:59:00+01:00"),
        ("Jan  3 11:00", "%b %d %H:%M", "2026-01-03T11:00:00+01:00"),
        ("Jan  3 14:00", "%b %d %H:%M", "2025-01-03T14:00:00+01:00"),
        ("29/02", "%d/%m", "2024-02-29T00:00:00+01:00"),
        ("Jul 14 09:15 CEST", "%b %d %H:%M %Z", "2025-07-14T09:15:00+02:00"),
        ("31 08:00", "%d %H:%M", "2025-12-31T08:00:00+01:00"),
        ("23:30", "%H:%M", "2026-01-02T23:30:00+01:00"),
        ("2026-07-14 09:15 CET", "%Y-%m-%d %H:%M %Z", "2026-07-14T09:15:00+01:00"),
        ("2026-07-14 -0400 (EDT)", "%Y-%m-%d %z (%Z)", "2026-07-14T00:00:00-04:00"),
    ],
)
def test_a_format_gets_its_year_from_now_and_its_abbreviation_from_the_zone(text, format, expected):
    assert instant(text, MADRID, format, instant("2026-01-02T12:00Z")).isoformat() == expected


@pytest.mark.parametrize(
    ("text", "format", "cause"),
    [
        ("2026 EST", "%Y %Z", "not used in the zone Europe/Madrid"),
        ("2026 09:30 PM", "%Y %H:%M %p", "%I"),
        ("Feb 30", "%b %d", "does not fit"),
    ],
)
def test_a_format_never_guesses(text, format, cause):
    with pytest.raises(ValueError, match=cause):
        instant(text, MADRID, format)


def test_an_offset_with_seconds_is_written_as_the_same_instant():
    moment = datetime(1971, 1, 1, tzinfo=zone("Africa/Monrovia"))
    assert instant(to_json(fixed(moment)).decode().strip('"')) == moment


def test_zones(monkeypatch):
    monkeypatch.delenv("FLOWKIT_TIMEZONE", raising=False)
    assert zone(None) is zone("utc") is UTC
    monkeypatch.setenv("FLOWKIT_TIMEZONE", "america/new york")
    assert str(zone(None)) == "America/New_York"


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("Europe/Madird", "Europe/Madrid"),
        ("Tokyo", "Asia/Tokyo"),
        ("GMT+2", "IANA"),
        ("JST", 'such as "Asia/Tokyo"'),
        ("PDT", 'such as "America/Los_Angeles"'),
        ("Asia/Beijing", "IANA"),
        ("Europe/Tokyo", "Asia/Tokyo"),
        ("localtime", "unknown"),
        ("../UTC", "unknown"),
    ],
)
def test_unknown_zones(name, hint):
    with pytest.raises(ValueError, match=hint):
        zone(name)


@pytest.mark.parametrize(
    ("text", "seconds"),
    {
        "250ms": 0.25,
        "1h30m": 5400,
        "1H 30M": 5400,
        "1.5h": 5400,
        "1 hour and 30 minutes": 5400,
        "2 days": 172800,
        "P1W": 604800,
        "pt0,5s": 0.5,
        "0s": 0,
    }.items(),
)
def test_durations(text, seconds):
    assert duration(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        *[(value, 'no unit. Write "5s", "5m" or "5h"') for value in ("5", 5)],
        *[(value, "months") for value in ("P1M", "1M", "2 years")],
        *[(value, "negative") for value in ("-5s", timedelta(seconds=-1))],
        *[(value, "not a duration") for value in ("", "P", "PT", "1h30", "1,5h", None)],
        ("9" * 50 + "d", "too long"),
    ],
)
def test_unreadable_durations_name_the_cause(value, cause):
    with pytest.raises(ValueError, match=cause):
        duration(value)


def test_a_day_of_the_year_may_have_a_time():
    assert instant("2024-060T09:30+01:00").isoformat() == "2024-02-29T09:30:00+01:00"
    with pytest.raises(ValueError, match="there is no such date"):
        instant("2026-366")


def test_durations_in_words_and_in_iso():
    assert in_words(timedelta(hours=3, minutes=2)) == "3 hours 2 minutes"
    assert in_words(timedelta(days=1, seconds=1.5)) == "1 day 1 second"
    assert in_words(timedelta(seconds=0.25)) == "0.25 seconds"
    assert duration_text(timedelta(seconds=-90)) == "-PT1M30S"


@seeded
@given(st.timedeltas(min_value=timedelta()), st.datetimes(timezones=offsets))
def test_what_is_written_reads_back(delta, moment):
    assert duration(duration_text(delta)) == delta
    assert instant(moment.isoformat()).isoformat() == moment.isoformat()


@settings(seeded, max_examples=400)
@given(jumbles("2026", "9999-12-31", "0001-01-01", "03", "1", "mar", "pm", *"-/:.,+ TZWPdhms٣"))
def test_any_text_is_read_or_refused(text):
    for read, kind in ((duration, timedelta), (lambda text: instant(text, MADRID), datetime)):
        try:
            assert type(read(text)) is kind
        except ValueError as error:
            assert text.strip() in str(error) or re.search("9999|epoch", str(error))
