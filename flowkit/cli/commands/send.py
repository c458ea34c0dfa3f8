import sys
from pathlib import Path

import click

from flowkit.cli import options
from flowkit.cli.logs import log
from flowkit.cli.stored import connected
from flowkit.values import FlowError, Problem, from_json


@click.command("send")
@options.flow
@click.argument("port", metavar="UNIT.PORT")
@click.argument("text", metavar="[JSON]", default="{}")
@options.state
@options.name
@options.quiet
def command(path: Path, port: str, text: str, state: str | None, name: str | None) -> None:
    """Hand an event to an input of a flow, running or not.

    JSON is one object, {} by default, or a list of them. With "-" it is read from stdin.
    """
    try:
        event = from_json(sys.stdin.buffer.read().decode("utf-8-sig") if text == "-" else text)
    except ValueError as error:
        advice = """Write an object in single quotes, as in '{"id": 1}'."""
        raise click.BadParameter(f"{str(error).rstrip('.')}. {advice}", param_hint="JSON") from None
    if not all(isinstance(each, dict) for each in (event if isinstance(event, list) else [event])):
        advice = 'an event is a JSON object, such as {"id": 1}.'
        raise FlowError([Problem(f'cannot send to "{port}"', advice)])
    with connected(path, state, name) as flow:
        flow.send(port, event)
        running = flow.is_running()
    if running:
        log.info('Sent to %s of "%s", which is running.', port, flow.name)
    else:
        log.info('"%s" is not running. The event waits for its next run.', flow.name)
