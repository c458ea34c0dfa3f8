"""Opens the state of the flow that an operating command, such as `status`, is asked about."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import click

from flowkit.api.loading import load_draft
from flowkit.cli.options import state_of
from flowkit.model.draft import Draft
from flowkit.ops.variables import stored_variables
from flowkit.store import Store, open_store


class Stored(NamedTuple):
    draft: Draft
    """The flow, with the `--var` values of its last run."""
    store: Store
    name: str
    location: str


@contextmanager
def opened(
    path: Path, state: str | None, name: str | None, *, create: bool = False
) -> Iterator[Stored]:
    draft = load_draft(path)
    location, name = state_of(draft.folder, state), name or draft.name
    if location == "none":
        raise click.UsageError('this works through the flow\'s state, and --state is "none".')
    with open_store(location, create=create) as store:
        draft.overrides = stored_variables(draft, store, name)
        yield Stored(draft, store, name, location)
