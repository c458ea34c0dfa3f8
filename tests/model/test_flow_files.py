"""Comments, trailing commas, `$file`, and the list of the files that a flow includes."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowkit import Flow, FlowError
from flowkit.api.loading import is_part
from flowkit.model.json_file import parse_document
from tests.cli.helpers import SHOW, chain, cli, events_in, tick
from tests.parts import write_flow

GAPS = st.lists(
    st.sampled_from([" ", "\n", "\r\n", '// a " , ] /*\n', '/* " // , } \n * / */', "/**/"]),
    max_size=2,
).map("".join)
TEXTS = st.lists(st.sampled_from(["//", "/*", "*/", ",]", ", }", '"', "\\", "é"])).map("".join)
VALUES = st.recursive(
    st.none() | st.integers() | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=8,
)


def with_comments(value, draw):
    if isinstance(value, dict):
        items = [f"{with_comments(k, draw)}:{with_comments(x, draw)}" for k, x in value.items()]
    elif isinstance(value, list):
        items = [with_comments(item, draw) for item in value]
    else:
        return draw(GAPS) + json.dumps(value) + draw(GAPS)
    inside = ",".join(items) + ("," if items and draw(st.booleans()) else "") + draw(GAPS)
    return draw(GAPS) + (f"{{{inside}}}" if isinstance(value, dict) else f"[{inside}]")


@given(VALUES, st.data())
def test_comments_and_trailing_commas_change_no_value(value, data):
    assert parse_document(with_comments(value, data.draw).encode()) == (value, [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{/* é\n\n */ "units": {}, // x\n  /* y */ "links" []}', "line 4, column 19"),
        ('{"units": {}, "links": [,]}', "column 25"),
        ('{"units": {},, }', "not valid JSON"),
        ('{"units": {} /* open\n}', "never closed"),
        ("// nothing yet\n", "is empty"),
    ],
)
def test_an_error_keeps_its_place(tmp_path, text, message):
    (tmp_path / "flow.json").write_text(text, encoding="utf-8")
    with pytest.raises(FlowError, match=message):
        Flow.load(tmp_path / "flow.json")


def test_a_file_that_is_cut_anywhere_is_called_half_written():
    text = '{"units": {"A": {"type": "Map", "set": {"x": "{}"}}}, // c\n "links": [true, 1.5]}'
    for end in range(1, len(text)):
        with pytest.raises(ValueError, match="half written"):
            parse_document(text[:end])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_stands_for_text_as_if_written_in_place(tmp_path, encoding):
    (tmp_path / "text").mkdir()
    (tmp_path / "text/note.txt").write_bytes("#{WHO},\r\naño {{ 1 + 1 }}\r\n".encode(encoding))
    (tmp_path / "who.txt").write_text("Ada\n")
    fields = {"note": {"$file": "text/note.txt"}, "plain": {"{{ '$file' }}": "x"}}
    more = {"variables": {"WHO": {"$file": "who.txt"}}}
    path = chain(tmp_path, more=more, Go=tick(**fields), Show=SHOW)
    [event] = events_in(cli("run", path).stdout)
    assert (event["note"], event["plain"]) == ("Ada,\naño 2", {"$file": "x"})


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gone.sql", "gone.sql: cannot read it: No such file"),
        ("latin.sql", "latin.sql: line 1 is not UTF-8"),
        ("large.sql", "large.sql: it is over 1,000 bytes"),
        ("#{ENV}.sql", "no variables"),
        (7, "takes a path"),
    ],
)
def test_a_file_that_cannot_be_read_is_the_only_problem(tmp_path, monkeypatch, name, message):
    monkeypatch.setenv("FLOWKIT_FLOW_BYTES", "1000")
    (tmp_path / "latin.sql").write_bytes("año".encode("latin-1"))
    (tmp_path / "large.sql").write_text("x" * 1001)
    with pytest.raises(FlowError) as raised:
        Flow.load(chain(tmp_path, Ask={"type": "SqlQuery", "query": {"$file": name}}, Show=SHOW))
    [problem] = raised.value.problems
    assert problem.where == "Ask.query" and message in problem.message


def test_a_part_is_told_from_a_flow_without_importing_its_code(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/boom.py").write_text("open(__file__ + '.ran', 'w')")
    units = {"Own": {"type": "boom:Unit", "x": {"$file": "../q.sql"}}, "Gone": {"type": "no.json"}}
    part = write_flow(tmp_path, {"inputs": {}, "units": units}, "parts/part.json")
    path = chain(tmp_path, A={"type": "./parts/part.json"}, B={"type": "parts/part.json"})
    assert (is_part(part), is_part(path)) == (True, False)
    assert not (tmp_path / "parts/boom.py.ran").exists()
    path.write_text('{"units": ')
    assert not is_part(path)
