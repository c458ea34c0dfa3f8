"""Connects to the flow that an operating command, such as `status`, is asked about."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from flowkit.cli.loading import draft_at
from flowkit.model.draft import Draft
from flowkit.ops.connection import Connection
from flowkit.ops.stored import StoredFlow, location_of

if TYPE_CHECKING:
    from flowkit.engine.mode import Result
    from flowkit.engine.run import Run


class _InTerminal(Connection):
    """Its replays and reruns obey signals, and show their progress and a summary."""

    def _execute(self, draft: Draft, run: "Run") -> "Result":
        from flowkit.cli.running import execute

        [result] = execute([(run, draft)])
        return result


def connected(path: Path, state: str | None, name: str | None) -> Connection:
    return _InTerminal(stored_flow(path, state, name))


def stored_flow(path: Path, state: str | None, name: str | None) -> StoredFlow:
    draft = draft_at(path)
    if (location := location_of(state, draft.folder)) is None:
        raise click.UsageError('this works through the flow\'s state, and --state is "none".')
    return StoredFlow(name or draft.name, location, draft)
