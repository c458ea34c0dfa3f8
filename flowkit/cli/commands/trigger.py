from pathlib import Path

import click

from flowkit.cli import options
from flowkit.cli.logs import log
from flowkit.cli.stored import connected


@click.command("trigger")
@options.flow
@click.argument("unit", metavar="[UNIT]", required=False)
@options.state
@options.name
@options.quiet
def command(path: Path, unit: str | None, state: str | None, name: str | None) -> None:
    """Have a Scheduler or Generator emit one extra tick now.

    Its schedule and its counter stay as they are. UNIT is needed if the flow has several.
    """
    with connected(path, state, name) as flow:
        unit = flow.trigger(unit)
        running = flow.is_running()
    if running:
        log.info('Triggered %s of "%s", which is running.', unit, flow.name)
    else:
        log.info('"%s" is not running. The tick of %s waits for its next run.', flow.name, unit)
