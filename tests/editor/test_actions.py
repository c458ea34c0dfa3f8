"""Each request of the page acts once, on what the page showed, or says why it does not."""

from concurrent.futures import ThreadPoolExecutor

from flowkit import connect
from tests.editor.flows import BY_HAND, OUT, WAIT, YEARLY, dividing, in_a_row
from tests.processes import eventually, json_lines


def test_another_name_is_refused_and_an_unwritable_path_is_not_the_last_word(editor, tmp_path):
    good = dividing(BY_HAND, 2)
    (tmp_path / "file").touch()
    editor.ask("run", good)
    refusal = editor.ask("run", good.replace("{", '{"name": "other",', 1))
    assert 'under the name "flow"' in refusal["message"]
    bad = good.replace("out.jsonl", "file/out.jsonl")
    editor.ask("run", bad)
    editor.ask("press", bad, unit="Go")

    def is_put_back_or_on_offer(heard):
        status = heard["status"]
        return status["before" if status["phase"] == "failed" else "text"] == good

    editor.listen_until(is_put_back_or_on_offer)


def test_an_edit_that_waits_for_a_call_says_so_and_can_give_it_up(editor, tmp_path):
    (tmp_path / "own.py").write_text(WAIT)
    text = in_a_row(Go={"type": "Tick"}, Wait={"type": "Job", "call": "own:wait"}, Out=OUT)
    editor.ask("run", text)
    editor.listen_until(lambda heard: heard["units"].get("Wait", {}).get("queued"))
    with ThreadPoolExecutor() as page:
        edited = text.replace("out.jsonl", "new.jsonl")
        applying = page.submit(editor.ask, "run", edited, resume=True)
        assert editor.wait_for("applying")["units"]["Wait"]["state"] == "working"
        editor.ask("hurry")
        assert applying.result() is None
    (tmp_path / "go").touch()
    eventually(lambda: json_lines(tmp_path / "new.jsonl") == [{"result": {}}])


def test_a_stop_is_for_the_run_that_was_shown_and_is_no_harder_for_being_repeated(editor, tmp_path):
    (tmp_path / "own.py").write_text(WAIT)
    editor.ask(
        "run", in_a_row(Go={"type": "Tick"}, Wait={"type": "Job", "call": "own:wait"}, Out=OUT)
    )
    heard = editor.listen_until(lambda heard: heard["units"].get("Wait", {}).get("received"))
    editor.ask("stop", launch=heard["status"]["launch"] - 1)
    editor.wait_for("running")
    for _ in range(3):
        editor.ask("stop", launch=heard["status"]["launch"])
    assert editor.wait_for("stopping")["status"]["urgency"] == 1
    (tmp_path / "go").touch()
    eventually(lambda: len(json_lines(tmp_path / "out.jsonl")) == 1)


def test_a_finished_file_is_appended_again_only_when_that_is_confirmed(editor, tmp_path):
    (tmp_path / "in.csv").write_text("n\n1\n")
    text = in_a_row(In={"type": "Source", "path": "in.csv"}, Out=OUT)
    editor.ask("run", text)
    editor.wait_for("finished")
    refusal = editor.ask("run", text)
    assert refusal["reason"] == "confirm"
    assert "already done" in refusal["message"]
    assert len(json_lines(tmp_path / "out.jsonl")) == 1
    assert editor.ask("run", text, confirmed=True) is None
    eventually(lambda: len(json_lines(tmp_path / "out.jsonl")) == 2)


def test_a_backfill_does_not_replace_the_rows_of_the_live_run(editor, tmp_path):
    text = in_a_row(Every=YEARLY, Out=OUT | {"mode": "replace"})
    editor.ask("run", text)
    editor.ask("trigger", text)
    editor.listen_until(lambda heard: heard["standing"]["units"]["Out"]["received"])
    refusal = editor.ask("run", text, mode="backfill", start="2000-01-01", end="2003-01-01")
    assert refusal["reason"] == "refused"
    assert "Out" in refusal["message"]
    assert editor.wait_for("running")["status"]["mode"] == "run"


def test_the_letters_of_a_dry_run_are_not_mixed_with_real_ones(editor):
    text = dividing({"type": "Tick"}, 0)
    for mode in ("run", "dry"):
        editor.ask("run", text, mode=mode)
        editor.wait_for("finished")
    dry = editor.ask("letters", text)
    assert (dry["total"], dry["ids"]) == (1, [])
    assert editor.ask("discard", text, letters=dry["ids"]) == 0
    editor.ask("turn", mode="run")
    assert editor.ask("letters", text)["ids"] == ["1"]


def test_pages_part_the_keys_of_one_instant_and_a_rerun_is_of_the_attempt_shown(editor, tmp_path):
    every = YEARLY | {"key": "who", "start": "2000-01-01", "limit": 2}
    text = in_a_row(Every=every, Do={"type": "Command", "argv": ["true"]})
    editor.ask("run", text)
    with connect("flow", state=tmp_path / ".flowkit/state.db") as flow:
        flow.send("Every.do", [{"who": who} for who in ("a", "b", 2**60)])
        eventually(lambda: [tick["state"] for tick in flow.history()] == ["ok"] * 6)
        ticks, place = [], {}
        while place is not None:
            page = editor.ask("history", text, limit=2, place=place or None)
            ticks, place = page["ticks"] + ticks, page["older"]
        assert [tick["key"] for tick in ticks] == [str(tick["key"]) for tick in flow.history()]
        chosen = [tick for tick in ticks if tick["key"] == str(2**60)][:1]
        assert editor.ask("rerun", text, ticks=chosen).startswith("Finished")
        assert "run again since" in editor.ask("rerun", text, ticks=chosen)["message"]
        again = [tick for tick in flow.history() if tick["attempt"] > 1]
        assert [(x["key"], x["time"].year, x["attempt"]) for x in again] == [(2**60, 2000, 2)]


def test_a_flow_that_was_only_backfilled_has_its_ticks_in_the_overview_and_the_grid(launch):
    text = dividing(YEARLY, "(counter - 8)")
    editor = launch(text)
    editor.ask("run", text, mode="backfill", start="2000-01-01", end="2010-01-01")
    editor.wait_for("finished")
    [flow] = editor.api("GET", "overview")["flows"]
    ticks = editor.ask("history", text)["ticks"]
    for shown in (flow["recent"], ticks):
        assert [tick["state"] for tick in shown] == ["ok"] * 8 + ["failed", "ok"]
    assert ticks[8]["units"] == {"Go": "ok", "Div": "failed"}
