import hmac
import os
import time
from collections.abc import AsyncGenerator, Iterable

from flowkit import CallError, Event, Templated, instant, to_json, to_micros
from flowkit_units.devo.linq import filled_in
from flowkit_units.devo.reply import pages
from flowkit_units.devo.settings import connection_settings, unset
from flowkit_units.network.web_call import WebCall
from flowkit_units.queries import Query

_VARIABLES = {
    "address": "DEVO_API_ADDRESS",
    "token": "DEVO_API_TOKEN",
    "api_key": "DEVO_API_KEY",
    "api_secret": "DEVO_API_SECRET",
}


class DevoQuery(WebCall, Query):
    """Run a Devo query over a period for each event, and emit its rows.

    `end` follows the last row, with the incoming event and the number of `rows`.
    """

    start: Templated
    """The start of the period: an instant, or a template that gives one."""
    end: Templated = None
    """The end of the period. By default, now."""
    address: str | None = None
    """The URL of the query API. By default, the variable `DEVO_API_ADDRESS`."""
    token: str | None = None
    """An access token. By default, the variable `DEVO_API_TOKEN`."""
    api_key: str | None = None
    """With `api_secret`, instead of a token. By default, the variable `DEVO_API_KEY`."""
    api_secret: str | None = None
    """Signs each request. By default, the variable `DEVO_API_SECRET`."""

    def launch_problems(self) -> Iterable[tuple[str, str]]:
        found = self._connection()
        signed = not found["token"] and (found["api_key"] or found["api_secret"])
        credentials = ("api_key", "api_secret") if signed else ("token",)
        yield from unset(("address", *credentials), found, _VARIABLES)
        if "://" in found["address"] and not found["address"].lower().startswith("https://"):
            yield "address", 'credentials go only over TLS. Start the address with "https://".'

    def open(self) -> None:
        super().open()
        self._start, self._end = self.ctx.template(self.start), self.ctx.template(self.end)
        for variable in (_VARIABLES["token"], _VARIABLES["api_secret"]):
            if os.environ.get(variable):
                self.ctx.template(f"#{{env:{variable}}}")  # so that it is scrubbed like any secret

    def rehearse(self, event: Event) -> None:
        self.ctx.preview(self._request(event))
        self.streamed(event, 0)

    async def perform(self, event: Event) -> AsyncGenerator[list[Event]]:
        return self._rows(self._request(event), self.carried(event))

    def _connection(self) -> dict[str, str]:
        """Credentials in the settings win over the other kind in the environment.

        That may belong to another Devo domain, whose rows would pass for the right ones.
        """
        found = connection_settings(self, _VARIABLES)
        if self.api_key or self.api_secret:
            return found if self.token else found | {"token": ""}
        return found | {"api_key": "", "api_secret": ""} if self.token else found

    def _request(self, event: Event) -> Event:
        start = instant(self._start.render(event))
        end = self.ctx.now() if self.end is None else instant(self._end.render(event))
        if end < start:
            message = f"the period ends at {end.isoformat()}, before its start {start.isoformat()}"
            raise CallError(message, permanent=True)
        query = filled_in(self.query, lambda name: self.parameter(name, event))
        return {"query": query, "start": start, "end": end}

    async def _rows(self, asked: Event, carried: Event) -> AsyncGenerator[list[Event]]:
        """The SDK is not used: its reader cannot be stopped, and takes some rows for errors."""
        from flowkit_units.network.request import Request
        from flowkit_units.network.urls import web_address

        found, body = self._connection(), _payload(asked)
        host, _, path = found["address"].rpartition("//")[2].rstrip("/").partition("/")
        url = web_address(f"https://{host}/{path or 'search/query'}")
        request = Request("POST", url, _headers(found, body), body, url.origin(), url.path)
        async with self.client.opened(request) as (_, response):
            async for page in pages(response.content.iter_any(), carried, self.ctx.limits):
                yield page


def _payload(asked: Event) -> bytes:
    start, end = (to_micros(asked[name]) // 1_000_000 for name in ("start", "end"))
    reply = {"mode": {"type": "json/simple/compact"}, "ipAsString": True}
    return to_json({"query": asked["query"], "from": start, "to": end, **reply})


def _headers(found: dict[str, str], body: bytes) -> dict[str, str]:
    now = str(int(time.time()) * 1000)
    headers = {"Content-Type": "application/json", "x-logtrust-timestamp": now}
    key, secret = found["api_key"], found["api_secret"]
    if not (key and secret):
        return headers | {"Authorization": f"Bearer {found['token']}"}
    signature = hmac.digest(secret.encode(), key.encode() + body + now.encode(), "sha256")
    return headers | {"x-logtrust-apikey": key, "x-logtrust-sign": signature.hex()}
