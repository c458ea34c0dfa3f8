import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, nullcontext, suppress
from datetime import UTC, datetime

import pytest

import flowkit
from flowkit import Call, FlowError, RunError, Unit
from flowkit.store import open_store
from flowkit_units import Dedupe, Delay, Join, KafkaSource, Lookup, Reducer, Sink, Split, Window
from tests.kafka_broker import QUICK_GROUP, KafkaBroker, unless_the_mock_froze
from tests.parts import Echo, Silence, collect, flow_of
from tests.processes import eventually


@pytest.fixture
def broker():
    with KafkaBroker() as broker:
        broker.create("in", partitions=4)
        yield broker


@pytest.fixture
def start(broker):
    """Starts a flow that is stopped before the broker is, and gives what its source emits."""
    with ExitStack() as stack:

        def start(flow, **settings):
            events = collect(flow, "In.out")
            stack.callback(flow.start(**settings).stop)
            return events

        yield start


def source(broker, **settings):
    basics = {"brokers": broker.address, "topics": "in", "group": "g", "config": QUICK_GROUP}
    return KafkaSource(**{**basics, **settings})


def write_numbers(broker, numbers):
    for partition in range(4):
        broker.write("in", [{"n": n} for n in numbers if n % 4 == partition], partition=partition)


def numbers_in(events):
    return sorted(event["n"] for event in events)


def read_due(unit, state):
    flow = flow_of(In=unit)
    events = collect(flow, "In.out")
    assert not flow.run(due=True, state=state).finished
    return events


def test_a_due_run_reads_what_is_there_and_the_next_goes_on(broker, tmp_path):
    write_numbers(broker, range(3000))
    assert numbers_in(read_due(source(broker), tmp_path / "s.db")) == list(range(3000))
    assert broker.committed("g", "in") == 3000
    write_numbers(broker, [3000])
    assert read_due(source(broker), tmp_path / "s.db") == [{"n": 3000}]


def test_the_consumer_group_protocol(broker, tmp_path):
    config = {"group.protocol": "consumer"}
    for numbers in (range(8), range(8, 12)):
        write_numbers(broker, numbers)
        assert numbers_in(read_due(source(broker, config=config), tmp_path / "s.db")) == [*numbers]
    assert broker.committed("g", "in") == 12


@pytest.mark.parametrize("messages", [0, 1, 3, 5])
def test_positions_are_not_applied_to_a_topic_that_was_made_anew(tmp_path, messages):
    with KafkaBroker() as broker:
        broker.create("in")
        broker.write("in", [{"n": n} for n in range(3)], timestamp=1000)
        assert len(read_due(source(broker), tmp_path / "s.db")) == 3
    with KafkaBroker() as broker:
        broker.create("in")
        broker.write("in", [{"n": n} for n in range(messages)], timestamp=2000)
        with pytest.raises(RunError, match=r"In cannot resume: in/0 .* re-created .* --fresh"):
            read_due(source(broker), tmp_path / "s.db")
        flow = flow_of(In=source(broker))
        events = collect(flow, "In.out")
        flow.run(due=True, state=tmp_path / "s.db", fresh=True)
    assert numbers_in(events) == list(range(messages))


def test_latest_skips_history_once_and_nothing_after(broker, tmp_path):
    write_numbers(broker, range(3))
    assert read_due(source(broker, start="latest"), tmp_path / "s.db") == []
    write_numbers(broker, range(3, 8))
    assert numbers_in(read_due(source(broker, start="latest"), tmp_path / "s.db")) == [*range(3, 8)]


def test_latest_skips_nothing_of_a_partition_that_was_added(tmp_path):
    for partitions, expected in ((1, []), (2, [{"n": 1}])):
        with KafkaBroker() as broker:  # the mock cannot add one to a topic
            broker.create("in", partitions)
            broker.write("in", [{"n": 0}], partition=0)
            broker.write("in", expected, partition=partitions - 1)
            assert read_due(source(broker, start="latest"), tmp_path / "s.db") == expected


