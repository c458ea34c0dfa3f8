"""Warnings about expressions that are valid, but seldom mean what their author meant."""

import re
from collections.abc import Iterator

from flowkit.cron.days import Month, MonthDay
from flowkit.cron.english import ORDINALS, listed
from flowkit.cron.expression import Expression
from flowkit.cron.fields import DAY, HOUR, MINUTE, MONTH_NAMES, SECOND, WEEKDAY_NAMES

_OPEN_STEP = re.compile(r"(?:\*|[0-9]*)/([0-9]+)")
_COMMON_YEAR = 2001


def pitfalls(expression: Expression, from_interval: bool) -> list[str]:
    return [
        *_not_the_nth_weekday(expression),
        *_skipped_months(expression, from_interval),
        *_uneven_steps(expression),
    ]


def _not_the_nth_weekday(expression: Expression) -> Iterator[str]:
    dates = expression.dates
    if not dates.either or any(day.nth or day.last for day in dates.weekdays):
        return
    numbers = sorted(day.number for day in dates.weekdays)
    names = listed([WEEKDAY_NAMES[number] for number in numbers])
    for nth, first in enumerate((1, 8, 15, 22), start=1):
        if dates.days == set(map(MonthDay, range(first, first + 7))):
            instead = ",".join(f"{number}#{nth}" for number in numbers)
            yield (
                f'"{expression.text}" is not the {ORDINALS[nth]} {names} of the month: it fires on '
                f'days {first} to {first + 6}, and on every {names}. Write "*" as the day and '
                f'"{instead}" as the weekday.'
            )


def _skipped_months(expression: Expression, from_interval: bool) -> Iterator[str]:
    dates = expression.dates
    if dates.either or any(day.from_end or day.clamped for day in dates.days):
        return
    earliest = min(dates.days)
    short = [m for m in dates.months if Month.of(_COMMON_YEAR, m).length < earliest.number]
    if not short or dates.months == (2,):  # 29 February alone is meant
        return
    months = listed([MONTH_NAMES[month - 1] for month in short])
    if earliest.number == 29:
        months += " outside leap years"
    if from_interval:
        subject, instead = f"monthly on day {earliest.number}", '"day": "last"'
    else:
        subject, instead = f'"{expression.text}"', '"LW"' if earliest.nearest_weekday else '"L"'
    yield f"{subject} skips {months}. For the end of each month, write {instead}."


def _uneven_steps(expression: Expression) -> Iterator[str]:
    for field, period in ((SECOND, "minute"), (MINUTE, "hour"), (HOUR, "day"), (DAY, "month")):
        text = expression.written[field.name]
        step = int(match[1]) if (match := _OPEN_STEP.fullmatch(text)) else 1
        # 31 is prime, so every step but 1 is uneven over a month, as it should be.
        if (field.high - field.low + 1) % step:
            yield (
                f'"{text}" in {field.name}s restarts each {period}, so its ticks are not always '
                f'{step} {field.name}s apart. For that, write {{"every": "{step}{field.unit}"}}.'
            )
