"""Parts, through each command that runs or shows a flow."""

import json
import sys

import pytest

import flowkit
from tests.cli.helpers import SAVE, YEARLY, chain, cli, cli_json, events_in, mapping, tick, ticks
from tests.processes import eventually, json_lines, running
from tests.processes import flowkit as command

PORTS = {"inputs": {"in": "First"}, "outputs": {"out": "Last"}}
RANGE = ("--from", "2001-01-01", "--to", "2001-01-01T00:02:00Z")


def part(folder, file="parts/part.json", variables=None, **units):
    """Writes a part whose units, from First to Last, are linked in a row."""
    (folder / file).parent.mkdir(exist_ok=True, parents=True)
    units = {"First": mapping(), **units, "Last": units.get("Last", mapping())}
    chain(folder, file, PORTS | {"variables": variables or {}}, **units)
    return {"type": f"./{file}"}


def test_check_and_graph_show_units_at_any_depth(tmp_path):
    inner = part(tmp_path / "parts", "deep/inner.json")
    path = chain(tmp_path, Go=tick(), P=part(tmp_path, Q=inner), P_First=SAVE)
    assert "6 units, 5 links" in cli("check", path).stderr
    outline = cli("graph", path).stdout
    assert "P/First (Map)\n  └─ out ─▶ P/Q/First.in" in outline
    assert outline.endswith("P is parts/part.json\nP/Q is parts/deep/inner.json\n")
    lines = cli("graph", path, "--format", "mermaid").stdout.splitlines()
    ids = [line.split("[")[0].split()[-1] for line in lines if "[" in line]
    assert len(set(ids)) == 8 and "/" not in "".join(ids)
    assert [line.split()[0] for line in lines].count("subgraph") == 2
    assert {word for x in lines if "-->" in x for word in x.split(" --> ")[1:]} < set(ids)


def test_history_status_replay_and_rerun_know_a_parts_units(tmp_path):
    schedule = {"units": {"Every": ticks(3)}, "outputs": {"out": "Every"}}
    (tmp_path / "clock.json").write_text(json.dumps(schedule))
    broken = part(tmp_path, Divide=mapping(n="6 // counter"))
    path = chain(tmp_path, Clock={"type": "clock.json"}, P=broken, Save=SAVE)
    cli("run", path, code=1)
    history = events_in(cli("history", path, "--json", "--unit", "Clock/Every").stdout)
    assert [each["state"] for each in history] == ["failed", "ok", "ok"]
    assert "P/Divide" in history[0]["counts"]
    assert {"Clock/Every", "P/Divide"} < cli_json("status", path)["units"].keys()
    assert "P/Divide" in cli("errors", path).stdout
    part(tmp_path, Divide=mapping(n="6 // (counter or 1)"))
    cli("errors", path, "--replay")
    assert [event["n"] for event in json_lines(tmp_path / "out.jsonl")] == [6, 3, 6]
    cli("rerun", path, "2001-01-01T00:01:00Z", "--skip", "P")
    assert len(json_lines(tmp_path / "out.jsonl")) == 3


def test_an_event_is_sent_to_a_part_or_into_it(tmp_path):
    path = chain(tmp_path, Wait=YEARLY, P=part(tmp_path, Mark=mapping(marked="true")), Save=SAVE)
    cli("send", path, "P.in", '{"n": 1}')
    cli("run", path, "--due")
    flowkit.connect("flow", state=tmp_path / ".flowkit/state.db").send("P.in", {"n": 2})
    cli("send", path, "P/Last", '{"n": 3}')
    assert 'has no input "inn"' in cli("send", path, "P.inn", code=2).stderr
    cli("run", path, "--due")
    saved = sorted(json_lines(tmp_path / "out.jsonl"), key=lambda event: event["n"])
    assert saved == [{"n": 1, "marked": True}, {"n": 2, "marked": True}, {"n": 3}]


