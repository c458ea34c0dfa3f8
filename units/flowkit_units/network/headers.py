"""HTTP headers: their limits, their form in an event, and the Link header of RFC 8288."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from flowkit import Headers

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
FORM_TYPE = "application/x-www-form-urlencoded"

# Real sites exceed aiohttp's defaults of 128 headers and 8 KB for each.
MOST_HEADERS = 1000
LONGEST_HEADER = 64 * 1024
HEADER_LIMITS: dict[str, Any] = {
    "max_headers": MOST_HEADERS + 2,  # aiohttp may count the first line and the empty last one
    "max_line_size": LONGEST_HEADER,
    "max_field_size": LONGEST_HEADER,
}

_QUOTED = r'"(?:\\.|[^"\\])*+"'
_LINK = re.compile(rf'[\s,]*+<([^>]*+)>((?:{_QUOTED}|[^",<])*+)')
_PARAMETER = re.compile(rf"([^\s;=]++)\s*+(?:=\s*+({_QUOTED}|[^;]*+))?")


def plain_headers(lines: Iterable[tuple[str, str]]) -> Headers:
    """Return the headers by lower-case name, with the values of a repeated one joined."""
    headers: dict[str, str] = {}
    for name, value in lines:
        name, value = name.lower(), printable(value)
        if name in headers:
            separator = "\n" if name == "set-cookie" else ", "  # a cookie's date has a comma
            value = headers[name] + separator + value
        headers[name] = value
    return Headers(headers)


def printable(text: str) -> str:
    """aiohttp keeps a header's stray bytes as surrogates, which no event can hold."""
    if text.isascii():
        return text
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


class Link(NamedTuple):
    target: str
    relations: list[str]
    anchor: str
    """The resource that the link is about. If empty, the one that was requested."""


def parse_links(header: str) -> Iterator[Link]:
    """Raises ValueError for a malformed header, since the part left unread may be a next page."""
    position = 0
    while link := _LINK.match(header, position):
        position = link.end()
        parameters: dict[str, str] = {}
        for name, value in _PARAMETER.findall(link[2]):
            parameters.setdefault(name.lower(), re.sub(r"\\(.)", r"\1", value).strip("\"' \t"))
        relations = parameters.get("rel", "").lower().replace(",", " ").split()
        yield Link(link[1].strip(), relations, parameters.get("anchor", ""))
    if header[position:].strip(", \t"):
        raise ValueError('each link must be written as in <URL>; rel="next"')
