"""The plain scripts that people write for the SQL jobs: JOB URL [ARGUMENT...]. Each commits once,
or once for each period, and would start again from nothing after a kill."""

import sys
from datetime import UTC, datetime, timedelta
from itertools import islice
from operator import itemgetter
from pathlib import Path

import orjson

job, url, *arguments = sys.argv[1:]
kind = url.partition(":")[0]

NAMES = ["id", "customer", "status", "amount", "quantity", "country", "note", "updated"]
TYPES = ["BIGINT", "TEXT", "TEXT", "DOUBLE PRECISION", "BIGINT", "TEXT", "TEXT", "TEXT"]
CREATE = f"CREATE TABLE orders ({', '.join(map(' '.join, zip(NAMES, TYPES, strict=True)))}"
INSERT = f"INSERT INTO orders VALUES ({', '.join(['?' if kind == 'sqlite' else '%s'] * 8)})"
row_of = itemgetter(*NAMES)


def connect():
    if kind == "sqlite":
        import sqlite3

        return sqlite3.connect(url.removeprefix("sqlite:///"))
    if kind == "postgresql":
        import psycopg

        return psycopg.connect(url)
    from urllib.parse import urlsplit

    import pymysql

    at = urlsplit(url)
    login = {"user": at.username, "password": at.password, "database": at.path[1:]}
    return pymysql.connect(host=at.hostname, port=at.port, **login)


def api(connection, address, hours):
    import requests

    if kind == "mysql":
        upsert = "ON DUPLICATE KEY UPDATE " + ", ".join(f"{x} = VALUES({x})" for x in NAMES[1:])
    else:
        upsert = "ON CONFLICT (id) DO UPDATE SET "
        upsert += ", ".join(f"{x} = excluded.{x}" for x in NAMES[1:])
    cursor, session = connection.cursor(), requests.Session()
    cursor.execute(f"{CREATE}, PRIMARY KEY (id))")
    for hour in range(int(hours)):
        since = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=hour)
        body = session.get(f"{address}/orders", params={"from": since.isoformat()}).json()
        while True:
            cursor.executemany(f"{INSERT} {upsert}", list(map(row_of, body["orders"])))
            if not body["next"]:
                break
            body = session.get(address + body["next"]).json()
        connection.commit()


def load(connection, path):
    cursor = connection.cursor()
    cursor.execute(f"{CREATE})")
    with Path(path).open("rb") as lines:
        rows = map(row_of, map(orjson.loads, lines))
        if kind == "postgresql":
            with cursor.copy("COPY orders FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        else:
            while some := list(islice(rows, 10_000)):
                cursor.executemany(INSERT, some)
    connection.commit()


def export(connection):
    if kind == "mysql":
        from pymysql.cursors import SSCursor

        cursor = connection.cursor(SSCursor)
    else:
        cursor = connection.cursor(*["export"] * (kind == "postgresql"))
    cursor.execute("SELECT * FROM orders")
    options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_NAIVE_UTC
    with Path("out.jsonl").open("wb") as file:
        while rows := cursor.fetchmany(10_000):
            for row in rows:
                file.write(orjson.dumps(dict(zip(NAMES, row)), option=options))  # noqa: B905


{"api": api, "load": load, "export": export}[job](connect(), *arguments)
