import asyncio
import errno
import gzip
import io
import json
import os
import sys
from pathlib import Path

import pytest

from flowkit import Call, FlowError, OutputClosed, RunError, Unit
from flowkit.testing import Bench
from flowkit_units import Filter, Generator, Job, Repeater, Sink, Source, Tick
from flowkit_units.files.writing import pending
from tests.parts import Numbers, collect
from tests.processes import eventually
from tests.units.files.helpers import Batches, flow_in, lines_of, names_in, numbered, read, write


@pytest.fixture(params=["durable", "stateless"])
def state(request, tmp_path_factory):
    return tmp_path_factory.mktemp("state") / "state.db" if request.param == "durable" else None


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "a.json", "a.csv", "a.csv.gz", "a.txt"])
@pytest.mark.parametrize(("mode", "copies"), [("append", 2), ("replace", 1)])
def test_two_runs_read_back(tmp_path, state, name, mode, copies):
    events = [{"line": f"é, {n}"} for n in range(9000)]
    for _ in range(2):
        assert write(tmp_path, events[:2], events[2:], state=state, path=name, mode=mode) == []
    assert read(tmp_path / name)[:2] == (events * copies, [])
    assert names_in(tmp_path) == [name]
    if name == "a.json":
        assert json.loads((tmp_path / name).read_bytes()) == events * copies


def test_an_unwritable_event_fails_alone(tmp_path, state):
    events = [{"n": 0}, {"n": float("nan")}, {"n": {1}}, {"n": 1}]
    flow = flow_in(tmp_path, "In -> Out", In=Batches(batches=[events]), Out=Sink(path="a.jsonl"))
    done = collect(flow, "Out.done")
    assert len(flow.run(state=state).dead_letters) == 2
    assert (tmp_path / "a.jsonl").read_text() == lines_of(*done) == lines_of(*numbered(0, 2))


def test_a_line_stays_one_line(tmp_path):
    assert len(write(tmp_path, [{"line": "a\nb"}, {"line": 1}, {"x": 1}], path="a.txt")) == 2
    assert (tmp_path / "a.txt").read_text() == "1\n"


def test_an_unfinished_last_line_is_not_glued_to(tmp_path, state):
    (tmp_path / "a.jsonl").write_text("theirs")
    write(tmp_path, [{"n": 0}], state=state, path="a.jsonl")
    assert (tmp_path / "a.jsonl").read_text() == 'theirs\n{"n":0}\n'


def test_done_follows_the_write(tmp_path, state):
    flow = flow_in(tmp_path, "In -> Out", In=Numbers(count=30), Out=Sink(path="a.jsonl"))
    found = []
    flow.observe("Out.done").subscribe(
        lambda event: found.append(lines_of(event) in (tmp_path / "a.jsonl").read_text())
    )
    flow.run(state=state)
    assert found == [True] * 30


def test_a_bad_templated_path_fails_its_event(tmp_path, state):
    (tmp_path / "taken").write_text("")
    events = [{"to": to} for to in ("a", "..", "x/y", "taken", "z" * 300, "b")]
    errors = write(tmp_path, [*events, {}], state=state, path="{{ to }}/rows.jsonl")
    assert len(errors) == 5
    assert names_in(tmp_path) == ["a", "b", "taken"]


@pytest.mark.parametrize("mode", ["append", "replace"])
def test_more_paths_than_file_handles(tmp_path, mode):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        events = numbered(0, 400)
        assert write(tmp_path, events, events, path="{{ n }}.csv", mode=mode) == []
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert len(names_in(tmp_path)) == 400
    assert (tmp_path / "399.csv").read_text() == "n\n399\n399\n"


def test_an_unwritable_fixed_path_stops_the_run_and_loses_nothing(tmp_path):
    (tmp_path / "a.jsonl").mkdir()
    with pytest.raises(RunError, match=r"Cannot write .*a.jsonl: .* Make it writable"):
        write(tmp_path, [{"n": 0}], state=tmp_path / "state.db", path="a.jsonl")
    (tmp_path / "a.jsonl").rmdir()
    write(tmp_path, [{"n": 0}], state=tmp_path / "state.db", path="a.jsonl")
    assert (tmp_path / "a.jsonl").read_text() == '{"n":0}\n'


