"""`connect`: the operations on a flow, for Python, the command line and the editor.

Most modules are imported by the method that needs them, so that `history` loads no engine.
"""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from flowkit.api.loading import load_draft
from flowkit.engine.mode import Result
from flowkit.model.draft import Draft
from flowkit.model.recovery import TimeRange
from flowkit.model.state import to_key
from flowkit.ops import history_report
from flowkit.ops.sending import Sender
from flowkit.ops.stored import StoredFlow, location_of
from flowkit.store import Store
from flowkit.values import Event

if TYPE_CHECKING:
    from flowkit.engine.run import Run
    from flowkit.ops.replay import Replay
    from flowkit.ops.schedules import Schedules

Ids = str | int | Iterable[str | int] | None


class Operations(Sender):
    """What a `Connection` and a `Flow` both offer. Any thread may call these methods."""

    # Looking

    def is_running(self) -> bool:
        """Whether some process is running the flow."""
        with self._stored.reading() as store:
            return store.running(self._stored.name)

    def status(self) -> dict[str, Any]:
        """How the flow stood at its last checkpoint, as `flowkit status --json` has it."""
        from flowkit.ops.operating import status

        stored = self._stored
        with stored.reading() as store:
            return status(stored.graph(store), store, stored.name)

    def history(
        self,
        time: Any = None,
        *,
        start: Any = None,
        end: Any = None,
        failed: bool = False,
        unit: str | None = None,
        key: Any = None,
        limit: int = history_report.DEFAULT_LIMIT,
    ) -> list[Event]:
        """The newest ticks with their outcomes, oldest first, as `flowkit history --json` has them.

        With a `time`: its ticks in full.
        """
        stored, key = self._stored, None if key is None else to_key(key)
        with stored.reading() as store:
            source = stored.graph(store), store, stored.name
            if time is not None:
                return history_report.in_full(*source, time, unit, key)
            return history_report.listed(
                *source, start=start, end=end, failed=failed, unit=unit, key=key, limit=limit
            )

    def dead_letters(self, ids: Ids = None, *, limit: int | None = None) -> list[Event]:
        """The letters with these ids, or all, as `flowkit errors --json` has them."""
        from flowkit.ops.dead_letters import listed

        with self._stored.reading() as store:
            return listed(store, self._stored.name, _as_texts(ids), limit=limit)

    def count_dead_letters(self) -> int:
        from flowkit.ops.dead_letters import count

        with self._stored.reading() as store:
            return count(store, self._stored.name)

    # Steering

    def schedules(self, unit: str) -> "Schedules":
        """The schedules of a Scheduler with `key`, to `set`, `get`, `list`, `pause` or `delete`."""
        from flowkit.ops.schedules import Schedules

        return Schedules(self._stored_for_sending(), unit, self._wake)

    def trigger(self, unit: str | None = None) -> str:
        """Have a schedule, by default the only one, emit an extra tick. Returns the unit's name."""
        from flowkit.ops.operating import trigger

        with self._posting() as store:
            return trigger(self._stored.graph(store), store, self._stored.name, unit)

    def pause(self) -> bool:
        """Hold the flow's sources until `unpause`. Returns False if they were held already."""
        from flowkit.ops.operating import set_paused

        with self._posting() as store:
            return set_paused(store, self._stored.name, paused=True)

    def unpause(self) -> bool:
        """Let the flow's sources go on. Returns False if it was not paused."""
        from flowkit.ops.operating import set_paused

        with self._posting(create=False) as store:
            return set_paused(store, self._stored.name, paused=False)

    @contextmanager
    def _posting(self, *, create: bool = True) -> Iterator[Store]:
        """The store in which the run looks for messages. It is woken afterwards."""
        host = self._host()
        if host and not host.run.mode.durable:
            if host.ended:
                raise host.not_running()
            yield host.run.mode.store
        elif create:
            yield self._stored.store()
        else:
            with self._stored.reading() as store:
                yield store
        self._wake()

    # Recovering

    def discard(self, ids: Ids = None) -> int:
        """Delete the dead letters with these ids, or all, and count them."""
        from flowkit.ops.dead_letters import discard

        with self._stored.reading() as store:
            return discard(store, self._stored.name, _as_texts(ids))

    def replay(
        self, ids: Ids = None, *, force: bool = False, resume: bool = False, run: bool = True
    ) -> "Replay":
        """Hand the dead letters with these ids, or all, back to the units that failed.

        A running flow takes its own. The others are replayed before this returns, unless `run`
        is False. If any would leave an output wrong, it stays, and `Refused` is raised.
        """
        from flowkit.ops.replay import Replay, replay

        wishes: dict[str, Any] = {"ids": _as_texts(ids), "force": force, "resume": resume}
        outcome = self._with_the_code("replay", replay, wishes | {"run": run})
        self._wake()
        return Replay(**outcome) if isinstance(outcome, dict) else outcome

    def rerun(
        self,
        *times: Any,
        failed: bool = False,
        start: Any = None,
        end: Any = None,
        unit: str | None = None,
        key: Any = None,
        skip: str | Collection[str] = (),
        variables: Mapping[str, Any] | None = None,
        force: bool = False,
        resume: bool = False,
        dry_run: bool = False,
    ) -> Result | None:
        """Run ticks of the history again, as `flowkit rerun` does, and wait for the result.

        It is None if `failed` finds no tick.
        """
        from flowkit.ops.rerun import rerun

        choice = {"times": times, "start": start, "end": end, "failed": failed, "unit": unit}
        wishes = {
            "choice": choice | {"key": None if key is None else to_key(key)},
            "variables": dict(variables or {}),
            "skip": [skip] if isinstance(skip, str) else list(skip),
            "force": force,
            "resume": resume,
            "dry_run": dry_run,
        }
        outcome: Result | dict[str, Any] | None = self._with_the_code("rerun", rerun, wishes)
        self._wake()
        if not isinstance(outcome, dict):
            return outcome
        withheld = {unit: [TimeRange(*x) for x in own] for unit, own in outcome["withheld"].items()}
        return replace(Result(**outcome), withheld=withheld)

    def _with_the_code(self, name: str, operation: Callable[..., Any], wishes: Event) -> Any:
        """Carry out an operation here if the flow's code is at hand, and else where it runs."""
        from flowkit.ops.requests import ask

        stored, host = self._stored, self._host()
        if stored.draft:
            return operation(stored, partial(self._execute, stored.draft), **wishes)
        if host:
            return operation(host.stored, host.execute_beside, **wishes)
        with stored.reading() as store:
            return ask(store, stored.name, name, wishes)

    def _execute(self, draft: Draft, run: "Run") -> Result:
        """Execute a replay or a rerun."""
        from flowkit.ops.host import execute_alone

        host = self._host()
        if host and host.draft.units is draft.units:
            return host.execute_beside(run)
        return execute_alone(draft, run)


