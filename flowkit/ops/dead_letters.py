"""Lists, discards and replays the dead letters of a flow and of its backfills.

`name` is the name under which the flow keeps its state. An id is text: a number for the flow's
own letters, and a tag and a number for a backfill's. No `ids` means all.
"""

import hashlib
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from flowkit.api.launch import BACKFILL
from flowkit.engine.control.control_topic import post_discarded, post_letters, post_replay
from flowkit.engine.errors import Failure, read_failure
from flowkit.expressions import mask
from flowkit.model.graph import Graph
from flowkit.ops.operating import backfills_of
from flowkit.store import DeadLetter, Store
from flowkit.values import FlowError, Problem


class Replay(NamedTuple):
    posted: int
    kept: dict[str, str]
    """The id of each letter that cannot be replayed, with the reason."""


def listed(
    store: Store, name: str, ids: Collection[str] | None = None, *, limit: int | None = None
) -> list[dict[str, Any]]:
    """The flow's own letters and then each backfill's, oldest first, with secrets masked."""
    return [
        {
            "id": _tag(name, owner) + str(letter.id),
            "time": datetime.fromtimestamp(letter.at, UTC),
            "unit": letter.unit,
            "port": letter.port,
            "backfill": owner.removeprefix(name).removeprefix(BACKFILL) or None,
            **_shown(read_failure(letter)),
        }
        for owner, letters in _chosen(store, name, ids, limit).items()
        for letter in letters
    ]


def _shown(failure: Failure) -> dict[str, Any]:
    facts: dict[str, Any] = mask(failure._asdict())
    del facts["cause"]
    return facts


def discard(store: Store, name: str, ids: Collection[str] | None = None) -> int:
    """Delete letters for good, and count them."""
    return sum(_delete(store, owner, each) for owner, each in _chosen(store, name, ids).items())


def replay(graph: Graph, store: Store, name: str, ids: Collection[str] | None = None) -> Replay:
    """Put letters in the flow's mailbox, for the units that failed.

    A running flow takes them at once. Otherwise the next run does, or one with `replay=True`.
    """
    posted, kept = 0, {}
    for owner, letters in _chosen(store, name, ids).items():
        ready = []
        for letter in letters:
            if reason := _obstacle(graph, letter):
                kept[_tag(name, owner) + str(letter.id)] = reason
            else:
                ready.append(letter)
        posted += len(ready)
        if ready and owner != name:
            _move_to_mailbox(store, owner, name, ready)
        elif ready:
            post_replay(store, name, [letter.id for letter in ready])
    return Replay(posted, kept)


def _obstacle(graph: Graph, letter: DeadLetter) -> str | None:
    if not letter.port:
        return f"it arose inside {letter.unit}, so there is no input to hand it back to."
    try:
        graph.input(f"{letter.unit}.{letter.port}")
    except ValueError as error:
        return str(error)
    return None


def _move_to_mailbox(store: Store, owner: str, name: str, letters: list[DeadLetter]) -> None:
    """Posting comes first, so that a crash in between repeats letters and loses none."""
    post_letters(store, name, letters)
    _delete(store, owner, letters)


def _delete(store: Store, owner: str, letters: list[DeadLetter]) -> int:
    count = store.discard(owner, [letter.id for letter in letters])
    if count and store.running(owner):
        post_discarded(store, owner, count)
    return count


def _tag(name: str, owner: str) -> str:
    return "" if owner == name else f"b{hashlib.sha256(owner.encode()).hexdigest()[:6]}-"


def _chosen(
    store: Store, name: str, ids: Collection[str] | None, limit: int | None = None
) -> dict[str, list[DeadLetter]]:
    """The letters, by the name under which they are kept. An unknown id is a FlowError."""
    chosen, missing = {}, dict.fromkeys(ids or ())
    for owner in (name, *backfills_of(store, name)):
        tag = _tag(name, owner)
        numbers = None if ids is None else list(_numbers(tag, ids))
        chosen[owner] = store.dead_letters(owner, numbers, limit)
        if limit is not None:
            limit -= len(chosen[owner])
        for letter in chosen[owner]:
            missing.pop(f"{tag}{letter.id}", None)
    if missing and limit != 0:
        raise FlowError(Problem("", f'"{name}" has no dead letter "{each}".') for each in missing)
    return chosen


def _numbers(tag: str, ids: Collection[str]) -> Iterator[int]:
    for text in ids:
        if text.startswith(tag) and (number := text.removeprefix(tag)).isdecimal():
            yield int(number)
