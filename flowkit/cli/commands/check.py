from pathlib import Path

import click

from flowkit.cli import options
from flowkit.cli.loading import load_all, with_warnings
from flowkit.cli.logs import log
from flowkit.cli.text import counted
from flowkit.model.draft import Draft
from flowkit.testing.flow_tests import read_tests


@click.command("check")
@options.flows
@options.variables
@click.option("--offline", is_flag=True, help="Do not ask for secrets or installed extras.")
@options.quiet
def command(paths: tuple[Path, ...], variables: dict[str, str], offline: bool) -> None:
    """Report every problem and warning, without running anything."""

    def check(draft: Draft) -> None:
        graph = with_warnings(draft, offline=offline)
        sizes = [counted(len(graph.units), "unit"), counted(len(graph.links), "link")]
        if draft.tests:
            sizes.append(counted(len(read_tests(draft)), "test"))
        log.info("%s has no problems: %s.", draft.subject, ", ".join(sizes))

    load_all(paths, variables, check)
