"""The worker's end of its pipes to the server."""

import io
import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from flowkit_editor.messages import Command, Job, LineKind, Logged, Report
from flowkit_editor.redaction import Redactor


class Channel:
    """Takes over stdin and stdout. The flow reads nothing, and what it prints joins stderr."""

    def __init__(self) -> None:
        self.redactor = Redactor()
        self._commands = os.fdopen(os.dup(0), "rb")
        self._reports = os.fdopen(os.dup(1), "wb")
        self._sending = threading.Lock()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        for stream in (sys.stdout, sys.stderr):
            assert isinstance(stream, io.TextIOWrapper)
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)

    def receive_job(self) -> Job:
        return msgspec.json.decode(self._commands.readline(), type=Job)

    def commands(self) -> Iterator[Command]:
        """They end with "stop" if the server has gone."""
        for line in self._commands:
            yield msgspec.json.decode(line, type=Command)
        yield Command("stop")

    def send(self, report: Report) -> None:
        with self._sending, suppress(BrokenPipeError):  # the run still has to checkpoint
            self._reports.write(msgspec.json.encode(report) + b"\n")
            self._reports.flush()


class LogForwarder(logging.Handler):
    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel = channel

    def emit(self, record: logging.LogRecord) -> None:
        kind: LineKind = "warning" if record.levelno >= logging.WARNING else "info"
        self._channel.send(Logged(kind, self._channel.redactor.text(self.format(record))))
