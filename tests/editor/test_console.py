"""The overview and the history, in a browser, of flows that `flowkit serve --ui` runs."""

import json
import re
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

import flowkit
from tests.editor.canvas import Canvas
from tests.editor.flows import YEARLY
from tests.processes import eventually, listens
from tests.serve.folder import Folder, in_a_row, stop

expect = pytest.importorskip("playwright.sync_api").expect

MARKUP = "<b id=bold>text</b>"
SECRET = "s3cr3t-value"
STEPS = f"""
import logging, os, pathlib
def fetch(event):
    logging.warning("{MARKUP} %s", os.environ["KEY"])
    if event["counter"] in (1, 3) and not pathlib.Path(__file__).with_name("mended").exists():
        raise OSError("{MARKUP} is down")
    return event
"""


def orders():
    """It catches up on five ticks, of which two fail, and then waits."""
    flow = in_a_row(
        Every=YEARLY | {"start": "2000-01-01", "limit": 5},
        Fetch={"type": "Job", "call": "steps:fetch"},
        Save={"type": "Sink", "path": "orders.jsonl"},
    )
    flow["units"]["Later"] = YEARLY
    flow["units"]["Unused"] = {"type": "Command", "argv": ["true"], "env": {"K": "#{env:KEY}"}}
    return flow


@pytest.fixture
def folder(tmp_path):
    made = Folder(tmp_path)
    made.write("steps.py", STEPS)
    yield made
    made.close()


@pytest.fixture(params=["sqlite", "postgres"])
def on_each_store(request, folder):
    if request.param == "postgres":
        folder.state = request.getfixturevalue("postgres_url")


def serve_with_ui(folder, *options):
    supervisor = folder.serve("--ui", *options, KEY=SECRET)
    return supervisor, eventually(lambda: re.search(r"http://\S+", supervisor.log()))[0]


@pytest.fixture
def console(folder, browser):
    context, faults = browser.new_context(viewport={"width": 1280, "height": 800}), []
    context.set_default_timeout(90_000)

    def open_page(*options):
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        page.goto(serve_with_ui(folder, *options)[1])
        return Canvas(page)

    yield open_page
    context.close()
    assert faults == []


def column(canvas, year):
    return canvas.page.get_by_role("region", name="History").get_by_label(f"Every {year}-01-01")


def test_a_served_flow_is_read_steered_and_mended_from_the_page(on_each_store, folder, console):
    folder.write("orders", orders())
    folder.write("broken", in_a_row(Every=YEARLY | {"cron": "never"}))
    canvas = console()
    page = canvas.page
    row = page.get_by_role("row", name="orders")
    expect(row.get_by_label("2 dead letters")).to_be_visible()
    expect(row.locator(".mark")).to_have_count(5)
    expect(page.get_by_role("row", name="broken")).to_contain_text(
        re.compile("Failing.*cron", re.DOTALL)
    )

    row.get_by_role("button", name="Pause").dblclick()
    expect(row).to_contain_text("Paused")
    assert folder.status("orders")["paused"]
    row.get_by_role("button", name="Unpause").click()
    expect(row.locator(".next")).to_contain_text("in ")
    row.get_by_role("button", name="Trigger Later").dblclick()
    expect(row.locator(".mark")).to_have_count(6)

    row.get_by_label("Every 2001-01-01").click()
    expect(canvas.phase).to_have_text("Served")
    expect(page.get_by_role("button", name="Run", exact=True)).to_have_count(0)
    tick = page.get_by_role("complementary", name="Tick")
    expect(tick).to_contain_text(f"Fetch: OSError {MARKUP} is down")
    expect(tick.get_by_role("list", name="Log")).to_have_text(f"Fetch {MARKUP} ***")
    expect(page.locator("#bold")).to_have_count(0)
    expect(column(canvas, 2001).locator("[data-unit=Fetch] .mark")).to_have_attribute(
        "data-state", "failed"
    )
    expect(column(canvas, 2001).locator("[data-unit=Save] .mark")).to_have_count(0)
    expect(canvas.unit("Fetch")).to_contain_text("1 failed")
    expect(canvas.unit("Save").locator(".unit")).to_have_css("opacity", "0.3")

    column(canvas, 2001).press("ArrowLeft")
    expect(canvas.link("Fetch.out -> Save.in")).to_have_text("1")
    canvas.click("Rerun 1 tick")
    canvas.click("Rerun")
    expect(canvas.dialog).to_contain_text(re.compile("Refused.*Save.*--force", re.DOTALL))
    canvas.click("Cancel")

    (folder.path / "mended").touch()
    canvas.field("Only failed").check()
    expect(column(canvas, 2000)).to_have_count(0)
    column(canvas, 2001).click()
    column(canvas, 2003).click(modifiers=["Shift"])
    canvas.click("Rerun 2 ticks")
    canvas.click("Rerun")
    expect(page.get_by_role("region", name="History")).to_contain_text("No tick fits")
    expect(tick.get_by_role("list", name="Attempts")).to_contain_text(re.compile("failed.*okrerun"))
    expect(page.get_by_role("tab", name="Dead letters")).to_have_text("Dead letters")
    assert sorted(event["counter"] for event in folder.events("orders")) == [0, 1, 2, 3, 4]
    with flowkit.connect("orders", state=folder.state or folder.path / ".flowkit/state.db") as flow:
        assert len(flow.history(unit="Later")) == 1

    page.go_back()
    expect(row).to_contain_text("Running")


