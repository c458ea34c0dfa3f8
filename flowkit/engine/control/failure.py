"""Turns whatever ends an invocation into an error that is fit to show, and stores it for status."""

from collections.abc import Iterator
from contextlib import contextmanager

from flowkit.engine.errors import explained
from flowkit.engine.mode import Mode
from flowkit.engine.state.exits import record_failure
from flowkit.model.graph import Graph
from flowkit.store import StoreError
from flowkit.values import FlowError, OutputClosed, RunError


@contextmanager
def reporting_failure(graph: Graph, mode: Mode) -> Iterator[None]:
    """Use it while the lease is held, so that no later invocation has started."""
    try:
        yield
    except Exception as error:
        plain = str(error) if isinstance(error, FlowError) else explained(error)
        message = graph.variables.scrub(plain)
        is_live = mode.durable and not (mode.replay or mode.backfill)
        if is_live and not isinstance(error, StoreError | OutputClosed):
            record_failure(mode.store, mode.name, message)
        if isinstance(error, FlowError) or (isinstance(error, RunError) and message == plain):
            raise
        cause = error if message == plain else None  # or it would show the secret
        raise RunError(message) from cause
