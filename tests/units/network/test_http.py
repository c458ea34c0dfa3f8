import asyncio
import gzip
import json
import zlib
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from email.utils import format_datetime

import pytest
from aiohttp import web

from flowkit import FlowError, to_json
from flowkit.testing import Bench
from flowkit_units import Delay, Function, Http, Map, Tick
from tests.cli.helpers import chain, cli, mapping
from tests.parts import flow_of

SECRET = "s3cr3t/t0ken+value"


def call(event=None, **settings):
    """The one event that leaves, by `out` or by `error`."""
    with Bench(Http(**settings)) as bench:
        bench.send("in", event or {})
        [outcome] = bench.take("out") + bench.take("error")
    return outcome


def redirect(status, location):
    return lambda request: web.Response(status=status, headers={"Location": location})


def test_the_reply_is_added_to_the_event(serve):
    server = serve(lambda request: web.json_response({"n": 2**70}, headers={"X-Total": "3"}))
    outcome = call({"id": 1}, url=server.url, result_field="reply")
    assert outcome["id"] == 1
    assert outcome["reply"]["status"] == 200
    assert outcome["reply"]["body"] == {"n": 2**70}
    assert outcome["reply"]["headers"]["x-total"] == "3"
    assert server.requests[0].method == "GET"


def test_event_data_stays_data_in_the_path_the_query_and_a_header(serve):
    server, text = serve(), "a/b?c=d&e #%2F+é\r\nX-More: 1"
    call(
        {"text": text, "at": datetime(2026, 1, 1, tzinfo=UTC)},
        url=server.url + "/things/{{ text[:8] }}?fixed={{ text }}",
        params={"q": "{{ text }}", "at": "{{ at }}", "on": True, "off": None, "id": [1, 2]},
        headers={"X-Note": "{{ text }}", "X-Number": 5},
    )
    [request] = server.requests
    assert request.target.startswith("/things/a%2Fb%3Fc")
    assert list(request.query.items()) == [
        ("fixed", text),
        ("q", text),
        ("at", "2026-01-01T00:00:00+00:00"),
        ("on", "true"),
        ("id", "1"),
        ("id", "2"),
    ]
    assert request.headers["X-Note"] == "a/b?c=d&e #%2F+é X-More: 1"
    assert request.headers["X-Number"] == "5"


def test_a_missing_field_is_not_retried(serve):
    failure = call(url=serve().url + "/{{ id }}", retry={"max_retries": 3})
    assert failure["error"] == 'missing field "id"'


def test_a_malformed_link_header_matters_only_to_paging(serve):
    server = serve(lambda request: web.json_response([], headers={"Link": "<http://[>; rel=next"}))
    assert call(url=server.url)["result"]["status"] == 200
    assert "malformed URL" in call(url=server.url, items="body")["error"]


def test_event_data_cannot_climb_the_path(serve):
    server = serve()
    assert "whole part of a URL" in call({"id": ".."}, url=server.url + "/a/{{ id }}")["error"]
    assert server.requests == []


@pytest.mark.parametrize(
    ("body", "given", "content_type", "sent"),
    [
        ({"p": "{{ price }}"}, None, "application/json", b'{"p":0.10}'),
        ("costs {{ price }}", None, "text/plain; charset=utf-8", b"costs 0.10"),
        (
            {"a": "x&y", "p": "{{ price }}"},
            *["application/x-www-form-urlencoded"] * 2,
            b"a=x%26y&p=0.10",
        ),
    ],
)
def test_bodies(serve, body, given, content_type, sent):
    server, headers = serve(), {"content-type": given} if given else {}
    call({"price": Decimal("0.10")}, url=server.url, body=body, headers=headers)
    [request] = server.requests
    assert (request.method, request.body) == ("POST", sent)
    assert request.headers.getall("Content-Type") == [content_type]


@pytest.mark.parametrize(
    ("data", "content_type", "body"),
    [
        (b"", "application/json", None),
        (b'\xef\xbb\xbf{"a":1}', "application/problem+json", {"a": 1}),
        (b'\xef\xbb\xbf{"a":1}', "application/json; charset=UTF-8", {"a": 1}),
        (b"caf\xe9", "text/plain; charset=latin-1", "café"),
        ("café".encode(), "text/csv; charset=utf8mb4", "café"),
        ('["café"]'.encode(), "application/json; charset=utf8mb4", ["café"]),
        ('["café"]'.encode(), "Application/JSON; charset=ISO-8859-1", ["café"]),
    ],
)
def test_replies_are_read_by_their_content_type(serve, data, content_type, body):
    server = serve(lambda request: web.Response(body=data, headers={"Content-Type": content_type}))
    assert call(url=server.url)["result"]["body"] == body


