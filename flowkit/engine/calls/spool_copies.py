"""Keeps a copy of a spool in the store, if that is on a server.

A spool is a file on this machine, which a reboot may delete and a standby does not have. Making the
call again is no way out once some of its events have left, since the next result may have other
rows, or another order. So no checkpoint says that events have left unless it, or an earlier one,
has all that are yet to leave. A result that leaves between two checkpoints is never copied.
"""

from pathlib import Path

from flowkit.engine.calls.pending import PendingCall, Phase
from flowkit.engine.calls.spool import Spool
from flowkit.engine.node import Node
from flowkit.engine.state.timers import timers_prefix
from flowkit.values import Refused, RunError

_BYTES_PER_CHECKPOINT = 8 * 2**20


class SpoolCopies:
    def __init__(self, node: Node) -> None:
        self._name, self._mode, self._checkpoints = node.name, node.work.mode, node.work.checkpoints
        self._wanted = self._mode.durable and self._mode.store.on_server

    def is_safe_to_begin(self, spool: Spool) -> bool:
        """Whether the next checkpoint can take all of the spool that the store lacks."""
        return not self._wanted or spool.size - spool.copied <= _BYTES_PER_CHECKPOINT

    def copy_some(self, spool: Spool) -> None:
        """Add the next batches to the checkpoint that is being taken."""
        if self._wanted:
            spool.copied = max(spool.copied, spool.offset)
            end = min(spool.size, spool.copied + _BYTES_PER_CHECKPOINT)
            while spool.copied < end:
                key = self._prefix(spool) + spool.copied.to_bytes(8)
                self._checkpoints.next.index[key], spool.copied = spool.read(spool.copied)

    def read(self, spool: Spool) -> bytes:
        """The next batch of a spool whose file is gone."""
        key = self._prefix(spool) + spool.offset.to_bytes(8)
        if (data := self._mode.store.index(self._mode.name).get(key)) is None:
            raise RunError(f"{spool.path} held rows that {self._name} had yet to pass on.")
        return data

    def delete(self, spool: Spool) -> None:
        if spool.copied:
            self._checkpoints.next.cleared.append(self._prefix(spool))

    def recover(self, call: PendingCall) -> None:
        """Have a restored call made again, if its spool is lost and that repeats no event."""
        spool: Spool = call.outcome
        if spool.is_on_disk() or spool.copied >= spool.size:
            return
        if call.passed_on and not (self._mode.resume or self._mode.force):
            raise Refused(
                f"{self._name}: {spool.path} held the rest of a call's rows, and is gone. Put it "
                f"back, or add --resume to make the call again, which repeats the "
                f"{call.passed_on:,} rows that had left."
            )
        self.delete(spool)
        call.phase, call.outcome, call.passed_on = Phase.WAITING, None, 0

    def _prefix(self, spool: Spool) -> bytes:
        """Among the unit's timers, so that whatever discards its state deletes the copy too."""
        return timers_prefix(self._name, "@spools") + Path(spool.path or "").stem.encode()
