import json
import urllib.error
import urllib.request
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from tests.cli.helpers import LIVE, SAVE, YEARLY, chain, cli, cli_json, process, tick, ticks
from tests.parts import write_flow
from tests.processes import eventually, json_lines, listens


@pytest.fixture
def saved(tmp_path):
    return lambda: json_lines(tmp_path / "out.jsonl")


def wait_for_line(child, text):
    assert any(text in line for line in child.stderr)


def times_of(events):
    return [datetime.fromisoformat(event["time"]) for event in events]


def wait_until(moment):
    eventually(lambda: datetime.now(UTC) > moment)


# Pause


def test_a_pause_is_kept_on_every_database_and_shows_in_status(tmp_path, state_url, saved):
    flow = [chain(tmp_path, Every=ticks(3), Save=SAVE), "--state", state_url]
    assert "is not paused" in cli("unpause", *flow).stderr
    cli("pause", *flow)
    assert "already paused" in cli("pause", *flow).stderr
    for more in ([], ["--fresh"]):
        assert "is paused" in cli("run", *flow, "--due", *more).stderr
    status = cli_json("status", *flow)
    assert (status["paused"], status["finished"], status["mail"], saved()) == (True, False, 0, [])
    assert "paused" in cli("status", *flow).stdout.splitlines()[0]
    cli("unpause", *flow)
    assert not cli_json("status", *flow)["paused"]
    cli("run", *flow)
    assert [event["counter"] for event in saved()] == [0, 1, 2]


@pytest.mark.parametrize(
    "source",
    [
        tick(id=1),
        {"type": "Source", "path": "in.jsonl"},
        {"type": "Source", "path": "in.jsonl", "follow": True},
        {"type": "Subscribe", "topics": "news"},
    ],
    ids=["Tick", "file", "followed file", "Subscribe"],
)
def test_every_kind_of_source_keeps_its_place(tmp_path, saved, source):
    (tmp_path / "in.jsonl").write_text('{"id":1}\n')
    cli("run", chain(tmp_path, "a.json", Go=tick(id=1), Tell={"type": "Publish", "topic": "news"}))
    flow = chain(tmp_path, In=source, Save=SAVE | {"mode": "replace"})
    cli("pause", flow)
    cli("run", flow, "--due")
    assert not (tmp_path / "out.jsonl").exists()
    cli("unpause", flow)
    cli("run", flow, "--due")
    assert saved() == [{"id": 1}]


def test_a_paused_flow_waits_and_then_finishes(tmp_path, saved):
    flow = chain(tmp_path, Go=tick(id=1), Save=SAVE)
    cli("pause", flow)
    with process("run", flow) as child:
        wait_for_line(child, "is paused")
        cli("send", flow, "Save.in", '{"id":0}')
        eventually(saved)
        assert child.poll() is None
        cli("unpause", flow)
        assert child.wait() == 0
    assert saved() == [{"id": 0}, {"id": 1}]


def test_triggered_work_and_timers_go_on_during_a_pause(tmp_path, saved):
    (tmp_path / "in.jsonl").write_text('{"id":1}\n')
    read, hold = {"type": "Source", "path": "in.jsonl"}, {"type": "Delay", "by": "10ms"}
    flow = chain(tmp_path, Every=LIVE, Read=read, Hold=hold, Save=SAVE | {"mode": "replace"})
    cli("pause", flow)
    with process("run", flow):
        cli("trigger", flow)
        assert eventually(saved) == [{"id": 1}]


@pytest.mark.parametrize("catch_up", ["all", "latest", "none"])
@pytest.mark.parametrize("restart", [False, True])
def test_catch_up_applies_to_the_whole_pause(tmp_path, saved, catch_up, restart):
    flow = chain(tmp_path, Every=LIVE | {"catch_up": catch_up}, Save=SAVE)
    with process("run", flow) as child:
        eventually(saved)
        cli("pause", flow)
        wait_for_line(child, "is paused")
        paused = datetime.now(UTC)
        wait_until(paused + timedelta(seconds=0.5))
        cli("trigger", flow)
        eventually(lambda: saved()[-1]["counter"] is None)
        assert max(times_of(saved()[:-1])) < paused
        if restart:
            child.terminate()
            child.wait()
        unpaused = datetime.now(UTC)
        cli("unpause", flow)
        if restart:
            cli("run", flow, "--for", "1s")
        eventually(lambda: times_of(saved())[-1] > unpaused)
    times = times_of(event for event in saved() if event["counter"] is not None)
    if catch_up == "all":
        assert {later - first for first, later in pairwise(times)} == {timedelta(seconds=0.1)}
    else:
        assert not [time for time in times if paused < time < unpaused - timedelta(seconds=0.1)]


