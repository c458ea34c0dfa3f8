"""The `croniter` dialect. croniter says what each field means, and flowkit finds the instants,
since croniter's own iteration is slow, and wrong where the clocks change."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from flowkit.cron.days import Dates, MonthDay, Weekday
from flowkit.cron.fields import DAY, HOUR, MINUTE, MONTH, SECOND, YEAR, Field

_RANDOM = re.compile(r"r([(/].*)?", re.IGNORECASE)


class Expanded(NamedTuple):
    parts: list[str]
    """The fields as written, or those that a macro stands for."""
    seconds: tuple[int, ...]
    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    dates: Dates


def expand(text: str, hash_id: str | None) -> Expanded:
    """Raises ValueError. With no `hash_id`, the text itself settles what each `H` is."""
    from croniter import croniter

    if any(map(_RANDOM.fullmatch, text.split())):
        raise ValueError(f'in "{text}", "R" would be drawn anew at each restart. Write "H".')
    if hash_id is None and not text.startswith("@"):  # an id also moves a macro off the hour
        hash_id = text.lower()
    try:
        read = croniter(text, 0, hash_id=hash_id)
    except ValueError as error:
        reason = str(error).replace(f"[{text}] ", "it ").rstrip(". ")
        raise ValueError(f'croniter cannot read "{text}": {reason}.') from None
    minutes, hours, days, months, weekdays, *more = read.expanded
    seconds, years = more[0] if more else [0], more[1] if more[1:] else ["*"]
    nth, nearest = read.nth_weekday_of_month, read.nearest_weekday
    dates = Dates(
        frozenset(_days(days, nearest)),
        frozenset(_weekdays(weekdays, nth)),
        either=not ("*" in days or "*" in weekdays or nth or nearest),
        months=_values(months, MONTH),
        years=None if "*" in years else _values(years, YEAR),
    )
    times = _values(seconds, SECOND), _values(minutes, MINUTE), _values(hours, HOUR)
    return Expanded(list(read.expressions), *times, dates)


def _values(listed: list[Any], field: Field) -> tuple[int, ...]:
    return field.values("*") if "*" in listed else tuple(sorted(listed))


def _days(listed: list[Any], nearest: set[int]) -> Iterable[MonthDay]:
    if nearest:
        return (MonthDay(day, nearest_weekday=True, clamped=True) for day in nearest)
    numbers = _values([day for day in listed if day != "l"], DAY)
    return [*map(MonthDay, numbers), *[MonthDay(0, from_end=True)] * ("l" in listed)]


def _weekdays(listed: list[Any], nth: dict[Any, set[Any]]) -> Iterable[Weekday]:
    if not nth:
        return map(Weekday, range(7) if "*" in listed else listed)
    return (
        Weekday(number, last=True) if place == "l" else Weekday(number, place)
        for day, places in nth.items()
        for number in (range(7) if day == "*" else [day])
        for place in places
    )
