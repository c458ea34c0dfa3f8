import tracemalloc
from datetime import UTC, datetime, timedelta, timezone

import pytest

from flowkit import Flow, FlowError, from_json, instant
from flowkit_units import SqlQuery, TableSink, Tick
from tests.parts import flow_of
from tests.processes import eventually
from tests.units.sql.databases import everywhere, on_servers, only_on

DIGITS = "(" + " UNION ALL ".join(f"SELECT {n} AS n" for n in range(10)) + ")"


def counting(digits):
    total = " + ".join(f"d{place}.n * {10**place}" for place in range(digits))
    return f"SELECT {total} AS n FROM " + ", ".join(f"{DIGITS} d{n}" for n in range(digits))


@everywhere
def test_parameters_come_from_templates_or_fields_and_stay_data(db):
    name = "x' OR '1'='1 %s :n \\"
    db.write([{"n": 1, "name": name}, {"n": 2, "name": name}, {"n": 3, "name": "y"}])
    query = "SELECT n, ':n 5%' AS text FROM t WHERE name = :name AND n > :least -- :no, isn't"
    event = {"name": name, "n": 2}
    rows, ends, _ = db.ask(query, event, params={"least": "{{ n - 1 }}"})
    assert (rows, ends) == ([{"n": 2, "text": ":n 5%"}], [{**event, "rows": 1}])


@everywhere
def test_a_list_fills_an_in(db):
    db.write([{"n": n} for n in range(3)])
    for test, ids, found in [
        ("IN :ids", [0, 2], [0, 2]),
        ("not in (:ids)", [0, 2], [1]),
        ("IN (:ids)", [], []),
        ("NOT IN (:ids)", [], [0, 1, 2]),
        ("IN (:ids, 2)", 1, [1, 2]),
    ]:
        rows = db.rows(f"SELECT n FROM t WHERE n {test} ORDER BY n", {"ids": ids})
        assert [row["n"] for row in rows] == found


@on_servers
def test_a_time_is_bound_as_its_instant(db):
    noon = datetime(2026, 3, 1, 12, tzinfo=UTC)
    db.write([{"at": noon}])
    event = {"at": noon.astimezone(timezone(timedelta(hours=-8)))}
    [row] = db.rows("SELECT at FROM t WHERE at = :at", event)
    assert row == {"at": noon}
    assert type(row["at"].tzinfo) is timezone


@everywhere
def test_no_rows_still_end_and_statements_commit(db):
    assert db.ask("CREATE TABLE t (n INTEGER)") == ([], [{"rows": 0}], [])
    assert db.ask("SELECT n FROM t") == ([], [{"rows": 0}], [])
    assert db.rows("INSERT INTO t VALUES (:n);", {"n": 1}) == []
    assert db.rows("INSERT INTO t VALUES (2) RETURNING n") == [{"n": 2}]
    db.rows("ANALYZE TABLE t" if db.kind == "mysql" else "VACUUM")
    assert db.sql("SELECT n FROM t ORDER BY n") == [(1,), (2,)]


@everywhere
def test_rows_carry_chosen_fields_and_no_name_is_overwritten(db):
    db.write([{"n": 1}])
    event = {"day": "monday", "n": 5}
    assert db.rows("SELECT n FROM t", event, carry="day") == [{"n": 1, "day": "monday"}]
    [failed] = db.ask("SELECT n FROM t", event, carry=["n"])[2]
    assert 'a column and a carried field named "n"' in failed["error"]
    [failed] = db.ask(f"SELECT n, n FROM ({counting(4)}) numbers")[2]
    assert '2 columns named "n"' in failed["error"]


@only_on("postgres")
def test_postgres_values_become_event_values(db):
    uuid = "123e4567-e89b-12d3-a456-426614174000"
    query = (
        "SELECT :id::uuid AS id, 'hi'::bytea AS data, '09:30'::time AS clock, $$:x$$ AS text,"
        " ARRAY['2026-03-01'::timestamp] AS times, '{{1}}'::int[] AS grid, '90s'::interval AS took"
    )
    expected = {"id": uuid, "data": b"hi", "clock": "09:30:00", "text": ":x", "grid": [[1]]}
    expected |= {"times": [datetime(2026, 3, 1, tzinfo=UTC)], "took": timedelta(seconds=90)}
    assert db.rows(query, {"id": uuid}) == [expected]


