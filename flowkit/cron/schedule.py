"""`Schedule`: any of the Scheduler's forms, as a lazy stream of instants."""

from collections import deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property, partial
from itertools import chain
from typing import Any

from flowkit.cron.entries import At, Cron, Entry, Every
from flowkit.cron.expression import Expression
from flowkit.cron.merging import Chunk, count_distinct, merge
from flowkit.cron.runs import Run, within
from flowkit.cron.spec import hashable, read_spec
from flowkit.cron.walk import DAY, EARLIEST
from flowkit.values import fixed, stated_instant

_MICROSECOND = timedelta(microseconds=1)
_TICKS_PER_WINDOW = 86_400  # the most of one entry that counting holds at once


class Schedule:
    """When something happens: a cron expression, an interval, `every`, `at`, or a list of them.

    A bad `spec` raises FlowError with every problem. A Schedule keeps no position, so one can
    serve any number of walks. `anchor`, in the methods that take it, is an instant on which
    `every` entries tick; they tick at whole steps before and after it.
    Schedules that say the same are equal, however they are written.
    """

    def __init__(
        self,
        spec: str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]],
        *,
        timezone: str | tzinfo | None = None,
        dialect: str | None = None,
    ) -> None:
        self.zone, self.entries = read_spec(spec, timezone, dialect)
        self._spec, self._dialect = spec, dialect
        is_stated = timezone is not None or (isinstance(spec, Mapping) and spec.get("timezone"))
        self.timezone = str(self.zone) if is_stated else None
        """The name of its zone, if it was given one."""

    def __eq__(self, other: object) -> bool:
        return self._meaning == other._meaning if isinstance(other, Schedule) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._meaning)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Schedule, timezone=self.timezone, dialect=self._dialect), (self._spec,)

    def __repr__(self) -> str:
        return f"Schedule({self._spec!r}, timezone={str(self.zone)!r})"

    @property
    def as_list(self) -> list[dict[str, Any]]:
        """As a flow file's `schedules`, with any zone and dialect written in each entry."""
        shared = {"timezone": self.timezone, "dialect": self._dialect}
        written: Sequence[Any] = (
            self._spec if isinstance(self._spec, list | tuple) else [self._spec]
        )
        objects = ({"cron": each} if isinstance(each, str) else each for each in written)
        return [_without_nulls(shared) | _without_nulls(each) for each in objects]

    @property
    def cron(self) -> str | None:
        """The cron text of a schedule that is one expression or one interval."""
        return self._expression.text if self._expression else None

    @property
    def dialect(self) -> str | None:
        """The dialect in which `cron` is read."""
        return self._expression.dialect.name if self._expression else None

    @property
    def description(self) -> str:
        """The schedule in English."""
        return "; ".join(
            entry.description + ("" if entry.zone == self.zone else f" ({entry.zone})")
            for entry in self.entries
        )

    @property
    def warnings(self) -> list[str]:
        """What is valid, but often not what was meant."""
        return list(dict.fromkeys(text for entry in self.entries for text in entry.warnings))

    @property
    def endless(self) -> bool:
        """False if every entry is an `at` or names its years."""
        return any(entry.endless for entry in self.entries)

    @property
    def at_instants(self) -> list[datetime]:
        """The instants of the `at` entries, ascending, each once."""
        return sorted({entry.moment for entry in self.entries if isinstance(entry, At)})

    def times(self, start: object = None, end: object = None) -> Iterator[datetime]:
        """The instants in [start, end), lazily, each once. `every` counts from `start`.

        Both take any form of instant, read in the schedule's zone if it has no offset.
        `start` defaults to now.
        """
        first, last = self._read(start), None if end is None else self._read(end)
        chunks = merge(self._streams(first, last, first), None)
        return chain.from_iterable(chunk.times for chunk in chunks)

    def next(self, after: object = None, *, anchor: object = None) -> datetime | None:
        """The first instant strictly after a time, by default now. None if there is no more.

        `every` counts from `anchor`, or else from that time.
        """
        moment = self._read(after)
        origin = moment if anchor is None else self._read(anchor)
        chunks = self.chunks(moment + _MICROSECOND, anchor=origin)
        return next((chunk.times[0] for chunk in chunks), None)

    def previous(self, before: object = None, *, anchor: object = None) -> datetime | None:
        """The last instant strictly before a time, by default now. Otherwise it is like `next`."""
        moment = self._read(before)
        return self.before(moment, anchor=moment if anchor is None else self._read(anchor))

    def chunks(self, start: datetime, *, anchor: datetime) -> Iterator[Chunk]:
        """The ticks from `start` on, in chunks that grow from 1 tick to about 1,024.

        An instant appears once for each distinct `fields`, and never in two chunks.
        """
        fields = [entry.fields for entry in self.entries]
        return merge(self._streams(start, None, anchor), fields if any(fields) else None)

    def before(self, moment: datetime, *, anchor: datetime) -> datetime | None:
        """The last instant strictly before `moment`."""
        found = (_last_before(entry, fixed(moment), anchor) for entry in self.entries)
        return max(filter(None, found), default=None)

    def count(self, start: datetime, end: datetime, *, anchor: datetime) -> int:
        """How many distinct instants lie in [start, end), without making them."""
        steps = [e.step for e in self.entries if isinstance(e, Every) and e.step < DAY]
        window = min([DAY, *(step * _TICKS_PER_WINDOW for step in steps)])
        return count_distinct(self._streams(start, end, anchor), fixed(start), window)

    def _read(self, time: object) -> datetime:
        return datetime.now(UTC) if time is None else stated_instant(time, self.timezone)

    @cached_property
    def _meaning(self) -> Hashable:
        entries = frozenset((x.meaning, str(x.zone), hashable(x.fields)) for x in self.entries)
        return str(self.zone), entries

    @property
    def _expression(self) -> Expression | None:
        first = self.entries[0]
        return first.expression if len(self.entries) == 1 and isinstance(first, Cron) else None

    def _streams(
        self, start: datetime, end: datetime | None, anchor: datetime
    ) -> list[Iterator[Run]]:
        start, end = fixed(start), end and fixed(end)
        return [within(entry.runs(start, anchor), start, end) for entry in self.entries]


def _without_nulls(entry: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if value is not None}


def _last_before(entry: Entry, end: datetime, anchor: datetime) -> datetime | None:
    """Walk forward over ever longer stretches, each ending where the one before it began."""
    stretch: timedelta = DAY
    while end > EARLIEST:
        start = end - stretch if stretch < end - EARLIEST else EARLIEST
        for run in deque(within(entry.runs(start, anchor), start, end), maxlen=1):
            return run.tick(run.high - 1)
        end, stretch = start, stretch * 4
    return None
