"""An HTTP request, and messages about its failure that quote no secret."""

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlencode

from yarl import URL

from flowkit import CallError, to_json
from flowkit_units.network.headers import FORM_TYPE
from flowkit_units.network.masking import masked, spellings
from flowkit_units.network.statuses import WORTH_RETRYING, expanded
from flowkit_units.network.urls import query_pairs, web_address, without_secrets

_LONGEST_EXCERPT = 200


@dataclass(frozen=True)
class Request:
    method: str
    url: URL
    headers: Mapping[str, str]
    body: bytes | None
    home: URL
    """The origin that the flow named. The headers and the body are for it alone."""
    written_url: str
    """The URL as the flow's author wrote it, which decides how much of a path messages show."""
    retry_statuses: Container[int] = expanded(WORTH_RETRYING)
    secrets: tuple[str, ...] = ()
    """Credentials that it carries, which the flow's own masking may not know."""

    @property
    def cross_origin(self) -> bool:
        url, home = self.url, self.home
        if url.raw_authority == home.raw_authority:  # the usual case, which needs no parsing
            return url.scheme != home.scheme
        return (url.scheme, url.host, url.port) != (home.scheme, home.host, home.port)

    def following(self, link: str) -> "Request":
        """The same request, to where a reply pointed."""
        try:
            moved = replace(self, url=web_address(link, self.url))
        except ValueError:
            what = "a malformed URL, or something that is not an http or https URL"
            raise self.failure(f"pointed to {what}") from None
        if moved.cross_origin and self.body is not None:
            raise self.failure(f"pointed to {moved.url.origin()}, where the body may not go")
        return moved

    def describe(self, what: str) -> str:
        return f"{self.method} {without_secrets(self.url, self.written_url)} {what}"

    def failure(self, what: str, *, permanent: bool = True) -> CallError:
        return CallError(self.describe(what), permanent=permanent)

    def excerpt(self, text: str) -> str:
        """The start of what a server said, without what it may have echoed of this request."""
        url = self.url
        sent = [url.raw_query_string, url.query_string, url.raw_path, url.path, *url.query.values()]
        sent += [pair.partition("=")[2] for pair in url.raw_query_string.split("&")]
        sent += [word for value in self.headers.values() for word in value.split()]
        text = " ".join(masked(text, spellings([*sent, *self.secrets])).split())
        if len(text) > _LONGEST_EXCERPT:  # half of a secret would not be recognised as one
            text = re.sub(r'[^\s"<>]*$', "…", text[:_LONGEST_EXCERPT], count=1)
        return text


def encode_body(body: Any, content_type: str) -> bytes:
    if isinstance(body, str):
        return body.encode()
    if isinstance(body, dict) and content_type.lower().startswith(FORM_TYPE):
        return urlencode(query_pairs(body)).encode()
    return to_json(body)
