"""The folder of a small team, in each of its environments."""

import json
import shutil
from datetime import date, timedelta
from pathlib import Path

import pytest

from flowkit import Flow, read_vars
from tests.cli.helpers import cli, process
from tests.http_servers import HttpServer, post
from tests.processes import eventually, json_lines, listens

FOLDER = Path(__file__).parents[2] / "flows" / "team"


@pytest.fixture
def team(tmp_path):
    left_by_a_run = shutil.ignore_patterns("out", ".flowkit", "*.db*")
    return shutil.copytree(FOLDER, tmp_path / "team", ignore=left_by_a_run)


def archived(folder):
    return [event for path in sorted(folder.glob("*.jsonl")) for event in json_lines(path)]


def test_in_development_an_order_reaches_every_flow(team, free_port):
    quick = {"PORT": free_port, "SALES_CRON": "* * * * * *", "QUIET": "10ms"}
    (team / "vars/quick.json").write_text(json.dumps(quick))
    files = ["--vars", team / "vars/development.json", "--vars", team / "vars/quick.json"]
    with process("serve", team, *files):
        eventually(lambda: listens(free_port))
        assert post(free_port, {"id": 1, "total": 30}, "/orders") == 202
        eventually(lambda: archived(team / "out/sales") and (team / "out/chat/ops.csv").exists())
        [order] = eventually(lambda: archived(team / "out/orders"))
    assert (order["id"], order["total"]) == (1, 30)
    assert not (team / "parts/out").exists()
    sales = Flow.load(team / "sales.json", {"OUT": "again"})
    day = date.fromisoformat(order["day"])
    assert not sales.backfill(day, day + timedelta(days=1)).dead_letters
    assert [(x["orders"], x["sales"]) for x in archived(team / "again/sales")] == [(1, 30)]


def test_in_production_secrets_come_from_the_environment(team, postgres_url, monkeypatch):
    production = read_vars(team / "vars/production.json") | {"OUT": "out"}
    assert (
        "SHOP_TOKEN"
        in cli(
            "check", team / "orders.json", "--vars", team / "vars/production.json", code=2
        ).stderr
    )
    with HttpServer() as chat:
        monkeypatch.setenv("DATABASE_URL", postgres_url)
        monkeypatch.setenv("CHAT_URL", chat.url)
        flow = Flow.load(team / "sales.json", production)
        assert not flow.backfill("2026-03-01", "2026-03-02").dead_letters
    assert [x.json for x in chat.requests] == [{"channel": "sales", "text": "0 orders, for 0"}]
