"""What a served flow does when its files change."""

import json
import socket

from tests.cli.helpers import LIVE, YEARLY, cli
from tests.processes import eventually
from tests.serve.folder import counting, in_a_row, stop


def test_a_refused_resume_keeps_the_old_version_even_past_a_kill_until_it_is_forced(folder):
    folder.write("a", counting("a"))
    supervisor = folder.serve()
    folder.wait_for_more("a")
    folder.write("a", json.dumps(counting("a", 2)).replace("Every", "Often"))
    folder.wait_until("a", "failing", "--resume")
    shown = cli("status", folder.path / "a.json", "--check", code=1).stdout
    assert shown.startswith("a: running")
    assert "Every: this Generator holds state, and is gone" in shown
    folder.kill("a")
    eventually(lambda: supervisor.log().count("Running, as") == 2)
    folder.wait_for_more("a")
    folder.assert_each_tick_once("a")
    assert folder.labels("a") == [1]
    assert supervisor.log().count("The edit is not applied") == 1
    cli("restart", folder.path / "a.json", "--resume")
    eventually(lambda: folder.labels("a") == [1, 2])
    folder.wait_until("a", "running")
    stop(supervisor)


def test_a_half_written_file_is_shown_under_its_flows_name_and_undoing_it_restarts_nothing(folder):
    flow = json.dumps(counting("a") | {"name": "orders"})
    folder.write("a", flow)
    supervisor = folder.serve()
    pid = folder.pid("a")
    for text, problem in (("", "The file is empty"), (flow[:50], "is not valid JSON")):
        folder.write("a", text)
        folder.wait_until("a", "failing", problem)
        line = json.loads(cli("status", folder.path, "--json").stdout)
        assert (line["flow"], line["running"], line["healthy"]) == ("orders", True, False)
    folder.write("a", flow)
    assert folder.wait_until("a", "running")["serving"]["pid"] == pid
    stop(supervisor)


def test_an_edit_that_fails_as_it_starts_is_taken_back(folder):
    folder.write("a", counting("a"))
    supervisor = folder.serve()
    folder.wait_for_more("a")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        folder.write("a", counting("a", Hook={"type": "Webhook", "port": taken.getsockname()[1]}))
        folder.wait_until("a", "failing", "The edit is not applied: Hook cannot listen")
        folder.wait_for_more("a")
    stop(supervisor)
    folder.assert_each_tick_once("a")


def test_a_link_that_is_pointed_at_a_new_release_is_an_edit(folder):
    root, label = folder.path, {"type": "Map", "set": {"label": {"$file": "label.txt"}}}
    for number in (1, 2):
        (root / str(number)).mkdir()
        folder.write(f"{number}/a", counting(f"{root}/a", Label=label))
        folder.write(f"{number}/label.txt", str(number))
    (root / "current").symlink_to("1")
    supervisor = folder.serve(within="current")
    folder.wait_for_more("a")
    (root / "next").symlink_to("2")
    (root / "next").replace(root / "current")
    eventually(lambda: folder.labels("a") == [1, 2])
    stop(supervisor)
    folder.assert_each_tick_once("a")


def test_a_module_beside_the_flow_is_followed(folder):
    label = {"type": "Function", "call": "own:label"}
    folder.write("a", in_a_row(Every=LIVE, Label=label, Save={"type": "Sink", "path": "a.jsonl"}))
    folder.write("own.py", "def label(event")
    supervisor = folder.serve()
    folder.wait_until("a", "failing", "SyntaxError")
    for number in (1, 22):
        folder.write("own.py", f"def label(event): return event | {{'label': {number}}}")
        eventually(lambda number=number: number in folder.labels("a"))
    stop(supervisor)
    folder.assert_each_tick_once("a")


def test_parts_included_text_and_a_file_of_variables_are_followed(folder):
    label = {"type": "Map", "set": {"label": {"$file": "label.txt"}}}
    part = in_a_row(Label=label) | {"inputs": {"in": "Label.in"}, "outputs": {"out": "Label.out"}}
    save = {"type": "Sink", "path": "#{OUT}.jsonl"}
    flow = in_a_row(Every=LIVE, Part={"type": "./part.json"}, Save=save)
    folder.write("a", flow | {"variables": {"OUT": "unused"}})
    folder.write("part", part)
    folder.write("settings", {"OUT": "a", "OTHER": 0.1})
    supervisor = folder.serve("--vars", folder.path / "settings.json")
    folder.wait_until("a", "failing", "label.txt")
    for number in (1, 2):
        folder.write("label.txt", str(number))
        eventually(lambda number=number: number in folder.labels("a"))
    folder.write("part", json.dumps(part)[:30])
    folder.wait_until("a", "failing", "part.json")
    folder.kill("a")
    eventually(lambda: supervisor.log().count("Running, as") == 3)
    folder.write("part", part)
    folder.write("settings", {"OUT": "b"})
    folder.wait_until("a", "failing", 'variable OUT: was "a"')
    assert len(cli("status", folder.path, "--json").stdout.splitlines()) == 1
    stop(supervisor)
    folder.assert_each_tick_once("a")


WAIT = """
import pathlib, time
HERE = pathlib.Path(__file__).parent
def wait(event):
    with (HERE / "calls.jsonl").open("a") as calls:
        calls.write("{}\\n")
    while not (HERE / "go").exists():
        time.sleep(0.02)
"""


def with_a_long_call(folder, label):
    flow = counting("a", label, Once={"type": "Tick"}, Wait={"type": "Job", "call": "own:wait"})
    flow["links"].append("Once -> Wait")
    folder.write("a", flow)


def test_the_old_version_runs_on_until_its_call_has_ended(folder):
    folder.write("own.py", WAIT)
    with_a_long_call(folder, 1)
    supervisor = folder.serve()
    eventually(lambda: folder.events("calls"))
    for edits, label in enumerate((2, 3), 1):
        with_a_long_call(folder, label)
        eventually(lambda edits=edits: supervisor.log().count("Edited.") == edits)
        folder.wait_for_more("a")
    assert folder.labels("a") == [1]
    (folder.path / "go").touch()
    eventually(lambda: folder.labels("a") == [1, 3])
    stop(supervisor)
    assert len(folder.events("calls")) == 1
    folder.assert_each_tick_once("a")


def test_a_call_that_outlasts_the_drain_is_repeated_and_outlives_no_supervisor(folder):
    folder.write("own.py", WAIT)
    with_a_long_call(folder, 1)
    supervisor = folder.serve("--drain", "200ms")
    eventually(lambda: folder.events("calls"))
    folder.wait_for_more("a")
    with_a_long_call(folder, 2)
    eventually(lambda: folder.labels("a") == [1, 2] and len(folder.events("calls")) == 2)
    supervisor.kill()
    eventually(lambda: not folder.workers())
    folder.assert_each_tick_once("a")


def test_a_flow_that_hangs_as_it_loads_holds_up_neither_an_edit_nor_the_exit(folder):
    folder.write("slow.py", "import time\nprint('loading')\ntime.sleep(600)")
    hanging = in_a_row(Yearly=YEARLY, Do={"type": "Function", "call": "slow:do"})
    folder.write("a", hanging)
    folder.write("b", hanging)
    supervisor = folder.serve()
    eventually(lambda: supervisor.printed().count("loading") == 2)
    folder.write("a", counting("a"))
    folder.wait_for_more("a")
    stop(supervisor)
    assert folder.workers() == []
