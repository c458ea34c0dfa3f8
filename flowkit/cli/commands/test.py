import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import click

from flowkit.cli import options
from flowkit.cli.exits import Exit
from flowkit.cli.loading import load_all
from flowkit.cli.logs import log
from flowkit.cli.text import bold, counted, dim, printable
from flowkit.testing.flow_tests import read_tests, run_test


@click.command("test")
@options.flows
@options.variables
@click.option(
    "-k", "wanted", metavar="TEXT", default="", help="Only tests with this in their name."
)
def command(paths: tuple[Path, ...], variables: dict[str, str], wanted: str) -> Exit:
    """Run flows' tests, with no secrets, extras or servers."""
    outcomes: list[bool] = []
    for path, cases in zip(paths, load_all(paths, variables, read_tests), strict=True):
        chosen = [case for case in cases if wanted.casefold() in case.name.casefold()]
        if chosen or not wanted:
            click.echo(bold(str(path)) + ("" if cases else dim(" has no tests")))
        for case in chosen:
            with _units_silenced():
                failure = run_test(case)
            outcomes.append(not failure)
            verdict = click.style("FAILED", fg="red") if failure else click.style("ok", fg="green")
            click.echo(f"  {verdict}  {printable(case.name)}")
            for line in failure:
                click.echo(f"      {printable(line)}")
    if wanted and not outcomes:
        raise click.UsageError(f'no test has "{wanted}" in its name.')
    failed = outcomes.count(False)
    click.echo(
        f"{counted(len(outcomes), 'test')}: {len(outcomes) - failed} passed, {failed} failed."
    )
    return Exit.FAILURES if failed else Exit.DONE


@contextmanager
def _units_silenced() -> Iterator[None]:
    level = log.level
    if not click.get_current_context().meta.get("debug"):
        log.setLevel(logging.ERROR)
    try:
        with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8", "replace")):
            yield
    finally:
        log.setLevel(level)
