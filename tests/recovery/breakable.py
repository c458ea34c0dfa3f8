"""A flow with Jobs that a test can break at chosen ticks, driven through the command line."""

import re
import shlex
import sqlite3
from contextlib import closing

from click.testing import CliRunner

from flowkit.cli.group import flowkit
from tests.cli.helpers import cli, cli_json, events_in
from tests.parts import write_flow

BROKEN = set()
CALLS = []
HOURS = {"type": "Scheduler", "cron": "@hourly"}
TWO_DAYS = ["--from", "2026-01-01", "--to", "2026-01-03"]


def fetch(event):
    """Fails while its tick's counter, or the pair of that and its part, is in BROKEN."""
    CALLS.append(event["counter"])
    if {event["counter"], (event["counter"], event.get("part"))} & BROKEN:
        raise RuntimeError("down")
    return 10


FETCH = {"type": "Job", "call": "tests.recovery.breakable:fetch"}


def table(name, key=None):
    sink = {"type": "TableSink", "url": "sqlite:///out.db", "table": name}
    return sink | {"key": key} if key else sink


class Breakable:
    def __init__(self, folder, *links, **units):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.path = write_flow(folder, {"units": units, "links": list(links)})

    def __call__(self, command, *arguments, code=0, broken=()):
        """Runs a command with these ticks broken, and returns what it said."""
        BROKEN.update(broken)
        CALLS.clear()
        try:
            return cli(command, self.path, *arguments, code=code).stderr
        finally:
            BROKEN.clear()

    def attempt(self, command, *arguments):
        """The exit code of a command, whichever it is, and what it said."""
        result = CliRunner().invoke(flowkit, [command, str(self.path), *arguments])
        return result.exit_code, result.stderr

    def letters(self):
        return cli_json("errors", self.path)

    def rows(self, file="out.jsonl"):
        path = self.folder / file
        return events_in(path.read_text()) if path.exists() else []

    def select(self, query):
        with closing(sqlite3.connect(self.folder / "out.db")) as database:
            return database.execute(query).fetchall()


def advice(said):
    """The first command that a message names, without the program and the flow."""
    found = re.search(r"flowkit (\w+) FLOW([^\";\n]*)", said)
    assert found, said
    command, rest = found.groups()
    return [command, *shlex.split(rest)]
