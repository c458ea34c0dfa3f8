"""Two Sinks whose paths may name one file."""

import pytest

from tests.cli.helpers import YEARLY, cli
from tests.parts import write_flow


def two_sinks(folder, upper, lower, mode="append"):
    units = {
        "Clock": YEARLY,
        "Upper": {"type": "Sink", "path": upper, "mode": mode},
        "Lower": {"type": "Sink", "path": lower},
    }
    return write_flow(folder, {"variables": {"OUT": "out"}, "units": units})


def write(flow, unit, code=0):
    cli("send", flow, f"{unit}.in", '{"day": "mon", "name": "mon", "file": "mon.csv"}')
    return cli("run", flow, "--due", code=code).stderr


@pytest.mark.parametrize(
    ("upper", "lower", "mode"),
    [
        ("out/{{ day }}.csv", "./out/{{day}}.csv", "append"),
        ("out/{{ day }}.jsonl", "#{OUT}/{{ day }}.jsonl", "replace"),
        ("out/all.csv", "#{OUT}/all.csv", "append"),
    ],
)
def test_the_same_template_is_refused_at_load(tmp_path, upper, lower, mode):
    said = cli("check", two_sinks(tmp_path, upper, lower, mode), code=2).stderr
    assert "Lower.path: Upper writes this file too" in said


@pytest.mark.parametrize(
    ("upper", "lower", "mode"),
    [
        ("out/{{ day }}.csv", "out/{{ name }}.csv", "append"),
        ("out/{{ day }}.csv", "out/mon.csv", "append"),
        ("out/mon.csv", "out/{{ file }}", "append"),
        ("out/{{ file }}", "out/{{ file }}", "append"),
        ("out/{{ day }}.jsonl", "out/{{ name }}.jsonl", "replace"),
    ],
)
def test_any_other_is_refused_at_the_first_clash_and_loses_nothing(tmp_path, upper, lower, mode):
    flow = two_sinks(tmp_path, upper, lower, mode)
    write(flow, "Upper")
    [file] = (tmp_path / "out").iterdir()
    before = file.read_text()
    assert f"Lower.path: Upper writes {file} too" in write(flow, "Lower", code=2)
    assert file.read_text() == before
    cli("run", two_sinks(tmp_path, upper, "other.jsonl", mode), "--due", "--resume")
    assert "mon" in (tmp_path / "other.jsonl").read_text()


@pytest.mark.parametrize(
    ("upper", "lower", "files"),
    [
        ("out/{{ day }}.jsonl", "out/{{ day }}.jsonl", 1),
        ("out/{{ day }}.csv", "out/{{ day }}-low.csv", 2),
    ],
)
def test_sinks_that_spoil_nothing_go_on(tmp_path, upper, lower, files):
    flow = two_sinks(tmp_path, upper, lower)
    for unit in ("Upper", "Lower", "Upper"):
        write(flow, unit)
    texts = [file.read_text() for file in (tmp_path / "out").iterdir()]
    assert (len(texts), "".join(texts).count("mon.csv")) == (files, 3)