@on_servers
def test_a_failure_part_way_emits_no_row_and_quotes_no_parameter(db):
    db.sql("CREATE TABLE t (n INTEGER)")
    [failed] = db.ask("INSERT INTO t VALUES (:x)", {"x": "private"})[2]
    assert "integer" in failed["error"]
    assert "private" not in failed["error"]
    twice = "(SELECT n FROM (SELECT 1 AS n UNION SELECT 2) two WHERE n <= numbers.n - 2998)"
    rows, ends, failed = db.ask(f"SELECT n, {twice} AS x FROM ({counting(4)}) numbers")
    assert (rows, ends, len(failed)) == ([], [], 1)


@everywhere
def test_many_rows_take_little_memory(db, tmp_path):
    db.write([{"n": 0}])
    query = f"SELECT n, '{'x' * 4000}' AS text FROM ({counting(4)}) a, (SELECT 1 UNION SELECT 2) b"
    units = {"Go": Tick(), "Ask": SqlQuery(url=db.url, query=query)}
    flow = flow_of("Go -> Ask", settings={"folder": tmp_path}, **units)
    seen = []
    flow.observe("Ask.out").subscribe(lambda row: seen.append(row["n"]))
    flow.observe("Ask.end").subscribe(seen.append)
    tracemalloc.start()
    try:
        flow.run()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert seen.pop() == {"rows": 20_000}
    assert sorted(seen) == sorted([*range(10_000)] * 2)
    assert peak < 40_000_000  # the rows add up to twice that


@everywhere
def test_a_timeout_stops_the_statement(db):
    db.write([{"n": 0}])
    slow = f"UPDATE t SET n = (SELECT max(n) FROM ({counting(9)}) a)"
    [failed] = db.ask(slow, timeout="300ms")[2]
    assert failed["exception"] == "TimeoutError"
    running = {
        "postgres": "SELECT 1 FROM pg_stat_activity WHERE state = 'active' AND query LIKE 'UPD%'",
        "mysql": "SELECT 1 FROM information_schema.processlist WHERE info LIKE 'UPD%'",
        "sqlite": "BEGIN IMMEDIATE",
    }
    eventually(lambda: db.sql(running[db.kind]) == [])
    assert db.sql("SELECT n FROM t") == [(0,)]


@only_on("sqlite")
def test_a_missing_file_or_field_is_named(db):
    assert "there is no SQLite file" in db.ask("SELECT 1")[2][0]["error"]
    assert not db.path.exists()
    db.write([{"n": 0}])
    assert "the query has :x, which is neither" in db.ask("SELECT :x")[2][0]["error"]


def test_templates_in_the_query_are_refused_with_advice():
    with pytest.raises(FlowError, match=r'"params": \{"value": "\{\{ id \}\}"\}'):
        Flow().add("Q", SqlQuery(query="SELECT * FROM t WHERE id = '{{ id }}'")).check()


def test_a_dry_run_shows_the_query_and_ends(tmp_path, capsys):
    units = {"Go": Tick(fields={"n": 1}), "Ask": SqlQuery(query="SELECT :n", url="#{env:UNSET}")}
    flow_of("Go -> Ask", settings={"folder": tmp_path}, **units).run(dry_run=True)
    shown = from_json(capsys.readouterr().out)
    assert shown == {"unit": "Ask", "query": "SELECT :n", "params": {"n": 1}}


@pytest.mark.parametrize(
    ("settings", "seconds"),
    [({}, None), ({"timeout": "30s"}, 30), ({"url": "postgresql://127.0.0.1/db"}, 30)],
)
def test_only_a_server_has_a_timeout_by_default(settings, seconds):
    for unit in (SqlQuery(query="SELECT 1", **settings), TableSink(table="t", **settings)):
        assert unit.seconds_per_attempt() == seconds


@everywhere
@pytest.mark.parametrize("spell", [int, lambda n: f"{n}' %s \\ ? :x é"], ids=["numbers", "texts"])
def test_a_list_may_be_longer_than_a_statement_has_markers(db, spell):
    db.write([{"x": spell(n)} for n in (-1, 5, 69_999)])
    event = {"ids": [spell(n) for n in range(70_000)]}
    query = "SELECT count(*) AS n FROM t WHERE x IN (:ids)"
    assert db.rows(query, event) == [{"n": 2}]


@everywhere
def test_a_long_list_finds_what_a_short_one_does(db):
    noon = datetime(2026, 3, 1, 12, tzinfo=UTC)
    event = {"at": noon, "day": noon.date(), "f": 0.1 + 0.2, "b": b"\0'", "yes": True, "n": -1}
    db.write([event])
    for name, value in event.items():
        for length in (1, 1001):
            query = f"SELECT n FROM t WHERE {name} IN (:values)"
            assert db.rows(query, {"values": [None] * length + [value]}) == [{"n": -1}], name


