"""The example flows that talk to HTTP and Kafka, as real processes that get killed."""

import hmac
import json
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.client import HTTPException
from itertools import count, pairwise
from pathlib import Path

import psycopg
import pytest
from aiohttp import web

from flowkit import instant
from tests.http_servers import HttpServer, post
from tests.kafka_broker import QUICK_GROUP, KafkaBroker
from tests.oauth_server import CLIENT_ID, CLIENT_SECRET, OAuthServer
from tests.parts import write_flow
from tests.processes import eventually, flowkit, json_lines, listens, running

FLOWS = Path(__file__).parents[2] / "flows"
TOKEN = "api-token-1234"
MINUTE = timedelta(minutes=1)


def copy_of(name, folder, variables, **edits):
    """`edits` are more settings, by unit."""
    document = json.loads((FLOWS / f"{name}.json").read_text())
    document["variables"] |= variables
    for unit, settings in edits.items():
        document["units"][unit] |= settings
    return write_flow(folder, document)


def stop(process):
    process.terminate()
    return process.wait(60)


# An API into PostgreSQL


class Api:
    """One record for each minute, three to a page, and a 429 now and then."""

    def __init__(self, database):
        self.database = database
        self.broken = False
        self.server = HttpServer(self.answer)
        self.alerts = HttpServer()

    def answer(self, request):
        if self.broken or request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return web.Response(status=403, text="the account is locked")
        if len(self.server.requests) % 25 == 0:
            return web.Response(status=429, headers={"Retry-After": "0"})
        ids = self.ids(instant(request.query["from"]), instant(request.query["to"]))
        skip = int(request.query.get("skip", 0))
        following = str(request.rel_url.update_query(skip=skip + 3)) if ids[skip + 3 :] else None
        return {"records": [{"id": n, "n": -n} for n in ids[skip : skip + 3]], "next": following}

    def ids(self, start, end):
        return list(range(int(start.timestamp()) // 60, int(end.timestamp()) // 60))

    def periods(self):
        queries = (each.query for each in self.server.requests)
        return sorted({(instant(query["from"]), instant(query["to"])) for query in queries})

    def saved(self):
        with psycopg.connect(self.database) as connection, suppress(psycopg.errors.UndefinedTable):
            return [row[0] for row in connection.execute("SELECT id FROM records ORDER BY id")]
        return []

    def flow(self, folder, **edits):
        variables = {"API": self.server.url, "RATE": "40/s"}
        fetch = {"retry": {"max_retries": 2, "delay": "10ms"}}
        return copy_of("api_to_postgres", folder, variables, Fetch=fetch, **edits)


@pytest.fixture
def api(postgres_url, monkeypatch):
    api = Api(postgres_url)
    with api.server, api.alerts:
        secrets = {"API_TOKEN": TOKEN, "DATABASE_URL": postgres_url, "ALERT_URL": api.alerts.url}
        for name, value in {**secrets, "no_proxy": "127.0.0.1"}.items():
            monkeypatch.setenv(name, value)
        yield api


def last_hours(hours):
    end = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    return end - timedelta(hours=hours), end


def test_records_are_all_copied_despite_a_kill(api, tmp_path):
    start, end = last_hours(3)
    flow = api.flow(tmp_path, Every={"start": start.isoformat(), "end": end.isoformat()})
    with running("run", flow):
        eventually(lambda: len(api.server.requests) > 10)
    flowkit("run", flow)
    assert api.saved() == api.ids(start, end)
    assert api.alerts.requests == []


def test_failures_alert_once_and_can_all_be_replayed(api, tmp_path):
    start, end = last_hours(1)
    flow = api.flow(tmp_path, Every={"start": start.isoformat(), "end": end.isoformat()})
    api.broken = True
    failed = flowkit("run", flow, code=1)
    [alert] = api.alerts.requests
    assert "403 Forbidden: the account is locked" in alert.json["text"]
    stored = b"".join(
        each.read_bytes() for each in tmp_path.glob(".flowkit/state.db*") if each.is_file()
    )
    assert TOKEN not in failed.stderr + stored.decode("latin-1")
    api.broken = False
    flowkit("errors", flow, "--replay")
    assert api.saved() == api.ids(start, end)


def test_a_backfill_has_no_gap_and_no_overlap_and_keeps_to_the_rate(api, tmp_path):
    start, end = instant("2026-02-01T00:00Z"), instant("2026-02-01T04:00Z")
    backfill = "backfill", api.flow(tmp_path), "--from", start, "--to", end, "--skip", "Alert"
    with running(*backfill):
        eventually(lambda: len(api.server.requests) > 30)
    before, resumed_at = len(api.server.requests), time.monotonic()
    flowkit(*backfill)
    assert api.periods() == list(pairwise(start + 5 * MINUTE * n for n in range(49)))
    assert api.saved() == api.ids(start, end)
    # A busy machine can bunch requests up on their way, but cannot make one come early.
    for earlier, request in enumerate(api.server.requests[before + 1 :]):
        assert request.at - resumed_at >= earlier / 40


# An OAuth API into PostgreSQL


@pytest.fixture
def invoices(postgres_url, monkeypatch):
    """An invoice for each hour. A token lives 3 s, or until it has been used 100 times."""

    def answer(request):
        if next(uses) % 100 == 0:
            server.revoke()
        hour = int(instant(request.query["from"]).timestamp()) // 3600
        return {"invoices": [{"id": hour, "asked_by": request.headers["Authorization"]}]}

    secrets = {"CLIENT_SECRET": CLIENT_SECRET, "DATABASE_URL": postgres_url}
    for name, value in {**secrets, "no_proxy": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
    uses = count(1)
    with OAuthServer(answer, lifetime=3) as server:
        yield server


def invoice_flow(server, folder):
    """Without retries, which would hide a call that a token had failed."""
    variables = {"API": server.url, "CLIENT_ID": CLIENT_ID}
    return copy_of("oauth_to_postgres", folder, variables, Fetch={"retry": {}})


def saved_invoices(database):
    with psycopg.connect(database) as connection:
        return connection.execute("SELECT id, asked_by FROM invoices ORDER BY id").fetchall()


def all_that_is_stored(folder):
    return b"".join(each.read_bytes() for each in folder.rglob("*") if each.is_file())


def assert_no_token_in(data, server):
    assert server.issued
    for token in (each[3:-2].encode() for each in server.issued):
        assert token not in data
        assert token.hex().encode() not in data


def test_a_backfill_of_90_days_outlives_its_tokens_and_keeps_none(invoices, postgres_url, tmp_path):
    start = instant("2026-01-01T00:00Z")
    period = "--from", start, "--to", start + timedelta(days=90)
    with running("backfill", invoice_flow(invoices, tmp_path), *period):
        eventually(lambda: len(invoices.issued) > 10)
    stored = all_that_is_stored(tmp_path)
    ran = flowkit("backfill", invoice_flow(invoices, tmp_path), *period, "--debug")
    hours = range(first := int(start.timestamp()) // 3600, first + 90 * 24)
    assert saved_invoices(postgres_url) == [(hour, "Bearer ***") for hour in hours]
    everything = stored + all_that_is_stored(tmp_path) + (ran.stdout + ran.stderr).encode()
    assert len(invoices.issued) > 20
    assert_no_token_in(everything, invoices)


def test_a_token_that_a_failure_echoes_is_in_no_letter_history_or_log(invoices, tmp_path):
    flow = invoice_flow(invoices, tmp_path)
    invoices.api = lambda request: web.Response(status=500, text=request.headers["Authorization"])
    ran = flowkit("backfill", flow, "--from", "2026-01-01", "--to", "2026-01-02", "--debug", code=1)
    shown = [flowkit(command, flow, "--json").stdout for command in ("errors", "history")]
    assert all("/invoices answered 500" in each for each in shown)
    assert_no_token_in(
        all_that_is_stored(tmp_path) + "".join([ran.stderr, *shown]).encode(), invoices
    )


def test_hours_without_a_token_endpoint_are_kept_and_replayed(invoices, postgres_url, tmp_path):
    flow = invoice_flow(invoices, tmp_path)
    invoices.outage = lambda request: web.Response(status=502)
    failed = flowkit("backfill", flow, "--from", "2026-01-01", "--to", "2026-01-02", code=1)
    assert "cannot get an access token: POST" in failed.stderr
    assert "/token answered 502" in failed.stderr
    invoices.outage = None
    flowkit("errors", flow, "--replay")
    assert len(saved_invoices(postgres_url)) == 24


# A signed webhook


def test_each_signed_push_is_written_once_across_a_kill(tmp_path, free_port, monkeypatch):
    monkeypatch.setenv("WEBHOOK_SECRET", "shared-secret")
    flow = copy_of("signed_webhook", tmp_path, {"PORT": free_port})

    def send(ref, kind="push", secret=b"shared-secret"):
        body = json.dumps({"ref": ref, "repository": {"full_name": "a/b"}, "commits": [{}]})
        signature = hmac.digest(secret, body.encode(), "sha256").hex()
        headers = {"X-GitHub-Event": kind, "X-Hub-Signature-256": f"sha256={signature}"}
        eventually(lambda: listens(free_port))
        [status] = eventually(lambda: {post(free_port, body, "/github", headers)} - {503})
        return status

    with running("run", flow):
        assert [send("one"), send("other", "ping"), send("two", secret=b"old")] == [202, 202, 401]
    with running("run", flow) as process:
        assert [send("one"), send("two")] == [409, 202]
        assert stop(process) == 0
    assert json_lines(tmp_path / "out" / "pushes.jsonl") == [
        {"repository": "a/b", "ref": ref, "commits": 1} for ref in ("one", "two")
    ]


# Reminders


def reminded(folder):
    return [event["id"] for event in json_lines(folder / "out" / "reminders.jsonl")]


def test_reminders_are_rescheduled_and_cancelled_across_a_kill(tmp_path, free_port):
    flow = copy_of("reminders", tmp_path, {"PORT": free_port})

    def send(path, **event):
        """503 is also the answer while a slow disk holds the checkpoints up."""
        eventually(lambda: listens(free_port))
        assert eventually(lambda: {post(free_port, event, path)} - {503}) == {202}

    def remind(name, seconds):
        at = datetime.now(UTC) + timedelta(seconds=seconds)
        send("/reminders", id=name, remind_at=at.isoformat())

    with running("run", flow):
        for name in ("sooner", "cancelled", "kept"):
            remind(name, 3600)
        remind("sooner", 1)
    with running("run", flow) as process:
        eventually(lambda: reminded(tmp_path))
        send("/cancel", id="cancelled")
        assert stop(process) == 0
    assert reminded(tmp_path) == ["sooner"]
    status = json.loads(flowkit("status", flow, "--json").stdout)
    assert status["units"]["Wait"]["pending"] == 1


@pytest.mark.parametrize("ending", ["kill", "terminate"])
def test_every_202_is_kept_when_the_process_ends_under_load(tmp_path, free_port, ending):
    flow, numbers, accepted = copy_of("reminders", tmp_path, {"PORT": free_port}), count(), []

    def send_until_it_fails():
        with suppress(OSError, HTTPException):
            for n in numbers:
                if post(free_port, {"id": n, "remind_at": "2020-01-01"}, "/reminders") == 202:
                    accepted.append(n)

    with ThreadPoolExecutor(8) as senders, running("run", flow) as process:
        eventually(lambda: listens(free_port))
        for _ in range(8):
            senders.submit(send_until_it_fails)
        eventually(lambda: len(accepted) > 100)
        getattr(process, ending)()
        process.wait(60)
    flowkit("run", flow, "--due")
    written = Counter(reminded(tmp_path))
    assert max(written.values()) == 1
    assert set(written) >= set(accepted)
    assert ending == "kill" or set(written) == set(accepted)


# Kafka


def test_kafka_totals_are_exact_despite_kills(tmp_path):
    chance, origin = random.Random(5), instant("2026-03-01T09:00Z")
    orders = [
        {"id": n, "shop": n % 4, "amount": chance.randrange(100), "time": origin.timestamp() + n}
        for n in range(3000)
    ]
    expected = {}
    for order in orders:
        key = order["shop"], origin + order["id"] // 60 * MINUTE
        number, total = expected.get(key, (0, 0))
        expected[key] = number + 1, total + order["amount"]

    def write(some):
        for shop in range(4):
            own = [each for each in some if each["shop"] == shop]
            broker.write("orders", own + own[-20:], partition=shop)

    def flow_with(**window):
        edits = {"Orders": {"config": QUICK_GROUP}, "PerMinute": window}
        return copy_of("kafka_windows", tmp_path, {"BROKERS": broker.address}, **edits)

    def totals():
        found = broker.events("totals")
        return {((e["shop"], instant(e["start"])), (e["orders"], e["total"])) for e in found}

    with KafkaBroker() as broker:
        broker.create("orders", partitions=4)
        broker.create("totals")
        flow = flow_with(idle=None)
        write(orders[:1010])
        with running("run", flow):
            eventually(totals)
        write(orders[1010:2030])
        with running("run", flow):
            eventually(lambda: broker.committed("order-totals", "orders") > 1100)
        write(orders[2030:])
        # Rejoining the group takes longer than this, and must not count as being idle.
        with running("run", flow_with(idle="500ms")) as process:
            eventually(lambda: len(totals()) >= len(expected))
            assert stop(process) == 0
        assert totals() == set(expected.items())
        assert broker.committed("order-totals", "orders") == 3000 + 3 * 4 * 20
