"""Locations, files and locks of the embedded store."""

import os
import sqlite3
import stat
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from flowkit import FlowError
from flowkit.store import Checkpoint, StoreError, open_store
from tests.store.processes import leader

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")


@pytest.fixture
def path(tmp_path):
    return tmp_path / ".flowkit" / "state.db"


def test_a_path_and_its_url_name_one_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "50% of #1/état.db"
    with open_store(name) as store:
        store.acquire("f").commit(Checkpoint(b"r"))
        for location in (f"sqlite:///{name}", f"SQLite+pysqlite:///{tmp_path / name}"):
            with open_store(location) as same:
                assert same.record("f") == b"r"
                assert same.acquire("f") is None
    assert not (tmp_path / name).with_name(".gitignore").exists()


@pytest.mark.parametrize(
    "location",
    [
        "",
        "sqlite://state.db",
        "redis://me:hunter2@127.0.0.1/0",
        "postgres:/me:hunter2@127.0.0.1/db",
        "postgresql://me:hunter2@127.0.0.1:port/db",
        "postgresql://me:hunter2/db",
        "mysql://me:hunter2@127.0.0.1:1",
        "mysql://me:hunter2@127.0.0.1:99999/db",
        "jdbc:postgresql://me:hunter2@127.0.0.1/db",
        "me:hunter2@127.0.0.1/db",
        "host=127.0.0.1 password=hunter2",
    ],
)
def test_a_bad_location_says_what_to_write(location, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FlowError, match="Write ") as caught:
        open_store(location)
    assert "hunter2" not in str(caught.value)
    assert list(tmp_path.iterdir()) == []


def test_a_folder_is_not_a_store(tmp_path):
    with pytest.raises(FlowError, match=r"is a folder.*state\.db"):
        open_store(str(tmp_path))


def test_looking_creates_nothing(path, tmp_path):
    with open_store(str(path), create=False) as store:
        assert (store.name, store.flows(), store.running("f")) == (str(path), [], False)
    assert list(tmp_path.iterdir()) == []


@posix
def test_state_is_private_and_ignored_by_git(path):
    with open_store(str(path)) as store:
        store.acquire("f").commit(Checkpoint(b""))
        files = [path.parent, *path.parent.glob("state.db*")]
        assert path.with_name("state.db-wal") in files
        assert {stat.S_IMODE(file.stat().st_mode) & 0o077 for file in files} == {0}
    assert path.with_name(".gitignore").read_text() == "*\n"


def test_opening_a_store_imports_no_driver(path):
    script = "print('ready'); print({'psycopg', 'pymysql', 'sqlalchemy'} & set(sys.modules))"
    with leader(str(path), script) as process:
        assert process.stdout.readline() == "set()\n"


@pytest.mark.parametrize("intact", [0, 100, 4096])
def test_a_damaged_file_is_named_and_left_alone(path, intact):
    open_store(str(path)).close()
    damaged = path.read_bytes()[:intact].ljust(path.stat().st_size, b"x")
    path.write_bytes(damaged)
    with pytest.raises(StoreError, match=r"state\.db.*damaged.*move it away"):
        open_store(str(path))
    assert path.read_bytes() == damaged


def test_a_newer_file_is_not_touched(tmp_path):
    path = tmp_path / "state.db"
    with closing(sqlite3.connect(path)) as file:
        file.executescript("CREATE TABLE flowkit_format AS SELECT 99 AS version")
    before = path.read_bytes()
    with pytest.raises(StoreError, match="version 99"):
        open_store(str(path))
    assert path.read_bytes() == before


@posix
@pytest.mark.parametrize("existing", [False, True])
def test_a_read_only_folder_is_named(existing):
    script = """
import os, sys
from flowkit import FlowError
from flowkit.store import open_store
if os.geteuid() == 0:
    os.setuid(65534)  # root may write anywhere
open_store(sys.argv[1]).acquire("f")
"""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "state.db")
        if existing:
            open_store(str(path)).close()
            path.chmod(0o444)
        path.parent.chmod(0o555)
        done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    message = done.stderr.splitlines()[-1]
    assert f"StoreError: Cannot use the state in {path}" in message
    assert "Make the file and its folder writable" in message


@posix
def test_a_commit_that_does_not_fit_loses_nothing(path):
    script = """
import resource
print("ready")
large = Checkpoint(b"large", rows=[("u", "t", "k", bytes(4_000_000))])
usual = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, usual[1]))
try:
    lease.commit(large)
except StoreError as error:
    print(error)
print(store.record("f"))
resource.setrlimit(resource.RLIMIT_FSIZE, usual)
lease.commit(large)
print(store.record("f"))
"""
    with leader(str(path), script) as process:
        message, before, after = process.stdout.read().splitlines()
    assert "disk" in message and "full" in message
    assert (before, after) == ("b'leader'", "b'large'")


def test_a_file_that_another_program_keeps_locked_is_named(path):
    with open_store(str(path), patience=0) as store, closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert store.flows() == []
        with pytest.raises(StoreError, match="keeps the file locked"):
            store.post("t", b"")


@posix
def test_a_child_does_not_keep_the_lock_of_its_killed_parent(path):
    script = """
if os.fork() == 0:
    print("ready"); input(); print("alive"); os._exit(0)
os.wait()
"""
    with leader(str(path), script) as parent, open_store(str(path)) as store:
        assert store.running("f")
        assert store.acquire("f") is None
        parent.kill()
        parent.wait()
        assert not store.running("f")
        assert store.acquire("f") is not None
        assert parent.communicate("\n")[0] == "alive\n"
