"""Cron text becomes an `Expression`: the dates it names, and the times on each of them."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from msgspec import Struct

from flowkit.cron.croniter_fields import expand
from flowkit.cron.days import Dates, read_days, read_weekdays
from flowkit.cron.dialects import AWS, CRONITER, UNIX, Dialect, count_fields, detect
from flowkit.cron.fields import HOUR, MINUTE, MONTH, SECOND, YEAR
from flowkit.values import FlowError, Problem, did_you_mean

MAX_LENGTH = 1000  # characters; every value of every field but the year, listed, takes about 550
MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_AWS_WRAPPER = re.compile(r"cron\((.*)\)", re.IGNORECASE)
_HASHED = re.compile(r"h([(/].*)?", re.IGNORECASE)
_OTHER_FORMS = {
    r"@reboot": "names no time. To act once when a flow starts, use a Tick.",
    r"@every|rate\(": 'is not cron. For a steady interval, write {"every": "5m"}.',
    r"(CRON_)?TZ=": 'starts with a zone. Give that as "timezone".',
}
_UNSET = ("*", "?")


class Expression(Struct, frozen=True, eq=False):
    text: str
    dialect: Dialect
    written: dict[str, str]  # each field's text, by the field's name
    seconds: tuple[int, ...]
    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    dates: Dates

    @property
    def follows_real_time(self) -> bool:
        """Vixie cron's test: does it mean "every so often", rather than times of day?"""
        open_starts = "*", "/", "0/", "h/"
        return any(self.written[name].startswith(open_starts) for name in ("minute", "hour"))


@lru_cache(maxsize=1024)
def parse(text: str, dialect: Dialect | None = None, hash_id: str | None = None) -> Expression:
    """Read an expression. Raises ValueError: a FlowError, where there can be several problems."""
    text = " ".join(text.split())
    if len(text) > MAX_LENGTH:
        raise ValueError(
            f"the cron expression has {len(text):,} characters, and the limit is {MAX_LENGTH:,}. "
            "Use ranges and steps, or several schedules."
        )
    for start, advice in _OTHER_FORMS.items():
        if re.match(start, text, re.IGNORECASE):
            raise ValueError(f'"{text}" {advice}')
    expression = _by_croniter(text, hash_id) if dialect is CRONITER else _by_fields(text, dialect)
    if not expression.dates.exist():
        raise ValueError(
            f'"{expression.text}" can never fire: no date matches its day, month, weekday and year '
            'together. For the last day of a month, write "L".'
        )
    return expression


def _by_croniter(text: str, hash_id: str | None) -> Expression:
    parts, seconds, minutes, hours, dates = expand(text, hash_id)
    return Expression(text, CRONITER, _name_fields(parts, CRONITER), seconds, minutes, hours, dates)


def _by_fields(text: str, dialect: Dialect | None) -> Expression:
    if wrapped := _AWS_WRAPPER.fullmatch(text):
        text, dialect = wrapped[1].strip(), dialect or AWS
    parts = (_expand_macro(text, dialect) if text.startswith("@") else text).split()
    if any(map(_HASHED.fullmatch, parts)):
        raise ValueError(f'"{text}" has an "H". For that, set dialect to "croniter".')
    dialect = dialect or detect(parts)
    written = _name_fields(parts, dialect)
    values = _read_fields(written, dialect)
    either = dialect is UNIX and not any(written[n].startswith(_UNSET) for n in ("day", "weekday"))
    dates = Dates(values["day"], values["weekday"], either, values["month"], values["year"])
    return Expression(
        text, dialect, written, values["second"], values["minute"], values["hour"], dates
    )


def _expand_macro(text: str, dialect: Dialect | None) -> str:
    if text.lower() not in MACROS:
        hint = did_you_mean(text, list(MACROS)) or f" Write one of: {', '.join(MACROS)}."
        raise ValueError(f'unknown macro "{text}".{hint}')
    if dialect not in (None, UNIX):
        raise ValueError(f'"{text}" is unix cron. Set dialect to "unix", or leave it out.')
    return MACROS[text.lower()]


def _name_fields(parts: list[str], dialect: Dialect) -> dict[str, str]:
    for layout in dialect.layouts:
        if len(layout) == len(parts):
            return {"second": "0", "year": "*", **dict(zip(layout, parts, strict=True))}
    wanted = " or ".join(f"{len(layout)} ({' '.join(layout)})" for layout in dialect.layouts)
    raise ValueError(
        f'"{" ".join(parts)}" has {count_fields(parts)}, but {dialect.name} cron has {wanted}.'
    )


def _read_fields(written: dict[str, str], dialect: Dialect) -> dict[str, Any]:
    readers: dict[str, Callable[[str], object]] = {
        "second": SECOND.values,
        "minute": MINUTE.values,
        "hour": HOUR.values,
        "day": read_days,
        "month": MONTH.values,
        "weekday": partial(read_weekdays, field=dialect.weekday),
        "year": lambda text: None if text == "*" else YEAR.values(text),
    }
    values, messages = {}, []
    for name, read in readers.items():
        try:
            values[name] = read(written[name])
        except ValueError as error:
            messages.append(f'{name} "{written[name]}" ({dialect.name} cron): {error}')
    if dialect.one_day_field:
        messages += _day_field_clash(written["day"], written["weekday"], dialect)
    if messages:
        raise FlowError([Problem("", message) for message in messages])
    return values


def _day_field_clash(day: str, weekday: str, dialect: Dialect) -> list[str]:
    if day == weekday == "?":
        return ['the day and the weekday are both "?". Write "*" in one of them.']
    if day in _UNSET or weekday in _UNSET:
        return []
    return [
        f'{dialect.name} cron takes a day ("{day}") or a weekday ("{weekday}"), not both. '
        'Write "?" in one of them; "MON#1" is the first Monday of a month.'
    ]
