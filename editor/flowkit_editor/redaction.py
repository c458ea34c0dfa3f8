"""Prepares events and text for the page: masks secrets, and cuts what is too long."""

import os
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from flowkit.expressions.secrets import Secrets
from flowkit.values import Event, to_json

Fields = list[tuple[str, str]]

_MOST_FIELDS = 60
_LONGEST_TEXT = 2000


class Redactor:
    """Hides each secret that any flow has named so far, since an edit may have dropped it."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        self.scrub_for_units: Callable[[Any], Any] = lambda value: value
        """Hides the secrets that a unit has asked for without the flow's naming them."""
        self._secrets = Secrets()

    def hide(self, names: Iterable[str]) -> None:
        for name in filter(os.environ.__contains__, names):
            self.names.add(name)
            self._secrets.remember(os.environ[name])

    def scrub(self, value: Any) -> Any:
        return self.scrub_for_units(self._secrets.scrub(value))

    def text(self, text: str) -> str:
        """Mask before cutting, since half a secret would not be recognised."""
        safe: str = self.scrub(text).encode(errors="backslashreplace").decode()
        return safe if len(safe) <= _LONGEST_TEXT else safe[:_LONGEST_TEXT] + "…"

    def fields(self, event: Event) -> Fields:
        """Values go as their JSON text, since a browser would round long integers."""
        return [
            (self.text(str(name)), self.text(_as_text(value)))
            for name, value in islice(self.scrub(event).items(), _MOST_FIELDS)
        ]


def _as_text(value: Any) -> str:
    try:
        return to_json(value).decode()
    except ValueError:
        return f"<{type(value).__name__}>"
