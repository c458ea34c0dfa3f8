"""Hides credentials that a server has echoed, in the spellings that servers use."""

import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, quote_plus

from flowkit import Headers, to_json

SHORTEST_SECRET = 6
"""Masking a shorter one would damage unrelated text."""


def spellings(secrets: Iterable[str]) -> list[str]:
    """Each secret as it is, in a URL and in JSON, with the longest spellings first."""
    found = set()
    for secret in (each for each in secrets if len(each) >= SHORTEST_SECRET):
        in_json = to_json(secret).decode()[1:-1]
        found |= {secret, quote(secret), quote(secret, ""), quote_plus(secret)}
        found |= {in_json, in_json.replace("/", "\\/")}
    return sorted(found, key=len, reverse=True)


def may_hold(data: bytes, secret: str) -> bool:
    """Quickly rule a secret out. A run of letters and digits is the same in every spelling."""
    return max(re.findall(b"[A-Za-z0-9]+", secret.encode()), key=len, default=b"") in data


def masked(value: Any, texts: list[str]) -> Any:
    """A copy of the value, with `***` in place of each of these texts."""
    if isinstance(value, str):
        for text in texts:
            value = value.replace(text, "***")
    elif isinstance(value, list):
        return [masked(item, texts) for item in value]
    elif isinstance(value, dict):
        fields = {masked(key, texts): masked(item, texts) for key, item in value.items()}
        return Headers(fields) if isinstance(value, Headers) else fields
    return value
