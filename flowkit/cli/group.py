"""Finds the subcommand, and turns whatever it raises into a message and an exit code."""

import importlib
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click

from flowkit.cli import logs
from flowkit.cli.exits import Exit, interrupted
from flowkit.cli.logs import log
from flowkit.values import FlowError, OutputClosed, Refused, RunError, did_you_mean

_MODULES = {
    "run": "run",
    "serve": "serve",
    "backfill": "backfill",
    "check": "check",
    "test": "test",
    "status": "status",
    "history": "history",
    "schedules": "schedules",
    "errors": "errors",
    "send": "send",
    "rerun": "rerun",
    "trigger": "trigger",
    "pause": "pause",
    "unpause": "unpause",
    "restart": "restart",
    "cron": "cron",
    "units": "units",
    "schema": "schema",
    "graph": "graph",
    "import": "import_",
    "ui": "ui",
}

_DEBUG = click.Option(
    ["--debug"],
    is_flag=True,
    expose_value=False,
    callback=lambda ctx, _, wanted: wanted and ctx.meta.update(debug=True),
    help="Show tracebacks.",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            if ctx.resilient_parsing:
                return None
            hint = did_you_mean(cmd_name, _MODULES)
            if cmd_name.lower().endswith(".json"):
                hint = f' Did you mean "flowkit run {cmd_name}"?'
            ctx.fail(f'there is no command "{cmd_name}".{hint}')
        module = importlib.import_module(f"flowkit.cli.commands.{_MODULES[cmd_name]}")
        command: click.Command = module.command
        if _DEBUG not in command.params:
            command.params.append(_DEBUG)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        with logs.to_stderr(ctx.meta):
            try:
                code = super().invoke(ctx)
                sys.stdout.flush()
            except (click.ClickException, click.exceptions.Exit):
                raise
            except (OutputClosed, BrokenPipeError):
                code = _discard_stdout(Exit.DONE)
            except KeyboardInterrupt:
                code = interrupted([ctx.invoked_subcommand or ""])
            except Exception as error:
                code = _report(error)
        ctx.exit(code or Exit.DONE)


def _report(error: Exception) -> Exit:
    if isinstance(error, FlowError | Refused):
        log.error("%s", error, exc_info=error)
        return Exit.BAD_INPUT
    message = str(error)
    if not isinstance(error, RunError):
        hint = "" if isinstance(error, OSError) else " (--debug shows the traceback)"
        message = f"{type(error).__name__}: {error}{hint}"
    log.error("Cannot go on: %s", message, exc_info=error)
    try:
        sys.stdout.flush()
    except OSError:
        return _discard_stdout(Exit.CANNOT_GO_ON)
    return Exit.CANNOT_GO_ON


def _discard_stdout(code: Exit) -> Exit:
    """Point stdout at the null device, so that Python's flush at exit does not fail again."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return code


@click.group(
    cls=_Commands,
    params=[_DEBUG],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="flowkit-dataflow", message="flowkit %(version)s")
@click.pass_obj
def flowkit(once_loaded: Callable[[], None] | None) -> None:
    """Time-driven dataflows: cron-timed events, exact catch-up, and no lost failures."""
    if once_loaded:
        once_loaded()
