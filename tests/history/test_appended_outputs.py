"""An appending Sink and a TableSink without a key get each tick once, whatever is run again."""

import pytest

from flowkit.store import open_store
from tests.cli.helpers import cli_json
from tests.durability.test_sink_crashes import STEPS, sabotage
from tests.history.output_rig import FETCH, HOURS, SPLIT, TWO_PARTS, Rig, advised_range, at, sink

TABLE = {"type": "TableSink", "table": "rows"}
OUTPUTS = {
    "out/a.jsonl": sink("out/a.jsonl"),
    "out/a.csv.gz": sink("out/a.csv.gz"),
    "tables.db": TABLE,
}
DAILY = {"type": "Window", "size": "1d"}
FAILS_AT_FIVE = {"type": "Map", "set": {"n": "1 // (time.hour - 5)"}}


@pytest.fixture(params=OUTPUTS)
def name(request):
    return request.param


@pytest.mark.parametrize("middle", [{}, {"Fetch": FETCH}], ids=["plain", "called"])
def test_overlapping_backfills_write_each_tick_once(tmp_path, name, middle):
    rig = Rig(tmp_path, Hours=HOURS, **middle, Save=OUTPUTS[name])
    rig.backfill(20, 50)
    rig.backfill(70, 90)
    assert "already has are skipped" in rig.backfill(20, 50).stderr
    rig.backfill(0, 120)
    assert rig.hours(name) == list(range(120))


def test_workers_leave_out_the_ticks_that_a_file_has(tmp_path):
    rig = Rig(tmp_path, Hours=HOURS, Save=sink("a.jsonl"))
    rig.backfill(100, 200, "--workers", "2")
    rig.backfill(0, 600, "--workers", "2")
    assert rig.hours("a.jsonl") == list(range(600))


def test_a_removed_output_is_written_anew_and_fresh_forgets(tmp_path, name):
    rig = Rig(tmp_path, Hours=HOURS, Save=OUTPUTS[name])
    rig.backfill(0, 30)
    rig.remove(name)
    rig.backfill(40, 42)
    rig.backfill(0, 50)
    assert rig.hours(name) == list(range(50))
    rig.backfill(0, 2, "--fresh")
    assert rig.hours(name) == [0, 0, 1, *range(1, 50)]


def test_only_the_removed_file_of_a_template_is_written_anew(tmp_path):
    rig = Rig(tmp_path, Hours=HOURS, Save=sink("out/{{ time.date() }}.jsonl"))
    rig.backfill(0, 72)
    whole = rig.outputs()
    rig.remove("out/2026-01-02.jsonl")
    rig.backfill(0, 72)
    assert rig.outputs() == whole


@pytest.mark.parametrize("redo", ["rerun", "backfill"])
def test_a_failed_tick_without_rows_is_written_once(tmp_path, name, redo):
    rig = Rig(tmp_path, Hours=HOURS, Fetch=FETCH, Save=OUTPUTS[name])
    rig.backfill(0, 10, down=[4], code=1)
    rig("rerun", "--failed") if redo == "rerun" else rig.backfill(0, 12)
    rig.replay(code=None)
    assert rig.hours(name) == list(range(10 if redo == "rerun" else 12))


def test_a_failed_tick_of_a_range_is_written_once(tmp_path):
    rig = Rig(tmp_path, Hours=HOURS, Set=FAILS_AT_FIVE, Save=sink("a.jsonl"))
    rig.backfill(0, 48, code=1)
    rig.edit(Hours=HOURS, Set={"type": "Map"}, Save=sink("a.jsonl"))
    rig.backfill(0, 24)
    rig.replay("--resume", code=2)  # the tick of the first day has been written since
    rig.backfill(0, 50)
    assert rig.hours("a.jsonl") == list(range(50))


def test_a_handled_tick_without_rows_is_written(tmp_path):
    units = {"Hours": HOURS, "Fetch": FETCH, "Save": sink("a.jsonl"), "Log": sink("log.jsonl")}
    rig = Rig(tmp_path, "Hours -> Fetch -> Save", "Fetch.error -> Log", **units)
    rig.backfill(0, 6, down=[2])
    rig("rerun", at(2), down=[2])
    rig("rerun", at(2))
    assert (rig.hours("a.jsonl"), rig.hours("log.jsonl")) == (list(range(6)), [2, 2])