def test_a_full_disk_stops_the_run_and_loses_nothing(tmp_path, monkeypatch):
    def fill_up(file, data):
        file.write(data[:11])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(pending, "_write", fill_up)
        with pytest.raises(RunError, match=r"No space left on device\. Free some space"):
            write(tmp_path, numbered(0, 3), state=tmp_path / "state.db", path="a.jsonl")
    write(tmp_path, numbered(0, 3), state=tmp_path / "state.db", path="a.jsonl")
    assert (tmp_path / "a.jsonl").read_text() == lines_of(*numbered(0, 3))


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.json", '{"a": 1}'), ("a.csv", "x,y\n"), ("a.csv", "n\né\n"), ("a.csv.gz", "plain")],
)
def test_a_file_that_cannot_be_continued_is_left_alone(tmp_path, name, content):
    (tmp_path / name).write_text(content, "cp1252")
    with pytest.raises(RunError, match="Cannot write"):
        write(tmp_path, [{"n": 0}], path=name, columns=["n"] if "csv" in name else None)
    assert (tmp_path / name).read_text("cp1252") == content


def test_a_device_is_written_like_a_stream(tmp_path, state):
    assert write(tmp_path, [{"n": 0}], state=state, path=os.devnull, mode="replace") == []
    assert os.name == "nt" or Path(os.devnull).is_char_device()


@pytest.mark.parametrize(
    ("format", "text"),
    [
        (None, '{"n":0}\n{"n":1}\n'),
        ("csv", "n\r\n0\r\n1\r\n"),
        ("json", '[\n{"n":0},\n{"n":1}\n]\n'),
    ],
)
def test_standard_output(tmp_path, capsys, format, text):
    write(tmp_path, [{"n": 0}], [{"n": 1}], format=format)
    assert capsys.readouterr().out == text


def test_standard_output_may_be_text_only_or_closed(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.StringIO())
    write(tmp_path, [{"n": "é"}])
    assert sys.stdout.getvalue() == '{"n":"é"}\n'
    reading, writing = os.pipe()
    os.close(reading)
    with io.TextIOWrapper(io.FileIO(writing, "w")) as closed:
        monkeypatch.setattr(sys, "stdout", closed)
        with pytest.raises(OutputClosed):
            write(tmp_path, [{"n": 0}])


def test_a_dry_run_prints_instead(tmp_path, capsys):
    sink = Sink(path="out/{{ n }}.csv", mode="replace")
    flow_in(tmp_path, "In -> Out", In=Numbers(count=1), Out=sink).run(dry_run=True)
    preview = {"unit": "Out", "path": "out/0.csv", "event": {"n": 0}}
    assert json.loads(capsys.readouterr().out) == preview
    assert names_in(tmp_path) == []


def test_bad_settings_are_all_reported(tmp_path):
    with pytest.raises(FlowError) as caught:
        flow_in(tmp_path, Out=Sink(path="a.json.gz", columns=["a"])).check()
    assert [each.where for each in caught.value.problems] == ["Out.path", "Out.columns"]


class Trip(Unit):
    def on_in(self, event):
        if event["n"] == 25:
            raise RunError("tripped")
        self.ctx.request_checkpoint()


def test_an_interrupted_run_leaves_the_old_file(tmp_path, state):
    (tmp_path / "a.jsonl").write_text("old\n")
    units = {"In": Numbers(count=50), "Out": Sink(path="a.jsonl", mode="replace"), "Trip": Trip()}
    with pytest.raises(RunError, match="tripped"):
        flow_in(tmp_path, "In -> Out", "In -> Trip", **units).run(state=state)
    assert (tmp_path / "a.jsonl").read_text() == "old\n"
    units = {"In": Numbers(count=1), "Out": units["Out"]}
    flow_in(tmp_path, "In -> Out", **units).run(state=state, fresh=True)
    assert (tmp_path / "a.jsonl").read_text() == '{"n":0}\n'
    assert names_in(tmp_path) == ["a.jsonl"]


@pytest.mark.parametrize(
    ("name", "empty"),
    [("a.jsonl", b""), ("a.json", b"[\n]\n"), ("a.gz", gzip.compress(b"", 6, mtime=0))],
)
def test_a_run_with_no_rows_still_replaces(tmp_path, state, name, empty):
    (tmp_path / name).write_text("old\n")
    write(tmp_path, state=state, path=name, mode="replace")
    assert (tmp_path / name).read_bytes() == empty


def test_a_missing_input_leaves_the_old_file_until_it_can_be_read(tmp_path, state):
    (tmp_path / "a.jsonl").write_text("old\n")
    units = {"In": Source(path="in.jsonl"), "Some": Filter(when="n")}
    flow = flow_in(tmp_path, "In -> Some -> Out", **units, Out=Sink(path="a.jsonl", mode="replace"))
    assert len(flow.run(state=state).dead_letters) == 1
    assert (names_in(tmp_path), (tmp_path / "a.jsonl").read_text()) == (["a.jsonl"], "old\n")
    (tmp_path / "in.jsonl").write_text('{"n": 0}\nbad\n{}\n')
    assert len(flow.run(state=state).dead_letters) == 2
    assert (tmp_path / "a.jsonl").read_text() == ""


