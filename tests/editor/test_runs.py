import json
import socket

from flowkit.store import open_store
from tests.editor.launch import flow_text
from tests.processes import eventually, flowkit, json_lines

OUT = {"type": "Sink", "path": "out.jsonl"}
SECRET = "s3cr3t/p@ss word"


def counting(label, **more):
    units = {
        "Every": {"type": "Generator", "every": "50ms"},
        "Label": {"type": "Map", "set": {"label": label}},
        "Out": OUT,
    }
    return flow_text(units | more, "Every -> Label -> Out")


def dividing(by):
    units = {"Go": {"type": "Tick"}, "Div": {"type": "Map", "set": {"n": f"6 // {by}"}}, "Out": OUT}
    return flow_text(units, "Go -> Div -> Out")


def wait_for_more(path):
    count = len(json_lines(path))
    eventually(lambda: len(json_lines(path)) > count + 3)


def assert_each_tick_once(path):
    counters = [event["counter"] for event in json_lines(path)]
    assert counters == list(range(len(counters)))


def test_an_applied_edit_goes_on_with_no_tick_lost_or_repeated(editor, tmp_path):
    out = tmp_path / "out.jsonl"
    for label in "123":
        assert editor.ask("run", counting(label)) is None
        wait_for_more(out)
    editor.ask("stop")
    editor.wait_for("stopped")
    assert_each_tick_once(out)
    assert list(dict.fromkeys(event["label"] for event in json_lines(out))) == [1, 2, 3]


def test_a_bad_edit_leaves_the_old_flow_running(editor, tmp_path):
    editor.ask("run", counting("1"))
    assert editor.ask("run", counting("1 +"))["reason"] == "problems"
    refusal = editor.ask("run", counting("1").replace("Every", "Often"))
    assert refusal["reason"] == "resume"
    assert [problem["where"] for problem in refusal["problems"]] == ["Every"]
    wait_for_more(tmp_path / "out.jsonl")
    heard = editor.wait_for("running")
    assert heard["status"]["text"] == counting("1")
    assert heard["lines"] == []  # it was never stopped


def test_an_edit_that_fails_as_it_starts_is_taken_back(editor, tmp_path):
    editor.ask("run", counting("1"))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        editor.ask("run", counting("1", Hook={"type": "Webhook", "port": taken.getsockname()[1]}))
        editor.listen_until(
            lambda heard: (
                (heard["status"]["phase"], heard["status"]["text"]) == ("running", counting("1"))
                and any("Going back" in line for line in heard["lines"])
            )
        )
    wait_for_more(tmp_path / "out.jsonl")
    assert_each_tick_once(tmp_path / "out.jsonl")


def test_closing_the_editor_leaves_a_run_that_the_command_line_resumes(launch, tmp_path):
    editor, out = launch(counting("1")), tmp_path / "out.jsonl"
    editor.ask("run", counting("1"))
    wait_for_more(out)
    assert editor.close() == 0
    assert "Resuming" in flowkit("run", tmp_path / "flow.json", "--for", "200ms").stderr
    assert_each_tick_once(out)


def test_a_dry_run_writes_nothing_and_shows_what_it_would(editor, tmp_path):
    editor.ask("run", dividing(2), mode="dry")
    assert any("out.jsonl" in line for line in editor.wait_for("finished")["lines"])
    editor.ask("run", dividing(0), mode="dry")
    editor.wait_for("finished")
    [letter] = editor.ask("letters", dividing(0))["letters"]
    assert (letter["exception"], letter["replayable"]) == ("ZeroDivisionError", False)
    assert list(tmp_path.iterdir()) == []


def test_a_dry_run_needs_no_secret(editor):
    units = {"Go": {"type": "Tick"}, "Tell": {"type": "Http", "url": "#{env:UNSET_URL}"}}
    text = flow_text(units, "Go -> Tell")
    assert editor.ask("run", text)["reason"] == "problems"
    assert editor.ask("run", text, mode="dry") is None
    assert editor.wait_for("finished")["units"]["Tell"]["received"] == 1


def test_a_backfill_runs_beside_the_live_run(editor, tmp_path):
    editor.ask("run", counting("1"))
    hourly = flow_text({"Every": {"type": "Scheduler", "cron": "@hourly"}})
    assert editor.ask("run", hourly, mode="backfill", start="2026-01-01", end="2026-01-02") is None
    assert editor.wait_for("finished")["units"]["Every"]["sent"] == {"out": 24}
    editor.ask("turn", mode="run")
    assert editor.wait_for("running")["status"]["text"] == counting("1")
    wait_for_more(tmp_path / "out.jsonl")
    assert_each_tick_once(tmp_path / "out.jsonl")


def test_dead_letters_are_replayed_through_the_mended_flow_or_discarded(editor, tmp_path):
    for _ in range(2):
        editor.ask("run", dividing(0))
        editor.wait_for("finished")
    first, second = editor.ask("letters", dividing(0))["letters"]
    assert editor.ask("replay", dividing(2), letters=[first["id"]])["posted"] == 1
    assert json_lines(tmp_path / "out.jsonl") == [{"n": 3}]
    assert editor.ask("letters", dividing(2))["letters"] == [second]
    editor.ask("discard", dividing(2), letters=[second["id"]])
    assert editor.ask("letters", dividing(2))["total"] == 0


