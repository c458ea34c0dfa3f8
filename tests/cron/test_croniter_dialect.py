"""The `croniter` dialect against croniter itself, in a zone whose clocks never change."""

import os
import random
from contextlib import suppress
from datetime import datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from croniter import CroniterBadDateError, croniter

from flowkit import FlowError, Schedule
from flowkit.testing import Bench
from flowkit_units import Scheduler

START = datetime(2026, 1, 30, 22, 58, 57, 500, tzinfo=ZoneInfo("Asia/Kolkata"))
CASES = int(os.environ.get("FLOWKIT_CRONITER_CASES", 400))
HASHED = "H H/4 H(1-5)"
FIELDS = [
    f"* 0 5 59 */15 */90 10/20 50-10/7 5-5 1,2,30 {HASHED}",
    f"* 0 9 23 */5 22-2 9-17/4 0,12 {HASHED}",
    f"* * * ? 1 13 29 31 L 1,L 15W 30W 31w W1 */2 */1 1-31 28-l 25-5 {HASHED}",
    f"* * * 2 DEC/3 nov-feb 4,6 */5 {HASHED}",
    f"* * * ? 0 7 FRI sat-mon 0-6 1-7 */2 1#1 fri#2,mon#5 L5 mon-wed#3 5,6#3 {HASHED}",
    f"0 30 * */20 58-1 {HASHED}",
    "* 2026 2027-2029 2020 */3",
]


def theirs(text, hash_id):
    ticks, found = croniter(text, START, hash_id=hash_id, max_years_between_matches=400), []
    with suppress(CroniterBadDateError):
        while len(found) < 12:
            found.append(ticks.get_next(datetime))
    return found


def ours(text, hash_id):
    entry = {"cron": text, "hash_id": hash_id}
    schedule = Schedule(entry, dialect="croniter", timezone=START.tzinfo)
    assert schedule.description and isinstance(schedule.warnings, list)
    return list(islice(schedule.times(START), 12))


def test_generated_expressions_fire_when_croniter_says():
    chance, fired = random.Random(15), 0
    for case in range(CASES):
        text = " ".join(chance.choice(x.split()) for x in FIELDS[: chance.choice([5, 5, 6, 7])])
        expected = theirs(text, f"job{case}") if croniter.is_valid(text, hash_id="a") else None
        try:
            assert ours(text, f"job{case}") == expected, text
        except FlowError:
            assert not expected, text
        fired += bool(expected)
    assert fired > CASES / 2


@pytest.mark.parametrize("hash_id", [None, "billing"])
@pytest.mark.parametrize("macro", ["@hourly", "@DAILY", "@weekly", "@monthly", "@yearly"])
def test_macros(macro, hash_id):
    assert ours(macro, hash_id) == theirs(macro, hash_id)


def test_with_no_id_the_text_settles_h():
    assert ours("H H * * *", None) == theirs("H H * * *", "h h * * *")


def test_a_repeated_hour_fires_once_as_in_every_dialect():
    unit = Scheduler(cron="30 2 * * * 15", dialect="croniter", timezone="Europe/Madrid")
    with Bench(unit, at="2026-10-24T12:00Z") as bench:
        bench.advance("1d")
        assert [x["time"].isoformat() for x in bench.take("out")] == ["2026-10-25T02:30:15+02:00"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"cron": "R * * * *", "dialect": "croniter"}, "drawn anew at each restart"),
        ({"cron": "61 * * * *", "dialect": "croniter"}, r'read "61 \* \* \* \*": .*out of range'),
        ({"cron": "0 0 30 2 *", "dialect": "croniter"}, "can never fire"),
        ({"cron": "H * * * *"}, 'set dialect to "croniter"'),
        ({"cron": "0 * * * *", "hash_id": "a"}, 'goes with the dialect "croniter"'),
    ],
)
def test_refusals(entry, message):
    with pytest.raises(FlowError, match=message):
        Schedule(entry)
