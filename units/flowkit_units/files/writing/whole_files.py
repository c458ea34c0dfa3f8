"""Files that cannot be appended to: Parquet, and any format in object storage.

1. At each checkpoint the new rows join their file's stage. A few are stored in the checkpoint
   itself. More go to a hidden chunk in the output's folder or bucket, before the commit. So nothing
   lies on this machine alone, and a standby elsewhere can go on.
2. A checkpoint marks the stage as complete, and after that commit its file is published.
3. The next checkpoint forgets the stage, and after that commit its chunks are deleted.
"""

import hashlib
import os
import socket
import tempfile
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import TypeVar

from flowkit import Context
from flowkit_units.files.formats import is_gzip
from flowkit_units.files.systems.choice import FileSystems
from flowkit_units.files.writing.pending import stopping_the_run
from flowkit_units.files.writing.publishing import (
    Stage,
    overlapped,
    part_name,
    part_numbers,
    publish,
    staged_rows,
)
from flowkit_units.files.writing.recovery import Bytes
from flowkit_units.files.writing.storage import Buffer
from flowkit_units.files.writing.text_files import staging_lost
from flowkit_units.files.writing.type_warnings import TypeWarnings

T = TypeVar("T")

PART_BYTES = 128 * 1024 * 1024
_INLINE_BYTES = 64 * 1024


