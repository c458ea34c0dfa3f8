"""State of format version 1, with each stateful unit in mid-work, on all three databases."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from flowkit.store import FORMAT_VERSION, open_store
from tests.compatibility.make_units_fixture import SECRET, arguments
from tests.compatibility.restoring import restore, select
from tests.processes import eventually, flowkit, json_lines

FIXTURE = Path(__file__).with_name("v1_units")
FLOWS = sorted(path.stem for path in FIXTURE.glob("*.json"))
TABLES = ("format", "flows", "leases", "rows", "dead_letters", "messages")


@pytest.fixture(autouse=True)
def _in_the_killed_runs(tmp_path, monkeypatch, state_url):
    restore(FIXTURE, tmp_path, state_url)
    monkeypatch.chdir(tmp_path)
    for name, value in {"FLOWKIT_STATE": state_url, **SECRET}.items():
        monkeypatch.setenv(name, value)


def output(flow, folder=Path()):
    """Each branch gives events with fields of its own. Only its own order is promised."""
    branches = defaultdict(list)
    for event in json_lines(folder / f"{flow}.out"):
        branches[tuple(event)].append(event)
    return branches


def finish(flow):
    flowkit(*arguments(flow))
    assert output(flow) == output(flow, FIXTURE / "unbroken")


def printed(*command):
    return json.loads(flowkit(*command, "--json").stdout)


def stored_flows(url):
    with open_store(url, create=False) as store:
        return {
            name: (store.record(name), sorted(store.rows(name)), store.dead_letters(name))
            for name in store.flows()
        }


def test_each_flow_finishes_as_if_unbroken_and_leaves_the_others_whole(state_url):
    for flow in FLOWS:
        before = stored_flows(state_url)
        finish(flow)
        after = stored_flows(state_url)
        assert [name.partition("@")[0] for name in after if after[name] != before[name]] == [flow]
    for name in ("report.csv", "attempts.txt"):
        assert Path(name).read_bytes() == (FIXTURE / "unbroken" / name).read_bytes()
    with open_store(state_url) as store:
        assert store.backlog("numbers", 0) == 6
    assert not list(Path("spools").rglob("*.spool"))
    assert max(select(state_url, "format")) == (FORMAT_VERSION,)  # which 0.1.0 refuses


def test_status_and_errors_read_the_old_format_and_write_nothing(state_url, monkeypatch):
    def everything():
        files = [path for path in Path().rglob("*") if path.is_file()]
        others = (path for path in files if not path.match("state.db*") and path.suffix != ".pyc")
        tables = [select(state_url, table) for table in TABLES]
        return tables, {path: path.read_bytes() for path in others}

    monkeypatch.delenv("TOKEN")
    before = everything()

    status = {flow: printed("status", f"{flow}.json") for flow in FLOWS}
    [letter] = printed("errors", "secrets.json")

    assert everything() == before
    assert letter["event"]["result"] == "Bearer ***"
    assert [flow for flow in FLOWS if status[flow]["finished"]] == ["lasting"]
    assert [each["finished"] for each in status["backfill"]["backfills"]] == [False]
    for flow, unit, fact, value in [
        ("queues", "Repeat", "backlog", 10_021 - 2048),
        ("queues", "Split", "backlog", 2102 - 2048),
        ("queues", "Read", "backlog", 6),
        ("queues", "Minutes", "backlog", 10_085 - 1),
        ("timers", "Several", "pending", 3),
        ("timers", "Gate", "queued", 3),
        ("retry", "Try", "counts", {"in": 2, "retries": 2}),
        ("writing", "Report", "closes_waiting", 1),
    ]:
        assert status[flow]["units"][unit][fact] == value, (flow, unit)


# Ends the process in its first commit, just after a statement that starts with `sys.argv[1]`.
KILLED_IN_THE_COMMIT = """
import os, sys
from flowkit.cli import main
from flowkit.store.database import Connection

last, execute, statements = sys.argv.pop(1), Connection.execute, []

def execute_and_die(self, sql, *values):
    count = execute(self, sql, *values)
    statements.append(sql)
    if sql.startswith(last) and any("flowkit_rows" in each for each in statements):
        os._exit(9)
    return count

Connection.execute = execute_and_die
main()
"""


def kill_migration(flow, after):
    command = [sys.executable, "-c", KILLED_IN_THE_COMMIT, after, *arguments(flow)]
    ran = subprocess.run(command, env=os.environ | {"FLOWKIT_LEASE_SECONDS": "1"}, timeout=150)
    assert ran.returncode == 9


def await_release(url):
    with open_store(url) as store:
        eventually(lambda: not any(map(store.running, store.flows())))


def test_a_migration_that_is_killed_before_it_commits_changes_nothing(state_url):
    before = stored_flows(state_url)
    kill_migration("timers", after="DELETE FROM flowkit_rows")
    kill_migration("secrets", after="DELETE FROM flowkit_dead_letters")
    assert stored_flows(state_url) == before
    assert select(state_url, "format") == {(1,)}
    await_release(state_url)
    finish("timers")
    finish("secrets")


def test_a_migration_that_is_killed_once_it_has_committed_loses_nothing(state_url):
    before = stored_flows(state_url)
    flows = [flow for flow in FLOWS if flow != "lasting"]
    for flow in flows:
        kill_migration(flow, after="COMMIT")
    after = stored_flows(state_url)
    assert [name for name in after if after[name] == before[name]] == ["lasting"]
    await_release(state_url)
    for flow in flows:
        finish(flow)


def mend_the_division():
    flow = Path("secrets.json")
    flow.write_bytes(flow.read_bytes().replace(b"1 / divisor", b"divisor + 1"))


def test_migrated_state_keeps_its_text_when_the_secret_is_rotated(state_url, monkeypatch):
    kill_migration("secrets", after="COMMIT")
    await_release(state_url)
    monkeypatch.setenv("TOKEN", "second-secret")
    finish("secrets")
    assert printed("errors", "secrets.json")[0]["event"]["result"] == "Bearer ***"
    assert "first-secret" not in repr(stored_flows(state_url))
    mend_the_division()
    flowkit("errors", "secrets.json", "--replay")
    assert output("secrets")["result", "share"] == [{"result": "Bearer first-secret", "share": 1}]


def test_a_fresh_run_migrates_the_dead_letters_that_it_keeps(monkeypatch):
    mend_the_division()
    flow = Path("secrets.json")
    flow.write_bytes(flow.read_bytes().replace(b'"6s"', b'"0s"'))
    flowkit("run", "secrets.json", "--fresh")
    Path("secrets.out").unlink()
    monkeypatch.setenv("TOKEN", "second-secret")
    flowkit("errors", "secrets.json", "--replay")
    assert output("secrets")["result", "share"] == [{"result": "Bearer first-secret", "share": 1}]


def test_a_dead_letter_whose_secret_is_gone_does_not_stop_a_run(monkeypatch):
    Path("secrets.json").write_text('{"flowkit": 1, "units": {"Go": {"type": "Tick"}}}')
    monkeypatch.delenv("TOKEN")
    flowkit("run", "secrets.json", "--fresh")
    assert printed("errors", "secrets.json")[0]["event"]["result"] == "Bearer ***"
