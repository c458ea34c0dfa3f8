from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Unpack

import click

from flowkit.api.launch import RunSettings, launched
from flowkit.cli import options
from flowkit.cli.exits import Exit, after_failures, at_exit
from flowkit.cli.loading import load_to_run
from flowkit.cli.running import execute
from flowkit.ops.stored import location_of
from flowkit.store import open_store


@click.command("run")
@options.flows
@options.variables
@options.state
@options.name
@options.fresh
@options.resume
@click.option("--for", "duration", type=options.DURATION, help='Stop after this long, as in "90s".')
@click.option("--due", is_flag=True, help="Do what is due, say when to come back, and exit.")
@click.option(
    "--standby", is_flag=True, help="If another process runs the flow, wait to take over."
)
@options.dry_run
@options.workers
@options.cluster
@options.metrics
@options.quiet
@options.log_format
def command(
    paths: tuple[Path, ...],
    variables: dict[str, str],
    metrics: tuple[str, int] | None,
    **settings: Unpack[RunSettings],
) -> Exit:
    """Run flows, or resume their unfinished runs."""
    if settings["name"] and len(paths) > 1:
        raise click.UsageError("--name names one flow's instance. Run the flows one by one.")
    drafts, graphs = zip(*load_to_run(paths, variables, offline=settings["dry_run"]), strict=True)
    states = [location_of(settings["state"], graph.folder) for graph in graphs]
    if settings["standby"] and None in states:
        raise click.UsageError('--standby waits on the flow\'s state, and --state is "none".')
    places = Counter(zip((graph.name for graph in graphs), states, strict=True))
    (name, _), times = places.most_common(1)[0]
    if times > 1:
        raise click.UsageError(f'{times} of the flows are named "{name}". Give each its own name.')
    with ExitStack() as stack:
        topics = stack.enter_context(open_store(":memory:")) if len(graphs) > 1 else None
        runs = [
            stack.enter_context(
                launched(graph, settings | {"state": location}, topics=topics, at_exit=at_exit)
            )
            for graph, location in zip(graphs, states, strict=True)
        ]
        results = execute(list(zip(runs, drafts, strict=True)), metrics)
    return after_failures(any(result.dead_letters for result in results))
