"""Tells a run that ended in good order from one that was killed after its last commit.

Whoever launched a killed run cannot know that it finished, and launches it again. That must not
start a new run. So a finished run's record says that an exit is awaited, and the launcher's last
act is to confirm it. The confirmation is a message, since the lease has been let go by then.

An invocation that cannot go on leaves its reason as a message too, until the next one has started.
"""

from contextlib import suppress

from flowkit.engine.state.format import Record
from flowkit.store import Checkpoint, Store, StoreError
from flowkit.values import pack, unpack

_MOST_CONFIRMATIONS = 1000


def confirm_exit(store: Store, name: str, exit_id: str) -> None:
    store.post(_topic_of(name), pack(exit_id))


def exit_is_unconfirmed(store: Store, name: str, record: Record) -> bool:
    if not (record.finished and record.exit_id):
        return False
    confirmed = store.messages(_topic_of(name), 0, _MOST_CONFIRMATIONS)
    return all(unpack(message.body) != record.exit_id for message in confirmed)


def forget_exits(store: Store, name: str, checkpoint: Checkpoint) -> None:
    """Have the checkpoint that replaces a finished run's record delete its confirmation."""
    _forget(store, _topic_of(name), checkpoint)


def last_ended_run(store: Store, name: str) -> int | None:
    """When the stored run started, if it has finished and its process has exited."""
    record = Record.load(store, name)
    ended = record and record.finished and not exit_is_unconfirmed(store, name, record)
    return record.started if record and ended else None


def record_failure(store: Store, name: str, reason: str) -> None:
    with suppress(StoreError):  # the reason is raised as well
        store.post(_failures_of(name), pack(reason))


def last_failure(store: Store, name: str) -> str | None:
    """Why the flow's last invocation could not go on, if it could not."""
    failure = store.newest_message(_failures_of(name))
    return unpack(failure.body) if failure else None


def forget_failures(store: Store, name: str, checkpoint: Checkpoint) -> None:
    _forget(store, _failures_of(name), checkpoint)


def _forget(store: Store, topic: str, checkpoint: Checkpoint) -> None:
    if newest := store.newest_message(topic):
        checkpoint.consumed.append((topic, newest.id))


def _failures_of(name: str) -> str:
    return f"@@failure:{name}"


def _topic_of(name: str) -> str:
    return f"@@exit:{name}"
