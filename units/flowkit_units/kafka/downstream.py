"""What the units after a KafkaSource keep, which decides how it may share and commit."""

import logging
import time

from flowkit import Call, Context, Downstream
from flowkit_units import (
    Dedupe,
    Delay,
    Generator,
    Join,
    Lookup,
    Reducer,
    Repeater,
    Scheduler,
    Sink,
    Source,
    Split,
    Window,
)

_KEEP_ONLY_THEIR_PROGRESS = (Call, Sink, Source, Split, Repeater)
_SECONDS_BETWEEN_LOOKS = 0.2
_SECONDS_BEFORE_DRAINING = 5


def has_keyed_state(each: Downstream) -> bool:
    """Whether the unit's results depend on earlier events. Any unknown unit with a table counts."""
    if isinstance(each.unit, Lookup):
        return each.linked_inputs != {"in"}
    if isinstance(each.unit, Delay | Scheduler | Generator):
        return bool(getattr(each.unit, "key", None))
    return each.keeps_state and not isinstance(each.unit, _KEEP_ONLY_THEIR_PROGRESS)


def _may_hold_events(each: Downstream) -> bool:
    """The engine knows of events that are held until a time, and cannot tell for others."""
    unit = each.unit
    if isinstance(unit, Window):
        return each.holds_events or bool(unit.count)
    if isinstance(unit, Join):
        return each.holds_events or not unit.within
    never_untimed = isinstance(unit, Dedupe | Reducer | Lookup | Delay)
    return each.holds_events or (has_keyed_state(each) and not never_untimed)


class UnstoredEvents:
    """Without state, a kill loses every event in the flow, unless Kafka hands it out again.

    So offsets may move only while no event is queued or held. Moving them just past the closed
    windows would not do: a restart would emit the overlapping ones again, with part of their count.
    """

    def __init__(self, ctx: Context) -> None:
        self.stopping = False
        """Once set, an empty queue of calls proves nothing: a stop may have abandoned them."""
        self._ctx = ctx
        self._looked_at = 0.0
        self._queued_since: float | None = None
        """Since when each look has found events, all of which would leave if no more were read."""
        self._has_warned = False

    def all_have_left(self) -> bool:
        units, self._looked_at = self._ctx.downstream(), time.monotonic()
        if self.stopping and any(isinstance(each.unit, Call) for each in units):
            return False
        holder = next(filter(_may_hold_events, units), None)
        if holder:
            self._warn(holder.name)
        queued = not holder and any(each.has_queued_events for each in units)
        self._queued_since = (self._queued_since or self._looked_at) if queued else None
        return not (holder or queued)

    def wait_for_them(self, *, is_ending: bool) -> bool:
        """While offsets lag: have them move when they can, and say whether to read nothing now.

        A queue under steady load is never empty, so it is drained every few seconds.
        """
        is_due = time.monotonic() - self._looked_at > _SECONDS_BETWEEN_LOOKS
        if (is_ending or is_due) and self.all_have_left():
            self._ctx.request_checkpoint()
            return True
        if self._queued_since is None:
            return False
        return is_ending or time.monotonic() - self._queued_since > _SECONDS_BEFORE_DRAINING

    def _warn(self, holder: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            self._ctx.log(
                f"this run keeps no state, so the group's offsets stay put while {holder} may "
                "hold events, and the next run will read those messages again. Give it a state.",
                logging.WARNING,
            )
