"""A TableSink writes each event once, wherever its run is cut short."""

import itertools
import logging
from contextlib import contextmanager, suppress

import pytest

from flowkit import Refused, RunError
from flowkit.engine.state.checkpoints import Checkpoints
from flowkit.testing import Bench
from flowkit_units import Scheduler, Sink, TableSink
from tests.parts import Numbers, flow_of, ns
from tests.processes import eventually, json_lines
from tests.servers import PASSWORD
from tests.store.relay import Relay
from tests.units.sql.databases import Place, everywhere, on_servers, only_on

COUNT = 12_000  # the queue is full at 10,000, so there are two batches


class Killed(RunError):
    pass


@contextmanager
def killed_when(condition):
    """Fails the first checkpoint before which the condition holds, as a kill would lose it."""
    real = Checkpoints._write

    def write(*arguments):
        if condition():
            raise Killed("killed")
        real(*arguments)

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        patch.setattr(Checkpoints, "_write", write)
        yield


def loader(db, folder, count=COUNT, **settings):
    return flow_of(
        *("Rows -> Table", "Table.done -> Done", "Table.error -> Failed"),
        settings={"folder": folder},
        Rows=Numbers(count=count, batch=1000),
        Table=TableSink(table="t", **{"url": db.url} | settings),
        Done=Sink(path="done.jsonl"),
        Failed=Sink(path="failed.jsonl"),
    )


def written(db):
    return [n for (n,) in db.sql("SELECT n FROM t ORDER BY n")]


def commits(db):
    return db.sql("SELECT count(*) FROM flowkit_commits")[0][0]


def cut_after_a_write(db, run):
    """Leaves rows in the table of which the last checkpoint does not know."""
    before = len(written(db))
    with killed_when(lambda: len(written(db)) > before):
        run()
        pytest.fail("the run was not cut short")


@everywhere
@pytest.mark.parametrize("settings", [{}, {"concurrency": 2}], ids=["serial", "concurrent"])
def test_whichever_checkpoint_is_lost_each_event_has_one_outcome(db, tmp_path, settings):
    db.sql("CREATE TABLE t (n INTEGER CHECK (n <> 7 AND n <> 11500))")
    good = [n for n in range(COUNT) if n not in (7, 11_500)]
    for lost in itertools.count(1):
        folder, seen, result = tmp_path / str(lost), itertools.count(), None
        state = str(folder / "state.db")
        with killed_when(lambda: next(seen) == lost):  # noqa: B023
            result = loader(db, folder, **settings).run(state=state)
        assert result or loader(db, folder, **settings).run(state=state).finished
        assert written(db) == ns(json_lines(folder / "done.jsonl")) == good
        failed = json_lines(folder / "failed.jsonl")
        assert ns(failed) == [7, 11_500]
        assert all("constraint" in event["error"].lower() for event in failed)
        assert commits(db) == 0
        db.sql("DELETE FROM t")
        if result:
            break


@everywhere
def test_an_upsert_is_not_repeated_over_a_later_change(db, tmp_path):
    db.sql("CREATE TABLE t (n INTEGER PRIMARY KEY)")
    state = str(tmp_path / "state.db")
    cut_after_a_write(db, lambda: loader(db, tmp_path, 50, key="n").run(state=state))
    db.sql("DELETE FROM t WHERE n > 0")
    assert loader(db, tmp_path, 50, key="n").run(state=state).finished
    assert (written(db), len(json_lines(tmp_path / "done.jsonl"))) == ([0], 50)


@everywhere
def test_equal_flows_of_two_stores_do_not_take_each_others_batches_for_their_own(db, tmp_path):
    db.sql("CREATE TABLE t (n INTEGER)")

    def run(name):
        return loader(db, tmp_path / name, 50).run(state=str(tmp_path / name / "state.db"))

    cut_after_a_write(db, lambda: run("a"))
    assert run("b").finished
    assert run("a").finished
    assert (written(db), commits(db)) == (sorted([*range(50)] * 2), 0)


@everywhere
def test_a_fresh_start_writes_everything_and_deletes_what_the_killed_run_recorded(db, tmp_path):
    db.sql("CREATE TABLE t (n INTEGER)")
    settings = {"state": str(tmp_path / "state.db"), "fresh": True}
    for _ in range(3):
        cut_after_a_write(db, lambda: loader(db, tmp_path, 50).run(**settings))
        assert commits(db) == 1
    assert loader(db, tmp_path, 50).run(**settings).finished
    assert (written(db), commits(db)) == (sorted([*range(50)] * 4), 0)


def backfill(db, start, end):
    ticks = Scheduler(cron="@hourly", counter_field="n")
    flow = flow_of("A -> B", A=ticks, B=TableSink(table="t", url=db.url))
    state = str(db.path.with_name("state.db"))
    return flow.backfill(f"2026-01-0{start}", f"2026-01-0{end}", state=state)


