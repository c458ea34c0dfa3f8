"""What missed work does, after downtime, under `--due` and in a backfill."""

import asyncio
import json
import time
from datetime import timedelta

import pytest

from flowkit import Call, Feed, Step, Unit, instant
from flowkit.testing import Bench
from flowkit_units import (
    Dedupe,
    Delay,
    Filter,
    Generator,
    Job,
    Join,
    Map,
    Reducer,
    Scheduler,
    Source,
    Window,
)
from tests.parts import Echo, Numbers, Relay, Silence, collect, flow_of, ns, numbers
from tests.units.time.rigs import T0, WallClock, minute, minutes


@pytest.fixture
def wall(monkeypatch):
    monkeypatch.setattr(time, "time_ns", clock := WallClock())
    return clock


def append(path, *events):
    with path.open("a") as file:
        file.writelines(json.dumps(event) + "\n" for event in events)


def second(number):
    return T0 + timedelta(seconds=number)


def failing_once(when=lambda event: True, **settings):
    """A call whose first attempt fails, for the events that `when` chooses."""
    tried = set()

    class Shaky(Call):
        async def perform(self, event):
            if when(event) and repr(event) not in tried:
                tried.add(repr(event))
                raise ConnectionError("try again")
            return event

    return Shaky(**{"retry": {"max_retries": 1, "delay": "1ms"}} | settings)


def due(flow, folder, output):
    events = []
    with flow.observe(output).subscribe(events.append):
        assert not flow.run(due=True, state=folder / "state.db").dead_letters
    return events


# Time order


def test_past_ticks_of_two_schedules_meet_in_time_order():
    span = {"start": minute(0), "end": minute(30)}
    flow = flow_of(
        *("Often -> Count", "Seldom -> Count.reset"),
        Often=Scheduler(cron="30 * * * * *", **span),
        Seldom=Scheduler(cron="*/10 * * * *", **span),
        Count=Reducer(initial={"n": 0}, update={"n": "n + 1"}),
    )
    counts = collect(flow, "Count.out")
    flow.run()
    assert ns(counts) == list(range(1, 11)) * 3


def test_an_instant_added_to_a_finished_flow_fires_at_the_next_launch(tmp_path):
    def flow(*days):
        return flow_of(Once=Scheduler(schedules=[{"at": f"2021-05-0{day}"} for day in days]))

    fired = [due(flow(*days), tmp_path, "Once.out") for days in ([1], [1], [1, 3], [1, 3])]
    assert [[tick["time"].day for tick in ticks] for ticks in fired] == [[1], [], [3], []]


# ctx.now()


class InHandler(Unit):
    def on_in(self, event):
        self.ctx.emit("out", {"at": self.ctx.now()})


class InBatch(Unit):
    def batch_in(self, events):
        self.ctx.emit_batch("out", [{"at": self.ctx.now()} for _ in events])


class InTimer(Unit):
    def on_in(self, event):
        self.ctx.set_timer(str(event["counter"]), self.ctx.now())

    def timer(self, key):
        self.ctx.emit("out", {"at": self.ctx.now()})


class InStep(Step):
    def operations(self):
        return [Feed([], lambda: lambda: self.ctx.emit("out", {"at": self.ctx.now()}))]


class InPerform(Call):
    async def perform(self, event):
        await asyncio.sleep(0)
        return {"at": self.ctx.now()}


class InDeliver(Echo):
    def deliver(self, event, outcome):
        self.ctx.emit("out", {"at": self.ctx.now()})


class InJob(Job):
    def deliver(self, event, outcome):
        self.ctx.emit("out", {"at": self.ctx.now()})


class InDedupe(Dedupe):
    def batch_in(self, events):
        super().batch_in([{"at": self.ctx.now()} for _ in events])


class InMap(Map):
    def operations(self):
        return [Feed([], lambda: lambda: self.ctx.emit("out", {"at": self.ctx.now()}))]


