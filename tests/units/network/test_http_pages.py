import asyncio
import json
from itertools import groupby

import pytest
from aiohttp import web

from flowkit.testing import Bench
from flowkit_units import Http

EVERY_ROW = [{"n": n} for n in range(6)]


def three_pages(request):
    """Pages of two rows, which point onwards in every usual way at once."""
    page = int(request.query.get("page", 1))
    following = page + 1 if page < 3 else None
    body = {"rows": EVERY_ROW[page * 2 - 2 : page * 2], "cursor": following}
    body["relative"] = following and f"?page={following}"
    body["absolute"] = following and f"http://{request.host}/rows?page={following}"
    link = f'</rows>; rel="first", </rows?page={following}>; rel="next"' if following else ""
    return web.json_response(body, headers={"Link": link})


def pages(server, **settings):
    """What leaves by `out`, `end` and `error`."""
    with Bench(Http(**{"url": server.url + "/rows", "items": "body.rows", **settings})) as bench:
        bench.send("in", {"job": 7})
        bench.advance("7d")
        return bench.take("out"), bench.take("end"), bench.take("error")


@pytest.mark.parametrize(
    "following",
    [
        None,
        "body.absolute",
        "result.body.relative",
        '{"page": body.cursor}',
        '{"page": page + 1} if body.rows else null',
    ],
)
def test_every_way_of_paging_gives_each_item_once(serve, following):
    server = serve(three_pages)
    outcome = pages(server, next=following, headers={"X-Key": "k"})
    assert outcome == (EVERY_ROW, [{"job": 7, "count": 6}], [])
    assert all(request.headers["X-Key"] == "k" for request in server.requests)


def test_a_cursor_keeps_the_other_params(serve):
    server = serve(three_pages)
    pages(server, params={"page": 1, "job": "{{ job }}"}, next='{"page": body.cursor}')
    assert dict(server.requests[-1].query) == {"job": "7", "page": "3"}


def test_items_can_be_put_in_the_input_event(serve):
    server = serve(three_pages)
    assert pages(server, into="row")[0] == [{"job": 7, "row": row} for row in EVERY_ROW]
    numbers, _, _ = pages(server, items="[row.n for row in body.rows]")
    assert numbers == [{"job": 7, "result": n} for n in range(6)]


def test_without_items_each_page_is_an_event(serve):
    events, _, _ = pages(serve(three_pages), items=None, next="body.relative")
    assert [event["result"]["body"]["cursor"] for event in events] == [2, 3, None]


@pytest.mark.parametrize("answer", [lambda _: {"rows": []}, lambda _: web.Response(status=204)])
def test_no_items_still_end(serve, answer):
    assert pages(serve(answer)) == ([], [{"job": 7, "count": 0}], [])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"next": '"/rows"'}, "page 1 leads to an earlier one"),
        ({"next": '{"page": page % 3 + 1}'}, "page 4 leads to an earlier one"),
        ({"next": '{"page": page + 1}', "max_pages": 5}, "more than 5 pages"),
        ({"next": "body.cursor"}, 'name its parameter: {"cursor"'),
        ({"next": "body.nxt"}, '"next" fails on page 1'),
        ({"items": "body"}, "must give a list"),
    ],
)
def test_paging_that_goes_wrong_is_one_error_and_no_items(serve, settings, message):
    events, ends, [failure] = pages(serve(three_pages), retry={"max_retries": 3}, **settings)
    assert (events, ends, failure["job"]) == ([], [], 7)
    assert message in failure["error"]


def test_headers_do_not_follow_a_next_page_to_another_origin(serve):
    other = serve(lambda request: web.Response(status=401))
    home = serve(lambda request: {"rows": [], "next": other.url + "/more"})
    _, _, [failure] = pages(home, next="body.next", headers={"Authorization": "Bearer abc"})
    assert "Authorization" not in other.requests[0].headers
    assert f"headers are sent only to {home.url}" in failure["error"]


def test_a_throttled_page_is_retried_where_it_stands(serve):
    def every_other(request):
        throttled = len(server.requests) % 2 == 0
        return web.Response(status=429) if throttled else three_pages(request)

    server = serve(every_other)
    assert pages(server, retry={"max_retries": 1})[0] == EVERY_ROW
    assert [request.query.get("page") for request in server.requests] == [None, "2", "2", "3", "3"]


def test_a_page_that_keeps_failing_is_named(serve):
    server = serve(
        lambda request: web.Response(status=503) if request.query else three_pages(request)
    )
    events, _, [failure] = pages(server, retry={"max_retries": 2})
    assert events == []
    assert failure["error"].startswith("page 2: ")
    assert len(server.requests) == 4


