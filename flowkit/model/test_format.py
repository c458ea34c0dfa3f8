"""The shape of a flow's `tests`."""

from typing import Annotated, Any

import msgspec

from flowkit.model.kinds import Duration, Instant, Templated

Events = list[dict[str, Templated]] | dict[str, Templated]
Expected = Events | Annotated[int, msgspec.Meta(ge=0)]


class Reply(msgspec.Struct, frozen=True):
    """What comes of one attempt at a call."""

    result: Templated = None
    """Success, with this in the unit's `result_field`."""
    events: list[dict[str, Templated]] | None = None
    """Success with many events."""
    error: str | None = None
    """Failure, with this message."""
    permanent: bool = False
    """Whether the failure is one that is never retried."""


class TestStep(msgspec.Struct, frozen=True):
    """One thing to do, or to check."""

    send: dict[str, Events] | None = None
    """Events to hand to each input, or to have leave by each output."""
    advance: Duration | None = None
    """Move time on by this much."""
    restart: Duration | None = None
    """Kill the run, and resume it this much later."""
    finish: bool | None = None
    """End the input."""
    expect: dict[str, Expected] | None = None
    """The events, or their number, at each port since it was last checked."""
    calls: dict[str, Expected] | None = None
    """What each unit would have sent or written since it was last checked."""
    dead_letters: Expected | None = None
    """The dead letters since they were last checked."""
    history: Expected | None = None
    """Every tick so far, oldest first, with its `unit`, `time`, `state` and `counts`."""
    exact: bool = False
    """Whether a field that is not listed fails the check."""
    description: str = ""
    """A note for readers."""


class FlowTest(msgspec.Struct, frozen=True):
    """A run of the flow on a clock that the steps move."""

    steps: list[TestStep]
    """What happens, and what should come of it, in order."""
    name: str = ""
    """What the report calls this test."""
    description: str = ""
    """A note for readers."""
    at: Instant = "2026-01-01T00:00:00Z"
    """When the flow starts."""
    variables: dict[str, Any] = {}
    """Values for the flow's variables."""
    stubs: dict[str, list[Reply] | Reply] = {}
    """For each unit that calls out, the replies to its attempts. The last one repeats."""
