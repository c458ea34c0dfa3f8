"""A `Schedule` that is given to a Scheduler becomes the settings that a flow file would have."""

from typing import Any

from flowkit import Schedule


def with_schedules_written_out(given: dict[str, Any]) -> dict[str, Any]:
    """It may stand for `cron`, for `schedules`, or in that list."""
    if isinstance(given.get("cron"), Schedule) and given.get("schedules") is None:
        given |= {"schedules": given["cron"], "cron": None}
    schedules = given.get("schedules")
    if isinstance(schedules, Schedule):
        given["schedules"] = schedules.as_list
        if schedules.timezone and given.get("timezone") is None:
            given["timezone"] = schedules.timezone
    elif isinstance(schedules, list | tuple):
        parts = (each.as_list if isinstance(each, Schedule) else [each] for each in schedules)
        given["schedules"] = [entry for part in parts for entry in part]
    return given
