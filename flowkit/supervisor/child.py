"""The supervisor's end of a worker process.

The two talk over a socket. When the supervisor dies, however that happens, the system closes its
end, and the worker stops. The worker's stdout and stderr are pipes, left to the flow.
"""

import asyncio
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from flowkit.supervisor.messages import (
    SECONDS_TO_CHECKPOINT,
    Command,
    Ended,
    Job,
    Loaded,
    Measured,
    Ready,
    Report,
    Started,
)

_LONGEST_REPORT = 2**28
_LONGEST_LINE = 2**24
_SECONDS_TO_EXIT = 2
_decode = msgspec.json.Decoder(Report).decode


class Child(asyncio.SubprocessProtocol):
    def __init__(
        self,
        job: Job,
        on_report: Callable[["Child", Report], None],
        on_output: Callable[[int, bytes], None],
    ) -> None:
        """`on_output` gets 1 for stdout or 2 for stderr, and whole lines."""
        self.job, self._on_report, self._on_output = job, on_report, on_output
        self.loaded = Loaded({}, {})
        self._loop = loop = asyncio.get_running_loop()
        self.ready: asyncio.Future[Ready] = loop.create_future()
        self.started: asyncio.Future[float] = loop.create_future()
        """The loop's time at which it began to run the flow."""
        self.ended: asyncio.Future[Ended] = loop.create_future()
        """Completes once the process has gone, and all that it said has been passed on."""
        self._exited: asyncio.Future[None] = loop.create_future()
        self._closed: asyncio.Future[None] = loop.create_future()
        self._unfinished_lines = {1: bytearray(), 2: bytearray()}
        self._deadline: asyncio.TimerHandle | None = None
        self._measuring: list[asyncio.Future[Measured]] = []
        self._discarded = False

    async def spawn(self, module: str) -> None:
        ours, theirs = socket.socketpair()
        reader, self._writer = await asyncio.open_connection(sock=ours, limit=_LONGEST_REPORT)
        try:
            # -P keeps a file such as json.py in the current folder from hiding the real module.
            self._process, _ = await self._loop.subprocess_exec(
                lambda: self,
                *(sys.executable, "-P", "-m", module, str(theirs.fileno()), self.job.path),
                stdin=subprocess.DEVNULL,
                start_new_session=True,  # so that Ctrl-C reaches the supervisor alone
                **_inheriting(theirs.fileno()),
            )
        except BaseException:
            self._writer.close()
            raise
        finally:
            theirs.close()
        self.tell(self.job)
        self._following = asyncio.create_task(self._follow(reader))

    @property
    def pid(self) -> int:
        return self._process.get_pid()

    def tell(self, message: Job | Command) -> None:
        if not self._writer.is_closing():
            self._writer.write(msgspec.json.encode(message) + b"\n")

    def stop(self, verb: str, seconds: float) -> None:
        """Send "stop" or "drain", and kill the process if it takes longer than that allows."""
        self.tell(Command(verb, seconds=seconds))
        at = self._loop.time() + seconds + SECONDS_TO_CHECKPOINT
        if self._deadline:
            at = min(at, self._deadline.when())
            self._deadline.cancel()
        self._deadline = self._loop.call_at(at, self.kill)

    def go_on(self) -> None:
        """Take back a "drain"."""
        self.tell(Command("go on"))
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None

    def measure(self) -> asyncio.Future[Measured]:
        """It does not complete if the worker is stuck, or ends first."""
        self._measuring = [each for each in self._measuring if not each.done()]
        self._measuring.append(self._loop.create_future())
        self.tell(Command("measure"))
        return self._measuring[-1]

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()

    def discard(self) -> None:
        """End a process that has not been told to go, and pass on no more reports."""
        self._discarded = True
        self.kill()

    async def reaches(self, milestone: asyncio.Future[Any], seconds: float | None = None) -> bool:
        """Wait for `ready` or `started`. Gives False if the process or the time ends first."""
        either = [milestone, self.ended]
        await asyncio.wait(either, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        return milestone.done()

    async def _follow(self, reader: asyncio.StreamReader) -> None:
        reading = asyncio.create_task(self._read_reports(reader))
        either: list[asyncio.Future[Any]] = [reading, self._exited]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        # The flow's code may have left a thread behind, or a process that holds the pipes.
        both: list[asyncio.Future[Any]] = [reading, self._closed]
        await asyncio.wait(both, timeout=_SECONDS_TO_EXIT)
        self.kill()
        await self._exited
        self._process.close()
        self._writer.close()
        for stream, rest in self._unfinished_lines.items():
            if rest:
                self._on_output(stream, bytes(rest) + b"\n")
        ended = await reading or Ended("killed", _abrupt_end(self._process.get_returncode() or 0))
        self.ended.set_result(ended)
        self._pass_on(ended)

    async def _read_reports(self, reader: asyncio.StreamReader) -> Ended | None:
        with suppress(ConnectionError):
            while (line := await reader.readline()).endswith(b"\n"):
                match report := _decode(line):
                    case Ended():
                        return report
                    case Loaded():
                        self.loaded = report
                    case Ready():
                        self.ready.set_result(report)
                    case Started():
                        self.started.set_result(self._loop.time())
                    case Measured():
                        for waiting in (each for each in self._measuring if not each.done()):
                            waiting.set_result(report)
                self._pass_on(report)
        return None

    def _pass_on(self, report: Report) -> None:
        if not self._discarded:
            self._on_report(self, report)

    # What asyncio calls

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        unfinished = self._unfinished_lines[fd]
        lines, newline, rest = data.rpartition(b"\n")
        if newline or len(unfinished) > _LONGEST_LINE:
            self._on_output(fd, b"".join((unfinished, lines, b"\n")))
            unfinished.clear()
        unfinished += rest

    def process_exited(self) -> None:
        self._exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed.set_result(None)


def _inheriting(handle: int) -> dict[str, Any]:
    if sys.platform == "win32":
        import os

        os.set_handle_inheritable(handle, True)
        return {"startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})}
    return {"pass_fds": [handle]}


def _abrupt_end(code: int) -> str:
    how = f"exit code {code}" if code >= 0 else f"signal {-code}: {signal.strsignal(-code)}"
    return f"The flow's process ended abruptly ({how})."
