import json

import pytest
from aiohttp import web

from flowkit import Flow, FlowError
from flowkit.importers import convert, import_file
from flowkit.testing import Bench
from tests.http_servers import HttpServer
from tests.importers.exports import assignment, export, hourly_export, link, mapping, unit
from tests.parts import write_flow


def unfinished(*cells):
    return "\n".join(map(str, convert(export(*cells), "pumps").unfinished))


def test_variables_links_and_positions_carry_over():
    imported = convert(hourly_export(), "file")
    document = imported.document
    assert (document["name"], imported.unfinished) == ("Pumps", [])
    assert document["variables"] == {
        "WHEN": "0 0 * ? * * *",
        "SPAN": 3600000,
        "LEVEL": 2.5,
        "TABLE": "my.app.alerts",
    }
    assert document["links"][3:] == [
        "Read.out -> High.in",
        "High.out -> Write.in",
        "Read.end -> Write.in",
    ]
    assert document["layout"]["Sites"] == [50, -40]
    assert document["units"]["Read"]["retry"] == {"max_retries": 2}


def test_an_export_runs_as_it_is(tmp_path, capsys):
    flow = Flow.load(write_flow(tmp_path, hourly_export()), {"LEVEL": "7"})
    assert flow.backfill("2026-03-01T09:00Z", "2026-03-01T09:30Z", dry_run=True).dead_letters == []
    shown = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [each for each in shown if each["unit"] == "Read"] == [
        {
            "unit": "Read",
            "query": f'from my.app.pumps where site = {site} and note != "why?" and level > 7.0',
            "start": "2026-03-01T08:00:00+00:00",
            "end": "2026-03-01T09:00:00+00:00",
        }
        for site in range(2)
    ]
    assert [each["table"] for each in shown if each["unit"] == "Write"] == ["my.app.alerts"] * 2


def test_a_tick_has_typed_literals_and_expressions(tmp_path):
    fields = [
        {"name": "count", "type": "java.lang.Integer", "value": "3"},
        {"name": "note", "type": "java.lang.String", "value": "{{ as is }}"},
        {"name": "since", "type": "java.util.Date", "asExpression": True, "value": "new Date()"},
    ]
    path = write_flow(tmp_path, export(unit("Go", "event.Tick", fields={"fields": fields})))
    with Bench(Flow.load(path)) as bench:
        assert bench.take("Go.out") == [{"count": 3, "note": "{{ as is }}", "since": bench.now}]


def test_a_map_respects_overwrite_and_whole_types(tmp_path):
    fields = assignment("kept", "1", overwrite=False), assignment("half", "n / 2", "java.lang.Long")
    with Bench(Flow.load(write_flow(tmp_path, export(mapping("Set", *fields))))) as bench:
        bench.send("Set.in", {"n": -7, "kept": 0}, {"n": 7})
        assert bench.take("Set.out") == [
            {"n": -7, "kept": 0, "half": -3},
            {"n": 7, "kept": 1, "half": 3},
        ]


def test_lists_are_parsed_detached_switched_and_delayed(tmp_path):
    document = export(
        unit("Read", "text.JsonParser", inputField="text", outputField="levels"),
        unit("Each", "event.Detacher", fields={"fields": [{"name": "levels", "array": True}]}),
        unit("Sort", "core.Switch", cases=[{"when": "levels.n > 1", "to": "high"}]),
        unit("Wait", "control.Delayer", language="groovy", delay="levels.n * 1000"),
        link("Read.out", "Each.in"),
        link("Each.out", "Sort.in"),
        link("Sort.high", "Wait.in"),
    )
    with Bench(Flow.load(write_flow(tmp_path, document))) as bench:
        bench.send("Read.in", {"text": '[{"n": 1}, {"n": 2}, {"n": 3}]'})
        bench.advance("2999ms")
        assert [event["levels"] for event in bench.take("Sort.default")] == [{"n": 1}]
        assert [event["levels"] for event in bench.take("Wait.out")] == [{"n": 2}]


def test_a_reducer_needs_only_to_be_confirmed(tmp_path):
    conf = {"fieldName": "sum", "initValue": "0", "reduceExpression": "__acc__ + n"}
    document = convert(export(unit("Add", "data.Reducer", **conf)), "x").document
    assert len(document["units"]["Add"].pop("$todo")) == 1
    with Bench(Flow.load(write_flow(tmp_path, document))) as bench:
        bench.send("Add.in", {"n": 2}, {"n": 3})
        assert [event["sum"] for event in bench.take("Add.out")] == [2, 5]


