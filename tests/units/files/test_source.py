import gzip
import io
import json
import os
import subprocess
import sys
import tracemalloc

import pytest
from reactivex.operators import first

from flowkit import FlowError, RunError, Unit
from flowkit.testing import Bench
from flowkit_units import Filter, Map, Sink, Source
from tests.parts import collect
from tests.processes import eventually
from tests.units.files.helpers import append, flow_in, lines_of, numbered, read

ROWS = [{"n": str(n), "text": f'é "{n}",\nand so on'} for n in range(9000)]
AS_CSV = "n,text\n" + "".join(f'{n},"é ""{n}"",\nand so on"\r\n' for n in range(9000))
FILES = {
    "a.jsonl": (lines_of(*ROWS).encode(), {}),
    "a.jsonl.gz": (gzip.compress(lines_of(*ROWS).encode()), {}),
    "a.json": (json.dumps(ROWS, indent=1, ensure_ascii=False).encode("utf-8-sig"), {}),
    "a.csv": (AS_CSV.encode("utf-8-sig"), {}),
    "b.csv": (AS_CSV.encode("utf-16"), {"encoding": "utf-16"}),
    "c.CSV.gz": (gzip.compress(AS_CSV.encode("cp1252")), {"encoding": "cp1252"}),
}


class Brake(Unit):
    """Has each batch checkpointed, and stops the run at the second."""

    def open(self):
        self.batches = 0

    def batch_in(self, events):
        self.batches += 1
        self.ctx.request_checkpoint()
        if self.batches == 2:
            raise RunError("braked")


def braked_copy(folder, **settings):
    units = {"In": Source(**settings), "Out": Sink(path="out/copy.jsonl"), "Brake": Brake()}
    return flow_in(folder, "In -> Out", "In -> Brake", **units)


def copied(folder):
    return [json.loads(line) for line in (folder / "out/copy.jsonl").read_bytes().splitlines()]


@pytest.mark.parametrize("name", FILES)
def test_every_format_resumes_after_each_block(tmp_path, name):
    content, settings = FILES[name]
    (tmp_path / name).write_bytes(content)
    flow = braked_copy(tmp_path, path=name, **settings)
    ends, stops = collect(flow, "In.end"), 0
    for _ in range(50):
        try:
            assert flow.run(state=tmp_path / "state.db").dead_letters == []
            break
        except RunError:
            stops += 1
            ends = collect(flow, "In.end")
    assert stops > 1
    assert copied(tmp_path) == ROWS
    assert ends == [{"path": name, "rows": len(ROWS)}]


def test_a_file_that_changed_while_the_flow_was_down_is_not_misread(tmp_path):
    (tmp_path / "a.jsonl").write_text(lines_of(*numbered(0, 20_000)))
    flow = braked_copy(tmp_path, path="a.jsonl")
    with pytest.raises(RunError):
        flow.run(state=tmp_path / "state.db")
    before = copied(tmp_path)
    (tmp_path / "a.jsonl").write_text(lines_of(*numbered(1, 20_001)))
    [error] = flow.run(state=tmp_path / "state.db").dead_letters
    assert "a.jsonl: it was changed after" in error["error"]
    assert copied(tmp_path) == before


def test_bad_lines_fail_alone_and_are_not_counted(tmp_path):
    content = b'\xef\xbb\xbf{"n":0}\r\n\n{"n":\n[1]\n{"n":"\xff"}\n{"n":12345678901234567890123}'
    rows, errors, ends = read(tmp_path / "a.jsonl", content)
    assert rows == [{"n": 0}, {"n": 12345678901234567890123}]
    assert [(error["file"], error["line"]) for error in errors] == [
        ("a.jsonl", n) for n in (3, 4, 5)
    ]
    assert ends == [{"path": "a.jsonl", "rows": 2}]


