"""In every column type, a value arrives equal or leaves by `error`, and fails no other."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import chain, cycle

import pytest

from tests.units.sql import type_cases
from tests.units.sql.databases import KINDS, Place, everywhere, on_servers, only_on
from tests.units.sql.type_cases import BLOB, NOON, Read

TABLES = [
    ("postgres", type_cases.POSTGRES, ""),
    ("mysql", type_cases.MYSQL, ""),
    ("sqlite", type_cases.SQLITE, ""),
    ("sqlite", type_cases.SQLITE_STRICT, "STRICT"),
]


@pytest.fixture(scope="module")
def places():
    return {}


@pytest.fixture
def shared(request, places, tmp_path):
    """One database of each kind for all of its cases, as making one is slow."""
    kind = request.param
    server = None if kind == "sqlite" else request.getfixturevalue(f"{kind}_server")
    if kind not in places:
        places[kind] = Place(kind, tmp_path, server)
        if kind == "postgres":
            places[kind].sql(type_cases.POSTGRES_SETUP)
    for table in ("t", "copied"):
        places[kind].sql(f"DROP TABLE IF EXISTS {table}")
    return places[kind]


@pytest.mark.parametrize(
    ("shared", "case", "options"),
    [
        pytest.param(kind, case, options, id=f"{kind} {case.declared} {options}".strip())
        for kind, cases, options in TABLES
        for case in cases
    ],
    indirect=["shared"],
)
def test_a_column_keeps_a_value_or_refuses_it_alone(shared, case, options):
    for table in ("t", "copied"):
        shared.sql(f"CREATE TABLE {table} (n INTEGER, x {case.declared}) {options}")
    kept = [each if isinstance(each, Read) else Read(each, each) for each in case.kept]
    sent = [*case.refused[:1], *[each.sent for each in kept], *case.refused[1:]]
    failed = shared.write([{"n": n, "x": x} for n, x in enumerate(sent)])
    assert [event["n"] for event in failed] == [0, *range(len(kept) + 1, len(sent))], failed
    rows = shared.rows("SELECT * FROM t ORDER BY n")
    assert [row["x"] for row in rows] == [each.read for each in kept]

    # What was read can be written again, and the database itself sees no difference.
    assert shared.write(rows, table="copied") == []
    raw = {"postgres": "concat(x)", "mysql": "hex(concat(x))", "sqlite": "quote(x)"}[shared.kind]
    if "interval" not in case.declared:  # there "1 day -1 hour" and "23 hours" are equal
        original, copied = (
            shared.sql(f"SELECT {raw} FROM {t} ORDER BY n") for t in ("t", "copied")
        )
        assert copied == original
    assert shared.rows("SELECT * FROM copied ORDER BY n") == rows


@pytest.mark.parametrize("key", [[], "n"])
@pytest.mark.parametrize("shared", ["postgres", "mysql"], indirect=True)
def test_each_value_is_kept_by_the_quickest_way_that_it_allows(shared, key):
    """One value that JSON cannot spell has its whole batch sent another way, so each goes alone."""
    cases = type_cases.POSTGRES if shared.kind == "postgres" else type_cases.MYSQL
    columns = "".join(f", c{n} {case.declared}" for n, case in enumerate(cases))
    shared.sql(f"CREATE TABLE t (n INTEGER PRIMARY KEY{columns})")
    kept = [
        (f"c{n}", each if isinstance(each, Read) else Read(each, each))
        for n, case in enumerate(cases)
        for each in case.kept
    ]
    pairs = [
        [{"n": 2 * n + twin, name: each.sent} for twin in (0, 1)]
        for n, (name, each) in enumerate(kept)
    ]
    assert shared.write(*pairs, key=key) == []
    rows = shared.rows("SELECT * FROM t ORDER BY n")[1::2]
    for (name, each), row in zip(kept, rows, strict=True):
        assert row[name] == each.read, cases[int(name[1:])].declared


@everywhere
@pytest.mark.parametrize("key", [[], "n"])
def test_text_and_numbers_that_look_like_syntax_stay_as_they_are(db, key):
    texts = [
        "null",
        "NULL",
        "",
        "\\N",
        "\\.",
        '"',
        '""',
        '\\"',
        "\\",
        "\\n",
        "a,b",
        "],[",
        "[",
        "]",
    ]
    texts += ["),(", "{a}", "'", "%s", " a ", "é😀\u2028\x7f", "a\nb", "]\n[", "\t\r\x1a", None]
    numbers = [0.1 + 0.2, 1e-320, 1.7976931348623157e308, 1e22, 1e-7, 5, -(2**53), None]
    values = zip(texts, cycle(numbers))
    pairs = [[{"n": 2 * n + i, "s": s, "x": x} for i in (0, 1)] for n, (s, x) in enumerate(values)]
    long = [{"n": 100 + n, "s": "a\n" if n == 1500 else "a", "x": 0.5} for n in range(3000)]
    assert db.write(*pairs, long, key=key) == []
    assert db.rows("SELECT * FROM t ORDER BY n") == [*chain(*pairs), *long]


@only_on("postgres")
def test_times_in_text_go_in_bulk_and_a_bad_one_fails_alone(db):
    db.sql("CREATE TABLE t (n INTEGER, at TIMESTAMPTZ)")
    good = ["2026-03-01T12:00:00Z", "2026-03-01T17:30:00.000000+05:30"]
    bad = ["2026-02-30T12:00:00Z", "2026-03-01T12:00:00.0000001Z", "", "\n".join(good)]
    batches = [[{"n": n, "at": at} for n, at in enumerate([*good, None, x])] for x in bad]
    assert [event["at"] for event in db.write(*batches)] == bad
    assert db.rows("SELECT DISTINCT at FROM t WHERE n < 2") == [{"at": NOON}]


@pytest.mark.parametrize("shared", ["postgres"], indirect=True)
def test_the_cases_cover_every_type_of_postgres(shared):
    columns = [f"c{n} {case.declared}" for n, case in enumerate(type_cases.POSTGRES)]
    shared.sql(f"CREATE TABLE t ({', '.join(columns)})")
    left_out = shared.sql(
        "SELECT typname::text FROM pg_type WHERE typnamespace = 'pg_catalog'::regnamespace"
        " AND typtype IN ('b', 'r', 'm') AND typname NOT LIKE '\\_%'"
        " AND oid NOT IN (SELECT atttypid FROM pg_attribute WHERE attrelid = 't'::regclass)"
    )
    assert left_out  # the server's internal types, for which it takes no input at all
    for n, (name,) in enumerate(left_out):
        shared.sql(f"CREATE TABLE internal_{n} (x {name})")
        assert len(shared.write([{"x": "1"}, {"x": None}], table=f"internal_{n}")) == 1, name


@everywhere
@pytest.mark.parametrize("target", KINDS)
def test_bytes_stay_bytes_from_one_database_to_another(db, target, request, tmp_path):
    server = None if target == "sqlite" else request.getfixturevalue(f"{target}_server")
    other = Place(target, tmp_path, server)
    events = [{"id": b"\0", "data": BLOB}, {"id": b"\0\0", "data": None}]
    assert db.write(events[::-1], key="id") == []
    rows = db.rows("SELECT * FROM t WHERE id IN (:ids)", {"ids": [b"\0", b"\0\0"]})
    assert other.write(rows[1:], rows, table="u", key="id") == []
    assert other.sql("SELECT id, data FROM u ORDER BY id") == [(b"\0", BLOB), (b"\0\0", None)]


@on_servers
def test_a_time_with_no_offset_is_in_flowkits_zone(db, monkeypatch):
    monkeypatch.setenv("FLOWKIT_TIMEZONE", "Asia/Tokyo")
    events = [{"at": NOON}, {"at": "2026-03-01T21:00:00"}, {"at": "2026-03-01 12:00Z"}]
    assert db.write(events) == []
    assert db.rows("SELECT at FROM t") == [{"at": NOON}] * 3


@only_on("postgres")
def test_a_servers_own_styles_change_no_value(db):
    styles = {"DateStyle": "'SQL, DMY'", "IntervalStyle": "sql_standard", "bytea_output": "escape"}
    for name, value in (styles | {"extra_float_digits": -3, "timezone": "'Asia/Tokyo'"}).items():
        db.sql(f"ALTER DATABASE {db.url.rpartition('/')[2]} SET {name} = {value}")
    event = {"at": NOON, "day": NOON.date(), "took": -timedelta(1, 5), "x": 0.1 + 0.2, "b": BLOB}
    assert db.write([event]) == []
    assert db.rows("SELECT * FROM t") == [event]


@only_on("postgres")
def test_a_query_reads_values_that_python_has_no_equal_for(db):
    query = (
        "SELECT ROW(1, 'a') AS record, 'NaN'::numeric AS nan, '0001-01-01 BC'::timestamp AS old,"
        " '[0.12345678901234567890123, 1e400]'::jsonb -> 1 AS big, pg_sleep(0) AS void"
    )
    [row] = db.rows(query)
    assert row.pop("nan").is_nan()
    expected = {"record": "(1,a)", "old": "0001-01-01 00:00:00 BC", "big": Decimal("1e400")}
    assert row == expected | {"void": ""}


@only_on("mysql")
def test_mysql_reads_zero_dates_and_computed_bits(db):
    db.sql("CREATE TABLE t (at DATETIME, flag BIT(1), mask BIT(8))")
    db.sql("INSERT INTO t VALUES ('0000-00-00', 0, 5), ('2026-03-01', 0, 53)")
    midnight = datetime(2026, 3, 1, tzinfo=UTC)
    assert db.rows("SELECT at FROM t") == [{"at": "0000-00-00 00:00:00"}, {"at": midnight}]
    for source in (
        "min({}) AS x FROM t",
        "min({}) AS x FROM t GROUP BY at ORDER BY at",
        "coalesce({}) AS x FROM t",
        "{0} AS x FROM t UNION ALL SELECT {0} FROM t",
        "(SELECT {} FROM t LIMIT 1) AS x",
    ):
        assert db.rows(f"SELECT {source.format('flag')} LIMIT 1")[0]["x"] is False
        assert db.rows(f"SELECT {source.format('mask + 0')} LIMIT 1") == [{"x": 5}]
        rows, _, failed = db.ask(f"SELECT {source.format('mask')} LIMIT 1")
        assert rows == [{"x": 5}] or "Add 0" in failed[0]["error"]
