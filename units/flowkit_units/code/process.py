"""Runs a program to its end, or kills it with everything that it started."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, cast

from flowkit import CallError
from flowkit_units.code.orphans import ID_VARIABLE, Attempt, kill_all

_STDOUT, _STDERR = 1, 2
_LONGEST_ECHOED_LINE = 64 * 1024


class Finished(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


class Capture(NamedTuple):
    """How much of each output stream is kept."""

    limit: int
    whole: bool
    """Whether more than that is a failure. If not, the last lines are kept."""


class Echoes(NamedTuple):
    """Who is given the lines of each output stream as they come."""

    stdout: Callable[[str], None] | None
    stderr: Callable[[str], None] | None


async def run_program(
    argv: list[str],
    env: Mapping[str, str],
    cwd: Path,
    stdin: str | None,
    capture: Capture,
    echoes: Echoes,
    attempt: Attempt,
    on_start: Callable[[int], None],
) -> Finished:
    data = (stdin or "").encode()
    transport, watcher = await asyncio.get_running_loop().subprocess_exec(
        lambda: _Watcher(capture, echoes),
        *argv,
        env={**os.environ, **env, ID_VARIABLE: attempt.id},
        cwd=cwd,
        stdin=subprocess.PIPE if data else subprocess.DEVNULL,
        start_new_session=True,  # ignored on Windows
    )
    try:
        on_start(transport.get_pid())
        if pipe := cast(asyncio.WriteTransport | None, transport.get_pipe_transport(0)):
            pipe.write(data)
            pipe.write_eof()
        await watcher.ended.wait()
        if watcher.overflowed:
            reason = f"the output is over {capture.limit:,} bytes (limits.response_bytes)."
            raise CallError(f'{reason} Set "result_field" to null to drop it.', permanent=True)
    except BaseException:
        _kill_tree(attempt, transport.get_pid())
        transport.close()  # which kills the program itself, should that have failed
        await watcher.exited.wait()
        raise
    finally:
        transport.close()
        watcher.end_echoes()
    return Finished(transport.get_returncode() or 0, watcher.text(_STDOUT), watcher.text(_STDERR))


class _Echo:
    """Passes on whole lines, because a secret that is cut in two would not be masked."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._unfinished = b""

    def add(self, data: bytes) -> None:
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if end:
            self._unfinished += data[:end]
            self.flush()
        if len(self._unfinished) < _LONGEST_ECHOED_LINE:
            self._unfinished += data[end:]

    def flush(self) -> None:
        lines, self._unfinished = self._unfinished, b""
        if lines:
            self._write(lines.decode(errors="replace"))


class _Watcher(asyncio.SubprocessProtocol):
    def __init__(self, capture: Capture, echoes: Echoes) -> None:
        self._echoes = {fd: _Echo(write) for fd, write in enumerate(echoes, _STDOUT) if write}
        self._capture = capture
        self._streams = {_STDOUT: bytearray(), _STDERR: bytearray()}
        self.overflowed = False
        self.exited = asyncio.Event()
        self.ended = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd in self._echoes:
            self._echoes[fd].add(data)
        stream = self._streams[fd]
        stream += data
        excess = len(stream) - self._capture.limit
        if excess > 0:
            # Drop whole lines, because the end of a secret would not be recognised and masked.
            del stream[: stream.find(b"\n", excess - 1) + 1 or len(stream)]
            if self._capture.whole:
                self.overflowed = True
                self.ended.set()

    def end_echoes(self) -> None:
        while self._echoes:
            self._echoes.popitem()[1].flush()

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended.set()

    def text(self, fd: int) -> str:
        return self._streams[fd].decode(errors="replace")


def _kill_tree(attempt: Attempt, pid: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True, check=False)
    else:
        kill_all(attempt, set())  # some may have left the process group
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
