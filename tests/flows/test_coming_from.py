"""The jobs of docs/coming-from.md, run as their users would run them."""

import json
import runpy
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from flowkit import Flow, connect
from flowkit.testing import Bench
from tests import processes

FLOWS = Path(__file__).parents[2] / "flows" / "coming_from"


@pytest.fixture
def folder(tmp_path):
    leftovers = shutil.ignore_patterns("out", ".flowkit", "*.db*", "__pycache__")
    return shutil.copytree(FLOWS, tmp_path / "flows", ignore=leftovers)


@pytest.fixture
def flowkit(folder):
    def run(*arguments):
        ran = processes.flowkit(*arguments, cwd=folder)
        return [json.loads(line) for line in ran.stdout.splitlines()]

    return run


def written(folder, name):
    return processes.json_lines(folder / "out" / name)


def repeat(action, until):
    processes.eventually(lambda: until() or action(), seconds=90)


def test_devo_writes_a_row_a_second(folder):
    with Bench(Flow.load(folder / "devo.json")) as bench:
        bench.advance("2s")
        bench.restart(after="3s")
    with closing(sqlite3.connect(folder / "tables.db")) as database:
        assert database.execute('SELECT counter FROM "my.app"').fetchall() == [
            (n,) for n in range(6)
        ]


def test_devo_is_reached_by_changing_one_unit(folder, flowkit):
    path = folder / "devo.json"
    path.write_text(path.read_text().replace('"type": "TableSink"', '"type": "DevoSink"'))
    sent = flowkit(
        "backfill",
        "devo.json",
        "--from",
        "2026-03-01 09:00",
        "--to",
        "2026-03-01 09:01",
        "--dry-run",
    )
    assert [(each["table"], each["event"]["counter"]) for each in sent] == [
        ("my.app", n) for n in range(60)
    ]


def test_eventmagic_counts_across_processes_on_mysql(folder, flowkit, mysql_url):
    def launch():
        flowkit("run", "eventmagic.json", "--due", "--state", mysql_url, "--var", "EVERY=20ms")

    def add_letters(numbers):
        for number in numbers:
            (outbox / f"{number:02}.txt").touch()

    def completed():
        return [event["result"] for event in written(folder, "completed.jsonl")]

    outbox = folder / "out" / "outbox"
    launch()
    assert completed() == []
    outbox.mkdir(parents=True)
    add_letters(range(4))
    repeat(launch, until=lambda: not any(outbox.iterdir()))
    assert completed() == [True]
    add_letters(range(4, 15))
    repeat(launch, until=lambda: len(completed()) == 3)
    launch()
    _, *others = completed()
    assert "09.txt" in others
    assert [count in range(5, 11) for count in others if count != "09.txt"] == [True]
    assert sorted(letter.stem for letter in outbox.iterdir()) == ["10", "11", "12", "13", "14"]


def test_hatchet_runs_once_for_each_store(folder, flowkit):
    for _ in range(2):
        flowkit("run", "hatchet_once.json", "--var", "AT=2020-06-15T09:30:00+02:00")
    [event] = written(folder, "once.jsonl")
    assert (event["time"], event["message"]) == ("2020-06-15T09:30:00+02:00", "launch")


def test_hatchet_schedules_a_run_in_one_call(folder, flowkit):
    runs = connect(folder / "hatchet_scheduled.json").schedules("Runs")
    for _ in range(2):
        runs.set("launch", at="2020-06-15T09:30:00+02:00", fields={"message": "hello"})
        flowkit("run", "hatchet_scheduled.json", "--due")
    [event] = written(folder, "scheduled.jsonl")
    assert (event["time"], event["message"]) == ("2020-06-15T07:30:00+00:00", "hello")


