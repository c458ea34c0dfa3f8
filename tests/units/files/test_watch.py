"""A Source with `watch`. FLOWKIT_SOAK_KILLS scales the last test."""

import errno
import os
import random
import shutil
import time
from pathlib import Path

import pytest

from flowkit import FlowError, RunError
from flowkit_units import Source
from flowkit_units.files.watching import archive
from flowkit_units.files.watching.scanner import Scanner
from tests.cli.helpers import cli, events_in
from tests.parts import collect, ns, write_flow
from tests.processes import eventually, json_lines, running
from tests.recovery.breakable import FETCH, TWO_DAYS, Breakable
from tests.units.files.helpers import append, flow_in, lines_of, names_in, numbered

KILLS = int(os.environ.get("FLOWKIT_SOAK_KILLS", 4))
WATCH = {"type": "Source", "path": "in/*.jsonl", "watch": True, "settle": "0s", "archive": "done"}
OUT = {"type": "Sink", "path": "out.jsonl"}


class Folder(Breakable):
    """Rows have a `counter`, by which `broken` makes them fail."""

    def __init__(self, folder, *links, units=None, **settings):
        units = {"In": WATCH | settings, "Fetch": FETCH, "Out": OUT} | (units or {})
        super().__init__(folder, "In -> Fetch -> Out", *links, **units)

    def drop(self, name, *counters):
        path = self.folder / "in" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(lines_of(*({"counter": n} for n in counters)))
        return path

    def due(self, **options):
        return self("run", "--due", **options)

    def counters(self):
        return [row["counter"] for row in self.rows()]

    def files(self, folder):
        return names_in(self.folder / folder) if (self.folder / folder).exists() else []

    def history(self):
        return events_in(cli("history", self.path, "--json").stdout)

    def states(self):
        return [tick["state"] for tick in self.history()]


def test_each_file_is_a_tick_with_its_end_and_is_archived(tmp_path):
    ends = {"Ends": {"type": "Sink", "path": "ends.jsonl"}}
    flow = Folder(tmp_path, "In.end -> Ends", units=ends)
    flow.due()
    os.utime(flow.drop("b.jsonl", 0, 1), (1, 1))
    flow.drop("a.jsonl", 2), flow.drop("c.jsonl"), flow.drop(".a.jsonl", 9), flow.drop("x.tmp", 9)
    flow.due(), flow.due()
    assert flow.counters() == [0, 1, 2]
    ends = [(end["path"], end["rows"]) for end in flow.rows("ends.jsonl")]
    assert ends == [("in/b.jsonl", 2), ("in/a.jsonl", 1), ("in/c.jsonl", 0)]
    assert flow.files("done") == ["a.jsonl", "b.jsonl", "c.jsonl"]
    assert (flow.files("in"), flow.states()) == ([".a.jsonl", "x.tmp"], ["ok"] * 3)


def test_a_name_that_is_dropped_again_is_a_new_file_and_overwrites_nothing(tmp_path):
    flow = Folder(tmp_path, path="in/**/*.jsonl", archive="in/done")
    for _ in range(3):
        os.utime(flow.drop("shop/a.jsonl", 7), (0, 0))
        flow.due()
    assert flow.counters() == [7, 7, 7]
    stamped = "a-19700101T000000Z"
    assert flow.files("in/done/shop") == [f"{stamped}-2.jsonl", f"{stamped}.jsonl", "a.jsonl"]


def test_without_an_archive_only_a_changed_file_is_read_again(tmp_path):
    flow = Folder(tmp_path, archive=None)
    os.utime(path := flow.drop("a.jsonl", 0), (5, 5))
    flow.due()
    (tmp_path / "in").rename(tmp_path / "unmounted")
    flow.due()
    (tmp_path / "unmounted").rename(tmp_path / "in")
    flow.due()
    path.chmod(0o600)
    shutil.copy2(path, tmp_path / "backup").replace(path)
    flow.due()
    assert flow.counters() == [0]
    os.utime(flow.drop("a.jsonl", 1), (5, 5))
    flow.due()
    os.utime(path, (6, 6))
    flow.due()
    assert flow.counters() == [0, 1, 1]


def test_a_file_is_read_only_once_it_has_stopped_changing(tmp_path, monkeypatch):
    """It grows between any two looks, however slow the machine is."""
    path, scan, written = tmp_path / "a.jsonl", Scanner.scan, iter(numbered(0, 4))

    def scan_after_a_write(scanner):
        if row := next(written, None):
            append(path, lines_of(row))
        return scan(scanner)

    monkeypatch.setattr(Scanner, "scan", scan_after_a_write)
    flow = flow_in(tmp_path, In=Source(path="*.jsonl", watch=True, settle="50ms"))
    assert flow.run(state=tmp_path / "state.db", due=True).counts == {"In": {}}
    rows = collect(flow, "In.out")
    flow.observe("In.end").subscribe(lambda _: flow.stop())
    flow.run(state=tmp_path / "state.db")
    assert ns(rows) == [0, 1, 2, 3]


