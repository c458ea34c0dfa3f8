"""`flowkit status` for many flows, and `--check`."""

import json
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from flowkit.store import open_store
from tests.cli.helpers import SAVE, YEARLY, chain, cli, events_in, mapping, process, tick
from tests.processes import eventually


@contextmanager
def held(folder, *names):
    """As if other processes were running these flows."""
    with open_store(str(folder / ".flowkit" / "state.db")) as store:
        assert all(store.acquire(name) for name in names)
        yield


def conditions(*arguments, code):
    lines = events_in(cli("status", *arguments, "--json", "--check", code=code).stdout)
    return {line["flow"]: line["condition"] for line in lines}


def test_a_line_for_each_flow_of_a_folder(tmp_path):
    yearly = [chain(tmp_path, f"{name}.json", Every=YEARLY) for name in ("up", "held", "down")]
    cli("run", *yearly, "--due")
    cli("pause", yearly[1])
    cli("run", chain(tmp_path, "done.json", Go=tick(), Save=SAVE))
    cli("run", chain(tmp_path, "wrong.json", Go=tick(), Divide=mapping(n="1 // 0")), code=1)
    chain(tmp_path, "unused.json", Go=tick())
    (tmp_path / "broken.json").write_text('{"units": {')
    (tmp_path / "settings.json").write_text('{"REGION": "eu"}')
    with held(tmp_path, "up", "held"):
        assert conditions(tmp_path, code=1) == {
            "broken": "failing",
            "done": "finished",
            "down": "down",
            "held": "paused",
            "unused": "never run",
            "up": "running",
            "wrong": "failing",
        }
        assert list(conditions(*yearly[:2], tmp_path / "done.json", code=0)) == [
            "up",
            "held",
            "done",
        ]
        _, *rows, _, total = cli("status", tmp_path).stdout.splitlines()
        lines = events_in(cli("status", *yearly[:2], "--json").stdout)
    shown = {row.split()[0]: " ".join(row.split()[1:]) for row in rows}
    assert shown["up"].startswith("running - in ")
    assert shown["wrong"].startswith("failing failed, ")
    assert "- 1 Divide: ZeroDivisionError" in shown["wrong"]
    assert "is not valid JSON" in shown["broken"]
    assert total.startswith("7 flows: 2 failing, ")
    assert [(line["paused"], line["running"]) for line in lines] == [(False, True), (True, True)]
    assert lines[0]["next_tick"] == lines[0]["units"]["Every"]["next_tick"]


def test_a_flow_that_should_run_and_never_has_is_down_and_asking_writes_nothing(tmp_path):
    flow = chain(tmp_path, Every=YEARLY)
    assert conditions(tmp_path, code=1) == {"flow": "down"}
    assert "No process is running it" in cli("status", flow, "--check", code=1).stdout
    assert list(tmp_path.iterdir()) == [flow]


def test_a_tick_that_is_long_due_makes_a_running_flow_overdue(tmp_path):
    flow = chain(tmp_path, Every={**YEARLY, "start": "2001-01-01", "catch_up": "all"})
    cli("pause", flow)
    cli("run", flow, "--due")
    with held(tmp_path, "flow"):
        assert conditions(tmp_path, code=0) == {"flow": "paused"}
        cli("unpause", flow)
        assert conditions(tmp_path, code=1) == {"flow": "overdue"}


@pytest.mark.parametrize(("deadline", "condition"), [("1m", "overdue"), ("1d", "running")])
def test_a_tick_past_its_deadline_makes_it_overdue_too(tmp_path, deadline, condition):
    start = (datetime.now(UTC) - timedelta(hours=1)).isoformat()
    every = {"type": "Generator", "every": "1w", "start": start, "deadline": deadline}
    flow = chain(tmp_path, Every=every, Wait={"type": "Delay", "by": "1d"})
    with process("run", flow):
        eventually(lambda: json.loads(cli("status", flow, "--json").stdout)["open"])
        assert conditions(tmp_path, code=int(condition == "overdue")) == {"flow": condition}


def test_flows_of_several_folders_are_read_from_their_own_states(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        chain(tmp_path / name, Go=tick())
    cli("run", tmp_path / "a" / "flow.json")
    lines = events_in(cli("status", tmp_path / "a", tmp_path / "b", "--json", "--check").stdout)
    assert [line["condition"] for line in lines] == ["finished", "never run"]


def test_what_cannot_be_answered_is_refused(tmp_path):
    assert "no flow in" in cli("status", tmp_path, "--check", code=2).stderr
    flow = chain(tmp_path, Go=tick())
    assert "no file or folder" in cli("status", flow, tmp_path / "gone.json", code=2).stderr
    assert "--name" in cli("status", tmp_path, "--name", "other", code=2).stderr
    assert "state" in cli("status", tmp_path, "--state", "none", code=2).stderr
