from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, Literal

from flowkit import Event, FieldName, Pattern, Unit, Zone, did_you_mean, from_json, zone
from flowkit_units.files.reading.cells import Cells, CellType


class Parse(Unit):
    """Read the text of a field, as JSON or by a regular expression, and add what it holds.

    A parsed field replaces one of the same name. Use `into` to keep both.
    """

    field: FieldName = "line"
    """The field with the text."""
    format: Literal["json", "regex"] | None = None
    """By default `regex` if there is a `pattern`, and otherwise `json`."""
    pattern: str | None = None
    """A regular expression, found anywhere in the text. Each named group, as in
    `(?P<status>\\d+)`, becomes a field, which is null if the group took no part."""
    types: dict[str, CellType] = {}
    """The type of each group that is not text. An empty match, or `-`, is then null."""
    decimal_mark: Literal[".", ","] | None = None
    """Settles numbers that could be read two ways, such as `1,234`."""
    timezone: Zone | None = None
    """The zone of times that have no offset. By default FLOWKIT_TIMEZONE, else UTC."""
    into: FieldName | None = None
    """A field for the whole result, which may then be any JSON value."""

    needs_clock = False

    def stateless(self) -> bool:
        return True

    def problems(self) -> Iterable[tuple[str, str]]:
        if self.pattern is None:
            if self.format == "regex":
                yield "pattern", 'the format "regex" needs one, such as "(?P<status>\\\\d+)".'
            elif self.types:
                yield "types", 'is for the groups of a "pattern". JSON has its own types.'
        elif self.format == "json":
            yield "pattern", 'is for the format "regex", and this has "json".'
        else:
            yield from self._pattern_problems(self.pattern)

    def _pattern_problems(self, pattern: str) -> Iterable[tuple[str, str]]:
        try:
            groups = Pattern(pattern).names
        except ValueError as error:
            yield "pattern", str(error)
            return
        if not groups:
            yield "pattern", "has no named group to make a field of. Write (?P<name>…)."
        for name in self.types:
            if name not in groups:
                yield f"types.{name}", f"the pattern has no such group.{did_you_mean(name, groups)}"

    def open(self) -> None:
        cells = Cells(zone(self.timezone), self.decimal_mark, delimiter="")
        self._readers = [
            (name, lru_cache(64)(cells.reader(kind)))  # a log repeats its times and its codes
            for name, kind in self.types.items()
            if kind != "str"
        ]
        if self.pattern:
            pattern = Pattern(self.pattern)
            self._search, self._with_groups = pattern.search, _merger(pattern.names)

    def batch_in(self, events: list[Event]) -> None:
        read, field, into = self._groups if self.pattern else self._json, self.field, self.into
        parsed = []
        for event in events:
            try:
                text = event[field]
                if not isinstance(text, str):
                    raise TypeError(f'"{field}" does not hold text.')
                parsed.append({**event, into: read({}, text)} if into else read(event, text))
            except (LookupError, ValueError, TypeError, ArithmeticError) as error:
                self.ctx.fail(event, error, "in")
        self.ctx.emit_batch("out", parsed)

    def _json(self, event: Event, text: str) -> Any:
        value = from_json(text, self.ctx.limits.nesting)
        if self.into:
            return value
        if not isinstance(value, dict):
            raise ValueError('the JSON is not an object. Set "into" to take any value.')
        return event | value

    def _groups(self, event: Event, text: str) -> Event:
        found = self._search(text)
        if found is None:
            raise ValueError(f'"{self.field}" does not match the pattern.')
        parsed = self._with_groups(event, found.groups())
        try:
            for name, read in self._readers:
                cell = parsed[name]
                parsed[name] = None if cell is None or cell == "-" else read(cell)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        return parsed


def _merger(names: Mapping[str, int]) -> Callable[[Event, tuple[Any, ...]], Event]:
    """Adds the named groups to an event. A dict display is three times as quick as `zip`."""
    fields = ", ".join(f"{name!r}: groups[{number - 1}]" for name, number in names.items())
    return eval(f"lambda event, groups: {{**event, {fields}}}")  # type: ignore[no-any-return]
