import pytest
from aiohttp import web

from flowkit import FlowError
from flowkit.testing import Bench
from flowkit_units import Http
from tests.cli.helpers import cli
from tests.parts import ns, write_flow

SETTINGS = {"items": "body.rows", "params": {"since": "{{ cursor }}"}, "cursor": "id"}


class Api:
    """Gives the rows from `since` on, newest first, two to a page."""

    def __init__(self, *ids):
        self.ids, self.broken_page = list(ids), None

    def __call__(self, request):
        page, since = int(request.query.get("page", 0)), int(request.query.get("since", 0))
        if page == self.broken_page:
            return web.Response(status=500)
        rows = [{"n": n, "id": str(x)} for n, x in enumerate(self.ids) if x >= since][::-1]
        return {"rows": rows[2 * page :][:2], "next": page + 1 if rows[2 * page + 2 :] else None}


def test_a_failed_page_moves_nothing_and_ties_span_pages(serve):
    server = serve(api := Api(8, 9, 10, 10, 10))
    with Bench(Http(url=server.url, next='{"page": body.next}', **SETTINGS)) as bench:
        api.broken_page = 2
        bench.send("in", {})
        assert (bench.take("out"), len(bench.take("error"))) == ([], 1)
        api.broken_page = None
        bench.send("in", {})
        api.ids += [10, 11]
        bench.restart()
        bench.send("in", {}, {})
        assert ns(bench.take("out")) == [4, 3, 2, 1, 0, 6, 5]
        assert bench.take("end") == [{"count": 5}, {"count": 2}, {"count": 0}]
    firsts = [each.query.get("since") for each in server.requests if "page" not in each.query]
    assert firsts == [None, None, "10", "11"]


def test_the_input_around_an_item_does_not_make_it_new(serve):
    server = serve(Api(3, 7))
    with Bench(Http(url=server.url, into="row", cursor_start=5, **SETTINGS)) as bench:
        bench.send("in", {"tick": 1}, {"tick": 2})
        assert bench.take("out") == [{"tick": 1, "row": {"n": 1, "id": "7"}}]


def test_a_flows_test_sees_the_cursor_move(tmp_path):
    fetch = {"type": "Http", "url": "http://127.0.0.1/", "cursor_start": 0, **SETTINGS}
    steps = [
        {"send": {"Fetch.in": [{}, {}]}},
        {"calls": {"Fetch": [{"params": {"since": 0}}, {"params": {"since": 4}}]}},
        {"expect": {"Fetch.out": [{"id": 4}]}},
    ]
    test = {"name": "moves", "stubs": {"Fetch": {"events": [{"id": 4}]}}, "steps": steps}
    cli("test", write_flow(tmp_path, {"units": {"Fetch": fetch}, "tests": [test]}))


@pytest.mark.parametrize(
    ("more", "said"), [({"items": None}, 'needs "items"'), ({"params": {}}, "no part of the")]
)
def test_a_cursor_that_cannot_work_is_a_load_problem(more, said):
    with pytest.raises(FlowError, match=said):
        Bench(Http(url="http://127.0.0.1/", **SETTINGS | more))
