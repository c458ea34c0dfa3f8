import os

from flowkit import Flow, FlowError
from tests.editor.launch import flow_text

MASK = '''
from flowkit import Unit

class Mask(Unit):
    """Hide a field."""

    {setting}: str
    """The one to hide."""

    def on_in(self, event):
        self.ctx.emit("out", event)
'''


def test_problems_are_those_of_check_and_ports_follow_settings(editor, tmp_path):
    units = {
        "Every": {"type": "Scheduler", "cron": "0 9 * * *", "timezone": "Europe/Madird"},
        "Route": {"type": "Switch", "cases": {"big": "n >"}},
        "Odd": {"type": "Snik"},
    }
    text = flow_text(units, "Every.output -> Route")
    (tmp_path / "flow.json").write_text(text)
    try:
        Flow.load(tmp_path / "flow.json").run()
    except FlowError as error:
        expected = [{"where": each.where, "message": each.message} for each in error.problems]
    found = editor.ask("check", text)
    assert found["problems"] == expected
    assert len(expected) == 4
    assert found["ports"]["Route"]["outputs"] == ["big", "default", "error"]


def test_text_that_is_no_flow_gives_problems(editor):
    for text in ("", "{", "[]", '{"units": 1}', '{"units": {"A": 1}, "links": [2], "name": 3}'):
        assert editor.ask("check", text)["problems"]
        assert editor.ask("schedule", text, unit="A") is None
        assert editor.ask("letters", text)["total"] == 0


def test_a_custom_unit_is_described_anew_when_its_module_is_edited(editor, tmp_path):
    text, module = flow_text({"Hide": {"type": "own:Mask"}}), tmp_path / "own.py"
    for second, setting in enumerate(("field", "column")):
        module.write_text(MASK.format(setting=setting))
        os.utime(module, (second, second))
        found = editor.ask("check", text)
        assert [problem["where"] for problem in found["problems"]] == [f"Hide.{setting}"]
        assert found["types"][0]["schema"]["properties"][setting] == {
            "type": "string",
            "description": "The one to hide.",
        }


def test_a_schedule_is_explained_in_its_zone_with_variables_filled_in(editor):
    unit = {"type": "Scheduler", "cron": "#{WHEN}", "timezone": "Asia/Kolkata"}
    text = flow_text({"Every": unit}, variables={"WHEN": "30 9 * * MON"})
    timetable = editor.ask("schedule", text, unit="Every")
    assert "Monday" in timetable["description"]
    assert [time[:3] + time[14:] for time in timetable["times"]] == ["Mon 09:30:00 +05:30"] * 5
    for wrong in ({"cron": "61 * * * *"}, {"cron": 5}, {"timezone": []}, {"dialect": {}}):
        assert editor.ask("schedule", flow_text({"Every": unit | wrong}), unit="Every") is None


def test_the_next_times_are_those_that_will_fire(editor):
    def years(**settings):
        text = flow_text({"Every": {"type": "Scheduler", "cron": "@yearly", **settings}}, "A -> B")
        return [int(time[4:8]) for time in editor.ask("schedule", text, unit="Every")["times"]]

    assert years(start="2200-01-01") == years(start="2200-01-01", key="id") == [*range(2200, 2205)]
    assert years(start="2200-01-01", end="2202-01-01") == [2200, 2201]
    assert years(start="2200-01-01", end="2202-01-01", previous_field="since") == [2201, 2202]
    assert years(start="2200-01-01", limit=1) == [2200]
    assert years(end="2001-01-01") == years(start="2001-01-01", limit=3) == []


def test_a_flows_tests_are_checked(editor):
    tests = [{"steps": [{"expect": {"Show.in": 1}}]}, {"steps": [{"advnace": "1s"}]}]
    found = editor.ask("check", flow_text({"Go": {"type": "Tick"}}, tests=tests))["problems"]
    assert [each["where"] for each in found] == ["tests[0].steps[0]", "tests[1].steps[0].advnace"]


def test_a_part_is_described_as_one_unit_and_its_secrets_are_masked(launch, tmp_path):
    editor = launch(PART_TOKEN="correct-horse")
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/when.txt").write_text("#{env:PART_TOKEN}")
    ports = {"inputs": {"in": "Wait"}, "outputs": {"later": "Wait"}, "variables": {"size": 5}}
    wait = {"Wait": {"type": "Generator", "every": {"$file": "when.txt"}}}
    (tmp_path / "parts/wait.json").write_text(flow_text(wait, description="Waits.", **ports))
    (tmp_path / "parts/spare.json").write_text(flow_text({"X": {"type": "no:Code"}}, inputs={}))
    (tmp_path / "parts/data.json").write_text("[1]")
    found = editor.ask("check", '{"units": {"P": {"type": "parts/wait.json"},}} // mine')
    [problem] = found["problems"]
    assert problem["where"] == "P/Wait.every" and "correct-horse" not in problem["message"]
    assert found["ports"] == {
        "P": {"type": "parts/wait.json", "inputs": ["in"], "outputs": ["later", "error"]}
    }
    used, spare = found["types"]
    assert (used["summary"], spare["type"]) == ("Waits.", "./parts/spare.json")
    assert used["schema"]["properties"]["size"] == {"type": "integer", "default": 5}
