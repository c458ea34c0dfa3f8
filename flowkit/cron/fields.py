"""The syntax that all cron fields share: numbers, names, ranges, steps and lists."""

import re

from msgspec import Struct

from flowkit.values import did_you_mean

# Spelt out, because the `calendar` module's names follow the machine's locale.
MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
WEEKDAY_NAMES = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")

_TERM = re.compile(
    r"(?:\*|(?P<first>[0-9A-Za-z]+)(?:-(?P<last>[0-9A-Za-z]+))?|(?=/))(?:/(?P<step>[0-9]+))?"
)


def name_index(word: str, names: tuple[str, ...]) -> int | None:
    """Where a name, whole or cut to three letters or more, stands in `names`."""
    if len(word) < 3:
        return None
    return next((i for i, name in enumerate(names) if name.lower().startswith(word.lower())), None)


class Field(Struct, frozen=True):
    """One position of a cron expression. Its methods raise ValueError on bad text."""

    name: str
    low: int
    high: int
    cycle: int | None  # how many values pass before they repeat; years never do
    names: tuple[str, ...] = ()
    unit: str = ""  # its letter in a duration

    def values(self, text: str) -> tuple[int, ...]:
        """The values that a whole field names, ascending."""
        return tuple(sorted({value for term in text.split(",") for value in self.expand(term)}))

    def expand(self, term: str) -> list[int]:
        """The values that one item of a list names."""
        match = _TERM.fullmatch(term)
        if match is None:
            raise ValueError(self._unreadable(term))
        first, last = self.low, self.high
        if match["first"]:
            first = self.value(match["first"])
            if match["last"] or not match["step"]:
                last = self.value(match["last"] or match["first"])
        step = self._step(match["step"] or "1")
        if self.cycle is None:
            if last < first:
                raise ValueError(f'the range runs backwards. Write "{last}-{first}".')
            return list(range(first, last + 1, step))
        if last < first:
            last += self.cycle
        return [self.wrap(value) for value in range(first, last + 1, step)]

    def wrap(self, value: int) -> int:
        """A value past the end of the cycle, brought back into it: weekday 7 is weekday 0."""
        return (value - self.low) % self.cycle + self.low if self.cycle else value

    def value(self, word: str) -> int:
        """One number or name."""
        if word.isascii() and word.isdigit():
            if self.low <= int(word) <= self.high:
                return int(word)
            raise ValueError(f"{word} is out of range. Write {self._choices()}.")
        index = name_index(word, self.names)
        if index is None:
            hint = did_you_mean(word, self.names) or f" Write {self._choices()}."
            raise ValueError(f'"{word}" is not a valid {self.name}.{hint}')
        return self.low + index

    def _step(self, digits: str) -> int:
        step, longest = int(digits), self.cycle or self.high - self.low
        if step == 0:
            raise ValueError("a step of 0 never moves. Write 1 or more.")
        if step > longest:
            every = f'"{step}{self.unit}"' if self.unit else "a duration"
            raise ValueError(
                f"a step of {step} is longer than the field, which has {longest} values. "
                f'For a steady interval, write {{"every": {every}}}.'
            )
        return step

    def _choices(self) -> str:
        numbers = f"{self.low} to {self.high}"
        if not self.names:
            return numbers
        return f"{numbers} ({self.low} is {self.names[0]}) or a name"

    def _unreadable(self, term: str) -> str:
        if not term:
            return "the list has an empty item. Remove the extra comma, or the space after it."
        if term == "?":
            return '"?" stands only alone, in the day or weekday field. Write "*".'
        low = self.low
        return (
            f'cannot read "{term}". Write "*", a value ({self._choices()}), '
            f'a range ("{low}-{low + 4}"), a step ("*/2") or a list of them.'
        )


SECOND = Field("second", 0, 59, 60, unit="s")
MINUTE = Field("minute", 0, 59, 60, unit="m")
HOUR = Field("hour", 0, 23, 24, unit="h")
DAY = Field("day", 1, 31, 31, unit="d")
MONTH = Field("month", 1, 12, 12, MONTH_NAMES)
WEEKDAY_FROM_0 = Field("weekday", 0, 7, 7, WEEKDAY_NAMES, unit="d")
WEEKDAY_FROM_1 = Field("weekday", 1, 7, 7, WEEKDAY_NAMES, unit="d")
YEAR = Field("year", 1970, 9999, None)
