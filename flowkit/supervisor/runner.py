"""Runs one version of a flow at a time, and puts another in its place without a gap.

An edit takes these steps, so that a bad one costs nothing:

1. `checked` starts a second worker, which loads the new version and tries the stored state.
2. `retire` has the running worker stop, which frees the flow's lease.
3. `start` tells the second worker to go. If it fails soon after, the old version is run again.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from flowkit.engine.driver import SECONDS_FOR_CALLS_TO_END
from flowkit.supervisor.child import Child
from flowkit.supervisor.messages import Command, Ended, Job, Report

_SECONDS_TO_LOAD = 300
_ROLLBACK_SECONDS = 30
"""An edit is rolled back if its run fails this soon, for example on a port in use."""


class NotStarted(Exception):
    def __init__(self, ended: Ended) -> None:
        super().__init__(ended.message)
        self.ended = ended


class Runner:
    """Subclasses learn what happens through the methods that start with `on_`."""

    worker = "flowkit.supervisor.worker"
    """The module that each process runs."""

    def __init__(self) -> None:
        self.child: Child | None = None
        """The worker that was last told to go, until `on_idle`."""
        self.stops = 0
        self._candidate: Child | None = None
        self._launching = asyncio.Lock()
        self._watcher: asyncio.Task[None] | None = None

    def on_report(self, child: Child, report: Report) -> None:
        """For each report of each worker."""

    def on_output(self, stream: int, lines: bytes) -> None:
        """For what a worker writes to stdout (1) or stderr (2)."""

    def on_roll_back(self, ended: Ended) -> None:
        """A new version has failed, and the one before it is about to be run again."""

    def on_idle(self, child: Child, ended: Ended) -> None:
        """A worker has ended, and no other takes its place."""

    @property
    def running(self) -> Child | None:
        return self.child if self.child and not self.child.ended.done() else None

    def tell(self, command: Command) -> None:
        if self.child:
            self.child.tell(command)

    @asynccontextmanager
    async def checked(self, job: Job) -> AsyncIterator[Child]:
        """A worker that is `Ready`, or else `NotStarted`. It ends unless the block starts it."""
        async with self._launching, self._checked(job) as child:
            yield child

    async def retire(self, drain: float | None = None) -> None:
        """Stop the running worker: now, or once no call is under way, within `drain` seconds."""
        if (child := self.running) is None:
            return
        if drain is None:
            child.stop("stop", SECONDS_FOR_CALLS_TO_END)
        else:
            child.stop("drain", drain)
        try:
            await asyncio.wait([child.ended])
        except asyncio.CancelledError:
            if not self.stops:
                child.go_on()
            raise

    def start(self, child: Child, fallback: Job | None = None) -> None:
        """Have a `checked` worker run its flow."""
        if self.stops:
            raise NotStarted(Ended("stopped", "Stopped before the start."))
        child.tell(Command("go"))
        self.child = child
        self._watcher = asyncio.create_task(self._watch(child, fallback))

    async def started(self, child: Child) -> None:
        """Outside `checked`: wait until a worker runs its flow, or raise `NotStarted`."""
        watcher = self._watcher
        if not await child.reaches(child.started):
            await asyncio.wait(filter(None, [watcher]))
            raise NotStarted(child.ended.result())

    async def settled(self, child: Child) -> None:
        """Wait until a worker has ended, and another has its place or `on_idle` was called."""
        await asyncio.wait([child.ended])
        if self.child is child and self._watcher:
            await asyncio.wait([self._watcher])

    def stop(self) -> None:
        """The first time is graceful, the second gives up on calls, and the third kills."""
        self.stops += 1
        if self._candidate:
            self._candidate.discard()
        if self.child:
            self.child.stop("stop", SECONDS_FOR_CALLS_TO_END if self.stops == 1 else 0)
            if self.stops > 2:
                self.child.kill()

    async def close(self) -> None:
        """Stop, unless that has begun, and wait until no worker is left."""
        if not self.stops:
            self.stop()
        async with self._launching:
            pass
        if self._watcher:
            await asyncio.wait([self._watcher])

    @asynccontextmanager
    async def _checked(self, job: Job) -> AsyncIterator[Child]:
        child = Child(job, self.on_report, self.on_output)
        try:
            await child.spawn(self.worker)
        except OSError as error:
            raise NotStarted(Ended("failed", f"Cannot start a process: {error}.")) from error
        self._candidate = child
        try:
            if self.stops:
                child.discard()
            if not await child.reaches(child.ready, _SECONDS_TO_LOAD):
                too_slow = Ended("failed", f"The flow did not load within {_SECONDS_TO_LOAD} s.")
                raise NotStarted(child.ended.result() if child.ended.done() else too_slow)
            yield child
        finally:
            self._candidate = None
            if child is not self.child:
                child.discard()
                await asyncio.wait([child.ended])

    async def _watch(self, child: Child, fallback: Job | None) -> None:
        loop = asyncio.get_running_loop()
        began = loop.time()
        ended = await asyncio.shield(child.ended)
        failed_soon = ended.phase == "failed" and loop.time() - began < _ROLLBACK_SECONDS
        async with self._launching:  # a launch that is under way may start the next worker
            if self.child is child and fallback and failed_soon and not self.stops:
                self.on_roll_back(ended)
                with suppress(NotStarted):
                    async with self._checked(fallback) as earlier:
                        self.start(earlier)
            if self.child is child:
                self.child = None
                self.on_idle(child, ended)
