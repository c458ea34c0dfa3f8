from pathlib import Path

import click

from flowkit.cli import options
from flowkit.cli.logs import log
from flowkit.cli.stored import connected


@click.command("pause")
@options.flow
@options.state
@options.name
@options.quiet
def command(path: Path, state: str | None, name: str | None) -> None:
    """Hold a flow's sources, whether or not it is running.

    Work under way and timers go on. The pause lasts across restarts, until "flowkit unpause".
    """
    with connected(path, state, name) as flow:
        changed = flow.pause()
    log.info('Paused "%s".' if changed else '"%s" is already paused.', flow.name)
