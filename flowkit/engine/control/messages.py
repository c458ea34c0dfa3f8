"""The messages of a flow's control topic: how any process writes them, and how a run reads them."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from flowkit.engine.errors import read_failure
from flowkit.expressions import Variables
from flowkit.store import DeadLetter, Store
from flowkit.values import Event, pack, unpack

EVENTS_AT_ONCE = 1024

_NO_SECRETS = Variables()


class Sent(NamedTuple):
    target: str
    events: list[Event]


class Replayed(NamedTuple):
    """A dead letter. In format version 1, an event that was sent has this form too."""

    target: str
    event: Event
    """With its secrets concealed."""
    place: str = ""
    letter: int | None = None
    cause: bytes | None = None
    force: bool = False


class Trigger(NamedTuple):
    unit: str
    time: int


class Superseded(NamedTuple):
    cause: bytes
    mended: bool


class Discarded(NamedTuple):
    letters: int


class Request(NamedTuple):
    """An operation that needs the flow's code, for the process that runs the flow to carry out."""

    invocation: str
    """The one that is asked. Any other ignores the request, as its sender has stopped waiting."""
    token: str
    operation: str
    arguments: dict[str, Any]


Instruction = Sent | Replayed | Trigger | Superseded | Discarded | Request


def control_topic_of(name: str) -> str:
    return f"@{name}"


def answers_topic_of(name: str) -> str:
    """It does not start with "@", so that its messages expire."""
    return f"\0answers:{name}"


def answer_message(name: str, request: Request, answer: dict[str, Any]) -> tuple[str, bytes]:
    return answers_topic_of(name), pack(answer | {"token": request.token})


def packed_event(event: Event | list[Event]) -> bytes:
    """Escapes text that would otherwise be taken for a reference to a secret."""
    return _NO_SECRETS.pack(event)


def event_messages(name: str, target: str, events: list[Event]) -> list[tuple[str, bytes]]:
    """The messages that carry events to an input. Each is small enough to be delivered whole."""
    parts = (events[i : i + EVENTS_AT_ONCE] for i in range(0, len(events), EVENTS_AT_ONCE))
    return [(control_topic_of(name), pack({"sent": [target, packed_event(x)]})) for x in parts]


def post_trigger(store: Store, name: str, unit: str, time: int) -> None:
    """Ask a schedule for an extra tick. Its time is stored, so that a kill cannot change it."""
    _post(store, name, triggers=[Trigger(unit, time)])


def post_replay(store: Store, name: str, letter_ids: Iterable[int], *, force: bool) -> None:
    """Ask a flow to hand some of its dead letters back to the units that failed."""
    _post(store, name, replay=list(letter_ids), force=force)


def post_superseded(store: Store, name: str, causes: Iterable[bytes], *, mended: bool) -> None:
    """Tell a run that a rerun has done the ticks of these causes again."""
    _post(store, name, superseded=[Superseded(cause, mended) for cause in causes])


def post_discarded(store: Store, name: str, count: int) -> None:
    """Tell a running flow that it has room for this many more dead letters."""
    _post(store, name, discarded=count)


def post_request(store: Store, name: str, request: Request) -> None:
    _post(store, name, request=request)


def _post(store: Store, name: str, **body: object) -> None:
    store.post(control_topic_of(name), pack(body))


def instructions_in(message: bytes, store: Store, name: str) -> Iterator[Instruction]:
    body = unpack(message)
    if sent := body.get("sent"):
        yield Sent(sent[0], _NO_SECRETS.unpack_message(sent[1]))
        return
    if count := body.get("discarded"):
        yield Discarded(count)
    if request := body.get("request"):
        yield Request(*request)
    yield from (Replayed(*each) for each in body.get("events", ()))
    yield from (Trigger(*each) for each in body.get("triggers", ()))
    if ids := body.get("replay"):
        letters = (each for each in store.dead_letters(name, ids) if each.port)
        yield from (_replayed(each, force=body.get("force", False)) for each in letters)
    yield from (Superseded(*each) for each in body.get("superseded", ()))


def _replayed(letter: DeadLetter, *, force: bool) -> Replayed:
    failure, target = read_failure(letter), f"{letter.unit}.{letter.port}"
    return Replayed(target, failure.event, failure.place, letter.id, failure.cause, force)
