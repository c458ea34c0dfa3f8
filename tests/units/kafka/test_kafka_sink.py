import json
from decimal import Decimal

import pytest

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
    with bench_for(broker, headers={"id": "{{ id }}"}, **settings) as bench:
        bench.send("in", {"id": 5, "name": "a", "price": Decimal("0.10")})
    [message] = broker.messages("out")
    assert (message.key(), message.value(), message.headers()) == (key, value, [("id", b"5")])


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


def test_a_dry_run_needs_no_broker(capsys, free_port):
    unit = KafkaSink(brokers=f"127.0.0.1:{free_port}", topic="out", key="n")
    flow_of("Go -> Out", Go=Tick(fields={"n": 1}), Out=unit).run(dry_run=True)
    shown = json.loads(capsys.readouterr().out)
    assert shown == {"unit": "Out", "topic": "out", "value": {"n": 1}, "key": "1"}
