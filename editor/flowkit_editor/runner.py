"""Runs the flow that is on a page, and keeps what the page shows of that run."""

import asyncio
import logging
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from flowkit.supervisor.child import Child
from flowkit.supervisor.messages import Command, Ended, Logged, Observed, Report, Started
from flowkit.supervisor.runner import NotStarted, Runner
from flowkit_editor.log_buffer import LogBuffer
from flowkit_editor.messages import Changes, EditorJob, Mode, RunRequest
from flowkit_editor.redaction import Redactor
from flowkit_editor.refusal import Refusal
from flowkit_editor.run_status import Phase, RunStatus, Status


class EditorRunner(Runner):
    worker = "flowkit_editor.worker"

    def __init__(self, path: Path, mode: Mode, state: str, redactor: Redactor) -> None:
        super().__init__()
        self.latest = RunStatus(mode, redactor)
        self.path = path
        self.pressing = asyncio.Lock()
        """Held for each press of a Tick's button, so that each gives one event, in order."""
        self._state = state
        self._redactor = redactor
        self._is_launching = False
        self._pressed: asyncio.Future[None] | None = None

    @property
    def busy(self) -> bool:
        return self._is_launching or self.child is not None

    @property
    def state_name(self) -> str:
        """The name under which the run under way keeps its state. Empty if there is none."""
        return self.child.ready.result().name if self.child else ""

    async def launch(self, request: RunRequest) -> None:
        """Run a flow. A running one is replaced, but only if the new one can resume its state."""
        before, is_first = self.latest.status, self.child is None
        if not (is_first or request.mode in ("run", "dry")) or self._is_launching:
            kind = "dry run" if request.mode == "dry" else request.mode
            raise Refusal(f"Another {kind} is under way. Wait for it, or stop it.")
        self.stops, self._is_launching = 0, True
        if is_first:
            self.latest.log = LogBuffer(self._redactor)
            self.latest.status = Status("starting", request.mode, request.text, before.launch + 1)
        try:
            async with self.checked(self._job_for(request)) as child:
                fallback = None
                if self.running:
                    self._refuse_other_name(child)
                    fallback = _to_go_back_to(self.running)
                    self._note(phase="applying")
                await self.retire()
                self.start(child, fallback)
            await self.started(child)
            self._note(before=None if is_first else before.text)
        except NotStarted as error:
            if is_first and (error.ended.reason or self.latest.status.phase == "starting"):
                self.latest.status = before
            elif is_first and self.stops:
                self._note(phase="stopped")
            raise self._refusal(error.ended) from None
        finally:
            self._is_launching = False

    async def complete(self, request: RunRequest) -> str:
        """Launch a run, wait for its end, and say how that was."""
        await self.launch(request)
        child = self.child
        assert child
        await self.settled(child)
        ended = child.ended.result()
        if _phase(ended) == "failed":
            raise self._refusal(ended)
        return ended.message

    async def press(self, unit: str) -> bool:
        """Fire a Tick in the run under way. False if there is none, or it ends first."""
        while child := self.child:
            self._pressed = pressed = asyncio.get_running_loop().create_future()
            if await child.reaches(child.started):
                child.tell(Command("press", unit))
            if await child.reaches(pressed):
                return True
            await self.settled(child)
        return False

    def stop(self) -> None:
        super().stop()
        if self.busy:
            self._note(phase="stopping", urgency=self.stops)

    def stop_with(self, urgency: int) -> None:
        """As after so many calls of `stop`. Asking twice for the same changes nothing."""
        while self.busy and self.stops < min(urgency, 3):
            self.stop()

    def hurry(self) -> None:
        """Give up the calls that an edit is waiting for."""
        if self.running and self.latest.status.phase == "applying":
            self.running.stop("stop", 0)

    def on_report(self, child: Child, report: Report) -> None:
        latest = self.latest
        match report:
            case Observed(json):
                latest.apply(changes := msgspec.json.decode(json, type=Changes))
                if changes.pressed and self._pressed:
                    self._pressed.set_result(None)
            case Logged(level, text):
                latest.log.add("warning" if level >= logging.WARNING else "info", text)
            case Started():
                latest.begin_run()
                phase: Phase = "stopping" if self.stops else "running"
                self._note(phase=phase, text=_job_of(child).request.text, before=None)
            case Ended() if child.started.done():
                latest.log.add("error" if _phase(report) == "failed" else "info", report.message)
            case Ended(reason=None) if not self.stops:
                latest.log.add("warning", report.message)

    def on_output(self, stream: int, lines: bytes) -> None:
        self.latest.log.add_output(lines)

    def on_roll_back(self, ended: Ended) -> None:
        self.latest.log.add("warning", "Going back to the flow as it was before the edit.")

    def on_idle(self, child: Child, ended: Ended) -> None:
        self._note(
            phase=_phase(ended), failure=ended.message if _phase(ended) == "failed" else None
        )

    def _note(self, **changes: Any) -> None:
        self.latest.status = replace(self.latest.status, **changes)

    def _refuse_other_name(self, child: Child) -> None:
        if self.latest.status.mode == "run" and child.ready.result().name != self.state_name:
            raise Refusal(
                f'The flow keeps its state under the name "{self.state_name}", so with another '
                "name it would start over. If that is meant, stop it and then run it."
            )

    def _job_for(self, request: RunRequest) -> EditorJob:
        return EditorJob(
            path=str(self.path),
            state=self._state,
            sources={str(self.path): request.text.encode(errors="surrogatepass")},
            resume=request.resume,
            check_resuming=self.child is not None,
            request=request,
            secret_names=list(self._redactor.names),
        )

    def _refusal(self, ended: Ended) -> Refusal:
        if self.stops:
            return Refusal("Stopped before the start.")
        if ended.reason != "problems":
            return Refusal(ended.message, ended.reason, ended.problems)
        count = "a problem" if len(ended.problems) == 1 else f"{len(ended.problems)} problems"
        return Refusal(f"The flow has {count}.", "problems", ended.problems)


def _job_of(child: Child) -> EditorJob:
    assert isinstance(child.job, EditorJob)
    return child.job


def _to_go_back_to(child: Child) -> EditorJob:
    job = _job_of(child)
    request = RunRequest(job.request.text, job.request.mode)
    return replace(job, sources=child.loaded.sources, resume=True, request=request)


def _phase(ended: Ended) -> Phase:
    return "failed" if ended.phase == "killed" else ended.phase