def test_a_page_that_times_out_is_retried_where_it_stands(serve):
    def asked():
        return [request.query.get("page") for request in server.requests]

    async def slow_once(request):
        await asyncio.sleep(600 * (asked().count("3") == 1))
        return three_pages(request)

    server = serve(slow_once)
    assert pages(server, timeout="500ms", retry={"max_retries": 100})[0] == EVERY_ROW
    assert [page for page, _ in groupby(asked())] == [None, "2", "3"]  # any may be slow by chance


def test_a_first_page_times_out_too(serve):
    _, _, [failure] = pages(serve(lambda request: asyncio.sleep(600)), timeout="50ms")
    assert "timed out after 0.05 s" in failure["error"]


def test_json_that_is_sent_as_text_says_how_to_read_it(serve):
    server = serve(lambda request: web.Response(text='{"rows": [{"n": 1}]}'))
    assert "text/plain (JSON needs from_json(body))" in pages(server)[2][0]["error"]
    assert pages(server, items="from_json(body).rows")[0] == [{"n": 1}]


def two_pages(first_headers, status=200):
    """The first page has row 0 and these headers, and any other target has row 1."""

    def answer(request):
        if request.raw_path != "/rows":
            return {"rows": EVERY_ROW[1:2]}
        body = None if status == 204 else json.dumps({"rows": EVERY_ROW[:1]})
        return web.json_response(text=body, status=status, headers=first_headers)

    return answer


@pytest.mark.parametrize(
    ("lines", "target"),
    [
        (['</b>; REL="Next"'], "/b"),
        (["</b> ;rel = next"], "/b"),
        (["</b>; rel='next'"], "/b"),
        (['</b>; title="On >, \\"; rel=prev; <x>"; rel="last next"'], "/b"),
        (['</a>; title="; rel=next"; rel=prev,</b>; crossorigin; rel=next'], "/b"),
        (["</a>; rel=prev; rel=next", "</b>; rel=next", "</c>; rel=next"], "/b"),
        (['</a>; rel=next; anchor="#notes", </b>; rel=next; anchor="/rows"'], "/b"),
        (
            ['<mailto:a@b.test>; rel=author, , <b?ids=1,2;c=%2f%7E>; rel="next"'],
            "/b?ids=1,2;c=%2f%7E",
        ),
    ],
)
def test_link_headers(serve, lines, target):
    server = serve(two_pages([("link", line) for line in lines]))
    assert pages(server)[0] == EVERY_ROW[:2]
    assert server.requests[1].target == target


@pytest.mark.parametrize("link", ["/b; rel=next", '</a>; title="oops, </b>; rel=next'])
def test_a_link_header_that_cannot_be_read_is_not_the_last_page(serve, link):
    server = serve(two_pages({"Link": link}))
    assert "Link header that is unreadable" in pages(server)[2][0]["error"]
    assert pages(server, next="null")[0] == EVERY_ROW[:1]


@pytest.mark.parametrize(
    "following",
    [
        '{"after": headers.get("X-NextToken")}',
        '{"after": headers["X-NEXTTOKEN"]} if "X-NextToken" in headers else null',
        '{"after": result.headers.get("x-NextToken")}',
        'links.get("Next")',
    ],
)
@pytest.mark.parametrize("status", [200, 204])
def test_headers_lead_on_in_any_letter_case_also_from_an_empty_page(serve, following, status):
    server = serve(two_pages({"x-nextToken": "t", "Link": "<?after=t>; rel=next"}, status))
    assert pages(server, next=following)[0] == EVERY_ROW[status == 204 : 2]
    assert server.requests[1].target == "/rows?after=t"


def test_204_ends_numbered_pages(serve):
    server = serve(lambda r: web.Response(status=204) if r.query else three_pages(r))
    assert pages(server, next='{"page": page + 1}')[:2] == (EVERY_ROW[:2], [{"job": 7, "count": 2}])


@pytest.mark.parametrize(
    ("following", "target"),
    [('{"page": 2}', "/a%2Fb%7E/rows?sig=x%2Cy&bare&page=2"), ('"./more"', "/a%2Fb%7E/more")],
)
def test_a_later_page_keeps_the_spelling_of_the_first(serve, following, target):
    server = serve(lambda request: {"rows": [len(server.requests)]})
    url = server.url + "/a%2Fb%7E/rows?sig=x%2Cy&page=1&bare"
    pages(server, url=url, next=f"{following} if page == 1 else null")
    assert server.requests[1].target == target


