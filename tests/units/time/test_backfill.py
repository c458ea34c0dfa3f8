"""`Flow.backfill`, and progress through a backlog."""

import pytest

from flowkit_units import Delay, Generator, Map, Scheduler, Tick
from tests.parts import Echo, collect, flow_of
from tests.units.time.rigs import counters, minute, minutes


def backfilled(flow, output="Every.out", **settings):
    events = collect(flow, output)
    result = flow.backfill(minute(0), minute(4), **settings)
    assert (result.finished, result.dead_letters) == (True, [])
    return events


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"start": minute(2), "end": minute(3)},
        {"start": minute(-100), "limit": 1},
        {"autostart": False, "start_field": "from"},
        {"jitter": "1h", "catch_up": "none"},
    ],
)
def test_every_scheduler_covers_exactly_the_range(settings):
    events = backfilled(flow_of(Every=Scheduler(cron="* * * * *", **settings)))
    assert minutes(events) == counters(events) == [0, 1, 2, 3]


def test_periods_tile_the_range():
    events = backfilled(flow_of(Every=Generator(every="2m", previous_field="since")))
    assert (minutes(events, "since"), minutes(events)) == ([0, 2], [2, 4])


def test_every_keeps_the_instants_that_its_start_gives_it():
    assert minutes(backfilled(flow_of(Every=Generator(every="2m", start=minute(99))))) == [1, 3]


def test_a_do_only_supplies_fields_and_a_stop_is_ignored():
    every = Scheduler(cron="* * * * *", start_field="from", end_field="to")
    go = Tick(fields={"from": "nonsense", "shop": 7})
    events = backfilled(flow_of("Go -> Every", "Go -> Every.stop", Go=go, Every=every))
    assert (minutes(events), {event["shop"] for event in events}) == ([0, 1, 2, 3], {7})


def test_the_first_tick_waits_for_a_do_that_is_behind_a_call():
    flow = flow_of(
        "Go -> Login -> Every",
        Go=Tick(fields={"shop": 7}),
        Login=Echo(),
        Every=Generator(every="1m"),
    )
    assert [event["shop"] for event in backfilled(flow)] == [7, 7, 7, 7]


def test_only_the_ats_within_the_range_fire_and_they_do_each_time(tmp_path):
    every = Scheduler(schedules=[{"at": minute(n)} for n in (-1, 2, 4)])
    for _ in range(2):
        assert minutes(backfilled(flow_of(Every=every), state=tmp_path / "state.db")) == [2]


def test_time_downstream_is_that_of_the_tick():
    flow = flow_of(
        "Every -> Later -> Stamp",
        Every=Generator(every="1m"),
        Later=Delay(by="90s"),
        Stamp=Map(set={"seen": "now()"}),
    )
    assert minutes(backfilled(flow, "Stamp.out"), "seen") == [1.5, 2.5, 3.5, 4.5]


@pytest.mark.parametrize("backfill", [None, (minute(0), minute(50))])
def test_progress_counts_the_ticks_that_have_ended_and_not_those_queued(backfill):
    opened, reports = [], []

    class Watched(Generator):
        def open(self):
            super().open()
            opened.append(self)

    class Watching(Echo):
        async def perform(self, event):
            reports.append(opened[-1].progress())
            return event

    every = Watched(every="1m", start=minute(0), end=minute(50))
    flow_of("Every -> Call", Every=every, Call=Watching()).run(backfill=backfill)
    assert reports == [(done, 50) for done in range(50)]


@pytest.mark.parametrize("backfill", [None, (minute(0), minute(5000))])
def test_progress_counts_up_to_the_size_of_the_backlog(backfill):
    reports = []

    class Watched(Generator):
        def next_due(self):
            reports.extend(filter(None, [self.progress()]))
            return super().next_due()

    flow_of(Every=Watched(every="1m", start=minute(0), end=minute(5000))).run(backfill=backfill)
    done = [done for done, _ in reports]
    assert {total for _, total in reports} == {5000}
    assert done == sorted(done)
    assert (done[0], done[-1] > 3900) == (0, True)
