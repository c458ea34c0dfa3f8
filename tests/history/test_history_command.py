"""`flowkit history`, `Flow.history`, and what `status` says of ticks."""

import sys

import pytest

from flowkit import Flow, FlowError
from tests.cli.helpers import LIVE, chain, cli, cli_json, events_in, mapping, process, ticks
from tests.processes import eventually

FIELDS = {"unit", "time", "state", "attempt", "started", "seconds", "dead_letters", "counts"}


def history(*arguments):
    return events_in(cli("history", *arguments, "--json").stdout)


def dividing(folder, count=5, **more):
    every = ticks(count, timezone="Europe/Madrid", overlap="wait")  # so that each has its counts
    return chain(folder, Every=every, Divide=mapping(x="1 / (counter - 2)"), **more)


def minutes(found):
    return [int(tick["time"][14:16]) for tick in found]


def test_each_tick_is_listed_on_each_database(tmp_path, state_url):
    flow, state = dividing(tmp_path), ["--state", state_url]
    cli("run", flow, *state, code=1)
    found = history(flow, *state)
    assert [tick["state"] for tick in found] == ["ok", "ok", "failed", "ok", "ok"]
    assert found[2].keys() >= FIELDS
    assert found[2]["time"] == "2001-01-01T00:02:00+01:00"
    assert found[2]["counts"] == {"Every": {"out": 1}, "Divide": {"in": 1, "error": 1}}
    assert minutes(history(flow, *state, "--failed")) == [2]
    assert minutes(history(flow, *state, "--limit", 2)) == [3, 4]
    span = "--from", "2001-01-01 00:01", "--to", "2001-01-01 00:03"
    assert minutes(history(flow, *state, *span, "--unit", "Every")) == [1, 2]
    assert "flow  ++X++  4 ok, 1 failed" in cli("history", flow, *state).stdout
    assert "Divide: ZeroDivisionError" in cli("history", flow, "2001-01-01 00:02", *state).stdout


def test_the_newest_are_shown_unless_all_are_asked_for(tmp_path):
    flow = dividing(tmp_path, 50)
    cli("run", flow, code=1)
    assert minutes(history(flow)) == list(range(20, 50))
    assert "--limit 0 shows all" in cli("history", flow).stderr
    assert minutes(history(flow, "--limit", 0)) == list(range(50))
    assert minutes(history(flow, "--failed")) == [2]


def test_a_backfill_of_a_tick_is_its_second_attempt(tmp_path):
    flow = dividing(tmp_path)
    cli("run", flow, code=1)
    cli("backfill", flow, "--from", "2001-01-01 00:02", "--to", "2001-01-01 00:03")
    [tick] = history(flow, "2001-01-01 00:02")
    assert (tick["state"], tick["attempt"]) == ("ok", 2)
    assert [(x["by"], x["state"]) for x in tick["attempts"]] == [
        ("run", "failed"),
        ("backfill", "ok"),
    ]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["2001-01-01 00:02:30"], "Nearest: 2001-01-01T00:02:00+01:00 and 2001-01-01T00:03:00"),
        (["2001-01-01", "--failed"], "TIME names one tick"),
        (["--from", "2002-01-01", "--to", "2001-01-01"], "not after its start"),
        (["--unit", "Divide"], "It has those of: Every"),
        (["--limit", "-1"], "--limit"),
    ],
)
def test_bad_input_gets_a_message(tmp_path, arguments, said):
    flow = dividing(tmp_path)
    cli("run", flow, code=1)
    assert said in cli("history", flow, *arguments, code=2).stderr


def test_a_flow_that_never_ran_has_no_ticks_and_gets_no_state(tmp_path):
    flow = dividing(tmp_path)
    assert "has no ticks yet" in cli("history", flow).stderr
    assert history(flow) == []
    assert list(tmp_path.iterdir()) == [flow]


def test_a_secret_in_a_tick_is_masked_for_a_reader_without_it(tmp_path):
    use = {"type": "Command", "argv": [sys.executable, "-V"], "env": {"KEY": "#{env:KEY}"}}
    flow = chain(tmp_path, Go={"type": "Tick", "fields": {"key": "hunter2-hunter2"}}, Use=use)
    cli("run", flow, env={"KEY": "hunter2-hunter2"})
    [tick] = history(flow)
    assert history(flow, tick["time"])[0]["event"]["key"] == "***"


def test_python_reads_the_state_of_the_command_or_of_its_own_last_run(tmp_path):
    path = dividing(tmp_path)
    cli("run", path, code=1)
    flow = Flow.load(path)
    [failed] = flow.history(failed=True)
    assert flow.history(failed["time"])[0]["attempts"][0]["errors"][0]["unit"] == "Divide"
    flow.backfill("2002-01-01 00:00", "2002-01-01 00:02", state=tmp_path / "other.db")
    assert [tick["time"].year for tick in flow.history()] == [2002, 2002]
    flow.run()
    with pytest.raises(FlowError, match="state="):
        flow.history()


def test_status_has_the_last_outcome_of_a_flow_that_was_only_backfilled(tmp_path):
    flow = dividing(tmp_path)
    cli("backfill", flow, "--from", "2001-01-01 00:00", "--to", "2001-01-01 00:03", code=1)
    said = cli("status", flow).stdout
    assert "never run" not in said
    assert "failed  Every 2001-01-01T00:02:00+01:00" in said


def test_a_running_tick_and_its_log_are_seen_from_another_process(tmp_path):
    script = "import time\nwhile True: print('busy', flush=True); time.sleep(0.1)"
    slow = {"type": "Command", "argv": [sys.executable, "-c", script]}
    flow = chain(tmp_path, Every=LIVE | {"overlap": "wait"}, Slow=slow)
    with process("run", flow):
        eventually(lambda: history(flow))
        [tick] = history(flow)
        eventually(lambda: history(flow, tick["time"])[0]["attempts"][0]["log"])
        [running] = cli_json("status", flow)["open_ticks"]
        assert (running["state"], running["held_by"]) == ("running", ["Slow"])
        assert running["seconds"] > 0
        assert "at Slow" in cli("status", flow).stdout
        assert "so far" in cli("history", flow).stdout
