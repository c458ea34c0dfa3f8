"""The files of a Sink with `append`, which remember the ticks that they have."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from flowkit import Context, Event, Redo
from flowkit_units.appending import AppendGuard, Verdict
from flowkit_units.files.writing.encoders import Encoder
from flowkit_units.files.writing.file_destination import FileDestination
from flowkit_units.files.writing.pending import PendingWrite, size_of


class AppendedFiles(FileDestination):
    def __init__(self, ctx: Context, new_encoder: Callable[[str], Encoder], folder: Path) -> None:
        super().__init__(ctx, new_encoder, folder)
        self._guard = AppendGuard(ctx, lambda name: size_of(ctx.path(name)) > 0, "remove {}".format)

    def start(self, *, is_new_run: bool) -> None:
        self._guard.start(is_new_run=is_new_run)  # before a pending write makes a removed file anew
        super().start(is_new_run=is_new_run)

    def redo_obstacle(self, redo: Redo, fixed: str | None) -> str | None:
        return self._guard.redo_obstacle(redo, fixed and self._name_of(fixed))

    def screens_rows(self) -> bool:
        return self._guard.is_watching

    def admit(self, path: str, events: Sequence[Event], count: int) -> Verdict | str:
        return self._guard.verdict(self._name_of(path), events, count)

    def note_rows(self, written: Mapping[str, list[Event]], count: int) -> None:
        log = self._guard.log
        if self.ctx.durable and (ticks := log.position()):
            log.count_rows(count)
            for path in self._not_yet_noted(written, ticks):
                log.add(self._name_of(path), ticks)

    def _before_writing(self, key: str, write: PendingWrite) -> None:
        if not write.start and self.ctx.durable:  # the file is new, or was removed or emptied
            self._guard.log.forget(self._name_of(key), keep_new=True)

    def committed(self) -> None:
        super().committed()
        self._guard.drop_cache()
