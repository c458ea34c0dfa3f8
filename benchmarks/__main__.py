import compileall
import os
import platform
import tempfile
from pathlib import Path

import click

import flowkit
import flowkit_units
from benchmarks.console import console
from benchmarks.history import history, outcomes
from benchmarks.keyed import many_schedules
from benchmarks.network import network
from benchmarks.operators import operators
from benchmarks.over import over
from benchmarks.races import RACES, Setup
from benchmarks.scale import checkpoints, jobs
from benchmarks.sending import send
from benchmarks.serving import serving
from benchmarks.sql import SQL_RACES
from benchmarks.wide import commands, wide

BY_NAME = {
    each.__name__: each
    for each in (
        *RACES,
        many_schedules,
        outcomes,
        history,
        jobs,
        checkpoints,
        send,
        serving,
        console,
        wide,
        commands,
        over,
        operators,
        network,
    )
} | SQL_RACES


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(BY_NAME)))
@click.option("--rounds", default=3, show_default=True, help="How often each entrant runs.")
@click.option("--scale", default=1.0, show_default=True, help="Multiplies each input's size.")
@click.option("--alone", is_flag=True, help="Leave the peers out.")
@click.option("--only", default="", help="A pattern for the rows of `wide` to run.")
def main(names: tuple[str, ...], rounds: int, scale: float, alone: bool, only: str) -> None:
    """Run the named benchmarks, or all of them, and print the results as Markdown. Needs Linux."""
    print(f"Python {platform.python_version()} on {os.cpu_count()} {platform.machine()} cores.")
    for package in (flowkit, flowkit_units):  # as an install does, and did for the peers
        compileall.compile_dir(package.__path__[0], quiet=1)
    with tempfile.TemporaryDirectory(prefix="flowkit-bench-") as scratch:
        setup = Setup(Path(scratch), rounds, scale, with_peers=not alone, only=only)
        for name in names or BY_NAME:
            print(f"\n{BY_NAME[name](setup)}", flush=True)


main()
