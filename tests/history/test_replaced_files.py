"""A file under `replace` keeps the right version through closes, replays, reruns and backfills."""

import itertools
import json
from datetime import timedelta
from functools import partial

import pytest

from flowkit import Unit
from flowkit.store import open_store
from flowkit.testing import Bench
from flowkit_units import Delay, Filter, Generator, Sink
from tests.durability.test_sink_crashes import RENAMING, STEPS, sabotage
from tests.history.output_rig import FETCH, HOURS, SPLIT, TWO_PARTS, Rig, advised_range, at, sink
from tests.units.files.helpers import flow_in, names_in

FORMATS = ["jsonl", "jsonl.gz", "csv", "csv.gz", "json"]
DAYS = sink("out/{{ time.date() }}.jsonl", "replace")
LATEST = sink("out/latest.jsonl", "replace")
LAST_HOUR = {"type": "Filter", "when": "time.hour == 23"}


def snapshots(folder, path="out/latest.jsonl"):
    """Each tick writes two rows, and closes the file."""
    units = {"Hours": HOURS, "Two": TWO_PARTS, "Each": SPLIT, "Fetch": FETCH}
    links = "Hours -> Two -> Each -> Fetch -> Save", "Hours -> Save.close"
    return Rig(folder, *links, **units, Save=sink(path, "replace"))


# Versions


@pytest.mark.parametrize("state", [[], ["--state", "none"]], ids=["durable", "stateless"])
@pytest.mark.parametrize("extension", FORMATS)
def test_each_close_ends_a_version(tmp_path, extension, state):
    rig = snapshots(tmp_path, name := f"out/a.{extension}")
    rig.backfill(0, 40, *state)
    assert (rig.hours(name), names_in(tmp_path / "out")) == ([39, 39], [f"a.{extension}"])


