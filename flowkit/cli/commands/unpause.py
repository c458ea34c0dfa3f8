from pathlib import Path

import click

from flowkit.cli import options
from flowkit.cli.logs import log
from flowkit.cli.stored import connected


@click.command("unpause")
@options.flow
@options.state
@options.name
@options.quiet
def command(path: Path, state: str | None, name: str | None) -> None:
    """Let a paused flow's sources go on.

    Each schedule's catch_up says which of the ticks that it missed are emitted.
    """
    with connected(path, state, name) as flow:
        changed = flow.unpause()
    log.info('Unpaused "%s".' if changed else '"%s" is not paused.', flow.name)
