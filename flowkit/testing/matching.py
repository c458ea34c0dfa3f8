"""Compares events with what a flow's test expects, and says how they differ."""

import reprlib
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any

from flowkit.values import Event, did_you_mean, duration, instant, to_json, zone

_MOST_LINES = 8
_LONGEST_VALUE = 300


def differences(
    subject: str, expected: list[Event] | int, actual: list[Event], *, exact: bool
) -> list[str]:
    """Describe each mismatch. If a number is expected, only the count of events is compared."""
    count = expected if isinstance(expected, int) else len(expected)
    lines = _lines([] if isinstance(expected, int) else expected, actual, count, exact)
    shown = list(islice(lines, _MOST_LINES))
    if next(lines, None):
        shown.append("and more")
    if count == len(actual) and not shown:
        return []
    sizes = "" if count == len(actual) else f" expected {count:,}, got {len(actual):,}"
    return [f"{subject}:{sizes}", *(f"  {line}" for line in shown)]


def _lines(expected: list[Event], actual: list[Event], count: int, exact: bool) -> Iterator[str]:
    for number, (wanted, event) in enumerate(zip(expected, actual, strict=False), 1):
        yield from (f"#{number} {line}" for line in _compare("", wanted, event, exact))
    for number, wanted in enumerate(expected[len(actual) :], len(actual) + 1):
        yield f"#{number} is missing: {_shown(wanted)}"
    for number, event in enumerate(actual[count:], count + 1):
        yield f"#{number} is extra: {_shown(event)}"


def _compare(path: str, wanted: Any, value: Any, exact: bool) -> Iterator[str]:
    if isinstance(wanted, dict) and isinstance(value, dict):
        yield from _compare_fields(f"{path}." if path else "", wanted, value, exact)
    elif isinstance(wanted, list) and isinstance(value, list) and len(wanted) == len(value):
        for index, pair in enumerate(zip(wanted, value, strict=True)):
            yield from _compare(f"{path}[{index}]", pair[0], pair[1], exact)
    elif not _same(wanted, value):
        yield f"{path}: expected {_shown(wanted)}, got {_shown(value)}"


def _compare_fields(prefix: str, wanted: Event, value: Event, exact: bool) -> Iterator[str]:
    for name, item in wanted.items():
        if name in value:
            yield from _compare(prefix + name, item, value[name], exact)
        else:
            hint = did_you_mean(name, map(str, value))
            yield f"{prefix}{name}: expected {_shown(item)}, but there is no such field.{hint}"
    for name in value if exact else ():
        if name not in wanted:
            yield f"{prefix}{name}: not expected, got {_shown(value[name])}"


def _same(wanted: Any, value: Any) -> bool:
    """Compare two values, reading the expected JSON as the actual value's type, such as a time."""
    try:
        if isinstance(value, datetime) or (isinstance(wanted, datetime) and isinstance(value, str)):
            return instant(wanted, zone(None)) == instant(value, zone(None))
        if isinstance(value, timedelta):
            return wanted == value or duration(wanted) == value
        if isinstance(value, Decimal):
            return Decimal(str(wanted)) == value
    except (ValueError, ArithmeticError):
        return False
    if isinstance(value, date) and isinstance(wanted, str):
        return wanted == value.isoformat()
    return bool(wanted == value) and isinstance(wanted, bool) == isinstance(value, bool)


def _shown(value: Any) -> str:
    try:
        text = to_json(value).decode()
    except ValueError:
        text = reprlib.repr(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
