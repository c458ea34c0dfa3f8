import asyncio
import gzip
import json
import socket
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from flowkit import Call, Flow, FlowError, RunError, Unit
from flowkit_units import Webhook
from tests import processes
from tests.http_servers import post
from tests.parts import collect, flow_of
from tests.processes import eventually, listens
from tests.servers import find_free_port


class Gate(Unit):
    """Holds up each checkpoint that has one of its events, until `opened` is set."""

    def open(self):
        self.fresh = False

    def on_in(self, event):
        self.fresh = True

    def flush(self):
        if self.fresh:
            self.fresh = False
            self.ctx.before_commit(self.commit)


@pytest.fixture
def gate():
    class Shared(Gate):
        opened = threading.Event()
        commits = []
        failure = None

        def commit(self):
            self.commits.append(None)
            self.opened.wait(60)
            if self.failure:
                raise self.failure

    yield Shared
    Shared.opened.set()


@contextmanager
def running(flow, **settings):
    events = collect(flow, "Hook.out")
    flow.start(**settings)
    try:
        yield events
    finally:
        flow.stop()


def test_requests_get_the_answer_that_fits(free_port):
    limits = {"limits": {"webhook_bytes": 1000}}
    chunks = iter([b'{"a": "' + b"x" * 1000, b'"}'])
    zipped = {"Content-Encoding": "gzip"}
    with running(flow_of(settings=limits, Hook=Webhook(port=free_port, path="/in"))) as events:
        assert post(free_port, {"id": 2**70}, "/in") == 202
        assert post(free_port, b'\xef\xbb\xbf{"id": 2}', "/in/?from=test") == 202
        assert post(free_port, gzip.compress(b'{"id": 3}'), "/in", zipped) == 202
        for malformed in (b"", b"{oops", b"[{}]", b"5", b'{"a": "\xff"}', b'{"a":' * 200):
            assert post(free_port, malformed, "/in") == 400
        assert post(free_port, b"not gzip at all", "/in", zipped) == 400
        assert post(free_port, {}, "/in", {"Origin": "https://page.test"}) == 403
        assert post(free_port, {}, "/in", {"Origin": "null"}) == 403
        assert post(free_port, {}, "/other") == 404
        assert post(free_port, None, "/in", method="GET") == 405
        assert post(free_port, {"a": "x" * 1000}, "/in") == 413
        assert post(free_port, chunks, "/in") == 413
        assert post(free_port, gzip.compress(b" " * 100_000), "/in", zipped) == 413
    assert events == [{"id": 2**70}, {"id": 2}, {"id": 3}]
    assert not listens(free_port)


def test_requests_as_senders_and_proxies_make_them(free_port):
    many = {f"X-{n}": "1" for n in range(200)} | {"Cookie": "a" * 20_000}
    with running(flow_of(Hook=Webhook(port=free_port, path="/caf%C3%A9 1"))) as events:

        def send(body, headers):
            return post(free_port, body, "/caf%c3%a9%201", headers)

        assert send({"n": 1}, many) == 202
        assert send(gzip.compress(b'{"n": 2}'), {"content-encoding": "X-Gzip"}) == 202
        assert send(zlib.compress(b'{"n": 3}'), {"Content-Encoding": "deflate"}) == 202
        assert send('{"n": "é"}'.encode(), {"Content-Type": "text/json; charset=utf8mb4"}) == 202
        assert send(gzip.compress(b"{}")[:-4], {"Content-Encoding": "gzip"}) == 400
        assert send(b"{}", {"Content-Encoding": "br"}) == 415
    assert [event["n"] for event in events] == [1, 2, 3, "é"]


def test_only_the_token_gets_in(free_port):
    with running(flow_of(Hook=Webhook(port=free_port, token="open-sesame"))) as events:
        assert post(free_port, {}) == 401
        for wrong in ("Bearer open", "Bearer ", "Basic open-sesame", "open-sesame", "Bearer é"):
            assert post(free_port, {}, headers={"Authorization": wrong}) == 401
        assert post(free_port, {"n": 1}, headers={"Authorization": "bearer open-sesame"}) == 202
    assert events == [{"n": 1}]


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"host": "0.0.0.0"}, "other machines can reach"), ({"token": ""}, "is empty")],
)
def test_an_unguarded_hook_is_refused_at_load(settings, message):
    with pytest.raises(FlowError, match=message):
        flow_of(Hook=Webhook(**settings)).check()


def test_202_waits_for_the_checkpoint_also_at_a_stop(free_port, gate, tmp_path):
    flow = flow_of("Hook -> Gate", Hook=Webhook(port=free_port), Gate=gate())
    with ThreadPoolExecutor() as pool, running(flow, state=tmp_path / "state.db") as events:
        answer = pool.submit(post, free_port, {"n": 1})
        eventually(lambda: gate.commits)
        pool.submit(flow.stop)
        assert post(free_port, {}, "/other") == 404
        assert not answer.done()
        gate.opened.set()
        assert answer.result() == 202
    assert events == [{"n": 1}]


