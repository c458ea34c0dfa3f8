"""A flow in a folder, with a Job that fails for chosen ticks, and its outputs read back."""

import csv
import gzip
import io
import json
import re
import sqlite3
from contextlib import closing

from click.testing import CliRunner

from flowkit.cli.group import flowkit
from tests.cli.helpers import cli
from tests.parts import write_flow

DOWN = set()
"""The hours since the first of January, or pairs of those and a part, for which `fetch` fails."""

HOURS = {"type": "Scheduler", "cron": "@hourly", "counter_field": None}
FETCH = {"type": "Job", "call": f"{__name__}:fetch", "result_field": None}
TWO_PARTS = {"type": "Map", "set": {"part": "[0, 1]"}}
SPLIT = {"type": "Split", "field": "part"}


def fetch(event):
    hour = (event["time"].day - 1) * 24 + event["time"].hour
    if hour in DOWN or (hour, event.get("part")) in DOWN:
        raise OSError("down")


def at(hour):
    return f"2026-01-{hour // 24 + 1:02}T{hour % 24:02}:00:00Z"


def sink(path, mode="append"):
    return {"type": "Sink", "path": path, "mode": mode}


class Rig:
    def __init__(self, folder, *links, **units):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.edit(*links, **units)

    def edit(self, *links, **units):
        document = {"units": units, "links": list(links or [" -> ".join(units)])}
        self.flow = write_flow(self.folder, document)

    def __call__(self, command, *arguments, code=0, down=()):
        DOWN.update(down)
        try:
            if code is None:
                return CliRunner().invoke(flowkit, [command, str(self.flow), *arguments])
            return cli(command, self.flow, *arguments, code=code)
        finally:
            DOWN.clear()

    def backfill(self, start, end, *arguments, **more):
        return self("backfill", "--from", at(start), "--to", at(end), *arguments, **more)

    def replay(self, *arguments, **more):
        return self("errors", "--replay", *arguments, **more)

    def rows(self, name):
        path = self.folder / name
        if name == "tables.db":
            with closing(sqlite3.connect(path)) as database:
                database.row_factory = sqlite3.Row
                exists = database.execute("SELECT 1 FROM pragma_table_info('rows')").fetchall()
                return exists and [dict(row) for row in database.execute("SELECT * FROM rows")]
        data = path.read_bytes()
        text = (gzip.decompress(data) if name.endswith(".gz") else data).decode()
        if ".csv" in name:
            return list(csv.DictReader(io.StringIO(text)))
        return json.loads(text) if name.endswith(".json") else [*map(json.loads, text.splitlines())]

    def hours(self, name, field="time"):
        times = (row[field] for row in self.rows(name))
        return sorted((int(time[8:10]) - 1) * 24 + int(time[11:13]) for time in times)

    def outputs(self):
        """The sorted rows of each file under `out`, and of the table."""
        paths = [*self.folder.glob("out/**/*.*"), *self.folder.glob("tables.db")]
        names = [x.relative_to(self.folder).as_posix() for x in paths if x.name[0] != "."]
        return {name: sorted(map(json.dumps, self.rows(name))) for name in names}

    def remove(self, name):
        if name != "tables.db":
            (self.folder / name).unlink()
            return
        with closing(sqlite3.connect(self.folder / name)) as database:
            database.execute("DROP TABLE rows")


def advised_range(result):
    return re.search(r"rerun or backfill (--from \S+ --to \S+?)\.?(\s|$)", result.stderr)[1].split()
