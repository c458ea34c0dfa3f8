"""An edit that changes what stored state means is refused, or takes effect without that state."""

import json

import pytest

from flowkit import FlowError
from flowkit.testing import Bench
from flowkit_units import Job, Reducer, Split, Tick, Window
from tests.cli.helpers import SAVE, YEARLY, cli, cli_json
from tests.parts import collect, flow_of, write_flow
from tests.processes import json_lines


class Edited:
    """A flow that never finishes, around one unit `It`, and is run with `--due`."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, unit, outputs=("out",), **more):
        units = {"Clock": YEARLY, "It": unit, "Save": SAVE}
        links = [f"It.{port} -> Save" for port in outputs]
        links += ["Clock -> It"] * (unit["type"] != "Source")  # so that its input never ends
        self.flow = write_flow(self.folder, {"units": units, "links": links, **more})

    def run(self, *flags, **events):
        for port, event in events.items():
            cli("send", self.flow, f"It.{port.rstrip('_')}", json.dumps(event))
        cli("run", self.flow, "--due", *flags)
        return json_lines(self.folder / "out.jsonl")

    def is_refused(self, setting):
        before = json_lines(self.folder / "out.jsonl")
        said = cli("run", self.flow, "--due", code=2).stderr
        assert json_lines(self.folder / "out.jsonl") == before
        assert cli_json("status", self.flow)["units"]["It"]
        return "It: " in said and f'"{setting}" was' in said and "--resume" in said


@pytest.fixture
def it(tmp_path):
    return Edited(tmp_path)


FIRST, SECOND = {"user": 7, "shop": 1}, {"user": 8, "shop": 7}
COUNT = {"type": "Reducer", "initial": {"n": 0}, "update": {"n": "n + 1"}}
DAY = "2026-01-01T00:00:00Z"


@pytest.mark.parametrize(
    ("unit", "outputs", "first", "second", "expected"),
    [
        (COUNT, ["out"], "in_", "in_", [FIRST | {"n": 1}, SECOND | {"n": 1}]),
        ({"type": "Dedupe"}, ["out"], "in_", "in_", [FIRST, SECOND]),
        ({"type": "Join"}, ["out", "unmatched"], "left", "right", [FIRST]),
        ({"type": "Lookup"}, ["out", "missing"], "update", "in_", [SECOND]),
    ],
    ids=["Reducer", "Dedupe", "Join", "Lookup"],
)
def test_a_new_key_never_meets_the_old_keys(it, unit, outputs, first, second, expected):
    it.write(unit | {"key": "user"}, outputs)
    it.run(**{first: FIRST})
    it.write(unit | {"key": "shop"}, outputs)
    assert it.is_refused("key")
    it.run("--resume")
    assert it.run(**{second: SECOND}) == expected


def test_a_delay_keeps_what_it_holds_under_the_old_key(it):
    it.write({"type": "Delay", "by": "1h", "key": "user"})
    it.run(in_=FIRST)
    it.write({"type": "Delay", "by": "1h", "key": "shop"})
    assert it.is_refused("key")
    it.run("--resume", in_=SECOND)
    assert cli_json("status", it.flow)["units"]["It"]["pending"] == 2
    it.run(cancel=SECOND)
    assert cli_json("status", it.flow)["units"]["It"]["pending"] == 1


def test_undoing_the_edit_keeps_the_state_and_another_spelling_is_no_edit(it):
    it.write(COUNT | {"key": "#{BY}"}, variables={"BY": "user"})
    it.run(in_=FIRST)
    it.write(COUNT | {"key": "#{BY}"}, variables={"BY": "shop"})
    assert it.is_refused("key")
    it.write(COUNT | {"key": ["user"]})
    assert it.run(in_=FIRST)[-1]["n"] == 2


def test_a_unit_that_holds_nothing_takes_the_edit_so_that_a_replay_can_mend_it(it):
    it.write(COUNT | {"key": "usr"})
    cli("send", it.flow, "It.in", json.dumps(FIRST))
    cli("run", it.flow, "--due", code=1)
    it.write(COUNT | {"key": "user"})
    cli("errors", it.flow, "--replay")
    assert it.run() == [FIRST | {"n": 1}]


def test_times_of_another_field_expire_nothing(it):
    dedupe = {"type": "Dedupe", "key": "id", "within": "1h"}
    it.write(dedupe | {"time_field": "sent"})
    it.run(in_={"id": 1, "sent": "2026-06-01T00:00:00Z"})
    it.write(dedupe | {"time_field": "made"})
    assert it.is_refused("time_field")
    it.run("--resume", in_={"id": 2, "made": DAY})
    assert [event["id"] for event in it.run(in_={"id": 2, "made": DAY})] == [1, 2]


def test_a_window_closes_early_and_forgets_the_watermark_of_another_field():
    bench = Bench(Window(size="1h", time_field="sent", idle=None))
    bench.send("in", {"sent": "2025-06-01T00:00:00Z"}, {"sent": "2025-06-01T05:00:00Z"})
    bench.restart(edited=Window(size="1h", time_field="made", idle=None))
    bench.send("in", {"made": "2025-01-01T00:00:00Z"})
    bench.finish()
    assert [(each["start"].month, each["count"]) for each in bench.take("out")] == [
        (6, 1),
        (6, 1),
        (1, 1),
    ]
    assert not bench.dead_letters


def test_a_field_that_is_removed_from_a_reducer_is_no_longer_emitted():
    bench = Bench(Reducer(initial={"n": 0}, update={"n": "n + 1", "last": "id"}))
    bench.send("in", {"id": 1})
    bench.restart(edited=Reducer(initial={"n": 0}, update={"n": "n + 1"}))
    bench.send("in", {"id": 2})
    assert bench.take("out")[-1] == {"id": 2, "n": 2}


def test_a_completed_job_goes_on_to_a_higher_count_and_not_with_another_function():
    bench = Bench(Job(call=dict, inputs={}, count=1))
    bench.send("in", {})
    bench.restart(edited=Job(call=dict, inputs={}, count=2))
    bench.send("in", {}, {})
    assert [len(bench.take(port)) for port in ("out", "done", "skipped")] == [2, 2, 1]
    with pytest.raises(FlowError, match='"call" was'):
        bench.restart(edited=Job(call=list, inputs={}, count=2))


@pytest.mark.parametrize("edit", [{"mode": "replace"}, {"format": "lines"}])
def test_a_sink_does_not_spoil_what_it_has_written(it, edit):
    sink = {"type": "Sink", "path": "rows.jsonl"}
    it.write(sink, [])
    it.run(in_={"line": "a"})
    it.write(sink | edit, [])
    assert it.is_refused(*edit)
    it.write(sink | edit | {"path": "new.jsonl"}, [])
    it.run(in_={"line": "b"})
    assert json_lines(it.folder / "rows.jsonl") == [{"line": "a"}]
    assert "b" in (it.folder / "new.jsonl").read_text()


def append(it, name, text):
    with (it.folder / name).open("a") as file:
        file.write(text)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({}, {"path": "b.log"}, ["a1", "b1"]),
        ({}, {"path": "*.log"}, ["a1", "a2", "b1"]),
        ({"path": "*.log"}, {"path": "b.log"}, ["a1", "b1"]),
        ({}, {"follow": False}, ["a1", "a1", "a2"]),
        ({"follow": False}, {}, ["a1", "a1", "a2"]),
        ({"follow": False}, {"follow": False, "path": "b.log"}, ["a1", "b1"]),
        ({}, {"encoding": "latin-1"}, ["a1", "a1", "a2"]),
    ],
)
def test_a_source_reads_what_it_is_now_told_to(it, before, after, expected):
    source = {"type": "Source", "path": "a.log", "follow": True}
    append(it, "a.log", "a1\n")
    append(it, "b.log", "b1\n")
    it.write(source | before)
    it.run()
    append(it, "a.log", "a2\n")
    it.write(source | after)
    assert it.is_refused([*before, *after][-1])
    it.run("--resume")
    assert sorted(event["line"] for event in it.run()) == expected


def test_a_followed_csv_gets_its_new_columns(it):
    source = {"type": "Source", "path": "a.csv", "follow": True}
    append(it, "a.csv", "1,2\n")
    it.write(source | {"columns": ["a", "b"]})
    it.run()
    it.write(source | {"columns": ["x", "y"]})
    assert it.is_refused("columns")
    assert it.run("--resume")[-1] == {"x": "1", "y": "2"}


def test_a_source_between_two_requests_takes_a_new_path_at_once(it):
    append(it, "a.log", "a1\n")
    append(it, "b.log", "b1\n")
    for path in ("a.log", "b.log"):
        it.write({"type": "Source", "path": path, "autostart": False})
        lines = it.run(do={})
    assert lines == [{"line": "a1"}, {"line": "b1"}]


def test_a_split_that_is_under_way_gives_all_of_its_new_list(tmp_path):
    def flow(field):
        fields = {"old": [0] * 40_000, "new": list(range(50_000))}
        return flow_of("Go -> It", Go=Tick(fields=fields), It=Split(field=field, into="n"))

    first, second = flow("old"), flow("new")
    first.observe("It").subscribe(lambda _: first.stop())
    assert not first.run(state=tmp_path / "state.db").finished
    seen = collect(second, "It")
    second.run(state=tmp_path / "state.db", resume=True)
    assert [event["n"] for event in seen] == list(range(50_000))
