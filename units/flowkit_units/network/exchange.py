"""Sends one HTTP request and reads its reply: redirects, the size limit, and what can fail."""

import codecs
import re
import ssl
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from flowkit import CallError, Limits, from_json
from flowkit_units.network.bodies import GarbledBody, UnreadableCoding, decoded, received
from flowkit_units.network.headers import (
    HEADER_LIMITS,
    LONGEST_HEADER,
    MOST_HEADERS,
    parse_links,
    plain_headers,
    printable,
)
from flowkit_units.network.masking import masked, may_hold, spellings
from flowkit_units.network.proxies import Proxies
from flowkit_units.network.request import Request
from flowkit_units.network.urls import web_address

_MOST_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_NOT_SERVED = (*_REDIRECTS, 401, 408, 429, 503)
_OVER_HEADER_LIMITS = re.compile("Too many headers|Got more than")
_BYTES_OF_A_REFUSAL = 16 * 1024
_SECONDS_IDLE = 1.5  # servers hang up after 2 s or more, and a POST that crosses with that fails


class Reply(NamedTuple):
    request: Request
    """The request that it answers, after any redirects."""
    result: dict[str, Any]
    response: aiohttp.ClientResponse
    echoed: list[str]
    """The spellings of those of the request's secrets that may be in `result`."""

    def without_secrets(self, value: Any) -> Any:
        """A part of the result, as an event may hold it."""
        return masked(value, self.echoed) if self.echoed else value

    def links(self) -> dict[str, str]:
        """The first URL that the Link header gives for each relation."""
        url, links = self.request.url, dict[str, str]()
        try:
            for link in parse_links(",".join(self.response.headers.getall("Link", ()))):
                about_this_page = "#" not in link.anchor and _resolved(link.anchor, url) == str(url)
                if about_this_page or not link.anchor:
                    links = dict.fromkeys(link.relations, _resolved(link.target, url)) | links
        except ValueError as error:
            raise self.request.failure(f"sent a Link header that is unreadable: {error}") from None
        return links


class Refused(CallError):
    """A status outside 2xx."""

    status: int
    cross_origin: bool
    """Whether it came from another origin, which got none of the request's headers."""


class ServedCount:
    """Counts the requests that a server may have acted on, whether or not their replies came.

    It is an aiohttp middleware, because aiohttp itself sends a GET again after a disconnection.
    """

    def __init__(self) -> None:
        self.count = 0

    async def __call__(
        self, request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        self.count += 1
        try:
            response = await handler(request)
        except aiohttp.ClientConnectorError:
            self.count -= 1
            raise
        self.count -= response.status in _NOT_SERVED
        return response


class Client:
    """A unit's connections. It keeps no cookies and reads no .netrc."""

    def __init__(self, limits: Limits, tls: ssl.SSLContext | None) -> None:
        self._limits = limits
        self._proxies = Proxies()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, ssl=tls or True, keepalive_timeout=_SECONDS_IDLE
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=False,
            **HEADER_LIMITS,
        )

    async def close(self) -> None:
        await self._session.close()

    async def send(self, request: Request, served: ServedCount | None = None) -> Reply:
        async with self.opened(request, "gzip", served) as (request, response):
            return await self._read(request, response)

    @asynccontextmanager
    async def opened(
        self, request: Request, encoding: str = "identity", served: ServedCount | None = None
    ) -> AsyncIterator[tuple[Request, aiohttp.ClientResponse]]:
        """The request after any redirects, and its 2xx response, whose body is still to be read."""
        for _ in range(_MOST_REDIRECTS + 1):
            try:
                async with self._start(request, encoding, served) as response:
                    if 200 <= response.status < 300:
                        try:
                            yield request, response
                        finally:
                            _hang_up_if_unread(response)
                        return
                    if response.status not in _REDIRECTS or "Location" not in response.headers:
                        raise _refused(request, response, await _refusal_text(response))
                    request = _redirected(request, response)
            except (aiohttp.ClientError, GarbledBody) as error:
                raise _broken(request, error) from None
        raise request.failure(f"redirected more than {_MOST_REDIRECTS} times")

    def _start(self, request: Request, encoding: str, served: ServedCount | None) -> Any:
        headers = CIMultiDict({} if request.cross_origin else request.headers)
        headers["Accept-Encoding"] = encoding
        return self._session.request(
            request.method,
            request.url,
            headers=headers,
            data=request.body,
            allow_redirects=False,
            proxy=self._proxies.for_url(request.url),
            middlewares=[served] if served else [],
        )

    async def _read(self, request: Request, response: aiohttp.ClientResponse) -> Reply:
        limit = self._limits.response_bytes
        try:
            data = await _body(response, limit)
        except UnreadableCoding as coding:
            raise request.failure(f'compressed its reply as "{coding}", and not as gzip') from None
        if len(data) > limit:
            raise request.failure(f"sent more than {limit:,} bytes (limits.response_bytes)")
        try:
            content = self._decode(data, response)
        except ValueError as error:
            what = f"answered {response.status}, but its {response.content_type} is unreadable"
            raise request.failure(f"{what}: {error}") from None
        headers = plain_headers(response.headers.items())
        result = {"status": response.status, "headers": headers, **content}
        return Reply(request, result, response, _echoed(request.secrets, data, headers))

    def _decode(self, data: bytes, response: aiohttp.ClientResponse) -> dict[str, Any]:
        if not data:
            return {"body": None}
        if response.content_type.endswith(("/json", "+json")):  # always UTF-8, by RFC 8259
            return {"body": from_json(data.decode("utf-8-sig"), self._limits.nesting)}
        try:
            return {"body": data.decode(_codec(response.charset)).removeprefix("\ufeff")}
        except (UnicodeError, LookupError):
            return {"body": b64encode(data).decode(), "base64": True}


