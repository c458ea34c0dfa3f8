"""Lengths of time, as people and ISO 8601 write them."""

import re
from datetime import timedelta
from decimal import Decimal
from functools import lru_cache

from flowkit.values.problems import quoted

_LONGEST = 100
_UNITS = {
    "week": (timedelta(weeks=1), "w wk wks"),
    "day": (timedelta(days=1), "d"),
    "hour": (timedelta(hours=1), "h hr hrs"),
    "minute": (timedelta(minutes=1), "m min mins"),
    "second": (timedelta(seconds=1), "s sec secs"),
    "millisecond": (timedelta(milliseconds=1), "ms"),
    "microsecond": (timedelta(microseconds=1), "us µs"),
}
_MICROSECONDS = {
    spelling: length // timedelta(microseconds=1)
    for name, (length, short) in _UNITS.items()
    for spelling in (name, f"{name}s", *short.split())
}
_NUMBER = r"(?:[0-9]++(?:\.[0-9]++)?|\.[0-9]++)"
_WHOLE = r"([0-9]{1,8})([a-z]+)"
_PART = rf"({_NUMBER})\s*([a-zµ]++)(?:\s*,|\s+and\b)?\s*"
_ISO = "p(?:{0}w)?(?:{0}d)?(?:t(?=.)(?:{0}h)?(?:{0}m)?(?:{0}s)?)?".format(f"({_NUMBER})")
_CALENDAR = r"p[^t]*[0-9][ym].*|.*[0-9]\s*(?:y|yrs?|years?|mos?|months?)(?![a-z]).*"
_EXAMPLES = 'Write it like "250ms", "90s", "1h30m", "2d" or "PT5M".'


def duration(value: str | timedelta) -> timedelta:
    """Read "90s", "1h30m", "2 days" or "PT5M". A day is 24 hours."""
    if isinstance(value, timedelta):
        if value.days < 0:
            raise ValueError(f"a duration cannot be negative, and this is {in_words(value)}.")
        return value
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        text = str(value).strip()
        if len(text) <= _LONGEST:
            return _read(text)
        raise ValueError(f"{quoted(text)} is not a duration. {_EXAMPLES}")
    raise ValueError(f"a value of type {type(value).__name__} is not a duration. {_EXAMPLES}")


@lru_cache(maxsize=1024)
def _read(text: str) -> timedelta:
    # A template may give each event another duration, so the commonest spelling is tried first.
    if (whole := re.fullmatch(_WHOLE, text)) and whole[2] in _MICROSECONDS:
        return timedelta(0, 0, int(whole[1]) * _MICROSECONDS[whole[2]])
    parts = _parts(text.lower())
    if not parts or re.fullmatch(rf"{_NUMBER}\s*M", text):
        raise ValueError(f'"{text}" {_fault(text)}')
    total = sum(Decimal(number) * _MICROSECONDS[unit] for number, unit in parts)
    try:
        return timedelta(microseconds=round(total))
    except OverflowError:
        raise ValueError(f'"{text}" is too long: the most is {timedelta.max.days}d.') from None


def _parts(text: str) -> list[tuple[str, str]]:
    """Each number with its unit; nothing if the text is not a duration."""
    if iso := re.fullmatch(_ISO, text.replace(",", ".")):
        return [(n, unit) for n, unit in zip(iso.groups(), "wdhms", strict=True) if n]
    parts = re.findall(_PART, text) if re.fullmatch(f"(?:{_PART})+", text) else []
    return parts if all(unit in _MICROSECONDS for _, unit in parts) else []


def _fault(text: str) -> str:
    if re.fullmatch(_NUMBER, text):
        return f'has no unit. Write "{text}s", "{text}m" or "{text}h".'
    if text.startswith("-"):
        return "is negative. A duration is zero or more."
    if re.fullmatch(rf"{_NUMBER}\s*M", text):
        return f'could be minutes or months. Write "{text.lower()}" for minutes, or count days.'
    if re.fullmatch(_CALENDAR, text.lower()):
        return 'counts months or years, whose length varies. Write days, such as "30d".'
    return f"is not a duration. {_EXAMPLES}"


def _split(delta: timedelta) -> tuple[int, int, int, str]:
    """Days, hours, minutes, and seconds with their exact fraction, without the sign."""
    delta = abs(delta)
    minutes, seconds = divmod(delta.seconds, 60)
    exact = f"{seconds}.{delta.microseconds:06}".rstrip("0").rstrip(".")
    return delta.days, minutes // 60, minutes % 60, exact


def duration_text(delta: timedelta) -> str:
    """ISO 8601, such as "P1DT2H30M", exact to the microsecond."""
    days, *clock = _split(delta)
    time = "".join(f"{n}{unit}" for n, unit in zip(clock, "HMS", strict=True) if n not in (0, "0"))
    text = (f"{days}D" if days else "") + (f"T{time}" if time else "")
    return f"{'-' if delta.days < 0 else ''}P{text or 'T0S'}"


def in_words(delta: timedelta) -> str:
    """For people: "3 hours 2 minutes". Fractions show only in less than a minute."""
    days, hours, minutes, seconds = _split(delta)
    shown = int(float(seconds)) if days or hours or minutes else round(float(seconds), 3)
    amounts = {"day": days, "hour": hours, "minute": minutes, "second": shown}
    words = [f"{n:,.12g} {unit}{'' if n == 1 else 's'}" for unit, n in amounts.items() if n]
    return ("-" if delta.days < 0 and words else "") + (" ".join(words) or "0 seconds")
