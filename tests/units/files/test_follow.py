import gzip
import os
import time

import pytest

from flowkit.store import open_store
from flowkit_units import Source
from flowkit_units.files.reading import follower, tracing
from tests.parts import collect
from tests.processes import eventually
from tests.units.files.helpers import append, flow_in


class Log:
    """A followed file, whose flow either keeps running or is down between looks."""

    def __init__(self, folder, live, path="app.log", limits=None, **settings):
        self.path, self.live, self.state = folder / "app.log", live, folder / "state.db"
        self.flow = flow_in(folder, limits=limits, In=Source(path=path, follow=True, **settings))
        self.seen = collect(self.flow, "In.out")
        if live:
            self.flow.start(state=self.state)

    def rotate(self):
        for number in (2, 1):
            if self.archive(number).exists():
                self.archive(number).rename(self.archive(number + 1))
        self.path.rename(self.archive(1))

    def archive(self, number):
        return self.path.with_name(f"app.log.{number}")

    def look(self):
        """Give the flow a chance to see the files as they are now."""
        time.sleep(0.3 * self.live)
        self.expect()

    def expect(self, *lines, in_any_order=False):
        if self.live:
            eventually(lambda: len(self.seen) >= len(lines))
        else:
            self.seen = collect(self.flow, "In.out")
            assert not self.flow.run(state=self.state, due=True).finished
        ordered = sorted if in_any_order else list
        assert ordered(" ".join(event.values()) for event in self.seen) == ordered(lines)
        self.seen.clear()


@pytest.fixture(params=[True, False], ids=["running", "down"])
def follow(request, tmp_path):
    logs = []

    def start(**settings):
        logs.append(Log(tmp_path, request.param, **settings))
        return logs[0]

    yield start
    assert logs[0].flow.stop().dead_letters == []
    assert logs[0].seen == []


def touch_later(path):
    """File times are coarse, and a test is quicker than any rotation."""
    os.utime(path, ns=(time.time_ns(),) * 2)


def test_whole_lines_of_a_file_that_comes_later(follow):
    log = follow()
    log.expect()
    append(log.path, "one\ntw")
    log.expect("one")
    append(log.path, "o\n")
    log.expect("two")


def test_a_writer_may_go_on_with_the_renamed_file(follow):
    log = follow()
    append(log.path, "one\n")
    log.expect("one")
    append(log.path, "two\n")
    log.rotate()
    append(log.path, "three\n")
    log.expect("two", "three")
    append(log.archive(1), "late\n")
    log.expect("late")


def test_rotations_that_were_never_seen(tmp_path):
    log = Log(tmp_path, live=False)
    append(log.path, "old\n")
    log.rotate()
    append(log.path, "one\n")
    log.expect("one")
    for line in ("two\n", "three\n"):
        append(log.path, line)
        log.rotate()
    log.archive("2.gz").write_bytes(gzip.compress(log.archive(2).read_bytes()))
    log.archive(2).unlink()
    touch_later(log.archive(1))
    append(log.path, "four\n")
    log.expect("two", "three", "four")
    log.expect()


def test_a_file_that_was_empty_is_copied_and_truncated(tmp_path):
    log = Log(tmp_path, live=False)
    append(log.archive(2), "old\n")
    append(log.path, "")
    log.expect()
    for path, line in (log.archive(1), "one\n"), (log.path, "two\n"):
        append(path, line)
        touch_later(path)
    log.expect("one", "two")
    log.expect()


@pytest.mark.parametrize("refill", ["a\n", "abc\n", "one\nlonger than before\n"])
def test_truncated_and_refilled(follow, refill):
    log = follow()
    append(log.path, "one\ntwo\n" if refill.startswith("one") else "one\n")
    log.expect(*log.path.read_text().split())
    log.path.write_text(refill)
    log.expect(*refill.splitlines())


def test_copied_and_then_truncated(follow):
    log = follow()
    append(log.path, "one\n")
    log.expect("one")
    log.archive(1).write_text("one\ntwo\n")
    log.path.write_text("three\n")
    log.expect("two", "three")


def test_a_rotated_file_is_let_go_with_its_last_words(follow, monkeypatch):
    monkeypatch.setattr(follower, "_QUIET_SECONDS_ONCE_SUCCEEDED", -1)
    log = follow()
    append(log.path, "one\nunfinished")
    log.expect("one")
    log.rotate()
    append(log.path, "two\n")
    log.expect("unfinished", "two")


def test_a_glob_of_csv_files(follow, tmp_path):
    log = follow(path="*.csv", encoding="utf-16-le")
    (tmp_path / "a.csv").write_bytes('x;y\n1;2\n3;"4\n'.encode("utf-16-le"))
    log.expect("1 2")
    with (tmp_path / "a.csv").open("ab") as file:
        file.write('5"\n'.encode("utf-16-le"))
    log.expect("3 4\n5")
    (tmp_path / "b.csv").write_bytes("z\n6\n".encode("utf-16-le"))
    log.expect("6")


def test_a_quiet_file_is_polled_without_checkpoints(tmp_path, monkeypatch):
    polls, has_news = [], follower.Follower.has_news
    monkeypatch.setattr(follower.Follower, "has_news", lambda own: polls.append(1) or has_news(own))
    append(tmp_path / "app.log", "one\n")
    log = Log(tmp_path, live=True)
    log.expect("one")
    with open_store(str(log.state)) as store:

        def unchanged_over_three_polls():
            record, count = store.record("test"), len(polls)
            eventually(lambda: len(polls) >= count + 3)
            return store.record("test") == record

        eventually(unchanged_over_three_polls)
    log.flow.stop()


def test_it_stays_off_in_a_backfill(tmp_path):
    append(tmp_path / "app.log", "one\n")
    log = Log(tmp_path, live=False)
    assert log.flow.backfill("2026-01-01", "2026-01-02").finished
    assert log.seen == []


