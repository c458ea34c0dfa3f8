import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pytest

from flowkit import Flow, FlowError, from_json, instant
from flowkit.testing import Bench
from flowkit_units import TableSink
from tests.parts import Numbers, flow_of
from tests.servers import PASSWORD
from tests.units.sql.databases import everywhere, on_servers, only_on

NOON = datetime(2026, 3, 1, 12, 0, 0, 123456, timezone(timedelta(hours=5, minutes=30)))


@pytest.mark.parametrize(
    ("settings", "file"),
    [({}, "tables.db"), ({"url": "out/a.db"}, "out/a.db"), ({"url": "sqlite:///b.db"}, "b.db")],
)
def test_sqlite_files_are_beside_the_flow(tmp_path, settings, file):
    sink = TableSink(table="my.app", **settings)
    flow = flow_of(
        "A -> B", settings={"folder": tmp_path}, A=Numbers(count=9000, batch=700), B=sink
    )
    assert flow.run().finished
    with closing(sqlite3.connect(tmp_path / file)) as connection:
        assert connection.execute('SELECT n FROM "my.app"').fetchall() == [
            (n,) for n in range(9000)
        ]


def test_a_dry_run_touches_nothing(tmp_path, capsys):
    sink = TableSink(table="t")
    flow_of("A -> B", settings={"folder": tmp_path}, A=Numbers(count=1), B=sink).run(dry_run=True)
    assert from_json(capsys.readouterr().out) == {"unit": "B", "table": "t", "event": {"n": 0}}
    assert list(tmp_path.iterdir()) == []


@everywhere
def test_columns_appear_with_their_fields(db):
    batches = [{"a": 1}], [{"a": 2, "b": "x"}, {"a": 3}, {"b": "y", "a": 4}]
    assert db.write(*batches, table="my.app") == []
    rows = db.sql('SELECT * FROM "my.app" ORDER BY a')
    assert rows == [(1, None), (2, "x"), (3, None), (4, "y")]


@everywhere
def test_every_kind_of_value_survives(db):
    nested = {"a": [1, None, 2**70], "é": "😀"}
    event = {"yes": True, "long": 2**70 + 1, "tenth": 0.1, "text": "007 😀\\ '%s' ", "at": NOON}
    event |= {"money": Decimal("12345678901234567890.12"), "day": date(2026, 3, 1), "json": nested}
    assert db.write([event]) == []
    [row] = db.rows("SELECT * FROM t")
    row |= {"long": int(row["long"]), "money": Decimal(row["money"]), "at": instant(row["at"])}
    row["day"] = date.fromisoformat(str(row["day"]))
    row["json"] = row["json"] if db.kind == "postgres" else from_json(row["json"])
    assert row == event


@everywhere
def test_a_column_of_nulls_takes_its_type_from_the_first_value(db):
    assert db.write([{"n": 1, "x": None}]) == []
    assert db.sql("SELECT x FROM t") == [(None,)]
    assert db.write([{"n": 2, "x": 5}]) == []
    assert db.sql("SELECT x FROM t ORDER BY n") == [(None,), (5,)]


@everywhere
@pytest.mark.parametrize(
    "values", [(1, 2.5, 3), (2**53 + 1, 0.5), (1, 2**80 + 1), (1, Decimal("0.1234567890123456789"))]
)
def test_a_column_of_whole_numbers_widens(db, values):
    assert db.write(*[[{"n": n, "x": x}] for n, x in enumerate(values)]) == []
    stored = [Decimal(str(x)) for (x,) in db.sql("SELECT x FROM t ORDER BY n")]
    assert stored == [Decimal(str(x)) for x in values]


@on_servers
def test_text_in_a_column_of_numbers_fails_alone(db):
    failed = db.write([{"x": 1}], [{"x": 2}, {"x": "n/a"}, {"x": "007"}, {"x": "3"}])
    assert [event["x"] for event in failed] == ["n/a", "007"]
    assert 'column "x" (BIGINT) cannot hold this text' in failed[0]["error"]
    assert db.sql("SELECT x FROM t ORDER BY x") == [(1,), (2,), (3,)]


