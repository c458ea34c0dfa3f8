import asyncio
import signal
import sys
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from datetime import timedelta
from pathlib import Path
from typing import Any

import click

from flowkit.api.threads import run_to_end
from flowkit.cli import options
from flowkit.cli.commands.ui import require_editor
from flowkit.cli.logs import log
from flowkit.cli.signals import stop_signals
from flowkit.model.overrides import FromFile
from flowkit.ops.flow_files import document_in, flow_files
from flowkit.ops.stored import location_of
from flowkit.supervisor.folder import Supervisor
from flowkit.values import FlowError, Problem, did_you_mean


@click.command("serve")
@click.argument("folder", type=click.Path(path_type=Path, exists=True, file_okay=False))
@options.variables
@options.state
@click.option(
    "--drain",
    type=options.DURATION,
    default="10m",
    show_default=True,
    help="How long an edited or removed flow may run on for the calls that are under way.",
)
@click.option("--ui", is_flag=True, help="Serve the editor too, on 127.0.0.1, and log its address.")
@click.option(
    "--ui-port", type=click.IntRange(0, 65535), help="Its port. Else a free one is picked."
)
@options.metrics
@options.quiet
@options.log_format
def command(
    folder: Path,
    variables: dict[str, Any],
    state: str | None,
    drain: timedelta,
    ui: bool,
    ui_port: int | None,
    metrics: tuple[str, int] | None,
) -> None:
    """Keep a folder's flows running, each in its own process, and follow their edits."""
    # If the folder is a link that is later pointed elsewhere, the state stays where it is.
    if (location := location_of(state, folder.resolve())) is None:
        raise click.UsageError('a flow is restarted from its state, and --state is "none".')
    # Each flow reads the files of variables itself, so that it follows their edits.
    named = {name: value for name, value in variables.items() if not isinstance(value, FromFile)}
    _check_variables(folder, named)
    wishes = click.get_current_context().meta
    supervisor = Supervisor(
        folder,
        location,
        drain=drain.total_seconds(),
        variables=named,
        vars_files=wishes["vars_files"],
        debug=bool(wishes.get("debug")),
    )
    editor = None
    if ui or ui_port is not None:
        require_editor()
        from flowkit_editor.beside import editor_beside

        editor = editor_beside(folder, port=ui_port or 0, state=location)
    run_to_end(_serve(supervisor, metrics, editor))


def _check_variables(folder: Path, variables: Mapping[str, Any]) -> None:
    """With a misspelt name, every flow would run with the default that it was meant to replace."""
    documents = [document_in(path) for path in flow_files(folder)] if variables else []
    if not documents or None in documents:  # a file that cannot be read may declare any
        return
    each_flows = (document.get("variables") for document in filter(None, documents))
    declared = {name for names in each_flows if isinstance(names, dict) for name in names}
    problems = [
        Problem(f"variable {name}", f"no flow declares it.{did_you_mean(name, declared)}")
        for name in variables
        if name not in declared
    ]
    if problems:
        raise FlowError(problems, str(folder))


async def _serve(
    supervisor: Supervisor,
    metrics: tuple[str, int] | None,
    editor: AbstractAsyncContextManager[str] | None,
) -> None:
    loop = asyncio.get_running_loop()
    lost_stdout: list[OSError] = []

    def stop() -> None:
        if not supervisor.stopping:
            log.info("Stopping once the calls under way have ended. Ctrl-C again gives them up.")
        supervisor.stop()

    def print_lines(lines: bytes) -> None:
        try:
            sys.stdout.buffer.write(lines)
            sys.stdout.buffer.flush()
        except OSError as error:
            if not lost_stdout:
                lost_stdout.append(error)
                supervisor.stop()

    supervisor.on_stdout = print_lines
    async with AsyncExitStack() as stack:
        for number in stop_signals():
            previous = signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop))
            stack.callback(signal.signal, number, previous)
        if metrics:
            from flowkit.cli.metrics import serving_metrics
            from flowkit.supervisor.metrics import measure_flows

            serving = serving_metrics(lambda: measure_flows([*supervisor.flows.values()]), *metrics)
            await stack.enter_async_context(serving)
        if editor:  # a warning, since --quiet must not hide the only way in
            log.warning("%s", await stack.enter_async_context(editor))
        await supervisor.serve()
    if lost_stdout:
        raise lost_stdout[0]
