"""Real processes that load a table are killed at random moments. FLOWKIT_KILLS sets how often."""

import os
import random
import shutil
import signal
import time
from contextlib import ExitStack

import pytest

from tests import parts
from tests.cli.helpers import process
from tests.parts import ns, write_flow
from tests.processes import eventually, json_lines
from tests.units.sql.conftest import db  # noqa: F401
from tests.units.sql.databases import everywhere

KILLS = int(os.environ.get("FLOWKIT_KILLS", "2"))
BAD_EVERY = 197
SHORT_LEASE = {"FLOWKIT_LEASE_SECONDS": "1"}

pytestmark = [everywhere, pytest.mark.timeout(120 + 15 * KILLS)]


class Load:
    """Writes one number after another to a table with no key, in small batches and with no rest."""

    def __init__(self, place, folder, state):
        self.db, self.folder, self.chance = place, folder, random.Random(KILLS)
        place.sql(f"CREATE TABLE t (n INTEGER CHECK (n % {BAD_EVERY} <> 1))")
        place.sql("CREATE INDEX by_n ON t (n)")
        units = {
            "Count": {"type": "parts:Numbers", "count": 10**9, "batch": 10},
            "Table": {"type": "TableSink", "table": "t", "url": place.url},
            "Done": {"type": "Sink", "path": "done.jsonl"},
            "Failed": {"type": "Sink", "path": "failed.jsonl"},
        }
        links = ["Count -> Table", "Table.done -> Done", "Table.error -> Failed"]
        flow = write_flow(folder, {"units": units, "links": links, "limits": {"queued_events": 20}})
        shutil.copy(parts.__file__, folder)
        self.run = ["run", flow, "--state", state or folder / "state.db"]

    def wait_for_a_random_moment_of_loading(self):
        before = self.highest()
        eventually(lambda: self.highest() > before)
        time.sleep(self.chance.uniform(0, 0.03))

    def highest(self):
        return self.db.sql("SELECT max(n) FROM t")[0][0] or 0

    def stop_and_check(self, leader):
        self.wait_for_a_random_moment_of_loading()
        leader.terminate()
        assert leader.wait() == 0
        failed = ns(json_lines(self.folder / "failed.jsonl"))
        end = max([self.highest(), *failed]) + 1  # the very last row may be a bad one
        good = [n for n in range(end) if n % BAD_EVERY != 1]
        assert [n for (n,) in self.db.sql("SELECT n FROM t ORDER BY n")] == good
        assert ns(json_lines(self.folder / "done.jsonl")) == good
        assert failed == [*range(1, end, BAD_EVERY)]
        assert self.db.sql("SELECT count(*) FROM flowkit_commits") == [(0,)]


def test_a_load_that_is_killed_again_and_again_has_each_row_once(db, tmp_path):  # noqa: F811
    load = Load(db, tmp_path, None)
    for _ in range(KILLS):
        with process(*load.run):
            load.wait_for_a_random_moment_of_loading()
    with process(*load.run) as last:
        assert "Resuming" in last.stderr.readline()
        load.stop_and_check(last)


def test_so_has_one_whose_standbys_take_over(db, tmp_path):  # noqa: F811
    """On a server, every other leader is only frozen, and wakes once it has been replaced."""
    load = Load(db, tmp_path, db.server and db.server.new_database())
    with ExitStack() as stack:
        leader = stack.enter_context(process(*load.run, env=SHORT_LEASE))
        load.wait_for_a_random_moment_of_loading()
        for number in range(KILLS):
            standby = stack.enter_context(process(*load.run, "--standby", env=SHORT_LEASE))
            said = standby.stderr.readline()  # on a busy machine the lease may run out by itself
            load.wait_for_a_random_moment_of_loading()
            leader.send_signal(signal.SIGSTOP if db.server and number % 2 else signal.SIGKILL)
            assert "Resuming" in said or "Resuming" in standby.stderr.readline()
            time.sleep(load.chance.uniform(0, 0.4))
            leader.send_signal(signal.SIGCONT)
            leader.communicate()
            leader = standby
        load.stop_and_check(leader)
