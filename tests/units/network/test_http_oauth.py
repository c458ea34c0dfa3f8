import asyncio
import os
import time
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from aiohttp import web

from flowkit import FlowError
from flowkit.testing import Bench
from flowkit_units import Http, Tick
from tests.oauth_server import CLIENT_ID, CLIENT_SECRET, OAuthServer
from tests.parts import flow_of, numbers
from tests.servers import find_free_port


@pytest.fixture
def server():
    with OAuthServer() as server:
        yield server


@pytest.fixture
def clock(monkeypatch):
    """The clock by which the client, and not the server, counts a token's life."""
    clock = SimpleNamespace(now=time.monotonic(), monotonic=lambda: clock.now)
    for module in ("oauth", "token_endpoint"):
        monkeypatch.setattr(f"flowkit_units.network.{module}.time", clock)
    return clock


def http(server, auth=None, **settings):
    return Http(**{"url": f"{server.url}/data", "auth": server.auth(**auth or {}), **settings})


def outcomes(bench, count=1):
    """Sends events, and gives the status or the error of each."""
    bench.send("in", *numbers(count))
    passed = [event["result"]["status"] for event in bench.take("out")]
    return passed + [event["error"] for event in bench.take("error")]


def call(server, auth=None, **settings):
    with Bench(http(server, auth, **settings)) as bench:
        [outcome] = outcomes(bench)
    return outcome


def paths(server):
    return [request.target for request in server.requests]


def test_one_token_is_fetched_when_it_is_needed_for_all_calls(server):
    auth = {"scope": ["read", "write"], "params": {"audience": "a&b"}}
    with Bench(http(server, auth, concurrency=20)) as bench:
        assert server.requests == []
        assert outcomes(bench, 50) == [200] * 50
    assert server.forms == [
        {"grant_type": "client_credentials", "scope": "read write", "audience": "a&b"}
    ]


@pytest.mark.parametrize(
    ("auth", "form"),
    [
        ({"credentials_in": "body"}, {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}),
        ({"client_id": "public", "client_secret": None}, {"client_id": "public"}),
    ],
)
def test_a_client_can_name_itself_in_the_form(server, auth, form):
    server.refresh_token = "the-refresh-token"
    assert call(server, auth | {"refresh_token": "the-refresh-token\n"}) == 200
    assert server.forms == [
        {"grant_type": "refresh_token", "refresh_token": "the-refresh-token", **form}
    ]
    assert "Authorization" not in server.requests[0].headers


def test_a_token_is_renewed_shortly_before_it_expires(server, clock):
    with Bench(http(server, concurrency=5)) as bench:
        for seconds, tokens in ((0, 1), (3500, 1), (50, 2), (3500, 2)):
            clock.now += seconds
            assert outcomes(bench, 5) == [200] * 5
            assert len(server.issued) == tokens
    assert paths(server).count("/data") == 20


@pytest.mark.parametrize(
    ("more", "tokens"),
    [({"expires_in": "60"}, 2), ({}, 1), ({"expires_in": None}, 1), ({"expires_in": "soon"}, 1)],
)
def test_lifetimes_as_servers_give_them(server, clock, more, tokens):
    server.outage = lambda request: {
        "access_token": server.issue(request, {})["access_token"],
        **more,
    }
    with Bench(http(server)) as bench:
        assert outcomes(bench) == [200]
        clock.now += 60
        assert outcomes(bench) == [200]
    assert len(server.issued) == tokens


def test_a_401_renews_the_token_once_for_all_calls_and_needs_no_retry(server):
    with Bench(http(server, concurrency=10, body="{{ event }}")) as bench:
        assert outcomes(bench) == [200]
        server.revoke()
        assert outcomes(bench, 10) == [200] * 10
    assert len(server.issued) == 2
    assert {
        request.json["n"] for request in server.requests[-20:] if request.target == "/data"
    } == {*range(10)}


def test_a_401_for_a_new_token_fails_the_call_without_quoting_it(server):
    def refuse(request):
        token = server.issued[-1]
        echoes = [token, quote(token, ""), token.replace("/", "\\/")]
        return web.Response(status=401, text=" ".join(echoes))

    server.api = refuse
    assert call(server).endswith("/data answered 401 Unauthorized: *** *** ***")
    assert paths(server) == ["/token", "/data"] * 2


def test_paging_goes_on_where_the_token_ran_out(server):
    def page(request):
        server.revoke()
        n = int(request.query.get("n", 0))
        return {"rows": [{"n": n}], "next": f"?n={n + 1}" if n < 3 else None}

    server.api = page
    with Bench(http(server, items="body.rows", next="body.next")) as bench:
        bench.send("in", {})
        assert bench.take("out") == numbers(4)


@pytest.mark.parametrize(
    "paging", [{}, {"next": "body.next"}, {"items": "[body]", "next": "body.next"}]
)
def test_no_event_holds_a_token_that_the_api_echoes(server, paging):
    def echo(request):
        token = server.issued[-1]
        following = None if request.query else f"?access_token={quote(token, '')}"
        body = {"seen": [f"Bearer {token}"], "next": following}
        return web.json_response(body, headers={"X-Seen": token})

    server.api = echo
    with Bench(http(server, **paging)) as bench:
        bench.send("in", {})
        events = bench.take("out")
    assert repr(events).count("'Bearer ***'") == len(events) == 1 + bool(paging)
    assert server.issued[0][3:-2] not in repr(events)
    assert not paging or server.requests[-1].query["access_token"] == server.issued[0]


