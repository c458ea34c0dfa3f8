"""status, errors and send."""

import pytest

from tests.cli.helpers import (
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
from tests.processes import eventually, json_lines

SPAN = ["--from", "2026-01-01", "--to", "2026-01-01T00:02"]


def dividing(folder, by="counter % 2", every=None):
    return chain(folder, Every=every or ticks(4), Divide=mapping(x=f"1 / ({by})"), Save=SAVE)


def counters(events):
    return [event["counter"] for event in events]


def test_looking_at_a_flow_that_never_ran_writes_nothing(tmp_path):
    flow = chain(tmp_path, Go=tick())
    assert "never run" in cli("status", flow).stdout
    assert cli_json("errors", flow) == []
    assert "nothing to replay" in cli("errors", flow, "--replay").stderr
    assert list(tmp_path.iterdir()) == [flow]
    assert '"none"' in cli("status", flow, "--state", "none", code=2).stderr


def test_status_on_each_database(tmp_path, state_url):
    flow, state = dividing(tmp_path), ["--state", state_url, "--name", "mine"]
    cli("run", flow, *state, code=1)
    facts = cli_json("status", flow, *state)
    assert (facts["running"], facts["finished"], facts["dead_letters"]) == (False, True, 2)
    assert facts["units"]["Divide"]["counts"] == {"in": 4, "out": 2, "error": 2, "dead_letters": 2}
    assert facts["units"]["Every"]["last_tick"] == "2001-01-01T00:03:00+00:00"
    assert "mine: finished" in cli("status", flow, *state).stdout


def test_status_needs_neither_secrets_nor_the_variables_again(tmp_path):
    every = {"type": "Scheduler", "cron": "#{CRON}"}
    post = {"type": "Http", "url": "#{env:URL}", "timeout": "#{env:PATIENCE}"}
    flow = chain(tmp_path, more={"variables": {"CRON": "0 0 1 1 *"}}, Every=every, Post=post)
    secrets = {"URL": "http://127.0.0.1/", "PATIENCE": "5s"}
    cli("run", flow, "--due", "--var", "CRON=0 0 29 2 *", env=secrets)
    facts = cli_json("status", flow)
    assert not facts["finished"]
    assert facts["units"]["Every"]["next_tick"][4:10] == "-02-29"
    assert facts["units"]["Every"]["backlog"] == 0


def test_letters_are_listed_and_discarded_by_id(tmp_path):
    flow = dividing(tmp_path)
    cli("run", flow, code=1)
    first, second = cli_json("errors", flow)
    assert (first["unit"], first["exception"]) == ("Divide", "ZeroDivisionError")
    assert counters([first["event"], second["event"]]) == [0, 2]
    assert "division by zero" in cli("errors", flow).stdout
    assert '"99"' in cli("errors", flow, "--discard", first["id"], 99, code=2).stderr
    cli("errors", flow, "--discard", first["id"])
    assert cli_json("errors", flow) == [second]
    cli("errors", flow, "--discard")
    assert cli_json("errors", flow) == []


def test_a_replay_runs_just_those_events_through_the_mended_flow(tmp_path):
    flow = dividing(tmp_path)
    cli("run", flow, code=1)
    cli("errors", flow, "--replay", code=1)
    assert len(cli_json("errors", flow)) == 2
    cli("errors", dividing(tmp_path, by="1"), "--replay")
    assert counters(json_lines(tmp_path / "out.jsonl")) == [1, 3, 0, 2]
    facts = cli_json("status", flow)
    assert (facts["finished"], facts["dead_letters"]) == (True, 0)


def test_a_backfills_letters_are_listed_and_replayed(tmp_path):
    every = {"type": "Scheduler", "cron": "* * * * *"}
    flow = dividing(tmp_path, every=every)
    cli("backfill", flow, *SPAN, code=1)
    [letter] = cli_json("errors", flow)
    assert letter["backfill"].startswith("2026-01-01T00:00")
    assert cli_json("status", flow)["dead_letters"] == 1
    cli("errors", dividing(tmp_path, "1", every), "--replay", letter["id"])
    assert counters(json_lines(tmp_path / "out.jsonl")) == [1, 0]
    assert cli_json("errors", flow) == []
    assert "Come back at" in cli("run", flow, "--due").stderr  # the live run can still start


def test_letters_with_nowhere_to_go_stay(tmp_path):
    (tmp_path / "in.jsonl").write_text('{"a": 1}\n{oops\n')
    source = {"type": "Source", "path": "in.jsonl"}
    cli("run", chain(tmp_path, Read=source, Gone=mapping(x="1 / 0")), code=1)
    flow = chain(tmp_path, Read=source)
    assert cli("errors", flow, "--replay").stderr.count("stays") == 2
    assert len(cli_json("errors", flow)) == 2


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_letters_show_no_secret_and_cannot_drive_the_terminal(tmp_path, form):
    (tmp_path / "in.jsonl").write_text('{"a": "is tiger-lily", "b": "\\u001b[2J"}\n')
    source = {"type": "Source", "path": "in.jsonl"}
    post = {"type": "Http", "url": "http://127.0.0.1/#{env:TOKEN}"}
    flow = chain(tmp_path, Read=source, Bad=mapping(x="int(b)"), Post=post)
    cli("run", flow, env={"TOKEN": "tiger-lily"}, code=1)
    shown = cli("errors", flow, *form, color=True).stdout
    assert "is ***" in shown
    assert "\x1b[2J" not in shown


def test_a_running_flow_takes_events_and_replays_at_once(tmp_path):
    flow = chain(tmp_path, Every=YEARLY, Divide=mapping(x="1 / n"), Show=SHOW)
    with process("run", flow) as child:
        eventually(lambda: cli_json("status", flow)["running"])
        assert "is running" in cli("send", flow, "Divide.in", '{"n": 2}').stderr
        assert events_in(child.stdout.readline()) == [{"n": 2, "x": 0.5}]
        cli("send", flow, "Divide", "-", input='{"n": 0}')
        [letter] = eventually(lambda: cli_json("errors", flow))
        assert "running flow" in cli("errors", flow, "--replay").stderr
        eventually(
            lambda: [each["id"] != letter["id"] for each in cli_json("errors", flow)] == [True]
        )
        cli("send", flow, "Every.stop")
        assert child.wait() == 1


def test_a_sent_event_waits_for_the_next_run(tmp_path):
    flow = write_flow(tmp_path, {"units": {"Show": SHOW}})
    assert "waits" in cli("send", flow, "Show.in", '{"id": 123456789012345678901}').stderr
    assert cli_json("status", flow)["mail"] == 1
    assert events_in(cli("run", flow).stdout) == [{"id": 123456789012345678901}]


@pytest.mark.parametrize(
    ("port", "text", "cause"),
    [
        ("Show.clos", "{}", 'Did you mean "close"'),
        ("Shw.in", "{}", 'Did you mean "Show"'),
        ("Show.in", "[1]", "JSON object"),
        ("Show.in", "{id: 1}", "single quotes"),
    ],
)
def test_a_bad_send_is_refused(tmp_path, port, text, cause):
    assert cause in cli("send", chain(tmp_path, Show=SHOW), port, text, code=2).stderr


def test_a_refused_replay_leaves_nothing_for_the_next_run(tmp_path):
    hold = {"type": "Delay", "by": "1d"}
    units = {"Go": tick(), "Hold": hold, "Bad": mapping(x="1 / 0")}
    flow = write_flow(tmp_path, {"units": units, "links": ["Go -> Hold", "Go -> Bad"]})
    cli("run", flow, "--due", code=1)
    flow = chain(tmp_path, Go=tick(), Bad=mapping(x="1"))
    assert "holds state" in cli("errors", flow, "--replay", code=2).stderr
    facts = cli_json("status", flow)
    assert (facts["mail"], facts["dead_letters"]) == (0, 1)


def test_text_is_utf8_whatever_the_system_prefers(tmp_path):
    flow = chain(tmp_path, Bad=mapping(x="int(city)"))
    cli("send", flow, "Bad", "-", input='{"city": "東京"}'.encode("utf-8-sig"))
    cli("run", flow, code=1)
    with process("errors", flow, env={"PYTHONIOENCODING": "cp1252"}, encoding="utf-8") as child:
        assert '{"city":"東京"}' in child.stdout.read()


def test_a_replay_says_when_it_leaves_events_held(tmp_path):
    def mended(by):
        hold = {"type": "Delay", "by": "1d"}
        return chain(tmp_path, Go=tick(), Divide=mapping(x=f"1 / {by}"), Hold=hold)

    cli("run", mended(0), code=1)
    assert "still holds" in cli("errors", mended(1), "--replay").stderr
    assert cli_json("status", mended(1))["units"]["Hold"]["pending"] == 1


def test_a_letter_that_fails_again_still_names_its_line(tmp_path):
    (tmp_path / "in.jsonl").write_text('{"n": 1}\n{"n": 0}\n')
    flow = chain(tmp_path, Read={"type": "Source", "path": "in.jsonl"}, Divide=mapping(x="1 / n"))
    cli("run", flow, code=1)
    assert "in.jsonl, line 2" in cli("errors", flow, "--replay", code=1).stderr
    assert cli_json("errors", flow)[0]["place"].endswith("in.jsonl, line 2")


def test_discarding_makes_room_in_a_running_flow(tmp_path):
    def fail_twice():
        for _ in range(2):
            cli("send", flow, "Divide.in")
        eventually(lambda: len(cli_json("errors", flow)) == 2)

    more = {"limits": {"dead_letters": 3}}
    flow = chain(tmp_path, more=more, Every=YEARLY, Divide=mapping(x="1 / 0"))
    with process("run", flow) as child:
        fail_twice()
        cli("errors", flow, "--discard")
        fail_twice()
        child.terminate()
        assert "4 dead letters" in child.stderr.read()
        assert child.wait() == 1


def test_a_summary_mentions_the_letters_that_are_kept(tmp_path):
    flow = chain(tmp_path, Go=tick(), Divide=mapping(x="1 / 0"))
    cli("run", flow, "--due", code=1)
    assert "1 dead letter kept from before" in cli("run", flow, "--due").stderr
    assert "1 dead letter, and 2 kept in all" in cli("run", flow, code=1).stderr


@pytest.mark.parametrize(
    ("more", "start", "end", "nearest"),
    [
        ({}, "2020-02-01", "2021-01-01", ["2020", "2021"]),
        ({"previous_field": "since"}, "2020-01-01", "2020-02-01", ["2020", "2021"]),
        ({}, "2020-01-01", "2020-02-01", None),
        ({"previous_field": "since"}, "2020-02-01", "2021-01-01", None),
    ],
)
def test_a_range_with_no_tick_names_the_nearest(tmp_path, more, start, end, nearest):
    (output := tmp_path / "out.jsonl").write_text("{}\n")
    flow = chain(tmp_path, Every=YEARLY | more, Save=SAVE | {"mode": "replace"})
    said = cli("backfill", flow, "--from", start, "--to", end, "-q").stderr
    if nearest:
        assert "holds no tick" in said
        assert " and ".join(f"{year}-01-01T00:00:00+00:00" for year in nearest) in said
    assert (bool(said), output.read_text() == "{}\n") == (bool(nearest), bool(nearest))
