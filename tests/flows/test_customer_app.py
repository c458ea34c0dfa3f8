"""flows/customer_app under uvicorn, while its two workers are killed at random."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection, HTTPException
from itertools import count
from pathlib import Path

import psutil
import pytest

from flowkit import connect, instant
from tests.processes import eventually, json_lines

APP = Path(__file__).parents[2] / "flows" / "customer_app"
SCHEDULES = 5000
KILLS = int(os.environ.get("APP_KILLS", "3"))
BY_REQUEST = int(os.environ.get("APP_SCHEDULES_BY_REQUEST", "200"))
"""The other schedules are set in one transaction, to save time."""
STEP = 5
"""The seconds between a customer's ticks."""


class Server:
    def __init__(self, process, port):
        self.process, self.port = process, port

    def attempt(self, method, path, body=None):
        """The status and the reply, or None if no worker gave one."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            headers = {"Content-Type": "application/json"}
            connection.request(method, f"/customers/{path}", body and json.dumps(body), headers)
            reply = connection.getresponse()
            return reply.status, json.loads(reply.read() or "null")
        except (OSError, HTTPException):
            return None
        finally:
            connection.close()

    def ask(self, method, path, body=None):
        return eventually(lambda: self.attempt(method, path, body))

    def workers(self):
        """Both, once they answer uvicorn's pings. It waits long for one that dies in a ping."""
        found = []
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.Error):
                if "spawn_main" in " ".join(child.cmdline()) and child.num_threads() > 1:
                    found.append(child)
        return found if len(found) == 2 else []


@contextmanager
def serving(folder, state, port):
    command = [sys.executable, "-m", "uvicorn", "app:app", "--app-dir", APP, "--workers", 2]
    command += ["--host", "127.0.0.1", "--port", port, "--timeout-worker-healthcheck", 15]
    command += ["--log-level", "warning"]
    env = os.environ | {"FLOWKIT_STATE": state, "FLOWKIT_LEASE_SECONDS": "2"}
    with subprocess.Popen(map(str, command), cwd=folder, env=env, start_new_session=True) as server:
        try:
            yield Server(server, port)
        finally:
            os.killpg(server.pid, signal.SIGKILL)


def cron_of(number):
    return f"{number % STEP}/{STEP} * * * * *"


def make_requests(server, goes_on):
    """Returns the entries and the reminders that were accepted, and the deleted customers."""
    entries, reminders, deleted = {}, [], []
    for number in count():
        if number >= BY_REQUEST and not goes_on():
            break
        customer = f"c{number % BY_REQUEST}"
        report = {"cron": cron_of(number % BY_REQUEST), "plan": str(number)}
        status, entry = server.ask("PUT", f"{customer}/report", report)
        assert status == 200
        entries[customer] = entries.get(customer, entry) | {"fields": entry["fields"]}
        soon = {"at": (datetime.now(UTC) + timedelta(seconds=1)).isoformat(), "text": "hello"}
        if reply := server.attempt("PUT", f"{customer}/reminders/{number}", soon):
            assert reply[0] == 202
            reminders.append(str(number))
        if number % 20 == 0:
            deleted.append(gone := f"gone{number}")
            assert server.ask("PUT", f"{gone}/report", {"cron": "@yearly"})[0] == 200
            assert server.ask("DELETE", f"{gone}/report")[0] == 204
        if number >= BY_REQUEST:
            time.sleep(0.02)
    return entries, reminders, deleted


def kill_workers(server, outbox):
    """Each kill waits for some output. The first takes both workers, and so surely the leader."""
    pick = random.Random(0)
    for number in range(KILLS):
        size = outbox.stat().st_size if outbox.exists() else 0
        eventually(lambda: outbox.exists() and outbox.stat().st_size > size)  # noqa: B023
        time.sleep(pick.random())
        workers = eventually(server.workers)
        victims = pick.sample(workers, 1) if number else workers
        for worker in victims:
            worker.kill()
        eventually(lambda: not any(worker.is_running() for worker in victims))  # noqa: B023


@pytest.mark.timeout(180 + 20 * KILLS)
@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_no_request_and_no_tick_is_lost_or_doubled(database, tmp_path, free_port, request):
    state = request.getfixturevalue("postgres_url") if database == "postgres" else "shop.db"
    outbox = tmp_path / "outbox.jsonl"
    with (
        serving(tmp_path, state, free_port) as server,
        connect("shop", state=state if "://" in state else tmp_path / state) as shop,
        ThreadPoolExecutor() as threads,
    ):
        status, reply = server.ask("PUT", "ada/report", {"cron": "@daily", "timezone": "Mars"})
        assert status == 422 and "Mars" in reply["detail"]
        reports = shop.schedules("Reports")
        others = ({"key": f"c{n}", "cron": cron_of(n)} for n in range(BY_REQUEST, SCHEDULES))
        entries = {entry["key"]: entry for entry in reports.set_all(others)}
        killing = threads.submit(kill_workers, server, outbox)
        requested, reminders, deleted = make_requests(server, lambda: not killing.done())
        killing.result()
        entries |= requested

        def has_caught_up():
            """A reminder leaves after all those that were sent before it and are due sooner."""
            time.sleep(0.2)
            ticks = shop.status()["units"]["Reports"]["last_tick"]
            lines = json_lines(outbox) if ticks and ticks > end + timedelta(seconds=1) else []
            written = any(instant(line["time"]) > end for line in lines if "time" in line)
            return written and any(line.get("name") == "last" for line in lines) and lines

        end = max(datetime.now(UTC), *(instant(x["next_tick"]) for x in entries.values()))
        last = {"at": (end + timedelta(seconds=1)).isoformat(), "text": "bye"}
        assert server.ask("PUT", "c0/reminders/last", last)[0] == 202
        lines = eventually(has_caught_up, seconds=120)
        stored = {entry["key"]: entry["fields"] for entry in reports.list()}
        assert stored == {key: entry["fields"] for key, entry in entries.items()}
        assert server.ask("GET", f"{deleted[0]}/report")[0] == 404
        status, history = server.ask("GET", "c0/report/history")
        assert status == 200 and {tick["key"] for tick in history} == {"c0"}
        assert not shop.dead_letters()

    sent = Counter(line["name"] for line in lines if "name" in line and line["name"] != "last")
    assert set(sent.values()) == {1} and sent.keys() >= set(reminders)
    ticks = defaultdict(list)
    for line in (line for line in lines if "time" in line):
        if "plan" in line:
            assert line["customer"] == f"c{int(line['plan']) % BY_REQUEST}"
        ticks[line["customer"]].append((line["counter"], instant(line["time"])))
    assert ticks.keys() == entries.keys() and len(ticks) == SCHEDULES
    for customer, own in ticks.items():
        first, step = own[0][1], timedelta(seconds=STEP)
        assert own == [(n, first + n * step) for n in range(len(own))]
        assert first <= instant(entries[customer]["next_tick"]) and own[-1][1] + step > end
    print(f"{sum(map(len, ticks.values())):,} ticks, {len(reminders):,} reminders, {KILLS} kills")
