"""Sources and Sinks on a real S3 server."""

import gzip
import os

import pytest

from flowkit import FlowError, RunError
from flowkit.testing import Bench
from flowkit_units import Lookup, Sink, Source
from tests.parts import collect
from tests.servers import PASSWORD
from tests.units.files.helpers import flow_in, lines_of, names_in, numbered, write
from tests.units.files.lakes import Lake

LINES = [{"line": f"row {n}"} for n in range(4)]


@pytest.fixture
def lake(bucket, s3_server):
    return Lake(bucket, s3_server.client)


def read(folder, path, **settings):
    flow = flow_in(folder, In=Source(path=path, **settings))
    rows = collect(flow, "In.out")
    return rows, [error["error"] for error in flow.run().dead_letters]


@pytest.mark.parametrize("name", ["jsonl", "json", "csv", "tsv.gz", "txt", "jsonl.gz", "parquet"])
def test_every_format_is_appended_in_parts_and_replaced(tmp_path, lake, name):
    for rows in LINES[:2], LINES[2:]:
        write(tmp_path, rows[:1], rows[1:], path=lake / f"parts/a.{name}")
        write(tmp_path, rows[:1], rows[1:], path=lake / f"a.{name}", mode="replace")
    assert lake.names() == [f"a.{name}", f"parts/a-00001.{name}", f"parts/a-00002.{name}"]
    assert read(tmp_path, lake / "parts/*") == (LINES, [])
    assert read(tmp_path, lake / f"a.{name}") == (LINES[2:], [])
    write(tmp_path, path=lake / f"a.{name}", mode="replace")
    assert read(tmp_path, lake / f"a.{name}") == ([], [])
    assert names_in(tmp_path) == []


@pytest.mark.parametrize("name", ["a.json", "a.csv.gz"])
def test_rows_are_added_to_a_replaced_object(tmp_path, lake, name):
    with Bench(Sink(path=lake / name, mode="replace")) as bench:
        for row in LINES:
            bench.send("in", row)
        bench.finish()
    assert read(tmp_path, lake / name) == (LINES, [])


def test_a_csv_part_has_the_columns_of_the_last(tmp_path, lake):
    write(tmp_path, [{"a": 1, "b": 2}], path=lake / "a.csv")
    assert len(write(tmp_path, [{"b": 4}, {"c": 5}], path=lake / "a.csv")) == 1
    assert lake.read("a-00002.csv") == b"a,b\r\n,4\r\n"


def test_a_large_object_goes_in_pieces(tmp_path, lake):
    rows = [{"line": os.urandom(500_000).hex()} for _ in range(18)]
    write(tmp_path, rows, path=lake / "a.txt", state=tmp_path / "state.db")
    assert (lake.names(), read(tmp_path, lake / "a-*.txt")) == (["a-00001.txt"], (rows, []))


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("*.jsonl", [0]),
        ("**/*.jsonl", [0, 1, 2, 3]),
        ("d=*/?.jsonl", [1, 3]),
        ("d=[2-9]/*", [3]),
        ("d=1/.*", [4]),
    ],
)
def test_globs_match_as_on_a_disk(tmp_path, lake, pattern, found):
    for n, name in enumerate(["a", "d=1/a", "d=1/x/a", "d=2/a", "d=1/.a"]):
        lake.write(f"{name}.jsonl", lines_of({"n": n}).encode())
    assert read(tmp_path, lake / pattern) == ([{"n": n} for n in found], [])


def test_templates_pick_objects(tmp_path, lake):
    events = [{"day": "a b"}, {"day": "ü+%"}, {"day": "../x"}, {"day": "x" * 1100}]
    assert len(write(tmp_path, events, path=lake / "{{ day }}/a.jsonl", mode="replace")) == 2
    with Bench(Source(path=lake / "{{ day }}/a.jsonl")) as bench:
        bench.send("do", *events[:2])
        assert bench.take("out") == events[:2]
    with Bench(Lookup(key="day", path=lake / "a b/a.jsonl")) as bench:
        bench.send("in", *events[:2])
        assert bench.take("out") == events[:1]


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
@pytest.mark.parametrize("is_changed", [False, True])
def test_reading_resumes_unless_the_object_has_changed(tmp_path, lake, name, is_changed):
    def save(start):
        data = lines_of(*numbered(start, 50_000)).encode()
        lake.write(name, gzip.compress(data, mtime=0) if name.endswith(".gz") else data)

    save(0)
    flow = flow_in(tmp_path, In=Source(path=lake / name))
    rows = collect(flow, "In.out")
    flow.observe("In.out").subscribe(lambda row: row["n"] == 10 and flow.stop())
    assert not flow.run(state=tmp_path / "state.db").finished
    rest = collect(flow, "In.out")
    save(is_changed)
    errors = flow.run(state=tmp_path / "state.db").dead_letters
    assert rows + rest == numbered(0, len(rows) if is_changed else 50_000)
    assert ["was changed" in error["error"] for error in errors] == [True] * is_changed