def test_another_origin_gets_no_token_and_cannot_have_it_renewed(server, serve):
    other = serve(lambda request: web.Response(status=401))
    server.api = lambda request: web.Response(status=302, headers={"Location": other.url})
    assert "401" in call(server)
    assert ["Authorization" in request.headers for request in other.requests] == [False]
    assert len(server.issued) == 1


def test_the_credentials_follow_no_redirect_to_another_origin(server, serve):
    other = serve()
    server.outage = lambda request: web.Response(status=307, headers={"Location": other.url})
    assert "where the body may not go" in call(server)
    assert other.requests == []


# A token endpoint that fails


def test_an_endpoint_that_is_down_is_named(server):
    url = f"http://127.0.0.1:{find_free_port()}/token"
    assert f"cannot get an access token: POST {url} cannot be reached" in call(
        server, {"token_url": url}
    )
    assert server.requests == []


def test_calls_are_retried_through_an_outage_and_share_each_request(server):
    server.outage = lambda request: web.Response(status=503)
    with Bench(http(server, concurrency=5, retry={"max_retries": 1})) as bench:
        assert outcomes(bench, 5) == []
        assert paths(server) == ["/token"]
        server.outage = None
        bench.advance("1s")
        assert len(bench.take("out")) == 5


def test_wrong_credentials_are_not_retried_quoted_or_tried_for_each_event(server, clock):
    with Bench(http(server, {"client_secret": "wrong/secret"}, retry={"max_retries": 3})) as bench:
        [error] = set(outcomes(bench, 20))
        assert paths(server) == ["/token"]
        clock.now += 10
        assert outcomes(bench) == [error]
        assert paths(server) == ["/token"] * 2
    assert "invalid_client" in error
    assert '"credentials_in": "body"' in error
    assert "wrong/secret" not in error


@pytest.mark.parametrize(
    ("reply", "says"),
    [
        ({"error": "bad_scope", "refresh_token": "hidden"}, 'no usable "access_token". bad_scope'),
        ({"access_token": "hidden\r\nX-More: 1"}, 'no usable "access_token"'),
        ({"access_token": "hidden", "token_type": "mac"}, 'of type "mac"'),
        ("access_token=hidden", "not answer with a JSON object"),
    ],
)
def test_a_reply_without_a_bearer_token_is_explained(server, reply, says):
    server.outage = lambda request: reply
    error = call(server)
    assert says in error
    assert "hidden" not in error


# Refresh tokens that are replaced


def test_units_share_a_refresh_token_and_its_replacements(server, caplog):
    server.refresh_token, server.rotates = "the-first-one", True
    auth = {"refresh_token": "the-first-one"}
    with Bench(flow_of("A -> B", A=http(server, auth), B=http(server, auth))) as bench:
        for _ in range(3):
            server.revoke()
            bench.send("A.in", {})
        assert len(bench.take("B.out")) == len(server.issued) == 3
    assert caplog.text.count("refresh_token_file") == 1
    error = call(server, auth)
    assert "invalid_grant" in error
    assert "refresh_token_file" in error
    assert "the-first-one" not in error


def test_a_file_carries_the_refresh_token_between_launches_and_processes(server, tmp_path):
    server.refresh_token, server.rotates, file = "the-first-one", True, tmp_path / "token"
    auth = {"refresh_token_file": str(file)}
    assert "cannot read" in call(server, auth)
    file.write_text("the-first-one\n")
    with Bench(http(server, auth)) as live:
        assert [*outcomes(live), call(server, auth), *outcomes(live)] == [200] * 3
    assert [each.read_text() for each in tmp_path.iterdir()] == [f"{server.refresh_token}\n"]
    assert os.name == "nt" or file.stat().st_mode & 0o077 == 0


def test_a_call_that_times_out_loses_no_replacement(server, tmp_path, monkeypatch):
    monkeypatch.setattr("flowkit_units.network.oauth._SECONDS_TO_FINISH", 60)

    async def slowly(request):
        reply = server.issue(request, server.forms[-1])
        await asyncio.sleep(0.2)
        return reply

    server.refresh_token, server.rotates, server.outage = "the-first-one", True, slowly
    (tmp_path / "token").write_text("the-first-one")
    assert "timed out" in call(
        server, {"refresh_token_file": str(tmp_path / "token")}, timeout="50ms"
    )
    assert (tmp_path / "token").read_text().strip() == server.refresh_token != "the-first-one"


# Settings


def test_a_dry_run_asks_for_no_token(server, capsys):
    flow_of("Go -> Get", Go=Tick(), Get=http(server)).run(dry_run=True)
    assert "/data" in capsys.readouterr().out
    assert server.requests == []


@pytest.mark.parametrize(
    ("auth", "settings", "says"),
    [
        ({"token_url": "http://login.test/token"}, {}, "auth.token_url: .* TLS"),
        ({"token_url": "https://login.test:x/"}, {}, "auth.token_url"),
        ({"client_secret": None}, {}, "auth.client_secret: is needed"),
        ({"client_secret": " "}, {}, "auth.client_secret: is empty"),
        ({"refresh_token": "a", "refresh_token_file": "b"}, {}, "Put it in that file"),
        ({"params": {"scope": "a"}}, {}, "setting of its own"),
        ({"type": "oauth"}, {}, 'Did you mean "oauth2"'),
        ({}, {"headers": {"authorization": "a"}}, "Remove one of the two"),
    ],
)
def test_settings_that_cannot_work_are_refused(server, auth, settings, says):
    with pytest.raises(FlowError, match=says):
        Bench(http(server, auth, **settings))
