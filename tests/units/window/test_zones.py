"""Windows by a zone's clock, and times in text, against plain oracles."""

import random
from datetime import UTC, datetime, timedelta, timezone
from itertools import groupby
from zoneinfo import ZoneInfo

import pytest

from flowkit import duration, instant
from flowkit.testing import Bench
from flowkit_units import Window

QUARTER = timedelta(minutes=15)
CHANGES = [
    ("Europe/Madrid", "2025-03-30"),
    ("Europe/Madrid", "2025-10-26"),
    ("America/New_York", "2025-11-02"),
    ("America/Santiago", "2025-09-07"),  # midnight is skipped
    ("America/Havana", "2025-11-02"),  # midnight comes twice
    ("Australia/Lord_Howe", "2025-04-06"),  # by half an hour
    ("Australia/Lord_Howe", "2025-10-05"),
    ("Asia/Kathmandu", "2025-06-01"),
]


def windows_of(window, events):
    with Bench(window) as bench:
        bench.send("in", *events)
        bench.finish()
        assert not bench.dead_letters
        return bench.take("out")


@pytest.mark.parametrize("size", ["2h", "3h", "6h", "12h", "1d"])
@pytest.mark.parametrize(("zone", "day"), CHANGES)
def test_windows_follow_the_clock_of_their_zone(zone, day, size):
    first = datetime.fromisoformat(day).replace(tzinfo=UTC) - timedelta(days=2)
    times = [first + n * QUARTER for n in range(4 * 24 * 4)]

    # The clock's highest reading so far, as a window that has ended does not open again.
    highest, numbers = datetime.min, []
    for time in times:
        highest = max(highest, time.astimezone(ZoneInfo(zone)).replace(tzinfo=None))
        numbers.append((highest - datetime.min) // duration(size))
    groups = groupby(zip(numbers, times, strict=True), key=lambda pair: pair[0])
    runs = [[time for _, time in group] for _, group in groups]

    windows = windows_of(Window(size=size, timezone=zone), [{"time": time} for time in times])
    found = [(x["start"].astimezone(UTC), x["end"].astimezone(UTC), x["count"]) for x in windows]
    assert found[1:-1] == [(run[0], run[-1] + QUARTER, len(run)) for run in runs[1:-1]]


@pytest.mark.parametrize(("zone", "day"), CHANGES[:5])
def test_a_repeated_hour_has_a_window_of_its_own(zone, day):
    times = [instant(f"{day}T00:00Z") + n * QUARTER for n in range(48)]
    windows = windows_of(Window(size="1h", timezone=zone), [{"time": time} for time in times])
    assert [(x["start"].astimezone(UTC), x["count"]) for x in windows] == [
        (x, 4) for x in times[::4]
    ]


@pytest.mark.parametrize("shape", [{"size": "1m"}, {"size": "1m", "slide": "30s"}, {"gap": "1m"}])
def test_min_and_max_order_times_in_text_by_instant(shape):
    chance, start = random.Random(1), instant("2025-06-01T12:00Z")
    zones = [timezone(timedelta(hours=hours)) for hours in (-11, 0, 2, 13)]
    moments = [start + n * QUARTER for n in chance.sample(range(40), 12)]
    texts = [moment.astimezone(chance.choice(zones)).isoformat() for moment in moments]
    assert max(texts) != max(texts, key=instant)

    window = Window(aggregate={"low": "min(at)", "high": "max(at)"}, **shape)
    results = windows_of(window, [{"time": start, "at": text} for text in texts])
    expected = min(texts, key=instant), max(texts, key=instant)
    assert {(each["low"], each["high"]) for each in results} == {expected}
