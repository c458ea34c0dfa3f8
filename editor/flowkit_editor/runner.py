"""Runs the flow that is on a page, and keeps what the page shows of that run."""

import logging
from pathlib import Path

import msgspec
from msgspec.structs import replace

from flowkit.supervisor.child import Child
from flowkit.supervisor.messages import Ended, Logged, Observed, Report, Started
from flowkit.supervisor.runner import NotStarted, Runner
from flowkit_editor.log_buffer import LogBuffer
from flowkit_editor.messages import Changes, EditorJob, Mode, RunRequest
from flowkit_editor.redaction import Redactor
from flowkit_editor.refusal import Refusal
from flowkit_editor.run_status import Phase, RunStatus, Status


class EditorRunner(Runner):
    worker = "flowkit_editor.worker"

    def __init__(self, path: Path, state: str, redactor: Redactor) -> None:
        super().__init__()
        self.latest = RunStatus(redactor)
        self.path = path
        self._state = state
        self._redactor = redactor

    @property
    def mode(self) -> Mode | None:
        """The mode of the run under way, if there is one."""
        return _job_of(self.child).request.mode if self.child else None

    async def launch(self, request: RunRequest) -> None:
        """Run a flow. A running one is replaced, but only if the new one can resume its state."""
        self._check_may_replace(request)
        before, is_first = self.latest.status, self.child is None
        self.stops = 0
        if is_first:
            self.latest.log = LogBuffer(self._redactor)
            self.latest.status = Status("starting", request.mode, request.text)
        try:
            async with self.checked(self._job_for(request)) as child:
                self._check_may_replace(request)  # another launch may have got in first
                fallback = _to_go_back_to(self.running) if self.running else None
                await self.retire()
                self.start(child, fallback)
            await self.started(child)
        except NotStarted as error:
            if is_first and (error.ended.reason or self.latest.status.phase == "starting"):
                self.latest.status = before
            raise self._refusal(error.ended) from None

    def stop(self) -> None:
        super().stop()
        if self.child:
            self.latest.status = replace(self.latest.status, phase="stopping")

    def on_report(self, child: Child, report: Report) -> None:
        latest = self.latest
        match report:
            case Observed(json):
                latest.apply(msgspec.json.decode(json, type=Changes))
            case Logged(level, text):
                latest.log.add("warning" if level >= logging.WARNING else "info", text)
            case Started():
                request = _job_of(child).request
                latest.begin_run()
                phase: Phase = "stopping" if self.stops else "running"
                latest.status = Status(phase, request.mode, request.text)
            case Ended() if child.started.done():
                latest.log.add("error" if _phase(report) == "failed" else "info", report.message)
            case Ended(reason=None) if not self.stops:
                latest.log.add("warning", report.message)

    def on_output(self, stream: int, lines: bytes) -> None:
        self.latest.log.add_output(lines)

    def on_roll_back(self, ended: Ended) -> None:
        self.latest.log.add("warning", "Going back to the flow as it was before the edit.")

    def on_idle(self, child: Child, ended: Ended) -> None:
        self.latest.status = replace(self.latest.status, phase=_phase(ended))

    def _check_may_replace(self, request: RunRequest) -> None:
        if self.mode and (request.mode != self.mode or request.mode not in ("run", "dry")):
            raise Refusal("The flow is running. Stop it first.")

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
