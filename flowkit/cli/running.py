"""Executes runs on one event loop, with signals, progress, metrics and a summary."""

import asyncio
import sys
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import partial

import click

from flowkit.api.threads import run_to_end
from flowkit.cli.signals import stopping_on_signals
from flowkit.cli.summary import summarise
from flowkit.engine.mode import Result
from flowkit.engine.progress.log_capture import showing_tick_logs
from flowkit.engine.run import Run
from flowkit.model.draft import Draft
from flowkit.ops.host import Host


def execute(
    flows: Sequence[tuple[Run, Draft]], metrics: tuple[str, int] | None = None
) -> list[Result]:
    """If one of the runs cannot go on, the others are stopped and its error is raised."""
    return run_to_end(_execute_all(dict(flows), metrics))


async def _execute_all(drafts: dict[Run, Draft], metrics: tuple[str, int] | None) -> list[Result]:
    runs = list(drafts)
    errors: list[Exception] = []

    async def execute_one(run: Run) -> Result | None:
        started = time.monotonic()
        try:
            result = await Host(run, drafts[run]).execute()
        except Exception as error:
            errors.append(error)
            for other in runs:
                other.stop()
            return None
        summarise(run, result, time.monotonic() - started)
        return result

    async with AsyncExitStack() as stack:
        stack.enter_context(stopping_on_signals(runs))
        stack.enter_context(showing_tick_logs())
        if metrics:
            from flowkit.cli.metrics import measure_runs, serving_metrics

            await stack.enter_async_context(serving_metrics(partial(measure_runs, runs), *metrics))
        if _someone_is_watching():
            from flowkit.cli.progress import showing_progress

            stack.enter_context(showing_progress(runs))
        results = [
            result
            for group in _in_turn(runs)
            for result in await asyncio.gather(*map(execute_one, group))
        ]
    if errors:
        raise errors[0]
    return [result for result in results if result]


def _in_turn(runs: Sequence[Run]) -> list[list[Run]]:
    """Flows run together, but under --due one that listens waits for what others may publish."""
    listeners = [
        run
        for run in runs
        if run.mode.due and any("serve" in node.hooks for node in run.nodes.values())
    ]
    return [[run for run in runs if run not in listeners], *([run] for run in listeners)]


def _someone_is_watching() -> bool:
    wishes = click.get_current_context().meta
    return sys.stderr.isatty() and not wishes.get("quiet") and wishes.get("log_format") != "json"
