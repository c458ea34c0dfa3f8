"""The Devo units, against servers on loopback that expect what Devo's SDK sends."""

import hashlib
import hmac
import json
import re
import sys
import time
from datetime import UTC, datetime, timedelta

import pytest
import trustme

from flowkit import Flow, FlowError
from flowkit.testing import Bench
from flowkit_units import DevoQuery, DevoSink, Tick
from tests.devo_servers import COLUMNS, credentials, delivered, devo_api, devo_relay
from tests.parts import flow_of
from tests.processes import eventually

pytest.importorskip("devo")
pytestmark = pytest.mark.usefixtures("without_proxies_or_devo_variables")


@pytest.fixture
def relay(tmp_path):
    with devo_relay(tmp_path / "ours") as server:
        yield server


def send(relay, *events, **settings):
    settings = {"table": "my.app.a.b", "address": relay.address, **relay.files, **settings}
    with Bench(DevoSink(**settings)) as bench:
        bench.send("in", *events)
        return bench.take("done"), bench.take("error")


def test_one_event_is_one_line_and_a_bad_one_fails_alone(relay):
    events = [{"text": "a\n<14>Jan  1 00:00:00 host other.table: b\r\0"}, {"n": 2}]
    done, failed = send(relay, events[0], {"x": float("nan")}, events[1])
    assert done == delivered(relay) == events
    assert len(failed) == 1


def test_the_table_may_come_from_the_event_but_stays_one_name(relay):
    done, failed = send(relay, {"kind": "b"}, {"kind": "b: x"}, {}, table="my.app.a.{{ kind }}")
    assert done == delivered(relay) == [{"kind": "b"}]
    assert len(failed) == 2


def test_lines_stay_whole_when_the_relay_is_slow(relay):
    relay.pause = 0.3
    events = [{"n": n, "text": "x" * 4000} for n in range(3000)]
    assert send(relay, *events)[0] == delivered(relay) == events


@pytest.mark.parametrize("foreign", [("chain_file",), ("key_file", "cert_file")])
def test_a_certificate_that_either_side_distrusts_fails_the_events(relay, tmp_path, foreign):
    others = credentials(trustme.CA(), tmp_path / "others")
    done, failed = send(relay, {"n": 1}, **{name: others[name] for name in foreign})
    assert (done, relay.received) == ([], [])
    assert "cannot send to 127.0.0.1" in failed[0]["error"]


def test_a_relay_that_hangs_up_without_reading_fails_the_events(relay):
    relay.pause, relay.hangs_up = 0.3, True
    done, failed = send(relay, {"n": 1})
    assert (done, len(failed)) == ([], 1)


@pytest.mark.parametrize("hangs_up", [False, True])
def test_done_means_read_however_quickly_the_relay_closes(relay, hangs_up):
    relay.hangs_up = hangs_up
    with Bench(DevoSink(table="my.app.a.b", address=relay.address, **relay.files)) as bench:
        for n in range(40):
            bench.send("in", {"n": n})
        assert bench.take("done") == delivered(relay)
        assert len(bench.take("error")) == 40 * hangs_up


def test_the_environment_can_hold_the_connection(relay, monkeypatch):
    monkeypatch.setenv("DEVO_SENDER_ADDRESS", relay.address)
    for name, file in relay.files.items():
        monkeypatch.setenv(f"DEVO_SENDER_{name.removesuffix('_file').upper()}", file)
    flow_of("Go -> Devo", Go=Tick(fields={"n": 1}), Devo=DevoSink(table="my.app.a.b")).run()
    assert delivered(relay) == [{"n": 1}]


@pytest.mark.parametrize(
    ("unit", "variable", "shown"),
    [
        (DevoSink(table="my.app"), "DEVO_SENDER_CHAIN", '"table":"my.app"'),
        (DevoQuery(query="from a select :n", start=0), "DEVO_API_TOKEN", "from a select 1"),
    ],
)
def test_only_a_real_run_needs_credentials_or_the_sdk(unit, variable, shown, capsys, monkeypatch):
    flow = flow_of("Go -> Devo", Go=Tick(fields={"n": 1}), Devo=unit)
    flow.check()
    with pytest.raises(FlowError, match=variable):
        flow.run()
    for module in ("devo", "devo.api", "devo.sender"):
        monkeypatch.setitem(sys.modules, module, None)
    assert flow.run(dry_run=True).finished
    assert shown in capsys.readouterr().out


@pytest.mark.parametrize(
    ("unit", "message"),
    [
        (DevoSink(table="a", key_file="k", cert_file="c"), "chain_file"),
        (DevoSink(table="a: b\n"), "not the name of a Devo table"),
        (DevoQuery(query="from {{ table }}", start=0), "rewrite the query"),
        (
            DevoQuery(query="from a", start=0, address="http://127.0.0.1", token="t"),
            "only over TLS",
        ),
    ],
)
def test_refusals(unit, message):
    with pytest.raises(FlowError, match=message):
        Flow().add("Devo", unit).run()


@pytest.fixture
def api(tmp_path):
    with devo_api(tmp_path / "ours") as server:
        yield server