def test_a_glob_may_match_the_copy_that_precedes_a_truncation(follow):
    log = follow(path="app.log*")
    append(log.path, "one\n")
    log.expect("one")
    log.archive(1).write_text("one\n")
    append(log.path.with_name("app.log.7"), "no copy\n")
    log.expect("no copy")
    log.path.write_text("two\n")
    log.expect("two")


def replace(path, text):
    path.with_name(".new").write_text(text)
    path.with_name(".new").replace(path)


def test_replaced_by_a_longer_copy_and_then_by_another_file(follow):
    log = follow()
    append(log.path, "one\ntw")
    log.expect("one")
    replace(log.path, "one\ntwo\nthree\n")
    log.expect("two", "three")
    replace(log.path, "one\nother\n")
    log.expect("one", "other")


@pytest.mark.parametrize("removed_first", [False, True])
def test_a_longer_copy_that_is_written_in_place(follow, monkeypatch, removed_first):
    monkeypatch.setattr(tracing, "_COPY_SECONDS", 1000)
    log, lines = follow(), [f"line {n}" for n in range(500)]
    append(log.path, "\n".join([*lines, ""]))
    log.expect(*lines)
    if removed_first:
        log.path.unlink()
    log.path.write_text("\n".join([*lines[:200], ""]))
    log.look()
    append(log.path, "\n".join([*lines[200:], "new\n"]))
    log.expect("new")


def test_a_rotated_file_may_start_like_the_one_before(follow):
    log = follow()
    append(log.path, "started\n")
    log.expect("started")
    log.rotate()
    append(log.path, "started\n")
    log.expect("started")


def test_a_copy_that_lacks_lines_which_were_read_since(follow):
    log = follow()
    append(log.path, "one\ntwo\n")
    log.expect("one", "two")
    log.archive(1).write_text("one\n")
    touch_later(log.archive(1))
    log.path.write_text("three\n")
    log.expect("three")


@pytest.mark.parametrize("hole", [4, 1_000_000])
def test_the_hole_that_a_writer_leaves_after_a_truncation(follow, hole):
    log = follow(limits={"line_bytes": 1000})
    append(log.path, "one\n")
    log.expect("one")
    with log.path.open("wb") as file:
        file.seek(hole)
        file.write(b"two\n")
    log.expect("two")


@pytest.mark.parametrize("rotate", [Log.rotate, lambda log: log.path.write_text("")])
def test_a_csv_writer_need_not_repeat_its_header(follow, rotate):
    log = follow(format="csv")
    append(log.path, "n,text\n1,a\n")
    log.expect("1 a")
    rotate(log)
    append(log.path, "2,b\n")
    log.expect("2 b")


@pytest.mark.parametrize("sibling", ["app-0.log", "app_1.log", "app.2.log", "app-20260301.log"])
def test_another_live_log_is_no_archive(follow, sibling):
    log = follow()
    append(log.path, "one\n")
    log.expect("one")
    append(log.path.with_name(sibling), "theirs\n")
    touch_later(log.path.with_name(sibling))
    log.rotate()
    append(log.path, "two\n")
    log.expect("two")


def test_files_that_were_rotated_away_with_no_new_one_yet(tmp_path):
    log = Log(tmp_path, live=False)
    log.expect()
    for line in "one\n", "two\n":
        append(log.path, line)
        touch_later(log.path)
        log.rotate()
    log.expect("one", "two")
    log.expect()


def test_more_files_than_may_be_open(follow, tmp_path):
    resource = pytest.importorskip("resource")
    limits, paths = resource.getrlimit(resource.RLIMIT_NOFILE), []
    for number in range(400):
        paths.append(tmp_path / f"{number:03}.log")
        append(paths[-1], f"{number} a\n")
    resource.setrlimit(resource.RLIMIT_NOFILE, (300, limits[1]))
    try:
        log = follow(path="*.log")
        log.expect(*(f"{number} a" for number in range(400)))
        for number, path in enumerate(paths):
            replace(path, f"{number} a\n{number} b\n")
        log.expect(*(f"{number} b" for number in range(400)), in_any_order=True)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_positions_that_version_one_stored(tmp_path, monkeypatch):
    log, text = Log(tmp_path, live=False, format="csv"), b"a,b\n1,2\n"
    log.path.write_bytes(text)
    position = {"offset": 8, "skipping": False, "line": 3, "rows": 1, "mark": [text, text, 8]}
    position["layout"] = [",", False, ["a", "b"], 1]
    tail = {"name": "app.log", "inode": log.path.stat().st_ino, "broken": False}

    def store_as_before(source):
        source.ctx.table("following", object).put("tails", [tail | {"position": position}])
        source.ctx.table("following", object).put("looked", time.time_ns())

    with monkeypatch.context() as patch:
        patch.setattr(Source, "flush", store_as_before)
        log.expect("1 2")
    append(log.path, "3,4\n")
    log.rotate()
    append(log.path, "a,b\n5,6\n")
    log.expect("3 4", "5 6")
    log.expect()


def test_a_rotation_in_the_middle_of_a_look(tmp_path, monkeypatch):
    log, unseen = Log(tmp_path, live=False), tracing.Tracer.unseen
    append(log.path, "one\n")
    log.expect("one")
    for line in "two\n", "three\n":
        log.rotate()
        append(log.path, line)
        touch_later(log.path)

    def rotate_once_listed(*arguments):
        monkeypatch.undo()
        found = unseen(*arguments)
        log.rotate()
        append(log.path, "four\n")
        return found

    monkeypatch.setattr(tracing.Tracer, "unseen", rotate_once_listed)
    log.expect("two", "three", "four")