def test_bad_messages_and_tombstones_leave_by_their_own_ports(broker, tmp_path):
    values = [{"n": 1}, b"{oops", b"\xff", b"[1]", None, {"n": 2}]
    broker.write("in", values, partition=2, key="k", headers={"h": "v"}, timestamp=1000)
    flow, seen = flow_of(In=source(broker, meta_field="kafka")), []
    for port in ("In.out", "In.deleted"):
        flow.observe(port).subscribe(seen.append)
    letters = flow.run(due=True, state=tmp_path / "s.db").dead_letters
    time = datetime.fromtimestamp(1, UTC)
    meta = {"topic": "in", "partition": 2, "key": "k", "time": time, "headers": {"h": "v"}}
    assert seen == [
        {"n": 1, "kafka": {**meta, "offset": 0}},
        {**meta, "offset": 4},
        {"n": 2, "kafka": {**meta, "offset": 5}},
    ]
    assert [(each["offset"], each["value"]) for each in letters] == [
        (1, "{oops"),
        (2, "\\xff"),
        (3, "[1]"),
    ]
    assert broker.committed("g", "in") == 6


def test_messages_that_cannot_be_unpacked_stop_the_run(broker, tmp_path):
    broker.write_damaged("in")
    broker.write("in", [{"n": 1}], partition=0)
    with pytest.raises(RunError, match="In cannot read Kafka: Decompression"):
        read_due(source(broker), tmp_path / "s.db")
    assert broker.committed("g", "in") == 0


def test_text_format(broker):
    broker.write("in", ["héllo"])
    assert read_due(source(broker, format="text"), None) == [{"value": "héllo"}]


def test_a_backlog_is_interleaved_by_the_events_time(broker):
    write_numbers(broker, range(12_000))
    events = read_due(source(broker, time_field="n"), None)
    assert [event["n"] for event in events] == list(range(12_000))


def test_a_backlog_is_interleaved_by_kafkas_timestamps(broker):
    for n in (0, 4, 1, 5, 3, 2, 6):
        broker.write("in", [{"n": n}], partition=n % 4, timestamp=1000 + n)
    assert [event["n"] for event in read_due(source(broker), None)] == list(range(7))


class Crash(Unit):
    """Fails the run just before, or just after, the first checkpoint that has an event."""

    hook: str

    def open(self):
        self.seen = 0

    def on_in(self, event):
        self.seen += 1

    def flush(self):
        if self.seen and self.hook:
            getattr(self.ctx, self.hook)(lambda: 1 / 0)


@pytest.mark.parametrize(("hook", "read_again"), [("before_commit", True), ("after_commit", False)])
def test_the_checkpoint_decides_what_is_read_again(broker, tmp_path, hook, read_again):
    broker.write("in", [{"n": 1}])
    with pytest.raises(RunError, match="ZeroDivisionError"):
        flow_of("In -> Crash", In=source(broker), Crash=Crash(hook=hook)).run(state=tmp_path / "s")
    assert broker.committed("g", "in") == 0
    flow = flow_of("In -> Crash", In=source(broker), Crash=Crash(hook=""))
    events = collect(flow, "In.out")
    flow.run(due=True, state=tmp_path / "s")
    assert events == [{"n": 1}] * read_again
    assert broker.committed("g", "in") == 1


@unless_the_mock_froze()
@pytest.mark.parametrize("busy", [False, True])
def test_two_instances_share_a_group_and_repeat_nothing(broker, start, tmp_path, caplog, busy):
    def instance():
        if busy:  # with no keyed state, sharing need not be asked for
            return flow_of(In=source(broker))
        return flow_of(
            "In -> Once", In=source(broker, share=True), Once=Dedupe(key="n", within="1h")
        )

    first, second = instance(), instance()
    at_first, written = start(first, state=tmp_path / "1.db"), []

    def write_more():
        numbers = range(len(written), len(written) + 40)
        write_numbers(broker, numbers)
        written.extend(numbers)

    def all_committed():
        return broker.committed("g", "in") == len(written)

    write_more()
    eventually(all_committed)
    at_second = start(second, state=tmp_path / "2.db")
    eventually(lambda: busy or "went to another member" in caplog.text)
    eventually(lambda: write_more() or len({event["n"] % 4 for event in at_second}) >= 2)
    write_more()
    eventually(lambda: busy or all_committed())
    second.stop()
    write_more()
    eventually(lambda: {event["n"] for event in at_first + at_second} == set(written))
    first.stop()
    # The mock takes no commit during a rebalance, and what is not committed is read again.
    refused = busy and "could not commit" in caplog.text
    assert refused or numbers_in(at_first + at_second) == written
    assert refused or all_committed()


