"""Awkward files give the same results in shards as when they are read straight through."""

import pytest

from flowkit_units import Map, Sink, Source
from flowkit_units.files.reading.backlog import Backlog
from flowkit_units.files.reading.file_shards import FileShard, cut
from flowkit_units.files.reading.inputs import Fingerprint, InputFile, Rewritten
from tests.units.files.helpers import flow_in, lines_of, numbered

ROWS = lines_of(*numbered(0, 3000)).encode()
LONG = b'{"n":"%b"}\n' % (b"x" * 5000)
FILES = {
    "long lines": [LONG + ROWS + LONG * 2 + ROWS + LONG.strip(), ROWS, LONG],
    "lines at the limit": [b"".join(b'{"n":1}%b\n' % (b" " * n) for n in range(985, 1000)) + ROWS],
    "CRLF": [ROWS.replace(b"\n", b"\r\n") + b"oops\r\n"] * 2,
    "empty": [b"", ROWS, b"", b"\n", b"\xef\xbb\xbf", ROWS, b""],
    "no final break": [ROWS.strip(), b'{"n":1}', ROWS + b'{"n"', ROWS.strip()],
}


def outcome(folder, files, workers):
    folder.mkdir()
    for number, content in enumerate(files):
        (folder / f"{number}.in").write_bytes(content)
    units = {"In": Source(path="*.in"), "Add": Map(set={"n": "n + 1"}), "Out": Sink(path="out")}
    links = "In -> Add -> Out", "In.end -> End"
    flow = flow_in(folder, *links, limits={"line_bytes": 1000}, **units, End=Sink(path="end"))
    result = flow.run(workers=workers, state=folder / "state.db")
    return [(folder / name).read_bytes() for name in ("out", "end")], result.dead_letters


@pytest.mark.parametrize("kind", FILES)
def test_awkward_files(tmp_path, kind):
    assert outcome(tmp_path / "a", FILES[kind], 2) == outcome(tmp_path / "b", FILES[kind], 1)


def rename_over(path):
    path.with_name("new").write_bytes(b'{"n":-9}\n' * 9000)
    path.with_name("new").replace(path)


CHANGES = {
    "deleted": lambda path: path.unlink(),
    "replaced": rename_over,
    "extended": lambda path: path.write_bytes(ROWS * 11),
    "emptied": lambda path: path.write_bytes(b""),
    "rewritten": lambda path: path.write_bytes(b'{"n":-9}\n' * 90_000),
}


@pytest.mark.parametrize("name", ["0.in", "1.in"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_file_that_changes_midway_is_read_as_it_was_or_reported(
    tmp_path, monkeypatch, change, name
):
    files, skip_shard, pending = [ROWS * 10] * 2, Backlog.skip_shard, [CHANGES[change]]

    def meddling(backlog, shard, *counts):
        if shard.name == name and pending:
            pending.pop()(shard.path)
        return skip_shard(backlog, shard, *counts)

    whole = outcome(tmp_path / "whole", files, 1)[0]
    monkeypatch.setattr(Backlog, "skip_shard", meddling)
    written, letters = outcome(tmp_path / "changed", files, 2)
    assert not pending
    assert b"-8" not in written[0]
    assert [letter["file"] for letter in letters] == ([] if written == whole else [name])


@pytest.mark.parametrize("content", [b"", ROWS.replace(b"n", b"m")], ids=["emptied", "rewritten"])
def test_a_shard_fails_if_its_file_changes_just_after_it_is_opened(tmp_path, monkeypatch, content):
    path, seek = tmp_path / "in", InputFile.seek
    path.write_bytes(ROWS)
    shard = cut(FileShard(0, "in", path, 0, 0, Fingerprint(), 1000), 1)

    def meddling(file, offset):
        path.write_bytes(content)
        seek(file, offset)

    monkeypatch.setattr(InputFile, "seek", meddling)
    with pytest.raises(Rewritten):
        list(shard.read())
