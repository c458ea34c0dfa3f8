"""Real HTTP servers on loopback, and a small client, for tests."""

import asyncio
import json
import socket
import threading
import time
from contextlib import closing
from http.client import HTTPConnection
from typing import NamedTuple

from aiohttp import web


class Received(NamedTuple):
    method: str
    target: str
    query: dict
    headers: dict
    body: bytes
    at: float

    @property
    def json(self):
        return json.loads(self.body)


class HttpServer:
    """Answers with `answer(request)`: a response, or a value to send as JSON. It may be async.

    Use it in a `with` block. `requests` lists what it has received.
    """

    def __init__(self, answer=lambda request: {"ok": True}, tls=None):
        self.answer = answer
        self.requests = []
        self._tls = tls
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._socket.getsockname()[1]}"

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._ended = asyncio.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._ended.set)
        self._thread.join()

    def _run(self):
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self):
        runner = web.ServerRunner(web.Server(self._handle), shutdown_timeout=0.1)
        await runner.setup()
        await web.SockSite(runner, self._socket, ssl_context=self._tls).start()
        await self._ended.wait()
        await runner.cleanup()

    async def _handle(self, request):
        parts = request.method, request.raw_path, request.query, request.headers
        self.requests.append(Received(*parts, await request.read(), time.monotonic()))
        answer = self.answer(request)
        if asyncio.iscoroutine(answer):
            answer = await answer
        return answer if isinstance(answer, web.StreamResponse) else web.json_response(answer)


def post(port, body, path="/", headers=None, method="POST"):
    """The status with which a loopback port answers. A dict is sent as JSON."""
    return answer_to(port, body, path, headers, method)[0]


def answer_to(port, body, path="/", headers=None, method="POST"):
    """The status and the text."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, data, headers or {})
        response = connection.getresponse()
        return response.status, response.read().decode()
