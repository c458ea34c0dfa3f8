"""Finds secrets in values, in each form in which a program may print them."""

import json
import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus, unquote

import msgspec

from flowkit.values import Headers

MASK = "***"

# Masking one of these would damage unrelated text, and show what the secret is.
_TOO_COMMON = re.compile(r"(?is).{0,2}|\d{3}|true|false|yes|off|null|none")
_SHORT = re.compile(r"(?s).{,5}|\d{,7}")
_WORD_START = r"(?:(?<![^\W_])(?<!\d\.)|(?<=%[0-9A-Fa-f]{2})|(?<=\\[nrt]))"
_WORD_END = r"(?![^\W_]|\.\d)"
_LINE_BREAK = re.compile(r"[\r\n]|\\[rn]")  # a key is often kept on one line, with "\n" written out
_JSON_CREDENTIAL = re.compile(r'(?i)(?:password|secret|token|key)"\s*:\s*"((?:[^"\\]|\\.)+)"')
_TOKEN_CHARACTER = "[A-Za-z0-9_+/=.-]"
_TOKEN = re.compile(f"(?!/){_TOKEN_CHARACTER}{{40,}}")
_START_LENGTH = 24
_SHORTEST_ENCODED = 6
_NEVER_ESCAPED = re.compile(r"[A-Za-z0-9]{6,}")


def _finder(pattern: str) -> Callable[[str], str]:
    return lambda secret: found[1] if (found := re.search(pattern, secret)) else ""


def _quoter(safe: str, space: str = "%20") -> Callable[[str], str]:
    return lambda text: quote(text, safe, errors="replace").replace("%20", space)


# State from version 0.1.0 refers to the names in these two tables: never rename them.
_password = _finder(r"^[\w+.-]+://[^:/]*:([^/]*)@")
PARTS: dict[str, Callable[[str], str]] = {
    "whole": str,
    "trimmed": str.strip,
    "password": _password,
    "decoded_password": lambda secret: unquote(_password(secret)),
    "password_option": _finder(r"(?i)\b(?:password|pwd)=([^&;\s]+)"),
    "token": _finder(r"(?i)^(?:bearer|basic|token) +(\S+)"),
    "url_tail": _finder(r"(?i)^https?://[^/?]*([/?].{19,})"),
}
SPELLINGS: dict[str, Callable[[str], str]] = {
    "raw": str,
    "url": _quoter(""),
    "url_slash": _quoter("/"),
    "url_path": _quoter("!$&'()*+,/:;=@"),
    "url_query": _quoter("!$'()*,/:?@", space="+"),
    "form": lambda text: quote_plus(text, errors="replace"),
    "json": lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    "json_ascii": lambda text: json.dumps(text)[1:-1],
    "repr": lambda text: repr(text)[1:-1],
    "repr_quoted": lambda text: repr(f'"{text}')[2:-1],
    "repr_bytes": lambda text: repr(text.encode(errors="replace"))[2:-1],
}
_to_msgpack = msgspec.msgpack.Encoder().encode


class Secrets:
    """Every way in which the known secrets may be spelt.

    Attributes are replaced whole and never changed in place, since a logging thread may be reading.
    """

    def __init__(self) -> None:
        self._known: set[str] = set()
        self._spellings: frozenset[str] = frozenset()
        self._starts: frozenset[str] = frozenset()
        """How each long token begins, since a message may quote only that much of it."""
        self._probes: frozenset[bytes] = frozenset()
        """Data that holds none of these holds no secret."""
        self.pattern = ""
        """A regular expression for all the spellings. Empty while there are none."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker gets none of the secrets. It reads those that it needs from its environment."""
        return Secrets, ()

    def remember(self, secret: str) -> None:
        if secret in self._known:
            return
        for part in _parts(secret):
            if not _TOO_COMMON.fullmatch(part.strip()):
                spellings = {spell(part) for spell in SPELLINGS.values()}
                self._spellings |= spellings
                self._probes |= _probes(part, spellings)
            if _TOKEN.fullmatch(part):
                self._starts |= {part[:_START_LENGTH]}
                self._probes |= {part[:_START_LENGTH].encode()}
        self.pattern = "|".join(map(_pattern, sorted(self._spellings, key=len, reverse=True)))
        self._known.add(secret)

    def may_be_in(self, packed: bytes) -> bool:
        """Rule secrets out of MessagePack at C speed, which works because it escapes nothing."""
        return bool(self._probes) and max(map(packed.find, self._probes)) >= 0

    def scrub(self, value: Any) -> Any:
        if not self.pattern:
            return value
        try:
            if not self.may_be_in(_to_msgpack(value)):
                return value
        except (TypeError, ValueError, OverflowError, RecursionError):
            pass  # MessagePack cannot hold this value, so each text in it is searched
        cut_short = (f"{re.escape(start)}{_TOKEN_CHARACTER}*" for start in self._starts)
        pattern = re.compile("|".join([self.pattern, *cut_short]))
        return map_text(value, lambda text: pattern.sub(MASK, text))


def map_text(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of the value in which each text, field names included, has been changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, bytes):
        return change(value.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    if isinstance(value, dict):
        fields = {map_text(key, change): map_text(item, change) for key, item in value.items()}
        return Headers(fields) if isinstance(value, Headers) else fields
    if isinstance(value, list | tuple):
        items = [map_text(item, change) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value


def _parts(secret: str) -> Iterator[str]:
    """The secret, and each piece of it that a message may quote without the rest."""
    for whole in (secret, *_JSON_CREDENTIAL.findall(secret)):
        for text in {whole, *map(str.strip, _LINE_BREAK.split(whole))}:
            yield from {take_part(text) for take_part in PARTS.values()}
    for part in {take_part(secret) for take_part in PARTS.values()}:
        if len(part) >= _SHORTEST_ENCODED:
            yield from _in_base64(part.encode(errors="replace"))


def _in_base64(data: bytes) -> Iterator[str]:
    """The characters that depend on this data alone, for each place that it may have in a group.

    Base64 encodes three bytes at a time, and "user:password" may put the password at any of them.
    """
    for before in range(3):
        encoded = b64encode(bytes(before) + data).decode()
        yield encoded[(before * 8 + 5) // 6 : (before + len(data)) * 8 // 6]


def _probes(part: str, spellings: Iterable[str]) -> set[bytes]:
    """A run of letters and digits is the same in every spelling, so one search serves for all."""
    run = max(_NEVER_ESCAPED.findall(part), key=len, default="")
    return {text.encode(errors="surrogatepass") for text in ([run] if run else spellings)}


def _pattern(text: str) -> str:
    """A short secret, such as a port number, counts only where it stands as a word."""
    pattern = re.escape(text)
    return f"{_WORD_START}{pattern}{_WORD_END}" if _SHORT.fullmatch(text) else pattern
