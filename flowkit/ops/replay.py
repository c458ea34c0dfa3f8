"""Hands dead letters back to the units that failed, each in the state of the run that made it."""

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cache

from flowkit.api.launch import RunSettings, launched
from flowkit.engine.control.messages import control_topic_of, post_replay
from flowkit.engine.control.recovery import Guards
from flowkit.engine.errors import read_failure
from flowkit.engine.mode import Mode, Result
from flowkit.engine.run import Run
from flowkit.engine.state.format import Record
from flowkit.engine.state.history import Cause, tick_time
from flowkit.model.draft import Draft
from flowkit.model.graph import Graph
from flowkit.model.protocols import Scheduled
from flowkit.model.recovery import Letter
from flowkit.ops.dead_letters import chosen, count, tag_of
from flowkit.ops.history import History
from flowkit.ops.side_runs import as_in_run, range_of, runs_of, ticks_of_rerun
from flowkit.ops.stored import StoredFlow
from flowkit.store import DeadLetter, Store
from flowkit.values import Event, Refused, to_datetime

log = logging.getLogger("flowkit")

_MOST_REASONS = 10
_SUPERSEDED = (
    'its tick has been run again since. Delete it with "flowkit errors FLOW --discard ID".'
)


@dataclass
class Replay:
    """What came of a replay."""

    posted: int = 0
    """How many letters were handed back."""
    failed_again: int = 0
    """How many dead letters that made, not counting those that a running flow took."""
    undeliverable: dict[str, str] = field(default_factory=dict)
    """The ids of the letters that have no input to go back to, each with the reason."""
    refused: dict[str, str] = field(default_factory=dict)
    """Likewise, those that would leave an output wrong."""
    idle: list[str] = field(default_factory=list)
    """With `run=False`, the runs that have letters to take, and no process to take them."""


def replay(
    stored: StoredFlow,
    execute: Callable[[Run], Result],
    *,
    ids: list[str] | None,
    resume: bool,
    force: bool,
    run: bool,
) -> Replay:
    draft, name = stored.draft, stored.name
    assert draft
    with stored.reading() as store:
        killed = _killed_replays(store, name)
        if not (ids or killed or count(store, name)):
            log.info("There is nothing to replay.")
            return Replay()
        outcome = _post(draft, store, name, ids, resume=resume, force=force)
        idle = idle_runs(store, name) if outcome.posted else []
        if not run:
            return replace(outcome, idle=idle)
        for line in _reasons(outcome.undeliverable):
            log.warning("%s", line)
        if outcome.posted:
            letters = f"{outcome.posted:,} dead letter{'s' * (outcome.posted != 1)}"
            log.info("Replaying %s." if idle else "Handed %s to the running flow.", letters)
        refusals = list(_reasons(outcome.refused))
        settings = RunSettings(state=stored.location, resume=resume, force=force)
        for each in dict.fromkeys(killed + idle):
            try:
                with replaying(draft, store, name, each, settings) as ready:
                    outcome.failed_again += len(execute(ready).dead_letters)
            except Refused as refusal:  # the other runs' letters are still replayed
                refusals.append(str(refusal))
    if refusals:
        raise Refused("\n".join([*refusals, "--force replays anyway."]))
    return outcome


def _reasons(kept: dict[str, str]) -> Iterator[str]:
    """Letters with the same reason share a line."""
    ids: dict[str, list[str]] = {}
    for id_, reason in kept.items():
        ids.setdefault(reason, []).append(id_)
    for reason, (first, *others) in list(ids.items())[:_MOST_REASONS]:
        alike = f" (and {len(others):,} more)" if others else ""
        yield f"Dead letter {first}{alike} stays: {reason}"
    if rest := sum(map(len, list(ids.values())[_MOST_REASONS:])):
        yield f"So do {rest:,} more."