@pytest.mark.parametrize("mending", [("errors", "--replay"), ("rerun", "--failed")])
def test_a_file_that_failed_stays_until_it_is_mended(tmp_path, mending):
    keyed = {"type": "TableSink", "url": "out.db", "table": "t", "key": "counter"}
    flow = Folder(tmp_path, units={"Out": keyed})
    flow.drop("a.jsonl", 0, 1), flow.drop("b.jsonl", 2)
    flow.due(broken={1}, code=1)
    flow.due()
    assert (flow.files("in"), flow.states()) == (["a.jsonl"], ["failed", "ok"])
    assert flow.select("SELECT counter FROM t ORDER BY 1") == [(0,), (2,)]
    flow(*mending)
    flow.due()
    assert flow.select("SELECT counter FROM t ORDER BY 1") == [(0,), (1,), (2,)]
    assert (flow.files("in"), flow.states(), flow.letters()) == ([], ["ok", "ok"], [])


def test_a_rerun_finds_the_right_file_in_the_archive(tmp_path):
    flow = Folder(tmp_path)
    for n in range(3):
        os.utime(flow.drop("a.jsonl", n), (n, n))
        flow.due()
    time = flow.history()[1]["time"]
    assert "--force" in flow("rerun", time, code=2)
    flow("rerun", time, "--force")
    assert (flow.counters(), len(flow.files("done"))) == ([0, 1, 2, 1], 3)


def test_an_unreadable_file_can_be_replayed_once_the_flow_is_mended(tmp_path):
    flow = Folder(tmp_path, path="in/*.csv", types={"counter": "int"}, header_line=5)
    flow.drop("a.csv").write_text("counter\n3\n")
    flow.due(code=1)
    flow = Folder(tmp_path, path="in/*.csv", types={"counter": "int"})
    flow("errors", "--replay")
    assert (flow.counters(), flow.files("done")) == ([3], ["a.csv"])


def test_a_replay_does_not_read_a_file_that_has_been_replaced(tmp_path):
    flow = Folder(tmp_path, path="in/*")
    flow.drop("a.jsonl.gz").write_text("not gzip")
    flow.due(code=1)
    flow.drop("a.jsonl.gz").write_text("still not gzip")
    assert "changed since it was taken" in flow("errors", "--replay", code=1)


def test_handled_rows_let_a_file_be_archived_and_an_unread_file_stays(tmp_path):
    errors = {"Errors": {"type": "Sink", "path": "errors.jsonl"}}
    flow = Folder(tmp_path, "In.error -> Errors", units=errors, path="in/*")
    append(flow.drop("a.jsonl", 0), "oops\n")
    flow.drop("b.jsonl.gz").write_text("not gzip")
    flow.due(), flow.due()
    assert (flow.files("done"), flow.files("in")) == (["a.jsonl"], ["b.jsonl.gz"])
    assert len(flow.rows("errors.jsonl")) == 2


def test_a_barrier_passes_each_file_and_the_archive_waits_for_what_follows(tmp_path):
    units = {"All": {"type": "Barrier"}, "Log": {"type": "Sink", "path": "log.jsonl"}}
    units["Later"] = {"type": "Delay", "by": "1h"}
    flow = Folder(tmp_path, "Out.done -> All -> Log", "All -> Later", units=units)
    flow.drop("a.jsonl", 0, 1), flow.drop("b.jsonl")
    flow.due()
    passed = sorted((tick["path"], tick["count"]) for tick in flow.rows("log.jsonl"))
    assert passed == [("in/a.jsonl", 2), ("in/b.jsonl", 0)]
    assert (flow.files("done"), flow.states()) == ([], ["waiting"] * 2)


def test_an_overdue_timer_first_sees_the_files_that_came_meanwhile(tmp_path):
    quiet = {"type": "Delay", "by": "{{ 300 if counter else 3600000 }}ms", "key": "host"}
    units = {"In": WATCH | {"settle": "20ms"}, "Quiet": quiet, "Out": OUT}
    flow = Breakable(tmp_path, "In -> Quiet -> Out", **units)
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.jsonl").write_text('{"host": "a", "counter": 1}')
    flow("run", "--due")
    (tmp_path / "in/b.jsonl").write_text('{"host": "a", "counter": 0}')
    time.sleep(0.3)
    flow("run", "--due")
    assert (flow.rows(), names_in(tmp_path / "done")) == ([], ["a.jsonl"])