@pytest.mark.parametrize(("skip", "rows"), [("P", 0), ("P/Last", 0), ("P/First", 0), ("Copy", 2)])
def test_skip_mutes_a_part_or_one_of_its_units(tmp_path, skip, rows):
    units = {"Every": ticks(2), "P": part(tmp_path), "Save": SAVE, "Copy": mapping()}
    cli("backfill", chain(tmp_path, **units), *RANGE, "--skip", skip)
    assert len(json_lines(tmp_path / "out.jsonl")) == rows


def test_tests_name_the_ports_of_a_part_and_the_units_in_it(tmp_path):
    fetch = part(tmp_path, Get={"type": "Http", "url": "http://127.0.0.1/x"})
    steps = [{"send": {"P.in": {}}}, {"expect": {"P.out": [{"result": 7}], "P/Last.in": 1}}]
    good = {"stubs": {"P/Get": {"result": 7}}, "steps": [*steps, {"calls": {"P/Get": 1}}]}
    assert "1 passed" in cli("test", chain(tmp_path, more={"tests": [good]}, P=fetch)).stdout
    steps = [{"send": {"P.error": {}}}, {"expect": {"P.ot": 1}}]
    bad = {"stubs": {"P": {}}, "steps": steps}
    said = cli("test", chain(tmp_path, more={"tests": [bad]}, P=fetch), code=2).stderr
    for message in ("P is a part. Name one of", "Send to one port", 'Did you mean "out"?'):
        assert message in said


def test_a_path_starts_from_the_file_in_which_it_is_written(tmp_path):
    sinks = {
        name: {"type": "Sink", "path": path}
        for name, path in {"A": "own.jsonl", "B": "#{left}", "C": "#{given}/c.jsonl"}.items()
    }
    inner = {"variables": {"left": "left.jsonl", "given": ""}, "inputs": {"in": list(sinks)}}
    (tmp_path / "parts/deep").mkdir(parents=True)
    (tmp_path / "parts/deep/inner.json").write_text(json.dumps(inner | {"units": sinks}))
    uses = {"Passed": "#{to}", "Written": "here"}
    units = {name: {"type": "deep/inner.json", "given": to} for name, to in uses.items()}
    outer = {"variables": {"to": ""}, "inputs": {"in": list(units)}, "units": units}
    (tmp_path / "parts/outer.json").write_text(json.dumps(outer))
    cli("run", chain(tmp_path, Go=tick(), P={"type": "parts/outer.json", "to": "top"}))
    assert {
        str(x.relative_to(tmp_path)): len(json_lines(x)) for x in tmp_path.rglob("*.jsonl")
    } == {
        "parts/deep/own.jsonl": 2,
        "parts/deep/left.jsonl": 2,
        "parts/here/c.jsonl": 1,
        "top/c.jsonl": 1,
    }


@pytest.mark.parametrize("workers", [1, 2])
def test_modules_of_one_name_in_two_folders_stay_apart(tmp_path, workers):
    def job(field, call="jobs:where"):
        return {"type": "Job", "call": call, "result_field": field}

    used = part(tmp_path, variables={"job": ""}, Own=job("own"), Given=job("given", "#{job}"))
    for folder in (tmp_path, tmp_path / "parts"):
        (folder / "names.py").write_text(f"NAME = {folder.name!r}")
        (folder / "jobs.py").write_text("import names\ndef where(event): return names.NAME")
    used["job"] = "jobs:where"
    path = chain(tmp_path, Go=tick(), Before=job("before"), P=used, After=job("after"), Save=SAVE)
    command("run", path, "--workers", workers)
    [event] = json_lines(tmp_path / "out.jsonl")
    outer = dict.fromkeys(["before", "given", "after"], tmp_path.name)
    assert {name: event[name] for name in (*outer, "own")} == outer | {"own": "parts"}


def test_workers_read_each_part_with_its_own_variables(tmp_path):
    count = 300_000
    (tmp_path / "in.jsonl").write_text(
        "".join(f'{{"n": {n}, "pad": "{n:060}"}}\n' for n in range(count))
    )
    add = part(tmp_path, variables={"by": 1}, Add=mapping(n="n * 10 + #{by}"))
    units = {"Read": {"type": "Source", "path": "in.jsonl"}, "A": add | {"by": "#{by}"}, "B": add}
    path = chain(tmp_path, more={"variables": {"by": 7}}, **units, Save=SAVE)
    said = command("run", path, "--workers", 2).stderr
    assert "worker" not in said
    assert [x["n"] for x in json_lines(tmp_path / "out.jsonl")] == [
        n * 100 + 71 for n in range(count)
    ]


