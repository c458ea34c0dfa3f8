"""A live run, a catch-up, repeated `--due` and a backfill give the same results."""

import random

import pytest

from tests.engine.timed_flows import Plan, as_a_backfill, live, under_due, with_downtime

WITHOUT_CALLS = [4, 7, 42, 68, 116, 148]
WITH_CALLS = [2, 28, 47, 57, 58, 139, 332]
CASES = [(x, False, True) for x in WITHOUT_CALLS] + [(x, True, True) for x in WITH_CALLS]
CASES += [(x, True, ordered) for x in (2, 57, 332) for ordered in (False, "k")]


@pytest.mark.parametrize(("seed", "calls", "ordered"), CASES)
def test_every_way_to_run_a_flow_gives_the_same_results(seed, calls, ordered, monkeypatch):
    plan, chance = Plan(seed, calls=calls, ordered=ordered), random.Random(seed)
    kills = not plan.has_races
    monkeypatch.setenv("FLOWKIT_OPTIMIZE", "0")
    expected = live(plan)
    assert any(expected.values())
    assert as_a_backfill(plan) == expected, plan
    assert under_due(plan, chance, kills=kills) == expected, plan

    monkeypatch.delenv("FLOWKIT_OPTIMIZE")
    assert with_downtime(plan, chance) == expected, plan
    assert under_due(plan, chance) == expected, plan
    assert as_a_backfill(plan, chance if kills else None) == expected, plan
