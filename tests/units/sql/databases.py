"""An empty database of each kind, and a way to look at it that is not flowkit's."""

import sqlite3
from contextlib import closing

import pytest

from flowkit.testing import Bench
from flowkit_units import SqlQuery, TableSink

KINDS = ["sqlite", "postgres", "mysql"]
everywhere = pytest.mark.parametrize("db", KINDS, indirect=True)
on_servers = pytest.mark.parametrize("db", KINDS[1:], indirect=True)


def only_on(*kinds):
    return pytest.mark.parametrize("db", kinds, indirect=True)


class Place:
    def __init__(self, kind, folder, server=None):
        self.kind, self.server, self.path = kind, server, folder / "test.db"
        self.url = server.new_database() if server else f"sqlite:///{self.path}"

    def sql(self, sql):
        """Run a statement whose names are in double quotes."""
        if self.server:
            sql = sql.replace('"', "`") if self.kind == "mysql" else sql
            return self.server.execute(sql, self.url.rpartition("/")[2])
        with closing(sqlite3.connect(self.path, isolation_level=None)) as connection:
            return connection.execute(sql).fetchall()

    def write(self, *batches, table="t", **settings):
        """Write each batch in turn, and return the failures."""
        with Bench(TableSink(table=table, url=self.url, **settings)) as bench:
            for batch in batches:
                bench.send("in", *batch)
            failed = bench.take("error")
            assert len(bench.take("done")) + len(failed) == sum(map(len, batches))
            return failed

    def ask(self, query, event=None, **settings):
        """The rows, the ends and the failures."""
        with Bench(SqlQuery(query=query, url=self.url, **settings)) as bench:
            bench.send("in", event or {})
            return bench.take("out"), bench.take("end"), bench.take("error")

    def rows(self, query, event=None, **settings):
        rows, _, failed = self.ask(query, event, **settings)
        assert failed == []
        return rows
