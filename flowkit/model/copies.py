"""The copy that a flow takes of an event that is handed to it."""

from collections.abc import Mapping

from flowkit.values import Event, copied


def copied_event(event: object) -> Event:
    """From a mapping, a dataclass, a msgspec Struct or a pydantic model."""
    if not isinstance(event, dict) and isinstance(event, Mapping):
        event = dict(event)
    copy = copied(event)
    if not isinstance(copy, dict):
        raise TypeError(f"an event is a dict, not {type(event).__name__}")
    return copy
