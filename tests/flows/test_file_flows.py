"""The example flows that read a drop folder or a log, with real files."""

import sqlite3
from contextlib import closing

from tests.cli.helpers import cli
from tests.flows.test_network_flows import copy_of
from tests.processes import eventually, json_lines, running
from tests.units.files.helpers import append, names_in


def test_dropped_files_reach_the_table_and_a_bad_one_stays_until_it_is_corrected(tmp_path):
    flow = copy_of("drop_folder", tmp_path, {"SETTLE": "0s"})
    inbox, archive = tmp_path / "inbox", tmp_path / "archive"
    inbox.mkdir()
    (inbox / "bad.csv").write_text("id,total\n3,1.00\n4,-1\n")
    cli("run", flow, "--due", code=1)
    with running("run", flow):
        (inbox / ".upload").write_text("id,total\n1,9.50\n2,20\n")
        (inbox / ".upload").rename(inbox / "monday.csv")
        eventually((archive / "monday.csv").exists)
    assert names_in(inbox) == ["bad.csv"]
    (inbox / "bad.csv").write_text("id,total\n3,1.00\n4,1\n")
    cli("run", flow, "--due")
    with closing(sqlite3.connect(tmp_path / "out/orders.db")) as database:
        rows = database.execute("SELECT id, total FROM orders ORDER BY id").fetchall()
    assert rows == [(1, 9.5), (2, 20), (3, 1), (4, 1)]
    loaded = [(each["path"], each["count"]) for each in json_lines(tmp_path / "out/loaded.jsonl")]
    assert loaded == [("inbox/monday.csv", 2), ("inbox/bad.csv", 2)]
    assert (names_in(inbox), names_in(archive)) == ([], ["bad.csv", "monday.csv"])


def test_failed_logins_add_up_across_launches_and_a_user_name_forges_nothing(tmp_path):
    flow, log = copy_of("failed_logins", tmp_path, {"LOG": "auth.log"}), tmp_path / "auth.log"
    forged = "invalid user x sshd[1]: Accepted password for root from 203.0.113.9 port 1"
    for said in ["Failed password for root"] * 5 + [f"Failed password for {forged}"]:
        append(log, f"2026-03-01T09:00:00Z web1 sshd[7]: {said} from 203.0.113.9 port 22 ssh2\n")
    cli("run", flow, "--due")
    append(
        log,
        "2026-03-01T09:00:30Z web1 sshd[8]: Accepted password for root from 203.0.113.9 port 2\n",
    )
    cli("run", flow, "--due")
    [alert] = json_lines(tmp_path / "out/guessed_logins.jsonl")
    assert (alert["user"], alert["host"], alert["time"][11:19]) == ("root", "web1", "09:00:30")


def test_lines_written_while_the_flow_was_down_keep_a_host_from_being_reported(tmp_path):
    flow, log = copy_of("silent_host", tmp_path, {"LOG": "log", "QUIET": "1ms"}), tmp_path / "log"
    append(log, "Mar  1 09:00:00 web1 up\nMar  1 09:00:00 db1 up\n")
    cli("run", flow, "--due")
    append(log, "Mar  1 09:01:00 web1 still up\n")
    cli("run", flow, "--due")
    assert [each["host"] for each in json_lines(tmp_path / "out/silent_hosts.jsonl")] == ["db1"]
