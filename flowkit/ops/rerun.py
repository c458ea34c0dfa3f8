"""Runs ticks of the history again, through the flow as it is now and in state of their own."""

import logging
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Unpack

from flowkit.api.launch import RunSettings, launched
from flowkit.api.times import as_schedules_read
from flowkit.engine.control.messages import post_superseded
from flowkit.engine.errors import read_failure
from flowkit.engine.mode import Result
from flowkit.engine.run import Run
from flowkit.engine.state.format import Record
from flowkit.engine.state.history import RERUN, letter_owners, tick_time
from flowkit.model.draft import Draft
from flowkit.model.graph import Graph
from flowkit.model.state import Key
from flowkit.ops.dead_letters import delete
from flowkit.ops.history import History
from flowkit.ops.history_ticks import Attempt, Tick
from flowkit.ops.rerun_scope import scope_of
from flowkit.ops.side_runs import as_in_run, in_order, range_around, redone
from flowkit.ops.stored import StoredFlow
from flowkit.store import Store
from flowkit.values import FlowError, Problem, Refused, to_micros

log = logging.getLogger("flowkit")


@dataclass(frozen=True)
class Choice:
    """The ticks at `times`, or those from `start` to before `end`, narrowed by the rest."""

    times: Collection[object] = ()
    start: object = None
    end: object = None
    failed: bool = False
    unit: str | None = None
    key: Key | None = None
    exactly: Collection[tuple[str, object, Key | None, int]] = ()
    """In place of those: the unit, time, key and latest attempt of each tick, as it was seen."""


def rerun(
    stored: StoredFlow,
    execute: Callable[[Run], Result],
    *,
    choice: dict[str, Any],
    variables: dict[str, Any],
    **settings: Unpack[RunSettings],
) -> Result | None:
    """The result is None if `failed` finds no tick. `choice` has the fields of a `Choice`.

    Once it has finished, the dead letters and held events of the earlier attempts are dropped.
    """
    assert stored.draft
    draft, name = replace(stored.draft, overrides=variables), stored.name
    dry_run, force = settings.get("dry_run", False), settings.get("force", False)
    with stored.reading() as store:
        history = History(as_in_run(draft, store, name).check(offline=True), store, name)
        wanted = Choice(**choice)
        ticks = _chosen(History(history.graph, store, name, wanted.key), store, wanted)
        if not ticks:
            return None
        graph = _as_it_was_given(draft, store, ticks).check(offline=dry_run)
        if not (dry_run or force):
            _refuse_if_under_way(ticks)
        again = in_order([redone(tick) for tick in ticks])
        scope = scope_of(graph, history, ticks, settings.get("skip", ()))
        settings |= {"state": stored.location, "name": name, "skip": scope.muted}
        settings["backfill"] = range_around(again)
        with launched(
            graph, settings, rerun=again, left_out=scope.left_out, others=scope.others
        ) as run:
            result = execute(run)
        record = run.checkpoints.record
        if record.finished and not dry_run:
            _supersede(graph, store, ticks, mended=not record.dead_letters)
    return result


def _as_it_was_given(draft: Draft, store: Store, ticks: list[Tick]) -> Draft:
    """With the `--var` values of the runs that made the ticks, unless they are given anew."""
    runs = sorted({tick.last.cause.run for tick in ticks})
    first, *others = (as_in_run(draft, store, run).overrides | draft.overrides for run in runs)
    if any(each != first for each in others):
        problem = 'these ticks ran with different "--var" values. Give them, or rerun fewer ticks.'
        raise FlowError([Problem("", problem)])
    return replace(draft, overrides=first)