@pytest.mark.parametrize(
    ("db", "declared", "good", "bad"),
    [
        *[(kind, "BIGINT", 2, 2.5) for kind in ("postgres", "mysql")],
        *[(kind, "SMALLINT", 2, 70000) for kind in ("postgres", "mysql")],
        *[(kind, "NUMERIC(6, 2)", Decimal("1.250"), 1.255) for kind in ("postgres", "mysql")],
        *[(kind, "VARCHAR(3)", "abc", "abc ") for kind in ("postgres", "mysql")],
        *[(kind, "DATE", "2026-03-01", NOON) for kind in ("postgres", "mysql")],
        *[(kind, "FLOAT4", 0.1, 0.123456789) for kind in ("postgres", "mysql")],
        *[(kind, "DOUBLE PRECISION", 5, 2**53 + 1) for kind in ("sqlite", "postgres", "mysql")],
        ("postgres", "TIMESTAMP(0)", "2026-03-01T12:00:00Z", NOON),
        ("postgres", "TEXT", "a", "a\0b"),
        ("mysql", "DATETIME", "2026-03-01T12:00:00Z", NOON),
        ("mysql", "TEXT CHARACTER SET latin1", "é", "😀"),
        ("mysql", "ENUM('a', 'b')", "a", "c"),
        ("mysql", "DOUBLE", 1.5, float("inf")),
        ("sqlite", "INTEGER", "7", "007"),
        ("sqlite", "", 1.5, float("nan")),
        *[(kind, "TEXT", "a", "\ud800") for kind in ("sqlite", "postgres", "mysql")],
    ],
    indirect=["db"],
    ids=ascii,
)
def test_a_value_that_an_existing_column_would_change_fails_alone(db, declared, good, bad):
    db.sql(f"CREATE TABLE t (n INTEGER, x {declared})")
    failed = db.write([{"n": 1, "x": good}, {"n": 2, "x": bad}, {"n": 3, "x": None}])
    assert [event["n"] for event in failed] == [2]
    assert db.sql("SELECT n FROM t ORDER BY n") == [(1,), (3,)]


@only_on("mysql")
def test_a_lax_server_and_a_table_without_transactions_cut_and_repeat_nothing(db):
    db.sql("CREATE TABLE t (x TINYINT) ENGINE = MyISAM")
    db.url += "?sql_mode=NO_ENGINE_SUBSTITUTION"
    assert [event["x"] for event in db.write([{"x": 1}, {"x": 300}, {"x": 2}])] == [300]
    assert db.rows("SELECT x FROM t") == [{"x": 1}, {"x": 2}]


@only_on("mysql")
def test_a_row_too_large_to_send_fails_alone(db):
    [(packet,)] = db.sql("SELECT @@max_allowed_packet")
    [failed] = db.write([{"x": "a"}, {"x": "b" * packet}])
    assert "max_allowed_packet" in failed["error"]


@everywhere
def test_odd_names_are_only_names(db):
    event = {"50%": 1, "%s": 2, "%(a)s": 3, ":b": 4, 'say "c"': 5, "d`'?": 6, "select": 7, "é.f": 8}
    assert db.write([event, event], [event], table="t%", key="50%") == []
    assert db.rows("SELECT * FROM " + ("`t%`" if db.kind == "mysql" else '"t%"')) == [event]


@everywhere
def test_impossible_names_fail_their_events_alone(db):
    bad = [{"": 1}, {"a\0": 1}, {}, {"n": 1, "N": 2}]
    bad += [{"x" * 65: 1}] * (db.kind != "sqlite") + [{"xmin": 1}] * (db.kind == "postgres")
    assert len(db.write([{"n": 1}, *bad, {"N": 2}])) == len(bad)
    assert db.sql("SELECT * FROM t ORDER BY n") == [(1,), (2,)]


