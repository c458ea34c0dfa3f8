"""`cursor` on SqlQuery. tests/units/network/test_http_cursor.py has what differs on Http."""

from collections import Counter
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowkit import FlowError
from flowkit.testing import Bench
from flowkit_units import SqlQuery, Tick
from tests.cli.helpers import cli
from tests.parts import Echo, collect, flow_of, ns, write_flow
from tests.recovery.breakable import FETCH, HOURS, TWO_DAYS, Breakable
from tests.units.sql.databases import Place, everywhere, only_on

NEW = "SELECT * FROM t WHERE v >= :cursor"
on_sqlite = only_on("sqlite")


def reader(db, query=NEW, **more):
    return SqlQuery(url=db.url, query=query, **{"cursor": "v", "cursor_start": 0, **more})


def poll(bench, event=None):
    bench.send("in", event or {})
    assert bench.take("error") == []
    return sorted(ns(bench.take("out")))


def utc(hour):
    return datetime(2026, 3, 1, hour, tzinfo=UTC)


@everywhere
@pytest.mark.parametrize(
    ("start", "low", "middle", "high"),
    [
        (0, 9, 10, 11),
        (0, 0.1, 0.2, 0.30000000000000004),
        (0, Decimal("9.50"), Decimal("10.25"), Decimal("10.75")),
        ("", "ab", "b", "ba"),
        ("2026-01-01", utc(1), utc(2), utc(2).replace(microsecond=1)),
        ("2026-01-01", date(2026, 3, 1), date(2026, 3, 2), date(2026, 3, 10)),
    ],
)
def test_each_row_comes_once_whatever_the_type_and_the_order(db, start, low, middle, high):
    db.write([{"n": 0, "v": middle}, {"n": 1, "v": low}, {"n": 2, "v": middle}])
    with Bench(reader(db, cursor_start=start)) as bench:
        assert (poll(bench), poll(bench)) == ([0, 1, 2], [])
        db.write([{"n": 3, "v": middle}])
        bench.restart()
        assert (poll(bench), poll(bench)) == ([3], [])
        db.write([{"n": 4, "v": high}, {"n": 5, "v": middle}])
        assert (poll(bench), poll(bench)) == ([4, 5], [])
        assert [end["rows"] for end in bench.take("end")] == [3, 0, 1, 0, 2, 0]


@on_sqlite
def test_times_in_text_go_by_instant(db):
    noon = ["2026-03-01T14:00:00+02:00", "2026-03-01T12:00:00Z"]
    db.write([{"n": n, "v": v} for n, v in enumerate([*noon, "2026-03-01T15:00:00+09:00"])])
    with Bench(reader(db, cursor_start="2026-01-01")) as bench:
        assert (poll(bench), poll(bench)) == ([0, 1, 2], [])
        assert bench.status()["cursor"] in noon


@settings(max_examples=25)
@given(st.lists(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 2)), max_size=4), max_size=5))
def test_equal_rows_and_ties_each_come_once(tmp_path_factory, rounds):
    db, value = Place("sqlite", tmp_path_factory.mktemp("db")), 0
    db.sql("CREATE TABLE t (n, v)")
    with Bench(reader(db, f"{NEW} ORDER BY n DESC", carry="tick")) as bench:
        for tick, added in enumerate(rounds):
            for step, n in added:
                db.sql(f"INSERT INTO t VALUES ({n}, {(value := value + step)})")
            assert Counter(poll(bench, {"tick": tick})) == Counter(n for _, n in added)


@on_sqlite
def test_a_row_that_changes_at_the_same_value_comes_again(db):
    db.write([{"n": 0, "v": 5}])
    with Bench(reader(db)) as bench:
        poll(bench)
        db.sql("UPDATE t SET n = 1")
        assert (poll(bench), poll(bench)) == ([1], [])


@on_sqlite
def test_null_and_lower_values_pass_and_move_nothing(db):
    db.write([{"n": 0, "v": None}, {"n": 1, "v": 5}, {"n": 2, "v": 4}])
    query = "SELECT * FROM t WHERE :cursor IS NULL OR v IS NULL OR v >= :cursor - 1"
    with Bench(reader(db, query, cursor_start=None)) as bench:
        assert (poll(bench), poll(bench), bench.status()["cursor"]) == ([0, 1, 2], [0, 2], 5)


