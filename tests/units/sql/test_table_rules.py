"""Keys, constraints and triggers of tables that flowkit did not make."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from flowkit.testing import Bench
from flowkit_units import TableSink
from tests.units.sql.databases import everywhere, only_on

EVENTS = [{"id": 1, "x": 1}, {"id": 2, "x": 9}, {"id": 3, "x": 1}, {"id": 4, "x": 9}]
PARENT = "CREATE TABLE p (id INTEGER PRIMARY KEY);; INSERT INTO p VALUES (1);; "
PLAIN = "CREATE TABLE t (id INTEGER PRIMARY KEY, x INTEGER);; "


def with_rule(rule):
    return f"CREATE TABLE t (id INTEGER PRIMARY KEY, x INTEGER, {rule})"


def postgres_trigger(action):
    return (
        f"{PLAIN}CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS"
        f" $$ BEGIN IF NEW.x = 9 THEN {action}; END IF; RETURN NEW; END $$;;"
        " CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()"
    )


@pytest.mark.parametrize("key", [[], "id"])
@pytest.mark.parametrize(
    ("db", "schema"),
    [
        *[
            (kind, schema)
            for kind in ("sqlite", "postgres", "mysql")
            for schema in (
                PARENT + with_rule("FOREIGN KEY (x) REFERENCES p (id)"),
                with_rule("CHECK (x < 9)"),
            )
        ],
        *[
            (kind, PARENT + with_rule("FOREIGN KEY (X) REFERENCES p DEFERRABLE INITIALLY DEFERRED"))
            for kind in ("sqlite", "postgres")
        ],
        *[
            (
                "sqlite",
                f"{PLAIN}CREATE TRIGGER g BEFORE INSERT ON t WHEN NEW.x = 9"
                f" BEGIN SELECT RAISE({action}, 'no'); END",
            )
            for action in ("ABORT", "FAIL", "ROLLBACK")
        ],
        ("sqlite", with_rule("CHECK (json(CASE x WHEN 9 THEN '{' ELSE '1' END))")),
        ("postgres", postgres_trigger("RAISE 'no' USING ERRCODE = 'ZZ001'")),
        ("postgres", postgres_trigger("RAISE insufficient_privilege")),
        (
            "postgres",
            "CREATE TABLE t (id INTEGER, x INTEGER) PARTITION BY LIST (x);;"
            " CREATE TABLE one PARTITION OF t FOR VALUES IN (1)",
        ),
        (
            "mysql",
            "CREATE TABLE t (id INTEGER, x INTEGER)"
            " PARTITION BY LIST (x) (PARTITION a VALUES IN (1))",
        ),
        (
            "mysql",
            f"{PLAIN}CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW"
            " IF NEW.x = 9 THEN SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = 30001; END IF",
        ),
        *[
            (
                kind,
                "CREATE TABLE u (id INTEGER, x INTEGER);;"
                " CREATE VIEW t AS SELECT * FROM u WHERE x < 9 WITH CHECK OPTION",
            )
            for kind in ("postgres", "mysql")
        ],
    ],
    indirect=["db"],
)
def test_a_row_that_breaks_a_rule_fails_alone(db, schema, key):
    for statement in schema.split(";;"):
        db.sql(statement)
    assert [event["id"] for event in db.write(EVENTS, key=key)] == [2, 4]
    assert db.sql("SELECT id FROM t ORDER BY id") == [(1,), (3,)]


@only_on("postgres")
def test_a_row_that_a_security_policy_refuses_fails_alone(db):
    user = f"user_{time.monotonic_ns()}"
    db.sql(
        f"CREATE TABLE t (id int, x int); CREATE ROLE {user}; GRANT ALL ON t TO {user};"
        " ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY small ON t USING (x < 9)"
    )
    db.url += f"?options=-c+role%3D{user}"
    assert [event["id"] for event in db.write(EVENTS)] == [2, 4]


@only_on("postgres")
def test_a_rule_that_is_added_while_the_flow_runs_is_followed(db):
    db.sql("CREATE TABLE t (id int, x int); CREATE TABLE u (id int)")
    with Bench(TableSink(table="t", url=db.url)) as bench:
        bench.send("in", *EVENTS)
        db.sql("CREATE RULE r AS ON INSERT TO t DO INSTEAD INSERT INTO u VALUES (NEW.id)")
        bench.send("in", *EVENTS)
    assert db.sql("SELECT (SELECT count(*) FROM t), (SELECT count(*) FROM u)") == [(4, 4)]


@only_on("sqlite")
def test_sqlite_foreign_keys_bind_queries_too_unless_turned_off(db):
    db.sql("CREATE TABLE p (id INTEGER PRIMARY KEY)")
    db.sql("CREATE TABLE t (x REFERENCES p DEFERRABLE INITIALLY DEFERRED)")
    assert "FOREIGN KEY" in db.ask("INSERT INTO t VALUES (9)")[2][0]["error"]
    db.url += "?foreign_keys=off"
    assert db.write([{"x": 9}]) == []


@everywhere
def test_a_field_for_a_computed_column_fails_alone(db):
    db.sql("CREATE TABLE t (id INTEGER, twice INTEGER GENERATED ALWAYS AS (id * 2) STORED)")
    [failed] = db.write([{"id": 1}, {"id": 2, "twice": 5}, {"id": 3}])
    assert 'computes the column "twice"' in failed["error"]
    assert db.sql("SELECT * FROM t ORDER BY id") == [(1, 2), (3, 6)]


@only_on("postgres")
def test_an_identity_key_takes_new_ids_and_does_not_give_them_out_again(db):
    db.sql("CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, x int)")
    db.sql("INSERT INTO t (x) VALUES (0)")
    assert db.write([{"id": 1, "x": 1}, {"id": 2, "x": 2}], [{"id": 1, "x": 3}], key="id") == []
    assert [event["id"] for event in db.write([{"x": 4}, {"id": 9, "x": 5}])] == [9]
    assert db.sql("SELECT * FROM t ORDER BY id") == [(1, 3), (2, 2), (3, 4)]


@pytest.mark.parametrize(
    ("db", "schema"),
    [
        *[
            (kind, f"CREATE TABLE t (id {declared}, a INTEGER, b INTEGER)")
            for kind in ("sqlite", "postgres", "mysql")
            for declared in ("INTEGER", "INTEGER PRIMARY KEY", "VARCHAR(9) UNIQUE")
        ],
        *[
            ("postgres", f"CREATE TABLE t (id {declared}, a int, b int){more}")
            for declared, more in [
                ("int PRIMARY KEY DEFERRABLE", ""),
                ("int UNIQUE DEFERRABLE INITIALLY DEFERRED", "; CREATE UNIQUE INDEX ON t (id)"),
                ("int GENERATED ALWAYS AS IDENTITY", ""),
                ("int GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY", ""),
                ("int", "; CREATE UNIQUE INDEX ON t (id) INCLUDE (a)"),
                ("int", "; CREATE UNIQUE INDEX ON t (id) WHERE a > 5"),
                ("int", "; CREATE UNIQUE INDEX ON t (id, (a + 1))"),
                ("int PRIMARY KEY", "; CREATE RULE r AS ON UPDATE TO t DO ALSO NOTIFY t"),
            ]
        ],
        ("mysql", "CREATE TABLE t (id INTEGER AUTO_INCREMENT PRIMARY KEY, a INTEGER, b INTEGER)"),
        ("sqlite", "CREATE TABLE t (id INTEGER PRIMARY KEY, a, b) WITHOUT ROWID"),
    ],
    indirect=["db"],
)
def test_upserts_do_what_updating_a_dict_does_whatever_the_index(db, schema):
    db.sql(schema)
    rng, expected = random.Random(1), {}
    shapes = ["ab"] * 6 + ["a", "b", ""]
    events = [
        {"id": rng.randrange(12), **{name: rng.randrange(9) for name in rng.choice(shapes)}}
        for _ in range(80)
    ]
    for event in events:
        expected.setdefault(event["id"], {"a": None, "b": None}).update(event)
    assert db.write(events[:1], events[1:50], events[50:], key="id") == []
    stored = [{"id": int(id), "a": a, "b": b} for id, a, b in db.sql("SELECT * FROM t")]
    assert sorted(stored, key=lambda row: row["id"]) == [expected[id] for id in sorted(expected)]


@only_on("postgres", "mysql")
def test_a_key_of_single_floats_finds_its_row(db):
    db.sql("CREATE TABLE t (id FLOAT4, x INTEGER)")
    assert db.write([{"id": 0.1, "x": 1}, {"id": 0.1, "x": 2}], key="id") == []
    assert db.sql("SELECT x FROM t") == [(2,)]


@only_on("mysql")
def test_an_index_on_a_prefix_does_not_merge_rows(db):
    db.sql("CREATE TABLE t (id VARBINARY(9), x INTEGER, UNIQUE (id(2)))")
    failed = db.write([{"id": "abc", "x": 1}, {"id": "abd", "x": 2}], key="id")
    assert ([event["x"] for event in failed], db.sql("SELECT x FROM t")) == ([2], [(1,)])


@only_on("mysql")
def test_a_key_that_the_character_set_lacks_fails_alone(db):
    db.sql("CREATE TABLE t (id VARCHAR(9) PRIMARY KEY) CHARSET utf8mb3")
    failed = db.write([{"id": "a"}, {"id": "😀"}, {"id": "c"}], key="id")
    assert [event["id"] for event in failed] == ["😀"]


@everywhere
def test_several_flows_insert_a_key_once_without_an_index(db):
    db.sql("CREATE TABLE t (id INTEGER, x INTEGER)")
    batches = [[{"id": n, "x": 0} for n in range(at, at + 50)] for at in range(0, 200, 50)]
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda _: db.write(*batches, key="id"), range(3))) == [[]] * 3
    assert db.sql("SELECT count(*) FROM t") == [(200,)]
