"""Real processes that load a table are killed at random moments. FLOWKIT_KILLS sets how often."""

import json
import os
import random
import signal
import time
from contextlib import ExitStack

import pytest

from tests.cli.helpers import process
from tests.parts import ns, write_flow
from tests.processes import eventually, flowkit, json_lines
from tests.units.sql.conftest import db  # noqa: F401
from tests.units.sql.databases import everywhere

KILLS = int(os.environ.get("FLOWKIT_KILLS", "2"))
ROWS_PER_KILL = 15_000
BAD_EVERY = 9973
SHORT_LEASE = {"FLOWKIT_LEASE_SECONDS": "1"}

pytestmark = [everywhere, pytest.mark.timeout(120 + 15 * KILLS)]


class Load:
    """Follows a growing file into a table with no key."""

    def __init__(self, place, folder, state):
        self.db, self.folder, self.count, self.chance = place, folder, 0, random.Random(KILLS)
        place.sql("CREATE TABLE t (n INTEGER, x INTEGER CHECK (x = 0))")
        place.sql("CREATE INDEX by_n ON t (n)")
        units = {
            "Read": {"type": "Source", "path": "in.jsonl", "follow": True},
            "Table": {"type": "TableSink", "table": "t", "url": place.url},
            "Done": {"type": "Sink", "path": "done.jsonl"},
            "Failed": {"type": "Sink", "path": "failed.jsonl"},
        }
        links = ["Read -> Table", "Table.done -> Done", "Table.error -> Failed"]
        flow = write_flow(folder, {"units": units, "links": links})
        self.run = ["run", flow, "--state", state or folder / "state.db"]
        (folder / "in.jsonl").touch()

    def wait_for_a_random_moment_of_loading(self):
        start, self.count = self.count, self.count + ROWS_PER_KILL
        rows = ({"n": n, "x": int(n % BAD_EVERY == 1)} for n in range(start, self.count))
        with (self.folder / "in.jsonl").open("a") as file:
            file.write("".join(f"{json.dumps(row)}\n" for row in rows))
        eventually(lambda: self.db.sql(f"SELECT 1 FROM t WHERE n >= {start} LIMIT 1"))
        time.sleep(self.chance.uniform(0, 0.06))

    def finish_and_check(self):
        flowkit(*self.run, "--due")
        good = [n for n in range(self.count) if n % BAD_EVERY != 1]
        assert [n for (n,) in self.db.sql("SELECT n FROM t ORDER BY n")] == good
        assert ns(json_lines(self.folder / "done.jsonl")) == good
        assert ns(json_lines(self.folder / "failed.jsonl")) == [*range(1, self.count, BAD_EVERY)]
        assert self.db.sql("SELECT count(*) FROM flowkit_commits")[0][0] < 20


def test_a_load_that_is_killed_again_and_again_has_each_row_once(db, tmp_path):  # noqa: F811
    load = Load(db, tmp_path, None)
    for _ in range(KILLS):
        with process(*load.run):
            load.wait_for_a_random_moment_of_loading()
    load.finish_and_check()


def test_so_has_one_whose_standbys_take_over(db, tmp_path):  # noqa: F811
    """On a server, every other leader is only frozen, and wakes once it has been replaced."""
    load = Load(db, tmp_path, db.server and db.server.new_database())
    with ExitStack() as stack:
        leader = stack.enter_context(process(*load.run, env=SHORT_LEASE))
        load.wait_for_a_random_moment_of_loading()
        for number in range(KILLS):
            standby = stack.enter_context(process(*load.run, "--standby", env=SHORT_LEASE))
            assert "Standing by" in standby.stderr.readline()
            load.wait_for_a_random_moment_of_loading()
            leader.send_signal(signal.SIGSTOP if db.server and number % 2 else signal.SIGKILL)
            assert "Resuming" in standby.stderr.readline()
            time.sleep(load.chance.uniform(0, 0.6))
            leader.send_signal(signal.SIGCONT)
            leader.communicate()
            leader = standby
        leader.terminate()
        leader.wait()
    load.finish_and_check()
