from datetime import UTC, datetime
from pathlib import Path
from typing import Unpack

import click

from flowkit.api.launch import RunSettings, launched
from flowkit.api.times import backfill_range
from flowkit.cli import options
from flowkit.cli.exits import Exit, after_failures, at_exit
from flowkit.cli.loading import load_to_run
from flowkit.cli.logs import log
from flowkit.cli.running import execute
from flowkit.ops.stored import location_of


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
    [(draft, graph)] = load_to_run([path], variables, offline=settings["dry_run"])
    settings["state"] = location_of(settings["state"], graph.folder)
    settings["backfill"] = _, until = backfill_range(graph, start, end)
    if until > datetime.now(UTC):
        log.warning("warning: --to is in the future, so ticks that are not due yet will fire.")
    with launched(graph, settings, at_exit=at_exit) as run:
        [result] = execute([(run, draft)])
    return after_failures(result.dead_letters)
