from collections.abc import Coroutine, Iterator
from typing import Any

from flowkit import Event, FunctionRef, Parameters, Unit
from flowkit_units.code.results import adopted


class Function(Unit):
    """Pass each event through a quick Python function. For one that waits, use Job.

    The function gets its own copy of the event, which it may change. It returns an event, a list
    of events or None, or it yields events. If it raises, nothing of what it yielded is emitted.
    """

    call: FunctionRef
    """The function, as `module:name`."""
    parallel: bool | None = None
    """Whether the function may run in other processes. By default it does when the run has
    `--workers` or `--cluster`. Set it to false if the function keeps anything between events."""

    needs_clock = False

    def stateless(self) -> bool:
        return self.ctx.has_workers if self.parallel is None else self.parallel

    def open(self) -> None:
        self.function = self.ctx.function(self.call)
        parameters = Parameters(self.function)
        self._convert = parameters.converter(parameters.event)

    def batch_in(self, events: list[Event]) -> None:
        function, convert = self.function, self._convert
        results: list[Event] = []
        with self.ctx.tick_log(lambda: event):
            for event in events:
                try:
                    result = function(convert(event))
                    if isinstance(result, dict):
                        results.append(adopted(result))
                    elif result is not None:
                        results += _several(result)
                except (Exception, SystemExit) as error:
                    self.ctx.fail(event, error, "in")
        self.ctx.emit_batch("out", results)


def _several(result: Any) -> list[Event]:
    if isinstance(result, Coroutine):
        result.close()
        raise TypeError("a Function cannot wait for an async function. Use a Job.")
    items = result if isinstance(result, list | tuple | Iterator) else [result]
    return [_event(item) for item in items]


def _event(item: Any) -> Event:
    event = adopted(item)
    if not isinstance(event, dict):
        advice = "Return a dict, a list of dicts or None."
        raise TypeError(f"the function gave {type(item).__name__}, not an event. {advice}")
    return event