def test_a_dry_run_a_backfill_and_a_pause_move_nothing(tmp_path):
    hourly = {"Hourly": {"type": "Scheduler", "cron": "@hourly"}}
    flow = Folder(tmp_path, units=hourly)
    flow.drop("a.jsonl", 0)
    assert '"archive":"in/a.jsonl"' in cli("run", flow.path, "--due", "--dry-run").stdout
    flow("backfill", *TWO_DAYS), flow("pause"), flow.due()
    assert (flow.files("in"), flow.rows()) == (["a.jsonl"], [])
    flow("unpause"), flow.due()
    assert (flow.files("in"), flow.counters()) == ([], [0])


def test_a_wider_glob_keeps_what_is_known(tmp_path):
    flow = Folder(tmp_path, archive=None)
    flow.drop("a.jsonl", 0), flow.drop("b.ndjson", 1)
    flow.due()
    flow = Folder(tmp_path, archive=None, path="in/*")
    assert "another name" in flow.due(code=2)
    flow("run", "--due", "--resume")
    assert flow.counters() == [0, 1]


def test_a_file_that_cannot_be_archived_is_not_read_again(tmp_path):
    flow = Folder(tmp_path)
    (tmp_path / "done").write_text("a file, and no folder")
    flow.drop("a.jsonl", 0)
    assert "Cannot archive in/a.jsonl" in flow.due()
    (tmp_path / "done").unlink()
    flow.due()
    assert (flow.counters(), flow.files("done")) == ([0], ["a.jsonl"])


@pytest.mark.parametrize("another_disk", [False, True])
@pytest.mark.parametrize("dropped_again", [False, True])
def test_a_kill_in_the_middle_of_a_move(tmp_path, monkeypatch, another_disk, dropped_again):
    def killed(folder):
        raise RunError("killed")

    def rename(path, target, real=Path.rename):
        if another_disk and path.parent != target.parent:
            raise OSError(errno.EXDEV, "another disk")
        return real(path, target)

    flow = Folder(tmp_path)
    os.utime(flow.drop("a.jsonl", 0), (5, 5))
    monkeypatch.setattr(Path, "rename", rename)
    with monkeypatch.context() as patch:
        patch.setattr(archive, "sync_folder", killed)
        flow.due(code=3)
    if dropped_again:
        os.utime(flow.drop("a.jsonl", 0), (5, 5))
    flow.due()
    assert flow.counters() == [0] * (1 + dropped_again)
    assert (flow.files("in"), len(flow.files("done"))) == ([], 1 + dropped_again)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"follow": True}, "Remove one"),
        ({"path": "in/{{ day }}/*"}, "local glob"),
        ({"path": "-"}, "local glob"),
        ({"watch": False}, 'no use without "watch"'),
        ({"path": "."}, "is a folder"),
        ({"archive": "in"}, "one of its own"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, settings, said):
    source = Source(**{"path": "in/*", "watch": True, "archive": "done", **settings})
    with pytest.raises((FlowError, RunError), match=said):
        flow_in(tmp_path, In=source).run(duration="1s")


def test_an_event_on_do_cannot_name_a_file(tmp_path):
    flow = Folder(tmp_path)
    flow("send", "In.do", '{"path": "flow.json", "modified": 0}')
    assert 'and not on "do"' in flow.due(code=1)


def test_under_kills_each_row_is_written_once_and_before_its_file_is_archived(tmp_path):
    path = write_flow(tmp_path, {"units": {"In": WATCH, "Out": OUT}, "links": ["In -> Out"]})
    inbox, done, out = tmp_path / "in", tmp_path / "done", tmp_path / "out.jsonl"
    inbox.mkdir(), done.mkdir(), out.touch()
    chance, rows, files = random.Random(1), 0, 0
    for _ in range(KILLS):
        for name in (each for each in "abcdef" if not (inbox / f"{each}.jsonl").exists()):
            size = chance.choice([1, 5, 20, 20, 20, 8000])
            (inbox / f"{name}.jsonl").write_text(lines_of(*numbered(rows, rows + size)))
            rows, files = rows + size, files + 1
        written, there = out.stat().st_size, list(inbox.iterdir())
        with running("run", path):
            eventually(lambda: out.stat().st_size > written or not all(map(Path.exists, there)))  # noqa: B023
            time.sleep(chance.random() ** 2 * 0.05)
        last_rows = {each.read_text().splitlines()[-1] for each in done.iterdir()}
        assert last_rows <= set(out.read_text().splitlines())
    cli("run", path, "--due")
    assert sorted(ns(json_lines(out))) == list(range(rows))
    assert (names_in(inbox), len(names_in(done))) == ([], files)
