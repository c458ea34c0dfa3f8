from itertools import islice

import click

from flowkit.cli import options
from flowkit.cli.logs import log
from flowkit.cli.text import bold, dim, print_json
from flowkit.cron import Schedule


@click.command("cron")
@click.argument("words", metavar="EXPR", nargs=-1, required=True)
@click.option("--timezone", metavar="ZONE", help="An IANA name. Else FLOWKIT_TIMEZONE, else UTC.")
@click.option("--dialect", metavar="NAME", help="unix, quartz, spring, aws or croniter.")
@click.option("--from", "start", metavar="INSTANT", help="The earliest time to list. Else now.")
@click.option("--count", type=click.IntRange(0, 1_000_000), default=5, help="How many to list.")
@options.as_json
def command(
    words: tuple[str, ...],
    timezone: str | None,
    dialect: str | None,
    start: str | None,
    count: int,
    as_json: bool,
) -> None:
    """Say a cron expression in English, and list its next times."""
    if len(words) > 1:
        raise click.UsageError('put the expression in quotes, as in "0 9 * * 1-5".')
    schedule = Schedule(words[0], timezone=timezone, dialect=dialect)
    try:
        upcoming = schedule.times(start)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="'--from'") from None
    times = list(islice(upcoming, count))
    for warning in schedule.warnings:
        log.warning("warning: %s", warning)
    if as_json:
        facts = {"description": schedule.description, "dialect": schedule.dialect}
        print_json({**facts, "times": [moment.isoformat() for moment in times]})
        return
    reading = ", ".join(filter(None, (schedule.dialect, str(schedule.zone))))
    lines = [f"{bold(schedule.description)} {dim(f'({reading})')}"]
    lines += [f"  {moment:%a} {moment.isoformat()}" for moment in times]
    if len(times) < count:
        lines.append(dim("  and never again"))
    click.echo("\n".join(lines))