@unless_the_mock_froze()
def test_a_window_that_is_split_by_a_move_adds_up_and_is_warned_of(broker, start, tmp_path, caplog):
    def instance(name):
        window = Window(size="1m", time_field="at", idle=None)
        flow = flow_of("In -> Window", In=source(broker, share=True), Window=window)
        flow.observe("Window.out").subscribe(lambda part: counts.append(part["count"]))
        return flow, start(flow, state=tmp_path / name)

    def write(at):
        for partition in range(4):
            written.append(len(written))
            broker.write("in", [{"at": at, "n": written[-1]}], partition=partition)

    counts, written = [], []
    _, at_first = instance("1.db")
    write(0)
    eventually(lambda: len(at_first) == 4)
    second, at_second = instance("2.db")
    eventually(lambda: write(0) or len({event["n"] % 4 for event in at_second}) >= 2)
    write(0)  # the last of each partition, which only its owner reads
    eventually(lambda: {event["n"] for event in at_first + at_second} == set(written))
    read = len(at_first + at_second)
    write(60)
    eventually(lambda: len(counts) == 2)
    assert sum(counts) == read
    assert "went to another member" in caplog.text
    second.stop()
    eventually(lambda: "came from another member" in caplog.text)


def test_a_full_queue_pauses_reading_and_loses_nothing(broker, start, monkeypatch, tmp_path):
    monkeypatch.setattr("flowkit_units.kafka.consumer._HELD_BYTES", 200_000)
    free = threading.Event()

    class Slow(Call):
        batch_size = 1000

        async def perform_batch(self, events):
            await asyncio.to_thread(free.wait, 60)
            return {}

    write_numbers(broker, range(8000))
    unit, limits = source(broker, time_field="n"), {"limits": {"queued_events": 1}}
    flow = flow_of("In -> Slow", settings=limits, In=unit, Slow=Slow())
    events = start(flow, state=tmp_path / "s.db")
    eventually(lambda: events and broker.committed("g", "in") == len(events))
    held_at = len(events)
    free.set()
    assert held_at <= 2000  # the batch that filled the queue, and one that was on its way
    eventually(lambda: len(events) >= 8000)
    assert [event["n"] for event in events] == list(range(8000))


def test_reading_goes_on_after_an_outage(broker, start, caplog):
    events = start(flow_of(In=source(broker)))
    write_numbers(broker, range(4))
    eventually(lambda: len(events) == 4)
    broker.set_down()
    eventually(lambda: "Connection refused" in caplog.text)
    broker.set_up()
    write_numbers(broker, range(4, 8))
    eventually(lambda: len(events) >= 8)
    assert numbers_in(events) == list(range(8))


def test_a_stop_does_not_wait_long_for_brokers_that_are_down(broker, start, monkeypatch, caplog):
    monkeypatch.setattr("flowkit_units.kafka.source._SECONDS_TO_LEAVE", 3600)
    flow = flow_of(In=source(broker, config={"session.timeout.ms": 280_000}))
    write_numbers(broker, range(4))
    events = start(flow)
    eventually(lambda: broker.committed("g", "in") == 4)
    broker.set_down()
    eventually(lambda: "no broker can be reached" in caplog.text)
    flow.stop()
    assert len(events) == 4
    assert "the brokers do not answer" in caplog.text


def test_a_due_run_gives_up_on_brokers_that_are_down(broker, caplog):
    broker.set_down()

    def failure():
        caplog.clear()
        with pytest.raises(RunError, match="got nothing from Kafka in 1 s") as raised:
            read_due(source(broker, timeout="1s"), None)
        return str(raised.value)

    eventually(lambda: "refused" in failure())  # the time may be up before the cause is known
    assert caplog.text.count("Connection refused") == 1


def test_a_dry_run_moves_no_offset(broker, start):
    write_numbers(broker, range(4))
    flow = flow_of(In=source(broker))
    events = start(flow, dry_run=True)
    eventually(lambda: len(events) == 4)
    flow.stop()
    assert broker.committed("g", "in") == 0


def test_topics_in_one_text_are_refused_rather_than_waited_for(broker):
    with pytest.raises(FlowError, match="a list for several"):
        read_due(source(broker, topics="in, out"), None)


def test_topics_can_be_matched_by_a_pattern(broker):
    write_numbers(broker, range(4))
    assert numbers_in(read_due(source(broker, topics="^i.*"), None)) == list(range(4))


def test_wrong_properties_are_named(broker):
    with pytest.raises(FlowError, match=r'"enable\.auto\.commit" cannot be set'):
        read_due(source(broker, config={"enable.auto.commit": True}), None)
    with pytest.raises(RunError, match=r"In\.config: .*sasl\.pasword"):
        read_due(source(broker, config={"sasl.pasword": "x"}), None)


# Keyed state