def _post(
    draft: Draft,
    store: Store,
    name: str,
    ids: Collection[str] | None = None,
    *,
    resume: bool = False,
    force: bool = False,
) -> Replay:
    """Ask each run to take back its letters. One that is not running needs `replaying`.

    Raises a FlowError, with nothing posted, if one of those could not be resumed.
    """
    outcome, ready = Replay(), {}
    for run, letters in chosen(store, name, ids).items():
        if not letters:
            continue
        # The process that holds a run has its secrets. If there is none, this one needs them.
        running = store.running(run)
        graph = as_in_run(draft, store, run).check(offline=running)
        undeliverable = {x.id: why for x in letters if (why := _undeliverable(graph, x))}
        letters = [letter for letter in letters if letter.id not in undeliverable]
        stored = Run(graph, _mode_of(graph, store, name, run, resume=resume or running))
        stored.restore()
        refused = {} if force else _refused(stored, History(graph, store, name), letters)
        ready[run] = [letter.id for letter in letters if letter.id not in refused]
        tag = tag_of(name, run)
        outcome.undeliverable |= {f"{tag}{id_}": why for id_, why in undeliverable.items()}
        outcome.refused |= {f"{tag}{id_}": why for id_, why in refused.items()}
    for run, letter_ids in ready.items():
        if letter_ids:
            post_replay(store, run, letter_ids, force=force)
            outcome.posted += len(letter_ids)
    return outcome


def idle_runs(store: Store, name: str) -> list[str]:
    """The runs that have been posted something, and have no process to take it."""
    waiting = (run for run in runs_of(store, name) if store.backlog(control_topic_of(run), 0))
    return [run for run in waiting if not store.running(run)]


def _killed_replays(store: Store, name: str) -> list[str]:
    """The runs whose replay was cut short, which may have taken letters and not written rows."""
    records = ((run, Record.load(store, run)) for run in runs_of(store, name))
    begun = (run for run, record in records if record and record.replay_after_finish is not None)
    return [run for run in begun if not store.running(run)]


def replaying(
    draft: Draft, store: Store, name: str, run: str, settings: RunSettings
) -> AbstractContextManager[Run]:
    """An invocation that takes what was posted to a run, and leaves its sources alone."""
    graph = as_in_run(draft, store, run).check()
    mode = _mode_of(graph, store, name, run, resume=False)
    settings = settings | {"name": name, "backfill": mode.backfill, "skip": mode.skip}
    return launched(graph, settings, replay=True, rerun=mode.rerun, run_name=run)


def _mode_of(graph: Graph, store: Store, name: str, run: str, *, resume: bool) -> Mode:
    record, span = Record.load(store, run), range_of(run)
    skip = [unit for unit in record.skip if unit in graph.units] if record and span else []
    ticks = ticks_of_rerun(History(graph, store, name), run)
    return Mode(store, True, run, resume=resume, replay=True, backfill=span, rerun=ticks, skip=skip)


def _undeliverable(graph: Graph, letter: DeadLetter) -> str | None:
    if not letter.port:
        return f"it arose inside {letter.unit}, so there is no input to hand it back to."
    try:
        graph.input(f"{letter.unit}.{letter.port}")
    except ValueError as error:
        return str(error)
    return None


def _refused(run: Run, history: History, stored: list[DeadLetter]) -> dict[int, str]:
    guards, record, cause_of = Guards(run.flow.work), run.previous, cache(history.cause)
    run.open_units(guards.asked_of({letter.unit for letter in stored}))
    letters, refused = {}, {}
    for each in stored:
        failure = read_failure(each)
        event = run.graph.variables.reveal(failure.event)
        cause = cause_of(failure.cause) if failure.cause else None
        tick = _tick_of(history.graph, cause, event) if cause else None
        if cause and _was_rerun(history, cause, tick or to_datetime(cause.time)):
            refused[each.id] = _SUPERSEDED
            continue
        earlier = record is None or each.at < record.launched
        letters[each.id] = Letter(
            each.unit,
            each.port,
            event,
            cause.for_units(failure.cause) if cause and failure.cause else None,
            tick,
            run_finished=earlier or bool(record and record.finished),
            of_earlier_run=earlier,
        )
    return refused | {id_: str(why) for id_, why in guards.replay_obstacles(letters).items()}


def _tick_of(graph: Graph, cause: Cause, event: Event) -> datetime | None:
    if not isinstance(graph.units.get(cause.unit), Scheduled):
        return None
    time = cause.time if cause.size == 1 else tick_time(graph, cause, event)
    return None if time is None else to_datetime(time)


def _was_rerun(history: History, cause: Cause, time: datetime) -> bool:
    """Or backfilled, with success, since this attempt. A rerun that ends deletes such letters."""
    ticks = history.newest(unit=cause.unit, start=time, end=time + timedelta(microseconds=1))
    return any(
        tick.last.state in ("ok", "handled")
        and cause.key in (None, tick.last.key)
        and tick.last.cause.started > cause.started
        and any(each.cause.started == cause.started for each in tick.attempts)
        for tick in ticks
    )