@pytest.mark.parametrize("length", [101, 200_000])
def test_a_long_line_is_one_error(tmp_path, length):
    content = "a" * 100 + "\n" + "b" * length + "\nc\n" + "d" * length
    rows, errors, _ = read(tmp_path / "a.log", content, {"line_bytes": 100})
    assert rows == [{"line": "a" * 100}, {"line": "c"}]
    assert [error["line"] for error in errors] == [2, 4]
    assert "longer than 100 bytes (limits.line_bytes)" in errors[0]["error"]


def test_a_huge_line_is_skipped_in_little_memory(tmp_path):
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(b"x" * 30_000_000 + b'\n{"n":1}\n', 1))
    tracemalloc.start()
    rows, errors, _ = read(tmp_path / "a.jsonl.gz", limits={"line_bytes": 100_000})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (rows, len(errors)) == ([{"n": 1}], 1)
    assert peak < 10_000_000


def test_a_glob_goes_on_past_damaged_files(tmp_path):
    whole = gzip.compress(lines_of(*numbered(0, 5000)).encode())
    (tmp_path / "1.jsonl.gz").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "2.jsonl.gz").write_text("not gzip")
    (tmp_path / "3.jsonl.gz").write_bytes(gzip.compress(b'{"n":-1}\n') * 2)
    rows, errors, ends = read(tmp_path / "*.gz")
    assert len(rows) > 1000
    assert rows == [*numbered(0, len(rows) - 2), {"n": -1}, {"n": -1}]
    assert [error["file"] for error in errors] == ["1.jsonl.gz", "2.jsonl.gz"]
    assert "cut short" in errors[0]["error"]
    assert ends == [{"path": "*.gz", "rows": len(rows)}]


@pytest.mark.parametrize("name", ["gone.jsonl", "*.jsonl"])
def test_a_missing_file_is_an_error_and_has_no_end(tmp_path, name):
    rows, [error], ends = read(tmp_path / name)
    assert (rows, ends, error["exception"]) == ([], [], "FileNotFoundError")
    assert name in error["error"]


def test_each_do_reads_its_own_file_in_turn(tmp_path):
    for day in ("mon", "[t]ue"):
        (tmp_path / f"{day}.jsonl").write_text(lines_of({"of": day}))
    bench = Bench(flow_in(tmp_path, In=Source(path="{{ day }}.jsonl", autostart=False)))
    bench.send("In.do", {"day": "[t]ue"}, {"day": "*"}, {"day": "../x"}, {"day": "mon"})
    assert bench.take("In.out") == [{"of": "[t]ue"}, {"of": "mon"}]
    assert bench.take("In.end")[1] == {"day": "mon", "path": "mon.jsonl", "rows": 1}
    assert sorted(error["day"] for error in bench.dead_letters) == ["*", "../x"]


def test_a_flow_does_not_read_its_own_output_for_ever(tmp_path):
    text = lines_of(*numbered(0, 20_000))
    (tmp_path / "a.jsonl").write_text(text)
    flow_in(tmp_path, "In -> Out", In=Source(path="a.jsonl"), Out=Sink(path="a.jsonl")).run()
    assert (tmp_path / "a.jsonl").read_text() == text * 2


@pytest.mark.parametrize(
    ("content", "count", "complaint"),
    [
        ("[]", 0, None),
        ('{\n "n": 0\n}', 1, None),
        ('{"n":0}\n{"n":1}\n', 2, None),
        ('[{"n":0},\n 7, {"n":1}]', 2, "a.json, line 2: expected a JSON object"),
        ('[{"n":0},{"n":NaN},{"n":1}]', 2, "not valid JSON"),
        ('[{"n":0},\n{"n":1}', 2, 'no closing "]"'),
        ('[{"n":0},\n{"n" 1},\n{"n":2}]', 1, "line 2: not valid JSON"),
        ('[{"n":0},{"n":"' + "x" * 200_000 + '"}]', 1, "limits.line_bytes"),
        pytest.param('[{"n":0},' + "[" * 1_000_000, 1, "nested too deep", id="deep"),
    ],
    ids=range(9),
)
def test_json_files(tmp_path, content, count, complaint):
    rows, errors, _ = read(tmp_path / "a.json", content, {"line_bytes": 1000})
    assert rows == numbered(0, count)
    assert [complaint in error["error"] for error in errors] == ([True] if complaint else [])


