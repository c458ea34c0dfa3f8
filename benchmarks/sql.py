"""The database jobs that people schedule, against dlt and against the plain script for each.

The servers run on loopback and sync as they do when installed. They share two cores with the
entrant. dlt runs on PostgreSQL only.
"""

import sqlite3
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import orjson

from benchmarks import inputs
from benchmarks.paged_api import ROWS_PER_HOUR, paged_api
from benchmarks.race import SECONDS_WORTH_REPEATING, Entrant, flowkit, fresh_folder, peer, table
from benchmarks.races import Setup, run_flow
from tests import servers

NAMES = list(next(inputs.sales(1)))
SERVERS = {
    "PostgreSQL": (servers.Postgres, "--fsync=on --full_page_writes=on --shared_buffers=128MB"),
    "MariaDB": (servers.Mariadb, "--innodb-flush-log-at-trx-commit=1 --innodb-log-file-size=96M"),
}


class Database:
    def __init__(self, kind: str, server: Any, scratch: Path) -> None:
        self.kind, self.server, self.path = kind, server, scratch / "sales.db"
        self.url = server.new_database() if server else f"sqlite:///{self.path}"

    def sql(self, statement: str) -> list[Any]:
        if self.server:
            return self.server.execute(statement, self.url.rpartition("/")[2])
        with closing(sqlite3.connect(self.path, isolation_level=None)) as connection:
            return connection.execute(statement).fetchall()

    def empty(self) -> None:
        self.path.unlink(missing_ok=True)
        if self.server:
            self.sql("DROP TABLE IF EXISTS orders, flowkit_commits")
        if self.kind == "PostgreSQL":
            self.sql("DROP SCHEMA IF EXISTS dlt, dlt_staging CASCADE; CHECKPOINT")

    def loaded(self, entrant: Entrant, _: Path) -> Iterable[Any]:
        return self.sql(f"SELECT {', '.join(NAMES)} FROM {'dlt.' * ('dlt' in entrant.name)}orders")


@contextmanager
def _database(kind: str, scratch: Path) -> Iterator[Database]:
    server = SERVERS[kind][0]() if kind in SERVERS else None
    try:
        if server:
            server.options += SERVERS[kind][1].split()
            server.start()
        yield Database(kind, server, scratch)
    finally:
        if server:
            server.remove()


def _race(
    setup: Setup,
    title: str,
    entrants: list[Entrant],
    count: int,
    written: Callable[[Entrant, Path], Iterable[Any]],
    reset: Callable[[], None] = lambda: None,
) -> str:
    """`written` gives an entrant's rows, which must be those of `inputs.sales`."""
    entrants = entrants if setup.with_peers else entrants[:1]
    expected = _digest(row.values() for row in inputs.sales(count))
    for round_number in range(setup.rounds):
        for entrant in entrants:
            if round_number and entrant.median > SECONDS_WORTH_REPEATING:
                continue
            reset()
            entrant.run(folder := fresh_folder(setup.scratch), cores=2)
            if not round_number and _digest(written(entrant, folder)) != expected:
                raise SystemExit(f"{entrant.name} wrote other rows than it was given.")
    return table(f"{title}, 2 cores", entrants)


def _digest(rows: Iterable[Iterable[Any]]) -> int:
    """Of the rows in any order, whether the time in their last column is text or not."""
    total = 0
    for *values, time in rows:
        time = datetime.fromisoformat(time) if isinstance(time, str) else time
        total += hash((*values, time if time.tzinfo else time.replace(tzinfo=UTC)))
    return total


def _peers(database: Database, script: str, job: str, *arguments: object) -> list[Entrant]:
    own = peer(f"script ({script})", "sql_scripts.py", job, database.url, *arguments)
    arguments = arguments or ("jsonl", "sqlalchemy")
    dlt = peer("dlt", "sql_dlt.py", job, database.url, *arguments)
    return [own, dlt] if database.kind == "PostgreSQL" else [own]


