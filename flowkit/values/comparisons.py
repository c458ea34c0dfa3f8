"""Compares values of different types: rightly, or with an error that says what to convert."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Context, Decimal
from functools import cmp_to_key, lru_cache
from typing import Any

from flowkit.values.durations import duration
from flowkit.values.instants import instant
from flowkit.values.problems import quoted
from flowkit.values.zones import zone

# Python rounds to 28 digits, fewer than a database's decimal may have. This holds the product of
# two with 38, and still bounds a value that is multiplied again for each event.
WIDE = Context(prec=76)
_BINARY = (int, float)
_NUMERAL = re.compile(r"\s*[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d{1,3})?\s*")
_LOCAL_NUMERAL = re.compile(r"\s*[-+]?(?:\d{1,3}(?:[,. ]\d{3})+(?:[.,]\d+)?|\d+,\d+)\s*")
_TRUTHS = ("true", "false")
_has_digit = re.compile(r"\d").search
_starts_as_a_date = re.compile(
    r"(?i)\s*(?:[a-z]{3,9},? ){0,2}\d{1,4}(?:st|nd|rd|th)?,?[-/. ] ?[\da-z]|\d{8}T"
).match
_has_day_or_month_first = re.compile(r"\s*\d\d?([-/.])\d\d?\1(?:19|20)\d\d\b").match


def is_only_text(text: str) -> bool:
    """Whether the text cannot spell a value of another type, so that Python compares it rightly."""
    return not _has_digit(text) and text.strip().lower() not in _TRUTHS


def equal(one: Any, other: Any, home: tzinfo = UTC) -> bool:
    """`==`. A time in text that has no offset is in `home`."""
    if one is None or other is None or (type(one) in _BINARY and type(other) in _BINARY):
        return bool(one == other)
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        pairs = zip(one, other, strict=False)
        return len(one) == len(other) and all(equal(a, b, home) for a, b in pairs)
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(equal(one[k], other[k], home) for k in one)
    if type(one) is not type(other):
        one, other = _alike(one, other, home)
    return bool(one == other)


def orderable(one: Any, other: Any, home: tzinfo = UTC) -> tuple[Any, Any]:
    """Two values in forms that `<` orders rightly, or refuses."""
    if type(one) in _BINARY and type(other) in _BINARY:
        return one, other
    if isinstance(one, str) and isinstance(other, str):
        return (one, other) if _sort_as_spelt(one, other) else _orderable_texts(one, other, home)
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        pairs = [orderable(a, b, home) for a, b in zip(one, other, strict=False)]
        return ([a for a, _ in pairs], len(one)), ([b for _, b in pairs], len(other))
    return (one, other) if type(one) is type(other) else _alike(one, other, home)


def order_key(home: tzinfo | None = None) -> Callable[[Any], Any]:
    """A `key` for min, max and sorted, which orders values as `<` does in an expression.

    Times in text go by instant; without an offset they are in `home`, by default FLOWKIT_TIMEZONE.
    A float meets a Decimal by its shortest spelling. Values that have no right order raise
    TypeError or ValueError, as "9" and "10" do.
    """
    default_zone = home or zone(None)

    def compare(one: Any, other: Any) -> int:
        one, other = orderable(one, other, default_zone)
        return -1 if one < other else int(other < one)

    return cmp_to_key(compare)


def as_decimal(value: Any) -> Any:
    """A float as the Decimal of its shortest spelling. Any other value stays as it is."""
    return Decimal(float.__repr__(value)) if isinstance(value, float) else value


def exact_sum(one: Any, other: Any) -> Decimal:
    """The sum of two numbers as a Decimal, with the digits that an expression keeps."""
    return WIDE.add(as_decimal(one), as_decimal(other))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _alike(one: Any, other: Any, home: tzinfo) -> tuple[Any, Any]:
    return _read_beside(one, other, home), _read_beside(other, one, home)


def _read_beside(value: Any, other: Any, home: tzinfo) -> Any:
    """The value in the type of the one that it is compared with, where that type is the richer."""
    if isinstance(value, str):
        return value if is_only_text(value) else _text_beside(value, other, home)
    if isinstance(other, date | timedelta) and _is_number(value):
        helper = "instant" if isinstance(other, date) else "duration"
        raise TypeError(f"the number {value} is compared with a time or duration. Use {helper}(…).")
    if isinstance(other, Decimal):
        return as_decimal(value)
    if isinstance(other, datetime) and isinstance(value, date) and not isinstance(value, datetime):
        return datetime.combine(value, time(), other.tzinfo)
    return value


def _text_beside(text: str, other: Any, home: tzinfo) -> Any:
    if isinstance(other, date) and _has_digit(text):
        moment = instant(text, home)
        return moment if isinstance(other, datetime) else moment.date()
    if isinstance(other, timedelta) and _has_digit(text):
        return duration(text)
    if isinstance(other, bool) and text.strip().lower() in (*_TRUTHS, "0", "1"):
        raise TypeError(f"{quoted(text)} is text, compared with true or false. Write bool(…).")
    if _is_number(other) and (_NUMERAL.fullmatch(text) or _LOCAL_NUMERAL.fullmatch(text)):
        raise TypeError(
            f"{quoted(text)} is text, compared with the number {other}. "
            'Write number(…) around it, or give its column a type in "types".'
        )
    return text


def _sort_as_spelt(one: str, other: str) -> bool:
    """A quick test for the usual ISO times, which need not be parsed to be put in order."""
    if not one[4:8:3] == other[4:8:3] == "--":
        return False
    if len(one) == 10 or len(other) == 10:  # a date, whose own day alone needs a closer look
        return one[:10] != other[:10]
    same_offset = one[-1] == other[-1] == "Z" or one[19:] == other[19:]
    return (
        same_offset and len(one) == len(other) and one[10:17:3] == other[10:17:3] in ("T::", " ::")
    )


def _orderable_texts(one: str, other: str, home: tzinfo) -> tuple[Any, Any]:
    if _NUMERAL.fullmatch(one) and _NUMERAL.fullmatch(other):
        first, second = Decimal(one), Decimal(other)
        if (one < other, other < one) != (first < second, second < first):
            raise TypeError(
                f'{quoted(one)} and {quoted(other)} are text, in which "9" comes after "10". '
                "Write number(…) around them."
            )
    elif (first_time := _time_in(one, home)) and (second_time := _time_in(other, home)):
        return orderable(first_time, second_time, home)
    elif _has_day_or_month_first(one) and _has_day_or_month_first(other) and one != other:
        raise TypeError(
            f"{quoted(one)} and {quoted(other)} are dates in which the day or the month may come "
            "first. Read them with instant(…) and a format."
        )
    return one, other


@lru_cache(maxsize=1024)  # one side of a comparison is usually the same from event to event
def _time_in(text: str, home: tzinfo) -> date | None:
    """The time that the text spells, or the date if it has no time of day."""
    if _starts_as_a_date(text) and not _NUMERAL.fullmatch(text):
        with suppress(ValueError):
            moment = instant(text, home)
            return moment if ":" in text or moment.time() != time() else moment.date()
    return None
