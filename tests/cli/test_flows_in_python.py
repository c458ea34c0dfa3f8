"""Every command takes `module:name` in place of a flow file."""

import pytest

from tests.cli.helpers import cli, cli_json
from tests.processes import json_lines

APP = """
from flowkit import Flow
from flowkit_units import Job, Scheduler, Sink

def work(tick):
    flow.send("Save", {"day": tick["time"].day})

flow = Flow("shop", variables={"OUT": "out.jsonl"})
flow.add("Daily", Scheduler(cron="@daily", start="2001-01-01", limit=2))
flow.add("Work", Job(call=work)).add("Save", Sink(path="#{OUT}")).link("Daily -> Work")
"""


@pytest.fixture(autouse=True)
def _with_an_app(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "shop_app.py").write_text(APP)


def test_every_command(tmp_path):
    app = "shop_app:flow"
    assert "3 units" in cli("check", app).stderr
    assert "Work (Job)" in cli("graph", "shop_app.py:flow").stdout
    assert "has no tests" in cli("test", app).stdout
    cli("pause", app)
    cli("unpause", app)
    cli("send", app, "Save", '[{"day": -1}, {"day": 0}]')
    cli("run", app, "--var", "OUT=days.jsonl")
    assert [event["day"] for event in json_lines(tmp_path / "days.jsonl")] == [-1, 0, 1, 2]
    cli("backfill", app, "--from", "2002-01-05", "--to", "2002-01-06")
    assert json_lines(tmp_path / "out.jsonl") == [{"day": 5}]
    cli("rerun", app, "2001-01-02")
    assert cli_json("history", app, "2001-01-02")["attempt"] == 2
    cli("trigger", app)
    assert cli_json("errors", app) == []
    assert cli_json("status", app)["mail"] == 1


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("shop_app:work", "of type function. Name a Flow"),
        ("shop_app:flwo", "has no attribute 'flwo'"),
        ("shop_ap:flow", "No module named 'shop_ap'"),
    ],
)
@pytest.mark.parametrize("command", ["run", "status"])
def test_what_is_no_flow_is_named(command, reference, message):
    assert message in cli(command, reference, code=2).stderr
