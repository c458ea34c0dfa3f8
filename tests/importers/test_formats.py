"""Whatever is imported gives a flow, or a FlowError."""

import json
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowkit import Flow, FlowError
from flowkit.importers import convert, import_file
from tests.cli.helpers import cli
from tests.importers.exports import assignment, export, hourly_export, mapping, orders_graph, unit
from tests.parts import write_flow

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
    | st.text("a1 .?*#{}$%'\"\\\né", max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("ab"), inner, max_size=2),
    max_leaves=3,
)  # fmt: skip


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("imports")


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def imports_or_is_refused(path):
    try:
        imported = import_file(path)
    except FlowError as error:
        assert all(problem.message for problem in error.problems)
        return
    text = json.dumps(imported.document, allow_nan=False)
    with suppress(FlowError):
        Flow.load(write_flow(path.parent, text))
        assert imported.unfinished == []


@settings(max_examples=300)
@given(st.sampled_from([hourly_export, orders_graph]), st.data())
def test_damaged_json(folder, make, data):
    document = make()
    for _ in range(data.draw(st.integers(1, 3))):
        parent, key = data.draw(st.sampled_from(list(places(document))))
        if data.draw(st.booleans()):
            parent[key] = data.draw(values)
        else:
            del parent[key]
    imports_or_is_refused(write_flow(folder, document, "foreign.json"))


GROOVY = "a 1 2.5 'x' \" ( ) [ ] . , + - % ? : ! && == new Date Math abs size #{ } \\ é ²"
CRONTAB = [
    "* * * * * ",
    "@daily ",
    "@",
    "A=",
    "CRON_TZ=",
    "HOME=",
    "SHELL=",
    "root ",
    *"\n\n %\\'\"#{}=-1a\0é",
]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(GROOVY.split()), max_size=8).map("".join))
def test_any_groovy_is_translated_or_listed(folder, source):
    path = write_flow(folder, export(mapping("Set", assignment("x", source))), "foreign.json")
    if not import_file(path).unfinished:
        assert Flow.load(path).check() == []


@settings(max_examples=200)
@given(st.lists(st.sampled_from(CRONTAB), max_size=10).map("".join))
def test_damaged_crontabs(folder, text):
    (folder / "crontab").write_bytes(text.encode())
    imports_or_is_refused(folder / "crontab")


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (b'{"units": {}}', "a flowkit flow already"),
        (b"[1]", "neither a Devo Flow export"),
        (b'{"cells": ', "not valid JSON"),
        (b'{"cells": [{"type": 1}]}', r"Devo Flow export.*cells\[0\]\.type"),
        (b'{"nodes": [], "nodes": []}', "written twice"),
        (b'{"nodes": [{"inputs": {"a": 0.123456789012345678901}}]}', "678901.* not fit a float"),
        (b"\xff\xfe\x00", "line 1 is not UTF-8"),
    ],
)
def test_refusals_name_the_cause(tmp_path, content, says):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(FlowError, match=says):
        import_file(tmp_path / "file")


def test_a_native_flow_is_left_alone_and_loads_no_importer(tmp_path):
    assert convert({"units": {}, "nodes": []}, "flow") is None
    path = write_flow(tmp_path, {"units": {}})
    program = "import sys, flowkit; flowkit.Flow.load(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program, path], text=True).split()
    assert "flowkit.api.loading" in modules
    assert "flowkit.importers" not in modules


@pytest.mark.parametrize("command", ["check", "run"])
def test_an_export_that_is_run_as_it_is_warns_of_what_differs(tmp_path, command):
    cells = unit("Go", "event.Tick"), mapping("It", assignment("a", "1")) | {"disabled": True}
    path = write_flow(tmp_path, export(*cells))
    notes, said = import_file(path).notes, cli(command, path).stderr
    assert any("disabled" in note for note in notes)
    assert all(f"warning: {note}" in said for note in notes)
    assert [warning.message for warning in Flow.load(path).check()] == notes