@everywhere
@pytest.mark.parametrize("table", [None, "id INTEGER, a TEXT, b TEXT"])
def test_upserts_keep_the_last_value_of_each_field(db, table):
    if table:
        db.sql(f"CREATE TABLE t ({table})")
    first = [{"id": 1, "a": "old", "b": "kept"}, {"id": 2, "a": "x", "b": "y"}, {"id": 1, "a": "1"}]
    second = [{"id": 1, "a": "2"}, {"id": 1, "a": "new"}, {"id": 2, "b": None}, {"id": 2}]
    failed = db.write(first, second, [{"id": 2}, {"a": "no key"}, {"id": None}], key="id")
    assert [event["error"] for event in failed] == [
        'missing field "id", which is the key',
        'the key "id" is null',
    ]
    assert db.sql("SELECT id, a, b FROM t ORDER BY id") == [(1, "new", "kept"), (2, "x", None)]


@everywhere
def test_keys_are_exact_text_and_instants(db):
    events = [{"k": k, "at": NOON, "n": n} for n, k in enumerate(["a", "A", "á", "a "])]
    assert db.write(events, [{"k": "a", "at": NOON.astimezone(UTC), "n": 9}], key=["k", "at"]) == []
    assert db.sql("SELECT k, n FROM t ORDER BY n") == [("A", 1), ("á", 2), ("a ", 3), ("a", 9)]


@only_on("mysql")
def test_a_key_that_ignores_case_does_not_merge_rows(db):
    db.sql("CREATE TABLE t (k VARCHAR(9) PRIMARY KEY, n INTEGER)")
    events = [{"k": "é", "n": 1}, {"k": "é", "n": 2}, {"k": "É", "n": 3}]
    assert [event["n"] for event in db.write(events, key="k")] == [3]
    assert db.sql("SELECT * FROM t") == [("é", 2)]


@everywhere
def test_an_existing_tables_rules_hold_and_errors_quote_no_values(db):
    columns = "id INTEGER PRIMARY KEY, mail VARCHAR(20) NOT NULL UNIQUE, n INTEGER DEFAULT 7"
    db.sql(f"CREATE TABLE t ({columns})")
    events = [{"id": 1, "mail": "private"}, {"id": 2, "mail": "private"}, {"id": 3, "mail": "c"}]
    failed = db.write(events, [{"id": 1, "n": 8}, {"id": 4, "n": 9}], key="id")
    assert [event["id"] for event in failed] == [2, 4]
    assert "private" not in failed[0]["error"]
    assert db.sql("SELECT * FROM t ORDER BY id") == [(1, "private", 8), (3, "c", 7)]


@everywhere
def test_absent_fields_get_their_defaults(db):
    db.sql("CREATE TABLE t (a INTEGER, b INTEGER DEFAULT 7)")
    assert db.write([{"a": 1}, {"a": 2, "b": None}]) == []
    assert db.sql("SELECT * FROM t ORDER BY a") == [(1, 7), (2, None)]


@only_on("postgres")
def test_schema(db):
    db.sql("CREATE SCHEMA other")
    assert db.write([{"a": 1}], [{"b": 2}], table="my.app", schema="other") == []
    assert db.sql('SELECT * FROM other."my.app"') == [(1, None), (None, 2)]


@everywhere
def test_several_flows_can_make_one_table_at_once(db):
    with ThreadPoolExecutor() as pool:
        failed = list(pool.map(lambda n: db.write([{"n": n, f"c{n}": n, "all": n}]), range(4)))
    assert failed == [[]] * 4
    assert db.sql("SELECT count(*) FROM t") == [(4,)]


@everywhere
def test_a_table_dropped_while_the_flow_runs_is_made_again(db):
    with Bench(TableSink(table="t", url=db.url)) as bench:
        bench.send("in", {"n": 1})
        db.sql("DROP TABLE t")
        bench.send("in", {"n": 2})
        assert bench.dead_letters == []
    assert db.sql("SELECT n FROM t") == [(2,)]


