from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from flowkit.cli import options
from flowkit.cli.exits import Exit
from flowkit.cli.overview import condition_text, overview_lines
from flowkit.cli.stored import connected
from flowkit.cli.text import (
    bold,
    columns,
    counted,
    counts_text,
    dim,
    moment_text,
    print_json,
    printable,
)
from flowkit.cli.ticks import seconds_text, state_text
from flowkit.ops.overview import overview, status_if_served
from flowkit.values import to_json, to_text


@click.command("status")
@click.argument("paths", metavar="FLOW...|FOLDER", nargs=-1, required=True, type=options.PATH)
@options.state
@options.name
@options.as_json
@click.option("--check", is_flag=True, help="Exit 1 if any flow is down, failing or overdue.")
def command(
    paths: tuple[Path, ...], state: str | None, name: str | None, as_json: bool, check: bool
) -> Exit:
    """Show how a flow stands, or give a line for each of several. They need not be running."""
    if len(paths) == 1 and not paths[0].is_dir():
        flows = [_of_one(paths[0], state, name)]
        if as_json:
            print_json(flows[0])
        else:
            click.echo("\n".join(_lines(flows[0])))
    else:
        flows = _of_several(paths, state, name)
        lines = (to_json(facts).decode() for facts in flows) if as_json else overview_lines(flows)
        click.echo("\n".join(lines))
    return Exit.FAILURES if check and not all(facts["healthy"] for facts in flows) else Exit.DONE


def _of_one(path: Path, state: str | None, name: str | None) -> dict[str, Any]:
    """A served flow is shown as it runs, whatever has become of its file."""
    if name is None and (facts := status_if_served(path, state)):
        return facts
    with connected(path, state, name) as flow:
        return flow.status()


def _of_several(paths: Sequence[Path], state: str | None, name: str | None) -> list[dict[str, Any]]:
    if name:
        raise click.UsageError("--name names one flow's instance. Ask for that flow alone.")
    if missing := [path for path in paths if not path.exists()]:
        raise click.UsageError(f"there is no file or folder {missing[0]}.")
    if not (flows := overview(paths, state)):
        raise click.UsageError(f"there is no flow in {', '.join(map(str, paths))}.")
    return flows


def _lines(facts: dict[str, Any]) -> Iterator[str]:
    paused = ", " + click.style("paused", fg="yellow") if facts["paused"] else ""
    yield f"{bold(facts['name'])}: {_standing(facts)}{paused}"
    keys = [
        "error",
        "state",
        "started",
        "checkpoint",
        "dead_letters",
        *["mail"] * bool(facts["mail"]),
    ]
    yield from columns(
        [*_serving_rows(facts), *_tick_rows(facts), *_rows({key: facts[key] for key in keys})]
    )
    if units := facts["units"]:
        yield ""
        yield from columns((row for name in units for row in _unit_rows(name, units[name])), "")
    if facts["backfills"]:
        yield f"\n{bold('Backfills')}"
        yield from columns(map(_backfill_row, facts["backfills"]))


def _standing(facts: dict[str, Any]) -> str:
    if facts["running"]:
        return click.style("running", fg="green")
    if facts.get("error"):
        return click.style("stopped on an error", fg="red")
    if facts["finished"]:
        return "finished"
    if facts["checkpoint"]:
        return click.style("stopped, unfinished", fg="yellow")
    return "only backfilled" if facts.get("backfills") else "never run"


def _serving_rows(facts: dict[str, Any]) -> Iterator[list[str]]:
    if not facts["healthy"] and facts["reason"] != facts["error"]:
        first, *rest = map(printable, facts["reason"].split("\n"))
        yield [condition_text(facts), first]
        yield from (["", line] for line in rest)
    if (serving := facts["serving"]) and serving["state"] != "not served":
        process = f", as process {serving['pid']}" if serving["pid"] and facts["running"] else ""
        restarts = f", after {counted(serving['restarts'], 'restart')}" * bool(serving["restarts"])
        yield [dim("served"), f"on {printable(serving['host'])}{process}{restarts}"]


def _tick_rows(facts: dict[str, Any]) -> Iterator[list[str]]:
    if last := facts["last_outcome"]:
        tick = f"{printable(last['unit'])} {last['time'].isoformat()}"
        took = f"took {seconds_text(last['seconds'])}"
        yield [dim("last outcome"), f"{state_text(last['state'])}  {tick}, {took}"]
    runs = [facts, *facts["backfills"]]
    is_live = any(run["running"] for run in runs)
    for each in facts["open_ticks"]:
        tick = f"{printable(each['unit'])} {each['time'].isoformat()}"
        seconds, place = seconds_text(each["seconds"]), printable(", ".join(each["held_by"]))
        age = f"for {seconds}" if is_live else f"begun {seconds} ago"
        yield [dim(each["state"] if is_live else "unfinished"), f"{tick}, {age}, at {place}"]
    if (more := sum(run["open"] for run in runs) - len(facts["open_ticks"])) > 0:
        yield ["", f"and {more:,} more"]


def _unit_rows(name: str, facts: dict[str, Any]) -> Iterator[list[str]]:
    yield [bold(name), dim(facts["type"]), counts_text(facts["counts"])]
    own = {key: value for key, value in facts.items() if key not in ("type", "counts")}
    yield from (["", "", line] for line in columns(_rows(own), ""))


def _backfill_row(facts: dict[str, Any]) -> list[str]:
    letters = {"dead_letters": facts["dead_letters"]} if facts["dead_letters"] else {}
    span = f"{facts['from'].isoformat()} to {facts['to'].isoformat()}"
    return [span, _standing(facts), counts_text(letters)]


def _rows(facts: dict[str, Any]) -> Iterator[list[str]]:
    for key, value in facts.items():
        if value is not None:
            yield [dim(key.replace("_", " ")), printable(_shown(value))]


def _shown(value: Any) -> str:
    if isinstance(value, datetime):
        return moment_text(value)
    return f"{round(value, 3):,}" if type(value) in (int, float) else to_text(value)
