"""Events, triggers and pauses for a flow from other processes, by way of the store."""

import asyncio
import logging
from collections.abc import Iterable
from typing import NamedTuple

from flowkit.engine.control.pause import Pause
from flowkit.engine.dispatch import Dispatcher
from flowkit.engine.errors import Failure, read_failure
from flowkit.engine.progress.alarms import schedule_of
from flowkit.expressions import Variables
from flowkit.model.graph import Endpoint
from flowkit.model.protocols import Scheduled
from flowkit.store import DeadLetter, Store
from flowkit.values import Event, pack, unpack

log = logging.getLogger("flowkit")

_SECONDS_BETWEEN_POLLS = 0.5
_MESSAGES_AT_ONCE = 1000


def control_topic_of(name: str) -> str:
    return f"@{name}"


class _Incoming(NamedTuple):
    target: str
    event: Event
    """With its secrets concealed."""
    place: str = ""
    letter: int | None = None
    """The id of the flow's own dead letter that this replays."""
    cause: bytes | None = None
    force: bool = False


class _Trigger(NamedTuple):
    unit: str
    time: int


class _Superseded(NamedTuple):
    cause: bytes
    mended: bool


_Request = _Incoming | _Trigger | _Superseded


def post_trigger(store: Store, name: str, unit: str, time: int) -> None:
    """Ask a schedule for an extra tick. Its time is stored, so that a kill cannot change it."""
    _post(store, name, triggers=[_Trigger(unit, time)])


def post_event(store: Store, name: str, target: Endpoint, event: Event) -> None:
    """Leave an event for one of a flow's inputs."""
    # Concealing escapes text that would otherwise be taken for a reference to a secret.
    _post(store, name, events=[_Incoming(str(target), Variables().conceal(event))])


def post_replay(store: Store, name: str, letter_ids: Iterable[int], *, force: bool) -> None:
    """Ask a flow to hand some of its dead letters back to the units that failed."""
    _post(store, name, replay=list(letter_ids), force=force)


def post_superseded(store: Store, name: str, causes: Iterable[bytes], *, mended: bool) -> None:
    """Tell a run that a rerun has done the ticks of these causes again."""
    _post(store, name, superseded=[_Superseded(cause, mended) for cause in causes])


def post_discarded(store: Store, name: str, count: int) -> None:
    """Tell a running flow that it has room for this many more dead letters."""
    _post(store, name, discarded=count)


def _post(store: Store, name: str, **body: object) -> None:
    store.post(control_topic_of(name), pack(body))


class ControlTopic:
    def __init__(self, flow: Dispatcher) -> None:
        self._flow = flow
        self._checkpoints = flow.work.checkpoints
        self._topic = control_topic_of(flow.mode.name)
        self._last_fetched = self._last_delivered = 0
        self._fetched: list[_Request] = []
        self.pause = Pause(flow)
        self._replayed: set[int] = set()
        self._looking = asyncio.Lock()

    async def fetch(self) -> bool:
        """Look in the store, and say whether there is anything to deliver."""
        if self._flow.mode.durable:
            async with self._looking:
                events, discarded, self._last_fetched = await asyncio.to_thread(self._read)
                self._fetched += events
                self._flow.failures.kept -= discarded
                if await asyncio.to_thread(self.pause.read):
                    self._flow.work.nudge()
        return self._last_fetched > self._last_delivered

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_POLLS)
            if await self.fetch():
                self._flow.work.nudge()

    def deliver(self) -> None:
        """Hand over what was fetched. The checkpoint that holds its effects also deletes it."""
        self.pause.apply()
        if self._last_fetched == self._last_delivered:
            return
        fetched, self._fetched, self._last_delivered = self._fetched, [], self._last_fetched
        for incoming in fetched:
            if isinstance(incoming, _Trigger):
                self._trigger(*incoming)
            elif isinstance(incoming, _Superseded):
                self._flow.completion.outcomes.supersede(incoming.cause, mended=incoming.mended)
                self._flow.drain()
            else:
                self._deliver(incoming)
        self._checkpoints.next.consumed.append((self._topic, self._last_delivered))
        self._checkpoints.requested = True

    def _trigger(self, unit: str, time: int) -> None:
        node = self._flow.nodes.get(unit)
        if not (node and isinstance(node.unit, Scheduled)):
            log.warning("%s was triggered, but this flow has no such schedule.", unit)
        elif problem := node.unit.trigger_problem():
            log.warning("%s was triggered, but %s", unit, problem)
        else:
            schedule_of(node).trigger(time)
            self._flow.drain()

    def _deliver(self, incoming: _Incoming) -> None:
        flow = self._flow
        event = flow.graph.variables.reveal(incoming.event)
        try:
            target = flow.graph.input(incoming.target)
        except ValueError as error:
            if incoming.letter is None and flow.nodes:
                anyone = next(iter(flow.nodes.values()))
                reason = f"cannot deliver to {incoming.target}: {error}"
                flow.failures.reject(
                    anyone, "", Failure(event, reason, "ValueError"), anyone.origin
                )
            return
        if incoming.letter in self._replayed:
            return
        if incoming.letter is not None:
            self._replayed.add(incoming.letter)
            flow.drain()
            flow.failures.resolve(incoming.letter, incoming.cause, event)
            flow.completion.outcomes.reopen(incoming.cause, force=incoming.force)
        failed_at = target.unit if incoming.cause else ""
        flow.inject(
            target, [event], cause=incoming.cause, failed_at=failed_at, place=incoming.place
        )

    def _read(self) -> tuple[list[_Request], int, int]:
        """The new events, how many letters were discarded, and the id of the last message."""
        store, name = self._flow.mode.store, self._flow.mode.name
        events: list[_Request] = []
        discarded, last = 0, self._last_fetched
        while messages := store.messages(self._topic, last, _MESSAGES_AT_ONCE):
            last = messages[-1].id
            for body in (unpack(message.body) for message in messages):
                discarded += body.get("discarded", 0)
                events += [_Incoming(*each) for each in body.get("events", ())]
                events += [_Trigger(*each) for each in body.get("triggers", ())]
                if ids := body.get("replay"):
                    letters = (each for each in store.dead_letters(name, ids) if each.port)
                    events += [
                        _from_letter(each, force=body.get("force", False)) for each in letters
                    ]
                events += [_Superseded(*each) for each in body.get("superseded", ())]
        return events, discarded, last


def _from_letter(letter: DeadLetter, *, force: bool) -> _Incoming:
    failure = read_failure(letter)
    return _Incoming(
        f"{letter.unit}.{letter.port}",
        failure.event,
        failure.place,
        letter.id,
        failure.cause,
        force,
    )