def test_a_checkpoint_that_fails_is_no_202(free_port, gate):
    gate.failure = OSError("disk full")
    gate.opened.set()
    flow = flow_of("Hook -> Gate", Hook=Webhook(port=free_port), Gate=gate()).start()
    assert post(free_port, {}) == 503
    with pytest.raises(RunError, match="disk full"):
        flow.stop()


def test_concurrent_requests_share_checkpoints(free_port, gate):
    flow = flow_of("Hook -> Gate", Hook=Webhook(port=free_port), Gate=gate())
    with running(flow) as events:
        senders = [socket.create_connection(("127.0.0.1", free_port), 60) for _ in range(30)]
        for sender in senders:
            sender.sendall(b"POST / HTTP/1.0\r\nContent-Length: 2\r\n\r\n{}")
        for _ in range(3):  # answered after those before them have been read
            assert post(free_port, {}, "/other") == 404
        gate.opened.set()
        for sender in senders:
            with sender:
                assert b" 202 " in sender.recv(100)
    assert len(events) == 30
    assert len(gate.commits) <= 5


def test_a_full_flow_answers_503_until_it_has_room(free_port):
    free = threading.Event()

    class Slow(Call):
        async def perform(self, event):
            await asyncio.to_thread(free.wait, 60)

    limits = {"limits": {"queued_events": 2}}
    flow = flow_of("Hook -> Slow", settings=limits, Hook=Webhook(port=free_port), Slow=Slow())
    with running(flow) as events:
        answers = [post(free_port, {"n": n}) for n in range(3)]
        free.set()
        eventually(lambda: post(free_port, {"n": 3}) == 202)
    assert answers == [202, 202, 503]
    assert [event["n"] for event in events] == [0, 1, 3]


def test_flows_share_a_port_and_stop_one_by_one(free_port):
    a, b = (flow_of(Hook=Webhook(port=free_port, path=path)) for path in "ab")
    with running(b) as at_b:
        with running(a) as at_a:
            assert post(free_port, {"for": "a"}, "/a") == 202
        assert post(free_port, {}, "/a") == 503
        assert post(free_port, {"for": "b"}, "/b") == 202
    assert (at_a, at_b) == ([{"for": "a"}], [{"for": "b"}])
    assert not listens(free_port)


def test_a_path_that_is_about_to_open_is_waited_for(free_port, monkeypatch):
    monkeypatch.setattr("flowkit_units.network.listener._SECONDS_FOR_A_START", 60)
    asked = threading.Event()

    class Late(Webhook):
        async def serve(self):
            await asyncio.to_thread(asked.wait, 60)
            await super().serve()

    flow = flow_of(First=Webhook(port=free_port), Hook=Late(port=free_port, path="/late"))
    with running(flow) as events, socket.create_connection(("127.0.0.1", free_port), 60) as sender:
        sender.sendall(b"POST /late HTTP/1.0\r\nContent-Length: 2\r\n\r\n{}")
        assert post(free_port, {}, "/other") == 404  # answered after the first has been read
        asked.set()
        assert b" 202 " in sender.recv(100)
    assert events == [{}]


def test_the_path_of_a_flow_that_stands_by_is_no_404(free_port, tmp_path):
    for name in "ab":
        hook = {"type": "Webhook", "port": free_port, "path": name}
        (tmp_path / f"{name}.json").write_text(json.dumps({"units": {"Hook": hook}}))
    holder = Flow("b").add("Hook", Webhook(port=find_free_port()))
    with (
        running(holder, state=tmp_path / ".flowkit" / "state.db"),
        processes.running("run", "a.json", "b.json", "--standby", cwd=tmp_path),
    ):
        eventually(lambda: listens(free_port))
        assert [post(free_port, {}, path) for path in ("/a", "/b", "/c")] == [202, 503, 404]


def test_a_path_cannot_be_taken_twice(free_port):
    with pytest.raises(RunError, match='another Webhook has the path "/"'):
        flow_of(A=Webhook(port=free_port), B=Webhook(port=free_port)).run()
    assert not listens(free_port)


def test_a_busy_port_stops_the_run_unless_it_is_a_due_run(free_port, tmp_path):
    flow = flow_of(Hook=Webhook(port=free_port))
    with socket.create_server(("127.0.0.1", free_port)):
        with pytest.raises(RunError, match=r'Hook cannot listen on .* another "port"'):
            flow.run()
        assert not flow.run(due=True, state=tmp_path / "state.db").finished


def test_requests_in_a_row_take_one_checkpoint_each(free_port, tmp_path, monkeypatch):
    class Confirms(Unit):
        """Changes its state again after each commit, as a Sink does."""

        def open(self):
            self.pending = self.ctx.table("pending", int)

        def on_in(self, event):
            self.pending.put("n", event["n"])

        def flush(self):
            stored.append(self.pending.get("n"))

        def committed(self):
            self.pending.discard("n")

    monkeypatch.setattr("flowkit.engine.state.checkpoints._SECONDS_FOR_THE_NEXT_REQUEST", 600)
    stored = []
    flow = flow_of("Hook -> Write", Hook=Webhook(port=free_port), Write=Confirms())
    with running(flow, state=tmp_path / "s.db"):
        assert [post(free_port, {"n": n}) for n in range(5)] == [202] * 5
        assert stored[-5:] == list(range(5))
