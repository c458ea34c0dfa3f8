"""A worker's life: it checks its flow, waits for "go", runs the flow, and says how that ended."""

import asyncio
import io
import logging
import os
import signal
import sys
import threading
import time
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import ClassVar

from flowkit.api.launch import RunSettings, launched
from flowkit.api.loading import load_draft
from flowkit.api.threads import run_to_end
from flowkit.engine.driver import SECONDS_FOR_CALLS_TO_END
from flowkit.engine.mode import Result
from flowkit.engine.progress.log_capture import showing_tick_logs
from flowkit.engine.run import Run
from flowkit.engine.state.resume import CannotResume
from flowkit.gc_tuning import collect_rarely
from flowkit.model.draft import Draft
from flowkit.model.graph import Graph
from flowkit.model.hooks import methods
from flowkit.model.json_file import pinning
from flowkit.model.overrides import read_vars
from flowkit.model.registry import flow_modules
from flowkit.ops.host import Host
from flowkit.store import Notifications
from flowkit.supervisor import messages
from flowkit.supervisor.files import fingerprint, fingerprints
from flowkit.supervisor.messages import Command, Ended, Job, Ready
from flowkit.supervisor.worker.channel import Channel, LogForwarder
from flowkit.supervisor.worker.drain import drain
from flowkit.values import FlowError, Refused, RunError

log = logging.getLogger("flowkit")

_SECONDS_FOR_CALLS_WITHOUT_A_SUPERVISOR = 2
"""Short, because the next supervisor cannot run the flow until this process has let go of it."""


