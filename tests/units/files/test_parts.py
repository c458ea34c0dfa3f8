"""When the parts of a Parquet file or an S3 object are cut, and what they are called."""

import threading

import pytest

from flowkit import RunError, Unit
from flowkit.testing import Bench
from flowkit_units import Barrier, Delay, Function, Map, Scheduler, Sink, Source, Split
from flowkit_units.files.writing import whole_files
from tests.parts import collect
from tests.units.files.helpers import Batches, flow_in, numbered, read, write
from tests.units.files.lakes import on_disk


@pytest.fixture(params=["durable", "stateless"])
def state(request, tmp_path):
    return tmp_path / "state.db" if request.param == "durable" else None


def test_each_run_adds_a_part_with_the_same_types(tmp_path, lake, state):
    path = lake / "out/a.b.parquet"
    write(tmp_path, [{"n": 0.5, "m": None}], [{"n": 1, "m": 1}], path=path, state=state)
    [error] = write(tmp_path, [{"n": 2, "m": None}, {"n": 3, "m": 0.5}], path=path, state=state)
    write(tmp_path, path=path, state=state)
    assert lake.names() == ["out/a.b-00001.parquet", "out/a.b-00002.parquet"]
    assert lake.rows() == [{"n": 0.5, "m": None}, {"n": 1, "m": 1}, {"n": 2, "m": None}]
    assert error["error"].startswith('"m" is 0.5')


def test_a_number_is_not_used_again_after_its_part_was_moved_away(tmp_path, lake):
    for _ in range(2):
        lake.remove(*lake.names())
        write(tmp_path, numbered(0, 1), path=lake / "a.parquet", state=tmp_path / "state.db")
    assert lake.names() == ["a-00002.parquet"]


