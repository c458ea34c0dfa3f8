"""What the history stores for a range of ticks: enough to make them again, whatever is edited."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple

from flowkit import Event
from flowkit_units.time.tick_events import TickFields, Ticks
from flowkit_units.time.timetable import MICROSECOND, Timetable


class Recipe(NamedTuple):
    timetable: tuple[Any, str | None, str | None]
    anchor: datetime
    names: tuple[str | None, str | None, str | None]
    fields: Event
    counter: int
    previous: datetime | None

    def ticks(self, start: datetime, last: datetime, skip: int) -> Iterator[tuple[datetime, Event]]:
        """Those from `start` to `last`, both included, less the first `skip`."""
        timetable, counter, previous = Timetable(*self.timetable), self.counter, self.previous
        if skip:  # an instant may have several ticks, so this goes to the last one that is skipped
            at = timetable.end_of(skip, start, last + MICROSECOND, self.anchor) - MICROSECOND
            if passed := timetable.count(start, at, self.anchor):
                start, previous = at, timetable.before(at, self.anchor)
                counter, skip = counter + passed, skip - passed
        return islice(self._walk(timetable, start, last, counter, previous), skip, None)

    def _walk(
        self,
        timetable: Timetable,
        start: datetime,
        last: datetime,
        counter: int,
        previous: datetime | None,
    ) -> Iterator[tuple[datetime, Event]]:
        names = TickFields(*self.names)
        for times, labels in timetable.chunks(start, self.anchor):
            events = names.events(Ticks(times, labels, counter, previous), self.fields)
            for time, event in zip(times, events, strict=True):
                if time > last:
                    return
                yield time, event
            counter, previous = counter + len(times), times[-1]