def test_a_resume_treats_an_edit_of_a_part_as_one_of_the_flow(tmp_path):
    def write(name="Seen", key="n", tag="old"):
        units = {name: {"type": "Dedupe", "key": "#{key}"}, "Tag": mapping(tag="#{tag}")}
        return part(tmp_path, variables={"key": key, "tag": tag}, **units)

    def run_with(*numbers, code=0):
        for n in numbers:
            cli("send", path, "P", json.dumps({"n": n}))
        return cli("run", path, "--due", code=code).stderr

    path = chain(tmp_path, Wait=YEARLY, P=write(), Save=SAVE)
    run_with(1)
    write(tag="new")
    run_with(1, 2)
    assert json_lines(tmp_path / "out.jsonl") == [{"n": 1, "tag": "old"}, {"n": 2, "tag": "new"}]
    write(key="id")
    assert 'P/Seen: "key" was' in run_with(code=2)
    write(name="Once")
    assert "P/Seen: this Dedupe holds state, and is gone" in run_with(code=2)


@pytest.mark.parametrize("edit", ["default", "setting", "file"])
def test_an_unfinished_run_that_will_end_is_not_mixed_with_an_edited_part(tmp_path, edit):
    def write(default=1, setting=1, file=1):
        (tmp_path / "tag.txt").write_text(f"#{{a}} + #{{b}} + {file}")
        tag = mapping(tag={"$file": "../tag.txt"})
        used = part(tmp_path, variables={"a": default, "b": 0}, Tag=tag) | {"b": setting}
        return chain(tmp_path, Go=tick(), Wait={"type": "Delay", "by": "1d"}, P=used)

    cli("run", write(), "--due")
    cli("run", write(), "--due")
    assert "the flow was edited" in cli("run", write(**{edit: 2}), "--due", code=2).stderr


def test_moving_a_part_without_its_flow_changes_the_path_that_it_follows(tmp_path):
    def write(folder, file):
        log = {"type": "Source", "path": "log.jsonl", "follow": True}
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        chain(folder, file, {"outputs": {"out": "Log"}}, Log=log)
        return chain(folder, P={"type": file}, Save=SAVE)

    path = write(tmp_path / "old", "a/part.json")
    (tmp_path / "old/a/log.jsonl").write_text('{"n": 1}\n')
    cli("run", path, "--due")
    moved = (tmp_path / "old").rename(tmp_path / "new")
    cli("run", moved / "flow.json", "--due")
    path = write(moved, "b/part.json")
    (moved / "b/log.jsonl").write_text('{"n": 2}\n{"n": 3}\n')
    assert '"path" was "a/log.jsonl"' in cli("run", path, "--due", code=2).stderr
    cli("run", path, "--due", "--resume")
    assert [event["n"] for event in json_lines(moved / "out.jsonl")] == [1, 2, 3]


def test_a_killed_run_of_parts_resumes_with_each_row_once(tmp_path):
    echo = {"type": "Command", "argv": [sys.executable, "-S", "-c", ""], "result_field": None}
    used = part(tmp_path, variables={"to": ""}, Run=echo, Last=SAVE | {"path": "#{to}"})
    inner = tmp_path / "parts/part.json"
    inner.write_text(json.dumps(json.loads(inner.read_text()) | {"outputs": {}}))
    path, out = (
        chain(tmp_path, Every=ticks(40), P=used | {"to": "out.jsonl"}),
        tmp_path / "out.jsonl",
    )
    with running("run", path):
        eventually(lambda: json_lines(out))
    if not cli_json("status", path)["finished"]:
        cli("run", path)
    assert [event["counter"] for event in json_lines(out)] == list(range(40))
