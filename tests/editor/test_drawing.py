"""Keys, focus, the clipboard and files, as a person meets them while drawing."""

import json
from itertools import combinations
from pathlib import Path

import pytest

from flowkit.model.json_file import read_document
from tests.editor.launch import flow_text
from tests.processes import flowkit

expect = pytest.importorskip("playwright.sync_api").expect

FLOWS = Path(__file__).parents[2] / "flows"
ROUTING = """{
  "variables": {"MOST": 9, "UNUSED": 1},
  "units": {
    "Go": {"type": "Tick", "fields": {"n": 10}},
    "Route": {"type": "Switch", "cases": {"big": "n > #{MOST}"}},
    "Trim": {"type": "Dedupe", "key": ["n", "m", "k"]},
    "Show": {
      "type": "Sink",
      "path": "a.csv", // for the auditors
      "description": "What Route let through"
    }
  },
  "links": ["Go -> Route.big -> Trim -> Show"]
}
"""


def test_names_are_changed_without_losing_keys_clicks_or_references(show, tmp_path):
    canvas, path = show((FLOWS / "restart_on_error.json").read_text()), tmp_path / "flow.json"
    canvas.open_form("Every")
    canvas.field("Unit name").fill("Show")
    canvas.press("Control+s")
    expect(canvas.toast).to_contain_text("Not saved")
    expect(canvas.form).to_contain_text("Another unit has that name.")
    canvas.field("Unit name").fill("Each")
    canvas.field("Every.description").click()
    canvas.press(*"left")
    expect(canvas.field("Each.description")).to_have_value("left")
    canvas.field("Unit name").fill("Second")
    canvas.click("Close")
    expect(canvas.form).to_be_hidden()
    canvas.save()
    assert '"error_unit": "Second"' in path.read_text()
    flowkit("test", path)


def test_uses_follow_a_new_name_and_nothing_is_dropped_unasked(show, tmp_path):
    canvas = show(ROUTING)
    canvas.click("Variables")
    canvas.field("Name of variables.MOST").fill("LIMIT")
    canvas.open_form("Route")
    canvas.field("Name of Route.cases.big").fill("huge")
    canvas.field("Unit name").fill("Sort")
    canvas.press("Enter")
    expect(canvas.toast).to_contain_text('"Route" is still written in Show.description')

    canvas.open_form("Trim")
    for answer in ("Cancel", "Go on"):
        canvas.click("Write as one value")
        expect(canvas.form).to_contain_text("Only the first of 3 items will stay.")
        canvas.click(answer)
    canvas.press("Backspace")  # the button that had the focus is gone

    canvas.open_form("Show")
    canvas.field("Show.path").fill("")
    canvas.press(*"b.csv")
    canvas.save()
    wanted = ROUTING.replace("MOST", "LIMIT").replace("big", "huge").replace("Route", "Sort", 1)
    wanted = wanted.replace("Route.", "Sort.").replace('["n", "m", "k"]', '"n"')
    assert (tmp_path / "flow.json").read_text() == wanted.replace("a.csv", "b.csv")


