"""Puts a fixture's files in a folder, and its SQLite dump in any of the three databases."""

import re
import shutil
import sqlite3
from contextlib import closing

from flowkit import DatabaseUrl

_KEY_AND_BLOB_TYPES = {"postgres": ("BYTEA", "BYTEA"), "mysql": ("VARBINARY(255)", "LONGBLOB")}


def restore(fixture, folder, url):
    for part in (fixture, fixture / "killed"):
        shutil.copytree(part, folder, dirs_exist_ok=True)
    dump = (folder / "state.sql").read_text()
    with _connected(url) as connection:
        if url.startswith("sqlite"):
            connection.executescript(f"PRAGMA journal_mode = WAL; {dump}")
        else:
            for statement in _translated(dump, DatabaseUrl(url).dialect).split(";")[1:-2]:
                connection.cursor().execute(statement)


def _translated(dump, dialect):
    key, blob = _KEY_AND_BLOB_TYPES[dialect]
    dump = re.sub(r"\b(name|data) BLOB", rf"\1 {blob}", dump).replace(" BLOB", f" {key}")
    dump = dump.replace('"', "")
    return dump.replace("X'", r"'\x") if dialect == "postgres" else dump


def select(url, table):
    """All the rows of one of the store's tables."""
    with _connected(url) as connection:
        cursor = connection.cursor()
        cursor.execute(f"SELECT * FROM flowkit_{table}")
        return set(cursor.fetchall())


def _connected(url):
    if url.startswith("sqlite"):
        return closing(sqlite3.connect(url.removeprefix("sqlite:///")))
    return closing(DatabaseUrl(url).connect())
