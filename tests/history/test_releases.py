"""A Subscribe to the name of a flow that never finishes gets its ticks that end `ok`."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.cli.helpers import SAVE, chain, cli, events_in, mapping

FAILING = mapping(x="1 / (counter - 1)")


def hourly(missed):
    """Never ends. It starts with some ticks to catch up on, and the next is far off."""
    start = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=missed - 0.5)
    times = [(start + timedelta(hours=n)).isoformat() for n in range(missed)]
    return {"type": "Generator", "every": "1h", "start": times[0]}, times


def received(folder, *state):
    down = chain(folder, "down.json", Up={"type": "Subscribe", "topics": "up"}, Save=SAVE)
    cli("run", down, "--due", *state)
    out = folder / "out.jsonl"
    return events_in(out.read_text()) if out.exists() else []


def times_of(events):
    return [event["time"] for event in events]


@pytest.mark.parametrize("missed", [3, 1500])
def test_each_tick_is_given_once_and_a_failed_one_when_it_is_mended(tmp_path, state_url, missed):
    (every, times), state = hourly(missed), ("--state", state_url)
    up = chain(tmp_path, "up.json", Every=every, Work=FAILING)
    cli("run", up, "--due", *state, code=1)
    good = [times[0], *times[2:]]
    assert received(tmp_path, *state) == [{"flow": "up", "time": time} for time in good]
    cli("run", up, "--due", *state)
    assert times_of(received(tmp_path, *state)) == good
    chain(tmp_path, "up.json", Every=every, Work=mapping(x="1"))
    cli("errors", up, "--replay", *state)
    assert times_of(received(tmp_path, *state)) == [*good, times[1]]


def test_a_catch_up_that_is_longer_than_a_page_is_given_whole(tmp_path):
    every, times = hourly(3000)
    cli("run", chain(tmp_path, "up.json", Every=every), "--due")
    assert times_of(received(tmp_path)) == times


def test_a_backfill_releases_nothing(tmp_path):
    up = chain(tmp_path, "up.json", Every={"type": "Scheduler", "cron": "0 0 1 1 *"})
    cli("backfill", up, "--from", "2001-01-01", "--to", "2004-01-01")
    assert received(tmp_path) == []


def test_a_flow_with_its_own_publish_gives_only_those_messages(tmp_path):
    publish = {"type": "Publish", "topic": "up"}
    cli("run", chain(tmp_path, "up.json", Every=hourly(2)[0], Tell=publish), "--due")
    assert [event["counter"] for event in received(tmp_path)] == [0, 1]


def test_a_flow_that_finishes_gives_one_message(tmp_path):
    cli("run", chain(tmp_path, "up.json", Every=hourly(3)[0] | {"limit": 3}))
    assert len(received(tmp_path)) == 1


@pytest.mark.parametrize("missed", [3, 40])
def test_a_tick_that_a_rerun_mends_is_given_once_and_one_that_was_ok_not_again(tmp_path, missed):
    every, times = hourly(missed)
    up = chain(tmp_path, "up.json", Every=every, Work=FAILING)
    cli("run", up, "--due", code=1)
    cli("rerun", up, "--failed", code=1)
    assert times[1] not in times_of(received(tmp_path))
    chain(tmp_path, "up.json", Every=every, Work=mapping(x="1"))
    cli("rerun", up, "--failed")
    cli("rerun", up, times[0], times[1])
    cli("run", up, "--due")
    assert sorted(times_of(received(tmp_path))) == times


def test_a_waiting_tick_that_a_rerun_takes_over_is_given_once(tmp_path):
    every, times = hourly(1)
    never = {"type": "Job", "call": "builtins:int", "retry": {"max_retries": 1, "delay": "1h"}}
    up = chain(tmp_path, "up.json", Every=every, Work=never)
    cli("run", up, "--due")
    chain(tmp_path, "up.json", Every=every, Work=never | {"call": "builtins:str"})
    cli("rerun", up, times[0])
    cli("run", up, "--due")
    assert times_of(received(tmp_path)) == times
