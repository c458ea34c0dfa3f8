"""Runs each flow of a folder twice with a released flowkit: unbroken, and killed in mid-work.

    python -m tests.compatibility.make_units_fixture tests/compatibility/v2_units RELEASE/bin/python

The outputs go to the folder's `unbroken/` and `killed/`, and the latter also gets the one store
that the flows share. As with `make_fixture`, a released version's fixture is never made again.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.compatibility.make_fixture import dump

SECRET = {"TOKEN": "first-secret"}

# The clock starts at 2026-03-01T09:00:00Z. An interrupted run's stops at 09:00:03, and the process
# ends two seconds later. Spools get relative paths, so that the state works in any folder.
LAUNCHER = """
import os, pathlib, threading, time
import flowkit.api.launch, flowkit_units
from flowkit.cli import main

began, longest = time.monotonic_ns(), 3 * 10**9 if "INTERRUPT" in os.environ else 10**18
time.time_ns = lambda: 1772355600 * 10**9 + min(time.monotonic_ns() - began, longest)
flowkit.api.launch._spool_folder = lambda store, name: pathlib.Path("spools", name.split("@")[0])
if "INTERRUPT" in os.environ:
    threading.Timer(5, os._exit, [9]).start()
main()
"""


def arguments(flow):
    """The command that runs a flow of the fixture, or resumes it."""
    if flow == "backfill":
        return ["backfill", "backfill.json", "--from", "2026-02-01", "--to", "2026-02-01T09:00"]
    return ["run", f"{flow}.json"]


def record(fixture, python, outcome):
    flows = sorted(path.stem for path in fixture.glob("*.json"))
    # The flow with lasting tables is interrupted between two runs, and not within one.
    extra, environ = ([], {"INTERRUPT": "yes"}) if outcome == "killed" else (["lasting"], {})
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(fixture, Path(scratch, "flows").resolve())
        for flow in flows + extra:
            command = [python, "-c", LAUNCHER, *arguments(flow)]
            subprocess.run(command, cwd=folder, env=os.environ | SECRET | environ)
        given = [path.name for path in fixture.iterdir()]
        ignored = shutil.ignore_patterns(".flowkit", "__*", *given)
        shutil.copytree(folder, fixture / outcome, ignore=ignored)
        if outcome == "killed":
            (fixture / outcome / "state.sql").write_text(dump(folder))


if __name__ == "__main__":
    for outcome in ("unbroken", "killed"):
        record(Path(sys.argv[1]), sys.argv[2], outcome)
