"""Sums a flow's status up in one word, for people and for monitors."""

from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from flowkit.model.graph import Graph
from flowkit.ops.serving import HEALTHY_AFTER_SECONDS
from flowkit.values import duration

Facts = dict[str, Any]
Condition = Literal[
    "running", "paused", "finished", "stopped", "never run", "down", "failing", "overdue"
]

_UNHEALTHY = ("down", "failing", "overdue")
_LATENESS_ALLOWED = timedelta(minutes=1)


def verdict(condition: Condition, reason: str | None = None) -> Facts:
    return {"condition": condition, "healthy": condition not in _UNHEALTHY, "reason": reason}


def assess(graph: Graph, facts: Facts, open_ticks: list[Facts], *, endless: bool) -> Facts:
    """`facts` are those of `status`, and `open_ticks` those of the live run."""
    serving, last = facts["serving"] or {}, facts["last_outcome"]
    should_run = endless and not facts["finished"] and serving.get("state") != "not served"
    if fault := _fault_in_serving(serving, running=facts["running"]) or facts["error"]:
        return verdict("failing", fault)
    if should_run and not facts["running"]:
        return verdict("down", "No process is running it.")
    if last and last["state"] == "failed":
        return verdict("failing", last["error"] or "Its last tick failed.")
    if facts["paused"]:
        return verdict("paused")
    if not facts["running"]:
        has_run = facts["checkpoint"] is not None
        return verdict("finished" if facts["finished"] else "stopped" if has_run else "never run")
    if delay := _delay(graph, facts, open_ticks):
        return verdict("overdue", delay)
    return verdict("running")


def _fault_in_serving(serving: Facts, *, running: bool) -> str | None:
    is_up = serving.get("state") == "running"
    if not serving or (is_up and not running):  # the supervisor was killed
        return None
    if serving["problem"]:
        return "The edit is not applied: " * is_up + str(serving["problem"])
    is_recent = datetime.now(UTC) - serving["since"] < timedelta(seconds=HEALTHY_AFTER_SECONDS)
    keeps_failing = is_up and serving["failures"] > 1 and is_recent
    return serving["failure"] if keeps_failing or serving["state"] == "restarting" else None


def _delay(graph: Graph, facts: Facts, open_ticks: list[Facts]) -> str | None:
    now = datetime.now(UTC)
    for tick in open_ticks:
        deadline = getattr(graph.units.get(tick["unit"]), "deadline", None)
        if deadline is not None and tick["time"] + duration(deadline) < now:
            return f"{tick['unit']}'s tick of {tick['time'].isoformat()} is past its deadline."
    if facts["next_tick"] and facts["next_tick"] + _LATENESS_ALLOWED < now:
        return f"The tick of {facts['next_tick'].isoformat()} has not begun."
    return None
