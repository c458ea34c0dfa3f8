"""A flow of the page, reached through its store, whichever process runs it."""

from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import closing, suppress
from typing import Any, TypeVar

from flowkit import Connection
from flowkit.engine.state.outline import ScheduleStub, load_outline
from flowkit.model.draft import Draft
from flowkit.model.graph import Graph
from flowkit.ops.operating import backfills_of
from flowkit.ops.serving import served_names
from flowkit.ops.side_runs import as_in_run
from flowkit.ops.stored import StoredFlow, location_of
from flowkit.store import Store
from flowkit.values import FlowError
from flowkit_editor.flow_text import FlowText
from flowkit_editor.redaction import Redactor

Answer = TypeVar("Answer")

_SECONDS_OF_PATIENCE = 5
"""A page should not wait out a database's outage."""


class ShownFlow(StoredFlow):
    """It is read by its stored outline, so an unfinished edit hides nothing of what ran."""

    def __init__(
        self, flow: FlowText, state: str, name: str, loader: Executor, redactor: Redactor
    ) -> None:
        location = location_of(state, flow.path.parent)
        super().__init__(name, location or ":memory:", None, _SECONDS_OF_PATIENCE)
        self.flow, self.redactor, self._loader = flow, redactor, loader
        self.connection = Connection(self)

    def visit(self, operation: Callable[..., Answer], *arguments: Any) -> Answer:
        """Call `operation` with this flow and its store, and then disconnect."""
        with closing(self), self.reading() as store:
            self.name = self.name or self._name_in(store)
            return operation(self, store, *arguments)

    def graph(self, store: Store) -> Graph:
        """A flow that was only backfilled has no outline, and a custom schedule needs its code."""
        outline = load_outline(store, self.name)
        if outline:
            needs_code = any(isinstance(unit, ScheduleStub) for unit in outline.units.values())
        else:
            needs_code = bool(backfills_of(store, self.name))
        drawn = self.drawn_graph(store) if needs_code else None
        return drawn or outline or Draft(self.name).check()

    def drawn(self) -> Draft | None:
        """The flow on the screen, if it loads."""
        with suppress(FlowError):
            return self._loader.submit(self.flow.draft).result()
        return None

    def drawn_graph(self, store: Store) -> Graph | None:
        """The same, if it has no problems, with the `--var` values of its last run."""
        if draft := self.drawn():
            with suppress(FlowError):
                check = as_in_run(draft, store, self.name).check
                return self._loader.submit(check, offline=True).result()
        return None

    def _name_in(self, store: Store) -> str:
        """A served flow keeps its name until an edit of that has been saved and applied."""
        written = self.flow.state_name()
        if store.record(written):
            return written
        served = served_names(store).get(self.flow.path.name, [])
        return served[0] if len(served) == 1 else written