def test_keys_do_only_what_was_meant(show):
    units = {"Go": {"type": "Tick"}, "Every": {"type": "Scheduler"}, "Sink": {"type": "Sink"}}
    canvas = show(flow_text(units))
    canvas.unit("Every").focus()
    canvas.press("Shift+Tab", "Enter")
    expect(canvas.field("Unit name")).to_have_value("Go")
    expect(canvas.form.get_by_role("button", name="Fire")).to_be_visible()

    canvas.field("Link Go.out to").focus()
    canvas.press("ArrowDown", "ArrowDown", *"Sink")
    expect(canvas.links).to_have_count(0)
    canvas.press("Enter")
    expect(canvas.link("Go.out -> Sink.in")).to_be_attached()
    expect(canvas.links).to_have_count(1)
    canvas.press("Control+z")
    expect(canvas.links).to_have_count(0)
    canvas.field("Link Go.out to").dispatch_event("pointerdown")
    canvas.field("Link Go.out to").select_option("Every.do")
    expect(canvas.link("Go.out -> Every.do")).to_be_attached()

    canvas.open_form("Every")
    canvas.click("hourly")
    canvas.press("Backspace")
    expect(canvas.field("Every.cron")).to_have_value("0 * * * ")

    canvas.select("Sink")  # the form follows, and the keys stay with the canvas
    canvas.press("Delete")
    expect(canvas.unit("Sink")).to_be_hidden()
    canvas.select("Every")
    place = canvas.unit("Every").evaluate("unit => getComputedStyle(unit).transform")
    canvas.press("Delete")
    expect(canvas.units).to_have_count(1)
    canvas.press("Control+z")
    expect(canvas.unit("Every")).to_have_css("transform", place)


def test_units_are_copied_to_another_flow_with_their_variables(show, tmp_path):
    far = {"A": [5000, 5000], "B": [5200, 5200]}
    sinks = {name: {"type": "Sink"} for name in far}
    (tmp_path / "other.json").write_text(flow_text(sinks, layout=far))
    canvas = show(ROUTING)
    canvas.open_form("Go")
    canvas.form.get_by_role("heading", name="Outputs").dblclick()  # which selects its text
    canvas.click("Close")
    canvas.press("f")
    canvas.select_by_dragging_over_all()
    canvas.press("Control+c")
    canvas.click("flow.json")
    canvas.click("other.json")
    expect(canvas.units).to_have_count(2)
    canvas.press("Control+v")
    expect(canvas.unit("Go")).to_be_focused()
    for name in ("Go", "Route", "Trim", "Show"):
        expect(canvas.unit(name)).to_be_in_viewport(ratio=0.99)
    canvas.press("Control+d")
    expect(canvas.units).to_have_count(10)
    canvas.save()
    saved, _ = read_document(tmp_path / "other.json")
    assert saved["variables"] == {"MOST": 9}
    for (x, y), (other_x, other_y) in combinations(saved["layout"].values(), 2):
        assert abs(x - other_x) >= 200 or abs(y - other_y) >= 150


def test_a_problem_leads_to_its_line(show):
    canvas = show(ROUTING.replace("-> Show", "-> Shwo").replace("\n", "\n" * 9))
    box = canvas.field("Flow JSON")
    selected = "box => box.value.slice(box.selectionStart, box.selectionEnd)"
    canvas.tab("Problems")
    canvas.panel.get_by_text("Did you mean").click()
    assert box.evaluate(selected).startswith('"links"')
    assert box.evaluate("box => box.scrollTop") > 0
    box.fill(ROUTING.replace('"Dedupe",', '"Dedupe"'))
    canvas.panel.get_by_text("line 6").click()
    assert box.evaluate(selected).startswith('"Trim"')
    expect(canvas.page.locator(".json-view pre")).to_contain_text("14 15")


def test_trouble_with_the_file_is_told_with_the_way_out(show, tmp_path):
    canvas, path = show(ROUTING), tmp_path / "flow.json"
    canvas.select("Show")
    canvas.press("Delete")
    answers = []
    canvas.page.on("response", lambda r: r.request.method == "PUT" and answers.append(r.status))
    save = canvas.page.get_by_role("button", name="Save", exact=True)
    save.evaluate("button => { button.click(); button.click(); }")
    while len(answers) < 2:
        canvas.page.wait_for_timeout(20)
    assert answers == [200, 200]

    path.unlink()
    canvas.page.evaluate("dispatchEvent(new Event('focus'))")
    expect(canvas.toast).to_contain_text("no longer on disk")
    expect(canvas.page.get_by_title("Not saved")).to_be_visible()
    canvas.save()
    assert "Trim" in path.read_text()

    canvas.select("Trim")
    canvas.press("Delete")
    canvas.click("flow.json Not saved")
    canvas.field("Name of a new flow").fill("flow")
    canvas.click("New flow")
    expect(canvas.dialog).to_contain_text("flow.json exists")
    canvas.field("Name of a new flow").fill("new")
    canvas.click("New flow")
    canvas.click("Drop my edits")
    expect(canvas.units).to_have_count(0)

    with canvas.page.expect_file_chooser() as chooser:
        canvas.click("Import")
    (tmp_path / "old.cron").write_bytes("@daily echo año\n".encode("latin-1"))
    chooser.value.set_files(tmp_path / "old.cron")
    expect(canvas.toast).to_contain_text("line 1 is not UTF-8")

    # A restarted editor has a new token, and answers the old one so.
    canvas.page.route("**/api/**", lambda route: route.fulfill(status=403))
    canvas.save()
    expect(canvas.toast).to_contain_text("Export the flow to keep your edits")


