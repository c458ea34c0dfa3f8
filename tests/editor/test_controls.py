"""The page's controls tell the truth, and each acts once, on what was on the screen."""

import re
import subprocess

import pytest

from tests.editor.flows import BY_HAND, OUT, WAIT, YEARLY, dividing, in_a_row
from tests.editor.launch import flow_text
from tests.processes import eventually, flowkit, json_lines, running

expect = pytest.importorskip("playwright.sync_api").expect


def notice(canvas):
    return canvas.page.get_by_role("complementary", name="Notice")


def button(canvas, name):
    return canvas.page.get_by_role("button", name=name, exact=True)


def test_a_flow_that_runs_in_a_terminal_is_followed_and_only_its_shown_letters_go(show, tmp_path):
    path = tmp_path / "flow.json"
    canvas = show(
        flow_text(
            {"Go": BY_HAND, "Every": YEARLY, "Div": {"type": "Map", "set": {"n": "1 // 0"}}},
            "Go -> Div",
        )
    )
    with running("run", path, stderr=subprocess.DEVNULL):
        expect(canvas.phase).to_have_text("Running elsewhere")
        expect(button(canvas, "Run")).to_have_count(0)
        expect(canvas.unit("Every")).to_contain_text("next ")
        for count in "12":
            canvas.click("Fire Go")
            expect(canvas.link("Go.out -> Div.in")).to_have_text(count)
        canvas.click("2 dead letters")
        expect(canvas.panel).to_contain_text("2 dead letters")
        canvas.click("Discard all")
        flowkit("send", path, "Go.in", "{}")
        expect(canvas.unit("Div")).to_contain_text("3 dead letters")
        expect(canvas.dialog).to_contain_text("Discard 2 dead letters?")
        canvas.click("Discard")
        expect(canvas.unit("Div")).to_contain_text("1 dead letter")
        expect(canvas.panel.get_by_label("Discard letter 3")).to_be_visible()
    expect(canvas.phase).to_have_text("Stopped")
    expect(canvas.link("Go.out -> Div.in")).to_have_text("3")


def test_a_stopped_backfill_keeps_its_true_progress_and_is_resumed_and_not_repeated(show, tmp_path):
    (tmp_path / "own.py").write_text(WAIT)
    canvas = show(in_a_row(Every=YEARLY, Wait={"type": "Job", "call": "own:wait"}, Out=OUT))

    def backfill(end):
        canvas.click("Backfill")
        canvas.field("From").fill("2000-01-01")
        canvas.field("To").fill(end)
        canvas.click("Start")

    backfill("2200-01-01")
    expect(canvas.dialog).to_contain_text("ends in the future")
    canvas.click("Cancel")
    backfill("2010-01-01")
    expect(canvas.page.get_by_role("banner")).to_contain_text("30%")
    canvas.click("Stop")
    expect(notice(canvas)).to_contain_text("calls of Wait")
    canvas.click("Give up")
    expect(canvas.phase).to_have_text("Stopped")

    canvas.page.reload()
    canvas.tab("Backfills")
    expect(canvas.panel).to_contain_text(re.compile("2010-01-01.*stopped.*30% 3 of 10"))
    (tmp_path / "go").touch()
    canvas.click("Resume")
    expect(canvas.panel).to_contain_text("finished")
    backfill("2010-01-01")
    expect(canvas.dialog).to_contain_text("already done")
    assert [event["counter"] for event in json_lines(tmp_path / "out.jsonl")] == list(range(10))


def test_an_edit_is_applied_before_a_replay_and_can_be_taken_back(show, tmp_path):
    canvas = show(dividing(BY_HAND, 0))
    button(canvas, "Run").dblclick()
    expect(canvas.phase).to_have_text("Running")
    canvas.click("Fire Go")
    canvas.click("1 dead letter")
    canvas.open_form("Div")
    canvas.field("Div.set.n").fill("6 // 2")
    canvas.click("Replay all")
    expect(canvas.dialog).to_contain_text("Apply first")
    assert canvas.apply().ok
    button(canvas, "Replay all").dblclick()
    expect(canvas.panel).to_contain_text("No dead letters")
    expect(canvas.unit("Div")).not_to_contain_text("dead letter")

    canvas.page.on("dialog", lambda unsaved: unsaved.accept())
    canvas.page.reload()
    expect(notice(canvas)).to_contain_text("The running flow differs")
    canvas.click("Show the running flow")
    canvas.open_form("Div")
    expect(canvas.field("Div.set.n")).to_have_value("6 // 2")
    canvas.field("Div.set.n").fill("6 // misspelt")
    assert canvas.apply().ok
    canvas.click("Fire Go")
    with canvas.page.expect_response("**/run"):
        canvas.click("Go back to before the edit")
    canvas.open_form("Div")
    expect(canvas.field("Div.set.n")).to_have_value("6 // 2")
    canvas.click("Fire Go")
    eventually(lambda: json_lines(tmp_path / "out.jsonl") == [{"n": 3}] * 2)
    button(canvas, "Stop").dblclick()
    expect(canvas.phase).to_have_text("Stopped")


def test_a_tick_stays_dry_after_a_dry_run_and_each_press_gives_one_event(show, tmp_path):
    canvas, out = show(dividing({"type": "Tick"}, 2)), tmp_path / "out.jsonl"
    canvas.click("Dry run")
    expect(canvas.phase).to_have_text("Dry run finished")
    with canvas.page.expect_response("**/press"):
        canvas.click("Fire Go")
    expect(canvas.phase).to_have_text("Dry run finished")
    assert not out.exists()
    canvas.click("Live run")
    expect(canvas.phase).to_have_count(0)
    answers = []
    canvas.page.on("response", lambda each: each.url.endswith("/press") and answers.append(each))
    button(canvas, "Fire Go").click(click_count=3)
    eventually(lambda: canvas.page.title() and len(answers) == 3)
    expect(canvas.phase).to_have_text("Finished")
    eventually(lambda: len(json_lines(out)) == 3)
