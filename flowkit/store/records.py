"""What goes into a store, what comes out, and how it fails."""

from typing import NamedTuple

from msgspec import Struct, field

from flowkit.values import FlowError, Problem, RunError

Row = tuple[str, str, str, bytes]
"""The unit, table and key that name one stored value, and that value."""


class StoreError(RunError):
    """The store cannot be used. The message names the cause and the way out."""


def bad_location(message: str) -> FlowError:
    """A location that is miswritten is bad input, and not a store that has failed."""
    return FlowError([Problem("state", message)])


class Deposed(StoreError):
    """This process no longer holds the flow, so it may not commit."""


class DeadLetter(NamedTuple):
    """A failed event, and where and when (in epoch seconds) it failed."""

    id: int
    unit: str
    port: str
    at: float
    body: bytes


class Message(NamedTuple):
    """One message of a topic. Ids rise in commit order."""

    id: int
    body: bytes


class Archive(NamedTuple):
    """A new flow that gets a copy of this one's record and rows, as they were before a commit."""

    flow: str
    prefixes: list[bytes]
    """The parts of the index that are copied too."""
    dead_letters: list[int]
    """Ids of the dead letters that move there."""


class Checkpoint(Struct):
    """Everything that one commit changes."""

    record: bytes
    """The engine's record of the run as a whole."""
    archive: Archive | None = None
    clear: bool = False
    """First delete all of the flow's rows. Its index and dead letters stay."""
    rows: list[tuple[str, str, str, bytes | None]] = field(default_factory=list)
    """Unit, table, key and value. None deletes, and the last entry for a key wins."""
    cleared: list[bytes] = field(default_factory=list)
    """Prefixes whose entries are first deleted from the flow's index."""
    index: dict[bytes, bytes | None] = field(default_factory=dict)
    """Entries of the flow's index, with keys of up to 200 bytes. None deletes."""
    other_indexes: dict[str, dict[bytes, bytes | None]] = field(default_factory=dict)
    """Entries of indexes that several runs write to, by the name of the flow that has each."""
    messages: list[tuple[str, bytes]] = field(default_factory=list)
    """Topic and body of each message to publish."""
    consumed: list[tuple[str, int]] = field(default_factory=list)
    """Topics, each with the id up to which its messages are deleted."""
    dead_letters: list[DeadLetter] = field(default_factory=list)
    """New dead letters. The store numbers them, so their ids are ignored."""
    rewritten: list[DeadLetter] = field(default_factory=list)
    """Dead letters to store again under their own ids, if they are still there."""
    resolved: list[int] = field(default_factory=list)
    """Ids of the dead letters to delete."""
