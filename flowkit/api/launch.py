"""Makes a `Run` from a checked flow and the run's settings."""

import hashlib
import logging
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

from flowkit.api.loading import is_stateless
from flowkit.engine.clock import Clock, VirtualClock
from flowkit.engine.mode import Mode
from flowkit.engine.optimize.passes import AllPasses
from flowkit.engine.parallel.sharing import OtherProcesses
from flowkit.engine.run import Run
from flowkit.engine.state.exits import confirm_exit
from flowkit.engine.state.history import BACKFILL, RERUN, history_name
from flowkit.model.graph import Graph
from flowkit.model.hooks import methods
from flowkit.model.protocols import Scheduled
from flowkit.model.recovery import RedoneTick
from flowkit.store import Store, StoreError, canonical, open_store
from flowkit.values import FlowError, Problem, did_you_mean, duration

log = logging.getLogger("flowkit")

_CANNOT_REMEMBER = (
    '"%s" has no state, so it cannot remember what it has done, and the next run of what is due '
    "will not know what it has missed. Give it a state."
)


class RunSettings(TypedDict, total=False):
    """The keyword arguments of `Flow.run`, which mirror the flags of `flowkit run`."""

    state: str | os.PathLike[str] | None
    name: str | None
    fresh: bool
    resume: bool
    standby: bool
    due: bool
    dry_run: bool
    duration: str | timedelta | None
    backfill: tuple[datetime, datetime] | None
    skip: Collection[str]
    force: bool
    workers: int | None
    cluster: str | None


def new_run(graph: Graph, mode: Mode) -> Run:
    """A run with all optimisers, unless FLOWKIT_OPTIMIZE is 0. Workers that are asked for stay."""
    if os.environ.get("FLOWKIT_OPTIMIZE") != "0":
        return Run(graph, mode, AllPasses, OtherProcesses)
    return (
        Run(graph, mode, workers=OtherProcesses)
        if mode.workers or mode.cluster
        else Run(graph, mode)
    )


def keeps_state(settings: RunSettings) -> bool:
    return not (is_stateless(settings.get("state")) or settings.get("dry_run"))


@contextmanager
def launched(
    graph: Graph,
    settings: RunSettings,
    *,
    topics: Store | None = None,
    at_exit: Callable[[Callable[[], None]], None] = lambda action: action(),
    **more: Any,
) -> Iterator[Run]:
    """A run that is ready to `execute`, with its store open.

    Without state, flows that are given the same `topics` can still publish to each other.
    `at_exit` is given what must be done once the caller can no longer fail to report a finished
    run. By default that is on leaving the block. `more` are further fields of the `Mode`.
    """
    if skip := settings.get("skip"):
        settings = settings | {"skip": graph.units_named([skip] if isinstance(skip, str) else skip)}
    _check(graph, settings)
    wishes: dict[str, Any] = {**settings, **more}
    state = wishes.pop("state", None)
    durable = keeps_state(settings)
    name = wishes.pop("name", None) or graph.name
    if wishes.get("duration") is not None:
        wishes["duration"] = duration(wishes["duration"])
    if wishes.get("due") and not (durable or wishes.get("dry_run")):
        log.warning(_CANNOT_REMEMBER, name)
    clock = Clock()
    if span := settings.get("backfill"):
        name += _suffix(span, wishes.get("rerun", ()))
        clock = VirtualClock(span[0])
        is_new_backfill = not (wishes.get("rerun") or wishes.get("replay"))
        if is_new_backfill and (remark := _why_no_tick(graph, span, settings.get("skip", ()))):
            log.warning("%s", remark)
            wishes["skip"] = list(graph.units)  # otherwise a Sink would empty its file
    name = wishes.pop("run_name", None) or name
    if topics and not durable:
        yield new_run(graph, Mode(topics, False, name, None, clock, **wishes))
        return
    given = os.fspath(state) if durable else ":memory:"
    location = canonical(given)  # the flow's own code may change the working folder
    with open_store(given) as store:
        wishes["location"] = location if durable else None
        spools = _spool_folder(store, name) if durable else None
        wishes["confirms_exit"] = durable and not (wishes.get("due") or wishes.get("replay"))
        run = new_run(graph, Mode(store, durable, name, spools, clock, **wishes))
        try:
            yield run
        finally:  # also if another flow of the same command has failed
            if run.exit_id:
                at_exit(partial(_confirm_exit, location, name, run.exit_id))


def _confirm_exit(location: str, name: str, exit_id: str) -> None:
    try:
        with open_store(location, create=False) as store:
            confirm_exit(store, name, exit_id)
    except StoreError as error:
        log.warning("The exit was not recorded, so the next run will do nothing: %s", error)


def _suffix(span: tuple[datetime, datetime], rerun: Sequence[RedoneTick]) -> str:
    """The same backfill, or a rerun of the same attempts, gets the same name, and so is resumed."""
    times = "/".join(side.isoformat() for side in span)
    if not rerun:
        return BACKFILL + times
    attempts = b"".join(x.attempt + f"{x.time.isoformat()}{x.key!a}".encode() for x in rerun)
    return f"{RERUN}{times}/{hashlib.sha256(attempts).hexdigest()[:8]}"


def _check(graph: Graph, settings: RunSettings) -> None:
    known = RunSettings.__annotations__
    for unknown in settings.keys() - known.keys():
        raise TypeError(f'a run has no setting "{unknown}".{did_you_mean(unknown, known)}')
    problems = [
        Problem("skip", f'there is no unit "{name}".{did_you_mean(name, graph.units)}')
        for name in settings.get("skip", ())
        if name not in graph.units
    ]
    problems += [
        Problem(f"{name}.{setting}", graph.variables.scrub(message))
        for name, unit in graph.units.items()
        if not settings.get("dry_run") and name not in settings.get("skip", ())
        for setting, message in methods(unit).launch_problems()
    ]
    if "@" in (name := settings.get("name") or graph.name) and (
        name[0] == "@" or history_name(name) != name
    ):
        problems.append(
            Problem("name", f'"{name}" is like the names that flowkit gives. Drop the "@".')
        )
    if settings.get("fresh") and settings.get("resume"):
        problems.append(Problem("", "A run cannot be both fresh and resumed. Choose one."))
    if (span := settings.get("backfill")) and span[1] <= span[0]:
        problems.append(Problem("", f"The backfill ends at {span[1]}, not after its start."))
    if problems:
        raise FlowError(problems)


def _why_no_tick(
    graph: Graph, span: tuple[datetime, datetime], skip: Collection[str]
) -> str | None:
    """What to say of a backfill's range, if the flow has schedules and none has a tick in it."""
    remarks = []
    for name, unit in graph.units.items():
        if isinstance(unit, Scheduled) and name not in skip:
            if (nearest := unit.ticks_near(*span)) is None:
                return None
            times = " and ".join(tick.isoformat() for tick in nearest)
            remarks.append(f"Nearest for {name}: {times}." if times else f"{name} has none at all.")
    start, end = (side.isoformat() for side in span)
    head = f"The range from {start} to {end} holds no tick, so there is nothing to do."
    return " ".join([head, *remarks]) if remarks else None


def _spool_folder(store: Store, name: str) -> Path:
    """Beside a SQLite file, and otherwise among the user's temporary files."""
    own = hashlib.sha256(f"{store.name}\n{name}".encode()).hexdigest()[:24]
    if Path(store.name).is_file():
        return Path(f"{store.name}-spools", own).absolute()
    import tempfile

    return Path(tempfile.gettempdir(), f"flowkit-spools-{own}")
