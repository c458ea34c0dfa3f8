import asyncio
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING

from flowkit import Event, FieldName, Loaded, RunError, Unit
from flowkit_units.network.hosts import Port, is_loopback
from flowkit_units.network.paths import reserve
from flowkit_units.network.signatures import SeenSignatures, Signature

if TYPE_CHECKING:
    from flowkit_units.network.deliveries import Delivery
    from flowkit_units.network.listener import Listener, Outcome

_SECONDS_FOR_ROOM = 1
"""How long a request waits before a 503. Even an idle flow is full while it checkpoints."""


class Webhook(Unit):
    """Take events over HTTP: the JSON object that is POSTed is the event.

    The answer is 202 once the event is in a checkpoint, and 503 while the flow is full or paused.
    """

    port: Port = 8080
    """The port to listen on. The Webhooks of one process can share it, each with its own path."""
    path: str = "/"
    """The path to POST to."""
    host: str = "127.0.0.1"
    """The address to listen on. Any but a loopback address needs a `token` or a `signature`."""
    token: str | None = None
    """What senders must give as `Authorization: Bearer TOKEN`. Write it as `#{env:NAME}`."""
    signature: Loaded[Signature] | None = None
    """Take only requests whose body is signed with a shared secret."""
    meta_field: FieldName | None = None
    """A field for the request's `headers` and `query`, without the credentials among them."""

    needs_clock = False

    def problems(self) -> Iterable[tuple[str, str]]:
        if self.signature:
            yield from ((f"signature.{name}", text) for name, text in self.signature.problems())
        elif self.token is None and not is_loopback(self.host):
            advice = 'so set one, as in "#{env:WEBHOOK_TOKEN}", or a "signature"'
            yield "token", f'other machines can reach "{self.host}", {advice}.'
        if self.token is not None and not self.token.strip():
            yield "token", "is empty, so it would keep nobody out."
        if "?" in self.path or "://" in self.path:
            yield "path", 'must be a path alone, such as "/orders".'

    def listens_on(self) -> dict[str, int]:
        return {"port": self.port}

    def prepare(self) -> None:
        reserve(self.port, self.path)

    def open(self) -> None:
        self._listener: Listener | None = None
        self._listening = False
        self._offers: list[tuple[Delivery, Future[Outcome]]] = []
        remember = self.signature.remember if self.signature else None
        self._seen = SeenSignatures(self.ctx, remember) if remember else None
        self._taking: asyncio.Task[None] | None = None
        host = f"[{self.host}]" if ":" in self.host else self.host
        self._url = f"http://{host}:{self.port}/{self.path.strip('/')}"

    def status(self) -> Event:
        return {"url": self._url}

    async def serve(self) -> None:
        if self.ctx.due:
            return
        self._listen()
        self._listening = True
        try:
            await asyncio.Event().wait()
        finally:
            self._listening = False

    async def close(self) -> None:
        if self._listener:
            await asyncio.to_thread(self._listener.withdraw, self._route)
            if self._taking:
                await asyncio.wait([self._taking])
            await asyncio.to_thread(self._listener.close_if_unused)

    def _listen(self) -> None:
        from flowkit_units.network.deliveries import DeliveryReader
        from flowkit_units.network.listener import Route, attach

        loop = asyncio.get_running_loop()

        def offer(delivery: "Delivery", outcome: "Future[Outcome]") -> None:
            loop.call_soon_threadsafe(self._offer, delivery, outcome)

        token = self.token and self.token.strip()
        reader = DeliveryReader(token, self.signature, self.meta_field, self.ctx.limits)
        self._route = Route(self.path, reader, offer)
        try:
            self._listener = attach(self.host, self.port, self._route)
        except OSError as error:
            raise RunError(
                f"{self.ctx.name} cannot listen on {self.host}:{self.port}: {error.strerror}. "
                'Stop whatever is using it, or give the unit another "port".'
            ) from None
        self.ctx.log(f"listening on {self._url}")

    def _offer(self, delivery: "Delivery", outcome: "Future[Outcome]") -> None:
        self._offers.append((delivery, outcome))
        if self._taking is None or self._taking.done():
            self._taking = asyncio.create_task(self._take_offers())

    async def _take_offers(self) -> None:
        """Events that arrive during one checkpoint share the next. A stop does not cancel this."""
        while self._offers:
            has_room = await self._room_soon()
            offers, self._offers = self._offers, []
            outcomes = self._emit([delivery for delivery, _ in offers]) if has_room else []
            # A replay waits too: its original may be in this checkpoint, which can still fail.
            if not (has_room and await self._checkpointed()):
                outcomes = ["refused"] * len(offers)
            for (_, future), outcome in zip(offers, outcomes, strict=True):
                future.set_result(outcome)
                if outcome != "accepted":
                    self.ctx.count(outcome)

    def _emit(self, deliveries: "list[Delivery]") -> "list[Outcome]":
        events: list[Event] = []
        outcomes: list[Outcome] = []
        for event, fingerprint in deliveries:
            if self._seen and fingerprint and not self._seen.add(fingerprint):
                outcomes.append("replayed")
            else:
                outcomes.append("accepted")
                events.append(event)
        self.ctx.emit_batch("out", events)
        return outcomes

    async def _room_soon(self) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_FOR_ROOM if self._listening else 0):
                await self.ctx.room()
        return self._listening and self.ctx.has_room()

    async def _checkpointed(self) -> bool:
        try:
            await self.ctx.checkpointed()
        except asyncio.CancelledError:  # the run has failed
            self._listening = False
            return False
        return True
