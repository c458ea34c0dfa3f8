"""What a start, a `get` and a `set` cost with ten keyed schedules, and with a million."""

import random
import statistics
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from benchmarks.race import fresh_folder
from benchmarks.races import Setup, run_flow
from flowkit import Flow, connect

ZONES = [ZoneInfo(name) for name in ("Asia/Tokyo", "Europe/Madrid", "America/New_York", "UTC")]
CALLS = 300


def _daily(number: int, now: datetime) -> dict[str, object]:
    """At one of 1,104 times and zones. None is in the next hour, so that no tick is measured."""
    zone = ZONES[number % len(ZONES)]
    at = (now + timedelta(minutes=60 + number // len(ZONES) % 276 * 5)).astimezone(zone)
    cron = f"{at.minute} {at.hour} * * *"
    return {"customer": f"c{number}", "cron": cron, "zone": zone.key, "plan": "pro"}


def _fill(folder: Path, count: int) -> None:
    flow, now = Flow.load(folder / "keyed.json"), datetime.now(UTC)
    state = folder / ".flowkit" / "state.db"
    with connect(flow, state=state) as stored:
        for start in range(0, count, 10_000):
            numbers = range(start, min(start + 10_000, count))
            stored.send("Reports.do", [_daily(number, now) for number in numbers])
    flow.run(state=state, due=True)


def _milliseconds(call: Callable[[str], object], count: int) -> float:
    seconds = []
    for number in random.Random(0).choices(range(count), k=CALLS):
        began = time.perf_counter()
        call(f"c{number}")
        seconds.append(time.perf_counter() - began)
    return 1000 * statistics.median(seconds)


def _row(setup: Setup, count: int) -> str:
    _fill(folder := fresh_folder(setup.scratch), count)
    start = run_flow("keyed.json", "--due")
    for _ in range(3 * setup.rounds):
        start.run(folder, cores=1)
    with connect(folder / "keyed.json") as flow:
        assert flow.status()["units"]["Reports"]["schedules"] == count
        reports = flow.schedules("Reports")
        reports.list(limit=10_000)  # as in a server that has been up, each cron is already parsed
        get = _milliseconds(reports.get, count)
        set_ = _milliseconds(
            lambda key: reports.set(key, "@daily", fields={"n": time.time()}), count
        )
    return f"| {count:,} | {start.median:.2f} | {start.megabytes:.0f} | {get:.2f} | {set_:.2f} |"


def many_schedules(setup: Setup) -> str:
    rows = ["### Daily schedules with a key each, on SQLite, 1 core", ""]
    rows += ["| schedules | `run --due`, seconds | MB | `get`, ms | `set`, ms |", "|--:" * 5 + "|"]
    return "\n".join([*rows, *(_row(setup, count) for count in (10, setup.size(1_000_000)))])
