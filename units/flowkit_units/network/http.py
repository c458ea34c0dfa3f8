import asyncio
import re
from base64 import b64encode
from collections.abc import AsyncGenerator, Iterable
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from flowkit import (
    CallError,
    Duration,
    Event,
    Expr,
    FieldName,
    Loaded,
    Positive,
    Templated,
    TemplatedText,
    to_text,
)
from flowkit_units.cursors import Incremental
from flowkit_units.network.auth import OAuth2
from flowkit_units.network.headers import FORM_TYPE, HEADER_NAME, plain_headers
from flowkit_units.network.rendering import not_worth_retrying
from flowkit_units.network.statuses import WORTH_RETRYING, Status, expanded
from flowkit_units.network.web_call import WebCall

if TYPE_CHECKING:
    from flowkit_units.network.exchange import Client, Reply, ServedCount
    from flowkit_units.network.oauth import AuthorizedClient
    from flowkit_units.network.paging import Pager, Paging
    from flowkit_units.network.request import Request


class Http(WebCall, Incremental):
    """Make an HTTP request for each event, or page through an API.

    A status outside 200 to 299 is a failure. With `items` or `next`, events leave by `out` once
    every page has been read, and then the input leaves by `end`, with their number in `count`.
    """

    url: TemplatedText
    """Where to send the request. What comes from the event is percent-encoded."""
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"] | None = None
    """By default GET, or POST if there is a `body`."""
    params: dict[str, Templated] = {}
    """Added to the URL's query. A list repeats its name, and null leaves it out."""
    headers: dict[str, Templated] = {}
    """Sent to the URL's origin only, wherever a redirect or next page leads. Null omits one."""
    auth: Loaded[OAuth2] | None = None
    """Get an OAuth 2 access token when one is needed, and send it as `Authorization: Bearer`."""
    body: Templated = None
    """Text is sent as it is. Anything else is sent as JSON, or as a form if `headers` say so."""
    result_field: FieldName = "result"
    """The field for the reply's `status`, `headers` and `body`. A body that is not text is given
    in Base64, and `base64` is then true."""
    items: Expr | None = None
    """The list in each page, such as `body.data`. Each of its items becomes an event."""
    into: FieldName | None = None
    """Put each item in this field of the input event, instead of emitting it alone."""
    next: Expr | None = None
    """The next page's URL, or its params as in `{"cursor": body.cursor}`; null after the last.

    With `items`, the default is the `Link` header's next page.
    """
    next_in: Literal["query", "body"] = "query"
    """Where the params that `next` gives go. In `body` they join its other fields."""
    max_pages: Positive = 1000
    """A call that has more pages than this fails."""
    timeout: Duration | None = "30s"
    """How long one request, with its redirects, may take."""
    retry_statuses: Loaded[list[Status]] = WORTH_RETRYING
    """The statuses that `retry` applies to, each a number or a class. Any other fails at once."""

    outputs = ("out", "end")
    needs_clock = False

    def problems(self) -> Iterable[tuple[str, str]]:
        yield from super().problems()
        if not self.url.lower().startswith(("http://", "https://", "{{", "#{")):
            yield "url", 'must start with "http://" or "https://".'
        for name in self.headers:
            if not HEADER_NAME.fullmatch(name) and "{" not in name:
                yield "headers", f'"{name}" cannot name a header. Write one such as "X-Api-Key".'
        if self.auth:
            yield from ((f"auth.{name}", problem) for name, problem in self.auth.problems())
            if "authorization" in map(str.lower, self.headers):
                yield "headers", '"auth" sets "Authorization". Remove one of the two.'
        if self.into and not self.items:
            yield "into", 'has nothing to hold without "items". For the reply, set "result_field".'
        if self.cursor and not self.items:
            yield "cursor", 'names a field of each item, so it needs "items".'
        request = [self.url, self.params, self.headers, self.body]
        if self.cursor and not re.search(r"\{\{[^}]*\bcursor\b|<function|partial", str(request)):
            example = '"params": {"since": "{{ cursor }}"}'
            yield "cursor", f"no part of the request uses it. Add something like {example}."
        if self.next_in == "body":
            if not self.next:
                yield "next_in", 'has nothing to place without "next".'
            if not isinstance(self.body, dict) and not str(self.body).startswith(("{{", "#{")):
                yield "body", 'must be an object, even if just {}, for "next_in": "body".'
        if isinstance(self.body, str) and re.match(r'(?s)\s*\[?\s*\{\s*".*\{\{', self.body):
            advice = 'Write it without the outer quotes: "body": {"name": "{{ name }}"}.'
            yield "body", f"is JSON written as text, which an event's quotes would break. {advice}"
        is_form = any(str(each).lower().startswith(FORM_TYPE) for each in self.headers.values())
        if is_form and isinstance(self.body, str) and re.search(r"(?s)^[^{]*=.*\{\{", self.body):
            advice = 'Write it as an object: "body": {"name": "{{ name }}"}.'
            yield "body", f'is a form written as text, which an event\'s "&" would break. {advice}'

    def open(self) -> None:
        super().open()
        template = self.ctx.template
        self._url = template(self.url, "url")
        self._params = template(self.params)
        self._headers = template(self.headers, "header")
        self._header_values = template(self.headers)  # as text, a null would be the word "null"
        self._body = template(self.body)
        self._method = self.method or ("GET" if self.body is None else "POST")
        self._retry_statuses = expanded(self.retry_statuses)

    @property
    def _paged(self) -> bool:
        return bool(self.items or self.next)

    def seconds_per_attempt(self) -> float | None:
        """`_page` times each page, so that a slow one is retried without those before it."""
        return None if self._paged else super().seconds_per_attempt()

    async def perform(self, event: Event) -> Any:
        scope = event | self.given_cursor(event) if self.cursor else event
        with not_worth_retrying():
            body = self._body.render(scope)
            request = self._request(scope, body)
        if self._paged:
            from flowkit_units.network.paging import Pager

            return self._pages(Pager(self._paging, event, scope, request, body))
        reply = await self._sender.send(request)
        return {**event, self.result_field: reply.without_secrets(reply.result)}

    def row_in(self, event: Event) -> Any:
        return event[self.into] if self.into else event

    def streamed(self, event: Event, count: int) -> None:
        super().streamed(event, count)
        self.ctx.emit("end", {**event, "count": count})

    def rehearse(self, event: Event) -> None:
        parts = {"url": self._url, "params": self._params, "headers": self._headers}
        scope = event | self.given_cursor(event)
        action = {name: part.render(scope) for name, part in parts.items()}
        self.ctx.preview({"method": self._method, **action, "body": self._body.render(scope)})
        if self._paged:
            self.streamed(event, 0)
        else:
            self.ctx.emit("out", event)

    async def stubbed(self, event: Event, result: Any) -> Any:
        if isinstance(result, dict) and isinstance(headers := result.get("headers"), dict):
            lines = ((name, to_text(value)) for name, value in headers.items())
            result = {**result, "headers": plain_headers(lines)}
        return await super().stubbed(event, result)

    async def close(self) -> None:
        if self.auth and "_sender" in vars(self):
            await self._sender.close()
        await super().close()

    # Making a request

    @cached_property
    def _sender(self) -> "Client | AuthorizedClient":
        if not self.auth:
            return self.client
        from flowkit_units.network.oauth import AuthorizedClient

        return AuthorizedClient(self.client, self.auth, self.ctx)

    def _request(self, event: Event, body: Any) -> "Request":
        from multidict import CIMultiDict

        from flowkit_units.network.request import Request, encode_body
        from flowkit_units.network.urls import query_pairs, web_address

        url = web_address(self._url.render(event))
        if self.params:
            url = url.extend_query(query_pairs(self._params.render(event)))
        values = self._header_values.render(event)
        headers: CIMultiDict[str] = CIMultiDict()
        for name, text in self._headers.render(event).items():
            if values.get(name, text) is not None:
                headers[name] = to_text(text).strip()
        if "@" in url.raw_authority:
            login = b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()
            headers.setdefault("Authorization", f"Basic {login}")
            url = url.with_user(None)
        if self.next_in == "body" and not isinstance(body, dict):
            raise TypeError('"body" must give an object, for "next_in": "body"')
        data = None
        if self.body is not None:
            usual = "text/plain; charset=utf-8" if isinstance(body, str) else "application/json"
            data = encode_body(body, headers.setdefault("Content-Type", usual))
        return Request(
            self._method, url, headers, data, url.origin(), self.url, self._retry_statuses
        )

    # Paging

    @cached_property
    def _paging(self) -> "Paging":
        from flowkit_units.network.paging import Paging

        return Paging(
            items=self.ctx.expression(self.items) if self.items else None,
            next=self.ctx.expression(self.next or 'links.get("next")'),
            next_in_body=self.next_in == "body",
            into=self.into,
            result_field=self.result_field,
            max_pages=self.max_pages,
        )

    async def _pages(self, pager: "Pager") -> AsyncGenerator[list[Event] | timedelta | None]:
        from flowkit_units.network.exchange import ServedCount

        failures, served = 0, ServedCount()
        while request := pager.request:
            try:
                reply = await self._page(request, served)
            except CallError as error:
                if pager.page == 1:
                    raise
                failures += 1
                yield self._pause_before_retry(error, failures, pager.page)
                continue
            yield pager.read(request, reply, lost=served.count > 1, retried=failures > 0)
            failures, served = 0, ServedCount()
            if pager.request:
                yield None

    async def _page(self, request: "Request", served: "ServedCount") -> "Reply":
        seconds = super().seconds_per_attempt()
        try:
            async with asyncio.timeout(seconds):
                return await self._sender.send(request, served)
        except TimeoutError:
            raise request.failure(f"timed out after {seconds:g} s", permanent=False) from None

    def _pause_before_retry(self, error: CallError, failures: int, page: int) -> timedelta:
        """A later page is retried where it stands: starting over would meet the same throttle."""
        if error.permanent or failures > self.retry.max_retries:
            message = f"page {page}: {error}"
            raise CallError(message, permanent=True, retry_after=error.retry_after) from None
        self.ctx.count("retries")
        pause = timedelta(seconds=self.retry.seconds_before(failures))
        return max(pause, error.retry_after or pause)
