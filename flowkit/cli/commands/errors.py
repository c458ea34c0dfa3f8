from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from flowkit.cli import options
from flowkit.cli.exits import Exit, after_failures
from flowkit.cli.logs import log
from flowkit.cli.stored import connected
from flowkit.cli.text import bold, counted, dim, print_json, printable
from flowkit.values import to_text

_LONGEST_LINE = 300


@click.command("errors")
@options.flow
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--replay", is_flag=True, help="Hand them back to the units that failed.")
@click.option("--discard", is_flag=True, help="Delete them for good.")
@options.as_json
@options.state
@options.name
@options.resume
@options.force
@options.quiet
@options.log_format
def command(
    path: Path,
    ids: tuple[str, ...],
    replay: bool,
    discard: bool,
    as_json: bool,
    state: str | None,
    name: str | None,
    resume: bool,
    force: bool,
) -> Exit:
    """List, replay or discard dead letters: those with these ids, or all."""
    if replay + discard + as_json > 1:
        raise click.UsageError("choose one of --replay, --discard and --json.")
    with connected(path, state, name) as flow:
        if replay:
            return after_failures(flow.replay(ids or None, resume=resume, force=force).failed_again)
        if discard:
            count = flow.discard(ids or None)
            log.info("Discarded %s.", counted(count, "dead letter"))
            return Exit.DONE
        letters = flow.dead_letters(ids or None)
    if as_json:
        print_json(letters)
        return Exit.DONE
    for letter in letters:
        click.echo("\n".join(_lines(letter, in_full=bool(ids))))
    advice = " --replay hands back, and --discard deletes." if letters and not ids else ""
    log.info("%s.%s", counted(len(letters), "dead letter"), advice)
    return Exit.DONE


def _lines(letter: dict[str, Any], *, in_full: bool) -> Iterator[str]:
    def line(text: str) -> str:
        cut = not in_full and len(text) > _LONGEST_LINE
        return printable(f"{text[:_LONGEST_LINE]}..." if cut else text)

    where = ".".join(filter(None, (letter["unit"], letter["port"])))
    origin = [letter["place"], letter["backfill"] and f"backfill {letter['backfill']}"]
    context = filter(None, (letter["time"].isoformat(timespec="seconds"), *origin))
    yield f"{bold(letter['id'])}  {bold(where)}  {dim(', '.join(context))}"
    yield "   " + click.style(line(f"{letter['exception']}: {letter['error']}"), fg="red")
    yield "   " + line(to_text(letter["event"]))
