"""A flow and the place of its state, which is what every operation starts from."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from flowkit.api.loading import default_state, is_stateless
from flowkit.engine.state.format import Record
from flowkit.engine.state.outline import load_outline
from flowkit.model.draft import Draft
from flowkit.model.graph import Endpoint, Graph
from flowkit.store import Store, canonical, open_store
from flowkit.values import FlowError, Problem


class StoredFlow:
    """Any thread may use it. Its store is opened when it is first needed, and then kept open."""

    def __init__(
        self, name: str, location: str | None, draft: Draft | None, patience: float | None = None
    ) -> None:
        self.name = name
        """The name under which the flow keeps its state."""
        self.location = None if location is None else canonical(location)
        self.draft = draft
        """None if only the name is known."""
        self._patience = patience
        self._store: Store | None = None
        self._opening = threading.Lock()
        self._inputs: dict[str, Endpoint] = {}

    def store(self, *, create: bool = True) -> Store:
        """Without `create`, one that does not exist yet reads as empty, and must be closed."""
        if self.location is None:
            advice = "this works through the flow's state, and it has none. Give it state=."
            raise FlowError([Problem("state", advice)])
        with self._opening:
            if self._store is None:
                store = open_store(self.location, create=create, patience=self._patience)
                if store.in_memory and not create:
                    return store
                self._store = store
                weakref.finalize(self, store.close)
            return self._store

    @contextmanager
    def reading(self) -> Iterator[Store]:
        """The store, which this does not create."""
        store = self.store(create=False)
        try:
            yield store
        finally:
            if store is not self._store:
                store.close()

    def close(self) -> None:
        with self._opening:
            store, self._store = self._store, None
        if store:
            store.close()

    def graph(self, store: Store) -> Graph:
        """The flow with the `--var` values of its last run, or else the outline that it stored.

        It needs no secrets. If there is neither, it has no units.
        """
        if self.draft is None:
            return load_outline(store, self.name) or Draft(self.name).check()
        overrides = stored_variables(self.draft, store, self.name) | self.draft.overrides
        return replace(self.draft, overrides=overrides).check(offline=True)

    def input(self, text: str) -> Endpoint:
        """The input that `Unit.port` names. A flow of which nothing is known may have any."""
        if text not in self._inputs:
            with self.reading() as store:
                graph = self.graph(store)
            if not (graph.units or self.draft):
                unit, _, port = text.partition(".")
                return Endpoint(unit, port)
            self._inputs[text] = input_of(graph, text)
        return self._inputs[text]


def input_of(graph: Graph, text: str) -> Endpoint:
    try:
        return graph.input(text)
    except ValueError as error:
        raise FlowError([Problem(f'cannot send to "{text}"', str(error))]) from None


def location_of(state: str | os.PathLike[str] | None, folder: Path) -> str | None:
    """Where the command line would keep the state of a flow in this folder. None is nowhere."""
    if state is None:
        state = os.environ.get("FLOWKIT_STATE") or default_state(folder)
    return None if is_stateless(state) else os.fspath(state)


def stored_variables(draft: Draft, store: Store, name: str) -> dict[str, object]:
    """The `--var` values of a run."""
    record = Record.load(store, name)
    if record is None:
        return {}
    return {key: record.variables[key] for key in record.overridden if key in draft.variables}