@on_servers
def test_a_column_that_is_altered_while_the_flow_runs_rounds_nothing(db):
    db.sql("CREATE TABLE t (x NUMERIC(5, 2))")
    change = "MODIFY x" if db.kind == "mysql" else "ALTER x TYPE"
    with Bench(TableSink(table="t", url=db.url)) as bench:
        for scale, failures in [(2, 0), (1, 8), (3, 0)]:
            db.sql("DELETE FROM t")
            db.sql(f"ALTER TABLE t {change} NUMERIC(5, {scale})")
            for _ in range(8):
                bench.send("in", {"x": 1.25})
            assert len(bench.take("error")) == failures
            assert db.sql("SELECT x FROM t") == [(Decimal("1.25"),)] * (8 - failures)


@only_on("sqlite")
def test_a_locked_database_is_retried(db):
    sink = TableSink(table="t", url=f"{db.url}?timeout=0.01", retry={"max_retries": 1})
    with Bench(sink) as bench, closing(sqlite3.connect(db.path)) as other:
        other.execute("BEGIN IMMEDIATE")
        bench.send("in", {"n": 1}, {"n": 2})
        assert bench.take("done") == []
        other.rollback()
        bench.advance("1s")
        assert bench.take("done") == [{"n": 1}, {"n": 2}]


@on_servers
def test_a_server_that_was_down_is_retried(db):
    with Bench(TableSink(table="t", url=db.url, retry={"max_retries": 1})) as bench:
        bench.send("in", {"n": 1})
        db.server.stop()
        bench.send("in", {"n": 2}, {"n": 3})
        db.server.start()
        bench.advance("1s")
    assert db.sql("SELECT n FROM t ORDER BY n") == [(1,), (2,), (3,)]


@on_servers
def test_a_batch_that_times_out_leaves_nothing(db):
    db.write([{"n": 1, "x": 0}], key="n")
    with closing(db.server.connect(db.url.rpartition("/")[2])) as other:
        other.cursor().execute("BEGIN")
        other.cursor().execute("SELECT * FROM t WHERE n = 1 FOR UPDATE")
        failed = db.write([{"n": 0, "x": 1}, {"n": 1, "x": 1}], key="n", timeout="500ms")
    assert [event["exception"] for event in failed] == ["TimeoutError"] * 2
    assert db.sql("SELECT n FROM t") == [(1,)]


@on_servers
@pytest.mark.parametrize("password", ["wrong-horse", "wrong@horse", "wrong/horse:x"])
def test_errors_quote_no_password(db, password):
    db.url = db.url.replace(PASSWORD, password)
    [failed] = db.write([{"n": 1}])
    assert "tester" in failed["error"]
    assert "horse" not in failed["error"]


@pytest.mark.parametrize(
    ("url", "modules"),
    [
        ("a.db", {}),
        ("postgres://h/d", {"psycopg": "postgres"}),
        ("mariadb://h/d", {"pymysql": "mysql"}),
    ],
)
def test_each_database_names_its_extra(url, modules):
    assert TableSink(table="t", url=url).requires() == modules


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": "postgersql://u:horse@h/d"}, 'Did you mean "postgresql"'),
        ({"url": "u:horse@h/d"}, "not a URL or a file"),
        ({"url": "sqlite://"}, "in memory"),
        ({"key": "id", "concurrency": 2}, "could overwrite"),
    ],
)
def test_problems(settings, message):
    with pytest.raises(FlowError, match=message) as refusal:
        Flow().add("T", TableSink(table="t", **settings)).check()
    assert "horse" not in str(refusal.value)


def test_a_template_is_not_taken_for_a_tables_name():
    with pytest.raises(FlowError, match="cannot depend on the event"):
        Bench(TableSink(table="readings_{{ site }}"))
