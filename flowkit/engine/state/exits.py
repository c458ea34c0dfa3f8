"""Tells a run that ended in good order from one that was killed after its last commit.

Whoever launched a killed run cannot know that it finished, and launches it again. That must not
start a new run. So a finished run's record says that an exit is awaited, and the launcher's last
act is to confirm it. The confirmation is a message, since the lease has been let go by then.
"""

from flowkit.engine.state.format import Record
from flowkit.store import Checkpoint, Store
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
    if confirmed := store.messages(_topic_of(name), 0, _MOST_CONFIRMATIONS):
        checkpoint.consumed.append((_topic_of(name), confirmed[-1].id))


def last_ended_run(store: Store, name: str) -> int | None:
    """When the stored run started, if it has finished and its process has exited."""
    record = Record.load(store, name)
    ended = record and record.finished and not exit_is_unconfirmed(store, name, record)
    return record.started if record and ended else None


def _topic_of(name: str) -> str:
    return f"@@exit:{name}"
