"""`over`: a unit or a flow as a lazy iterator."""

import threading
import time
from dataclasses import dataclass
from itertools import count, islice

import pytest

from flowkit import Flow, FlowError, RunError, Unit
from flowkit_units import (
    Dedupe,
    Delay,
    Filter,
    Function,
    Job,
    Map,
    Reducer,
    Repeater,
    Tick,
    Window,
)

PASSING = [
    Map(),
    Function(call=lambda event: event),
    Dedupe(key="n", within="1h"),
    Job(call=lambda: 1, result_field=None),
    Repeater(times=1),
    Tick(fields={"n": "{{ n }}"}),
]
each_unit = pytest.mark.parametrize("unit", PASSING, ids=lambda unit: type(unit).__name__)


def numbers(*span):
    return [{"n": n} for n in range(*span)]


@each_unit
@pytest.mark.parametrize("size", [0, 3000])
def test_all_events_come_through_in_order(unit, size):
    assert list(unit.over(numbers(size))) == list(unit.over(iter(numbers(size)))) == numbers(size)


@each_unit
def test_an_iterator_is_read_no_further_than_the_results_that_are_asked_for(unit):
    source = count()
    results = unit.over({"n": n} for n in source)
    assert repr(source) == "count(0)"
    assert [next(results), *islice(results, 4)] == numbers(5)
    assert repr(source) == "count(5)"


def test_read_ahead_bounds_what_is_read_from_a_steady_source():
    for most in (1, 100):
        source = count()
        assert len(list(islice(Map().over(({"n": n} for n in source), read_ahead=most), 5000)))
        assert 5000 <= next(source) < 5000 + most


def test_a_source_may_give_models_or_reuse_one_dict():
    @dataclass
    class Reading:
        n: int

    def reusing(event):
        for event["n"] in range(2000):
            yield event

    assert list(Map().over(map(Reading, range(3)))) == numbers(3)
    assert list(Map().over(reusing({}))) == numbers(2000)


def test_a_flow_runs_from_its_first_unit_to_its_last_and_closes_its_windows():
    flow = Flow()
    odd = flow.add_unit(Filter(when=lambda event: event["n"] % 2))
    odd >> Delay(by="1ms") >> Window(count=2, time_field=None, aggregate={"sum": "sum(n)"})
    assert [each["sum"] for each in flow.over(numbers(10))] == [4, 12, 9]
    assert list(flow.over(numbers(3), output=odd.port("discarded"))) == numbers(0, 3, 2)


def test_calls_run_side_by_side():
    together = threading.Barrier(4, timeout=60)
    results = Job(call=lambda: together.wait() >= 0, concurrency=4).over(iter(numbers(8)))
    assert [each["n"] for each in results] == list(range(8))


@pytest.mark.parametrize("kind", [Function, Job])
def test_a_failure_is_kept_and_the_rest_go_on_up_to_the_limit(kind):
    unit = kind(call=lambda event: {"x": 1 / (event["n"] % 2)})
    results = unit.over(numbers(4))
    assert len(list(results)) == 2
    assert [each["n"] for each in results.dead_letters] == [0, 2]
    flow = Flow(limits={"dead_letters": 5}).add("Work", unit)
    with pytest.raises(RunError, match="dead letters"):
        list(flow.over({"n": n} for n in count()))


@each_unit
def test_what_the_source_raises_follows_the_results_so_far(unit):
    def breaking():
        yield from numbers(1500)
        raise OSError("the disk is gone")

    seen = []
    with pytest.raises(OSError, match="the disk is gone"):
        for event in unit.over(breaking()):
            seen.append(event)
    assert seen == numbers(1500)


@pytest.mark.parametrize("waits", [False, True])
def test_dropping_the_iterator_closes_the_units(waits):
    closed = threading.Event()

    class Closing(Unit):
        def on_in(self, event):
            self.ctx.emit("out", event)

        def close(self):
            closed.set()

    flow = Flow()
    flow.add_unit(Closing()) >> (Job(call=lambda: time.sleep(0)) if waits else Map())
    assert next(flow.over({"n": n} for n in count()))["n"] == 0
    assert closed.wait(60)


def test_with_state_the_next_goes_on_and_no_result_is_lost(tmp_path):
    flow = Flow()
    total = Reducer(initial={"total": 0}, update={"total": "total + n"})
    flow.add_unit(Dedupe(key="n", within="1h")) >> total
    state = tmp_path / "state.db"
    assert [each["total"] for each in flow.over(numbers(3), state=state)] == [0, 1, 3]
    assert next(flow.over(numbers(6), state=state))["total"] == 6
    assert [each["total"] for each in flow.over(numbers(7), state=state)] == [6, 10, 15, 21]


def test_mistakes_are_reported_at_once():
    with pytest.raises(FlowError, match='Did you mean "when"'):
        Filter(whn="true").over([])
    with pytest.raises(FlowError, match='no output "ot"'):
        Map().over([], "ot")
    with pytest.raises(TypeError, match="several events, not one dict"):
        Map().over({"n": 1})
