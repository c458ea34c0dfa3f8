"""Random changes, kills and outages, against an oracle that walks each key minute by minute."""

import os
import random
from dataclasses import dataclass, field

import pytest

from flowkit.engine.state import stored_table
from flowkit.testing import Bench
from flowkit_units import Job, Map, Scheduler
from flowkit_units.time.keyed import groups
from tests.parts import flow_of
from tests.units.time.rigs import MINUTE, T0

SEEDS = int(os.environ.get("KEYED_SEEDS", "16"))


@dataclass
class Expected:
    """One key. Changes come half way between two minutes."""

    step: int
    plan: int
    counter: int = 0
    paused: bool = False
    held: list = field(default_factory=list)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_key_gets_each_of_its_ticks_once_and_in_order(seed, monkeypatch):
    monkeypatch.setattr(groups, "MOST_MEMBERS", 4)
    monkeypatch.setattr(stored_table, "_BYTES_CACHED", 2000)
    pick = random.Random(seed)
    catch_up, overlap = pick.choice(["all", "none"]), pick.choice(["allow", "wait", "skip"])
    unit = Scheduler(key="id", cron_field="cron", catch_up=catch_up, overlap=overlap)
    work = Job(call=len) if seed % 2 else Map(set={"n": 1})
    keys, now, expected, skipped = {}, 0, [], []

    def arrive(ticks, missed):
        (skipped if missed and catch_up == "none" else expected).extend(ticks)

    def pass_minutes(count, down):
        for time in range(now + 1, now + count + 1):
            for key, own in keys.items():
                if time % own.step == 0:
                    tick = key, time, own.counter, own.plan
                    own.counter += 1
                    own.held.append(tick) if own.paused else arrive([tick], down)
        return now + count

    with Bench(flow_of("Each -> Work", Each=unit, Work=work), at=T0 + MINUTE / 2) as bench:
        for _ in range(70):
            key, count = pick.randrange(12), pick.randrange(4)
            action = pick.choice([*["do"] * 5, "stop", "pause", "unpause", "unpause", "go", "kill"])
            if action in ("go", "kill"):
                (bench.advance if action == "go" else bench.restart)(f"{count}m")
                now = pass_minutes(count, down=action == "kill")
                continue
            step, plan = pick.choice([1, 1, 2, 3]), pick.randrange(2)
            bench.send(f"Each.{action}", {"id": key, "cron": f"*/{step} * * * *", "plan": plan})
            if action == "do":
                own = keys.setdefault(key, Expected(step, plan))
                own.step, own.plan = step, plan
            elif action == "stop":
                keys.pop(key, None)
            elif own := keys.get(key):
                own.paused = action == "pause"
                if not own.paused:
                    arrive(own.held, missed=True)
                    own.held = []
        ticks, history = bench.take("Each.out"), bench.history()
        assert bench.status("Each")["schedules"] == len(keys)

    got = [(x["id"], (x["time"] - T0) / MINUTE, x["counter"], x["plan"]) for x in ticks]
    assert sorted(got, key=lambda tick: tick[0]) == sorted(expected)
    states = sorted((x["key"], (x["time"] - T0) / MINUTE, x["state"]) for x in history)
    assert states == sorted(
        [(*tick[:2], "ok") for tick in expected] + [(*tick[:2], "skipped") for tick in skipped]
    )
