"""Kills a process that writes Parquet to disk and to S3. FLOWKIT_SOAK_KILLS scales it."""

import os
import random
import shutil
import subprocess
import time

import duckdb
import polars
import pytest
from polars.testing import assert_frame_equal

from tests.cli.helpers import LIVE, cli_json, process
from tests.cli.test_standby import SHORT_LEASE
from tests.parts import write_flow
from tests.processes import eventually, running
from tests.units.files.lakes import Lake, on_disk

KILLS = int(os.environ.get("FLOWKIT_SOAK_KILLS", 3))
SEED = int(os.environ.get("FLOWKIT_SOAK_SEED", 1))
ROWS = """
    SELECT n, n % 2 AS side, (n / 100)::DECIMAL(38, 9) AS amount, md5(n::TEXT) AS note,
        TIMESTAMPTZ '2026-01-01 00:00:00Z' + to_microseconds(n * 1001) AS at,
        DATE '2026-01-01' + (n % 400)::INT AS day,
        {'sizes': [n, n + 1], 'paid': n % 3 = 0} AS detail
    FROM range(60000) AS numbers(n)
"""


def flow_for(source, lakes):
    units = {"Rows": {"type": "Source", "path": str(source)}}
    for name, lake in lakes.items():
        path = lake / ("all.parquet" if name == "Whole" else "{{ side }}/rows.parquet")
        mode = "replace" if name == "Whole" else "append"
        units[name] = {"type": "Sink", "path": path, "mode": mode, "part_every": "10ms"}
    return {"units": units, "links": [f"Rows -> {name}" for name in lakes]}


def run(folder, flow, kill_after=None):
    """On a new machine, but for the state. Gives the seconds that it took, if it finished."""
    machine, state = folder / "machine", folder / "state.db"
    machine.mkdir(parents=True)
    arguments = "run", write_flow(machine, flow), "--state", state
    resumes, environment = state.exists(), os.environ | {"TMPDIR": str(machine)}
    try:
        with running(*arguments, stderr=subprocess.PIPE, env=environment) as child:
            child.stderr.readline() if resumes else eventually(state.exists)
            started = time.monotonic()
            try:
                complaints = child.communicate(timeout=kill_after)[1]
            except subprocess.TimeoutExpired:
                child.kill()
                child.wait()
                return kill_after if cli_json("status", *arguments[1:])["finished"] else None
        assert child.returncode == 0, complaints
        return time.monotonic() - started
    finally:
        shutil.rmtree(machine)


def assert_each_row_once(lake, source):
    assert lake.names() == lake.visible()
    assert lake.query("DESCRIBE rows") == duckdb.sql(f"DESCRIBE '{source}'").fetchall()
    difference = (
        f"(FROM rows EXCEPT ALL FROM '{source}') UNION ALL (FROM '{source}' EXCEPT ALL FROM rows)"
    )
    assert lake.query(f"SELECT count(*) FROM ({difference})") == [(0,)]
    assert_frame_equal(lake.frame().sort("n"), polars.read_parquet(source))


@pytest.mark.timeout(150 + 30 * KILLS)
def test_parts_on_disk_and_in_s3_have_every_row_once(tmp_path, s3_server):
    chance, source = random.Random(SEED), tmp_path / "rows.parquet"
    duckdb.sql(ROWS).write_parquet(str(source))
    kills, seconds = 0, None
    while kills < KILLS:
        folder = tmp_path / "run"
        lakes = {
            name: Lake(s3_server.new_bucket(), s3_server.client) for name in ("Parts", "Whole")
        }
        lakes["Disk"] = on_disk(folder / "out")
        flow = flow_for(source, lakes)
        if seconds is None:
            seconds = run(folder, flow)
        else:
            while run(folder, flow, chance.uniform(0, seconds) if kills < KILLS else None) is None:
                kills += 1
                for lake in filter(Lake.visible, lakes.values()):
                    assert lake.frame()["n"].is_unique().all()
        for lake in lakes.values():
            assert_each_row_once(lake, source)
            lake.remove(*lake.names())
        shutil.rmtree(folder)


def test_a_standby_elsewhere_writes_what_a_killed_leader_had_staged(
    tmp_path, s3_server, bucket, postgres_url
):
    lake = Lake(bucket, s3_server.client)
    units = {
        "Every": LIVE,
        "Pad": {"type": "Map", "set": {"text": f"'{'x' * 40_000}'"}},
        "Save": {"type": "Sink", "path": lake / "ticks.parquet", "part_every": "1h"},
    }

    def start(name):
        (machine := tmp_path / name).mkdir()
        flow = write_flow(machine, {"units": units, "links": ["Every -> Pad -> Save"]})
        environment = SHORT_LEASE | {"TMPDIR": str(machine)}
        return process("run", flow, "--state", postgres_url, "--standby", env=environment)

    with start("leader") as leader:
        eventually(lambda: len(lake.names()) >= 2)  # so the first chunk has been committed
        with start("standby") as standby:
            assert "Standing by" in standby.stderr.readline()
            leader.kill()
            leader.wait()
            shutil.rmtree(tmp_path / "leader")
            eventually(lambda: lake.visible() and lake.names() != lake.visible())
            standby.terminate()
            assert standby.wait() == 0
    counters = lake.frame()["counter"].to_list()
    assert counters == list(range(max(2, len(counters))))
    assert lake.names() == lake.visible()
