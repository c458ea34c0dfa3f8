"""Format versions, neighbours' tables, retention and crashes, on every database."""

import sqlite3
from contextlib import closing

import pytest

from flowkit.store import Checkpoint, Message, StoreError, open_store
from tests.processes import eventually
from tests.store.processes import leader

DAY = 24 * 3600


@pytest.fixture
def sql(state_url, request):
    """Runs a statement behind the store's back."""

    def execute(statement):
        if state_url.startswith("sqlite"):
            with closing(sqlite3.connect(state_url.removeprefix("sqlite:///"))) as file, file:
                return file.execute(statement).fetchall()
        kind = "mysql" if state_url.startswith("mysql") else "postgres"
        server = request.getfixturevalue(f"{kind}_server")
        return server.execute(statement, state_url.rpartition("/")[2])

    return execute


def test_a_newer_format_is_refused_and_left_alone(state_url, sql):
    sql("CREATE TABLE flowkit_format (version INTEGER)")
    sql("INSERT INTO flowkit_format VALUES (99)")
    with pytest.raises(StoreError, match=r"format version 99.*Upgrade flowkit"):
        open_store(state_url)
    assert sql("SELECT version FROM flowkit_format") == [(99,)]
    with pytest.raises(Exception, match="flowkit_rows"):
        sql("SELECT * FROM flowkit_rows")


def test_a_database_can_be_shared_with_other_tables(state_url, sql):
    sql("CREATE TABLE messages (id INTEGER)")
    sql("INSERT INTO messages VALUES (7)")
    with open_store(state_url) as store:
        store.post("t", b"a")
        assert store.backlog("t", 0) == 1
    assert sql("SELECT * FROM messages") == [(7,)]


def test_looking_at_a_database_creates_no_tables(state_url, sql):
    sql("CREATE TABLE messages (id INTEGER)")
    with open_store(state_url, create=False) as store:
        assert store.flows() == []
    with pytest.raises(Exception, match="flowkit_format"):
        sql("SELECT * FROM flowkit_format")


def test_a_write_prunes_week_old_messages_but_not_mailboxes(state_url, sql):
    def after(seconds):
        sql(f"UPDATE flowkit_messages SET expires = expires - {seconds}")
        with open_store(state_url) as store:
            assert store.backlog("news", 0) == 1
            store.acquire("f").commit(Checkpoint(b""))
            return store.backlog("news", 0), store.backlog("@f", 0)

    with open_store(state_url) as store:
        store.post("news", b"old")
        store.post("@f", b"old")
        assert after(7 * DAY - 3600) == (1, 1)
        assert after(3601) == (0, 1)
        store.post("news", b"new")
        assert store.messages("news", 0, 9) == [Message(2, b"new")]


def test_a_killed_leader_leaves_a_whole_checkpoint_and_a_free_flow(state_url):
    script = """
import itertools
for number in itertools.count(1):
    value = b"%d" % number
    rows = [("u", "t", str(key), value) for key in range(200)]
    lease.commit(Checkpoint(value, rows=rows, messages=[("t", value)]))
    if number == 3:
        print("ready")
"""
    with open_store(state_url) as standby:
        with leader(state_url, script):
            eventually(lambda: standby.running("f"))
        eventually(lambda: standby.acquire("f"))
        last = standby.record("f")
        assert int(last) >= 3
        assert [value for *_, value in standby.rows("f")] == [last] * 200
        assert standby.backlog("t", 0) == int(last)
