"""What SqlQuery and DevoQuery share: named parameters in, and rows out."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from flowkit import (
    Call,
    CallError,
    Columns,
    Duration,
    Event,
    FieldNames,
    Templated,
    Values,
    events_of,
)
from flowkit_units.lists import listed

ROWS_PER_PAGE = 1024
PARAMETER = r"""(?<![\w:"'\]]):(?P<name>[^\W\d]\w*)"""

_TEMPLATE = re.compile(r"\{\{[^{}]*[A-Za-z][^{}]*\}\}")


class Query(Call):
    """A call whose outcome is any number of rows, and then an `end`."""

    query: str
    """The query. Write `:name`, without quotes, wherever a value goes."""
    params: dict[str, Templated] = {}
    """A template for each `:name`. A name that is not here is read from the event's fields."""
    carry: FieldNames = []
    """Fields of the incoming event to copy onto each row."""
    timeout: Duration | None = "30s"
    """How long to wait for the first rows, and for each further thousand."""

    outputs = ("out", "end")

    def problems(self) -> Iterable[tuple[str, str]]:
        yield from super().problems()
        if not self.query.strip():
            yield "query", "the query is empty."
        if template := _TEMPLATE.search(self.query):
            params = f'"params": {{"value": "{template[0]}"}}'
            advice = f"Write :value in its place, without quotes, and {params}."
            yield "query", f"a template would let an event rewrite the query. {advice}"

    def warnings(self) -> Iterable[tuple[str, str]]:
        yield from super().warnings()
        for name in self.params:
            if not re.search(rf":{re.escape(name)}\b", self.query):
                yield "params", f"the query has no :{name}."
        for _, name in re.findall(r"""(['"])%?:([^\W\d]\w*)%?\1""", self.query):
            yield "query", f":{name} is in quotes, so it is plain text and not a parameter."

    def open(self) -> None:
        super().open()
        self._params = {name: self.ctx.template(value) for name, value in self.params.items()}

    def parameter(self, name: str, event: Event) -> Any:
        if name in self._params:
            return self._params[name].render(event)
        if name not in event:
            message = (
                f'the query has :{name}, which is neither in "params" nor a field of the event'
            )
            raise CallError(message, permanent=True)
        return event[name]

    def carried(self, event: Event) -> Event:
        return {name: event[name] for name in listed(self.carry)}

    def streamed(self, event: Event, count: int) -> None:
        super().streamed(event, count)
        self.ctx.emit("end", {**event, "rows": count})


def as_columns(names: Sequence[str], rows: Sequence[Sequence[Any]], carried: Event) -> Columns:
    """Empty if there are no rows. Refuses names that would overwrite each other even then."""
    for name, count in Counter([*names, *carried]).items():
        if count > 1:
            clash = "a column and a carried field" if name in carried else f"{count} columns"
            message = f'the result has {clash} named "{name}". Rename one with AS.'
            raise CallError(message, permanent=True)
    if not rows:
        return {}
    columns = dict(zip(names, map(Values, zip(*rows, strict=True)), strict=True))
    return columns | {name: Values([value] * len(rows)) for name, value in carried.items()}


def as_events(names: Sequence[str], rows: Sequence[Sequence[Any]], carried: Event) -> list[Event]:
    columns = as_columns(names, rows, carried)
    return (
        events_of(columns, zip(*columns.values(), strict=True)) if names else [carried] * len(rows)
    )
