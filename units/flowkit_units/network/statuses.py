"""HTTP statuses, as settings give them."""

from collections.abc import Iterable
from typing import Annotated, Literal

import msgspec

Status = Annotated[int, msgspec.Meta(ge=300, le=599)] | Literal["3xx", "4xx", "5xx"]

WORTH_RETRYING: list[Status] = [408, 429, "5xx"]


def expanded(statuses: Iterable[Status]) -> frozenset[int]:
    """Every status that the list names, by itself or by its class."""
    named = set(statuses)
    return frozenset(n for n in range(300, 600) if n in named or f"{n // 100}xx" in named)
