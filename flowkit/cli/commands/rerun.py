from pathlib import Path
from typing import Any

import click

from flowkit.cli import options
from flowkit.cli.exits import Exit, after_failures
from flowkit.cli.logs import log
from flowkit.cli.stored import connected


@click.command("rerun")
@options.flow
@click.argument("times", metavar="[TIME]...", nargs=-1)
@click.option("--failed", is_flag=True, help="Only the ticks that failed.")
@click.option("--from", "start", metavar="INSTANT", help="The ticks from this time on.")
@click.option("--to", "end", metavar="INSTANT", help="The ticks before this time.")
@click.option("--unit", metavar="UNIT", help="Only this unit's ticks.")
@options.key
@click.option("--skip", metavar="UNIT", multiple=True, help="Mute a unit. May be repeated.")
@options.variables
@options.state
@options.name
@options.resume
@options.force
@options.dry_run
@options.quiet
@options.log_format
def command(
    path: Path, times: tuple[str, ...], state: str | None, name: str | None, **wishes: Any
) -> Exit:
    """Run ticks of the history again, through the flow as it is now.

    A rerun has state of its own, and repeats calls that had succeeded. When it has finished, the
    ticks' earlier dead letters and held events are dropped. The same command resumes it.
    """
    with connected(path, state, name) as flow:
        result = flow.rerun(*times, **wishes)
    if result is None:
        log.info("No tick has failed, so there is nothing to run again.")
    return after_failures(result and result.dead_letters)