class WholeFiles:
    """Rows that are not staged for a `replace` go to parts if `numbered`, and else to a rewrite."""

    suffix = ".open"

    def __init__(
        self, ctx: Context, systems: FileSystems, folder: str, tag: str, *, numbered: bool
    ) -> None:
        self._ctx, self._systems, self._folder, self._tag = ctx, systems, folder, tag
        self._numbered = numbered
        self._stored = ctx.table("stages", dict)
        self._kept = ctx.table("chunks", str, lasting=True)
        stages = [Stage(**stored) for _, stored in self._stored.items()]
        self._open = {stage.key: stage for stage in stages if not stage.is_complete}
        self._complete = [stage for stage in stages if stage.is_complete]
        """Those that the commit in progress publishes."""
        self._unsaved: list[tuple[str, str, Bytes]] = []
        self._garbage: list[str] = []
        self._numbers: dict[str, int] = {}
        """The last part of each target, in a run without an output log."""
        self._types = TypeWarnings(ctx)
        self.on_part: Callable[[Stage], None] = lambda stage: None

    def is_open(self, key: str) -> bool:
        return key in self._open

    def unpublished(self) -> list[Stage]:
        """The open stages whose rows are not meant to stay out of sight."""
        return [stage for stage in self._open.values() if stage.kind != "replace"]

    def is_being_published(self, target: str) -> bool:
        return any(stage.target == target for stage in self._complete)

    def bytes_staged(self) -> int:
        return sum(stage.size for stage in (*self._open.values(), *self._complete))

    # Staging

    def new_stage(self, target: str, name: str) -> None:
        """The file of that name is empty. It shows other runs that this one is writing."""
        self._systems.of(target).check_writable(target)
        if self._ctx.durable:
            self._systems.of(self._folder).save(self._marker(name), b"")

    def has_stage(self, target: str, name: str) -> bool:
        return self._systems.exists(self._marker(name))

    def _marker(self, name: str) -> str:
        return self._folder + name

    def open(self, key: str, buffer: Buffer) -> None:
        target, system = buffer.target, self._systems.of(buffer.target)
        in_flight = (x for x in self._complete if x.target == target and not buffer.stage)
        is_new_part = self._numbered and key not in self._open
        if stage := self._open.get(key) or next(in_flight, None):
            if stage.format == buffer.encoder.format:
                buffer.encoder.restore(stage.layout)
            elif key in self._open:  # the format was edited, and this file is not finished
                buffer.encoder = stage.encoder()
        elif not buffer.stage and (latest := self._latest_file(target)):
            with system.open(latest) as file:
                buffer.encoder.continue_from(file, compressed=is_gzip(target))
        if is_new_part:
            buffer.encoder.begin_part()

    def _latest_file(self, target: str) -> str | None:
        if not self._numbered:
            return target if self._systems.exists(target) else None
        self._systems.of(target).check_writable(part_name(target, 0))
        number = max(part_numbers(self._systems, target), default=None)
        if number is None:
            return None
        self._note_number(target, number)
        return part_name(target, number)

    def stage_of(self, key: str, buffer: Buffer) -> Stage:
        if key not in self._open:
            stage = Stage(os.urandom(8).hex(), key, buffer.target, "replace", buffer.encoder.format)
            if not buffer.stage:
                stage.kind = "part" if self._numbered else "rewrite"
                stage.number = self._last_number(stage.target) + 1
            elif self._ctx.durable:
                stage.marker = self._marker(buffer.stage)
            self._open[key] = stage
        return self._open[key]

    def rows_in(self, key: str, buffer: Buffer) -> bytes:
        return b"".join(staged_rows(self._systems, self._open[key])) if key in self._open else b""

    def discard(self, key: str, target: str, stage: str | None) -> None:
        if key in self._open:
            self._forget(self._open.pop(key))
        elif stage and self._ctx.durable:
            self._garbage.append(self._marker(stage))

    def write(self, buffers: dict[str, Buffer]) -> None:
        for key, buffer in buffers.items():
            if not (buffer.data or buffer.stage or key in self._open):
                continue
            stage = self.stage_of(key, buffer)
            stage.layout = buffer.encoder.layout()
            self._add(stage, buffer)
            is_full = stage.kind == "part" and stage.size >= PART_BYTES
            if buffer.finishing or buffer.is_amendment or is_full:
                self._finish(stage, buffer)
            self._stored.put(stage.id, dict(vars(stage)))
        if self._unsaved:
            self._ctx.before_commit(self._save_chunks)
        if self._complete:
            self._ctx.after_commit(self._publish)
        if self._garbage:
            self._ctx.after_commit(partial(self._remove, self._garbage))
        self._garbage = []

    def _add(self, stage: Stage, buffer: Buffer) -> None:
        stage.size -= len(stage.tail)
        rows = buffer.encoder.compacted(stage.tail + buffer.data if stage.tail else buffer.data)
        stage.size += len(rows)
        if len(rows) <= _INLINE_BYTES:
            stage.tail = bytes(rows)
        else:
            chunk = f"{self._chunk_prefix}{os.urandom(6).hex()}.rows"
            self._kept.put("prefix", self._own_prefix)
            stage.chunks, stage.tail = [*stage.chunks, chunk], b""
            self._unsaved.append((stage.target, chunk, rows))

    def _save_chunks(self) -> None:
        def save(unsaved: tuple[str, str, Bytes]) -> None:
            target, chunk, rows = unsaved
            with stopping_the_run(target):
                self._systems.of(chunk).save(chunk, rows)

        self._for_each(save, self._unsaved)
        self._unsaved = []

    def _for_each(self, work: Callable[[T], None], items: list[T]) -> None:
        for _ in overlapped(work, items, self._folder):
            pass

    @cached_property
    def _own_prefix(self) -> str:
        """Differs between copies of a flow that share a bucket, and is kept across a takeover."""
        owner = hashlib.sha256(repr([socket.gethostname(), self._ctx.local_folder]).encode())
        return self._kept.get("prefix", f".{self._tag}-{owner.hexdigest()[:8]}-")

    @property
    def _chunk_prefix(self) -> str:
        folder = self._folder if self._ctx.durable else f"{self._scratch.name}{os.sep}"
        return folder + self._own_prefix

    @cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="flowkit-")

    # Publishing

    def _finish(self, stage: Stage, buffer: Buffer) -> None:
        if stage.size:
            self._types.check(stage.target, buffer.encoder.column_types())
        if stage.kind == "part":
            stage.number = max(stage.number, self._last_number(stage.target) + 1)
            buffer.encoder.begin_part()
        stage.is_complete = True
        self._complete.append(self._open.pop(stage.key))

    def _publish(self) -> None:
        self._for_each(partial(publish, self._systems), self._complete)

    def _last_number(self, target: str) -> int:
        """It is remembered, so that no number is used again after its part has been moved away."""
        facts = self._ctx.output_log().facts(f"{target}\0parts") or {"last": 0}
        return max(int(facts["last"]), self._numbers.get(target, 0))

    def _note_number(self, target: str, number: int) -> None:
        if not self._ctx.durable:
            self._numbers[target] = number
        elif number > self._last_number(target):
            self._ctx.output_log().set_facts(f"{target}\0parts", {"last": number})

    def committed(self) -> None:
        published, self._complete = self._complete, []
        for stage in published:
            self._forget(stage)
            if stage.kind == "part":
                self._note_number(stage.target, stage.number)
                self.on_part(stage)

    def _forget(self, stage: Stage) -> None:
        self._stored.discard(stage.id)
        self._garbage += filter(None, [*stage.chunks, stage.marker])

    def _remove(self, names: list[str]) -> None:
        with stopping_the_run(self._folder or "."):
            self._for_each(lambda name: self._systems.of(name).remove(name), names)

    # Starting and ending

    def start(self, stage_names: Iterable[str]) -> None:
        """Publish what a kill has interrupted, and the parts that it has left open."""
        stages = [*self._complete, *self._open.values()]
        in_use = {chunk for stage in stages for chunk in stage.chunks}
        in_use.update(map(self._marker, stage_names))
        with stopping_the_run(self._folder or "."):
            found = self._systems.of(self._folder).starting_with(f"{self._folder}.flowkit-")
        for stage in self._open.values():
            for chunk in set(stage.chunks).difference(found):
                if not self._systems.exists(chunk):
                    raise staging_lost(chunk, f"go to {stage.target}")
        self._complete += [self._open.pop(stage.key) for stage in self.unpublished()]
        for stage in sorted(self._complete, key=lambda stage: stage.kind != "replace"):
            publish(self._systems, stage)
        self.committed()
        if self._ctx.durable:
            markers = (x for x in found if self._tag in x and x.endswith(self.suffix))
            chunks = (x for x in found if x.startswith(self._chunk_prefix))
            self._remove([name for name in (*markers, *chunks) if name not in in_use])

    def close(self) -> None:
        """For a run without state, in which a failure may have skipped the last commit."""
        try:
            self._save_chunks()
            self._publish()
        finally:
            if "_scratch" in vars(self):
                self._scratch.cleanup()