def test_a_reply_that_is_not_text_comes_as_base64(serve):
    server = serve(lambda request: web.Response(body=b"\x89PNG", content_type="image/png"))
    result = call(url=server.url)["result"]
    assert (result["body"], result["base64"]) == ("iVBORw==", True)


def test_a_long_header_is_read(serve):
    server = serve(lambda request: web.Response(headers={"X-Policy": "a" * 20_000}))
    assert len(call(url=server.url)["result"]["headers"]["x-policy"]) == 20_000


@pytest.mark.parametrize(
    ("codings", "data"),
    [
        (["X-Gzip"], gzip.compress(b"hello")),
        (["gzip"], gzip.compress(b"hel") + gzip.compress(b"lo")),
        (["deflate"], zlib.compress(b"hello")),
        (["deflate"], zlib.compress(b"hello", wbits=-15)),
        (["identity, gzip"], gzip.compress(b"hello")),
        (["deflate", "gzip"], gzip.compress(zlib.compress(b"hello"))),
        (["UTF-8"], b"hello"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else "+".join(value),
)
def test_compressed_replies(serve, codings, data):
    headers = [("Content-Encoding", coding) for coding in codings]
    server = serve(lambda request: web.Response(body=data, headers=headers))
    assert call(url=server.url)["result"]["body"] == "hello"


def test_a_reply_may_have_many_headers_and_a_flood_is_refused(serve):
    def answer(request):
        return web.Response(headers={f"X-{n}": "1" for n in range(int(request.query["n"]))})

    server = serve(answer)
    assert call(url=server.url + "?n=990")["result"]["headers"]["x-989"] == "1"
    assert "more than 1,000 headers" in call(url=server.url + "?n=1100")["error"]


def test_cookies_can_be_told_apart_and_other_repeated_headers_make_a_list(serve):
    cookies = ["a=1; Expires=Wed, 21 Oct 2026 07:28:00 GMT", "b=2"]
    lines = [*(("Set-Cookie", each) for each in cookies), ("Vary", "Accept"), ("vary", "Origin")]
    headers = call(url=serve(lambda request: web.Response(headers=lines)).url)["result"]["headers"]
    assert headers["set-cookie"].splitlines() == cookies
    assert headers["vary"] == "Accept, Origin"


def test_headers_are_sent_as_they_were_spelled_and_once(serve):
    server = serve()
    call(url=server.url, headers={"SOAPAction": "a", "x-key": "b", "accept-encoding": "br"})
    [request] = server.requests
    assert {"SOAPAction", "x-key"} <= set(map(str, request.headers))
    assert request.headers.getall("Accept-Encoding") == ["gzip"]


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("/a%2fb%7E%41;v=1?sig=x%2Cy%3a+z&bare&ids[]=1", None),
        ("//twice//over?a=%E9", None),
        ("/año 1/50%?q=a b|%2F#part", "/a%C3%B1o%201/50%25?q=a%20b%7C%2F"),
        ("/v1/../v2/./rows", "/v2/rows"),
        ("?key={{ 'a/b:c' }}", "/?key=a%2Fb%3Ac"),
    ],
)
def test_a_url_is_requested_as_it_was_spelled(serve, written, sent):
    server = serve()
    call(url=server.url + written)
    call(url=server.url + written, params={"more": 1})
    plain, extended = (request.target for request in server.requests)
    assert plain == (sent or written)
    assert extended in (f"{plain}?more=1", f"{plain}&more=1")


def test_a_null_header_is_left_out(serve):
    server = serve()
    call(url=server.url, headers={"If-None-Match": "{{ get('etag') }}"})
    assert "If-None-Match" not in server.requests[0].headers


@pytest.mark.parametrize(
    ("location", "target"), [("/f%7E?sig=a%2Fb%3A", "/f%7E?sig=a%2Fb%3A"), ("/a b%7E", "/a%20b%7E")]
)
def test_a_link_keeps_its_spelling_where_it_is_valid(serve, location, target):
    other = serve()
    call(url=serve(redirect(302, other.url + location)).url)
    assert other.requests[0].target == target


def reset(request):
    request.transport.abort()
    return web.Response()