def test_a_part_is_opened_edited_and_left(show, tmp_path):
    (tmp_path / "parts").mkdir()
    for name, unit in (("outer", {"type": "./inner.json"}), ("inner", {"type": "Sink"})):
        text = flow_text({name.title(): unit}, inputs={"in": name.title()})
        (tmp_path / f"parts/{name}.json").write_text(f"// {name}\n{text}")
    canvas = show(flow_text({"Top": {"type": "parts/outer.json"}}))
    canvas.click("Open Top")
    canvas.open_form("Outer")
    canvas.click("Open")
    expect(canvas.unit("Inner")).to_contain_text("part in")
    canvas.click("Variables")
    canvas.field("Name of inputs.in").fill("rows")
    canvas.click("Back to parts/outer.json")
    canvas.save()
    expect(canvas.port("inputs", "Outer.rows")).to_be_visible()
    assert (tmp_path / "parts/inner.json").read_text().startswith("// inner\n")
    canvas.click("Back to flow.json")
    expect(canvas.unit("Top")).to_be_visible()
    expect(canvas.page.get_by_role("button", name="Back to")).to_have_count(0)


def test_a_part_does_not_share_the_state_of_a_flow_of_its_name(show, tmp_path):
    (tmp_path / "parts").mkdir()
    fails = {"Div": {"type": "Map", "set": {"n": "1 // 0"}}}
    (tmp_path / "parts/flow.json").write_text(flow_text(fails, inputs={"in": "Div"}))
    canvas = show(flow_text({"Go": {"type": "Tick"}, "P": {"type": "parts/flow.json"}}, "Go -> P"))
    canvas.click("Run")
    canvas.tab("Dead letters")
    expect(canvas.panel).to_contain_text("P/Div")
    canvas.click("Open P")
    expect(canvas.panel).to_contain_text("No dead letters")


def test_nested_settings_and_files_are_set_and_unset_in_the_form(show, tmp_path):
    (tmp_path / "url.txt").write_text("http://127.0.0.1:1/")
    canvas = show(flow_text({"Get": {"type": "Http"}}))

    def saved():
        canvas.save()
        return json.loads((tmp_path / "flow.json").read_text())["units"]["Get"]

    canvas.open_form("Get")
    canvas.form.get_by_role("button", name="Read from a file").first.click()
    canvas.field("Get.url.$file").fill("url.txt")
    canvas.click("Add auth")
    canvas.field("Get.auth.client_id").fill("me")
    canvas.field("Get.ordered").fill("false")
    rest = {"type": "Http", "url": {"$file": "url.txt"}, "ordered": False}
    assert saved() == rest | {"auth": {"type": "oauth2", "client_id": "me"}}
    canvas.click("Remove auth")
    assert saved() == rest
    canvas.tab("Problems")
    expect(canvas.panel).to_have_text("No problems.")
    canvas.press("Escape")
    canvas.open_form("Get")
    expect(canvas.form.locator(".setting > label").nth(1)).to_have_text("ordered")