@on_sqlite
def test_queued_calls_and_kills_in_mid_result_repeat_no_row(db):
    db.write([{"n": n, "v": n // 1500} for n in range(2600)])
    read = reader(db, concurrency=3)
    slow, limits = Echo(rate_limit="100/s"), {"limits": {"queued_events": 100}}
    with Bench(flow_of("Read -> Slow", Read=read, Slow=slow, settings=limits)) as bench:
        bench.send("Read.in", {}, {}, {})
        assert bench.status("Read")["cursor"] == 0
        for _ in range(4):
            bench.restart()
            bench.advance("8s")
        assert ns(bench.take("Slow.out")) == list(range(2600))
        assert [end["rows"] for end in bench.take("Read.end")] == [2600, 0, 0]


@on_sqlite
def test_each_key_has_a_cursor(db):
    db.write([{"n": 0, "shop": "a", "v": 9}, {"n": 1, "shop": "b", "v": 1}])
    with Bench(reader(db, f"{NEW} AND shop = :shop", cursor_key="shop")) as bench:
        assert [poll(bench, {"shop": shop}) for shop in "abab"] == [[0], [1], [], []]
        bench.send("in", {})
        assert 'no "shop" for "cursor_key"' in bench.take("error")[0]["error"]


@on_sqlite
def test_an_edit_keeps_the_cursor_unless_it_names_another_field(db):
    db.write([{"n": 0, "v": 7}, {"n": 1, "v": 8}])
    with Bench(reader(db)) as bench:
        poll(bench)
        bench.restart(edited=reader(db, f"{NEW} ORDER BY v", cursor_start=3))
        assert poll(bench) == []
        bench.restart(edited=reader(db, "SELECT * FROM t WHERE n >= :cursor", cursor="n"))
        assert (poll(bench), poll(bench)) == ([0, 1], [])


@on_sqlite
@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("SELECT v AS vv FROM t WHERE v >= :cursor", 'no field "v", which "cursor" names. Did'),
        ("SELECT 'soon' AS v UNION ALL SELECT v FROM t WHERE v >= :cursor", "put in order"),
    ],
)
def test_a_row_without_a_usable_value_fails_the_call(db, query, said):
    db.write([{"v": 1}])
    rows, _, [failure] = db.ask(query, cursor="v", cursor_start=0)
    assert rows == []
    assert said in failure["error"]


@on_sqlite
def test_a_limit_that_ties_fill_is_a_failure_and_not_a_silent_stop(db):
    db.write([{"n": n, "v": v} for n, v in enumerate([1, 2, 3, 3, 4])])
    with Bench(reader(db, f"{NEW} ORDER BY v, n LIMIT 2")) as bench:
        assert [poll(bench) for _ in range(3)] == [[0, 1], [2], [3]]
        bench.send("in", {})
        assert "Raise the limit" in bench.take("error")[0]["error"]


@on_sqlite
def test_the_cursor_lasts_across_runs_until_fresh(db, state_url):
    def run(**options):
        flow = flow_of("Go -> Read", Go=Tick(), Read=reader(db))
        rows = collect(flow, "Read.out")
        assert flow.run(state=state_url, **options).finished
        return ns(rows)

    db.write([{"n": 0, "v": 1}])
    assert (run(), run()) == ([0], [])
    db.write([{"n": 1, "v": 1}])
    assert (run(), run(fresh=True)) == ([1], [0, 1])


def copying(db, folder, first):
    read = {"type": "SqlQuery", "url": db.url, "query": NEW, "cursor": "v", "cursor_start": 0}
    out = {"type": "Sink", "path": "out.jsonl"}
    return Breakable(
        folder, "Go -> Read -> Fetch -> Out", Go=first, Read=read, Fetch=FETCH, Out=out
    )


@on_sqlite
def test_failures_never_rewind_it_and_replays_mend_them(db, tmp_path):
    flow = copying(db, tmp_path, {"type": "Tick"})
    db.sql("CREATE TABLE other (x)")
    flow("run", code=1)
    db.write([{"counter": n, "v": n} for n in range(3)])
    flow("run", broken={1}, code=1)
    db.write([{"counter": 3, "v": 3}])
    flow("errors", "--replay")
    flow("run")
    assert (sorted(row["v"] for row in flow.rows()), flow.letters()) == ([0, 1, 2, 3], [])


@on_sqlite
def test_due_launches_share_it_and_a_dry_run_leaves_it(db, tmp_path):
    flow = copying(db, tmp_path, HOURS)
    for n in range(3):
        db.write([{"counter": n, "v": 1}])
        cli("run", flow.path, "--due", "--dry-run")
        flow("run", "--due")
        flow("trigger")
        flow("run", "--due")
    assert [row["counter"] for row in flow.rows()] == [0, 1, 2]


@on_sqlite
def test_a_rerun_and_a_backfill_are_refused_with_ways_out_that_work(db, tmp_path):
    db.write([{"counter": 0, "v": 1}])
    once = copying(db, tmp_path / "once", {"type": "Tick"})
    once("run")
    assert "--skip Read" in once("rerun", "--from", "2000-01-01", "--to", "2100-01-01", code=2)
    hourly = copying(db, tmp_path / "hourly", HOURS)
    assert "cursor only moves forward" in hourly("backfill", *TWO_DAYS, code=2)
    hourly("backfill", *TWO_DAYS, "--skip", "Read")
    assert (len(once.rows()), hourly.rows()) == (1, [])
    hourly("backfill", *TWO_DAYS, "--force", "--fresh")
    assert len(hourly.rows()) == 1


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ({"query": "SELECT * FROM t"}, "WHERE v >= :cursor"),
        ({"cursor_start": None}, "no row is >= null"),
        ({"cursor": None}, 'no use without "cursor"'),
    ],
)
def test_a_cursor_that_cannot_work_is_a_load_problem(more, said):
    with pytest.raises(FlowError, match=said):
        Bench(SqlQuery(**{"query": NEW, "cursor": "v", "cursor_start": 0, **more}))


@pytest.mark.parametrize(
    ("query", "said"),
    [("SELECT * FROM t WHERE v > :cursor", "Write >="), (f"{NEW} LIMIT 5", "ORDER BY v")],
)
def test_a_query_that_could_miss_rows_gets_a_warning(tmp_path, query, said):
    read = {"type": "SqlQuery", "query": query, "cursor": "v", "cursor_start": 0}
    units = {"Go": {"type": "Tick"}, "Read": read}
    path = write_flow(tmp_path, {"units": units, "links": ["Go -> Read"]})
    assert said in cli("check", path).output
