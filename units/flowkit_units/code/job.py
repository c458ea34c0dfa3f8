import asyncio
import logging
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from contextvars import copy_context
from functools import partial
from typing import Any

from msgspec import Struct

from flowkit import (
    Call,
    CallError,
    Edit,
    Event,
    FieldName,
    FunctionRef,
    Positive,
    Stateful,
    Templated,
    describe_error,
    function_name,
)
from flowkit_units.code.callee import Callee, Runner, awaited, is_pending, listed
from flowkit_units.code.results import adopted
from flowkit_units.threads import Threads

_SECONDS_UNTIL_HUNG = 30
"""How long past its timeout a function is waited for, unless the timeout itself is longer."""


class _Success(Struct, gc=False):
    event: Event
    completes: bool = False
    complaint: Exception | None = None
    """What `complete_when` raised. The call itself succeeded, so it is not made again."""


class Job(Call, Stateful):
    """Call a Python function, sync or async, for each event.

    Raising or returning False is a failure. A job that completes emits its last result once more
    on `done`, and every later event leaves by `skipped`.
    """

    call: FunctionRef
    """The function, as `module:name`. It is given the event, unless it takes nothing."""
    inputs: dict[str, Templated] | None = None
    """Keyword arguments to give the function instead of the event. They may hold secrets."""
    secrets: dict[str, str] = {}
    """Keyword arguments that a function gets only if it has a parameter of that name."""
    result_field: FieldName | None = "result"
    """The field for what the function returns. Null leaves it out."""
    split: bool = False
    """If the function returns a list, emit one event for each item, with it as the result."""
    start_when: FunctionRef | None = None
    """A function of the event, or of nothing. Unless it returns true, the event is skipped."""
    until_success: bool = False
    """Complete at the first success. Failures until then are logged, and are not errors."""
    count: Positive | None = None
    """Complete at this many successes."""
    complete_when: FunctionRef | None = None
    """A function of the event with its result, or of nothing. Complete once it returns true."""
    parallel: bool | None = None
    """Whether a sync `call` may run in other processes. By default it does when the run has
    `--workers` or `--cluster`. Set it to false if the function keeps anything between events."""

    outputs = ("out", "skipped", "done")
    needs_clock = False

    def problems(self) -> Iterable[tuple[str, str]]:
        if self.until_success and self.count not in (None, 1):
            yield "count", '"until_success" completes at the first success. Remove one of them.'
        if self.split and not self.result_field:
            yield "split", 'needs a "result_field" to put each item in.'
        if misfit := self._loaded("call").misfit(self.inputs):
            if "inputs" in self.given_settings():
                yield "inputs", misfit
            else:
                yield "call", f'{misfit} Without "inputs", it is given the event alone.'
        for setting in ("start_when", "complete_when"):
            if getattr(self, setting) and (misfit := self._loaded(setting).misfit(None)):
                yield setting, f"{misfit} It is given the event alone."

    def warnings(self) -> Iterable[tuple[str, str]]:
        first = self._loaded("call").event_parameter if self.inputs is None else None
        if first and first.default is not first.empty and first.default is not None:
            advice = 'To keep that, write "inputs": {}.'
            yield (
                "call",
                f'the event is passed as "{first.name}", in place of its default. {advice}',
            )

    def open(self) -> None:
        self.threads = Threads()
        self.offloads = self.ctx.has_workers and self.parallel is not False
        self.run: Runner = self.threads.run
        if self.offloads:
            self.run = partial(self.threads.run, self.ctx.offload)
        self.function = self._callee(self.call)
        self.may_start = self._callee(self.start_when) if self.start_when else None
        self.is_complete = self._callee(self.complete_when) if self.complete_when else None
        self.render_inputs = self.ctx.template(self.inputs).render
        self.tally = self.ctx.table("tally", int)
        self.goal = 1 if self.until_success else self.count or float("inf")
        # These two run ahead of the tally, which waits for results to leave in their order.
        self.succeeded = self.tally.get("successes", 0)
        self.completing = "completed" in self.tally
        self.under_way = 0
        self.attempt_ended = asyncio.Event()

    def state_settings(self) -> Mapping[str, Any]:
        return {
            "call": _name_of(self.call),
            "count": 1 if self.until_success else self.count,
            "complete_when": _name_of(self.complete_when),
        }

    def cost_of(self, edit: Edit) -> str | None:
        can_complete = self.until_success or self.count or self.complete_when
        starts_again = "call" in edit.changed and can_complete and "tally" in edit.held
        return "it counts its successes from 0" if starts_again else None

    def set_aside(self, edit: Edit) -> None:
        """A job that had completed goes on, unless it has reached its new goal too."""
        if "call" in edit.changed:
            self.tally.discard("successes")
            self.succeeded = 0
        if self.succeeded < self.goal:
            self.tally.discard("completed")
            self.completing = False

    def close(self) -> None:
        self.threads.close()

    def status(self) -> Event:
        return {"successes": self.tally.get("successes", 0), "completed": "completed" in self.tally}

    def admit(self, event: Event) -> bool:
        overrun = self.on_busy == "skip" and self.threads.busy >= self.concurrency
        return not (self._over or overrun)

    async def ready(self) -> None:
        while not self._over:
            if self.threads.busy >= self.concurrency:
                await self._free_thread()
            elif self.succeeded + self.under_way >= self.goal:
                self.attempt_ended.clear()
                await self.attempt_ended.wait()
            else:
                return

    async def perform(self, event: Event) -> _Success | None:
        if self._over:
            return None
        self.under_way += 1
        try:
            with self.ctx.tick_log():
                if self.may_start and not await self.may_start.call(self.threads.run, event):
                    return None
                result = await self.function.call(self.run, event, self._inputs(event))
                return self._counted(await self._judged(self._with_result(event, result)))
        finally:
            self.under_way -= 1
            self.attempt_ended.set()

    def streaks(self) -> bool:
        conditional = self.start_when or self.complete_when or self.until_success or self.count
        if type(self).perform is not Job.perform:  # a streak would go round a subclass's own
            return False
        return not (
            conditional or self.completing or (self.offloads and not self.function.is_async)
        )

    async def perform_streak(
        self, event: Event, go_on: Callable[[_Success], Event | None]
    ) -> _Success:
        def on_thread(event: Event) -> tuple[Event, Any]:
            while not is_pending(result := listed(self._called_here(event))):
                following = go_on(_Success(self._with_result(event, result)))
                if following is None:
                    break
                event = following
            return event, result

        async def on_loop(event: Event) -> _Success:
            context, task = copy_context(), asyncio.current_task()
            while True:
                success = _Success(self._with_result(event, await self._called_here(event)))
                # The next call must not inherit a context variable or a cancellation.
                is_clean = copy_context() == context and task and not task.cancelling()
                if not is_clean or (following := go_on(success)) is None:
                    return success
                event = following

        with self.ctx.tick_log():
            if self.function.is_async:
                return await on_loop(event)
            last, result = await self.threads.run(on_thread, event)
            return _Success(self._with_result(last, await awaited(result)))

    def deliver(self, event: Event, outcome: _Success | None) -> None:
        if outcome is None:
            self.ctx.emit("skipped", event)
            return
        successes = self.tally.get("successes", 0) + 1
        self.tally.put("successes", successes)
        if self.split:
            self.ctx.emit_batch("out", self._parts(outcome.event))
        else:
            self.ctx.emit("out", outcome.event)
        if outcome.complaint:
            self.ctx.fail(event, outcome.complaint)
        if (outcome.completes or successes >= self.goal) and "completed" not in self.tally:
            self.tally.put("completed", 1)
            self.ctx.emit("done", outcome.event)

    def give_up(self, event: Event, error: Exception) -> None:
        if self.until_success and not (isinstance(error, CallError) and error.permanent):
            self.ctx.count("failed_attempts")
            self.ctx.log(f"no success yet: {type(error).__name__}: {error}", logging.WARNING)
        else:
            super().give_up(event, error)

    def rehearse(self, event: Event) -> None:
        if self._over:
            self.deliver(event, None)
            return
        inputs = {key: self._rehearsed(value, event) for key, value in (self.inputs or {}).items()}
        given = {"event": event} if self.inputs is None else {"inputs": inputs}
        self.ctx.preview({"call": _name_of(self.call), **given})
        self.deliver(event, self._counted(_Success(event)))

    async def stubbed(self, event: Event, result: Any) -> _Success | None:
        return None if self._over else self._counted(_Success(self._with_result(event, result)))

    @property
    def _over(self) -> bool:
        return self.completing or self.succeeded >= self.goal

    async def _free_thread(self) -> None:
        patience = max(_SECONDS_UNTIL_HUNG, self.seconds_per_attempt() or 0)
        try:
            await self.threads.fewer_than(self.concurrency, patience)
        except TimeoutError:
            cause = f"an earlier call is still running, over {patience:g} s after it timed out"
            raise TimeoutError(f"not called: {cause}. Only a restart can end it.") from None

    def _rehearsed(self, template: Any, event: Event) -> Any:
        """As written, if it lacks a field: earlier calls give no results in a dry run."""
        try:
            return self.ctx.template(template).render(event)
        except KeyError:
            return template

    def _parts(self, event: Event) -> list[Event]:
        field = self.result_field
        if field and isinstance(event.get(field), list):
            return [{**event, field: item} for item in event[field]]
        return [event]

    def _callee(self, reference: FunctionRef) -> Callee:
        return Callee(self.ctx.function(reference), self.secrets)

    def _loaded(self, setting: str) -> Callee:
        """While the flow is being checked, which has just imported the function's module."""
        given = getattr(self, setting)
        return Callee(given if callable(given) else pkgutil.resolve_name(given), self.secrets)

    def _inputs(self, event: Event) -> Any:
        try:
            return self.render_inputs(event)
        except Exception as error:
            raise CallError(f"inputs: {describe_error(error)}", permanent=True) from error

    def _called_here(self, event: Event) -> Any:
        return self.function.bound(event, None if self.inputs is None else self._inputs(event))()

    def _with_result(self, event: Event, result: Any) -> Event:
        if result is False:
            raise CallError("the function returned False")
        try:
            return {**event, self.result_field: adopted(result)} if self.result_field else event
        except TypeError as error:
            advice = 'Return plain data, or set "result_field" to null.'
            raise CallError(f"{error}. {advice}", permanent=True) from None

    async def _judged(self, event: Event) -> _Success:
        try:
            verdict = self.is_complete and await self.is_complete.call(self.threads.run, event)
            return _Success(event, bool(verdict))
        except Exception as error:
            return _Success(event, complaint=error)

    def _counted(self, success: _Success) -> _Success:
        self.succeeded += 1
        self.completing |= success.completes
        return success


def _name_of(function: FunctionRef | None) -> str | None:
    return function_name(function) if callable(function) else function
