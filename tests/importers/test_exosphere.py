import itertools
import json
from datetime import UTC, datetime

import pytest
from croniter import croniter
from hypothesis import given
from hypothesis import strategies as st

from flowkit import Flow, FlowError, Schedule, Template
from flowkit.expressions import Variables
from flowkit.importers import convert
from flowkit.testing import Bench
from tests.importers.exports import cron, node, orders_graph
from tests.parts import write_flow

NODES = """
failures = [OSError(), OSError()]

async def Fetch(source, api_key):
    if failures:
        raise failures.pop()
    return {"data": [len(source), len(api_key)]}

def Total(**inputs):
    return inputs
"""


def units(**graph):
    return convert({"nodes": [node("a")], **graph}, "test").document["units"]


def test_a_graph_runs_as_it_is(tmp_path, monkeypatch):
    monkeypatch.setenv("API_KEY", "correct-horse")
    monkeypatch.setenv("FLOWKIT_TIMEZONE", "Asia/Tokyo")
    (tmp_path / "depot.py").write_text(NODES)
    with Bench(Flow.load(write_flow(tmp_path, orders_graph())), at="2026-03-01T02:00Z") as bench:
        bench.advance("5999ms")
        assert bench.take("total.out") == []
        bench.advance("1ms")
        assert bench.take("total.out")[0]["total"] == {"rows": [6, 13], "label": "in EUR"}
        bench.advance("7h")
        assert [event["time"].hour for event in bench.take("total.out")] == [4, 8]


def test_a_missing_node_function_is_a_load_problem(tmp_path):
    graph = {"nodes": [node("a") | {"namespace": "nowhere"}]}
    with pytest.raises(FlowError, match='cannot import "nowhere:A"'):
        Flow.load(write_flow(tmp_path, graph))


def test_a_secret_is_never_written_out():
    graph = orders_graph()
    graph["nodes"][0]["inputs"] |= {"header": "Bearer tr0ub4dor", "nested": ["tr0ub4dor"]}
    imported = convert(graph, "test")
    assert "tr0ub4dor" not in repr(imported)
    assert imported.document["units"]["fetch"]["inputs"]["header"] == "Bearer #{env:API_KEY}"


@pytest.mark.parametrize(
    ("policy", "retry"),
    [
        (None, {"max_retries": 3, "strategy": "exponential", "delay": "2s", "exponent": 2}),
        (
            {"strategy": "LINEAR_FULL_JITTER", "max_delay": 2500},
            {"strategy": "linear", "jitter": 1, "max_delay": "2500ms"},
        ),
        ({"strategy": "FIXED_EQUAL_JITTER"}, {"strategy": "fixed", "jitter": 0.5}),
    ],
)
def test_retry_policies(policy, retry):
    assert units(retry_policy=policy)["a"]["retry"].items() >= retry.items()


@pytest.mark.parametrize(
    "expression",
    ["0 2 * * *", "@daily", "0 0 13 * 5", "0 0 */2 * 1", "5 4 * * * 30", "0 0 1 * 1 15"],
)
def test_triggers_fire_when_croniter_says(expression):
    start = datetime(2026, 3, 1, 0, 1, tzinfo=UTC)
    scheduler = units(triggers=[cron(expression)] * 2)["Triggers"]
    theirs = croniter(expression, start).all_next(datetime)
    ours = Schedule(scheduler["schedules"], dialect=scheduler["dialect"]).times(start)
    assert list(itertools.islice(ours, 30)) == list(itertools.islice(theirs, 30))


def test_a_graph_without_triggers_runs_once():
    assert units()["Start"] == {"type": "Tick"}


@pytest.mark.parametrize(
    ("graph", "says"),
    [
        ({"nodes": [node("a") | {"unites": {"identifier": "a"}}]}, 'a: "unites"'),
        ({"nodes": [node("a", "totl"), node("total")]}, 'Did you mean "total"?'),
        ({"nodes": [node("a", x="${{ store.region }}")]}, 'no default for "region"'),
        ({"nodes": [node("a", x="${{ a.x }}")]}, "is not node.outputs.name"),
        ({"nodes": [node("a")], "triggers": [{"type": "WEBHOOK"}]}, '"WEBHOOK" trigger'),
        ({"nodes": [node("a")], "triggers": [cron("61 * * * *")]}, "61"),
        ({"nodes": [node("a")], "quota": 1}, '"quota"'),
    ],
)
def test_nothing_is_dropped_or_guessed(graph, says):
    assert says in "\n".join(map(str, convert(graph, "test").unfinished))


texts = st.text("{}#'a\\ ", max_size=6)


@given(
    texts,
    texts,
    texts,
    st.sampled_from(["a", "event", "in", "1 st"]),
    st.text("a #{'-", min_size=1),
)
def test_text_around_placeholders_stays_text(before, between, after, identifier, output):
    value = f"<{before}${{{{ {identifier}.outputs.{output} }}}}{between}${{{{store.k}}}}{after}"
    graph = {"nodes": [node(identifier, "b"), node("b", x=value)]}
    document = convert(graph | {"store_config": {"default_values": {"k": "K"}}}, "test").document
    document = json.loads(json.dumps(document))
    field = list(document["units"].values())[1]["result_field"]
    template = Template(document["units"]["b"]["inputs"]["x"], Variables(document["variables"]))
    assert template.render({field: {output.strip(): "V"}}) == f"<{before}V{between}K{after}"


def test_a_node_that_returns_a_list_fans_out(tmp_path):
    (tmp_path / "fans.py").write_text("A = lambda: [{'n': 1}, {'n': 2}]\nB = lambda n: {'m': -n}")
    nodes = node("a", "b"), node("b", n="${{ a.outputs.n }}")
    graph = {"nodes": [each | {"namespace": "fans"} for each in nodes]}
    with Bench(Flow.load(write_flow(tmp_path, graph))) as bench:
        assert bench.take("b.out") == [{"a": {"n": n}, "b": {"m": -n}} for n in (1, 2)]


def test_a_dry_run_shows_every_node(tmp_path, capsys):
    (tmp_path / "depot.py").write_text(NODES)
    flow = Flow.load(write_flow(tmp_path, orders_graph() | {"triggers": []}))
    assert flow.run(dry_run=True).dead_letters == []
    shown = [json.loads(line)["inputs"] for line in capsys.readouterr().out.splitlines()]
    assert shown == [{"source": "orders"}, {"rows": "{{ fetch.data }}", "label": "in EUR"}]


def test_no_setting_of_a_trigger_or_of_the_store_is_dropped_in_silence():
    trigger = {"value": {"type": "CRON", "expression": "0 2 * * *", "until": "May"}, "paused": True}
    store = {"required_keys": ["region"], "ttl": 5}
    imported = convert({"nodes": [node("a")], "triggers": [trigger], "store_config": store}, "x")
    assert imported.document["units"]["Triggers"]["schedules"] == ["0 2 * * *"]
    assert [each.message.split('"')[1] for each in imported.unfinished] == [
        "ttl",
        "paused",
        "until",
    ]
    assert '"region"' in imported.notes[0]
