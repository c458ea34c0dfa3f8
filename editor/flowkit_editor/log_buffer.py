"""The last lines that a flow's runs printed or logged."""

import itertools
from collections import deque

from msgspec import Struct

from flowkit_editor.messages import LineKind
from flowkit_editor.redaction import Redactor

_KEPT_LINES = 500
_MOST_UNREAD_BYTES = 256 * 1024
_LINES_AT_ONCE = 200


class Line(Struct):
    id: int
    kind: LineKind
    text: str


class LogBuffer:
    """A flow may print millions of lines a second, so they are decoded only when asked for."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._lines: deque[Line] = deque(maxlen=_KEPT_LINES)
        self._ids = itertools.count(1)
        self._unread = bytearray()
        self._cut = False
        """Whether the first unread line has lost its start."""

    def add_output(self, data: bytes) -> None:
        self._unread += data
        if len(self._unread) > _MOST_UNREAD_BYTES:
            del self._unread[: -_MOST_UNREAD_BYTES // 2]
            self._cut = True

    def add(self, kind: LineKind, text: str) -> None:
        self._read_output()
        self._append(kind, text)

    def since(self, last_id: int) -> list[Line]:
        self._read_output()
        return [line for line in self._lines if line.id > last_id]

    def _read_output(self) -> None:
        *lines, self._unread = self._unread.rsplit(b"\n", _LINES_AT_ONCE)
        if lines and (self._cut or b"\n" in lines[0]):
            self._append("info", "… (more output than can be shown)")
            self._cut = False
            del lines[0]
        for line in lines:
            self._append("output", line.decode(errors="replace"))

    def _append(self, kind: LineKind, text: str) -> None:
        self._lines.append(Line(next(self._ids), kind, self._redactor.text(text)))
