from typing import Annotated

import msgspec

from flowkit import AwaitsTicks, Event, Unit


class Barrier(Unit, AwaitsTicks):
    """Wait until nothing of a tick is left upstream, and then emit the tick once.

    It has the tick's own fields and `count`, the number of its events that arrived, which may be
    0. Link several branches to `in` to join them.
    """

    max_errors: Annotated[int, msgspec.Meta(ge=0)] = 0
    """With more failures upstream than this, the tick leaves by `failed`. It leaves by `out` later
    if a replay mends them. An event that fails and still reaches the Barrier is not counted."""

    outputs = ("out", "failed")
    needs_clock = False

    def batch_in(self, events: list[Event]) -> None:
        if self.ctx.cause() is None:
            raise ValueError("the event belongs to no tick, so there is nothing to wait for")

    def tick_complete(self, tick: Event, arrived: int, failures: int, again: bool) -> bool:
        if failures <= self.max_errors:
            self.ctx.emit("out", {**tick, "count": arrived})
        elif not again:
            self.ctx.emit("failed", {**tick, "count": arrived, "failures": failures})
        return failures <= self.max_errors
