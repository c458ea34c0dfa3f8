import json
from contextlib import closing
from decimal import Decimal
from sqlite3 import connect

import pytest

from flowkit import FlowError, RunError, Unit
from flowkit.ops.operating import status
from flowkit.store import open_store
from flowkit.testing import Bench
from flowkit_units import Delay, Publish, Subscribe, Tick
from tests.parts import Numbers, collect, flow_of
from tests.units.time.rigs import eventually


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state.db"


def publish(state, count, topic="orders", unit=Publish):
    flow = flow_of("Rows -> Send", Rows=Numbers(count=count, batch=500), Send=unit(topic=topic))
    done = collect(flow, "Send.done")
    flow.run(state=state, name="sender")
    return done


def receive(state, topics="orders", name="receiver", **settings):
    flow = flow_of(Get=Subscribe(topics=topics, **settings))
    events = collect(flow, "Get.out")
    assert not flow.run(state=state, name=name, due=True).finished
    return events


def numbers(events):
    return [event["n"] for event in events]


def test_each_subscriber_gets_each_message_once_and_in_order(state):
    assert numbers(publish(state, 1300)) == list(range(1300))
    assert numbers(receive(state)) == list(range(1300))
    assert receive(state) == []
    publish(state, 2)
    assert numbers(receive(state)) == [0, 1]
    assert len(receive(state, name="newcomer")) == 1302


def test_a_running_subscriber_gets_values_unchanged(state_url):
    event = {"n": 2**70, "price": Decimal("1.10")}
    receiver = flow_of(Get=Subscribe(topics=["orders"]))
    events = collect(receiver, "Get.out")
    receiver.start(state=state_url, name="receiver")
    try:
        sender = flow_of(Send=Publish(topic="orders")).start(state=state_url)
        sender.send("Send.in", event)
        sender.wait()
        eventually(lambda: events)
    finally:
        receiver.stop()
    assert events == [event]


def test_topics_can_be_templates_and_be_named_in_a_field(state):
    publish(state, 4, topic="shop-{{ n % 2 }}")
    events = receive(state, ["shop-1", "shop-0", "shop-1"], topic_field="topic")
    assert [(e["topic"][-1], e["n"]) for e in events] == [("1", 1), ("1", 3), ("0", 0), ("0", 2)]


def test_a_flow_that_finishes_releases_its_subscriber_after_a_delay(state):
    publish(state, 1)
    flow = flow_of("Get -> Hold", Get=Subscribe(topics="sender"), Hold=Delay(by="10ms"))
    events = collect(flow, "Hold.out")
    flow.start(state=state)
    eventually(lambda: events)
    flow.stop()
    assert [event["flow"] for event in events] == ["sender"]


def test_done_comes_only_once_the_message_is_in_the_store(state):
    stored = []
    flow = flow_of("Go -> Send", Go=Tick(), Send=Publish(topic="orders"))
    flow.observe("Send.done").subscribe(lambda _: stored.append(receive(state)))
    flow.run(state=state)
    assert stored == [[{}]]


def test_a_crash_just_after_the_commit_loses_no_done_and_repeats_no_message(state):
    crashes = [RunError("power cut")]

    class Fragile(Publish):
        def committed(self):
            if self.ctx.backlog("orders", 0) and crashes:
                raise crashes.pop()
            super().committed()

    with pytest.raises(RunError, match="power cut"):
        publish(state, 3, unit=Fragile)
    assert numbers(publish(state, 3, unit=Fragile)) == [0, 1, 2]
    assert numbers(receive(state)) == [0, 1, 2]


def test_done_is_not_repeated_by_a_later_restart():
    with Bench(Publish(topic="orders")) as bench:
        bench.send("in", {"n": 1})
        bench.restart()
        assert bench.take("done") == [{"n": 1}]


def test_a_subscriber_waits_for_room(state):
    publish(state, 2000)
    sizes = []

    class Queue(Unit):
        def open(self):
            self.waiting = 0

        def on_in(self, event):
            self.waiting += 1
            self.ctx.wake()

        def pull(self):
            sizes.append(self.waiting)
            self.waiting = max(self.waiting - 2, 0)
            return bool(self.waiting)

        def queued(self):
            return self.waiting

    limits = {"limits": {"queued_events": 10}}
    flow = flow_of("Get -> Queue", settings=limits, Get=Subscribe(topics="orders"), Queue=Queue())
    assert flow.run(state=state, due=True).counts["Queue"]["in"] == 2000
    assert max(sizes) < 600


def test_messages_that_expired_unread_are_reported(state, caplog):
    publish(state, 1)
    receive(state)
    publish(state, 3)
    with closing(connect(state)) as database, database:
        database.execute("DELETE FROM flowkit_messages WHERE id < 4")
    assert numbers(receive(state)) == [2]
    assert '2 messages of "orders" expired unread' in caplog.text


def test_a_dry_run_prints_the_message_and_stores_nothing(state, capsys):
    flow = flow_of("Go -> Send", Go=Tick(fields={"n": 1}), Send=Publish(topic="orders"))
    flow.run(state=state, dry_run=True)
    printed = json.loads(capsys.readouterr().out)
    assert printed == {"unit": "Send", "topic": "orders", "event": {"n": 1}}
    assert receive(state) == []


@pytest.mark.parametrize(
    "unit",
    [
        Publish(topic="@mail"),
        Publish(topic=""),
        Subscribe(topics=["a", "@a"]),
        Subscribe(topics=[]),
    ],
)
def test_a_bad_topic_is_refused(unit):
    with pytest.raises(FlowError, match=r"Unit\.topic"):
        flow_of(Unit=unit).check()


@pytest.mark.parametrize("bad", [{"to": "@mail"}, {"to": None}, {"to": "a", "thing": object()}])
def test_a_bad_event_fails_alone(bad):
    with Bench(Publish(topic="{{ to }}")) as bench:
        bench.send("in", bad, {"to": "a"})
        assert (bench.take("done"), len(bench.take("error"))) == ([{"to": "a"}], 1)


def test_a_subscribers_backlog_is_what_it_has_yet_to_read(state):
    def backlog():
        with open_store(str(state)) as store:
            graph = flow_of(Get=Subscribe(topics=["orders", "quiet"])).draft.check()
            return status(graph, store, "receiver")["units"]["Get"]["backlog"]

    publish(state, 2)
    receive(state)
    assert backlog() == 0
    publish(state, 700)
    assert backlog() == 700
