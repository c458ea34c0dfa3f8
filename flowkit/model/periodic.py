"""The two units that `Flow.every` makes of a schedule and a function."""

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta, tzinfo
from typing import Any, Literal, TypedDict

from flowkit.cron import Schedule
from flowkit.model.call import Retry
from flowkit.model.kinds import Duration, FieldNames, FunctionRef, Instant
from flowkit.model.registry import unit_class
from flowkit.model.settings import settings_of
from flowkit.model.unit import Unit
from flowkit.values import did_you_mean

When = str | timedelta | Schedule | Mapping[str, Any] | Sequence[str | Schedule | Mapping[str, Any]]


class EverySettings(TypedDict, total=False):
    """The settings of a Scheduler and of a Job, for type checkers. Those units say what each is."""

    timezone: str | tzinfo | None
    dialect: str | None
    start: Instant | None
    end: Instant | None
    limit: int | None
    catch_up: Literal["all", "latest", "none"]
    catch_up_window: Duration | None
    jitter: Duration | None
    deadline: Duration | None
    overlap: Literal["allow", "wait", "skip"]
    autostart: bool | None
    time_field: str | None
    counter_field: str | None
    previous_field: str | None
    start_field: str | None
    end_field: str | None

    description: str
    retry: Retry | Mapping[str, Any]
    ordered: bool | FieldNames
    timeout: Duration | None
    concurrency: int
    rate_limit: str | float | None
    on_busy: Literal["queue", "skip"]
    inputs: dict[str, Any] | None
    secrets: dict[str, str]
    result_field: str | None
    split: bool
    start_when: FunctionRef | None
    until_success: bool
    count: int | None
    complete_when: FunctionRef | None
    parallel: bool | None


def scheduler_and_job(
    when: When, function: Callable[..., Any], settings: Mapping[str, Any]
) -> tuple[Unit, Unit]:
    """A misspelt setting goes to the unit that can say what was meant."""
    scheduler: type = unit_class("Scheduler")
    job: type = unit_class("Job")

    def is_for_job(name: str) -> bool:
        if name in settings_of(job) or name in settings_of(scheduler):
            return name in settings_of(job)
        meant = did_you_mean(name, [*settings_of(job), *settings_of(scheduler)])
        return meant == did_you_mean(name, settings_of(job))

    for_job = {name: value for name, value in settings.items() if is_for_job(name)}
    others = {name: value for name, value in settings.items() if name not in for_job}
    return scheduler(**_timing(when), **others), job(call=function, **for_job)


def _timing(when: When) -> dict[str, Any]:
    if isinstance(when, timedelta) or (isinstance(when, str) and _is_duration(when)):
        return {"schedules": [{"every": when}]}
    if isinstance(when, str):
        return {"cron": when}
    return {"schedules": when if isinstance(when, list | tuple | Schedule) else [when]}


def _is_duration(text: str) -> bool:
    """Cron text is a macro, has five fields or more, or is a mistake with a `*` in it."""
    return len(text.split()) < 5 and not set(text) & set("@*#")
