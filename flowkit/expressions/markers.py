"""Marks the text in stored values that matched a secret.

Such text may be data that only happens to match, like "postgres", so it must come back exactly,
even after the secret has changed. Its marker therefore holds the text itself, in hexadecimal. That
is no encryption. It lets a process that lacks the secrets mask the text when it shows the value,
and keeps it from being read at a glance in a dump or in a database's log.

Version 0.1.0 wrote markers that name an environment variable instead. They are still read.
"""

import re
from collections.abc import Callable
from typing import Any

from flowkit.expressions.secrets import MASK, PARTS, SPELLINGS, Secrets, map_text

# Unicode sets these two code points aside for a program's internal use. An empty marker stands for
# the first of them, so that data cannot imitate a marker.
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"
_TEXT = r"(?P<hex>(?:[0-9a-f]{2})+)"
_REFERENCE = r"(?P<name>[\w.-]+) (?P<part>\w+) (?P<spelling>\w+)"
_MARKER = re.compile(f"{_OPEN}(?:{_TEXT}|{_REFERENCE})?{_CLOSE}")
PACKED_OPEN = _OPEN.encode()


def conceal(value: Any, secrets: Secrets) -> Any:
    """The value with a marker for each text that matches a secret."""

    def marker(found: re.Match[str]) -> str:
        text = "" if found[0] == _OPEN else found[0]
        return f"{_OPEN}{text.encode(errors='surrogatepass').hex()}{_CLOSE}"

    pattern = re.compile("|".join(filter(None, (secrets.pattern, _OPEN))))
    return map_text(value, lambda text: pattern.sub(marker, text))


def reveal(value: Any, secrets: Secrets, read_secret: Callable[[str], str] | None) -> Any:
    """Undo `conceal`. With no `read_secret`, a marker that names a variable stays as it is."""

    def original(marker: re.Match[str]) -> str:
        if marker["hex"]:
            text = bytes.fromhex(marker["hex"]).decode(errors="surrogatepass")
            secrets.remember(text)  # this process may lack the secret, or have a newer one
            return text
        if not marker["name"]:
            return _OPEN
        if read_secret and marker["part"] in PARTS and marker["spelling"] in SPELLINGS:
            return SPELLINGS[marker["spelling"]](PARTS[marker["part"]](read_secret(marker["name"])))
        return marker[0]

    return map_text(value, lambda text: _MARKER.sub(original, text))


def mask(stored: Any) -> Any:
    """A concealed value for people to read, which takes no secret: each marker becomes `***`."""

    def masked(marker: re.Match[str]) -> str:
        return MASK if marker.lastgroup else _OPEN

    return map_text(stored, lambda text: _MARKER.sub(masked, text))


def names_a_secret(packed: bytes) -> bool:
    """Whether a stored value has a marker from 0.1.0, whose text follows the environment.

    Store such a value again as soon as it has been read, before that secret can change.
    """
    if PACKED_OPEN not in packed:
        return False
    return any(marker["name"] for marker in _MARKER.finditer(packed.decode(errors="replace")))
