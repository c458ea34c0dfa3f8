"""An assertion that fails inside a Job fails the test that made the call."""

import pytest

from flowkit.testing import Bench
from flowkit_units import Assert, Job


def check(event):
    assert event["n"] == 1, "n is not 1"


async def check_async(event):
    check(event)


@pytest.mark.parametrize(
    "settings",
    [
        {"call": check},
        {"call": check_async},
        {"call": check, "retry": {"max_retries": 3}},
        {"call": check, "until_success": True},
        {"call": lambda: True, "start_when": check},
    ],
)
def test_it_is_raised_by_the_method_during_which_it_failed(settings):
    with (
        Bench(Job(**settings)) as bench,
        pytest.raises(AssertionError, match="n is not 1") as raised,
    ):
        bench.send("in", {"n": 2}, {"n": 1})
    assert raised.traceback[-1].name == "check"


def test_so_is_pytests_own_failure_and_the_bench_goes_on():
    with Bench(Job(call=lambda event: event["n"] or pytest.fail("no n"))) as bench:
        with pytest.raises(pytest.fail.Exception, match="no n"):
            bench.send("in", {"n": 0})
        bench.send("in", {"n": 1})
        assert len(bench.take("out")) == len(bench.take("error")) == 1


@pytest.mark.parametrize("unit", [Job(call=lambda: 1 / 0), Assert(when="false")])
def test_other_failures_leave_by_error(unit):
    with Bench(unit) as bench:
        bench.send("in", {})
        assert len(bench.take("error")) == 1
