"""A Source, a unit and a file Sink, killed on the way, write what an unbroken run does."""

import json
import subprocess
import sys

import pytest

from flowkit import Flow
from tests.parts import write_flow

ROWS = 3000
SUMS = {"n": "count()", "sum": "sum(x)"}
LISTS = {"last": "last(x)", "all": "distinct(side)"}
UNITS = {
    "tumbling": {"type": "Window", "size": "700s", "key": "k", "aggregate": SUMS},
    "sliding": {"type": "Window", "size": "90s", "slide": "30s", "key": "id", "aggregate": SUMS},
    "burst": {"type": "Window", "size": "1d", "slide": "8h", "key": "n"},
    "session": {"type": "Window", "gap": "9s", "key": "k", "aggregate": SUMS | LISTS},
    "count": {"type": "Window", "count": 70, "key": "k", "aggregate": SUMS | LISTS},
    "reducer": {"type": "Reducer", "key": "k", "initial": {"s": 0}, "update": {"s": "s + x"}},
    "dedupe": {"type": "Dedupe", "key": "id", "within": "10m", "time_field": "time"},
    "join": {"type": "Join", "key": "id", "within": "10m", "time_field": "time", "lateness": "1h"},
    "lookup": {"type": "Lookup", "key": "id"},
    "split": {"type": "Split", "field": "items"},
    "repeater": {"type": "Repeater", "times": "{{ copies }}", "counter_field": "copy"},
}
SIDES = {"join": ("left", "right"), "lookup": ("update", "in")}
SECOND_OUTPUTS = {"Window": "late", "Dedupe": "duplicate", "Join": "unmatched", "Lookup": "missing"}

# Dies without warning at the given event of its output. Checkpoints are taken all the time, so that
# the last one falls anywhere before that, and output has been written since.
DOOMED_RUN = """
import itertools, os, sys
from flowkit import Flow
from flowkit.engine import driver
from flowkit.engine.state import checkpoints

checkpoints.SECONDS_UNDER_LOAD = driver.SECONDS_UNDER_LOAD = 0
flow, seen = Flow.load("flow.json"), itertools.count(1)
flow.observe("U.out").subscribe(lambda _: next(seen) == int(sys.argv[1]) and os._exit(9))
flow.run(state="state.db")
"""


def row(n):
    many = n % 1000 == 500
    return {
        "time": 1_767_225_600 + n - (n % 97 == 0) * 800,
        "n": n,
        "k": n * n % 11,
        "id": n * 7 % 401,
        "x": n / 10,
        "side": n % 3 == 0,
        "items": list(range(11_000)) if many else [n],
        "copies": 11_000 if n == 1499 else n % 2,
        "padding": "." * 60,
    }


def set_up(folder, name):
    folder.mkdir()
    (folder / "in.jsonl").write_text("".join(json.dumps(row(n)) + "\n" for n in range(ROWS)))
    unit = UNITS[name]
    units = {
        "In": {"type": "Source", "path": "in.jsonl"},
        "U": unit,
        "Out": {"type": "Sink", "path": "out.jsonl"},
    }
    links = ["In -> U", "U -> Out"]
    if name in SIDES:
        one, other = SIDES[name]
        units["Side"] = {"type": "Switch", "cases": {"one": "side"}}
        links[:1] = "In -> Side", f"Side.one -> U.{one}", f"Side.default -> U.{other}"
    if port := SECOND_OUTPUTS.get(unit["type"]):
        units["Rest"] = {"type": "Sink", "path": "rest.jsonl"}
        links.append(f"U.{port} -> Rest")
    return write_flow(folder, {"units": units, "links": links})


def finish(path):
    result = Flow.load(path).run(state=path.parent / "state.db")
    assert result.finished
    assert not result.dead_letters
    files = (path.parent / name for name in ("out.jsonl", "rest.jsonl"))
    return [file.read_text().splitlines() if file.exists() else [] for file in files]


@pytest.mark.parametrize("name", UNITS)
def test_a_killed_run_writes_what_an_unbroken_one_does(tmp_path, name):
    expected = finish(set_up(tmp_path / "whole", name))
    path = set_up(tmp_path / "broken", name)
    for share in (0.3, 0.35):
        command = [sys.executable, "-c", DOOMED_RUN, str(int(len(expected[0]) * share))]
        assert subprocess.run(command, cwd=path.parent, check=False).returncode == 9
    assert finish(path) == expected
