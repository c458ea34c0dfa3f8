"""Parquet and S3 recover as a JSON Lines file on disk does, which serves as the oracle."""

import itertools
import os
import random
import re
from collections import defaultdict

import pytest

from flowkit.store import open_store
from flowkit_units.files.writing import whole_files
from tests.durability.test_sink_crashes import STEPS, after, before, sabotage
from tests.history.output_rig import FETCH, HOURS, SPLIT, TWO_PARTS, Rig, at, sink
from tests.units.files.lakes import on_disk

END = 8
SEEDS = int(os.environ.get("FLOWKIT_WHOLE_FILE_SEEDS", 2))
KILLS = {
    **{name: STEPS[name] for name in ("before the commit", "after the commit")},
    "after publishing": (whole_files, "publish", after),
    "before tidying": (whole_files.WholeFiles, "_remove", before),
}
SHAPES = {
    "appended": ("a", "append", False),
    "appended and closed": ("{{ time.hour // 4 }}", "append", True),
    "replaced": ("{{ time.hour // 4 }}", "replace", False),
    "replaced and added to": ("{{ time.hour // 4 }}", "replace", True),
    "one file": ("a", "replace", False),
    "versions": ("a", "replace", True),
}


def rig_for(folder, shape, path):
    stem, mode, closes = SHAPES[shape]
    links = ["Hours -> Two -> Each -> Fetch -> Save", *["Hours -> Save.close"] * closes]
    units = {"Hours": HOURS, "Two": TWO_PARTS, "Each": SPLIT, "Fetch": FETCH}
    return Rig(folder, *links, **units, Save=sink(path.replace("STEM", stem), mode))


def stem_of(name):
    return re.match(r"(?:out/)?(\w+)", name)[1]


def in_parquet(lake):
    found = defaultdict(list)
    for name in lake.visible():
        found[stem_of(name)] += [(row["time"].hour, row["part"]) for row in lake.rows(name)]
    return {stem: sorted(rows) for stem, rows in found.items() if rows}


def in_text(rig):
    found = {stem_of(name): rig.rows(name) for name in rig.outputs()}
    pairs = {x: [(int(row["time"][11:13]), row["part"]) for row in y] for x, y in found.items()}
    return {stem: sorted(rows) for stem, rows in pairs.items() if rows}


def compare_recoveries(tmp_path, lake, shape, seed):
    pick = random.Random(f"{shape} {seed}")
    text = rig_for(tmp_path / "text", shape, "out/STEM.jsonl")
    parquet = rig_for(tmp_path / "parquet", shape, lake / "STEM.parquet")
    for step in range(5):
        down = [(hour, pick.randrange(2)) for hour in pick.sample(range(END), 2)]
        start, end = map(at, sorted(pick.sample(range(END + 1), 2)))
        backfill = ["backfill", "--from", start, "--to", end]
        others = [["errors", "--replay"], ["rerun", "--failed"], ["rerun", start]]
        command = pick.choice([backfill, *others]) if step else backfill
        if pick.random() < 0.2:
            for name in text.outputs():
                text.remove(name)
            lake.remove(*lake.visible())
        expected, result = (rig(*command, down=down, code=None) for rig in (text, parquet))
        assert result.exit_code == expected.exit_code, (command, result.output, expected.output)
        assert in_parquet(lake) == in_text(text), command


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("shape", SHAPES)
def test_random_recoveries_end_alike(tmp_path, shape, seed):
    compare_recoveries(tmp_path, on_disk(tmp_path / "lake"), shape, seed)


@pytest.mark.parametrize("lake", ["s3"], indirect=True)
@pytest.mark.parametrize("shape", ["appended", "versions"])
def test_random_recoveries_end_alike_in_s3(tmp_path, lake, shape):
    compare_recoveries(tmp_path, lake, shape, 0)


