"""Leases, takeover and outages on PostgreSQL and MariaDB."""

import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from flowkit.store import (
    Checkpoint,
    DeadLetter,
    Deposed,
    Message,
    StoreError,
    database,
    open_store,
    server_locks,
)
from tests.processes import eventually
from tests.servers import PASSWORD
from tests.store.processes import leader
from tests.store.relay import Relay


@pytest.fixture(params=["postgres", "mysql"])
def server(request):
    return request.getfixturevalue(f"{request.param}_server")


@pytest.fixture
def url(server):
    return server.new_database()


@pytest.fixture
def sql(server, url):
    return lambda statement: server.execute(statement, url.rpartition("/")[2])


@pytest.fixture
def relay(server, url):
    with closing(Relay(server.port)) as relay:
        in_clear = "ssl_disabled=1" if server.scheme == "mysql" else "sslmode=disable"
        relay.url = f"{url.replace(f':{server.port}/', f':{relay.port}/')}?{in_clear}"
        # With the byte beside it, as "READ COMMITTED" has the word too.
        relay.commit = b"\3COMMIT" if server.scheme == "mysql" else b"COMMIT\0"
        yield relay


def test_a_leader_that_was_frozen_can_commit_nothing(url):
    script = """
print("ready"); input(); print(lease.valid)
try:
    lease.commit(Checkpoint(b"late"))
except Deposed:
    print("deposed")
store.close()
"""
    with open_store(url) as standby, leader(url, script) as frozen:
        frozen.send_signal(signal.SIGSTOP)
        eventually(lambda: standby.acquire("f"))
        frozen.send_signal(signal.SIGCONT)
        assert frozen.communicate("\n")[0].split() == ["False", "deposed"]
        assert standby.record("f") == b"leader"
        assert standby.running("f")


@pytest.mark.parametrize("moment", ["insert", "commit"])
def test_a_leader_frozen_in_a_transaction_does_not_block_the_standby(url, relay, moment):
    with (
        open_store(url) as standby,
        open_store(relay.url, lease_seconds=1) as store,
        ThreadPoolExecutor() as pool,
    ):
        lease = store.acquire("f")
        relay.freeze_at(relay.commit if moment == "commit" else b"INSERT INTO flowkit_rows")
        late = pool.submit(lease.commit, Checkpoint(b"late", rows=[("u", "t", "k", b"v")]))
        try:
            assert relay.struck.wait(60)
            eventually(lambda: standby.acquire("f")).commit(Checkpoint(b"standby"))
            assert not lease.valid
        finally:
            relay.thaw.set()
        assert isinstance(late.exception(), Deposed)
        assert (standby.record("f"), list(standby.rows("f"))) == (b"standby", [])


def test_a_lease_is_renewed_while_a_commit_is_held_up(server, url, sql):
    with (
        open_store(url, lease_seconds=1) as store,
        ThreadPoolExecutor() as pool,
        closing(server.connect(url.rpartition("/")[2])) as blocker,
    ):
        lease = store.acquire("f")
        store.post("t", b"1")
        blocker.cursor().execute("BEGIN")
        blocker.cursor().execute("SELECT * FROM flowkit_topics FOR UPDATE")
        commit = pool.submit(lease.commit, Checkpoint(b"slow", messages=[("t", b"2")]))
        [(first,)] = sql("SELECT expires FROM flowkit_leases")
        eventually(lambda: sql("SELECT expires FROM flowkit_leases")[0][0] > first + 1)
        eventually(lambda: lease.valid)
        assert not commit.done()
        blocker.cursor().execute("ROLLBACK")
        commit.result()
        assert store.record("f") == b"slow"


def test_a_connection_that_a_busy_moment_opened_is_closed_again(postgres_server, monkeypatch):
    monkeypatch.setattr(database, "_SECONDS_A_SPARE_IS_KEPT", 0.1)
    url = postgres_server.new_database()
    name = url.rpartition("/")[2]

    def connections(more=""):
        own = f"datname = '{name}' AND usename = 'tester' {more}"
        return postgres_server.execute(f"SELECT COUNT(*) FROM pg_stat_activity WHERE {own}")[0][0]

    with open_store(url) as store, ThreadPoolExecutor() as pool:
        store.post("t", b"1")
        with closing(postgres_server.connect(name)) as blocker:
            blocker.cursor().execute("BEGIN; SELECT * FROM flowkit_topics FOR UPDATE")
            posts = [pool.submit(store.post, "t", b"2") for _ in range(3)]
            eventually(lambda: connections("AND wait_event_type = 'Lock'") == 3)
        assert [post.result() for post in posts] == [None] * 3
        eventually(lambda: store.backlog("t", 0) == 4 and connections() == 1)


