import pytest

from tests.cli.helpers import (
    LIVE,
    SAVE,
    SHOW,
    YEARLY,
    chain,
    cli,
    cli_json,
    events_in,
    mapping,
    process,
    tick,
    ticks,
)
from tests.parts import write_flow
from tests.processes import json_lines


def test_stdout_has_only_data_and_stderr_the_summary(tmp_path):
    result = cli("run", chain(tmp_path, Every=ticks(3), Show=SHOW))
    assert [event["counter"] for event in events_in(result.stdout)] == [0, 1, 2]
    assert '"flow" finished' in result.stderr
    assert "Every  out 3" in result.stderr
    assert (tmp_path / ".flowkit" / "state.db").exists()


def test_quiet_keeps_only_warnings(tmp_path):
    assert cli("run", chain(tmp_path, Go=tick(), Show=SHOW), "--quiet").stderr == ""
    failing = chain(tmp_path, Go=tick(), Bad=mapping(x="1 / 0"))
    assert "1 dead letter" in cli("run", failing, "-q", code=1).stderr


def test_json_logs_are_all_json(tmp_path):
    flow = chain(tmp_path, Go=tick(), Bad=mapping(x="1 / 0"))
    entries = events_in(cli("run", flow, "--log-format", "json", code=1).stderr)
    assert [entry["level"] for entry in entries] == ["warning", "info", "warning"]
    assert entries[1]["units"]["Bad"] == {"in": 1, "error": 1, "dead_letters": 1}
    [refusal] = events_in(cli("run", tmp_path / "no.json", "--log-format", "json", code=2).stderr)
    assert refusal["level"] == "error"


def test_the_summary_of_a_large_flow_is_short_and_shows_failures(tmp_path):
    steps = {f"M{n}": mapping(x="1") for n in range(100)}
    flow = chain(tmp_path, Go=tick(), **steps, Bad=mapping(x="1 / 0"))
    report = cli("run", flow, "--state", "none", code=1).stderr
    assert "Bad  in 1, error 1, dead letters 1" in report
    assert "and 72 more units" in report


def test_variables_are_read_as_their_defaults_are(tmp_path):
    flow = chain(tmp_path, more={"variables": {"N": 1}}, Go=tick(n="#{N}"), Show=SHOW)
    assert events_in(cli("run", flow, "--var", "N=7").stdout) == [{"n": 7}]
    assert "not a whole number" in cli("run", flow, "--var", "N=x", code=2).stderr
    assert "no such variable" in cli("run", flow, "--var", "M=1", code=2).stderr
    assert "NAME=VALUE" in cli("run", flow, "--var", "N", code=2).stderr


def test_state_goes_where_it_is_told(tmp_path):
    flow, elsewhere = chain(tmp_path, Go=tick()), tmp_path / "other.db"
    cli("run", flow, "--state", "None")
    cli("run", flow, env={"FLOWKIT_STATE": str(elsewhere)})
    assert elsewhere.exists()
    assert not (tmp_path / ".flowkit").exists()


def test_a_dry_run_prints_and_leaves_nothing_behind(tmp_path):
    post = {"type": "Http", "url": "http://127.0.0.1/#{env:UNSET_TOKEN}"}
    flow = chain(tmp_path, Go=tick(a=1), Save=SAVE, Post=post)
    previews = events_in(cli("run", flow, "--dry-run").stdout)
    assert [preview["unit"] for preview in previews] == ["Save", "Post"]
    assert list(tmp_path.iterdir()) == [flow]


def test_a_stopped_run_resumes_unless_its_variables_differ(tmp_path):
    flow = chain(tmp_path, more={"variables": {"N": 1}}, Every=LIVE, Save=SAVE)
    assert "Run it again to resume" in cli("run", flow, "--for", "250ms").stderr
    assert "Resuming" in cli("run", flow, "--for", "250ms").stderr
    counters = [event["counter"] for event in json_lines(tmp_path / "out.jsonl")]
    assert counters == list(range(len(counters)))
    assert "--fresh" in cli("run", flow, "--var", "N=2", code=2).stderr
    assert "Resuming" in cli("run", flow, "--var", "N=2", "--resume", "--due").stderr
    assert "Resuming" not in cli("run", flow, "--fresh", "--due").stderr


def test_due_says_when_to_come_back_and_a_finished_flow_stays_finished(tmp_path):
    assert "Come back at" in cli("run", chain(tmp_path, Every=YEARLY), "--due").stderr
    once = chain(tmp_path, "once.json", Go=tick(a=1), Show=SHOW)
    assert events_in(cli("run", once, "--due").stdout) == [{"a": 1}]
    again = cli("run", once, "--due")
    assert again.stdout == ""
    assert "already finished" in again.stderr


@pytest.mark.parametrize("state", [[], ["--state", "none"]])
def test_flows_that_run_together_share_topics(tmp_path, state):
    publish = {"type": "Publish", "topic": "news"}
    first = chain(tmp_path, "a.json", {"variables": {"N": 1}}, Go=tick(n="#{N}"), Tell=publish)
    second = chain(tmp_path, "b.json", Hear={"type": "Subscribe", "topics": ["news"]}, Show=SHOW)
    with process("run", first, second, "--var", "N=5", *state) as child:
        assert events_in(child.stdout.readline()) == [{"n": 5}]


def test_nothing_runs_while_any_flow_has_a_problem(tmp_path):
    good = chain(tmp_path, "good.json", Go=tick(), Show=SHOW)
    bad = chain(tmp_path, "bad.json", A={"type": "Tik"}, B={"type": "Filter"})
    result = cli("run", good, bad, write_flow(tmp_path, "{", "worse.json"), code=2)
    assert result.stdout == ""
    assert "bad.json has 2 problems" in result.stderr
    assert "worse.json has 1 problem" in result.stderr