def test_flows_that_write_side_by_side_share_no_number(tmp_path, lake, monkeypatch):
    monkeypatch.setattr(whole_files, "PART_BYTES", 1)

    def run(start):
        batches = [numbered(n, n + 1) for n in range(start, start + 5)]
        write(tmp_path, *batches, path=lake / "a.parquet", state=tmp_path / f"{start}.db")

    threads = [threading.Thread(target=run, args=(start,)) for start in (0, 5, 10)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert lake.names() == [f"a-{n:05}.parquet" for n in range(1, 16)]
    assert sorted(row["n"] for row in lake.rows()) == list(range(15))


def test_a_part_is_cut_once_it_is_full(tmp_path, lake, state, monkeypatch):
    monkeypatch.setattr(whole_files, "PART_BYTES", 150_000)
    batches = [numbered(n, n + 10_000) for n in range(0, 50_000, 10_000)]
    write(tmp_path, *batches, path=lake / "a.parquet", state=state)
    assert [len(lake.rows(name)) for name in lake.names()] == [20_000, 20_000, 10_000]
    assert lake.rows() == numbered(0, 50_000)


def test_a_row_waits_for_part_every_at_most(lake):
    with Bench(Sink(path=lake / "a.parquet", part_every="2m")) as bench:
        bench.send("in", {"n": 0})
        bench.advance("119s")
        bench.send("in", {"n": 1})
        assert (bench.take("done"), lake.names()) == (numbered(0, 2), [])
        assert bench.status()["bytes_pending"]
        bench.advance("1s")
        assert lake.rows() == numbered(0, 2)
        bench.advance("1h")
        bench.send("in", {"n": 2})
        bench.advance("119s")
        assert lake.names() == ["a-00001.parquet"]
        bench.restart()
        assert lake.rows() == numbered(0, 3)


def test_close_cuts_a_part_and_names_those_since_the_last(lake):
    with Bench(
        flow_in(".", "Go -> Save.close", Go=Map(), Save=Sink(path=lake / "a.parquet"))
    ) as bench:
        bench.send("Save.in", {"n": 0})
        bench.advance("5m")
        bench.send("Save.in", {"n": 1})
        bench.send("Go.in", {"first": True})
        bench.send("Go.in", {"first": False})
        assert bench.take("Save.closed") == [
            {"first": True, "path": lake / "a.parquet", "parts": [lake / x for x in lake.names()]},
            {"first": False, "path": lake / "a.parquet", "parts": []},
        ]
    assert len(lake.names()) == 2


@pytest.mark.parametrize("mode", ["append", "replace"])
def test_a_barrier_passes_only_when_the_ticks_rows_can_be_read(tmp_path, lake, mode):
    flow = flow_in(
        tmp_path,
        "Hours -> Two -> Each -> Wait -> Save -> All -> Look",
        Hours=Scheduler(cron="@hourly"),
        Two=Map(set={"wait": "['1s', '1m']"}),
        Each=Split(field="wait"),
        Wait=Delay(until="time + duration(wait)"),
        Save=Sink(path=lake / "a.parquet", mode=mode, part_every="1d"),
        All=Barrier(),
        Look=Function(call=lambda tick: {"rows": len(lake.rows())}),
    )
    with Bench(flow, at="2026-01-01T00:30:00Z") as bench:
        bench.advance("1830s")
        bench.restart()
        bench.advance("2h")
        assert [event["rows"] for event in bench.take("Look.out")] == [2, 4]
        assert {tick["state"] for tick in bench.history()[:2]} == {"ok"}


@pytest.mark.parametrize("options", [{"due": True}, {"duration": "1s"}], ids=["due", "stopped"])
def test_parts_are_cut_at_the_exit_of_an_unfinished_run(tmp_path, lake, options):
    units = {"In": Batches(batches=[numbered(0, 2)]), "Out": Sink(path=lake / "a.parquet")}
    flow = flow_in(
        tmp_path, "In -> Out", "Never -> Out", Never=Scheduler(cron="0 0 29 2 *"), **units
    )
    assert not flow.run(state=tmp_path / "state.db", **options).finished
    assert (lake.names(), lake.rows()) == (["a-00001.parquet"], numbered(0, 2))


def test_a_backfill_is_not_cut_by_its_own_clock(tmp_path, state):
    units = {"Hours": Scheduler(cron="@hourly"), "Wait": Delay(by="1s")}
    flow = flow_in(tmp_path, "Hours -> Wait -> Out", **units, Out=Sink(path="out/a.parquet"))
    flow.backfill("2026-01-01", "2026-01-03", state=state)
    lake = on_disk(tmp_path / "out")
    assert (lake.names(), len(lake.rows())) == (["a-00001.parquet"], 48)


def test_rows_after_a_replace_are_added_by_writing_the_file_again(lake):
    with Bench(Sink(path=lake / "{{ 'ab'[n == -1] }}.parquet", mode="replace")) as bench:
        bench.send("in", {"n": 0})
        bench.send("close", {"n": 0})
        bench.send("in", {"n": 1})
        assert lake.rows() == numbered(0, 1)
        bench.advance("5m")
        bench.send("in", {"n": 2}, {"n": "three"})
        bench.finish()
        assert (lake.names(), lake.rows()) == (["a.parquet"], numbered(0, 3))
        assert len(bench.take("error")) == 1


def test_one_sink_may_write_parquet_and_text(tmp_path, state):
    events = [{"name": "a.parquet"}, {"name": "b.jsonl"}, {"name": "c.parquet/d.parquet"}]
    (tmp_path / "out").mkdir()
    (tmp_path / "out/e-00001.parquet").write_text("not Parquet")
    errors = write(tmp_path, [*events, {"name": "e.parquet"}], path="out/{{ name }}", state=state)
    assert [error["name"] for error in errors] == [events[2]["name"], "e.parquet"]
    assert read(tmp_path / "out/[ab]*")[0] == events[:2]


def test_a_dry_run_writes_nothing(tmp_path, lake, capsys):
    flow = flow_in(
        tmp_path, "In -> Out", In=Batches(batches=[[{"n": 1}]]), Out=Sink(path=lake / "a.parquet")
    )
    flow.run(dry_run=True)
    assert (lake.names(), "a.parquet" in capsys.readouterr().out) == ([], True)


class Crash(Unit):
    def on_in(self, event):
        raise RunError("broken")


def test_a_run_without_state_writes_its_rows_when_it_fails(tmp_path, lake):
    units = {"In": Batches(batches=[numbered(0, 20_000)]), "Out": Sink(path=lake / "a.parquet")}
    flow = flow_in(tmp_path, "In -> Out", "In -> Crash", **units, Crash=Crash())
    with pytest.raises(RunError, match="broken"):
        flow.run()
    assert lake.rows() == numbered(0, 20_000)


def test_a_folder_that_cannot_be_made_stops_the_run(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(RunError, match=r"Cannot write .*a\.parquet"):
        write(tmp_path, numbered(0, 1), path="out/a.parquet")


def test_a_name_that_can_never_be_taken_stops_the_run(tmp_path):
    (tmp_path / "a-00001.parquet").symlink_to("nowhere")
    with pytest.raises(RunError, match=r"Cannot write .*a\.parquet"):
        write(tmp_path, numbered(0, 1), path="a.parquet")


def test_a_source_reads_the_parts_in_order_and_nothing_hidden(tmp_path, lake):
    for start in (0, 2):
        write(tmp_path, numbered(start, start + 2), path=lake / "x/y/a.parquet")
    lake.write("x/y/.flowkit-1.rows", b"\0")
    lake.write("x/.trash/a.parquet", b"\0")
    flow = flow_in(tmp_path, In=Source(path=lake / "x/**/*"))
    rows = collect(flow, "In.out")
    assert (flow.run().dead_letters, rows) == ([], numbered(0, 4))