@pytest.mark.parametrize("way", ["backfill", "past start", "downtime"])
@pytest.mark.parametrize("behind_a_call", [False, True])
@pytest.mark.parametrize(
    "unit",
    [
        *(InHandler(), InBatch(), InTimer(), InStep(), InDedupe(), InMap(set={"a": "1"})),
        *(InPerform(), InPerform(concurrency=4), InDeliver(), InJob(call=len)),
    ],
    ids=repr,
)
def test_now_is_the_time_of_a_missed_tick(unit, behind_a_call, way):
    flow = flow_of(
        "Every -> Before -> Read",
        Every=Generator(every="1h", start=minute(0), end=minute(300)),
        Before=Echo() if behind_a_call else Map(set={"a": "1"}),
        Read=unit,
    )
    if way == "downtime":
        with Bench(flow) as bench:
            bench.restart(after="1d")
            seen = bench.take("Read.out")
    else:
        seen = collect(flow, "Read.out")
        flow.run(backfill=(minute(0), minute(300)) if way == "backfill" else None)
    assert minutes(seen, "at") == [0, 60, 120, 180, 240]


def test_a_retry_adds_its_wait_to_the_time_of_a_missed_call():
    attempts = []

    class Shaky(Call):
        async def perform(self, event):
            attempts.append(self.ctx.now())
            if len(attempts) == 1:
                raise ConnectionError("try again")

    every = Generator(every="1m", start=minute(1), limit=3)
    unit = Shaky(retry={"max_retries": 1, "delay": "90s"})
    with Bench(flow_of("Every -> Shaky", Every=every, Shaky=unit)) as bench:
        bench.restart(after="1d")
        bench.advance("1h")
    assert attempts == [minute(1), minute(2.5), minute(2.5), minute(3)]


def test_now_in_an_expression_is_real_time_in_a_catch_up():
    every = Generator(every="1m", start=minute(1), limit=2)
    with Bench(flow_of("Every -> Stamp", Every=every, Stamp=Map(set={"at": "now()"}))) as bench:
        bench.restart(after="1h")
        assert minutes(bench.take("Stamp.out"), "at") == [60, 60]


# Timers after downtime


@pytest.mark.parametrize(
    "alarm", [Delay(by="5m", key="key"), Silence(key="key")], ids=["Delay", "own timers"]
)
def test_an_overdue_timer_first_sees_the_backlog(alarm, tmp_path, wall):
    log = tmp_path / "log.jsonl"
    flow = flow_of("Log -> Alarm", Log=Source(path=str(log), follow=True), Alarm=alarm)
    append(log, {"key": "alive"}, {"key": "dead"})
    assert due(flow, tmp_path, "Alarm.out") == []
    append(log, *[{"key": "other", "pad": "x" * 200}] * 3000, {"key": "alive"})
    wall.move("1h")
    assert [event["key"] for event in due(flow, tmp_path, "Alarm.out")] == ["dead"]


def test_a_join_waits_for_calls_that_a_kill_cut_short(tmp_path, wall):
    class Stuck(Echo):
        async def perform(self, event):
            if wall.now == T0:
                await self.ctx.checkpointed()
                raise KeyboardInterrupt
            return event

    flow = flow_of(
        *("In -> Both.left", "In -> Slow -> Both.right"),
        In=Numbers(count=8),
        Slow=Stuck(),
        Both=Join(key="n", within="1m"),
    )
    with pytest.raises(KeyboardInterrupt):
        flow.run(state=tmp_path / "state.db")
    wall.move("1h")
    assert ns(due(flow, tmp_path, "Both.out")) == list(range(8))


@pytest.mark.parametrize(("delay", "pairs"), [("30s", 1), ("2m", 0)])
def test_a_retry_that_was_missed_pairs_only_if_it_would_have_live(delay, pairs):
    flow = flow_of(
        *("In -> Both.left", "In -> Slow -> Both.right"),
        In=Relay(),
        Slow=failing_once(retry={"max_retries": 1, "delay": delay}),
        Both=Join(key="n", within="1m"),
    )
    with Bench(flow) as bench:
        bench.send("In.in", {"n": 0})
        bench.restart(after="1h")
        assert len(bench.take("Both.out")) == pairs