def test_a_pipe_delivers_each_line_as_it_comes(tmp_path, monkeypatch):
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        flow = flow_in(tmp_path, In=Source(path="-"))
        rows = collect(flow, "In.out")
        flow.start()
        os.write(writing, b'{"n":0}\n{"n"')
        eventually(lambda: rows)
        os.write(writing, b":1}")
        os.close(writing)
        assert flow.wait(30).finished
    assert rows == numbered(0, 2)


def test_standard_input_may_be_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("a;b\n1;2\n"))
    assert list(Source(path="-", format="csv").events()) == [{"a": "1", "b": "2"}]


def test_bad_settings_are_all_reported(tmp_path):
    source = Source(path="a.json", encoding="utf-9", types={"a": "int"}, follow=True)
    with pytest.raises(FlowError) as caught:
        flow_in(tmp_path, In=source).check()
    assert [each.where for each in caught.value.problems] == [
        "In.encoding",
        "In.types",
        "In.follow",
    ]


def test_ruffs_own_report_comes_out_as_from_a_plain_script(tmp_path):
    ruff = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select", "ALL"]
    report = subprocess.run(
        [*ruff, "--output-format", "json-lines", *json.__path__],
        capture_output=True,
        check=False,
    )
    (tmp_path / "ruff.jsonl").write_bytes(report.stdout)
    append(tmp_path / "ruff.jsonl", "\n")
    flow = flow_in(
        tmp_path,
        "In -> Some -> Shape -> Out",
        In=Source(path="ruff.jsonl"),
        Some=Filter(when="location.row > 50 and not code.startswith('D')"),
        Shape=Map(
            set={"rows": "end_location.row - location.row + 1"}, keep=["code", "rows", "fix"]
        ),
        Out=Sink(path="out.jsonl"),
    )
    assert flow.run(state=tmp_path / "state.db").dead_letters == []

    expected = ""
    for found in map(json.loads, report.stdout.splitlines()):
        if found["location"]["row"] > 50 and not found["code"].startswith("D"):
            rows = found["end_location"]["row"] - found["location"]["row"] + 1
            expected += lines_of({"code": found["code"], "rows": rows, "fix": found["fix"]})
    assert expected.count("\n") > 100
    assert (tmp_path / "out.jsonl").read_text() == expected


@pytest.mark.parametrize("indent", [None, 1])
def test_a_long_array_of_objects_that_hold_their_like(tmp_path, indent):
    items = [{"n": n, "in": [{"n": '},{"n"'}] * (n // 3000 % 2)} for n in range(20_000)]
    text = json.dumps([*items[:15_000], 7, *items[15_000:]], indent=indent)
    rows, errors, _ = read(tmp_path / "a.json", text)
    assert rows == items
    assert [error["line"] for error in errors] == [text.count("\n", 0, text.index(" 7,", 999)) + 1]


@pytest.mark.parametrize("size", [0, 500_000])
def test_a_file_that_is_cut_short_while_it_is_read_is_reported(tmp_path, size):
    (tmp_path / "a.txt").write_text("some line\n" * 100_000)
    flow = flow_in(tmp_path, In=Source(path="a.txt"))
    flow.observe("In.out").pipe(first()).subscribe(lambda _: os.truncate(tmp_path / "a.txt", size))
    (letter,) = flow.run().dead_letters
    assert "a.txt: it was changed" in letter["error"]


@pytest.mark.parametrize(("name", "line"), [("a.txt", "x"), ("a.jsonl", '{"line": "x"}')])
def test_joined_files_may_each_have_a_byte_order_mark(tmp_path, name, line):
    assert read(tmp_path / name, f"\ufeff{line}\n" * 3)[:2] == ([{"line": "x"}] * 3, [])


def test_no_line_of_utf_16_passes_for_utf_8(tmp_path):
    rows, [error], _ = read(tmp_path / "a.log", "one\r\ntwo\r\n".encode("utf-16"))
    assert rows == []
    assert '"encoding"' in error["error"]
