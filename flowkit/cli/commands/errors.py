from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from flowkit.api.launch import RunSettings
from flowkit.cli import options
from flowkit.cli.exits import Exit
from flowkit.cli.logs import log
from flowkit.cli.running import execute
from flowkit.cli.stored import Stored, opened
from flowkit.cli.text import bold, counted, dim, print_json, printable
from flowkit.ops import dead_letters
from flowkit.ops.replay import idle_runs, killed_replays, post, replaying
from flowkit.values import Refused, to_text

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
    with opened(path, state, name) as flow:
        if replay:
            return _replay(flow, ids or None, resume=resume, force=force)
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


def _replay(flow: Stored, ids: tuple[str, ...] | None, *, resume: bool, force: bool) -> Exit:
    killed = killed_replays(flow.store, flow.name)
    if not (ids or killed or dead_letters.listed(flow.store, flow.name, limit=1)):
        log.info("There is nothing to replay.")
        return Exit.DONE
    replay = post(flow.draft, flow.store, flow.name, ids, resume=resume, force=force)
    for line in _reasons(replay.undeliverable):
        log.warning("%s", line)
    idle = idle_runs(flow.store, flow.name) if replay.posted else []
    if replay.posted:
        letters = counted(replay.posted, "dead letter")
        log.info("Replaying %s." if idle else "Handed %s to the running flow.", letters)
    code, refusals = Exit.DONE, list(_reasons(replay.refused))
    for name in dict.fromkeys(killed + idle):
        settings = RunSettings(state=flow.location, resume=resume, force=force)
        try:
            with replaying(flow.draft, flow.store, flow.name, name, settings) as run:
                code = max(code, execute([run]))
        except Refused as refusal:  # the other runs' letters are still replayed
            refusals.append(str(refusal))
    if refusals:
        raise Refused("\n".join([*refusals, "--force replays anyway."]))
    return code


def _reasons(kept: dict[str, str]) -> Iterator[str]:
    """Letters with the same reason share a line."""
    ids: dict[str, list[str]] = {}
    for id_, reason in kept.items():
        ids.setdefault(reason, []).append(id_)
    for reason, (first, *others) in list(ids.items())[:_MOST_REASONS]:
        alike = f" (and {len(others):,} more)" if others else ""
        yield f"Dead letter {first}{alike} stays: {reason}"
    if rest := sum(map(len, list(ids.values())[_MOST_REASONS:])):
        yield f"So do {rest:,} more."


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