@everywhere
def test_a_killed_backfill_is_resumed_after_another_and_before_one_that_overlaps_it(db):
    db.sql("CREATE TABLE t (n INTEGER)")
    cut_after_a_write(db, lambda: backfill(db, 1, 2))
    assert backfill(db, 2, 3).finished
    with pytest.raises(Refused, match="still under way"):
        backfill(db, 1, 3)
    assert backfill(db, 1, 2).finished
    assert backfill(db, 1, 3).finished
    assert (len(written(db)), commits(db)) == (48, 0)


@only_on("sqlite")
def test_a_killed_backfill_is_refused_once_its_ticks_have_been_written_anew(db):
    db.sql("CREATE TABLE t (n INTEGER)")
    cut_after_a_write(db, lambda: backfill(db, 1, 2))
    db.sql("DELETE FROM t")
    assert backfill(db, 1, 3).finished
    with pytest.raises(Refused, match="another run has since written"):
        backfill(db, 1, 2)
    assert backfill(db, 1, 4).finished
    assert len(written(db)) == 72


@everywhere
def test_a_long_run_keeps_few_commits_and_makes_their_table_again(db):
    with Bench(TableSink(table="t", url=db.url)) as bench:
        for n in range(30):
            bench.send("in", {"n": n})
            assert commits(db) <= 10
        db.sql("DROP TABLE flowkit_commits")
        bench.send("in", {"n": 30})
        assert (bench.dead_letters, commits(db)) == ([], 1)
    assert (written(db), commits(db)) == ([*range(31)], 0)


@only_on("sqlite")
def test_without_state_nothing_is_recorded(db, tmp_path):
    assert loader(db, tmp_path, 50).run().finished
    assert db.sql("SELECT name FROM sqlite_master") == [("t",)]


@on_servers
def test_a_commit_whose_reply_is_lost_is_found(db):
    relay = Relay(db.server.port)
    url = db.url.replace(f":{db.server.port}/", f":{relay.port}/")
    url += "?sslmode=disable" if db.kind == "postgres" else "?ssl_disabled=true"
    with Bench(TableSink(table="t", url=url)) as bench:
        bench.send("in", {"n": 1})
        relay.lose_answer_to(b"COMMIT\0" if db.kind == "postgres" else b"\x03COMMIT")
        bench.send("in", {"n": 2}, {"n": "bad"})
        assert relay.struck.is_set()
        assert (ns(bench.take("done")), ns(bench.take("error"))) == ([1, 2], ["bad"])
    relay.close()
    assert written(db) == [1, 2]


@only_on("postgres")
def test_a_batch_in_doubt_is_kept_and_not_failed_while_its_server_is_away(db, tmp_path, free_port):
    db.sql("CREATE TABLE t (n INTEGER)")
    settings = {"state": str(tmp_path / "state.db"), "resume": True}
    cut_after_a_write(db, lambda: loader(db, tmp_path, 50).run(**settings))
    away = db.url.replace(f":{db.server.port}/", f":{free_port}/")
    with pytest.raises(RunError, match="cannot tell whether the last 50 events were written"):
        loader(db, tmp_path, 50, url=away, retry={"delay": "1ms"}).run(**settings)
    assert loader(db, tmp_path, 50).run(**settings).finished
    assert (written(db), json_lines(tmp_path / "failed.jsonl")) == ([*range(50)], [])


def test_a_batch_that_only_awaited_its_retry_is_not_in_doubt(free_port):
    pytest.importorskip("psycopg")
    url = f"postgresql://127.0.0.1:{free_port}/away"
    with Bench(TableSink(table="t", url=url, retry={"max_retries": 1})) as bench:
        bench.send("in", {"n": 1})
        bench.restart(after="1s")
        assert ns(bench.take("error")) == [1]


def test_pgbouncer_changes_nothing(pgbouncer_server, tmp_path):
    db, state = Place("postgres", tmp_path, pgbouncer_server), str(tmp_path / "state.db")
    db.sql("CREATE TABLE t (n INTEGER)")
    cut_after_a_write(db, lambda: loader(db, tmp_path).run(state=state))
    assert loader(db, tmp_path).run(state=state).finished
    assert (written(db), commits(db)) == ([*range(COUNT)], 0)


@on_servers
def test_an_account_that_may_not_keep_commits_is_told_at_launch_what_to_grant(db, caplog):
    name = f"only_{db.url.rpartition('/')[2]}"
    account = name if db.kind == "postgres" else f"{name}@'127.0.0.1'"
    password = "PASSWORD" if db.kind == "postgres" else "IDENTIFIED BY"
    db.sql("CREATE TABLE t (n INTEGER)")
    db.sql(f"CREATE USER {account} {password} '{PASSWORD}'")
    db.sql(f"GRANT INSERT ON t TO {account}")
    sink = TableSink(table="t", url=db.url.replace("tester", name))
    with caplog.at_level(logging.WARNING), Bench(sink) as bench:
        bench.advance("1s")
        [warning] = eventually(lambda: bench.advance("1s") or caplog.messages)
        bench.send("in", {"n": 1})
    for statement in filter(None, warning.partition("restart the flow:")[2].split(";")):
        db.sql(statement)
    with Bench(sink) as bench:
        bench.send("in", {"n": 2})
        assert commits(db) == 1
    assert (written(db), caplog.messages) == ([1, 2], [warning])
