import pytest

from tests.cli.helpers import LIVE, SAVE, SHOW, chain, cli, mapping, tick
from tests.parts import write_flow

FETCH = {"type": "Http", "url": "http://127.0.0.1/#{env:UNSET_TOKEN}/{{ id }}"}
SEND = {"send": {"Fetch.in": {"id": 7}}}


def run_steps(folder, units, *steps, code=0, more=None, **test):
    flow = chain(folder, more={"tests": [{**test, "steps": steps}], **(more or {})}, **units)
    result = cli("test", flow, code=code)
    assert list(folder.iterdir()) == [flow]
    return result.output


def test_time_moves_and_survives_a_restart(tmp_path):
    run_steps(
        tmp_path,
        {"Every": {"type": "Scheduler", "cron": "#{CRON}"}, "Save": SAVE},
        {"advance": "29m"},
        {"expect": {"Save.in": []}},
        {"restart": "2h"},
        {"expect": {"Save.in": [{"time": "2026-03-01T11:00:00+01:00"}, {"counter": 1}]}},
        {"expect": {"Save.in": 0, "Save.done": 2}},
        more={"variables": {"CRON": "@daily"}},
        variables={"CRON": "@hourly"},
        at="2026-03-01T09:30:00Z",
    )


def test_stubs_are_taken_in_turn_and_calls_are_seen(tmp_path):
    run_steps(
        tmp_path,
        {"Fetch": {**FETCH, "retry": {"max_retries": 1, "delay": "1m"}}},
        SEND,
        {"advance": "59s"},
        {"calls": {"Fetch": [{"url": "http://127.0.0.1/***/7"}]}},
        {"advance": "1s"},
        SEND,
        {"expect": {"Fetch.out": [{"id": 7, "result": 5}] * 2}, "exact": True},
        stubs={"Fetch": [{"error": "503"}, {"result": 5}]},
    )


def test_a_stub_gives_many_events_and_an_unstubbed_call_succeeds(tmp_path):
    run_steps(
        tmp_path,
        {"Fetch": {**FETCH, "items": "body"}, "Table": {"type": "TableSink", "table": "t"}},
        SEND,
        {"expect": {"Table.done": [{"n": 1}, {"n": 2}], "Fetch.end": {"count": 2}}},
        {"calls": {"Table": 2}},
        stubs={"Fetch": {"events": [{"n": 1}, {"n": 2}]}},
    )


def test_a_stubbed_job_still_completes(tmp_path):
    run_steps(
        tmp_path,
        {"Every": LIVE, "Poll": {"type": "Job", "call": "os:abort", "until_success": True}},
        {"advance": "1s"},
        {"expect": {"Poll.done": {"counter": 1, "result": "up"}}},
        stubs={"Poll": [{"error": "down"}, {"result": "up"}]},
    )


@pytest.mark.parametrize(
    "source",
    [
        {"type": "Source", "path": "missing.jsonl", "follow": True},
        {"type": "Webhook", "port": "#{env:UNSET_PORT}"},
    ],
)
def test_a_source_is_played_by_the_test(tmp_path, source):
    window = {"type": "Window", "size": "1m", "aggregate": {"n": "count()"}}
    run_steps(
        tmp_path,
        {"In": source, "Count": window, "Show": SHOW},
        {"send": {"In.out": [{"time": "{{ now() }}"}] * 2}},
        {"expect": {"Show.in": []}},
        {"finish": True},
        {"expect": {"Show.in": {"start": "2026-01-01", "n": 2}}},
    )


def test_a_sink_prints_nothing(tmp_path):
    units = {"Go": tick(word="leaked"), "Show": SHOW}
    assert "leaked" not in run_steps(tmp_path, units, {"expect": {"Show.done": 1}})


def test_a_dead_letter_fails_unless_it_is_expected(tmp_path):
    units = {"Go": tick(), "Bad": mapping(x="1 / 0"), "Alert": SAVE}
    more, alerted = {"on_error": "Alert.in"}, {"expect": {"Alert.in": {"error_unit": "Bad"}}}
    report = run_steps(tmp_path, units, alerted, more=more, code=1)
    assert "unexpected dead letter at Bad: ZeroDivisionError" in report
    run_steps(tmp_path, units, alerted, {"dead_letters": 1}, more=more)


@pytest.mark.parametrize(
    ("expected", "complaint"),
    [
        ({"a": {"b": 2}}, "#1 a.b: expected 2, got 1"),
        ({"flag": 1}, "#1 flag: expected 1, got true"),
        ({"flga": True}, 'no such field. Did you mean "flag"?'),
        ({"at": "2026-01-01T00:00:00+01:00"}, 'got "2026-01-01T00:00:00+00:00"'),
        ([{}, {"z": 1}], '#2 is missing: {"z":1}'),
        ([], "#1 is extra"),
        (2, "expected 2, got 1"),
    ],
)
def test_a_failure_says_what_differs(tmp_path, expected, complaint):
    units = {"Go": tick(a={"b": 1}, flag=True, at="{{ now() }}")}
    assert complaint in run_steps(tmp_path, units, {"expect": {"Go.out": expected}}, code=1)


def test_exact_refuses_other_fields(tmp_path):
    step = {"expect": {"Go.out": {"a": 1}}, "exact": True}
    assert "b: not expected" in run_steps(tmp_path, {"Go": tick(a=1, b=2)}, step, code=1)


@pytest.mark.parametrize("command", ["test", "check"])
def test_malformed_tests_are_reported_together(tmp_path, command):
    tests = [
        {"steps": [{"advnce": "1s"}, {"advance": "5"}]},
        {"stubs": {"Go": {}}, "steps": [{"expect": {"Go.otu": []}}, {}]},
        {"variables": {"N": 1}, "steps": []},
        "no",
    ]
    report = cli(command, chain(tmp_path, more={"tests": tests}, Go=tick()), code=2).stderr
    assert "7 problems" in report
    for cause in ('"advance"?', "no unit", "makes no calls", '"out"?', "exactly one", "variable N"):
        assert cause in report


def test_tests_are_chosen_by_name(tmp_path):
    tests = [{"name": name, "steps": [{"expect": {"Go.out": n}}]} for n, name in enumerate("ab")]
    flow = write_flow(tmp_path, {"units": {"Go": tick()}, "tests": tests})
    assert "1 passed, 1 failed" in cli("test", flow, code=1).stdout
    assert "1 passed, 0 failed" in cli("test", flow, "-k", "B").stdout
    cli("test", flow, "-k", "c", code=2)


def test_a_wrong_outcome_fails_a_history_step(tmp_path):
    steps = [{"advance": "1m"}, {"history": [{"state": "ok"}, {"state": "failed"}]}]
    every = {"type": "Scheduler", "cron": "* * * * *"}
    flow = write_flow(tmp_path, {"units": {"Every": every}, "tests": [{"steps": steps}]})
    assert '#2 state: expected "failed", got "ok"' in cli("test", flow, code=1).stdout