@pytest.mark.parametrize(("name", "mode"), [("a.csv", "append"), ("a.jsonl", "replace")])
def test_two_sinks_that_would_spoil_one_file_are_refused(tmp_path, name, mode):
    flow = flow_in(tmp_path, "A -> B", A=Sink(path=name, mode=mode), B=Sink(path=f"./{name}"))
    with pytest.raises(FlowError, match=r"B\.path: A writes this file too"):
        flow.check()


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_two_sinks_may_append_json_to_one_file(tmp_path, state, name):
    units = {"In": Batches(batches=[[{"n": 0}]]), "A": Sink(path=name), "B": Sink(path=name)}
    flow_in(tmp_path, "In -> A", "In -> B", **units).run(state=state)
    assert read(tmp_path / name)[:2] == ([{"n": 0}] * 2, [])


@pytest.mark.skipif(os.name == "nt", reason="needs links and modes")
def test_a_file_may_replace_itself_through_a_link_and_stays_private(tmp_path, state):
    (tmp_path / "real.jsonl").write_text('{ "n": 0 }\n')
    (tmp_path / "real.jsonl").chmod(0o600)
    (tmp_path / "a.jsonl").symlink_to("real.jsonl")
    units = {"In": Source(path="a.jsonl"), "Out": Sink(path="a.jsonl", mode="replace")}
    flow_in(tmp_path, "In -> Out", **units).run(state=state)
    assert (tmp_path / "real.jsonl").read_text() == '{"n":0}\n'
    assert (tmp_path / "real.jsonl").stat().st_mode & 0o777 == 0o600


def test_a_live_flow_replaces_once_and_then_appends(tmp_path):
    (tmp_path / "a.csv").write_text("old\n")
    bench = Bench(Sink(path=str(tmp_path / "a.csv"), mode="replace"))
    assert (tmp_path / "a.csv").read_text() == "old\n"
    bench.send("in", {"n": 0})
    assert (tmp_path / "a.csv").read_text() == "n\n0\n"
    bench.restart()
    bench.send("in", {"n": 1})
    assert (tmp_path / "a.csv").read_text() == "n\n0\n1\n"


class Slow(Call):
    async def perform(self, event):
        await asyncio.sleep(0.02)
        return event


def test_close_waits_for_rows_that_are_held_upstream(tmp_path, state):
    sink = Sink(path="{{ day }}.csv", mode="replace")
    links = "Go -> Out.close", "Go -> Slow -> Out"
    flow = flow_in(tmp_path, *links, Go=Tick(fields={"day": "mon"}), Slow=Slow(), Out=sink)
    seen = []
    flow.observe("Out.closed").subscribe(
        lambda event: seen.append((event, Path(event["path"]).read_text()))
    )
    flow.run(state=state)
    assert seen == [({"day": "mon", "path": str(tmp_path / "mon.csv")}, "day\nmon\n")]


@pytest.mark.parametrize("holder", [Job(call=dict), Repeater(times=6000), Sink(path="a.jsonl")])
def test_close_does_not_wait_for_a_backlog_that_never_ends(tmp_path, state, holder):
    flow = flow_in(
        tmp_path,
        "Ticks -> Hold -> Out",
        "Ticks -> Third -> Out.close",
        limits={"queued_events": 100},
        Ticks=Generator(every="1ms", start="1990-01-01"),
        Hold=holder,
        Third=Filter(when="counter == 2"),
        Out=Sink(path="out.jsonl", mode="replace"),
    )
    closed = collect(flow, "Out.closed")
    flow.start(state=state)
    try:
        eventually(lambda: closed, seconds=20)
    finally:
        flow.stop()
    assert (tmp_path / "out.jsonl").read_bytes().count(b'"counter":2}') == vars(holder).get(
        "times", 1
    )


@pytest.mark.parametrize("mode", ["append", "replace"])
def test_close_makes_a_file_that_has_no_rows(tmp_path, mode):
    bench = Bench(Sink(path=f"{tmp_path}/{{{{ day }}}}.csv", columns=["a", "b"], mode=mode))
    bench.send("close", {"day": "mon"}, {"day": "mon"}, {})
    assert (tmp_path / "mon.csv").read_text() == "a,b\n"
    assert (len(bench.take("closed")), len(bench.dead_letters)) == (2, 1)
