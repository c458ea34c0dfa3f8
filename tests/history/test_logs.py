"""Each tick keeps what its Commands print and what its Jobs and Functions log."""

import asyncio
import logging
import sqlite3
import sys
from contextlib import closing

import pytest

from flowkit.engine.state import tick_logs
from flowkit_units import Command, Function, Job, Map, Scheduler
from tests.cli.helpers import chain, cli, events_in, process, ticks
from tests.parts import flow_of

log = logging.getLogger("shop")
START = "2001-01-01T00:00:00+00:00"


def every(count):
    return Scheduler(cron="* * * * *", start=START, limit=count)


def python(script, **settings):
    return Command(argv=[sys.executable, "-c", script], **settings)


def logs(flow):
    attempts = (flow.history(tick["time"])[0]["attempts"][0] for tick in flow.history(limit=0))
    return [[line["message"] for line in attempt["log"]] for attempt in attempts]


def test_a_retried_failure_is_in_the_log_of_its_tick(tmp_path):
    outages = [OSError("the shop is down")]

    def fetch(event):
        if event["counter"] and outages:
            raise outages.pop()

    job = Job(call=fetch, retry={"max_retries": 1, "delay": "1ms"})
    flow = flow_of("Every -> Fetch", Every=every(2), Fetch=job)
    flow.run(state=tmp_path / "state.db")
    assert logs(flow) == [[], ["Attempt 1 failed, and will be retried. OSError: the shop is down"]]


def speak(event):
    log.warning("tick %d", event["counter"])


async def speak_later(event):
    await asyncio.sleep(0.001 * (event["counter"] % 3))
    speak(event)


@pytest.mark.parametrize(
    "unit",
    [
        Job(call=speak),
        Job(call=speak, concurrency=4),
        Job(call=speak_later, concurrency=4),
        Function(call=speak),
    ],
)
def test_each_line_goes_to_the_tick_that_it_was_for(tmp_path, unit):
    flow = flow_of("Every -> A", Every=every(60), A=unit)
    flow.run(state=tmp_path / "state.db")
    assert logs(flow) == [[f"tick {n}"] for n in range(60)]


def test_an_application_keeps_its_own_logging(tmp_path, caplog):
    handlers = list(logging.root.handlers)
    flow_of("Every -> A", Every=every(1), A=Job(call=speak)).run(state=tmp_path / "state.db")
    assert caplog.messages == ["tick 0"]
    assert logging.root.handlers == handlers


@pytest.mark.parametrize(
    ("links", "settings", "code", "logged"),
    [
        ([], {}, 0, {"out", "err"}),
        (["A -> B"], {}, 0, {"err"}),
        (["A -> B"], {}, 1, {"out", "err"}),
        (["A -> B"], {"result_field": None}, 0, {"out", "err"}),
    ],
)
def test_stdout_is_logged_unless_it_goes_on_as_data(tmp_path, links, settings, code, logged):
    script = f"import sys; print('out'); sys.stderr.write('err'); sys.exit({code})"
    flow = flow_of("Every -> A", *links, Every=every(1), A=python(script, **settings), B=Map())
    flow.run(state=tmp_path / "state.db")
    assert sorted(logs(flow)[0]) == sorted(logged)


def test_a_secret_that_is_printed_in_pieces_is_masked(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "flowkit")
    monkeypatch.setenv("KEY", "hunter2-hunter2")
    script = "import os, time\nfor c in os.environ['K']: os.write(1, c.encode()); time.sleep(0.002)"
    flow = flow_of("Every -> A", Every=every(1), A=python(script, env={"K": "#{env:KEY}"}))
    flow.run(state=tmp_path / "state.db")
    assert logs(flow) == [["***"]]
    assert caplog.messages == [f"test A {START}: ***"]


@pytest.mark.parametrize("end", ["\\n", ""])
def test_a_flood_leaves_only_its_end(tmp_path, end):
    script = f"for n in range(300_000): print(n, end='{end}')\nprint('\\nlast')"
    flow = flow_of("Every -> A", Every=every(1), A=python(script, result_field=None))
    flow.run(state=tmp_path / "state.db")
    [attempt] = flow.history(START)[0]["attempts"]
    lines = [line["message"] for line in attempt["log"]]
    assert lines[-1] == "last"
    assert sum(map(len, lines)) < 65_536
    assert len(lines) + attempt["log_lines_dropped"] == (300_002 if end else 2)


def stored_bytes(state):
    with closing(sqlite3.connect(state)) as database:
        return database.execute("SELECT SUM(LENGTH(data)) FROM flowkit_rows").fetchone()[0]


def ramble(event):
    log.warning("x" * 3000)


def test_the_oldest_logs_make_room_across_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(tick_logs, "BYTES_IN_ALL", 100_000)
    flow = flow_of("Every -> A", Every=Scheduler(cron="0 0 * * *"), A=Job(call=ramble))
    for day in range(1, 29, 3):
        for month in (1, 2):
            span = f"2001-{month:02}-{day:02}", f"2001-{month:02}-{min(day + 3, 28):02}T12:00"
            flow.backfill(*span, state=tmp_path / "state.db")
    last = flow.history("2001-02-28")[0]["attempts"][-1]
    assert last["log"]
    assert not logs(flow)[0]
    assert stored_bytes(tmp_path / "state.db") < 150_000


def test_a_log_is_deleted_with_its_tick(tmp_path):
    flow = flow_of(
        "Every -> A", Every=every(300), A=Job(call=ramble), settings={"limits": {"history": 10}}
    )
    flow.run(state=tmp_path / "state.db")
    assert logs(flow) == [["x" * 3000]] * 10
    assert stored_bytes(tmp_path / "state.db") < 40_000


@pytest.mark.parametrize("set_up", ["", "logging.basicConfig(level=logging.INFO)"])
def test_the_command_line_shows_each_line_once_in_the_log_format(tmp_path, set_up):
    code = f"import logging\n{set_up}\ndef work(event): logging.info('hello')"
    (tmp_path / "jobs.py").write_text(code)
    flow = chain(tmp_path, Every=ticks(1), Work={"type": "Job", "call": "jobs:work"})
    with process("run", flow, "--log-format", "json") as run:
        [line] = [x for x in events_in(run.communicate()[1]) if "hello" in x["message"]]
    assert (line["flow"], line["unit"], line["tick"]) == ("flow", "Work", START)
    assert "Work  hello" in cli("history", flow, START).stdout
