import contextlib
import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowkit import Flow, FlowError, unit_class
from flowkit.model.flow_file import draft_from
from flowkit.model.registry import registered_units
from flowkit.model.settings import settings_of
from flowkit.testing import Bench
from flowkit_units import Map, Scheduler, Tick
from tests.parts import Echo, Relay, collect, flow_of, write_flow


def problems_of(tmp_path, document, **variables):
    with pytest.raises(FlowError) as raised:
        Flow.load(write_flow(tmp_path, document), variables).check()
    return {problem.where: problem.message for problem in raised.value.problems}


def test_every_problem_is_reported_at_once_with_a_suggestion(tmp_path):
    found = problems_of(
        tmp_path,
        {
            "link": [],
            "units": {
                "Every": {"type": "Scheduler", "cron": "61 * * * *", "timezone": "Europe/Madird"},
                "Go": {"type": "Tik"},
                "Shape": {"type": "Map", "sett": {}, "set": {"a": "1 +"}},
                "Pick": {"type": "Filter"},
                "2nd": {"type": "Tick"},
            },
            "links": ["Shape.output -> Pick", "Go -> Shap", "Shape"],
        },
    )
    assert 'Did you mean "links"?' in found.pop("link")
    assert 'Did you mean "Europe/Madrid"?' in found.pop("Every.timezone")
    assert "61" in found.pop("Every.cron")
    assert 'Did you mean "Tick"?' in found.pop("Go.type")
    assert 'Did you mean "set"?' in found.pop("Shape.sett")
    assert 'Did you mean "out"?' in found.pop('link "Shape.output -> Pick"')
    assert 'Did you mean "Shape"?' in found.pop('link "Go -> Shap"')
    assert set(found) == {"Shape.set.a", "Pick.when", 'unit "2nd"', 'link "Shape"'}


def test_a_variable_can_be_a_list_a_null_a_number_for_text_or_part_of_a_name(tmp_path):
    variables = {"KEY": ["a", "b"], "LIMIT": None, "YEAR": 2026}
    units = {
        "Once": {"type": "Dedupe", "key": "#{KEY}", "within": "1m"},
        "Every": {"type": "Scheduler", "cron": "@daily", "limit": "#{LIMIT}"},
        "Table": {"type": "TableSink", "table": "#{YEAR}"},
        "Set": {"type": "Map", "set": {"total_#{YEAR}": "1"}},
    }
    document = {"variables": variables, "units": units}
    read = draft_from(document, "flow", tmp_path).check().units
    assert (read["Once"].key, read["Every"].limit) == (["a", "b"], None)
    assert (read["Table"].table, read["Set"].set) == ("2026", {"total_2026": "1"})


@pytest.mark.parametrize(
    "unit",
    [
        {"type": "Tick", "fields": {"#{env:KEY}": 1}},
        {"type": "Map", "set": {"#{env:KEY}": "1"}},
        {"type": "Dedupe", "key": "#{env:KEY}", "within": "1m"},
    ],
)
def test_a_secret_cannot_name_a_field(tmp_path, monkeypatch, unit):
    monkeypatch.setenv("KEY", "correct-horse")
    [message] = problems_of(tmp_path, {"units": {"A": unit}}).values()
    assert "is a secret" in message


def test_a_reference_in_a_variable_is_not_taken_for_text(tmp_path):
    reference = "#{HOST}"
    variables = {"HOST": "h", "URL": f"https://{reference}/", "TAG": "#{plain}"}
    found = problems_of(tmp_path, {"variables": variables, "units": {}})
    assert list(found) == ["variable URL"]
    assert f"cannot hold {reference}" in found["variable URL"]


def test_a_file_in_another_encoding_is_refused_with_the_line(tmp_path):
    (tmp_path / "flow.json").write_bytes('{\n"description": "año"}'.encode("latin-1"))
    with pytest.raises(FlowError, match="line 2 is not UTF-8"):
        Flow.load(tmp_path / "flow.json")


