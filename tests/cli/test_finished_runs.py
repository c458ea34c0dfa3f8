"""What `run` does after a run that finished."""

import os

import pytest

from flowkit import Flow
from tests.cli.helpers import SAVE, chain, cli, process, ticks
from tests.processes import eventually, flowkit, json_lines

GATES = """
import atexit, pathlib, time
import flowkit

here = pathlib.Path(__file__).parent

def gate(name):
    (here / f"at {name}").touch()
    while (here / f"hold {name}").exists():
        time.sleep(0.01)

def work(event):
    gate("work")

class Closes(flowkit.Unit):
    def on_in(self, event):
        self.ctx.emit("out", event)

    def close(self):
        gate("close")

atexit.register(gate, "exit")
"""
READ = {"type": "Source", "path": "in.jsonl"}


@pytest.fixture
def rows(tmp_path):
    (tmp_path / "in.jsonl").write_text('{"id":1}\n{"id":2}\n')
    return lambda: len(json_lines(tmp_path / "out.jsonl"))


@pytest.fixture
def gated(tmp_path):
    """The module has a name of its own, as some tests import it into this process."""
    module = f"gates_{os.urandom(4).hex()}"
    (tmp_path / f"{module}.py").write_text(GATES)
    work = {"type": "Job", "call": f"{module}:work"}
    return chain(tmp_path, In=READ, Work=work, Last={"type": f"{module}:Closes"}, Save=SAVE)


def kill_at(gate, flow, *flags):
    (hold := flow.with_name(f"hold {gate}")).touch()
    with process("run", flow, *flags):
        eventually(flow.with_name(f"at {gate}").exists)
    hold.unlink()


@pytest.mark.parametrize("gate", ["close", "exit"])
def test_a_run_that_was_killed_after_its_last_commit_is_not_repeated(gated, rows, gate):
    kill_at(gate, gated)
    assert "had finished" in flowkit("run", gated).stderr
    assert rows() == 2
    for expected in (4, 6):
        flowkit("run", gated)
        assert rows() == expected


def test_nor_is_it_repeated_from_python(gated, rows, state_url):
    kill_at("exit", gated, "--state", state_url)
    for expected in (2, 4, 6):
        assert Flow.load(gated).run(state=state_url).finished
        assert rows() == expected


def test_an_edited_flow_is_not_the_same_command(gated, rows):
    kill_at("exit", gated)
    cli("run", chain(gated.parent, In=READ, Save=SAVE))
    assert rows() == 4


@pytest.mark.parametrize("flags", [[], ["--fresh"]])
def test_a_standby_does_not_repeat_what_its_leader_finished(gated, rows, flags):
    flowkit("run", gated)
    gated.with_name("at work").unlink()
    (hold := gated.with_name("hold work")).touch()
    with process("run", gated, "--standby", *flags) as leader:
        eventually(gated.with_name("at work").exists)
        with process("run", gated, "--standby", *flags) as standby:
            assert "Standing by" in standby.stderr.readline()
            hold.unlink()
            assert "did nothing" in standby.stderr.read()
            assert (leader.wait(), standby.wait(), rows()) == (0, 0, 4)
    flowkit("run", gated, "--standby")
    assert rows() == 6


TABLE = {"type": "TableSink", "table": "rows"}


@pytest.mark.parametrize("source", [READ, READ | {"path": "in*.jsonl"}, ticks(2)])
@pytest.mark.parametrize(
    ("sink", "warns"),
    [
        (SAVE, True),
        (TABLE, True),
        (SAVE | {"mode": "replace"}, False),
        (TABLE | {"key": "id"}, False),
        ({"type": "Sink"}, False),
    ],
)
def test_a_new_run_warns_if_it_appends_unchanged_input(tmp_path, rows, source, sink, warns):
    flow = chain(tmp_path, In=source, Name={"type": "Map", "set": {"id": "1"}}, Save=sink)
    assert not cli("run", flow, "-q").stderr
    assert ("input of In is unchanged" in cli("run", flow, "-q").stderr) == warns


def test_it_does_not_warn_of_new_input_or_a_removed_output(tmp_path, rows):
    flow = chain(tmp_path, In=READ, Save=SAVE)
    cli("run", flow)
    (tmp_path / "in.jsonl").write_text('{"id":3}\n')
    assert not cli("run", flow, "-q").stderr
    (tmp_path / "out.jsonl").unlink()
    assert not cli("run", flow, "-q").stderr
