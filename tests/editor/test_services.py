"""Dry run, Apply and replay on the page, with units that reach servers of their own."""

import json
import re
from collections.abc import Callable
from typing import NamedTuple

import pytest

from tests.devo_servers import delivered, devo_api, devo_relay
from tests.editor.launch import flow_text
from tests.kafka_broker import QUICK_GROUP, KafkaBroker
from tests.processes import eventually, json_lines
from tests.smtp_server import smtp_server

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.usefixtures("without_proxies_or_devo_variables")


class Service(NamedTuple):
    unit: dict
    setting: str
    """A setting of the unit that the test spoils, and then mends."""
    template: str
    """That setting's value, which holds the field `name`."""
    received: Callable[[], list[int]]
    """The `n` of each event that the server got."""


@pytest.fixture
def email(free_port):
    with smtp_server(free_port) as inbox:
        unit = {"type": "EmailSink", "host": "127.0.0.1", "port": free_port, "tls": "none"}
        unit |= {"sender": "flows@example.test", "subject": "News", "body": "{{ n }}"}
        yield Service(
            unit,
            "to",
            "{{ name }}@example.test",
            lambda: [int(each.content.split()[-1]) for each in inbox.envelopes],
        )


@pytest.fixture
def kafka():
    with KafkaBroker() as broker:
        broker.create("b")
        unit = {"type": "KafkaSink", "brokers": broker.address}
        yield Service(unit, "topic", "{{ name }}", lambda: [e["n"] for e in broker.events("b")])


@pytest.fixture
def devo_sink(tmp_path):
    with devo_relay(tmp_path / "keys") as relay:
        unit = {"type": "DevoSink", "address": relay.address, **relay.files}
        yield Service(
            unit, "table", "my.app.a.{{ name }}", lambda: [e["n"] for e in delivered(relay)]
        )


@pytest.fixture
def devo_query(tmp_path):
    with devo_api(tmp_path / "keys") as api:
        unit = {"type": "DevoQuery", "address": f"https://{api.address}", "token": "the-token"}
        unit |= {"ca_file": api.files["chain_file"], "query": "from a.b where n = :n"}
        yield Service(
            unit,
            "start",
            "{{ now() - duration('1h') * len(name) }}",
            lambda: [int(json.loads(each.body)["query"].split()[-1]) for each in api.received],
        )


def dry_run_until(canvas, printed):
    canvas.click("Dry run")
    expect(canvas.panel).to_contain_text(printed)
    canvas.click("Stop")
    expect(canvas.phase).to_have_text(re.compile("stopped", re.IGNORECASE))


def mend_apply_and_replay(canvas, setting, value):
    expect(canvas.phase).to_have_text("Running")  # until then, the count may be the dry run's
    expect(canvas.page.get_by_role("tab", name="Dead letters")).to_contain_text("1")
    canvas.field(setting).fill(value)
    assert canvas.apply().ok
    canvas.tab("Dead letters")
    canvas.click("Replay all")
    expect(canvas.panel).to_contain_text("No dead letters")


@pytest.mark.parametrize("kind", ["email", "kafka", "devo_sink", "devo_query"])
def test_a_dry_run_sends_nothing_and_a_replay_after_apply_sends_once(show, request, kind):
    unit, setting, template, received = request.getfixturevalue(kind)
    go = {"type": "Tick", "fields": {"n": 70707, "name": "b"}}
    idle = {"type": "Scheduler", "cron": "@yearly"}  # which keeps the flow running
    canvas = show(
        flow_text({"Go": go, "Idle": idle, "Out": unit | {setting: template}}, "Go -> Out")
    )
    dry_run_until(canvas, "70707")
    assert received() == []

    canvas.open_form("Out")
    canvas.field(f"Out.{setting}").fill(template.replace("name", "nmae"))
    canvas.click("Run")
    mend_apply_and_replay(canvas, f"Out.{setting}", template)
    eventually(received)
    canvas.click("Stop")
    expect(canvas.phase).to_have_text("Stopped")
    assert received() == [70707]


def test_a_kafka_source_keeps_its_place_through_a_dry_run_and_an_apply(show, tmp_path):
    out = tmp_path / "out.jsonl"
    with KafkaBroker() as broker:
        broker.create("in")
        broker.write("in", [{"n": 0}, {"n": 1}])
        read = {"type": "KafkaSource", "brokers": broker.address, "topics": "in", "group": "ours"}
        units = {
            "Read": read | {"config": QUICK_GROUP},
            "Div": {"type": "Map", "set": {"m": "6 // n"}},
            "Out": {"type": "Sink", "path": "out.jsonl"},
        }
        canvas = show(flow_text(units, "Read -> Div -> Out"))
        dry_run_until(canvas, re.compile(r'"m": ?6'))
        assert (broker.committed("ours", "in"), out.exists()) == (0, False)

        canvas.open_form("Div")
        canvas.click("Run")
        mend_apply_and_replay(canvas, "Div.set.m", "6 // (n or 6)")
        broker.write("in", [{"n": 2}])
        eventually(lambda: len(json_lines(out)) >= 3)
        canvas.click("Stop")
        expect(canvas.phase).to_have_text("Stopped")
        assert sorted((row["n"], row["m"]) for row in json_lines(out)) == [(0, 1), (1, 6), (2, 3)]