async def cut_short(request):
    response = web.StreamResponse(headers={"Content-Length": "100"})
    await response.prepare(request)
    await response.write(b"so far")
    request.transport.close()
    return response


async def endless(request):
    response = web.StreamResponse()
    await response.prepare(request)
    while True:
        await response.write(b"x" * 65536)


def compressed(data, coding="gzip"):
    return lambda request: web.Response(body=data, headers={"Content-Encoding": coding})


async def silent(request):
    await asyncio.sleep(60)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda request: web.Response(status=429, text="slow"), "429 Too Many Requests: slow"),
        (reset, "closed or reset the connection"),
        (cut_short, "cut short"),
        (endless, "more than 100,000 bytes (limits.response_bytes)"),
        (compressed(gzip.compress(bytes(5_000_000))), "more than 100,000 bytes"),
        (compressed(b"not gzip at all"), "garbled"),
        (compressed(gzip.compress(str(list(range(999))).encode())[:900]), "cut short"),
        (compressed(zlib.compress(bytes(5_000_000)), "deflate"), "more than 100,000 bytes"),
        (compressed(zlib.compress(bytes(range(256)))[:99], "deflate"), "cut short"),
        (compressed(b"anything", "br"), 'compressed its reply as "br"'),
        (lambda request: web.Response(headers={"X-A": "a" * 70_000}), "more than 65,536 bytes"),
        (lambda request: web.json_response(text="{oops"), "not valid JSON"),
        (lambda request: web.json_response(body=b"\xff\xfe\xfd"), "unreadable"),
        (redirect(302, "/bad"), "redirected more than 10 times"),
        (redirect(302, "mailto:ana@example.com"), "not an http or https URL"),
    ],
)
def test_a_bad_reply_is_an_error_event_and_the_rest_go_on(serve, answer, message):
    server = serve(lambda request: answer(request) if request.path == "/bad" else {})
    unit = Http(url=server.url + "/{{ name }}", params={"key": "in-the-query"})
    with Bench(flow_of(settings={"limits": {"response_bytes": 100_000}}, Get=unit)) as bench:
        bench.send("Get.in", {"name": "first"}, {"name": "bad"}, {"name": "last"})
        assert [event["name"] for event in bench.take("Get.out")] == ["first", "last"]
        [failure] = bench.take("Get.error")
    assert message in failure["error"]
    assert "in-the-query" not in failure["error"]


def test_silence_times_out(serve):
    assert call(url=serve(silent).url, timeout="50ms")["error"] == "timed out after 0.05 s"


@pytest.mark.parametrize(
    ("path", "shown"),
    [
        ("/oauth2/token?key=abc", "/oauth2/token"),
        ("/orders/{{ id }}/año/", "/orders/…/a%C3%B1o/"),
        ("/bot#{env:TOKEN}/send?key={{ id }}", "/…/…/send"),
        ("/services/T01/k8Jw2mQx7ZpL4vRt", "/services/T01/…"),
        ("", ""),
    ],
)
def test_a_failure_names_only_the_literal_part_of_the_path(free_port, monkeypatch, path, shown):
    monkeypatch.setenv("TOKEN", SECRET)
    error = call({"id": "abc"}, url=f"http://me:hunter2@127.0.0.1:{free_port}{path}")["error"]
    assert error.startswith(f"GET http://127.0.0.1:{free_port}{shown} cannot be reached")
    assert not any(part in error for part in ("hunter2", "abc"))


def test_a_failure_does_not_name_the_path_of_a_redirect(serve):
    server = serve(
        lambda r: (
            redirect(302, "/files/signed")(r) if r.path == "/files" else web.Response(status=410)
        )
    )
    assert call(url=server.url + "/files")["error"].startswith(f"GET {server.url}/files/… answered")


@pytest.mark.parametrize("padding", [0, 150, 185])
def test_a_server_that_echoes_the_request_leaks_nothing(serve, monkeypatch, padding):
    monkeypatch.setenv("TOKEN", SECRET)

    def echo(request):
        said = [server.requests[0].body.decode(), request.raw_path, request.headers["X-Key"]]
        return web.Response(status=400, text="." * padding + " ".join(said))

    server = serve(echo)
    secret = {"key": "#{env:TOKEN}"}
    params = {**secret, "account": "acct-12345"}
    failure = call(url=server.url, params=params, headers={"X-Key": "plain-key"}, body=secret)
    assert "answered 400" in failure["error"]
    assert not any(part in failure["error"] for part in ("s3c", "acct", "plain-key"))