# Event time


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    "holder", ["Delay", "reordering Delay", "retry", "Join.unmatched", "Window"]
)
def test_a_join_waits_for_a_branch_that_holds_events(holder, restarts):
    units = {
        "Delay": Delay(by="40s"),
        "reordering Delay": Delay(by="{{ 50 - n % 5 * 10 }}s"),
        "retry": failing_once(
            lambda event: event["n"] % 7 == 2, retry={"max_retries": 1, "delay": "40s"}
        ),
        "Join.unmatched": Join(key="n", within="40s"),
        "Window": Window(size="30s", key="n", aggregate={"time": "first(time)"}),
    }
    output = "Hold.unmatched" if holder == "Join.unmatched" else "Hold"
    flow = flow_of(
        *("In -> Both.left", "In -> Hold", f"{output} -> Both.right"),
        *(["Never -> Hold.right"] if holder == "Join.unmatched" else []),
        In=Relay(),
        Never=Numbers(count=0),
        Hold=units[holder],
        Both=Join(key="n", within="3s", time_field="time"),
    )
    with Bench(flow) as bench:
        for n in range(20):
            bench.send("In.in", {"n": n, "time": second(2 * n)})
            bench.restart(after="2s") if restarts and n % 3 == 0 else bench.advance("2s")
        bench.advance("1h")
        assert sorted(ns(bench.take("Both.out"))) == list(range(20))


@pytest.mark.parametrize("by", ["2s", "{{ 9 - n * 3 }}s"])
def test_inputs_far_apart_in_event_time_lose_nothing_in_one_delay(by):
    flow = flow_of(
        *("Early -> Hold", "Late -> Hold", "Hold -> Count"),
        Early=Relay(),
        Late=Relay(),
        Hold=Delay(by=by),
        Count=Window(size="1m", idle=None),
    )
    with Bench(flow, at=minute(600)) as bench:
        for n in range(3):
            bench.send("Late.in", {"n": n, "time": minute(300 + n)})
            bench.send("Early.in", {"n": n, "time": minute(n)})
            bench.advance("1s")
        bench.advance("1m")
        bench.finish()
        assert minutes(bench.take("Count.out"), "start") == [0, 1, 2, 300, 301, 302]


@pytest.mark.parametrize(
    "meeting",
    [
        Join(key="n", within="10s", time_field="time"),
        Dedupe(key="n", within="10s", time_field="time"),
        Window(size="10s", key="n"),
    ],
    ids=["Join", "Dedupe", "Window"],
)
def test_three_sources_are_read_in_step(meeting):
    class Timed(Numbers):
        def pull(self):
            start = self.state.get("next", 0)
            stop = min(start + self.batch, self.count)
            self.ctx.emit_batch("out", [{"n": n, "time": second(n)} for n in range(start, stop)])
            self.state.put("next", stop)
            return stop < self.count

    right = "Meet.right" if isinstance(meeting, Join) else "Meet"
    flow = flow_of(
        *("A -> Meet", "B -> Meet", f"C -> {right}"),
        settings={"limits": {"keys": 500}},
        **{
            name: Timed(count=3000, batch=size)
            for name, size in zip("ABC", (100, 7, 30), strict=True)
        },
        Meet=meeting,
    )
    result = flow.run()
    assert (result.dead_letters, result.counts["Meet"]["out"]) == ([], 3000)


@pytest.mark.parametrize(
    ("unit", "output"),
    [
        (Window(size="10s", idle="1m"), "out"),
        (Window(gap="10s", idle="1m"), "out"),
        (Join(key="n", within="10s", time_field="time"), "unmatched"),
    ],
    ids=["size", "gap", "Join"],
)
def test_quiet_time_adds_up_across_launches(unit, output, tmp_path, wall):
    busy, quiet = tmp_path / "busy.jsonl", tmp_path / "quiet.jsonl"
    quiet.touch()
    flow = flow_of(
        *("Busy -> Meet", "Quiet -> Meet.right" if isinstance(unit, Join) else "Quiet -> Meet"),
        Busy=Source(path=str(busy), follow=True),
        Quiet=Source(path=str(quiet), follow=True),
        Meet=unit,
    )
    emitted = []
    for n in range(6):
        append(busy, {"n": n, "time": wall.now.isoformat()})
        emitted += due(flow, tmp_path, f"Meet.{output}")
        wall.move("20s")
    times = [instant(event.get("start") or event["time"]) for event in emitted]
    assert times[:3] == [second(0), second(20), second(40)]