def test_a_rerun_skips_the_output_that_has_the_tick_whole(tmp_path, name):
    units = {"Hours": HOURS, "Fetch": FETCH, "Save": OUTPUTS[name], "Late": sink("late.jsonl")}
    rig = Rig(tmp_path, "Hours -> Save", "Save.done -> Fetch -> Late", **units)
    rig.backfill(0, 6, down=[2], code=1)
    rig("rerun", "--failed")
    assert rig.hours(name) == rig.hours("late.jsonl") == list(range(6))


def test_a_rerun_of_a_tick_that_was_ok_is_refused(tmp_path, name):
    rig = Rig(tmp_path, Hours=HOURS, Fetch=FETCH, Save=OUTPUTS[name])
    rig.backfill(0, 4)
    assert "Save" in rig("rerun", at(1), code=2).stderr
    rig("rerun", at(1), "--skip", "Save")
    assert rig.hours(name) == [0, 1, 2, 3]
    rig("rerun", at(1), "--force")
    assert rig.hours(name) == [0, 1, 1, 2, 3]


@pytest.mark.parametrize("way_out", ["replay", "rerun", "backfill"])
def test_a_tick_in_part_is_refused_and_each_way_out_works(tmp_path, name, way_out):
    rig = Rig(tmp_path, Hours=HOURS, Two=TWO_PARTS, Each=SPLIT, Fetch=FETCH, Save=OUTPUTS[name])
    rig.backfill(0, 4, down=[(2, 1)], code=1)
    refused = rig.backfill(0, 4, code=2)
    assert "FLOW --replay" in rig("rerun", "--failed", code=2).stderr
    assert rig.hours(name) == [0, 0, 1, 1, 2, 3, 3]
    if way_out != "replay":
        rig.remove(name)
        rig(way_out, *advised_range(refused))
    rig.replay(code=None)
    rig.backfill(0, 4)
    assert rig.hours(name) == [0, 0, 1, 1, 2, 2, 3, 3]


def test_a_stopped_backfill_is_not_resumed_without_the_file_whose_ticks_it_skipped(tmp_path):
    rig = Rig(tmp_path, Hours=HOURS, Save=sink("a.jsonl"))
    rig.backfill(0, 4)
    with sabotage(STEPS["before committed"], 2):
        rig.backfill(0, 8, code=3)
    rig.remove("a.jsonl")
    assert "--fresh" in rig.backfill(0, 8, code=2).stderr
    rig.backfill(0, 8, "--fresh")
    assert rig.hours("a.jsonl") == list(range(8))


def test_a_backfill_fills_in_what_a_finished_run_left_out(tmp_path):
    rig = Rig(tmp_path, Hours=HOURS | {"start": at(0), "limit": 3}, Save=sink("a.jsonl"))
    rig("run")
    rig.edit(Hours=HOURS | {"start": at(6), "limit": 3}, Save=sink("a.jsonl"))
    rig("run")
    rig.backfill(0, 10)
    assert rig.hours("a.jsonl") == list(range(10))


def test_a_replay_in_a_finished_run_keeps_what_others_have_appended(tmp_path, name):
    rig = Rig(tmp_path, Hours=HOURS, Fetch=FETCH, Save=OUTPUTS[name])
    rig.backfill(0, 4, down=[1], code=1)
    rig.backfill(4, 8)
    rig.replay()
    assert rig.hours(name) == list(range(8))


@pytest.mark.parametrize("middle", [{}, {"Fetch": FETCH}], ids=["plain", "called"])
@pytest.mark.parametrize("window", [DAILY, DAILY | {"slide": "12h"}], ids=["tumbling", "sliding"])
def test_each_window_is_written_once(tmp_path, middle, window):
    units = {"Hours": HOURS, **middle, "Count": window, "Save": sink("out/a.jsonl")}
    rig, unbroken = Rig(tmp_path / "a", **units), Rig(tmp_path / "b", **units)
    unbroken.backfill(0, 120)
    for start, end in [(0, 24), (24, 60), (72, 96), (48, 72), (0, 120), (0, 120)]:
        rig.backfill(start, end)
    assert rig.outputs() == unbroken.outputs()


def test_a_window_that_lacks_a_tick_is_not_sent_back_to_the_replay(tmp_path):
    rig = Rig(tmp_path, Hours=HOURS, Fetch=FETCH, Count=DAILY, Save=sink("a.jsonl"))
    rig.backfill(0, 48, down=[5], code=1)
    rig.replay(code=2)
    refused = rig("rerun", "--from", at(0), "--to", at(24), code=2)
    assert "replay" not in refused.stderr
    rig.remove("a.jsonl")
    rig("rerun", *advised_range(refused))
    assert [row["count"] for row in rig.rows("a.jsonl")] == [24, 24]


