"""Units that describe their work as data, so that a row of them can run as one loop."""

from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple, Protocol

from flowkit.expressions import Expression
from flowkit.model.unit import Unit


class Assign(NamedTuple):
    """Set a field."""

    field: str
    value: Expression


class Remove(NamedTuple):
    """Drop those of these fields that the event has."""

    fields: Sequence[str]


class Keep(NamedTuple):
    """Keep only those of these fields that the event has, in this order."""

    fields: Sequence[str]


class Divert(NamedTuple):
    """Send the event out by a port if the truth of `when` equals `on`."""

    port: str
    when: Expression
    on: bool = True


class TimeField(NamedTuple):
    """For a Feed: a field's value, except that RFC 3339 text may come as a datetime.

    That is quicker than reading the text, and is sure to be right only to the second.
    """

    field: str


class Inlined(Protocol):
    """Deals with a Feed's usual events in the loop itself, which saves a call for each."""

    def source(self, own_name: str, variables: Sequence[str]) -> str:
        """Statements that may read this object and the Feed's values by the names given.

        They `continue` once done with the event. Otherwise, or if they raise, they must have
        changed nothing, and the Feed's function is called. Their own names start with `_`.
        """


class Feed(NamedTuple):
    """End the event's way by handing some of its values to a function.

    `start` is called before each batch, and gives the function. That takes one argument for each
    of `values` (a field's name, or an expression) and returns None, or else a port by which the
    event is to leave. When it raises or returns a port it must have changed nothing, because it
    may be called again for the same event.
    """

    values: Sequence[str | TimeField | Expression]
    start: Callable[[], Callable[..., str | None]]
    inlined: Inlined | None = None


Operation = Assign | Remove | Keep | Divert | Feed


class Step(Unit):
    """A unit with the one input `in`, whose work is a list of operations."""

    onward: ClassVar[str] = "out"
    """The output of events that pass every operation."""

    def operations(self) -> Sequence[Operation]:
        """Called once, after `open`."""
        raise NotImplementedError

    def input_ports(self) -> tuple[str, ...]:
        return ("in",)

    def stateless(self) -> bool:
        return True