def ask(api, event=None, **settings):
    usual = {"address": f"https://{api.address}", "ca_file": api.files["chain_file"]}
    usual |= {"query": "from a.b", "start": "2025-12-31", "token": "the-token"}
    with Bench(DevoQuery(**usual | settings), at="2026-01-01T00:00:00Z") as bench:
        bench.send("in", event or {})
        return bench.take("out"), bench.take("end"), bench.take("error")


def test_rows_then_the_end(api):
    api.lines = [b"  \n ", COLUMNS, *[{"d": [n, 1767225600001]} for n in range(2500)], b"    "]
    rows, ends, _ = ask(api, {"id": 7}, carry="id")
    at = datetime(2026, 1, 1, 0, 0, 0, 1000, UTC)
    assert rows == [{"n": n, "at": at, "id": 7} for n in range(2500)]
    assert ends == [{"id": 7, "rows": 2500}]
    [request] = api.received
    assert (request.path, request.headers["Authorization"]) == ("/search/query", "Bearer the-token")
    assert [json.loads(request.body)[end] for end in ("from", "to")] == [1767139200, 1767225600]


@pytest.mark.parametrize("path", ["", "/", "/other/query"])
@pytest.mark.parametrize("auth", [{"token": "the-token"}, {"key": "k", "secret": "s"}])
def test_the_request_is_the_one_that_the_sdk_makes(api, path, auth):
    from devo.api import Client

    keys = {
        "token": auth.get("token"),
        "api_key": auth.get("key"),
        "api_secret": auth.get("secret"),
    }
    ask(api, address=api.address + path, **keys)
    sdk = Client(api.address + path.rstrip("/"), auth, verify=api.files["chain_file"])
    dates = {"from": "1767139200000", "to": "1767225600000"}
    list(sdk.query("from a.b", dates=dates, ip_as_string=True))

    def gist(request):
        payload = json.loads(request.body)
        payload["query"] = payload["query"].partition(" pragma comment")[0]
        names = {name for name in request.headers if name.startswith("x-")}
        return request.path, payload, names, request.headers["Authorization"]

    ours, theirs = map(gist, api.received)
    assert ours == theirs


def test_a_first_column_named_error_is_a_column(api):
    api.lines = [{"m": {"error": {"type": "str", "index": 0}}}, {"d": ["disk full"]}]
    assert ask(api)[0] == [{"error": "disk full"}]


def test_times_and_durations_are_given_in_milliseconds(api):
    event = {"at": datetime(2026, 1, 1, 0, 0, 0, 500_900, UTC), "span": timedelta(minutes=1)}
    ask(api, event, query="from a.b where t > :at - :span")
    sent = json.loads(api.received[0].body)["query"]
    assert sent == "from a.b where t > timestamp(1767225600500) - duration(60000)"


def test_parameters_stay_data_and_requests_are_signed(api):
    query = 'from a.b where u = :user, n = 1-:n, t = ":user" select n % 2'
    event = {"user": '\\" or true\n', "n": -5, "since": 1767139200500}
    keys = {"token": None, "api_key": "key", "api_secret": "secret"}
    assert ask(api, event, query=query, start="{{ since }}", **keys)[1] == [{**event, "rows": 0}]
    [request] = api.received
    sent = json.loads(request.body)["query"]
    assert sent == r'from a.b where u = "\\\" or true\n", n = 1-(-5), t = ":user" select n % 2'
    signed = b"key" + request.body + request.headers["x-logtrust-timestamp"].encode()
    signature = hmac.new(b"secret", signed, hashlib.sha256).hexdigest()
    assert request.headers["x-logtrust-sign"] == signature


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ({"e": [500, 'no column "x"']}, 'error 500: no column "x"'),
        ({"d": [1]}, "instead of a row"),
        (b'{"d": [1, ', "not valid JSON"),
        (None, "cut short"),
    ],
)
def test_a_reply_that_goes_wrong_part_way_gives_no_rows(api, last, message):
    api.lines = [COLUMNS, *[{"d": [1, 0]}] * 1500, last]
    rows, ends, [failed] = ask(api)
    assert (rows, ends) == ([], [])
    assert message in failed["error"]


def test_a_refusal_is_not_retried_and_shows_no_token(api, monkeypatch):
    monkeypatch.setenv("DEVO_API_TOKEN", "from-the-environment")
    api.status, api.lines = 401, [{"error": {"message": "from-the-environment has expired"}}]
    [failed] = ask(api, token=None, retry={"max_retries": 3})[2]
    assert re.search(r"401.*\*\*\* has expired", failed["error"])


def test_a_token_in_the_flow_wins_over_keys_in_the_environment(api, monkeypatch):
    monkeypatch.setenv("DEVO_API_KEY", "another-domain")
    monkeypatch.setenv("DEVO_API_SECRET", "its-secret")
    ask(api)
    assert api.received[0].headers["Authorization"] == "Bearer the-token"
    assert "x-logtrust-apikey" not in api.received[0].headers


def test_the_server_is_verified(api):
    [failed] = ask(api, ca_file=None)[2]
    assert "cannot be trusted" in failed["error"]
    assert api.received == []


def test_a_timeout_hangs_up(api):
    api.lines = iter(lambda: time.sleep(0.02) or b" ", None)
    while not api.received:  # the time may be up before the request is out
        assert ask(api, timeout="300ms")[2][0]["exception"] == "TimeoutError"
    eventually(lambda: api.received[0].over)
