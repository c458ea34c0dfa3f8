"""Every release opens, resumes and finishes the flows and state that earlier ones stored."""

import json
from pathlib import Path

import pytest

from tests.compatibility.restoring import restore
from tests.processes import flowkit, json_lines


@pytest.fixture(autouse=True, params=sorted(Path(__file__).parent.glob("v?")), ids=lambda v: v.name)
def _in_a_killed_run(request, tmp_path, monkeypatch, state_url):
    restore(request.param, tmp_path, state_url)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FLOWKIT_STATE", state_url)


def logged(*fields):
    events = json_lines(Path("log.jsonl"))
    values = [[event[name] for name in fields] for event in events if fields[0] in event]
    return values if fields[1:] else [value for [value] in values]


def printed(*arguments):
    return [json.loads(line) for line in flowkit(*arguments).stdout.splitlines()]


def test_a_killed_run_finishes_with_the_right_output():
    status = json.loads(flowkit("status", "orders.json", "--json").stdout)
    assert (status["finished"], status["units"]["Gate"]["queued"]) == (False, 4)

    flowkit("run", "orders.json")

    assert logged("second") == [0, 1, 2, 3, 4, 5]
    assert logged("beat") == [0, 1]
    assert logged("greeting") == ["olá"]
    # Row 4 repeats row 1, and the Job completes at row 6.
    assert logged("hour") == [1.1, 9.9, 5.5]
    assert logged("sliding") == [[1], [1, 2, 3, 5], [2, 3, 5, 6], [6]]
    assert logged("session") == [["b"], ["a", "c", "d"], ["e"]]
    assert logged("mean", "first") == [[2.75, "a"], [6, "e"]]
    assert logged("right_n", "n") == [[5, 1], [6, 2]]
    assert logged("lookup_n", "n") == [[3, 5], [2, 6]]
    report = Path("report.csv").read_text().split()
    assert report == ["n,balance", "1,1.10", "2,2.20", "3,4.40", "5,8.80", "6,7.70"]


def test_a_dead_letter_is_listed_and_replayed():
    [letter] = json.loads(flowkit("errors", "orders.json", "--json").stdout)
    assert (letter["unit"], letter["exception"]) == ("Divide", "ZeroDivisionError")
    flow = Path("orders.json")
    flow.write_bytes(flow.read_bytes().replace(b"1 / divisor", b"divisor + 1"))
    flowkit("errors", "orders.json", "--replay", "--resume")
    assert logged("share", "greeting") == [[1, "olá"]]


def test_a_listener_takes_only_what_it_has_not_seen():
    with Path("notes.txt").open("a") as notes:
        notes.write("after\n")
    events = printed("run", "listener.json", "--due")
    assert sorted(events, key=str) == [{"line": "after"}, {"sent": True}]


def test_a_new_subscriber_gets_the_stored_message():
    events = printed("run", "listener.json", "--due", "--name", "newcomer")
    assert {"greeting": "olá", "divisor": 0} in events
