"""The kinds of entry that a schedule is made of."""

from abc import abstractmethod
from collections.abc import Hashable, Iterable
from datetime import datetime, timedelta, tzinfo

from msgspec import Struct, field

from flowkit.cron.english import describe
from flowkit.cron.expression import Expression
from flowkit.cron.pitfalls import pitfalls
from flowkit.cron.runs import Run
from flowkit.cron.walk import CronWalk, steady_runs
from flowkit.values import Event, in_words


class Entry(Struct, frozen=True, kw_only=True):
    """One item of a schedule, with the zone it is read in and the fields it adds to its ticks."""

    zone: tzinfo
    fields: Event = field(default_factory=dict)

    @abstractmethod
    def runs(self, start: datetime, anchor: datetime) -> Iterable[Run]:
        """Ascending runs that hold every tick from `start` on, and perhaps some before it."""

    @property
    @abstractmethod
    def identity(self) -> Hashable:
        """Equal for two entries that say the same in the same way, zone and fields aside."""

    @property
    def meaning(self) -> Hashable:
        """Equal for two entries that say the same in any way, zone and fields aside."""
        return self.identity

    @property
    @abstractmethod
    def description(self) -> str: ...

    @property
    @abstractmethod
    def endless(self) -> bool: ...

    @property
    def warnings(self) -> list[str]:
        return []


class Cron(Entry, frozen=True):
    expression: Expression
    from_interval: bool = False
    hash_id: str | None = None

    def runs(self, start: datetime, anchor: datetime) -> Iterable[Run]:
        return CronWalk(self.expression, self.zone).runs(start)

    @property
    def identity(self) -> Hashable:
        cron = self.expression
        return cron.text.upper(), cron.dialect.name, self.from_interval, self.hash_id

    @property
    def meaning(self) -> Hashable:
        cron = self.expression
        return cron.seconds, cron.minutes, cron.hours, cron.dates.meaning, cron.follows_real_time

    @property
    def description(self) -> str:
        return describe(self.expression)

    @property
    def endless(self) -> bool:
        return self.expression.dates.years is None

    @property
    def warnings(self) -> list[str]:
        return pitfalls(self.expression, self.from_interval)


class Every(Entry, frozen=True):
    step: timedelta

    def runs(self, start: datetime, anchor: datetime) -> Iterable[Run]:
        return steady_runs(self.step, self.zone, start, anchor)

    @property
    def identity(self) -> Hashable:
        return self.step

    @property
    def description(self) -> str:
        if self.step.microseconds:  # in_words would round
            return f"Every {self.step.total_seconds():f}".rstrip("0") + " seconds"
        return f"Every {in_words(self.step)}"

    @property
    def endless(self) -> bool:
        return True


class At(Entry, frozen=True):
    moment: datetime

    def runs(self, start: datetime, anchor: datetime) -> Iterable[Run]:
        return [Run.single(self.moment)]

    @property
    def identity(self) -> Hashable:
        return self.moment

    @property
    def description(self) -> str:
        return f"Once, at {self.moment.isoformat(' ')}"

    @property
    def endless(self) -> bool:
        return False
