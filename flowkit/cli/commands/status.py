from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from flowkit.cli import options
from flowkit.cli.stored import connected
from flowkit.cli.text import bold, columns, counts_text, dim, moment_text, print_json, printable
from flowkit.cli.ticks import seconds_text, state_text
from flowkit.values import to_text


@click.command("status")
@options.flow
@options.state
@options.name
@options.as_json
def command(path: Path, state: str | None, name: str | None, as_json: bool) -> None:
    """Show how a flow stands, whether or not it is running."""
    with connected(path, state, name) as flow:
        facts = flow.status()
    if as_json:
        print_json(facts)
    else:
        click.echo("\n".join(_lines(facts)))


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
    yield from columns([*_tick_rows(facts), *_rows({key: facts[key] for key in keys})])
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