def test_apscheduler_runs_jobs_from_the_code_and_jobs_added_later(folder, caplog):
    caplog.set_level("INFO")
    flow = runpy.run_path(str(folder / "apscheduler_jobs.py"))["flow"]
    with Bench(flow, at="2026-01-05T07:55:00Z") as bench:
        bench.send("Reports.do", {"id": "ada", "cron": "0 * * * *", "plan": "pro"})
        bench.advance("5m")
        bench.restart(after="48h30m")
    assert [line for line in caplog.messages if line.startswith("The digest")] == [
        "The digest of 2026-01-05 is sent.",
        "The digest of 2026-01-07 is sent.",
    ]
    assert caplog.messages.count("The pro report of ada is sent.") == 49
    assert caplog.messages.count("The mailbox is empty.") <= 3


def test_airflow_backfills_each_data_interval(folder):
    Flow.load(folder / "airflow.json").backfill("2025-03-01", "2025-03-03")
    assert [(x["data_interval_start"], x["count"]) for x in written(folder, "days.jsonl")] == [
        ("2025-03-01T00:00:00+00:00", 2),
        ("2025-03-02T00:00:00+00:00", 2),
    ]


def test_hatchet_schedules_another_flow_across_processes(folder, flowkit):
    signup = {"type": "Tick", "fields": {"user": 7, "plan": "free"}}
    units = {"Go": signup, "Tell": {"type": "Publish", "topic": "user.created"}}
    (folder / "site.json").write_text(json.dumps({"units": units, "links": ["Go -> Tell"]}))

    def launch():
        flowkit("run", "hatchet_signup.json", "--due", "--var", "AHEAD=500ms")
        flowkit("run", "hatchet_welcome.json", "--due")

    flowkit("run", "site.json")
    launch()
    assert written(folder, "welcomed.jsonl") == []
    repeat(launch, until=lambda: written(folder, "welcomed.jsonl"))
    assert written(folder, "welcomed.jsonl") == [
        {"user": 7, "plan": "free", "greeting": "Welcome, user 7"}
    ]


def test_exosphere_passes_outputs_on_for_both_triggers(folder):
    Flow.load(folder / "exosphere.json").backfill("2026-07-01", "2026-07-01 05:00")
    assert [(event["time"], event["total"]) for event in written(folder, "totals.jsonl")] == [
        ("2026-07-01T00:00:00+00:00", {"amount": 42}),
        ("2026-07-01T02:00:30+02:00", {"amount": 42}),
        ("2026-07-01T04:00:00+00:00", {"amount": 42}),
    ]


def test_ddeutil_previews_the_next_runs(flowkit):
    span = "--from", "2027-01-01", "--to", "2027-01-02 12:00"
    shown = flowkit("backfill", "ddeutil_schedules.json", *span, "--dry-run")
    assert [(event["schedule"], event["time"]) for event in shown] == [
        ("monthly", "2027-01-01T06:00:00-05:00"),
        ("weekly", "2027-01-01T18:00:00+01:00"),
        ("daily", "2027-01-02T01:30:00+07:00"),
        ("2027", "2027-01-02T12:00:00+11:00"),
    ]


def test_ddeutil_is_released_by_each_tick_of_a_scheduled_flow(folder, flowkit):
    upstream = "ddeutil_schedules.json", "--name", "orders"
    ticks = []
    for _ in range(2):
        flowkit("trigger", *upstream)
        ticks += flowkit("run", *upstream, "--due")
        flowkit("run", "ddeutil_release.json", "--due")
    assert len(ticks) >= 2
    assert written(folder, "released.jsonl") == [
        {"flow": "orders", "time": x["time"]} for x in ticks
    ]


def test_ddeutil_is_released_by_any_upstream_flow(folder, flowkit):
    for upstream in ("customers", "unrelated", "orders"):
        flowkit("run", "ddeutil_upstream.json", "--name", upstream)
        flowkit("run", "ddeutil_release.json", "--due")
    assert [event["flow"] for event in written(folder, "released.jsonl")] == ["customers", "orders"]