def _echoed(secrets: tuple[str, ...], body: bytes, headers: dict[str, str]) -> list[str]:
    if not secrets:
        return []
    head = "".join(headers.values()).encode()
    return spellings(each for each in secrets if may_hold(head, each) or may_hold(body, each))


def _codec(charset: str | None) -> str:
    """A name that is no charset's, such as MySQL's "utf8mb4", counts as none."""
    try:
        return codecs.lookup(charset or "utf-8").name
    except LookupError:
        return "utf-8"


def _resolved(link: str, base: URL) -> str:
    """A link that is no web address stays as it is, and fails only if it is followed."""
    try:
        return str(web_address(link, base))
    except ValueError:
        return printable(link)


def _hang_up_if_unread(response: aiohttp.ClientResponse) -> None:
    """Drop the connection at once: aiohttp's orderly TLS shutdown can outlast the run."""
    if response.connection and response.connection.transport:
        response.connection.transport.abort()


async def _body(response: aiohttp.ClientResponse, limit: int) -> bytes:
    data = await received(response.content, limit)
    return decoded(data, response.headers.getall("Content-Encoding", ()), limit)


async def _refusal_text(response: aiohttp.ClientResponse) -> str:
    try:
        return (await _body(response, _BYTES_OF_A_REFUSAL)).decode(errors="replace")
    except (aiohttp.ClientError, GarbledBody, UnreadableCoding):  # the status matters more
        return ""


def _redirected(request: Request, response: aiohttp.ClientResponse) -> Request:
    if request.method not in ("GET", "HEAD"):
        if response.status == 303:
            request = replace(request, method="GET", body=None)
        elif response.status in (301, 302):  # browsers go on with a GET, which delivers nothing
            advice = "which does not say whether it took the request. Use the URL it has moved to"
            raise request.failure(f"answered with a {response.status} redirect, {advice}")
    return request.following(response.headers["Location"])


def _refused(request: Request, response: aiohttp.ClientResponse, text: str) -> CallError:
    status = response.status
    what = f"answered {status} {request.excerpt(printable(response.reason or ''))}".rstrip()
    if request.cross_origin and request.headers:
        what += f" (the headers are sent only to {request.home})"
    if said := request.excerpt(text):
        what += f": {said}"
    error = Refused(
        request.describe(what),
        permanent=min(status, 599) not in request.retry_statuses,  # RFC 9110: 600 and up is 5xx
        retry_after=_retry_after(response.headers.get("Retry-After", "")),
    )
    error.status, error.cross_origin = status, request.cross_origin
    return error


def _retry_after(text: str) -> timedelta | None:
    try:
        if text.replace(".", "", 1).isdecimal():
            return timedelta(seconds=min(float(text), 1e9))
        moment = parsedate_to_datetime(text)
    except ValueError:
        return None
    return max(timedelta(), moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC))


def _broken(request: Request, error: Exception) -> CallError:
    """Describe a failed exchange anew, because aiohttp's own messages quote the whole URL."""
    if isinstance(error, aiohttp.ClientResponseError) and _OVER_HEADER_LIMITS.search(error.message):
        limits = f"{MOST_HEADERS:,} headers, or one of more than {LONGEST_HEADER:,} bytes"
        return request.failure(f"sent more than {limits}")
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        reason = getattr(error.certificate_error, "verify_message", "")
        advice = 'For a private authority, set "ca_file"'
        return request.failure(f"has a certificate that cannot be trusted: {reason}. {advice}")
    if isinstance(error, aiohttp.ClientProxyConnectionError | aiohttp.ClientHttpProxyError):
        what = f"cannot be reached through the proxy in {request.url.scheme.upper()}_PROXY"
    elif isinstance(error, aiohttp.ClientConnectorError):
        what = f"cannot be reached: {error.strerror or type(error.os_error).__name__}"
    elif isinstance(error, aiohttp.ClientPayloadError | GarbledBody):
        what = "sent a reply that was cut short or garbled"
    elif isinstance(error, aiohttp.ClientConnectionError):
        what = "closed or reset the connection before it had answered"
    else:
        what = f"sent something that is not HTTP ({type(error).__name__})"
    return request.failure(what, permanent=False)
