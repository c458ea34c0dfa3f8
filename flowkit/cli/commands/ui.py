import importlib.util
from pathlib import Path

import click

from flowkit.cli import options
from flowkit.values import RunError


@click.command("ui")
@click.argument("path", metavar="[FLOW]", required=False, type=options.PATH)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Else a free one is picked.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@options.state
def command(path: Path | None, port: int, no_browser: bool, state: str | None) -> None:
    """Open the editor, on a flow or a folder of flows."""
    require_editor()
    from flowkit_editor import serve

    serve(path, port=port, open_browser=not no_browser, state=state)


def require_editor() -> None:
    if importlib.util.find_spec("flowkit_editor") is None:
        raise RunError(
            'the editor is not installed. In flowkit\'s repository, run "pip install ./editor".'
        )