@pytest.mark.parametrize(("status", "tries"), [(400, 1), (404, 1), (408, 3), (429, 3), (503, 3)])
def test_only_what_may_pass_is_retried(serve, status, tries):
    server = serve(lambda request: web.Response(status=status))
    with Bench(Http(url=server.url, retry={"max_retries": 2})) as bench:
        bench.send("in", {})
        bench.advance("1m")
        assert f"answered {status}" in bench.take("error")[0]["error"]
    assert len(server.requests) == tries


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(serve, as_date):
    later = format_datetime(datetime.now(UTC) + timedelta(minutes=10), usegmt=True)
    answers = [web.Response(status=429, headers={"Retry-After": later if as_date else "600"}), {}]
    server = serve(lambda request: answers.pop(0))
    with Bench(Http(url=server.url, retry={"max_retries": 1})) as bench:
        bench.send("in", {})
        bench.advance("8m")
        assert len(server.requests) == 1
        bench.advance("2m")
        assert len(bench.take("out")) == 1


def test_credentials_follow_a_redirect_only_within_the_origin(serve):
    other = serve()
    moves = {"/": "/again", "/again": other.url}
    home = serve(lambda request: redirect(302, moves[request.path])(request))
    url = home.url.replace("//", "//me:hunter2@")
    assert call(url=url, headers={"X-Key": "k"}, params={"key": "k"})["result"]["status"] == 200
    for request in home.requests:
        assert request.headers["X-Key"] == "k"
        assert request.headers["Authorization"] == "Basic bWU6aHVudGVyMg=="
    [request] = other.requests
    assert request.target == "/"
    assert "X-Key" not in request.headers
    assert "Authorization" not in request.headers


@pytest.mark.parametrize(
    ("status", "message"), [(301, "whether it took the request"), (307, "the body may not go")]
)
def test_a_redirect_neither_drops_nor_leaks_a_body(serve, status, message):
    other = serve()
    assert message in call(url=serve(redirect(status, other.url)).url, body={"a": 1})["error"]
    assert other.requests == []


@pytest.mark.parametrize(("status", "again"), [(303, ("GET", b"")), (308, ("POST", b"hi"))])
def test_a_post_is_redirected_as_the_status_says(serve, status, again):
    server = serve(lambda r: redirect(status, "/new")(r) if r.path == "/" else {})
    assert call(url=server.url, body="hi")["result"]["status"] == 200
    assert (server.requests[1].method, server.requests[1].body) == again


def test_tls_is_verified(serve, certified, tmp_path):
    server, ca_file = serve(tls=certified()), str(tmp_path / "ca.pem")
    assert "cannot be trusted" in call(url=server.url)["error"]
    assert call(url=server.url, ca_file=ca_file)["result"]["status"] == 200
    misnamed = serve(tls=certified("other.test"))
    assert "cannot be trusted" in call(url=misnamed.url, ca_file=ca_file)["error"]


def test_proxies_come_from_the_environment(serve, monkeypatch):
    proxy, server = serve(), serve()
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    call(url=server.url + "/a")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    call(url=server.url + "/b")
    assert [request.target for request in proxy.requests] == [server.url + "/a"]
    assert [request.target for request in server.requests] == ["/b"]


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("10.0.0.0/8, 127.0.0.0/8", "127.0.0.1", True),
        ("127.0.0.9/24", "127.0.0.1", True),
        ("a.test,*", "127.0.0.1", True),
        ("a.test localhost,LOCALHOST", "localhost", True),
        ("127.0.1.0/24,::1/128,nonsense/8,*.localhost", "127.0.0.1", False),
        ("10.0.0.0/8", "localhost", False),
    ],
)
def test_no_proxy_takes_ranges_and_wildcards(serve, monkeypatch, no_proxy, host, direct):
    proxy, server = serve(), serve()
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    call(url=server.url.replace("127.0.0.1", host))
    assert (len(server.requests), len(proxy.requests)) == (direct, not direct)