def test_a_repeated_key_is_a_problem(tmp_path):
    text = '{"units": {"A": {"type": "Tick"}, "A": {"type": "Map", "set": {"x": "1", "x": "2"}}}}'
    assert set(problems_of(tmp_path, text)) == {"A", "A.set.x"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"units": {} # none\n}', "starts with //"),
        ("{'units': {}}", "double quotes"),
        ("", "is empty"),
        ("[]", "JSON object"),
        ('{"flowkit": 2, "units": {}}', "Upgrade"),
        ('{"units": {}, "variables": {"A": NaN}}', "NaN"),
        ("[" * 200 + "]" * 200, "deeper than 128"),
        ("[" * 100_000, "deeper than 128"),
        (" " * (16 * 2**20 + 1), "16,777,216 bytes"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unreadable_file_names_the_cause(tmp_path, text, cause):
    assert cause in str(problems_of(tmp_path, text))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_loads(tmp_path, encoding):
    path = tmp_path / "café.json"
    path.write_text('{\r\n"units": {"A": {"type": "Tick", "fields": {"x": "é"}}}}', encoding)
    flow = Flow.load(path)
    assert (flow.name, list(flow.events("A"))) == ("café", [{"x": "é"}])


def test_links_chain_and_default_to_the_first_ports():
    flow = flow_of(
        "Go -> Bad.error -> Next.in -> Last",
        Go=Tick(),
        Bad=Map(set={"y": "x"}),
        Next=Relay(),
        Last=Relay(),
    )
    assert [event["error_unit"] for event in flow.events("Last")] == ["Bad"]


def test_a_link_made_twice_is_refused():
    with pytest.raises(FlowError, match="linked twice"):
        flow_of("A -> B", "A.out -> B.in", A=Tick(), B=Relay()).check()


def test_autostart_is_off_where_the_first_input_is_linked():
    flow = flow_of("A -> B", "A -> C", A=Tick(), B=Tick(), C=Tick(autostart=True))
    counts = flow.run().counts
    assert [counts[name]["out"] for name in "ABC"] == [1, 1, 2]


def test_variables_take_the_type_of_their_default_and_are_bound_as_values(tmp_path):
    document = {
        "variables": {"N": 1, "ON": False, "WHO": "a", "RATE": 0.5},
        "units": {
            "Go": {"type": "Tick", "fields": {"n": "#{N}", "on": "#{ON}", "rate": "#{RATE}"}},
            "Shape": {"type": "Map", "set": {"who": "#{WHO}"}},
        },
        "links": ["Go -> Shape"],
    }
    given = {"N": "7", "ON": "True", "WHO": "n + {{ 1 }} #{N}", "RATE": "2"}
    flow = Flow.load(write_flow(tmp_path, document), given)
    assert list(flow.events("Shape")) == [{"n": 7, "on": True, "rate": 2.0, "who": given["WHO"]}]
    found = problems_of(tmp_path, document, N="1.5", WOH="b")
    assert "whole number" in found["variable N"]
    assert 'Did you mean "WHO"?' in found["variable WOH"]


def test_a_whole_number_may_be_written_with_a_point():
    assert repr(flow_of(A=Echo(concurrency=3.0)).draft.check().units["A"].concurrency) == "3"


def test_a_number_can_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("SLOTS", "4")
    assert flow_of(A=Echo(concurrency="#{env:SLOTS}")).draft.check().units["A"].concurrency == 4


@pytest.mark.parametrize(
    "unit", [Tick(fields={"a": ["#{env:TOKEN}"]}), Map(set={"a": "#{env:TOKEN}"})], ids=repr
)
def test_a_secret_cannot_become_a_field(monkeypatch, unit):
    monkeypatch.setenv("TOKEN", "hunter2hunter2")
    with pytest.raises(FlowError, match="makes event fields"):
        flow_of(A=unit).check()


def test_a_problem_never_shows_a_secret(monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2hunter2")
    with pytest.raises(FlowError) as raised:
        flow_of(A=Echo(timeout="#{env:TOKEN}", concurrency="#{env:TOKEN}")).check()
    assert len(raised.value.problems) == 2
    assert "hunter2" not in str(raised.value)


def test_a_problem_never_shows_a_piece_of_a_secret(monkeypatch):
    monkeypatch.setenv("WHEN", "hunter two")
    with pytest.raises(FlowError) as raised:
        flow_of(A=Scheduler(cron="* * * * #{env:WHEN}")).check()
    assert "hunter" not in str(raised.value)


def test_each_flow_gets_the_module_beside_it(tmp_path):
    flows = []
    for name in ("first", "second"):
        (folder := tmp_path / name).mkdir()
        (folder / "own_units.py").write_text(
            "from flowkit import Unit\n"
            "class Hello(Unit):\n"
            f"    def begin(self): self.ctx.emit('out', {{'from': '{name}'}})\n"
        )
        flows.append(Flow.load(write_flow(folder, {"units": {"A": {"type": "own_units:Hello"}}})))
    assert [list(flow.events("A")) for flow in flows] == [[{"from": "first"}], [{"from": "second"}]]


def test_a_run_leaves_the_units_that_it_was_given_untouched():
    tick = Tick(fields={"a": 1})
    flow = flow_of(A=tick, B=tick)
    seen = collect(flow, "B")
    flow.run()
    assert seen == [{"a": 1}]
    assert not hasattr(tick, "ctx")


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.sampled_from(["", "5s", "a", "#{V}", "{{ a }}", "* * * * *", "a:b", "http://a", "a.csv"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("ab"), inner, max_size=2),
    max_leaves=4,
)


@pytest.mark.parametrize("kind", sorted(registered_units()))
@settings(max_examples=40, derandomize=True, deadline=None)
@given(data=st.data())
def test_any_settings_give_a_flow_or_its_problems(tmp_path_factory, kind, data):
    names = st.sampled_from(list(settings_of(unit_class(kind))))
    ports = st.sampled_from(["A", "A.out", "A.in", "A.error", "A.", ".", "", "B", "A.a.b"])
    document = {
        "variables": {"V": data.draw(JSON)},
        "units": {"A": {"type": kind, **data.draw(st.dictionaries(names, JSON, max_size=5))}},
        "links": [" -> ".join(data.draw(st.lists(ports, max_size=3)))] * data.draw(st.booleans()),
    }
    path = write_flow(tmp_path_factory.getbasetemp(), json.dumps(document), f"{kind}.json")
    with contextlib.suppress(FlowError):
        assert Flow.load(path).name == kind


@pytest.mark.parametrize("number", ["1234567890.123456789012", "1e-400", "1e400"])
def test_a_number_that_no_float_holds_keeps_its_digits(tmp_path, number):
    units = {
        "Go": {"type": "Tick", "fields": {"plain": "N", "nested": ["N"], "filled": "#{RATE}"}},
        "Add": {"type": "Map", "set": {"computed": "#{RATE} * 1", "short": 0.1}},
    }
    document = {"variables": {"RATE": "N"}, "units": units, "links": ["Go -> Add"]}
    flow = Flow.load(write_flow(tmp_path, json.dumps(document).replace('"N"', number)))
    events, exact = collect(flow, "Add.out"), Decimal(number)
    flow.run()
    expected = {"plain": exact, "nested": [exact], "filled": exact, "computed": exact, "short": 0.1}
    assert [{name: event[name] for name in expected} for event in events] == [expected]


def test_a_setting_that_is_a_float_takes_a_long_number(tmp_path):
    unit = '{"type": "Command", "argv": ["true"], "retry": {"exponent": 1.41421356237309504880}}'
    flow = Flow.load(write_flow(tmp_path, f'{{"units": {{"Run": {unit}}}}}'))
    assert flow.draft.check().units["Run"].retry.exponent == 2**0.5


def test_a_number_past_any_range_is_refused(tmp_path):
    with pytest.raises(FlowError, match="too large an exponent"):
        Flow.load(write_flow(tmp_path, '{"variables": {"A": 1e99999999999999999999}}'))


@pytest.mark.parametrize("default", ["0.5", "0.333333333333333333333"])
@pytest.mark.parametrize("given", [0.25, Decimal("0.666666666666666666666")])
def test_a_long_number_can_be_an_expression_or_a_variable(tmp_path, default, given):
    units = '{"Set": {"type": "Map", "set": {"bare": 1e-400, "rate": "#{RATE}"}}}'
    path = write_flow(tmp_path, f'{{"variables": {{"RATE": {default}}}, "units": {units}}}')
    with Bench(Flow.load(path, variables={"RATE": str(given)})) as bench:
        bench.send("Set.in", {})
        assert bench.take("Set.out") == [{"bare": Decimal("1e-400"), "rate": given}]