def test_what_cannot_be_read_says_why(tmp_path, lake):
    lake.write("folder/a.jsonl", b"")
    wrong = {"storage_options": {"key": "tester", "secret": "not-the-secret"}}
    for path, settings, why in [
        ("s3://absent/*.csv", {}, "bucket does not exist"),
        ("s3://absent/a.csv", {}, "bucket does not exist"),
        (lake / "a.csv", {}, "no such object"),
        (lake / "*.csv", {}, "no file matches"),
        (lake / "folder", {}, "prefix"),
        (lake / "folder/*", wrong, "signature"),
    ]:
        [], [error] = read(tmp_path, path, **settings)
        assert path in error
        assert why in error


def test_a_missing_bucket_stops_the_run_and_is_not_made(tmp_path, s3_server):
    settings = {"path": "s3://later/a.parquet", "state": tmp_path / "state.db"}
    with pytest.raises(RunError, match=r"s3://later/.*bucket does not exist"):
        write(tmp_path, numbered(0, 3), **settings)
    s3_server.client.mkdir("later")
    write(tmp_path, numbered(0, 3), **settings)
    assert Lake("s3://later", s3_server.client).rows() == numbered(0, 3)


@pytest.mark.parametrize("mode", ["append", "replace"])
@pytest.mark.parametrize("count", [3, 20_000])
def test_a_refused_upload_stops_the_run_and_loses_nothing(tmp_path, lake, s3_server, mode, count):
    name = lake.root.removeprefix("s3://")
    allowed = '"Action": ["s3:ListBucket", "s3:GetObject"], "Effect": "Allow", "Principal": "*"'
    resources = f'"Resource": ["arn:aws:s3:::{name}", "arn:aws:s3:::{name}/*"]'
    policy = f'{{"Version": "2012-10-17", "Statement": [{{{allowed}, {resources}}}]}}'
    lake.files.call_s3("put_bucket_policy", Bucket=name, Policy=policy)

    def run(anon):
        sink = Sink(path=lake / "a.parquet", mode=mode, storage_options={"anon": anon})
        flow = flow_in(tmp_path, "In -> Out", In=Source(path="in.jsonl"), Out=sink)
        flow.run(state=tmp_path / "state.db", resume=True)

    (tmp_path / "in.jsonl").write_text(lines_of(*numbered(0, count)))
    with pytest.raises(RunError, match=r"a\.parquet: Access Denied.*credentials"):
        run(anon=True)
    run(anon=False)
    assert (len(lake.names()), lake.rows()) == (1, numbered(0, count))


def test_storage_options_take_secrets_and_mask_them(tmp_path, lake, s3_server, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    monkeypatch.setenv("LAKE_SECRET", PASSWORD)
    options = {"endpoint_url": s3_server.url, "key": "tester", "secret": "#{env:LAKE_SECRET}"}
    state = tmp_path / "state.db"
    write(tmp_path, LINES, path=lake / "a.txt", storage_options=options, state=state)
    assert read(tmp_path, lake / "*", storage_options=options) == (LINES, [])
    assert PASSWORD.encode() not in state.read_bytes()
    mistaken = options | {"endpoint_url": "#{env:LAKE_SECRET}"}
    with pytest.raises(RunError, match=r"\*\*\*.*storage_options") as caught:
        write(tmp_path, LINES, path=lake / "a.txt", storage_options=mistaken)
    assert PASSWORD not in str(caught.value)


def test_an_outage_stops_the_run_and_fails_no_event(tmp_path, lake, free_port):
    once = {"retries": {"total_max_attempts": 1}}
    options = {"endpoint_url": f"http://127.0.0.1:{free_port}", "config_kwargs": once}
    with pytest.raises(RunError, match=r"Cannot use s3://.*run again"):
        read(tmp_path, lake / "*", storage_options=options)


@pytest.mark.parametrize(
    "path", ["s3://bucket", "s3://bucket/", "s3://{{ b }}/a", "s3://b*/a", "s3://me:hunter2@b/a"]
)
@pytest.mark.parametrize("unit", [Source, Sink])
def test_a_url_needs_a_fixed_bucket_and_a_key(tmp_path, unit, path):
    with pytest.raises(FlowError, match="s3://bucket/key") as caught:
        flow_in(tmp_path, It=unit(path=path)).check()
    assert "hunter2" not in str(caught.value)
