"""Breaks generated flows at random ticks, and does what the messages say, without --force."""

import json
import random
import re
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from tests.recovery.breakable import FETCH, HOURS, Breakable, advice, table

EVERY_SIX_HOURS = HOURS | {"cron": "0 */6 * * *", "start": "2026-01-01", "end": "2026-01-04"}
TICKS = 12
MOST_STEPS = 12

MIDDLES = {
    "plain": (["Fetch -> Shape"], {}),
    "Window": (
        ["Fetch -> Daily -> Shape"],
        {"Daily": {"type": "Window", "size": "1d", "aggregate": {"result": "sum(result)"}}},
    ),
    "Join": (
        ["Parts -> Both.left", "Fetch -> Both.right", "Both -> Shape"],
        {"Both": {"type": "Join", "key": ["counter", "part"]}},
    ),
    "Barrier": (["Fetch -> All -> Shape"], {"All": {"type": "Barrier"}}),
}
OUTPUTS = {
    "Appended": {"type": "Sink", "path": "out/appended.jsonl"},
    "AppendedDaily": {"type": "Sink", "path": "out/appended-{{ day }}.jsonl"},
    "Replaced": {"type": "Sink", "path": "out/replaced.jsonl", "mode": "replace"},
    "ReplacedDaily": {"type": "Sink", "path": "out/replaced-{{ day }}.jsonl", "mode": "replace"},
    "Keyed": table("Keyed", "id"),
    "Keyless": table("Keyless"),
}
SHAPE = {
    "type": "Map",
    "set": {
        "day": "str((get('time') or start).date())",
        "id": "str(get('time') or start) + str(get('part', ''))",
        "value": "get('result') or count",
    },
    "keep": ["day", "id", "value"],
}


def generated(rng):
    links, units = MIDDLES[rng.choice(sorted(MIDDLES))]
    outputs = rng.sample(sorted(OUTPUTS), rng.choice([1, 1, 2]))
    parts = {"type": "Repeater", "times": 2, "counter_field": "part"}
    units = units | {"Hours": EVERY_SIX_HOURS, "Parts": parts, "Fetch": FETCH, "Shape": SHAPE}
    links = ["Hours -> Parts -> Fetch", *links, *(f"Shape -> {name}" for name in outputs)]
    return links, units | {name: OUTPUTS[name] for name in outputs}


def contents(flow):
    rows = Counter(
        (path.name, line)
        for path in (flow.folder / "out").glob("[!.]*")
        for line in path.read_text().splitlines()
    )
    for (name,) in flow.select("select name from sqlite_master where name in ('Keyed', 'Keyless')"):
        rows.update((name, json.dumps(row)) for row in flow.select(f"select * from {name}"))
    return rows


def follow(flow, said):
    """Takes the first way out that a refusal names, and returns the command that it ends with."""
    anew = re.search(r"(\w+): .* anew, (?:(.+?), and then )?rerun or backfill (.+?)\. ", said)
    if not anew or 0 <= said.find("flowkit") < anew.start(3):
        return advice(said)
    unit, removal, options = anew.groups()
    if removal and removal.startswith("remove "):
        (flow.folder / removal.removeprefix("remove ")).unlink()
    elif removal:
        with closing(sqlite3.connect(flow.folder / "out.db")) as database:
            database.execute(f"drop table {unit}")
    return ["rerun", *options.split()]


@pytest.mark.parametrize("seed", range(60))
def test_the_advice_leads_to_the_outputs_of_an_unbroken_run(tmp_path, seed):
    rng = random.Random(seed)
    links, units = generated(rng)
    first_go = rng.choice([["run"], ["backfill", "--from", "2026-01-01", "--to", "2026-01-04"]])
    unbroken, flow = (Breakable(tmp_path / name, *links, **units) for name in "ab")
    unbroken(*first_go)
    right = contents(unbroken)
    ticks = rng.sample(range(TICKS), rng.randint(1, 3))
    flow(*first_go, broken={rng.choice([n, (n, rng.randrange(2))]) for n in ticks}, code=1)

    command = first_try = rng.choice([["errors", "--replay"], ["rerun", "--failed"]])
    steps = [str(links)]
    while flow.letters() or command is not first_try:
        before = contents(flow)
        code, said = flow.attempt(*command)
        steps.append(f"$ {' '.join(command)}\n{said}")
        story = "\n".join(steps)
        assert code in (0, 2), story
        assert len(steps) < MOST_STEPS, story
        assert not contents(flow) - before - right, story
        assert not (contents(flow) - right) - (before - right), story
        command = follow(flow, said) if code else first_try
    assert contents(flow) == right, "\n".join(steps)