def test_a_lookup_keeps_its_links_and_needs_only_its_key(tmp_path):
    cells = unit("Find", "data.Lookup"), mapping("Rows"), mapping("Gone"), mapping("Unknown")
    ends = [
        ("Rows.out", "Find.update"),
        ("Gone.out", "Find.delete"),
        ("Find.discarded", "Unknown.in"),
    ]
    document = convert(export(*cells, *(link(*each) for each in ends)), "x").document
    assert len(document["units"]["Find"].pop("$todo")) == 1
    document["units"]["Find"]["key"] = "id"
    with Bench(Flow.load(write_flow(tmp_path, document))) as bench:
        bench.send("Rows.in", {"id": 1, "site": "north"}, {"id": 2, "site": "south"})
        bench.send("Gone.in", {"id": 2})
        bench.send("Find.in", {"id": 1}, {"id": 2})
        assert bench.take("Find.out") == [{"id": 1, "site": "north"}]
        assert bench.take("Unknown.out") == [{"id": 2}]


def test_an_http_call_gives_the_body_as_text_and_spells_out_no_credential(tmp_path, monkeypatch):
    monkeypatch.setenv("X_API_KEY", "correct-horse")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HttpServer() as server:
        conf = {"schema": "HTTP", "host": server.url.partition("//")[2], "method": "GET"}
        conf |= {"path": "/pumps/%%{id}", "responseField": "reply", "timeout": 60}
        conf |= {"headers": [{"name": "X-Api-Key", "value": "tr0ub4dor"}]}
        cells = unit("Get", "http.HttpCall", **conf), mapping("Next"), link("Get.out", "Next.in")
        imported = convert(export(*cells), "x")
        assert "tr0ub4dor" not in repr(imported)
        with Bench(Flow.load(write_flow(tmp_path, imported.document))) as bench:
            bench.send("Get.in", {"id": "a/b"})
            assert bench.take("Next.out") == [{"id": "a/b", "reply": '{"ok":true}'}]
    [request] = server.requests
    assert (request.target, request.headers["X-Api-Key"]) == ("/pumps/a%2Fb", "correct-horse")


def test_templates_read_fields_and_stay_values_in_a_query(tmp_path, capsys):
    query = 'from t where a = "%%{n}", b = "{%%{who}}", c >= %%{n}, d = n %% 2'
    period = {"startTime": "n", "endTime": "n"}
    cells = (
        unit("Go", "event.Tick", fields=[{"name": "n", "value": 5}, {"name": "who", "value": '"'}]),
        unit("Ask", "devo.DevoFullQuery", query=query, fromEvent=period),
        unit("Write", "devo.DevoSink", table="my.app.p%%{n}"),
    )
    links = link("Go.out", "Ask.in"), link("Ask.end", "Write.in")
    Flow.load(write_flow(tmp_path, export(*cells, *links))).run(dry_run=True)
    asked, written = map(json.loads, capsys.readouterr().out.splitlines())
    assert asked["query"] == r'from t where a = "5", b = "{\"}", c >= 5, d = n %% 2'
    assert written["table"] == "my.app.p5"


def test_weekday_numbers_are_read_as_quartz_does(tmp_path):
    weekly = unit("Weekly", "event.Scheduler", expression="0 0 9 ? * 2", timeFieldName="at")
    with Bench(Flow.load(write_flow(tmp_path, export(weekly)))) as bench:
        bench.advance("1w")
        assert [f"{event['at']:%A %H}" for event in bench.take("Weekly.out")] == ["Monday 09"]


def test_a_unit_with_no_counterpart_fails_check_until_it_is_filled_in(tmp_path):
    cells = unit("Go", "event.Tick"), unit("Score", "ml.Scorer", model="leaks", apiKey="tr0ub4dor")
    original = write_flow(tmp_path, export(*cells, link("Go.out", "Score.data")), "export.json")
    document = import_file(original).document
    assert document["units"]["Score"]["original"] == {"model": "leaks", "apiKey": "***"}
    for path in (original, write_flow(tmp_path, document)):
        with pytest.raises(FlowError) as refusal:
            Flow.load(path)
        [problem] = refusal.value.problems
        assert problem.where == "Score"
        assert "ml.Scorer" in problem.message
    document["units"]["Score"] = {"type": "Map"}
    document["links"] = ["Go -> Score"]
    assert Flow.load(write_flow(tmp_path, document)).run().finished


