"""The dialects, and how to tell them apart."""

import re
from contextlib import suppress
from typing import NamedTuple

from flowkit.cron.days import Weekday, read_weekdays
from flowkit.cron.fields import WEEKDAY_FROM_0, WEEKDAY_FROM_1, WEEKDAY_NAMES, Field
from flowkit.values import did_you_mean


class Dialect(NamedTuple):
    name: str
    layouts: tuple[tuple[str, ...], ...]  # the names of its fields, for each length it allows
    weekday: Field
    one_day_field: bool = False  # the day and the weekday may not both be set


_FIVE = ("minute", "hour", "day", "month", "weekday")
UNIX = Dialect("unix", (_FIVE,), WEEKDAY_FROM_0)
QUARTZ = Dialect("quartz", (("second", *_FIVE), ("second", *_FIVE, "year")), WEEKDAY_FROM_1, True)
SPRING = Dialect("spring", (("second", *_FIVE),), WEEKDAY_FROM_0)
AWS = Dialect("aws", ((*_FIVE, "year"),), WEEKDAY_FROM_1, True)
CRONITER = Dialect(
    "croniter", (_FIVE, (*_FIVE, "second"), (*_FIVE, "second", "year")), WEEKDAY_FROM_0
)
DIALECTS = {dialect.name: dialect for dialect in (UNIX, QUARTZ, SPRING, AWS, CRONITER)}


def dialect_named(name: object) -> Dialect:
    found = DIALECTS.get(str(name).strip().lower())
    if found is None:
        hint = did_you_mean(str(name), list(DIALECTS)) or f" Write one of: {', '.join(DIALECTS)}."
        raise ValueError(f'unknown dialect "{name}".{hint}')
    return found


def detect(parts: list[str]) -> Dialect:
    """The dialect that the fields' shape shows. Raises ValueError rather than guess a weekday."""
    if len(parts) == 5:
        return UNIX
    if len(parts) == 7:
        return _with_year(QUARTZ, parts)
    if len(parts) != 6:
        raise ValueError(
            f'"{" ".join(parts)}" has {count_fields(parts)}, but cron has 5 ({" ".join(_FIVE)}), '
            'or 6 or 7 with seconds or a year. "0 9 * * MON-FRI" is 09:00 on weekdays.'
        )
    if re.search("[0-9]{4}", parts[5]) or "?" in (parts[2], parts[4]):
        return _with_year(AWS, parts)
    if parts[3] == "?":
        return _quartz_or_spring(parts[5])
    return QUARTZ if parts[5] == "?" else SPRING


def count_fields(parts: list[str]) -> str:
    return "1 field" if len(parts) == 1 else f"{len(parts)} fields"


def _quartz_or_spring(weekday: str) -> Dialect:
    from_1, from_0 = _reading(weekday, WEEKDAY_FROM_1), _reading(weekday, WEEKDAY_FROM_0)
    if from_1 and from_0 and from_1 != from_0:
        raise ValueError(
            f'weekday "{weekday}" is {_in_names(from_1)} in Quartz but {_in_names(from_0)} in '
            'Spring. Write the day names that you mean, or set dialect to "quartz" or "spring".'
        )
    return SPRING if from_0 and not from_1 else QUARTZ


def _with_year(dialect: Dialect, parts: list[str]) -> Dialect:
    weekday = parts[-2]
    from_1, from_0 = _reading(weekday, WEEKDAY_FROM_1), _reading(weekday, WEEKDAY_FROM_0)
    if "?" not in parts and from_1 and from_0 and from_1 != from_0:
        raise ValueError(
            f'weekday "{weekday}" is {_in_names(from_1)} in Quartz and AWS but '
            f"{_in_names(from_0)} in other parsers that take a year. "
            f'Write the day names that you mean, or set dialect to "{dialect.name}".'
        )
    return dialect


def _reading(text: str, field: Field) -> frozenset[Weekday] | None:
    with suppress(ValueError):
        return read_weekdays(text, field)
    return None


def _in_names(weekdays: frozenset[Weekday]) -> str:
    return ",".join(
        WEEKDAY_NAMES[day.number][:3].upper() + (f"#{day.nth}" if day.nth else "L" * day.last)
        for day in sorted(weekdays, key=str)
    )
