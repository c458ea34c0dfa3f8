"""Keeps the flow of one file running: follows its edits, and restarts it when it fails.

Every start goes through `update`, which tries the file as it is now. If that is refused, the last
version that started runs on, or is run again from the copy that was kept of its files.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from flowkit.ops.flow_files import name_in
from flowkit.ops.serving import HEALTHY_AFTER_SECONDS, State
from flowkit.supervisor import messages
from flowkit.supervisor.child import Child
from flowkit.supervisor.files import Contents, fingerprints
from flowkit.supervisor.messages import Ended, Job, Ready, Report
from flowkit.supervisor.reporting import NoteWriter, Reporting
from flowkit.supervisor.runner import NotStarted, Runner

_LONGEST_BACKOFF = 60
_FIRST_RETRY_OF_AN_EDIT, _LAST_RETRY_OF_AN_EDIT = 5, 300
"""In seconds. What stood in its way may go without a change to any file, as an outage does."""


class Supervising(Protocol):
    """What a served flow needs of its supervisor."""

    job: Job
    drain: float
    notes: NoteWriter
    on_stdout: Callable[[bytes], None]

    def clash(self, flow: "ServedFlow", wanted: Ready) -> str:
        """Why another flow keeps this one from having a name and ports, if one does."""

    async def wait_for_earlier_flows(self, flow: "ServedFlow") -> None: ...


class _Version(NamedTuple):
    job: Job
    fingerprints: dict[str, str]

    @classmethod
    def of(cls, child: Child) -> "_Version":
        job = replace(child.job, sources=child.loaded.sources, resume=False)
        return cls(job, child.loaded.fingerprints)


class ServedFlow(Runner):
    def __init__(self, path: Path, supervisor: Supervising) -> None:
        super().__init__()
        self.path, self._supervisor = path, supervisor
        self.reporting = Reporting(path, supervisor.notes)
        self.note = self.reporting.note
        self.first_check = asyncio.Event()
        self.topics: set[str] = set()
        """Those whose changes its worker is to be woken for."""
        self.has_new_topics = False
        self._contents = Contents(fingerprints([str(path)]))
        self._good: _Version | None = None
        """The last version that started."""
        self._claim: Ready | None = None
        self._next_claim: Ready | None = None
        self._refused_claim: Ready | None = None
        self._seconds_to_retry = _FIRST_RETRY_OF_AN_EDIT
        self._task: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None

    def claims(self) -> list[Ready]:
        """The names and ports of its version, and of one that waits for that to drain."""
        return [each for each in (self._claim, self._next_claim) if each]

    def follow_edits(self) -> None:
        """Call this at intervals."""
        if self._contents.have_changed():
            self.note.failures, self._seconds_to_retry = 0, _FIRST_RETRY_OF_AN_EDIT
            self.update()
        elif self._refused_claim and not self._supervisor.clash(self, self._refused_claim):
            self.update()

    def restart(self, *, resume: bool) -> None:
        self.reporting.log(logging.INFO, "Restarting, as asked.")
        self.note.failures, self.note.problem = 0, None
        self.update(resume=resume, even_if_unchanged=True)

    def update(self, *, resume: bool = False, even_if_unchanged: bool = False) -> None:
        """Run the file as it is now, in place of whatever runs or was about to."""
        self._cancel_plans()
        if not self.stops:
            self._task = asyncio.create_task(self._update(resume, even_if_unchanged))

    def stop(self) -> None:
        super().stop()
        self._cancel_plans()

    async def close(self) -> None:
        await super().close()
        if self.note.state != "not served":
            self.reporting.enter("stopped")

    # Putting a version in place

    async def _update(self, resume: bool, even_if_unchanged: bool) -> None:
        job = replace(self._supervisor.job, path=str(self.path), resume=resume)
        try:
            if not self.path.exists():
                await self._withdraw("removed", "Its file was removed.")
                return
            if not self._good:  # the name is taken now, so that it is held even if the flow is bad
                name = name_in(self.path) or self.reporting.name or self.path.stem
                self._hold(self._admitted(Ready(name, endless=True)))
            async with self.checked(job) as child:
                await self._switch_to(child, even_if_unchanged)
        except NotStarted as error:
            await self._carry_on_after(error.ended)
        finally:
            self.first_check.set()

    async def _switch_to(self, child: Child, even_if_unchanged: bool) -> None:
        ready, good = child.ready.result(), self._good
        if not ready.endless:
            await self._withdraw("not served", "It finishes by itself, so it is not served.")
            return
        if ready.ports:
            await self._supervisor.wait_for_earlier_flows(self)
        self._admitted(ready)
        self.first_check.set()
        self.note.problem = None
        self.reporting.post()
        is_edit = good is not None and good.fingerprints != child.loaded.fingerprints
        if self.running and not (is_edit or even_if_unchanged):
            return
        if is_edit:
            self.reporting.log(logging.INFO, "Edited. It restarts once no call is under way.")
        for warning in ready.warnings if is_edit or not good else ():
            self.reporting.log(logging.WARNING, f"warning: {warning}")
        self._next_claim = ready
        await self.retire(self._supervisor.drain)
        self.start(child, good.job if good and is_edit else None)

    def start(self, child: Child, fallback: Job | None = None) -> None:
        super().start(child, fallback)
        self._hold(child.ready.result())
        # Trying an edit that was rolled back stops the running version, so that is done seldom.
        self._update_in(_LAST_RETRY_OF_AN_EDIT if self.note.problem else None)
        self.note.restarts += self.note.state == "restarting" and self._good is not None
        self.note.state, self.topics = "starting", set()

    def _admitted(self, wanted: Ready) -> Ready:
        if clash := self._supervisor.clash(self, wanted):
            self._refused_claim = wanted
            raise NotStarted(Ended("failed", f"{self.path.name}: {clash}"))
        return wanted

    def _hold(self, claim: Ready) -> None:
        self._claim, self._next_claim = claim, None
        self.reporting.rename(claim.name)

    async def _carry_on_after(self, refusal: Ended) -> None:
        self.reporting.refusal(refusal, is_edit=self._good is not None)
        if self.note.state == "finished":
            return
        if self._good and not self.running:
            with suppress(NotStarted):
                async with self.checked(self._good.job) as child:
                    self.start(child)
        if self.running:
            self._update_in(self._seconds_to_retry)
            self._seconds_to_retry = min(2 * self._seconds_to_retry, _LAST_RETRY_OF_AN_EDIT)
        else:
            self._back_off()

    async def _withdraw(self, state: State, reason: str) -> None:
        if self.note.state != state:
            self.reporting.log(logging.WARNING if self.running else logging.INFO, reason)
        await self.retire(self._supervisor.drain)
        self.child = self._good = self._claim = self.note.problem = None
        self.reporting.enter(state)
        self.reporting.name = ""

    # What the workers do

    def on_report(self, child: Child, report: Report) -> None:
        is_from_disk = not child.job.sources
        match report:
            case messages.Logged(level, text, facts):
                self.reporting.log(level, text, facts)
            case messages.Loaded() if is_from_disk:
                self._contents = Contents(report.fingerprints)
            case Ended(reason="problems") if is_from_disk:
                # A module that cannot be imported is not among those loaded, but may be mended.
                folders = {Path(file).parent for file in child.loaded.sources}
                modules = [str(file) for folder in folders for file in folder.glob("*.py")]
                modules += self._good.fingerprints if self._good else ()
                self._contents = Contents(fingerprints(modules) | child.loaded.fingerprints)
            case messages.Subscribed(topics):
                self.topics.update(topics)
                self.has_new_topics = True
            case messages.StandingBy():
                self._good, self.note.state = _Version.of(child), "standing by"
            case messages.Started(invocation):
                self._good, self.note.invocation = _Version.of(child), invocation
                self.reporting.log(logging.INFO, f"Running, as process {child.pid}.")
                self.reporting.enter("running", child.pid)
            case Ended(phase="finished" | "stopped"):
                self.reporting.log(logging.INFO, report.message)

    def on_output(self, stream: int, lines: bytes) -> None:
        if stream == 1:
            self._supervisor.on_stdout(lines)
        else:
            self.reporting.log(logging.WARNING, lines[:-1].decode(errors="backslashreplace"))

    def on_roll_back(self, ended: Ended) -> None:
        self.reporting.refusal(ended, is_edit=True)

    def on_idle(self, child: Child, ended: Ended) -> None:
        if ended.phase == "finished":
            self.reporting.enter("finished")
        elif not self.stops:
            now = asyncio.get_running_loop().time()
            if child.started.done() and now - child.started.result() >= HEALTHY_AFTER_SECONDS:
                self.note.failures = 0
            self.reporting.failure(ended, self._back_off())
        elif ended.phase != "stopped":
            self.reporting.log(logging.ERROR, ended.message)

    # Planning

    def _back_off(self) -> int:
        seconds = min(1 << self.note.failures, _LONGEST_BACKOFF)
        self.note.failures += 1
        self._update_in(seconds)
        self.reporting.enter("restarting")
        return seconds

    def _update_in(self, seconds: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        if seconds is not None:
            self._timer = asyncio.get_running_loop().call_later(seconds, self.update)

    def _cancel_plans(self) -> None:
        self._update_in(None)
        self._next_claim = self._refused_claim = None
        if self._task:
            self._task.cancel()
