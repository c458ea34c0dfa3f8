import pytest

from flowkit import RunError
from flowkit.testing import Bench
from flowkit_units import Lookup, Map
from tests.parts import Numbers, collect, flow_of


def table(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return str(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "id,city,size\n7,Lugo,3\n"),
        ("b.csv", "\ufeffid;city;size\r\n;;\r\n7;Lugo;3\r\n"),
        ("a.jsonl", '\n{"id": 7, "city": "Lugo", "size": 3}\n'),
        ("a.json", '[{"id": 7.0, "city": "Lugo", "size": 3}]'),
    ],
)
def test_rows_come_from_any_file_that_a_source_reads(tmp_path, name, text):
    types = {"size": "int"} if name.endswith("csv") else {}
    with Bench(Lookup(key="id", path=table(tmp_path, name, text), types=types)) as bench:
        bench.send("in", {"id": 7, "size": "L"}, {"id": 8})
        assert bench.take("out") == [{"id": 7, "size": "L", "city": "Lugo", "lookup_size": 3}]
        assert bench.take("missing") == [{"id": 8}]


def test_updates_and_removals_outlast_a_restart_and_override_the_file(tmp_path):
    path = table(tmp_path, "a.csv", "id,city\n1,Lugo\n2,Vigo\n3,Soria\n")
    with Bench(Lookup(key="id", path=path, into="row")) as bench:
        bench.send("update", {"id": 1, "city": "Jaén"}, {"id": 4, "city": "León"}, {"id": 5})
        bench.send("remove", {"id": 2}, {"id": 5})
        bench.restart()
        bench.send("in", *({"id": n} for n in range(1, 6)))
        assert [event["row"]["city"] for event in bench.take("out")] == ["Jaén", "Soria", "León"]
        assert bench.take("missing") == [{"id": 2}, {"id": 5}]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "Id,city\n1,Lugo\n", 'has no "id". Did you mean "Id"'),
        ("a.csv", "id,city\n1,Lugo\n1,Vigo\n", 'row 2: an earlier row has the key "1"'),
        ("a.csv", "id,city\n1,Lugo\n2,Vigo,extra\n", "line 3"),
        ("a.jsonl", '{"id": 1}\n{"id":\n', "line 2: not valid JSON"),
        ("a.jsonl", "[1]\n", "expected a JSON object"),
    ],
)
def test_a_table_that_would_give_wrong_answers_is_refused(tmp_path, name, text, message):
    with pytest.raises(RunError, match=message):
        Bench(Lookup(key="id", path=table(tmp_path, name, text)))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(RunError, match=r"cannot read .*gone\.csv"):
        Bench(Lookup(key="id", path=str(tmp_path / "gone.csv")))


def test_failures_that_feed_it_keep_their_place_among_the_other_events():
    def answers(batch):
        units = {
            "A": Numbers(count=9, batch=batch),
            "M": Map(set={"x": "1 / (n % 3)"}),
            "Note": Map(set={"failed": "n"}, keep=["failed"]),
            "L": Lookup(key=[], into="last"),
        }
        flow = flow_of("A -> M -> L", "M.error -> Note -> L.update", **units)
        out = collect(flow, "L.out")
        flow.run()
        return out

    assert [event["last"]["failed"] for event in answers(9)] == [0, 0, 3, 3, 6, 6]
    assert answers(9) == answers(1)
