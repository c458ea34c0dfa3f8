"""Flows that stand as units in other flows."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowkit import Flow, FlowError
from flowkit.testing import Bench
from flowkit_units import Filter, Map, Tick
from tests.cli.helpers import mapping
from tests.parts import collect, flow_of, numbers

ADD = {
    "variables": {"by": 1},
    "inputs": {"in": "Add.in"},
    "outputs": {"out": "Add.out"},
    "units": {"Add": mapping(n="n + #{by}")},
}


@pytest.fixture
def load(tmp_path):
    """Writes files, given by name or as keywords under parts/, and loads flow.json."""

    def write_and_load(flow, variables=None, **parts):
        (tmp_path / "parts").mkdir(exist_ok=True)
        for name, document in parts.items():
            text = document if isinstance(document, str) else json.dumps(document)
            (tmp_path / "parts" / f"{name}.json").write_text(text)
        (tmp_path / "flow.json").write_text(json.dumps(flow))
        return Flow.load(tmp_path / "flow.json", variables)

    return write_and_load


def problems(load, *arguments, **parts):
    with pytest.raises(FlowError) as raised:
        load(*arguments, **parts).check()
    return [str(problem) for problem in raised.value.problems]


def using(name="add", **given):
    return {"units": {"P": {"type": f"./parts/{name}.json", **given}}}


def through(flow, *events, into="P.in", out="P.out"):
    bench = Bench(flow)
    bench.send(into, *events)
    return bench.take(out)


def test_each_use_has_its_own_settings_and_state(load):
    once = {
        "variables": {"tag": "default"},
        "inputs": {"in": "Seen"},
        "outputs": {"out": "Tag"},
        "units": {"Seen": {"type": "Dedupe", "key": "n"}, "Tag": mapping(tag="#{tag}")},
        "links": ["Seen -> Tag"],
    }
    units = {"A": {"type": "parts/once.json", "tag": "#{tag}!"}, "B": {"type": "parts/once.json"}}
    bench = Bench(load({"variables": {"tag": "outer"}, "units": units}, once=once))
    for part, tag in (("A", "outer!"), ("B", "default")):
        bench.send(f"{part}.in", {"n": 1}, {"n": 1})
        assert bench.take(f"{part}.out") == [{"n": 1, "tag": tag}]


TREES = st.recursive(st.integers(1, 9), lambda inner: st.lists(inner, min_size=1, max_size=3))


@settings(max_examples=40)
@given(TREES)
def test_nested_parts_give_the_results_of_their_units_in_a_row(tree):
    def built(tree):
        if isinstance(tree, int):
            flow = Flow(variables={"digit": 0}, inputs={"in": "M"}, outputs={"out": "M"})
            return flow.add("M", Map(set={"n": "n * 10 + #{digit}"})).as_unit(digit=tree)
        names = [f"U{index}" for index in range(len(tree))]
        flow = Flow(inputs={"in": names[0]}, outputs={"out": names[-1]})
        for name, branch in zip(names, tree, strict=True):
            flow.add(name, built(branch))
        return flow.link(" -> ".join(names)) if names[1:] else flow

    digits = "".join(filter(str.isdigit, str(tree)))
    assert through(flow_of(P=built(tree)), {"n": 0}) == [{"n": int(digits)}]


def test_ports_may_lead_to_several_units(load):
    both = {
        "inputs": {"in": ["A", "B.in"]},
        "outputs": {"out": ["A", "B.out"]},
        "units": {"A": {"type": "add.json"}, "B": {"type": "add.json", "by": 10}},
    }
    flow = using("both")
    flow["units"]["End"], flow["links"] = mapping(), ["P -> End"]
    events = through(load(flow, both=both, add=ADD), {"n": 0}, out="End.out")
    assert sorted(event["n"] for event in events) == [1, 10]


@pytest.mark.parametrize("linked", [True, False])
def test_error_stands_for_the_failures_that_the_part_leaves(load, linked):
    part = {
        "inputs": {"in": ["Left", "Handled", "Named"]},
        "outputs": {"failed": "Named.error"},
        "units": {"End": mapping()} | {x: mapping(n="1 / n") for x in ("Left", "Handled", "Named")},
        "links": ["Handled.error -> End"],
    }
    flow = using("part")
    flow["units"]["Log"], flow["links"] = mapping(), ["P.error -> Log"] * linked
    bench = Bench(load(flow, part=part))
    bench.send("P.in", {"n": 0})
    assert [event["error_unit"] for event in bench.take("Log.out")] == ["P/Left"] * linked
    letters = {letter["error_unit"] for letter in bench.dead_letters}
    assert letters == ({"P/Named"} if linked else {"P/Named", "P/Left"})


def test_on_error_may_name_a_part(load):
    flow = using() | {"on_error": "P"}
    flow["units"]["Fail"] = mapping(x="1 / n")
    [alert] = through(load(flow, add=ADD), {"n": 0}, into="Fail.in")
    assert (alert["n"], alert["error_unit"]) == (1, "Fail")


@pytest.mark.parametrize("linked", [True, False])
def test_a_source_in_a_part_starts_by_itself_unless_the_flow_feeds_it(load, linked):
    part = {"inputs": {"do": "T"}, "outputs": {"out": "T"}, "units": {"T": {"type": "Tick"}}}
    flow = using("part")
    flow["units"]["Idle"], flow["links"] = mapping(), ["Idle -> P"] * linked
    flow = load(flow, part=part)
    events = collect(flow, "P.out")
    flow.run()
    assert len(events) == (0 if linked else 1)


def test_a_setting_is_read_as_the_type_of_its_default_and_never_as_code(load):
    assert through(load(using(by="5"), add=ADD), {"n": 1}) == [{"n": 6}]
    part = ADD | {"variables": {"by": ""}}
    flow = load(using(by="{{ n }} ##{by} ##{env:HOME}"), add=part)
    assert through(flow, {"n": ">"}) == [{"n": ">{{ n }} #{by} #{env:HOME}"}]
    assert [warning.where for warning in flow.check()] == ["P.by"]


def test_a_condition_is_not_taken_for_a_setting_that_is_always_true(load):
    part = ADD | {"variables": {"by": None}, "units": {"Add": {"type": "Filter", "when": "#{by}"}}}
    assert through(load(using(by=True), add=part), {"n": 1}) == [{"n": 1}]
    [found] = problems(load, using(by="n > 5"), add=part)
    assert found.startswith("P/Add.when") and "never an expression" in found


def test_problems_name_the_unit_and_the_files_that_lead_to_it(load):
    inner = {
        "inputs": {"in": "Nowhere"},
        "units": {"M": mapping(n="#{OUTER}"), "Odd": {"type": "Mapp"}},
        "links": ["M.nope -> M"],
    }
    outer = {"units": {"Q": {"type": "inner.json"}}, "on_error": "Q"}
    found = problems(load, using("outer") | {"variables": {"OUTER": 1}}, outer=outer, inner=inner)
    files = "in parts/outer.json > parts/inner.json"
    starts = [
        "P: in parts/outer.json: on_error: holds for a whole run",
        f'P/Q/Odd.type: {files}: unknown type "Mapp"',
        f'P/Q/M.set.n: {files}: in "#{{OUTER}}": unknown variable',
        f'P/Q: {files}: link "M.nope -> M": Map has no output "nope"',
        f'P/Q: {files}: inputs.in: there is no unit "Nowhere"',
    ]
    assert [text[: len(start)] for text, start in zip(found, starts, strict=True)] == starts


@pytest.mark.parametrize(
    ("flow", "part", "message"),
    [
        (using(bye=1), ADD, 'P.bye: parts/add.json has no setting "bye". Did you mean "by"?'),
        (using(by="x"), ADD, 'P.by: "x" is not a whole number'),
        (using(by="#{X}"), ADD, 'P.by: unknown variable "X"'),
        (using() | {"links": ["P.ot -> P"]}, ADD, 'parts/add.json has no output "ot". Did you'),
        (using() | {"links": ["P/Add -> P"]}, ADD, 'there is no unit "P/Add"'),
        (using("gone"), ADD, "P.type: parts/gone.json: cannot read it"),
        (using(), json.dumps(ADD)[:60], "P.type: parts/add.json: line 1, column"),
        (using(), "[]", 'P.type: parts/add.json: a part is a JSON object with "units"'),
        (using(), ADD | {"flowkit": 2}, "P.type: parts/add.json: this flowkit reads format 1"),
        (using(), ADD | {"inputs": {"in": []}}, 'inputs.in: write "Unit.port"'),
        (using(), ADD | {"outputs": {"a.b": "Add"}}, "a port's name is a letter"),
        (using(), ADD | {"limits": {"keys": 1}}, "limits: holds for a whole run"),
        (using(), {"units": {"Q": {"type": "./add.json"}}}, "parts/add.json includes itself"),
        (
            using(),
            {"units": {"Q": {"type": "../parts/../flow.json"}}},
            "P/Q.type: in parts/add.json: flow.json includes itself: "
            "flow.json > parts/add.json > flow.json.",
        ),
    ],
)
def test_a_mistake_gets_one_message(load, flow, part, message):
    [found] = problems(load, flow, add=part)
    assert message in found


def levels(depth, width):
    """Parts p1 to p`depth`, each of which uses the next `width` times."""
    parts = {
        f"p{level}": {"units": {f"U{n}": {"type": f"p{level + 1}.json"} for n in range(width)}}
        for level in range(1, depth)
    }
    return parts | {f"p{depth}": {"units": {"M": mapping()}}}


def test_nesting_and_size_have_limits(load):
    assert load(using("p1"), **levels(16, 1)).check() == []
    for depth in (17, 1000):
        [found] = problems(load, using("p1"), **levels(depth, 1))
        assert "parts nest more than 16 deep" in found
    [found] = problems(load, using("p1"), **levels(16, 10))
    assert "more than 10,000 units" in found


def test_two_uses_may_not_replace_one_file(load):
    part = {"units": {"Save": {"type": "Sink", "path": "x.csv", "mode": "replace"}}}
    [found] = problems(load, {"units": {x: {"type": "parts/p.json"} for x in "AB"}}, p=part)
    assert found.startswith("B/Save.path: A/Save writes this file too")


def test_a_flow_is_added_to_a_flow_in_python(load, tmp_path):
    load(using(), add=ADD)
    odd = Flow("odd", inputs={"in": "Keep"}, outputs={"out": "Keep", "even": "Keep.discarded"})
    odd.add("Keep", Filter(when=lambda event: event["n"] % 2))
    flow = Flow()
    add = Flow.load(tmp_path / "parts/add.json", {"by": "3"})
    end = flow.add_unit(Tick(fields={"n": 1})) >> add.as_unit() >> flow.add_unit(odd).port("even")
    assert end == "odd.even"
    events, inside = collect(flow, end), collect(flow, "add/Add.out")
    with pytest.raises(FlowError, match="as_unit"):
        end >> odd
    flow.start().send("odd", numbers(2))
    flow.wait()
    assert sorted(event["n"] for event in events) == [0, 4] and len(inside) == 1
    odd.add("Again", flow)
    with pytest.raises(FlowError, match='odd/Again: the flow "flow" includes itself'):
        flow.check()
