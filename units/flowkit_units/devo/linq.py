"""Values as literals of Devo's query language, whose API cannot bind parameters."""

import math
import re
from collections.abc import Callable
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from flowkit import instant, to_json, to_micros, to_text
from flowkit_units.queries import PARAMETER

_TOKEN = re.compile(
    rf""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`|/\*.*?\*/|(?://|--)[^\n]*|{PARAMETER}""",
    re.DOTALL,
)


def filled_in(query: str, value_of: Callable[[str], Any]) -> str:
    """The query, with a literal for each `:name` outside quotes and comments."""
    return _TOKEN.sub(
        lambda token: _literal(value_of(token["name"])) if token["name"] else token[0], query
    )


def _literal(value: Any) -> str:
    if value is None or isinstance(value, str | bool):
        return to_json(value).decode()
    if isinstance(value, int | float | Decimal) and math.isfinite(value):
        text = to_text(value)
        return f"({text})" if text.startswith("-") else text  # after a minus, "--" is a comment
    if isinstance(value, date):
        return f"timestamp({to_micros(instant(value)) // 1000})"
    if isinstance(value, timedelta):
        return f"duration({value // timedelta(milliseconds=1)})"
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    raise ValueError(f"a Devo query cannot take this {type(value).__name__} as a parameter")