def test_params_go_to_the_api_and_not_to_where_it_redirects(serve):
    def answer(request):
        if request.path == "/rows":
            raise web.HTTPFound(f"/export/{request.query.get('page', 1)}")
        return {"rows": [{"n": int(request.path[-1]) - 1}]}

    assert pages(serve(answer), next='{"page": page + 1} if page < 6 else null')[0] == EVERY_ROW


@pytest.mark.parametrize(
    ("body", "following", "second"),
    [
        ({"q": "{{ job }}", "at": 0}, '{"at": body.at}', {"q": 7, "at": 5}),
        (
            {"q": None, "from": 0},
            '{"at": body.at and [body.at], "from": null}',
            {"q": None, "at": [5]},
        ),
        ({"vars": {"size": 2}}, '{"vars": {"at": body.at}}', {"vars": {"size": 2, "at": 5}}),
        ("{{ event }}", '{"at": body.at}', {"job": 7, "at": 5}),
    ],
)
def test_paging_in_the_body(serve, body, following, second):
    answers = iter([{"rows": EVERY_ROW[:3], "at": 5}, {"rows": EVERY_ROW[3:], "at": None}])
    server = serve(lambda request: next(answers))
    assert pages(server, body=body, next=following, next_in="body")[0] == EVERY_ROW
    assert (server.requests[1].target, server.requests[1].json) == ("/rows", second)


def test_paging_in_a_form(serve):
    server = serve(lambda request: {"rows": [len(server.requests)]})
    form = {"body": {"q": "a b"}, "headers": {"content-type": "application/x-www-form-urlencoded"}}
    pages(server, next='{"page": 2} if page == 1 else null', next_in="body", **form)
    assert [request.body for request in server.requests] == [b"q=a+b", b"q=a+b&page=2"]


@pytest.mark.parametrize(
    ("settings", "advice"),
    [({}, "names the API's parameters"), ({"body": {"page": 1}}, 'set "next_in": "body"')],
)
def test_a_server_that_ignores_the_page_number_fails_the_call(serve, settings, advice):
    server = serve(lambda request: {"rows": EVERY_ROW, "request_id": len(server.requests)})
    events, _, [failure] = pages(server, next='{"page": 2} if page < 2 else null', **settings)
    assert events == []
    assert "gave page 1 again as page 2" in failure["error"]
    assert advice in failure["error"]


def test_equal_rows_are_kept_while_the_cursor_moves(serve):
    cursors = iter(["a", "b", None])
    server = serve(lambda request: {"rows": [{"n": 1}], "cursor": next(cursors)})
    assert pages(server, next='{"after": body.cursor}')[0] == [{"n": 1}] * 3


class Scroll:
    """An API that keeps the place itself. It spoils one reply, after moving on."""

    def __init__(self, spoil=None, spoiled_row=None):
        self.spoil, self.spoiled_row = spoil, spoiled_row

    def __call__(self, request):
        self.row = self.row + 1 if "scroll" in request.query else 0
        if self.row == self.spoiled_row:
            self.spoiled_row = None
            return self.spoil(request)
        return {"rows": EVERY_ROW[self.row : self.row + 1], "scroll": "same"}


def hang_up(request):
    request.transport.abort()
    return web.Response()


SCROLLING = '{"scroll": body.scroll} if body.rows else null'


def test_a_scroll_token_may_stay_the_same_until_a_page_repeats(serve):
    assert pages(serve(Scroll()), next=SCROLLING)[0] == EVERY_ROW
    events, _, [failure] = pages(serve(Scroll()), next='{"scroll": body.scroll}')
    assert events == []
    assert "endless pages" in failure["error"]


@pytest.mark.parametrize("spoil", [hang_up, lambda request: web.Response(status=504)])
@pytest.mark.parametrize("row", [1, 3, 5])
def test_a_scroll_starts_over_after_a_lost_page(serve, spoil, row):
    outcome = pages(serve(Scroll(spoil, row)), next=SCROLLING, retry={"max_retries": 1})
    assert outcome == (EVERY_ROW, [{"job": 7, "count": 6}], [])
    events, _, failures = pages(serve(Scroll(spoil, row)), next=SCROLLING)
    assert (events, len(failures)) == ([], 1)


def test_a_throttled_scroll_goes_on_where_it_stands(serve):
    scroll = Scroll()
    server = serve(lambda r: web.Response(status=429) if len(server.requests) == 4 else scroll(r))
    assert pages(server, next=SCROLLING, retry={"max_retries": 1})[0] == EVERY_ROW
    assert len(server.requests) == 8
