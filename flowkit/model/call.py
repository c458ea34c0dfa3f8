"""Units that call out. They write one attempt, and the engine does the rest."""

import random
import re
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from datetime import timedelta
from typing import Annotated, Any, ClassVar, Literal

import msgspec

from flowkit.model.kinds import Duration, FieldNames, Loaded
from flowkit.model.limits import Positive
from flowkit.model.unit import Unit
from flowkit.values import Event, duration


class CallError(Exception):
    """A failed attempt that says whether, or when, another is worth making."""

    def __init__(
        self, message: str, *, permanent: bool = False, retry_after: timedelta | None = None
    ) -> None:
        super().__init__(message)
        self.permanent = permanent
        self.retry_after = retry_after


class Retry(msgspec.Struct, frozen=True):
    """When a failed call is made again."""

    max_retries: Annotated[int, msgspec.Meta(ge=0)] = 0
    """How many attempts may follow the first."""
    strategy: Literal["fixed", "linear", "exponential"] = "exponential"
    """How the wait grows from one retry to the next."""
    delay: Duration = "1s"
    """The wait before the first retry."""
    exponent: Annotated[float, msgspec.Meta(ge=1)] = 2
    """What each exponential wait is multiplied by."""
    max_delay: Duration = "1h"
    """The longest wait."""
    jitter: bool | Annotated[float, msgspec.Meta(ge=0, le=1)] = 0
    """The share of each wait, from 0 to 1, that may be taken off at random."""

    def seconds_before(self, retry: int) -> float:
        """The wait before a retry, counted from 1."""
        try:
            growth = {"fixed": 1, "linear": retry}.get(self.strategy)
            wait = duration(self.delay).total_seconds() * (growth or self.exponent ** (retry - 1))
        except OverflowError:
            wait = float("inf")
        wait = min(wait, duration(self.max_delay).total_seconds())
        return wait * (1 - self.jitter * random.random())


class Call(Unit):
    """A unit with the one input `in`, whose work takes time and may fail.

    An event stays in the checkpoint until its outcome is delivered, so after a crash an attempt
    may be made again. Outcomes are delivered in the order that `ordered` asks for.
    """

    concurrency: Positive = 1
    """How many calls may be under way at once."""
    ordered: bool | FieldNames = True
    """Which results keep the order of their events: all, none, or those that agree in these fields.

    Unless it is true, a call that waits for a retry holds back only the events with its values.
    """
    timeout: Duration | None = None
    """How long one attempt, or one page of it, may take."""
    rate_limit: str | float | None = None
    """At most this many calls, evenly spaced: `"10/s"`, `"100/5m"`, or a number per second."""
    on_busy: Literal["queue", "skip"] = "queue"
    """What an event does while every slot is taken: wait its turn, or leave by `skipped`."""
    retry: Loaded[Retry] = Retry()
    """When a failed call is made again."""

    batch_size: ClassVar[int] = 1
    """Above 1, `perform_batch` is called instead of `perform`, with up to this many events."""

    async def perform(self, event: Event) -> Any:
        """Make one attempt, and return the outcome for `deliver`.

        For many events, return an async generator of lists of them. They leave by the first output
        once the whole attempt has succeeded, and then `streamed` is called. Before each further
        request it yields None to wait for the rate limit, or a timedelta to pause all calls.
        Rows may be yielded as `Columns` instead of a list, which is quicker.
        """
        raise NotImplementedError

    def filtered(self, event: Event, batches: AsyncGenerator[Any]) -> AsyncGenerator[Any]:
        """Wrap the generator that `perform` has returned, or the one that stubs it in a test."""
        return batches

    def order_by(self) -> bool | list[str]:
        """`ordered`, for the engine. Of the events that agree in a list's fields, as all do in an
        empty list, each is called only when the one before it has been delivered."""
        if isinstance(self.ordered, bool):
            return self.ordered
        return [self.ordered] if isinstance(self.ordered, str) else list(self.ordered)

    async def perform_batch(self, events: list[Event]) -> Mapping[int, Exception]:
        """Make one attempt for all, and return why any were rejected, by their index."""
        raise NotImplementedError

    def streaks(self) -> bool:
        """Whether `perform_streak` may stand in for `perform` while more events are waiting."""
        return False

    async def perform_streak(self, event: Event, go_on: Callable[[Any], Event | None]) -> Any:
        """Make attempts one after another, to share a cost such as the way to a thread.

        After a success, `go_on(outcome)` takes the outcome and gives the next event, on any thread
        and without `ready` or `admit`. Once it gives None instead, return that outcome. What is
        raised fails the last event alone.
        """
        raise NotImplementedError

    async def ready(self) -> None:
        """Wait until an attempt can begin. The wait does not count against `timeout`."""

    def admit(self, event: Event) -> bool:
        """Asked just before the first attempt. If False, the event leaves by `skipped`."""
        return True

    def deliver(self, event: Event, outcome: Any) -> None:
        """Pass a success on. By default the outcome is the event to emit, or None."""
        if outcome is not None:
            self.ctx.emit(self.outputs[0], outcome)

    def streamed(self, event: Event, count: int) -> None:
        """React to the last of an attempt's many events having gone through the flow."""

    def give_up(self, event: Event, error: Exception) -> None:
        """Pass on a failure that will not be retried."""
        self.ctx.fail(event, error, "in")

    def rehearse(self, event: Event) -> None:
        """Stand in for the call in a dry run: `ctx.preview` it, and emit what can be known."""
        self.ctx.preview({"event": event})
        self.ctx.emit(self.outputs[0], event)

    async def stubbed(self, event: Event, result: Any) -> Any:
        """The outcome for `deliver` when a flow's test says that the call gave `result`."""
        field = getattr(self, "result_field", None)
        return {**event, field: result} if field else event

    def input_ports(self) -> tuple[str, ...]:
        return ("in",)

    def output_ports(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.outputs, "skipped", "error")))

    def call_problems(self) -> Iterable[tuple[str, str]]:
        try:
            self.seconds_between_calls()
        except ValueError as error:
            yield "rate_limit", str(error)
        if self.ordered == []:
            yield "ordered", "names no field. Write true, false, or a field's name."
        if self.timeout is not None and not duration(self.timeout):
            yield "timeout", "no call can finish in no time. Write null for no timeout."

    def seconds_per_attempt(self) -> float | None:
        return duration(self.timeout).total_seconds() if self.timeout else None

    def seconds_between_calls(self) -> float:
        if self.rate_limit is None:
            return 0
        rate = re.fullmatch(r"(\d+(?:\.\d+)?) *(?:/ *(\S.*))?", str(self.rate_limit).strip())
        if not rate or not float(rate[1]):
            raise ValueError(f'"{self.rate_limit}" is not a rate. Write "10/s" or "100/5m".')
        period = (rate[2] or "s").lower()
        period = _PERIODS.get(period, period)
        return duration(period).total_seconds() / float(rate[1])


_PERIODS = {
    name: f"1{word[0]}"
    for word in ("second", "minute", "hour", "day")
    for name in (word, word[0], word[:3])
}
