from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Unpack

import click

from flowkit.api.launch import RunSettings, launched
from flowkit.api.times import backfill_range
from flowkit.cli import options
from flowkit.cli.exits import Exit, at_exit
from flowkit.cli.loading import load_all, with_warnings
from flowkit.cli.logs import log
from flowkit.cli.running import execute


@click.command("backfill")
@options.flow
@click.option("--from", "start", metavar="INSTANT", required=True, help="Where the range starts.")
@click.option("--to", "end", metavar="INSTANT", required=True, help="Where it ends.")
@click.option("--skip", metavar="UNIT", multiple=True, help="Mute a unit. May be repeated.")
@options.variables
@options.state
@options.name
@options.fresh
@options.resume
@options.force
@options.dry_run
@options.workers
@options.cluster
@options.quiet
@options.log_format
def command(
    path: Path, start: str, end: str, variables: dict[str, str], **settings: Unpack[RunSettings]
) -> Exit:
    """Run a flow's schedules over a range of time, as fast as possible.

    A backfill runs beside the live flow, with state of its own, and the same command resumes it.
    A time without an offset is in the schedules' zone.
    """
    [graph] = load_all([path], variables, partial(with_warnings, offline=settings["dry_run"]))
    settings["state"] = options.state_of(graph.folder, settings["state"])
    settings["backfill"] = _, until = backfill_range(graph, start, end)
    if until > datetime.now(UTC):
        log.warning("warning: --to is in the future, so ticks that are not due yet will fire.")
    with launched(graph, settings, at_exit=at_exit) as run:
        return execute([run])
