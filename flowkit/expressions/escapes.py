"""Keeps event data as data in a URL, a file's path or a header.

Each escape takes the template's trusted text, and the data that goes between its pieces.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from urllib.parse import quote, unquote

from flowkit.values import quoted

_LONGEST_FILE_NAME = 255
_CONTROLS = r"\x00-\x1f\x7f-\x9f\u2028\u2029"
_LINE_BREAKS = re.compile(rf"(?:(?!\t)[{_CONTROLS}])+")
_NOT_IN_FILE_NAME = re.compile(rf"[/\\{_CONTROLS}]")
_NOT_RELATIVE = re.compile(r"~|[A-Za-z]:|-$")
_WHOLE_URL = re.compile(rf"(?i)https?://(?![/?#])[^\\\s{_CONTROLS}]+")
_UNFINISHED_HOST = re.compile(r"[^/?#]*//[^/?#:]*[^\W_]")

Data = Sequence[str]


def _weave(literals: list[str], data: Data) -> str:
    return literals[0] + "".join(map(str.__add__, data, literals[1:]))


def _segments(literals: list[str], data: Data, separators: str) -> Iterator[str]:
    """Each segment that data is part of."""
    current, has_data = "", False
    for literal, value in zip(literals, [*data, None], strict=True):
        first, *others = re.split(separators, literal)
        if others:
            if has_data:
                yield current + first
            current, has_data = others[-1], False
        else:
            current += first
        if value is not None:
            current, has_data = current + value, True
    if has_data:
        yield current


def header(literals: list[str], data: Data) -> str:
    return _weave(literals, [_LINE_BREAKS.sub(" ", value) for value in data])


def path(literals: list[str], data: Data) -> str:
    for value in data:
        if len(value) > _LONGEST_FILE_NAME:
            raise ValueError(f"{quoted(value)} is too long to be part of a file's name.")
        if _NOT_IN_FILE_NAME.search(value):
            raise ValueError(
                f"{quoted(value)} cannot be part of a path: it has a slash or a control character."
                " Write the path's slashes outside {{ }}."
            )
    for segment in _segments(literals, data, r"[/\\]"):
        if not segment.strip(". "):
            raise ValueError(f"the event makes {quoted(segment)} a whole part of a path.")
    result = _weave(literals, data)
    if (found := _NOT_RELATIVE.match(result)) and found.end() > len(literals[0]):
        raise ValueError(f"the event cannot start a path with {quoted(found[0])}.")
    return result


def url(literals: list[str], data: Data) -> str:
    if literals == ["", ""] and data[0].lower().startswith(("http://", "https://")):
        return _whole_url(data[0])
    data = [quote(value, safe="") for value in data]
    _check_host(literals, data)
    for segment in _segments(*_before_query(literals, data), "/"):
        if unquote(segment) in ("", ".", ".."):
            raise ValueError(f"the event makes {quoted(segment)} a whole part of a URL.")
    return _weave(literals, data)


def _whole_url(text: str) -> str:
    segments = unquote(re.split("[?#]", text)[0]).split("/")
    if not _WHOLE_URL.fullmatch(text) or "." in segments or ".." in segments:
        raise ValueError('a whole URL needs a host, and has no spaces, backslashes, "." or "..".')
    return text


def _before_query(literals: list[str], data: Data) -> tuple[list[str], Data]:
    for position, literal in enumerate(literals):
        if found := re.search("[?#]", literal):
            return [*literals[:position], literal[: found.start()]], data[:position]
    return literals, data


def _check_host(literals: list[str], data: Data) -> None:
    """In "https://example.com{{ path }}", data must not be able to pick another domain."""
    if _UNFINISHED_HOST.fullmatch(literals[0]):
        rest = _weave(["", *literals[1:]], data)
        trusted = re.split("[/?#:]", "".join(literals[1:]))[0]
        added = re.split("[/?#:]", rest)[0]
        numbered = "." not in literals[0] and added.isalnum()  # as in "http://node{{ n }}"
        if added != trusted and "." not in trusted and not numbered:
            raise ValueError('the event would change the URL\'s host. Write "/" before the {{ }}.')


def _whole_path(text: str) -> str:
    """A function may name any folder, but the data that it puts in must not lead out of that."""
    parts = re.split(r"[/\\]", text)
    if ".." in parts or parts[-1] in ("", ".", "-") or "://" in text or _LINE_BREAKS.search(text):
        rule = 'name a local file, with no ".." and no control character'
        raise ValueError(f"the function gave the path {quoted(text)}. It must {rule}.")
    return text


WHOLE_VALUES: dict[str, Callable[[str], str]] = {
    "url": _whole_url,
    "path": _whole_path,
    "header": partial(_LINE_BREAKS.sub, " "),
}
"""For a function's result, in which the trusted text cannot be told from the data."""


def escaper(kind: str, literals: list[str]) -> Callable[[tuple[str, ...]], str]:
    escape = partial({"url": url, "path": path, "header": header}[kind], literals)
    return lru_cache(4096)(escape) if kind == "path" else escape  # many events share a file
