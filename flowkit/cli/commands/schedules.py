from contextlib import closing
from pathlib import Path

import click

from flowkit.cli import options
from flowkit.cli.logs import log
from flowkit.cli.stored import stored_flow
from flowkit.cli.text import columns, dim, printable
from flowkit.ops.schedules import report
from flowkit.values import Event, to_json, to_text

_DEFAULT_LIMIT = 100


@click.command("schedules")
@options.flow
@click.option("--unit", metavar="UNIT", help="Only the schedules of this unit.")
@options.key
@click.option(
    "--limit",
    metavar="N",
    type=click.IntRange(min=0),
    help=f"Show each unit's first N, by default {_DEFAULT_LIMIT}, or all with --json. 0 is all.",
)
@options.as_json
@options.state
@options.name
def command(
    path: Path,
    unit: str | None,
    key: str | None,
    limit: int | None,
    as_json: bool,
    state: str | None,
    name: str | None,
) -> None:
    """List the schedules of each Scheduler that has a key, whether or not the flow is running."""
    limit = (0 if as_json else _DEFAULT_LIMIT) if limit is None else limit
    with closing(stored_flow(path, state, name)) as flow:
        found = report(flow, unit, key, limit + 1 if limit else None)  # one more tells of the rest
    entries = [entry for own in found for entry in own[: limit or None]]
    if not entries:
        log.info("No such schedule." if key else f'"{flow.name}" has no schedules yet.')
    elif as_json:
        click.echo(b"\n".join(map(to_json, entries)))
    else:
        click.echo("\n".join(_table(entries)))
    if any(0 < limit < len(own) for own in found):
        log.info("There are more schedules. --limit 0 shows all.")


def _table(entries: list[Event]) -> list[str]:
    """Columns that say nothing are left out."""

    def column(name: str) -> list[str]:
        return ["" if x[name] in (None, {}) else printable(to_text(x[name])) for x in entries]

    cells = {name.upper(): column(name) for name in ("unit", "key", "cron", "timezone")}
    cells |= {"NEXT TICK": list(map(_next_tick, entries)), "FIELDS": column("fields")}
    if len(set(cells["UNIT"])) == 1:
        del cells["UNIT"]
    shown = {head: column for head, column in cells.items() if any(column)}
    return columns([list(map(dim, shown)), *zip(*shown.values(), strict=True)], "")


def _next_tick(entry: Event) -> str:
    if entry["next_tick"]:
        return to_text(entry["next_tick"])
    return "paused" if entry["paused"] else "ended"
