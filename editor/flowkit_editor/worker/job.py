"""The editor's worker: it also does dry runs, backfills and replays, and reports as it goes."""

import logging
from contextlib import AbstractContextManager

from flowkit.api.launch import RunSettings, launched
from flowkit.api.times import backfill_range
from flowkit.engine.mode import Result
from flowkit.engine.run import Run
from flowkit.model.draft import Draft
from flowkit.model.graph import Endpoint, Graph
from flowkit.ops.activity import was_resumed
from flowkit.ops.host import Host, execute_alone
from flowkit.ops.replay import idle_runs, replaying
from flowkit.supervisor.messages import Command
from flowkit.supervisor.worker.channel import Channel
from flowkit.supervisor.worker.process import Worker
from flowkit_editor.messages import EditorJob
from flowkit_editor.redaction import Redactor
from flowkit_editor.worker.reporter import Reporter


class EditorWorker(Worker):
    job_type = EditorJob
    job: EditorJob

    def __init__(self, job: EditorJob, channel: Channel) -> None:
        super().__init__(job, channel)
        self._redactor = Redactor()
        self._redactor.hide(job.secret_names)
        self._reporter: Reporter | None = None

    def shown(self, text: str) -> str:
        return self._redactor.text(text)

    def check(self, draft: Draft) -> Graph:
        graph = draft.check(offline=self.job.request.mode == "dry")
        self._redactor.scrub_for_units = graph.variables.scrub
        return graph

    def launched(self, graph: Graph) -> AbstractContextManager[Run]:
        job, request = self.job, self.job.request
        settings = RunSettings(state=job.state, fresh=request.fresh, resume=job.resume)
        if request.mode == "replay":
            return launched(graph, settings | {"resume": True}, replay=True)
        if request.mode == "backfill":
            span = backfill_range(graph, request.start, request.end)
            return launched(graph, settings | {"backfill": span, "skip": request.skip})
        settings["dry_run"] = request.mode == "dry"
        return launched(graph, settings, held_open=_waits_for_a_press(graph))

    async def execute(self) -> Result:
        run = self.host.run
        if run.mode.replay:
            _replay_side_runs(self.host, self.job)
        self._reporter = Reporter(run, self.channel, self._redactor)
        try:
            return await super().execute()
        finally:
            self._reporter.finish()

    def on_started(self) -> None:
        super().on_started()
        assert self._reporter
        self._reporter.start()
        if (press := self.job.request.press) and not _has_just_fired(self.host.run, press):
            _press(self.host.run, press)

    def obey(self, command: Command) -> None:
        if command.verb == "press":
            _press(self.host.run, command.target)
        elif command.verb == "watch" and self._reporter:
            self._reporter.sampler.wanted.add(command.target)
        else:
            super().obey(command)


def _replay_side_runs(main: Host, job: EditorJob) -> None:
    """The letters of a backfill or a rerun go back into its own state, which is not shown."""
    store, name = main.run.mode.store, main.run.mode.name
    settings = RunSettings(state=job.state, resume=True)
    for other in (each for each in idle_runs(store, name) if each != name):
        with replaying(main.draft, store, name, other, settings) as run:
            execute_alone(main.draft, run)


def _press(run: Run, name: str) -> None:
    unit = run.graph.units.get(name)
    if unit and unit.input_ports():
        run.send(Endpoint(name, unit.input_ports()[0]), [{}])
    else:
        logging.getLogger("flowkit").warning("%s is not in the running flow. Apply first.", name)


def _has_just_fired(run: Run, name: str) -> bool:
    autostarts = getattr(run.graph.units.get(name), "autostart", False)
    return bool(autostarts) and not was_resumed(run, name)


def _waits_for_a_press(graph: Graph) -> bool:
    """Whether there is a Tick that only its button can fire."""
    linked = {end.unit for end in (*(link.target for link in graph.links), graph.on_error) if end}
    return any(
        type(unit).__name__ == "Tick" and not vars(unit)["autostart"] and name not in linked
        for name, unit in graph.units.items()
    )
