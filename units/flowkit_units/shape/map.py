from collections.abc import Iterable
from typing import Annotated

from flowkit import Assign, Expr, FieldNames, Keep, MakesFields, Operation, Remove, Step
from flowkit_units.lists import listed


class Map(Step):
    """Set, remove or keep fields, in that order."""

    set: Annotated[dict[str, Expr], MakesFields()] = {}
    """An expression for each field to set. Each can read those before it."""
    remove: FieldNames = []
    """Fields to drop, where the event has them."""
    keep: FieldNames | None = None
    """The only fields to pass on, in this order, where the event has them."""

    def warnings(self) -> Iterable[tuple[str, str]]:
        if self.keep is not None and self.set:
            last = list(self.set)[-1]
            if last not in listed(self.keep):
                yield "keep", f'"{last}" is set, but not kept.'

    def operations(self) -> list[Operation]:
        operations: list[Operation] = [
            Assign(field, self.ctx.expression(source)) for field, source in self.set.items()
        ]
        if self.remove:
            operations.append(Remove(listed(self.remove)))
        if self.keep is not None:
            operations.append(Keep(listed(self.keep)))
        return operations
