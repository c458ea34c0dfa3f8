"""One run of a flow, from its text to the last report."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from flowkit.api.launch import RunSettings, launched
from flowkit.api.threads import run_to_end
from flowkit.api.times import backfill_range
from flowkit.engine.mode import Result
from flowkit.engine.run import Run
from flowkit.engine.state.resume import CannotResume
from flowkit.model.graph import Endpoint, Graph
from flowkit.ops.activity import was_resumed
from flowkit.ops.host import Host, execute_alone
from flowkit.ops.replay import idle_runs, replaying
from flowkit.values import FlowError, RunError
from flowkit_editor.flow_text import FlowText
from flowkit_editor.messages import Command, Ended, Job, Ready, RunRequest, Started
from flowkit_editor.worker.channel import Channel, LogForwarder
from flowkit_editor.worker.reporter import Reporter


def run_job(job: Job, channel: Channel) -> Ended:
    flow = FlowText(Path(job.path), job.request.text)
    channel.redactor.hide(job.secret_names)
    logging.getLogger().addHandler(LogForwarder(channel))
    logging.getLogger("flowkit").setLevel(logging.INFO)
    try:
        draft = flow.draft()
        graph = draft.check(offline=job.request.mode == "dry")
    except FlowError as error:
        count = "a problem" if len(error.problems) == 1 else f"{len(error.problems)} problems"
        return Ended("failed", f"The flow has {count}.", "problems", error.problems)
    channel.redactor.scrub_for_units = graph.variables.scrub
    try:
        with _launched(graph, job) as run:
            return _check_and_run(Host(run, draft), job, channel)
    except (FlowError, RunError) as error:
        return Ended("failed", str(error))


def _check_and_run(host: Host, job: Job, channel: Channel) -> Ended:
    run, commands = host.run, channel.commands()
    try:
        if job.check_resuming:
            trial = Run(run.graph, run.mode)
            trial.restore()
            trial.open_units()
        channel.send(Ready())
        if next(commands).verb != "go":
            return Ended("stopped", "Stopped before the start.")
        began = time.monotonic()
        if run.mode.replay:
            _replay_side_runs(host, job)
        result = run_to_end(_execute(host, job.request, channel, commands))
    except CannotResume as error:
        return Ended("failed", str(error), "resume", error.obstacles)
    return _summary(result, time.monotonic() - began)


def _replay_side_runs(main: Host, job: Job) -> None:
    """The letters of a backfill or a rerun go back into its own state, which is not shown."""
    store, name = main.run.mode.store, main.run.mode.name
    settings = RunSettings(state=job.state, resume=True)
    for other in (each for each in idle_runs(store, name) if each != name):
        with replaying(main.draft, store, name, other, settings) as run:
            execute_alone(main.draft, run)


async def _execute(
    host: Host, request: RunRequest, channel: Channel, commands: Iterator[Command]
) -> Result:
    run = host.run
    reporter = Reporter(run, channel)

    def on_started() -> None:
        channel.send(Started())
        reporter.start()
        if request.press and not _has_just_fired(run, request.press):
            _press(run, request.press)

    run.on_started = on_started
    threading.Thread(target=_apply_commands, args=(commands, run, reporter), daemon=True).start()
    try:
        return await host.execute()
    finally:
        reporter.finish()


def _apply_commands(commands: Iterator[Command], run: Run, reporter: Reporter) -> None:
    for command in commands:
        match command.verb:
            case "stop":
                run.stop()
            case "stop now":
                run.stop(grace=0)
            case "press":
                _press(run, command.target)
            case "watch":
                reporter.sampler.wanted.add(command.target)


def _press(run: Run, name: str) -> None:
    unit = run.graph.units.get(name)
    if unit and unit.input_ports():
        run.send(Endpoint(name, unit.input_ports()[0]), [{}])
    else:
        logging.getLogger("flowkit").warning("%s is not in the running flow. Apply first.", name)


def _has_just_fired(run: Run, name: str) -> bool:
    autostarts = getattr(run.graph.units.get(name), "autostart", False)
    return bool(autostarts) and not was_resumed(run, name)


def _launched(graph: Graph, job: Job) -> AbstractContextManager[Run]:
    request = job.request
    settings = RunSettings(state=job.state, fresh=request.fresh, resume=request.resume)
    if request.mode == "replay":
        return launched(graph, settings | {"resume": True}, replay=True)
    if request.mode == "backfill":
        span = backfill_range(graph, request.start, request.end)
        return launched(graph, settings | {"backfill": span, "skip": request.skip})
    settings["dry_run"] = request.mode == "dry"
    return launched(graph, settings, held_open=_waits_for_a_press(graph))


def _waits_for_a_press(graph: Graph) -> bool:
    """Whether there is a Tick that only its button can fire."""
    linked = {end.unit for end in (*(link.target for link in graph.links), graph.on_error) if end}
    return any(
        type(unit).__name__ == "Tick" and not vars(unit)["autostart"] and name not in linked
        for name, unit in graph.units.items()
    )


def _summary(result: Result, seconds: float) -> Ended:
    count = len(result.dead_letters)
    letters = f", with {count:,} dead letter{'s' * (count != 1)}" if count else ""
    if result.finished:
        return Ended("finished", f"Finished in {seconds:.2f} s{letters}.")
    return Ended("stopped", f"Stopped after {seconds:.2f} s{letters}.")
