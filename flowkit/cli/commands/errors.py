from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from flowkit.api.launch import RunSettings, launched
from flowkit.cli import options
from flowkit.cli.exits import Exit
from flowkit.cli.logs import log
from flowkit.cli.running import execute
from flowkit.cli.stored import Stored, opened
from flowkit.cli.text import bold, counted, dim, print_json, printable
from flowkit.model.graph import Graph
from flowkit.ops import dead_letters
from flowkit.ops.operating import check_resumable
from flowkit.values import to_text

_LONGEST_LINE = 300
_MOST_REASONS = 10


@click.command("errors")
@options.flow
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--replay", is_flag=True, help="Hand them back to the units that failed.")
@click.option("--discard", is_flag=True, help="Delete them for good.")
@options.as_json
@options.state
@options.name
@options.resume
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
) -> Exit:
    """List, replay or discard dead letters: those with these ids, or all."""
    if replay + discard + as_json > 1:
        raise click.UsageError("choose one of --replay, --discard and --json.")
    with opened(path, state, name) as flow:
        if replay:
            return _replay(flow, ids or None, resume)
        if discard:
            count = dead_letters.discard(flow.store, flow.name, ids or None)
            log.info("Discarded %s.", counted(count, "dead letter"))
            return Exit.DONE
        letters = dead_letters.listed(flow.store, flow.name, ids or None)
    if as_json:
        print_json(letters)
        return Exit.DONE
    for letter in letters:
        click.echo("\n".join(_lines(letter, in_full=bool(ids))))
    advice = " --replay hands back, and --discard deletes." if letters and not ids else ""
    log.info("%s.%s", counted(len(letters), "dead letter"), advice)
    return Exit.DONE


def _replay(flow: Stored, ids: tuple[str, ...] | None, resume: bool) -> Exit:
    """The process that holds the flow has its secrets. If there is none, this one needs them."""
    if not (ids or dead_letters.listed(flow.store, flow.name, limit=1)):
        log.info("There is nothing to replay.")
    elif flow.store.running(flow.name):
        posted = _post(flow, flow.draft.check(offline=True), ids)
        log.info("Handed %s to the running flow.", counted(posted, "dead letter"))
    else:
        settings = RunSettings(state=flow.location, name=flow.name, resume=resume)
        with launched(flow.draft.check(), settings, replay=True) as run:
            # Check before posting, or the next run would carry out a replay that was refused.
            check_resumable(run)
            if posted := _post(flow, run.graph, ids):
                log.info("Replaying %s.", counted(posted, "dead letter"))
                return execute([run])
    return Exit.DONE


def _post(flow: Stored, graph: Graph, ids: tuple[str, ...] | None) -> int:
    posted, kept = dead_letters.replay(graph, flow.store, flow.name, ids)
    for number, reason in list(kept.items())[:_MOST_REASONS]:
        log.warning("Dead letter %s stays: %s", number, reason)
    if len(kept) > _MOST_REASONS:
        log.warning("So do %s more.", f"{len(kept) - _MOST_REASONS:,}")
    return posted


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