def test_two_flows_cannot_share_a_name(tmp_path):
    flow = chain(tmp_path, Go=tick())
    assert 'named "flow"' in cli("run", flow, flow, code=2).stderr


def test_a_backfill_covers_its_range_apart_from_the_live_run(tmp_path):
    daily = {"type": "Scheduler", "cron": "@daily"}
    flow = chain(tmp_path, Every=daily, Show=SHOW, Alert=mapping(x="1 / 0"))
    span = ["--from", "2026-01-01", "--to", "2026-01-04"]
    result = cli("backfill", flow, *span, "--skip", "Alert")
    assert [event["time"][:10] for event in events_in(result.stdout)] == [
        f"2026-01-0{day}" for day in (1, 2, 3)
    ]
    facts = cli_json("status", flow)
    assert facts["checkpoint"] is None
    assert [backfill["finished"] for backfill in facts["backfills"]] == [True]
    assert 'Did you mean "Alert"' in cli("backfill", flow, *span, "--skip", "alrt", code=2).stderr
    assert "ambiguous" in cli("backfill", flow, "--from", "03/04/2026", *span[2:], code=2).stderr


@pytest.mark.parametrize("position", [0, 2])
def test_debug_shows_the_traceback_wherever_it_stands(tmp_path, position):
    arguments = ["check", tmp_path / "missing.json"]
    arguments.insert(position, "--debug")
    assert "Traceback" in cli(*arguments, code=2).stderr


def test_a_corrupt_state_file_is_named_and_left_alone(tmp_path):
    state = tmp_path / "state.db"
    state.write_bytes(damaged := b"not a database" * 100)
    for command in ("run", "status", "errors"):
        result = cli(command, chain(tmp_path, Go=tick()), "--state", state, code=3)
        assert str(state) in result.stderr
    assert state.read_bytes() == damaged


def test_a_state_folder_that_cannot_be_made_names_the_way_out(tmp_path):
    (tmp_path / ".flowkit").touch()
    assert "--state" in cli("run", chain(tmp_path, Go=tick()), code=3).stderr


@pytest.mark.parametrize("scheme", ["postgresql", "mysql"])
def test_an_unreachable_database_is_named_without_its_password(tmp_path, free_port, scheme):
    url = f"{scheme}://me:hunter2@127.0.0.1:{free_port}/flows"
    message = cli("run", chain(tmp_path, Go=tick()), "--state", url, code=3).stderr
    assert f"127.0.0.1:{free_port}" in message
    assert "hunter2" not in message


def test_a_backfills_range_is_in_the_zone_of_its_schedules(tmp_path):
    tokyo = {"type": "Scheduler", "cron": "@daily", "timezone": "Asia/Tokyo"}
    flow, span = chain(tmp_path, Every=tokyo, Show=SHOW), ["--from", "2026-03-01", "--to"]
    events = events_in(cli("backfill", flow, *span, "2026-03-03").stdout)
    assert [event["time"] for event in events] == [f"2026-03-0{n}T00:00:00+09:00" for n in (1, 2)]
    cli("backfill", flow, *span, "2026-03-02T15:00Z")
    assert len(cli_json("status", flow)["backfills"]) == 1
    mixed = write_flow(tmp_path, {"units": {"Tokyo": tokyo, "Utc": YEARLY}})
    assert "different zones" in cli("backfill", mixed, *span, "2026-03-03", code=2).stderr
    future = cli("backfill", mixed, "--from", "2999-01-01T00:00Z", "--to", "2999-01-02T00:00Z")
    assert "in the future" in future.stderr


def test_under_due_a_subscriber_sees_what_was_just_published(tmp_path):
    def hear(topic):
        return {"type": "Subscribe", "topics": topic}

    second = chain(tmp_path, "b.json", Hear=hear("a"), Tell={"type": "Publish", "topic": "news"})
    third = chain(tmp_path, "c.json", Hear=hear("news"), Show=SHOW)
    first = chain(tmp_path, "a.json", Go=tick())
    [event] = events_in(cli("run", second, third, first, "--due").stdout)
    assert event["flow"] == "a"


def test_what_needs_state_says_so(tmp_path):
    flow = chain(tmp_path, Every=YEARLY)
    assert '"none"' in cli("run", flow, "--standby", "--state", "none", code=2).stderr
    assert "cannot remember" in cli("run", flow, "--due", "--state", "none").stderr
    assert "postgresql://" in cli("run", flow, "--state", "redis://127.0.0.1", code=2).stderr


def test_debug_shows_where_an_event_failed_but_no_secret(tmp_path):
    (tmp_path / "leaky.py").write_text("def work(key):\n    raise ValueError(key)")
    job = {"type": "Job", "call": "leaky:work", "inputs": {"key": "#{env:KEY}"}}
    flow, env = chain(tmp_path, Go=tick(), Work=job), {"KEY": "correct-horse"}
    assert "leaky.py" not in cli("run", flow, code=1, env=env).stderr
    report = cli("run", flow, "--debug", code=1, env=env).stderr
    assert 'leaky.py", line 2' in report
    assert "correct-horse" not in report


def test_a_state_that_is_written_as_a_folder_is_refused(tmp_path):
    flow = chain(tmp_path, Go=tick())
    assert "state.db" in cli("run", flow, "--state", f"{tmp_path}/new/", code=2).stderr
