"""Starts, replaces and stops the worker that runs one flow."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from flowkit_editor.child import Child
from flowkit_editor.log_buffer import LogBuffer
from flowkit_editor.messages import (
    Changes,
    Command,
    Ended,
    Job,
    Logged,
    Mode,
    Ready,
    RunRequest,
    Started,
)
from flowkit_editor.redaction import Redactor
from flowkit_editor.refusal import Refusal
from flowkit_editor.run_status import Phase, RunStatus, Status

_ROLLBACK_SECONDS = 30
"""An applied edit is rolled back if its run fails this soon, for example on a port in use."""


class Runner:
    def __init__(self, path: Path, state: str, redactor: Redactor) -> None:
        self.latest = RunStatus(redactor)
        self.path = path
        self._state = state
        self._redactor = redactor
        self._launching = asyncio.Lock()
        self._candidate: Child | None = None
        self._child: Child | None = None
        self._watcher: asyncio.Task[None] | None = None
        self._stops = 0
        self._being_replaced = False

    @property
    def mode(self) -> Mode | None:
        """The mode of the run under way, if there is one."""
        return self._child.job.request.mode if self._child else None

    async def launch(self, request: RunRequest) -> None:
        """Run a flow. A running one is replaced, but only if the new one can resume its state."""
        async with self._launching:
            running = self._child and self._child.job.request
            if running and (request.mode != running.mode or request.mode not in ("run", "dry")):
                raise Refusal("The flow is running. Stop it first.")
            self._stops = 0
            if running:
                await self._replace(running, request)
            else:
                await self._begin(request)

    def tell(self, command: Command) -> None:
        if self._child:
            self._child.tell(command)

    def stop(self) -> None:
        """The first time is graceful, the second gives up on calls, and the third kills."""
        self._stops += 1
        if self._candidate:
            self._candidate.kill()
        if self._child:
            self.latest.status = replace(self.latest.status, phase="stopping")
            self._child.tell(Command("stop" if self._stops == 1 else "stop now"))
            if self._stops > 2:
                self._child.kill()

    async def close(self) -> None:
        async with self._launching:
            if not self._stops:  # it was launched while the editor was closing
                self.stop()
            await self._child_ended()

    async def _child_ended(self) -> None:
        if self._child and self._watcher:
            await asyncio.shield(self._watcher)

    async def _begin(self, request: RunRequest) -> None:
        before = self.latest.status
        self.latest.log = LogBuffer(self._redactor)
        self.latest.status = Status("starting", request.mode, request.text)
        try:
            await self._start(await self._prepare(request))
        except Refusal as refusal:
            if refusal.reason or self.latest.status.phase == "starting":
                self.latest.status = before
            raise

    async def _replace(self, running: RunRequest, request: RunRequest) -> None:
        successor = await self._prepare(request)
        self._being_replaced = True
        self.tell(Command("stop"))
        await self._child_ended()
        self._being_replaced = False
        fallback = RunRequest(running.text, running.mode, resume=True)
        try:
            await self._start(successor, fallback)
        except Refusal:
            await self._roll_back(fallback)
            raise

    async def _roll_back(self, request: RunRequest) -> None:
        if not (self._stops or self._child):
            self.latest.log.add("warning", "Going back to the flow as it was before the edit.")
            with suppress(Refusal):  # it is in the log
                await self._start(await self._prepare(request))

    async def _prepare(self, request: RunRequest) -> Child:
        """Start a worker, which checks the flow and then waits to be told to run it."""
        log = self.latest.log
        names, replacing = list(self._redactor.names), self._child is not None
        job = Job(str(self.path), self._state, request, names, check_resuming=replacing)
        self._candidate = child = await Child.spawn(job, log.add_output)
        try:
            await self._wait_for(child, Ready)
        finally:
            self._candidate = None
        return child

    async def _start(self, child: Child, fallback: RunRequest | None = None) -> None:
        request = child.job.request
        child.tell(Command("stop" if self._stops else "go"))
        self._child = child
        try:
            await self._wait_for(child, Started)
        except Refusal:
            self._child = None
            phase: Phase = "stopped" if self._stops else "failed"
            self.latest.status = replace(self.latest.status, phase=phase)
            raise
        self.latest.begin_run()
        self.latest.status = Status(
            "stopping" if self._stops else "running", request.mode, request.text
        )
        self._watcher = asyncio.create_task(self._watch(child, fallback))

    async def _wait_for(self, child: Child, kind: type[Ready | Started]) -> None:
        while not isinstance(report := await child.next_report(), kind):
            if isinstance(report, Logged):
                self.latest.log.add(report.kind, report.text)
            elif isinstance(report, Ended):
                raise self._refusal(report)

    def _refusal(self, ended: Ended) -> Refusal:
        if self._stops:
            return Refusal("Stopped before the start.")
        if not ended.reason:
            self.latest.log.end_output()
            self.latest.log.add("warning", ended.message)
        return Refusal(ended.message, ended.reason, ended.problems)

    async def _watch(self, child: Child, fallback: RunRequest | None) -> None:
        latest, began = self.latest, time.monotonic()
        while not isinstance(report := await child.next_report(), Ended):
            if isinstance(report, Changes):
                latest.apply(report)
            elif isinstance(report, Logged):
                latest.log.add(report.kind, report.text)
        failed = report.phase == "failed"
        latest.log.end_output()
        latest.log.add("error" if failed else "info", report.message)
        self._child = None
        if self._being_replaced:
            return
        latest.status = replace(latest.status, phase=report.phase)
        is_recent = time.monotonic() - began < _ROLLBACK_SECONDS
        if failed and fallback and is_recent and not self._stops:
            async with self._launching:
                await self._roll_back(fallback)