def test_a_dedupe_forgets_under_due_although_one_input_is_quiet(tmp_path, wall):
    busy, quiet = tmp_path / "busy.jsonl", tmp_path / "quiet.jsonl"
    quiet.touch()
    flow = flow_of(
        *("Busy -> Once", "Quiet -> Once"),
        settings={"limits": {"keys": 6}},
        Busy=Source(path=str(busy), follow=True),
        Quiet=Source(path=str(quiet), follow=True),
        Once=Dedupe(key="n", within="10s", time_field="time"),
    )
    for n in range(10):
        append(busy, {"n": n, "time": wall.now.isoformat()})
        assert ns(due(flow, tmp_path, "Once.out")) == [n]
        wall.move("20s")


# Nothing waits for ever

SMALL_QUEUES = {"limits": {"queued_events": 3}}


def backfilled(flow, output):
    events = collect(flow, output)
    assert flow.run(backfill=(minute(0), minute(30))).finished
    return events


class Pages(Call):
    async def perform(self, event):
        async def pages():
            for _ in range(3):
                yield numbers(1500)

        return pages()


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    ("links", "units", "count"),
    [
        (["In -> Shaky"], {"In": Numbers(count=40, batch=5)}, 40),
        (
            ["In -> Each -> Shaky"],
            {"In": Generator(every="1m"), "Each": Window(size="10m", key="counter")},
            30,
        ),
        (["In -> Hold -> Shaky"], {"In": Generator(every="1m"), "Hold": Delay(by="1h")}, 30),
        (
            ["In -> Many -> Shaky"],
            {"In": Generator(every="15m"), "Many": Pages()},
            9000,
        ),
    ],
    ids=["source", "Window", "Delay", "pages"],
)
def test_a_full_queue_that_retries_does_not_stall_a_backfill(links, units, count):
    shaky = failing_once(lambda event: event.get("n", 0) < 5)
    flow = flow_of(*links, settings=SMALL_QUEUES, **units, Shaky=shaky)
    assert len(backfilled(flow, "Shaky.out")) == count


@pytest.mark.timeout(60)
def test_a_source_that_is_read_in_step_does_not_stall_a_backfill():
    stamp = Map(set={"time": "1767225600 + n"})
    flow = flow_of(
        *("A -> Left -> Both.left", "B -> Right -> Shaky -> Both.right"),
        A=Numbers(count=60),
        B=Numbers(count=60),
        Left=stamp,
        Right=stamp,
        Shaky=failing_once(lambda event: event["n"] % 20 == 1),
        Both=Join(key="n", within="5s", time_field="time"),
    )
    assert sorted(ns(backfilled(flow, "Both.out"))) == list(range(60))


@pytest.mark.timeout(60)
@pytest.mark.parametrize("way", ["backfill", "downtime"])
def test_a_cycle_through_a_delay_and_a_full_queue_ends(way):
    flow = flow_of(
        "Every -> Start -> Shaky -> Lap -> More -> Wait -> Shaky",
        settings=SMALL_QUEUES,
        Every=Generator(every="1m", start=minute(0), end=minute(30)),
        Start=Map(set={"n": "0"}),
        Shaky=failing_once(lambda event: event["counter"] % 4 == 0),
        Lap=Map(set={"n": "n + 1"}),
        More=Filter(when="n < 3"),
        Wait=Delay(by="90s"),
    )
    if way == "backfill":
        done = backfilled(flow, "More.discarded")
    else:
        with Bench(flow) as bench:
            bench.restart(after="20m")
            bench.advance("1h")
            done = bench.take("More.discarded")
    assert sorted(event["counter"] for event in done) == list(range(30))
