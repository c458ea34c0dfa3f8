"""URLs that keep their spelling, because a signature or a cursor may depend on it."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote, unquote_plus, urljoin, urlsplit

from yarl import URL

from flowkit import to_text
from flowkit_units.lists import listed

_NEEDS_ESCAPING = re.compile(r"[^\w%:/?\[\]@!$&'()*+,;=.~-]+|%(?![0-9A-Fa-f]{2})", re.ASCII)
_FILLED_IN = re.compile(r"\{\{.*?\}\}|#\{.*?\}", re.DOTALL)
_LIKE_A_TOKEN = re.compile(r"(?=.*\d).{16}|.*[A-Za-z]{24}")


def web_address(text: str, base: URL | None = None) -> URL:
    """Parse a URL, or a link from `base`. Only what may not stand in a URL is percent-encoded."""
    try:
        parts = urlsplit(urljoin(str(base), text) if base else text)
        server = URL(f"{parts.scheme}://{parts.netloc}")
        if server.scheme in ("http", "https") and server.host and server.port:
            path, query = _escaped(parts.path), _escaped(parts.query)
            url = URL.build(
                scheme=server.scheme,
                authority=server.raw_authority,
                path=path or "/",
                query_string=query,
                encoded=True,
            )
            return _with_target(url, path, query) if "/." in path else url
    except ValueError:
        pass
    raise ValueError('the URL must start with "http://" or "https://" and a host')


def _with_target(url: URL, path: str, query: str) -> URL:
    """Both are already encoded. Segments such as ".." are resolved."""
    return url.join(URL.build(path=path, query_string=query, encoded=True))


def _escaped(text: str) -> str:
    return _NEEDS_ESCAPING.sub(lambda found: quote(found[0], errors="surrogateescape"), text)


def query_pairs(params: Mapping[str, Any]) -> list[tuple[str, str]]:
    """A list repeats its name, and None leaves it out."""
    return [
        (name, to_text(each))
        for name, value in params.items()
        for each in listed(value)
        if each is not None
    ]


def with_params(url: URL, params: Mapping[str, Any]) -> URL:
    """Replace these parameters in the query, or remove those that are empty."""
    pairs = url.raw_query_string.split("&")
    kept = "&".join(pair for pair in pairs if unquote_plus(pair.partition("=")[0]) not in params)
    url = _with_target(url, url.raw_path, kept)
    return url.extend_query([(name, value) for name, value in query_pairs(params) if value])


def without_secrets(url: URL, written: str) -> str:
    """Return the origin and the path for a message, given the `url` setting as it was written.

    A segment of the path is shown only if the setting spells it out, since what came from a
    variable, an event or a reply may be secret. So may a long token, as a chat webhook's is.
    """
    literal = _FILLED_IN.sub("\0", written).partition("?")[0]
    shown = {"", *(unquote(each) for each in literal.split("/") if not _LIKE_A_TOKEN.match(each))}
    path = "/".join(each if unquote(each) in shown else "…" for each in url.raw_path.split("/"))
    return f"{url.origin()}{path if path != '/' else ''}"