class Worker:
    """The editor's worker is a subclass, which overrides the methods without an underscore."""

    job_type: ClassVar[type[Job]] = Job

    def __init__(self, job: Job, channel: Channel) -> None:
        self.job, self.channel = job, channel
        self.host: Host
        self._go = threading.Event()
        self._began = 0.0
        self._notifications = Notifications(lambda x: channel.send(messages.Subscribed(x)))
        self._draining: asyncio.Task[None] | None = None

    @classmethod
    def main(cls) -> None:
        for stream in (sys.stdout, sys.stderr):
            assert isinstance(stream, io.TextIOWrapper)
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
        collect_rarely()
        channel = Channel(int(sys.argv[1]))
        worker = cls(channel.receive_job(cls.job_type), channel)
        log.addHandler(LogForwarder(channel, worker.shown, debug=worker.job.debug))
        log.setLevel(logging.DEBUG if worker.job.debug else logging.INFO)
        log.propagate = False  # a flow's own code may configure the root logger
        # On Windows, Ctrl-C reaches workers too. The supervisor says when to stop.
        signal.signal(signal.SIGINT, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: worker._stop(SECONDS_FOR_CALLS_TO_END))
        threading.Thread(target=worker._follow_commands, daemon=True).start()
        ended = worker._work()
        with suppress(OSError):  # the supervisor has gone
            sys.stdout.flush()  # now, since a process that is slow to exit is killed
        ended.message = worker.shown(ended.message)
        channel.send(ended)

    def shown(self, text: str) -> str:
        """Text as it may leave the process."""
        return text.encode(errors="backslashreplace").decode()

    def check(self, draft: Draft) -> Graph:
        return draft.check()

    def launched(self, graph: Graph) -> AbstractContextManager[Run]:
        settings = RunSettings(state=self.job.state, resume=self.job.resume, standby=True)
        return launched(graph, settings, polling=self._notifications)

    def work(self, draft: Draft, graph: Graph) -> Ended:
        with self.launched(graph) as run:
            return self.summary(self.check_and_run(draft, run))

    async def execute(self) -> Result:
        with showing_tick_logs():
            return await self.host.execute()

    def on_started(self) -> None:
        """On the run's thread, once it has begun or resumed."""
        run = self.host.run
        if self.job.served:
            self.channel.send(messages.Subscribed(run.driver.control_topic.topics))
        self.channel.send(messages.Started(run.checkpoints.record.invocation))

    def obey(self, command: Command) -> None:
        """On the thread that reads commands, after "go"."""
        run = self.host.run
        match command.verb:
            case "drain" if self.host.started:
                run.post(partial(self._drain, command.seconds))
            case "stop" | "drain":
                self._stop(command.seconds)
            case "go on":
                run.post(partial(self._drain, None))
            case "wake":
                self._notifications.notify()
                run.driver.control_topic.wake()
                if self.host.started:
                    run.post(lambda: None)
            case "measure" if loop := run.driver.thread_queue.loop:
                with suppress(RuntimeError):  # the loop has just closed
                    loop.call_soon_threadsafe(lambda: self.channel.send(_measured(run)))

    # Checking and running

    def _work(self) -> Ended:
        try:
            draft, graph = self._load()
        except FlowError as error:
            return Ended("failed", str(error), "problems", error.problems)
        if self.job.served and not graph.endless:
            self.channel.send(Ready(graph.name, endless=False))
            threading.Event().wait()  # to be discarded
        try:
            return self.work(draft, graph)
        except CannotResume as error:
            return Ended("failed", str(error), "resume", error.obstacles)
        except (FlowError, RunError) as error:
            log.debug("The run cannot go on.", exc_info=error)
            return Ended("failed", str(error), "refused" if isinstance(error, Refused) else None)

    def _load(self) -> tuple[Draft, Graph]:
        path, sources = Path(self.job.path), dict(self.job.sources)
        try:
            with pinning(sources):
                draft = load_draft(path)
                for file in self.job.vars_files:
                    draft.overrides |= read_vars(file)
            given = self.job.variables
            draft.overrides |= {name: given[name] for name in given if name in draft.variables}
            return draft, self._graph_of(draft)
        finally:
            modules = map(str, flow_modules().values())
            read = {file: fingerprint(file, contents) for file, contents in sources.items()}
            self.channel.send(messages.Loaded(sources, read | fingerprints(modules)))

    def _graph_of(self, draft: Draft) -> Graph:
        try:
            return self.check(draft)
        except FlowError:
            with suppress(FlowError):  # a flow that will not be served need not have its secrets
                if self.job.served and not (graph := draft.check(offline=True)).endless:
                    return graph
            raise

    def check_and_run(self, draft: Draft, run: Run) -> Result:
        """Say `Ready`, wait for "go", and execute the run."""
        self.host, graph = Host(run, draft), run.graph
        if self.job.check_resuming:
            _try_resuming(run)
        ports = {
            f"{name}.{setting}": port
            for name, unit in graph.units.items()
            for setting, port in methods(unit).listens_on().items()
        }
        run.on_started = self.on_started
        run.on_standby = lambda: self.channel.send(messages.StandingBy())
        self.channel.send(Ready(graph.name, graph.endless, ports, graph.warnings))
        self._go.wait()
        self._began = time.monotonic()
        return run_to_end(self.execute())

    def summary(self, result: Result) -> Ended:
        seconds, count = time.monotonic() - self._began, len(result.dead_letters)
        letters = f", with {count:,} dead letter{'s' * (count != 1)}" if count else ""
        if result.finished:
            return Ended("finished", f"Finished in {seconds:.2f} s{letters}.")
        return Ended("stopped", f"Stopped after {seconds:.2f} s{letters}.")

    # Stopping

    def _follow_commands(self) -> None:
        for command in self.channel.commands():
            if command.verb == "go":
                self._go.set()
            elif self._go.is_set():
                self.obey(command)
        self._stop(_SECONDS_FOR_CALLS_WITHOUT_A_SUPERVISOR)
        time.sleep(_SECONDS_FOR_CALLS_WITHOUT_A_SUPERVISOR + messages.SECONDS_TO_CHECKPOINT)
        os._exit(1)  # the next run recovers as it would from a crash

    def _stop(self, grace: float) -> None:
        if not self._go.is_set():
            os._exit(0)  # nothing has been written, and the flow's own code may be slow to import
        self.host.run.stop(grace)
        self._notifications.notify()

    def _drain(self, seconds: float | None) -> None:
        if self._draining:
            self._draining.cancel()
        if seconds is not None:
            self._draining = asyncio.create_task(drain(self.host.run, seconds))


def _try_resuming(run: Run) -> None:
    trial = Run(run.graph, run.mode)
    trial.restore()
    trial.open_units()


def _measured(run: Run) -> messages.Measured:
    from flowkit.ops.metrics import fault_of, metrics_of

    families = [
        messages.Family(
            metric.name,
            metric.documentation,
            metric.type,
            [(x.name, x.labels, float(x.value)) for x in metric.samples],
        )
        for metric in metrics_of([run])
    ]
    return messages.Measured(families, fault_of(run))
