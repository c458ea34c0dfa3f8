"""The HTTP server behind the Webhooks of a process: one for each port.

Each has its own thread, because flows that share a port need not share an event loop.
"""

import asyncio
import logging
import os
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Literal

from aiohttp import web

from flowkit_units.network.deliveries import Delivery, DeliveryReader, Refusal
from flowkit_units.network.headers import HEADER_LIMITS
from flowkit_units.network.paths import is_reserved, route_key

Outcome = Literal["accepted", "replayed", "refused"]

_SECONDS_FOR_LAST_ANSWERS = 1
_SECONDS_FOR_A_START = 5
_SEND_AGAIN = {"Retry-After": "1"}

_listeners: dict[Any, "Listener"] = {}
_listeners_lock = threading.Lock()
_silent_log = logging.Logger(__name__, logging.CRITICAL)
"""aiohttp would log a traceback, with the sender's bytes, for each request that is not HTTP."""


@dataclass
class Route:
    path: str
    reader: DeliveryReader
    offer: Callable[[Delivery, Future[Outcome]], object] | None
    """Takes a delivery, and later says what became of it. None once the Webhook has closed."""


def attach(host: str, port: int, route: Route) -> "Listener":
    """Serve a route from now on. Raises OSError if the port or the path is taken."""
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    family, *_, address = min(found)  # IPv4 first, so that "localhost" is "127.0.0.1"
    with _listeners_lock:
        if address not in _listeners:
            try:
                server = socket.create_server(address, family=family, backlog=1024)
            except OSError as error:
                raise OSError(error.errno, os.strerror(error.errno or 0)) from None
            _listeners[address] = Listener(address, server)
        _listeners[address].add(route)
        return _listeners[address]


class Listener:
    def __init__(self, address: Any, server: socket.socket) -> None:
        self._address = address
        self._server = server
        self._routes: dict[str, Route] = {}
        self._loop = asyncio.new_event_loop()
        self._ended = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="flowkit-webhook", daemon=True)
        self._thread.start()

    def add(self, route: Route) -> None:
        path = route_key(route.path)
        if path in self._routes and self._routes[path].offer:
            raise OSError(None, f'another Webhook has the path "/{path}" there')
        self._routes[path] = route

    def withdraw(self, route: Route) -> None:
        """Block until the route can be offered nothing more."""

        async def withdraw() -> None:
            route.offer = None

        with _listeners_lock:
            asyncio.run_coroutine_threadsafe(withdraw(), self._loop).result()

    def close_if_unused(self) -> None:
        """Block until the last answers have been sent and the port is free."""
        with _listeners_lock:
            in_use = any(route.offer for route in self._routes.values())
            if not in_use and _listeners.get(self._address) is self:
                del _listeners[self._address]
                self._loop.call_soon_threadsafe(self._ended.set)
                self._thread.join()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._answer)
        runner = web.AppRunner(
            app,
            access_log=None,
            logger=_silent_log,
            shutdown_timeout=_SECONDS_FOR_LAST_ANSWERS,
            auto_decompress=False,
            **HEADER_LIMITS,
        )
        await runner.setup()
        await web.SockSite(runner, self._server, backlog=1024).start()
        await self._ended.wait()
        await runner.cleanup()

    async def _answer(self, request: web.Request) -> web.Response:
        try:
            route = await self._route_for(route_key(request.rel_url.raw_path))
            await _hand_over(await route.reader.read(request), route)
        except Refusal as refusal:
            return refusal.response
        return web.json_response({"accepted": True}, status=202)

    async def _route_for(self, path: str) -> Route:
        """Wait for a Webhook that is still starting, because senders give up on a 404."""
        if not is_reserved(self._address[1], path):
            raise Refusal(404, "no Webhook has this path")
        deadline = self._loop.time() + _SECONDS_FOR_A_START
        while path not in self._routes:
            if self._loop.time() > deadline:
                raise Refusal(503, "the flow has not started. Send it again", _SEND_AGAIN)
            await asyncio.sleep(0.01)
        return self._routes[path]


async def _hand_over(delivery: Delivery, route: Route) -> None:
    outcome: Future[Outcome] = Future()
    outcome.set_running_or_notify_cancel()
    if route.offer:
        route.offer(delivery, outcome)
    else:
        outcome.set_result("refused")
    match await asyncio.wrap_future(outcome):
        case "refused":
            raise Refusal(503, "the flow is full, paused or stopping. Send it again", _SEND_AGAIN)
        case "replayed":
            raise Refusal(
                409, "this is a replay: a request with this signature was already accepted"
            )
