from pathlib import Path

import click

from flowkit.cli import options
from flowkit.cli.logs import log
from flowkit.ops.flow_files import name_in
from flowkit.ops.serving import request_restart
from flowkit.ops.stored import StoredFlow, location_of


@click.command("restart")
@options.flow
@options.state
@options.resume
@options.quiet
def command(path: Path, state: str | None, resume: bool) -> None:
    """Have "flowkit serve" start one flow again, from its file as it is now."""
    name = name_in(path) or path.stem
    with StoredFlow(name, location_of(state, path.absolute().parent), None).reading() as store:
        request_restart(store, name, resume=resume)
    log.info('"%s" will be restarted once no call is under way.', name)