def test_a_pause_and_a_trigger_make_nothing_late(tmp_path, saved):
    window = {"type": "Window", "size": "500ms", "idle": "200ms"}
    flow = chain(tmp_path, Every=LIVE, Count=window, Save=SAVE)
    with process("run", flow) as child:
        eventually(saved)
        cli("pause", flow)
        wait_for_line(child, "is paused")
        wait_until(datetime.now(UTC) + timedelta(seconds=1))
        cli("trigger", flow)
        wait_until(datetime.now(UTC) + timedelta(seconds=1))
        cli("unpause", flow)
        eventually(lambda: any(each["count"] == 6 for each in saved()))
    assert sorted(each["count"] for each in saved()[1:])[:-1] == [5] * (len(saved()) - 2)
    assert cli_json("errors", flow) == []


def test_a_webhook_answers_503_during_a_pause(tmp_path, saved, free_port):
    def post(number):
        body = json.dumps({"id": number}).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"http://127.0.0.1:{free_port}/", body, headers)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                request
            ) as reply:
                return reply.status
        except urllib.error.HTTPError as error:
            with error:
                return error.code

    flow = chain(tmp_path, Hook={"type": "Webhook", "port": free_port}, Save=SAVE)
    cli("pause", flow)
    with process("run", flow):
        eventually(lambda: listens(free_port))
        assert post(1) == 503
        cli("unpause", flow)
        eventually(lambda: post(2) == 202)
        assert eventually(saved) == [{"id": 2}]


def test_a_pause_does_not_hold_a_backfill(tmp_path, saved):
    flow = chain(tmp_path, Every=YEARLY, Save=SAVE)
    cli("pause", flow)
    cli("backfill", flow, "--from", "2020-01-01", "--to", "2022-01-01")
    assert len(saved()) == 2


# Trigger


def test_a_triggered_tick_leaves_the_schedule_and_its_counter_alone(tmp_path, saved):
    every = {"type": "Scheduler", "timezone": "Asia/Tokyo"}
    every["schedules"] = [{"cron": "0 0 1 1 *", "fields": {"kind": "yearly"}}]
    flow = chain(tmp_path, Go=tick(region="eu"), Every=every, Save=SAVE)
    cli("run", flow, "--due")
    before, asked = cli_json("status", flow)["units"]["Every"], datetime.now(UTC)
    assert "waits for its next run" in cli("trigger", flow).stderr
    for _ in range(2):
        cli("run", flow, "--due")
    [event], [time] = saved(), times_of(saved())
    assert event == {"region": "eu", "kind": "yearly", "time": event["time"], "counter": None}
    assert asked < time < datetime.now(UTC)
    assert time.utcoffset() == timedelta(hours=9)
    after = cli_json("status", flow)["units"]["Every"]
    assert (after["next_tick"], after["last_tick"]) == (before["next_tick"], None)


def test_triggered_ticks_take_their_place_among_missed_ones(tmp_path, saved):
    flow = chain(tmp_path, Every=LIVE, Save=SAVE)
    cli("run", flow, "--due")
    for _ in range(2):
        cli("trigger", flow, "Every")
        wait_until(datetime.now(UTC) + timedelta(seconds=0.2))
    cli("run", flow, "--due")
    counters = [event["counter"] for event in saved()]
    assert times_of(saved()) == sorted(times_of(saved()))
    assert [each for each in counters if each is not None] == list(range(len(counters) - 2))


@pytest.mark.parametrize(
    ("units", "named", "message"),
    [
        ({"Go": tick()}, [], "no Scheduler or Generator"),
        ({"Early": YEARLY, "Late": LIVE}, [], "Name one of: Early, Late"),
        ({"Early": YEARLY}, ["Erly"], 'Did you mean "Early"'),
        ({"Early": YEARLY, "Go": tick()}, ["Go"], 'no schedule "Go"'),
        ({"Early": YEARLY | {"previous_field": "since"}}, [], "flowkit rerun"),
    ],
)
def test_a_trigger_that_cannot_be_says_why(tmp_path, units, named, message):
    flow = write_flow(tmp_path, {"units": units})
    assert message in cli("trigger", flow, *named, code=2).stderr
    assert cli_json("status", flow)["mail"] == 0