def test_the_grid_is_paged_and_narrowed_and_a_backfill_has_the_served_variables(folder, console):
    flow = in_a_row(
        Every=YEARLY,
        Label={"type": "Map", "set": {"label": "#{LABEL}"}},
        Save={"type": "Sink", "path": "years.jsonl"},
    )
    folder.write("years", flow | {"variables": {"LABEL": 1}})
    canvas = console("--var", "LABEL=2")
    expect(canvas.page.get_by_role("row", name="years")).to_contain_text("Running")
    canvas.click("years")
    canvas.click("History")
    canvas.click("Backfill")
    canvas.field("From").fill("1971-01-01")
    canvas.field("To").fill("2021-01-01")
    canvas.click("Start")
    expect(column(canvas, 2020)).to_be_visible()
    expect(column(canvas, 1971)).to_have_count(0)
    canvas.click("Older")
    expect(column(canvas, 1971)).to_be_visible()
    canvas.field("Ticks from").fill("soon")
    canvas.press("Enter")
    expect(canvas.page.get_by_role("region", name="History")).to_contain_text("from: ")
    canvas.field("Ticks from").fill("2000-01-01")
    canvas.field("Ticks before").fill("2003-01-01")
    canvas.press("Enter")
    expect(canvas.page.locator(".column")).to_have_count(3)
    eventually(lambda: len(folder.events("years")) == 50)
    assert folder.labels("years") == [2]


def test_letters_go_back_to_a_served_flow_only_once_it_has_the_edit(folder, console):
    folder.write(
        "halves",
        in_a_row(
            Every=YEARLY,
            Div={"type": "Map", "set": {"n": "1 // 0"}},
            Save={"type": "Sink", "path": "halves.jsonl"},
        ),
    )
    canvas = console()
    canvas.click("Trigger")
    canvas.click("1 dead letter")
    canvas.click("Editor")
    canvas.open_form("Div")
    canvas.field("Div.set.n").fill("1 // 1")
    canvas.click("Replay all")
    expect(canvas.dialog).to_contain_text("Apply first")
    pid = folder.pid("halves")
    canvas.click("Save")
    eventually(lambda: folder.pid("halves") != pid)
    folder.wait_until("halves", "failing")
    eventually(lambda: folder.status("halves")["serving"]["state"] == "running")
    canvas.click("Replay all")
    expect(canvas.panel).to_contain_text("No dead letters")
    eventually(lambda: [event["n"] for event in folder.events("halves")] == [1])


@pytest.mark.usefixtures("browser")  # which skips if the page is not built
def test_the_editor_of_serve_is_guarded_and_ends_with_the_supervisor(folder):
    folder.write("years", in_a_row(Every=YEARLY))
    supervisor, address = serve_with_ui(folder)
    port, root = urlsplit(address).port, urlsplit(address).path

    def status(method, path, **headers):
        connection = HTTPConnection("127.0.0.1", port, timeout=60)
        try:
            connection.request(method, path, json.dumps({}), headers)
            return connection.getresponse().status
        finally:
            connection.close()

    actions = "pause unpause trigger history tick backfills rerun replay discard press hurry"
    routes = [("POST", f"api/flows/years.json/{action}") for action in actions.split()]
    for method, path in [("GET", "api/overview"), *routes]:
        assert status(method, f"/wrong/{path}") == 403
        assert status(method, root + path, Origin=f"http://127.0.0.1:{port + 1}") == 403
    assert status("GET", f"{root}api/overview") == 200
    assert not folder.status("years")["paused"]

    second = folder.serve("--ui-port", str(port))
    assert second.wait(60) == 3
    assert f"Cannot listen on port {port}" in second.log()
    supervisor.kill()
    eventually(lambda: not listens(port))
    stop(serve_with_ui(folder)[0])
