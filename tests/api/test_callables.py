"""A function may stand wherever an expression or a template does."""

import json
import os
import re
import subprocess
import sys
import uuid
from datetime import timedelta
from functools import partial

import pytest

from flowkit import Flow, FlowError
from flowkit.testing import Bench
from flowkit_units import (
    Assert,
    Command,
    Delay,
    Filter,
    Job,
    Map,
    Reducer,
    Repeater,
    Sink,
    Source,
    Switch,
    Tick,
    Window,
)


def over(limit, event):
    return event["n"] > limit


def outputs(unit, *events, port="out"):
    with Bench(unit) as bench:
        bench.send("in", *events)
        bench.advance("1h")
        return bench.take(port)


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize(
    ("with_text", "with_function"),
    [
        (Filter(when="n > 1"), Filter(when=partial(over, 1))),
        (Filter(when="n > 1"), Filter(when=lambda e: re.match("[23]", str(e["n"])))),
        (Switch(cases={"out": "n > 2"}), Switch(cases={"out": lambda e: e["n"] > 2})),
        (Map(set={"a": "n + 1", "b": "[a]"}), Map(set={"a": "n + 1", "b": lambda e: (e["a"],)})),
        (Repeater(times="{{ n }}"), Repeater(times=lambda e: e["n"])),
        (Tick(fields={"a": [{"b": "{{ n }}"}]}), Tick(fields={"a": [{"b": lambda e: e["n"]}]})),
        (Delay(by="{{ 4 - n }}m"), Delay(by=lambda e: timedelta(minutes=4 - e["n"]))),
        (Delay(until="'2026-01-01 00:30'"), Delay(until=lambda: "2026-01-01 00:30")),
        (
            Reducer(initial={"n": 0}, update={"n": "n + input.n"}),
            Reducer(initial={"n": lambda: 0}, update={"n": lambda e: e["n"] + e["input"]["n"]}),
        ),
        (
            Job(call=lambda x: x, inputs={"x": "{{ n }}"}),
            Job(call=lambda x: x, inputs={"x": lambda e: e["n"]}),
        ),
    ],
    ids=lambda unit: type(unit).__name__,
)
def test_a_function_does_what_the_text_does(with_text, with_function):
    events = [{"n": 1}, {"n": 2}, {"n": 3}]
    assert outputs(with_function, *events) == outputs(with_text, *events) != []


def test_a_function_that_raises_fails_its_own_event():
    with Bench(Filter(when=partial(over, 1))) as bench:
        bench.send("in", {"n": 2}, {"m": 1}, {"n": 3})
        assert bench.take("out") == [{"n": 2}, {"n": 3}]
        assert [each["error"] for each in bench.take("error")] == ['missing field "n"']


def test_a_function_cannot_change_the_event():
    changes = Map(set={"last": lambda e: e.pop("tags").pop()})
    assert outputs(changes, {"tags": [1, 2]}) == [{"tags": [1, 2], "last": 2}]


def test_a_function_of_nothing_is_called_for_each_event():
    one, other = outputs(Map(set={"id": uuid.uuid4}), {}, {})
    assert uuid.UUID(one["id"]) != uuid.UUID(other["id"])


def test_assert_names_its_function():
    def is_positive(event):
        return event["n"] > 0

    assert outputs(Assert(when=is_positive), {"n": 0}, port="error")[0]["error"] == (
        "is_positive is false"
    )


async def waits(event):
    return False


@pytest.mark.parametrize(
    ("unit", "message"),
    [
        (Filter(when=waits), "Filter.when: .*async function. Use a Job"),
        (Filter(when=over), r"Filter.when: the function takes \(limit, event\)"),
        (Tick(fields={"a": [over]}), "Tick.fields.a: the function takes"),
        (Window(count=1, aggregate={"a": len}), "aggregate is text"),
        (Command(argv=["sh", "-c", lambda e: e["x"]]), "would run the event's data as code"),
    ],
)
def test_a_function_that_cannot_work_is_a_load_problem(unit, message):
    with pytest.raises(FlowError, match=message):
        Bench(unit)


