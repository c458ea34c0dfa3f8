"""A Command never runs beside its own repeat."""

import subprocess
import sys
import time

import pytest

from tests.cli.helpers import SAVE, chain, cli, process, tick
from tests.processes import eventually, json_lines

WORK = """
import fcntl, pathlib, time

lock, started = open("lock", "w"), pathlib.Path("started")
fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
if not started.exists():
    started.touch()
    time.sleep(100)
"""
START = "import subprocess, sys; child = subprocess.Popen([sys.executable, 'work.py'], {})"
WAIT = "; sys.exit(child.wait())"
LEAVE = "; import os; os.path.exists('started') and sys.exit(child.wait())"
PROGRAMS = {
    "itself": "import work",
    "a child": START.format("") + WAIT,
    "a child in a new session": START.format("start_new_session=True") + WAIT,
    "a child with no environment": START.format("env={}") + LEAVE,
    "a daemon": START.format("start_new_session=True") + LEAVE,
}


def flow_running(folder, program, **more):
    (folder / "work.py").write_text(WORK)
    command = {"type": "Command", "argv": [sys.executable, "-c", PROGRAMS[program]], **more}
    return chain(folder, Go=tick(), Work=command, Save=SAVE)


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("flags", [[], ["--fresh"]])
def test_what_a_killed_run_left_is_ended_first(tmp_path, program, flags):
    flow = flow_running(tmp_path, program)
    with process("run", flow):
        eventually((tmp_path / "started").exists)
        eventually(lambda: next(tmp_path.rglob("*.running")).read_text().split()[1] != "0")
    assert "killed run left running" in cli("run", flow, *flags).stderr
    assert len(json_lines(tmp_path / "out.jsonl")) == 1
    assert not list(tmp_path.rglob("*.running"))


def test_so_is_what_a_stopped_run_gave_up(tmp_path):
    flow = flow_running(tmp_path, "a daemon")
    with process("run", flow) as child:
        eventually((tmp_path / "started").exists)
        child.terminate()
        assert "Stopping" in child.stderr.readline()
        child.terminate()
        assert child.wait() == 0
    cli("run", flow)
    assert len(json_lines(tmp_path / "out.jsonl")) == 1


def test_a_process_that_has_since_got_the_pid_is_left_alone(tmp_path):
    flow = flow_running(tmp_path, "itself")
    with process("run", flow):
        eventually((tmp_path / "started").exists)
    [record] = tmp_path.rglob("*.running")
    with subprocess.Popen(["sleep", "100"], start_new_session=True) as stranger:
        try:
            record.write_text(f"{record.read_text().split()[0]} {stranger.pid} {time.time() - 30}")
            cli("run", flow)
            assert stranger.poll() is None
        finally:
            stranger.kill()
