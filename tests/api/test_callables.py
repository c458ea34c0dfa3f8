"""A function may stand wherever an expression or a template does."""

import json
import os
import re
import subprocess
import sys
import time
import uuid
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from statistics import median

import pytest
from aiohttp import web

from flowkit import Flow, FlowError
from flowkit.testing import Bench
from flowkit_units import (
    Assert,
    Command,
    Delay,
    DevoSink,
    EmailSink,
    Filter,
    Http,
    Job,
    KafkaSink,
    Map,
    Publish,
    Reducer,
    Repeater,
    Sink,
    Source,
    SqlQuery,
    Switch,
    Tick,
    Window,
)
from tests.http_servers import HttpServer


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


def test_built_in_functions_get_the_event_only_if_they_need_it():
    (event,) = outputs(Map(set={"size": len, "epoch": time.time, "now": datetime.now}), {"n": 1})
    assert (event["size"], type(event["epoch"]), type(event["now"])) == (1, float, datetime)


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
        (Window(count=1, key=over), "Window.key: a function may stand only for one expression"),
        (Command(argv=["sh", "-c", lambda e: e["x"]]), "would run the event's data as code"),
    ],
)
def test_a_function_that_cannot_work_is_a_load_problem(unit, message):
    with pytest.raises(FlowError, match=message):
        Bench(unit)


@dataclass
class Reading:
    n: int


@pytest.mark.parametrize(
    "kind", [{"count": 3}, {"size": "1m"}, {"gap": "1m"}, {"size": "1m", "slide": "20s"}]
)
def test_an_aggregate_gets_the_events_of_its_window_also_after_a_restart(kind):
    def middle(readings: list[Reading]):
        return median(each.n for each in readings)

    aggregate = {"middle": middle, "count": len, "half": "sum(n) / 2"}
    with Bench(Window(time_field=None, aggregate=aggregate, **kind)) as bench:
        bench.send("in", {"n": 1}, {"n": 9})
        bench.restart()
        bench.send("in", {"n": 2})
        bench.advance("5m")
        assert {(x["middle"], x["count"], x["half"]) for x in bench.take("out")} == {(2, 3, 6)}


def test_functions_make_a_request_and_follow_its_pages():
    def answer(request):
        page = int(request.query.get("page", 0))
        return web.json_response({"rows": [{"page": page}], "more": page < 1})

    with HttpServer(answer) as server:
        unit = Http(
            url=lambda e: f"{server.url}/users/{e['id']}",
            params={"id": lambda e: e["id"]},
            headers={"X-Note": lambda: "a\r\nb", "X-None": lambda: None},
            body=lambda e: Reading(e["id"]),
            items=lambda reply: reply["body"]["rows"],
            next=lambda reply: {"page": reply["page"]} if reply["body"]["more"] else None,
        )
        assert outputs(unit, {"id": 7}) == [{"page": 0}, {"page": 1}]
    first = server.requests[0]
    assert (first.target[:8], first.query["id"], first.body) == ("/users/7", "7", b'{"n":7}')
    assert first.headers["X-Note"] == "a b" and "X-None" not in first.headers


@pytest.mark.parametrize(
    ("unit", "shown"),
    [
        (Publish(topic=lambda e: e["word"]), '"topic":"pumps"'),
        (Command(argv=["echo", lambda e: e["word"]], cwd=lambda: "a/b"), '["echo","pumps"]'),
        (SqlQuery(query="select :a", params={"a": lambda e: e["word"]}), '"a":"pumps"'),
        (KafkaSink(brokers="127.0.0.1:1", topic=lambda e: e["word"]), '"topic":"pumps"'),
        (DevoSink(table=lambda e: e["word"]), '"table":"pumps"'),
        (
            EmailSink(host="127.0.0.1", sender=lambda: "a@b.test", to=lambda: ["c@d.test"]),
            '"to":["c@d.test"]',
        ),
    ],
    ids=lambda unit: type(unit).__name__,
)
def test_a_dry_run_shows_what_a_function_gives(unit, shown, capsys):
    flow = Flow()
    flow.add_unit(Tick(fields={"word": "pumps"})) >> unit
    assert not flow.run(dry_run=True).dead_letters
    assert shown in capsys.readouterr().out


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