@pytest.mark.parametrize(
    ("cells", "says"),
    [
        ([mapping("A", assignment("x", "rows.collect { it.id }"))], 'A: rewrite "rows.collect'),
        ([mapping("A", assignment("x", "1"), assignment("x", "x + 1"))], "second Map"),
        ([unit("A", "core.Filter", language="javascript", predicate="a")], "it is javascript"),
        ([unit("A", "core.Map", expressions={"eventField": "todo"})], '"expressions"'),
        ([unit("A", "event.Repeater", times=2, pause=5)], 'A: the setting "pause"'),
        ([unit("A", "event.Scheduler")], "a cron expression"),
        ([unit("A", "devo.DevoFullQuery", query="from my.app.%%{kind}")], "only a value"),
        ([unit("A", "core.Switch", cases=[{"when": "a", "to": "b"}] * 2)], "a second case"),
        ([unit("A", "event.Detacher", fields=[{"name": "a"}, {"name": "b"}])], "Zip a, b"),
        ([unit("A", "http.HttpCall", acceptSelfSigned=True)], '"acceptSelfSigned"'),
        ([unit("A", "http.HttpCall", headers=[{"field": "a"}])], '"headers"'),
        ([unit("A", "data.Reducer", fieldName="n", init=0, expression="n")], "is inferred"),
        ([unit("A", "devo.DevoFullQuery", query="from t where a = ?")], '1 "?"'),
        ([unit("A", "devo.DevoFullQuery", query="from t")], 'Set "end"'),
        ([unit("A", "devo.DevoFullQuery"), mapping("B"), link("A.init", "B.in")], 'port "init"'),
        ([unit("A", "sink.EmailSink", to="a@example.com")], 'Set "host" and "sender"'),
        ([unit("A", "mq.KafkaSink")], "KafkaSink is the nearest"),
    ],
)
def test_nothing_is_dropped_or_guessed(cells, says):
    assert says in unfinished(*cells)


def test_names_are_made_valid_and_distinct():
    cells = [mapping(name) for name in ("set dates", "set_dates", "1st")]
    assert list(convert(export(*cells), "x").document["units"]) == [
        "set_dates",
        "set_dates_2",
        "Unit1st",
    ]


CALL = {"schema": "http", "host": "127.0.0.1", "method": "GET"}


@pytest.mark.parametrize(
    ("cell", "says"),
    [
        (unit("It", "devo.DevoSink", table="my.app.a", autoRefreshTableColumns=True), "columns"),
        (unit("It", "http.HttpCall", **CALL), "30 s"),
        (unit("It", "http.HttpCall", **CALL, followRedirects=False), '"followRedirects"'),
        (mapping("It", assignment("a", "b", "java.lang.Long")), "keeps its type"),
        (mapping("It") | {"disabled": True}, 'It has "disabled"'),
    ],
)
def test_what_is_left_out_gets_a_note(cell, says):
    assert says in "\n".join(convert(export(cell), "x").notes)


def test_decimal_arithmetic_is_exact_and_takes_the_declared_type(tmp_path):
    fields = [
        assignment(kind, "n * 0.29", f"java.lang.{kind}") for kind in ("Long", "Double", "String")
    ]
    with Bench(Flow.load(write_flow(tmp_path, export(mapping("It", *fields))))) as bench:
        bench.send("It.in", {"n": 100})
        assert repr(bench.take("It.out")) == repr(
            [{"n": 100, "Long": 29, "Double": 29.0, "String": "29.00"}]
        )


def test_an_http_call_retries_any_status_outside_2xx(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    statuses = iter([404, 304, 500, 200])
    with HttpServer(lambda request: web.Response(status=next(statuses))) as server:
        conf = CALL | {"host": server.url.partition("//")[2], "retries": 3}
        with Bench(
            Flow.load(write_flow(tmp_path, export(unit("It", "http.HttpCall", **conf))))
        ) as bench:
            bench.send("It.in", {})
            assert (len(bench.take("It.out")), len(server.requests)) == (1, 4)
