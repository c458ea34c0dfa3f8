from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import click

from flowkit.cli import options
from flowkit.cli.logs import log
from flowkit.cli.stored import connected
from flowkit.cli.text import bold, columns, counted, counts_text, dim, printable
from flowkit.cli.ticks import seconds_text, state_mark, state_text
from flowkit.ops.history_report import DEFAULT_LIMIT, Facts
from flowkit.values import to_json, to_text

_LONGEST_STRIP = 60
_LONGEST_ERROR = 70
_LEVEL_COLOURS = {"warning": "yellow", "error": "red", "critical": "red"}


@click.command("history")
@options.flow
@click.argument("time", metavar="[TIME]", required=False)
@click.option("--from", "start", metavar="INSTANT", help="Only ticks from this time on.")
@click.option("--to", "end", metavar="INSTANT", help="Only ticks before this time.")
@click.option("--failed", is_flag=True, help="Only ticks that failed.")
@click.option("--unit", metavar="UNIT", help="Only the ticks of this unit.")
@options.key
@click.option(
    "--limit",
    metavar="N",
    type=click.IntRange(min=0),
    help=f"Show the newest N, by default {DEFAULT_LIMIT}. 0 is all.",
)
@options.as_json
@options.state
@options.name
def command(
    path: Path,
    time: str | None,
    start: str | None,
    end: str | None,
    failed: bool,
    unit: str | None,
    key: str | None,
    limit: int | None,
    as_json: bool,
    state: str | None,
    name: str | None,
) -> None:
    """Show the outcome of each tick, or with TIME one tick's attempts, errors and log.

    A time without an offset is in the schedules' zone.
    """
    narrowed = start is not None or end is not None or failed
    if time is not None and (narrowed or limit is not None):
        raise click.UsageError("TIME names one tick. Drop --from, --to, --failed and --limit.")
    limit = DEFAULT_LIMIT if limit is None else limit
    with connected(path, state, name) as flow:
        one_more = limit and limit + 1  # which tells whether there are older ones
        ticks = flow.history(
            time, start=start, end=end, failed=failed, unit=unit, key=key, limit=one_more
        )
    has_older = time is None and 0 < limit < len(ticks)
    ticks = ticks[has_older:]
    if not ticks:
        log.info(
            "No such ticks." if narrowed or unit or key else f'"{flow.name}" has no ticks yet.'
        )
    elif as_json:
        click.echo(b"\n".join(map(to_json, ticks)))
    elif time is not None:
        click.echo("\n\n".join("\n".join(_in_full(tick)) for tick in ticks))
    else:
        click.echo("\n".join([*_table(ticks), "", _strip(flow.name, ticks)]))
    if has_older:
        log.info("There are older ticks. --limit 0 shows all.")


# Many ticks


def _table(ticks: list[Facts]) -> list[str]:
    """The newest tick is beside the prompt. Columns that say nothing are left out."""
    cells = {
        "TICK": [tick["time"].isoformat() for tick in ticks],
        "UNIT": [printable(tick["unit"]) for tick in ticks],
        "KEY": [_key(tick) for tick in ticks],
        "STATE": [state_text(tick["state"]) for tick in ticks],
        "TOOK": list(map(_took, ticks)),
        "ATTEMPT": [str(tick["attempt"]) for tick in ticks],
        "DEAD LETTERS": [f"{n:,}" if (n := tick["dead_letters"]) else "" for tick in ticks],
        "ERROR": [_first_line(tick["error"] or "") for tick in ticks],
    }
    if len(set(cells["UNIT"])) == 1:
        del cells["UNIT"]
    shown = {head: column for head, column in cells.items() if set(column) - {""}}
    if set(cells["ATTEMPT"]) == {"1"}:
        del shown["ATTEMPT"]
    return columns([list(map(dim, shown)), *zip(*shown.values(), strict=True)], "")


def _key(tick: Facts) -> str:
    return printable(str(tick.get("key", "")))


def _took(attempt: Facts) -> str:
    if attempt["state"] == "skipped":
        return ""
    if attempt["seconds"] is None:
        return f"{seconds_text((datetime.now(UTC) - attempt['started']).total_seconds())} so far"
    return seconds_text(attempt["seconds"])


def _first_line(error: str) -> str:
    line = error.partition("\n")[0]
    return printable(line if len(line) <= _LONGEST_ERROR else f"{line[:_LONGEST_ERROR]}...")


def _strip(name: str, ticks: list[Facts]) -> str:
    marks = "".join(state_mark(tick["state"]) for tick in ticks[-_LONGEST_STRIP:])
    states = Counter(tick["state"] for tick in ticks)
    totals = ", ".join(f"{count:,} {state_text(state)}" for state, count in states.most_common())
    return f"{bold(name)}  {marks}  {totals}"


# One tick


def _in_full(tick: Facts) -> Iterator[str]:
    name = " ".join(filter(None, (tick["unit"], _key(tick), tick["time"].isoformat())))
    yield f"{bold(name)}: {state_text(tick['state'])}"
    yield dim(to_text(tick["event"]))
    for number, attempt in enumerate(tick["attempts"], 1):
        started = attempt["started"].astimezone(tick["time"].tzinfo)
        notes = [
            f"{attempt['by']}, started {started.isoformat(timespec='seconds')}",
            "stopped before it ended" if attempt["stopped"] else _took(attempt),
            attempt["dead_letters"] and counted(attempt["dead_letters"], "dead letter"),
            attempt["replayed"] and "replayed",
            attempt["shared_by"] > 1 and f"one of {attempt['shared_by']:,} ticks taken together",
        ]
        head = f"{bold(f'Attempt {number}')}: {state_text(attempt['state'])}"
        yield f"\n{head} ({', '.join(filter(None, notes))})"
        yield from columns(_unit_rows(attempt))
        yield from _errors(attempt)
        yield from _log(attempt, started)


def _unit_rows(attempt: Facts) -> Iterator[list[str]]:
    counts, seconds = attempt["counts"], attempt["seconds_by_unit"]
    for unit in counts | seconds:
        took = seconds_text(seconds[unit]) if unit in seconds else ""
        so_far = " so far" * (unit in attempt["held_by"])
        yield [printable(unit), took + so_far, counts_text(counts.get(unit, {}))]


def _errors(attempt: Facts) -> Iterator[str]:
    if attempt["errors"]:
        yield f"\n  {bold('Errors')}"
    for error in attempt["errors"]:
        for line in "{unit}: {exception}: {error}".format_map(error).splitlines():
            yield "  " + click.style(printable(line), fg="red")


def _log(attempt: Facts, started: datetime) -> Iterator[str]:
    if attempt["log"]:
        yield f"\n  {bold('Log')}"
    if dropped := attempt["log_lines_dropped"]:
        yield "  " + dim(f"({counted(dropped, 'earlier line')} not kept)")
    yield from columns(
        [
            dim(f"{line['time'].astimezone(started.tzinfo):%H:%M:%S}"),
            printable(line["unit"]),
            _message(line["level"], printable(line["message"].expandtabs())),
        ]
        for line in attempt["log"]
    )


def _message(level: str, text: str) -> str:
    colour = _LEVEL_COLOURS.get(level)
    return click.style(f"{level}: {text}", fg=colour) if colour else text
