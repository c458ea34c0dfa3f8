"""For a `Call` that writes each batch exactly once, to a destination that has transactions."""

from collections.abc import Mapping
from typing import Protocol

from flowkit.values import Event


class StoredBatch(Protocol):
    """Events that are in a committed checkpoint. They keep this identity across restarts."""

    @property
    def events(self) -> list[Event]: ...

    @property
    def writer(self) -> str:
        """A random name for the process that numbered the batch."""

    @property
    def number(self) -> int: ...

    def sent(self) -> None:
        """Say on any thread that the destination is busy with the events.

        They then no longer count as queued, so the flow makes the next ones in the meantime.
        """

    def may_commit(self) -> bool:
        """Ask on any thread, after recording the batch in the transaction and before committing.

        It is False while another process may have taken the flow over. Wait, and ask again.
        """


class WritesOnce:
    """For a `Call` with a `batch_size`. With state, these hooks take the place of `perform_batch`.

    Both `perform_stored` and `look_up` return why any events were rejected, by their index.
    """

    async def perform_stored(self, batch: StoredBatch) -> Mapping[int, Exception]:
        """Write the events, and a record of the batch and its rejections, in one transaction."""
        raise NotImplementedError

    async def look_up(self, batch: StoredBatch) -> Mapping[int, Exception] | None:
        """What was recorded, or None. Wait for any transaction that is still recording the batch.

        This is asked whenever an earlier attempt may have committed: after a kill or a takeover,
        or after a failure that followed `may_commit`.
        """
        raise NotImplementedError

    def settled(self, below: Mapping[str, int]) -> None:
        """Learn that each writer's batches below a number will never be looked up again."""

    def has_deleted(self, writer: str, below: int) -> bool:
        """Whether the records of those batches are gone. An earlier writer is then forgotten."""
        return True
