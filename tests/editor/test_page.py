import json
import re
import sqlite3
from contextlib import closing

import pytest

from flowkit.importers import convert
from flowkit.model.reference import describe_units
from tests.editor.launch import flow_text
from tests.editor.test_checks import MASK
from tests.importers.exports import hourly_export, orders_graph
from tests.processes import eventually, flowkit, json_lines

expect = pytest.importorskip("playwright.sync_api").expect

BY_HAND = """{ "links": ["Go->Add  ->  Show"],
    "units": {
        "Go":   {"fields": {"id": 12345678901234567890, "2": 1.0, "s": "\\u00e9"}, "type": "Tick"},
        "Add":  {"type": "Map", "set": {"n": "id + 1"}},
        "Show": {"type": "Sink"}
    }
}"""


def counters_in(folder):
    with closing(sqlite3.connect(folder / "tables.db")) as database:
        return [counter for (counter,) in database.execute('SELECT counter FROM "my.app"')]


def test_a_flow_is_drawn_run_watched_and_saved_and_then_runs_by_itself(show, tmp_path):
    canvas = show()
    for column, unit_type in enumerate(("Tick", "Scheduler", "TableSink")):
        canvas.drag_in(unit_type, 140 + 290 * column, 200)
    canvas.draw_link("Tick.out", "Scheduler.do")
    canvas.draw_link("Scheduler.out", "TableSink.in")
    canvas.open_form("Scheduler")
    canvas.field("Scheduler.cron").fill("* * * * * ?")
    canvas.field("Scheduler.limit").fill("2")
    expect(canvas.form.get_by_role("region", name="Schedule")).to_contain_text("Every second")
    canvas.open_form("TableSink")
    canvas.field("TableSink.table").fill("my.app")
    canvas.click("Run")
    canvas.port("outputs", "Scheduler.out").click()
    expect(canvas.phase).to_have_text("Finished")
    expect(canvas.link("Scheduler.out -> TableSink.in")).to_have_text("2")
    expect(canvas.panel.locator("tbody td:last-child")).to_have_text(["1", "0"])
    canvas.save()

    flowkit("run", tmp_path / "flow.json")
    assert counters_in(tmp_path) == [0, 1, 0, 1]
    saved = json.loads((tmp_path / "flow.json").read_text())
    assert saved["links"] == ["Tick.out -> Scheduler.do", "Scheduler.out -> TableSink.in"]
    assert list(saved["layout"]) == ["Tick", "Scheduler", "TableSink"]


def test_saving_changes_only_what_was_edited(show, tmp_path):
    canvas, path = show(BY_HAND), tmp_path / "flow.json"
    canvas.open_form("Go")
    expect(canvas.field("Go.fields.id")).to_have_value("12345678901234567890")
    canvas.open_form("Add")
    canvas.field("Add.set.n").fill("id + 2")
    canvas.field("Unit name").fill("Plus")
    canvas.press("Enter")
    canvas.save()
    edited = BY_HAND.replace("id + 1", "id + 2").replace("Add", "Plus")
    assert path.read_text() == edited

    canvas.press("Escape")
    canvas.unit("Show").drag_to(canvas.page.locator(".react-flow__pane"), steps=4)
    canvas.save()
    assert path.read_text().startswith(edited.removesuffix("\n}"))
    assert list(json.loads(path.read_text())["layout"]) == ["Go", "Plus", "Show"]


def test_a_file_that_changed_on_disk_is_kept_and_the_edits_go_to_a_copy(show, tmp_path):
    canvas = show(BY_HAND)
    canvas.select("Show")
    canvas.press("Delete")
    (tmp_path / "flow.json").write_text(BY_HAND + "\n")
    canvas.save()
    expect(canvas.dialog).to_contain_text("changed on disk")
    canvas.click("Save a copy…")
    expect(canvas.field("File name")).to_have_value("flow-2.json")
    canvas.save()
    assert (tmp_path / "flow.json").read_text() == BY_HAND + "\n"
    assert json.loads((tmp_path / "flow-2.json").read_text())["links"] == ["Go -> Add"]


def test_copy_paste_delete_undo_and_redo(show, tmp_path):
    canvas = show(BY_HAND)
    canvas.select("Go")
    canvas.press("Control+a", "Control+c", "Control+v")
    expect(canvas.units).to_have_count(6)
    expect(canvas.link("Add2.out -> Show2.in")).to_be_attached()
    canvas.press("l")
    canvas.link("Go.out -> Add.in").dispatch_event("click")
    canvas.press("Delete")
    expect(canvas.units).to_have_count(6)
    expect(canvas.links).to_have_count(3)
    canvas.press("Control+z", "Control+z", "Control+z", "Control+y")
    expect(canvas.links).to_have_count(4)
    canvas.press("Control+z")
    expect(canvas.units).to_have_count(3)
    canvas.save()
    assert (tmp_path / "flow.json").read_text() == BY_HAND


