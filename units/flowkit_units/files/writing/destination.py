"""What a Sink needs of a destination, and the destination for streams."""

import errno
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import BinaryIO

from flowkit import Context, Event, Letter, OutputClosed, Redo
from flowkit_units.appending import Verdict
from flowkit_units.files.formats import STANDARD_STREAM
from flowkit_units.files.writing.encoders import ARRAY_END, ArrayEncoder, CsvEncoder, Encoder
from flowkit_units.files.writing.pending import stopping_the_run

_READER_HAS_GONE = (errno.EPIPE, errno.EINVAL) if sys.platform == "win32" else (errno.EPIPE,)


class Destination:
    """Takes encoded bytes for each rendered path. This base class discards them, for a dry run."""

    def __init__(self, ctx: Context, new_encoder: Callable[[str], Encoder]) -> None:
        self.ctx = ctx
        self.new_encoder = new_encoder
        self._encoders: dict[str, Encoder] = {}

    def screens_rows(self) -> bool:
        """Whether `admit` must be asked for the rows of the current cause."""
        return False

    def admit(self, path: str, events: Sequence[Event], count: int) -> Verdict | str:
        """Whether to write rows of the current cause to a path. Text is a reason to refuse."""
        return Verdict.WRITE

    def open_path(self, path: str) -> Encoder:
        """Get ready to write a path and return its encoder, or raise why it cannot be written."""
        if path not in self._encoders:
            self._encoders[path] = self.new_encoder(path)
        return self._encoders[path]

    def write(self, path: str, data: bytes) -> None:
        """Take whole rows, as the path's encoder makes them."""

    def note_rows(self, written: Mapping[str, list[Event]], count: int) -> None:
        """Remember the ticks of the rows that were just written to each path, `count` in all."""

    def close_file(self, path: str) -> None:
        """Make the file exist under its own name, with all that was written so far."""

    def emit_when_written(self, port: str, events: list[Event]) -> None:
        """End a batch of writes, and emit these events once those writes cannot be lost."""
        self.ctx.emit_batch(port, events)

    def emit_closed(self, path: str, event: Event) -> None:
        """Follows `close_file`. Emit the event once that file is in place."""
        self.emit_when_written("closed", [event])

    def finish_all(self) -> None:
        """Rename every staging file over its target."""

    def cut_parts(self) -> None:
        """Have the rows that wait for a file that is written whole appear now."""

    def may_empty(self, path: str) -> bool:
        """Whether a run that had no rows for a path is to leave an empty file there."""
        return False

    def make_file(self, path: str) -> None:
        """See that `finish_all` has a file to put in place, even one without rows."""
        self.open_path(path)

    def caught_up(self) -> None:
        self.finish_all()

    def redo_obstacle(self, redo: Redo, fixed: str | None) -> str | None:
        """`fixed` is the Sink's path, unless that depends on the rows."""
        return None

    def replay_obstacle(self, letter: Letter, fixed: str | None) -> str | None:
        return None

    def start(self, *, is_new_run: bool) -> None: ...
    def flush(self) -> None: ...
    def committed(self) -> None: ...
    def close(self) -> None: ...

    def status(self) -> Event:
        return {}


class StreamDestination(Destination):
    """Standard output, a pipe or a device. Writes precede the checkpoint, so may be repeated."""

    _device: BinaryIO | None = None
    _started: Encoder | None = None

    def write(self, path: str, data: bytes) -> None:
        encoder = self.open_path(path)
        if self._started is None:
            data = b"[" + data[1:] if isinstance(encoder, ArrayEncoder) else encoder.header() + data
            if data or not isinstance(encoder, CsvEncoder):
                self._started = encoder
        self._path = path
        self._send(data)

    def close_file(self, path: str) -> None:
        self.write(path, b"")
        self._end_array()

    def close(self) -> None:
        self._end_array()
        if self._device:
            self._device.close()

    def _end_array(self) -> None:
        if isinstance(self._started, ArrayEncoder):
            self._started = None
            self._send(ARRAY_END)

    def _send(self, data: bytes) -> None:
        is_stdout = self._path == STANDARD_STREAM
        with stopping_the_run("standard output" if is_stdout else self._path):
            try:
                if is_stdout:
                    _print(data)
                else:
                    self._device = self._device or self.ctx.path(self._path).open("wb")
                    _write_all(self._device, data)
            except OSError as error:
                if error.errno not in _READER_HAS_GONE:
                    raise
                self._started = None
                raise OutputClosed from None


def _print(data: bytes) -> None:
    stdout = sys.stdout
    if hasattr(stdout, "buffer"):
        stdout.flush()
        # Unbuffered, since a thread that waits inside the buffer's lock keeps Python from exiting.
        _write_all(getattr(stdout.buffer, "raw", stdout.buffer), data)
    else:  # as in a notebook
        print(data.decode(), end="", flush=True)


def _write_all(stream: BinaryIO, data: bytes) -> None:
    while data:  # a raw stream may take only a part
        data = data[stream.write(data) :]
    stream.flush()
