"""Text, regular expressions, JSON and encodings."""

from base64 import b64decode, b64encode
from typing import Any
from urllib.parse import quote, unquote

from flowkit.expressions.guards import check_size
from flowkit.values import Pattern, from_json, to_json, to_text


def join(items: list[Any], separator: str = "") -> str:
    if not isinstance(items, list | tuple):
        raise TypeError("join() takes a list, and then the separator.")
    check_size(len(items) * len(separator))
    return separator.join([to_text(item) for item in items])


def matches(text: str, pattern: Pattern) -> bool:
    return pattern.search(text) is not None


def extract(text: str, pattern: Pattern, group: int | str | None = None) -> str | None:
    found = pattern.search(text)
    return None if found is None else found[_or_first(group, pattern)]


def extract_all(text: str, pattern: Pattern, group: int | str | None = None) -> list[Any]:
    return pattern.find_all(text, _or_first(group, pattern))


def _or_first(group: int | str | None, pattern: Pattern) -> int | str:
    return min(pattern.groups, 1) if group is None else group


def substitute(text: str, pattern: Pattern, replacement: str) -> str:
    if len(text) * len(replacement) > 1_000_000:
        check_size(len(pattern.find_all(text, 0)) * len(replacement))
    return pattern.substitute(text, replacement)


def as_replacement(text: str) -> str:
    """Event data as a replacement, in which a backslash would otherwise name a group."""
    return to_text(text).replace("\\", "\\\\")


def parse_json(text: str) -> Any:
    return from_json(text)


def json_text(value: Any) -> str:
    return to_json(value).decode()


def url_encode(value: Any) -> str:
    return quote(to_text(value), safe="")


def url_decode(text: str) -> str:
    return unquote(text, errors="strict")


def base64_encode(value: Any) -> str:
    return b64encode(value if isinstance(value, bytes) else to_text(value).encode()).decode()


def base64_decode(text: str | bytes) -> str:
    if isinstance(text, bytes):  # they stand for their Base64 text
        return text.decode()
    return b64decode(text, validate=True).decode()


def sha256(value: Any) -> str:
    import hashlib

    return hashlib.sha256(to_text(value).encode()).hexdigest()
