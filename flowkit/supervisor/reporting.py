"""What a supervisor says of one flow: in its log, and in the note that `status` reads."""

import asyncio
import logging
import socket
from copy import copy
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from flowkit.ops.serving import Note, State, write_note
from flowkit.store import Store, StoreError
from flowkit.supervisor.messages import Ended

log = logging.getLogger("flowkit")

_SECONDS_AFTER_A_FAILED_WRITE = 1


class NoteWriter:
    """Stores each flow's newest note in the background, so that a slow store holds nothing up."""

    def __init__(self) -> None:
        self._unwritten: dict[str, Note] = {}
        self._posted = asyncio.Event()
        self._closing = False

    def post(self, name: str, note: Note) -> None:
        self._unwritten[name] = note
        self._posted.set()

    def close(self) -> None:
        self._closing = True
        self._posted.set()

    async def write_until_closed(self, store: Store) -> None:
        while self._unwritten or not self._closing:
            if not self._unwritten:
                await self._posted.wait()
                self._posted.clear()
                continue
            note = self._unwritten.pop(name := next(iter(self._unwritten)))
            try:
                await asyncio.to_thread(write_note, store, name, note)
            except StoreError:  # the flows themselves report it
                if self._closing:
                    return
                self._unwritten.setdefault(name, note)
                await asyncio.sleep(_SECONDS_AFTER_A_FAILED_WRITE)


class Reporting:
    def __init__(self, path: Path, notes: NoteWriter) -> None:
        self._path, self._post = path, notes.post
        self.name = ""
        """The flow's. It is empty while another file has the name that this one wants."""
        self.note = Note(file=path.name, host=socket.gethostname(), since=datetime.now(UTC))

    @property
    def label(self) -> str:
        return self.name or self._path.name

    def rename(self, name: str) -> None:
        if self.name not in ("", name):
            (last := copy(self.note)).state = "removed"
            self._post(self.name, last)
        self.name = name

    def enter(self, state: State, pid: int | None = None) -> None:
        self.note.state, self.note.pid, self.note.since = state, pid, datetime.now(UTC)
        self.post()

    def post(self) -> None:
        if self.name:
            self._post(self.name, copy(self.note))

    def refusal(self, ended: Ended, *, is_edit: bool) -> None:
        """The file cannot be run as it is. That is logged once, however often it is tried."""
        if (problem := self._explained(ended)) != self.note.problem:
            kept = "The edit is not applied, and the version before it goes on.\n"
            self.log(logging.ERROR, kept * is_edit + problem)
        self.note.problem = problem
        self.post()

    def failure(self, ended: Ended, seconds_to_restart: int) -> None:
        self.note.failure = self._explained(ended)
        self.log(logging.ERROR, f"{self.note.failure}\nRestarting in {seconds_to_restart} s.")
        self.post()

    def log(self, level: int, text: str, facts: dict[str, Any] | None = None) -> None:
        facts = facts or {}
        if "tick" not in facts:  # a tick's lines name their flow already
            text = "\n".join(f"{self.label}: {line}" for line in text.split("\n"))
        log.log(level, "%s", text, extra={"facts": {**facts, "flow": self.label}})

    def _explained(self, ended: Ended) -> str:
        """A refused resume names the flags of `flowkit run`, which are no way out here."""
        if ended.reason != "resume":
            return ended.message
        obstacles = "".join(f"\n  {problem}" for problem in ended.problems)
        return (
            f"{self._path.name} cannot resume the flow's unfinished run:{obstacles}\n"
            f'"flowkit restart {self._path} --resume" goes on anyway. '
            'Under a new "name", the flow starts over.'
        )
