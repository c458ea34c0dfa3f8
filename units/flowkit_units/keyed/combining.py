"""Putting two events together."""

from collections.abc import Collection

from flowkit import Event


def combined(event: Event, other: Event, shared: Collection[str], prefix: str) -> Event:
    """The fields of both. Those that `event` has too get a prefix, unless they are `shared`."""
    result = dict(event)
    for name, value in other.items():
        if name not in event:
            result[name] = value
        elif name not in shared:
            while name in result or name in other:
                name = prefix + name
            result[name] = value
    return result
