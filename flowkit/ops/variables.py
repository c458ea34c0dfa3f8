"""Finds what a flow was last run with. It loads no engine, so that `history` starts quickly."""

from typing import Any

from flowkit.engine.state.format import Record
from flowkit.model.draft import Draft
from flowkit.store import Store


def stored_variables(draft: Draft, store: Store, name: str) -> dict[str, Any]:
    """The `--var` values of the last run, to put in `draft.overrides`."""
    record = Record.load(store, name)
    if record is None:
        return {}
    return {key: record.variables[key] for key in record.overridden if key in draft.variables}
