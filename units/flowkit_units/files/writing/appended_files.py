"""The files of a Sink with `append`, which remember the ticks that they have."""

from collections.abc import Mapping, Sequence

from flowkit import Context, Event, Redo
from flowkit_units.appending import AppendGuard, Verdict
from flowkit_units.files.formats import location
from flowkit_units.files.writing.file_destination import FileDestination, Output
from flowkit_units.files.writing.pending import size_of, stopping_the_run
from flowkit_units.files.writing.publishing import Stage, part_name, part_numbers
from flowkit_units.files.writing.storage import Buffer


class AppendedFiles(FileDestination):
    numbers_parts = True

    def __init__(self, ctx: Context, output: Output) -> None:
        super().__init__(ctx, output)
        self._guard = AppendGuard(ctx, self.has_rows, self._removal)
        self._whole.on_part = self._note_part

    def has_rows(self, name: str) -> bool:
        if not self._is_whole(name):
            return size_of(self.ctx.path(name)) > 0
        with stopping_the_run(name):
            return bool(part_numbers(self._systems, name))

    def _removal(self, name: str) -> str:
        return f"remove {part_name(name, '*') if self._is_whole(name) else name}"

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
                if self._has_whole_files and self._is_whole(path):
                    stage = self._whole.stage_of(path, self._dirty[path])
                    self._guard.note_staged(stage.target, stage.id, ticks)
                else:
                    log.add(self._name_of(path), ticks)

    def _before_writing(self, key: str, buffer: Buffer) -> None:
        if self.ctx.durable and not (self._is_whole(key) or self.has_rows(buffer.target)):
            self._guard.log.forget(buffer.target, keep_new=True)  # it is new, removed or emptied

    def _note_part(self, stage: Stage) -> None:
        if self.ctx.durable:
            log, name = self._guard.log, stage.target
            with stopping_the_run(name):
                if log.stretches(name) and part_numbers(self._systems, name) == [stage.number]:
                    log.forget(name)  # the earlier parts have been removed
            self._guard.note_published(name, stage.id)
        part = location(self.ctx, part_name(stage.target, stage.number))
        self._timing.note_part(stage.target, part)

    def emit_closed(self, path: str, event: Event) -> None:
        if self._is_whole(path):
            self._timing.emit_closed(self._name_of(path), event)
        else:
            super().emit_closed(path, event)

    def committed(self) -> None:
        super().committed()
        self._guard.drop_cache()
