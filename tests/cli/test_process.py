"""What needs a process of its own: signals, pipes, terminals and limits."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from urllib.request import urlopen

import pytest

from tests.cli.helpers import (
    LIVE,
    SAVE,
    SHOW,
    YEARLY,
    chain,
    cli,
    cli_json,
    events_in,
    process,
    tick,
    ticks,
)
from tests.parts import write_flow
from tests.processes import eventually, flowkit, json_lines, listens

pty = pytest.importorskip("pty")
resource = pytest.importorskip("resource")

JOBS = """
import pathlib, time
here = pathlib.Path(__file__).parent

def wait():
    (here / "started").touch()
    while not (here / "go").exists():
        time.sleep(0.02)
"""

UNITS = """
import pathlib
from datetime import timedelta
from flowkit import Unit
here = pathlib.Path(__file__).parent

class Halfway(Unit):
    def pull(self):
        if not (here / "go").exists():
            return self.ctx.now() + timedelta(milliseconds=50)
        self.ctx.emit("out", {"n": 1})
        return False

    def progress(self):
        return 1, 2
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_stops_the_run_cleanly(tmp_path, number):
    flow = chain(tmp_path, Every=LIVE, Show=SHOW)
    with process("run", flow, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as child:
        child.stdout.readline()
        child.send_signal(number)
        _, report = child.communicate()
    assert child.returncode == 0
    assert "Run it again to resume" in report


def test_a_signal_while_the_flow_is_loading_is_a_clean_stop_too(tmp_path):
    (tmp_path / "slow.py").write_text(JOBS + "wait()")
    with process("run", chain(tmp_path, Slow={"type": "slow:Slow"})) as child:
        eventually((tmp_path / "started").exists)
        child.terminate()
        assert (child.stderr.read(), child.wait()) == ("", 0)


@pytest.mark.parametrize("module", ["msgspec", "orjson"])
@pytest.mark.parametrize(("command", "code"), [("run", 0), ("status", 130)])
def test_ctrl_c_during_the_commands_own_imports_is_quiet(tmp_path, module, command, code):
    (tmp_path / f"{module}.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    ran = flowkit(
        *(command, "flow.json"),
        code=code,
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert ran.stderr == ""


@pytest.mark.parametrize("descriptor", [1, 2])
def test_a_run_needs_no_stdout_or_stderr(tmp_path, descriptor):
    flow = chain(tmp_path, Go=tick(a=1), Save=SAVE)
    flowkit("run", flow, preexec_fn=lambda: os.close(descriptor))
    assert json_lines(tmp_path / "out.jsonl") == [{"a": 1}]


@pytest.mark.parametrize("impatient", [False, True])
def test_a_call_is_waited_for_until_a_second_signal(tmp_path, impatient):
    (tmp_path / "jobs.py").write_text(JOBS)
    flow = chain(tmp_path, Go=tick(), Wait={"type": "Job", "call": "jobs:wait"}, Save=SAVE)
    with process("run", flow) as child:
        eventually((tmp_path / "started").exists)
        child.terminate()
        assert "Stopping" in child.stderr.readline()
        child.terminate() if impatient else (tmp_path / "go").touch()
        assert child.wait(20) == 0
    assert len(json_lines(tmp_path / "out.jsonl")) == (0 if impatient else 1)
    (tmp_path / "go").touch()
    cli("run", flow, "--due")
    assert len(json_lines(tmp_path / "out.jsonl")) == 1


def test_a_run_that_is_stuck_still_ends(tmp_path):
    hurry = "from flowkit.cli import signals\nsignals._SECONDS_TO_CHECKPOINT = 0.1\n"
    (tmp_path / "stuck.py").write_text(hurry + JOBS + "def step(event): wait()")
    flow = chain(tmp_path, Go=tick(), Wait={"type": "Function", "call": "stuck:step"})
    with process("run", flow) as child:
        eventually((tmp_path / "started").exists)
        child.terminate()
        child.send_signal(signal.SIGINT)
        assert "Cannot stop cleanly" in child.stderr.read()
        assert child.wait() == 3
    (tmp_path / "go").touch()
    assert "Wait  in 1" in flowkit("run", flow).stderr


def test_a_second_process_is_refused_unless_it_only_asks_what_is_due(tmp_path):
    flow = chain(tmp_path, Every=LIVE, Show=SHOW)
    with process("run", flow) as child:
        child.stdout.readline()
        assert "--standby" in cli("run", flow, code=3).stderr
        assert "did nothing" in cli("run", flow, "--due").stderr
        assert cli_json("status", flow)["running"]
        other = chain(tmp_path, "other.json", Every=LIVE)
        assert '"other" stopped' in cli("run", other, flow, code=3).stderr


@pytest.mark.parametrize("arguments", [["run"], ["run", "--dry-run"], ["cron"]])
def test_a_closed_pipe_ends_quietly(tmp_path, arguments):
    flow = [chain(tmp_path, Every=ticks(5_000_000), Show=SHOW)]
    subject = ["* * * * *", "--count", 50_000] if arguments == ["cron"] else flow
    with process(*arguments, *subject) as child:
        child.stdout.readline()
        child.stdout.close()
        assert child.stderr.read() == ""
        assert child.wait() == 0


def test_a_run_that_cannot_write_says_so_and_resumes_with_nothing_lost(tmp_path):
    def fill_up():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    flow = chain(tmp_path, Every=ticks(20_000), Save=SAVE)
    with process("run", flow, preexec_fn=fill_up) as child:
        _, report = child.communicate()
    assert child.returncode == 3
    assert "File too large" in report
    assert "Traceback" not in report
    cli("run", flow)
    assert [event["counter"] for event in json_lines(tmp_path / "out.jsonl")] == list(range(20_000))


def test_the_progress_bar_is_erased_before_data_is_written(tmp_path):
    (tmp_path / "halfway.py").write_text(UNITS)
    flow = chain(tmp_path, Slow={"type": "halfway:Halfway"}, Show=SHOW)
    screen, terminal = pty.openpty()
    seen = b""
    with process("run", flow, stdout=terminal, stderr=terminal, env={"TERM": "xterm"}) as child:
        os.close(terminal)
        with suppress(OSError):  # how a terminal says that its last writer has gone
            while data := os.read(screen, 65536):
                seen += data
                if b"50%" in seen:
                    (tmp_path / "go").touch()
        assert child.wait() == 0
    os.close(screen)
    assert b'\x1b[2K{"n":1}\r\n' in seen


def test_a_plain_run_imports_nothing_heavy(tmp_path):
    flow = chain(tmp_path, Every=ticks(1), Show=SHOW)
    command = [sys.executable, "-X", "importtime", "-m", "flowkit", "run", flow]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split()[-1] for line in report.splitlines()}
    assert "click" in imported
    assert imported.isdisjoint({"rich", "aiohttp", "sqlalchemy", "flowkit.testing.flow_tests"})
    assert imported.isdisjoint({"croniter", "pendulum"})


def fetch(port, path):
    with urlopen(f"http://127.0.0.1:{port}{path}") as reply:
        return reply.read().decode()


def test_metrics_and_health_are_served(tmp_path, free_port):
    from prometheus_client.parser import text_string_to_metric_families

    flow = chain(tmp_path, Every=LIVE, Show=SHOW, Bad={"type": "Job", "call": "builtins:int"})
    with process("run", flow, "--metrics", free_port, "--name", 'a "b"') as child:
        while events_in(child.stdout.readline())[0]["counter"] < 5:
            pass
        assert "Dead letter" in child.stderr.readline()
        assert fetch(free_port, "/healthz") == "ok\n"
        families = text_string_to_metric_families(fetch(free_port, "/metrics"))
    samples = [sample for family in families for sample in family.samples]
    values = {(s.name, s.labels.get("unit"), s.labels.get("port")): s.value for s in samples}
    assert {sample.labels["flow"] for sample in samples} == {'a "b"'}
    assert values["flowkit_events_total", "Every", "out"] >= 1
    assert values["flowkit_errors_total", "Bad", None] >= 1
    assert values["flowkit_skipped_ticks_total", "Every", None] == 0
    assert values["flowkit_tick_lateness_seconds", "Every", None] >= 0
    assert values["flowkit_queue_depth", "Bad", None] >= 0
    assert values["flowkit_checkpoint_age_seconds", None, None] >= 0
    assert values["flowkit_active", None, None] == 1
    ended = {s.labels["state"]: s.value for s in samples if s.name == "flowkit_ticks_total"}
    assert ended["failed"] >= 1 and (ended["ok"], ended["handled"]) == (0, 0)
    assert values["flowkit_tick_duration_seconds_count", "Every", None] == ended["failed"]
    assert values["flowkit_tick_duration_seconds_sum", "Every", None] > 0


def test_metrics_count_what_workers_did(tmp_path, free_port):
    every = {"type": "Scheduler", "cron": "* * * * *", "start": "2024-01-01", "end": "2026-01-01"}
    units = {"Every": every, "Drop": {"type": "Filter", "when": "counter < 0"}, "Wait": YEARLY}
    flow = write_flow(tmp_path, {"units": units, "links": ["Every -> Drop"]})
    line = 'flowkit_events_total{flow="flow",port="in",unit="Drop"} 1.05264e+06'
    with process("run", flow, "--metrics", free_port, "--workers", 2):
        eventually(lambda: listens(free_port))
        eventually(lambda: line in fetch(free_port, "/metrics"))


def test_a_metrics_port_that_is_taken_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = cli("run", chain(tmp_path, Go=tick(), Show=SHOW), "--metrics", port, code=3)
    assert f"127.0.0.1:{port}" in result.stderr
    assert result.stdout == ""
