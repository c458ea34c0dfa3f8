"""A unit or a flow on a clock that a test moves by hand."""

import asyncio
import sys
import tempfile
import weakref
from collections import defaultdict
from contextlib import suppress
from contextvars import copy_context
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Self

from flowkit.api.embedding import graph_of
from flowkit.api.launch import new_run
from flowkit.api.threads import complete
from flowkit.engine.calls.attempts import failed_attempts
from flowkit.engine.clock import FakeClock
from flowkit.engine.mode import Mode, Result
from flowkit.flow import Flow
from flowkit.model.copies import copied_event
from flowkit.model.graph import Endpoint, Graph
from flowkit.model.unit import Unit
from flowkit.ops.history import History
from flowkit.store import open_store
from flowkit.values import Event, duration, instant, to_micros


class Bench:
    """Runs the real engine, with its state in an in-memory store.

    Every method returns once the flow has come to rest. Retry delays and rate limits follow the
    bench's clock, and calls are really made. Ports are `"out"` for a unit, `"Unit.out"` for a flow.
    An assertion that fails inside a call, such as a Job's function, is raised by that method.
    """

    def __init__(self, subject: Unit | Flow | Graph, at: Any = "2026-01-01T00:00:00Z") -> None:
        self._engine = _Engine(FakeClock(instant(at)))
        self._closer = weakref.finalize(self, self._engine.close)
        self._take_on(subject)
        self._engine.start(self._graph)

    @property
    def now(self) -> datetime:
        return self._engine.clock.now()

    @property
    def dead_letters(self) -> list[Event]:
        """All so far, across restarts."""
        return self._engine.earlier_letters + self._engine.run.failures.letters

    def send(self, port: str, *events: object) -> None:
        """Hand events to an input, as one batch. They are copied as `Flow.send` does."""
        self._engine.send(self._graph.input(self._prefix + port), list(map(copied_event, events)))

    def advance(self, by: str | timedelta) -> None:
        """Move time on, stopping at everything that comes due on the way."""
        self._engine.clock.limit = to_micros(self.now + duration(by))
        self._engine.settle()

    def restart(self, after: str | timedelta = "0s", edited: Unit | Flow | None = None) -> None:
        """Kill the run, stay down for a while, and resume, perhaps with other settings."""
        self._engine.kill()
        self._engine.clock.limit = to_micros(self.now + duration(after))
        self._engine.clock.advance_to(self._engine.clock.limit)
        if edited is not None:
            self._take_on(edited)
        self._engine.start(self._graph)

    def finish(self) -> bool:
        """End the input, and say whether the run has finished."""
        self._engine.run.end_input()
        self._engine.settle()
        return self._engine.task.done() and self._engine.task.result().finished

    def take(self, port: str) -> list[Event]:
        """What has left by an output since this was last asked."""
        collected = self._engine.collected[self._graph.output(self._prefix + port)]
        taken = collected.copy()
        collected.clear()
        return taken

    def status(self, unit: str = "") -> Event:
        """A unit's counts, and what it tells `flowkit status`."""
        node = self._engine.run.nodes[unit or self._graph.name]
        return {**node.counts(), **node.methods.status()}

    def history(self, *, failed: bool = False) -> list[Event]:
        """Each tick so far with its outcome, oldest first, as `flowkit history --json` has it."""
        ticks = History(self._graph, self._engine.store, self._graph.name).newest(failed=failed)
        return [tick.facts() for tick in ticks][::-1]

    def close(self) -> None:
        self._closer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _take_on(self, subject: Unit | Flow | Graph) -> None:
        if isinstance(subject, Unit):
            self._graph = graph_of(subject)
            self._prefix = f"{self._graph.name}."
        else:
            self._graph = subject.draft.check() if isinstance(subject, Flow) else subject
            self._prefix = ""


class _Engine:
    """The run and its loop. They are kept apart from the Bench, for its finalizer to close."""

    def __init__(self, clock: FakeClock) -> None:
        self.clock = clock
        self.collected: defaultdict[Endpoint, list[Event]] = defaultdict(list)
        self.earlier_letters: list[Event] = []
        self._failed_assertions: list[BaseException] = []
        self._loop = asyncio.new_event_loop()
        self.store = open_store(":memory:")
        self._spools = tempfile.TemporaryDirectory(prefix="flowkit-")

    def start(self, graph: Graph) -> None:
        self.run = new_run(
            graph,
            Mode(self.store, True, graph.name, Path(self._spools.name), self.clock, held_open=True),
        )
        for name, unit in graph.units.items():
            for output in (Endpoint(name, port) for port in unit.output_ports()):
                self.run.observe(output, self.collected[output].extend)
        context = copy_context()
        context.run(failed_attempts.set, self._note_failure)
        self.task: asyncio.Task[Result] = self._loop.create_task(
            self.run.execute(), context=context
        )
        self.settle()

    def send(self, target: Endpoint, events: list[Event]) -> None:
        if self.task.done():
            raise RuntimeError("the run is over, so it cannot take an event")
        self.run.send(target, events)
        self.settle()

    def settle(self) -> None:
        async def at_rest() -> None:
            either: list[asyncio.Future[Any]] = [self.run.driver.next_rest(), self.task]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)

        complete(self._loop, at_rest())
        if self.task.done():
            self.task.result()
            self.clock.advance_to(self.clock.limit or 0)
        failed, self._failed_assertions = self._failed_assertions, []
        if failed:
            raise failed[0]

    def _note_failure(self, error: BaseException) -> None:
        pytest = sys.modules.get("pytest")  # its `fail` and `raises` have their own exception
        if isinstance(error, AssertionError) or (
            pytest and isinstance(error, pytest.fail.Exception)
        ):
            self._failed_assertions.append(error)

    def kill(self) -> None:
        self.task.cancel()
        complete(self._loop, asyncio.wait([self.task]))
        self.earlier_letters += self.run.failures.letters
        self.run.failures.letters = []

    def close(self) -> None:
        with suppress(AttributeError, RuntimeError):  # it never started, or Python is exiting
            self.kill()
        self._loop.close()
        self.store.close()
        self._spools.cleanup()
