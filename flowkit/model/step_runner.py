"""The plain way to run a Step's operations, which the fused loops of `optimize` must equal."""

from collections.abc import Callable, Sequence
from typing import Any

from flowkit.expressions import Expression
from flowkit.model.step import Assign, Divert, Feed, Keep, Operation, Remove, TimeField
from flowkit.values import Event


def run_operations(
    operations: Sequence[Operation],
    onward: str,
    events: list[Event],
    fail: Callable[[Event, Exception], None],
) -> dict[str, list[Event]]:
    """The events that leave by each port. `onward` is the port of those that pass everything."""
    feed = next((each.start() for each in operations if isinstance(each, Feed)), None)
    leaving: dict[str, list[Event]] = {each.port: [] for each in operations if type(each) is Divert}
    for event in events:
        try:
            port, result = _apply(operations, onward, event, feed)
        except Exception as error:
            fail(event, error)
        else:
            if port is not None:
                leaving.setdefault(port, []).append(result)
    return leaving


def _apply(
    operations: Sequence[Operation], onward: str, event: Event, feed: Any
) -> tuple[str | None, Event]:
    for operation in operations:
        match operation:
            case Assign(field, value):
                event = {**event, field: value.evaluate(event)}
            case Remove(fields):
                event = {name: value for name, value in event.items() if name not in fields}
            case Keep(fields):
                event = {name: event[name] for name in fields if name in event}
            case Divert(port, when, on) if bool(when.evaluate(event)) == on:
                return port, event
            case Feed(values):
                return feed(*(_value(each, event) for each in values)), event
    return onward, event


def _value(source: str | TimeField | Expression, event: Event) -> Any:
    if isinstance(source, Expression):
        return source.evaluate(event)
    return event[source.field if isinstance(source, TimeField) else source]
