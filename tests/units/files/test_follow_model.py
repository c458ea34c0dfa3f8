"""Whatever is done to a followed file, and whenever the flow looks, each row comes once."""

import gzip
import os
import random
import shutil
import threading
import time
from pathlib import Path

import pytest

from flowkit_units import Source
from flowkit_units.files.reading import follower, tail
from tests.processes import eventually
from tests.units.files.helpers import flow_in


class Program:
    """Writes numbered rows, beside another program's log, while its own log is rotated."""

    def __init__(self, folder, chance, suffix, archive):
        self.path, self.chance = folder / f"app{suffix}", chance
        self.header = b"n,pad\n" if suffix == ".csv" else b""
        self.archive = lambda number: folder / archive.format(number, suffix)
        self.padding = chance.choice([0, 600])
        self.written = self.rotations = 0
        self.start_file()
        self.write()

    def start_file(self):
        self.path.write_bytes(self.header)
        self.offset = len(self.header)

    def write(self):
        with self.path.open("r+b") as file:
            file.seek(self.offset)
            for _ in range(self.chance.randint(1, 3)):
                self.offset += file.write(b"%d,%b\n" % (self.written, b"x" * self.padding))
                self.written += 1
        touch(self.path)

    def shift_archives(self):
        for number in range(self.rotations, 0, -1):
            for gz in "", ".gz":
                if (old := Path(f"{self.archive(number)}{gz}")).exists():
                    old.rename(f"{self.archive(number + 1)}{gz}")
        self.rotations += 1

    def rename(self):
        self.shift_archives()
        self.path.rename(self.archive(1))
        self.start_file()

    def copy_and_truncate(self):
        self.shift_archives()
        shutil.copy(self.path, self.archive(1))
        touch(self.archive(1))
        self.path.write_bytes(b"")
        if self.header or self.chance.random() < 0.5:  # else the next write leaves a hole
            self.start_file()

    def compress(self):
        for path in filter(Path.exists, map(self.archive, range(1, self.rotations + 1))):
            packed = path.with_name(f"{path.name}.gz")
            packed.write_bytes(gzip.compress(path.read_bytes()))
            shutil.copystat(path, packed)
            path.unlink()

    def rsync(self):
        shutil.copy2(self.path, copy := self.path.with_name(".copy"))
        copy.replace(self.path)
        self.write()

    def sibling(self):
        with (path := self.path.with_stem("app-0")).open("ab") as file:
            file.write((b"" if file.tell() else self.header) + b"-1,theirs\n")
        touch(path)

    def do_something(self):
        steps = [self.write] * 4 + [self.rename, self.copy_and_truncate, self.compress]
        step = self.chance.choice([*steps, self.rsync, self.sibling])
        step()
        return step.__name__


def touch(path):
    """File times are coarse, and a test is quicker than any rotation."""
    os.utime(path, ns=(time.time_ns(),) * 2)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("suffix", [".log", ".csv"])
@pytest.mark.parametrize("archive", ["app{1}.{0}", "app.{0}{1}"])
def test_each_row_comes_once(tmp_path, monkeypatch, seed, suffix, archive):
    chance = random.Random(f"{seed}{suffix}{archive}")
    (logs := tmp_path / "logs").mkdir()
    program, history, rows = Program(logs, chance, suffix, archive), [], []
    between_pulls, pull = threading.Lock(), follower.Follower.pull

    def pull_in_turn(own):
        with between_pulls:
            return pull(own)

    monkeypatch.setattr(follower.Follower, "pull", pull_in_turn)
    monkeypatch.setattr(tail, "MOST_OPEN_FILES", chance.choice([1, 128]))
    flow = flow_in(tmp_path, In=Source(path=f"logs/app{suffix}", follow=True))
    running = False
    try:
        for turn in range(10):
            look = chance.choice(["poll", "poll", "restart", "due"])
            if running and look != "poll":
                running = False
                assert flow.stop().dead_letters == []
            with between_pulls:
                if turn == 1:  # which shows how archives are named
                    program.rename()
                history += [
                    program.do_something() for _ in range(chance.randint(0, 5) * (turn > 1))
                ]
                program.write()
            history.append(look)
            if not running:
                flow.observe("In.out").subscribe(lambda row: rows.append(number_of(row)))
                if running := look != "due":
                    flow.start(state=tmp_path / "state.db")
                else:
                    assert flow.run(state=tmp_path / "state.db", due=True).dead_letters == []
            eventually(lambda: str(program.written - 1) in rows)
            assert rows == list(map(str, range(program.written))), " ".join(history)
    finally:
        if running:
            flow.stop()


def number_of(row):
    return row.get("n") or row["line"].partition(",")[0]