def counting(broker, **settings):
    """A flow with a Window, and the counts that it emits."""
    window = Window(size="1m", time_field="at", idle=None)
    flow, counts = flow_of("In -> Count", In=source(broker, **settings), Count=window), []
    flow.observe("Count.out").subscribe(lambda window: counts.append(window["count"]))
    return flow, counts


def write_to_each(broker, at):
    for partition in range(4):
        broker.write("in", [{"at": at, "n": partition}], partition=partition)


@unless_the_mock_froze()
@pytest.mark.parametrize(
    "settings", [{}, {"topics": "^i.*"}, {"config": {"group.protocol": "consumer"}}]
)
def test_a_second_instance_is_refused_and_the_first_stays_exact(broker, start, tmp_path, settings):
    first, counts = counting(broker, **settings)
    at_first = start(first, state=tmp_path / "1.db")
    write_to_each(broker, 0)
    eventually(lambda: len(at_first) == 4)
    second, _ = counting(broker, **settings, timeout="1s")
    at_second, rounds = collect(second, "In.out"), 1
    with ThreadPoolExecutor() as pool:
        refused = pool.submit(second.run, state=tmp_path / "2.db")
        while not wait([refused], 0.2).done and rounds < 300:
            write_to_each(broker, 60 * rounds)
            rounds += 1
        with suppress(RunError):
            second.stop()
    with pytest.raises(RunError, match=r'state of Count\. .* "partitions", or set "share": true'):
        refused.result()
    write_to_each(broker, 60 * rounds)
    eventually(lambda: len(counts) == rounds)
    assert (counts, at_second) == ([4] * rounds, [])


@unless_the_mock_froze()
@pytest.mark.parametrize(
    ("unit", "links", "keyed"),
    [
        (Dedupe(key="n", within="1h"), ["In -> It"], True),
        (Reducer(key="n", initial={"sum": 0}, update={"sum": "sum + 1"}), ["In -> It"], True),
        (Join(key="n"), ["In -> It"], True),
        (Lookup(key="n"), ["In -> It.update"], True),
        (Delay(by="1h", key="n"), ["In -> It"], True),
        (Silence(key="n"), ["In -> It"], True),
        (Lookup(key="n"), ["In -> It"], False),
        (Delay(by="1h"), ["In -> It"], False),
        (Split(field="n"), ["In -> It"], False),
        (Echo(), ["In -> It"], False),
        (Sink(path="out.jsonl"), ["In -> It"], False),
        (Dedupe(key="n", within="1h"), [], False),
    ],
)
def test_only_keyed_state_needs_every_partition(broker, tmp_path, monkeypatch, unit, links, keyed):
    monkeypatch.chdir(tmp_path)
    absent = {"in/4"}  # as if another member had it, without the seconds that a rebalance takes
    monkeypatch.setattr("flowkit_units.kafka.consumer.partitions_of", lambda *_: absent)
    flow = flow_of(*links, In=source(broker), It=unit)
    with pytest.raises(RunError, match="keyed state of It") if keyed else nullcontext():
        assert not flow.run(due=True, state=tmp_path / "s.db").finished


@unless_the_mock_froze()
@pytest.mark.parametrize("config", [QUICK_GROUP, {"group.protocol": "consumer"}])
def test_a_second_instance_is_refused_also_if_it_gets_nothing(broker, start, tmp_path, config):
    broker.create("single")
    broker.write("single", [{"at": 0}])
    first, _ = counting(broker, topics="single", config=config)
    second, _ = counting(broker, topics="single", config=config, timeout="1s")
    events = start(first, state=tmp_path / "1.db")
    eventually(lambda: events)
    with pytest.raises(RunError, match="another member of its group has single/0"):
        second.start(state=tmp_path / "2.db").wait(60)


def test_what_another_instance_read_meanwhile_is_read_again(broker, tmp_path, caplog):
    def run(state):
        flow, counts = counting(broker)
        flow.run(due=True, state=tmp_path / state)
        return counts

    for state in ("1.db", "2.db"):
        write_to_each(broker, 0)
        assert run(state) == []
    write_to_each(broker, 60)
    assert run("1.db") == [8]
    assert "came from another member" in caplog.text


