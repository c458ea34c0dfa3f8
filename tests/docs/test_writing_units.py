"""The source and the writer of docs/writing-units.md keep the promises that the page makes."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.docs.pages import ROOT, blocks
from tests.parts import write_flow
from tests.processes import eventually, flowkit, json_lines, running


@pytest.fixture(autouse=True)
def _beside_the_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for block in blocks(ROOT / "docs/writing-units.md"):
        for name in ("Orders", "Bundles"):
            if f"class {name}(" in block.text:
                Path(f"{name.lower()}.py").write_text(block.text, encoding="utf-8")


class OrdersApi(BaseHTTPRequestHandler):
    def do_GET(self):
        after = int(self.path.partition("=")[2])
        failures = self.server.failures.get(after)
        self.send_response(failures.pop() if failures else 200)
        self.end_headers()
        ids = range(after + 1, self.server.last_id + 1)[:2]
        self.wfile.write(json.dumps([{"id": each} for each in ids]).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def api(tmp_path):
    """Has the orders up to `last_id`. `failures` has the next statuses for each `after`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), OrdersApi) as server:
        server.last_id, server.failures = 5, {}
        url = f"http://127.0.0.1:{server.server_port}/"
        units = {
            "Orders": {"type": "orders:Orders", "url": url, "every": "50ms", "retry_delay": "10ms"},
            "Out": {"type": "Sink", "path": "out.jsonl"},
        }
        write_flow(tmp_path, {"units": units, "links": ["Orders -> Out"]})
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def written():
    return [event["id"] for event in json_lines(Path("out.jsonl"))]


def test_orders_come_once_each_over_launches_and_outages(api):
    api.failures = {2: [503, 429]}
    flowkit("run", "flow.json", "--due")
    assert written() == [1, 2, 3, 4, 5]

    api.last_id, api.failures = 9, {7: [503] * 4}
    assert "503" in flowkit("run", "flow.json", "--due", code=3).stderr
    flowkit("run", "flow.json", "--due")
    assert written() == list(range(1, 10))


def test_a_live_run_waits_out_a_long_outage_and_resumes_after_a_kill(api):
    api.failures = {4: [503] * 8}
    with running("run", "flow.json"):
        eventually(lambda: len(written()) == 5)
        api.last_id = 40
        eventually(lambda: len(written()) > 5)
    flowkit("run", "flow.json", "--due")
    assert written() == list(range(1, 41))


def test_a_refusal_stops_even_a_live_run(api):
    api.failures = {0: [401]}
    assert "401" in flowkit("run", "flow.json", code=3).stderr


def test_a_silence_alarm_first_sees_the_orders_that_came_meanwhile(api, tmp_path):
    flow = json.loads(Path("flow.json").read_text())
    flow["units"]["Shop"] = {"type": "Map", "set": {"shop": "1"}}
    flow["units"]["Quiet"] = {"type": "Delay", "by": "1h", "key": "shop"}
    write_flow(tmp_path, flow | {"links": ["Orders -> Shop -> Quiet -> Out"]})

    def due_after(hours):
        clock = f"now = time.time_ns; time.time_ns = lambda: now() + {hours * 3600 * 10**9}"
        launch = f"import time; {clock}; from flowkit.cli import main; main()"
        subprocess.run([sys.executable, "-c", launch, "run", "flow.json", "--due"], check=True)
        return written()

    assert due_after(0) == []
    api.last_id, api.failures = 6, {5: [503]}
    assert due_after(2) == []
    assert due_after(4) == [6]


KILLED_AT_THE_RENAME = """
import os, sys
from flowkit.cli import main

moment, replace = sys.argv.pop(1), os.replace
os.replace = lambda *paths: (moment == "after" and replace(*paths), os._exit(9))
main()
"""


@pytest.mark.parametrize("moment", ["before", "after"])
def test_bundles_have_each_event_once_after_a_kill(tmp_path, moment):
    events = [{"n": n} for n in range(5)]
    Path("in.jsonl").write_text("".join(f"{json.dumps(event)}\n" for event in events))
    units = {
        "In": {"type": "Source", "path": "in.jsonl"},
        "Write": {"type": "bundles:Bundles", "folder": "bundles"},
        "Done": {"type": "Sink", "path": "done.jsonl"},
    }
    write_flow(tmp_path, {"units": units, "links": ["In -> Write -> Done"]})
    assert len(flowkit("run", "flow.json", "--dry-run").stdout.splitlines()) == 10
    assert not Path("bundles").exists()

    killed = [sys.executable, "-c", KILLED_AT_THE_RENAME, moment, "run", "flow.json"]
    assert subprocess.run(killed).returncode == 9
    flowkit("run", "flow.json")

    bundles = sorted(Path("bundles").iterdir())
    assert [event for path in bundles for event in json_lines(path)] == events
    assert json_lines(Path("done.jsonl")) == events