@only_on("mysql")
def test_mysql_says_why_it_cannot_answer(db):
    [(packet,)] = db.sql("SELECT @@max_allowed_packet")
    [failed] = db.ask("SELECT 1 IN (:ids)", {"ids": ["x" * 1000] * (packet // 1000)})[2]
    assert "max_allowed_packet" in failed["error"]
    db.sql("CREATE PROCEDURE one() SELECT 1 AS n")
    db.sql("CREATE PROCEDURE two() BEGIN SELECT 1 AS n; SELECT 2 AS n; END")
    assert db.rows("CALL one()") == [{"n": 1}]
    assert "several sets of rows" in db.ask("CALL two()")[2][0]["error"]


TIMES = [
    *("2026-03-03 23:00:00", "2026-03-04T00:00:00+01:00", "2026-03-03T23:00:00.000001Z"),
    *("2026-03-03 22:59:59.999", "2026-03-04", "2026-03-04 12:00", "2026-03-05T12:59:00+14:00"),
    *("2026-03-04T23:00:00Z", "2026-03-05 12:00:00", "2026-03-03T11:30:00-12:00", "9999-12-31"),
]


@only_on("sqlite")
@pytest.mark.parametrize(
    ("test", "holds"),
    [
        ("at >= :a AND at < :b", lambda at, a, b: a <= at < b),
        ('(t.at>:a) and "at"<=:b -- at < :a', lambda at, a, b: a < at <= b),
        (":a <= at AND :b > at", lambda at, a, b: a <= at < b),
        ("at BETWEEN :a AND :b", lambda at, a, b: a <= at <= b),
        ("at NOT BETWEEN :a AND :b", lambda at, a, b: not a <= at <= b),
        ("NOT (at < :a OR at >= :b)", lambda at, a, b: a <= at < b),
        ("NOT at >= :a", lambda at, a, b: at < a),
        ("at = :a OR at == :b", lambda at, a, b: at in (a, b)),
        ("at <> :a AND at != :b", lambda at, a, b: at not in (a, b)),
        ("coalesce(at, '') < :a", lambda at, a, b: at < a),
        ("at IN (:both)", lambda at, a, b: at in (a, b)),
        ("at NOT IN :both", lambda at, a, b: at not in (a, b)),
        ("at < :last", lambda at, a, b: True),
        ("julianday(at) < julianday(:a)", lambda at, a, b: at < a),
    ],
)
@pytest.mark.parametrize("spell", [lambda time: time, datetime.isoformat], ids=["time", "text"])
def test_sqlite_compares_times_by_instant(db, test, holds, spell):
    db.sql("CREATE TABLE t (at DATETIME)")
    db.sql("CREATE INDEX by_time ON t (at)")
    db.write([{"at": text} for text in TIMES])
    a, b = instant("2026-03-04T00:00+01:00"), instant("2026-03-05T00:00+01:00")
    event = {"a": spell(a), "b": spell(b), "both": [spell(a), spell(b)]}
    event["last"] = spell(instant("9999-12-31T12:00Z"))
    found = {row["at"] for row in db.rows(f"SELECT at FROM t WHERE {test}", event)}
    assert found == {text for text in TIMES if holds(instant(text), a, b)}


@only_on("sqlite")
def test_sqlite_still_uses_an_index_to_compare_times(db):
    db.sql("CREATE TABLE t (at DATETIME PRIMARY KEY, n)")
    query = "EXPLAIN QUERY PLAN SELECT n FROM t WHERE at >= :a AND at < :a"
    [step] = db.rows(query, {"a": instant("2026-03-04")})
    assert "(at>? AND at<?)" in step["detail"]


@on_servers
@pytest.mark.parametrize("index", ["", "PRIMARY KEY"])
def test_the_offset_of_a_time_in_text_is_never_ignored(db, index):
    declared = "timestamp" if db.kind == "postgres" else "DATETIME"
    db.sql(f"CREATE TABLE t (at {declared} {index}, note TEXT)")
    text = "2026-03-04T00:00:00+01:00"
    db.write([{"at": "2026-03-03T23:30:00Z", "note": text}])
    assert db.rows("SELECT note FROM t WHERE note = :a", {"a": text}) == [{"note": text}]
    query = "SELECT note FROM t WHERE at >= :a AND 1 = :n"
    rows, _, failed = db.ask(query, {"a": text, "n": 1})
    if db.kind == "mysql":
        assert "instant(" in failed[0]["error"]
        rows = db.rows(query, {"a": text, "n": 1}, params={"a": "{{ instant(a) }}"})
    assert rows == db.rows(query, {"a": "2026-03-03T23:00:00Z", "n": 1}) == [{"note": text}]
    assert "absent" in db.ask("SELECT absent FROM t WHERE at = :a", {"a": text})[2][0]["error"]
