"""`Flow`: build or load a flow, in Python. `Runner` has the methods that run it."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar, Unpack, overload

from flowkit.api.loading import load_draft
from flowkit.model.draft import Draft
from flowkit.model.overrides import typed_overrides
from flowkit.model.part import Part, Ports
from flowkit.model.periodic import EverySettings, When, scheduler_and_job
from flowkit.model.unit import Unit
from flowkit.model.wiring import Handle, free_name, usual_name
from flowkit.runner import Runner
from flowkit.values import FlowError, Problem, did_you_mean

F = TypeVar("F", bound=Callable[..., Any])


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
        inputs: Ports | None = None,
        outputs: Ports | None = None,
    ) -> None:
        draft = Draft(name, Path(folder).absolute(), on_error=on_error, limits=limits or {})
        draft.variables = dict(variables or {})
        draft.inputs, draft.outputs = dict(inputs or {}), dict(outputs or {})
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

    def as_unit(self, /, **settings: Any) -> Unit:
        """This flow as a part of another, with these values for its variables.

        Its ports are the `inputs` and `outputs` that it was made with.
        """
        loaded_with = typed_overrides(self.draft.overrides, self.draft.variables, [])
        return Part(self.draft, loaded_with | settings)

    def add(self, name: str, unit: "Unit | Flow") -> Self:
        self._refuse_change_while_running()
        if isinstance(unit, Flow):
            unit = unit.as_unit()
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

    @overload
    def add_unit(self, unit: "Unit | Flow", /) -> Handle: ...
    @overload
    def add_unit(self, name: str, unit: "Unit | Flow") -> Handle: ...
    def add_unit(self, name: "str | Unit | Flow", unit: Any = None) -> Handle:
        """Add a unit, and return the handle to link it by: `flow.add_unit("In", Tick()) >> Sink()`.

        A unit with no name is named after its function, else its type.
        """
        if isinstance(name, Flow):
            name = name.as_unit()
        if isinstance(name, Unit):
            if unit is not None:
                raise TypeError('add_unit takes the name first, as in add_unit("Out", Sink()).')
            return self._add_unnamed(usual_name(name), name)
        return Handle.of(self.add(name, unit), name)

    def unit(self, name: str) -> Handle:
        """The handle of a unit that the flow has."""
        if name not in self.draft.units:
            hint = did_you_mean(name, self.draft.units)
            raise FlowError([Problem(name, f"the flow has no such unit.{hint}")])
        return Handle.of(self, name)

    def every(
        self, when: When, /, *, name: str | None = None, **settings: Unpack[EverySettings]
    ) -> Callable[[F], F]:
        """A decorator that calls a function on a schedule, and leaves the function as it is.

        `when` is cron text, a duration, or whatever a Scheduler's `schedules` takes. This adds a
        Job, named `name` or after the function, and a Scheduler with "_schedule" after that name.
        `settings` are those of either.
        """
        if callable(when):
            raise FlowError([Problem("every", 'needs a schedule, as in @flow.every("0 3 * * *").')])

        def add(function: F) -> F:
            scheduler, job = scheduler_and_job(when, function, settings)
            work = self.add_unit(name, job) if name else self.add_unit(job)
            self._add_unnamed(f"{work}_schedule", scheduler) >> work
            return function

        return add

    def _add_unnamed(self, wanted: str, unit: Unit) -> Handle:
        name, clashes = free_name(self.draft, wanted, unit)
        handle = self.add_unit(name, unit)
        self.draft.problems += [each for each in clashes if each not in self.draft.problems]
        return handle

    def check(self) -> list[Problem]:
        """Raise FlowError with every problem, or else return the warnings."""
        return self.draft.check().warnings
