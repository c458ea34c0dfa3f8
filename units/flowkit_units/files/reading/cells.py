"""Reads the text of a CSV cell as the type that its column was given."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, tzinfo
from decimal import Decimal
from typing import Any, Literal

from flowkit import duration, from_json, instant

CellType = Literal[
    "str", "int", "float", "decimal", "bool", "datetime", "date", "duration", "json"
]  # fmt: skip

_LONGEST_INT = 4000  # digits; converting more takes quadratic time
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1"), True)
_TRUTHS |= dict.fromkeys(("false", "f", "no", "n", "0"), False)
_SPACES = " '\u00a0\u202f\u2019"
_NUMBERS = {
    mark: re.compile(
        rf"([-+]?)(\d*|[1-9]\d{{0,2}}(?:[{_SPACES}{other}]\d{{3}})+)(?:[{mark}](\d*))?([eE][-+]?\d{{1,4}})?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}
_DAY_COUNT = re.compile(r"[1-9]\d{0,6}([.,]\d+)?")
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_POINT_FOR_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_DECIMAL_COMMA = re.compile(r"\d\.\d{3}\.\d{3}|\d,(\d\d?|\d{4,})\s*$|\.\d{3},|^\W*0,\d")
"""Found only in numbers that are written the continental way, as 1.200.000 and 3,5 are."""
_PLAIN_READERS: dict[str, Callable[[str], Any]] = {"int": int, "float": float, "decimal": Decimal}
_PLAIN_CHARACTERS = re.compile(r"[-.0-9]*")
_LONGEST_PLAIN = 100


class Cells:
    """Numbers may be written either way, `1,234.5` or `1.234,5`, wherever only one way fits."""

    def __init__(self, zone: tzinfo, decimal_mark: str | None, delimiter: str) -> None:
        self._zone = zone
        self._marks = decimal_mark or ".,"
        # Spreadsheets separate by semicolons where the decimal mark is a comma.
        self.trusts_point = decimal_mark == "." or (not decimal_mark and delimiter != ";")
        """Whether `1.234` has a decimal point. If not, it needs `decimal_mark`. A column that
        shows a decimal comma, or points for thousands, ends the trust."""

    def reader(self, kind: CellType) -> Callable[[str], Any]:
        """An empty cell is null, unless it is text."""
        readers: dict[str, Callable[[str], Any]] = {
            "int": self._integer,
            "float": self._float,
            "decimal": lambda text: Decimal(self._number(text)),
            "bool": _truth,
            "datetime": self._moment,
            "date": lambda text: self._moment(text).date(),
            "duration": duration,
            "json": from_json,
        }
        if read := readers.get(kind):
            return lambda cell: read(text) if (text := cell.strip()) else None
        return str

    def column(self, kind: CellType, cells: list[str]) -> tuple[list[Any], dict[str, str]]:
        """The values of many cells at once, and what is wrong with those that have none."""
        if self._are_plain_numbers(kind, cells):
            read = _PLAIN_READERS[kind]
            with suppress(ValueError, ArithmeticError):
                return [read(cell) if cell else None for cell in cells], {}
        if self.trusts_point and self._marks != "." and kind in _PLAIN_READERS:
            self.trusts_point = not any(map(_DECIMAL_COMMA.search, cells))
        read, values, faults = self.reader(kind), {}, {}
        for cell in set(cells):
            try:
                values[cell] = read(cell)
            except ValueError as error:
                faults[cell] = str(error)
        return list(map(values.get, cells)), faults

    def _are_plain_numbers(self, kind: CellType, cells: list[str]) -> bool:
        """Whether Python either reads them as `reader` would, or refuses."""
        if kind not in _PLAIN_READERS or not _PLAIN_CHARACTERS.fullmatch(text := "".join(cells)):
            return False
        short = max(map(len, cells), default=0) <= _LONGEST_PLAIN
        return short and (self.trusts_point or "." not in text)

    def _moment(self, text: str) -> datetime:
        if _DAY_COUNT.fullmatch(text):
            raise ValueError(
                f'"{text}" is a spreadsheet\'s count of days, or else a time in early 1970. '
                'Save the column as dates, such as "2026-03-04".'
            )
        return instant(text, self._zone)

    def _integer(self, text: str) -> int:
        if text.isdecimal() and len(text) <= _LONGEST_INT:
            return int(text)
        if len(self._marks) > 1 and _POINT_FOR_THOUSANDS.fullmatch(text):
            raise _two_ways(text)  # 12.000 is as likely to be twelve thousand as twelve
        number = Decimal(self._number(text))
        if number.adjusted() >= _LONGEST_INT:
            raise ValueError(
                f'the number has over {_LONGEST_INT:,} digits. Use the type "decimal".'
            )
        if number != number.to_integral_value():
            raise ValueError(f'"{text}" is not a whole number. Use the type "float" or "decimal".')
        return int(number)

    def _float(self, text: str) -> float:
        number = float(spelt := self._number(text))
        if math.isinf(number) or (not number and Decimal(spelt)):
            size = "large" if number else "small"
            raise ValueError(f'"{text}" is too {size} for a float. Use the type "decimal".')
        return number

    def _number(self, text: str) -> str:
        """The number as Python spells it."""
        if self.trusts_point and _PLAIN_NUMBER.fullmatch(text):
            return text
        readings = {number for mark in self._marks if (number := _read_number(text, mark))}
        if len(readings) > 1:
            raise _two_ways(text)
        if not readings:
            raise ValueError(f'"{text}" is not a number.')
        return readings.pop()


def _two_ways(text: str) -> ValueError:
    return ValueError(f'"{text}" can be read two ways. Set "decimal_mark" to "." or ",".')


def _read_number(text: str, mark: str) -> str | None:
    found = _NUMBERS[mark].fullmatch(text.replace("\u2212", "-"))
    if not found or not (found[2] or found[3]):
        return None
    sign, whole, fraction, exponent = found.groups("")
    if exponent and whole and not whole.isdecimal():  # nobody groups thousands there
        return None
    return sign + re.sub(r"\D", "", whole) + (fraction and f".{fraction}") + exponent


def _truth(text: str) -> bool:
    if (truth := _TRUTHS.get(text.lower())) is None:
        raise ValueError(f'"{text}" is neither true nor false. Write true, false, yes, no, 1 or 0.')
    return truth
