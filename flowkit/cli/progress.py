"""Progress bars that get out of the way of anything else written to the terminal."""

import asyncio
import io
import math
import os
import stat
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import TYPE_CHECKING, Any, TextIO

from flowkit.cli.text import printable
from flowkit.engine.run import Run
from flowkit.model.hooks import defines, methods

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_SECONDS_BETWEEN_DRAWS = 0.2
_SECONDS_OF_SILENCE = 0.6
"""Bars wait this long after a write to a pipe, and at the start, so a short run needs no rich."""
_MOST_BARS = 8


@contextmanager
def showing_progress(runs: Sequence[Run]) -> Iterator[None]:
    bars = _Bars(runs, sys.stderr)
    with ExitStack() as stack:
        stack.enter_context(redirect_stderr(stack.enter_context(_sharing(sys.stderr, bars))))
        # A pipe counts as the terminal: the program that reads it may well print there.
        if not stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
            stack.enter_context(redirect_stdout(stack.enter_context(_sharing(sys.stdout, bars))))
        stack.callback(bars.erase)
        stack.callback(asyncio.create_task(bars.keep_drawing()).cancel)
        yield


class _Bars:
    def __init__(self, runs: Sequence[Run], terminal: TextIO) -> None:
        self.lock = threading.RLock()
        self._first_draw = self._may_draw_at = time.monotonic() + _SECONDS_OF_SILENCE
        self._terminal = terminal
        self._progress: Progress | None = None
        self._tasks: dict[str, TaskID] = {}
        self._units = {
            f"{run.graph.name}: {name}" if len(runs) > 1 else name: node.unit
            for run in runs
            for name, node in run.nodes.items()
            if defines(node.unit, "progress")
        }

    async def keep_drawing(self) -> None:
        while self._units:
            await asyncio.sleep(_SECONDS_BETWEEN_DRAWS)
            # Never block here: a write to a full pipe may hold the lock for long.
            if time.monotonic() >= self._may_draw_at and self.lock.acquire(blocking=False):
                try:
                    self._draw()
                finally:
                    self.lock.release()

    def hold_back(self, seconds: float) -> None:
        self._may_draw_at = max(self._first_draw, time.monotonic() + seconds)

    def erase(self) -> None:
        with self.lock:
            if self._progress:
                self._progress.live.stop()

    def _draw(self) -> None:
        opened = ((label, unit) for label, unit in self._units.items() if "ctx" in vars(unit))
        under_way = [(label, work) for label, unit in opened if (work := methods(unit).progress())]
        shown = dict(under_way[:_MOST_BARS])
        if not shown:
            self.erase()
            return
        progress = self._progress = self._progress or _new_progress(self._terminal)
        for label in self._tasks.keys() - shown.keys():
            progress.remove_task(self._tasks.pop(label))
        for label, (done, total) in shown.items():
            if label not in self._tasks:
                self._tasks[label] = progress.add_task(printable(label), completed=int(done))
            progress.update(self._tasks[label], completed=done, total=total)
        if progress.console.is_interactive:
            progress.live.start()
            progress.console.show_cursor()  # otherwise a kill leaves it hidden
            progress.refresh()


def _new_progress(terminal: TextIO) -> "Progress":
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
        console=Console(file=terminal),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )


class _Shared(io.FileIO):
    """Erases the bars before each write."""

    def __init__(self, descriptor: int, bars: _Bars) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._bars = bars
        self._silence = 0 if self.isatty() else _SECONDS_OF_SILENCE

    def write(self, data: Any) -> int:
        with self._bars.lock:
            self._bars.erase()
            written = super().write(data)
            mid_line = bytes(data[-1:]) != b"\n"
            self._bars.hold_back(math.inf if mid_line else self._silence)
            return written


@contextmanager
def _sharing(stream: TextIO, bars: _Bars) -> Iterator[TextIO]:
    """Wrap a stream. The wrapper is never closed, since a flow's code may keep a reference."""
    stream.flush()
    buffer = io.BufferedWriter(_Shared(stream.fileno(), bars))
    shared = io.TextIOWrapper(buffer, stream.encoding, stream.errors, line_buffering=True)
    yield shared
    shared.flush()