class Rows(Unit):
    """Emits two rows for a tick, and then its end, each after the minutes that `waits` has."""

    waits: list
    outputs = ("out", "end")

    def open(self):
        self.held = self.ctx.delay_queue("held", lambda event, _, port: self.ctx.emit(port, event))

    def on_in(self, event):
        for part, wait in enumerate(self.waits[event["counter"]]):
            due = event["time"] + timedelta(minutes=wait, seconds=part + 1)
            self.held.put(
                due, {"n": event["counter"], "part": part}, note=("out", "end")[part // 2]
            )


@pytest.mark.parametrize("extension", FORMATS)
@pytest.mark.parametrize(
    "waits",
    [
        [[0, 3, 3], [0, 3, 3], [0, 3, 3]],
        [[0, 5, 5], [0, 3, 3], [0, 0, 0]],
        [[5, 5, 5], [0, 0, 0], [0, 1, 1]],
    ],
    ids=["overlapping", "in reverse", "wholly late"],
)
def test_readers_see_whole_versions_and_the_newest_tick_wins(tmp_path, extension, waits):
    units = {"Every": Generator(every="1m", limit=3), "Rows": Rows(waits=waits)}
    save = Sink(path=(name := f"out/a.{extension}"), mode="replace")
    flow = flow_in(tmp_path, "Every -> Rows -> Save", "Rows.end -> Save.close", **units, Save=save)
    reader, seen = Rig(tmp_path), []
    with Bench(flow) as bench:
        for _ in range(16):
            bench.advance("30s")
            bench.restart()
            if (tmp_path / name).exists():
                seen.append([int(row["n"]) for row in reader.rows(name)])
    assert all(version == version[:1] * 2 for version in seen)
    assert (seen, seen[-1]) == (sorted(seen), [2, 2])
    assert names_in(tmp_path / "out") == [f"a.{extension}"]


@pytest.mark.parametrize("extension", FORMATS)
def test_a_version_has_all_the_ticks_since_the_last_close(tmp_path, extension):
    flow = flow_in(
        tmp_path,
        *("Every -> Save", "Every -> Hold -> Save", "Every -> Third -> Save.close"),
        Every=Generator(every="1m"),
        Hold=Delay(by="90s"),
        Third=Filter(when="counter % 3 == 2"),
        Save=Sink(path=(name := f"a.{extension}"), mode="replace"),
    )
    reader, seen = Rig(tmp_path), set()
    with Bench(flow) as bench:
        for _ in range(14):
            bench.advance("30s")
            bench.restart()
            if (tmp_path / name).exists():
                seen.add(tuple(sorted(int(row["counter"]) for row in reader.rows(name))))
    assert seen == {(0, 0, 1, 1, 2, 2), (3, 3, 4, 4, 5, 5)}


def test_a_close_that_is_sent_ends_a_version_too(tmp_path):
    with Bench(Sink(path=str(file := tmp_path / "a.csv"), mode="replace")) as bench:
        bench.send("in", {"n": 0})
        bench.send("close", {})
        bench.send("in", {"n": 1})
        bench.send("in", {"n": 2})
        assert file.read_text() == "n\n1\n2\n"
        bench.send("close", {})
        bench.send("in", {"m": 3})
        assert file.read_text() == "m\n3\n"


def test_a_tick_that_fails_before_its_close_stays_out_of_the_file_until_it_is_replayed(tmp_path):
    units = {"Hours": HOURS, "Fetch": FETCH, "Save": LATEST}
    rig = Rig(tmp_path, "Hours -> Save", "Hours -> Fetch -> Save.close", **units)
    rig.backfill(0, 4, down=[1, 3], code=1)
    assert rig.hours("out/latest.jsonl") == [2]
    rig.replay(code=2)
    assert rig.hours("out/latest.jsonl") == [3]


def test_later_ticks_append_to_a_closed_file_of_a_template(tmp_path):
    rig = Rig(tmp_path, "Hours -> Save", "Hours -> Save.close", Hours=HOURS, Save=DAYS)
    rig.backfill(0, 30)
    assert rig.hours("out/2026-01-01.jsonl") == list(range(24))


# Replays


@pytest.mark.parametrize("extension", FORMATS)
@pytest.mark.parametrize("stem", ["a", "{{ time.year }}"])
def test_replayed_rows_are_added_to_their_version_by_a_rename(tmp_path, stem, extension):
    rig = Rig(tmp_path, Hours=HOURS, Fetch=FETCH, Save=sink(f"out/{stem}.{extension}", "replace"))
    rig.backfill(0, 6, down=[0, 3, 5], code=1)
    [name] = rig.outputs()
    with (tmp_path / name).open("rb") as reader:
        before = reader.read()
        rig.replay(down=[3], code=1)
        assert (reader.seek(0), reader.read()) == (0, before)
    rig.replay()
    assert (rig.hours(name), len(names_in(tmp_path / "out"))) == (list(range(6)), 1)


@pytest.mark.parametrize("step", [*list(STEPS)[1:], *RENAMING])
@pytest.mark.parametrize("path", ["out/a.csv.gz", "out/a.json"])
@pytest.mark.parametrize("command", ["backfill", "replay"])
def test_versions_and_replays_are_right_across_a_kill(tmp_path, command, path, step):
    for time in itertools.count(1):
        rig, kills = snapshots(tmp_path / str(time), path), 0
        commands = {"backfill": partial(rig.backfill, 0, 3, down=[(2, 1)]), "replay": rig.replay}
        for name, act in commands.items():
            with sabotage(name == command and (STEPS | RENAMING)[step], time):
                killed = act(code=None).exit_code == 3
            if killed:
                kills += 1
                assert act(code=None).exit_code in (0, 1)
        assert (rig.hours(path), len(names_in(rig.folder / "out"))) == ([2, 2], 1)
        if not kills:
            break
    assert time > 1


@pytest.mark.parametrize("save", [DAYS, LATEST], ids=["templated", "fixed"])
@pytest.mark.parametrize("end", [6, 8], ids=["the same backfill", "another"])
def test_a_replay_is_refused_once_another_run_has_replaced_the_file(tmp_path, save, end):
    rig = Rig(tmp_path, Hours=HOURS, Fetch=FETCH, Save=save)
    rig.backfill(0, 6, down=[3], code=1)
    rig.backfill(0, end, down=[3], code=1)
    assert "newer version" in rig.replay(code=2).stderr
    [name] = rig.outputs()
    assert rig.hours(name) == list(range(end))
    assert len(json.loads(rig("errors", "--json", code=None).stdout)) == 1
    rig.replay("--force")
    assert rig.hours(name) == sorted([3, *range(end)])


def test_a_replay_is_refused_once_a_later_tick_has_replaced_the_file(tmp_path):
    rig = snapshots(tmp_path)
    rig.backfill(0, 4, down=[(1, 0), (3, 0)], code=1)
    assert "has replaced" in rig.replay(code=2).stderr
    assert rig.hours("out/latest.jsonl") == [3, 3]


def test_a_replay_is_added_to_the_version_that_gathered_its_tick(tmp_path):
    units = {"Hours": HOURS, "Fetch": FETCH, "Last": LAST_HOUR, "Save": LATEST}
    rig = Rig(tmp_path, "Hours -> Fetch -> Save", "Hours -> Last -> Save.close", **units)
    rig.backfill(0, 48, down=[23, 24, 30], code=1)
    rig.replay(code=2)
    assert rig.hours("out/latest.jsonl") == list(range(24, 48))


def test_a_replay_is_refused_if_its_file_is_gone(tmp_path):
    rig = Rig(tmp_path, Hours=HOURS, Fetch=FETCH, Save=DAYS)
    rig.backfill(0, 6, down=[3], code=1)
    rig.remove("out/2026-01-01.jsonl")
    rig("rerun", *advised_range(rig.replay(code=2)))
    assert rig.hours("out/2026-01-01.jsonl") == list(range(6))


# Reruns and backfills


@pytest.mark.parametrize("way_out", ["rerun", "backfill"])
@pytest.mark.parametrize("save", [DAYS, LATEST], ids=["templated", "fixed"])
def test_replacing_other_ticks_is_refused_and_covering_them_works(tmp_path, save, way_out):
    rig = Rig(tmp_path, Hours=HOURS, Fetch=FETCH, Save=save)
    rig.backfill(0, 6, down=[3], code=1)
    before = rig.outputs()
    rig.backfill(2, 12, code=2)
    rig("rerun", at(0), at(5), code=2)
    refused = rig("rerun", "--failed", code=2)
    assert rig.outputs() == before
    rig(way_out, *advised_range(refused))
    [name] = before
    assert rig.hours(name) == list(range(6))


@pytest.mark.parametrize("middle", [{}, {"Count": {"type": "Window", "size": "6h"}}])
def test_one_file_of_a_plain_backfill_can_be_made_anew(tmp_path, middle):
    path = "out/{{ start.date() }}.jsonl" if middle else DAYS["path"]
    rig = Rig(tmp_path, Hours=HOURS, **middle, Save=sink(path, "replace"))
    rig.backfill(0, 96)
    before = rig.outputs()
    rig.backfill(24, 48)
    rig.backfill(48, 60, code=2)
    assert rig.outputs() == before


def test_only_the_newest_tick_or_a_later_one_may_replace_a_version(tmp_path):
    rig = snapshots(tmp_path)
    rig.backfill(0, 4)
    rig("rerun", at(1), code=2)
    rig("rerun", at(3))
    rig.backfill(6, 8)
    assert rig.hours("out/latest.jsonl") == [7, 7]


def test_a_file_that_the_live_run_is_writing_is_not_replaced(tmp_path):
    rig = Rig(tmp_path, Hours=HOURS, Save=LATEST)
    rig.backfill(0, 2)
    with open_store(str(tmp_path / ".flowkit" / "state.db")) as store:
        assert store.acquire("flow")
        assert "is writing" in rig.backfill(0, 4, code=2).stderr
        rig.backfill(0, 4, "--skip", "Save")
    assert rig.hours("out/latest.jsonl") == [0, 1]
