"""A stretch of time whose ticks another process can make."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from flowkit import Event
from flowkit_units.time.series import Cursor, Request, Series, TickRules
from flowkit_units.time.tick_events import TickFields


class TickShard(NamedTuple):
    rules: TickRules
    request: Request
    names: TickFields
    start: Cursor
    end: Cursor

    def read(self) -> Iterator[list[Event]]:
        series = Series(self.rules, self.request, replace(self.start))
        while self.end.previous and (ticks := series.take(self.end.previous)):
            yield self.names.events(ticks, self.request.fields)


def shard_from(
    series: Series, names: TickFields, start: Cursor, size: int, now: datetime
) -> TickShard | None:
    """About `size` ticks that are due. Walking over them costs a fraction of making events."""
    scout = Series(series.rules._replace(fired=None), series.request, replace(start, awaited=None))
    while scout.cursor.counter - start.counter < size and scout.take(now):
        pass
    if scout.cursor.counter == start.counter:
        return None
    return TickShard(scout.rules, series.request, names, replace(start), scout.cursor)