def test_windows_that_depend_on_the_range_are_skipped_whole_or_refused(tmp_path):
    rig = Rig(tmp_path, Hours=HOURS, Count={"type": "Window", "count": 5}, Save=sink("a.jsonl"))
    rig.backfill(0, 20)
    rig.backfill(0, 20)
    rig.backfill(12, 40, code=2)
    rig.backfill(20, 30)
    assert [row["count"] for row in rig.rows("a.jsonl")] == [5] * 6


def test_the_ticks_of_a_run_take_one_range_and_outlast_the_history(tmp_path):
    rig = Rig(tmp_path, Hours=HOURS, Fetch=FETCH, Save=sink("a.jsonl"))
    rig.flow.write_text(rig.flow.read_text()[:-1] + ', "limits": {"history": 10}}')
    rig.backfill(0, 200, down=[3], code=1)
    rig("errors", "--discard")
    rig.backfill(200, 400)
    with open_store(str(tmp_path / ".flowkit" / "state.db")) as store:
        assert sum(len(data) for _, data in store.index("flow").scan(b"w", b"x")) < 400
    rig.backfill(0, 400)
    assert rig.hours("a.jsonl") == list(range(400))


@pytest.mark.parametrize("server", ["postgres_url", "mysql_url"])
def test_a_table_on_a_server_is_skipped_until_it_is_emptied(tmp_path, request, server):
    url = request.getfixturevalue(server)
    rig = Rig(tmp_path, Hours=HOURS, Save=TABLE | {"url": url, "table": "ticks"})

    def ask(query):
        units = {"Go": {"type": "Tick"}, "Ask": {"type": "SqlQuery", "url": url, "query": query}}
        return Rig(tmp_path / "ask", **units, Show={"type": "Sink"})("run", "--fresh").stdout

    rig.backfill(0, 5)
    rig.backfill(0, 8)
    assert '"n":8' in ask("SELECT count(*) AS n FROM ticks")
    ask("DELETE FROM ticks")
    rig.backfill(6, 8)
    rig.backfill(0, 8)
    assert '"n":8' in ask("SELECT count(*) AS n FROM ticks")


def test_a_rerun_that_is_refused_half_way_leaves_the_outcome_as_it_was(tmp_path):
    links = "Hours -> Fetch -> Raw", "Raw.done -> Save"  # `done` follows a checkpoint
    units = {
        "Raw": sink("raw{{ time.hour }}.csv", "replace"),
        "Save": sink("{{ time.hour }}.jsonl"),
    }
    rig = Rig(tmp_path, *links, Hours=HOURS, Fetch=FETCH, **units)
    rig.backfill(0, 3)
    rig("rerun", at(1), code=2)
    tick = cli_json("history", rig.flow, at(1))
    assert (tick["state"], tick["attempt"]) == ("ok", 1)
    assert [each["stopped"] for each in tick["attempts"]] == [False, True]
    (tmp_path / "1.jsonl").unlink()
    rig("rerun", at(1))
    tick = cli_json("history", rig.flow, at(1))
    assert (tick["state"], tick["attempt"], rig.hours("1.jsonl")) == ("ok", 2, [1])


def test_a_backfill_leaves_out_a_tick_that_the_live_run_still_holds(tmp_path):
    hours = HOURS | {"start": at(0), "end": at(2)}
    rig = Rig(tmp_path, Hours=hours, Hold={"type": "Delay", "by": "36500d"}, Save=sink("a.jsonl"))
    rig("run", "--due")
    assert "still under way" in rig.backfill(1, 4, code=2).stderr
    rig.backfill(2, 4)
    assert rig.hours("a.jsonl") == [2, 3]


def test_a_backfill_waits_for_another_that_is_writing_the_same_ticks(tmp_path):
    rig = Rig(tmp_path, Hours=HOURS, Save=sink("a.jsonl"))
    rig.backfill(0, 5)
    with open_store(str(tmp_path / ".flowkit/state.db")) as store:
        [first] = store.flows("flow@")
        assert store.acquire(first)
        assert "same ticks now" in rig.backfill(3, 8, code=2).stderr
        rig.backfill(5, 7)
    rig.backfill(3, 8)
    assert rig.hours("a.jsonl") == list(range(8))
