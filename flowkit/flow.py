"""`Flow`: build or load a flow, in Python. `Runner` has the methods that run it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from flowkit.api.loading import load_draft
from flowkit.model.draft import Draft
from flowkit.model.unit import Unit
from flowkit.runner import Runner
from flowkit.values import FlowError, Problem


class Flow(Runner):
    """Units and the links between them. State is in memory unless a run is given `state=`."""

    def __init__(
        self,
        name: str = "flow",
        *,
        variables: Mapping[str, Any] | None = None,
        on_error: str | None = None,
        limits: Mapping[str, int] | None = None,
        folder: str | os.PathLike[str] = ".",
    ) -> None:
        draft = Draft(name, Path(folder).absolute(), on_error=on_error, limits=limits or {})
        draft.variables = dict(variables or {})
        super().__init__(draft)

    @classmethod
    def load(cls, path: str | os.PathLike[str], variables: Mapping[str, Any] | None = None) -> Self:
        """Read a flow file. Raises FlowError with all its problems, bar secrets that are unset."""
        flow = cls()
        flow.draft = load_draft(Path(path), variables)
        try:
            flow.draft.check(offline=True)
        except FlowError:
            flow.check()
            raise
        return flow

    def add(self, name: str, unit: Unit) -> Self:
        self._refuse_change_while_running()
        if not isinstance(unit, Unit):
            raise FlowError([Problem(name, f"{unit!r} is not a unit, such as Sink().")])
        if name in self.draft.units:
            raise FlowError([Problem(name, "the flow already has a unit of this name.")])
        self.draft.units[name] = unit
        return self

    def link(self, *links: str) -> Self:
        self._refuse_change_while_running()
        self.draft.links += links
        return self

    def check(self) -> list[Problem]:
        """Raise FlowError with every problem, or else return the warnings."""
        return self.draft.check().warnings