def test_an_expired_lease_that_nobody_took_goes_on(url, sql):
    with open_store(url, lease_seconds=1) as store:
        lease = store.acquire("f")
        sql("UPDATE flowkit_leases SET expires = 1")
        lease.commit(Checkpoint(b"still mine"))
        eventually(lambda: store.running("f") and lease.valid)
        assert store.record("f") == b"still mine"


@pytest.mark.parametrize("clock", ["monotonic", "time"])
def test_a_lease_is_in_doubt_when_either_clock_says_so(url, monkeypatch, clock):
    clocks = SimpleNamespace(monotonic=lambda: 0, time=lambda: 0)
    monkeypatch.setattr(server_locks, "time", clocks)
    with open_store(url, lease_seconds=3000) as store:
        lease = store.acquire("f")
        setattr(clocks, clock, lambda: 2999)
        assert lease.valid
        setattr(clocks, clock, lambda: 3000)
        assert not lease.valid


def test_work_whose_answer_was_lost_is_done_once(relay):
    with open_store(relay.url) as store:
        relay.lose_answer_to(relay.commit)
        lease = store.acquire("f")
        assert relay.struck.is_set()
        relay.lose_answer_to(relay.commit)
        letter = DeadLetter(1, "u", "in", 0.0, b"")
        lease.commit(Checkpoint(b"", messages=[("t", b"a")], dead_letters=[letter]))
        assert relay.struck.is_set()
        relay.lose_answer_to(relay.commit)
        store.post("t", b"b")
        assert relay.struck.is_set()
        assert store.messages("t", 0, 9) == [Message(1, b"a"), Message(2, b"b")]
        assert store.dead_letters("f") == [letter]


def test_a_restart_is_ridden_out_for_as_long_as_patience_lasts(server, url):
    with (
        open_store(url, lease_seconds=1) as store,
        open_store(url, patience=0.2) as hasty,
        ThreadPoolExecutor() as pool,
    ):
        lease = store.acquire("f")
        server.stop()
        commit = pool.submit(lease.commit, Checkpoint(b"after", messages=[("t", b"a")]))
        with pytest.raises(StoreError, match="server is running") as caught:
            hasty.post("t", b"never")
        assert PASSWORD not in str(caught.value)
        eventually(lambda: not lease.valid)
        server.start()
        commit.result()
        eventually(lambda: lease.valid)
        assert hasty.record("f") == b"after"
        assert hasty.messages("t", 0, 9) == [Message(1, b"a")]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("port", "refused"), ("password", "password|denied"), ("database", "absent")],
)
def test_a_wrong_url_fails_without_waiting(server, url, free_port, fault, cause):
    wrong = {
        "port": url.replace(f":{server.port}/", f":{free_port}/"),
        "password": url.replace(PASSWORD, f"{PASSWORD}-not"),
        "database": f"{url}_absent",
    }[fault]
    with pytest.raises(StoreError, match=f"({cause}).*Check that") as caught:
        open_store(wrong, patience=1e6)
    assert PASSWORD not in str(caught.value)


def test_a_password_is_read_escaped_or_as_pasted_and_never_shown(server, url, sql):
    password, user = "p@ss/w#r:d?€", f"user_{time.monotonic_ns()}"
    if server.scheme == "mysql":
        sql(f"CREATE USER {user}@'127.0.0.1' IDENTIFIED BY '{password}'")
        sql(f"GRANT ALL ON *.* TO {user}@'127.0.0.1'")
    else:
        sql(f"CREATE USER {user} SUPERUSER PASSWORD '{password}'")
    place = url.rpartition("@")[2]
    scheme = {"mysql": "MariaDB+pymysql", "postgresql": "postgres+psycopg2"}[server.scheme]
    for written in (
        f"{user}:{password}@{place}",
        f"{user}:{quote(password, safe='')}@{place}",
        f"{user}@{place}?password={password}",
    ):
        with open_store(f"{scheme}://{written}") as store:
            assert store.name.endswith(f"://{user}@{place}")


def test_the_state_can_be_kept_through_pgbouncer(pgbouncer_server):
    url = pgbouncer_server.new_database()
    for run in range(3):
        with open_store(url) as store, open_store(url) as standby:
            lease = store.acquire("f")
            assert standby.acquire("f") is None
            for n in range(8):
                lease.commit(Checkpoint(b"%d" % run, rows=[("u", "t", f"{run} {n}", b"v")]))
            assert (standby.record("f"), len(list(standby.rows("f")))) == (b"%d" % run, 8 * run + 8)


def test_a_missing_driver_says_what_to_install(server, url, monkeypatch):
    extra = "mysql" if server.scheme == "mysql" else "postgres"
    monkeypatch.delitem(sys.modules, f"flowkit.store.{extra}", raising=False)
    monkeypatch.setitem(sys.modules, server.driver, None)
    with pytest.raises(StoreError, match=rf"pip install .*\[{extra}\]") as caught:
        open_store(url)
    assert PASSWORD not in str(caught.value)
