"""What a supervisor and other processes leave for each other in the store."""

from collections import defaultdict
from datetime import datetime
from typing import Any, Literal

import msgspec

from flowkit.engine.state.format import Record
from flowkit.store import Store
from flowkit.values import FlowError, Problem, pack, unpack

State = Literal[
    "starting",
    "running",
    "standing by",
    "restarting",
    "finished",
    "not served",
    "removed",
    "stopped",
]

HEALTHY_AFTER_SECONDS = 60
"""A process that lasts this long ends a row of failures."""


class Note(msgspec.Struct, kw_only=True):
    """How a supervisor stands with one flow."""

    file: str
    host: str
    pid: int | None = None
    state: State = "starting"
    since: datetime
    problem: str | None = None
    """Why the file as it is now is not the version that runs."""
    failure: str | None = None
    """Why the last process ended by itself."""
    failures: int = 0
    """In a row."""
    restarts: int = 0
    invocation: str = ""
    """The flow's invocation that this is about. A later one makes the note out of date."""


def facts_of(note: Note) -> dict[str, Any]:
    """For `status`."""
    return {x: getattr(note, x) for x in note.__struct_fields__ if x != "invocation"}


def write_note(store: Store, name: str, note: Note) -> None:
    """A supervisor that stands by, or was deposed, leaves this to the one that runs the flow."""
    latest = _invocation(store, name)
    if (latest and latest == note.invocation) or not store.running(name):
        stamped = msgspec.structs.replace(note, invocation=latest)
        store.set_value(_note_topic_of(name), msgspec.msgpack.encode(stamped))


def last_note(store: Store, name: str) -> Note | None:
    stored = store.value(_note_topic_of(name))
    return None if stored is None else msgspec.msgpack.decode(stored, type=Note)


def current_note(store: Store, name: str) -> Note | None:
    """None if the flow is not served, as far as the store can tell."""
    note = last_note(store, name)
    if note and note.state not in ("removed", "stopped"):
        return note if note.invocation == _invocation(store, name) else None
    return None


def served_names(store: Store) -> dict[str, list[str]]:
    """The flows that are served, by the name of their file. Several folders may share a store."""
    names = defaultdict(list)
    for name in store.flows():
        if note := current_note(store, name):
            names[note.file].append(name)
    return dict(names)


def request_restart(store: Store, name: str, *, resume: bool) -> None:
    note = last_note(store, name)
    was_killed = note and note.state == "running" and not store.running(name)
    if note is None or was_killed or note.state in ("removed", "stopped", "not served"):
        reason = '"flowkit serve" is not running it with this state.'
        raise FlowError([Problem(f'cannot restart "{name}"', reason)])
    store.set_value(restart_topic_of(name), pack(resume))


def read_restart(store: Store, name: str) -> bool:
    """Whether the last request was to resume even where that is refused."""
    stored = store.value(restart_topic_of(name))
    return bool(stored and unpack(stored))


def restart_topic_of(name: str) -> str:
    return f"@@restart:{name}"


def _note_topic_of(name: str) -> str:
    return f"@@served:{name}"


def _invocation(store: Store, name: str) -> str:
    record = Record.load(store, name)
    return record.invocation if record else ""