def _api(setup: Setup, kind: str) -> str:
    hours = setup.size(240)
    count, end = hours * ROWS_PER_HOUR, inputs.START + timedelta(hours=hours)
    with _database(kind, setup.scratch) as database, paged_api(hours) as address:
        options = ["--from", inputs.START.isoformat(), "--to", end.isoformat()]
        options += ["--var", f"URL={database.url}", "--var", f"API={address}"]
        entrants = [flowkit("backfill", "sql_api.json", *options)]
        entrants += _peers(database, "requests, executemany", "api", address, hours)
        title = f"Upsert {count:,} rows from {hours:,} hours of a paged API into {kind}"
        return _race(setup, title, entrants, count, database.loaded, database.empty)


def _sales_file(setup: Setup, count: int) -> Path:
    path = setup.scratch / "sales.jsonl"
    return path if path.exists() else inputs.write_lines(path, inputs.sales(count))


def _load(setup: Setup, kind: str) -> str:
    path = _sales_file(setup, count := setup.size(1_000_000))
    with _database(kind, setup.scratch) as database:
        entrants = [run_flow("sql_load.json", URL=database.url, INPUT=path)]
        entrants += _peers(
            database, "COPY" if kind == "PostgreSQL" else "executemany", "load", path
        )
        title = f"Load {count:,} JSON lines into {kind}"
        return _race(setup, title, entrants, count, database.loaded, database.empty)


@contextmanager
def _filled(setup: Setup, kind: str, count: int) -> Iterator[Database]:
    """A database with a table `orders`, in which `updated` is a timestamp if there are any."""
    with _database(kind, setup.scratch) as database:
        database.empty()
        script = peer("", "sql_scripts.py", "load", database.url, _sales_file(setup, count))
        subprocess.run([sys.executable, *map(str, script.arguments)], check=True)
        if kind == "PostgreSQL":
            database.sql(
                "ALTER TABLE orders ALTER updated TYPE timestamptz USING updated::timestamptz"
            )
            database.sql("VACUUM ANALYZE orders")
        elif kind == "MariaDB":
            database.sql("UPDATE orders SET updated = LEFT(updated, 19)")
            database.sql("ALTER TABLE orders MODIFY updated DATETIME")
        yield database


def _export(setup: Setup, kind: str) -> str:
    def written(_: Entrant, folder: Path) -> Iterator[Iterable[Any]]:
        for path in [*folder.glob("out.jsonl"), *folder.glob("out/*/orders/*")]:
            with path.open("rb") as lines:
                yield from (map(row.get, NAMES) for row in map(orjson.loads, lines))

    with _filled(setup, kind, count := setup.size(1_000_000)) as database:
        entrants = [run_flow("sql_export.json", URL=database.url, OUTPUT="out.jsonl")]
        entrants += _peers(database, "cursor, orjson", "export")
        return _race(
            setup, f"Export {count:,} rows of {kind} to JSON Lines", entrants, count, written
        )


def postgresql_parquet(setup: Setup) -> str:
    from pyarrow import parquet

    def written(_: Entrant, folder: Path) -> Iterator[Any]:
        for path in [*folder.glob("out*.parquet"), *folder.glob("out/*/orders/*")]:
            yield from zip(
                *parquet.read_table(path, columns=NAMES).to_pydict().values(), strict=True
            )

    with _filled(setup, "PostgreSQL", count := setup.size(1_000_000)) as database:
        entrants = [run_flow("sql_export.json", URL=database.url, OUTPUT="out.parquet")]
        for name, backend in [("dlt on PyArrow", "pyarrow"), ("dlt on ConnectorX", "connectorx")]:
            entrants.append(peer(name, "sql_dlt.py", "export", database.url, "parquet", backend))
        return _race(
            setup, f"Export {count:,} rows of PostgreSQL to Parquet", entrants, count, written
        )


SQL_RACES: dict[str, Callable[[Setup], str]] = {
    f"{kind.lower()}{job.__name__}": partial(job, kind=kind)
    for kind in ("PostgreSQL", "MariaDB", "SQLite")
    for job in (_api, _load, _export)
} | {"postgresql_parquet": postgresql_parquet}
