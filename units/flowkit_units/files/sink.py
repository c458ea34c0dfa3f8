import logging
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

from flowkit import (
    Appends,
    Event,
    GuardsRecovery,
    Letter,
    Redo,
    TakesEncoded,
    check_storable,
    duration,
)
from flowkit_units.appending import Verdict
from flowkit_units.files.disk import is_stream, reason
from flowkit_units.files.formats import (
    STANDARD_STREAM,
    location,
    why_unsupported,
    without_templates,
)
from flowkit_units.files.systems.choice import FileSystems
from flowkit_units.files.writing.appended_files import AppendedFiles
from flowkit_units.files.writing.destination import Destination, StreamDestination
from flowkit_units.files.writing.encoder_choice import encoder_for
from flowkit_units.files.writing.encoders import Encoder
from flowkit_units.files.writing.file_destination import Output
from flowkit_units.files.writing.pending import DISK_FULL, stopping_the_run
from flowkit_units.files.writing.replaced_files import ReplacedFiles
from flowkit_units.files.writing.settings import WritesFiles
from flowkit_units.files.writing.versioned_file import VersionedFile

_MOST_FIELDS_NAMED = 100


class Sink(WritesFiles, TakesEncoded, Appends, GuardsRecovery):
    """Write events to files, each exactly once even after a kill, or to standard output.

    `done` passes an event on once it is written. An event on `close` finishes the file that it
    names after all earlier rows, even if there were none, and leaves by `closed` with its `path`.
    """

    outputs = ("done", "closed")
    needs_clock = False
    orders_inputs = True

    def appends_to(self) -> str | None:
        if not isinstance(self._destination, AppendedFiles):
            return None
        if not self._fixed:
            return self.path
        return self._fixed if self._destination.has_rows(self._fixed) else None

    def open(self) -> None:
        # `problems` saw the path before its variables were filled in.
        written = str(self.ctx.template(without_templates(self.path)).render({}))
        if why := why_unsupported(written, self.format, "write"):
            raise ValueError(why)
        self._path = self.ctx.template(self.path, "path")
        self._fixed: str | None = self._path.render({}) if self._path.constant else None
        self._previews = self.ctx.dry_run and self._fixed != STANDARD_STREAM
        self._destination = self._choose_destination()
        self._closing = self.ctx.queue("closing", dict)
        self.ctx.after_earlier_events(self._closing, self._close_file)
        self._left_out: set[str] = set()

    def _choose_destination(self) -> Destination:
        ctx, fixed = self.ctx, self._fixed
        if self._previews:
            return Destination(ctx, self._new_encoder)
        if fixed and (fixed == STANDARD_STREAM or is_stream(ctx.path(fixed))):
            if self.format_of(fixed) == "parquet":
                raise ValueError(f"{fixed} is a pipe or a device, and Parquet needs a file.")
            return StreamDestination(ctx, self._new_encoder)
        before_templates = fixed or ctx.template(self.path.partition("{{")[0] + "x").render({})
        folder = before_templates.removesuffix(PurePath(before_templates).name)
        systems = FileSystems(ctx, self.storage_options)
        output = Output(self._new_encoder, folder, self.format, systems, duration(self.part_every))
        if self.mode == "append":
            return AppendedFiles(ctx, output)
        if fixed:
            return VersionedFile(ctx, output, fixed, self._causes_closing)
        return ReplacedFiles(ctx, output)

    def begin(self) -> None:
        self._destination.start(is_new_run=True)

    def resume(self) -> None:
        self._destination.start(is_new_run=False)

    def redo_obstacle(self, redo: Redo) -> str | None:
        return self._destination.redo_obstacle(redo, self._fixed)

    def replay_obstacle(self, letter: Letter) -> str | None:
        return self._destination.replay_obstacle(letter, self._fixed)

    # Rows

    def batch_in(self, events: list[Event]) -> None:
        failed: set[int] = set()
        written: dict[str, list[Event]] = {}
        screens, skipped = self._destination.screens_rows(), 0
        for path, group in self._by_path(events, failed).items():
            try:
                if screens and not self._admit(path, group, len(group), failed):
                    skipped += len(_without(failed, group))
                    continue
                encoder = self._open_path(path)
            except (OSError, ValueError, OverflowError) as error:
                self._fail(group, error, failed)
                continue
            if data := self._encode(encoder, group, failed):
                self._destination.write(path, data)
                written[path] = group
            if self._previews:
                for event in _without(failed, group):
                    self.ctx.preview({"path": path, "event": event})
        if written:
            self._destination.note_rows(written, len(_without(failed, events)) - skipped)
        done = _without(failed, events) if self.ctx.linked("done") else []
        self._destination.emit_when_written("done", done)

    def takes_encoded(self) -> bool:
        overridden = type(self).batch_in is not Sink.batch_in
        if overridden or not self._fixed or self._previews or self.ctx.linked("done"):
            return False
        return self.format_of(self._fixed) == "jsonl"

    def receive_encoded(self, data: bytes, count: int) -> None:
        assert self._fixed
        if self._admit(self._fixed, [], count, set()):
            self._open_path(self._fixed)
            self._destination.write(self._fixed, data)
            self._destination.note_rows({self._fixed: []}, count)
        self._destination.emit_when_written("done", [])

    def _admit(self, path: str, events: list[Event], count: int, failed: set[int]) -> bool:
        """Rows that the file already has are skipped, and still leave by `done`."""
        verdict = self._destination.admit(path, events, count)
        if isinstance(verdict, str):
            self.ctx.refuse("in", events, verdict)
            failed.update(map(id, events))
        return verdict is Verdict.WRITE

    def _by_path(self, events: list[Event], failed: set[int]) -> dict[str, list[Event]]:
        if self._fixed:
            return {self._fixed: events}
        groups, render = defaultdict(list), self._path.render
        for event in events:
            try:
                path = render(event)
            except Exception as error:
                self._fail([event], error, failed)
            else:
                groups[path].append(event)
        return groups

    def _open_path(self, path: str) -> Encoder:
        """A bad templated path fails its event. A bad fixed path or a full disk stops the run."""
        try:
            return self._destination.open_path(path)
        except (OSError, ValueError) as error:
            if self._fixed or getattr(error, "errno", None) in DISK_FULL:
                with stopping_the_run(location(self.ctx, path)):
                    raise
            kind = type(error) if isinstance(error, OSError) else ValueError
            raise kind(f"cannot write {path}: {reason(error)}") from None

    def _encode(self, encoder: Encoder, events: list[Event], failed: set[int]) -> bytes:
        try:
            if self.ctx.durable and self.ctx.linked("done"):
                check_storable(events)
            return encoder.encode(events)
        except Exception as error:
            if len(events) == 1:
                self._fail(events, error, failed)
                return b""
        halves = events[: len(events) // 2], events[len(events) // 2 :]
        return b"".join([self._encode(encoder, half, failed) for half in halves])

    def _fail(self, events: list[Event], error: Exception, failed: set[int]) -> None:
        for event in events:
            failed.add(id(event))
            self.ctx.fail(event, error, "in")

    def _new_encoder(self, path: str) -> Encoder:
        """This is called before a file is first touched, and again after it has been idle."""
        self.ctx.claim(self.ctx.path(path), alone=self._writes_alone(path))
        return encoder_for(
            path,
            self.format,
            self.columns,
            self._leave_out,
            escape_formulas=self.escape_formulas,
            types=self.types,
        )

    def _leave_out(self, fields: Iterable[str]) -> None:
        for name in sorted(set(fields) - self._left_out):
            if len(self._left_out) < _MOST_FIELDS_NAMED:
                self._left_out.add(name)
                self.ctx.log(f"the field {name!r} has no column, so is left out.", logging.WARNING)

    # Finishing files

    def on_close(self, event: Event) -> None:
        cause = self.ctx.cause()
        path = self._path.render(event)
        self._closing.append({"event": event, "path": path, "cause": cause and cause.id})

    def _causes_closing(self) -> set[str | None]:
        return {request.get("cause") for request in self._closing}

    def caught_up(self) -> None:
        if self.ctx.live:
            self._destination.caught_up()

    def _close_file(self, request: dict[str, Any]) -> None:
        event, path = request["event"], request["path"]
        try:
            self._open_path(path)
        except (OSError, ValueError, OverflowError) as error:
            self.ctx.fail(event, error, "close")
            return
        self._destination.close_file(path)
        if self._previews:
            self.ctx.preview({"close": location(self.ctx, path)})
        self._destination.emit_closed(path, {**event, "path": location(self.ctx, path)})

    def finish(self) -> None:
        # A run with no rows still replaces the file, unless its input could not be read.
        path = self._fixed
        if path and self._destination.may_empty(path) and not self.ctx.upstream_failed():
            with stopping_the_run(location(self.ctx, path)):
                self._destination.make_file(path)
        self._destination.finish_all()
        self._destination.cut_parts()

    def before_exit(self) -> None:
        self._destination.cut_parts()

    # Checkpoints

    def flush(self) -> None:
        self._destination.flush()

    def committed(self) -> None:
        self._destination.committed()

    def status(self) -> Event:
        waiting = {"closes_waiting": len(self._closing)} if self._closing else {}
        return self._destination.status() | waiting

    def close(self) -> None:
        self._destination.close()


def _without(failed: set[int], events: list[Event]) -> list[Event]:
    return [event for event in events if id(event) not in failed] if failed else events
