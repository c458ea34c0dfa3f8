"""From a location, as the user wrote it, to an open store."""

import os
import re
from contextlib import ExitStack
from pathlib import Path

from flowkit.store import schema
from flowkit.store.database import Database
from flowkit.store.file_locks import FileLocks, MemoryLocks
from flowkit.store.locking import LockManager
from flowkit.store.records import StoreError, bad_location
from flowkit.store.sqlite import SqliteFile, SqliteMemory
from flowkit.store.store import Store
from flowkit.values import FlowError, Problem

_MEMORY = ":memory:"
_SQLITE_URL = re.compile(r"sqlite(?:\+\w+)?:///(.*)", re.IGNORECASE | re.DOTALL)
_SERVER_URL = re.compile(r"\s*(?!sqlite)\w[\w+]+:/", re.IGNORECASE)
_NOT_A_PATH = re.compile(r"^\s*[\w+.-]{2,}:|\b(?:host|dbname|password)\s*=", re.IGNORECASE)
"""A server's address in another spelling must not become a file with the password in its name."""
_FORMS = (
    "Write a file's path, sqlite:///path, postgresql://user:password@host/database or "
    "mysql://user:password@host/database."
)


def open_store(
    location: str,
    *,
    create: bool = True,
    patience: float | None = None,
    lease_seconds: float | None = None,
) -> Store:
    """Open the store at a path, a database URL or ":memory:".

    With `create=False`, a store that does not exist yet reads as empty and nothing is written.
    Once connected, an outage is waited out for `patience` seconds.
    """
    if patience is None:
        patience = _seconds_from("FLOWKIT_PATIENCE_SECONDS", 60)
    if lease_seconds is None:
        lease_seconds = _seconds_from("FLOWKIT_LEASE_SECONDS", 30)
    if sqlite_url := _SQLITE_URL.fullmatch(location.strip()):
        return _open_sqlite(sqlite_url[1], create, patience)
    if _SERVER_URL.match(location):
        return _open_server(location, create, patience, lease_seconds)
    if _NOT_A_PATH.search(location):
        raise bad_location(f"this is neither a path nor a URL that flowkit reads. {_FORMS}")
    return _open_sqlite(location, create, patience)


def _seconds_from(variable: str, default: float) -> float:
    try:
        return float(os.environ.get(variable, default))
    except ValueError:
        raise FlowError([Problem(variable, f"must be a number, such as {default}.")]) from None


def canonical(location: str) -> str:
    """One spelling for a file, which still names it after the working folder has changed."""
    sqlite_url = _SQLITE_URL.fullmatch(location.strip())
    path = sqlite_url[1] if sqlite_url else location
    is_file = path.strip() and path != _MEMORY and not path.endswith(("/", os.sep))
    if not is_file or (not sqlite_url and (_SERVER_URL.match(path) or _NOT_A_PATH.search(path))):
        return location
    return str(Path(path).expanduser().absolute())


def _open_sqlite(location: str, create: bool, patience: float) -> Store:
    if location == _MEMORY:
        return _in_memory(_MEMORY)
    if not location.strip():
        raise bad_location(f"the location is empty. {_FORMS}")
    database = SqliteFile(Path(location).expanduser(), patience)
    try:
        if database.path.is_dir() or location.endswith(("/", os.sep)):
            raise bad_location(
                f"{database.name} is a folder, and the state is a file. "
                f"Write {Path(database.name, 'state.db')}."
            )
        if create:
            database.create_file()
        elif not database.path.exists():
            return _in_memory(database.name)
    except OSError as error:
        raise database.failure(error) from error
    return _set_up(database, FileLocks(database), create)


def _open_server(location: str, create: bool, patience: float, lease_seconds: float) -> Store:
    from flowkit.store.address import DatabaseUrl
    from flowkit.store.server_locks import ServerLocks

    try:
        url = DatabaseUrl(location)
    except ValueError as error:
        raise bad_location(str(error)) from None
    if url.dialect == "mysql" and not url.database:
        raise bad_location(f"{url.name} names no database. Write {url.name}DATABASE.")
    database: Database
    try:
        if url.dialect == "postgres":
            from flowkit.store.postgres import Postgres

            database = Postgres(url, patience, lease_seconds)
        else:
            from flowkit.store.mysql import Mysql

            database = Mysql(url, patience, lease_seconds)
    except ImportError as error:
        raise StoreError(
            f"The driver for {url.name} is missing ({error}). Install flowkit's "
            f'"{url.dialect}" extra: pip install "flowkit-dataflow[{url.dialect}]"'
        ) from error
    return _set_up(database, ServerLocks(database, lease_seconds), create)


def _set_up(database: Database, locks: LockManager, create: bool) -> Store:
    with ExitStack() as on_exit:
        on_exit.callback(database.close)
        if not schema.is_set_up(database):
            if not create:
                return _in_memory(database.name)
            database.prepare()
            database.transact(schema.create_tables)
        on_exit.pop_all()
    return Store(database, locks)


def _in_memory(name: str) -> Store:
    return _set_up(SqliteMemory(name), MemoryLocks(), create=True)