def test_a_busy_backfill_has_exact_counts_samples_and_a_bounded_output(editor):
    units = {"Every": {"type": "Scheduler", "cron": "* * * * * ?"}, "Show": {"type": "Sink"}}
    text = flow_text(units, "Every -> Show")
    assert "from: " in editor.ask("run", text, mode="backfill", start="03/04/2026")["message"]
    editor.ask("run", text, mode="backfill", start="2026-01-01", end="2026-01-03")
    heard = editor.wait_for("finished")
    assert heard["units"]["Every"]["sent"] == {"out": 172_800}
    assert json.loads(heard["lines"][-2])["counter"] == 172_799
    assert len(editor.ask("samples", port="Every.out")) == 50


def test_a_port_is_sampled_afresh_while_a_run_is_busy(editor):
    units = {"Every": {"type": "Scheduler", "cron": "* * * * * ?"}}
    editor.ask("run", flow_text(units), mode="backfill", start="1980-01-01", end="2026-01-01")
    heard = editor.listen_until(lambda h: h["units"].get("Every", {}).get("sent"))
    done, total = heard["units"]["Every"]["progress"]
    assert 0 < done < total

    def latest_counter():
        samples = editor.ask("samples", port="Every.out")
        return int(dict(samples[-1]["fields"])["counter"])

    eventually(lambda: latest_counter() > done)


def test_a_slow_backfill_is_sampled_afresh_too(editor, tmp_path):
    (tmp_path / "own.py").write_text("import time\ndef wait(event): time.sleep(0.2)")
    units = {
        "Every": {"type": "Scheduler", "cron": "@hourly"},
        "Wait": {"type": "Job", "call": "own:wait"},
    }
    text = flow_text(units, "Every -> Wait")
    editor.ask("run", text, mode="backfill", start="2026-01-01", end="2026-02-01")
    editor.listen_until(lambda h: h["units"].get("Wait", {}).get("sent", {}).get("out", 0) > 3)
    seen = len(editor.ask("samples", port="Wait.out"))
    eventually(lambda: len(editor.ask("samples", port="Wait.out")) > seen)


def test_a_crashed_flow_is_reported_and_its_edited_module_is_reloaded(editor, tmp_path):
    text = flow_text(
        {"Go": {"type": "Tick"}, "Do": {"type": "Function", "call": "own:step"}}, "Go -> Do"
    )
    (tmp_path / "own.py").write_text("import os\ndef step(event): os._exit(7)")
    editor.ask("run", text)
    assert "exit code 7" in editor.wait_for("failed")["lines"][-1]
    (tmp_path / "own.py").write_text("def step(event): print('mended', end='')")
    editor.ask("run", text)
    assert "mended" in editor.wait_for("finished")["lines"]


def test_no_secret_reaches_the_page(launch, tmp_path):
    (tmp_path / "own.py").write_text(
        "import logging, os\n"
        "def leak(event):\n"
        "    secret = os.environ['KEY']\n"
        "    print('printed', secret)\n"
        "    logging.warning('logged %s', secret)\n"
        "    return {secret: 'x' * 1990 + secret}\n"
        "def fail(event):\n"
        "    raise ValueError(os.environ['KEY'])\n"
    )
    units = {
        "Go": {"type": "Tick"},
        "Leak": {"type": "Function", "call": "own:leak"},
        "Fail": {"type": "Function", "call": "own:fail"},
        "Unused": {"type": "Command", "argv": ["true"], "env": {"KEY": "#{env:KEY}"}},
    }
    editor, text = launch(KEY=SECRET), flow_text(units, "Go -> Leak -> Fail")
    editor.ask("run", text)
    wrong = flow_text({"Every": {"type": "Scheduler", "cron": "#{env:KEY}"}})
    for told in (
        editor.wait_for("finished"),
        editor.ask("samples", port="Leak.out"),
        editor.ask("letters", text),
        editor.ask("check", wrong.replace("cron", "timezone")),
    ):
        assert "***" in json.dumps(told)
        assert SECRET[:5] not in json.dumps(told)


def test_a_secret_that_only_a_unit_names_does_not_reach_the_page(launch, tmp_path):
    (tmp_path / "own.py").write_text(
        "from flowkit import Unit\n"
        "class Sign(Unit):\n"
        "    def on_in(self, event):\n"
        "        self.ctx.emit('out', {'key': self.ctx.template('#{env:KEY}').render(event)})\n"
    )
    editor = launch(KEY=SECRET)
    editor.ask(
        "run", flow_text({"Go": {"type": "Tick"}, "Sign": {"type": "own:Sign"}}, "Go -> Sign")
    )
    editor.wait_for("finished")
    assert editor.ask("samples", port="Sign.out")[0]["fields"] == [["key", '"***"']]


def test_a_run_does_not_outlive_a_killed_editor(launch, tmp_path):
    editor = launch()
    editor.ask("run", counting("1"))
    editor.process.kill()
    editor.close()
    with open_store(str(tmp_path / ".flowkit" / "state.db")) as store:
        eventually(lambda: not store.running("flow"))