def test_a_dry_run_prints_the_request_and_sends_nothing(serve, capsys):
    server = serve()
    unit = Http(url=server.url, headers={"X-Key": "#{env:UNSET}"}, body={"n": "{{ n }}"})
    flow_of("Go -> Post", Go=Tick(fields={"n": 1}), Post=unit).run(dry_run=True)
    shown = json.loads(capsys.readouterr().out)
    assert (shown["method"], shown["headers"], shown["body"]) == (
        "POST",
        {"X-Key": "***"},
        {"n": 1},
    )
    assert server.requests == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": "example.com/a"}, "must start with"),
        ({"headers": {"X Key:": "a"}}, "cannot name a header"),
        ({"body": '{"name": "{{ name }}"}'}, "JSON written as text"),
        (
            {"body": "a={{ a }}", "headers": {"Content-Type": "application/x-www-form-urlencoded"}},
            "a form written as text",
        ),
        ({"into": "row"}, 'without "items"'),
        ({"next_in": "body", "body": {}}, 'without "next"'),
        ({"next_in": "body", "next": "body.next"}, "must be an object"),
    ],
)
def test_mistakes_are_found_at_load(settings, message):
    with pytest.raises(FlowError, match=message):
        flow_of(Get=Http(**{"url": "http://127.0.0.1", **settings})).check()


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("tag", ["v1", SECRET])
def test_later_units_find_headers_in_any_letter_case(serve, monkeypatch, restart, tag):
    monkeypatch.setenv("KEY", SECRET)  # an event that holds a secret is stored in another way
    server = serve(lambda request: web.Response(headers={"ETag": tag}))
    ways = ['h["ETag"]', 'h.get("ETAG")', "h.Etag", "h[name]", "h.get(name)", '"ETag" in h']
    flow = flow_of(
        "Get -> Pick -> Wait -> Read",
        Get=Http(url=server.url, headers={"X-Key": "#{env:KEY}"}),
        Pick=Map(set={"h": "result.headers"}),
        Wait=Delay(by="1m"),
        Read=Map(set={"found": f"[{', '.join(ways)}, h.get('Age'), 'Age' in h]"}),
    )
    with Bench(flow) as bench:
        bench.send("Get.in", {"name": "eTaG"})
        if restart:
            bench.restart()
        bench.advance("1m")
        [event] = bench.take("Read.out")
    assert event["found"] == [tag] * 5 + [True, None, False]
    assert json.loads(to_json(event))["result"]["headers"]["etag"] == tag


def test_a_stubbed_reply_has_headers_like_a_real_one(tmp_path):
    steps = [{"send": {"Get.in": {}}}, {"expect": {"Read.out": [{"tags": ["v1", "v1"]}]}}]
    test = {"name": "tags", "stubs": {"Get": {"result": {"headers": {"ETag": "v1"}}}}}
    units = {
        "Get": {"type": "Http", "url": "http://127.0.0.1"},
        "Read": mapping(tags='[result.headers.etag, result.headers["ETag"]]'),
    }
    flow = chain(tmp_path, more={"tests": [test | {"steps": steps}]}, **units)
    assert "1 passed" in cli("test", flow).output


@pytest.mark.parametrize(
    ("statuses", "retried"),
    [([409], {409}), (["4xx", 503], {404, 409, 429, 503}), (["5xx"], {500, 503, 999}), ([], set())],
)
@pytest.mark.parametrize("paging", [{}, {"next": "'?later' if page == 1 else null"}])
def test_only_the_chosen_statuses_are_retried(serve, statuses, retried, paging):
    def answer(request):
        fails = "later" in request.query or not paging
        return web.Response(status=int(request.path[1:]) if fails else 200)

    server, every = serve(answer), [404, 409, 429, 500, 503, 999]
    settings = {"retry": {"max_retries": 1}, "retry_statuses": statuses, **paging}
    with Bench(Http(url=server.url + "/{{ status }}", **settings)) as bench:
        bench.send("in", *({"status": status} for status in every))
        bench.advance("1m")
        assert len(bench.take("error")) == len(every)
    asked = [int(each.target[1:4]) for each in server.requests]
    assert {status for status in every if asked.count(status) == 2 + bool(paging)} == retried


@pytest.mark.parametrize("status", [200, "2xx", "often"])
def test_a_status_that_is_no_failure_cannot_be_retried(status):
    with pytest.raises(FlowError, match="retry_statuses"):
        Bench(Http(url="http://127.0.0.1", retry_statuses=[status]))


def test_a_function_finds_headers_in_any_letter_case_and_passes_them_on(serve):
    server = serve(lambda request: web.Response(headers={"ETag": "v1"}))
    read = Function(call=lambda event: event | {"tag": event["result"]["headers"]["ETag"]})
    with Bench(flow_of("Get -> Read", Get=Http(url=server.url), Read=read)) as bench:
        bench.send("Get.in", {})
        [event] = bench.take("Read.out")
    assert event["tag"] == event["result"]["headers"]["ETAG"] == "v1"
