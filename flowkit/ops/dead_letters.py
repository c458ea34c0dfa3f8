"""Lists and discards the dead letters of a flow, its backfills and its reruns.

`name` is the name under which the flow keeps its state. An id is text: a number for the flow's
own letters, and a tag and a number for the others. No `ids` means all.
"""

import hashlib
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from typing import Any

from flowkit.engine.control.messages import post_discarded
from flowkit.engine.errors import Failure, read_failure
from flowkit.engine.state.history import BACKFILL
from flowkit.expressions import mask
from flowkit.ops.side_runs import runs_of
from flowkit.store import DeadLetter, Store
from flowkit.values import FlowError, Problem


def listed(
    store: Store, name: str, ids: Collection[str] | None = None, *, limit: int | None = None
) -> list[dict[str, Any]]:
    """The flow's own letters and then the others', oldest first, with secrets masked."""
    return [
        {
            "id": tag_of(name, owner) + str(letter.id),
            "time": datetime.fromtimestamp(letter.at, UTC),
            "unit": letter.unit,
            "port": letter.port,
            "backfill": owner.partition(BACKFILL)[2] or None,
            **_shown(read_failure(letter)),
        }
        for owner, letters in chosen(store, name, ids, limit).items()
        for letter in letters
    ]


def count(store: Store, name: str) -> int:
    return sum(map(store.count_dead_letters, runs_of(store, name)))


def _shown(failure: Failure) -> dict[str, Any]:
    facts: dict[str, Any] = mask(failure._asdict())
    del facts["cause"]
    return facts


def discard(store: Store, name: str, ids: Collection[str] | None = None) -> int:
    """Delete letters for good, and count them."""
    return sum(delete(store, owner, each) for owner, each in chosen(store, name, ids).items())


def delete(store: Store, owner: str, letters: list[DeadLetter]) -> int:
    deleted = store.discard(owner, [letter.id for letter in letters])
    if deleted and store.running(owner):
        post_discarded(store, owner, deleted)
    return deleted


def tag_of(name: str, owner: str) -> str:
    kind = owner.removeprefix(name + "@")[:1]
    return "" if owner == name else f"{kind}{hashlib.sha256(owner.encode()).hexdigest()[:6]}-"


def chosen(
    store: Store, name: str, ids: Collection[str] | None, limit: int | None = None
) -> dict[str, list[DeadLetter]]:
    """The letters, by the name under which they are kept. An unknown id is a FlowError."""
    found, missing = {}, dict.fromkeys(ids or ())
    for owner in runs_of(store, name):
        tag = tag_of(name, owner)
        numbers = None if ids is None else list(_numbers(tag, ids))
        found[owner] = store.dead_letters(owner, numbers, limit)
        if limit is not None:
            limit -= len(found[owner])
        for letter in found[owner]:
            missing.pop(f"{tag}{letter.id}", None)
    if missing and limit != 0:
        raise FlowError(Problem("", f'"{name}" has no dead letter "{each}".') for each in missing)
    return found


def _numbers(tag: str, ids: Collection[str]) -> Iterator[int]:
    for text in ids:
        if text.startswith(tag) and (number := text.removeprefix(tag)).isdecimal():
            yield int(number)
