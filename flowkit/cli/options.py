"""The arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from flowkit.model.overrides import read_vars
from flowkit.values import duration

F = TypeVar("F", bound=Callable[..., Any])


class Parsed(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """A value read by one of flowkit's own functions, whose ValueError says what is wrong."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name.strip() and equals):
        raise ValueError(f'"{text}" does not set a variable. Write NAME=VALUE.')
    return name.strip(), value


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (port.isdecimal() and int(port) < 2**16):
        raise ValueError(f'"{text}" is not a port. Write 9100, or HOST:9100 for another address.')
    return host.strip("[]") or "127.0.0.1", int(port)


def _remember(ctx: click.Context, param: click.Parameter, value: Any) -> None:
    ctx.meta[str(param.name)] = value


def _all_variables(ctx: click.Context, _: click.Parameter, pairs: Any) -> dict[str, Any]:
    from_files = (pair for path in ctx.meta["vars_files"] for pair in read_vars(path).items())
    return dict([*from_files, *pairs])


def variables(command: F) -> F:
    """`--var` and `--vars`, which the command gets together as `variables`."""
    return _var(_vars(command))


DURATION = Parsed("duration", duration)
PATH = click.Path(path_type=Path, readable=False)

flow = click.argument("path", metavar="FLOW", type=PATH)
flows = click.argument("paths", metavar="FLOW...", nargs=-1, required=True, type=PATH)
_var = click.option(
    "--var",
    "variables",
    type=Parsed("NAME=VALUE", _assignment),
    multiple=True,
    callback=_all_variables,
    help="Set one of the flow's variables. May be repeated.",
)
_vars = click.option(
    "--vars",
    "vars_files",
    metavar="FILE",
    type=PATH,
    multiple=True,
    is_eager=True,
    expose_value=False,
    callback=_remember,
    help="Set variables from a JSON file. May be repeated. Later files, and --var, override it.",
)
state = click.option(
    "--state",
    metavar="URL",
    envvar="FLOWKIT_STATE",
    show_envvar=True,
    help='A SQLite file, a PostgreSQL or MySQL URL, or "none". By default .flowkit/state.db '
    "beside the flow.",
)
name = click.option("--name", metavar="NAME", help="A separate instance, with state of its own.")
key = click.option("--key", metavar="KEY", help="Only this key, of a Scheduler that has keys.")
fresh = click.option("--fresh", is_flag=True, help="Start over instead of resuming.")
resume = click.option("--resume", is_flag=True, help="Resume even where that is refused.")
force = click.option("--force", is_flag=True, help="Go on even where an output may come out wrong.")
dry_run = click.option(
    "--dry-run", is_flag=True, help="Keep no state, and print what would be written or sent."
)
workers = click.option(
    "--workers", metavar="N", type=click.IntRange(min=1), help="Share the work among N processes."
)
cluster = click.option("--cluster", metavar="ADDRESS", help="Share the work on a Dask cluster.")
metrics = click.option(
    "--metrics",
    type=Parsed("[HOST:]PORT", _address),
    help="Serve /metrics and /healthz, on loopback unless a host is given.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
quiet = click.option(
    "--quiet",
    "-q",
    is_flag=True,
    expose_value=False,
    callback=_remember,
    help="Report only warnings and errors.",
)
log_format = click.option(
    "--log-format",
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
    expose_value=False,
    callback=_remember,
    help="How to write to stderr.",
)
