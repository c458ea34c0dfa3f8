import json
from decimal import Decimal

import pytest
from confluent_kafka import KafkaError

from flowkit.testing import Bench
from flowkit_units import KafkaSink, Tick
from tests.kafka_broker import KafkaBroker
from tests.parts import flow_of


@pytest.fixture
def broker():
    with KafkaBroker() as broker:
        broker.create("out", partitions=4)
        yield broker


def bench_for(broker, **settings):
    return Bench(KafkaSink(**{"brokers": broker.address, "topic": "out", **settings}))


def test_events_are_done_once_written_and_a_key_keeps_its_order(broker):
    events = [{"user": f"u{n % 7}", "n": n} for n in range(6000)]
    with bench_for(broker, key="user") as bench:
        bench.send("in", *events)
        assert bench.take("done") == events
    messages = broker.messages("out")
    assert len(messages) == 6000
    of_u3 = [json.loads(each.value())["n"] for each in messages if each.key() == b"u3"]
    assert of_u3 == list(range(3, 6000, 7))


@pytest.mark.parametrize(
    ("settings", "key", "value"),
    [
        ({}, None, b'{"id":5,"name":"a","price":0.10}'),
        ({"key": ["id", "name"], "value": "{{ name }}"}, b'[5,"a"]', b'"a"'),
        ({"key": "id", "value": "{{ name }}", "format": "text"}, b"5", b"a"),
        ({"key": "name", "value": None}, b"a", None),
    ],
)
def test_what_a_message_holds(broker, settings, key, value):
    with bench_for(broker, headers={"id": "{{ id }}", "no": None}, **settings) as bench:
        bench.send("in", {"id": 5, "name": "a", "price": Decimal("0.10")})
    [message] = broker.messages("out")
    assert (message.key(), message.value()) == (key, value)
    assert message.headers() == [("id", b"5"), ("no", None)]


def test_an_event_that_cannot_be_written_fails_alone(broker):
    good = {"to": "out", "id": 1}
    bad = [{"to": "out"}, {**good, "to": "a/b"}, {**good, "text": "x" * 2_000_000}]
    with bench_for(broker, topic="{{ to }}", key="id", retry={"max_retries": 1}) as bench:
        bench.send("in", good, *bad, good)
        assert bench.take("done") == [good, good]
        missing, misnamed, large = (each["error"] for each in bench.take("error"))
    assert 'missing field "id"' in missing
    assert "is not a topic" in misnamed
    assert "too large" in large
    assert broker.events("out") == [good, good]


def test_nothing_is_done_during_an_outage_and_a_retry_delivers(broker):
    broker.set_down()
    with bench_for(broker, timeout="1500ms", retry={"max_retries": 20}) as bench:
        bench.send("in", {"n": 1})
        assert bench.take("done") == []
        broker.set_up()
        bench.advance("1d")
        assert bench.take("done") == [{"n": 1}]
    assert {each.value() for each in broker.messages("out")} == {b'{"n":1}'}  # at least once


NUMBERED = [{"user": "ada", "n": n} for n in range(8)]


@pytest.mark.parametrize(
    "code",
    [KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE, KafkaError.INVALID_RECORD],
)
def test_a_refused_record_batch_fails_only_the_message_at_fault(broker, code):
    with bench_for(broker, key="user", config={"linger.ms": 20_000}) as bench:
        bench.send("in", NUMBERED[0])  # once it is connected, the rest make one record batch
        broker.refuse_writes(code, code, 0, code, code)  # 1 to 7, 1 to 3, 1, 2 and 3, 2
        bench.send("in", *NUMBERED[1:])
        assert [event["n"] for event in bench.take("error")] == [2]
        assert bench.take("done") == broker.events("out") == NUMBERED[:2] + NUMBERED[3:]


def test_a_key_ends_on_its_newest_value_when_a_refused_batch_was_overtaken(broker):
    broker.refuse_writes(KafkaError.MSG_SIZE_TOO_LARGE)
    with bench_for(broker, key="user", config={"batch.num.messages": 4}) as bench:
        bench.send("in", *NUMBERED)
        assert bench.take("done") == NUMBERED
    assert broker.events("out")[-8:] == NUMBERED


def test_a_batch_may_be_larger_than_the_clients_queue(broker):
    with bench_for(broker, key="user", config={"queue.buffering.max.messages": 3}) as bench:
        bench.send("in", *NUMBERED)
        assert bench.take("done") == broker.events("out") == NUMBERED


def test_a_producer_that_broke_is_replaced_for_the_retry(broker):
    broker.refuse_writes(KafkaError.OUT_OF_ORDER_SEQUENCE_NUMBER)
    with bench_for(broker, key="user", retry={"max_retries": 1}) as bench:
        bench.send("in", *NUMBERED)
        bench.advance("1m")
        assert bench.take("done") == broker.events("out") == NUMBERED


def test_an_unreachable_topic_neither_repeats_nor_fails_the_other_messages(broker):
    broker.create("stuck")
    broker.set_leaderless("stuck")
    good, config = {"to": "out"}, {"message.timeout.ms": 3000}
    with bench_for(broker, topic="{{ to }}", config=config, retry={"max_retries": 1}) as bench:
        bench.send("in", good, {"to": "stuck"})
        bench.advance("1m")
        assert [event["to"] for event in bench.take("error")] == ["stuck"]
        assert bench.take("done") == broker.events("out") == [good]


def test_a_dry_run_needs_no_broker(capsys, free_port):
    unit = KafkaSink(brokers=f"127.0.0.1:{free_port}", topic="out", key="n")
    flow_of("Go -> Out", Go=Tick(fields={"n": 1}), Out=unit).run(dry_run=True)
    shown = json.loads(capsys.readouterr().out)
    assert shown == {"unit": "Out", "topic": "out", "value": {"n": 1}, "key": "1"}