def test_a_flow_is_built_and_run_without_a_mouse(show):
    canvas = show()
    for unit_type in ("Sink", "Tick"):
        canvas.press("/", *unit_type.lower(), "Enter")
        expect(canvas.unit(unit_type)).to_be_focused()
    canvas.press("ArrowDown", "Enter")
    canvas.field("Add to Tick.fields").press("Enter")
    expect(canvas.field("Name of Tick.fields.name")).to_be_focused()
    canvas.press(*"size", "Tab", *"1.50")
    canvas.field("Link Tick.out to").press("S")
    canvas.press("Enter", "Escape", "Control+Enter")
    expect(canvas.phase).to_have_text("Finished")
    canvas.tab("Output")
    expect(canvas.panel).to_contain_text('{"size":1.5}')


def test_problems_and_ports_follow_the_typing_in_a_custom_unit_too(show, tmp_path):
    (tmp_path / "own.py").write_text(MASK.format(setting="field"))
    canvas = show(flow_text({"Route": {"type": "Switch", "cases": {"big": "n > 9"}}}))
    canvas.open_form("Route")
    canvas.field("Route.cases.big").fill("n >")
    expect(canvas.unit("Route").get_by_label("Has problems")).to_be_visible()
    expect(canvas.field("Route.cases.big").locator("~ .note")).to_be_visible()
    canvas.field("Route.cases.big").fill("n > #{name}")
    canvas.field("Name of Route.cases.big").fill("huge")
    canvas.click("Variables")
    canvas.click("Add to variables")
    expect(canvas.unit("Route").get_by_label("Has problems")).to_be_hidden()

    canvas.page.get_by_role("searchbox").fill("own:Mask")
    canvas.click("own:Mask")
    canvas.open_form("Mask")
    expect(canvas.form).to_contain_text("The one to hide.")
    expect(canvas.form).to_contain_text("Mask needs this setting.")
    canvas.press("Escape", "f")
    canvas.draw_link("Route.huge", "Mask.in")
    expect(canvas.link("Route.huge -> Mask.in")).to_be_attached()


def test_a_tick_is_fired_and_its_dead_letter_is_shown_as_text_and_replayed(show, tmp_path):
    markup = "<b id=bold>text</b>"
    units = {
        "Go": {"type": "Tick", "autostart": False, "fields": {"html": markup}},
        "Div": {"type": "Map", "set": {"n": "1 // 0"}},
        "Out": {"type": "Sink", "path": "out.jsonl"},
    }
    canvas = show(flow_text(units, "Go -> Div -> Out"))
    for count in "12":
        canvas.click("Fire Go")
        expect(canvas.link("Go.out -> Div.in")).to_have_text(count)
    canvas.port("inputs", "Div.in").click()
    expect(canvas.panel).to_contain_text(markup)
    expect(canvas.page.locator("#bold")).to_have_count(0)
    canvas.click("2 dead letters")
    expect(canvas.panel).to_contain_text(markup)
    expect(canvas.page.locator("#bold")).to_have_count(0)

    canvas.open_form("Div")
    canvas.field("Div.set.n").fill("1 //")
    assert not canvas.apply().ok
    expect(canvas.panel).to_contain_text("Div.set.n")
    expect(canvas.phase).to_have_text("Running")
    canvas.field("Div.set.n").fill("1 // 1")
    assert canvas.apply().ok
    canvas.tab("Dead letters")
    canvas.click("Replay all")
    expect(canvas.panel).to_contain_text("No dead letters")
    eventually(lambda: json_lines(tmp_path / "out.jsonl") == [{"html": markup, "n": 1}] * 2)


def test_a_backfill_shows_its_progress_and_stops(show):
    canvas = show(flow_text({"Every": {"type": "Scheduler", "cron": "* * * * * ?"}}))
    canvas.click("Backfill")
    canvas.field("From").fill("12:30")
    canvas.click("Start")
    expect(canvas.dialog).to_contain_text("from: ")
    canvas.field("From").fill("1980-01-01")
    canvas.click("Start")
    expect(canvas.page.get_by_role("progressbar")).to_be_visible()
    expect(canvas.unit("Every")).to_contain_text(re.compile(r"\d+% done"))
    canvas.click("Stop")
    expect(canvas.phase).to_have_text("Stopped")

    canvas.open_form("Every")
    canvas.field("Every.cron").fill("@yearly")
    canvas.field("Unit name").fill("Yearly")
    canvas.click("Backfill")
    canvas.click("Start")
    canvas.click("Start over")
    expect(canvas.phase).to_have_text("Finished")


def test_the_canvas_turns_between_a_live_run_and_a_backfill(show):
    units = {"Every": {"type": "Scheduler", "cron": "@yearly"}, "Show": {"type": "Sink"}}
    canvas = show(flow_text(units, "Every -> Show"))
    canvas.click("Run")
    expect(canvas.phase).to_have_text("Running")
    canvas.click("Backfill")
    canvas.field("From").fill("2000-06-01")
    canvas.field("To").fill("2003-06-01")
    canvas.click("Start")
    expect(canvas.phase).to_have_text("Finished")
    canvas.link("Every.out -> Show.in").get_by_text("3").click()
    expect(canvas.panel).to_contain_text("2003-01-01")
    canvas.click("Live run: running")
    expect(canvas.unit("Every")).to_contain_text("next ")


