"""The worker's end of its socket to the supervisor."""

import logging
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeVar

import msgspec

from flowkit.supervisor.messages import Command, Job, Logged, Report

J = TypeVar("J", bound=Job)


class Channel:
    def __init__(self, handle: int) -> None:
        self._socket = socket.socket(fileno=handle)
        self._socket.set_inheritable(False)
        self._socket.setblocking(True)
        self._lines = self._socket.makefile("rb")
        self._sending = threading.Lock()

    def receive_job(self, kind: type[J]) -> J:
        return msgspec.json.decode(self._lines.readline(), type=kind)

    def commands(self) -> Iterator[Command]:
        """They end when the supervisor has gone."""
        with suppress(ConnectionError):
            while (line := self._lines.readline()).endswith(b"\n"):
                yield msgspec.json.decode(line, type=Command)

    def send(self, report: Report) -> None:
        line = msgspec.json.encode(report) + b"\n"
        with self._sending, suppress(ConnectionError):  # the run still has to checkpoint
            self._socket.sendall(line)


class LogForwarder(logging.Handler):
    def __init__(self, channel: Channel, shown: Callable[[str], str], *, debug: bool) -> None:
        super().__init__()
        self._channel, self._shown, self._debug = channel, shown, debug

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record) if self._debug else record.getMessage()
        self._channel.send(Logged(record.levelno, self._shown(text), getattr(record, "facts", {})))
