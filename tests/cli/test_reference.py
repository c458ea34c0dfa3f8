"""The commands that describe things: check, cron, units, schema, graph, and also import and ui."""

import json
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from flowkit.cli.group import flowkit
from flowkit.model.reference import describe_units
from flowkit.model.registry import registered_units
from tests.cli.helpers import SHOW, YEARLY, chain, cli, cli_json, tick
from tests.parts import write_flow

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("name", flowkit.list_commands(None))
def test_every_command_and_option_is_documented(name):
    manual = (DOCS / "cli.md").read_text()
    assert f"`{name}" in manual
    options = re.findall(r"(?m)^  (?:-\w, )?(--[a-z-]+)", cli(name, "--help").stdout)
    assert [option for option in options if option not in manual] == []


def test_a_misspelt_command_gets_a_hint():
    assert 'Did you mean "status"' in cli("stauts", code=2).stderr
    assert '"flowkit run a.json"' in cli("a.json", code=2).stderr


def test_a_flow_named_without_its_extension_gets_a_hint(tmp_path):
    flow = chain(tmp_path, Show=SHOW)
    assert f'Did you mean "{flow}"?' in cli("history", flow.with_suffix(""), code=2).stderr
    assert "Did you mean" not in cli("history", tmp_path / "other", code=2).stderr


def test_check_warns_without_failing_and_runs_nothing(tmp_path):
    flow = chain(tmp_path, Every={"type": "Scheduler", "cron": "*/7 * * * *"}, Show=SHOW)
    assert "warning: Every.cron" in cli("check", flow).stderr
    assert list(tmp_path.iterdir()) == [flow]


def test_check_asks_for_secrets_unless_offline(tmp_path):
    flow = chain(tmp_path, Post={"type": "Http", "url": "http://127.0.0.1/#{env:UNSET_TOKEN}"})
    assert "UNSET_TOKEN" in cli("check", flow, code=2).stderr
    cli("check", flow, "--offline")


def test_cron_as_json():
    wishes = ["--timezone", "America/New_York", "--from", "2026-03-06 09:00", "--count", 2]
    assert cli_json("cron", "0 9 * * 1-5", *wishes) == {
        "description": "At 09:00, on Monday through Friday",
        "dialect": "unix",
        "times": ["2026-03-06T09:00:00-05:00", "2026-03-09T09:00:00-04:00"],
    }


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["61 * * * *"], "61"),
        (["0", "9", "a.json"], "in quotes"),
        (["@daily", "--timezone", "Europe/Madird"], "Europe/Madrid"),
        (["@daily", "--dialect", "quarz"], "quartz"),
        (["@daily", "--from", "12:30"], "--from"),
    ],
)
def test_cron_names_what_is_wrong(arguments, cause):
    assert cause in cli("cron", *arguments, code=2).stderr


def test_the_unit_reference_is_current():
    current = cli("units", "--markdown").stdout
    assert (DOCS / "units.md").read_text() == current, "flowkit units --markdown > docs/units.md"


def test_every_unit_and_setting_is_described():
    units = describe_units()
    assert {unit["type"] for unit in units} == registered_units().keys()
    for unit in units:
        settings = unit["schema"]["properties"]
        assert unit["summary"] in " ".join(cli("units", unit["type"].lower()).stdout.split())
        assert [name for name in settings if not settings[name].get("description")] == []
        assert unit["type"] in cli("units").stdout


def test_a_custom_unit_is_described_from_its_class():
    described = cli_json("units", "tests.parts:Silence")
    assert (described["inputs"], described["outputs"]) == (["in"], ["out", "error"])
    assert described["schema"]["required"] == ["key"]
    after = described["schema"]["properties"]["after"]
    assert after == {"type": "string", "x-kind": "duration", "default": "5m"}
    assert 'Did you mean "Window"' in cli("units", "Windw", code=2).stderr


def test_graph_in_both_forms(tmp_path):
    switch = {"type": "Switch", "cases": {'a"]<b>': "true"}}
    units = {"end": switch, "Every": YEARLY, "Go": tick()}
    links = ["Go -> Every -> end", "end -> Every.stop"]
    flow = write_flow(tmp_path, {"units": units, "links": links})
    assert cli("graph", flow).stdout.splitlines() == [
        "Go (Tick)",
        "  └─ out ─▶ Every.do",
        "Every (Scheduler)",
        "  └─ out ─▶ end.in",
        "end (Switch)",
        '  └─ a"]<b> ─▶ Every.stop (cycle)',
    ]
    assert cli("graph", flow, "--format", "mermaid").stdout.splitlines()[-2:] == [
        "  u_Every --> u_end",
        '  u_end -->|"a#34;#93;#60;b#62; to stop"| u_Every',
    ]


def test_import_writes_a_flow_and_overwrites_only_by_force(tmp_path):
    crontab, flow = tmp_path / "crontab", tmp_path / "flow.json"
    crontab.write_text("0 9 * * 1-5 echo hello\n")
    cli("import", crontab, "-o", flow)
    cli("check", flow)
    assert json.loads(cli("import", crontab).stdout) == json.loads(flow.read_text())
    flow.write_text("mine")
    assert "--force" in cli("import", crontab, "-o", flow, code=2).stderr
    assert flow.read_text() == "mine"
    cli("import", crontab, "-o", flow, "--force")
    cli("check", flow)


def test_ui_starts_the_editor_or_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "flowkit_editor", None)
    assert "pip install ./editor" in cli("ui", code=3).stderr
    calls = []
    editor = SimpleNamespace(__spec__="", serve=lambda *path, **more: calls.append((path, more)))
    monkeypatch.setitem(sys.modules, "flowkit_editor", editor)
    cli("ui", "a.json", "--port", 8123, "--no-browser")
    assert calls == [((Path("a.json"),), {"port": 8123, "open_browser": False, "state": None})]
