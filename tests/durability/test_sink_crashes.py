"""Stops the engine at each step of each checkpoint, resumes, and compares with an unbroken run."""

import gzip
import itertools
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from flowkit import RunError
from flowkit.engine.state.checkpoints import Checkpoints
from flowkit_units import Sink
from flowkit_units.files.writing import commit, pending
from tests.units.files.helpers import Batches, flow_in, lines_of


class Killed(RunError):
    """A durable Sink tidies nothing on the way out, so this leaves what a kill would."""


def rows(start, stop, padding=0):
    return [{"n": n // 2, "side": n % 2, "pad": "x" * padding} for n in range(start, stop)]


# Small ones are stored in the checkpoint and large ones in a spool. Some rows are equal.
BATCHES = [rows(0, 4), rows(4, 10, 20_000), rows(0, 4) * 2]
SINKS = {
    "append": {"path": "out/a.jsonl"},
    "replace": {"path": "out/a.jsonl", "mode": "replace"},
    "gzip": {"path": "out/a.jsonl.gz"},
    "csv": {"path": "out/a.csv"},
    "json": {"path": "out/a.json"},
    "templated": {"path": "out/{{ side }}/a.csv.gz", "mode": "replace"},
}


def before(real, *arguments):
    pass


def after(real, *arguments):
    real(*arguments)


def torn(real, file, data):
    real(file, data[: len(data) * 2 // 3])


def torn_at(size):
    return pending, "_write", lambda real, file, data: real(file, data[:size])


def torn_spool(real, spool, writes):
    spool.write_bytes(writes[0].data[:100])


def before_the_commit(real, checkpoints, checkpoint, work_before, work_after):
    for work in work_before:
        work()


def after_the_commit(real, checkpoints, checkpoint, work_before, work_after):
    real(checkpoints, checkpoint, work_before, [])


STEPS = {
    "while spooling": (commit, "_write_spool", torn_spool),
    "before the commit": (Checkpoints, "_write", before_the_commit),
    "after the commit": (Checkpoints, "_write", after_the_commit),
    "while appending": (pending, "_write", torn),
    "after appending": (pending, "_write", after),
    "before committed": (Checkpoints, "_write", after),
}
RENAMING = {
    "before renaming": (pending.PendingWrite, "put_in_place", before),
    "after renaming": (pending.PendingWrite, "put_in_place", after),
}


@contextmanager
def sabotage(step, time):
    """Kills a run the `time`th time that it reaches the step."""
    with pytest.MonkeyPatch.context() as patch:
        if step:
            owner, name, last_act = step
            real, calls = getattr(owner, name), itertools.count(1)

            def sabotaged(*arguments):
                if next(calls) != time:
                    return real(*arguments)
                last_act(real, *arguments)
                raise Killed

            patch.setattr(owner, name, sabotaged)
        yield


def run(folder, settings, step=None, time=1, batches=BATCHES):
    """Whether the run was killed, which happens the `time`th time that it reaches the step."""
    units = {"In": Batches(batches=batches), "Out": Sink(**settings)}
    flow = flow_in(folder, "In -> Out -> Done", **units, Done=Sink(path="done/done.jsonl"))
    with sabotage(step, time):
        try:
            assert flow.run(state=folder / "state.db", due=True).finished
        except Killed:
            return True
    return False


def contents(folder):
    """Hidden files too, and gzip unpacked: where its members begin depends on checkpoints."""
    files = filter(Path.is_file, [*folder.glob("out/**/*"), *folder.glob("done/*")])
    return {
        path.relative_to(folder).as_posix(): (gzip.decompress if path.suffix == ".gz" else bytes)(
            path.read_bytes()
        )
        for path in files
    }


def kills(tmp_path, settings, step, batches=BATCHES):
    """A folder for each time that a run reaches the step, as a kill there leaves it."""
    for time in itertools.count(1):
        if not run(tmp_path / str(time), settings, step, time, batches):
            assert time > 1
            return
        yield tmp_path / str(time)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folders = {kind: tmp_path_factory.mktemp(kind) for kind in SINKS}
    for kind, folder in folders.items():
        run(folder, SINKS[kind])
    return {kind: contents(folder) for kind, folder in folders.items()}


def test_an_unbroken_run_has_each_row_once_and_nothing_else(unbroken):
    files = unbroken["append"]
    assert sorted(files) == ["done/done.jsonl", "out/a.jsonl"]
    assert files["done/done.jsonl"] == files["out/a.jsonl"]
    assert files["out/a.jsonl"].count(b"\n") == sum(map(len, BATCHES))


@pytest.mark.parametrize(
    ("kind", "step"),
    [*itertools.product(SINKS, STEPS), *itertools.product(["replace", "templated"], RENAMING)],
)
def test_a_kill_changes_no_byte(tmp_path, unbroken, kind, step):
    for folder in kills(tmp_path, SINKS[kind], (STEPS | RENAMING)[step]):
        run(folder, SINKS[kind], STEPS["while appending"])  # the recovery is interrupted too
        run(folder, SINKS[kind])
        assert contents(folder) == unbroken[kind]


@pytest.mark.parametrize("step", ["while spooling", "before the commit", "after the commit"])
def test_a_spool_is_written_over_only_once_nothing_names_it(tmp_path, step):
    batches = [rows(n, n + 1, 90_000 - n) for n in range(5)]
    expected = lines_of(*itertools.chain(*batches)).encode()
    for folder in kills(tmp_path, SINKS["append"], STEPS[step], batches):
        run(folder, SINKS["append"], batches=batches)
        assert contents(folder) == {"out/a.jsonl": expected, "done/done.jsonl": expected}


THEIRS = b'{"n":"theirs"}\n'


def add_theirs(path, line=THEIRS):
    path.parent.mkdir(exist_ok=True)
    with path.open("ab") as file:
        file.write(gzip.compress(line) if path.suffix == ".gz" else line)


@pytest.mark.parametrize("step", ["after the commit", "after appending"])
@pytest.mark.parametrize(
    ("kind", "line"), [("append", THEIRS), ("append", THEIRS.strip()), ("gzip", THEIRS)]
)
def test_a_line_that_someone_else_appended_survives(tmp_path, unbroken, kind, line, step):
    name = SINKS[kind]["path"]
    for folder in kills(tmp_path, SINKS[kind], STEPS[step]):
        add_theirs(folder / name, line)
        run(folder, SINKS[kind], STEPS["after appending"])
        run(folder, SINKS[kind])
        lines = contents(folder)[name].splitlines()
        lines.remove(THEIRS.strip())
        assert lines == unbroken[kind][name].splitlines()


@pytest.mark.parametrize("size", [1, 3, 7, 40, 60])
def test_a_torn_line_that_someone_appended_to_is_blanked_and_written_again(
    tmp_path, unbroken, size
):
    path = tmp_path / "out/a.jsonl"
    assert run(tmp_path, SINKS["append"], torn_at(size))
    add_theirs(path)
    run(tmp_path, SINKS["append"], STEPS["while appending"])
    run(tmp_path, SINKS["append"])
    lines = [line.lstrip() for line in path.read_bytes().splitlines(True)]
    lines.remove(THEIRS)
    assert b"".join(lines) == unbroken["append"]["out/a.jsonl"]


def test_another_writer_may_come_between_the_pieces_of_a_large_write(tmp_path):
    path, batches = tmp_path / "out/a.jsonl", [rows(0, 40, 100_000)]
    assert run(tmp_path, SINKS["append"], STEPS["after appending"], batches=batches)
    left = path.read_bytes()
    add_theirs(path)
    run(tmp_path, SINKS["append"], batches=batches)
    rest = lines_of(*batches[0]).encode().removeprefix(left)
    assert rest
    assert path.read_bytes() == left + THEIRS + rest


def test_a_csv_row_torn_at_the_end_of_a_page_is_blanked_too(tmp_path):
    path, batches = tmp_path / "out/a.csv", [[{"n": f"row #{n}"} for n in range(1000)]]
    assert run(tmp_path, SINKS["csv"], torn_at(4096), batches=batches)
    assert not path.read_bytes().endswith(b"\n")
    add_theirs(path, b"theirs\r\n")
    run(tmp_path, SINKS["csv"], batches=batches)
    lines = list(filter(None, path.read_text().splitlines()))
    lines.remove("theirs")
    assert lines == ["n", *(f"row #{n}" for n in range(1000))]


@pytest.mark.parametrize("step", ["after the commit", "after appending"])
def test_the_output_may_be_rotated_while_the_flow_is_down(tmp_path, unbroken, step):
    for folder in kills(tmp_path, SINKS["append"], STEPS[step]):
        if (folder / "out/a.jsonl").exists():
            (folder / "out/a.jsonl").rename(folder / "out/a.jsonl.1")
        run(folder, SINKS["append"])
        files = contents(folder)
        joined = files.get("out/a.jsonl.1", b"") + files.get("out/a.jsonl", b"")
        assert joined == unbroken["append"]["out/a.jsonl"]


@pytest.mark.parametrize("step", ["after the commit", "after appending"])
@pytest.mark.parametrize("compress", [False, True])
def test_the_output_may_be_copied_and_emptied_while_the_flow_is_down(
    tmp_path, unbroken, step, compress
):
    assert run(tmp_path, SINKS["append"], STEPS[step], time=2)
    path = tmp_path / "out/a.jsonl"
    archived = path.read_bytes()
    archive = path.with_name("a.jsonl.1.gz" if compress else "a.jsonl.1")
    archive.write_bytes(gzip.compress(archived) if compress else archived)
    path.write_bytes(b"")
    run(tmp_path, SINKS["append"])
    assert archived + path.read_bytes() == unbroken["append"]["out/a.jsonl"]


@pytest.mark.parametrize("kind", ["append", "replace"])
def test_a_killed_flow_may_be_copied_elsewhere_and_resumed(tmp_path, unbroken, kind):
    assert run(tmp_path / "old", SINKS[kind], STEPS["after the commit"], time=2)
    left = contents(tmp_path / "old")
    shutil.copytree(tmp_path / "old", tmp_path / "new")
    run(tmp_path / "new", SINKS[kind])
    assert (contents(tmp_path / "new"), contents(tmp_path / "old")) == (unbroken[kind], left)


@pytest.mark.parametrize("kind", ["append", "replace"])
def test_losing_the_hidden_files_is_reported(tmp_path, kind):
    assert run(tmp_path, SINKS[kind], STEPS["after appending"], time=2)
    shutil.rmtree(tmp_path / "out")
    with pytest.raises(RunError, match=r"is gone.*--fresh"):
        run(tmp_path, SINKS[kind])