def test_a_narrow_window_keeps_the_controls_and_the_form_in_view(show):
    canvas = show(BY_HAND)
    canvas.open_form("Add")
    canvas.page.set_viewport_size({"width": 420, "height": 700})
    for name in ("Save", "Run", "Close"):
        expect(canvas.page.get_by_role("button", name=name, exact=True)).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("foreign", [hourly_export(), orders_graph()], ids=["Devo", "Exosphere"])
def test_a_dropped_file_is_imported_and_exported(show, foreign):
    canvas, expected = show(), convert(foreign, "theirs").document
    canvas.drop_file("theirs.json", json.dumps(foreign))
    expect(canvas.units).to_have_count(len(expected["units"]))
    canvas.press("Escape")
    for name in expected["units"]:
        expect(canvas.unit(name)).to_be_in_viewport(ratio=0.99)
        canvas.select(name)  # which fails if another unit covers it
    with canvas.page.expect_download() as download:
        canvas.click("Export")
    assert download.value.suggested_filename == "theirs.json"
    assert json.loads(download.value.path().read_text())["units"] == expected["units"]


def test_every_unit_has_a_form_with_all_of_its_settings(show):
    catalog = {each["type"]: list(each["schema"]["properties"]) for each in describe_units()}
    canvas = show(flow_text({name: {"type": name} for name in catalog}))
    for name, settings in catalog.items():
        canvas.unit(name).dispatch_event("dblclick")
        expect(canvas.field("Unit name")).to_have_value(name)
        labels = canvas.form.locator(".scroll > .setting > label").all_text_contents()
        assert sorted(label.removesuffix("required") for label in labels) == sorted(settings)
        assert labels == sorted(labels, key=lambda label: not label.endswith("required"))


def test_an_edit_that_would_lose_state_is_applied_only_when_confirmed(show):
    canvas = show(flow_text({"Every": {"type": "Generator", "every": "1h"}}))
    canvas.click("Run")
    expect(canvas.unit("Every")).to_contain_text("next ")
    canvas.open_form("Every")
    canvas.field("Unit name").fill("Hourly")
    canvas.press("Enter")
    canvas.click("Apply")
    expect(canvas.dialog).to_contain_text("Every: this Generator holds state")
    canvas.click("Start over")
    expect(canvas.unit("Hourly")).to_contain_text("next ")


def test_an_unknown_type_is_retyped_without_losing_the_cursor(show):
    canvas = show(flow_text({"Odd": {"type": "Jo"}}))
    canvas.open_form("Odd")
    canvas.field("Odd.type").press("End")
    canvas.press("b")
    expect(canvas.field("Odd.call")).to_be_visible()
    expect(canvas.field("Odd.type")).to_be_focused()


def test_broken_json_is_mended_in_place(show):
    canvas = show('{"units": {"Go": {"type": "Tick"}}')
    canvas.tab("Problems")
    expect(canvas.panel).to_contain_text("half written")
    canvas.field("Flow JSON").fill('{"units": {"Go": {"type": "Tick"}}}')
    expect(canvas.panel).to_have_text("No problems.")
    canvas.click("JSON")
    canvas.open_form("Go")
    expect(canvas.field("Unit name")).to_have_value("Go")


def test_a_part_is_drawn_set_and_run_as_one_unit_and_comments_stay(show, tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "note.txt").write_text("from a file")
    ports = {"inputs": {"in": "Add"}, "outputs": {"added": "Add"}, "variables": {"by": 1}}
    add = {"Add": {"type": "Map", "set": {"n": "n + #{by}"}}}
    (tmp_path / "parts/add.json").write_text(flow_text(add, **ports))
    canvas = show("""// One
{
  "units": { // two
    "Go": {"type": "Tick", "fields": {"n": 1, /* three */ "note": {"$file": "note.txt"}}}, // four
  },
}
""")
    canvas.drag_in("./parts/add.json", 600, 400)
    canvas.draw_link("Go.out", "Add.in")
    canvas.open_form("Add")
    canvas.field("Add.by").fill("41")
    canvas.save()
    saved = (tmp_path / "flow.json").read_text()
    assert re.findall(r"// \w+|/\* \w+", saved) == ["// One", "// two", "/* three", "// four"]
    assert '// four\n    "Add": {"type": "./parts/add.json", "by": 41},\n' in saved
    expect(canvas.units).to_have_count(2)
    canvas.click("Run")
    expect(canvas.unit("Add")).to_contain_text("1 in")
    canvas.unit("Add").get_by_role("button", name="added").click()
    expect(canvas.panel).to_contain_text("42")
    expect(canvas.panel).to_contain_text("from a file")
