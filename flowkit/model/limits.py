"""The sizes past which flowkit refuses input."""

from typing import Annotated

import msgspec

from flowkit.values import MAX_DEPTH

Positive = Annotated[int, msgspec.Meta(ge=1)]

MIB = 1024 * 1024


class Limits(msgspec.Struct, frozen=True):
    """A flow's `limits`."""

    line_bytes: Positive = 16 * MIB
    """The longest line that a Source reads."""
    response_bytes: Positive = 16 * MIB
    """The largest reply to a call."""
    webhook_bytes: Positive = MIB
    """The largest body that a Webhook accepts."""
    nesting: Annotated[int, msgspec.Meta(ge=1, le=250)] = MAX_DEPTH
    """How deep JSON input may nest."""
    queued_events: Positive = 10_000
    """How many events may wait at one unit before its sources pause."""
    keys: Positive = 1_000_000
    """How many keys one of a unit's tables, or its timers, may hold."""
    dead_letters: Positive = 100_000
    """How many dead letters are kept before the run stops."""
    history: Positive = 100_000
    """How many of each Scheduler's newest ticks the history keeps."""
    laps: Positive = 1_000
    """How often an event may circle a cycle in one turn."""
