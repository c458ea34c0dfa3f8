"""The editor's worker: it does runs of every mode, and reports as it goes."""

import logging
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

from flowkit.api.launch import RunSettings, launched
from flowkit.api.times import backfill_range
from flowkit.engine.mode import Result
from flowkit.engine.run import Run
from flowkit.model.draft import Draft
from flowkit.model.graph import Endpoint, Graph
from flowkit.ops.activity import was_resumed
from flowkit.ops.host import execute_alone
from flowkit.ops.operating import backfills_of
from flowkit.ops.replay import idle_runs, replaying
from flowkit.ops.rerun import rerun
from flowkit.ops.side_runs import as_in_run, range_of
from flowkit.ops.stored import StoredFlow, location_of
from flowkit.supervisor.messages import Command, Ended
from flowkit.supervisor.worker.channel import Channel
from flowkit.supervisor.worker.process import Worker
from flowkit.values import RunError
from flowkit_editor.messages import Changes, EditorJob
from flowkit_editor.redaction import Redactor
from flowkit_editor.worker.doubts import doubts_about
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

    def work(self, draft: Draft, graph: Graph) -> Ended:
        request = self.job.request
        settings = RunSettings(state=self.job.state, resume=self.job.resume, force=request.force)
        settings["fresh"] = request.fresh
        stored = StoredFlow(graph.name, location_of(self.job.state, graph.folder), draft)
        if request.mode == "rerun":
            return self._rerun(stored, draft, settings | {"skip": request.skip})
        if request.mode == "replay":
            return self._replay(stored, draft, settings | {"resume": True})
        settings["dry_run"] = request.mode == "dry"
        held_open = _waits_for_a_press(graph)
        if request.mode == "backfill":
            span, held_open = backfill_range(graph, request.start, request.end), False
            settings |= {"backfill": span, "skip": request.skip}
            draft = _with_stored_variables(stored, draft, span)
            graph = self.check(draft) if draft.overrides else graph
        with launched(graph, settings, held_open=held_open) as run:
            if not (request.confirmed or request.press) and (doubts := list(doubts_about(run))):
                return Ended("stopped", doubts[0].message, "confirm", doubts)
            return self.summary(self.check_and_run(draft, run))

    def _rerun(self, stored: StoredFlow, draft: Draft, settings: RunSettings) -> Ended:
        ticks = [(x.unit, x.time, x.key, x.attempt) for x in self.job.request.ticks]
        execute = partial(self.check_and_run, draft)
        result = rerun(stored, execute, choice={"exactly": ticks}, variables={}, **settings)
        assert result  # only a choice of failed ticks may find none
        return self.summary(result)

    def _replay(self, stored: StoredFlow, draft: Draft, settings: RunSettings) -> Ended:
        """Each letter goes back into the state of the run that made it. The first run is shown."""
        store, name = stored.store(), stored.name
        first, *others = idle_runs(store, name) or [name]
        with replaying(draft, store, name, first, settings) as run:
            result = self.check_and_run(draft, run)
        for other in () if run.driver.told_to_stop else others:
            with replaying(draft, store, name, other, settings) as run:
                result.dead_letters += execute_alone(draft, run).dead_letters
        return self.summary(replace(result, finished=not run.driver.told_to_stop))

    async def execute(self) -> Result:
        run = self.host.run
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
        if command.verb == "press" and self._reporter:
            with suppress(RunError):  # the run has just ended, and the server launches another
                _press(self.host.run, command.target)
                self.host.run.post(partial(self._reporter.send, Changes(pressed=True)))
        elif command.verb == "watch" and self._reporter:
            self._reporter.sampler.wanted.add(command.target)
        else:
            super().obey(command)


def _with_stored_variables(
    stored: StoredFlow, draft: Draft, span: tuple[datetime, datetime]
) -> Draft:
    """The page has no `--var`. A backfill keeps its own values, or takes the running flow's."""
    with closing(stored), stored.reading() as store:
        begun = (run for run in backfills_of(store, stored.name) if range_of(run) == span)
        live = stored.name if store.running(stored.name) else None
        return as_in_run(draft, store, run) if (run := next(begun, live)) else draft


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