def test_fixed_shares_stay_apart_also_when_one_stops(broker, start, tmp_path):
    shares = {"a": [0, 1], "b": [2, 3]}
    flows = {name: counting(broker, partitions=share) for name, share in shares.items()}
    read = {name: start(flow, state=tmp_path / name) for name, (flow, _) in flows.items()}
    write_to_each(broker, 0)
    eventually(lambda: broker.committed("g", "in") == 4)
    flows["b"][0].stop()
    write_to_each(broker, 0)
    write_to_each(broker, 60)
    assert eventually(lambda: flows["a"][1]) == [4]
    again, counts = counting(broker, partitions=shares["b"])
    again.run(due=True, state=tmp_path / "b")
    assert counts == [4]
    assert {name: sorted(set(numbers_in(events))) for name, events in read.items()} == shares


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"partitions": [3, 4]}, "there is no in/4"),
        ({"partitions": []}, "names none"),
        ({"partitions": [-1]}, r"partitions\[0\]"),
        ({"partitions": [0], "topics": "^i.*"}, "by its name"),
        ({"partitions": [0], "share": True}, "no effect"),
    ],
)
def test_a_share_that_cannot_be_read_is_refused(broker, settings, says):
    with pytest.raises((FlowError, RunError), match=says):
        read_due(source(broker, **settings), None)


# Without state


@pytest.mark.parametrize("where", ["earliest", "latest"])
def test_without_state_an_open_window_is_read_again(broker, start, caplog, where):
    write_to_each(broker, -60)
    read_due(source(broker, start=where, group="g" if where == "earliest" else "other"), None)
    first, _ = counting(broker, start=where)
    events = start(first)
    eventually(lambda: broker.committed("g", "in") == 4)
    write_to_each(broker, 0)
    eventually(lambda: len(events) == 4)
    first.stop()
    assert broker.committed("g", "in") == 4
    assert "offsets stay put while Count" in caplog.text
    write_to_each(broker, 60)
    second, counts = counting(broker, start=where)
    start(second)
    assert eventually(lambda: counts) == [4]


@pytest.mark.parametrize(
    ("unit", "committed"),
    [
        (Window(count=100), 0),
        (Join(key="n"), 0),
        (Delay(by="1h"), 0),
        (Silence(key="n"), 0),
        (Dedupe(key="n", within="1h"), 4),
        (Echo(), 4),
    ],
)
def test_without_state_offsets_pass_only_events_that_have_left(broker, unit, committed):
    write_numbers(broker, range(4))
    flow_of("In -> It", In=source(broker), It=unit).run(due=True, state=None)
    assert broker.committed("g", "in") == committed


def test_without_state_offsets_move_once_the_windows_have_closed(broker, start):
    write_numbers(broker, range(4))
    flow = flow_of(
        "In -> It", In=source(broker), It=Window(size="4s", time_field="n", idle="500ms")
    )
    windows = collect(flow, "It.out")
    start(flow)
    eventually(lambda: broker.committed("g", "in") == 4)
    assert [window["count"] for window in windows] == [4]


def test_without_state_offsets_follow_a_queue_that_is_always_full(broker, start, monkeypatch):
    monkeypatch.setattr("flowkit_units.kafka.downstream._SECONDS_BEFORE_DRAINING", 0.3)
    done, progress = [], []

    class Slow(Call):
        batch_size = 100

        async def perform_batch(self, events):
            await asyncio.sleep(0.01)
            done.extend(events)
            return {}

    write_numbers(broker, range(12_000))
    limits = {"limits": {"queued_events": 1000}}
    start(flow_of("In -> Slow", settings=limits, In=source(broker), Slow=Slow()))

    def look():
        progress.append(broker.committed("g", "in"))
        assert progress[-1] <= len(done)
        return progress[-1] == 12_000

    eventually(look)
    assert set(progress) > {0, 12_000}


def test_without_state_calls_that_a_stop_abandons_are_read_again(broker):
    class Failing(Call):
        async def perform(self, event):
            raise OSError("not yet")

    write_numbers(broker, range(4))
    flow = flow_of(
        "In -> It", In=source(broker), It=Failing(retry={"max_retries": 1, "delay": "1h"})
    )
    events = collect(flow, "In.out")
    flow.start()
    eventually(lambda: len(events) == 4)
    flow.stop()
    assert numbers_in(read_due(source(broker), None)) == list(range(4))


def test_a_paused_flow_keeps_its_place(broker, tmp_path):
    state = tmp_path / "s.db"
    write_numbers(broker, range(3))
    assert len(read_due(source(broker), state)) == 3
    write_numbers(broker, range(3, 6))
    with open_store(str(state)) as store:
        [name] = store.flows()
        flowkit.connect(name, state=state).pause()
        assert read_due(source(broker), state) == []
        flowkit.connect(name, state=state).unpause()
    assert numbers_in(read_due(source(broker), state)) == [3, 4, 5]