class Connection(Operations):
    """A flow, reached through its state. `connect` makes one."""

    def __init__(self, stored: StoredFlow) -> None:
        self._flow = stored

    @property
    def _stored(self) -> StoredFlow:
        return self._flow

    @property
    def name(self) -> str:
        """The name under which the flow keeps its state."""
        return self._flow.name

    def close(self) -> None:
        """Disconnect from the store. Any later call connects again."""
        self._flow.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect(
    flow: str | os.PathLike[str] | Operations,
    *,
    state: str | os.PathLike[str] | None = None,
    name: str | None = None,
) -> Connection:
    """Reach a flow from any process, whether or not it is running. Nothing is opened yet.

    `flow` is a flow's name, a `Flow`, or the path of a flow file. `state` and `name` are by
    default those of that `Flow`'s last run, and else those that the command line would use.
    """
    if isinstance(flow, Operations):
        own = flow._stored
        location = own.location if state is None else location_of(state, Path.cwd())
        return Connection(StoredFlow(name or own.name, location, own.draft))
    if isinstance(flow, str) and not flow.lower().endswith(".json"):
        return Connection(StoredFlow(name or flow, location_of(state, Path.cwd()), None))
    draft = load_draft(Path(flow))
    return Connection(StoredFlow(name or draft.name, location_of(state, draft.folder), draft))


def _as_texts(ids: Ids) -> list[str] | None:
    if isinstance(ids, str | int):
        return [str(ids)]
    return None if ids is None else list(map(str, ids))