def test_a_coroutine_never_counts_as_true():
    assert outputs(Filter(when=lambda e: waits(e)), {"n": 1}) == []


def test_a_job_calls_a_partial():
    assert outputs(Job(call=partial(over, 1)), {"n": 2}) == [{"n": 2, "result": True}]
    by_name = Job(call=partial(over, 1), inputs={"event": "{{ event }}"})
    assert outputs(by_name, {"n": 2}) == [{"n": 2, "result": True}]


def test_a_function_gives_a_whole_path_that_data_cannot_lead_out_of(tmp_path):
    flow = Flow(folder=tmp_path)
    hosts = flow.add_unit(Source(path=lambda: tmp_path / "in.jsonl"))
    hosts >> Sink(path=lambda e: f"out/{e['host']}/rows.csv", mode="replace")
    (tmp_path / "in.jsonl").write_text('{"host": "a"}\n{"host": "../x"}\n{"host": "b"}\n')
    (letter,) = flow.run(state=tmp_path / "state.db").dead_letters
    assert 'no ".."' in letter["error"]
    written = {x.parent.name: x.read_text().split() for x in tmp_path.glob("**/rows.csv")}
    assert written == {"a": ["host", "a"], "b": ["host", "b"]}


def test_two_sinks_whose_functions_give_one_file_clash(tmp_path):
    def in_folder(folder):
        return lambda event: f"{folder}/rows.csv"

    def run(one, other):
        flow = Flow(folder=tmp_path)
        tick = flow.add_unit(Tick(fields={"n": 1}))
        tick >> flow.add_unit("One", Sink(path=in_folder(one)))
        tick >> flow.add_unit("Other", Sink(path=in_folder(other)))
        return flow.run()

    assert run("a", "b").finished
    with pytest.raises(Exception, match=r"One writes .* too"):
        run("c", "c")


def file_flow(tmp_path, rows, *units):
    (tmp_path / "in.jsonl").write_text("".join(f'{{"n": {n}, "m": 0}}\n' for n in range(rows)))
    flow = Flow(folder=tmp_path)
    end = flow.add_unit(Source(path="in.jsonl"))
    for unit in (*units, Sink(path="out.jsonl")):
        end >>= unit
    return flow


def test_the_optimisers_call_a_function_once_for_each_event_in_this_process(tmp_path):
    calls = []

    def inverse(event):
        calls.append(event["n"])
        return 1 / (event["n"] - 5)

    flow = file_flow(tmp_path, 50_000, Map(keep=["n"]), Map(set={"x": inverse}))
    assert len(flow.run().dead_letters) == 1
    assert calls == list(range(50_000))


@pytest.mark.optimized
def test_workers_that_are_asked_for_run_functions(tmp_path):
    odd, stamp = Filter(when=lambda e: e["n"] % 2), Map(set={"pid": lambda: os.getpid()})
    file_flow(tmp_path, 60_000, odd, stamp).run(workers=2)
    rows = lines(tmp_path / "out.jsonl")
    assert [row["n"] for row in rows] == list(range(1, 60_000, 2))
    assert {row["pid"] for row in rows} - {os.getpid()}


PROGRAM = """
from functools import partial
from flowkit import Flow
from flowkit_units import *

def over(limit, log, event):
    return event["n"] > limit {body}

flow = Flow()
flow.add_unit(Tick(fields=dict(n=9))) >> {unit} >> Delay(by="1h")
flow.run(state="state.db", due=True)
"""


@pytest.mark.parametrize(
    ("unit", "edited"),
    [
        ('Filter(when=lambda e: e["n"] > 1 or e in {"a", "b", "c"})', ("> 1", ">= 1")),
        ("Filter(when=partial(over, 1, object()))", ("1", "2")),
        ("Job(call=partial(over, 1, []))", ("1", "2")),
    ],
)
def test_a_resume_notices_an_edited_lambda_or_partial_but_not_a_mended_function(
    tmp_path, unit, edited
):
    def launch(unit, body=""):
        command = [sys.executable, "-c", PROGRAM.format(unit=unit, body=body)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr

    assert launch(unit) == launch(unit, body="+ 0") == ""
    assert "the flow was edited" in launch(unit.replace(*edited))
