"""The less regular ways in which people write a time. Ambiguous ones are refused."""

import re
from datetime import datetime, tzinfo
from decimal import Decimal
from typing import Any

from flowkit.values.zones import with_abbreviation

_LONGEST = 100
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_MONTH = r"(?P<month>[a-z]{3,9})\.?"
_DATES = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    rf"{_WEEKDAY}{_DAY}[-/ ]{_MONTH},?[-/ ](?P<year>\d{{4}})",
    rf"{_WEEKDAY}{_MONTH} {_DAY},? (?P<year>\d{{4}})",
)
_TIME_OF_DAY = (
    r"(?P<hour>\d\d?)(?P<colon>[:.])(?P<minute>\d\d)"
    r"(?:(?P=colon)(?P<second>\d\d(?:[.,]\d+)?))? ?(?P<half>[ap]m)?"
)
_ZONE = (
    r" ?(?:(?:utc|gmt)?(?P<offset>[+-]\d\d(?::?\d\d)?)(?: [a-z]{3,5})?"
    r"|(?P<abbreviation>z|ut|[a-z]{3,5}))?"
)
_SPELLINGS = (
    *(rf"{day}(?:(?:[t:_]|,? (?:at )?){_TIME_OF_DAY})?{_ZONE}" for day in _DATES),
    rf"{_WEEKDAY}{_MONTH} {_DAY} {_TIME_OF_DAY}{_ZONE} (?P<year>\d{{4}})",  # as `date` prints it
)
# The rest of ISO 8601. An hour alone takes no negative offset, since "10-15" may be a time of day.
_ISO_CLOCK = r"\d\d(?:z|\+[\d:]+)?|\d\d:?\d\d(?::?\d\d(?:[.,:]\d+)?)? ?(?:z|[+-][\d:.]+)?"
_ISO = rf"(?:\d{{4}}-\d\d-\d\d|\d{{8}}|\d{{4}}-?w\d\d-?\d)(?:[t ](?:{_ISO_CLOCK}))?|\d{{4}}-?w\d\d"

# A day of the year, or a month alone, which `fromisoformat` does not read.
_RARE_ISO = rf"(?P<date>\d{{4}}-(?:\d{{3}}|\d\d$))(?P<time>[t ](?:{_ISO_CLOCK}))?"


def read_spelling(written: str, zone: tzinfo) -> datetime | Decimal | None:
    """The time, or the epoch number, that the text spells. None if it spells neither."""
    if len(written) > _LONGEST:
        return None
    text = " ".join(written.lower().split())
    _refuse_ambiguous(written, text)
    try:
        if re.fullmatch(_ISO, text):
            return datetime.fromisoformat(text.upper())
        if re.fullmatch(r"(19|20)\d{12}", text):
            return datetime.fromisoformat(f"{text[:8]}T{text[8:]}")
        if rare := re.fullmatch(_RARE_ISO, text):
            return datetime.fromisoformat(
                _calendar_date(rare["date"]) + (rare["time"] or "").upper()
            )
        if re.fullmatch(r"-?\d+(\.\d+)?", text):
            return Decimal(text)
        for pattern in _SPELLINGS:
            if match := re.fullmatch(pattern, text):
                return _assemble(match.groupdict(), zone)
    except ValueError as error:
        raise ValueError(f'"{written}" is not a time: {error}.') from None
    return None


def _calendar_date(text: str) -> str:
    import pendulum

    try:
        return str(pendulum.parse(text, exact=True))
    except ValueError:
        raise ValueError("there is no such date") from None


def _refuse_ambiguous(written: str, text: str) -> None:
    if re.match(r"\d\d?[-/.]\d\d?[-/.]\d\d", text):
        fault = "the day or the month may come first. Write year-month-day, or give a format"
    elif re.fullmatch(r"\d\d?(:\d\d|\.[0-5]\d)(:[\d.]+)? ?([ap]m|z)?", text):
        fault = 'it has no date. Write it like "2026-03-04 12:30"'
    elif re.fullmatch(r"(19|20)\d\d(\.?(0[1-9]|1[0-2])([0-3]\d[0-2]\d[0-5]\d)?)?", text):
        fault = 'it may be a date or epoch time. Write it like "2026-03-04", or give a format'
    else:
        return
    raise ValueError(f'"{written}" is ambiguous: {fault}.')


def _assemble(parts: dict[str, Any], zone: tzinfo) -> datetime | None:
    month = parts["month"]
    if month.isalpha():
        month = next((n for n, name in enumerate(_MONTHS, 1) if name.startswith(month)), None)
    if month is None or (parts["offset"] and not parts["hour"]):
        return None
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        if hour > 12:
            return None
        hour = hour % 12 + (12 if parts["half"] == "pm" else 0)
    day = f"{parts['year']}-{int(month):02}-{int(parts['day']):02}"
    clock = f"{hour:02}:{parts['minute'] or '00'}:{parts['second'] or '00'}"
    moment = datetime.fromisoformat(f"{day}T{clock}{parts['offset'] or ''}")
    if moment.tzinfo or not parts["abbreviation"]:
        return moment
    return with_abbreviation(moment, parts["abbreviation"], zone)