def _chosen(history: History, store: Store, choice: Choice) -> list[Tick]:
    """An unfinished rerun does not count, so that the same command chooses the same and resumes."""
    ranged = choice.start is not None or choice.end is not None
    if not (choice.times or ranged or choice.failed or choice.exactly):
        raise FlowError([Problem("", "Say which ticks: give times, --failed, or --from and --to.")])
    if choice.times and ranged:
        raise FlowError([Problem("", "Give either times or a range, not both.")])
    unfinished = {run for run in store.flows(history.name + RERUN) if not _finished(store, run)}
    if choice.exactly:
        found = [_as_seen(history, store, *each) for each in choice.exactly]
    elif choice.times:
        found = [tick for time in choice.times for tick in history.at(time, choice.unit)]
    else:
        found = _in_range(history, choice, failed=choice.failed and not unfinished)
    ticks = (
        Tick(x.unit, [each for each in x.attempts if each.cause.run not in unfinished])
        for x in found
    )
    wanted = (x for x in ticks if x.attempts and (x.last.state == "failed" or not choice.failed))
    return list({x.last.identity: x for x in wanted}.values())


def _as_seen(
    history: History, store: Store, unit: str, time: object, key: Key | None, attempt: int
) -> Tick:
    tick = History(history.graph, store, history.name, key).at(time, unit)[0]
    if len(tick.attempts) != attempt:
        when = tick.last.time.isoformat()
        raise FlowError([Problem("", f"The tick of {unit} at {when} has been run again since.")])
    return tick


def _in_range(history: History, choice: Choice, *, failed: bool) -> list[Tick]:
    history.check_unit(choice.unit)
    start, end = (
        None if value is None else as_schedules_read(history.graph, side, value)
        for side, value in (("from", choice.start), ("to", choice.end))
    )
    ticks = list(history.newest(unit=choice.unit, start=start, end=end, failed=failed))
    if not (ticks or choice.failed):
        near = [x.last.time.isoformat() for x in history.nearest(start or end, choice.unit) if x]  # type: ignore[arg-type]
        nearest = f" Nearest: {' and '.join(near)}." if near else ""
        advice = '"flowkit backfill" runs ticks that never ran.'
        raise FlowError([Problem("", f"The history has no tick in that range.{nearest} {advice}")])
    return ticks


def _finished(store: Store, run: str) -> bool:
    record = Record.load(store, run)
    return record is None or record.finished


def _refuse_if_under_way(ticks: list[Tick]) -> None:
    """Only what waits in a timer, a retry or a Join can be taken away from another run."""
    chosen = Counter(tick.last.id for tick in ticks)
    for tick in ticks:
        cause = tick.last.cause
        shared_with_others = cause.state == "waiting" and chosen[tick.last.id] < cause.size
        if cause.state == "running" or shared_with_others:
            raise Refused(
                f"The tick of {tick.unit} at {tick.last.time.isoformat()} is still under way in "
                f'"{cause.run}", at {" and ".join(cause.holds)}, so a rerun would do it twice. '
                "Wait for it, or resume that run if it has stopped. --force goes on anyway."
            )


def _supersede(graph: Graph, store: Store, ticks: list[Tick], *, mended: bool) -> None:
    by_run: dict[str, dict[bytes, list[Attempt]]] = {}
    owners = cache(partial(letter_owners, store))
    for attempt in (each for tick in ticks for each in tick.attempts):
        if attempt.cause.dead_letters or attempt.cause.holds:
            for run in owners(attempt.cause.run):
                by_run.setdefault(run, {}).setdefault(attempt.id, []).append(attempt)
    count = 0
    for run, attempts in by_run.items():
        times = cache(partial(_times_of, attempts))
        letters = []
        for letter in store.dead_letters(run):
            failure = read_failure(letter)
            if failure.cause and failure.cause in attempts:
                cause = attempts[failure.cause][0].cause
                if tick_time(graph, cause, failure.event) in times(failure.cause):
                    letters.append(letter)
        count += delete(store, run, letters)
        if not _finished(store, run):
            whole = [key for key in attempts if None in times(key)]
            post_superseded(store, run, whole, mended=mended)
    if count:
        log.info("Deleted the dead letters of the earlier attempts: %s.", f"{count:,}")


def _times_of(attempts: dict[bytes, list[Attempt]], key: bytes) -> set[int | None]:
    """The ticks of a cause that were run again. None is among them if that is all of its ticks."""
    times: set[int | None] = {to_micros(attempt.time) for attempt in attempts[key]}
    cause = attempts[key][0].cause
    count = len({attempt.identity for attempt in attempts[key]}) + len(cause.apart or ())
    return times | {None} if count >= cause.size else times
