"""Holds the many events of one call until it has succeeded and they have been passed on."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from flowkit.values import Columns, Event, EventList, RunError

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory

_EVENTS_IN_MEMORY = 1024
_LENGTH_BYTES = 8


class Spool(Struct, eq=False):
    """Batches, in memory while they are few and otherwise in a file."""

    path: Path | None = None
    offset: int = 0
    """Where the next batch starts in the file."""
    count: int = 0
    size: int = 0
    """The length of the file."""
    copied: int = 0
    """Up to where the store has the batches that are yet to leave: see `spool_copies`."""
    held: list[Event] = field(default_factory=list)

    def add(
        self, events: list[Event] | Columns, folder: Path, encode: Callable[[Any], bytes]
    ) -> None:
        """Columns go to the file as they are, and become events only when they leave it."""
        count = len(events if isinstance(events, list) else next(iter(events.values())))
        self.count += count
        if not self.path and self.count <= _EVENTS_IN_MEMORY:
            self.held += events if isinstance(events, list) else EventList.of(events)
            return
        held, self.held = self.held + events if isinstance(events, list) else self.held, []
        starts = range(0, len(held), _EVENTS_IN_MEMORY)
        batches = [encode(held[start : start + _EVENTS_IN_MEMORY]) for start in starts]
        try:
            self._append(
                folder, batches if isinstance(events, list) else [*batches, encode(events)]
            )
        except OSError as error:
            advice = "Make room or mend the folder, and run again."
            raise RunError(f"Cannot spool to {folder}: {error.strerror}. {advice}") from error

    def take(self, decode: Callable[[bytes], Any], copy: Callable[["Spool"], bytes]) -> list[Event]:
        """The next batch, or an empty one at the end. `copy` gives it if the file is gone."""
        if self.path is None:
            events, self.held = self.held, []
            return events
        if self.offset >= self.size:
            return []
        data = self.read(self.offset)[0] if self.is_on_disk() else copy(self)
        self.offset += _LENGTH_BYTES + len(data)
        batch = decode(data)
        return batch if isinstance(batch, list) else EventList.of(batch)

    def read(self, offset: int) -> tuple[bytes, int]:
        """The batch at an offset of the file, and the offset of the next."""
        assert self.path
        with self.path.open("rb") as file:
            file.seek(offset)
            return file.read(int.from_bytes(file.read(_LENGTH_BYTES))), file.tell()

    def is_on_disk(self) -> bool:
        return bool(self.path and self.path.exists() and self.path.stat().st_size >= self.size)

    def sync(self) -> None:
        if self.path and self.is_on_disk():
            with self.path.open("ab") as file:
                os.fsync(file.fileno())

    def delete(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)

    def _append(self, folder: Path, batches: list[bytes]) -> None:
        if self.path is None:
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            self.path = folder / f"{os.urandom(8).hex()}.spool"
            self.path.touch(0o600, exist_ok=False)
        with self.path.open("ab") as file:
            for data in batches:
                self.size += file.write(len(data).to_bytes(_LENGTH_BYTES) + data)


class SpoolFolder:
    """The folder that a durable run was given, or else a temporary one, made when first needed."""

    def __init__(self, given: Path | None) -> None:
        self._given = given
        self._temporary: TemporaryDirectory[str] | None = None

    def path(self) -> Path:
        if self._given:
            return self._given
        import tempfile

        self._temporary = self._temporary or tempfile.TemporaryDirectory(prefix="flowkit-")
        return Path(self._temporary.name)

    def keep_only(self, spools: Iterable[Spool]) -> None:
        """Delete the spools of attempts that a crash cut short."""
        if self._given:
            for path in set(self._given.glob("*.spool")) - {spool.path for spool in spools}:
                path.unlink()
