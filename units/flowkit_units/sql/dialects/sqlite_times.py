"""Makes SQLite compare a time parameter with a column's text by instant.

SQLite keeps times as text. As text, "2026-03-04 12:00:00" comes before "2026-03-04T00:00:00Z",
and one instant with two offsets is two values. So each comparison with a time gets a collation that
reads both sides. No index serves that collation, so a comparison with a plain column also gets a
range of whole days, which an index does serve:

    at >= :since
    at >= date(:since, '-1 day') AND at >= :since COLLATE flowkit_instant
"""

import re
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any

from flowkit_units.sql.dialects.dialect import RFC_3339

COLLATION = "flowkit_instant"

_NAME = r"[^\W\d]\w*"
_IDENTIFIER = rf"""(?:{_NAME}|"[^"]+"|`[^`]+`|\[[^\]]+\])"""
_COLUMN = rf"(?:{_IDENTIFIER}\.)*{_IDENTIFIER}"
_OPERAND_ENDS = r"(?=\s*(?:[);]|$)|\s+(?!collate\b)[a-z])"


def compare(left: str, right: str) -> int:
    first, second = _sort_key(left), _sort_key(right)
    return (first > second) - (first < second)


@lru_cache(maxsize=8)  # one side is the same for every row
def _sort_key(text: str) -> str:
    try:
        moment = datetime.fromisoformat(text)
        # As in SQLite's own functions, a time with no offset is in UTC.
        return (moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)).isoformat()
    except (ValueError, OverflowError):
        return text


def by_instant(query: str, named: dict[str, Any], quoted: str) -> str:
    """The query with its comparisons of times rewritten. `quoted` matches what to leave alone."""
    times = {name for name, value in named.items() if _is_time(value)}
    if not times:
        return query

    def add_day_range(found: re.Match[str]) -> str:
        if not found["column"]:
            return found[0]
        sign, column = found["sign"] or "", found["column"]
        low = found["low"] or (None if "<" in sign else found["name"])
        high = found["high"] or (None if ">" in sign else found["name"])
        tests = [f"{column} >= date(:{low}, '-1 day') AND "] * (low in times)
        # After the year 9999 `date` gives null. Every date sorts before "A".
        tests += [f"{column} < coalesce(date(:{high}, '+2 days'), 'A') AND "] * (high in times)
        return f"{found['lead']}{''.join(tests)}{found[0][len(found['lead']) :]}"

    def add_collation(found: re.Match[str]) -> str:
        if found["list"] in times:
            return f"COLLATE {COLLATION} {found[0]}"
        is_time = (found["right"] or found["left"]) in times
        return f"{found[0]} COLLATE {COLLATION}" if is_time else found[0]

    column_tests, comparisons = _patterns(quoted)
    return comparisons.sub(add_collation, column_tests.sub(add_day_range, query))


def _is_time(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_is_time, value))
    return isinstance(value, datetime) or bool(type(value) is str and RFC_3339.fullmatch(value))


@cache
def _patterns(quoted: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    column_test = (
        rf"(?P<lead>\b(?:where|and|or|on)\b[\s(]*)(?P<column>{_COLUMN})\s*"
        rf"(?:(?P<sign>[<>=]=?)\s*:(?P<name>{_NAME})"
        rf"|\sbetween\s+:(?P<low>{_NAME})\s+and\s+:(?P<high>{_NAME})){_OPERAND_ENDS}"
    )
    comparison = (
        rf"(?:[<>=]|\b(?:between|and|is(?:\s+not)?)\s)\s*:(?P<right>{_NAME})\b"
        rf"|:(?P<left>{_NAME})(?=\s*[<>=!]|\s+(?:not\s+)?between\b)"
        rf"|\b(?:not\s+)?in\s*(?:\(\s*)?:(?P<list>{_NAME})"
    )
    flags = re.IGNORECASE | re.DOTALL
    return re.compile(f"{quoted}|{column_test}", flags), re.compile(f"{quoted}|{comparison}", flags)
