"""A dead letter of a finished run is replayed in that run's state, after a new run has begun."""

import json

import pytest

from flowkit import Unit
from tests.cli.helpers import SAVE
from tests.recovery.breakable import FETCH, Breakable

SUM = {"type": "Reducer", "initial": {"n": 0}, "update": {"n": "n + counter"}}
OWN = {"type": "tests.recovery.test_earlier_runs:Total"}
READ = {"type": "Source", "path": "in.jsonl"}


class Total(Unit):
    def open(self):
        self.totals = self.ctx.table("totals", int)

    def on_in(self, event):
        self.totals.put("", total := self.totals.get("", 0) + event["counter"])
        self.ctx.emit("out", {"n": total})


def flow_through(folder, unit, save=SAVE):
    units = {"Read": READ, "Fetch": FETCH, "Keep": unit, "Save": save}
    return Breakable(folder, "Read -> Fetch -> Keep -> Save", **units)


def run_over(flow, counters, *flags, broken=()):
    lines = (json.dumps({"counter": counter}) + "\n" for counter in counters)
    (flow.folder / "in.jsonl").write_text("".join(lines))
    return flow("run", *flags, broken=broken, code=int(bool(broken)))


def totals(flow):
    return [row["n"] for row in flow.rows()]


@pytest.mark.parametrize("unit", [SUM, OWN], ids=["built_in", "own"])
def test_each_letter_is_added_to_the_total_of_its_own_run(tmp_path, state_url, unit):
    flow, state = flow_through(tmp_path, unit), ("--state", state_url)
    run_over(flow, [1, 2], *state, broken={2})
    run_over(flow, [10, 20], *state, broken={20})
    assert "2 dead letters" in run_over(flow, [100], *state)
    flow("errors", "--replay", *state)
    assert totals(flow) == [1, 10, 100, 3, 30]
    assert "dead letter" not in run_over(flow, [1000], *state)
    assert totals(flow)[5:] == [1000]


def test_a_letter_that_fails_again_stays_with_its_run(tmp_path):
    flow = flow_through(tmp_path, SUM)
    run_over(flow, [1, 2], broken={2})
    run_over(flow, [10])
    flow("errors", "--replay", broken={2}, code=1)
    run_over(flow, [100])
    [letter] = flow.letters()
    flow("errors", "--replay", letter["id"])
    assert (totals(flow), flow.letters()) == ([1, 10, 100, 3], [])


def test_a_replay_meets_the_keys_that_its_own_run_had_seen(tmp_path):
    flow = flow_through(tmp_path, {"type": "Dedupe", "key": "counter", "within": "1d"})
    run_over(flow, [1, 2], broken={2})
    run_over(flow, [2])
    flow("errors", "--replay")
    assert [row["counter"] for row in flow.rows()] == [1, 2, 2]


def test_a_file_that_the_new_run_replaced_still_refuses_the_letter(tmp_path):
    flow = flow_through(tmp_path, SUM, SAVE | {"mode": "replace"})
    run_over(flow, [1, 2], broken={2})
    run_over(flow, [10])
    assert "newer version" in flow("errors", "--replay", code=2)
    assert (totals(flow), len(flow.letters())) == ([10], 1)


def test_a_letter_that_needs_no_state_keeps_its_id(tmp_path):
    flow = flow_through(tmp_path, {"type": "Filter", "when": "true"})
    run_over(flow, [1], broken={1})
    run_over(flow, [2])
    assert [letter["id"] for letter in flow.letters()] == ["1"]


def test_after_fresh_the_replay_is_refused(tmp_path):
    flow = flow_through(tmp_path, SUM)
    run_over(flow, [1, 2], broken={2})
    run_over(flow, [10], "--fresh")
    assert "is gone" in flow("errors", "--replay", code=2)


def test_a_rerun_supersedes_a_letter_of_an_earlier_run(tmp_path):
    flow = flow_through(tmp_path, SUM, {"type": "Sink", "path": "-"})
    run_over(flow, [1, 2], broken={2})
    run_over(flow, [1, 2])
    flow("rerun", "--failed")
    assert flow.letters() == []
