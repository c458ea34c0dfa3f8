"""Whole runs: masking hides a secret from people, and never changes data."""

import sys
import time

import pytest

from tests.cli.helpers import cli, cli_json, events_in
from tests.parts import write_flow
from tests.units.time.rigs import WallClock

OLD = {"DB": "postgresql://app:postgres@127.0.0.1/app"}
NEW = {"DB": "postgresql://app:another-one@127.0.0.1/app"}
EVENT = {"note": "postgres is slow", "postgres_version": 15}
KNOWS_THE_SECRET = {"type": "Filter", "when": "'#{env:DB}' != ''"}
SHOW = {"type": "Sink", "path": "-"}


@pytest.fixture
def flow_with(tmp_path):
    (tmp_path / "postgres.jsonl").write_text(
        '{"note": "postgres is slow", "postgres_version": 15}\n'
    )

    def write(*links, follow=False, more=None, **units):
        read = {"type": "Source", "path": "postgres.jsonl", "follow": follow}
        units = {"Read": read, "Knows": KNOWS_THE_SECRET, "Show": SHOW, **units}
        links = ["Read -> Knows", *links]
        return write_flow(tmp_path, {"units": units, "links": links, **(more or {})})

    return write


@pytest.mark.parametrize("way", ["error", "on_error"])
def test_a_failed_event_goes_on_whole_with_its_message_masked(flow_with, way):
    links, more = (["Bad.error -> Show"], {}) if way == "error" else ([], {"on_error": "Show"})
    flow = flow_with(
        "Knows -> Bad", *links, more=more, Bad={"type": "Map", "set": {"n": "int(note)"}}
    )
    [event] = events_in(cli("run", flow, env=OLD, code=int(way == "on_error")).stdout)
    assert event.items() >= EVENT.items()
    assert "*** is slow" in event["error"]


def test_a_published_event_arrives_whole(flow_with, tmp_path):
    flow = flow_with("Knows -> Send", "Knows -> Show", Send={"type": "Publish", "topic": "notes"})
    cli("run", flow, env=OLD)
    units = {"Get": {"type": "Subscribe", "topics": "notes"}, "Show": SHOW}
    other = write_flow(tmp_path, {"units": units, "links": ["Get -> Show"]}, "other.json")
    assert events_in(cli("run", other, "--due").stdout) == [EVENT]


def test_a_dead_letter_is_shown_masked_and_replayed_whole_after_a_change(flow_with):
    flow = flow_with("Knows -> Bad -> Show", Bad={"type": "Filter", "when": "1 / 0"})
    assert "postgres" not in cli("run", flow, env=OLD, code=1).stderr
    assert cli_json("errors", flow)[0]["event"] == {"note": "*** is slow", "***_version": 15}
    flow_with("Knows -> Bad -> Show", Bad={"type": "Filter", "when": "true"})
    assert events_in(cli("errors", flow, "--replay", env=NEW).stdout) == [EVENT]


def test_a_changed_secret_changes_no_held_event_and_no_position(flow_with, monkeypatch):
    monkeypatch.setattr(time, "time_ns", wall := WallClock())
    hold = {"type": "Delay", "by": "1h"}
    flow = flow_with("Knows -> Hold -> Show", follow=True, Hold=hold)
    cli("run", flow, "--due", env=OLD)
    wall.move("2h")
    assert events_in(cli("run", flow, "--due", env=NEW).stdout) == [EVENT]
    wall.move("2h")
    assert not cli("run", flow, "--due", env=NEW).stdout


def test_no_line_of_a_key_leaks_by_a_commands_stderr(flow_with, tmp_path):
    key = "\n".join(f"line-{n:02}-of-the-key" for n in range(30))
    script = "import os, sys; sys.exit(os.environ['KEY'])"
    work = {"type": "Command", "argv": [sys.executable, "-c", script], "env": {"KEY": "#{env:KEY}"}}
    flow = flow_with("Knows -> Work -> Show", Work=work)
    assert "of-the-key" not in cli("run", flow, env=OLD | {"KEY": key}, code=1).stderr
    assert cli_json("errors", flow)[0]["error"].endswith("***\n***")
    assert b"of-the-key" not in (tmp_path / ".flowkit/state.db").read_bytes()
