"""URLs, and extensions of formats that flowkit does not have, are never taken for JSON Lines."""

import pytest

from flowkit import FlowError, RunError
from flowkit_units import Lookup, Sink, Source, Tick
from tests.parts import collect, flow_of
from tests.units.files.helpers import flow_in, names_in, read, write

UNITS = [Source, Sink, lambda **settings: Lookup(key="id", **settings)]


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize(
    ("path", "named"),
    [
        ("gs://user:hunter2@lake/a.jsonl", "gs://"),
        ("https://127.0.0.1/a.csv", "Http"),
        ("sftp://{{ host }}/a.csv", "sftp://"),
        ("a.avro", ".avro"),
        ("out/{{ day }}.XLSX", ".xlsx"),
        ("a.csv.zst", ".zst"),
        ("a.tar.gz", ".tar"),
        ("a.xml", '"format"'),
    ],
)
def test_it_is_a_load_problem(tmp_path, unit, path, named):
    with pytest.raises(FlowError) as caught:
        flow_in(tmp_path, It=unit(path=path)).check()
    [problem] = caught.value.problems
    assert problem.where == "It.path"
    assert named in problem.message
    assert "hunter2" not in problem.message


@pytest.mark.parametrize(("unit", "port"), [(Source, "do"), (Sink, "in")])
@pytest.mark.parametrize("value", ["gs://lake/a.jsonl", "a.xlsx"])
def test_a_variable_cannot_bring_one_in(tmp_path, unit, port, value):
    settings = {"folder": tmp_path, "variables": {"file": value}}
    flow = flow_of(f"Go -> It.{port}", settings=settings, Go=Tick(), It=unit(path="#{file}"))
    with pytest.raises((FlowError, RunError), match="flowkit cannot"):
        flow.run()
    assert names_in(tmp_path) == []


def test_an_extension_from_an_event_fails_that_event(tmp_path):
    [error] = write(tmp_path, [{"name": "a.xlsx"}, {"name": "b.csv"}], path="{{ name }}")
    assert "cannot write .xlsx" in error["error"]
    assert names_in(tmp_path) == ["b.csv"]


def test_one_such_file_of_a_glob_fails_alone(tmp_path):
    (tmp_path / "a.xlsx").write_bytes(b"PK\3\4\n\xff\n")
    (tmp_path / "b.jsonl").write_text('{"n": 1}\n')
    flow = flow_in(tmp_path, In=Source(path="*"))
    rows = collect(flow, "In.out")
    [error] = flow.run().dead_letters
    assert (rows, error["file"]) == ([{"n": 1}], "a.xlsx")


def test_format_says_how_to_treat_a_text_file(tmp_path):
    assert read(tmp_path / "a.xls", "a\tb\n1\t2\n", format="csv")[0] == [{"a": "1", "b": "2"}]
    write(tmp_path, [{"line": "<p>"}], path="a.html", format="lines")
    assert (tmp_path / "a.html").read_text() == "<p>\n"
    with pytest.raises(FlowError, match=r"cannot write \.zip"):
        write(tmp_path, [{"n": 1}], path="a.zip", format="csv")
