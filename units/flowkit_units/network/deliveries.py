"""Turns a request to a Webhook into an event, or into a refusal that says why not."""

import asyncio
import hmac
import re
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import parse_qs

from aiohttp import web
from aiohttp.http import HttpProcessingError

from flowkit import Event, Headers, Limits, from_json
from flowkit_units.network.bodies import GarbledBody, UnreadableCoding, decoded, received
from flowkit_units.network.headers import plain_headers, printable
from flowkit_units.network.masking import masked, spellings
from flowkit_units.network.signatures import BadSignature, Signature

_SECONDS_FOR_A_BODY = 30
_CREDENTIAL = re.compile(
    r"auth(?!or(?!i[sz]ation))|cookie|token|secret|passw|credential|signature|hmac|jwt|assertion"
    r"|(?:api|access|subscription|functions).?key|^(?:key|sig|code|pwd)$",
    re.IGNORECASE,
)


class Refusal(Exception):
    def __init__(self, status: int, reason: str, headers: dict[str, str] | None = None) -> None:
        self.response = web.json_response({"error": reason}, status=status, headers=headers)


class Delivery(NamedTuple):
    event: Event
    fingerprint: str | None
    """That of its signature."""


@dataclass(frozen=True)
class DeliveryReader:
    token: str | None
    signature: Signature | None
    meta_field: str | None
    limits: Limits

    async def read(self, request: web.Request) -> Delivery:
        """Nothing of the body is decompressed or parsed until its sender has been checked."""
        self._check_sender(request)
        try:
            raw = await self._raw_body(request)
            fingerprint = self.signature.verify(request.headers, raw) if self.signature else None
            codings = request.headers.getall("Content-Encoding", ())
            event = self._event(decoded(raw, codings, self.limits.webhook_bytes))
        except BadSignature as error:
            raise Refusal(401, str(error)) from None
        except TimeoutError:
            raise Refusal(408, f"the body took more than {_SECONDS_FOR_A_BODY} s") from None
        except UnreadableCoding as coding:
            reason = f'the body is compressed as "{coding}". Use gzip'
            raise Refusal(415, reason, {"Accept-Encoding": "gzip, deflate"}) from None
        except (web.RequestPayloadError, HttpProcessingError, GarbledBody):
            raise Refusal(400, "the body is cut short or garbled") from None
        except ValueError as error:
            raise Refusal(400, str(error)) from None
        if self.meta_field:
            event[self.meta_field] = self._meta(request)
        return Delivery(event, fingerprint)

    def _check_sender(self, request: web.Request) -> None:
        if request.method != "POST":
            raise Refusal(405, "send the event with POST", {"Allow": "POST"})
        if self.token is not None:
            scheme, _, given = request.headers.get("Authorization", "").partition(" ")
            matches = hmac.compare_digest(
                given.strip().encode(errors="replace"), self.token.encode()
            )
            if not (matches and scheme.lower() == "bearer"):
                reason = 'send the Webhook\'s token as "Authorization: Bearer TOKEN"'
                raise Refusal(401, reason, {"WWW-Authenticate": "Bearer"})
        elif not self.signature and "Origin" in request.headers:  # browsers add it to every POST
            reason = 'a Webhook without a "token" or a "signature" takes nothing from web pages'
            raise Refusal(403, reason)

    async def _raw_body(self, request: web.Request) -> bytes:
        self._check_size(request.content_length or 0)
        async with asyncio.timeout(_SECONDS_FOR_A_BODY):
            raw = await received(request.content, self.limits.webhook_bytes)
        self._check_size(len(raw))
        return raw

    def _check_size(self, size: int) -> None:
        if size > (limit := self.limits.webhook_bytes):
            raise Refusal(413, f"the body is over {limit:,} bytes (limits.webhook_bytes)")

    def _event(self, data: bytes) -> Event:
        self._check_size(len(data))
        text = data.decode("utf-8-sig")
        if self.signature and self.signature.style == "github" and text.startswith("payload="):
            text = parse_qs(text, True, errors="strict")["payload"][0]  # GitHub can send a form
        event = from_json(text, self.limits.nesting)
        if not isinstance(event, dict):
            raise Refusal(400, 'the body must be one JSON object, such as {"id": 1}')
        return event

    def _meta(self, request: web.Request) -> Event:
        """Credentials are left out by name, and masked where another value repeats them.

        A proxy does that when it passes on the whole URL, as in `X-Original-URI`.
        """
        secrets = [self.token or "", self.signature.secret.strip() if self.signature else ""]
        headers = plain_headers(request.headers.items())
        if self.signature:
            headers.pop(self.signature.header_name)
        query: dict[str, list[str]] = {}
        for name, value in request.query.items():
            if _CREDENTIAL.search(name):
                secrets.append(printable(value))
            else:
                query.setdefault(printable(name), []).append(printable(value))
        meta = {
            "headers": Headers({k: v for k, v in headers.items() if not _CREDENTIAL.search(k)}),
            "query": {name: each if len(each) > 1 else each[0] for name, each in query.items()},
        }
        result: Event = masked(meta, spellings(secrets))
        return result