@pytest.mark.parametrize("step", KILLS)
@pytest.mark.parametrize("shape", ["appended and closed", "replaced and added to", "versions"])
def test_a_kill_at_any_step_of_a_backfill_or_replay(tmp_path, monkeypatch, shape, step):
    monkeypatch.setattr(whole_files, "_INLINE_BYTES", 0)
    expected = {"a": [(2, 0), (2, 1)]} if shape == "versions" else None
    expected = expected or {"0": list(itertools.product(range(3), range(2)))}
    for time in itertools.count(1):
        lake, kills = on_disk(tmp_path / f"lake{time}"), 0
        rig = rig_for(tmp_path / str(time), shape, lake / "STEM.parquet")
        backfill = ["backfill", "--from", at(0), "--to", at(3)]
        for command, down in (backfill, [(2, 1)]), (["errors", "--replay"], []):
            with sabotage(KILLS[step], time):
                killed = rig(*command, down=down, code=None).exit_code == 3
            in_parquet(lake)  # whatever is in place can be read
            if killed:
                kills += 1
                # A backfill killed after its last commit has finished, and a repeat may be refused.
                assert rig(*command, down=down, code=None).exit_code in (0, 1, 2)
        assert (in_parquet(lake), lake.names()) == (expected, lake.visible())
        if not kills:
            break
    assert time > 1


def killed_with_staged_rows(tmp_path, lake, mode="append"):
    """A live run that has committed the first four hours, and has no file for them yet."""
    hours = HOURS | {"start": at(0), "end": at(4)}
    never = {"type": "Scheduler", "cron": "0 0 29 2 *"}
    save = sink(lake / "{{ time.year }}.parquet", mode)
    rig = Rig(tmp_path, "Hours -> Save", Hours=hours, Never=never, Save=save)
    with sabotage((whole_files, "publish", before), 1):
        rig("run", "--due", code=3)
    assert lake.visible() == []
    return rig


def hours_in(lake):
    return sorted(row["time"].hour for row in lake.rows())


def test_a_backfill_waits_for_a_killed_run_that_has_staged_its_ticks(tmp_path, lake):
    rig = killed_with_staged_rows(tmp_path, lake)
    assert "Resume that run first" in rig.backfill(2, 6, code=2).stderr
    rig("run", "--due")
    rig.backfill(2, 6)
    assert hours_in(lake) == list(range(6))


def test_a_backfill_skips_the_ticks_that_a_running_flow_has_staged(tmp_path, lake):
    rig = killed_with_staged_rows(tmp_path, lake)
    with open_store(str(tmp_path / ".flowkit" / "state.db")) as store:
        assert store.acquire("flow")
        rig.backfill(2, 6)
    assert hours_in(lake) == [4, 5]
    rig("run", "--due")
    rig.backfill(0, 8)
    assert hours_in(lake) == list(range(8))


def test_a_backfill_does_not_replace_a_file_that_the_live_run_has_staged(tmp_path, lake):
    rig = killed_with_staged_rows(tmp_path, lake, "replace")
    assert "is writing" in rig.backfill(0, 6, code=2).stderr
    rig("run", "--due")
    rig.backfill(0, 6)
    assert (hours_in(lake), lake.names()) == (list(range(6)), ["2026.parquet"])


def test_staged_rows_go_to_their_own_path_after_an_edit(tmp_path, lake):
    rig = killed_with_staged_rows(tmp_path, lake)
    rig.flow.write_text(rig.flow.read_text().replace(lake / "{{ time.year }}.parquet", "b.jsonl"))
    rig("run", "--due")
    assert hours_in(lake) == list(range(4))


def test_staged_rows_that_were_deleted_are_missed_and_fresh_tidies_up(tmp_path, lake, monkeypatch):
    monkeypatch.setattr(whole_files, "_INLINE_BYTES", 0)
    rig = killed_with_staged_rows(tmp_path, lake)
    first, *_ = lake.names()
    lake.write(first.replace(".rows", "0.rows"), b"as if never committed")
    lake.remove(first)
    assert re.search("is gone.*--fresh", rig("run", "--due", code=3).stderr)
    rig("run", "--due", "--fresh")
    assert (hours_in(lake), lake.names()) == (list(range(4)), ["2026-00001.parquet"])
