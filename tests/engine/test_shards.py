"""Whatever does the work, the results are those of one process."""

import gzip
import json
import os
import random
import subprocess
import sys

import pytest

from flowkit import Flow, RunError
from flowkit_units import Filter, Function, Job, Map, Scheduler, Sink, Source, Switch, Window
from tests.engine.cluster import dask_cluster
from tests.parts import collect, flow_of, write_flow

FUNCTIONS = """
import os, pathlib, signal, time

def where(event):
    return {**event, "pid": os.getpid()}

def pid(event):
    if event["counter"] == 3:
        raise KeyError("absent")
    return os.getpid()

def pause(event):
    time.sleep(0.01)

def refused(event):
    raise ConnectionRefusedError

def die_once(event):
    marker = pathlib.Path(__file__).with_name("died")
    if event["counter"] == 700 and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return event
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    pytest.importorskip("distributed")
    with dask_cluster(tmp_path_factory.mktemp("dask")) as (address, _):
        yield address


@pytest.fixture(params=["pool", "cluster"])
def spread(request):
    if request.param == "pool":
        return {"workers": 2}
    return {"cluster": request.getfixturevalue("cluster")}


def flow_in(folder, *links, **units):
    folder.mkdir(exist_ok=True)
    module = f"functions_{abs(hash(folder))}"  # a Dask worker keeps the modules that it has seen
    (folder / f"{module}.py").write_text(FUNCTIONS)
    for name, unit in units.items():
        if isinstance(unit, Function | Job):
            units[name] = type(unit)(**unit.given_settings() | {"call": f"{module}:{unit.call}"})
    return flow_of(*links, settings={"folder": folder}, **units)


def messy_lines(count, seed):
    chance = random.Random(seed)
    odd = [b"", b"{oops", b"[1]", b'{"n": "text"}', b"{}", b'{"n": 1, "long": "%b"}' % (b"x" * 999)]
    lines = (
        b'{"n": %d}' % n if chance.random() > 0.02 else chance.choice(odd) for n in range(count)
    )
    return b"\n".join(lines)


def ticks(count):
    return Scheduler(
        cron="*/7 * * * * *", timezone="Europe/Madrid", start="2020-03-28", limit=count
    )


def outcome(flow, **settings):
    result = flow.run(**settings)
    files = {path.name: path.read_bytes() for path in flow.draft.folder.glob("*.jsonl")}
    return files, sorted(map(repr, result.dead_letters)), result.counts


def test_files_give_the_same_output_failures_and_counts(tmp_path, spread, caplog):
    for number in range(3):
        (tmp_path / f"{number}.jsonl").write_bytes(b"\xef\xbb\xbf" + messy_lines(8000, number))
    (tmp_path / "1b.jsonl.gz").write_bytes(gzip.compress(messy_lines(50, 9)))

    def flow(name):
        return flow_in(
            tmp_path / name,
            *("Read -> Odd -> Shape -> Out", "Odd.discarded -> Even", "Read.error -> Broken"),
            "Read.end -> End",
            Read=Source(path="../*.jsonl*"),
            Odd=Filter(when="n % 2"),
            Shape=Map(set={"m": "1 / (n % 101)"}, keep=["m", "n"]),
            Even=Sink(path="{{ 'even' }}.jsonl"),
            **{sink: Sink(path=f"{sink}.jsonl") for sink in ("Out", "Broken", "End")},
        )

    assert outcome(flow("spread"), **spread) == outcome(flow("alone"), workers=1)
    assert not any("a shard failed" in message for message in caplog.messages)


@pytest.mark.optimized
def test_a_backfill_gives_the_same_ticks_to_the_rest_of_the_flow(tmp_path, spread):
    def flow(name):
        return flow_in(
            tmp_path / name,
            "Every -> Shape -> Hourly -> Out",
            Every=ticks(30_000),
            Shape=Map(set={"twice": "counter * 2"}),
            Hourly=Window(size="1h", aggregate={"total": "sum(twice)"}),
            Out=Sink(path="out.jsonl"),
        )

    assert outcome(flow("spread"), **spread) == outcome(flow("alone"), workers=1)


@pytest.mark.optimized
@pytest.mark.parametrize(("parallel", "elsewhere"), [(None, True), (False, False)])
def test_asking_for_workers_moves_functions_there(tmp_path, spread, parallel, elsewhere):
    flow = flow_in(tmp_path, "A -> B", A=ticks(200), B=Function(call="where", parallel=parallel))
    seen = collect(flow, "B")
    flow.run(**spread)
    assert [event["counter"] for event in seen] == list(range(200))
    assert any(event["pid"] != os.getpid() for event in seen) is elsewhere


def test_jobs_run_on_workers_and_fail_as_they_would_here(tmp_path, spread):
    flow = flow_in(tmp_path, "A -> B", A=ticks(6), B=Job(call="pid", concurrency=2))
    seen = collect(flow, "B")
    (letter,) = flow.run(**spread).dead_letters
    assert [event["counter"] for event in seen] == [0, 1, 2, 4, 5]
    assert os.getpid() not in {event["result"] for event in seen}
    assert (letter["counter"], letter["exception"]) == (3, "KeyError")


@pytest.mark.parametrize("kind", [pytest.param(Function, marks=pytest.mark.optimized), Job])
def test_a_killed_worker_loses_nothing(tmp_path, kind):
    flow = flow_in(tmp_path, "A -> B", A=ticks(1000), B=kind(call="die_once"))
    seen = collect(flow, "B")
    flow.run(workers=2)
    assert (tmp_path / "died").exists()
    assert [event["counter"] for event in seen] == list(range(1000))


@pytest.mark.optimized
def test_a_killed_dask_worker_loses_nothing(tmp_path):
    pytest.importorskip("distributed")
    flow = flow_in(tmp_path, "A -> B", A=ticks(1000), B=Function(call="die_once"))
    seen = collect(flow, "B")
    with dask_cluster(tmp_path) as (address, (_, *workers)):
        flow.run(cluster=address)
        assert sum(worker.poll() is not None for worker in workers) == 1
    assert [event["counter"] for event in seen] == list(range(1000))


def kill_at(counter, process, flow):
    def on_next(event):
        if event["counter"] == counter:
            process.kill()

    flow.observe("B").subscribe(on_next)


def test_a_lost_dask_scheduler_stops_a_run_with_jobs_and_fails_no_event(tmp_path):
    pytest.importorskip("distributed")
    job = Job(call="pause", concurrency=2, retry={"max_retries": 1})
    flow, state = flow_in(tmp_path, "A -> B", A=ticks(200), B=job), tmp_path / "state.db"
    before = collect(flow, "B")
    with dask_cluster(tmp_path) as (address, (scheduler, *_)):
        kill_at(3, scheduler, flow)
        with pytest.raises(RunError, match="Lost the connection to the Dask cluster"):
            flow.run(cluster=address, state=state)
    after = collect(flow, "B")
    result = flow.run(state=state)
    assert (result.finished, result.dead_letters) == (True, [])
    assert {event["counter"] for event in before + after} == set(range(200))


@pytest.mark.optimized
def test_shards_are_done_here_once_the_dask_scheduler_is_lost(tmp_path, caplog):
    pytest.importorskip("distributed")
    flow = flow_in(tmp_path, "A -> B", A=ticks(100_000), B=Function(call="where"))
    seen = collect(flow, "B")
    with dask_cluster(tmp_path) as (address, (scheduler, *_)):
        kill_at(0, scheduler, flow)
        assert flow.run(cluster=address).dead_letters == []
    assert [event["counter"] for event in seen] == list(range(100_000))
    assert (seen[0]["pid"] != os.getpid(), seen[-1]["pid"]) == (True, os.getpid())
    assert "Lost the connection to the Dask cluster" in caplog.text


def test_a_connection_error_of_a_job_is_its_own_failure(tmp_path, spread):
    flow = flow_in(tmp_path, "A -> B", A=ticks(1), B=Job(call="refused"))
    (letter,) = flow.run(**spread).dead_letters
    assert letter["exception"] == "ConnectionRefusedError"


def test_a_run_on_workers_resumes_after_kills(tmp_path):
    (tmp_path / "in.jsonl").write_bytes(b"".join(b'{"n": %d}\n' % n for n in range(300_000)))
    units = {
        "Read": {"type": "Source", "path": "in.jsonl"},
        "Pad": {"type": "Map", "set": {"pad": repr("x" * 200)}},
        "Out": {"type": "Sink", "path": "out.jsonl"},
    }
    path = write_flow(tmp_path, {"units": units, "links": ["Read -> Pad -> Out"]})
    out, command = tmp_path / "out.jsonl", [sys.executable, "-m", "flowkit", "run", path]
    for size in (1, 20_000_000):
        with subprocess.Popen([*command, "--workers", "2"]) as process:
            while not (out.exists() and out.stat().st_size >= size):
                assert process.poll() is None
            process.kill()
    assert Flow.load(path).run(state=tmp_path / ".flowkit/state.db", workers=2, due=True).finished
    assert [json.loads(line)["n"] for line in out.read_bytes().splitlines()] == list(range(300_000))


def test_a_flow_that_cannot_be_split_says_why(tmp_path, caplog):
    (tmp_path / "in.csv").write_text("n\n" + "1\n" * 50_000)
    flow_in(tmp_path, "A -> B", A=Source(path="in.csv"), B=Sink(path="a.jsonl")).run(workers=2)
    flow_in(
        tmp_path,
        *("C -> D", "D.odd -> E", "D.default -> E"),
        C=ticks(10),
        D=Switch(cases={"odd": "counter % 2"}),
        E=Sink(path="b.jsonl"),
    ).run(workers=2)
    assert "A runs in one process: only local, uncompressed JSON" in caplog.messages[0]
    assert "C runs in one process: its branches meet again at E" in caplog.messages[1]


def test_a_small_job_starts_no_pool(tmp_path, monkeypatch):
    monkeypatch.delattr(subprocess, "Popen")
    flow = flow_in(tmp_path, "A -> B", A=ticks(50), B=Sink(path="out.jsonl"))
    assert flow.run().counts["B"]["in"] == 50


def test_a_cluster_that_is_not_there_stops_the_run(free_port):
    pytest.importorskip("distributed")
    with pytest.raises(RunError, match="Cannot reach the Dask scheduler"):
        flow_of(A=ticks(1)).run(cluster=f"tcp://127.0.0.1:{free_port}")
